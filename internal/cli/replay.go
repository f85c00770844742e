package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"chela/internal/client"
	"chela/internal/conversation"
	"chela/internal/journal"
	"chela/internal/tui"
)

func replayCommand() *cobra.Command {
	var where target
	var number int
	var request int64
	var asJSON bool
	cmd := &cobra.Command{
		Use: "replay [CONVERSATION]", Short: "Step through a turn, and see the exact requests that the model got", Args: cobra.MaximumNArgs(1),
		Long: "Step through a turn of a conversation, given by name or ID; by default the latest turn of the latest one.",
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			where.name = strings.Join(args, "")
			c, err := where.find(ctx, api)
			if err != nil {
				return err
			}
			r := replay{api: api, id: c.ID}
			if request > 0 {
				return r.showRequest(ctx, request, asJSON)
			}
			events, err := findTurn(ctx, api, c, number)
			if err != nil {
				return err
			}
			return r.walk(ctx, events, asJSON)
		}),
	}
	flags := cmd.Flags()
	flags.IntVar(&number, "turn", 0, "the turn with this `NUMBER`, counted from 1")
	flags.Int64Var(&request, "request", 0, "show only the request to which the event with this `NUMBER` is the reply")
	flags.StringVar(&where.agent, "agent", "", "the agent whose conversation it is (default main)")
	flags.BoolVar(&asJSON, "json", false, "print JSON Lines, with each request before its reply")
	return cmd
}

// findTurn reads no further back than it must. Zero is the last turn.
func findTurn(ctx context.Context, api *client.Client, c journal.Conversation, number int) ([]conversation.Event, error) {
	for span := int64(32); ; span *= 8 {
		after := max(c.Head-span, 0)
		if number != 0 {
			after = 0
		}
		events, err := eventsAfter(ctx, api, c, after)
		if err != nil {
			return nil, err
		}
		turn, err := turnOf(events, number)
		if after == 0 || slices.ContainsFunc(turn, func(e conversation.Event) bool { return e.Start != nil && e.Start.Messages[0] > after }) {
			return turn, err
		}
	}
}

func eventsAfter(ctx context.Context, api *client.Client, c journal.Conversation, after int64) (events []conversation.Event, err error) {
	for ; after < c.Head; after = events[len(events)-1].Seq {
		page, err := api.Events(ctx, c.ID, after)
		if err != nil || len(page) == 0 {
			return events, err
		}
		events = append(events, page...)
	}
	return events, nil
}

// turnOf returns the events of a turn, from its first message to its end. Zero is the last turn.
func turnOf(events []conversation.Event, number int) ([]conversation.Event, error) {
	var starts []int
	for i, e := range events {
		if e.Start != nil {
			starts = append(starts, i)
		}
	}
	if number == 0 {
		number = len(starts)
	}
	if number < 1 || number > len(starts) {
		return nil, fmt.Errorf("the conversation has %d turns", len(starts))
	}
	start := starts[number-1]
	turn := slices.DeleteFunc(slices.Clone(events[:start]), func(e conversation.Event) bool { return !events[start].Takes(e.Seq) })
	for _, e := range events[start:] {
		if turn = append(turn, e); e.End != nil {
			break
		}
	}
	return turn, nil
}

type replay struct {
	prompter
	api *client.Client
	id  string
}

// walk pauses before each of the model's replies if someone is there to step.
func (r *replay) walk(ctx context.Context, events []conversation.Event, asJSON bool) (err error) {
	stepping := !asJSON && isTerminal(os.Stdin) && isTerminal(os.Stdout)
	for _, e := range events {
		for e.Reply != nil && stepping && err == nil {
			var key string
			if key, err = r.ask(ctx, "The model is asked. Enter: its reply, r: the request, a: all the rest, q: quit", ""); key == "q" {
				return nil
			} else if key != "r" {
				stepping = key != "a"
				break
			}
			err = r.showRequest(ctx, e.Seq, false)
		}
		if err == nil && asJSON && e.Reply != nil {
			err = r.showRequest(ctx, e.Seq, true)
		}
		if err == nil && asJSON {
			err = printJSON(e)
		}
		if err != nil {
			return err
		} else if !asJSON {
			printLines(tui.Event("", e, 0))
		}
	}
	if !asJSON && !isTerminal(os.Stdin) {
		fmt.Println("\nFor the request behind a reply, add --request and the reply's number.")
	}
	return nil
}

func (r *replay) showRequest(ctx context.Context, seq int64, asJSON bool) error {
	seen, err := client.Do[conversation.Seen](ctx, r.api, http.MethodGet, fmt.Sprintf("/api/conversations/%s/requests/%d", r.id, seq), nil)
	if err != nil {
		return err
	} else if asJSON {
		return printJSON(map[string]conversation.Seen{"request": seen})
	}
	part := func(title, text string) {
		fmt.Printf("── %s\n%s\n", title, conversation.Visible(strings.TrimRight(text, "\n")))
	}
	part("system, to "+tui.OneLine(seen.Model), seen.System)
	for _, t := range seen.Tools {
		part("tool "+t.Name, t.Description+"\n"+string(t.Schema))
	}
	for _, m := range seen.Messages {
		part(string(m.Role), tui.Message(m))
	}
	return nil
}

func soulCommand() *cobra.Command {
	var version string
	cmd := &cobra.Command{
		Use: "soul [AGENT]", Short: "List the versions of an agent's SOUL.md, or print one", Args: cobra.MaximumNArgs(1),
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			c, err := api.Conversation(ctx, conversation.SoulKey(agentIn(args)).ID())
			if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Status == http.StatusNotFound {
				return errors.New("no version is recorded: one is when a turn first uses it")
			} else if err != nil {
				return err
			}
			versions, err := eventsAfter(ctx, api, c, 0)
			versions = slices.DeleteFunc(versions, func(e conversation.Event) bool { return e.Action == nil })
			if err != nil {
				return err
			} else if version == "" {
				return printList(versions, false, "", "VERSION FIRST-USED SHA-256", func(e conversation.Event) []string {
					return []string{fmt.Sprint(e.Seq), minute(e.Time), e.Action.Detail}
				})
			}
			i := slices.IndexFunc(versions, func(e conversation.Event) bool { return strconv.FormatInt(e.Seq, 10) == version })
			if i < 0 {
				return fmt.Errorf("the versions are 1 to %d", c.Head)
			}
			_, err = fmt.Println(tui.Printable(versions[i].Action.Text))
			return err
		}),
	}
	cmd.Flags().StringVar(&version, "show", "", "print the text of this `VERSION`")
	return cmd
}
