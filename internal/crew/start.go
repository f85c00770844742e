package crew

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"chela/internal/conversation"
	"chela/internal/cost"
	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/memory"
	"chela/internal/people"
	"chela/internal/store"
	"chela/internal/tool"
)

// maxBackground is how many plans one person or room can have open before no more start in the background.
const maxBackground = 10

// offer gives a turn the crew's tools, and tells it of its team.
func (c *Crew) offer(turn guard.Turn) conversation.Offer {
	policies, _ := c.Settings()
	offer := conversation.Offer{Tools: c.tools(), Prompt: team(policies, turn.Agent, turn.Audience)}
	if boss := policies[turn.Agent].ReportsTo; boss != "" {
		offer.Note = "In a team of agents, you are " + turn.Agent + ". You report to " + boss + "."
	}
	switch {
	case len(turn.Above) >= maxDepth, !turn.Person.Role.AtLeast(people.Member) && !people.IsRoom(turn.Audience):
		offer.Tools, offer.Prompt = nil, ""
	case turn.Audience != people.OwnerID || len(turn.Above) > 0:
		offer.Tools = offer.Tools[:2] // without agents
	}
	return offer
}

// staff finds who does each brief. Only the owner's conversations reach other agents: anyone else was let in to one.
func (c *Crew) staff(by journal.Key, briefs []Brief) (steps []Step, err error) {
	var policies map[string]guard.Policy
	parent, names := by.Agent, []string{by.Agent}
	if by.Owner == people.OwnerID {
		policies, _ = c.Settings()
		names, err = c.Runner.Agents.List()
	}
	for _, b := range briefs {
		s := Step{Brief: b, Worker: parent}
		if s.Agent = cmp.Or(strings.ToLower(strings.TrimSpace(b.Agent)), general); s.Agent == "auto" {
			s.Agent = fittest(policies, parent, b.Task)
		}
		builtIn := slices.Contains([]string{coder, searcher, general}, s.Agent)
		switch i := slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, s.Agent) }); {
		case i >= 0 && !policies[names[i]].Paused:
			s.Agent, s.Worker = names[i], names[i]
		case builtIn:
		case i >= 0:
			return nil, conversation.Refuse("the agent %s is paused", s.Agent)
		default:
			return nil, conversation.Refuse("there is no agent %.60q; use coder, searcher, general, auto or one of: %s", b.Agent, strings.Join(names, ", "))
		}
		steps = append(steps, s)
	}
	return steps, err
}

// fittest is the agent whose description shares the most words with a task. A word that several share counts for less.
func fittest(policies map[string]guard.Policy, parent, task string) string {
	scores := map[string]float64{}
	knows := map[string][]string{}
	for name, policy := range policies {
		for _, term := range memory.Terms(name + " " + policy.About) {
			if name != parent && !policy.Paused && !slices.Contains(knows[term], name) {
				knows[term] = append(knows[term], name)
			}
		}
	}
	for _, term := range slices.Compact(slices.Sorted(slices.Values(memory.Terms(task)))) {
		for _, name := range knows[term] {
			scores[name] += 1 / float64(len(knows[term]))
		}
	}
	best := general
	for name, score := range scores {
		if score > scores[best] || score == scores[best] && name < best {
			best = name
		}
	}
	return best
}

// start stores a plan for a caller, unless one with its ID is there, and sets it going. One that has a superior spends from that one's purse.
func (c *Crew) start(p *record, by conversation.Caller, briefs []Brief, purse cost.Purse) error {
	if !by.From.Role.AtLeast(people.Member) {
		return conversation.Refuse("Guests cannot hand work to sub-agents.")
	}
	place, err := c.Runner.Agents.Place(by.Agent, by.Owner, by.Settings.Dir)
	if err != nil {
		return conversation.Refuse("%w", err)
	}
	if p.Part.To = by.Origin; by.Part != nil {
		links := p.Part.Links
		p.Part = *by.Part
		p.Part.Links = links
	}
	mode := map[bool]guard.Mode{true: guard.ReadOnly, false: by.Settings.Mode}[by.Settings.Planning]
	p.Part.Above = append(slices.Clip(p.Part.Above), guard.Superior{Agent: by.Agent, Conversation: by.ID(), Mode: mode})
	p.Parent, p.Conversation, p.Person, p.Attended, p.Exposed = by.Key, by.ID(), by.From.ID, by.Attended, by.Exposed
	p.Title, p.State, p.At, p.Dir, p.Model, p.Evaluator = c.discreet(p, p.Title), Working, time.Now(), place.Dir, by.Settings.Model, by.Agent
	if steps, err := c.staff(by.Key, []Brief{{Agent: evaluator}}); err == nil {
		p.Evaluator = steps[0].Worker
	}
	if p.Kind != Goal {
		steps, err := c.staff(by.Key, briefs)
		if err != nil {
			return err
		} else if err := p.add(steps); err != nil {
			return err
		}
	}
	p.settle(p.appoint)
	data, err := json.Marshal(p)
	if err != nil {
		return err
	}
	err = c.db.Write(func(tx *store.Tx) error {
		var open int
		if err := tx.Scan(`SELECT COUNT(*) FROM plans WHERE open = 1 AND owner = $1`, []any{by.Owner}, &open); err != nil {
			return err
		} else if p.Call == "" && open >= maxBackground {
			return conversation.Refuse("%d plans are under way already. Wait for one, or stop it; /goals lists them.", open)
		}
		_, err := tx.Exec(`INSERT INTO plans VALUES ($1, $2, $3, $4, 1, $5, $6) ON CONFLICT DO NOTHING`, p.ID, p.Conversation, by.Owner, string(p.Kind), p.At.UnixMilli(), string(data))
		return cmp.Or(err, purse.Store(tx, p.Part.Purse))
	})
	if err == nil {
		c.drive(p.ID)
	}
	return err
}

