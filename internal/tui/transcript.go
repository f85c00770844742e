package tui

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/charmbracelet/x/ansi"

	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/llm"
)

const (
	outputLines = 4  // of a command's output or a tool's error
	diffLines   = 40 // of a change
	echoLines   = 12 // of the user's own message
)

// transcript turns events into lines for the scrollback, and keeps what is still changing.
type transcript struct {
	begun bool // it has had an event
	width int
	lines []string // finished, and not yet printed
	last  string   // what sort of thing was printed last

	reply   strings.Builder // the reply being written
	printed int             // how much of it is in the scrollback
	tail    []string        // the rest of it, rendered
	stale   bool

	began    time.Time // zero unless a turn runs
	activity string
	calls    []*conversation.Call
	approval *conversation.Approval // the request that waits
}

// print adds lines, after a blank one unless this is one more tool step.
func (t *transcript) print(sort string, lines ...string) {
	if len(lines) == 0 {
		return
	}
	if t.last != "" && (sort != "tool" || t.last != "tool") {
		t.lines = append(t.lines, "")
	}
	t.lines, t.last = append(t.lines, lines...), sort
}

func (t *transcript) echo(text string) {
	lines := shorten(wrap(bold.of(plain(text)), t.width-2), echoLines)
	t.print("user", indent(lines, cyan.of("› "), "  ")...)
}

func (t *transcript) complain(text string) {
	t.print("error", indent(wrap(red.of(plain(text)), t.width-2), red.of("✗ "), "  ")...)
}

func (t *transcript) add(e conversation.Event) {
	first := !t.begun
	t.begun = true
	switch {
	case e.Message != nil:
		t.echo(e.Message.Text)
	case e.Start != nil:
		t.began, t.activity = e.Time, ""
	case e.Delta != nil && e.Delta.Thinking != "":
		t.activity = "Thinking"
	case e.Delta != nil && e.Delta.Offset == t.reply.Len():
		t.reply.WriteString(e.Delta.Text)
		t.stale, t.activity = true, ""
	case e.Status != nil:
		t.restart()
		t.activity = OneLine(e.Status.Text)
	case e.Resume != nil:
		t.restart()
	case e.Reply != nil:
		text := e.Reply.Message.Text()
		if !strings.HasPrefix(text, t.reply.String()[:t.printed]) {
			t.restart()
		}
		t.print("reply", Markdown(text[t.printed:], t.width)...)
		t.printed = 0
		t.restart()
	case e.Call != nil:
		t.calls = append(t.calls, e.Call)
	case e.Result != nil:
		t.result(e.Result)
	case e.Approval != nil:
		t.approval = e.Approval
		t.print("approval", Request(*e.Approval, t.width)...)
	case e.Decision != nil:
		t.approval = nil
		t.print("notice", faint.of(map[bool]string{true: "Allowed (" + string(e.Decision.For) + ").", false: "Not allowed."}[e.Decision.Allow]))
	case e.Notice != nil && e.Notice.Failed:
		t.complain(e.Notice.Text)
	case e.Notice != nil && e.Notice.Job != "":
		t.print("notice", append([]string{t.title(yellow.of("◆"), "job", e.Notice.Job)}, Markdown(e.Notice.Text, t.width)...)...)
	case e.Notice != nil:
		t.print("notice", Markdown(e.Notice.Text, t.width)...)
	case e.Erasure != nil && first:
		t.print("notice", faint.of("Earlier messages were erased."))
	case e.Compaction != nil && first: // a resumed chat starts here
		t.print("notice", faint.of("Earlier messages were compacted."))
		for _, m := range e.Compaction.Kept[max(len(e.Compaction.Kept)-8, 0):] {
			if _, said, _ := strings.Cut(m.Text(), "\n"); m.Role == llm.User && said != "" {
				t.echo(said)
			} else if m.Role == llm.Assistant {
				t.print("reply", Markdown(m.Text(), t.width)...)
			}
		}
	case e.End != nil:
		t.end(e.End)
	}
}

// Request shows exactly what an approval would allow: nothing in it is hidden or cut.
func Request(a conversation.Approval, width int) []string {
	subject := strings.Split(ansi.Hardwrap(strings.ReplaceAll(a.Subject(), "\t", "    "), max(width-2, 10), true), "\n")
	return slices.Concat([]string{yellow.of("Approval needed for " + bold.of(OneLine(a.Name)))}, indent(subject, yellow.of("│ "), yellow.of("│ ")), wrap(a.Why(), width))
}

