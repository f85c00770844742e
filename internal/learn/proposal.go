package learn

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/memory"
	"chela/internal/memory/facts"
	"chela/internal/people"
	"chela/internal/skill"
	"chela/internal/store"
)

// The kinds of proposal.
const (
	newSkill  = "skill"
	edit      = "edit"
	merge     = "merge"
	retire    = "retire"
	amendment = "amendment"
)

// The states. Only a Ready proposal can be approved. An outdated one met a person's edit, which always wins.
const (
	Ready      = "ready"
	deferred   = "deferred"
	rejected   = "rejected"
	watched    = "watched"
	kept       = "kept"
	rolledBack = "rolled back"
	outdated   = "outdated"
	faded      = "faded"
)

const (
	// maxAmendment and maxAmendments are in bytes.
	maxAmendment, maxAmendments = 280, 1200
	// fadeTime is how long an amendment waits for approval, and then for turns that confirm it.
	fadeTime = 30 * day
	// A change is judged from its minWatch-th turn, and kept at its fullWatch-th.
	minWatch, fullWatch = 3, 20
)

// Proposal is a change with its evidence. Its JSON is a stored format.
type Proposal struct {
	ID    string `json:"id"`
	Agent string `json:"agent"`
	Owner string `json:"owner"`
	Kind  string `json:"kind" enum:"skill,edit,merge,retire,amendment"`
	State string `json:"state" enum:"ready,deferred,rejected,watched,kept,rolled back,outdated,faded"`
	// Title is the skill's name, or the amendment.
	Title string `json:"title"`
	Why   string `json:"why"`
	Topic string `json:"topic" doc:"The same for proposals on the same pattern"`
	// Version follows from the changes.
	Version  string           `json:"version" doc:"An approval names it"`
	Changes  []ProposedChange `json:"changes" nullable:"false"`
	Evidence []CitedTurn      `json:"evidence" nullable:"false"`
	Checks   []ProposalCheck  `json:"checks" nullable:"false"`
	Replays  []ReplayedTurn   `json:"replays,omitempty"`
	Rounds   int              `json:"rounds" doc:"How many drafts it took"`
	Made     time.Time        `json:"made"`
	Decided  time.Time        `json:"decided,omitzero" required:"false"`
	Applied  time.Time        `json:"applied,omitzero" required:"false"`
	Before   OutcomeSample    `json:"before" doc:"Outcomes before it was applied"`
	After    OutcomeSample    `json:"after"`
	Note     string           `json:"note,omitempty"`
}

// ProposedChange is one manual, or the persona's amendments, before and after. An empty manual is no skill.
type ProposedChange struct {
	Name   string `json:"name"`
	File   string `json:"file,omitempty" doc:"From the home"`
	Shared bool   `json:"shared,omitempty" doc:"Every agent and person has this skill"`
	Before string `json:"before"`
	After  string `json:"after"`
	Diff   string `json:"diff"`
}

// CitedTurn is a turn that a proposal rests on.
type CitedTurn struct {
	Conversation string    `json:"conversation"`
	Seq          int64     `json:"seq"`
	At           time.Time `json:"at"`
	Outcome      float64   `json:"outcome"`
	Signals      []string  `json:"signals" nullable:"false"`
	Request      string    `json:"request,omitempty" doc:"Its start, read from the journal for one proposal at a time"`
}

// ProposalCheck is one hurdle.
type ProposalCheck struct {
	Name   string `json:"name" enum:"format,safety,duplicate,regression,trial,judge"`
	Passed bool   `json:"passed"`
	Detail string `json:"detail,omitempty"`
}

// OutcomeSample sums up numbers.
type OutcomeSample struct {
	Turns  int     `json:"turns"`
	Mean   float64 `json:"mean"`
	Spread float64 `json:"spread" doc:"The standard deviation"`
}

func sample(turns []Turn) (s OutcomeSample) {
	s.Turns = len(turns)
	for _, t := range turns {
		s.Mean += t.Outcome() / float64(s.Turns)
	}
	for _, t := range turns {
		s.Spread += math.Pow(t.Outcome()-s.Mean, 2) / float64(max(s.Turns-1, 1))
	}
	s.Spread = math.Sqrt(s.Spread)
	return s
}

func (p Proposal) scope() memory.Scope { return memory.Scope{Agent: p.Agent, Audience: p.Owner} }

// Applies reports whether its changes are in force.
func (p Proposal) Applies() bool { return p.State == watched || p.State == kept }

func (p *Proposal) setChanges(changes ...ProposedChange) {
	var all []string
	for i, c := range changes {
		changes[i].Diff, all = udiff.Unified(c.Name, c.Name, c.Before, c.After), append(all, c.File, c.Before, c.After)
	}
	p.Changes, p.Version = changes, digest(all...)
}

