package app

import (
	"context"
	"strings"

	"chela/internal/conversation"
	"chela/internal/document"
	"chela/internal/engine"
	"chela/internal/guard"
	"chela/internal/people"
	"chela/internal/tool"
	"chela/internal/tools/desktop"
)

// openSenses offers the camera and microphone, and the desktop if that is turned on, in the owner's own conversations.
func (a *App) openSenses() {
	d := desktop.Desktop{Settings: func() desktop.Config { return a.live.current().Desktop }, Getenv: a.getenv}
	tools := []tool.Tool{a.undo.Wrap(d.Capture()), a.undo.Wrap(d.Tool())}
	a.runner.Extend(func(turn guard.Turn) conversation.Offer {
		switch {
		case turn.Audience != people.OwnerID || turn.Person.ID != people.OwnerID:
			return conversation.Offer{}
		case d.Settings().Enabled:
			return conversation.Offer{Tools: tools}
		}
		return conversation.Offer{Tools: tools[:1:1]}
	})
	a.checks = append(a.checks, func() []Check {
		found := func(name string, e engine.Engine) Check {
			return Check{Name: name, Optional: true, Look: func(context.Context) (string, error) { return e.Find("") }}
		}
		checks := []Check{
			{Name: "Text in images", Optional: true, Look: func(ctx context.Context) (string, error) {
				languages, err := document.Languages(ctx)
				return "Tesseract, with " + strings.Join(languages, ", "), err
			}},
			found("Scanned PDFs", document.Poppler()), found("Camera and microphone", engine.FFmpeg()),
			found("Python", engine.Engine{Name: "Python 3", For: "the python tool", Programs: []string{"python3"}, Get: map[string]string{"": "apt install python3", "darwin": "brew install python"}}),
		}
		if d.Settings().Enabled {
			checks = append(checks, Check{Name: "Desktop", Look: d.Look})
		}
		return checks
	})
}
