package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"chela/internal/app"
	"chela/internal/channel"
	"chela/internal/client"
	"chela/internal/llm/route"
	"chela/internal/tui"
)

func statusCommand() *cobra.Command {
	var asJSON bool
	cmd := &cobra.Command{
		Use: "status", Short: "Show the daemon, its work, the health of models and chat apps, and what is wrong", Args: cobra.NoArgs,
		RunE: connected(func(ctx context.Context, api *client.Client, _ []string) error {
			status, err := api.Status(ctx)
			if err != nil {
				return err
			}
			channels, err := client.Do[[]channel.State](ctx, api, http.MethodGet, "/api/channels", nil)
			if err != nil {
				return err
			}
			work, err := client.Do[app.Operations](ctx, api, http.MethodGet, "/api/operations", nil)
			if err != nil {
				return err
			} else if asJSON {
				return printJSON(map[string]any{"daemon": api.Daemon(), "status": status, "operations": work, "channels": channels})
			}
			daemon := "not running; chat apps and jobs need `chela serve`"
			if api.Daemon() != "" {
				daemon = api.Daemon() + ", since " + minute(work.Started)
			}
			lines := []string{
				"Version:  " + status.Version,
				"Daemon:   " + daemon,
				"Store:    " + work.Store + "; " + humanize.Bytes(work.Free) + " free in the home",
				fmt.Sprintf("Turns:    %d open, %d waiting for approval", work.Turns, work.Approvals),
				fmt.Sprintf("Jobs:     %d, of which %d late", work.Jobs, work.Late),
				"Model:    " + status.Model + status.Problem,
			}
			for _, h := range status.Models {
				if len(status.Models) > 1 || h.Problem != "" {
					lines = append(lines, "          "+describeHealth(h))
				}
			}
			lines = append(lines, "Sandbox:  "+status.Sandbox.Backend+" ("+strings.TrimSuffix(status.Sandbox.Detail, ".")+")")
			for _, c := range channels {
				lines = append(lines, describeChannel(c)...)
			}
			for _, trouble := range work.Troubles {
				lines = append(lines, "Trouble:  "+trouble)
			}
			_, err = fmt.Println(tui.Printable(strings.Join(lines, "\n")))
			return err
		}),
	}
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	return cmd
}

func describeHealth(h route.Health) string {
	line := h.Name + ": " + h.Model
	if h.Tier != "" {
		line += ", " + h.Tier + " tier"
	}
	if h.Keys > 1 {
		line += fmt.Sprintf(", key %d", h.Key)
	}
	if line += ", " + h.State; h.Problem != "" {
		line += " until " + h.Until.Local().Format(time.TimeOnly) + " (" + h.Problem + ")"
	}
	return line
}

func describeChannel(c channel.State) []string {
	state := "not running"
	switch {
	case c.Connected:
		state = "connected, last heard at " + c.LastPoll.Local().Format(time.TimeOnly)
	case c.Paused:
		state = "paused"
	case c.Platform == "":
		state = "not in the settings"
	case c.Running:
		state = "not connected: " + cmp.Or(c.LastError, "no answer yet")
	}
	lines := []string{fmt.Sprintf("Channel:  %s is %s. Replies: %d waiting, %d given up", c.Name, state, c.Waiting, c.GivenUp)}
	for _, reply := range c.Undelivered {
		lines = append(lines, fmt.Sprintf("          %s to %s: %s", reply.Written.Local().Format(time.DateTime), reply.To.Chat, tui.OneLine(reply.Problem)))
	}
	return lines
}
