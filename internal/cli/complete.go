package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"unicode"

	"github.com/spf13/cobra"

	"chela/internal/client"
	"chela/internal/config"
	"chela/internal/tui"
)

// addCompletions gives cmd and those under it the words that their first argument and their flags can take.
func addCompletions(cmd *cobra.Command) {
	for name, complete := range map[string]cobra.CompletionFunc{"agent": namesOf("agent"), "conversation": namesOf("conversation"), "person": namesOf("people"),
		"mode": cobra.FixedCompletions([]string{"read-only", "ask", "workspace", "full"}, cobra.ShellCompDirectiveNoFileComp),
		"dir":  cobra.FixedCompletions(nil, cobra.ShellCompDirectiveFilterDirs)} {
		_ = cmd.RegisterFlagCompletionFunc(name, complete) // it may have no such flag
	}
	var complete cobra.CompletionFunc
	switch first := strings.Trim(append(strings.Fields(cmd.Use), "")[1], "[]"); {
	case slices.Contains([]string{"create", "add"}, cmd.Name()): // the name is new
	case first == "AGENT", first == "CONVERSATION":
		complete = namesOf(strings.ToLower(first))
	case slices.Contains([]string{"NAME", "ID", "CODE", "NUMBER", "ID|--all"}, first):
		complete = namesOf(cmd.Parent().Name())
	}
	if complete != nil && cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
			if len(args) > 0 {
				return nil, cobra.ShellCompDirectiveDefault
			}
			return complete(cmd, args, typed)
		}
	}
	for _, sub := range cmd.Commands() {
		addCompletions(sub)
	}
}

// namesOf completes from the API's list of what a command manages.
func namesOf(kind string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) (names []string, _ cobra.ShellCompDirective) {
		list, known := map[string]struct{ path, name, about string }{
			"agent": {"/api/agents", "name", "about"}, "conversation": {"/api/conversations?limit=200", "name", "title"},
			"job": {"/api/jobs", "id", "name"}, "task": {"/api/tasks", "number", "title"}, "goal": {"/api/plans?kind=goal", "id", "title"},
			"skill": {"/api/skills", "name", "description"}, "mcp": {mcpServers, "name", "state"}, "channel": {"/api/channels", "name", "platform"},
			"people": {"/api/people", "id", "name"}, "grant": {"/api/grants", "id", "scope"}, "token": {"/api/tokens", "name", ""},
			"secret": {"/api/secrets", "name", ""}, "outbox": {"/api/outbox", "id", "text"}, "pair": {"/api/pairings", "code", "name"},
		}[kind]
		home, _ := config.Home()
		if _, err := os.Stat(home); !known || err != nil { // a Tab makes no home
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		_ = connected(func(ctx context.Context, api *client.Client, _ []string) error { // and has nowhere to complain
			items, err := client.Do[[]map[string]json.RawMessage](ctx, api, http.MethodGet, list.path, nil)
			for _, item := range items {
				name, about := string(item[list.name]), ""
				_, _ = json.Unmarshal(item[list.name], &name), json.Unmarshal(item[list.about], &about) // a number stays as it is
				if name != "" && strings.HasPrefix(name, typed) && !strings.ContainsFunc(name, unsafeInShell) {
					names = append(names, fmt.Sprintf("%s\t%.60s", name, tui.OneLine(about)))
				}
			}
			return err
		})(cmd, nil)
		return names, cobra.ShellCompDirectiveNoFileComp
	}
}

// unsafeInShell keeps out names that bash would expand as it completes them.
func unsafeInShell(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("-_.:/@+", r)
}
