package app

import (
	"context"
	"errors"

	"chela/internal/agent"
	"chela/internal/voice"
)

func (a *App) openVoice() {
	v := &voice.Voice{Home: a.live.home, Settings: func() voice.Config { return a.live.current().Voice }, Hide: a.hideFromServer, Spend: a.chargeEmbedding,
		Sandbox: a.sandbox, Cell: a.runner.Agents.Workspace(agent.Default, ".voice")} // which is no one's
	a.runner.Hear, a.hub.Speaker = v.Transcribe, v
	a.routes, a.closers = append(a.routes, v.Routes), append(a.closers, v.Close)
	a.checks = append(a.checks, func() (checks []Check) {
		for _, need := range v.Needs() {
			checks = append(checks, Check{Name: need.Name, Optional: v.Settings() == voice.Config{}, Look: func(context.Context) (string, error) {
				if need.Problem != "" {
					return "", errors.New(need.Problem)
				}
				return need.Found, nil
			}})
		}
		return checks
	})
}
