package app

import (
	"slices"

	"chela/internal/memory"
	"chela/internal/skill"
	"chela/internal/tool"
)

// SkillsConfig is the [skills] table.
type SkillsConfig skill.Config

// Check names the key that is wrong, if any.
func (c SkillsConfig) Check() (key string, err error) { return skill.Config(c).Check() }

func (c SkillsConfig) secrets() []string { return []string{c.Token} }

func (a *App) openSkills() {
	// This is the shell that the process tool and /stop know, and it is wrapped for undo.
	shell := a.runner.Tools[slices.IndexFunc(a.runner.Tools, func(t tool.Tool) bool { return t.Name == "shell" })]
	library := skill.New(skill.Options{Runner: a.runner, Shell: shell, Undoable: a.undo.Wrap, Splitter: memory.Splitter, Version: Version(),
		Settings: func() skill.Config { return skill.Config(a.live.current().Skills) }})
	a.skills = library
	a.runner.Extend(library.Offer)
	a.runner.AddShortcuts(library.Shortcuts)
	a.runner.Handle("skills", library.Command)
	a.jobs.Manual = library.Manual
	a.routes = append(a.routes, library.Routes)
}
