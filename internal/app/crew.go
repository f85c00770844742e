package app

import (
	"errors"

	"chela/internal/config"
	"chela/internal/conversation"
	"chela/internal/cost"
	"chela/internal/crew"
	"chela/internal/guard"
)

func (a *App) openCrew() {
	a.crew = crew.New(crew.Options{Runner: a.runner, Sandbox: a.sandbox, Undoable: a.undo.Wrap,
		Settings: func() (map[string]guard.Policy, map[string]cost.Limits) {
			now := a.live.current()
			return now.Agents, now.Budget.Agents
		},
		Edit: func(change func(*config.Draft) error) error {
			defer a.live.reload()
			err := config.Edit(a.live.home, func(d *config.Draft) error {
				if err := change(d); err != nil {
					return err
				}
				return d.Load(new(defaults(a.live.home)))
			})
			if wrong, ok := errors.AsType[*config.Error](err); ok && wrong.Key != "" {
				return conversation.Refuse("%s: %s", wrong.Key, wrong.Problem)
			}
			return err
		}})
	a.routes, a.closers = append(a.routes, a.crew.Routes), append(a.closers, a.crew.Close)
}
