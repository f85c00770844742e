package crew

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/agent"
	"chela/internal/config"
	"chela/internal/conversation"
	"chela/internal/cost"
	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/markdown"
	"chela/internal/people"
	"chela/internal/server"
	"chela/internal/store"
	"chela/internal/tool"
)

type agentArgs struct {
	Action string `json:"action" jsonschema:"list, show, create, edit, pause, resume or remove"`
	Name   string `json:"name,omitempty"`
	Change
}

func (c *Crew) agentsTool() tool.Tool {
	return tool.New("agents", "Look after the team of agents. The user approves each change, and none can widen an agent's rights.", func(in agentArgs) tool.Effect {
		effect := tool.Effect{Kind: tool.Read, Summary: strings.TrimSpace(in.Action + " " + in.Name)}
		if in.Action != "list" && in.Action != "show" {
			effect.Kind, effect.Asks = tool.Write, "it changes the team of agents"
		}
		return effect
	}, func(ctx context.Context, env tool.Env, in agentArgs) (tool.Result, error) {
		by, err := c.Runner.Caller(ctx, env.Conversation)
		if err != nil {
			return tool.Result{}, err
		}
		var a Agent
		switch in.Action {
		case "list":
			all, err := c.Agents(ctx)
			var lines []string
			for _, a := range all {
				a.Persona, a.Procedures, a.Folder = "", "", ""
				lines = append(lines, a.String())
			}
			return tool.Result{Text: strings.Join(lines, "\n")}, err
		case "remove":
			removal, err := c.remove(ctx, by.From.ID, in.Name)
			return tool.Result{Text: removal.Text, Confirm: removal.Text}, err
		case "show":
			a, err = c.agent(ctx, in.Name)
		case "pause", "resume":
			a, err = c.save(ctx, by.From.ID, in.Name, false, Change{Paused: new(in.Action == "pause")}, nil)
		case "create", "edit":
			a, err = c.saveWithin(ctx, by, in.Name, in.Action == "create", in.Change)
		default:
			err = errors.New("the action must be list, show, create, edit, pause, resume or remove")
		}
		return tool.Result{Text: a.String()}, err
	}).As(tool.OnDemand)
}

// saveWithin is save for a model. An agent keeps within what it had, and a new one within its creator's rules, which it inherits.
func (c *Crew) saveWithin(ctx context.Context, by conversation.Caller, name string, create bool, ch Change) (Agent, error) {
	policies, budgets := c.Settings()
	from := map[bool]string{true: by.Agent, false: name}[create]
	outer, budget := policies[from], budgets[from]
	var inherit func(*config.Draft) error
	if create {
		if err := ch.fill(); err != nil {
			return Agent{}, err
		} else if len(outer.Hooks) > 0 {
			return Agent{}, errors.New("a new agent would lack your hooks, so the user must create it, with `chela agent create`")
		}
		inherit = func(d *config.Draft) (err error) {
			for _, table := range [][]string{{"agents"}, {"budget", "agents"}} {
				theirs, _ := config.At(d.Tree(), append(table, from)...).(map[string]any)
				for key, value := range theirs {
					if path := slices.Concat(table, []string{name, key}); config.At(d.Tree(), path...) == nil && key != "reports_to" && key != "about" {
						err = cmp.Or(err, d.Set(path, value))
					}
				}
			}
			contract, unread := os.ReadFile(filepath.Join(c.Runner.Agents.Folder(from), guard.ContractFile))
			if errors.Is(unread, fs.ErrNotExist) {
				return err
			}
			return cmp.Or(err, unread, os.WriteFile(filepath.Join(c.Runner.Agents.Folder(name), guard.ContractFile), contract, 0o600))
		}
	}
	wanted := outer
	if wanted.Mode = *cmp.Or(ch.Mode, &outer.Mode); ch.Tools != nil {
		wanted.Tools = append([]string(nil), *ch.Tools...)
	}
	raises := func(to *float64, from float64) bool { return to != nil && from > 0 && (*to == 0 || *to > from) }
	err := wanted.Within(outer)
	if raises(ch.DayUSD, budget.DayUSD) || raises(ch.MonthUSD, budget.MonthUSD) {
		err = errors.New("the budget would rise")
	}
	if err != nil {
		return Agent{}, fmt.Errorf("that would widen an agent's rights (%w), which only the user can do, with `chela agent`", err)
	}
	return c.save(ctx, by.From.ID, name, create, ch, inherit)
}