// handDown runs a call's plan. The same call, run again after a crash, finds the plan that it made and waits on.
func (c *Crew) handDown(ctx context.Context, env tool.Env, plan Plan, briefs []Brief, background bool) (tool.Result, error) {
	by, waits, err := c.Runner.Delegator(ctx, env.Conversation, env.Call)
	if err != nil || !waits {
		return tool.Result{}, cmp.Or[error](err, conversation.Refuse("work can be handed down only in a turn"))
	}
	sum := sha256.Sum256(fmt.Append(nil, env.Conversation, " ", by.Reply, " ", env.Call))
	plan.ID = fmt.Sprintf("%x", sum[:5])
	p, err := c.get(ctx, plan.ID)
	if err != nil {
		var said strings.Builder
		for _, b := range briefs {
			fmt.Fprintln(&said, b.Task, b.Context, b.Constraints, b.Expect)
		}
		p = &record{Plan: plan, Call: env.Call,
			Part: conversation.Part{Purse: fmt.Sprint(env.Conversation, ":", by.Turn), Account: by.Job, Turn: by.Turn, Links: by.Exposure.Links(said.String()), SignedIn: by.Exposure.SignedIn}}
		if background && c.serving.Load() && by.Job == "" && !by.Passing { // in any other case no one would get the report
			p.Call = ""
		}
		purse := c.Runner.Ledger.Allowance(by.Agent, by.From.ID)
		purse.Lower(by.Errand.MaxUSD, by.Errand.MaxTokens)
		purse.USD, purse.Tokens = by.Used.Cost, by.Used.Input+by.Used.Output
		err = c.start(p, by.Caller, briefs, purse)
	}
	if err == nil && p.Call == "" {
		return tool.Result{Text: fmt.Sprintf("The %s %s runs in the background. Its report will be posted in this conversation, so do not wait for it.", p.Kind, p.ID)}, nil
	} else if err == nil {
		p, err = c.await(ctx, p.ID)
	}
	if err != nil {
		return tool.Result{}, err
	}
	return tool.Result{Text: c.report(p), Failed: p.State != Done, Untrusted: p.Exposed, Spent: p.Usage}, nil
}

func summary(briefs []Brief) string {
	tasks := make([]string, len(briefs))
	for i, b := range briefs {
		tasks[i] = b.Task
	}
	if len(tasks) > 1 {
		return headline(fmt.Sprint(len(tasks), " tasks: ", strings.Join(tasks, "; ")))
	}
	return headline(strings.Join(tasks, ""))
}

type delegateArgs struct {
	Tasks      []Brief `json:"tasks"`
	Background bool    `json:"background,omitempty" jsonschema:"Return at once; the report is posted when it is ready"`
	Compete    bool    `json:"compete,omitempty" jsonschema:"The tasks are 2 to 5 rival approaches, each in its own copy. Only the winner's changes are kept"`
	Test       string  `json:"test,omitempty" jsonschema:"With compete: a command that the winner must pass"`
	Criteria   string  `json:"criteria,omitempty" jsonschema:"With compete: what a judge picks the winner by"`
}

