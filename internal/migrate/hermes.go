package migrate

import (
	"cmp"
	"crypto/md5" //nolint:gosec // the digest that Hermes keeps of its own skills
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"chela/internal/agent"
	"chela/internal/connect/mcp"
	"chela/internal/conversation"
	"chela/internal/llm"
	"chela/internal/schedule"
	"chela/internal/textfile"
)

// profile is a Hermes home, or one of the whole homes inside it.
type profile struct {
	*Plan
	who, dir string
	config   tree
	env      map[string]string
}

func (p *Plan) hermes() error {
	if !textfile.Exists(filepath.Join(p.From, "config.yaml")) && !textfile.Exists(filepath.Join(p.From, "state.db")) {
		return fmt.Errorf("%s has no config.yaml; name Hermes's home with --from", p.From)
	}
	profiles := []profile{{who: agent.Default, dir: p.From}}
	for _, name := range children(p.From, "profiles") {
		if who := vacant(slug(name), "-", func(name string) bool { return name == agent.Default }); name[0] != '.' && children(p.From, "profiles", name) != nil {
			profiles = append(profiles, profile{who: who, dir: filepath.Join(p.From, "profiles", name)})
		}
	}
	for _, h := range profiles {
		var err error
		if h.config, err = p.mainSettings(filepath.Join(h.dir, "config.yaml"), yaml.Unmarshal); err != nil {
			return err
		}
		h.Plan, h.env = p, p.dotenv(h.dir)
		p.hideAll("", p.parse(filepath.Join(h.dir, "auth.json"), json.Unmarshal))
		p.addAgent(h.who)
		p.persona(h.who, "SOUL.md", p.text(h.dir, "SOUL.md"))
		for _, name := range []string{"USER.md", "MEMORY.md"} {
			entries := regexp.MustCompile(`[\r\n]\s*§\s*[\r\n]`).Split(p.text(filepath.Join(h.dir, "memories"), name), -1)
			for i, entry := range entries {
				entries[i] = "- " + textfile.OneLine(entry)
			}
			p.facts(h.who, name, entries)
		}
		p.skills(h.who, filepath.Join(h.dir, "skills"), h.stock)
		h.chain()
		for _, name := range h.config.at("mcp_servers").keys() {
			p.server(name, h.config.at("mcp_servers", name), map[bool][]string{true: {h.who}}[len(profiles) > 1], h.getenv)
		}
		h.channels()
		p.named = true // a profile may be another person's
		for _, job := range p.parse(filepath.Join(h.dir, "cron", "jobs.json"), json.Unmarshal).at("jobs").list() {
			h.cron(job)
		}
		p.database(filepath.Join(h.dir, "state.db"), h.sessions)
		p.rest(filepath.Join(h.dir, "config.yaml"), h.config, "model", "providers", "custom_providers", "fallback_providers", "fallback_model", "mcp_servers", "timezone", "_config_version")
	}
	return nil
}

func (h profile) getenv(name string) string { return cmp.Or(h.env[name], os.Getenv(name)) }

// stock reports whether a skill is as Hermes installed it.
func (h profile) stock(dir string) bool {
	manifest, sum := h.text(filepath.Join(h.dir, "skills"), ".bundled_manifest"), md5.New() //nolint:gosec // see the import
	err := fs.WalkDir(os.DirFS(dir), ".", func(name string, file fs.DirEntry, err error) error {
		if err == nil && manifest != "" && file.Type().IsRegular() {
			sum.Write(append([]byte(filepath.FromSlash(name)), h.read(dir, name)...))
		}
		return err
	})
	if err != nil || !strings.Contains(manifest, fmt.Sprintf(":%x", sum.Sum(nil))) {
		return false
	}
	h.skip("the skills that come with Hermes, where unchanged", "they are written for its tools; `chela skill install` takes any of them")
	return true
}

