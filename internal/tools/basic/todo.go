package basic

import (
	"context"
	"fmt"
	"strings"

	"chela/internal/textfile"
	"chela/internal/tool"
)

const maxItems, maxItemSize = 50, 500

type todoArgs struct {
	Items []struct {
		Text   string `json:"text"`
		Status string `json:"status,omitempty" jsonschema:"pending, doing or done"`
	} `json:"items"`
}

func todo(_ context.Context, _ tool.Env, in todoArgs) (tool.Result, error) {
	if len(in.Items) == 0 {
		return tool.Result{Text: "The to-do list is empty.", Show: true}, nil
	}
	if len(in.Items) > maxItems {
		return tool.Result{}, fmt.Errorf("the list may have at most %d items; group them into larger steps", maxItems)
	}
	lines := make([]string, len(in.Items))
	for i, item := range in.Items {
		text := textfile.OneLine(item.Text)
		if text == "" || len(text) > maxItemSize {
			return tool.Result{}, fmt.Errorf("item %d needs a text of 1 to %d bytes", i+1, maxItemSize)
		}
		switch strings.ToLower(strings.TrimSpace(item.Status)) { // models also use the words of other agents
		case "", "pending", "todo":
			lines[i] = "- [ ] " + text
		case "doing", "in_progress", "in-progress", "in progress":
			lines[i] = "- [ ] " + text + " (in progress)"
		case "done", "completed", "complete":
			lines[i] = "- [x] " + text
		default:
			return tool.Result{}, fmt.Errorf("the status of item %d must be pending, doing or done; leave out an item that is no longer needed", i+1)
		}
	}
	return tool.Result{Text: strings.Join(lines, "\n"), Show: true}, nil
}
