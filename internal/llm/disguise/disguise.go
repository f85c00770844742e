// Package disguise swaps personal data for tokens on the way to a model, and back on the way from it.
// It keeps no state: tokens are numbered by first appearance, so a longer history extends a request byte for byte.
package disguise

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"chela/internal/llm"
)

// note ends the system prompt, whether or not there is a token yet, so that the prompt never changes.
const note = "\n\nTokens such as [EMAIL_n] or [TERM_n] stand for private values. Write them exactly as given, in replies and tool calls; the real values are put back."

// Check reports a name that is not a profile.
func Check(profiles []string) error {
	known := []string{"email", "phone", "card", "iban", "ip", "national-id", "personal"}
	for _, name := range profiles {
		if !slices.Contains(known, canonical(name)) {
			return fmt.Errorf("unknown profile %q; use one of %s", name, strings.Join(known, ", "))
		}
	}
	return nil
}

func canonical(name string) string { return strings.ToLower(strings.TrimSpace(name)) }

// Request returns what the model is sent in place of req, which is left unchanged.
func Request(req llm.Request, profiles, terms []string) llm.Request {
	f := newFinder(profiles, terms)
	if f.idle() {
		return req
	}
	return newTable(f).request(req)
}

// Wrap returns a model that sees only tokens, or m itself if there is nothing to hide.
func Wrap(m llm.Model, profiles, terms []string) llm.Model {
	f := newFinder(profiles, terms)
	if f.idle() {
		return m
	}
	return model{m, f}
}

type model struct {
	llm.Model
	finder *finder
}

func (m model) Generate(ctx context.Context, req llm.Request, stream func(llm.Delta)) (llm.Response, error) {
	t := newTable(m.finder)
	req = t.request(req)
	if stream == nil {
		stream = func(llm.Delta) {}
	}
	var held string
	response, err := m.Model.Generate(ctx, req, func(d llm.Delta) {
		if d.Retry != "" {
			held = ""
		} else if d.Text != "" {
			if d.Text, held = t.restorePiece(held + d.Text); d.Text == "" {
				return
			}
		}
		stream(d)
	})
	if held != "" {
		stream(llm.Delta{Text: held})
	}
	response.Message.Blocks = t.reply(response.Message.Blocks)
	return response, err
}

func (t *table) request(req llm.Request) llm.Request {
	req.System = t.hide(req.System, false) + note
	if read := req.Read; read != nil {
		req.Read = func(ctx context.Context, p *llm.Picture) (string, error) {
			text, err := read(ctx, p)
			return t.hide(text, false), err
		}
	}
	req.Messages = slices.Clone(req.Messages)
	for i, message := range req.Messages {
		hide := func(s string) string { return t.hide(s, message.Role == llm.Assistant) }
		// A message with nothing to hide keeps its memory, by which llm.Memo knows it.
		shared := true
		for j, block := range message.Blocks {
			switch block.Type {
			case llm.Text, llm.Result:
				block.Text = hide(block.Text)
			case llm.Call:
				block.Args = mapArgs(block.Args, hide)
			}
			if was := message.Blocks[j]; block.Text != was.Text || block.Args != was.Args {
				if shared {
					req.Messages[i].Blocks, shared = slices.Clone(message.Blocks), false
				}
				req.Messages[i].Blocks[j] = block
			}
		}
	}
	return req
}

// reply restores a message. Its text blocks are read as one text, as its deltas were.
func (t *table) reply(blocks []llm.Block) []llm.Block {
	blocks = slices.Clone(blocks)
	var held string
	var last *llm.Block
	for i := range blocks {
		switch block := &blocks[i]; block.Type {
		case llm.Text:
			block.Text, held = t.restorePiece(held + block.Text)
			last = block
		case llm.Call:
			block.Args = mapArgs(block.Args, t.restore)
		}
	}
	if last != nil {
		last.Text += held
	}
	return blocks
}
