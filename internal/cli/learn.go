package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"chela/internal/client"
	"chela/internal/learn"
	"chela/internal/server"
	"chela/internal/tui"
)

func learnCommands() []*cobra.Command { return []*cobra.Command{learnCommand(), evalCommand()} }

// learning is the flags of `chela learn`.
type learning struct {
	who    server.Holder
	asJSON bool
}

func (l *learning) query() string {
	return "?agent=" + url.QueryEscape(l.who.Agent) + "&owner=" + url.QueryEscape(l.who.Owner)
}

func (l *learning) print(value any, text string, err error) error {
	if err == nil && l.asJSON {
		return printJSON(value)
	} else if err == nil {
		_, err = fmt.Println(tui.Printable(text))
	}
	return err
}

func learnCommand() *cobra.Command {
	l := &learning{}
	cmd := holderFlags(&cobra.Command{Use: "learn", Short: "Review what the agent has learned, and what it proposes", Args: cobra.NoArgs, RunE: connected(l.list)}, &l.who)
	cmd.PersistentFlags().BoolVar(&l.asJSON, "json", false, "print JSON")
	add := func(use, short string, run func(context.Context, *client.Client, []string) error) {
		cmd.AddCommand(holderFlags(&cobra.Command{Use: use, Short: short, Args: cobra.ExactArgs(strings.Count(use, " ")), RunE: connected(run)}, &l.who))
	}
	add("list", "List lessons and proposals, the latest first", l.list)
	for _, c := range [][2]string{{"show ID", "Show a proposal's diff, evidence and trial, or a lesson"}, {"approve ID[@VERSION]", "Apply a proposal, or let a lesson be used"},
		{"reject ID", "Turn down a proposal, or drop a lesson"}, {"rollback ID", "Take back a proposal that was applied"}} {
		add(c[0], c[1], func(ctx context.Context, api *client.Client, args []string) error {
			return l.decide(ctx, api, strings.Fields(c[0])[0], args[0])
		})
	}
	add("now", "Look at the new evidence without waiting for idle time", func(ctx context.Context, api *client.Client, _ []string) error {
		r, err := client.Do[learn.PassReport](ctx, api, http.MethodPost, "/api/learning/pass"+l.query(), nil)
		return l.print(r, r.String(), err)
	})
	add("standing", "Show the agent's score, level and results by tool", func(ctx context.Context, api *client.Client, _ []string) error {
		s, err := client.Do[learn.AgentStanding](ctx, api, http.MethodGet, "/api/learning/standing"+l.query(), nil)
		return l.print(s, s.Markdown(), err)
	})
	add("export", "Print turns with their rewards as JSON Lines", func(ctx context.Context, api *client.Client, _ []string) error {
		for after := int64(0); ; {
			page, err := client.Do[learn.TrajectoryPage](ctx, api, http.MethodGet, fmt.Sprint("/api/learning/trajectories", l.query(), "&after=", after), nil)
			for _, t := range page.Trajectories {
				err = errors.Join(err, printJSON(t))
			}
			if after = page.Next; err != nil || after == 0 {
				return err
			}
		}
	})
	return cmd
}

func (l *learning) all(ctx context.Context, api *client.Client) ([]learn.Learned, error) {
	return client.Do[[]learn.Learned](ctx, api, http.MethodGet, "/api/learning"+l.query(), nil)
}

func (l *learning) list(ctx context.Context, api *client.Client, _ []string) error {
	all, err := l.all(ctx, api)
	if err != nil {
		return err
	}
	return printList(all, l.asJSON, "Nothing has been learned yet. Lessons come from mended failures, your corrections and /reflect.", "ID WHEN KIND STATE WHAT",
		func(item learn.Learned) []string {
			return []string{item.ID, minute(item.At), item.Kind, item.State, item.Text}
		})
}

func (l *learning) decide(ctx context.Context, api *client.Client, verb, arg string) error {
	id, version, _ := strings.Cut(arg, "@")
	all, err := l.all(ctx, api)
	if err != nil {
		return err
	} else if i := slices.IndexFunc(all, func(item learn.Learned) bool { return item.Lesson && item.ID == id }); i >= 0 && verb == "show" {
		return l.print(all[i], fmt.Sprintf("%s, %s, confidence %.2f, since %s\n%s", all[i].Kind, all[i].State, all[i].Confidence, minute(all[i].At), all[i].Text), nil)
	} else if i >= 0 {
		verb = strings.Replace(verb, "rollback", "reject", 1)
		entry, err := client.Do[any](ctx, api, http.MethodPost, "/api/facts/"+url.PathEscape(id)+"/"+verb+l.query(), nil)
		return l.print(entry, map[string]string{"approve": "Approved: ", "reject": "Rejected: "}[verb]+all[i].Text, err)
	}
	path := "/api/learning/proposals/" + url.PathEscape(id)
	p, err := client.Do[learn.Proposal](ctx, api, http.MethodGet, path, nil)
	if err != nil || verb == "show" {
		return l.print(p, describeProposal(p), err)
	} else if verb == "approve" && version == "" && p.State == learn.Ready {
		if !attended() {
			return fmt.Errorf("an approval names the version that you have read: `chela learn show %s` prints it with the diff", p.ID)
		}
		fmt.Fprintln(os.Stderr, tui.Printable(describeProposal(p)))
		if answer, err := new(prompter).ask(ctx, "Apply it? (yes or no)", "no"); err != nil || !strings.HasPrefix(strings.ToLower(answer), "y") {
			return err
		}
		version = p.Version
	}
	p, err = client.Do[learn.Proposal](ctx, api, http.MethodPost, path+"/"+verb+"?version="+url.QueryEscape(version), nil)
	return l.print(p, map[string]string{"approve": "Applied. It is watched, and `chela learn rollback " + id + "` takes it back.", "reject": "Rejected.", "rollback": "Rolled back."}[verb], err)
}

func describeProposal(p learn.Proposal) string {
	text := strings.TrimSpace(fmt.Sprintf("%s: %s (%s)\n%s %s", p.Kind, p.Title, p.State, p.Why, p.Note)) + "\n"
	for _, c := range p.Changes {
		if text += "\n" + c.Diff; c.Shared {
			text += "Every agent and person has this skill.\n"
		}
	}
	text += "\n"
	for _, e := range p.Evidence {
		text += fmt.Sprintf("Evidence: %s, outcome %.0f (%s): %s\n", minute(e.At), 100*e.Outcome, strings.Join(e.Signals, ", "), e.Request)
	}
	for _, r := range p.Replays {
		text += fmt.Sprintf("Replay: score %.0f → %.0f, steps %d → %d\n", 100*r.Without.Score, 100*r.With.Score, r.Without.Steps, r.With.Steps)
	}
	for _, c := range p.Checks {
		text += strings.TrimSuffix(fmt.Sprintf("Check: %s %s: %s", c.Name, map[bool]string{true: "passed", false: "FAILED"}[c.Passed], c.Detail), ": ") + "\n"
	}
	if p.After.Turns > 0 {
		text += fmt.Sprintf("Watch: outcome %.0f → %.0f, turns: %d\n", 100*p.Before.Mean, 100*p.After.Mean, p.After.Turns)
	}
	if p.State == learn.Ready {
		text += fmt.Sprintf("\nTo apply it: chela learn approve %s@%s", p.ID, p.Version)
	}
	return strings.TrimSpace(text)
}