func (c *Crew) delegateTool() tool.Tool {
	return tool.New("delegate", "Hand tasks to sub-agents, which work side by side and report back. Use it for large, separable work.",
		func(in delegateArgs) tool.Effect {
			return tool.Effect{Kind: tool.Read, Delegates: true, Summary: summary(in.Tasks)}
		}, func(ctx context.Context, env tool.Env, in delegateArgs) (tool.Result, error) {
			plan := Plan{Kind: Delegation, Title: summary(in.Tasks)}
			for i := range in.Tasks {
				b := &in.Tasks[i]
				if b.Test = cmp.Or(b.Test, in.Test); !in.Compete {
					b.Criteria = cmp.Or(b.Criteria, in.Criteria)
				} else if len(in.Tasks) < 2 || len(in.Tasks) > maxBranches || len(b.After) > 0 {
					return tool.Result{}, fmt.Errorf("a fork has 2 to %d branches, and none comes after another", maxBranches)
				} else {
					plan.Kind, plan.Criteria = Fork, in.Criteria
				}
			}
			return c.handDown(ctx, env, plan, in.Tasks, in.Background)
		}).As(tool.OnDemand)
}

type workflowArgs struct {
	Goal       string  `json:"goal,omitempty" jsonschema:"What the steps are for, from which they are planned anew if one fails"`
	Steps      []Brief `json:"steps,omitempty"`
	Background bool    `json:"background,omitempty" jsonschema:"Return at once; the report is posted when it is ready"`
	Show       string  `json:"show,omitempty" jsonschema:"Instead: the ID of work in the background, to see how it is doing"`
	Stop       string  `json:"stop,omitempty" jsonschema:"Instead: the ID of work in the background, to end it"`
}

func (c *Crew) workflowTool() tool.Tool {
	return tool.New("workflow", "Have sub-agents carry out steps that depend on one another. Give each step criteria, so that its result is checked.",
		func(in workflowArgs) tool.Effect {
			return tool.Effect{Kind: tool.Read, Delegates: true, Summary: headline(cmp.Or(in.Goal, in.Show, in.Stop))}
		}, func(ctx context.Context, env tool.Env, in workflowArgs) (tool.Result, error) {
			if in.Show+in.Stop == "" {
				return c.handDown(ctx, env, Plan{Kind: Workflow, Title: cmp.Or(in.Goal, summary(in.Steps))}, in.Steps, in.Background)
			}
			by, err := c.Runner.Caller(ctx, env.Conversation)
			if err != nil {
				return tool.Result{}, err
			}
			p, err := c.reach(ctx, by, cmp.Or(in.Stop, in.Show), in.Stop != "")
			if err != nil {
				return tool.Result{}, err
			}
			return tool.Result{Text: c.report(p), Untrusted: p.Exposed}, nil
		}).As(tool.OnDemand)
}

// reach returns a plan of the caller's audience, having stopped it if asked to.
func (c *Crew) reach(ctx context.Context, by conversation.Caller, id string, stop bool) (*record, error) {
	p, err := c.get(ctx, strings.ToLower(id))
	switch {
	case err == nil && p.Parent.Owner != by.Owner:
		return nil, fmt.Errorf("plan %.40q: %w", id, store.ErrNotFound)
	case err != nil || !stop:
		return p, err
	case by.Part != nil || p.Person != by.From.ID && !by.From.Role.AtLeast(people.Admin):
		return nil, conversation.Refuse("Only the person who started that, or an admin, can stop it.")
	}
	if err := c.stop(ctx, p.ID); err != nil {
		return nil, err
	}
	return c.get(ctx, p.ID)
}

// pursue starts a goal. Only the owner can give it more than the usual budget.
func (c *Crew) pursue(ctx context.Context, by conversation.Caller, text string, usd float64, tokens int) (*record, error) {
	if text = strings.TrimSpace(text); text == "" || len(text) > 20_000 {
		return nil, conversation.Refuse("Say what the goal is, in at most 20,000 bytes.")
	} else if c.Runner.Guard.Policy(by.Agent).Paused {
		return nil, conversation.Refuse("The agent %s is paused.", by.Agent)
	}
	sum := sha256.Sum256([]byte(rand.Text()))
	id := fmt.Sprintf("%x", sum[:5])
	by.Name = cmp.Or(by.Name, "goal-"+id)
	if _, err := c.Runner.Open(ctx, by.Key); err != nil {
		return nil, err
	}
	row, err := journal.Get(ctx, c.db, by.ID())
	if err != nil {
		return nil, err
	}
	purse := c.Runner.Ledger.Allowance(by.Agent, by.From.ID)
	if by.From.ID == people.OwnerID {
		purse.MaxUSD, purse.MaxTokens = cmp.Or(usd, purse.MaxUSD), cmp.Or(tokens, purse.MaxTokens)
	}
	purse.Lower(usd, tokens)
	p := &record{Plan: Plan{ID: id, Kind: Goal, Title: text, Budget: purse}, Part: conversation.Part{Purse: id, Account: "goals", Turn: max(row.Head, 1)}}
	p.Part.Links = guard.Exposure{Texts: []string{text}}.Links(text)
	return p, c.start(p, by, nil, purse)
}
