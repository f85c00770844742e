package app

import (
	"cmp"
	"errors"
	"iter"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"chela/internal/agent"
	"chela/internal/browser"
	"chela/internal/config"
	"chela/internal/cost"
	"chela/internal/crew"
	"chela/internal/directory"
	"chela/internal/guard"
	"chela/internal/learn"
	"chela/internal/llm/route"
	"chela/internal/memory/wiki"
	"chela/internal/privacy"
	"chela/internal/sandbox"
	"chela/internal/schedule"
	"chela/internal/server"
	"chela/internal/store"
	"chela/internal/telemetry"
	"chela/internal/tools/desktop"
	"chela/internal/tools/web"
	"chela/internal/voice"
	"chela/internal/webapp"
)

// Config is chela.toml. Each package gets only its own part.
type Config struct {
	Server    server.Config           `toml:"server"`
	Models    map[string]route.Config `toml:"models"`
	Routing   route.Routing           `toml:"routing"`
	Budget    cost.Config             `toml:"budget"`
	Channels  ChannelsConfig          `toml:"channels"`
	Agents    map[string]guard.Policy `toml:"agents"`
	Roles     guard.Roles             `toml:"roles"`
	SignIn    webapp.Provider         `toml:"sign_in"`
	Directory directory.Config        `toml:"directory"`
	Schedule  schedule.Config         `toml:"schedule"`
	Memory    MemoryConfig            `toml:"memory"`
	Wiki      wiki.Config             `toml:"wiki"`
	Skills    SkillsConfig            `toml:"skills"`
	Learning  learn.Config            `toml:"learning"`
	MCP       MCPConfig               `toml:"mcp"`
	A2A       A2AConfig               `toml:"a2a"`
	Mail      MailConfig              `toml:"mail"`
	Sandbox   sandbox.Config          `toml:"sandbox"`
	Web       web.Config              `toml:"web"`
	Voice     voice.Config            `toml:"voice"`
	Browser   browser.Config          `toml:"browser"`
	Desktop   desktop.Config          `toml:"desktop"`
	Log       LogConfig               `toml:"log"`
	Traces    telemetry.Config        `toml:"traces"`
	Store     store.Config            `toml:"store"`

	Retention privacy.Retention `toml:"retention"`

	home string
}

func defaults(home string) Config {
	return Config{Server: server.Config{Listen: cmp.Or(os.Getenv("CHELA_LISTEN"), server.DefaultListen)}, Budget: cost.Defaults(), home: home}
}

// needsRestart lists the keys and tables that are read only at the start.
func needsRestart() []string {
	return []string{"server.listen", "store", "sandbox", "schedule.zone", "log"}
}

// LoadConfig reads a home's settings, and returns them with the lookup of its variables.
func LoadConfig(home string) (Config, func(string) string, error) {
	settings := defaults(home)
	getenv, err := config.LoadEnv(home)
	if err == nil {
		err = config.Load(home, getenv, &settings)
	}
	return settings, getenv, err
}

// Check refuses names that lead nowhere. A misspelt agent would leave the real one without its rules or its budget.
func (c Config) Check() (key string, err error) {
	for table, names := range map[string]iter.Seq[string]{"agents.": maps.Keys(c.Agents), "budget.agents.": maps.Keys(c.Budget.Agents),
		"schedule.webhooks.": maps.Keys(c.Schedule.Webhooks)} {
		for name := range names {
			if err := (agent.Agents{Home: c.home}).Check(name); errors.Is(err, agent.ErrUnknown) || errors.Is(err, os.ErrNotExist) {
				return table + name, errors.New("no agent has this name; the default one is main")
			}
		}
	}
	for name, bot := range c.Channels {
		if err := (agent.Agents{Home: c.home}).Check(cmp.Or(bot.Agent, agent.Default)); errors.Is(err, agent.ErrUnknown) || errors.Is(err, os.ErrNotExist) {
			return "channels." + name + ".agent", errors.New("no agent has this name; the default one is main")
		}
	}
	if key, err := c.Channels.check(); err != nil {
		return key, err
	}
	if key, err = crew.CheckTeam(agent.Agents{Home: c.home}, c.Agents); err != nil {
		return "agents." + key, err
	}
	key, err = route.CheckFallbacks(c.Models)
	return "models." + key, err
}

// secrets returns the keys, tokens and passwords that this process knows of.
func (c Config) secrets(getenv func(string) string) []string {
	var values []string
	for _, name := range []string{"token", "vault.key", "push.key"} {
		if data, err := os.ReadFile(filepath.Join(c.home, name)); err == nil {
			values = append(values, string(data))
		}
	}
	for _, name := range config.EnvNames(c.home) {
		if namesSecret(name) {
			values = append(values, getenv(name))
		}
	}
	for _, model := range c.Models {
		values = append(values, model.Keys()...)
		for name, value := range model.Env {
			if namesSecret(name) {
				values = append(values, value)
			}
		}
	}
	for _, search := range c.Web.Search {
		values = append(values, search.APIKey)
	}
	values = slices.AppendSeq(values, maps.Values(c.Schedule.Webhooks))
	values = slices.AppendSeq(values, maps.Values(c.Traces.Headers))
	values = slices.Concat(values, []string{c.Memory.Embeddings.APIKey, c.Voice.Hear.APIKey, c.Voice.Speak.APIKey, c.Mail.Password, c.SignIn.ClientSecret, c.Directory.NotionToken}, c.Skills.secrets(), c.MCP.secrets(), c.A2A.secrets(), c.Channels.secrets())
	if u, err := url.Parse(c.Store.URL); err == nil {
		password, _ := u.User.Password()
		values = append(values, password)
	}
	// Local servers are given words such as "not-needed", which are no secret and are common in text.
	return slices.DeleteFunc(values, func(value string) bool {
		return len(value) < 12 && !strings.ContainsAny(value, "0123456789") || len(value) < 8
	})
}

func namesSecret(name string) bool {
	return slices.ContainsFunc([]string{"KEY", "TOKEN", "SECRET", "PASSWORD"}, func(end string) bool { return strings.HasSuffix(strings.ToUpper(name), end) })
}
