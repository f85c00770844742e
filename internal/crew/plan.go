package crew

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"chela/internal/conversation"
	"chela/internal/cost"
	"chela/internal/journal"
	"chela/internal/llm"
)

const (
	maxBatch    = 20 // steps that are added at once
	maxBranches = 5
	maxParallel = 8
	maxDepth    = 2
	maxRetries  = 3
	maxReplans  = 2
	maxRounds   = 20 // of a goal
	maxIdle     = 3  // rounds in a row in which a goal finishes nothing
)

// Kind says what becomes of a plan once its steps have ended.
type Kind string

// The kinds of plan.
const (
	Delegation Kind = "delegation"
	Workflow   Kind = "workflow"
	Goal       Kind = "goal"
	Fork       Kind = "fork"
)

// State is how far a plan or a step has got.
type State string

// The states. A step goes waiting → working → (checking) → (ready, in a fork) → merging → done, and back to working for a retry.
const (
	Waiting  State = "waiting"
	Working  State = "working"
	Checking State = "checking"
	Ready    State = "ready"
	Merging  State = "merging"
	Done     State = "done"
	Failed   State = "failed"
	Conflict State = "conflict"
	Skipped  State = "skipped"
	Lost     State = "lost"
	Stuck    State = "stuck"
	Spent    State = "spent"
	Stopped  State = "stopped"
)

func (s State) active() bool { return s == Working || s == Checking || s == Merging }
func (s State) final() bool  { return !s.active() && s != Waiting && s != Ready }

// Duty is what the plan itself needs a step for. The work proper has none.
type Duty string

// The duties.
const (
	Planning  Duty = "planning"
	Judging   Duty = "judging"
	Verifying Duty = "verifying"
)

// Brief is what a step is handed.
type Brief struct {
	ID          string   `json:"id,omitempty"`
	Task        string   `json:"task"`
	Agent       string   `json:"agent,omitempty" jsonschema:"coder, searcher (which writes no file), general (the default), a team member's name, or auto for the member who fits best"`
	Context     string   `json:"context,omitempty" jsonschema:"What it needs to know. It sees nothing of this conversation"`
	Constraints string   `json:"constraints,omitempty"`
	Expect      string   `json:"expect,omitempty" jsonschema:"The output that is wanted"`
	After       []string `json:"after,omitempty" jsonschema:"IDs of steps that must succeed first. It is given their reports"`
	Criteria    string   `json:"criteria,omitempty" jsonschema:"What an independent evaluator checks the result against"`
	Test        string   `json:"test,omitempty" jsonschema:"A command that must succeed afterwards"`
	Isolate     *bool    `json:"isolate,omitempty" jsonschema:"Work in a copy, merged only if clean. A coder in a git repository does by default"`
}

// Step is a brief and what has come of it.
type Step struct {
	Brief
	// Worker is the agent whose conversations do it.
	Worker  string `json:"worker"`
	Duty    Duty   `json:"duty,omitempty" enum:"planning,judging,verifying"`
	State   State  `json:"state" enum:"waiting,working,checking,ready,merging,done,failed,conflict,skipped,lost,spent,stopped"`
	Round   int    `json:"round"`
	Attempt int    `json:"attempt"`
	// Checks counts the evaluators that this attempt has had.
	Checks int `json:"checks,omitempty"`
	// Conversation is the worker's latest, and Checker the evaluator's.
	Conversation string `json:"conversation,omitempty"`
	Checker      string `json:"checker,omitempty"`
	Asking       bool   `json:"asking,omitempty" doc:"It waits for an approval"`
	Result       string `json:"result,omitempty"`
	// Problems has what went wrong with each attempt.
	Problems []string `json:"problems,omitempty"`
	// Base is the git tree that its copy began as, if it has a copy.
	Base string `json:"base,omitempty"`
	Diff string `json:"diff,omitempty"`
	Stat string `json:"stat,omitempty"`
	Size int64  `json:"size,omitempty" doc:"Bytes of its whole patch"`
	// Commits lists those that it made in its copy.
	Commits string    `json:"commits,omitempty"`
	Usage   llm.Usage `json:"usage"`
}

// Plan is work that a conversation has handed down.
type Plan struct {
	ID    string `json:"id"`
	Kind  Kind   `json:"kind" enum:"delegation,workflow,goal,fork"`
	Title string `json:"title"`
	State State  `json:"state" enum:"working,done,failed,stuck,spent,stopped"`
	// Reason says why it ended as it did.
	Reason       string      `json:"reason,omitempty"`
	Parent       journal.Key `json:"parent"`
	Conversation string      `json:"conversation"`
	At           time.Time   `json:"at"`
	Round        int         `json:"round"`
	Steps        []Step      `json:"steps"`
	// Criteria are a fork's judge's.
	Criteria string `json:"criteria,omitempty"`
	Winner   string `json:"winner,omitempty"`
	// Budget is the whole tree's. It is read from the ledger.
	Budget cost.Purse `json:"budget"`
	Usage  llm.Usage  `json:"usage"`
}

