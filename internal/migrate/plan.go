// Package migrate moves a home of OpenClaw or Hermes Agent into Chela. Reading one makes a plan of steps.
// Each step leaves a receipt in the store, and what has a receipt never comes again.
package migrate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode"

	"github.com/gofrs/flock"

	"chela/internal/app"
	"chela/internal/client"
	"chela/internal/config"
	"chela/internal/secret"
	"chela/internal/textfile"
)

// Options says what to import.
type Options struct {
	Program, From string
	Secrets       bool
	// Owners are the user's own accounts in chat apps.
	Owners []string
}

// Plan is what an import would do. It holds the home's import lock until it is closed.
type Plan struct {
	Options
	ctx      context.Context
	api      *client.Client
	home     string
	lock     *flock.Flock
	settings app.Config // Chela's, as they will be
	env      map[string]string
	known    map[string]bool // receipts
	secrets  []string        // the source's, which are taken out of all text

	named   bool   // Owners is complete, and no more are guessed
	bot     string // the receipt of the one Telegram bot that comes
	waiting bool   // the default model needs --secrets

	steps   []step
	skipped []string
	chats   []chat
}

type step struct {
	kind, text string
	receipts   []string
	do         func() error
}

// Read looks at the other program's home, and changes nothing.
func Read(ctx context.Context, api *client.Client, o Options) (_ *Plan, err error) {
	p := &Plan{Options: o, ctx: ctx, api: api, known: map[string]bool{}, named: len(o.Owners) > 0}
	p.Owners = nil
	for _, owner := range o.Owners {
		if id := accountID(owner); id != "" { // which would make the nameless the owner
			p.Owners = append(p.Owners, id)
		}
	}
	read, variable, usual := p.openClaw, "OPENCLAW_STATE_DIR", []string{"~/.openclaw", "~/.clawdbot", "~/.moltbot"}
	if o.Program == "hermes" {
		read, variable, usual = p.hermes, "HERMES_HOME", []string{"~/.hermes"}
	} else if o.Program != "openclaw" {
		return nil, fmt.Errorf("cannot import from %.40q; name openclaw or hermes", o.Program)
	}
	found := slices.IndexFunc(usual, func(dir string) bool { return textfile.Exists(expand(dir)) })
	if p.From, err = filepath.Abs(expand(cmp.Or(o.From, os.Getenv(variable), usual[max(found, 0)]))); err != nil {
		return nil, err
	}
	if p.home, err = config.Home(); err != nil {
		return nil, err
	}
	if p.settings, _, err = app.LoadConfig(p.home); err != nil {
		return nil, err
	}
	receipts, err := client.Do[[]string](ctx, api, http.MethodGet, "/api/import", nil)
	if err != nil {
		return nil, err
	}
	for _, receipt := range receipts {
		p.known[receipt] = true
	}
	p.env, p.lock = p.dotenv(p.home), flock.New(filepath.Join(p.home, "run", "import.lock"))
	if locked, err := p.lock.TryLock(); !locked {
		return nil, cmp.Or(err, errors.New("another import is running"))
	}
	if err := cmp.Or(read(), ctx.Err()); err != nil {
		p.Close()
		return nil, err
	}
	p.planChats()
	return p, nil
}

// Close lets another import start.
func (p *Plan) Close() { _ = p.lock.Close() } // the lock goes with the process anyway

func (p *Plan) receipt(parts ...string) string {
	sum := sha256.Sum256([]byte(p.Program + "\x00" + strings.Join(parts, "\x00")))
	return fmt.Sprintf("%x", sum[:10])
}

// fresh reports whether a thing is neither imported nor planned, and counts it as planned from now.
func (p *Plan) fresh(receipt string) bool {
	was := p.known[receipt]
	p.known[receipt] = true
	return !was
}

func (p *Plan) add(kind, text string, do func() error, receipts ...string) {
	p.steps = append(p.steps, step{kind, text, receipts, do})
}

func (p *Plan) skip(what string, why any) {
	if line := fmt.Sprintf("%s: %v", strings.ReplaceAll(what, p.From+string(filepath.Separator), ""), why); !slices.Contains(p.skipped, line) {
		p.skipped = append(p.skipped, line)
	}
}

func (p *Plan) post(path string, body any) error {
	_, err := client.Do[any](p.ctx, p.api, http.MethodPost, path, body)
	return err
}

// hide notes a secret of the source. A short word, as local servers are given for a key, is none.
func (p *Plan) hide(value string) {
	if len(value) >= 12 && !slices.Contains(p.secrets, value) {
		p.secrets = append(p.secrets, value)
	}
}

func (p *Plan) redactor() secret.Redactor { return secret.NewRedactor(p.secrets) }

// Empty reports whether there is nothing new.
func (p *Plan) Empty() bool { return len(p.steps) == 0 }

// String is the preview.
func (p *Plan) String() string {
	lines := []string{"From " + p.From + ":"}
	if p.Empty() {
		lines[0] = "There is nothing new in " + p.From + "."
	}
	for _, kind := range []string{"Persona", "Memory", "Skill", "Model", "MCP", "Channel", "Job", "History"} {
		for _, s := range p.steps {
			if s.kind == kind && s.text != "" {
				lines = append(lines, fmt.Sprintf("  %-8s %s", kind, textfile.OneLine(s.text)))
			}
		}
	}
	if len(p.skipped) > 0 {
		lines = append(lines, "", "Skipped:")
	}
	for _, line := range p.skipped {
		lines = append(lines, "  "+textfile.OneLine(line))
	}
	return p.redactor().Redact(strings.Join(lines, "\n")) + "\n"
}

// Apply takes the steps. One that fails does not hold up those of other kinds.
func (p *Plan) Apply(ctx context.Context, progress func(done, total int)) (failures error) {
	broken := map[string]bool{}
	for i, s := range p.steps {
		if progress(i, len(p.steps)); ctx.Err() != nil {
			return errors.New("the import was interrupted")
		} else if broken[s.kind] {
			continue
		}
		err := s.do()
		if err == nil && len(s.receipts) > 0 {
			err = p.post("/api/import", app.Shipment{Receipts: s.receipts})
		}
		if err != nil {
			failures = errors.Join(failures, fmt.Errorf("%s: %w", strings.TrimSpace(fmt.Sprintf("%s %.60s", s.kind, s.text)), err))
			broken[s.kind] = s.kind == "Model" || s.kind == "Channel" || s.kind == "History" // later ones build on it
		}
	}
	return failures
}

// slug makes a name that is safe as a folder, a table and a variable.
func slug(name string) string {
	return cmp.Or(strings.Join(strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }), "-"), "unnamed")
}

// vacant returns name, with a number after it if need be.
func vacant(name, joint string, taken func(string) bool) string {
	free := name
	for n := 2; taken(free); n++ {
		free = fmt.Sprint(name, joint, n)
	}
	return free
}
