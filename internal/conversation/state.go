package conversation

import (
	"cmp"
	"slices"
	"strings"

	"chela/internal/compact"
	"chela/internal/guard"
	"chela/internal/llm"
	"chela/internal/people"
	"chela/internal/tool"
)

// state is what a conversation's events add up to. Running a turn and recovering one
// are the same thing: fold the journal, then do what comes next.
type state struct {
	modelContext
	room     bool // several people speak, so the model is told who
	settings Settings
	// passing marks a conversation whose client brought the history, and cannot come back to it.
	passing  bool
	extra    string // a client's own system prompt
	mailbox  []waiting
	exposure guard.Exposure
	action   *guard.Action // the last one
	turn     *turnState
	relayed  *Approval // a sub-agent's request that is being shown here
	handed   handed
	readings []llm.Reading

	since, ended       int64 // the last reset, and the last End
	last               LastTurn
	used               llm.Usage
	turns, turnsInView int // since the reset, and of those the ones not compacted
}

type waiting struct {
	seq int64
	*Message
}

type turnState struct {
	first    *Message
	spoken   bool
	messages []int64
	usage    llm.Usage
	open     []openCall // calls of the last reply that have no result yet
	approval *Event     // the request that nobody has answered
	parked   bool       // the lease was given up on purpose, for an approval
	answer   *llm.Response
	notes    []string
	asides   []llm.Message // what Chela said meanwhile, which the model sees once the turn is over
	pictures []llm.Message // from this step's results, which must all come first
	stopped  bool
	recalled bool
	doomed   []int64 // messages that were waiting to steer when the turn was stopped
	resumes  int
	replied  int64 // the last reply's number
	asked    int   // requests for approval so far
	steps    int   // replies, calls and results so far
}

type openCall struct {
	llm.Block
	begun    *Call
	decision *Decision
	approved []guard.Scope
}

func (s *state) apply(e Event) {
	switch {
	case e.Message != nil:
		s.mailbox = append(s.mailbox, waiting{e.Seq, e.Message})
	case e.History != nil:
		for _, m := range e.History.Messages {
			s.remember(withPictures(m, e.Seq, nil))
		}
		s.extra = e.History.System
		s.passing, s.exposure.Source = true, cmp.Or(s.exposure.Source, e.History.Untrusted)
	case e.Settings != nil && e.Settings.Reset:
		*s = state{room: s.room, settings: *e.Settings, since: e.Seq}
		s.settings.Reset, s.epoch, s.viewSince = false, e.Seq, e.Time
	case e.Settings != nil:
		s.settings = *e.Settings
	case e.Prompt != nil:
		s.usePrompt(*e.Prompt)
	case e.Compaction != nil:
		s.applyCompaction(e)
	case e.Erasure != nil:
		s.applyErasure(e)
	case e.Spend != nil:
		if s.used = s.used.Plus(e.Spend.Usage); s.turn != nil && s.turn.first.From.ID == e.Spend.Person {
			s.turn.usage = s.turn.usage.Plus(e.Spend.Usage)
		}
	case e.Approval != nil && e.Approval.Asker != "":
		s.relayed = e.Approval
	case e.Decision != nil && e.Decision.Relayed:
		s.relayed = nil
	case e.Action != nil:
		s.action = e.Action
	case e.Notice != nil && e.Notice.Note != "":
		s.aside(note(e.Notice.Note))
	case e.Notice != nil && e.Notice.Job != "":
		s.aside(s.renderPost(e))
		s.exposure.Source = cmp.Or(s.exposure.Source, e.Notice.Untrusted)
	case e.Start != nil:
		s.turn, s.exposure.Fetches = &turnState{first: &Message{}}, 0
		s.take(e.Start.Messages)
	case s.turn != nil:
		s.applyToTurn(e)
	}
}