func (h profile) chain() {
	var chain []model
	var used []string
	providers := map[string]any{}
	for _, entry := range h.config.at("custom_providers").list() {
		providers[entry.text("name")] = entry.value
	}
	for _, name := range h.config.at("providers").keys() {
		providers[name] = h.config.at("providers", name).value
	}
	for i, t := range slices.Concat(h.config.at("model").list(), h.config.at("fallback_providers").list(), h.config.at("fallback_model").list()) {
		m, named := model{Config: llm.Config{Provider: t.text("provider")}}, tree{}
		vendor, builtIn := llm.FindVendor(m.Provider) // whose name an entry cannot take, except as "custom:NAME"
		builtIn = builtIn && !vendor.Local
		for _, name := range (tree{providers}).keys() {
			entry, wanted := tree{providers[name]}, slug(strings.TrimPrefix(m.Provider, "custom:"))
			if named.value == nil && m.Provider != "" && !builtIn && entry.text("api", "url", "base_url") != "" && entry.at("enabled").value != any(false) && (wanted == slug(name) || wanted == slug(entry.text("name"))) {
				named, used = entry, append(used, name)
			}
		}
		m.Model = cmp.Or(t.text(), t.text("default", "model"), named.text("default_model", "model"))
		first, second := t, named
		if i == 0 && named.value != nil { // the address and key under `model` may be left from another provider
			first, second = named, tree{}
		}
		holder := mcp.Config{Args: []string{cmp.Or(first.text("api", "url", "base_url"), second.text("api", "url", "base_url")), cmp.Or(first.text("api_key"), second.text("api_key"))}}
		if variable := cmp.Or(first.text("key_env", "api_key_env"), second.text("key_env", "api_key_env")); variable != "" && (holder.Args[1] == "" || h.getenv(variable) != "") {
			holder.Args[1] = "${" + variable + "}"
		}
		m.problem = holder.Fill(h.getenv, func(name string) (string, error) { return "", errors.New(name + " is not set") })
		m.BaseURL, m.APIKey, m.Context = holder.Args[0], holder.Args[1], t.number("context_length")
		m.Protocol = llm.Protocol(cmp.Or(t.text("api_mode"), named.text("api_mode", "transport")))
		switch {
		case (m.Provider == "" || m.Provider == "auto") && (m.BaseURL == "" || strings.Contains(m.BaseURL, "//openrouter.ai/")):
			m.Provider = "openrouter"
		case m.Provider == "anthropic":
			m.Model = strings.ReplaceAll(strings.TrimPrefix(m.Model, "anthropic/"), ".", "-")
		case slices.Contains([]string{"nous", "openai-codex", "copilot", "copilot-acp"}, m.Provider), strings.HasSuffix(m.Provider, "-oauth"):
			m.BaseURL = "" // a subscription's own address
		case m.APIKey == "" && named.value == nil:
			m.APIKey = h.getenv(strings.ToUpper(m.Provider) + "_API_KEY")
		}
		if m.Model != "" {
			chain = append(chain, m)
		}
	}
	h.models(chain, h.getenv)
	h.rest("the providers"+of(h.who), tree{providers}, used...)
}

func (h profile) channels() {
	if token := h.env["TELEGRAM_BOT_TOKEN"]; token != "" {
		accounts := strings.Split(h.env["TELEGRAM_ALLOWED_USERS"], ",")
		for _, dir := range []string{"pairing", "platforms/pairing"} {
			accounts = append(accounts, h.parse(filepath.Join(h.dir, dir, "telegram-approved.json"), json.Unmarshal).keys()...)
		}
		h.telegram(h.who, token, "", accounts)
	}
	for _, name := range slices.Sorted(maps.Keys(h.env)) {
		for _, end := range []string{"_ALLOWED_USERS", "_BOT_TOKEN", "_HOME_CHANNEL"} {
			if platform, ok := strings.CutSuffix(name, end); ok && platform != "TELEGRAM" && platform != "GATEWAY" && h.env[name] != "" {
				if h.skip("the channel "+strings.ToLower(platform)+of(h.who), "only Telegram is carried over; `chela channel add` sets up others"); end == "_ALLOWED_USERS" {
					h.admit(strings.Split(h.env[name], ","))
				}
			}
		}
	}
}

