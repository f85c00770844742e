package guard

import (
	"regexp"
	"sync"

	"chela/internal/people"
	"chela/internal/tool"
)

// runsCommands matches the usual terminals and launchers. A grant for one would be a shell with no sandbox, contract or hook.
var runsCommands = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`termi|term\d*\b|[ck]onsole|rxvt|(power|gnome-|plasma)shell|appfinder|` +
		`\b(alacritty|blackbox|cmd|conhost|foot|ghostty|guake|hyper|kgx|kitty|krunner|mintty|ptyxis|putty|pwsh|rofi|sakura|st|tabby|tilda|tilix|ulauncher|warp|yakuake)\b`)
})

// desktop weighs a step on the owner's screen. No sandbox holds it and anything may be written there, so it asks in every mode.
// A grant is for one application, which the tool keeps its input to: one for an editor opens no terminal.
func (w *weighing) desktop() error {
	d := w.Effect.Desktop
	ask := func(s Scope, risk Risk, why string) { w.needs = append(w.needs, need{s, risk, why, true}) }
	switch {
	case w.Audience != people.OwnerID || w.Person.ID != people.OwnerID:
		return refusal{why: "only the owner's private conversations can use the desktop"}
	case w.Effect.Kind == tool.Write && w.mode == ReadOnly:
		return w.onlyReading()
	case d.Acts && d.App == "":
		ask(scope(onceScope, "desktop"), High, "it uses your mouse and keyboard anywhere on the desktop, with your full rights")
	case d.Acts && runsCommands().MatchString(d.App):
		ask(scope(onceScope, "desktop"), High, "it uses your mouse and keyboard in "+d.App+", which runs any command with your full rights")
	case d.Acts:
		ask(scope(serviceScope, "chela-desktop/"+d.App), High, "it uses your mouse and keyboard in "+d.App+", outside the sandbox and beyond undo, and text on the screen could mislead it")
	}
	ask(scope(serviceScope, "chela-screen"), Medium, "it shows your screen to the model")
	return w.files()
}