// record is a plan as it is stored, with what its steps inherit.
type record struct {
	Plan
	Person string `json:"person"`
	// Call is the one that waits for the plan. One in the background has none.
	Call     string            `json:"call,omitempty"`
	Dir      string            `json:"dir"`
	Model    string            `json:"model,omitempty"`
	Attended bool              `json:"attended,omitempty"`
	Exposed  string            `json:"exposed,omitempty"`
	Part     conversation.Part `json:"part"`
	// Evaluator is the agent that checks results.
	Evaluator string `json:"evaluator"`
	// Closed says that it has been cleaned up and reported.
	Closed bool `json:"closed,omitempty"`
}

func (p *Plan) step(id string) *Step {
	if i := slices.IndexFunc(p.Steps, func(s Step) bool { return s.ID == id }); i >= 0 {
		return &p.Steps[i]
	}
	return nil
}

func (p *Plan) count(match func(Step) bool) (n int) {
	for _, s := range p.Steps {
		if match(s) {
			n++
		}
	}
	return n
}

// cycle returns a path that leads back to its start, as "a → b → a", or nothing.
func cycle(nodes []string, next func(string) []string) string {
	sound := map[string]bool{}
	var walk func(path []string, node string) string
	walk = func(path []string, node string) string {
		if i := slices.Index(path, node); i >= 0 {
			return strings.Join(append(path[i:], node), " → ")
		} else if sound[node] {
			return ""
		}
		for _, other := range next(node) {
			if found := walk(append(path, node), other); found != "" {
				return found
			}
		}
		sound[node] = true
		return ""
	}
	for _, node := range nodes {
		if found := walk(nil, node); found != "" {
			return found
		}
	}
	return ""
}

// add checks steps and adds all of them, or none. One that has an earlier step's ID gets another.
func (p *Plan) add(steps []Step) error {
	if len(steps) == 0 || len(steps) > maxBatch {
		return conversation.Refuse("give 1 to %d steps, not %d", maxBatch, len(steps))
	}
	next, names := Plan{Steps: slices.Clone(p.Steps)}, map[string]string{}
	var ids []string
	for i, s := range steps {
		given := cmp.Or(strings.TrimSpace(s.ID), strconv.Itoa(i+1))
		switch {
		case len(given) > 60 || strings.ContainsFunc(given, unicode.IsControl):
			return conversation.Refuse("the ID %.60q must be one short line", given)
		case names[given] != "":
			return conversation.Refuse("two steps have the ID %q", given)
		case strings.TrimSpace(s.Task) == "":
			return conversation.Refuse("step %s has no task", given)
		}
		s.ID = given
		for n := 2; next.step(s.ID) != nil; n++ {
			s.ID = fmt.Sprint(given, "-", n)
		}
		s.State, s.Round, s.After = Waiting, p.Round, slices.Clone(s.After)
		names[given], ids, next.Steps = s.ID, append(ids, s.ID), append(next.Steps, s)
	}
	for _, s := range next.Steps[len(p.Steps):] {
		for i, id := range s.After {
			if s.After[i] = cmp.Or(names[id], id); names[id] == "" && (p.step(id) == nil || p.step(id).State != Done) {
				return conversation.Refuse("step %s comes after %.60q, which is neither a new step nor one that is done", s.ID, id)
			}
		}
	}
	if found := cycle(ids, func(id string) []string { return next.step(id).After }); found != "" {
		return conversation.Refuse("the steps wait for one another in a cycle: %s", found)
	}
	p.Steps = next.Steps
	return nil
}

// due lists the steps that can move, given those that are moving. It keeps to maxParallel.
func (p *Plan) due(moving func(id string) bool) (steps []Step) {
	slots := maxParallel - p.count(func(s Step) bool { return s.State.active() || s.State == Waiting && moving(s.ID) })
	for _, s := range p.Steps {
		switch {
		case moving(s.ID):
		case s.State.active():
			steps = append(steps, s)
		case s.State == Waiting && slots > 0 && !slices.ContainsFunc(s.After, func(id string) bool { return p.step(id).State != Done }):
			steps, slots = append(steps, s), slots-1
		}
	}
	return steps
}