func (s *state) applyToTurn(e Event) {
	t := s.turn
	if e.Reply != nil || e.Call != nil || e.Result != nil {
		t.steps++
	}
	switch {
	case e.Recall != nil:
		s.applyRecall(e)
	case e.Steer != nil:
		s.take(e.Steer.Messages)
	case e.Reply != nil:
		s.calibrate(e)
		t.replied = e.Seq
		s.readings, s.exposure.Source = append(s.readings, e.Reply.Readings...), cmp.Or(s.exposure.Source, untrustedIn(e.Reply))
		s.remember(withPictures(e.Reply.Message, e.Seq, nil))
		t.usage, s.used = t.usage.Plus(e.Reply.Usage), s.used.Plus(e.Reply.Usage)
		t.addNotes(e.Reply.Notes...)
		for _, call := range e.Reply.Message.Calls() {
			t.open = append(t.open, openCall{Block: call})
		}
		if len(t.open) == 0 {
			t.answer = e.Reply
		}
	case e.Call != nil:
		s.exposure.Count(e.Call.Effect, e.Call.Verdict)
		if t.call(e.Call.ID).begun = e.Call; e.Call.Effect.URL != "" && e.Call.Verdict == guard.Allow { // its next page sends nothing new
			s.exposure.Texts = append(s.exposure.Texts, e.Call.Effect.URL)
		}
	case e.Approval != nil:
		t.approval, t.parked, t.asked, s.handed.decision = &e, true, t.asked+1, Decision{}
	case e.Decision != nil && t.approval != nil:
		call := t.call(t.approval.Approval.ID)
		if call.decision = e.Decision; e.Decision.Allow {
			call.approved = append(call.approved, t.approval.Approval.Scopes...)
		}
		t.approval, s.handed.decision = nil, *e.Decision
	case e.Result != nil:
		s.applyResult(e)
	case e.Stop != nil:
		t.stopped, t.approval, t.doomed = true, nil, s.joining(t.first)
	case e.Resume != nil:
		if !t.parked {
			t.resumes++
		}
		t.parked = false
	case e.End != nil:
		if s.rewind = len(s.history); e.End.Delegated {
			s.handed.end = e.End
		}
		switch e.End.Outcome {
		case Answered:
			s.rewind--
		case Stopped:
			s.remember(note("The user stopped that turn. Do not go on with it unless asked."))
		}
		s.turn, s.ended, s.last = nil, e.Seq, LastTurn{t.first.From.ID, t.usage, t.first.Plan, e.End.Outcome == Failed}
		s.turns, s.turnsInView = s.turns+1, s.turnsInView+1
		for _, m := range t.asides {
			s.aside(m)
		}
	}
}

// aside tells the model of something that happened outside its turns. A retry does not take it back.
func (s *state) aside(m llm.Message) {
	if s.turn != nil {
		s.turn.asides = append(s.turn.asides, m)
		return
	}
	// No model has seen these yet, and a chat that only receives must not fill its window with them.
	const kept = 20
	if n := len(s.history); n >= 2*kept && !slices.ContainsFunc(s.history[n-2*kept:], func(m llm.Message) bool { return !strings.HasPrefix(m.Text(), "<recalled ") }) {
		s.replace(slices.Concat(s.history[:n-2*kept], s.history[n-kept:]), m.Event)
	}
	s.remember(m)
	s.rewind = len(s.history)
}

