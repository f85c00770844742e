package cli

import (
	"context"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"chela/internal/client"
	"chela/internal/secret"
	"chela/internal/server"
	"chela/internal/textfile"
)

func secretCommand() *cobra.Command {
	cmd := listCommand("secret", "Keep secrets that commands can use and no model sees", "/api/secrets", "The vault is empty.", "NAME AGENT PERSON UPDATED",
		func(e secret.Entry) []string {
			if e.Locked {
				return []string{e.Name, e.Agent, e.Owner, "locked: the vault's key is missing or is another"}
			}
			return []string{e.Name, e.Agent, e.Owner, minute(e.Updated)}
		})
	var holder server.Holder
	cmd.AddCommand(holderFlags(&cobra.Command{
		Use: "set NAME", Short: "Store a secret, typed unseen or read from standard input", Args: cobra.ExactArgs(1),
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			value, err := readSecret(ctx, "Value")
			if err != nil {
				return err
			}
			return change(ctx, api, http.MethodPut, "/api/secrets/"+url.PathEscape(args[0]), server.SecretRequest{Holder: holder, Value: value}, "Stored.")
		}),
	}, &holder), holderFlags(&cobra.Command{
		Use: "remove NAME", Short: "Delete a secret", Args: cobra.ExactArgs(1),
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			query := url.Values{"agent": {holder.Agent}, "owner": {holder.Owner}}
			return change(ctx, api, http.MethodDelete, "/api/secrets/"+url.PathEscape(args[0])+"?"+query.Encode(), nil, "Removed.")
		}),
	}, &holder))
	return cmd
}

// readSecret takes what is typed unseen, or else all of standard input.
func readSecret(ctx context.Context, what string) (string, error) {
	if isTerminal(os.Stdin) {
		return new(prompter).secret(ctx, what+" (not shown)")
	}
	return interruptible(ctx, func() (string, error) {
		data, err := io.ReadAll(io.LimitReader(os.Stdin, 1<<20))
		return strings.TrimRight(textfile.Decode(data), "\n"), err
	})
}
