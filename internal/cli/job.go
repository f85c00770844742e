package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"chela/internal/client"
	"chela/internal/schedule"
	"chela/internal/tui"
)

func jobCommand() *cobra.Command {
	cmd := listCommand("job", "Reminders, recurring jobs, watches and rules", "/api/jobs", "There are no jobs. See `chela job add --help`.", "ID STATE WHEN NAME",
		func(j schedule.Job) []string { return []string{j.ID, j.State(), j.Timing(), j.Name} })
	cmd.Aliases = []string{"jobs"}
	cmd.AddCommand(jobEditCommand(true), jobEditCommand(false), jobHistoryCommand(), previewCommand())
	for verb, short := range map[string]string{"pause": "Stop a job for now", "resume": "Let a paused job go on", "run": "Run a job now", "done": "End a reminder's nagging", "delete": "Delete a job and its history"} {
		cmd.AddCommand(&cobra.Command{Use: verb + " ID", Short: short, Args: cobra.ExactArgs(1),
			RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
				if verb == "delete" {
					return reportJob(ctx, api, http.MethodDelete, jobPath(args[0]), nil, false)
				}
				return reportJob(ctx, api, http.MethodPost, jobPath(args[0])+"/"+verb, nil, false)
			})})
	}
	cmd.AddCommand(&cobra.Command{Use: "snooze ID [SPAN|TIME]", Short: "Put off a job's next run, by ten minutes unless you say", Args: cobra.MinimumNArgs(1),
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			return reportJob(ctx, api, http.MethodPost, jobPath(args[0])+"/snooze?until="+url.QueryEscape(strings.Join(args[1:], " ")), nil, false)
		})})
	return cmd
}

func jobPath(id string) string { return "/api/jobs/" + url.PathEscape(id) }

func reportJob(ctx context.Context, api *client.Client, method, path string, body any, asJSON bool) error {
	report, err := client.Do[schedule.JobReport](ctx, api, method, path, body)
	if err != nil {
		return err
	} else if asJSON {
		return printJSON(report.Job)
	}
	_, err = fmt.Println(tui.Printable(report.Text))
	return err
}

func jobEditCommand(add bool) *cobra.Command {
	var in schedule.AddRequest
	var urgent, asJSON bool
	cmd := &cobra.Command{Use: "change ID", Short: `Change a job; "none" empties a setting`, Args: cobra.ExactArgs(1)}
	flags := cmd.Flags()
	if add {
		cmd.Use, cmd.Short, cmd.Args = "add [WHEN [TEXT]]", "Add a reminder, a job, a watch or a rule", cobra.ArbitraryArgs
		cmd.Example = `  chela job add "in 20 minutes" "Take the bread out"
  chela job add "weekdays at 7:30" --ask "Summarise the news on fusion power"
  chela job add "every 10 minutes" --watch https://example.org/tickets --match "on sale"
  chela job add --calendar ~/work.ics --lead 10m
  chela job add --on task.created --match urgent --ask "Make a start on this task"`
		flags.StringVar(&in.Dir, "dir", "", "work in the folder at `PATH`, not in the agent's own")
		flags.StringVar(&in.Trigger, "trigger", "", "brief, digest, usage, health, checkin or heartbeat")
	}
	for _, f := range []struct {
		into       *string
		name, help string
	}{
		{&in.Name, "name", "what to call it"}, {&in.When, "when", "a time, an interval, cron or a phrase"}, {&in.Zone, "tz", "the time `ZONE`, such as Europe/Berlin"},
		{&in.On, "on", "the `EVENT` that sets it off: message, idle, webhook, task.created or task.moved"},
		{&in.Match, "match", "a regular expression for the event, or for the lines of a watch"},
		{&in.Watch, "watch", "act only when this page, feed, file or folder changes"}, {&in.Command, "command", "act only when this command's output changes"},
		{&in.Calendar, "calendar", "announce the events of this .ics file or address"}, {&in.Lead, "lead", "how long before an event (default: its alarms, or 15m)"},
		{&in.Say, "say", "send this `TEXT`, with no model call"}, {&in.Ask, "ask", "ask the agent this, and send its answer"}, {&in.Skill, "skill", "have the agent follow this skill"},
		{&in.Nag, "nag", "repeat the text this often, until you say done"}, {&in.Agent, "agent", "the agent that runs the turn"}, {&in.Model, "model", "a model's name or a tier"},
		{&in.Budget, "budget", `for one run, such as '$0.50' or "50000 tokens"`}, {&in.Cooldown, "cooldown", "the least time between two of its messages"},
	} {
		flags.StringVar(f.into, f.name, "", f.help)
	}
	flags.BoolVar(&urgent, "urgent", false, "speak in quiet hours too")
	flags.BoolVar(&asJSON, "json", false, "print the stored job as JSON")
	cmd.RunE = connected(func(ctx context.Context, api *client.Client, args []string) (err error) {
		if flags.Changed("urgent") {
			in.Urgent = &urgent
		}
		for _, path := range []*string{&in.Dir, &in.Watch, &in.Calendar} { // a daemon runs elsewhere
			if _, absent := os.Stat(*path); absent == nil {
				*path, err = filepath.Abs(*path)
			}
		}
		if err != nil {
			return err
		} else if !add {
			return reportJob(ctx, api, http.MethodPatch, jobPath(args[0]), in.Spec, asJSON)
		} else if args = append(args, "", ""); len(args) > 4 || args[0] != "" && in.When != "" || args[1] != "" && in.Say != "" {
			return errors.New("give the time and the text once each, in quotes: chela job add \"in 20 minutes\" \"Take the bread out\"")
		}
		in.When, in.Say = cmp.Or(in.When, args[0]), cmp.Or(in.Say, args[1])
		return reportJob(ctx, api, http.MethodPost, "/api/jobs", in, asJSON)
	})
	return cmd
}

func jobHistoryCommand() *cobra.Command {
	var asJSON bool
	var limit int
	cmd := &cobra.Command{Use: "history ID", Aliases: []string{"show"}, Short: "Show a job, whether it ran, and whether its words arrived", Args: cobra.ExactArgs(1),
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			j, err := client.Do[schedule.Job](ctx, api, http.MethodGet, jobPath(args[0]), nil)
			if err != nil {
				return err
			}
			runs, err := client.Do[[]schedule.Run](ctx, api, http.MethodGet, fmt.Sprint(jobPath(j.ID), "/runs?limit=", limit), nil)
			if err != nil {
				return err
			} else if !asJSON {
				fmt.Print(tui.Printable(j.Details()), "\n\n")
			}
			return printList(runs, asJSON, "It has not run.", "TIME RAN DELIVERY TURN TEXT", func(r schedule.Run) []string {
				return []string{r.At.Local().Format("2006-01-02 15:04:05"), fmt.Sprintf("%.60s", r.Ran()), cmp.Or(r.Delivery, "-"), cmp.Or(r.Turn, "-"), fmt.Sprintf("%.60s", r.Text)}
			})
		})}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the runs as JSON")
	cmd.Flags().IntVarP(&limit, "limit", "n", 20, "show this many runs")
	return cmd
}
