package learn

import (
	"context"
	"encoding/json"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/pelletier/go-toml/v2"
	"go.yaml.in/yaml/v3"

	"chela/internal/textfile"
	"chela/internal/tool"
)

const checkMark = "\n[Chela's check: "

func writers() []string { return []string{"write_file", "edit_file"} }

// criticised returns a tool whose successes are checked, with no model: a command for a failure that its
// exit code hides, and a written file for its syntax.
func (l *Learner) criticised(t tool.Tool) tool.Tool {
	prepare := t.Prepare
	if t.Name != "shell" && !slices.Contains(writers(), t.Name) {
		return t
	}
	t.Prepare = func(args string) (tool.Action, error) {
		action, err := prepare(args)
		return tool.Action{Effect: action.Effect, Run: func(ctx context.Context, env tool.Env) (tool.Result, error) {
			result, err := action.Run(ctx, env)
			if err != nil || result.Failed {
				return result, err
			}
			if doubt := criticise(action.Effect, env.Dir, result.Text); doubt != "" && !l.Settings().Off {
				result.Text += checkMark + doubt + "." + reflection + "]"
			}
			return result, nil
		}}, err
	}
	return t
}

func criticise(effect tool.Effect, dir, output string) string {
	if effect.Kind == tool.Run {
		if strings.ContainsAny(effect.Command, "|;\n") && !looks(effect.Command) &&
			holdsAny("\n"+output[max(len(output)-2000, 0):], "\nTraceback (most recent call last)", ": command not found", "\n--- FAIL", "\nFAILED ", "\npanic: ", "\nfatal: ", "\nnpm error") {
			return "the command ended well, but its output shows that a part of it failed"
		}
		return ""
	}
	for _, path := range effect.Paths {
		kind := strings.ToLower(filepath.Ext(path))
		if !slices.Contains([]string{".json", ".toml", ".yaml", ".yml"}, kind) {
			continue
		} else if text := textOf(dir, path); text != "" && !wellFormed(kind, text) {
			return "the file was saved, but it is not valid " + strings.ToUpper(kind[1:])
		}
	}
	return ""
}

// textOf returns nothing for a file that is large or outside the workspace.
func textOf(dir, path string) string {
	if inside, err := filepath.Rel(dir, path); err == nil {
		path = inside
	}
	data, _ := textfile.ReadIn(dir, path, 256<<10)
	return textfile.Decode(data)
}

func wellFormed(kind, text string) bool {
	switch kind {
	case ".json":
		return json.Valid([]byte(text)) || holdsAny(text, "// ", "/*") // many programs allow comments
	case ".toml":
		return toml.Unmarshal([]byte(text), new(map[string]any)) == nil
	}
	return strings.Contains(text, "{{") || yaml.Unmarshal([]byte(text), new(yaml.Node)) == nil // a template is not YAML yet
}

var destructive = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(?:^|[\s;&|(])(?:rm|shred|mkfs\S*|sudo|dd|truncate|killall|pkill)\s|\s-delete\b|--no-verify|rmtree|chmod\s+(?:-R\s+)?777|` +
		`git\s+(?:reset\s+--hard|clean\b|push\b.*(?:--force|\s-f\b))|\b(?:drop|truncate)\s+(?:table|database)|\bdelete\s+from|\|\s*(?:ba|z)?sh\b`)
})

// destroys reports whether a command looks as if it removes work or switches off a safeguard. Like any pattern it only advises.
func destroys(command string) bool { return destructive().MatchString(command) }
