package app

import (
	"cmp"
	"path/filepath"

	"chela/internal/agent"
	"chela/internal/channel/platforms"
	"chela/internal/directory"
)

func (a *App) hasBot(name string) bool {
	for _, bot := range a.hub.Configured() {
		if cmp.Or(bot.Agent, agent.Default) == name {
			return true
		}
	}
	return false
}

func (a *App) openDirectory() {
	d := &directory.Directory{DB: a.db, Record: a.runner.Record, Folder: filepath.Join(a.live.home, "wiki", "people"),
		Settings:   func() directory.Config { return a.live.current().Directory },
		IsPlatform: func(name string) bool { _, err := platforms.Find(name); return err == nil }}
	a.routes = append(a.routes, d.Routes)
}
