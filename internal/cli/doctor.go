package cli

import (
	"errors"
	"net/http"
	"slices"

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
		Use: "doctor", Short: "Check the settings, models, bots, sandbox, store and outside programs", Args: cobra.NoArgs,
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
				bots, err = client.Do[[]channel.State](ctx, client.New(daemon.URL, daemon.Token), http.MethodGet, "/api/channels", nil)
			}
			findings := app.Doctor(ctx, home, bots, fix)
			if err != nil {
				findings = append(findings, app.Finding{Name: "Daemon", State: "problem", Text: err.Error()})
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
