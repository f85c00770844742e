package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/people"
	"chela/internal/textfile"
)

// Command answers /mcp.
func (c *Client) Command(_ context.Context, caller conversation.Caller, _ string) (string, error) {
	var lines []string
	for _, s := range c.view(caller.Agent, caller.Owner, caller.ID(), caller.From).servers {
		status := s.status()
		line := fmt.Sprintf("- `%s`: %s, %d tools", s.name, status.State, len(status.Tools))
		if status.Error != "" && caller.Owner == people.OwnerID {
			line += ". " + textfile.OneLine(clip(status.Error, 300))
		}
		lines = append(lines, line)
		for _, prompt := range status.Prompts {
			lines = append(lines, "  - "+prompt)
		}
	}
	return cmp.Or(strings.Join(lines, "\n"), "There is no MCP server here. The owner can add one with `chela mcp add`."), nil
}

// Shortcuts makes slash commands of the servers' prompts. Only the server of the one that was typed is asked.
func (c *Client) Shortcuts(ctx context.Context, caller conversation.Caller) (all []conversation.Shortcut) {
	v := c.view(caller.Agent, caller.Owner, caller.ID(), caller.From)
	for _, s := range v.servers {
		typed, _, _ := strings.Cut(textfile.OneLine(caller.Text), " ")
		if !v.allows(alias(s.prefix, "mcp")) {
			continue
		} else if strings.HasPrefix(strings.ToLower(typed), "/"+strings.ToLower(s.prefix)+":") {
			offered, err := s.current(ctx, nil)
			if err == nil && !slices.ContainsFunc(offered.Prompts, func(p *sdk.Prompt) bool { return strings.EqualFold(s.command(p), typed[1:]) }) {
				err = fmt.Errorf("%s has no such prompt; /mcp lists them", s.name)
			}
			if err != nil {
				return []conversation.Shortcut{{Name: typed[1:], Expand: func(context.Context, string) (string, string, error) { return "", "", err }}}
			}
		}
		for _, p := range cmp.Or(s.known(), &listing{}).Prompts {
			all = append(all, conversation.Shortcut{Name: s.command(p), Help: clip(p.Description, 200), Expand: func(ctx context.Context, arg string) (string, string, error) {
				values, complete := promptArguments(p, arg)
				if !complete {
					return "", "", fmt.Errorf("write %s", usage("/"+s.command(p), p))
				}
				args, _ := json.Marshal(request{Action: "prompt", Server: s.name, Name: p.Name, Arguments: values}) // all strings
				result, err := c.Runner.Try(ctx, caller, v.tool(), string(args), nil, func([]guard.Scope) bool { return false })
				return "This command stands for the following request:\n" + result.Text, result.Untrusted, err
			}})
		}
	}
	return all
}

func (s *server) command(p *sdk.Prompt) string { return s.prefix + ":" + plain(p.Name, '-') }

func usage(name string, p *sdk.Prompt) string {
	for _, argument := range p.Arguments {
		if argument != nil && argument.Required {
			name += " " + argument.Name
		} else if argument != nil {
			name += " [" + argument.Name + "]"
		}
	}
	return strings.TrimSuffix("`"+name+"`: "+textfile.OneLine(clip(p.Description, 200)), ": ")
}

// promptArguments reads name=value, and gives the other words to the other arguments in order. The last one takes the rest.
func promptArguments(p *sdk.Prompt, text string) (values map[string]string, complete bool) {
	values = map[string]string{}
	open := slices.DeleteFunc(slices.Clone(p.Arguments), func(a *sdk.PromptArgument) bool { return a == nil })
	unquote := func(word string) string {
		if parts := strings.FieldsFunc(word, isQuote); len(parts) == 1 && strings.TrimFunc(word, isQuote) != word {
			return parts[0]
		}
		return word
	}
	var words []string // each with the space that follows it
	for _, word := range regexp.MustCompile(`(?:(?:[\w.-]+=)?["“][^"“”]*["”]|\S+)\s*`).FindAllString(text, -1) {
		name, value, paired := strings.Cut(word, "=")
		if i := slices.IndexFunc(open, func(a *sdk.PromptArgument) bool { return paired && strings.EqualFold(a.Name, name) }); i >= 0 {
			values[open[i].Name] = unquote(strings.TrimSpace(value))
			open = slices.Delete(open, i, i+1)
		} else {
			words = append(words, word)
		}
	}
	for ; len(open) > 0 && len(words) > 0; open, words = open[1:], words[1:] {
		if len(open) == 1 {
			words[0] = strings.Join(words, "")
		}
		values[open[0].Name] = unquote(strings.TrimSpace(words[0]))
	}
	return values, !slices.ContainsFunc(open, func(a *sdk.PromptArgument) bool { return a.Required })
}

func isQuote(r rune) bool { return r == '"' || r == '“' || r == '”' }
