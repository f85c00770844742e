package app

import (
	"context"
	"net"
	"slices"

	"chela/internal/browser"
	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/tool"
	"chela/internal/tools/web"
)

func (a *App) openBrowser() {
	settings := func() browser.Config { return a.live.current().Browser }
	b := &browser.Browser{Runner: a.runner, Settings: settings, Dir: runDir(a.live.home), Link: func(id string) string {
		if a.live.listening == nil {
			return ""
		}
		at := *a.live.listening
		if at.IP.IsUnspecified() {
			at.IP = net.IPv4(127, 0, 0, 1)
		}
		return "http://" + at.String() + "/#/browser/" + id
	}}
	a.runner.Extend(func(turn guard.Turn) conversation.Offer { return b.Offer(turn, a.undo.Wrap) })
	a.runner.Tools[slices.IndexFunc(a.runner.Tools, func(t tool.Tool) bool { return t.Name == "web_fetch" })] = web.Fetch(b.Render)
	a.routes, a.closers = append(a.routes, b.Routes), append(a.closers, b.Close)
	a.forget = append(a.forget, b.Forget)
	a.checks = append(a.checks, func() []Check {
		if settings().Disabled {
			return nil
		}
		return []Check{{Name: "Browser", Optional: settings().Program == "", Look: func(context.Context) (string, error) { return settings().Find() }}}
	})
}
