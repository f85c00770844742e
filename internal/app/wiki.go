package app

import (
	"chela/internal/agent"
	"chela/internal/memory/wiki"
)

func (a *App) openWiki() {
	a.wiki = &wiki.Wiki{Runner: a.runner, Store: a.memory, Config: func() wiki.Config {
		config := a.live.current().Wiki
		if config.SharedWriters == nil {
			config.SharedWriters = []string{agent.Default}
		}
		return config
	}}
	a.facts.Pages, a.wiki.Changed = a.wiki.Standing, a.facts.Changed
	a.facts.Unshelve = a.wiki.Forget
	a.runner.Handle("wiki", a.wiki.Command)
	a.runner.Tools = append(a.runner.Tools, a.wiki.Tool())
}
