// Package wiki keeps documents as they came, and linked pages about them. The files are the truth, and the
// memory is their index. A model only ever adds to what a person has written.
package wiki

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base32"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/gofrs/flock"

	"chela/internal/compact"
	"chela/internal/config"
	"chela/internal/conversation"
	"chela/internal/document"
	"chela/internal/llm"
	"chela/internal/memory"
	"chela/internal/people"
	"chela/internal/store"
	"chela/internal/textfile"
)

const (
	maxPage = 4 << 20
	// standingTokens is the most that one wiki adds to the prompt.
	standingTokens = 1000
	// A model's page starts with modelTrust, and a person's edit gives personTrust.
	modelTrust, personTrust = 0.6, 0.9
)

// Config is the [wiki] table.
type Config struct {
	// SharedWriters are the agents that may write the shared wiki when an admin asks.
	SharedWriters []string `toml:"shared_writers"`
}

// Wiki is the wikis of one home. It does nothing until it is used.
type Wiki struct {
	Runner *conversation.Runner
	Store  *memory.Store
	Config func() Config
	// Changed is called after any change to a page.
	Changed func()

	seen sync.Map // of a folder to a sighting
}

// sighting is what a wiki added to the prompt when its files last had these stamps.
type sighting struct{ stamps, standing string }

// space is one wiki: an agent's for one audience, or the shared one.
type space struct {
	*Wiki
	memory.Scope
	dir string
}

func (w *Wiki) space(scope memory.Scope, shared bool) space {
	switch folder := w.Runner.Agents.Folder(scope.Agent); {
	case shared || scope.Audience == memory.Shared:
		return space{w, memory.Scope{Audience: memory.Shared}, filepath.Join(w.Runner.Agents.Home, "wiki")}
	case scope.Audience == people.OwnerID:
		return space{w, scope, filepath.Join(folder, "wiki")}
	default:
		return space{w, scope, filepath.Join(folder, "wikis", url.QueryEscape(scope.Audience))}
	}
}

func (w *Wiki) both(scope memory.Scope) []space {
	return []space{w.space(scope, false), w.space(scope, true)}
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return strings.ToLower(base32.StdEncoding.EncodeToString(sum[:]))[:10]
}

func (s space) id(kind, name string) string { return kind + digest(s.Agent, s.Audience, name) }

// list leaves out the shared entries that the scope also sees.
func (s space) list(ctx context.Context, kind memory.Kind, thread string) ([]memory.Entry, error) {
	all, err := s.Store.List(ctx, s.Scope, memory.Filter{Kinds: []memory.Kind{kind}, Thread: thread, Past: true})
	return slices.DeleteFunc(all, func(e memory.Entry) bool { return e.Owner != s.Audience }), err
}

func (s space) index(gone []string, entries ...memory.Entry) error {
	if len(gone)+len(entries) == 0 {
		return nil
	}
	defer s.Changed()
	s.seen.Delete(s.dir)
	return s.put(gone, entries...)
}

// Imported says that pages may have been stored with no files.
func (w *Wiki) Imported() { w.seen.Clear(); w.Changed() }

// put is index, for what shows in no prompt.
func (s space) put(gone []string, entries ...memory.Entry) error {
	return s.Runner.DB.Write(func(tx *store.Tx) error {
		if err := s.Store.Delete(tx, s.Audience, gone...); err != nil {
			return err
		}
		return s.Store.Put(tx, entries...)
	})
}

// page is a file's entry. Its Bucket is its layer, and its Confidence its trust.
type page struct {
	memory.Entry
	state
	// front is the lines of the front matter, with any keys of a person's own.
	front []string
}

type state struct {
	File  string `json:"file"`
	Stamp string `json:"stamp"`
	// Edited says that a person has written in it.
	Edited bool `json:"edited,omitempty"`
}

var layers = []string{"identity", "core", "context", "deep"}

func stands(layer string) bool { return layer == "identity" || layer == "core" }

// key is the same for all spellings of a title.
func key(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.L, unicode.M, unicode.N) || r == '+' || r == '#' {
			return r
		}
		return -1
	}, strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "the "))
}

func (p *page) field(name string) (at int, value string) {
	for i, line := range p.front {
		if k, v, ok := strings.Cut(line, ":"); ok && strings.EqualFold(strings.TrimRight(k, " "), name) {
			return i, strings.Trim(v, " \t\"'")
		}
	}
	return -1, ""
}

func (p *page) get(name string) string { _, value := p.field(name); return value }

// set leaves out what would make the line more than a plain value in YAML.
func (p *page) set(name, value string) {
	line := name + ": " + strings.TrimLeft(strings.NewReplacer(": ", " ", " #", " ").Replace(textfile.OneLine(value)), "-?:,[]{}#&*!|>'\"%@` ")
	switch at, _ := p.field(name); {
	case at >= 0 && value == "":
		p.front = slices.Delete(p.front, at, at+1)
	case at >= 0:
		p.front[at] = line
	case value != "":
		p.front = append(p.front, line)
	}
}

func stampOf(info fs.FileInfo) string { return fmt.Sprint(info.Size(), " ", info.ModTime().UnixNano()) }

