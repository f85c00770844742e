package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"chela/internal/app"
	"chela/internal/client"
	"chela/internal/config"
	"chela/internal/token"
)

func serveCommand() *cobra.Command {
	return &cobra.Command{
		Use: "serve", Short: "Run the daemon: the web app, the HTTP API, jobs and the chat apps", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			home, err := config.Home()
			if err != nil {
				return err
			}
			return app.Serve(cmd.Context(), home)
		},
	}
}

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "token", Short: "Print the owner's token; or create, list and revoke scoped ones for MCP and A2A", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			home, err := config.Home()
			if err != nil {
				return err
			}
			if daemon, err := app.FindDaemon(cmd.Context(), home); err != nil {
				return err
			} else if daemon != nil {
				_, err = fmt.Println(daemon.Token)
				return err
			}
			getenv, err := config.LoadEnv(home)
			if err != nil {
				return err
			}
			owners, err := app.Token(home, getenv)
			if err == nil {
				_, err = fmt.Println(owners)
			}
			return err
		},
	}
	cmd.AddCommand(createTokenCommand(), listTokensCommand(), &cobra.Command{
		Use: "revoke NAME", Short: "End a token at once", Args: cobra.ExactArgs(1),
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			t, err := client.Do[token.Token](ctx, api, http.MethodDelete, "/api/tokens/"+url.PathEscape(args[0]), nil)
			if err == nil {
				fmt.Printf("Revoked %s.\n", t.Name)
			}
			return err
		}),
	})
	return cmd
}

func createTokenCommand() *cobra.Command {
	var request token.Order
	cmd := &cobra.Command{
		Use: "create NAME", Short: "Make a scoped token, and print it once", Args: cobra.ExactArgs(1),
		Example: "  chela token create editor --scope memory,tasks:write\n  chela token create partner --scope agents:write --expires 7d",
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			request.Name = args[0]
			made, err := client.Do[token.Made](ctx, api, http.MethodPost, "/api/tokens", request)
			if err != nil {
				return err
			}
			fmt.Println(made.Secret)
			if isTerminal(os.Stdout) {
				fmt.Fprintf(os.Stderr, "Copy it now: it is not shown again. It has %s until %s.\n", strings.Join(made.Scopes, ", "), minute(made.Expires))
			}
			return nil
		}),
	}
	cmd.Flags().StringSliceVar(&request.Scopes, "scope", nil, "`AREAS` to read, or with :write to change too: memory, wiki, tasks, jobs, messaging, agents, metrics")
	cmd.Flags().StringVar(&request.Expires, "expires", "", "how long it lasts, as a `SPAN` such as 12h or 30d (default 90d)")
	cmd.Flags().IntVar(&request.Rate, "rate", 0, "the most requests in a minute (default 120)")
	return cmd
}

func listTokensCommand() *cobra.Command {
	cmd := listCommand("list", "List the scoped tokens", "/api/tokens", "There is no scoped token. Make one with `chela token create`.", "NAME EXPIRES USED RATE SCOPES",
		func(t token.Token) []string {
			expires, used := minute(t.Expires), minute(t.Used)
			if t.Expires.Before(time.Now()) {
				expires = "expired"
			}
			if t.Used.IsZero() {
				used = "never"
			}
			return []string{t.Name, expires, used, fmt.Sprint(t.Rate, "/min"), strings.Join(t.Scopes, " ")}
		})
	cmd.ResetCommands()
	return cmd
}
