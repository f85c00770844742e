package app

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"chela/internal/channel"
	"chela/internal/cost"
	"chela/internal/llm"
	"chela/internal/llm/route"
)

func TestMachineTroubles(t *testing.T) {
	if got := machineTroubles(40e9, 1000e9, "MemTotal: 8000000 kB\nMemAvailable: 900000 kB\n", "30.0 3.0 1.0 1/2 3", 2); got != nil {
		t.Error(got)
	}
	if got := machineTroubles(0, 0, "", "", 1); got != nil {
		t.Error(got)
	}
	got := strings.Join(machineTroubles(1e9, 100e9, "MemTotal: 8000000 kB\nMemAvailable: 90000 kB\n", "1.0 12.0 1.0 1/2 3", 2), " ")
	for _, want := range []string{"1000 MB are free", "90 MB are available", "is 12, where 2"} {
		if !strings.Contains(got, want) {
			t.Errorf("%q lacks %q", got, want)
		}
	}
}

func TestTroublesComeAndGo(t *testing.T) {
	home := t.TempDir()
	a, err := Open(t.Context(), home, io.Discard)
	if err != nil {
		t.Fatal(err)
	}
	defer a.Close()
	if _, err := a.db.Exec(`INSERT INTO outbox (source, seq, at, channel, chat, thread, text, remove, failed_at) VALUES ('c', 1, 1, 'telegram', '1', '', 'hi', '', 1)`); err != nil {
		t.Fatal(err)
	}
	for _, settings := range []string{"[budget", "[budget]"} {
		if err := os.WriteFile(filepath.Join(home, "chela.toml"), []byte(settings), 0o600); err != nil {
			t.Fatal(err)
		}
		a.live.looked = time.Time{} // or an edit within a millisecond of the last look would not be seen yet
		got := strings.Join(a.troubles(t.Context()), "\n")
		if strings.Contains(got, "settings are broken") != (settings == "[budget") || !strings.Contains(got, "telegram could not be delivered (1 so far)") {
			t.Errorf("with %q: %s", settings, got)
		}
	}
}

func TestTroublesOfChannelsKeysAndBudgets(t *testing.T) {
	state := func(name string, running, connected bool, ago time.Duration) channel.State {
		return channel.State{Name: name, Running: running, Health: channel.Health{Connected: connected, LastPoll: time.Now().Add(-ago)}}
	}
	states := []channel.State{state("down", true, false, time.Hour), state("blip", true, false, time.Minute), state("up", true, true, time.Hour), state("elsewhere", false, false, time.Hour)}
	keys := []route.Health{{Name: "a", Key: 2, State: "ready", Kind: llm.Billing}, {Name: "b", Key: 1, Kind: llm.Auth}, {Name: "c", Kind: llm.RateLimited}, {Name: "d"}}
	gauge := func(period string, used float64) cost.Gauge {
		return cost.Gauge{Table: "budget", Period: period, Limit: 10, Used: used}
	}
	got := serviceTroubles(states, keys, []cost.Gauge{gauge("day", 9), gauge("month", 7), gauge("turn", 10)}, 24*time.Hour)
	want := []string{"down has not connected for 60 minutes", "a cannot be used with key 2: it is out of credit", "b cannot be used with key 1", "under [budget] is 90% used"}
	for i := range want {
		if len(got) != len(want) || !strings.Contains(got[i], want[i]) {
			t.Fatalf("%q lacks %q", got, want[i])
		}
	}
	if got := serviceTroubles(states, nil, nil, time.Minute); got != nil {
		t.Error("a daemon that has just started complains:", got)
	}
}
