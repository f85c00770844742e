// Package files holds the tools that read, change and search files. None can leave the workspace.
package files

import (
	"context"
	"fmt"
	"os"
	"strings"

	"chela/internal/tool"
)

// maxOutput is the most bytes of content that one call gives the model.
const maxOutput = 32 << 10

// Tools returns the file tools.
func Tools() []tool.Tool {
	return []tool.Tool{
		define("read_file", "Read text, an image, speech, PDF or Office file.", readFile).As(tool.Core),
		define("write_file", "Create or overwrite a file, making its folders.", writeFile).As(tool.Core),
		define("edit_file", "Replace text in a file.", editFile).As(tool.Core),
		define("list_dir", "List a folder (default: the workspace).", listDir),
		define("glob", "Find files by name, e.g. **/*.go", glob),
		define("grep", "Search inside files.", grep),
		define("spreadsheet", "Create or overwrite an xlsx or CSV file from rows of values. It writes no formulas.", writeSheet).As(tool.OnDemand),
		define("sqlite", "Query a SQLite file, read-only. Gives up to 200 rows.", query).As(tool.OnDemand),
	}
}

func define[In interface{ effect() tool.Effect }](name, description string, run func(context.Context, workspace, In) (tool.Result, error)) tool.Tool {
	return tool.New(name, description, In.effect, func(ctx context.Context, env tool.Env, in In) (tool.Result, error) {
		if err := ctx.Err(); err != nil {
			return tool.Result{}, err
		}
		root, err := os.OpenRoot(env.Dir)
		if err != nil {
			return tool.Result{}, fmt.Errorf("the workspace cannot be opened: %w", err)
		}
		defer root.Close()
		result, err := run(ctx, workspace{root, env.Dir, env.Access, env.Room, env.Hear}, in)
		result.Text = valid(result.Text) // names and contents may be in any encoding
		return result, err
	})
}

func onPath(kind tool.Kind, path string) tool.Effect {
	return tool.Effect{Kind: kind, Paths: []string{path}, Summary: path}
}

func valid(text string) string { return strings.ToValidUTF8(text, "\ufffd") }

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}

// A listing collects lines of output up to a limit.
type listing struct {
	strings.Builder
	room int
	// full says that a line did not fit.
	full bool
}

func (l *listing) add(line string) bool {
	if l.full = l.full || l.room == 0 || l.Len()+len(line) >= maxOutput; !l.full {
		l.room--
		l.WriteString(line + "\n")
	}
	return !l.full
}

func (l *listing) result(ifEmpty, ifFull string) tool.Result {
	switch {
	case l.full:
		return tool.Result{Text: l.String() + ifFull}
	case l.Len() == 0:
		return tool.Result{Text: ifEmpty}
	}
	return tool.Result{Text: l.String()}
}
