package loop

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"chela/internal/llm"
	"chela/internal/tool"
)

const useSchema = `{"type":"object","properties":{"name":{"type":"string"},"arguments":{"type":"string","description":"A JSON object. Leave out to read the tool's manual"}},"required":["name"]}`

// Specs lists the tools that are at least as prominent as floor, and names the rest in one more.
func Specs(tools []tool.Tool, floor tool.Prominence) []llm.ToolSpec {
	specs := make([]llm.ToolSpec, 0, len(tools)+1)
	var more []string
	for _, t := range tools {
		if t.Prominence >= floor {
			specs = append(specs, llm.ToolSpec{Name: t.Name, Description: t.Description, Schema: t.Schema()})
		} else if t.Prominence > tool.Unlisted {
			more = append(more, t.Name)
		}
	}
	if len(more) > 0 {
		specs = append(specs, llm.ToolSpec{Name: tool.Use, Description: "Use one of these tools: " + strings.Join(more, ", "), Schema: json.RawMessage(useSchema)})
	}
	return specs
}

// unwrap turns a call of tool.Use into the call that it stands for, which is what the guard and the journal
// then see. One with no arguments, or with wrong ones, gets the tool's manual instead.
func (l Loop) unwrap(ctx context.Context, call llm.Block) (_ llm.Block, manual *tool.Result) {
	var wrapped bool
	if call.Name, call.Args, wrapped = tool.Unwrap(call.Name, call.Args); !wrapped {
		return call, nil
	}
	t, err := l.find(ctx, call.Name)
	if err != nil {
		return call, &tool.Result{Text: err.Error(), Failed: true}
	}
	text := fmt.Sprintf("%s: %s\nIts arguments: %s", call.Name, t.Description, t.Schema())
	if call.Args == "" {
		return call, &tool.Result{Text: text + "\nNothing ran yet. Call " + tool.Use + " again with arguments."}
	} else if _, err := t.Prepare(call.Args); err != nil {
		return call, &tool.Result{Text: err.Error() + "\n" + text, Failed: true}
	}
	return call, nil
}

func (l Loop) find(ctx context.Context, name string) (t tool.Tool, err error) {
	if i := slices.IndexFunc(l.Tools, func(t tool.Tool) bool { return t.Name == name }); i >= 0 {
		return l.Tools[i], nil
	}
	if err = tool.ErrUnknown; l.Find != nil {
		t, err = l.Find(ctx, name)
	}
	if errors.Is(err, tool.ErrUnknown) {
		err = fmt.Errorf("There is no tool named %q here. Use only the tools listed.", name)
	}
	return t, err
}
