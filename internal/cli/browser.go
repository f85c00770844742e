package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"chela/internal/browser"
	"chela/internal/client"
	"chela/internal/textfile"
	"chela/internal/tui"
)

func browserCommand() *cobra.Command {
	cmd := listCommand("browser", "List, import and forget the browser's saved logins", "/api/logins",
		"No login is saved. Sign in from a conversation's live view, or use `chela browser import`.", "SITE AGENT PERSON UPDATED",
		func(l browser.SavedLogin) []string { return []string{l.Site, l.Agent, l.Owner, minute(l.Updated)} })
	var in browser.CookieImport
	load := holderFlags(&cobra.Command{
		Use: "import FILE", Short: "Save logins from a cookies.txt or a JSON export of cookies", Args: cobra.ExactArgs(1),
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			data, err := os.ReadFile(args[0])
			if err != nil {
				return err
			}
			in.Text = textfile.Decode(data)
			sites, err := client.Do[[]string](ctx, api, http.MethodPost, "/api/logins", in)
			if err == nil {
				_, err = fmt.Printf("Saved the cookies of %s. The file is as good as a password, so delete it.\n", tui.OneLine(strings.Join(sites, ", ")))
			}
			return err
		}),
	}, &in.Holder)
	load.Flags().StringSliceVar(&in.Sites, "site", nil, "take only this `SITE`'s cookies")
	cmd.AddCommand(load, holderFlags(&cobra.Command{
		Use: "forget SITE", Short: "Forget a login, and close the pages that use it", Args: cobra.ExactArgs(1),
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			query := url.Values{"agent": {in.Agent}, "owner": {in.Owner}}
			return change(ctx, api, http.MethodDelete, "/api/logins/"+url.PathEscape(args[0])+"?"+query.Encode(), nil, "Forgotten.")
		}),
	}, &in.Holder))
	return cmd
}
