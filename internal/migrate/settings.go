package migrate

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"chela/internal/channel"
	"chela/internal/channel/telegram"
	"chela/internal/client"
	"chela/internal/config"
	"chela/internal/connect/mcp"
	"chela/internal/llm"
	"chela/internal/llm/route"
	"chela/internal/schedule"
	"chela/internal/textfile"
	"chela/internal/when"
)

var errSecrets = errors.New("it needs its key; import again with --secrets")

// notCopied stands for a secret in the settings of a disabled MCP server.
const notCopied = "SECRET-NOT-COPIED"

func literal(value string) string { return strings.ReplaceAll(value, "${", "$${") }

// variable finds a name in Chela's .env for a secret, without taking another's.
func (p *Plan) variable(name, value string) string {
	name = strings.Map(func(r rune) rune { return map[bool]rune{true: r, false: '_'}[r < 128 && r != '-'] }, strings.ToUpper(p.Program+"_"+slug(name)))
	name = vacant(name, "_", func(name string) bool { return cmp.Or(p.env[name], value) != value })
	p.env[name] = value
	return name
}

// set writes a table, and before it the secret to which key refers.
func (p *Plan) set(table, key, variable string, values ...config.KeyValue) error {
	if variable != "" {
		if err := config.SetEnv(p.home, variable, p.env[variable]); err != nil {
			return err
		}
		values = append(values, config.KeyValue{Key: key, Value: "${" + variable + "}"})
	}
	return config.Set(p.home, table, slices.DeleteFunc(values, func(kv config.KeyValue) bool { return kv.Value == any(0) }))
}

// model is one that the source uses. Provider is the source's name for it, and Protocol too.
type model struct {
	llm.Config
	// problem is why its key cannot be had, if there is a reason.
	problem error
}

// resolve turns a model into Chela's terms, and finds its key.
func (p *Plan) resolve(m model, getenv func(string) string) (c llm.Config, err error) {
	c, c.Protocol = m.Config, ""
	alias := map[string]string{"google": "gemini", "kimi": "moonshot", "kimi-coding": "moonshot", "alibaba": "dashscope", "modelstudio": "dashscope", "openai-api": "openai"}
	vendor, known := llm.FindVendor(cmp.Or(alias[c.Provider], c.Provider))
	if known = known && vendor.Protocol != llm.Agent && vendor.Name != "local"; !known && c.BaseURL == "" {
		return c, errors.New("Chela has no such provider, and takes no subscription's login; `chela setup` shows the choices")
	} else if c.Provider = vendor.Name; !known {
		c.Provider, vendor = "openai-compatible", llm.Vendor{}
	}
	if c.BaseURL = strings.TrimRight(c.BaseURL, "/"); c.BaseURL == vendor.BaseURL {
		c.BaseURL = ""
	}
	for word, protocol := range map[string]llm.Protocol{"messages": llm.Messages, "responses": llm.Responses, "generative": llm.Gemini} {
		if strings.Contains(string(m.Protocol), word) && c.BaseURL != "" {
			c.Protocol = protocol
		}
	}
	if c.APIKey == "" && m.problem == nil && vendor.KeyVar != "" {
		c.APIKey = cmp.Or(getenv(vendor.KeyVar), getenv(map[string]string{"gemini": "GOOGLE_API_KEY", "zai": "GLM_API_KEY", "moonshot": "KIMI_API_KEY"}[vendor.Name]))
	}
	if p.hide(c.APIKey); strings.HasPrefix(c.APIKey, "sk-ant-oat") {
		c.APIKey, m.problem = "", errors.New("its key is a subscription's token, which is never copied")
	}
	switch own := p.env[vendor.KeyVar]; {
	case own != "" && c.BaseURL == "" && (!p.Secrets || c.APIKey == ""):
		c.APIKey = own
	case c.APIKey == "" && m.problem != nil:
		return c, m.problem
	case c.APIKey == "" && vendor.KeyVar != "" && c.BaseURL == "":
		return c, fmt.Errorf("no API key was found, and a subscription's login is never copied; put %s in Chela's .env, and import again", vendor.KeyVar)
	case vendor.Local && strings.HasPrefix(c.APIKey, vendor.Name): // such as "ollama-local", which stands for no key
		c.APIKey = ""
	case !p.Secrets && (c.APIKey != "" || strings.ContainsAny(c.BaseURL, "@?")):
		return c, errSecrets
	}
	_, err = c.Check()
	return c, err
}

