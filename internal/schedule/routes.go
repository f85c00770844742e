package schedule

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/guard"
	"chela/internal/server"
	"chela/internal/when"
)

// AddRequest is a new job of the caller's.
type AddRequest struct {
	Spec
	Dir    string `json:"dir,omitempty" doc:"An absolute path: the workspace of its turns and its watch"`
	Paused bool   `json:"paused,omitempty" doc:"It does not run until it is resumed"`
}

// JobReport is a job as it is stored after a change, and that in words.
type JobReport struct {
	Job  Job    `json:"job"`
	Text string `json:"text"`
}

// NextRuns is what a schedule would do.
type NextRuns struct {
	Zone string      `json:"zone"`
	Runs []time.Time `json:"runs" doc:"The next five at most"`
}

// JobPath names a job by its ID, a start of that, or its name.
type JobPath struct {
	ID string `path:"id"`
}

func caller(ctx context.Context) Actor {
	a := TheOwner()
	a.From, a.Owner, a.InPerson = server.By(ctx), server.By(ctx).ID, server.Owns(ctx)
	return a
}

// Routes adds jobs to the API.
func (s *Scheduler) Routes(api huma.API) {
	report := func(ctx context.Context, verb string, j Job, err error) (JobReport, error) {
		if err != nil {
			return JobReport{}, err
		}
		return JobReport{j, s.Report(ctx, verb, j)}, s.note(server.By(ctx).ID, verb, j)
	}
	server.Route(api, http.MethodGet, "/api/jobs", "list-jobs", "List the caller's jobs, or for the owner everyone's, the next to run first",
		func(ctx context.Context, _ *struct{}) ([]Job, error) {
			return s.List(ctx, map[bool]string{false: server.By(ctx).ID}[server.Owns(ctx)])
		})
	server.Route(api, http.MethodGet, "/api/times", "preview-schedule", "Say when a schedule would run, without making a job",
		func(_ context.Context, in *struct {
			When string `query:"when" required:"true" maxLength:"1000"`
			Zone string `query:"zone"`
		}) (NextRuns, error) {
			now := s.now()
			schedule, err := when.Parse(in.When, in.Zone, now)
			if err != nil {
				return NextRuns{}, invalid("%s", err)
			}
			out := NextRuns{Zone: schedule.Zone}
			for at := schedule.Next(now); !at.IsZero() && len(out.Runs) < 5; at = schedule.Next(at) {
				out.Runs = append(out.Runs, at)
			}
			return out, nil
		})
	server.Route(api, http.MethodPost, "/api/jobs", "add-job", "Add a reminder, a job, a watch, a trigger or a rule",
		func(ctx context.Context, in *struct{ Body AddRequest }) (_ JobReport, err error) {
			by := caller(ctx)
			if err := server.MayUse(ctx, in.Body.Agent); err != nil {
				return JobReport{}, err
			} else if !by.InPerson {
				if by.Agent = cmp.Or(in.Body.Agent, by.Agent); in.Body.Dir != "" {
					return JobReport{}, huma.Error403Forbidden("Only the owner can give a job a folder.")
				}
			}
			if by.Paused = in.Body.Paused; in.Body.Dir != "" {
				if by.Settings.Dir, err = s.Runner.Agents.CheckDir(in.Body.Dir); err != nil {
					return JobReport{}, huma.Error400BadRequest(err.Error())
				}
			}
			j, err := s.Add(ctx, by, in.Body.Spec)
			return report(ctx, "add", j, err)
		})
	server.Route(api, http.MethodGet, "/api/jobs/{id}", "get-job", "Get a job",
		func(ctx context.Context, in *JobPath) (Job, error) {
			return s.find(ctx, caller(ctx), in.ID)
		})
	server.Route(api, http.MethodPatch, "/api/jobs/{id}", "change-job", "Change a job",
		func(ctx context.Context, in *struct {
			JobPath
			Body Spec
		}) (JobReport, error) {
			if in.Body.Agent != "" {
				if err := server.MayUse(ctx, in.Body.Agent); err != nil {
					return JobReport{}, err
				}
			}
			j, err := s.Change(ctx, caller(ctx), in.ID, in.Body)
			return report(ctx, "change", j, err)
		})
	server.Route(api, http.MethodDelete, "/api/jobs/{id}", "delete-job", "Delete a job and its history",
		func(ctx context.Context, in *JobPath) (JobReport, error) {
			j, err := s.Act(ctx, caller(ctx), "delete", in.ID, "")
			return report(ctx, "delete", j, err)
		})
	server.Route(api, http.MethodPost, "/api/jobs/{id}/{verb}", "act-on-job", "Pause, resume, run or snooze a job, or mark a reminder done",
		func(ctx context.Context, in *struct {
			JobPath
			Verb  string `path:"verb" enum:"pause,resume,run,snooze,done"`
			Until string `query:"until" doc:"For snooze: a span or a time; the default is ten minutes"`
		}) (JobReport, error) {
			j, err := s.Act(ctx, caller(ctx), in.Verb, in.ID, in.Until)
			return report(ctx, in.Verb, j, err)
		})
	server.Route(api, http.MethodGet, "/api/jobs/{id}/runs", "list-runs", "List a job's runs, the latest first",
		func(ctx context.Context, in *struct {
			JobPath
			Limit int `query:"limit" default:"20" minimum:"1" maximum:"1000"`
		}) ([]Run, error) {
			j, err := s.find(ctx, caller(ctx), in.ID)
			if err != nil {
				return nil, err
			}
			return s.History(ctx, j.ID, in.Limit)
		})
}

// note adds a change that no conversation records to the audit trail.
func (s *Scheduler) note(by, verb string, j Job) error {
	return s.Runner.Record(guard.Action{Kind: "job", Agent: j.Agent, By: by, Detail: verb + " " + j.ID})
}
