package learn

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"chela/internal/guard"
	"chela/internal/llm"
	"chela/internal/memory"
	"chela/internal/memory/facts"
	"chela/internal/skill"
	"chela/internal/tool"
)

// repairLife is how long a repair lasts after it last worked: what is missing today may be installed tomorrow.
const repairLife = 30 * day

const (
	adviceMark = "\n[From Chela, not from the tool."
	reflection = " Before you try again, settle what failed, why, and what will differ. Do not repeat the call unchanged."
)

// errorKinds has, on each line, a kind and the words that show it. The first that fits counts.
const errorKinds = `invalid arguments|arguments are not valid
a missing program|command not found|: not found|is not recognized as|exit 127|exit code 127
a missing module|no module named|cannot find module|cannot find package|no required module
a locked-down environment|externally-managed-environment
an unknown option|unknown option|unrecognized option|invalid option|unknown flag|unrecognized argument|illegal option
a lack of permission|permission denied|operation not permitted|read-only file system
a missing repository|not a git repository
an address in use|address already in use
a network failure|could not resolve|connection refused|network is unreachable
a timeout|timed out
a wrong encoding|unicodedecodeerror|unicodeencodeerror|invalid byte sequence
a syntax error|syntax error|syntaxerror
a name that is taken|already exists|file exists
a folder in place of a file|is a directory
a missing file|no such file|does not exist`

// classify names an error in Chela's own words. For one of no known kind, mark tells it from others, and holds none of its text.
func classify(output string) (kind, mark string) {
	output = strings.ToLower(output[max(len(output)-2000, 0):])
	for line := range strings.SplitSeq(errorKinds, "\n") {
		if parts := strings.Split(line, "|"); holdsAny(output, parts[1:]...) {
			return parts[0], ""
		}
	}
	lines := filter(strings.Split(output, "\n"), func(line string) bool { return strings.TrimSpace(line) != "" && line[0] != '[' })
	if errs := filter(lines, func(line string) bool { return holdsAny(line, "error", "fatal") }); len(errs) > 0 {
		lines = errs
	}
	words := strings.Fields(strings.Join(lines[max(len(lines)-1, 0):], ""))
	return "an error", digest(filter(words, func(w string) bool {
		return !strings.ContainsFunc(strings.TrimRight(w, ":,."), func(r rune) bool { return !unicode.IsLetter(r) })
	})...)
}

// program is the first that a command line runs, past any cd and variables.
func program(command string) string {
	for part := range strings.SplitSeq(command, "&&") {
		if words := slices.DeleteFunc(strings.Fields(part), func(w string) bool { return strings.Contains(w, "=") }); len(words) > 0 && words[0] != "cd" {
			return fmt.Sprintf("%.30s", path.Base(words[0]))
		}
	}
	return "cd"
}

// looks reports whether a command plainly changes nothing.
func looks(command string) bool {
	return !strings.ContainsAny(command, ">;&`$\n") && !slices.ContainsFunc(strings.Split(command, "|"), func(part string) bool {
		return !slices.Contains(strings.Fields("ls cat head tail pwd which type echo grep wc stat file"), program(part))
	})
}

func (s *step) command() string { return argument(s.args, "command") }

// subject is the program that a step runs, or else its tool.
func (s *step) subject() string {
	if command := s.command(); command != "" {
		return program(command)
	}
	return s.tool
}

// cue is the same for the same kind of error from the same program or tool.
func (s *step) cue() string {
	kind, mark := classify(s.result.Text)
	return strings.TrimSpace(s.subject() + ": " + kind + " " + mark)
}

// mending returns the later step that did what a failed one was meant to, if there is one.
func mending(steps []*step, failed int) *step {
	f := steps[failed]
	if f.refused() || strings.HasPrefix(f.result.Text, skill.NotRead) { // how to get round a refusal is never a lesson
		return nil
	}
	was := strings.Fields(f.command())
	for _, s := range first(steps[failed+1:], 8) {
		now := strings.Fields(s.command())
		start, removed, added := difference(was, now)
		akin := len(was) > len(removed) && 2*len(removed) <= len(was) || len(was) == 1 && len(added) == 1 && strings.HasPrefix(added[0], was[0])
		// Another subcommand, a look around, a call for help and a hidden exit code all work, and mend nothing.
		other := start == 1 && len(removed) > 0 && !strings.ContainsAny(removed[0], "-./") || start == 0 && looks(s.command()) != looks(f.command()) ||
			slices.ContainsFunc(added, func(w string) bool {
				return slices.Contains(strings.Fields("help -h --help --version --dry-run | ||"), w) || strings.HasSuffix(w, ";")
			})
		if s.tool == f.tool && s.worked() && (len(was)+len(now) == 0 || akin && !other) {
			return s
		}
	}
	return nil
}

// difference strips what two commands have in common at both ends.
func difference(was, now []string) (start int, removed, added []string) {
	for start < min(len(was), len(now)) && was[start] == now[start] {
		start++
	}
	removed, added = was[start:], now[start:]
	for len(removed) > 0 && len(added) > 0 && removed[len(removed)-1] == added[len(added)-1] {
		removed, added = removed[:len(removed)-1], added[:len(added)-1]
	}
	return start, removed, added
}

