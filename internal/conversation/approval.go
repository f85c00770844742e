package conversation

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"

	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/markdown"
	"chela/internal/people"
	"chela/internal/store"
)

const (
	approvalTime = time.Hour
	codePrefix   = 6 // characters of the conversation's ID in a request's code
)

// Term is how long an approval lasts.
type Term string

// The terms. The last two become grants.
const (
	Once            Term = "once"
	ForConversation Term = "conversation"
	Always          Term = "always"
)

func (run *turn) request(call Call, args string) *Approval {
	a := &Approval{Call: call, Expires: time.Now().Add(approvalTime).Truncate(time.Second), To: run.first.Origin}
	if part := run.first.Part; part != nil {
		a.Reason, a.Delegated = "for the sub-agent "+part.Kind+", "+a.Reason, true
	}
	var fields map[string]json.RawMessage
	onlyCommand := call.Effect.Command != "" && json.Unmarshal([]byte(args), &fields) == nil && len(fields) == 1
	if call.Effect.URL == "" && !onlyCommand {
		a.Preview = cmp.Or(call.Changes, spellOut(args)) // not redacted, or text made to look like a key could hide in it
	}
	return a
}

// spellOut writes arguments as a person reads them: in order, with no escapes.
func spellOut(args string) string {
	var lines []string
	decoder := json.NewDecoder(strings.NewReader(args))
	for _, err := decoder.Token(); err == nil && decoder.More(); {
		var value json.RawMessage
		name, _ := decoder.Token() // the tool has accepted this JSON
		err = decoder.Decode(&value)
		text := string(bytes.TrimSpace(value))
		if _ = json.Unmarshal(value, &text); strings.Contains(text, "\n") {
			text = "\n  " + strings.ReplaceAll(strings.TrimSuffix(text, "\n"), "\n", "\n  ")
		}
		lines = append(lines, fmt.Sprint(name, ": ", text))
	}
	return strings.Join(lines, "\n")
}

// Subject is exactly what would happen, with nothing in it able to hide or to drive a terminal.
func (a Approval) Subject() string {
	return Visible(cmp.Or(a.Preview, a.Effect.Command, a.Effect.URL, a.Name))
}

// Why says why the guard asks, and what a lasting approval would cover.
func (a Approval) Why() string {
	text := fmt.Sprintf("Risk %s: %s.", a.Risk, a.Reason)
	words := func(scopes []guard.Scope) string {
		each := make([]string, len(scopes))
		for i, scope := range scopes {
			each[i] = scope.InWords()
		}
		return strings.Join(each, ", ") + "."
	}
	if len(a.Also) > 0 {
		text += " Already granted: " + words(a.Also)
	}
	if guard.Lasting(a.Scopes) {
		text += " A lasting approval covers " + words(a.Scopes)
	}
	return strings.ReplaceAll(Visible(text), "\n", `\n`)
}

// Visible writes as escapes the characters that a reader would not see.
func Visible(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r == '\n' || r == '\t' || unicode.IsPrint(r) && !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// Markdown shows the request and how to answer it, in any chat.
func (a Approval) Markdown() string {
	how := "`/approve " + a.Code + "`"
	if guard.Lasting(a.Scopes) {
		how += " (add `conversation` or `always` to make it last)"
	}
	return fmt.Sprintf("**Approval needed** for `%s`:\n\n%s\n%s\n\nSend %s or `/deny %s`, or say what to change.", a.Name, markdown.Fenced(a.Subject()), markdown.Fenced(a.Why()), how, a.Code)
}

// Pending is a request that waits for an answer.
type Pending struct {
	Approval
	Conversation journal.Conversation `json:"conversation"`
	// From is the person whose turn it is.
	From people.Person `json:"from"`
}

// Approvals returns the requests that wait, in all conversations.
func (r *Runner) Approvals(ctx context.Context) ([]Pending, error) {
	rows, err := journal.Unfinished(ctx, r.DB)
	pending := []Pending{}
	for _, row := range rows {
		if row.Lease.Holder == "" && err == nil && time.Now().Before(row.Lease.Due) {
			err = r.inspect(ctx, row.ID, func(s *state) {
				if s.turn != nil && s.turn.approval != nil {
					pending = append(pending, Pending{*s.turn.approval.Approval, row, s.turn.first.From})
				}
			})
		}
	}
	return pending, err
}

// Answer decides the request with this code, whichever conversation it waits in.
func (r *Runner) Answer(ctx context.Context, by people.Person, code string, allow bool, term Term) (Pending, error) {
	pending, err := r.Approvals(ctx)
	i := slices.IndexFunc(pending, func(p Pending) bool { return strings.EqualFold(p.Code, code) })
	if err != nil || i < 0 {
		return Pending{}, cmp.Or(err, fmt.Errorf("no request %.40q waits for approval: %w", code, store.ErrNotFound))
	}
	t := r.acquire(pending[i].Conversation.ID)
	defer t.release()
	return pending[i], t.update(ctx, func(c *change) error { return c.answer(by, pending[i].Code, allow, term) })
}

// answer decides the conversation's open request. Its code, if given, keeps a late answer from approving a newer one.
func (c *change) answer(by people.Person, code string, allow bool, term Term) error {
	if c.turn == nil || c.turn.approval == nil || code != "" && code != c.turn.approval.Approval.Code && code != strconv.FormatInt(c.turn.approval.Seq, 10) {
		return Refuse("No such request is waiting for approval.")
	}
	request, term := c.turn.approval.Approval, cmp.Or(term, Once)
	switch {
	case !guard.MayApprove(by.Role) && (by.ID != c.turn.first.From.ID || allow && (by.ID != c.row.Owner || !guard.OwnAffair(request.Scopes))):
		return Refuse("Only an admin can answer that.")
	case c.row.Owner == people.OwnerID && by.ID != people.OwnerID:
		return Refuse("Only the owner can answer in the owner's conversations.")
	case time.Now().After(request.Expires):
		return Refuse("That request has expired.")
	case !slices.Contains([]Term{Once, ForConversation, Always}, term):
		return Refuse("An approval is for once, conversation or always.")
	case !allow:
		c.add(Body{Decision: &Decision{By: by.ID, Refused: true}})
		return nil
	case term != Once && !guard.Lasting(request.Scopes):
		return Refuse("This request can be approved only once.")
	}
	turn := c.turn.first.Part.bind(guard.Turn{Agent: c.row.Agent, Conversation: c.row.ID})
	for _, scope := range request.Scopes {
		grant := guard.Grant{Owner: c.row.Owner, Scope: scope, By: by.ID}
		if term == ForConversation {
			grant.Conversation = turn.Top().Conversation
		}
		for _, grant.Agent = range turn.Chain() {
			if term != Once {
				c.grants = append(c.grants, grant)
			}
		}
	}
	c.add(Body{Decision: &Decision{Allow: true, For: term, By: by.ID}})
	return nil
}
