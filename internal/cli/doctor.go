package cli

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"chela/internal/app"
	"chela/internal/channel"
	"chela/internal/client"
	"chela/internal/config"
)

// doctorCommand is no client of the API, since it must work where that cannot start.
func doctorCommand() *cobra.Command {
	var fix, asJSON bool
	cmd := &cobra.Command{
		Use: "doctor", Short: "Check the settings, keys, models, bots, sandbox, disk, store and outside programs", Args: cobra.NoArgs,
		Long: "Each key of each model makes one tiny call. The exit code is 1 if there is a problem; a program that only an unused feature needs is merely absent.",
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			home, err := config.Home()
			if err != nil {
				return err
			}
			var bots []channel.State
			daemon, err := app.FindDaemon(ctx, home)
			if daemon != nil {
				asking, cancel := context.WithTimeout(ctx, 10*time.Second)
				defer cancel()
				bots, err = client.Do[[]channel.State](asking, client.New(daemon.URL, daemon.Token), http.MethodGet, "/api/channels", nil)
			}
			findings := app.Doctor(ctx, home, bots, fix)
			if daemon != nil && err != nil {
				findings = append(slices.DeleteFunc(findings, func(f app.Finding) bool { return f.Name == "Daemon" }),
					app.Finding{Name: "Daemon", State: "problem", Text: "it runs but does not answer, so restart it: " + err.Error()})
			}
			err = printList(findings, asJSON, "", "CHECK STATE FOUND", func(f app.Finding) []string { return []string{f.Name, f.State, f.Text} })
			if err == nil && slices.ContainsFunc(findings, func(f app.Finding) bool { return f.State == "problem" }) {
				err = errors.New("there are problems to mend")
			}
			return err
		},
	}
	cmd.Flags().BoolVar(&fix, "fix", false, "close the home to other users")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}
