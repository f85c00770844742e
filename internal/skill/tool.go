package skill

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/people"
	"chela/internal/secret"
	"chela/internal/textfile"
	"chela/internal/tool"
)

const toolName = "skill"

type arguments struct {
	Action string `json:"action" jsonschema:"search, read, run, create, edit or remove"`
	Name   string `json:"name,omitempty"`
	Text   string `json:"text,omitempty" jsonschema:"search: words. read: the user's arguments. create, edit: the file's text, or what replaces old"`
	File   string `json:"file,omitempty" jsonschema:"read, edit: a file of the skill other than its manual"`
	Old    string `json:"old,omitempty" jsonschema:"edit: the words to replace"`
	Offset int    `json:"offset,omitempty"`
	script
}

// script is what the shell tool is told.
type script struct {
	Command    string   `json:"command,omitempty" jsonschema:"run: a shell command; {baseDir} is the skill's folder"`
	Timeout    float64  `json:"timeout,omitempty" jsonschema:"seconds"`
	Background bool     `json:"background,omitempty"`
	Access     []string `json:"access,omitempty" jsonschema:"only after a denial: hosts, paths to read, write:PATH"`
}

// form has the tool's schema, and checks arguments against it.
var form = sync.OnceValue(func() tool.Tool {
	return tool.New(toolName, "Search skills, read one's manual, and only then run its commands. Read new-skill before you create or edit one.",
		func(arguments) tool.Effect { return tool.Effect{} }, nil).As(tool.OnDemand)
})

// Offer gives a turn the tool, and names the skills.
func (l *Library) Offer(turn guard.Turn) conversation.Offer {
	v, t := view{l, turn.Agent, turn.Audience, turn.Dir}, form()
	t.Prepare = func(args string) (tool.Action, error) {
		var in arguments
		if _, err := form().Prepare(args); err != nil {
			return tool.Action{}, err
		} else if err := json.Unmarshal([]byte(args), &in); err != nil {
			return tool.Action{}, err
		}
		return v.prepare(turn, in)
	}
	return conversation.Offer{Tools: []tool.Tool{t}, Prompt: v.prompt()}
}

func (v view) prepare(turn guard.Turn, in arguments) (tool.Action, error) {
	in.Action = strings.ToLower(in.Action)
	effect := tool.Effect{Kind: tool.Read, Summary: clip(in.Action+" "+cmp.Or(in.Name, in.Text)+" "+in.File, 100)}
	switch in.Action {
	case "search", "list":
		return tool.Action{Effect: effect, Run: func(context.Context, tool.Env) (tool.Result, error) { return v.find(cmp.Or(in.Text, in.Name)), nil }}, nil
	case "create", "edit", "remove":
		if !turn.Person.Role.AtLeast(people.Admin) {
			return tool.Action{}, errors.New("only the owner or an admin can have skills created, edited or removed")
		}
		effect.Kind, effect.Lasting = tool.Write, true
		return tool.Action{Effect: effect, Run: func(ctx context.Context, env tool.Env) (tool.Result, error) {
			if in.Action != "remove" {
				return v.write(ctx, env, turn.Person, in)
			}
			done, err := v.takeBack(turn.Person, in.Action, in.Name, func(s Skill, change func() error) error { return v.undoably(ctx, env, s.dir(), ".", change) })
			return tool.Result{Text: done, Confirm: done}, err
		}}, nil
	case "read", "run":
	default:
		return tool.Action{}, errors.New("the action must be search, read, run, create, edit or remove")
	}
	s, err := v.get(in.Name)
	if err != nil {
		return tool.Action{}, err
	} else if in.Action == "run" {
		return v.run(turn.Conversation, s, in.script)
	}
	if in.File = s.relative(in.File); s.Scope == inProject && (in.File == "" || filepath.IsLocal(in.File)) { // so that the rules for the workspace's files hold
		effect.Paths = []string{filepath.Join(s.dir(), cmp.Or(in.File, filepath.Base(s.Path)))}
	}
	return tool.Action{Effect: effect, Run: func(ctx context.Context, env tool.Env) (tool.Result, error) {
		if s.entry.UserOnly {
			// The step of a read is not on disk yet, and only the user's message can have shown it.
			if shown, err := v.shownBefore(ctx, env, s, math.MaxInt32); !shown {
				return tool.Result{}, cmp.Or(err, fmt.Errorf("only the user can start this skill, by sending /%s", s.command()))
			}
		}
		text, err := s.text(in.File)
		if in.File == "" {
			text, err = v.manual(s, in.Text)
		}
		return tool.Result{Text: cmp.Or(page(text, in.Offset, env.Room), "[empty]"), Untrusted: s.untrusted()}, err
	}}, nil
}