// Choices says how a request can be answered.
func Choices(a conversation.Approval) string {
	if guard.Lasting(a.Scopes) {
		return "Allow it? y: once, c: in this conversation, a: always, n: no"
	}
	return "Allow it? y: once, n: no"
}

// Answer returns the command for what the user typed in answer to Choices, or "".
func Answer(a conversation.Approval, typed string) string {
	switch strings.ToLower(strings.TrimSpace(typed)) {
	case "y", "yes":
		return "/approve " + a.Code
	case "c", "conversation":
		return "/approve " + a.Code + " conversation"
	case "a", "always":
		return "/approve " + a.Code + " always"
	case "n", "no":
		return "/deny " + a.Code
	}
	return ""
}

// restart drops the reply being written.
func (t *transcript) restart() {
	if t.printed > 0 {
		t.print("notice", faint.of("That reply broke off, and starts again."))
	}
	t.reply.Reset()
	t.printed, t.tail, t.stale, t.activity = 0, nil, false, ""
}

// render moves the reply's finished blocks to the scrollback. It runs once a frame, not once a token.
func (t *transcript) render() {
	if !t.stale {
		return
	}
	rest := t.reply.String()[t.printed:]
	n := settled(rest)
	t.print("reply", Markdown(rest[:n], t.width)...)
	t.printed, t.tail, t.stale = t.printed+n, Markdown(rest[n:], t.width), false
}

func (t *transcript) end(end *conversation.End) {
	t.print("reply", Markdown(t.reply.String()[t.printed:], t.width)...)
	t.printed = 0
	t.restart()
	t.began, t.calls, t.approval = time.Time{}, nil, nil
	switch {
	case end.Outcome == conversation.Failed:
		t.complain(end.Text)
	case end.Outcome == conversation.Stopped:
		t.print("notice", faint.of(end.Text))
	case end.Truncated:
		t.print("notice", faint.of("The model's output limit cut that short. Say \"continue\" for the rest."))
	}
	for _, note := range end.Notes {
		t.print("notice", wrap(faint.of(plain(note)), t.width)...)
	}
}

func (t *transcript) title(mark, name, summary string) string {
	return ansi.Truncate(mark+" "+bold.of(OneLine(name))+" "+OneLine(summary), t.width, "…")
}

func (t *transcript) result(r *conversation.Result) {
	call := &conversation.Call{}
	if i := slices.IndexFunc(t.calls, func(c *conversation.Call) bool { return c.ID == r.ID }); i >= 0 {
		call = t.calls[i]
		t.calls = slices.Delete(t.calls, i, i+1)
	}
	mark := green.of("●")
	if r.Failed {
		mark = red.of("●")
	}
	var body []string
	split := func(text string) []string { return strings.Split(plain(strings.TrimRight(text, "\n")), "\n") }
	switch {
	case r.Diff != "":
		lines := split(r.Diff)
		lines = lines[max(slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "@@") }), 0):]
		body = shorten(lines, diffLines)
		for i, line := range body {
			if colour, found := map[string]style{"+": green, "-": red, "@": faint}[line[:min(len(line), 1)]]; found {
				body[i] = colour.of(line)
			}
		}
	case r.Show:
		body = split(r.Text)
	case r.Failed || call.Effect.Command != "":
		body = shorten(split(r.Text), outputLines)
		for i, line := range body {
			body[i] = faint.of(line)
		}
	}
	for i, line := range body {
		body[i] = "  " + ansi.Truncate(line, t.width-2, "…")
	}
	t.print("tool", append([]string{t.title(mark, r.Name, call.Effect.Summary)}, body...)...)
}

// shorten keeps both ends.
func shorten(lines []string, limit int) []string {
	if len(lines) <= limit+1 {
		return lines
	}
	return slices.Concat(lines[:limit/2], []string{faint.of(fmt.Sprintf("… %d more lines", len(lines)-limit))}, lines[len(lines)-limit/2:])
}

// live returns at most height lines of what is still changing.
func (t *transcript) live(height int) []string {
	lines := slices.Clone(t.tail[max(len(t.tail)-height, 0):])
	for _, call := range t.calls {
		lines = append(lines, t.title(faint.of("○"), call.Name, call.Effect.Summary))
	}
	return lines[max(len(lines)-height, 0):]
}
