package migrate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"chela/internal/agent"
	"chela/internal/connect/mcp"
	"chela/internal/llm"
	"chela/internal/schedule"
	"chela/internal/textfile"
)

// claw is an OpenClaw home. Early versions keep everything in files, and later ones much of it in SQLite.
type claw struct {
	*Plan
	config tree
	getenv func(string) string
	names  map[string]string // Chela's agents by OpenClaw's
	logins []tree            // stores of keys and subscriptions
	// providers are those that a model in use names.
	providers []string
}

func (p *Plan) openClaw() error {
	files := []string{"openclaw.json", "clawdbot.json", "moltbot.json"}
	found := slices.IndexFunc(files, func(name string) bool { return textfile.Exists(filepath.Join(p.From, name)) })
	if found < 0 {
		return fmt.Errorf("%s has no openclaw.json; name OpenClaw's home with --from", p.From)
	}
	config, err := p.mainSettings(filepath.Join(p.From, files[found]), textfile.UnmarshalJSON)
	if err != nil {
		return err
	}
	c := claw{Plan: p, config: config, names: map[string]string{}}
	env := p.dotenv(p.From)
	c.getenv = func(name string) string {
		return cmp.Or(env[name], c.config.at("env").text(name), c.config.at("env", "vars").text(name), os.Getenv(name))
	}
	jobs, paired := p.parse(filepath.Join(p.From, "cron", "jobs.json"), textfile.UnmarshalJSON).at("jobs").list(), map[string][]string{}
	for _, name := range children(p.From, "credentials") {
		if channel, _, _ := strings.Cut(name, "-"); strings.HasSuffix(name, "-allowFrom.json") {
			paired[channel] = append(paired[channel], p.parse(filepath.Join(p.From, "credentials", name), json.Unmarshal).at("allowFrom").texts()...)
		}
	}
	checklists := map[string]string{}
	p.database(filepath.Join(p.From, "state", "openclaw.sqlite"), func(each query) {
		each(`SELECT job_json FROM cron_jobs`, func(row tree) { jobs = append(jobs, decode(row.text("job_json"))) })
		each(`SELECT agent_id, content FROM cron_job_scratch JOIN cron_jobs USING (store_key, job_id) WHERE payload_kind = 'heartbeat'`,
			func(row tree) { checklists[row.text("agent_id")] = row.text("content") })
		each(`SELECT * FROM channel_pairing_allow_entries`, func(row tree) {
			paired[row.text("channel_key")] = append(paired[row.text("channel_key")], row.text("entry"))
		})
		each(`SELECT value_json FROM config_machine_state WHERE state_key = 'authProfiles.store'`, func(row tree) { c.logins = append(c.logins, decode(row.text("value_json"))) })
	})
	c.channels(paired)
	ids, entries := c.agents()
	for _, id := range ids {
		c.logins = append(c.logins, p.parse(filepath.Join(p.From, "agents", id, "agent", "auth-profiles.json"), json.Unmarshal))
		c.sessions(id)
	}
	for _, store := range c.logins {
		p.hideAll("", store)
	}
	for _, id := range ids {
		p.addAgent(c.names[id])
		c.workspace(id, entries[id], id == ids[0], checklists[id])
	}
	p.skills(agent.Default, filepath.Join(p.From, "skills"), nil)
	if p.From == expand("~/.openclaw") {
		p.skills(agent.Default, expand("~/.agents/skills"), nil)
	}
	defaults := c.config.at("agents", "defaults")
	c.chain(defaults.at("model"))
	for _, id := range ids {
		if c.chain(entries[id].at("model")); entries[id].at("model").value != nil {
			p.skip("the choice of model of the agent "+id, "agents share the default; /model picks another")
		}
		p.rest("the agent "+id, entries[id], "id", "default", "name", "workspace", "agentDir", "identity", "model")
	}
	for _, ref := range defaults.at("models").keys() {
		c.chain(tree{ref})
	}
	p.rest("models.providers", c.config.at("models", "providers"), c.providers...)
	for _, name := range c.config.at("mcp", "servers").keys() {
		p.server(name, c.config.at("mcp", "servers", name), nil, c.getenv)
	}
	for _, job := range jobs {
		c.cron(job, ids[0])
	}
	p.rest("agents.defaults", defaults, "workspace", "model", "models")
	p.rest(files[found], c.config, "agents", "models", "channels", "mcp", "env", "auth", "meta", "wizard")
	return nil
}