func (l *Learner) proposals(ctx context.Context, where string, args ...any) ([]Proposal, error) {
	return store.All(ctx, l.db, func(row store.Row) (p Proposal, err error) {
		var data []byte
		if err = row.Scan(&data); err == nil {
			err = json.Unmarshal(data, &p)
		}
		if p.Kind == amendment && (p.State == Ready || p.State == watched) && l.now().Sub(cmp.Or(p.Applied, p.Made)) > fadeTime {
			p.State, p.Decided = faded, cmp.Or(p.Applied, p.Made).Add(fadeTime)
		}
		return p, err
	}, `SELECT data FROM learn_proposals WHERE `+where+` ORDER BY at DESC LIMIT 500`, args...)
}

func (l *Learner) proposal(ctx context.Context, id string) (Proposal, error) {
	found, err := l.proposals(ctx, `id = $1`, store.Text(id))
	if err != nil || len(found) == 0 {
		return Proposal{}, cmp.Or(err, fmt.Errorf("proposal %.40q: %w", id, store.ErrNotFound))
	}
	return found[0], nil
}

// move stores a proposal in a new state, unless another process has moved it meanwhile.
func (l *Learner) move(p *Proposal, to string) error {
	defer l.watching.Forget()
	from := p.State
	if p.State = to; from != to {
		p.Decided = l.now()
	}
	data, _ := json.Marshal(p) // it is plain data
	n, err := l.db.Exec(`INSERT INTO learn_proposals (id, agent, owner, state, at, data) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (id) DO UPDATE SET state = $4, data = $6 WHERE learn_proposals.state = $7`, p.ID, p.Agent, p.Owner, to, p.Made.UnixMilli(), string(data), from)
	if err == nil && n == 0 {
		return conversation.Refuse("that proposal was decided meanwhile")
	}
	return err
}

// Decide carries out a person's verdict. An approval holds only for the version that they were shown.
func (l *Learner) Decide(ctx context.Context, id, verb, version string) (Proposal, error) {
	l.deciding.Lock()
	defer l.deciding.Unlock()
	p, err := l.proposal(ctx, id)
	switch {
	case err != nil:
	case verb == "approve" && p.State == Ready && version != p.Version:
		err = conversation.Refuse("that is not this proposal's version; look at its diff again")
	case verb == "approve" && p.State == Ready:
		err = l.approve(ctx, &p)
	case verb == "reject" && (p.State == Ready || p.State == deferred):
		err = l.move(&p, rejected)
	case verb == "rollback" && p.Applies():
		err = l.rollBack(ctx, &p, "")
	default:
		err = conversation.Refuse("that proposal is %s; only one that is ready can be approved, and only one in force rolled back", p.State)
	}
	if err != nil {
		return p, err
	}
	return p, l.Runner.Guard.Record(guard.Action{Kind: "learning", Agent: p.Agent, By: people.OwnerID, Detail: verb + " " + p.ID + "@" + p.Version})
}

func (l *Learner) approve(ctx context.Context, p *Proposal) error {
	turns, err := l.turns(ctx, p.scope(), 500)
	if err != nil {
		return err
	}
	if p.Kind == amendment { // others may have been approved since its checks
		if now, err := l.amendments(ctx, p.scope()); err != nil || len(now)+len(p.Title) > maxAmendments {
			return cmp.Or(err, conversation.Refuse("amendments may take %d bytes in all; roll one back first", maxAmendments))
		}
	}
	// A skill is compared with the turns that used it or, if it is new, with those that it was drawn from.
	like := filter(turns, func(t Turn) bool {
		return p.bearsOn(t) || !t.Guest && p.Kind != amendment && slices.ContainsFunc(p.Evidence, func(c CitedTurn) bool { return c.Conversation == t.Conversation && c.Seq == t.Seq })
	})
	if len(like) == 0 {
		like = turns
	}
	// The state comes first, so that no change is ever in force without its way back.
	p.Applied, p.Before = l.now(), sample(first(like, 30))
	if err := l.move(p, watched); err != nil {
		return err
	}
	if err = l.swap(ctx, *p, true); err == nil {
		return nil
	}
	if p.Applied = (time.Time{}); !errors.Is(err, skill.ErrEdited) {
		return errors.Join(err, l.move(p, Ready))
	}
	p.Note = "It was not applied, as its skill had been changed since the diff was made."
	return errors.Join(conversation.Refuse("%s", p.Note), l.move(p, outdated))
}

func (l *Learner) rollBack(ctx context.Context, p *Proposal, why string) error {
	err := l.swap(ctx, *p, false)
	if errors.Is(err, skill.ErrEdited) {
		p.Note = strings.TrimSpace(why + " It was not rolled back, as someone has edited it since. The proposal keeps the text from before.")
		return errors.Join(conversation.Refuse("%s", p.Note), l.move(p, outdated))
	} else if p.Note = why; err != nil {
		return err
	}
	return l.move(p, rolledBack)
}

