package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"golang.org/x/sync/errgroup"

	"chela/internal/channel"
	"chela/internal/channel/platforms"
	"chela/internal/config"
	"chela/internal/llm/provider"
	"chela/internal/secret"
	"chela/internal/settings"
)

const checkTime = time.Minute

// Check is one thing that `chela doctor` looks at.
type Check struct {
	Name string
	// Optional says that only a feature which is not in use depends on it.
	Optional bool
	// Look returns what it found, or what is wrong and how to mend it.
	Look func(context.Context) (string, error)
}

// Finding is what a Check found.
type Finding struct {
	Name string `json:"name"`
	// State is "ok", "problem" or, for what is Optional, "absent".
	State string `json:"state"`
	Text  string `json:"text"`
}

// Doctor looks a home over, also one that Chela cannot start on. bots are the daemon's, if one runs. With fix, it mends what loses nothing.
func Doctor(ctx context.Context, home string, bots []channel.State, fix bool) []Finding {
	checks := []Check{{Name: "Permissions", Look: func(context.Context) (string, error) { return checkModes(home, fix) }}}
	current, _, err := LoadConfig(home)
	checks = append(checks, Check{Name: "Disk", Look: func(context.Context) (string, error) { return checkDisk(home) }}, known("Settings", "they are valid", err))
	if err == nil {
		checks = append(checks, Check{Name: "Daemon", Look: func(ctx context.Context) (string, error) { return checkDaemon(ctx, home, current.Server.Listen) }})
		if a, err := Open(ctx, home, io.Discard); err != nil {
			checks = append(checks, known("Store", "", err))
		} else {
			defer a.Close()
			checks = slices.Concat(checks, a.machineChecks(), a.modelChecks(), a.botChecks(bots))
			for _, more := range a.checks {
				checks = append(checks, more()...)
			}
		}
	}
	findings := make([]Finding, len(checks))
	var all errgroup.Group
	all.SetLimit(8)
	for i, check := range checks {
		all.Go(func() error {
			ctx, cancel := context.WithTimeout(ctx, checkTime)
			defer cancel()
			text, err := check.Look(ctx)
			if findings[i] = (Finding{check.Name, "ok", text}); err != nil {
				findings[i] = Finding{check.Name, map[bool]string{false: "problem", true: "absent"}[check.Optional], err.Error()}
			}
			return nil
		})
	}
	_ = all.Wait() // each reports through its finding
	return findings
}

func known(name, text string, err error) Check {
	return Check{Name: name, Look: func(context.Context) (string, error) { return text, err }}
}

// checkModes looks for secrets that other users can read. A closed home hides all that is in it.
func checkModes(home string, fix bool) (string, error) {
	info, err := os.Stat(home)
	switch {
	case runtime.GOOS == "windows":
		return "they are not checked on Windows", nil
	case errors.Is(err, os.ErrNotExist), err == nil && info.Mode().Perm()&0o077 == 0:
		return "only you can open the home", nil
	case err != nil:
		return "", err
	case fix:
		return "the home was open to other users, and is now closed", os.Chmod(home, info.Mode().Perm()&^0o077)
	}
	var open []string
	for _, name := range []string{config.File, config.EnvFile, "token", "vault.key", "push.key", "chela.db", "agents"} {
		if info, err := os.Stat(filepath.Join(home, name)); err == nil && info.Mode().Perm()&0o066 != 0 {
			open = append(open, name)
		}
	}
	if len(open) > 0 || info.Mode().Perm()&0o022 != 0 {
		return "", fmt.Errorf("other users of this machine can reach %s; `chela doctor --fix` closes it", channel.Join(": ", home, strings.Join(open, ", ")))
	}
	return "only you can read the keys and the store", nil
}

// checkDisk also writes, since a mount or a folder's owner can forbid that.
func checkDisk(home string) (string, error) {
	if _, err := os.Stat(home); errors.Is(err, os.ErrNotExist) {
		return "the home is not made yet", nil
	}
	free, total := diskSpace(home)
	if troubles := machineTroubles(free, total, "", "", 1); troubles != nil {
		return "", errors.New(troubles[0])
	}
	probe, err := os.CreateTemp(home, ".doctor-")
	if err != nil {
		return "", fmt.Errorf("%s cannot be written (%w); check its owner and its mount", home, errors.Unwrap(err))
	}
	return humanize.Bytes(free) + " are free", errors.Join(probe.Close(), os.Remove(probe.Name()))
}