// relative returns a file's name within the skill, which is empty for the manual.
func (s Skill) relative(file string) string {
	for _, prefix := range []string{"{baseDir}/", filepath.ToSlash(s.dir()) + "/", "./"} {
		file = strings.TrimPrefix(filepath.ToSlash(file), prefix)
	}
	if isManual(file) {
		return ""
	}
	return file
}

// find, like the prompt, only names a project's skills until they are trusted.
func (v view) find(query string) tool.Result {
	all := slices.DeleteFunc(v.all(), func(s Skill) bool { return s.entry.UserOnly })
	text := fmt.Sprintf("The best of %d skills. Read one before you use it.", len(all))
	found := v.search(all, query, 12)
	for _, s := range found {
		if text += "\n" + s.Name; s.Tier != inProject {
			text += ": " + clip(s.Description, 300)
		}
	}
	if len(found) == 0 {
		text = NoMatch + " Try other words, English ones too, or do without."
	}
	return tool.Result{Text: text}
}

// run is a call of the shell tool, with the skill's folder and its secrets added to what the guard allowed.
func (v view) run(conversation string, s Skill, in script) (tool.Action, error) {
	if slices.ContainsFunc(in.Access, func(want string) bool { return strings.HasPrefix(strings.TrimSpace(want), "$") }) {
		return tool.Action{}, fmt.Errorf("a skill gets only the secrets that the user grants it, with `chela skill grant %s SECRET`", s.Name)
	} else if strings.TrimSpace(in.Command) == "" {
		return tool.Action{}, errors.New("run needs a command")
	}
	unread := fmt.Errorf(NotRead+` with {"action":"read","name":%q}, and run its commands in a later step.`, s.Name)
	// No one should be asked to approve a command that will then be refused.
	if shown, err := v.shownBefore(context.Background(), tool.Env{Conversation: conversation}, s, math.MaxInt32); !shown {
		return tool.Action{}, cmp.Or(err, unread)
	}
	in.Command = v.locate(s, in.Command)
	args, _ := json.Marshal(in) // plain values
	action, err := v.Shell.Prepare(string(args))
	effect := action.Effect
	effect.Summary = "run " + s.Name + ": " + effect.Summary
	return tool.Action{Effect: effect, Run: func(ctx context.Context, env tool.Env) (tool.Result, error) {
		if shown, err := v.shown(ctx, env, s); !shown {
			return tool.Result{}, cmp.Or(err, unread)
		}
		held, err := v.secrets(s)
		if err != nil {
			return tool.Result{}, err
		}
		for _, e := range held {
			env.Access.Variables = append(slices.Clip(env.Access.Variables), e.Name+"="+e.Value)
		}
		if s.Scope != bundled {
			env.Access.Read = append(slices.Clip(env.Access.Read), s.dir())
			env.Access.Variables = append(slices.Clip(env.Access.Variables), "SKILL_DIR="+s.dir(), "PYTHONDONTWRITEBYTECODE=1")
		}
		result, err := action.Run(ctx, env)
		if result.Untrusted = cmp.Or(result.Untrusted, s.untrusted()); result.Failed {
			for _, why := range v.check(&s) {
				result.Text += "\n[skill: " + why + "]"
			}
		}
		return result, err
	}}, err
}

