package wiki

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"chela/internal/conversation"
	"chela/internal/document"
	"chela/internal/memory"
	"chela/internal/textfile"
)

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
