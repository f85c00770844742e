// Package web holds the tools that read the web: web_fetch and web_search.
package web

import (
	"errors"
	"fmt"
	"net/url"
	"strings"

	"chela/internal/document"
	"chela/internal/tool"
)

// userAgent has the form that sites expect of an honest robot.
const userAgent = "Mozilla/5.0 (compatible; Chela/1.0)"

// Config is the [web] table.
type Config struct {
	// Search lists the providers in the order to try them. Empty means those that need no key.
	Search []Provider `toml:"search,omitempty"`
}

// Provider is one [[web.search]] table.
type Provider struct {
	Name string `toml:"provider"`
	// URL is a SearXNG server's address, or replaces another provider's own.
	URL    string `toml:"url,omitempty"`
	APIKey string `toml:"api_key,omitempty"`
}

// Tools returns web_fetch and web_search. They do no work until they are called.
func Tools(c Config) []tool.Tool {
	return []tool.Tool{Fetch(nil), searchTool(c.Search)}
}

// Check returns the first faulty key and what is wrong with it. The loader also checks each provider, to name its line.
func (c Config) Check() (key string, err error) {
	for _, p := range c.Search {
		if _, err := p.Check(); err != nil {
			return "search", err
		}
	}
	return "", nil
}

// Check returns the first faulty key and what is wrong with it.
func (p Provider) Check() (key string, err error) {
	e, known := findEngine(p.Name)
	u, err := url.Parse(p.base(e))
	switch {
	case !known:
		return "provider", fmt.Errorf("unknown search provider %q; use one of duckduckgo, mojeek, searxng, brave, tavily", p.Name)
	case err != nil || !document.IsWeb(u) || u.RawQuery != "":
		// The address is not quoted, because it may hold a password.
		return "url", fmt.Errorf(`%s needs an http or https address with no query, such as url = "http://127.0.0.1:8888"`, e.title)
	case e.keyVar == "" && p.key() != "":
		return "api_key", fmt.Errorf("%s takes no key", e.title)
	case e.keyVar != "" && p.key() == "" && p.URL == "": // a gateway may hold the key itself
		return "api_key", fmt.Errorf(`%s needs a key, such as api_key = "${%s}"`, e.title, e.keyVar)
	case strings.ContainsFunc(p.key(), func(r rune) bool { return r < ' ' || r > '~' }):
		return "api_key", errors.New("the key holds a line break or another character that no key has; paste it again")
	}
	return "", nil
}

func (p Provider) key() string { return strings.TrimSpace(p.APIKey) }

// base forgives a pasted endpoint.
func (p Provider) base(e engine) string {
	if p.URL == "" {
		return e.base
	}
	return strings.TrimSuffix(strings.TrimRight(strings.TrimSpace(p.URL), "/"), strings.TrimSuffix(e.path, "/"))
}
