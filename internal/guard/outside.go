package guard

import (
	"context"
	"slices"
	"strings"
	"time"

	"chela/internal/tool"
)

const outsideTime, outsideOutput = 2 * time.Minute, 1 << 20

// outsider stands in a command's scope where the workspace otherwise does.
const outsider = "outside: "

// outsiders returns the commands that this turn's audience may have run outside the sandbox: those that each of its agents lists.
func (g *Gate) outsiders() []string {
	return slices.DeleteFunc(slices.Clone(g.policy.Outside), func(command string) bool {
		return slices.ContainsFunc(g.bounds, func(b bound) bool { return b.folder != "" && !slices.Contains(b.Outside, command) })
	})
}

// leaves reports whether a call is one of those commands, and if so weighs it. What then runs is the owner's text, never the model's.
func (w *weighing) leaves() (bool, error) {
	listed := w.outsiders()
	i := slices.IndexFunc(listed, func(own string) bool { return parseCommand(own).canonical == w.command.canonical })
	switch {
	case i < 0 || w.Name != "shell" || w.Effect.Inside:
		return false, nil
	case w.mode == ReadOnly:
		return true, w.onlyReading()
	case !MayApprove(w.Person.Role):
		return true, refusal{why: "only an admin can run a command outside the sandbox"}
	}
	w.needs = append(w.needs, need{scope(commandScope, outsider+listed[i]), High, "it runs outside the sandbox, with the owner's rights", true})
	w.access.Outside = func(ctx context.Context) tool.Result {
		output, err := runOwn(ctx, listed[i], w.Folder, nil, outsideTime, outsideOutput)
		if err != nil {
			output += "\n[" + err.Error() + "]"
		} else if output == "" {
			output = "[exit code 0]"
		}
		return tool.Result{Text: strings.TrimSpace(output), Failed: err != nil, Log: true}
	}
	return true, nil
}