// list returns plans, the open ones first and then the latest. An empty owner or kind matches all.
func (c *Crew) list(ctx context.Context, owner string, kind Kind, limit, offset int) ([]*record, error) {
	return store.All(ctx, c.db, scanRecord, `SELECT data FROM plans JOIN (SELECT id AS chosen FROM plans WHERE (owner = $1 OR $1 = '') AND (kind = $2 OR $2 = '')
		ORDER BY open DESC, at DESC LIMIT $3 OFFSET $4) AS page ON id = chosen ORDER BY open DESC, at DESC`, owner, string(kind), limit, offset)
}

// Limit puts a purse's limits in words.
func Limit(p cost.Purse) string {
	var parts []string
	if p.MaxUSD > 0 {
		parts = append(parts, cost.Dollars(p.MaxUSD))
	}
	if p.MaxTokens > 0 {
		parts = append(parts, cost.Count(p.MaxTokens)+" tokens")
	}
	return cmp.Or(strings.Join(parts, " or "), "no limit")
}

func (c *Crew) goalsCommand(ctx context.Context, by conversation.Caller, arg string) (string, error) {
	verb, rest, _ := strings.Cut(arg, " ")
	switch verb, rest = strings.ToLower(verb), strings.TrimSpace(rest); verb {
	case "", "list":
		plans, err := c.list(ctx, by.Owner, "", 50, 0)
		var lines []string
		for _, p := range plans {
			if (p.Kind == Goal || p.Call == "") && len(lines) < 20 {
				lines = append(lines, fmt.Sprintf("- `%s` %s: %s", p.ID, p.State.InWords(), markdown.Escape(headline(p.Title))))
			}
		}
		return cmp.Or(strings.Join(lines, "\n"), "There are no goals. Set one with `/goals start TEXT`, or with a budget: `/goals start $2 TEXT`."), err
	case "show", "stop":
		p, err := c.reach(ctx, by, rest, verb == "stop")
		if err != nil {
			return "", err
		} else if verb == "stop" {
			return fmt.Sprintf("The %s %s %s.", p.Kind, p.ID, p.State.InWords()), nil
		}
		return c.report(p), nil
	case "start":
		usd := 0.0
		if first, text, _ := strings.Cut(rest, " "); strings.HasPrefix(first, "$") {
			if usd, _ = strconv.ParseFloat(first[1:], 64); !(usd > 0 && usd < 1e6) {
				return "", conversation.Refuse("A budget is written as $2 or $0.50.")
			}
			rest = text
		}
		p, err := c.pursue(ctx, by, rest, usd, 0)
		if err != nil {
			return "", err
		}
		text := fmt.Sprintf("Started the goal `%s`, with a budget of %s. I will say here how it ends. `/goals stop %[1]s` ends it sooner.", p.ID, Limit(p.Budget))
		if !c.serving.Load() {
			text += fmt.Sprintf(" No daemon is running, so it rests when this command ends, until `chela serve` or `chela goal wait %s`.", p.ID)
		}
		return text, nil
	}
	return "", conversation.Refuse("Send /goals, /goals start TEXT, /goals show ID or /goals stop ID.")
}

// NewGoal is a goal of the owner's.
type NewGoal struct {
	Text      string  `json:"text"`
	Agent     string  `json:"agent,omitempty" doc:"The default is main"`
	Dir       string  `json:"dir,omitempty" doc:"An absolute path: the workspace"`
	MaxUSD    float64 `json:"max_usd,omitempty" minimum:"0" maximum:"1000000"`
	MaxTokens int     `json:"max_tokens,omitempty" minimum:"0"`
	Attended  bool    `json:"attended,omitempty" doc:"Someone will answer requests for approval; otherwise they are denied"`
}

// NewAgent is a name and settings.
type NewAgent struct {
	Name string `json:"name"`
	Change
}

// Detail is a plan with its steps' reports and changes.
type Detail struct {
	Plan
	Report string `json:"report" doc:"In Markdown"`
}

