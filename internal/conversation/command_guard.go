package conversation

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"

	"chela/internal/guard"
	"chela/internal/llm"
	"chela/internal/markdown"
	"chela/internal/people"
)

func (v invocation) plan() int64 {
	if v.arg != "" {
		return v.say(v.saying(v.arg), false, true)
	}
	if v.room && !v.admin() {
		return v.refuse("Say what to plan: /plan TEXT.")
	}
	v.set(func(s *Settings) { s.Planning = true })
	return v.tell("Planning: until /go, turns can only read.")
}

func (v invocation) carryOut() int64 {
	switch {
	case v.busy():
		return v.refuse(stillBusy)
	case v.settings.Planning && v.room && !v.admin():
		return v.refuse("Only an admin can end planning here.")
	case v.settings.Planning:
		if v.set(func(s *Settings) { s.Planning = false }); !v.last.Planned {
			return v.tell("Planning is off.")
		}
	case !v.last.Planned:
		return v.refuse("There is no plan to carry out. Make one with /plan TEXT.")
	}
	return v.say(v.saying(strings.TrimSpace("Carry out the plan. "+v.arg)), false, false)
}

func (v invocation) saying(text string) Input {
	v.in.Text = text
	return v.in
}

func (v invocation) currentMode() guard.Mode {
	return cmp.Or(v.in.Mode, v.settings.Mode, v.runner.Guard.Policy(v.row.Agent).Mode, guard.Workspace)
}

func (v invocation) mode() int64 {
	mode := guard.Mode(strings.ToLower(v.arg))
	switch err := mode.Check(); {
	case mode == "":
		return v.tell("The mode is %s. The modes are read-only, ask, workspace and full.", v.currentMode())
	case v.in.From.ID != people.OwnerID:
		return v.refuse("Only the owner can change the mode.")
	case err != nil:
		return v.refuse("That did not change: %s.", err)
	case mode == guard.Full && v.row.Owner != people.OwnerID:
		return v.refuse("Full mode is only for the owner's private conversations.")
	case v.busy():
		return v.refuse(stillBusy)
	}
	v.set(func(s *Settings) { s.Mode = mode })
	return v.tell("This conversation is now in %s mode.", mode)
}

func (v invocation) dir() int64 {
	own, dir := v.runner.Agents.Workspace(v.row.Agent, v.row.Owner), strings.Trim(v.arg, "\"'`“”")
	switch {
	case v.row.Owner != people.OwnerID || v.in.From.ID != people.OwnerID:
		return v.refuse("Only the owner's private conversations can be given a folder.")
	case dir == "":
		return v.tell("The workspace is `%s`. `/dir PATH` moves it, and `/dir off` moves it back.", cmp.Or(v.in.Dir, v.settings.Dir, own))
	case v.in.Dir != "":
		return v.refuse("The program that you write from sets the folder with each message, so change it there.")
	case v.busy():
		return v.refuse(stillBusy)
	case strings.EqualFold(dir, "off"):
		dir = ""
	default:
		user, err := os.UserHomeDir()
		if err == nil && !filepath.IsAbs(dir) {
			dir = filepath.Join(user, strings.TrimPrefix(dir, "~"))
		}
		if dir, err = v.runner.Agents.CheckDir(dir); err != nil {
			return v.refuse("That did not change: %s.", markdown.Escape(err.Error()))
		}
	}
	v.set(func(s *Settings) { s.Dir = dir })
	return v.add(Body{Notice: &Notice{Text: "This conversation now works in `" + cmp.Or(dir, own) + "`.", To: v.in.Origin,
		Note: "The user moved your workspace to " + cmp.Or(dir, "your own folder") + ". Relative paths start there now."}})
}