// swap puts all of a proposal's changes in force or takes all back. It changes nothing that a person has edited.
func (l *Learner) swap(ctx context.Context, p Proposal, forward bool) error {
	if p.Kind == amendment {
		return l.Facts.Teach(ctx, p.scope(), "a"+p.ID, "", false, func(k *facts.Lesson) (bool, error) {
			if k.Written || k.Text != "" && k.Text != p.Title {
				return false, skill.ErrEdited
			} else if !forward && k.Text == "" { // it was forgotten
				return false, nil
			}
			k.Sort, k.Text, k.Bucket, k.Confidence, k.Archived, k.Until = facts.Amendment, p.Title, "rules", 0.9, !forward, p.Applied.Add(fadeTime)
			return true, nil
		})
	}
	turn := func(c ProposedChange, forward bool) error {
		if forward {
			return l.Skills.Swap(c.File, c.Before, c.After, false)
		}
		return l.Skills.Swap(c.File, c.After, c.Before, true)
	}
	for i, c := range p.Changes {
		if err := turn(c, forward); err != nil {
			for _, done := range p.Changes[:i] {
				err = errors.Join(err, turn(done, !forward))
			}
			return err
		}
	}
	return nil
}

// amendments lists those in force, one a line.
func (l *Learner) amendments(ctx context.Context, scope memory.Scope) (string, error) {
	known, err := l.Facts.Lessons(ctx, scope)
	known = filter(known, func(k facts.Lesson) bool { return k.Sort == facts.Amendment })
	slices.SortFunc(known, func(a, b facts.Lesson) int { return a.Time.Compare(b.Time) })
	return strings.Join(each(known, func(k facts.Lesson) string { return k.Text + "\n" }), ""), err
}

// bearsOn reports whether a change could have affected a turn. A guest's turn says nothing, or a guest could have it rolled back.
func (p Proposal) bearsOn(t Turn) bool {
	return !t.Guest && (p.Kind == amendment || p.Kind == retire ||
		slices.ContainsFunc(p.Changes, func(c ProposedChange) bool { return slices.Contains(t.Skills, strings.ToLower(c.Name)) }))
}

// worse reports whether outcomes have fallen by more than chance and more than a little.
func worse(before, after OutcomeSample) bool {
	chance := math.Sqrt(before.Spread*before.Spread/float64(max(before.Turns, 1)) + after.Spread*after.Spread/float64(max(after.Turns, 1)))
	return after.Turns >= minWatch && before.Mean-after.Mean > max(0.15, 1.645*chance)
}

// watch weighs each change that new evidence bears on against the turns since it was applied, and returns what people should be told.
func (l *Learner) watch(ctx context.Context, scope memory.Scope, fresh []*Turn) (news []string, err error) {
	all, err := l.watching.Get(func() ([]Proposal, error) { return l.proposals(ctx, `state = $1`, watched) })
	all = filter(all, func(p Proposal) bool {
		return p.scope() == scope && p.Applies() && slices.ContainsFunc(fresh, func(t *Turn) bool { return p.bearsOn(*t) })
	})
	if len(all) == 0 {
		return nil, err
	}
	l.deciding.Lock()
	defer l.deciding.Unlock()
	for _, p := range all {
		p, gone := l.proposal(ctx, p.ID)
		turns, unread := store.All(ctx, l.db, scanTurn, turnColumns+`WHERE agent = $1 AND owner = $2 AND at > $3`, p.Agent, p.Owner, p.Applied.UnixMilli())
		if err = errors.Join(err, gone, unread); unread != nil || p.State != watched {
			continue
		}
		was := p.After
		switch p.After = sample(filter(turns, p.bearsOn)); {
		case worse(p.Before, p.After):
			failed := l.rollBack(ctx, &p, fmt.Sprintf("Outcomes fell from %.0f to %.0f over %d turns.", 100*p.Before.Mean, 100*p.After.Mean, p.After.Turns))
			if p.Applies() {
				err = errors.Join(err, failed)
				continue
			}
			news = append(news, fmt.Sprintf("The change “%s” is now %s. %s", p.Title, p.State, p.Note))
			err = errors.Join(err, l.Runner.Guard.Record(guard.Action{Kind: "learning", Agent: p.Agent, Detail: p.State + " " + p.ID + "@" + p.Version}))
		case p.After.Turns >= fullWatch:
			err = errors.Join(err, l.keep(ctx, &p))
		case p.After != was:
			err = errors.Join(err, l.move(&p, watched))
		}
	}
	return news, err
}

func (l *Learner) keep(ctx context.Context, p *Proposal) error {
	if p.Kind == amendment {
		if err := l.Facts.Teach(ctx, p.scope(), "a"+p.ID, "", false, func(k *facts.Lesson) (bool, error) {
			k.Until = time.Time{}
			return k.Text != "", nil
		}); err != nil {
			return err
		}
	}
	return l.move(p, kept)
}
