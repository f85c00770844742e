package app

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"

	"chela/internal/guard"
	"chela/internal/secret"
)

// LogConfig is the [log] table.
type LogConfig struct {
	Format string `toml:"format"`
	Level  string `toml:"level"`
}

func (c LogConfig) level() (level slog.Level, err error) {
	err = level.UnmarshalText([]byte(cmp.Or(c.Level, "info")))
	return level, err
}

// Check names the key that is wrong, if any.
func (c LogConfig) Check() (key string, err error) {
	if _, err := c.level(); err != nil {
		return "level", errors.New("must be debug, info, warn or error")
	} else if c.Format != "" && c.Format != "text" && c.Format != "json" {
		return "format", errors.New("must be text or json")
	}
	return "", nil
}

// logger takes secrets out of each value before that is encoded, since quoting could disguise one.
func (m *live) logger(to io.Writer, gate *guard.Guard) *slog.Logger {
	var mu sync.Mutex
	var settings secret.Redactor
	known, built := m.secrets, 0
	redact := func(text string) string {
		mu.Lock()
		defer mu.Unlock()
		if m.mu.TryLock() { // its holder may be the one who logs
			known = m.secrets
			m.mu.Unlock()
		}
		if built != len(known) { // the list only grows
			settings, built = secret.NewRedactor(known), len(known)
		}
		return gate.LastRedactor().Redact(settings.Redact(text)) // the guard knows the vault's, once a turn could have met them
	}
	level, _ := m.settings.Log.level() // it was checked
	options := &slog.HandlerOptions{Level: level, ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		switch kind := a.Value.Kind(); {
		case kind == slog.KindString && a.Value.String() == "":
			return slog.Attr{}
		case kind == slog.KindString, kind == slog.KindAny && a.Key != slog.LevelKey:
			return slog.String(a.Key, redact(fmt.Sprint(a.Value.Any())))
		}
		return a
	}}
	if m.settings.Log.Format == "json" {
		return slog.New(slog.NewJSONHandler(to, options))
	}
	return slog.New(slog.NewTextHandler(to, options))
}