// write creates a skill or changes one file of it. An edit of a bundled skill makes a copy that takes its name.
func (v view) write(ctx context.Context, env tool.Env, by people.Person, in arguments) (tool.Result, error) {
	v.changing.Lock()
	defer v.changing.Unlock()
	dir, manual, old := filepath.Join(v.own(), slug(in.Name)), "SKILL.md", folder{}
	s, err := v.get(in.Name)
	switch {
	case in.Action == "create" && (err == nil || textfile.Exists(dir)):
		err = errors.New("that name is empty or taken: edit the skill, or choose another")
	case in.Action == "create":
		in.File, in.Old, err = "", "", nil
	case err != nil:
	case s.Scope == bundled:
		data, _ := bundle.ReadFile(s.Path)
		dir, old[manual] = filepath.Join(v.own(), s.entry.Name), file{data: data}
		if in.File = s.relative(in.File); textfile.Exists(dir) {
			err = errors.New("edit its copy, " + s.entry.Name)
		}
	default:
		if err = v.keeps(s); err == nil {
			dir, manual, in.File = s.dir(), filepath.Base(s.Path), s.relative(in.File)
			old, err = load(dir, ".")
		}
	}
	if err != nil {
		return tool.Result{}, err
	}
	name, text := filepath.ToSlash(filepath.Clean(cmp.Or(in.File, manual))), in.Text
	if was := decode(old[name].data); in.Old != "" && strings.Count(was, in.Old) != 1 {
		return tool.Result{}, fmt.Errorf("old must occur once in %s, and occurs %d times", name, strings.Count(was, in.Old))
	} else if in.Old != "" {
		text = strings.Replace(was, in.Old, in.Text, 1)
	}
	c := parse(filepath.Join(dir, manual), []byte(text))
	switch {
	case !filepath.IsLocal(name) || strings.Contains("/"+name, "/.") || name != manual && isManual(filepath.Base(name)) || tool.IsSecretFile(name):
		err = errors.New("file must be a plain path inside the skill, such as scripts/fetch.py")
	case strings.TrimSpace(text) == "" || len(text) >= maxManual || strings.Contains(in.Text, secret.Mark):
		err = errors.New("text must be neither empty nor over 1 MiB, and must not hold " + secret.Mark)
	case name == manual && in.Action == "create" && (len(c.Problems) > 0 || c.Name != slug(in.Name)):
		err = fmt.Errorf("text must start with valid front matter: ---, name: %s, description: \"what it does and when to use it\", ---", slug(in.Name))
	case name == manual && len(c.Problems) > len(parse(filepath.Join(dir, manual), old[manual].data).Problems):
		err = fmt.Errorf("nothing was saved, as then %s. Without old, text replaces the whole file", c.Problems[0])
	}
	if err != nil {
		return tool.Result{}, err
	}
	changed := folder{name: {data: []byte(text), runs: old[name].runs || strings.HasPrefix(text, "#!")}}
	if concerns := changed.vet(); critical(concerns) {
		return tool.Result{}, fmt.Errorf("nothing was saved, as the scan found: %s", concerns[0])
	}
	now := maps.Clone(old)
	maps.Copy(now, changed)
	note := fmt.Sprintf(" /%s uses it, and /skills remove %[1]s takes it back.", slug(in.Name))
	err = v.undoably(ctx, env, dir, name, func() error {
		kept, err := v.put(dir, old, now, name)
		note = cmp.Or(kept, note)
		return err
	})
	if err != nil {
		return tool.Result{}, err
	}
	done := fmt.Sprintf("Saved %s of the skill %s.%s", name, clip(in.Name, 70), note)
	return tool.Result{Text: done, Confirm: done, Diff: old.diff(now)}, v.record(by.ID, v.agent, in.Action+" "+dir)
}

// undoably changes a file in a skill's folder, or with "." all of it, so that undoing the turn takes that back.
func (l *Library) undoably(ctx context.Context, env tool.Env, dir, file string, change func() error) error {
	if l.Undoable == nil {
		return change()
	} else if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	action, _ := l.Undoable(tool.Tool{Prepare: func(string) (tool.Action, error) { // which does not fail
		return tool.Action{Effect: tool.Effect{Kind: tool.Write, Paths: []string{filepath.Join(filepath.Base(dir), file)}},
			Run: func(context.Context, tool.Env) (tool.Result, error) { return tool.Result{}, change() }}, nil
	}}).Prepare("")
	env.Dir, env.Scratch = textfile.Resolve(filepath.Dir(dir)), false
	_, err := action.Run(ctx, env)
	return err
}

// takeBack removes or reverts a skill for someone in a chat. around makes the change.
func (v view) takeBack(by people.Person, action, name string, around func(Skill, func() error) error) (string, error) {
	v.changing.Lock()
	defer v.changing.Unlock()
	defer v.forget()
	s, err := v.get(name)
	if err != nil {
		return "", err
	} else if err = v.keeps(s); err != nil {
		return "", err
	} else if !by.Role.AtLeast(people.Admin) || s.Scope != inAgent && by.ID != people.OwnerID {
		return "", conversation.Refuse("Only an admin can do that, and only the owner for a skill that everyone has.")
	} else if err = around(s, func() error { return errand{view: v, action: action}.change(s, &Upshot{}) }); err != nil {
		return "", err
	}
	done := map[string]string{"remove": "Removed the skill %s. A copy is kept in skill-history.", "revert": "The skill %s is as it was before its last change."}[action]
	return fmt.Sprintf(done, clip(s.Name, 70)), v.record(by.ID, v.agent, action+" "+s.dir())
}