func checkDaemon(ctx context.Context, home, listen string) (string, error) {
	if daemon, err := FindDaemon(ctx, home); err != nil {
		return "", err
	} else if daemon != nil {
		return "it runs at " + daemon.URL, nil
	}
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		return "", fmt.Errorf("it could not start: %w; change listen under [server]", err)
	}
	return "it is not running; `chela serve` can listen on " + listen, listener.Close()
}

func (a *App) machineChecks() []Check {
	return []Check{
		{Name: "Store", Look: a.db.Check},
		{Name: "Vault", Look: func(context.Context) (string, error) {
			entries, err := a.runner.Guard.Vault.All()
			if locked := slices.DeleteFunc(slices.Clone(entries), func(e secret.Entry) bool { return !e.Locked }); len(locked) > 0 {
				return "", fmt.Errorf("its key does not open %d of its secrets, such as %s; restore vault.key or CHELA_VAULT_KEY, or set them again", len(locked), locked[0].Name)
			}
			return fmt.Sprintf("it holds %s, none locked", english.Plural(len(entries), "secret", "")), err
		}},
		{Name: "Agents", Look: func(context.Context) (string, error) {
			names, err := a.runner.Agents.List()
			for _, name := range names {
				_, _, broken := a.runner.Inventory(name) // which reads what a turn does before its first call
				err = errors.Join(err, broken)
			}
			return "the files and rules of " + english.Plural(len(names), "agent", "") + " can be read", err
		}},
		{Name: "Sandbox", Look: func(context.Context) (string, error) {
			status := a.sandbox.Status()
			if !status.Confined {
				return "", errors.New("commands are not confined, so each one asks: " + status.Detail)
			}
			return status.Detail, nil
		}},
	}
}

// modelChecks make one tiny call with each key.
func (a *App) modelChecks() (checks []Check) {
	for _, name := range slices.Sorted(maps.Keys(a.settings.Models)) {
		keys := a.settings.Models[name].Keys()
		for i, key := range keys {
			model, title := a.settings.Models[name].Config, "Model "+name
			if model.APIKey = key; len(keys) > 1 {
				title += fmt.Sprint(", key ", i+1)
			}
			checks = append(checks, Check{Name: title, Look: func(ctx context.Context) (string, error) {
				return channel.Join(" ", model.Model, "answers"), a.withoutSecrets(settings.TestModel(ctx, a.live.home, model))
			}})
		}
	}
	if checks != nil {
		return checks
	}
	return []Check{{Name: "Model", Look: func(ctx context.Context) (string, error) {
		found, ok := provider.Detect(ctx, a.getenv)
		if !ok {
			return "", errNoModel
		}
		return "none is set, but " + found.Provider + " was found and answers", a.withoutSecrets(provider.Test(ctx, found))
	}}}
}

func (a *App) withoutSecrets(err error) error {
	if err == nil {
		return nil
	}
	redactor, unread := a.runner.Guard.Redactor()
	return cmp.Or(unread, errors.New(redactor.Redact(err.Error())))
}

// botChecks believe the daemon where there is one, since a second connection could displace its own.
func (a *App) botChecks(running []channel.State) (checks []Check) {
	for _, name := range slices.Sorted(maps.Keys(a.settings.Channels)) {
		checks = append(checks, Check{Name: "Bot " + name, Look: func(ctx context.Context) (string, error) {
			bot, _, err := platforms.Bot(name, a.settings.Channels[name], channel.Notes{})
			i := slices.IndexFunc(running, func(s channel.State) bool { return s.Name == name && s.Running })
			switch {
			case err != nil || bot.Paused:
				return "it is paused", err
			case i < 0:
				who, err := bot.Identify(ctx)
				return who + " is ready for `chela serve`", err
			case !running[i].Connected:
				return "", errors.New(channel.Join(": ", "it is not connected", running[i].LastError))
			case running[i].GivenUp > 0:
				return "", fmt.Errorf("%d of its answers could not be delivered; see `chela outbox`", running[i].GivenUp)
			}
			return "it is connected", nil
		}})
	}
	return checks
}
