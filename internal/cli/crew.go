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
	"chela/internal/cost"
	"chela/internal/crew"
	"chela/internal/guard"
	"chela/internal/tui"
)

func crewCommands() []*cobra.Command { return []*cobra.Command{agentCommand(), goalCommand()} }

func agentCommand() *cobra.Command {
	cmd := listCommand("agent", "Create and look after your agents", "/api/agents", "", "NAME STATE MODEL REPORTS-TO ABOUT", func(a crew.Agent) []string {
		state := map[bool]string{true: "working", false: "idle"}[a.Busy > 0]
		return []string{a.Name, map[bool]string{true: "paused", false: state}[a.Paused], cmp.Or(a.Model, "default"), cmp.Or(a.ReportsTo, "-"), a.About}
	})
	cmd.Aliases = []string{"agents"}
	path := func(name string) string { return "/api/agents/" + url.PathEscape(name) }
	// one makes a command that prints the agent that a request returns.
	one := func(use, short, method string, body func(name string) (any, error)) *cobra.Command {
		return &cobra.Command{Use: use + " NAME", Short: short, Args: cobra.ExactArgs(1), RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			in, err := body(args[0])
			if err != nil {
				return err
			}
			a, err := client.Do[crew.Agent](ctx, api, method, map[bool]string{true: "/api/agents", false: path(args[0])}[use == "create"], in)
			if err != nil {
				return err
			} else if use != "show" {
				a.Persona, a.Procedures = "", ""
			}
			if fmt.Println(tui.Printable(a.String())); use == "create" {
				fmt.Println("\nTalk to it with `chela --agent " + a.Name + "`.")
			}
			return nil
		})}
	}
	var change crew.Change
	create := one("create", "Create an agent", http.MethodPost, func(name string) (any, error) { return crew.NewAgent{Name: name, Change: change}, nil })
	edit := one("edit", "Change an agent; an empty value removes a setting", http.MethodPatch, func(string) (any, error) {
		if change == (crew.Change{}) {
			return nil, errors.New("say what to change; see `chela agent edit --help`")
		}
		return change, nil
	})
	create.Flags().StringVarP(&change.Template, "template", "t", "", "start from this `NAME`; chela agent templates lists them")
	for _, c := range []*cobra.Command{create, edit} {
		flags := c.Flags()
		for name, to := range map[[2]string]**string{{"about", "`TEXT` that says what it is good at"}: &change.About, {"reports-to", "another agent's `NAME`"}: &change.ReportsTo,
			{"model", "a model's `NAME` or a tier"}: &change.Model, {"persona", "the `TEXT` of its SOUL.md"}: &change.Persona, {"procedures", "the `TEXT` of its PROCEDURES.md"}: &change.Procedures} {
			flags.Func(name[0], name[1], func(value string) error { *to = &value; return nil })
		}
		flags.Func("mode", "its `MODE`: read-only, ask, workspace or full", func(value string) error { change.Mode = new(guard.Mode(strings.ToLower(value))); return nil })
		flags.Func("tools", "a `LIST` of tools and toolsets, with commas; empty for all", func(value string) error {
			change.Tools = new(strings.Fields(strings.ReplaceAll(value, ",", " ")))
			return nil
		})
		for name, to := range map[string]**float64{"day": &change.DayUSD, "month": &change.MonthUSD} {
			flags.Func(name+"-usd", "its budget for a "+name+", in `DOLLARS`; 0 for none", func(value string) error {
				*to = new(0.0)
				_, err := fmt.Sscan(cmp.Or(strings.TrimPrefix(value, "$"), "0"), *to)
				return err
			})
		}
	}
	pause := func(paused bool) func(string) (any, error) {
		return func(string) (any, error) { return crew.Change{Paused: &paused}, nil }
	}
	cmd.AddCommand(create, edit, one("show", "Show an agent", http.MethodGet, func(string) (any, error) { return nil, nil }),
		one("pause", "Have an agent refuse messages", http.MethodPatch, pause(true)), one("resume", "Have it take them again", http.MethodPatch, pause(false)),
		listCommand("templates", "List what a new agent can start from", "/api/agent-templates", "", "NAME ABOUT", func(t crew.Template) []string { return []string{t.Name, t.About} }),
		&cobra.Command{Use: "remove NAME", Short: "Put an agent's folder and settings aside", Args: cobra.ExactArgs(1),
			RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
				removal, err := client.Do[crew.Removal](ctx, api, http.MethodDelete, path(args[0]), nil)
				if err == nil {
					_, err = fmt.Println(removal.Text)
				}
				return err
			})})
	return cmd
}

