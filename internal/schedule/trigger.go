package schedule

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"chela/internal/conversation"
	"chela/internal/cost"
	"chela/internal/journal"
	"chela/internal/llm"
	"chela/internal/markdown"
	"chela/internal/people"
	"chela/internal/store"
	"chela/internal/textfile"
)

// preset is a trigger: a job that Chela knows how to write, and the cheap look that comes before it.
type preset struct {
	Spec
	look func(*Scheduler, context.Context, *Job, *finding) error
	// usual ones call no model, and come with /subscribe. private ones tell of the whole installation.
	usual, private bool
}

var presets = map[string]preset{
	"brief": {Spec: Spec{Name: "morning brief", When: "daily at 7:30", Ask: "Write my morning brief in a few numbered lines, the most important first. " +
		"Use what follows, and whatever you know that I want in it."}, look: (*Scheduler).lookAtDay},
	"digest": {Spec: Spec{Name: "evening digest", When: "daily at 20:00"}, look: (*Scheduler).lookAtRuns, usual: true},
	"usage":  {Spec: Spec{Name: "weekly usage", When: "every Monday at 9:00"}, look: (*Scheduler).lookAtUsage, usual: true, private: true},
	"health": {Spec: Spec{Name: "system health", When: "every 15 minutes", Cooldown: "1h"}, look: (*Scheduler).lookAtHealth, usual: true, private: true},
	"checkin": {Spec: Spec{Name: "check-in", On: onIdle, When: "3 days", Say: "It has been a while. Is there anything that I can take on?"},
		look: (*Scheduler).lookAtTasks},
	"heartbeat": {Spec: Spec{Name: "heartbeat", When: "every 30 minutes", Budget: "100000 tokens", Ask: "Go through my checklist below. " +
		"Unless something needs my attention now, and you have not told me of it before, report with silent."}, look: (*Scheduler).lookAtChecklist, private: true},
}

func triggerNames() string { return strings.Join(slices.Sorted(maps.Keys(presets)), ", ") }

func triggerID(name, owner string) string {
	if owner == people.OwnerID {
		return name
	}
	return name + "-" + owner
}

// usePreset fills in what a job leaves out.
func (j *Job) usePreset() error {
	p, known := presets[j.Trigger]
	switch {
	case j.Trigger == "":
		if j.On == "" && j.Calendar != "" {
			j.When = cmp.Or(j.When, "every 15 minutes")
		} else if j.On == "" && j.hasSource() {
			j.When = cmp.Or(j.When, "every 30 minutes")
		}
		return nil
	case !known:
		return invalid("%.40q is no trigger; the triggers are %s", j.Trigger, triggerNames())
	case people.IsRoom(j.Owner) || p.private && j.Owner != people.OwnerID:
		return invalid("that trigger is not for this conversation's audience")
	}
	own := j.Spec
	j.Spec = p.Spec
	if j.amend(own); !j.runsTurn() {
		j.Budget = ""
	}
	return nil
}

// lookAtDay gathers what the brief is about: today's events and reminders, and the open tasks.
func (s *Scheduler) lookAtDay(ctx context.Context, j *Job, f *finding) error {
	now := s.now()
	end := time.Date(now.Year(), now.Month(), now.Day()+1, 0, 0, 0, 0, time.Local)
	jobs, err := s.List(ctx, j.Owner)
	lines := []string{"Today is " + now.Format("Monday 2 January") + "."}
	for _, other := range jobs {
		if other.Calendar != "" && !other.Paused {
			var a agenda
			seen, _ := store.One(ctx, s.db, store.Value[[]byte], `SELECT seen FROM jobs WHERE id = $1`, other.ID)
			_ = json.Unmarshal(seen, &a) // a calendar that cannot be read says so itself
			for _, e := range a.Events {
				if e.Start.Before(end) && !e.End.Before(now) {
					lines, f.untrusted = append(lines, "Event: "+describe(e, time.Local, now)), "a calendar"
				}
			}
		} else if !other.hasSource() && other.On == "" && !other.Paused && !other.Next.IsZero() && other.Next.Before(end) && len(lines) < 50 {
			lines, f.untrusted = append(lines, "Reminder: "+other.Next.Local().Format("15:04 ")+other.Name), cmp.Or(f.untrusted, other.Exposed)
		}
	}
	err = errors.Join(err, s.lookAtTasks(ctx, j, f))
	f.text = strings.Join(append(lines, f.text), "\n")
	return err
}

func (s *Scheduler) lookAtTasks(ctx context.Context, j *Job, f *finding) error {
	text, untrusted, err := s.Tasks(ctx, j.Owner)
	f.text, f.untrusted = text, cmp.Or(f.untrusted, untrusted)
	return err
}

