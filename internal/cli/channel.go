package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/spf13/cobra"
	"rsc.io/qr"

	"chela/internal/channel"
	"chela/internal/channel/platforms"
	"chela/internal/client"
	"chela/internal/settings"
	"chela/internal/tui"
)

func channelCommand() *cobra.Command {
	var asJSON bool
	status := &cobra.Command{
		Use: "status", Aliases: []string{"list"}, Short: "Say how each bot receives and delivers", Args: cobra.NoArgs,
		RunE: connected(func(ctx context.Context, api *client.Client, _ []string) error {
			states, err := client.Do[[]channel.State](ctx, api, http.MethodGet, "/api/channels", nil)
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(states)
			case len(states) == 0:
				fmt.Println("There is no bot. `chela channel add` connects a chat app.")
			case api.Daemon() == "":
				fmt.Println("Chela is not running, and bots need it: start `chela serve`.")
			}
			for _, state := range states {
				printLines(describeChannel(state))
			}
			return nil
		}),
	}
	status.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	pause := func(use, short, done string, paused any) *cobra.Command {
		return &cobra.Command{Use: use + " NAME", Short: short, Args: cobra.ExactArgs(1), RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			states, err := client.Do[[]channel.State](ctx, api, http.MethodGet, "/api/channels", nil)
			for _, state := range states {
				if state.Name == args[0] && state.Platform != "" {
					return change(ctx, api, http.MethodPatch, "/api/settings", settings.SettingChanges{Changes: []settings.SettingChange{{Path: []string{"channels", args[0], "paused"}, Value: paused}}}, done)
				}
			}
			return cmp.Or(err, errors.New("there is no such bot; `chela channel status` lists them"))
		})}
	}
	cmd := &cobra.Command{Use: "channel", Aliases: []string{"channels"}, Short: "Connect chat apps, and see how they fare", Args: cobra.NoArgs, RunE: status.RunE}
	cmd.AddCommand(addChannelCommand(), status, pause("pause", "Disconnect a bot, and keep its settings", "Paused.", true), pause("resume", "Connect a paused bot", "Resumed.", nil),
		&cobra.Command{
			Use: "remove NAME", Short: "Disconnect a bot and remove its settings; its conversations stay", Args: cobra.ExactArgs(1),
			RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
				return change(ctx, api, http.MethodDelete, "/api/channels/"+url.PathEscape(args[0]), nil, "Removed.")
			}),
		})
	return cmd
}

func addChannelCommand() *cobra.Command {
	var name, apiURL string
	var choice settings.BotChoice
	cmd := &cobra.Command{
		Use: "add [PLATFORM]", Short: "Set up a bot, and test its credentials", Args: cobra.MaximumNArgs(1),
		Long: "Asks for the bot's credentials, a line each, so a script can pipe them in. Adding a name again replaces that bot's credentials.",
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			p, c, err := askForBot(ctx, strings.Join(args, ""), channel.Config{APIURL: apiURL})
			if err != nil {
				return err
			}
			choice.Platform, choice.Credentials = p.Name, map[string]string{}
			for key, value := range c.Credentials() {
				choice.Credentials[key] = *value
			}
			added, err := client.Do[settings.AddedBot](ctx, api, http.MethodPut, "/api/channels/"+url.PathEscape(strings.ToLower(cmp.Or(name, p.Name))), choice)
			if err != nil {
				return fmt.Errorf("nothing was saved: %w", err)
			}
			fmt.Printf("\nThe credentials work: this is %s.\n", tui.OneLine(added.Name))
			if api.Daemon() == "" {
				fmt.Println("Start `chela serve`, which keeps it connected.")
			}
			if added.Webhook != "" {
				fmt.Printf("%s must be able to call Chela. Give it a public https address that leads to the path %s.\n", p.Title, added.Webhook)
			}
			_, err = fmt.Printf("To be known as the owner, send it this from your own account within 15 minutes:\n\n  !link %s\n", added.LinkCode)
			return err
		}),
	}
	cmd.Flags().StringVar(&name, "name", "", "a name for a second bot on one platform (default: the platform's)")
	cmd.Flags().StringVar(&choice.Agent, "agent", "", "the agent that answers (default: main)")
	cmd.Flags().StringVar(&apiURL, "api-url", "", "the API's address, if it is not the platform's usual one")
	return cmd
}

func askForBot(ctx context.Context, platform string, c channel.Config) (p channel.Platform, _ channel.Config, err error) {
	prompt := new(prompter)
	if platform == "" {
		var names []string
		for _, p := range platforms.All() {
			names = append(names, p.Name)
		}
		if platform, err = prompt.choose(ctx, "Which chat app?", names, names[0]); err != nil {
			return p, c, err
		}
	}
	if p, err = platforms.Find(platform); err != nil {
		return p, c, err
	}
	for i, step := range p.Steps {
		fmt.Printf("%d. %s\n", i+1, step)
	}
	if fmt.Println(); p.SignIn != nil {
		c, err = p.SignIn(ctx, c, printQR, func(question string) (string, error) { return prompt.ask(ctx, question, "") })
		return p, c, err
	}
	for _, k := range p.Keys {
		value, question := c.Credentials()[k.Key], k.Label+map[bool]string{true: " (may be empty)"}[k.Optional]
		switch {
		case *value != "":
		case channel.IsSecret(k.Key):
			*value, err = prompt.secret(ctx, question)
		default:
			*value, err = prompt.ask(ctx, question, "")
		}
		if err != nil {
			break
		}
	}
	return p, c, err
}

// printQR draws dark on light in any terminal, two rows to a line.
func printQR(link string) {
	if code, err := qr.Encode(link, qr.L); err == nil {
		for y := -2; y < code.Size+2; y += 2 {
			line := "\x1b[30;107m"
			for x := -2; x < code.Size+2; x++ {
				line += map[[2]bool]string{{false, false}: " ", {true, false}: "▀", {false, true}: "▄", {true, true}: "█"}[[2]bool{code.Black(x, y), code.Black(x, y+1)}]
			}
			fmt.Println(line + "\x1b[0m")
		}
	}
	fmt.Println("Scan this, or open", tui.OneLine(link))
}
