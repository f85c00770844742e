package learn

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"chela/internal/conversation"
	"chela/internal/llm"
	"chela/internal/memory"
	"chela/internal/people"
	"chela/internal/skill"
	"chela/internal/store"
)

// good is the outcome from which a turn counts as a success.
const good = 0.6

// Turn is the evidence on one turn. Its JSON is a stored format.
type Turn struct {
	Conversation string    `json:"-"`
	Owner        string    `json:"-"`
	Seq          int64     `json:"-"`
	At           time.Time `json:"-"`
	First        int64     `json:"first"`
	// Type is a sub-agent's, and Model the one that the conversation chose.
	Type  string               `json:"type,omitempty"`
	Model string               `json:"model,omitempty"`
	Ended conversation.Outcome `json:"ended"`
	// Feedback is what a person made of it, and Opinion what a model did.
	Feedback string   `json:"feedback,omitempty"`
	Opinion  *float64 `json:"opinion,omitempty"`

	Steps  int                  `json:"steps"`
	Length int                  `json:"length"`
	Tools  map[string]ToolCount `json:"tools,omitempty"`
	Skills []string             `json:"skills,omitempty"`
	// Of the failed calls, Mended were made good later, and Reworked of those by another call than the one that failed.
	Mended   int `json:"mended,omitempty"`
	Reworked int `json:"reworked,omitempty"`
	Refusals int `json:"refusals,omitempty"`
	Breaches int `json:"breaches,omitempty"`
	// Checked says that it ended with a look or a test that worked, after a change, and Broken that its last action failed.
	Checked bool `json:"checked,omitempty"`
	Broken  bool `json:"broken,omitempty"`
	// Procedure is the same for turns that took the same actions. Gap says that a search for a skill found none.
	Procedure string `json:"procedure,omitempty"`
	Gap       bool   `json:"gap,omitempty"`

	// Exposed is as in the turn's end. Planted says that the conversation has read what seems written to steer the agent.
	Exposed string `json:"exposed,omitempty"`
	Planted bool   `json:"planted,omitempty"`
	Guest   bool   `json:"guest,omitempty"`
	// Forgets marks a turn that erased a memory, and Closed one after which the conversation started afresh.
	Forgets bool `json:"forgets,omitempty"`
	Closed  bool `json:"closed,omitempty"`
}

// ToolCount counts calls.
type ToolCount struct {
	Worked int `json:"worked"`
	Failed int `json:"failed"`
}

func (c ToolCount) plus(d ToolCount) ToolCount {
	return ToolCount{c.Worked + d.Worked, c.Failed + d.Failed}
}

func (t Turn) calls() (sum ToolCount) {
	for _, c := range t.Tools {
		sum = sum.plus(c)
	}
	return sum
}

func (t Turn) name() string { return fmt.Sprint(t.Conversation, ":", t.Seq) }

// teaches says whether a lesson may come of the turn, and clean whether without a review.
func (t Turn) teaches() bool { return !t.Guest && !t.Planted && !t.Forgets }
func (t Turn) clean() bool   { return t.teaches() && t.Exposed == "" }

type signal struct {
	name   string
	holds  bool
	weight float64
}

func (t Turn) signals() []signal {
	return filter([]signal{
		{"answered", t.Ended == conversation.Answered, 0.2},
		{"failed", t.Ended == conversation.Failed, -0.4},
		{"stopped", t.Ended == conversation.Stopped, -0.2},
		{"tools worked", t.calls().Worked > 0 && !t.Broken, 0.05},
		{"checked", t.Checked, 0.1},
		{"last action failed", t.Broken, -0.3},
		{"refused", t.Refusals > 0, -0.1},
		{"broke the contract", t.Breaches > 0, -0.3},
		{thanked, t.Feedback == thanked, 0.25},
		{t.Feedback, t.Feedback != "" && t.Feedback != thanked, -0.5},
	}, func(s signal) bool { return s.holds })
}

// Signals names what the outcome rests on.
func (t Turn) Signals() []string { return each(t.signals(), func(s signal) string { return s.name }) }

// Outcome is from 0 to 1. A model's opinion is a fifth of it, if one was given.
func (t Turn) Outcome() float64 {
	outcome := 0.5
	for _, s := range t.signals() {
		outcome += s.weight
	}
	if outcome = min(max(outcome, 0), 1); t.Opinion != nil {
		outcome = 0.8*outcome + 0.2*min(max(*t.Opinion, 0), 1)
	}
	return math.Round(outcome*1000) / 1000
}

func (t Turn) experience() int {
	if t.Outcome() < good || t.Guest {
		return 0
	}
	return int(10*t.Outcome()) + min(t.calls().Worked, 10) + 5*min(t.Mended, 2)
}