// lookAtRuns sums up the turns that jobs ran, and what failed, since the last digest.
func (s *Scheduler) lookAtRuns(ctx context.Context, j *Job, f *finding) error {
	since := cmp.Or(j.Last, j.Created)
	runs, err := store.All(ctx, s.db, scanRun, selectRuns+`WHERE at >= $1 AND job IN (SELECT id FROM jobs WHERE owner = $2) AND job <> $3
		AND (turn <> '' AND job <> $4 OR problem <> '') ORDER BY job, at`, since.UnixMilli(), j.Owner, j.ID, triggerID("brief", j.Owner))
	for len(runs) > 0 && err == nil {
		n := cmp.Or(slices.IndexFunc(runs, func(r Run) bool { return r.Job != runs[0].Job })+1, len(runs)+1) - 1
		last, failed := runs[n-1], len(slices.DeleteFunc(slices.Clone(runs[:n]), func(r Run) bool { return r.Problem == "" }))
		line := fmt.Sprintf("%s: %d %s", last.Job, n, map[bool]string{true: "run", false: "runs"}[n == 1])
		if failed > 0 {
			line += fmt.Sprintf(", %d failed or skipped", failed)
		}
		if said := cmp.Or(last.Problem, last.Text); said != "" {
			line += ". Last: " + strings.Join(strings.Fields(fmt.Sprintf("%.160s", said)), " ")
		}
		f.text, f.untrusted, runs = cmp.Or(f.text, "**What I did by myself**\n")+"\n- "+markdown.Escape(line), cmp.Or(f.untrusted, last.untrusted), runs[n:]
	}
	return err
}

func (s *Scheduler) lookAtUsage(ctx context.Context, _ *Job, f *finding) error {
	totals, err := s.Ledger.Totals(ctx, "model", s.now().AddDate(0, 0, -7))
	var sum llm.Usage
	for _, t := range totals {
		f.text, sum = f.text+"\n- "+markdown.Escape(t.Name+": "+cost.Describe(t.Usage)), sum.Plus(t.Usage)
	}
	if f.text != "" {
		f.text = "**The last week's usage:** " + cost.Price(sum) + "\n" + f.text
	}
	return err
}

// lookAtHealth speaks of a trouble when it begins, and once more when all are over. Figures change, so they do not count.
func (s *Scheduler) lookAtHealth(ctx context.Context, _ *Job, f *finding) error {
	var kinds, lines []string
	for _, trouble := range s.Troubles(ctx) {
		kind := strings.Map(func(r rune) rune { return map[bool]rune{true: -1, false: r}[r >= '0' && r <= '9' || r == '\n'] }, trouble)
		if kinds = append(kinds, kind); !slices.Contains(strings.Split(f.seen, "\n"), kind) {
			lines = append(lines, markdown.Escape(trouble))
		}
	}
	if f.text = strings.Join(lines, "\n\n"); len(kinds) == 0 && f.seen != "" {
		f.text = "All is well again."
	}
	f.seen = store.Text(strings.Join(kinds, "\n"))
	return nil
}

// abandoned is how long its owner can be away before the heartbeat rests.
const abandoned = 14 * 24 * time.Hour

// lookAtChecklist wakes the model only for a checklist with items, outside quiet hours, for an owner who is still around.
func (s *Scheduler) lookAtChecklist(ctx context.Context, j *Job, f *finding) error {
	now := s.now()
	data, err := os.ReadFile(filepath.Join(s.Runner.Agents.Folder(j.Agent), "HEARTBEAT.md"))
	if errors.Is(err, fs.ErrNotExist) || j.unasked() && s.Settings().quietUntil(now).After(now) {
		return nil
	} else if err != nil {
		return err
	}
	heard, err := journal.WroteSince(ctx, s.db, j.Owner, now.Add(-abandoned))
	text := textfile.Decode(data[:min(len(data), maxText)])
	for line := range strings.Lines(text) {
		if line = strings.Trim(line, " \t\r\n-*[]"); line != "" && line[0] != '#' && (heard || now.Sub(j.Created) < abandoned) {
			f.text = text
		}
	}
	return err
}

// skill returns the manual of a job's skill, as instructions for its turn.
func (s *Scheduler) skill(j *Job) (text, untrusted string, err error) {
	if j.Skill == "" {
		return "", "", nil
	}
	return s.Manual(conversation.Caller{Key: journal.Key{Agent: j.Agent, Owner: j.Owner}, Settings: conversation.Settings{Dir: j.Dir}}, j.Skill)
}
