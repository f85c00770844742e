package tui

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/charmbracelet/x/ansi"

	"chela/internal/conversation"
	"chela/internal/cost"
	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/llm"
)

// Entry shows an event of the audit trail: on one line of this width, or whole if width is zero.
func Entry(entry journal.Entry, width int) []string {
	e := conversation.Event{Seq: entry.Seq, Kind: entry.Kind}
	if json.Unmarshal(entry.Data, &e.Body) != nil {
		e.Notice = &conversation.Notice{Text: string(entry.Data), Failed: true}
	}
	return Event(faint.of(fmt.Sprintf("%s %-17s ", entry.Time.Local().Format("Jan 02 15:04:05"), OneLine(entry.Name))), e, width)
}

// Event shows an event after a prefix, as Entry does.
func Event(prefix string, e conversation.Event, width int) []string {
	colour, text := describe(e)
	head := prefix + faint.of(fmt.Sprintf("%4d ", e.Seq)) + colour.of(fmt.Sprintf("%-8s ", OneLine(e.Kind)))
	if width > 0 {
		return []string{ansi.Truncate(head+OneLine(fmt.Sprintf("%.*s", 2*width, text)), width, "…")}
	}
	return indent(strings.Split(plain(strings.TrimRight(conversation.Visible(text), "\n")), "\n"), head, "    ")
}

func describe(e conversation.Event) (style, string) {
	failed := map[bool]style{true: red, false: green}
	switch {
	case e.Message != nil:
		return cyan, e.Message.From.Name + ": " + e.Message.Text + strings.Repeat(" (an image)", len(e.Message.Pictures))
	case e.History != nil:
		return faint, fmt.Sprint(len(e.History.Messages), " messages from the client\n", e.History.System)
	case e.Start != nil:
		return faint, fmt.Sprint("a turn for ", e.Start.Messages)
	case e.Steer != nil:
		return faint, fmt.Sprint("joined by ", e.Steer.Messages)
	case e.Prompt != nil:
		return faint, fmt.Sprintf("%d tools, and: %s", len(e.Prompt.Tools), e.Prompt.System)
	case e.Reply != nil:
		return bold, fmt.Sprintf("%s\n(%s: %s)", Message(e.Reply.Message), e.Reply.Message.Model, cost.Describe(e.Reply.Usage))
	case e.Call != nil:
		return failed[e.Call.Verdict != guard.Allow], describeCall(*e.Call)
	case e.Approval != nil:
		return yellow, describeCall(e.Approval.Call) + "\ncode " + e.Approval.Code
	case e.Decision != nil:
		return failed[!e.Decision.Allow], fmt.Sprintf("%s by %s", map[bool]string{true: "allowed (" + string(e.Decision.For) + ")", false: "denied"}[e.Decision.Allow], cmp.Or(e.Decision.By, "expiry"))
	case e.Result != nil && e.Result.Untrusted != "":
		return yellow, e.Result.Name + " (untrusted, from " + e.Result.Untrusted + "): " + e.Result.Text
	case e.Result != nil:
		return failed[e.Result.Failed], e.Result.Name + ": " + e.Result.Text
	case e.Stop != nil:
		return yellow, "by " + e.Stop.By
	case e.Resume != nil:
		return faint, "in " + e.Resume.Holder
	case e.End != nil:
		return failed[e.End.Outcome == conversation.Failed], string(e.End.Outcome) + ": " + cmp.Or(e.End.Cause, e.End.Text)
	case e.Notice != nil:
		return faint, e.Notice.Text
	case e.Settings != nil:
		text, _ := json.Marshal(e.Settings) // it is strings and booleans
		return faint, string(text)
	case e.Recall != nil:
		return faint, "from memory: " + strings.Join(e.Recall.Entries, ", ")
	case e.Spend != nil:
		return faint, fmt.Sprintf("%s by %s: %s", e.Spend.Purpose, e.Spend.Model, cost.Describe(e.Spend.Usage))
	case e.Compaction != nil:
		return yellow, strings.TrimSpace(e.Compaction.String() + " " + e.Compaction.Problem + "\n" + e.Compaction.Digest.Summary)
	case e.Erasure != nil:
		return yellow, "earlier events were erased"
	case e.Action != nil:
		return yellow, fmt.Sprintf("%s: %s (by %s)\n%s", e.Action.Kind, e.Action.Detail, cmp.Or(e.Action.By, "Chela"), e.Action.Text)
	}
	return faint, "(erased)"
}

func describeCall(c conversation.Call) string {
	text := fmt.Sprintf("%s %s %s", c.Verdict, c.Name, cmp.Or(c.Effect.Command, c.Effect.URL, c.Effect.Summary))
	if why := strings.TrimSpace(string(c.Risk) + " risk: " + c.Reason); c.Reason != "" {
		text += "\n(" + strings.TrimPrefix(why, "risk: ") + ")"
	} else if len(c.Scopes) > 0 {
		text += fmt.Sprint("\n(granted: ", c.Scopes, ")")
	}
	return text
}

// Message spells out a message's blocks.
func Message(m llm.Message) string {
	parts := make([]string, len(m.Blocks))
	for i, b := range m.Blocks {
		switch parts[i] = b.Text; b.Type {
		case llm.Thinking:
			parts[i] = "(thinking) " + b.Text
		case llm.Image:
			parts[i] = fmt.Sprintf("(an image of %d by %d pixels)", b.Picture.Width, b.Picture.Height)
		case llm.Call:
			parts[i] = "→ " + b.Name + " " + b.Args
		}
	}
	return strings.Join(parts, "\n")
}