// fail ends an attempt, and begins another while there are retries left.
func (s *Step) fail(problem string, retries int) {
	if s.Problems = append(s.Problems, problem); s.Attempt > retries {
		s.State = Failed
	} else {
		s.State, s.Attempt, s.Checks = Working, s.Attempt+1, 0
	}
}

func (s *Step) problem() string {
	if len(s.Problems) == 0 {
		return ""
	}
	return s.Problems[len(s.Problems)-1]
}

func (p *Plan) end(state State, reason string) {
	if p.State != Working {
		return
	}
	p.State, p.Reason = state, reason
	for i := range p.Steps {
		if s := &p.Steps[i]; !s.State.final() {
			s.State, s.Asking = map[bool]State{true: Stopped, false: Skipped}[s.State.active() || state == Stopped], false
		}
	}
}

// settle draws what follows from the steps' states, and is part of every change to a plan. appoint fills in a step for a duty.
func (p *Plan) settle(appoint func(Duty) Step) {
	for again := p.State == Working; again; {
		again = false
		for i := range p.Steps {
			s := &p.Steps[i]
			if j := slices.IndexFunc(s.After, func(id string) bool { before := p.step(id).State; return before.final() && before != Done }); j >= 0 && s.State == Waiting {
				s.State, s.Problems, again = Skipped, []string{"It needed step " + s.After[j] + "."}, true
			}
		}
	}
	if p.State != Working || p.count(func(s Step) bool { return s.State.active() || s.State == Waiting }) > 0 {
		return
	}
	last := func(match func(Step) bool) *Step {
		for i, s := range slices.Backward(p.Steps) {
			if match(s) {
				return &p.Steps[i]
			}
		}
		return nil
	}
	summon := func(duty Duty) { _ = p.add([]Step{appoint(duty)}) } // which is always a valid step
	unmet := last(func(s Step) bool { return s.Round == p.Round && s.State != Done })
	progress := cmp.Or(last(func(s Step) bool { return s.Duty == "" && s.State == Done }), &Step{}).Round
	verified := last(func(s Step) bool { return s.Duty == Verifying && s.State == Done })
	switch spent := last(func(s Step) bool { return s.State == Spent }); {
	case p.Kind == Fork && (spent == nil || spent.Duty == "" && last(func(s Step) bool { return s.State == Ready || s.State == Done }) != nil):
		p.pick(summon)
	case spent != nil:
		p.end(Spent, spent.problem())
	case verified != nil:
		p.end(Done, verified.Result)
	case unmet == nil && p.Kind != Goal:
		p.end(Done, "")
	case p.Kind == Delegation:
		p.end(Failed, "")
	case unmet != nil && unmet.State == Stopped:
		p.end(Stopped, "Step "+unmet.ID+" was stopped.")
	case unmet != nil && unmet.Duty == Planning:
		p.end(Stuck, "No plan could be made: "+unmet.problem())
	case p.Kind == Workflow && p.Round == maxReplans:
		p.end(Failed, "It was planned anew twice, and still did not succeed.")
	case p.Round-progress >= maxIdle:
		p.end(Stuck, fmt.Sprintf("%d rounds in a row finished nothing.", maxIdle))
	case p.Round == maxRounds:
		p.end(Stuck, fmt.Sprintf("%d rounds did not reach it.", maxRounds))
	default:
		p.Round++
		summon(Planning)
	}
}

// pick moves a fork on once its branches have ended. Where tests alone decide, the smallest change that passes wins.
func (p *Plan) pick(summon func(Duty)) {
	ready := slices.DeleteFunc(slices.Clone(p.Steps), func(s Step) bool { return s.State != Ready })
	judge := slices.IndexFunc(p.Steps, func(s Step) bool { return s.Duty == Judging })
	switch winner := p.step(p.Winner); {
	case winner != nil && winner.State.final():
		p.end(map[bool]State{true: Done, false: Failed}[winner.State == Done], "")
		return
	case winner != nil:
	case len(ready) == 0:
		p.end(Failed, "No branch succeeded.")
		return
	case judge >= 0:
		p.end(Failed, "The judge chose no branch. "+cmp.Or(p.Steps[judge].Result, p.Steps[judge].problem()))
		return
	case p.Criteria == "" && (len(ready) == 1 || ready[0].Test != ""):
		p.Winner = slices.MinFunc(ready, func(a, b Step) int { return cmp.Compare(a.Size, b.Size) }).ID
	default:
		summon(Judging)
		return
	}
	for _, s := range ready {
		p.step(s.ID).State = map[bool]State{true: Merging, false: Lost}[s.ID == p.Winner]
	}
}
