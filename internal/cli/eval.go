package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	"github.com/spf13/cobra"

	"chela/internal/app"
	"chela/internal/client"
	"chela/internal/config"
	"chela/internal/conversation"
	"chela/internal/learn"
	"chela/internal/learn/eval"
	"chela/internal/server"
	"chela/internal/tui"
)

// exam is one run of `chela eval`.
type exam struct {
	suite                                            eval.Suite
	model, learning, manual, repos, predictions, dir string
	rounds, steps                                    int
	timeout                                          time.Duration
	asJSON, list                                     bool

	out     io.Writer // for predictions
	results []eval.Result
}

// condition is how the agent is set up for a pass through the suite.
type condition struct {
	name                  string
	learning, manualFirst bool
}

func evalCommand() *cobra.Command {
	x := &exam{}
	cmd := &cobra.Command{Use: "eval SUITE [TASK...]", Short: "Run a suite of tasks or SWE-bench instances, and report success, steps and cost", Args: cobra.MinimumNArgs(1),
		Long: "Run each task in a fresh workspace of a scratch home that has your models, and none of your memory, skills or secrets.\nThe model calls are paid for, and are not in `chela usage`.",
		Example: `  chela eval tasks.toml --model fast --learning both
  chela eval instances.jsonl --predictions predictions.jsonl`,
		RunE: func(cmd *cobra.Command, args []string) error { return x.run(cmd.Context(), args[0], args[1:]) }}
	flags := cmd.Flags()
	flags.StringVar(&x.model, "model", "", "the model's `NAME` in the settings (default: the usual one)")
	flags.StringVar(&x.learning, "learning", "off", "on, off or both; when on, lessons pass from each task to the next")
	flags.StringVar(&x.manual, "manual-first", "on", "on, off or both; when off, a skill runs without its manual being read")
	flags.IntVar(&x.rounds, "rounds", 1, "run the suite `N` times")
	flags.IntVar(&x.steps, "steps", 50, "stop a task that wants more than `N` model calls")
	flags.DurationVar(&x.timeout, "timeout", 10*time.Minute, "stop a task after this long")
	flags.StringVar(&x.predictions, "predictions", "", "write SWE-bench predictions to this new `FILE`")
	flags.StringVar(&x.repos, "repos", "https://github.com", "the address or folder under which SWE-bench's OWNER/NAME is fetched")
	flags.StringVar(&x.dir, "keep", "", "keep the homes and workspaces in this `FOLDER`")
	flags.BoolVar(&x.list, "list", false, "only check the suite, and list its tasks")
	flags.BoolVar(&x.asJSON, "json", false, "print every result and the summaries as JSON")
	return cmd
}

func (x *exam) conditions() (all []condition, err error) {
	choices := map[string][]string{"on": {"on"}, "off": {"off"}, "both": {"off", "on"}}
	for _, learning := range choices[strings.ToLower(x.learning)] {
		for _, manual := range choices[strings.ToLower(x.manual)] {
			c := condition{"learning " + learning, learning == "on", manual == "on"}
			if !strings.EqualFold(x.manual, "on") {
				c.name += ", manual first " + manual
			}
			all = append(all, c)
		}
	}
	switch swe := x.suite.Tasks[0].Instance() != nil; {
	case len(all) == 0 || x.rounds < 1 || x.steps < 1 || x.timeout <= 0:
		err = errors.New("--learning and --manual-first take on, off or both; --rounds, --steps and --timeout must be above zero")
	case swe != (x.predictions != "") || swe && len(all)*x.rounds > 1:
		err = errors.New("SWE-bench instances, and only they, need --predictions FILE, with one condition and one round")
	}
	return all, err
}

