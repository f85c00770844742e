package app

import (
	"net/http"
	"sync"

	"chela/internal/client"
	remote "chela/internal/connect/a2a"
	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/people"
	"chela/internal/protocol/a2a"
	"chela/internal/protocol/mcp"
	"chela/internal/token"
	"chela/internal/tool"
)

// A2AConfig is the [a2a] table: other agents, by name.
type A2AConfig map[string]remote.Config

func (c A2AConfig) secrets() (values []string) {
	for _, agent := range c {
		values = append(values, agent.Token)
	}
	return values
}

// openDoors lets other programs in, and the owner's agents out to other agents.
func (a *App) openDoors() {
	tokens := &token.Keeper{Runner: a.runner}
	a.routes = append(a.routes, tokens.Routes)
	a.openOperations(tokens)
	door := sync.OnceValue(func() *mcp.Door {
		return &mcp.Door{Runner: a.runner, Tokens: tokens, API: client.Local(a.Handler), Version: Version()}
	})
	a.doors["/mcp"] = tokens.Admit(func(w http.ResponseWriter, r *http.Request, t token.Token) { door().Serve(w, r, t) })
	a.doors["POST "+a2a.Path] = tokens.Admit(a2a.Door{Runner: a.runner, Tokens: tokens}.Serve)
	a.doors["GET /.well-known/agent-card.json"] = http.HandlerFunc(a2a.Card)

	remotes := func() map[string]remote.Config { return a.live.current().A2A }
	tools := []tool.Tool{remote.Tool(a.db, remotes)}
	a.runner.Extend(func(turn guard.Turn) conversation.Offer {
		if all := remotes(); len(all) > 0 && turn.Audience == people.OwnerID {
			return conversation.Offer{Tools: tools, Prompt: remote.Prompt(all)}
		}
		return conversation.Offer{}
	})
}
