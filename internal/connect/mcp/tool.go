package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"chela/internal/textfile"
	"chela/internal/tool"
)

// surveyTime is how long a search of all servers waits for one that has never said what it has.
const surveyTime = 10 * time.Second

type request struct {
	Action    string            `json:"action,omitempty" jsonschema:"search (the default), resources, read, prompts or prompt"`
	Server    string            `json:"server,omitempty" jsonschema:"Needed, except to search"`
	Query     string            `json:"query,omitempty" jsonschema:"Words to look for among tools or resources"`
	URI       string            `json:"uri,omitempty" jsonschema:"The resource to read"`
	Name      string            `json:"name,omitempty" jsonschema:"The prompt to get"`
	Arguments map[string]string `json:"arguments,omitempty" jsonschema:"The prompt's"`
	Offset    int               `json:"offset,omitempty" jsonschema:"How many tools or resources to skip"`
}

func (in request) action() string {
	if in.Action == "" && in.URI != "" {
		return "read"
	}
	return cmp.Or(in.Action, "search")
}

func (v view) tool() tool.Tool {
	return tool.New("mcp", "Search the tools of the MCP servers, or list and read a server's resources and prompts.", func(in request) tool.Effect {
		effect := tool.Effect{Kind: tool.Read, Summary: textfile.OneLine(in.action() + " " + in.Server + " " + in.Query + " " + in.URI + " " + in.Name)}
		if s, err := v.only(in.Server); err == nil && in.action() != "search" {
			effect.Service = s.service(in.action())
			effect.Service.Closed = in.action() == "resources" || in.action() == "prompts" // they send nothing of the model's
		}
		return effect
	}, v.run).As(tool.OnDemand)
}

func (v view) only(name string) (*server, error) {
	if name == "" && len(v.servers) == 1 {
		return v.servers[0], nil
	} else if name == "" {
		return nil, errors.New("say which server")
	}
	return named(v.servers, name)
}

func (v view) run(ctx context.Context, _ tool.Env, in request) (tool.Result, error) {
	if in.action() == "search" {
		return v.search(ctx, in)
	}
	s, err := v.only(in.Server)
	if err != nil {
		return tool.Result{}, err
	} else if !v.allows(alias(s.prefix, "mcp")) {
		return tool.Result{}, fmt.Errorf("the resources and prompts of %s are not available here", s.name)
	}
	return s.ask(ctx, func(ctx context.Context, session *sdk.ClientSession, out *rendering) error {
		switch in.action() {
		case "resources":
			return listResources(ctx, session, in, out)
		case "read":
			result, err := session.ReadResource(ctx, &sdk.ReadResourceParams{URI: in.URI})
			for i := 0; err == nil && i < len(result.Contents); i++ {
				out.resource(result.Contents[i])
			}
			return err
		case "prompts":
			prompts, err := collect(session.Prompts(ctx, nil))
			for _, p := range prompts {
				out.say("%s", usage(p.Name, p))
			}
			return err
		case "prompt":
			result, err := session.GetPrompt(ctx, &sdk.GetPromptParams{Name: in.Name, Arguments: in.Arguments})
			for i := 0; err == nil && i < len(result.Messages); i++ {
				if message := result.Messages[i]; message != nil {
					if len(result.Messages) > 1 {
						out.say("%s:", message.Role)
					}
					out.content(message.Content)
				}
			}
			return err
		}
		out.Failed = true
		out.say("The action is search, resources, read, prompts or prompt.")
		return nil
	})
}

func listResources(ctx context.Context, session *sdk.ClientSession, in request, out *rendering) error {
	resources, err := collect(session.Resources(ctx, nil))
	if err != nil {
		return err
	}
	templates, _ := collect(session.ResourceTemplates(ctx, nil)) // many servers do not know the request
	var entries []entry
	for _, t := range templates {
		entries = append(entries, entry{name: t.URITemplate, about: "(template) " + t.Name + ". " + t.Description})
	}
	for _, r := range resources {
		entries = append(entries, entry{name: r.URI, about: r.Name + ". " + r.Description})
	}
	out.say("%s", page(entries, in))
	return nil
}

