package conversation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/dustin/go-humanize"

	"chela/internal/cost"
	"chela/internal/llm"
	"chela/internal/people"
)

// Command is a slash command. It works in every door, and skips the mailbox.
type Command struct {
	Name, Help string
	run        func(invocation) int64
}

// Commands lists the slash commands.
func Commands() []Command {
	return []Command{
		{"help", "List the commands", invocation.help},
		{"new", "Start afresh, with only what is in memory", invocation.reset},
		{"status", "Show the model, the workspace and what is running", invocation.status},
		{"model", "List the models, or switch with /model NAME", invocation.model},
		{"usage", "Show the tokens used, cache hits and cost", invocation.usage},
		{"compact", "Summarise the older part of the conversation; add what to keep", invocation.compactNow},
		{"retry", "Ask for the last answer again", invocation.retry},
		{"stop", "End the turn and its commands now", invocation.stop},
		{"undo", "Restore the files that the last turn changed", invocation.undo},
		{"plan", "Only read, and answer with a plan: /plan TEXT", invocation.plan},
		{"go", "Carry out the plan", invocation.carryOut},
		{"jobs", "List jobs; or pause, resume, run, snooze or delete one", handled("jobs")},
		{"subscribe", "Get what Chela brings up by itself in this chat; or add a trigger", handled("subscribe")},
		{"unsubscribe", "End that, or one trigger", handled("unsubscribe")},
		{"memory", "Show or search what is remembered; or add, forget, pin or approve", handled("memory")},
		{"wiki", "Search the wiki; or ask, read, ingest, write, layer or lint", handled("wiki")},
		{"skills", "List or search the skills, or remove or revert one; /NAME uses one", handled("skills")},
		{"mcp", "List the MCP servers, and their prompts as commands", handled("mcp")},
		{"tasks", "Show the task board", handled("tasks")},
		{"goals", "List the goals; or start, stop or show one", handled("goals")},
		{"karma", "Show the agent's standing, and how its actions kept the contract", handled("karma")},
		{"reflect", "Have the agent draw lessons from this conversation", handled("reflect")},
		{"link", "Join this account to yours on another app", handled("link")},
		{"continue", "List your conversations, or go on with one here", handled("continue")},
		{"dir", "Show the workspace, or work in a folder: /dir PATH, /dir off", invocation.dir},
		{"mode", "Show the mode, or set read-only, ask, workspace or full", invocation.mode},
		{"approvals", "List the requests that wait for approval", invocation.approvals},
		{"approve", "Allow a request; add conversation or always to make it last", func(v invocation) int64 { return v.decide(true) }},
		{"deny", "Refuse a request", func(v invocation) int64 { return v.decide(false) }},
	}
}

// invocation is one use of a command. Each returns the number of the event that settles it.
type invocation struct {
	*change
	runner *Runner
	ctx    context.Context
	in     Input
	arg    string
}

// command returns what the input does to a conversation. Text such as "/etc/hosts is what?" is a message.
func (r *Runner) command(ctx context.Context, in Input) func(*change) int64 {
	message := func(c *change) int64 { return c.say(in, false, false) }
	name, arg, slash := in.slash()
	if !slash || in.expanded || len(in.Images) > 0 && (name != "plan" || arg == "") || strings.Contains(arg, "\n") && name != "plan" && name != "go" {
		return message
	}
	run := func(v invocation) int64 { return v.refuse("There is no command /%s. Send /help for the list.", name) }
	if i := builtIn(name); i >= 0 {
		run = Commands()[i].run
	} else if arg != "" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz") != "" {
		return message
	}
	return func(c *change) int64 {
		v := invocation{c, r, ctx, in, strings.TrimSpace(arg)}
		if err := r.admits(c.row.Agent, in); err != nil && name != "stop" {
			return v.refuse("%s", err)
		}
		return run(v)
	}
}

// slash splits an input that may be a command.
func (in Input) slash() (name, arg string, found bool) {
	line, found := strings.CutPrefix(strings.TrimSpace(in.Text), "/")
	if !found || in.History != nil || in.Errand.Job != "" || in.Spoken {
		return "", "", false
	}
	end := strings.IndexFunc(line+" ", unicode.IsSpace)
	return strings.ToLower(line[:end]), line[end:], true
}

func builtIn(name string) int {
	return slices.IndexFunc(Commands(), func(c Command) bool { return strings.EqualFold(c.Name, name) })
}

func (v invocation) tell(format string, args ...any) int64 {
	return v.add(Body{Notice: &Notice{Text: fmt.Sprintf(format, args...), To: v.in.Origin}})
}

func (v invocation) refuse(format string, args ...any) int64 {
	return v.add(Body{Notice: &Notice{Text: fmt.Sprintf(format, args...), Failed: true, To: v.in.Origin}})
}

func (v invocation) set(edit func(*Settings)) int64 {
	settings := v.settings
	edit(&settings)
	return v.add(Body{Settings: &settings})
}

func (v invocation) admin() bool { return v.in.From.Role.AtLeast(people.Admin) }

const stillBusy = "A turn is still running. Wait for it, or send /stop."

