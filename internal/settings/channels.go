package settings

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/channel"
	"chela/internal/channel/platforms"
	"chela/internal/people"
	"chela/internal/server"
)

// BotChoice is a bot to try.
type BotChoice struct {
	Platform    string            `json:"platform,omitempty" doc:"The default is the bot's name"`
	Agent       string            `json:"agent,omitempty"`
	Credentials map[string]string `json:"credentials" doc:"By the platform's keys, and api_url"`
}

// AddedBot is one that works.
type AddedBot struct {
	Name     string `json:"name" doc:"What the platform calls it"`
	LinkCode string `json:"link_code" doc:"Sent to the bot after /link, it makes that account the owner's"`
	Webhook  string `json:"webhook,omitempty" doc:"The path that the platform must be able to call"`
}

// BotName names a table under [channels].
type BotName struct {
	Name string `path:"name"`
}

func (e *Editor) channelRoutes(api huma.API) {
	server.Route(api, http.MethodGet, "/api/platforms", "list-platforms", "List the chat apps, with what each needs",
		func(context.Context, *struct{}) ([]channel.Platform, error) {
			all := platforms.All()
			for i := range all {
				all[i].Scanned = all[i].SignIn != nil
			}
			return all, nil
		})
	server.Route(api, http.MethodPut, "/api/channels/{name}", "set-up-channel", "Test a bot's credentials and, if they work, connect it",
		func(ctx context.Context, in *struct {
			BotName
			Body BotChoice
		}) (AddedBot, error) {
			return e.addBot(ctx, in.Name, in.Body)
		})
	server.Route(api, http.MethodDelete, "/api/channels/{name}", "remove-channel", "Disconnect a bot and remove its settings; its conversations stay",
		func(_ context.Context, in *BotName) (server.Done, error) {
			if _, known := e.Bots()[in.Name]; !known {
				return server.Done{}, huma.Error404NotFound("there is no such bot; `chela channel status` lists them")
			}
			return server.Done{}, e.apply("", SettingChange{Path: []string{"channels", in.Name}})
		})
}

func (e *Editor) addBot(ctx context.Context, name string, choice BotChoice) (added AddedBot, err error) {
	c := channel.Config{Platform: choice.Platform}
	values := c.Credentials()
	for key, value := range choice.Credentials {
		if values[key] == nil {
			return added, huma.Error422UnprocessableEntity(key + ": there is no such credential")
		}
		*values[key] = value
	}
	bot, key, err := platforms.Bot(name, c, channel.Notes{})
	if err != nil {
		return added, huma.Error422UnprocessableEntity(channel.Join(": ", key, err.Error()))
	} else if old, taken := e.Bots()[name]; taken && !strings.EqualFold(cmp.Or(old.Platform, name), bot.Platform) { // its allow list would pass to other people
		return added, huma.Error409Conflict("A bot on another platform has this name. Choose another, or remove that one.")
	} else if added.Name, err = bot.Identify(ctx); err != nil {
		return added, failed(err, bot.Token)
	}
	set := func(key, value string) SettingChange {
		return SettingChange{[]string{"channels", name, key}, strings.ReplaceAll(value, "${", "$${")}
	}
	changes := []SettingChange{set("paused", "")}
	if bot.Platform != name {
		changes = append(changes, set("platform", bot.Platform))
	}
	if choice.Agent != "" {
		changes = append(changes, set("agent", choice.Agent))
	}
	values = bot.Credentials()
	for _, key := range slices.Sorted(maps.Keys(values)) {
		changes = append(changes, set(key, *values[key]))
	}
	if _, listens := bot.Channel.(channel.Listener); listens {
		added.Webhook = channel.WebhookPath + name
	}
	if err = e.apply("", changes...); err == nil {
		added.LinkCode, err = e.LinkCode(people.OwnerID)
	}
	return added, err
}