// remedy says what the agent changed between a failure and its mending, and returns the words of its own that this quotes.
// It is empty if there is nothing to carry over, as when a path was mistyped or the code was mended.
func remedy(f, fix *step, between []*step) (text, quoted string) {
	if f.command() == "" {
		var was, now map[string]json.RawMessage
		if json.Unmarshal([]byte(f.args), &was) != nil || json.Unmarshal([]byte(fix.args), &now) != nil || slices.Equal(slices.Sorted(maps.Keys(was)), slices.Sorted(maps.Keys(now))) {
			return "", ""
		}
		quoted = strings.Join(slices.Sorted(maps.Keys(now)), ", ")
		return "give the arguments `" + quoted + "`", quoted
	}
	start, removed, added := difference(strings.Fields(f.command()), strings.Fields(fix.command()))
	old, quoted := strings.Join(removed, " "), strings.Join(added, " ")
	switch acts := filter(between, func(s *step) bool { return s.acts() && s.worked() }); {
	case len(removed)+len(added) == 0 && len(acts) == 1 && acts[0].command() != "":
		return "first run `" + acts[0].command() + "`", acts[0].command()
	case len(removed)+len(added) == 0, start > 0 && len(removed) > 0 && removed[0][0] != '-':
		return "", ""
	case len(removed) == 0:
		return "add `" + quoted + "`", quoted
	case len(added) == 0:
		return "leave out `" + old + "`", ""
	}
	return "use `" + quoted + "` in place of `" + old + "`", quoted
}

// repair learns from a turn's failures: what mended one becomes a lesson or strengthens it, and advice that did not help is weakened.
func (l *Learner) repair(ctx context.Context, scope memory.Scope, t Turn, steps []*step) error {
	known, err := l.Facts.Lessons(ctx, scope)
	source, done := "conversation:"+t.Conversation, map[string]bool{}
	for i, f := range steps {
		if !f.result.Failed || f.refused() || done[f.cue()] || len(done) == 5 {
			continue
		}
		fix := mending(steps, i)
		if fix == nil {
			for _, k := range known {
				if k.Sort == facts.Repair && t.clean() && strings.Contains(f.advice, k.Text) && i < len(steps)-1 { // advice that was never tried has not failed
					err = errors.Join(err, l.Facts.Teach(ctx, scope, k.ID, source, false, func(k *facts.Lesson) (bool, error) { return k.Text != "" && !k.Archived, nil }))
				}
			}
			continue
		}
		at := slices.Index(steps, fix)
		change, quoted := remedy(f, fix, steps[i+1:at])
		kind, _ := classify(f.result.Text)
		text := fmt.Sprintf("When `%s` failed with %s, it worked to %s.", f.subject(), kind, change)
		if change == "" || len(change) > 160 || holdsAny(change, "://", "\n") || unfit(text) != "" || destroys(quoted) {
			continue
		}
		id, evidence, untrusted := "r"+digest(f.cue(), change), "", t.Exposed
		if slices.ContainsFunc(known, func(k facts.Lesson) bool { return k.ID == id && k.Untrusted == "" }) {
			evidence = source
		} else if f.command() != "" {
			// What counts is what the agent had read when it first wrote the change.
			wrote, met := fix, sources{}
			if j := slices.IndexFunc(steps[i+1:at], func(s *step) bool { return s.command() == quoted }); j >= 0 {
				wrote = steps[i+1+j]
			}
			if unread := met.read(ctx, l.Runner, t.Conversation, wrote.seq); unread != nil {
				return errors.Join(err, unread)
			} else if some, all := met.borrowed(quoted); all && strings.Contains(quoted, " ") {
				continue
			} else if some {
				untrusted = cmp.Or(untrusted, toolOutput)
			}
		}
		done[f.cue()] = true
		err = errors.Join(err, l.Facts.Teach(ctx, scope, id, evidence, true, func(k *facts.Lesson) (bool, error) {
			if k.Archived || k.Written || k.Text != "" && untrusted != "" {
				return false, nil
			}
			k.Sort, k.Cue, k.Text, k.Bucket, k.Agent, k.Untrusted, k.Until = facts.Repair, f.cue(), text, "tool quirks", "", untrusted, l.now().Add(repairLife)
			note(k, t)
			return true, nil
		}))
	}
	return err
}

// note adds a turn to those that a lesson was drawn from.
func note(k *facts.Lesson, t Turn) {
	if k.Seen = append(k.Seen, t.name()); t.Type != "" {
		k.Types = distinct(append(k.Types, t.Type))
	}
}

// advise follows a failure with the repairs for its kind of error and, after a write or a command, with a call to think.
func (l *Learner) advise(ctx context.Context, turn guard.Turn, call llm.Block, failed tool.Result) string {
	if l.Settings().Off || strings.HasPrefix(failed.Text, "Denied") || strings.HasPrefix(failed.Text, "Skipped") || strings.HasPrefix(failed.Text, skill.NotRead) {
		return ""
	}
	s := &step{tool: call.Name, args: call.Args, result: failed}
	known, err := l.Facts.Lessons(ctx, memory.Scope{Agent: turn.Agent, Audience: turn.Audience})
	if err != nil {
		slog.Warn("no repair could be looked up", "error", err)
	}
	advice, cue := "", s.cue()
	for _, k := range first(filter(known, func(k facts.Lesson) bool { return k.Sort == facts.Repair && k.Cue == cue && usable(k) }), 2) {
		advice += " " + k.Text
	}
	if s.command() != "" || slices.Contains(writers(), call.Name) {
		advice = cmp.Or(advice, reflection)
	}
	if advice == "" {
		return ""
	}
	return adviceMark + advice + "]"
}

func usable(k facts.Lesson) bool { return k.Untrusted == "" && k.Strength >= facts.Faint }
