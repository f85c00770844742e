package learn

import (
	"cmp"
	"context"
	"math"
	"time"

	"chela/internal/llm"
	"chela/internal/llm/disguise"
	"chela/internal/memory"
	"chela/internal/store"
)

// Trajectory is one turn with its reward, for training.
type Trajectory struct {
	ID      string    `json:"id"`
	At      time.Time `json:"at"`
	Model   string    `json:"model"`
	Type    string    `json:"type,omitempty" doc:"A sub-agent's"`
	Exposed bool      `json:"exposed" doc:"Its conversation had read untrusted content"`
	Signals []string  `json:"signals"`
	// Messages begin with all that the model was sent at the turn's first step, which are the first Context of them.
	System   string         `json:"system"`
	Tools    []llm.ToolSpec `json:"tools"`
	Messages []llm.Message  `json:"messages"`
	Context  int            `json:"context" doc:"How many of the messages came before the turn's first reply"`

	Reward     float64 `json:"reward" doc:"0.7 outcome + 0.2 efficiency + 0.1 length"`
	Outcome    float64 `json:"outcome"`
	Efficiency float64 `json:"efficiency"`
	Length     float64 `json:"length"`
}

// TrajectoryPage is a part of an export, the oldest first.
type TrajectoryPage struct {
	Trajectories []Trajectory `json:"trajectories" nullable:"false"`
	Next         int64        `json:"next,omitempty" doc:"The value of after for the next page, if there may be one"`
}

// rewarded gives nothing for being quick or short to a turn that has no answer.
func rewarded(t Turn) Trajectory {
	j := Trajectory{ID: t.name(), At: t.At, Type: t.Type, Exposed: t.Exposed != "" || t.Planted, Signals: t.Signals(), Outcome: t.Outcome()}
	if t.Ended == "answered" && t.Length > 0 {
		j.Efficiency, j.Length = 1/(1+float64(t.Steps-1+2*t.calls().Failed)/10), min(400/float64(t.Length), 1)
	}
	j.Reward = math.Round(1000*(0.7*j.Outcome+0.2*j.Efficiency+0.1*j.Length)) / 1000
	return j
}

func (l *Learner) trajectories(ctx context.Context, scope memory.Scope, after int64) (TrajectoryPage, error) {
	const size = 20
	page := TrajectoryPage{Trajectories: []Trajectory{}}
	// Turns that ended in the same millisecond share a page.
	const later = `WHERE agent = $1 AND owner = $2 AND at > $3 `
	turns, err := store.All(ctx, l.db, scanTurn, turnColumns+later+`AND at <= (SELECT MAX(at) FROM (SELECT at FROM learn_turns `+later+`ORDER BY at LIMIT $4) AS page)
		ORDER BY at, conversation, seq`, scope.Agent, scope.Audience, after, size)
	redactor, unread := l.Runner.Guard.Redactor()
	if err = cmp.Or(err, unread); err != nil {
		return page, err
	} else if len(turns) >= size {
		page.Next = turns[len(turns)-1].At.UnixMilli()
	}
	for _, t := range turns {
		ep, _, err := l.episode(ctx, t)
		if err != nil {
			return page, err
		} else if len(ep.replies) == 0 {
			continue
		}
		last := ep.replies[len(ep.replies)-1]
		seen, err := l.Runner.Replay(ctx, t.Conversation, last.Seq)
		if err != nil {
			return page, err
		}
		j := rewarded(t)
		// The journal has the last reply with the real names in it, and any secret that was not yet known as one.
		policy := l.Runner.Guard.Policy(scope.Agent)
		hidden := disguise.Request(llm.Request{System: seen.System, Messages: append(seen.Messages, last.Reply.Message)}, policy.Redact, policy.RedactTerms)
		j.Model, j.System, j.Tools = seen.Model, redactor.Redact(hidden.System), seen.Tools
		for _, m := range hidden.Messages {
			m.Blocks = each(m.Blocks, func(b llm.Block) llm.Block {
				b.Text, b.Args = redactor.Redact(b.Text), redactor.Redact(b.Args)
				return b
			})
			j.Messages = append(j.Messages, m)
		}
		j.Context = len(j.Messages)
		for replies := 0; j.Context > 0 && replies < len(ep.replies); {
			if j.Context--; j.Messages[j.Context].Role == llm.Assistant {
				replies++
			}
		}
		page.Trajectories = append(page.Trajectories, j)
	}
	return page, err
}