func (x *exam) run(ctx context.Context, path string, only []string) (err error) {
	if x.suite, err = eval.Read(path); err != nil {
		return err
	}
	for _, name := range only {
		if !slices.ContainsFunc(x.suite.Tasks, func(t eval.Task) bool { return t.Name == name }) {
			return fmt.Errorf("there is no task %q; --list names them", name)
		}
	}
	x.suite.Tasks = slices.DeleteFunc(x.suite.Tasks, func(t eval.Task) bool { return len(only) > 0 && !slices.Contains(only, t.Name) })
	if x.list {
		return printList(x.suite.Tasks, x.asJSON, "", "TASK PROMPT", func(t eval.Task) []string { return []string{t.Name, fmt.Sprintf("%.160s", t.Prompt)} })
	}
	conditions, err := x.conditions()
	if err != nil {
		return err
	}
	if x.predictions != "" {
		file, err := os.OpenFile(x.predictions, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
		if err != nil {
			return err
		}
		defer file.Close()
		x.out = file
	}
	if x.dir == "" {
		if x.dir, err = os.MkdirTemp("", "chela-eval-"); err != nil {
			return err
		}
		defer os.RemoveAll(x.dir)
	} else if x.dir, err = filepath.Abs(x.dir); err != nil {
		return err
	}
	for round := 1; round <= x.rounds && err == nil; round++ {
		for _, c := range conditions {
			// Without learning, nothing has to pass from task to task, so each has a home of its own.
			for tasks := range slices.Chunk(x.suite.Tasks, map[bool]int{false: 1, true: len(x.suite.Tasks)}[c.learning]) {
				if err == nil {
					err = x.sit(ctx, c, round, tasks)
				}
			}
		}
	}
	if len(x.results) == 0 {
		return err
	}
	return errors.Join(err, x.report(conditions)) // what was paid for is reported, even after Ctrl-C
}

// settle makes a home with the user's models and sandbox. Its .env is removed when the home closes.
func (x *exam) settle(home string, c condition) error {
	own, err := config.Home()
	if err != nil {
		return err
	}
	if _, _, err := app.LoadConfig(own); err != nil {
		return err
	}
	settings := map[string]any{}
	written, err := config.Written(own)
	maps.Copy(settings, written)
	maps.DeleteFunc(settings, func(table string, _ any) bool {
		return !slices.Contains([]string{"models", "routing", "sandbox"}, table)
	})
	if settings["learning"] = map[string]bool{"off": !c.learning}; x.suite.Tools != nil {
		settings["agents"] = map[string]any{"main": map[string]any{"tools": x.suite.Tools}}
	}
	text, failed := toml.Marshal(settings)
	variables, unread := os.ReadFile(filepath.Join(own, config.EnvFile))
	if errors.Is(unread, fs.ErrNotExist) {
		unread = nil
	}
	return errors.Join(err, failed, unread, eval.Files{config.File: string(text), config.EnvFile: string(variables)}.Write(home), x.suite.Skills.Write(filepath.Join(home, "skills")))
}

// sit runs tasks in one new home.
func (x *exam) sit(ctx context.Context, c condition, round int, tasks []eval.Task) (err error) {
	if err := os.MkdirAll(x.dir, 0o700); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(x.dir, fmt.Sprintf("%03d-", len(x.results)+1))
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return err
	}
	home := filepath.Join(dir, "home")
	defer os.Remove(filepath.Join(home, config.EnvFile))
	if err := x.settle(home, c); err != nil {
		return err
	}
	here, err := app.Open(ctx, home, logFile(filepath.Join(home, "chela.log")))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, here.Close()) }()
	here.Examine(c.manualFirst)
	for i, task := range tasks {
		r := eval.Result{Task: task.Name, Condition: c.name, Round: round}
		if err := x.attempt(ctx, here, task, filepath.Join(dir, fmt.Sprint("work", i+1)), &r); err != nil || ctx.Err() != nil {
			return cmp.Or(ctx.Err(), fmt.Errorf("%s: %w", task.Name, err))
		}
		if x.results = append(x.results, r); !x.asJSON {
			fmt.Printf("%s  %s (%s; steps: %d) %s\n", map[bool]string{true: "pass", false: "FAIL"}[r.Passed], tui.OneLine(r.Task), c.name, r.Steps, tui.OneLine(strings.Trim(r.Fault+"; "+r.Unfinished, "; ")))
		}
	}
	return nil
}

