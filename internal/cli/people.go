package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"

	"chela/internal/client"
	"chela/internal/people"
	"chela/internal/server"
)

func peopleCommand() *cobra.Command {
	cmd := listCommand("people", "List who may use Chela; add people, and give them roles and accounts", "/api/people", "", "ID ROLE ACCOUNTS NAME", func(p people.Entry) []string {
		var accounts []string
		for _, account := range p.Accounts {
			accounts = append(accounts, account.String())
		}
		return []string{p.ID, string(p.Role), strings.Join(accounts, ","), p.Name}
	})
	cmd.AddCommand(admissionCommands()...)
	cmd.AddCommand(&cobra.Command{
		Use: "role ID guest|member|admin", Short: "Give a person a role", Args: cobra.ExactArgs(2),
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			role := people.Role(strings.ToLower(args[1]))
			return change(ctx, api, http.MethodPatch, "/api/people/"+url.PathEscape(args[0]), server.RoleRequest{Role: role},
				fmt.Sprintf("%s now has the role %s.", args[0], role))
		}),
	}, &cobra.Command{
		Use: "link ID [PLATFORM:ACCOUNT]", Short: "Give a person an account, or print a code by which they add one", Args: cobra.RangeArgs(1, 2),
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			if len(args) == 2 {
				return change(ctx, api, http.MethodPost, "/api/people/"+url.PathEscape(args[0])+"/accounts", server.AccountRequest{Account: args[1]}, "Linked.")
			}
			code, err := client.Do[string](ctx, api, http.MethodPost, "/api/people/"+url.PathEscape(args[0])+"/link", nil)
			if err == nil {
				_, err = fmt.Printf("The account that sends this to a bot within 15 minutes becomes theirs:\n\n  !link %s\n", code)
			}
			return err
		}),
	}, &cobra.Command{
		Use: "unlink PLATFORM:ACCOUNT", Short: "Make one chat account a stranger's again", Args: cobra.ExactArgs(1),
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			platform, id, _ := strings.Cut(args[0], ":")
			return change(ctx, api, http.MethodDelete, "/api/accounts?"+url.Values{"platform": {platform}, "id": {id}}.Encode(), nil, "Unlinked.")
		}),
	}, &cobra.Command{
		Use: "remove ID", Short: "Make a person a stranger again", Args: cobra.ExactArgs(1),
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			return change(ctx, api, http.MethodDelete, "/api/people/"+url.PathEscape(args[0]), nil, args[0]+" is a stranger again.")
		}),
	})
	cmd.AddCommand(personalDataCommands()...)
	return cmd
}

// change makes a request and, if it succeeds, says so.
func change(ctx context.Context, api *client.Client, method, path string, body any, done string) error {
	_, err := client.Do[server.Done](ctx, api, method, path, body)
	if err == nil {
		_, err = fmt.Println(done)
	}
	return err
}
