package app

import (
	"context"
	"reflect"
	"time"

	"chela/internal/channel"
	"chela/internal/channel/platforms"
	"chela/internal/cluster"
	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/stack"
	"chela/internal/tool"
)

// ChannelsConfig is the [channels] table: bots, by name.
type ChannelsConfig map[string]channel.Config

func (c ChannelsConfig) check() (key string, err error) {
	for name, config := range c {
		if _, key, err := platforms.Bot(name, config, channel.Notes{}); err != nil {
			return "channels." + name + "." + key, err
		}
	}
	return "", nil
}

func (c ChannelsConfig) secrets() (values []string) {
	for _, config := range c {
		values = append(values, config.Secrets()...)
	}
	return values
}

func (a *App) openChannels() {
	a.hub = channel.New(a.runner)
	a.hub.Configured = func() map[string]channel.Config { return a.live.current().Channels }
	a.hub.JobChat = func(ctx context.Context, job string) (string, conversation.Address, error) {
		return a.jobs.Chat(ctx, job)
	}
	a.doors[channel.WebhookPath+"{name}"], a.routes = a.hub, append(a.routes, a.hub.Routes)
	tools := []tool.Tool{a.hub.Tool()}
	a.runner.Extend(func(guard.Turn) conversation.Offer {
		if len(a.hub.Configured()) == 0 {
			return conversation.Offer{}
		}
		return conversation.Offer{Tools: tools, Prompt: "To send a file, use_tool message."}
	})
}

// runChannels keeps each bot connected, on one node at a time, until ctx ends, and anew when its own settings change. Only the daemon calls it.
func (a *App) runChannels(ctx context.Context) {
	type run struct {
		config channel.Config
		cancel func()
		done   chan struct{}
	}
	running := map[string]run{}
	for {
		wanted := a.hub.Configured()
		for name, r := range running {
			if ctx.Err() != nil || !reflect.DeepEqual(r.config, wanted[name]) {
				r.cancel()
				<-r.done
				delete(running, name)
			}
		}
		if ctx.Err() != nil && len(running) == 0 {
			return
		}
		for name, config := range wanted {
			if _, runs := running[name]; runs || config.Paused {
				continue
			}
			life, cancel := context.WithCancel(ctx)
			done := make(chan struct{})
			running[name] = run{config, cancel, done}
			go func() {
				defer close(done)
				stack.Reserve()
				a.runner.Cluster.Hold(life, cluster.Bot+name, func(held context.Context) {
					bot, _, _ := platforms.Bot(name, config, a.hub.Notes(name)) // the settings were checked
					a.hub.Run(held, bot)
				})
			}()
		}
		select {
		case <-ctx.Done():
		case <-a.live.edited:
		case <-time.After(5 * time.Second): // to notice an edit by hand
		}
	}
}
