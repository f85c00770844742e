package conversation

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"

	"chela/internal/guard"
	"chela/internal/tool"
)

// Offer is what a faculty adds to one turn.
type Offer struct {
	Tools []tool.Tool
	// Prompt joins the system prompt if there are no Tools, or the guard lets the turn have one. Any change costs the provider's cache.
	Prompt string
	// Note joins it in any case.
	Note string
	// Find, if set, returns a tool that is too rare to be named, or tool.ErrUnknown.
	Find func(ctx context.Context, name string) (tool.Tool, error)
}

// Extend has offer asked at the start of every turn, so it must take microseconds. It must be called before the Runner is used.
func (r *Runner) Extend(offer func(guard.Turn) Offer) { r.offers = append(r.offers, offer) }

// gather sets the tools that the turn has.
func (run *turn) gather() {
	run.tools = slices.DeleteFunc(run.gate.Tools(run.thread.Tools), func(t tool.Tool) bool { return t.ForJobs && (run.first.Job == "" || run.first.Part != nil) })
	for _, ask := range run.thread.offers {
		offer := ask(run.gate.Turn)
		if tools := run.gate.Tools(offer.Tools); len(tools) > 0 || len(offer.Tools) == 0 && offer.Prompt != "" {
			run.tools, run.offers = append(run.tools, tools...), append(run.offers, offer)
		} else if offer.Note != "" {
			run.offers = append(run.offers, Offer{Note: offer.Note})
		}
	}
}

func (run *turn) offered() (text string) {
	for _, offer := range run.offers {
		for _, part := range []string{offer.Note, offer.Prompt} {
			if part != "" {
				text += "\n\n" + part
			}
		}
	}
	return text
}

func (run *turn) find(ctx context.Context, name string) (tool.Tool, error) {
	for _, offer := range run.offers {
		if offer.Find == nil {
			continue
		} else if t, err := offer.Find(ctx, name); err != nil && !errors.Is(err, tool.ErrUnknown) {
			return t, errors.New(run.gate.Screen(err.Error()))
		} else if allowed := run.gate.Tools([]tool.Tool{t}); err == nil && len(allowed) > 0 {
			return allowed[0], nil
		}
	}
	return tool.Tool{}, tool.ErrUnknown
}

// Shortcut is a slash command that a faculty defines, and that stands for a message.
type Shortcut struct {
	Name string `json:"name"`
	Help string `json:"help"`
	// Expand returns what follows the command, as it was typed, in the model's context, and names its source if that is untrusted.
	Expand func(ctx context.Context, arg string) (text, untrusted string, err error) `json:"-"`
}

// AddShortcuts must be called before the Runner is used. list is asked only when someone wants a command that is not built in.
func (r *Runner) AddShortcuts(list func(context.Context, Caller) []Shortcut) {
	r.shortcuts = append(r.shortcuts, list)
}

// Shortcuts lists those that the sender of an input has in a conversation.
func (r *Runner) Shortcuts(ctx context.Context, id string, in Input) (all []Shortcut, err error) {
	t := r.acquire(id)
	defer t.release()
	var caller Caller
	if err := t.view(ctx, func(s *state) {
		caller = s.caller(t.row.Key, in, in.Text)
	}); err != nil {
		return nil, err
	}
	if in.Dir != "" {
		caller.Settings.Dir = in.Dir
	}
	for _, list := range r.shortcuts {
		all = append(all, list(ctx, caller)...)
	}
	return slices.DeleteFunc(all, func(s Shortcut) bool { return builtIn(s.Name) >= 0 }), nil
}

// expand reports whether the input is a shortcut, and if so makes it the message that this stands for.
func (r *Runner) expand(ctx context.Context, id string, in *Input) (bool, error) {
	name, arg, slash := in.slash()
	if !slash || builtIn(name) >= 0 || strings.Contains(name, "/") {
		return false, nil
	}
	all, err := r.Shortcuts(ctx, id, *in)
	i := slices.IndexFunc(all, func(s Shortcut) bool { return strings.EqualFold(s.Name, name) })
	if i < 0 {
		return false, err
	}
	text, untrusted, err := all[i].Expand(ctx, strings.TrimSpace(arg))
	if err != nil {
		return false, InputError{err}
	}
	in.Errand.Context, in.Errand.Untrusted = in.Errand.Context+"\n\n"+text, cmp.Or(in.Errand.Untrusted, untrusted)
	return true, nil
}
