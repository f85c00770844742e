package mcp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/people"
	"chela/internal/tool"
)

const maxPrompt = 1500

// view is the servers that one turn may use.
type view struct {
	servers []*server
	// allows reports whether the agent's rules let it have the tool of this name.
	allows func(name string) bool
}

func (c *Client) view(agent, audience, conversation string, person people.Person) view {
	v := view{allows: func(string) bool { return true }, servers: slices.DeleteFunc(c.serversOf(conversation), func(s *server) bool {
		return s.config.Disabled || !s.serves(agent) ||
			audience != people.OwnerID && (!s.config.Shared || !people.IsRoom(audience) && !person.Role.AtLeast(people.Member))
	})}
	if len(v.servers) > 0 && c.Runner.Guard.Policy(agent).Tools != nil {
		gate, err := c.Runner.Guard.Open(guard.Turn{Agent: agent, Audience: audience, Person: person, Folder: c.Runner.Agents.Folder(agent)})
		v.allows = func(name string) bool { return err == nil && len(gate.Tools([]tool.Tool{{Name: name}})) > 0 }
	}
	return v
}

func (s *server) serves(agent string) bool {
	return len(s.config.Agents) == 0 || slices.Contains(s.config.Agents, agent)
}

// Offer is what the servers add to a turn. It waits for none of them.
func (c *Client) Offer(turn guard.Turn) conversation.Offer {
	v := c.view(turn.Agent, turn.Audience, turn.Conversation, turn.Person)
	for _, above := range turn.Above {
		v.servers = slices.DeleteFunc(v.servers, func(s *server) bool { return !s.serves(above.Agent) })
	}
	if len(v.servers) == 0 {
		return conversation.Offer{}
	}
	return conversation.Offer{Tools: []tool.Tool{v.tool()}, Prompt: v.prompt(), Find: v.find}
}

// prompt names as many servers as fit, and then the tools of those whose tools fit too.
func (v view) prompt() string {
	const intro = `These MCP servers have more tools, named SERVER__tool, for use_tool. To find them and their arguments, use the tool mcp with {"query":"words"} or {"server":"NAME"}. It also reads their resources and prompts.`
	var lines []string
	room := maxPrompt - len(intro) - len("\n\n\nand 100000 more")
	for i, s := range v.servers {
		if room -= len("\n- " + s.prefix); room < 0 {
			lines = append(lines, fmt.Sprintf("and %d more", len(v.servers)-i))
			break
		}
		lines = append(lines, "- "+s.prefix)
	}
	for i := 0; i < len(lines) && room > 0; i++ {
		s, list := v.servers[i], ""
		s.lock.Lock()
		names := s.pinned
		s.lock.Unlock()
		for _, name := range names {
			if len(list) <= room && v.allows(name) {
				list += ", " + strings.TrimPrefix(name, s.prefix+tool.Joint)
			}
		}
		if len(list) > room {
			list = fmt.Sprintf(", (%d tools)", len(names))
		}
		if list != "" && len(list) <= room {
			lines[i], room = lines[i]+":"+list[1:], room-len(list)
		}
	}
	return intro + "\n" + strings.Join(lines, "\n")
}

// find asks the server, so that the guard decides on what that says of the tool today.
func (v view) find(ctx context.Context, name string) (tool.Tool, error) {
	prefix, _, joined := strings.Cut(name, tool.Joint)
	s, err := named(v.servers, prefix)
	if !joined || err != nil || !v.allows(name) {
		return tool.Tool{}, tool.ErrUnknown
	}
	is := func(t remoteTool) bool { return t.Alias == name }
	offered, err := s.current(ctx, func(l *listing) bool { return slices.ContainsFunc(l.Tools, is) })
	if err != nil {
		return tool.Tool{}, err
	}
	if i := slices.IndexFunc(offered.Tools, is); i >= 0 {
		return s.tool(offered.Tools[i]), nil
	}
	return tool.Tool{}, fmt.Errorf("%s has no tool %.100q; search for it with the tool mcp", s.name, name)
}

func (s *server) service(action string) *tool.Service {
	name := strings.ReplaceAll(s.name, "/", "_")
	if s.lentTo != "" { // a project can name it, so it must not have the grants of the owner's server of that name
		name = "editor:" + name
	}
	return &tool.Service{Name: name, Action: action}
}

func (s *server) tool(t remoteTool) tool.Tool {
	effect := tool.Effect{Kind: tool.Write, Service: s.service(strings.TrimPrefix(t.Alias, s.prefix+tool.Joint))}
	if t.Hints.ReadOnlyHint {
		effect.Kind = tool.Read
	}
	effect.Service.Closed = t.Hints.OpenWorldHint != nil && !*t.Hints.OpenWorldHint
	effect.Service.Destroys = t.Hints.DestructiveHint != nil && *t.Hints.DestructiveHint
	prepare := func(args string) (tool.Action, error) {
		var fields map[string]json.RawMessage // numbers stay as they were written
		if json.Unmarshal([]byte(cmp.Or(strings.TrimSpace(args), "{}")), &fields) != nil || fields == nil {
			return tool.Action{}, errors.New(t.Alias + " did not run, as its arguments are not a JSON object")
		}
		var schema struct{ Required []string }
		_ = json.Unmarshal(t.Schema, &schema) // the rest is the server's to check
		if missing := slices.DeleteFunc(schema.Required, func(name string) bool { return fields[name] != nil }); len(missing) > 0 {
			return tool.Action{}, fmt.Errorf("%s did not run, as it needs %s", t.Alias, strings.Join(missing, ", "))
		}
		effect := effect
		if len(fields) > 0 {
			effect.Summary = clip(args, 300)
		}
		return tool.Action{Effect: effect, Run: func(ctx context.Context, _ tool.Env) (tool.Result, error) {
			return s.ask(ctx, func(ctx context.Context, session *sdk.ClientSession, out *rendering) error {
				result, err := session.CallTool(ctx, &sdk.CallToolParams{Name: t.Name, Arguments: fields})
				if err == nil {
					out.call(result)
				}
				return err
			})
		}}, nil
	}
	return tool.Tool{Name: t.Alias, Description: clip(t.Description, 8000), Prominence: tool.OnDemand, Schema: func() json.RawMessage { return t.Schema }, Prepare: prepare}
}

// ask makes a request whose answer is for the model.
func (s *server) ask(ctx context.Context, do func(context.Context, *sdk.ClientSession, *rendering) error) (tool.Result, error) {
	var out rendering
	if err := s.use(ctx, func(ctx context.Context, l *link) error { return do(ctx, l.session, &out) }); answered(err) || errors.Is(err, errForgotten) {
		out.Failed = true
		out.say("%s", err)
	} else if err != nil {
		return tool.Result{}, err
	}
	out.Text = clip(s.scrub(cmp.Or(strings.Join(out.parts, "\n"), "(no content)")), maxText)
	if !s.config.Trusted {
		out.Untrusted = "the MCP server " + s.name
	}
	return out.Result, nil
}