func (h profile) cron(job tree) {
	times := job.at("schedule")
	s := schedule.Spec{Name: job.text("name"), Agent: h.who, Ask: job.text("prompt"), When: times.text("expr", "run_at"), Zone: cmp.Or(h.getenv("HERMES_TIMEZONE"), h.config.text("timezone"))}
	if job.text("script") != "" {
		h.skip("the job "+s.Name+of(h.who), "it runs a script; see `chela job add --command`")
		return
	} else if times.text("kind") == "interval" {
		s.When = "every " + times.text("minutes") + " minutes"
	}
	if skills := job.at("skills").texts(); len(skills) > 0 {
		s.Ask = "Use these skills: " + strings.Join(skills, ", ") + ".\n\n" + s.Ask
	}
	lost := given(job, "model", "workdir", "context_from", "enabled_toolsets")
	if job.text("deliver") != "local" {
		lost = append(lost, "recipient")
	}
	if job.at("repeat").number("times") > 0 && times.text("kind") != "once" {
		lost = append(lost, "limit on repeats")
	}
	h.job(job.text("id"), s, job.at("enabled").value == any(false), lost...)
}

func (h profile) sessions(each query) {
	chats, strangers := map[string]*chat{}, map[string]string{}
	var order []*chat
	each(`SELECT * FROM sessions ORDER BY started_at`, func(row tree) {
		id, source := row.text("id"), row.text("source")
		if source == "cron" || source == "subagent" {
			h.skip("the transcripts of jobs and sub-agents", "they are not chats")
			return
		} else if kind := row.text("chat_type"); kind != "" && kind != "dm" {
			strangers[id] = "someone"
		} else if !slices.Contains([]string{"cli", "tui", "desktop", "acp"}, source) {
			strangers[id] = h.stranger(row.text("user_id"), row.text("display_name"))
		}
		chats[id] = &chat{agent: h.who, id: id, title: row.text("title")}
		order = append(order, chats[id])
	})
	// Compaction retires a session's rows, and adds copies of some beside a summary, at their old times or at its own.
	summaries, retired := map[string][]time.Time{}, map[[2]string][]time.Time{}
	timeOf := func(row tree) time.Time {
		seconds, _ := strconv.ParseFloat(row.text("timestamp"), 64) // the column is a number
		return time.UnixMilli(int64(seconds * 1000))
	}
	each(`SELECT session_id, timestamp FROM messages WHERE content LIKE '[CONTEXT COMPACTION%' OR content LIKE '[CONTEXT SUMMARY]%' OR content LIKE '[PRIOR CONTEXT%'`,
		func(row tree) {
			summaries[row.text("session_id")] = append(summaries[row.text("session_id")], timeOf(row))
		})
	each(`SELECT * FROM messages ORDER BY id`, func(row tree) {
		id, content := row.text("session_id"), row.at("content")
		u := conversation.Utterance{Time: timeOf(row), Role: llm.Role(row.text("role")), Call: row.text("tool_call_id"), Tool: row.text("tool_name")}
		if parts, ok := strings.CutPrefix(content.text(), "\x00json:"); ok {
			content = decode(parts)
		}
		if u.Text, _ = h.content(content); strings.HasPrefix(u.Text, "[PRIOR CONTEXT") { // a copy with the summary after it
			_, u.Text, _ = strings.Cut(u.Text, "\n")
			u.Text, _, _ = strings.Cut(u.Text, "\n\n[END OF PRIOR CONTEXT")
		}
		if u.Role == llm.User {
			if u.Stranger = strangers[id]; framed(u.Text) {
				u.Stranger = cmp.Or(u.Stranger, "Hermes")
			}
		}
		if calls := row.text("tool_calls"); calls != "" {
			for _, call := range decode(calls).list() {
				u.Calls = append(u.Calls, llm.Block{Type: llm.Call, ID: call.text("id"), Name: call.at("function").text("name"), Args: call.at("function").text("arguments")})
			}
		}
		key, compacted := [2]string{id, identity(u)}, row.text("compacted") == "1"
		near := func(t time.Time) bool { return t.Sub(u.Time).Abs() < 50*time.Millisecond }
		switch {
		case chats[id] == nil, u.Role != llm.User && u.Role != llm.Assistant && u.Role != llm.Tool:
		case row.text("active") == "0" && !compacted: // the user took it back
		case strings.HasPrefix(u.Text, "[CONTEXT COMPACTION"), strings.HasPrefix(u.Text, "[CONTEXT SUMMARY]"):
		case retired[key] != nil && (slices.ContainsFunc(retired[key], near) || slices.ContainsFunc(summaries[id], near)):
		default:
			if chats[id].said = append(chats[id].said, u); compacted {
				retired[key] = append(retired[key], u.Time)
			}
		}
	})
	for _, c := range order {
		h.chats = append(h.chats, *c)
	}
}