func (v invocation) help() int64 {
	var lines []string
	for _, c := range Commands() {
		lines = append(lines, "- /"+c.Name+" — "+c.Help)
	}
	return v.tell("%s\n\nA message sent while a turn runs steers it.", strings.Join(lines, "\n"))
}

func (v invocation) reset() int64 {
	switch {
	case v.room && !v.in.From.Role.AtLeast(people.Member):
		return v.refuse("Guests cannot clear a group's conversation.")
	case v.arg != "":
		return v.refuse("Send /new by itself, and then your message.")
	case v.busy():
		return v.refuse(stillBusy)
	}
	v.row.Base = v.set(func(s *Settings) { s.Reset, s.Planning = true, s.Planning && v.room }) - 1
	v.resets = true
	return v.tell("Started afresh.")
}

func (v invocation) describeModel(name string) string {
	model, err := v.runner.Models.Pick(v.ctx, llm.Need{Name: name})
	if err != nil {
		return "none (run `chela setup`)"
	}
	return "`" + model.ID() + "`"
}

func (v invocation) status() int64 {
	now := "idle"
	if v.turn != nil && v.turn.approval != nil {
		now = "waiting for /approve or /deny"
	} else if v.turn != nil {
		now = "working"
	}
	if n := len(v.mailbox); n > 0 {
		now += fmt.Sprintf(", %d waiting", n)
	}
	lines := []string{"Agent: " + v.row.Agent, "Model: " + v.describeModel(v.settings.Model), "Your role: " + string(v.in.From.Role)}
	if v.row.Owner == people.OwnerID {
		dir := cmp.Or(v.in.Dir, v.settings.Dir, v.runner.Agents.Workspace(v.row.Agent, v.row.Owner))
		sandbox := "none, so each command needs approval"
		if v.runner.Guard.Sandbox().Confined {
			sandbox = "on"
		}
		lines = append(lines, "Conversation: `"+v.row.Name+"`", "Workspace: `"+dir+"`", "Sandbox: "+sandbox)
	}
	mode := "Mode: " + string(v.currentMode())
	if v.settings.Planning {
		mode += ", planning"
	}
	if level, err := v.runner.Guard.Level(v.row.Agent); err == nil && v.admin() {
		mode += ", threat level " + string(level)
	}
	if lines = append(lines, mode); v.exposure.Source != "" {
		lines = append(lines, "Exposed to untrusted content: `"+strings.ReplaceAll(v.exposure.Source, "`", "")+"`")
	}
	lines = append(lines, fmt.Sprintf("Turns: %d, with about %s tokens of context", v.turns, humanize.Comma(int64(v.size()))), "Now: "+now)
	return v.tell("- %s", strings.Join(lines, "\n- "))
}

func (v invocation) model() int64 {
	names := v.runner.Models.Names()
	switch {
	case v.arg == "":
		text, usual := "", "default"
		if slices.Contains(names, "auto") {
			usual = "auto"
		}
		for _, name := range names {
			if text += "- " + name + ": " + v.describeModel(name); name == cmp.Or(v.settings.Model, usual) {
				text += " (in use)"
			}
			text += "\n"
		}
		return v.tell("%s\nSwitch with /model NAME. Add one with `chela setup --name NAME`.", text)
	case !v.admin():
		return v.refuse("Only an admin can switch the model.")
	case !slices.Contains(names, v.arg):
		return v.refuse("No model has that name. There are: %s.", strings.Join(names, ", "))
	}
	v.set(func(s *Settings) { s.Model = v.arg })
	return v.tell("The next turn uses %s.", v.describeModel(v.arg))
}

func (v invocation) usage() int64 {
	return v.tell("- Last turn: %s\n- This conversation: %s", cost.Describe(v.last.Used), cost.Describe(v.used))
}

// retry drops only the last answer. The tool steps before it stay in view, so no effect is repeated blindly.
func (v invocation) retry() int64 {
	switch {
	case v.busy():
		return v.refuse(stillBusy)
	case v.arg != "":
		return v.refuse("Send /retry by itself, or say what to change as a message.")
	case v.last.From != v.in.From.ID:
		return v.refuse("There is no turn of yours to retry.")
	}
	return v.say(v.in, true, v.last.Planned)
}

func (v invocation) stop() int64 {
	mine := v.turn != nil && v.turn.first.From.ID == v.in.From.ID
	if v.room && !mine && !v.admin() {
		return v.refuse("You can stop only your own turns here.")
	}
	id, seq, only := v.row.ID, v.halt(), map[bool]string{true: v.in.From.ID}[v.room && !v.admin()]
	v.after = func() (int64, error) {
		if v.runner.Stopped(id); v.runner.StopPlans != nil {
			v.runner.StopPlans(id, only)
		}
		return seq, nil
	}
	return seq
}

func (v invocation) halt() int64 {
	if v.turn == nil {
		return v.tell("No turn is running. Any background commands were ended.")
	}
	v.add(Body{Stop: &Stop{By: v.in.From.ID}})
	if v.turn.first.Origin != v.in.Origin || len(v.turn.messages) == 0 {
		return v.tell("Stopped.")
	}
	return v.turn.messages[0] // the turn's End says so
}
