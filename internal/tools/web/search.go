package web

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf8"

	"chela/internal/document"
	"chela/internal/textfile"
	"chela/internal/tool"
)

const (
	maxHits = 8
	// maxQuery is the most characters that Brave and Tavily take.
	maxQuery   = 400
	searchTime = 10 * time.Second
)

type searchArgs struct {
	Query string `json:"query"`
}

// hit is one search result, with the field names of SearXNG and Tavily.
type hit struct{ Title, URL, Content string }

func searchTool(providers []Provider) tool.Tool {
	if len(providers) == 0 {
		providers = []Provider{{Name: "duckduckgo"}, {Name: "mojeek"}}
	}
	return tool.New("web_search", "Search the web. Gives titles, links and snippets.",
		func(in searchArgs) tool.Effect {
			return tool.Effect{Kind: tool.Read, Summary: line(in.Query, 4*maxQuery)}
		},
		func(ctx context.Context, _ tool.Env, in searchArgs) (tool.Result, error) {
			return search(ctx, providers, textfile.OneLine(in.Query))
		})
}

func search(ctx context.Context, providers []Provider, query string) (tool.Result, error) {
	if query == "" || utf8.RuneCountInString(query) > maxQuery {
		return tool.Result{}, fmt.Errorf("the query must have 1 to %d characters", maxQuery)
	}
	var outcomes, asked []string
	failed := true
	for _, p := range providers {
		if _, err := p.Check(); err != nil {
			return tool.Result{}, err
		}
		e, _ := findEngine(p.Name)
		hits, err := p.ask(ctx, e, query)
		if ctx.Err() != nil {
			return tool.Result{}, ctx.Err()
		}
		if text := list(hits); text != "" {
			if len(outcomes) > 0 { // or a wrong key would go unnoticed
				text += fmt.Sprintf("\n\n[From %s, after: %s]", e.title, strings.Join(outcomes, "; "))
			}
			return tool.Result{Text: unecho(p.conceal(text), query), Untrusted: e.title}, nil
		}
		outcome := "no results"
		if err != nil {
			outcome = line(p.conceal(reason(err)), 300)
		}
		outcomes, asked, failed = append(outcomes, e.title+": "+outcome), append(asked, e.title), failed && err != nil
	}
	text := "Nothing was found. Try other words.\n"
	if failed {
		text = "Every search provider failed. The user can set others under [[web.search]] in chela.toml.\n"
	}
	return tool.Result{Text: unecho(text+strings.Join(outcomes, "\n"), query), Failed: failed, Untrusted: strings.Join(asked, ", ")}, nil
}

// ask needs no address check: the user chose the address, and no redirect can lead the request or its key elsewhere.
func (p Provider) ask(ctx context.Context, e engine, query string) ([]hit, error) {
	ctx, cancel := context.WithTimeout(ctx, searchTime)
	defer cancel()
	method, parameters, body, header := e.request(query, p.key())
	request, err := http.NewRequestWithContext(ctx, method, p.base(e)+e.path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.URL.RawQuery, request.Header = parameters.Encode(), header
	header.Set("User-Agent", userAgent)
	header.Set("Accept-Language", "en-US,en;q=0.8")
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := client.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
	switch code := response.StatusCode; {
	case err != nil:
		return nil, err
	case code == http.StatusOK:
		return e.hits(answer)
	case e.refusals[code] != "":
		return nil, fmt.Errorf("%s (HTTP %d)", e.refusals[code], code)
	default:
		return nil, errors.New(strings.TrimSpace(status(code) + " " + document.Text(p.conceal(string(answer)), false)))
	}
}

// conceal removes the provider's secrets from what it sent back.
func (p Provider) conceal(text string) string {
	secrets := []string{p.key()}
	if u, err := url.Parse(strings.TrimSpace(p.URL)); err == nil {
		password, _ := u.User.Password()
		secrets = append(secrets, password)
	}
	for _, secret := range secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "[secret]")
		}
	}
	return text
}

func list(hits []hit) string {
	var items []string
	seen := map[string]bool{}
	for _, h := range hits {
		link := document.Absolute(&url.URL{Scheme: "https"}, h.URL)
		if strings.HasPrefix(link, "http") && !seen[link] && len(items) < maxHits {
			seen[link] = true
			link = strings.ReplaceAll(link, " ", "%20")
			items = append(items, strings.TrimSpace(fmt.Sprintf("%d. %s\n%s\n%s", len(items)+1, line(h.Title, 200), link, line(h.Content, 500))))
		}
	}
	return strings.Join(items, "\n\n")
}