// Routes adds agents and plans to the API.
func (c *Crew) Routes(api huma.API) {
	type named struct {
		Name string `path:"name"`
	}
	type identified struct {
		ID string `path:"id"`
	}
	detail := func(ctx context.Context, p *record, err error) (Detail, error) {
		if err != nil {
			return Detail{}, err
		}
		p.Budget, err = c.Runner.Ledger.Purse(ctx, p.Part.Purse)
		return Detail{p.Plan, c.report(p)}, err
	}
	server.Route(api, http.MethodGet, "/api/agents", "list-agents", "List the agents",
		func(ctx context.Context, _ *struct{}) ([]Agent, error) { return c.Agents(ctx) })
	server.Route(api, http.MethodGet, "/api/agent-templates", "list-agent-templates", "List what a new agent can start from",
		func(context.Context, *struct{}) ([]Template, error) { return Templates(), nil })
	server.Route(api, http.MethodPost, "/api/agents", "create-agent", "Create an agent",
		func(ctx context.Context, in *struct{ Body NewAgent }) (Agent, error) {
			return c.save(ctx, people.OwnerID, in.Body.Name, true, in.Body.Change, nil)
		})
	server.Route(api, http.MethodGet, "/api/agents/{name}", "get-agent", "Get an agent",
		func(ctx context.Context, in *named) (Agent, error) { return c.agent(ctx, in.Name) })
	server.Route(api, http.MethodPatch, "/api/agents/{name}", "change-agent", "Change, pause or resume an agent",
		func(ctx context.Context, in *struct {
			Name string `path:"name"`
			Body Change
		}) (Agent, error) {
			return c.save(ctx, people.OwnerID, in.Name, false, in.Body, nil)
		})
	server.Route(api, http.MethodDelete, "/api/agents/{name}", "remove-agent", "Put an agent's folder and settings aside",
		func(ctx context.Context, in *named) (Removal, error) { return c.remove(ctx, people.OwnerID, in.Name) })
	server.Route(api, http.MethodGet, "/api/plans", "list-plans", "List delegations, workflows, goals and forks without their reports, the open ones first",
		func(ctx context.Context, in *struct {
			Kind   Kind `query:"kind" enum:"delegation,workflow,goal,fork"`
			Limit  int  `query:"limit" default:"50" minimum:"1" maximum:"1000"`
			Offset int  `query:"offset" minimum:"0"`
		}) ([]Plan, error) {
			records, err := c.list(ctx, "", in.Kind, in.Limit, in.Offset)
			plans := make([]Plan, len(records))
			for i, p := range records {
				for j, s := range p.Steps {
					p.Steps[j] = Step{Brief: Brief{ID: s.ID, Task: headline(s.Task), Agent: s.Agent}, Worker: s.Worker, Duty: s.Duty, State: s.State, Asking: s.Asking}
				}
				plans[i] = p.Plan
			}
			return plans, err
		})
	server.Route(api, http.MethodGet, "/api/plans/{id}", "get-plan", "Get a plan",
		func(ctx context.Context, in *identified) (Detail, error) {
			p, err := c.get(ctx, in.ID)
			return detail(ctx, p, err)
		})
	server.Route(api, http.MethodPost, "/api/plans/{id}/wait", "wait-for-plan", "Answer once a plan has ended",
		func(ctx context.Context, in *identified) (Detail, error) {
			p, err := c.await(ctx, in.ID)
			return detail(ctx, p, err)
		})
	server.Route(api, http.MethodPost, "/api/plans/{id}/stop", "stop-plan", "End a plan and all below it",
		func(ctx context.Context, in *identified) (Detail, error) {
			p, err := c.get(ctx, in.ID)
			if err == nil {
				err = c.stop(ctx, p.ID)
			}
			if err == nil {
				p, err = c.await(ctx, p.ID)
			}
			return detail(ctx, p, err)
		})
	server.Route(api, http.MethodPost, "/api/goals", "start-goal", "Start a goal, in a conversation of its own",
		func(ctx context.Context, in *struct{ Body NewGoal }) (Detail, error) {
			g := in.Body
			p, err := c.pursue(ctx, conversation.Caller{Key: journal.Key{Agent: cmp.Or(g.Agent, agent.Default), Owner: people.OwnerID}, From: people.TheOwner(),
				Settings: conversation.Settings{Dir: g.Dir}, Attended: g.Attended}, g.Text, g.MaxUSD, g.MaxTokens)
			return detail(ctx, p, err)
		})
}
