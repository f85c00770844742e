package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"chela/internal/channel"
	"chela/internal/client"
	"chela/internal/llm/route"
	"chela/internal/tui"
)

func statusCommand() *cobra.Command {
	return &cobra.Command{
		Use: "status", Short: "Show the sandbox and the health of models and chat apps", Args: cobra.NoArgs,
		RunE: connected(func(ctx context.Context, api *client.Client, _ []string) error {
			status, err := api.Status(ctx)
			if err != nil {
				return err
			}
			channels, err := client.Do[[]channel.State](ctx, api, http.MethodGet, "/api/channels", nil)
			if err != nil {
				return err
			}
			lines := []string{
				"Version:  " + status.Version,
				"Daemon:   " + cmp.Or(api.Daemon(), "not running; chat apps need `chela serve`"),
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
			_, err = fmt.Println(tui.Printable(strings.Join(lines, "\n")))
			return err
		}),
	}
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