// models brings a model and then its fallbacks. The first to arrive is the default, unless Chela has one.
func (p *Plan) models(chain []model, getenv func(string) string) {
	if p.settings.Models == nil {
		p.settings.Models = map[string]route.Config{}
	}
	var names []string
	tables := p.settings.Models
	for i, m := range chain {
		c, err := p.resolve(m, getenv)
		id, receipt := m.Provider+"/"+m.Model, p.receipt("model", m.Provider, m.BaseURL, m.Model)
		name := ""
		for _, other := range slices.Sorted(maps.Keys(tables)) {
			if t := tables[other]; t.ID() == c.ID() && t.BaseURL == c.BaseURL && name != route.Default {
				name = other
			}
		}
		_, hasDefault := tables[route.Default]
		switch {
		case name != "" || p.known[receipt]:
		case err != nil:
			p.skip("the model "+id, err)
			p.waiting = p.waiting || i == 0 && errors.Is(err, errSecrets)
		case p.waiting && !hasDefault:
			p.skip("the model "+id, "it waits for the default model, which needs --secrets")
		default:
			if name = route.Default; hasDefault {
				name = vacant(slug(c.Model), "-", func(name string) bool { return tables[name].Provider != "" })
			}
			variable, text := "", id+" as "+name
			if vendor, _ := llm.FindVendor(c.Provider); c.APIKey != "" && c.APIKey == p.env[vendor.KeyVar] {
				variable, text = vendor.KeyVar, text+", with Chela's own key"
			} else if c.APIKey != "" {
				variable, text = p.variable(m.Provider+"_API_KEY", c.APIKey), text+", with its key"
			}
			tables[name], p.known[receipt] = route.Config{Config: c}, true
			p.add("Model", text, func() error {
				return p.set("models."+name, "api_key", variable, kv("provider", c.Provider), kv("model", literal(c.Model)), kv("base_url", literal(c.BaseURL)),
					kv("protocol", string(c.Protocol)), kv("context", c.Context))
			}, receipt)
		}
		if name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	if len(names) < 2 {
		return
	}
	first := tables[names[0]]
	for _, name := range names[1:] {
		if receipt := p.receipt("fallback", names[0], name); !slices.Contains(first.Fallback, name) && p.fresh(receipt) {
			first.Fallback = append(first.Fallback, name)
			all := kv("fallback", first.Fallback)
			p.add("Model", names[0]+" falls back on "+name, func() error { return p.set("models."+names[0], "", "", all) }, receipt)
		}
	}
	tables[names[0]] = first
}

func kv(key string, value any) config.KeyValue { return config.KeyValue{Key: key, Value: value} }

// server brings an MCP server, without starting it. One that lacks its secrets is disabled, until a run with them replaces it.
func (p *Plan) server(name string, t tree, agents []string, getenv func(string) string) {
	data, err := json.Marshal(map[string]any{"mcpServers": map[string]any{"server": t.value}})
	var found []mcp.NewServer
	if err == nil {
		found, err = mcp.ReadJSON(data)
	}
	if err != nil {
		p.skip("the MCP server "+name, "it has neither a command nor a URL")
		return
	}
	c, why := found[0].Config, ""
	var hidden []string
	_ = c.Fill(func(name string) string { hidden = append(hidden, getenv(name)); return getenv(name) },
		func(name string) (string, error) { why = name + " is not set"; return notCopied, nil }) // so there is no error
	for _, key := range slices.Concat(t.at("env").keys(), t.at("headers").keys()) {
		if t.at("env", key).keys() != nil || t.at("headers", key).keys() != nil {
			why = key + " refers to a secret elsewhere"
		}
	}
	for _, value := range c.Secrets() {
		p.hide(value)
	}
	hidden = slices.DeleteFunc(slices.Concat(hidden, c.Secrets(), slices.Collect(maps.Values(c.Headers))), func(value string) bool { return value == "" })
	if t.at("toolFilter").keys() != nil || t.at("tools", "include").list() != nil || t.at("tools", "exclude").list() != nil {
		why = "its list of allowed tools is not carried over"
	}
	c.Agents, c.Disabled = agents, c.Disabled || why != ""
	bare := without(c, hidden)
	whole, partial := p.receipt("mcp", name, fmt.Sprint(agents)), p.receipt("mcp without secrets", name, fmt.Sprint(agents))
	receipt, name := whole, slug(name)
	if !p.Secrets && len(hidden) > 0 {
		c, receipt, why = bare, partial, "its secrets need --secrets"
	}
	if p.known[whole] || !p.fresh(receipt) {
		return
	}
	same := func(a, b mcp.Config) bool {
		return fmt.Sprint(a.Command, a.Args, a.URL, a.Env, a.Headers, a.Agents, a.Disabled) == fmt.Sprint(b.Command, b.Args, b.URL, b.Env, b.Headers, b.Agents, b.Disabled)
	}
	name = vacant(name, "-", func(name string) bool {
		old, taken := p.settings.MCP[name]
		return taken && !same(old, c) && !same(old, bare)
	})
	_, replaces := p.settings.MCP[name]
	if p.settings.MCP == nil {
		p.settings.MCP = map[string]mcp.Config{}
	}
	p.settings.MCP[name] = c
	text := name + ": " + cmp.Or(bare.URL, strings.Join(append([]string{bare.Command}, bare.Args...), " "))
	if c.Disabled {
		text += "; disabled, as " + cmp.Or(why, "it was")
	} else if t.text("auth") == "oauth" {
		text += "; needs `chela mcp login " + name + "`"
	}
	p.add("MCP", text, func() error {
		if replaces {
			if _, err := client.Do[any](p.ctx, p.api, http.MethodDelete, "/api/mcp/servers/"+name, nil); err != nil {
				return err
			}
			time.Sleep(2 * time.Millisecond) // the settings are read again once a millisecond at most
		}
		return p.post("/api/mcp/servers", mcp.NewServer{Name: name, Config: c, Untested: true})
	}, receipt)
}

func without(c mcp.Config, secrets []string) mcp.Config {
	var pairs []string
	for _, value := range secrets {
		pairs = append(pairs, value, notCopied)
	}
	strip := strings.NewReplacer(pairs...).Replace
	c.URL, c.Args, c.Env, c.Headers, c.Disabled = strip(c.URL), slices.Clone(c.Args), maps.Clone(c.Env), maps.Clone(c.Headers), c.Disabled || len(secrets) > 0
	for i, arg := range c.Args {
		c.Args[i] = strip(arg)
	}
	for _, table := range []map[string]string{c.Env, c.Headers} {
		for name, value := range table {
			table[name] = strip(value)
		}
	}
	return c
}

// accountID takes off a channel's name, as in "telegram:1001".
func accountID(account string) string {
	return strings.TrimSpace(account[strings.LastIndex(account, ":")+1:])
}

// admit takes the accounts that a channel lets in. If that is just one, it is the owner's.
func (p *Plan) admit(accounts []string) (ids []string) {
	for _, account := range accounts {
		if id := accountID(account); id != "" && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	if len(ids) == 1 && ids[0] != "*" && !p.named {
		p.Owners = append(p.Owners, ids[0])
	}
	return ids
}

// telegram brings the bot, paused. Chela's allow list gives all the owner's rights, so no one else gets on it.
func (p *Plan) telegram(who, token, address string, accounts []string) {
	p.hide(token)
	c := channel.Config{APIURL: address, Paused: true}
	for _, id := range p.admit(accounts) {
		if slices.Contains(p.Owners, id) && strings.Trim(id, "0123456789") == "" {
			c.Allow = append(c.Allow, id)
		} else {
			p.skip("the Telegram account "+id, "it is not known to be yours; name your number with --owner, and let others in with `chela pair`")
		}
	}
	bot, _, _ := strings.Cut(token, ":")
	if p.Secrets {
		c.Token = token
	}
	receipt := p.receipt("telegram", bot)
	old, has := p.settings.Channels["telegram"]
	defer func() {
		if has {
			p.settings.Channels = map[string]channel.Config{"telegram": old}
		}
	}()
	if _, _, err := telegram.Platform().Settle(c); err != nil {
		p.skip("Telegram"+of(who), err)
		return
	} else if p.bot = cmp.Or(p.bot, receipt); p.bot != receipt || old.Token != "" && !strings.HasPrefix(old.Token, bot+":") {
		p.skip("Telegram"+of(who), "Chela has a bot already")
		return
	} else if !has && p.fresh(receipt) {
		old.Paused, has = true, true
		p.add("Channel", "Telegram, paused; once the old program is off, remove `paused` from chela.toml", func() error {
			return p.set("channels.telegram", "", "", kv("paused", true), kv("api_url", literal(address)))
		}, receipt)
	}
	if !old.Paused { // the user has removed it, or taken it into use
		return
	}
	if len(old.Allow) == 0 && len(c.Allow) > 0 {
		old.Allow = c.Allow
		p.add("Channel", "your Telegram account, with all your rights: "+strings.Join(c.Allow, ", "), func() error { return p.set("channels.telegram", "", "", kv("allow", c.Allow)) })
	}
	if old.Token == "" && c.Token != "" {
		old.Token = token
		variable := p.variable("TELEGRAM_TOKEN", token)
		p.add("Channel", "the token of Telegram", func() error { return p.set("channels.telegram", "token", variable) })
	} else if old.Token == "" && token != "" {
		p.skip("the token of Telegram", "it needs --secrets")
	}
}

// job brings one, paused. lost names those of its settings that are left behind.
func (p *Plan) job(id string, s schedule.Spec, off bool, lost ...string) {
	receipt, what := p.receipt("job", s.Agent, id), fmt.Sprintf("“%.60s”%s", cmp.Or(s.Name, id), of(s.Agent))
	if !p.fresh(receipt) {
		return
	}
	times, err := when.Parse(s.When, s.Zone, time.Now())
	if err == nil && (strings.TrimSpace(s.Ask) == "" || len(s.Ask) > 16<<10) {
		err = errors.New("its prompt is empty, or has over 16 KiB")
	}
	if err != nil {
		p.skip("the job "+what, err)
		return
	}
	if len(lost) > 0 {
		p.skip("the "+strings.Join(lost, ", ")+" of the job "+what, "it uses the default model and workspace, and speaks where you send /subscribe")
	}
	if off {
		what += ", which was switched off"
	}
	p.add("Job", what+": "+times.String()+"; paused until `chela job resume`", func() error {
		s.Ask = strings.TrimSpace(p.redactor().Redact(s.Ask))
		jobs, err := client.Do[[]schedule.Job](p.ctx, p.api, http.MethodGet, "/api/jobs", nil)
		if err != nil || slices.ContainsFunc(jobs, func(j schedule.Job) bool {
			return j.Agent == s.Agent && strings.HasPrefix(textfile.OneLine(cmp.Or(s.Name, j.Name)), j.Name) && j.When == s.When && j.Ask == s.Ask
		}) {
			return err
		}
		return p.post("/api/jobs", schedule.AddRequest{Spec: s, Paused: true})
	}, receipt)
}

// given lists those of the keys that have a value.
func given(t tree, keys ...string) []string {
	return slices.DeleteFunc(keys, func(key string) bool { return t.at(key).list() == nil })
}