// agents lists the agents, the default one first. That becomes main, unless another has the name.
func (c *claw) agents() (ids []string, entries map[string]tree) {
	entries = map[string]tree{}
	for _, entry := range c.config.at("agents", "list").list() {
		ids, entries[entry.text("id")] = append(ids, entry.text("id")), entry
	}
	for _, id := range c.config.at("agents", "entries").keys() {
		ids, entries[id] = append(ids, id), c.config.at("agents", "entries", id)
	}
	if len(ids) == 0 {
		ids = []string{agent.Default}
	}
	first := slices.IndexFunc(ids, func(id string) bool { return entries[id].at("default").value == any(true) })
	if first < 0 {
		first = max(slices.Index(ids, agent.Default), 0)
	}
	ids[0], ids[first] = ids[first], ids[0]
	for _, id := range children(c.From, "agents") { // one that was removed leaves its chats
		if !slices.Contains(ids, id) && children(c.From, "agents", id) != nil {
			ids = append(ids, id)
		}
	}
	for _, id := range ids {
		c.names[id] = slug(id)
	}
	if !slices.Contains(ids, agent.Default) {
		c.names[ids[0]] = agent.Default
	}
	return ids, entries
}

// path finds a path from the settings, also in a home that was copied from elsewhere.
func (c *claw) path(path string) string {
	if _, inner, ok := strings.Cut(filepath.ToSlash(path), "/.openclaw/"); ok && textfile.Exists(filepath.Join(c.From, inner)) {
		path = inner
	}
	if path = expand(path); !filepath.IsAbs(path) {
		return filepath.Join(c.From, path)
	}
	return path
}

func (c *claw) workspace(id string, entry tree, first bool, checklist string) {
	who, dir := c.names[id], "workspace-"+id
	if first {
		dir = cmp.Or(c.config.at("agents", "defaults").text("workspace"), "workspace")
	}
	if dir = c.path(cmp.Or(entry.text("workspace"), dir)); !textfile.Exists(dir) {
		c.skip("the workspace of "+id, dir+" is not there")
	}
	c.persona(who, "SOUL.md", c.text(dir, "SOUL.md"), filledIn(c.text(dir, "IDENTITY.md")))
	c.persona(who, filepath.Join("workspace", "AGENTS.md"), c.text(dir, "AGENTS.md"), c.text(dir, "TOOLS.md"))
	if text := cmp.Or(checklist, c.text(dir, "HEARTBEAT.md")); slices.ContainsFunc(strings.Split(strings.ReplaceAll(text, "```markdown", ""), "\n"), hasWords) {
		c.persona(who, "HEARTBEAT.md", text)
	}
	c.facts(who, "USER.md", strings.Split(filledIn(c.text(dir, "USER.md")), "\n"))
	c.facts(who, "MEMORY.md", strings.Split(cmp.Or(c.text(dir, "MEMORY.md"), c.text(dir, "memory.md")), "\n"))
	c.notes(who, dir)
	c.skills(who, filepath.Join(dir, "skills"), nil)
	c.skills(who, filepath.Join(dir, ".agents", "skills"), nil)
	c.skills(who, filepath.Join(c.From, "agents", id, "agent", "workshop-skills"), nil)
	read := strings.Fields("SOUL.md IDENTITY.md AGENTS.md TOOLS.md HEARTBEAT.md USER.md MEMORY.md memory.md memory skills")
	if left := slices.DeleteFunc(children(dir), func(name string) bool { return name[0] == '.' || slices.Contains(read, name) }); len(left) > 0 {
		c.skip(fmt.Sprintf("%s (%.200s)", dir, strings.Join(left, ", ")), "other files stay where they are")
	}
}

// secret resolves a literal, a ${VARIABLE}, or a reference to a variable or a file. It never runs a command.
func (c *claw) secret(t tree) (string, error) {
	holder := mcp.Config{URL: t.text()}
	switch id, file := t.text("id"), c.config.at("secrets", "providers", t.text("provider")); t.text("source") {
	case "":
	case "env":
		holder.URL = "${" + id + "}"
	case "file":
		text := strings.TrimSpace(string(c.settingsFile(c.path(file.text("path")))))
		if file.text("mode") != "singleValue" {
			t = decode(text)
			for _, key := range strings.Split(id, "/")[1:] { // a JSON pointer
				t = t.at(strings.NewReplacer("~1", "/", "~0", "~").Replace(key))
			}
			text = t.text()
		}
		if c.hide(text); text == "" {
			return "", errors.New("its key is not in the file that the settings name")
		}
		return text, nil
	default:
		return "", errors.New("its key comes from a command or a secret store, which an import never uses")
	}
	err := holder.Fill(c.getenv, func(name string) (string, error) { return "", errors.New(name + " is not set") })
	return holder.URL, err
}