// read takes a page's text from its file. One that is not as Chela left it was edited by a person.
func (p *page) read(root *os.Root) error {
	info, err := root.Stat(p.File)
	if err != nil {
		return err
	}
	data, err := textfile.Read(root, p.File, maxPage)
	old, text := p.Text, textfile.Decode(data)
	p.front = nil
	if front, body, ok := strings.Cut(text+"\n", "\n---\n"); ok && strings.HasPrefix(front, "---\n") {
		p.front, text = strings.Split(front, "\n")[1:], body
	}
	if p.Text = strings.TrimSpace(text); p.Stamp != stampOf(info) && p.Text != old {
		p.Edited, p.Confidence, p.Time = true, personTrust, info.ModTime()
	}
	p.Stamp = stampOf(info)
	return err
}

func (s space) entry(p *page) (memory.Entry, error) {
	redactor, err := s.Runner.Guard.Redactor(s.Audience)
	if err != nil {
		return p.Entry, err
	}
	p.ID, p.Kind, p.Agent, p.Owner, p.Source = s.id("p", p.File), memory.Page, s.Agent, s.Audience, "wiki"
	p.Author, p.Untrusted, p.Text = p.get("authors"), p.get("untrusted"), redactor.Redact(p.Text)
	if p.Bucket = strings.ToLower(p.get("layer")); !slices.Contains(layers, p.Bucket) {
		p.Bucket = "context"
	}
	p.Data, err = json.Marshal(p.state)
	return p.Entry, err
}

func titleOf(file string) string { return strings.TrimSuffix(path.Base(file), path.Ext(file)) }

// stamps lists the pages' files. Folders of a person's making are looked into.
func (s space) stamps() (map[string]string, error) {
	found := map[string]string{}
	err := fs.WalkDir(os.DirFS(s.dir), ".", func(name string, d fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist), errors.Is(err, fs.ErrPermission) && name != ".":
		case err != nil:
			return err
		case d.IsDir() && name != "." && (name == "sources" || d.Name()[0] == '.'):
			return fs.SkipDir
		case d.Type().IsRegular() && d.Name()[0] != '.' && strings.EqualFold(path.Ext(name), ".md"):
			if info, err := d.Info(); err == nil && info.Size() <= maxPage {
				found[name] = stampOf(info)
			}
		}
		return nil
	})
	return found, err
}

// desk is a wiki that is held against other writers, with its index up to date.
type desk struct {
	space
	root  *os.Root
	pages []*page
}

// with calls use on the wiki. One that has no folder is given one only if create is set.
func (s space) with(ctx context.Context, create bool, use func(*desk) error) error {
	err := s.hold(ctx, create, func(d *desk) error {
		if err := d.sync(ctx); err != nil {
			return err
		}
		return use(d)
	})
	if errors.Is(err, errNoFolder) && !create {
		return s.with(ctx, true, use)
	}
	return err
}

var errNoFolder = errors.New("the wiki has no folder")

// restore gives an imported page its file, unless the wiki has one of that name.
func (d *desk) restore(p *page, files map[string]string) error {
	if d.root == nil {
		return errNoFolder
	} else if !fs.ValidPath(p.File) || !strings.EqualFold(path.Ext(p.File), ".md") || strings.HasPrefix(p.File, "sources/") || strings.Contains("/"+p.File, "/.") {
		p.File = document.SafeName(cmp.Or(p.Title, p.ID)) + ".md"
	}
	if id := p.ID; files[p.File] == "" {
		p.Title, p.Confidence = titleOf(p.File), cmp.Or(p.Confidence, modelTrust)
		if err := cmp.Or(d.root.MkdirAll(path.Dir(p.File), 0o700), d.edit(p, func() error {
			p.set("layer", p.Bucket)
			p.sign(p.Author, p.Untrusted)
			return nil
		})); err != nil {
			return err
		} else if files[p.File] = p.Stamp; id != p.ID {
			return d.index([]string{id})
		}
	}
	return nil
}

