package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"

	"github.com/spf13/cobra"

	"chela/internal/client"
	"chela/internal/connect/odoo"
	"chela/internal/tui"
)

func odooCommand() *cobra.Command {
	cmd := listCommand("odoo", "Connect agents to Odoo", "/api/odoo", "No agent is connected. Run `chela odoo connect ADDRESS`.", "AGENT PERSON ODOO",
		func(c odoo.Connection) []string {
			return []string{c.Agent, c.Owner, cmp.Or(c.Problem, describeOdoo(c))}
		})
	var in odoo.Connecting
	connect := holderFlags(&cobra.Command{
		Use: "connect ADDRESS", Short: "Test an API key, typed unseen or read from standard input, and save it if it works", Args: cobra.ExactArgs(1),
		Long: "Odoo makes an API key in your preferences, under Security. The agent gets that user's rights.\nWith --person members, every member may use it in their own conversations.",
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) (err error) {
			if in.Key, err = readSecret(ctx, "API key"); err != nil {
				return err
			}
			in.URL = args[0]
			made, err := client.Do[odoo.Connection](ctx, api, http.MethodPut, "/api/odoo", in)
			if err == nil {
				_, err = fmt.Println(tui.OneLine(made.Agent + " is connected to " + describeOdoo(made) + "."))
			}
			return err
		}),
	}, &in.Holder)
	connect.Flags().StringVar(&in.User, "user", "", "the user's `LOGIN`, needed before Odoo 19")
	connect.Flags().StringVar(&in.Database, "database", "", "its `NAME`, where the server has several")
	cmd.AddCommand(connect, holderFlags(&cobra.Command{
		Use: "remove", Short: "Delete a connection and its key", Args: cobra.NoArgs,
		RunE: connected(func(ctx context.Context, api *client.Client, _ []string) error {
			return change(ctx, api, http.MethodDelete, "/api/odoo?"+url.Values{"agent": {in.Agent}, "owner": {in.Owner}}.Encode(), nil, "Removed.")
		}),
	}, &in.Holder))
	return cmd
}

func describeOdoo(c odoo.Connection) string {
	return fmt.Sprintf("Odoo %d at %s, as %s", c.Version, c.URL, c.Name)
}
