package telegram

import (
	"context"
	"strings"
	"testing"
	"time"

	"chela/internal/channel"
	"chela/internal/channel/channeltest"
	"chela/internal/channel/telegram/telegramtest"
)

func TestContract(t *testing.T) { channeltest.Run(t, Platform(), telegramtest.StandIn, nil) }

func TestConfigIsChecked(t *testing.T) {
	const token = telegramtest.Token
	for _, c := range []struct {
		key    string
		config channel.Config
	}{
		{"", channel.Config{Token: " " + token + "\r\n", APIURL: "http://127.0.0.1:8081/", Allow: []string{" 1001"}}},
		{"token", channel.Config{}},
		{"token", channel.Config{Token: "bot" + token}},
		{"token", channel.Config{Token: token + "/x"}},
		{"api_url", channel.Config{Token: token, APIURL: "api.telegram.org"}},
		{"allow", channel.Config{Token: token, Allow: []string{"@name"}}},
		{"allow", channel.Config{Token: token, Allow: []string{"-100500"}}},
	} {
		if _, key, err := Platform().Settle(c.config); key != c.key || (err == nil) != (key == "") || err != nil && strings.Contains(err.Error(), "TOKEN") {
			t.Errorf("%v: got %q, %v; want %q", c.config, key, err, c.key)
		}
	}
}

// reports is an Inbox that passes on the errors that it is told of.
type reports struct {
	channel.Inbox
	errors chan error
}

func (reports) Receive(context.Context, []channel.Incoming) error { return nil }
func (r reports) Report(err error) {
	if err != nil {
		select {
		case r.errors <- err:
		default:
		}
	}
}

func run(t *testing.T, bot *Bot) chan error {
	inbox, done := reports{errors: make(chan error, 1)}, make(chan struct{})
	go func() {
		defer close(done)
		bot.Run(t.Context(), inbox)
	}()
	t.Cleanup(func() { <-done })
	return inbox.errors
}

func TestAStuckPollIsGivenUp(t *testing.T) {
	tg := telegramtest.New(t)
	tg.Intercept(func(ctx context.Context, _ telegramtest.Call) *telegramtest.Fault { <-ctx.Done(); return nil })
	bot := New(channel.Config{Token: telegramtest.Token, APIURL: tg.URL})
	bot.patience = 50 * time.Millisecond
	if err := <-run(t, bot); !strings.Contains(err.Error(), "did not answer in time") {
		t.Fatal(err)
	}
	tg.Await("another poll", func() bool { return len(tg.Calls("getUpdates")) > 1 })
}

func TestAWrongTokenIsExplained(t *testing.T) {
	bot := New(channel.Config{Token: "7001:wrong-secret", APIURL: telegramtest.New(t).URL})
	if err := (<-run(t, bot)).Error(); !strings.Contains(err, "token is wrong") || strings.Contains(err, "wrong-secret") {
		t.Fatal(err)
	}
}

func TestASecondPollerIsExplained(t *testing.T) {
	config := channel.Config{Token: telegramtest.Token, APIURL: telegramtest.New(t).URL}
	first, second := run(t, New(config)), run(t, New(config))
	var err error
	select {
	case err = <-first:
	case err = <-second:
	}
	if !strings.Contains(err.Error(), "Another program polls") {
		t.Fatal(err)
	}
}