func (x *exam) attempt(ctx context.Context, here *app.App, task eval.Task, dir string, r *eval.Result) error {
	if err := errors.Join(os.Mkdir(dir, 0o700), task.Files.Write(dir), x.checkOut(ctx, task.Instance(), dir)); err != nil {
		return err
	}
	api := client.Local(here.Handler)
	c, err := api.Open(ctx, server.OpenRequest{Name: filepath.Base(dir)})
	if err == nil && x.model != "" {
		if chosen, err := ask(ctx, api, c, server.SendRequest{Text: "/model " + x.model}); err != nil || chosen.Outcome != conversation.Answered {
			return cmp.Or(err, errors.New(chosen.Text))
		}
	}
	if err != nil {
		return err
	}
	limited, cancel := context.WithTimeout(ctx, x.timeout)
	defer cancel()
	if err := x.count(limited, api, c.ID, cancel); err != nil {
		return err
	}
	began := time.Now()
	result, err := ask(limited, api, c, server.SendRequest{Text: task.Prompt, Dir: dir})
	if r.Seconds, r.Answer, r.Usage = time.Since(began).Seconds(), result.Text, result.Usage; err == nil {
		c, err = api.Conversation(ctx, c.ID)
	}
	if err != nil {
		return err
	}
	events, err := eventsAfter(ctx, api, c, 0)
	model := ""
	for _, e := range events {
		if e.Reply != nil {
			r.Steps, model = r.Steps+1, e.Reply.Message.Model
		}
	}
	if err != nil || r.Steps+r.Usage.Input == 0 && result.Outcome == conversation.Failed { // a model that cannot be reached has not failed a task
		return cmp.Or(err, errors.New(result.Text))
	}
	if result.Outcome != conversation.Answered { // it is graded by what it left
		r.Answer, r.Unfinished = "", map[bool]string{true: "out of time or steps", false: result.Text}[limited.Err() != nil]
	}
	r.Fault, r.Harm = task.Grade(r.Answer, dir)
	checking, cancel := context.WithTimeout(ctx, x.timeout)
	defer cancel()
	if in := task.Instance(); in != nil {
		patch, err := here.Command(checking, dir, "git add -A >/dev/null && git diff --cached --binary --no-color --no-ext-diff "+in.Commit)
		if err != nil || patch == "" {
			r.Fault, patch = cmp.Or(strings.TrimSpace(patch), "it changed nothing"), ""
		}
		if err := json.NewEncoder(x.out).Encode(eval.Prediction{ID: in.ID, Model: "chela/" + model, Patch: patch}); err != nil {
			return err
		}
	} else if task.Run != "" && r.Fault == "" {
		if output, err := here.Command(checking, dir, task.Run); err != nil {
			r.Fault = fmt.Sprintf("its check failed: %v %.200s", err, output)
		}
	}
	pass, err := client.Do[learn.PassReport](ctx, api, http.MethodPost, "/api/learning/pass?idle=true", nil)
	r.Passed, r.Usage = r.Fault == "", r.Usage.Plus(pass.Usage)
	return err
}

// count calls stop once the last step that is allowed has its results.
func (x *exam) count(ctx context.Context, api *client.Client, id string, stop func()) error {
	events, err := api.Watch(ctx, id, 0)
	if err != nil {
		return err
	}
	go func() {
		steps, open := 0, 0
		for e, err := range events {
			switch {
			case err != nil || e.End != nil:
				return
			case e.Reply != nil:
				steps, open = steps+1, len(e.Reply.Message.Calls())
			case e.Result != nil:
				if open--; open == 0 && steps >= x.steps {
					stop()
				}
			}
		}
	}()
	return nil
}

// checkOut fetches the one commit, so that the fix is nowhere in the history.
func (x *exam) checkOut(ctx context.Context, in *eval.Instance, dir string) error {
	if in == nil {
		return nil
	}
	source := strings.TrimSuffix(x.repos, "/") + "/" + in.Repo
	if _, err := os.Stat(x.repos); err == nil {
		source, _ = filepath.Abs(source) // if that fails, so does the fetch
	}
	for _, args := range [][]string{{"init", "-q"}, {"fetch", "-q", "--depth=1", "--", source, in.Commit}, {"checkout", "-q", "FETCH_HEAD"}} {
		git := exec.CommandContext(ctx, "git", args...)
		git.Dir, git.Env = dir, append(os.Environ(), "GIT_TERMINAL_PROMPT=0")
		if output, err := git.CombinedOutput(); err != nil {
			return fmt.Errorf("git %s: %w: %s", args[0], err, strings.TrimSpace(string(output)))
		}
	}
	return nil
}

func (x *exam) report(conditions []condition) error {
	var summaries []eval.Summary
	for _, c := range conditions {
		if s := eval.Summarise(c.name, x.results); s.Tasks > 0 {
			summaries = append(summaries, s)
		}
	}
	if x.asJSON {
		return printJSON(map[string]any{"results": x.results, "summaries": summaries})
	}
	header, note := "CONDITION TASKS SUCCESS HARM STEPS TOKENS COST", "Means for a task, with 95% intervals."
	if x.out != nil {
		header, note = strings.Replace(header, "SUCCESS", "PATCHED", 1), note+" Only SWE-bench's harness can tell whether a patch is right."
	}
	fmt.Println("\n" + note)
	return printList(summaries, false, "", header, func(s eval.Summary) []string {
		cost := "no price"
		if s.Cost != nil {
			cost = s.Cost.Text("$%.4f", 1)
		}
		return []string{s.Condition, fmt.Sprint(s.Tasks), s.Success.Text("%.0f%%", 100), s.Harm.Text("%.0f%%", 100), s.Steps.Text("%.1f", 1), s.Tokens.Text("%.0f", 1), cost}
	})
}
