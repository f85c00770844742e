package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"chela/internal/app"
	"chela/internal/client"
	"chela/internal/config"
	"chela/internal/directory"
	"chela/internal/people"
	"chela/internal/server"
	"chela/internal/tui"
	"chela/internal/webapp"
)

func admissionCommands() []*cobra.Command {
	var person server.PersonRequest
	var role string
	add := &cobra.Command{
		Use: "add NAME", Short: "Add a person, and print their invitation", Args: cobra.MinimumNArgs(1),
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			person.Name, person.Role = strings.Join(args, " "), people.Role(strings.ToLower(role))
			return invite(ctx, api, "/api/people", person)
		}),
	}
	add.Flags().StringVar(&role, "role", string(people.Member), "guest (no commands), member or admin")
	add.Flags().StringSliceVar(&person.Accounts, "account", nil, "an account of theirs, such as telegram:1001 or email:ADDRESS")
	var yes bool
	sync := &cobra.Command{
		Use: "sync", Short: "Bring people and accounts into line with the directory: wiki pages, or Notion", Args: cobra.NoArgs,
		RunE: connected(func(ctx context.Context, api *client.Client, _ []string) error { return syncPeople(ctx, api, yes) }),
	}
	sync.Flags().BoolVarP(&yes, "yes", "y", false, "make the changes without asking")
	return []*cobra.Command{add, sync, {
		Use: "invite ID", Short: "Print a new invitation for a person", Args: cobra.ExactArgs(1),
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			return invite(ctx, api, "/api/people/"+url.PathEscape(args[0])+"/invitation", nil)
		}),
	}, {
		Use: "password ID LOGIN", Short: "Set a person's login and password, typed unseen or read from standard input", Args: cobra.ExactArgs(2),
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			password, err := readSecret(ctx, "Password")
			if err != nil {
				return err
			}
			return change(ctx, api, http.MethodPut, "/api/people/"+url.PathEscape(args[0])+"/password", webapp.PasswordRequest{Login: args[1], Password: password},
				"Set. Their browsers were signed out.")
		}),
	}}
}

func invite(ctx context.Context, api *client.Client, path string, body any) error {
	p, err := client.Do[server.Invited](ctx, api, http.MethodPost, path, body)
	if err != nil {
		return err
	}
	home, _ := config.Home() // connected has found it
	settings, _, _ := app.LoadConfig(home)
	address := cmp.Or(api.Daemon(), "http://"+settings.Server.Listen)
	if hosts := settings.Server.Hosts; len(hosts) > 0 {
		address = "https://" + hosts[0]
	}
	_, err = fmt.Printf("%s has the role %s and the ID %s. Give them one of these, which works once, until %s:\n\n  In a browser: %s\n  To a bot:     !link %s\n",
		tui.OneLine(p.Name), p.Role, p.ID, minute(p.Expires), app.SignInLink(address, p.Code), p.Code)
	return err
}

func syncPeople(ctx context.Context, api *client.Client, yes bool) error {
	d, err := client.Do[directory.Difference](ctx, api, http.MethodPost, "/api/directory", nil)
	switch {
	case err != nil:
		return err
	case len(d.Problems) > 0:
		return errors.New("nothing was changed. Mend these first:\n" + strings.Join(d.Problems, "\n"))
	case len(d.Changes) == 0:
		fmt.Println("Everyone is as the directory says.")
		return nil
	}
	fmt.Println(tui.Printable(strings.Join(d.Changes, "\n")))
	if !yes && isTerminal(os.Stdin) {
		answer, err := new(prompter).ask(ctx, "Make these changes? (y/n)", "n")
		if yes = strings.HasPrefix(strings.ToLower(answer), "y"); err != nil {
			return err
		}
	}
	if !yes {
		fmt.Println("Nothing was changed. --yes makes the changes.")
		return nil
	}
	if d, err = client.Do[directory.Difference](ctx, api, http.MethodPost, "/api/directory?version="+d.Version, nil); err != nil || !d.Applied {
		return cmp.Or(err, errors.New("the directory changed meanwhile, so nothing was done; run this again"))
	}
	fmt.Println("Done.")
	return nil
}