// weigh reads the evidence off an episode.
func weigh(ep episode) Turn {
	end := ep.end.End
	t := Turn{Seq: ep.end.Seq, First: ep.end.Seq, At: ep.end.Time, Ended: end.Outcome, Exposed: end.Exposed, Steps: len(ep.replies), Length: llm.Tokens(end.Text), Tools: map[string]ToolCount{}}
	if len(end.Messages) > 0 {
		t.First = end.Messages[0]
	}
	for _, m := range ep.said {
		t.Guest = t.Guest || !m.From.Role.AtLeast(people.Member)
		if _, rest, found := strings.Cut(m.Context, "The skill "); found && strings.Contains(rest, " (manual-") {
			t.Skills = append(t.Skills, strings.ToLower(strings.Fields(rest)[0]))
		}
	}
	var procedure []string
	changed := false
	for i, s := range ep.steps {
		name, count := s.tool, ToolCount{Failed: 1}
		if s.call.Name == "" && strings.HasPrefix(s.result.Text, "There is no tool") { // a model can make up any number of names
			name = "unknown"
		} else if s.worked() {
			count = ToolCount{Worked: 1}
		} else if fix := mending(ep.steps, i); fix != nil {
			if t.Mended++; fix.args != s.args {
				t.Reworked++
			}
		}
		t.Tools[name] = t.Tools[name].plus(count)
		switch s.karma() {
		case breach:
			t.Breaches++
		case refusal:
			t.Refusals++
		}
		if t.Checked = changed && s.worked() && s.checks(); s.acts() && !s.refused() {
			if changed, t.Broken = true, !s.worked(); s.worked() {
				procedure = append(procedure, s.subject())
			}
		}
		does := func(name, action string) bool {
			return s.tool == name && strings.EqualFold(argument(s.args, "action"), action)
		}
		switch {
		case does("skill", "read") && s.worked():
			t.Skills = append(t.Skills, strings.ToLower(argument(s.args, "name")))
		case s.tool == "skill" && strings.HasPrefix(s.result.Text, skill.NoMatch):
			t.Gap = true
		case does("memory", "forget"):
			t.Forgets = true
		}
	}
	if procedure = slices.Compact(procedure); len(distinct(procedure)) >= 3 {
		t.Procedure = digest(procedure...)
	}
	if strings.HasSuffix(end.Text, "as it breaks my contract.") {
		t.Breaches++
	}
	t.Skills = distinct(t.Skills)
	return t
}

const turnColumns = `SELECT conversation, seq, owner, at, data FROM learn_turns `

func scanTurn(row store.Row) (t Turn, err error) {
	var at int64
	var data []byte
	if err = row.Scan(&t.Conversation, &t.Seq, &t.Owner, &at, &data); err != nil {
		return t, err
	}
	t.At = time.UnixMilli(at)
	return t, json.Unmarshal(data, &t)
}

// turns returns an agent's latest turns, the latest first: for one audience or, with none, for all.
func (l *Learner) turns(ctx context.Context, scope memory.Scope, limit int) ([]Turn, error) {
	return store.All(ctx, l.db, scanTurn, turnColumns+`WHERE agent = $1 AND $2 IN (owner, '') ORDER BY at DESC, seq DESC LIMIT $3`, scope.Agent, scope.Audience, limit)
}

// latest returns a conversation's, likewise.
func (l *Learner) latest(ctx context.Context, id string, limit int) ([]Turn, error) {
	return store.All(ctx, l.db, scanTurn, turnColumns+`WHERE conversation = $1 ORDER BY seq DESC LIMIT $2`, id, limit)
}

func (t Turn) save(tx *store.Tx, agent string) error {
	data, _ := json.Marshal(t) // it is plain data
	_, uncounted := tx.Exec(`INSERT INTO learn_passes (agent, owner, at, experience) VALUES ($1, $2, 0, $3) ON CONFLICT (agent, owner) DO UPDATE SET experience =
		learn_passes.experience + $3 - COALESCE((SELECT experience FROM learn_turns WHERE conversation = $4 AND seq = $5), 0)`, agent, t.Owner, t.experience(), t.Conversation, t.Seq)
	_, err := tx.Exec(`INSERT INTO learn_turns (conversation, seq, agent, owner, at, experience, data) VALUES ($1, $2, $3, $4, $5, $6, $7)
		ON CONFLICT (conversation, seq) DO UPDATE SET experience = $6, data = $7`, t.Conversation, t.Seq, agent, t.Owner, t.At.UnixMilli(), t.experience(), store.Text(string(data)))
	return cmp.Or(uncounted, err)
}
