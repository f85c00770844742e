package facts

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"chela/internal/compact"
	"chela/internal/conversation"
	"chela/internal/journal"
	"chela/internal/llm"
	"chela/internal/memory"
	"chela/internal/textfile"
)

// picks matches a message that chooses among options, and names no more than the choice.
var picks = sync.OnceValue(func() *regexp.Regexp {
	const choice = `(?:[A-H]|[1-9])`
	return regexp.MustCompile(`(?i:\b(?:take|pick|choose|go with|go for|do|use|want|option|plan)\s+(?:option\s+|plan\s+|number\s+|#)?)` + choice + `\b|` +
		`(?i:\b(?:take|pick|choose|go with|option)\s+[a-h]\s*(?:[.!,]|please|then|$))|(?i:\bthe (?:first|second|third|fourth|last) (?:one|option))|` +
		`(?:选|方案|就用|就要)\s*(?i:` + choice + `)|第[一二三四五1-9][个种项]|^\s*` + choice + `[.!]?\s*$`)
})

// Recall implements conversation.Memory. It returns nothing when nothing is relevant, or in time.
func (k *Keeper) Recall(ctx context.Context, key journal.Key, cue conversation.Cue) (r conversation.Recall) {
	prompt, _ := k.Standing(ctx, key, cue.AsOf) // which also takes in edits to the files; the turn reports a failure
	ctx, cancel := context.WithTimeout(ctx, recallTime)
	defer cancel()
	scope := memory.Scope{Agent: key.Agent, Audience: key.Owner}
	hits, err := k.Store.Search(ctx, scope, memory.Query{Text: cue.Text, Limit: 3 * maxHits, OnlyRelevant: true, SkipThread: key.ID(), SkipSince: cue.ViewSince, Now: k.now()})
	slices.SortStableFunc(hits, func(a, b memory.Hit) int { // a fact is worth more than the turn that it came from
		return map[bool]int{true: 1}[a.Kind == memory.Turn] - map[bool]int{true: 1}[b.Kind == memory.Turn]
	})
	if len(cue.Text) < 200 && err == nil && !offersOptions(cue.LastAnswer) && mayPick(cue.Text) {
		var offers []memory.Entry
		if offers, err = k.Store.List(ctx, scope, memory.Filter{Kinds: []memory.Kind{memory.Options}, Newest: true, Limit: 1}); len(offers) > 0 && !slices.ContainsFunc(hits, func(h memory.Hit) bool { return h.Kind == memory.Options }) {
			hits = slices.Insert(hits, 0, memory.Hit{Entry: offers[0]})
		}
	}
	if err != nil && ctx.Err() == nil {
		slog.Warn("nothing could be recalled", "error", err)
	}
	var chosen []memory.Entry
	room := recallTokens
	for _, h := range hits {
		inView := h.Thread == key.ID() && extraOf(h.Entry).Seq >= cue.ViewFrom || slices.Contains(cue.Recalled, h.ID) || strings.Contains(prompt, textfile.OneLine(h.Text))
		// The agent's own words after it read something untrusted would pass that exposure on to every later conversation.
		tainted := h.Untrusted != "" && h.Kind == memory.Turn && !veiled(h.Entry) || h.Kind == memory.Fact && waits(h.Entry)
		repeats := wording(h.Text) == wording(cue.Text) || slices.ContainsFunc(chosen, func(e memory.Entry) bool {
			return covered(h.Text, e.Text) > 0.9 && extraOf(h.Entry).Sent == "" || extraOf(e).Sent != "" && extraOf(e).Sent == extraOf(h.Entry).Sent
		})
		h.Entry = veil(h.Entry)
		if size := llm.Tokens(recalled(h.Entry)); !inView && !tainted && !repeats && size <= room && len(chosen) < maxHits {
			chosen, room = append(chosen, h.Entry), room-size
			r.Entries, r.Untrusted = append(r.Entries, h.ID), cmp.Or(r.Untrusted, h.Untrusted)
		}
	}
	r.Text = render(chosen)
	return r
}

// mayPick keeps the pattern from being compiled for the messages that plainly choose nothing.
func mayPick(text string) bool {
	lower := strings.ToLower(text)
	return (len(text) < 4 || slices.ContainsFunc([]string{"take", "pick", "choose", "go ", "do ", "use ", "want", "option", "plan", " one", "选", "方案", "就", "第"},
		func(word string) bool { return strings.Contains(lower, word) })) && picks().MatchString(text)
}

// Reread implements conversation.Memory. What has since been forgotten, or has taken in untrusted words, is left out.
func (k *Keeper) Reread(ctx context.Context, key journal.Key, r conversation.Recall) (string, error) {
	entries, err := k.Store.Get(ctx, memory.Scope{Agent: key.Agent, Audience: key.Owner}, r.Entries...)
	for i, e := range entries {
		entries[i] = veil(e)
	}
	return render(slices.DeleteFunc(entries, func(e memory.Entry) bool { return e.Untrusted != "" && r.Untrusted == "" })), err
}

func veiled(e memory.Entry) bool { return e.Untrusted != "" && extraOf(e).Sent != "" }

// veil recalls a file or a page with none of its words, not even its name, so that only asking for it exposes a conversation.
func veil(e memory.Entry) memory.Entry {
	if veiled(e) {
		e.Title, _, _ = strings.Cut(e.Title, " ")
		e.Text, e.Untrusted = "It bears on this message. To read it, get this ID with the memory tool.", ""
	}
	return e
}

func render(entries []memory.Entry) string {
	lines := make([]string, len(entries))
	for i, e := range entries {
		lines[i] = recalled(e)
	}
	return strings.Join(lines, "\n")
}

// recalled is an entry as the model is shown it unasked: its ID, its date, its source and the start of its text.
func recalled(e memory.Entry) string {
	limit := hitTokens
	if e.Kind == memory.Options {
		limit *= 2
	}
	text := textfile.OneLine(e.Text)
	if short := compact.Prefix(text, limit); short != text {
		text = short + "…"
	}
	return "[" + e.ID + "] " + origin(e) + ": " + text
}

func origin(e memory.Entry) string {
	text := e.Time.Local().Format(time.DateOnly)
	if strings.Contains(e.ID, "~") {
		text += " to " + e.Until.Local().Format(time.DateOnly) + ", no longer true"
	}
	switch e.Kind {
	case memory.Turn:
		text += ", " + cmp.Or(e.Speaker, "someone") + cmp.Or(map[bool]string{true: " sent the " + e.Title}[extraOf(e).Sent != ""], " said")
	case memory.Options:
		text += ", you offered"
	default:
		text += ", " + strings.TrimSpace(string(e.Kind)+" "+e.Title)
	}
	if e.Source != "" {
		text += fmt.Sprintf(" (%.60s)", textfile.OneLine(e.Source))
	}
	if e.Untrusted != "" {
		text += ", unreviewed"
	}
	return text
}
