package app

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"chela/internal/channel"
	"chela/internal/cost"
	"chela/internal/llm"
	"chela/internal/llm/route"
	"chela/internal/textfile"
)

// started is how far back a channel that never connected has been trying.
var started = time.Now()

// troubles has a sentence for each thing that is wrong now. Only its digits change while the trouble lasts.
func (a *App) troubles(ctx context.Context) []string {
	free, total := diskSpace(a.live.home)
	memory, _ := os.ReadFile("/proc/meminfo") // only Linux tells
	load, _ := os.ReadFile("/proc/loadavg")
	all := machineTroubles(free, total, string(memory), string(load), runtime.NumCPU())
	states, err := a.hub.States(ctx)
	gauges, unread := a.ledger.Gauges(ctx)
	all = append(all, serviceTroubles(states, a.live.health(), gauges, time.Since(started))...)
	if (err != nil || unread != nil) && ctx.Err() == nil {
		all = append(all, "The database cannot be read.")
	}
	a.live.mu.Lock()
	defer a.live.mu.Unlock()
	if a.live.broken != nil {
		all = append(all, "The settings are broken, so the last good ones stay in use, and Chela would not start again: "+textfile.OneLine(a.live.broken.Error()))
	}
	return all
}

// serviceTroubles judges the chat apps, the models' keys and the budgets.
func serviceTroubles(states []channel.State, keys []route.Health, gauges []cost.Gauge, uptime time.Duration) (all []string) {
	say := func(format string, args ...any) { all = append(all, fmt.Sprintf(format, args...)) }
	for _, s := range states {
		if quiet := min(time.Since(s.LastPoll), uptime); s.Running && !s.Connected && quiet > 5*time.Minute {
			say("The channel %s has not connected for %.0f minutes; `chela status` says why.", s.Name, quiet.Minutes())
		}
		if s.GivenUp > 0 {
			say("Replies on %s could not be delivered (%d so far); `chela outbox` lists and replays them.", s.Name, s.GivenUp)
		}
	}
	for _, h := range keys {
		if why := map[llm.Kind]string{llm.Billing: "it is out of credit", llm.Auth: "it was refused", llm.NotFound: "there is no such model"}[h.Kind]; why != "" {
			say("The model %s cannot be used with key %d: %s.", h.Name, h.Key, why)
		}
	}
	for _, g := range gauges {
		if g.Period != "turn" && g.Limit > 0 && g.Used > 0.8*g.Limit {
			say("This %s's budget of %s under [%s] is %.0f%% used.", g.Period, g.Amount(g.Limit), strings.TrimSuffix(g.Table+"."+g.Of, "."), 100*g.Used/g.Limit)
		}
	}
	return all
}

// machineTroubles judges the disk's bytes and the text of /proc/meminfo and /proc/loadavg. What is unknown is zero, and no trouble.
func machineTroubles(free, total uint64, meminfo, loadavg string, cores int) (all []string) {
	if total > 0 && (free < min(total/20, 5*humanize.GByte) || free < min(total/5, 200*humanize.MByte)) {
		all = append(all, fmt.Sprintf("The disk of Chela's home is nearly full: %d MB are free.", free/humanize.MByte))
	}
	number := func(text, after string) (n float64) {
		_, text, _ = strings.Cut(text, after)
		_, _ = fmt.Sscan(text, &n)
		return n
	}
	if left := number(meminfo, "MemAvailable:"); left > 0 && left < number(meminfo, "MemTotal:")/20 {
		all = append(all, fmt.Sprintf("Memory is nearly exhausted: %.0f MB are available.", left/1000))
	}
	if load := number(loadavg, " "); load > 4*float64(cores) {
		all = append(all, fmt.Sprintf("The machine is overloaded: its load over five minutes is %.0f, where %d would keep it busy.", load, cores))
	}
	return all
}