func (v view) search(ctx context.Context, in request) (tool.Result, error) {
	servers, notes := v.servers, make([]string, len(v.servers))
	if in.Server != "" || len(servers) == 1 {
		s, err := v.only(in.Server)
		if err != nil {
			return tool.Result{}, err
		}
		offered, err := s.current(ctx, nil)
		if err != nil {
			return tool.Result{}, err
		}
		if servers = []*server{s}; offered.Instructions != "" && in.Offset == 0 {
			notes[0] = "\nThe server says: " + clip(offered.Instructions, 2000)
		}
	} else {
		ctx, cancel := context.WithTimeoutCause(ctx, surveyTime, errors.New("it is still starting; search again with its name"))
		defer cancel()
		var asking sync.WaitGroup
		for i, s := range servers {
			asking.Go(func() { notes[i] = s.survey(ctx) })
		}
		asking.Wait()
	}
	var entries []entry
	for _, s := range servers {
		for _, t := range cmp.Or(s.known(), &listing{}).Tools {
			if v.allows(t.Alias) {
				entries = append(entries, entry{name: t.Alias, about: t.Description, schema: t.Schema})
			}
		}
	}
	return tool.Result{Text: page(entries, in) + strings.Join(notes, "")}, nil
}

// survey brings a listing up to date where that is quick or there is none, and says if the server is in trouble.
func (s *server) survey(ctx context.Context) (note string) {
	s.lock.Lock()
	failed, problem := s.failed, s.summary.Error
	s.lock.Unlock()
	if time.Since(failed) < 5*time.Minute {
		return "\nNot available: " + s.name + ": " + clip(problem, 300)
	} else if s.known() == nil || s.connected() {
		if _, err := s.current(ctx, nil); err != nil {
			return "\nNot available: " + clip(err.Error(), 300)
		}
	}
	return ""
}

// entry is a tool or a resource that can be searched for.
type entry struct {
	name, about string
	schema      json.RawMessage
	score       float64
}

// page lists the entries that match best, the first few in full. A rare word counts for more, as does one in a name.
func page(entries []entry, in request) string {
	words := strings.FieldsFunc(strings.ToLower(clip(in.Query, 300)), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
	for _, word := range words {
		if len(word) > 3 {
			word = strings.TrimSuffix(word, "s")
		}
		weights := map[int]float64{}
		for i, e := range entries {
			if strings.Contains(strings.ToLower(e.name), word) {
				weights[i] = 3
			} else if strings.Contains(strings.ToLower(e.about), word) {
				weights[i] = 1
			}
		}
		for i, weight := range weights {
			entries[i].score += weight * math.Log(1+float64(len(entries))/float64(len(weights)))
		}
	}
	if len(words) > 0 {
		entries = slices.DeleteFunc(entries, func(e entry) bool { return e.score == 0 })
		slices.SortStableFunc(entries, func(a, b entry) int { return cmp.Or(cmp.Compare(b.score, a.score), len(a.name)-len(b.name)) })
	}
	var text strings.Builder
	start := max(in.Offset, 0)
	for i := start; i < len(entries); i++ {
		switch e := entries[i]; {
		case text.Len() > 8000 || len(words) > 0 && i == start+20:
			return text.String() + fmt.Sprintf("%d more from offset %d.", len(entries)-i, i)
		case e.schema != nil && (len(entries) <= 10 || len(words) > 0 && i < start+5) && len(e.schema) < 4000:
			fmt.Fprintf(&text, "%s: %s\n  Arguments: %s\n", e.name, clip(e.about, 1000), e.schema)
		default:
			fmt.Fprintf(&text, "%s: %.160s\n", e.name, textfile.OneLine(e.about))
		}
	}
	return cmp.Or(strings.TrimSpace(text.String()), "Nothing matches. Try other words, or none.")
}
