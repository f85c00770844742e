package schedule

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"chela/internal/store"
	"chela/internal/tool"
)

const maxNotes = 4000

type scheduleArgs struct {
	When   string `json:"when,omitempty" jsonschema:"in the user's words, or cron"`
	Say    string `json:"say,omitempty" jsonschema:"reminder text"`
	Nag    string `json:"nag,omitempty" jsonschema:"repeat until done, e.g. 10m"`
	Ask    string `json:"ask,omitempty" jsonschema:"or a task for you, complete in itself"`
	Watch  string `json:"watch,omitempty" jsonschema:"only if this URL, file or $ command changed; or an .ics"`
	On     string `json:"on,omitempty" jsonschema:"instead of when: message, task.created, task.moved"`
	Match  string `json:"match,omitempty" jsonschema:"regexp"`
	Zone   string `json:"zone,omitempty"`
	Action string `json:"action,omitempty" jsonschema:"add, list, history, change, pause, resume, snooze, done, run, delete"`
	ID     string `json:"id,omitempty"`
}

func (in scheduleArgs) verb() string {
	verb := strings.ToLower(cmp.Or(in.Action, "add"))
	return cmp.Or(map[string]string{"create": "add", "set": "add", "remind": "add", "reminder": "add", "schedule": "add", "update": "change", "edit": "change", "remove": "delete", "cancel": "delete"}[verb], verb)
}

func (in scheduleArgs) effect() tool.Effect {
	verb := in.verb()
	effect := tool.Effect{Kind: tool.Write, Summary: strings.Join(strings.Fields(verb+" "+in.ID+" "+in.When), " ")}
	if verb == "list" || verb == "history" {
		effect.Kind = tool.Read
	}
	// A fixed text for this very chat can do no more than an answer could.
	var spec Spec
	spec.amend(in.spec())
	effect.Lasting = (verb == "add" || verb == "change") && in.Ask+in.Watch != "" || verb == "change" && spec.Say == ""
	return effect
}

func (in scheduleArgs) spec() Spec {
	spec := Spec{When: in.When, Zone: in.Zone, Say: in.Say, Nag: strings.TrimPrefix(in.Nag, "every "), Ask: in.Ask, On: in.On, Match: in.Match}
	path, _, _ := strings.Cut(strings.ToLower(in.Watch), "?")
	if command, ok := strings.CutPrefix(in.Watch, "$"); ok {
		spec.Command = command
	} else if strings.HasSuffix(path, ".ics") || strings.HasPrefix(path, "webcal:") {
		spec.Calendar = in.Watch
	} else {
		spec.Watch = in.Watch
	}
	return spec
}

type reportArgs struct {
	Silent bool   `json:"silent,omitempty" jsonschema:"there is nothing worth telling, so your answer is not sent"`
	Notes  string `json:"notes,omitempty" jsonschema:"for your next run; they replace the old ones"`
	Done   bool   `json:"done,omitempty" jsonschema:"the job's purpose is met, so it need not run again"`
}

// Tools returns schedule, and report for a job's own turn.
func (s *Scheduler) Tools() []tool.Tool {
	// Reporting twice is the same as once, and changes nothing but the job's own record.
	report := tool.New("report", "Say how this run of the job ends, before you answer.", func(reportArgs) tool.Effect { return tool.Effect{Kind: tool.Read} }, s.report)
	report.ForJobs = true
	return []tool.Tool{tool.New("schedule", `Set reminders, recurring jobs and watches, as {"when":"in 2 hours","say":"Call Mum"}.`, scheduleArgs.effect, s.schedule), report.As(tool.Core)}
}

func (s *Scheduler) schedule(ctx context.Context, env tool.Env, in scheduleArgs) (result tool.Result, err error) {
	var by Actor
	if by.Caller, err = s.Runner.Caller(ctx, env.Conversation); err != nil {
		return result, err
	}
	var j Job
	switch verb := in.verb(); {
	case verb == "list":
		result.Text, result.Untrusted, err = s.listing(ctx, by.Owner)
		return result, err
	case verb == "history":
		result.Text, result.Untrusted, err = s.record(ctx, by, in.ID)
		return result, err
	case by.Job != "":
		return result, errors.New("a job cannot make or change jobs; to end this one, report with done")
	case verb == "add":
		j, err = s.Add(ctx, by, in.spec())
	case verb == "change":
		j, err = s.Change(ctx, by, in.ID, in.spec())
	default:
		j, err = s.Act(ctx, by, verb, in.ID, in.When)
	}
	if outside, ok := errors.AsType[untrustedError](err); ok {
		return tool.Result{Text: err.Error(), Failed: true, Untrusted: outside.source}, nil
	} else if err != nil {
		return result, err
	}
	result.Confirm = s.Report(ctx, in.verb(), j)
	result.Text = result.Confirm + " The user is shown this."
	return result, nil
}

func (s *Scheduler) report(ctx context.Context, env tool.Env, in reportArgs) (tool.Result, error) {
	caller, err := s.Runner.Caller(ctx, env.Conversation)
	if err != nil || len(in.Notes) > maxNotes {
		return tool.Result{}, cmp.Or(err, fmt.Errorf("notes can have %d bytes at most", maxNotes))
	}
	_, err = s.update(caller.Job, func(tx *store.Tx, j *Job) error {
		if j.Paused = j.Paused || in.Done; in.Notes != "" {
			j.Notes, j.NotesExposed = s.Runner.Guard.LastRedactor().Redact(in.Notes), caller.Exposed
		}
		_, err := tx.Exec(`UPDATE runs SET silent = $2 WHERE turn = $1 AND turn <> ''`, env.Conversation, map[bool]int{true: 1}[in.Silent && !in.Done])
		return err
	})
	return tool.Result{Text: "Noted. Now answer."}, err
}
