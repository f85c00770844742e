// Package history lets the model find and reread what compaction or a limit took out of its view.
package history

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"chela/internal/compact"
	"chela/internal/conversation"
	"chela/internal/journal"
	"chela/internal/store"
	"chela/internal/textfile"
	"chela/internal/tool"
)

const (
	name       = "history"
	maxEvents  = 12
	maxLines   = 100
	lineLength = 300
)

type args struct {
	Query  string `json:"query,omitempty" jsonschema:"words to find"`
	Event  int64  `json:"event,omitempty"`
	Offset int    `json:"offset,omitempty" jsonschema:"bytes"`
}

// Tool reads the journal of the conversation that calls it, back to its last /new.
func Tool(db *store.DB) tool.Tool {
	return tool.New(name, "Search or reread what was shortened or summarised in this conversation.",
		func(in args) tool.Effect { return tool.Effect{Kind: tool.Read, Summary: in.Query} },
		func(ctx context.Context, env tool.Env, in args) (tool.Result, error) {
			words := strings.Fields(strings.ToLower(in.Query))
			if in.Event == 0 {
				return search(ctx, db, env, words)
			}
			return reread(ctx, db, env, in, words)
		}).As(tool.Core)
}

func search(ctx context.Context, db *store.DB, env tool.Env, words []string) (tool.Result, error) {
	if len(words) == 0 {
		return tool.Result{}, errors.New("give a query, an event or both")
	}
	var hits []string
	longest := slices.MaxFunc(words, func(a, b string) int { return len(a) - len(b) })
	for before := int64(1) << 62; len(hits) < maxEvents; {
		records, err := journal.Find(ctx, db, env.Conversation, longest, env.Since, before)
		if err != nil {
			return tool.Result{}, err
		} else if len(records) == 0 {
			break
		}
		for _, record := range records {
			e, err := conversation.FromRecord(record)
			who, text := content(e)
			// The question in hand has the words that are looked for, and is no answer to itself.
			asking := e.Seq == env.Turn && len(text) <= lineLength
			if before = e.Seq; err == nil && !asking && len(hits) < maxEvents && holds(text, words) {
				hits = append(hits, fmt.Sprintf("event %d, %s, %s: %s", e.Seq, e.Time.Format("2006-01-02 15:04"), who, around(text, longest)))
			}
		}
	}
	if len(hits) == 0 {
		return tool.Result{Text: "Nothing holds all of those words. Try fewer."}, nil
	}
	return tool.Result{Text: strings.Join(hits, "\n")}, nil
}

func reread(ctx context.Context, db *store.DB, env tool.Env, in args, words []string) (tool.Result, error) {
	records, err := journal.Read(ctx, db, env.Conversation, in.Event-1, 1)
	if err != nil || len(records) == 0 || in.Event <= env.Since {
		return tool.Result{}, errors.Join(err, fmt.Errorf("this conversation has no event %d", in.Event))
	}
	e, err := conversation.FromRecord(records[0])
	_, text := content(e)
	if err != nil || in.Offset < 0 || in.Offset > len(text) {
		return tool.Result{}, errors.Join(err, fmt.Errorf("event %d has %d bytes", in.Event, len(text)))
	}
	rest := text[in.Offset:]
	if len(words) > 0 {
		var lines []string
		at := in.Offset
		for line := range strings.Lines(rest) {
			if holds(line, words) && len(lines) < maxLines {
				lines = append(lines, fmt.Sprintf("offset %d: %s", at, around(line, words[0])))
			}
			at += len(line)
		}
		return tool.Result{Text: strings.Join(append(lines, fmt.Sprintf("[%d lines; at most %d are shown.]", len(lines), maxLines)), "\n")}, nil
	}
	result := tool.Result{Text: compact.Prefix(rest, min(env.Room, 8000)*9/10)}
	if next := in.Offset + len(result.Text); next < len(text) {
		result.Text += fmt.Sprintf("\n[There are %d bytes in all: go on with offset=%d.]", len(text), next)
	}
	if result.Text = strings.ToValidUTF8(result.Text, ""); e.Message != nil {
		result.Pictures = e.Message.Pictures
	} else if e.Result != nil {
		result.Pictures = e.Result.Pictures
	}
	return result, nil
}

// content returns what an event put before the model, whole. This tool's own doings are left out.
func content(e conversation.Event) (who, text string) {
	switch {
	case e.Message != nil:
		return e.Message.From.Name, e.Message.Text + e.Message.Context
	case e.Result != nil && e.Result.Name != name && e.Result.Whole != "":
		return e.Result.Name, e.Result.Whole
	case e.Result != nil && e.Result.Name != name:
		return e.Result.Name, e.Result.Text
	case e.Notice != nil && e.Notice.Job != "":
		text = e.Notice.Text
	case e.Reply != nil:
		text = e.Reply.Message.Text()
		for _, call := range e.Reply.Message.Calls() {
			if call.Name != name {
				text += "\n" + call.Name + " " + call.Args
			}
		}
	case e.History != nil:
		for _, m := range e.History.Messages {
			text += string(m.Role) + ": " + m.Text() + "\n"
		}
	}
	return "you", text
}

func holds(text string, words []string) bool {
	text = strings.ToLower(text)
	return !slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(text, word) })
}

// around returns the part of text that surrounds a word, on one line.
func around(text, word string) string {
	start := min(max(strings.Index(strings.ToLower(text), word)-lineLength/3, 0), max(len(text)-lineLength, 0))
	return textfile.OneLine(strings.ToValidUTF8(text[start:min(start+lineLength, len(text))], ""))
}
