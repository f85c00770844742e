package settings

import (
	"context"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/agent"
	"chela/internal/channel"
	"chela/internal/config"
	"chela/internal/guard"
	"chela/internal/llm/route"
	"chela/internal/server"
)

// Editor changes the settings of one home.
type Editor struct {
	Home     string
	Describe func() Setting
	// Check calls load with the defaults, and Reload puts what was saved to use.
	Check  func(load func(into any) error) error
	Reload func()
	// Secrets are those that this process knows of, and Models those in the settings.
	Secrets   func() []string
	Models    func() map[string]route.Config
	Listening func() *net.TCPAddr
	Bots      func() map[string]channel.Config
	LinkCode  func(person string) (string, error)
	Record    func(guard.Action) error
}

// ConfigFile is chela.toml.
type ConfigFile struct {
	Path    string    `json:"path"`
	Version string    `json:"version"`
	Keys    []Setting `json:"keys"`
	Values  any       `json:"values,omitempty" doc:"As written, with •••••• for each secret. Absent if the file is not TOML"`
	Problem string    `json:"problem,omitempty" doc:"Why the file is not in use"`
	// Addresses has no names, which are in the values.
	Addresses []string `json:"addresses" doc:"Where other machines can connect. None while Chela listens on loopback only"`
	Port      int      `json:"port"`
}

// SettingChanges are saved together or not at all.
type SettingChanges struct {
	Changes []SettingChange `json:"changes" minItems:"1" maxItems:"200"`
	Version string          `json:"version,omitempty" doc:"That of the file in which the items of lists were counted"`
}

// Persona is an agent's SOUL.md.
type Persona struct {
	Agent string `json:"agent"`
	Text  string `json:"text"`
}

func (e *Editor) file() ConfigFile {
	root := e.Describe()
	file := ConfigFile{Path: filepath.Join(e.Home, config.File), Version: e.version(), Keys: root.Keys}
	getenv, err := config.LoadEnv(e.Home)
	if err == nil {
		err = e.Check(func(into any) error { return config.Load(e.Home, getenv, into) })
	}
	if err != nil {
		file.Problem = err.Error()
	}
	if tree, err := config.Written(e.Home); err == nil {
		file.Values = root.shown(tree, e.Secrets())
	}
	if at := e.Listening(); at != nil {
		file.Port = at.Port
		own, _ := net.InterfaceAddrs() // without them, an address can still be typed
		for _, addr := range own {
			if n, ok := addr.(*net.IPNet); ok && n.IP.IsGlobalUnicast() && (at.IP.IsUnspecified() || at.IP.Equal(n.IP)) {
				file.Addresses = append(file.Addresses, "http://"+net.JoinHostPort(n.IP.String(), strconv.Itoa(at.Port)))
			}
		}
	}
	return file
}

// Routes adds the settings, the personas and the first steps to the API.
func (e *Editor) Routes(api huma.API) {
	server.Route(api, http.MethodGet, "/api/settings", "get-settings-file", "Describe chela.toml, and read it without its secrets",
		func(context.Context, *struct{}) (ConfigFile, error) { return e.file(), nil })
	server.Route(api, http.MethodPatch, "/api/settings", "change-settings", "Change keys of chela.toml; secrets go to .env",
		func(_ context.Context, in *struct{ Body SettingChanges }) (server.Done, error) {
			return server.Done{}, e.apply(in.Body.Version, in.Body.Changes...)
		})
	agents := agent.Agents{Home: e.Home}
	server.Route(api, http.MethodGet, "/api/personas", "list-personas", "List the agents, each with its SOUL.md",
		func(context.Context, *struct{}) (all []Persona, err error) {
			names, err := agents.List()
			for _, name := range names {
				text, err := agent.Place{Folder: agents.Folder(name)}.Soul()
				if err != nil {
					return nil, err
				}
				all = append(all, Persona{name, text})
			}
			return all, err
		})
	server.Route(api, http.MethodPut, "/api/personas/{agent}", "set-persona", "Replace an agent's SOUL.md, and create the agent if it is new",
		func(_ context.Context, in *struct {
			Agent string `path:"agent" maxLength:"60"`
			Body  struct {
				Text string `json:"text"`
			}
		}) (server.Done, error) {
			folder := agents.Folder(in.Agent)
			if agents.Check(in.Agent) != nil && strings.Trim(in.Agent, "abcdefghijklmnopqrstuvwxyz0123456789_-") != "" {
				return server.Done{}, huma.Error400BadRequest("An agent's name can hold only small letters, digits, - and _.")
			} else if len(in.Body.Text) > 60<<10 {
				return server.Done{}, huma.Error400BadRequest("A persona can have at most 60 KiB here.")
			} else if err := os.MkdirAll(folder, 0o700); err != nil {
				return server.Done{}, err
			}
			err := config.Replace(filepath.Join(folder, "SOUL.md"), func(old string) (string, error) {
				if len(old) > 64<<10 { // only that much was shown
					return "", huma.Error409Conflict("SOUL.md is longer than 64 KiB; shorten it in an editor.")
				}
				return strings.TrimSpace(in.Body.Text) + "\n", nil
			})
			if err != nil {
				return server.Done{}, err
			}
			return server.Done{}, e.note(in.Agent, "changed SOUL.md")
		})
	e.setupRoutes(api)
}
