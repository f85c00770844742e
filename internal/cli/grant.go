package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"chela/internal/agent"
	"chela/internal/client"
	"chela/internal/guard"
	"chela/internal/server"
	"chela/internal/tui"
)

// listCommand lists what a GET of path returns, both as itself and as its subcommand "list".
func listCommand[T any](use, short, path, empty, header string, row func(T) []string) *cobra.Command {
	return listingCommand(use, short, func() string { return path }, empty, header, row)
}

// listingCommand is listCommand for a path that depends on flags.
func listingCommand[T any](use, short string, path func() string, empty, header string, row func(T) []string) *cobra.Command {
	var asJSON bool
	list := connected(func(ctx context.Context, api *client.Client, _ []string) error {
		items, err := client.Do[[]T](ctx, api, http.MethodGet, path(), nil)
		if err != nil {
			return err
		}
		return printList(items, asJSON, empty, header, row)
	})
	cmd, sub := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: list}, &cobra.Command{Use: "list", Short: "List them", Args: cobra.NoArgs, RunE: list}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	sub.Flags().AddFlagSet(cmd.Flags())
	cmd.AddCommand(sub)
	return cmd
}

func holderFlags(cmd *cobra.Command, holder *server.Holder) *cobra.Command {
	cmd.Flags().StringVar(&holder.Agent, "agent", "", "the agent's `NAME` (default main)")
	cmd.Flags().StringVar(&holder.Owner, "person", "", "a person's or a room's `ID` (default: you)")
	return cmd
}

func grantCommand() *cobra.Command {
	cmd := listCommand("grant", "List, add and revoke what agents may do without asking", "/api/grants", "Nothing is granted.", "ID AGENT PERSON LASTS SCOPE",
		func(g guard.Grant) []string {
			lasts := "always"
			if g.Conversation != "" {
				lasts = "conversation"
			}
			return []string{g.ID[:8], g.Agent, g.Owner, lasts, string(g.Scope)}
		})
	var holder server.Holder
	cmd.AddCommand(holderFlags(&cobra.Command{
		Use: "add HOST|PATH|write:PATH|$SECRET ...", Short: "Grant hosts, paths or secrets by name", Args: cobra.MinimumNArgs(1),
		Example: "  chela grant add api.example.org 127.0.0.1:8080 ~/Documents write:./exports '$GITHUB_TOKEN'",
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			for _, want := range args {
				path := strings.TrimPrefix(strings.TrimPrefix(want, "read:"), "write:") // as the list spells them
				_, absent := os.Lstat(path)
				if (path != want || absent == nil || strings.Contains(path, "/") && !strings.Contains(path, "://")) && !strings.HasPrefix(path, "~") && !strings.HasPrefix(want, "service:") {
					absolute, err := filepath.Abs(path)
					if err != nil {
						return err
					}
					want = strings.TrimSuffix(want, path) + absolute
				}
				grant, err := client.Do[guard.Grant](ctx, api, http.MethodPost, "/api/grants", server.GrantRequest{Holder: holder, Want: want})
				if err != nil {
					return err
				}
				fmt.Printf("Granted %s as %.8s.\n", tui.OneLine(string(grant.Scope)), grant.ID)
			}
			return nil
		}),
	}, &holder), &cobra.Command{
		Use: "revoke ID", Short: "Revoke a grant, from the next call on", Args: cobra.ExactArgs(1),
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			return change(ctx, api, http.MethodDelete, "/api/grants/"+url.PathEscape(args[0]), nil, "Revoked.")
		}),
	})
	return cmd
}

func threatCommand() *cobra.Command {
	cmd := listCommand("threat", "Show agents' threat levels, or reset one", "/api/threats", "Every agent is green.", "AGENT LEVEL BLOCKS LAST",
		func(t guard.Threat) []string {
			return []string{t.Agent, string(t.Level), fmt.Sprint(t.Blocks), minute(t.Last)}
		})
	cmd.AddCommand(&cobra.Command{
		Use: "reset [AGENT]", Short: "Set an agent back to green", Args: cobra.MaximumNArgs(1),
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			return change(ctx, api, http.MethodDelete, "/api/threats/"+url.PathEscape(agentIn(args)), nil, "It is green again.")
		}),
	})
	return cmd
}

func agentIn(args []string) string { return cmp.Or(strings.Join(args, ""), agent.Default) }