// elsewhere is for a command whose work lies outside this conversation's lock. That it was given is committed
// first, with its key, so that a redelivery cannot do the work twice. Its reply follows when the work is done.
func (v invocation) elsewhere(name string, work func(ctx context.Context) (Notice, error)) int64 {
	id, private := v.row.ID, v.row.Owner == people.OwnerID
	v.after = func() (seq int64, err error) {
		ctx := context.WithoutCancel(v.ctx)
		notice, err := work(ctx)
		switch {
		case err == nil:
		case private:
			notice = Notice{Text: err.Error(), Failed: true}
		case errors.As(err, new(*llm.Error)): // others are shown neither a provider's words nor this machine's paths
			slog.Warn("a command failed", "conversation", id, "error", err)
			notice = Notice{Text: "The model did not answer. My owner can see why in the log.", Failed: true}
		default:
			notice = Notice{Text: strings.ReplaceAll(err.Error(), v.runner.Agents.Home, "…"), Failed: true}
		}
		notice.To = v.in.Origin
		t := v.runner.acquire(id)
		defer t.release()
		err = t.update(ctx, func(c *change) error { seq = c.add(Body{Notice: &notice}); return nil })
		return seq, err
	}
	return v.add(Body{Action: &guard.Action{Kind: "command", Agent: v.row.Agent, By: v.in.From.ID, Detail: strings.TrimSpace("/" + name + " " + v.arg)}})
}

func (v invocation) undo() int64 {
	switch id := v.row.ID; {
	case v.busy():
		return v.refuse(stillBusy)
	case v.room && !v.admin() && v.last.From != v.in.From.ID:
		return v.refuse("You can undo only your own turn here.")
	default:
		return v.elsewhere("undo", func(ctx context.Context) (Notice, error) {
			report, err := v.runner.Undo(ctx, id)
			return Notice{Text: report, Note: "The user undid your latest changes to files. Read a file again before you rely on it."}, err
		})
	}
}

// decide answers this conversation's request, or with a code any other's.
func (v invocation) decide(allow bool) int64 {
	code, term := "", Once
	for word := range strings.FieldsSeq(strings.ToLower(v.arg)) {
		if strings.ContainsAny(word, "0123456789") {
			code = word
		} else {
			term = Term(word)
		}
	}
	if code == "" && v.relayed != nil && (v.turn == nil || v.turn.approval == nil) {
		if code = v.relayed.Code; allow && v.in.Origin != (Address{}) {
			return v.refuse("A sub-agent is asking, so name the request: `/approve %s`.", code)
		}
	}
	if strings.Contains(code, "-") && !strings.HasPrefix(code, v.row.ID[:codePrefix]) && (v.admin() || v.relayed != nil && code == v.relayed.Code) {
		return v.elsewhere(map[bool]string{true: "approve", false: "deny"}[allow], func(ctx context.Context) (Notice, error) {
			_, err := v.runner.Answer(ctx, v.in.From, code, allow, term)
			return Notice{Text: map[bool]string{true: "Approved.", false: "Denied."}[allow]}, err
		})
	}
	// In a chat app a message can come late or twice, and must not then approve what its sender never saw.
	if code == "" && allow && v.in.Origin != (Address{}) && v.turn != nil && v.turn.approval != nil && v.turn.asked > 1 {
		return v.refuse("This turn has asked more than once, so name the request: `/approve %s`.", v.turn.approval.Approval.Code)
	}
	if err := v.answer(v.in.From, code, allow, term); err != nil {
		return v.refuse("%s", err)
	}
	return v.turn.number()
}

func (v invocation) approvals() int64 {
	if !v.admin() || v.room {
		return v.refuse("Only an admin can list requests, and only in private.")
	}
	return v.elsewhere("approvals", func(ctx context.Context) (Notice, error) {
		pending, err := v.runner.Approvals(ctx)
		var texts []string
		for _, p := range pending {
			if v.in.From.Oversees(p.Conversation.Owner) {
				texts = append(texts, fmt.Sprintf("For %s (%s). %s", "`"+strings.ReplaceAll(p.From.Name, "`", "'")+"`", p.From.Role, p.Markdown()))
			}
		}
		return Notice{Text: cmp.Or(strings.Join(texts, "\n\n"), "No request is waiting.")}, err
	})
}
