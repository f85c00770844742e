package mcp

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"chela/internal/textfile"
)

// KnownServer is a well-known server. Its settings may hold references for the owner to fill.
type KnownServer struct {
	Name  string `json:"name"`
	About string `json:"about"`
	Config
}

// Catalogue lists the servers that can be added by name.
func Catalogue() []KnownServer {
	return []KnownServer{
		{"composio", "Gmail, Slack, calendars and a thousand other apps, through one login", Config{URL: "https://connect.composio.dev/mcp"}},
		{"context7", "Current documentation of programming libraries", Config{URL: "https://mcp.context7.com/mcp"}},
		{"github", "Repositories, issues and pull requests; takes a personal access token", Config{URL: "https://api.githubcopilot.com/mcp/", Headers: map[string]string{"Authorization": "Bearer ${GITHUB_TOKEN}"}}},
		{"linear", "Issues and projects", Config{URL: "https://mcp.linear.app/mcp"}},
		{"notion", "Pages and databases", Config{URL: "https://mcp.notion.com/mcp"}},
		{"playwright", "A browser on this machine; needs Node.js", Config{Command: "npx", Args: []string{"-y", "@playwright/mcp@latest"}}},
		{"sentry", "Errors and traces", Config{URL: "https://mcp.sentry.dev/mcp"}},
	}
}

// ReadJSON reads the servers in another client's settings. A server that stands alone has no name.
func ReadJSON(data []byte) (all []NewServer, err error) {
	text := strings.TrimSpace(textfile.Decode(data))
	if strings.HasPrefix(text, `"`) { // copied from the middle of a file
		text = "{" + text + "\n}"
	}
	var table map[string]any
	if err := textfile.UnmarshalJSON([]byte(text), &table); errors.Is(err, textfile.ErrNotJSON) {
		return nil, err
	} else if err != nil {
		return nil, errors.New(`this is not a JSON object such as {"mcpServers": {…}}`)
	}
	for _, key := range []string{"mcp", "mcpServers", "mcp_servers", "mcp.servers", "servers", "context_servers"} {
		if inner, ok := table[key].(map[string]any); ok && !isServer(inner) {
			table = inner
		}
	}
	if isServer(table) {
		table = map[string]any{"": table}
	}
	for _, name := range slices.Sorted(maps.Keys(table)) {
		if fields, ok := table[name].(map[string]any); ok && isServer(fields) {
			all = append(all, NewServer{Name: name, Config: fromJSON(fields)})
		}
	}
	if len(all) == 0 {
		return nil, errors.New(`it names no server with a "command" or a "url" under "mcpServers" or "servers"`)
	}
	return all, nil
}

func isServer(fields map[string]any) bool { c := fromJSON(fields); return c.Command+c.URL != "" }

func fromJSON(fields map[string]any) (c Config) {
	text := func(keys ...string) (value string) {
		for _, key := range keys {
			found, _ := fields[key].(string)
			value = cmp.Or(value, found)
		}
		return value
	}
	c = Config{Command: text("command"), Cwd: text("cwd"), URL: text("url", "serverUrl", "httpUrl"), Env: map[string]string{}, Headers: map[string]string{},
		Disabled: fields["disabled"] == any(true) || fields["enabled"] == any(false)}
	words, _ := fields["command"].([]any)
	args, _ := fields["args"].([]any)
	for _, arg := range append(words, args...) {
		c.Args = append(c.Args, spell(arg))
	}
	if len(words) > 0 {
		c.Command, c.Args = c.Args[0], c.Args[1:]
	}
	for key, into := range map[string]map[string]string{"env": c.Env, "environment": c.Env, "headers": c.Headers} {
		table, _ := fields[key].(map[string]any)
		for name, value := range table {
			into[name] = spell(value)
		}
	}
	if c.URL != "" && strings.EqualFold(text("type", "transport", "transportType"), "sse") {
		c.Transport = "sse"
	}
	return c
}

func spell(value any) string {
	if number, ok := value.(float64); ok && number == float64(int64(number)) {
		value = int64(number)
	} else if value == nil {
		return ""
	}
	return fmt.Sprint(value)
}

// Fill replaces ${NAME}, ${env:NAME}, ${input:NAME} and ${NAME:-default} with what lookup gives, or else the default, or else what ask does.
func (c *Config) Fill(lookup func(name string) string, ask func(name string) (string, error)) (err error) {
	reference := regexp.MustCompile(`\$\{(?:env:|input:)?([\w.-]+)(:-[^}]*)?\}`)
	asked := map[string]string{}
	fill := func(text string) string {
		return reference.ReplaceAllStringFunc(text, func(match string) string {
			parts := reference.FindStringSubmatch(match)
			value := cmp.Or(asked[parts[1]], lookup(parts[1]), strings.TrimPrefix(parts[2], ":-"))
			if value == "" && parts[2] == "" && err == nil {
				value, err = ask(parts[1])
				asked[parts[1]] = value
			}
			return value
		})
	}
	for _, table := range []map[string]string{c.Env, c.Headers} {
		for _, name := range slices.Sorted(maps.Keys(table)) {
			table[name] = fill(table[name])
		}
	}
	for i, arg := range c.Args {
		// A program such as mcp-remote fills in its own variables, which keeps them off its command line.
		if parts := reference.FindStringSubmatch(arg); parts == nil || c.Env[parts[1]] == "" {
			c.Args[i] = fill(arg)
		}
	}
	c.Command, c.Cwd, c.URL, c.ClientSecret = fill(c.Command), fill(c.Cwd), fill(c.URL), fill(c.ClientSecret)
	return err
}