func goalCommand() *cobra.Command {
	var all, wait bool
	cmd := listingCommand("goal", "Goals that an agent pursues by itself", func() string { return "/api/plans" + map[bool]string{false: "?kind=goal"}[all] },
		"There are none. Set a goal with `chela goal start TEXT`.", "ID KIND STATE STARTED COST TITLE", func(p crew.Plan) []string {
			return []string{p.ID, string(p.Kind), string(p.State), minute(p.At), cost.Price(p.Usage), fmt.Sprintf("%.100s", p.Title)}
		})
	cmd.Aliases = []string{"goals"}
	for _, list := range []*cobra.Command{cmd, cmd.Commands()[0]} {
		list.Flags().BoolVar(&all, "all", false, "list delegations, workflows and forks too")
	}
	report := func(ctx context.Context, api *client.Client, id, action string) error {
		p, err := client.Do[crew.Detail](ctx, api, map[bool]string{true: http.MethodGet, false: http.MethodPost}[action == ""], "/api/plans/"+url.PathEscape(id)+action, nil)
		switch {
		case err != nil && ctx.Err() != nil:
			fmt.Fprintf(os.Stderr, "chela: the goal is still open; `chela goal wait %s` goes on, and `chela goal stop %[1]s` ends it\n", id)
			return errInterrupted
		case err != nil:
			return err
		case isTerminal(os.Stdout):
			printLines(tui.Markdown(p.Report, width(os.Stdout)))
		default:
			fmt.Println(tui.Printable(p.Report))
		}
		if action == "/wait" && p.State != crew.Done {
			return fmt.Errorf("the %s %s", p.Kind, p.State.InWords())
		}
		return nil
	}
	for _, verb := range [][3]string{{"show", "Show how a goal or other plan is doing", ""}, {"wait", "Wait for it to end; with no daemon, it runs here", "/wait"}, {"stop", "End it", "/stop"}} {
		cmd.AddCommand(&cobra.Command{Use: verb[0] + " ID", Short: verb[1], Args: cobra.ExactArgs(1),
			RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
				return report(ctx, api, args[0], verb[2])
			})})
	}
	var goal crew.NewGoal
	start := &cobra.Command{Use: "start TEXT", Short: "Set a goal. With no daemon, it runs here", Args: cobra.MinimumNArgs(1),
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) (err error) {
			if goal.Text = strings.Join(args, " "); goal.Dir != "" {
				if goal.Dir, err = filepath.Abs(goal.Dir); err != nil {
					return err
				}
			}
			p, err := client.Do[crew.Detail](ctx, api, http.MethodPost, "/api/goals", goal)
			if err != nil {
				return err
			}
			if fmt.Printf("Started the goal %s, with a budget of %s.\n", p.ID, crew.Limit(p.Budget)); wait || api.Daemon() == "" {
				return report(ctx, api, p.ID, "/wait")
			}
			_, err = fmt.Printf("`chela goal show %s` says how it is doing.\n", p.ID)
			return err
		})}
	start.Flags().StringVar(&goal.Agent, "agent", "", "the `NAME` of the agent that pursues it (default main)")
	start.Flags().StringVarP(&goal.Dir, "dir", "d", "", "work in the folder at `PATH`")
	start.Flags().Float64Var(&goal.MaxUSD, "usd", 0, "the most that it may spend, in `DOLLARS` (default: the budget of an unattended turn)")
	start.Flags().IntVar(&goal.MaxTokens, "tokens", 0, "the most tokens that it may use")
	start.Flags().BoolVar(&goal.Attended, "ask", false, "have requests wait for chela approve, instead of being denied")
	start.Flags().BoolVarP(&wait, "wait", "w", false, "wait for it to end, and exit with 1 unless it is done")
	cmd.AddCommand(start)
	return cmd
}