// hold is with, for work that needs no pages. Turns wait for it, so nothing slow is done inside.
func (s space) hold(ctx context.Context, create bool, use func(*desk) error) (err error) {
	d := &desk{space: s}
	if create {
		if err := os.MkdirAll(s.dir, 0o700); err != nil {
			return err
		}
	}
	if d.root, err = os.OpenRoot(s.dir); err == nil {
		defer d.root.Close()
		lock := flock.New(filepath.Join(s.dir, ".lock"))
		defer lock.Close()
		_, err = lock.TryLockContext(ctx, 5*time.Millisecond)
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return use(d)
}

func (d *desk) sync(ctx context.Context) error {
	files, err := d.stamps()
	stored, unlisted := d.list(ctx, memory.Page, "")
	if err = cmp.Or(err, unlisted); err != nil || d.root == nil && len(files) > 0 {
		return err
	}
	var gone []string
	known, changed := map[string]*page{}, []memory.Entry{}
	for _, e := range stored {
		p := &page{Entry: e}
		if json.Unmarshal(e.Data, &p.state) != nil || p.File == "" { // it never had a file
			continue
		} else if e.Source == memory.Imported {
			if e.Agent != d.Agent { // it is no one wiki's
				continue
			} else if err := d.restore(p, files); err != nil {
				return err
			} else if p.ID != d.id("p", p.File) { // it stays beside the page of that name
				continue
			}
		}
		if known[p.File] = p; files[p.File] == "" {
			if gone = append(gone, p.ID); d.root != nil {
				_ = d.root.RemoveAll(history(p.ID)) // a folder that is read-only must not stop every turn
			}
		}
	}
	for file, stamp := range files {
		p := cmp.Or(known[file], &page{Entry: memory.Entry{Title: titleOf(file)}, state: state{File: file}})
		if p.Stamp != stamp || p.Source == memory.Imported {
			was := p.Entry
			if err := p.read(d.root); err != nil { // one such file must not stop every turn
				slog.Warn("a page of the wiki cannot be read", "error", err)
				continue
			}
			e, err := d.entry(p)
			if err != nil {
				return err
			} else if err := d.outdate(p, was.Text, was.Time); err != nil {
				slog.Warn("a page's earlier text cannot be kept", "error", err)
			}
			changed = append(changed, e)
		}
		d.pages = append(d.pages, p)
	}
	slices.SortFunc(d.pages, func(a, b *page) int { return strings.Compare(a.File, b.File) })
	return d.index(gone, changed...)
}

// find returns the page with this ID or title, or nil.
func (d *desk) find(name string) (found *page) {
	want := key(name)
	for _, p := range d.pages {
		if p.ID == name || p.Title == name {
			return p
		} else if found == nil && want != "" && key(p.Title) == want {
			found = p
		}
	}
	return found
}

// edit changes a page as its file is at this moment.
func (d *desk) edit(p *page, change func() error) error {
	if err := p.read(d.root); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	was := p.Entry
	if err := change(); err != nil {
		return err
	}
	p.set("layer", cmp.Or(p.get("layer"), "context"))
	text := "---\n" + strings.Join(p.front, "\n") + "\n---\n\n" + p.Text + "\n"
	if len(text) > maxPage {
		return conversation.Refuse("a page holds %d MiB at most", maxPage>>20)
	} else if err := textfile.Write(d.root, p.File, []byte(text), textfile.KeepMode); err != nil {
		return err
	}
	info, err := d.root.Stat(p.File)
	if err != nil {
		return err
	}
	p.Stamp, p.Time = stampOf(info), info.ModTime()
	e, err := d.entry(p)
	if err != nil {
		return err
	}
	return cmp.Or(d.index(nil, e), d.outdate(p, was.Text, was.Time))
}

// sign adds an author, and marks what came from untrusted content.
func (p *page) sign(author, untrusted string) {
	if known := p.get("authors"); !slices.Contains(strings.Split(known, ", "), author) {
		p.set("authors", strings.TrimPrefix(known+", "+author, ", "))
	}
	p.set("untrusted", cmp.Or(p.get("untrusted"), untrusted))
}

func (p *page) move(by float64) { p.Confidence = min(max(p.Confidence+by, 0.05), 1) }

// Standing returns the identity and core pages for a prompt, and takes in a person's edits on the way.
// While no file has changed, it only lists two folders.
func (w *Wiki) Standing(ctx context.Context, scope memory.Scope) (text string, err error) {
	for _, s := range w.both(scope) {
		files, err := s.stamps()
		if err != nil || scope.Audience == "" {
			return "", err
		}
		now := sighting{stamps: digest(fmt.Sprint(files))}
		if last, ok := w.seen.Load(s.dir); ok && last.(sighting).stamps == now.stamps {
			now = last.(sighting)
		} else if s.stuck(ctx) {
			now, _ = last.(sighting) // which may be none
		} else if err := s.with(ctx, false, func(d *desk) error { now.standing, _ = d.standing(); return nil }); err != nil {
			return "", err
		}
		w.seen.Store(s.dir, now)
		text += now.standing
	}
	return strings.TrimSpace(text), nil
}

// stuck reports that the wiki's lock is not to be had among several nodes. One of them may be frozen, and turns must not wait for it.
func (s space) stuck(ctx context.Context) bool {
	if config.NodeName() == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	lock := flock.New(filepath.Join(s.dir, ".lock"))
	defer lock.Close()
	_, err := lock.TryLockContext(ctx, 5*time.Millisecond)
	return errors.Is(err, context.DeadlineExceeded)
}

// standing also returns the pages that were cut short or left out.
func (d *desk) standing() (text string, cut []*page) {
	for _, layer := range layers[:2] {
		for _, p := range d.pages {
			if p.Bucket != layer {
				continue
			}
			whole, shown := "## "+p.Title+"\n"+p.Text+"\n\n", ""
			if room := standingTokens - llm.Tokens(text); p.Untrusted == "" && room > 20 {
				shown = compact.Prefix(whole, room)
			}
			if text += shown; shown != whole {
				cut, text = append(cut, p), text+map[bool]string{true: "[The wiki has the rest.]\n\n"}[shown != ""]
			}
		}
	}
	return text, cut
}