// chain brings "provider/model", or a primary one with its fallbacks.
func (c *claw) chain(choice tree) {
	var chain []model
	for _, ref := range append([]string{cmp.Or(choice.text(), choice.text("primary"))}, choice.at("fallbacks").texts()...) {
		aliases := c.config.at("agents", "defaults", "models")
		for _, full := range aliases.keys() {
			if ref != "" && aliases.at(full).text("alias") == ref {
				ref = full
			}
		}
		name, id, named := strings.Cut(ref, "/")
		if !named {
			if ref != "" {
				c.skip("the model "+ref, "it names no provider")
			}
			continue
		}
		provider := c.config.at("models", "providers", name)
		c.providers = append(c.providers, name)
		m := model{Config: llm.Config{Provider: name, Model: id, Protocol: llm.Protocol(provider.text("api"))}}
		m.BaseURL, _ = c.secret(provider.at("baseUrl")) // without it, the model is refused below
		if m.APIKey, m.problem = c.secret(provider.at("apiKey")); m.APIKey == strings.ToUpper(m.APIKey) {
			m.APIKey = cmp.Or(c.getenv(m.APIKey), m.APIKey) // a variable's bare name
		}
		for _, store := range c.logins {
			for _, key := range store.at("profiles").keys() {
				if login := store.at("profiles", key); m.APIKey == "" && login.text("provider") == name && login.text("type") == "api_key" {
					m.APIKey, m.problem = c.secret(tree{cmp.Or(login.at("keyRef").value, login.at("key").value)})
				}
			}
		}
		for _, known := range provider.at("models").list() {
			if known.text("id") == id {
				m.Context = known.number("contextWindow")
			}
		}
		chain = append(chain, m)
	}
	c.models(chain, c.getenv)
}

func (c *claw) channels(paired map[string][]string) {
	for _, owner := range c.config.at("commands", "ownerAllowFrom").texts() {
		if id := accountID(owner); id != "" && id != "*" {
			c.Owners = append(c.Owners, id)
		}
	}
	c.named = len(c.Owners) > 0
	for _, name := range c.config.at("channels").keys() {
		t := c.config.at("channels", name)
		accounts := append(t.at("allowFrom").texts(), paired[name]...)
		if name != "telegram" {
			if c.admit(accounts); name != "defaults" {
				c.skip("the channel "+name, "only Telegram is carried over; `chela channel add` sets up others")
			}
			continue
		}
		bots := []tree{t}
		for _, account := range t.at("accounts").keys() {
			bots = append(bots, t.at("accounts", account))
			accounts = append(accounts, t.at("accounts", account, "allowFrom").texts()...)
		}
		for i, bot := range bots {
			token, err := c.secret(bot.at("botToken"))
			if file := bot.text("tokenFile"); file != "" {
				token = strings.TrimSpace(string(c.settingsFile(c.path(file))))
			} else if err != nil {
				c.skip("the token of Telegram", err)
			}
			if token = cmp.Or(token, c.getenv("TELEGRAM_BOT_TOKEN")); token != "" || i > 0 || len(bots) == 1 {
				c.telegram(agent.Default, token, cmp.Or(bot.text("apiRoot"), t.text("apiRoot")), accounts)
			}
		}
	}
}

func (c *claw) cron(job tree, first string) {
	times, payload := job.at("schedule"), job.at("payload")
	s := schedule.Spec{Name: job.text("name"), Agent: cmp.Or(c.names[cmp.Or(job.text("agentId"), first)], agent.Default), Ask: payload.text("message", "text"),
		When: times.text("expr", "at"), Zone: times.text("tz")}
	switch kind := payload.text("kind"); {
	case job.text("declarationKey") != "" || kind == "heartbeat":
		c.skip("the job "+s.Name, "it is OpenClaw's own upkeep; Chela has its own, and /subscribe heartbeat")
		return
	case kind != "agentTurn" && kind != "systemEvent" || job.at("trigger").value != nil || !slices.Contains([]string{"cron", "every", "at"}, times.text("kind")):
		c.skip("the job "+s.Name, "it runs or waits for a script; see `chela job add --command`")
		return
	case times.text("kind") == "every":
		s.When = fmt.Sprintf("every %d seconds", times.number("everyMs")/1000)
	case times.number("atMs") > 0:
		s.When = time.UnixMilli(int64(times.number("atMs"))).UTC().Format(time.RFC3339)
	}
	lost := given(payload, "model")
	if job.at("delivery").text("to") != "" {
		lost = append(lost, "recipient")
	}
	c.job(job.text("id", "jobId"), s, job.at("enabled").value == any(false), lost...)
}
