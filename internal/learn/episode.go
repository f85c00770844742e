package learn

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"chela/internal/compact"
	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/textfile"
	"chela/internal/tool"
)

// episode is one turn as the journal has it.
type episode struct {
	said    []*conversation.Message
	replies []conversation.Event
	steps   []*step
	end     conversation.Event
}

// step is one tool call.
type step struct {
	id, tool, args string
	seq            int64 // of its reply
	call           conversation.Call
	result         tool.Result
	// advice is what Chela added to a failure, and is no part of result.
	advice string
}

func (s *step) refused() bool { return s.call.Verdict == guard.Deny }
func (s *step) doubted() bool { return strings.Contains(s.result.Text, checkMark) }
func (s *step) worked() bool  { return !s.result.Failed && !s.doubted() }

// acts reports whether the step may have changed something.
func (s *step) acts() bool {
	return s.call.Effect.Kind == tool.Write || s.call.Effect.Kind == tool.Run && !looks(s.call.Effect.Command)
}

// checks reports whether the step looks at the workspace, or tests it.
func (s *step) checks() bool {
	effect := s.call.Effect
	return effect.Kind == tool.Read && len(effect.Paths) > 0 ||
		effect.Kind == tool.Run && (looks(effect.Command) || holdsAny(effect.Command, "test", "check", "lint", " vet", "build", "verify", "diff", "status"))
}

func argument(args, name string) string {
	var fields map[string]any
	_ = json.Unmarshal([]byte(args), &fields) // broken arguments have none
	text, _ := fields[name].(string)
	return text
}

// add takes in the turn's next event.
func (ep *episode) add(e conversation.Event) {
	open := func(id string) *step {
		for _, s := range slices.Backward(ep.steps) {
			if s.id == id {
				return s
			}
		}
		return &step{}
	}
	switch {
	case e.Reply != nil:
		ep.replies = append(ep.replies, e)
		for _, call := range e.Reply.Message.Calls() {
			name, args, _ := tool.Unwrap(call.Name, call.Args)
			ep.steps = append(ep.steps, &step{id: call.ID, tool: name, args: args, seq: e.Seq})
		}
	case e.Call != nil:
		open(e.Call.ID).call = *e.Call
	case e.Result != nil:
		s := open(e.Result.ID)
		if s.result = e.Result.Result; s.result.Failed {
			if at := strings.LastIndex(s.result.Text, adviceMark); at >= 0 {
				s.result.Text, s.advice = s.result.Text[:at], s.result.Text[at:]
			}
		}
	case e.End != nil:
		ep.end = e
	}
}

func (ep *episode) request() string {
	return strings.Join(each(ep.said, func(m *conversation.Message) string { return m.Text }), "\n")
}

// episode reads a turn again, with the message that followed it.
func (l *Learner) episode(ctx context.Context, t Turn) (ep episode, next string, err error) {
	events, err := l.Runner.Events(ctx, t.Conversation, t.First-1, int(t.Seq-t.First)+4)
	at := slices.IndexFunc(events, func(e conversation.Event) bool { return e.Seq == t.Seq && e.End != nil })
	if err != nil || at < 0 {
		return ep, "", err
	}
	for i, e := range events {
		switch {
		case e.Message != nil && slices.Contains(events[at].End.Messages, e.Seq):
			ep.said = append(ep.said, e.Message)
		case e.Message != nil && i > at && next == "":
			next = e.Message.Text
		case i > at:
		case e.End != nil && i < at: // of the turn during which the first message waited
			ep.replies, ep.steps = nil, nil
		default:
			ep.add(e)
		}
	}
	return ep, next, nil
}

// outline describes turns to a model. Of what tools returned it has only the kind of each error, since anyone may have written the rest.
func (l *Learner) outline(ctx context.Context, turns []Turn, room int) (string, error) {
	var all strings.Builder
	for i, t := range turns {
		ep, next, err := l.episode(ctx, t)
		if err != nil {
			return "", err
		} else if ep.end.End == nil {
			continue
		}
		short := func(text string) string { return textfile.OneLine(compact.Prefix(text, 120)) }
		text := fmt.Sprintf("Turn %d.\nThe user: %s\n", i+1, short(ep.request()))
		for _, s := range first(ep.steps, 20) {
			text += fmt.Sprintf("Call: %s %s → %s\n", s.tool, short(s.args), s.fate())
		}
		if ep.end.End.Outcome == conversation.Answered {
			text += "The answer: " + short(ep.end.End.Text) + "\n"
		}
		if t.Feedback == corrected {
			text += "The user then: " + short(ownWords(next)) + "\n"
		}
		fmt.Fprintf(&all, "%s\nOutcome: %s.\n\n", compact.Excerpt(text, room/len(turns)), strings.Join(t.Signals(), ", "))
	}
	return all.String(), nil
}

func (s *step) fate() string {
	switch {
	case s.refused():
		return "refused by the guard"
	case s.result.Failed:
		kind, _ := classify(s.result.Text)
		return "failed: " + kind
	case s.doubted():
		return "failed a check"
	}
	return "worked"
}
