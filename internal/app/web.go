package app

import (
	"fmt"
	"net"
	"net/http"
	"sync"

	"chela/internal/channel/markup"
	"chela/internal/llm/route"
	"chela/internal/people"
	"chela/internal/settings"
	"chela/internal/tool"
	"chela/internal/tools/web"
	"chela/internal/webapp"
)

// openWeb adds the web app, with its devices, their notifications and the settings that it edits.
func (a *App) openWeb() {
	a.devices = &webapp.Devices{DB: a.db, Record: a.runner.Record, Provider: func() webapp.Provider { return a.live.current().SignIn }}
	for _, pattern := range webapp.Patterns() {
		a.doors[pattern] = http.HandlerFunc(webapp.Files)
	}
	for pattern, door := range a.devices.Doors() {
		a.doors[pattern] = door
	}
	home := a.live.home
	a.push = &webapp.Push{Home: home, Devices: a.devices, Runner: a.runner, Plain: func(text string) string { return markup.Parse(text).String() }}
	a.runner.AddReader(a.push)
	editor := &settings.Editor{Home: home, Record: a.runner.Record, Reload: a.live.reload, Secrets: a.live.knownSecrets,
		Describe: sync.OnceValue(func() settings.Setting { return settings.Describe(defaults(home), needsRestart()) }),
		Check:    func(load func(any) error) error { return load(new(defaults(home))) },
		Models:   func() map[string]route.Config { return a.live.current().Models }, Listening: func() *net.TCPAddr { return a.live.listening },
		Bots: a.hub.Configured, LinkCode: a.hub.LinkCode}
	a.routes, a.closers = append(a.routes, a.devices.Routes, a.push.Routes, editor.Routes), append(a.closers, a.push.Close)
}

// webTools search as the settings say at each call.
func (m *live) webTools() []tool.Tool {
	tools := web.Tools(web.Config{})
	tools[1].Prepare = func(args string) (tool.Action, error) { return web.Tools(m.current().Web)[1].Prepare(args) }
	return tools
}

// SignInLink is the address that a code opens.
func SignInLink(url, code string) string { return url + "/#/sign-in/" + code }

func (a *App) printLink(url string) {
	if invitation, err := people.Invite(a.db, people.OwnerID, people.Shortly, false); err == nil { // `chela web` would say what is wrong
		fmt.Printf("\nOpen Chela at %s\nThe link works once, for 15 minutes. `chela web` prints another.\n\n", SignInLink(url, invitation.Code))
	}
}