func (s *state) applyResult(e Event) {
	t, r := s.turn, e.Result
	// A command's output can hold a link of the model's own making, and so supplies none.
	if s.exposure.Source = cmp.Or(s.exposure.Source, r.Untrusted); r.Untrusted != "" && !r.Failed && slices.Contains(guard.Toolsets()["web"], r.Name) {
		s.exposure.Texts = append(s.exposure.Texts, cmp.Or(r.Whole, r.Text))
	}
	if call := t.call(r.ID).begun; call != nil && !r.Failed && (call.Effect.Kind == tool.Write || r.Name == "read_file") {
		for _, path := range call.Effect.Paths {
			s.work.Touch(path, call.Effect.Kind == tool.Write)
		}
	} else if r.Name == "todo" && r.Show {
		s.work.Todo = r.Text
	}
	if t.usage, s.used = t.usage.Plus(r.Spent), s.used.Plus(r.Spent); r.Confirm != "" {
		t.addNotes(r.Confirm)
	}
	text := r.Text
	if r.Whole != "" {
		text += compact.Pointer(e.Seq)
	}
	s.remember(llm.Message{Role: llm.Tool, Event: e.Seq, Blocks: []llm.Block{{Type: llm.Result, ID: r.ID, Text: text, Failed: r.Failed}}})
	if len(r.Pictures) > 0 {
		t.pictures = append(t.pictures, withPictures(note("From "+r.Name+"."), e.Seq, r.Pictures))
	}
	if t.open = slices.DeleteFunc(t.open, func(c openCall) bool { return c.ID == r.ID }); len(t.open) == 0 {
		s.remember(t.pictures...)
		t.pictures = nil
	}
}

func (t *turnState) addNotes(notes ...string) {
	for _, text := range notes {
		if !slices.Contains(t.notes, text) {
			t.notes = append(t.notes, text)
		}
	}
}

func (t *turnState) number() int64 {
	if len(t.messages) == 0 { // they were erased
		return 0
	}
	return t.messages[0]
}

func (t *turnState) call(id string) *openCall {
	if i := slices.IndexFunc(t.open, func(c openCall) bool { return c.ID == id }); i >= 0 {
		return &t.open[i]
	}
	return &openCall{}
}

// take moves messages from the mailbox into the turn and the model's view.
func (s *state) take(seqs []int64) {
	s.mailbox = slices.DeleteFunc(s.mailbox, func(m waiting) bool {
		if _, taken := slices.BinarySearch(seqs, m.seq); !taken {
			return false
		}
		if len(s.turn.messages) == 0 {
			s.turn.first = m.Message
		}
		s.turn.messages, s.turn.spoken = append(s.turn.messages, m.seq), s.turn.spoken || m.Spoken
		s.settings.Dir, s.settings.Mode = cmp.Or(m.Dir, s.settings.Dir), cmp.Or(m.Mode, s.settings.Mode)
		s.settings.Model, s.exposure.Source = cmp.Or(m.Model, s.settings.Model), cmp.Or(s.exposure.Source, m.Untrusted)
		supplied := m.Text
		if m.Part != nil { // a model wrote the text
			supplied, s.handed.part, s.exposure.SignedIn = m.Part.Links, m.Part, s.exposure.SignedIn || m.Part.SignedIn
		}
		if s.exposure.Texts = append(s.exposure.Texts, supplied); !m.From.Role.AtLeast(people.Member) {
			s.exposure.Source = cmp.Or(s.exposure.Source, "a guest's message")
		}
		if m.Retry {
			s.replace(s.history[:max(s.rewind, 0)], m.seq)
		} else {
			s.remember(s.render(m))
		}
		return true
	})
}

// joining lists the waiting messages that belong in a turn that began with first. Anyone else's wait
// for a turn of their own, so that no one's words run with another's rights or are answered elsewhere.
func (s *state) joining(first *Message) (seqs []int64) {
	for _, m := range s.mailbox {
		if m.From.ID != first.From.ID || m.Origin != first.Origin {
			continue
		}
		if m.Message != first && (m.From.Role != first.From.Role || m.Plan && !first.Plan || m.Mode != "" && m.Mode != cmp.Or(first.Mode, s.settings.Mode) ||
			m.Dir != "" && m.Dir != cmp.Or(first.Dir, s.settings.Dir)) {
			break
		}
		seqs = append(seqs, m.seq)
	}
	return seqs
}

func (s *state) busy() bool { return s.turn != nil || len(s.mailbox) > 0 }
