package wiki

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"chela/internal/compact"
	"chela/internal/conversation"
	"chela/internal/document"
	"chela/internal/guard"
	"chela/internal/memory"
	"chela/internal/textfile"
	"chela/internal/tool"
	"chela/internal/watch"
)

const (
	passageTokens = 300
	maxFiles      = 2000
)

// source is the record that lies beside the copies of a document, in sources/ID.
type source struct {
	ID string `json:"id"`
	// Origin is a URL or a path. Only Name, which holds no folders and no query, is shown.
	Origin string    `json:"origin"`
	Name   string    `json:"name"`
	Author string    `json:"author"`
	Read   time.Time `json:"read"`
	// Copy names the latest copy. It is empty until that is indexed.
	Copy     string `json:"copy"`
	Passages int    `json:"passages"`
	// Pending are the passages that no model has compiled.
	Pending []string `json:"pending"`
}

func (s source) path(name string) string { return path.Join("sources", s.ID, name) }

func (d *desk) record(id string) (s source, err error) {
	s.ID = id
	data, err := d.root.ReadFile(s.path("source.json"))
	if err == nil && json.Unmarshal(data, &s) != nil {
		s.Name = "a source whose record is damaged" // ingesting it again mends that
	}
	return s, err
}

func (d *desk) keep(s source) error {
	data, err := json.MarshalIndent(s, "", "  ")
	if err = cmp.Or(err, d.root.MkdirAll(s.path(""), 0o700)); err != nil {
		return err
	}
	return textfile.Write(d.root, s.path("source.json"), data, 0o600)
}

func (d *desk) sources() (all []source) {
	if d.root == nil {
		return nil
	}
	folders, _ := fs.ReadDir(d.root.FS(), "sources") // there may be none yet
	for _, folder := range folders {
		if s, err := d.record(folder.Name()); err == nil {
			all = append(all, s)
		}
	}
	slices.SortFunc(all, func(a, b source) int { return strings.Compare(a.Name, b.Name) })
	return all
}

func isURL(target string) bool { return strings.Contains(target, "://") }

// through runs a read as the guard allows. The guard has already judged a model's call, and an admin's word is an approval.
func (c call) through(ctx context.Context, t tool.Tool, args string) (tool.Result, error) {
	return c.Runner.Try(ctx, c.by, t, args, nil, func([]guard.Scope) bool { return c.model || guard.MayApprove(c.by.From.Role) })
}

// expand returns the documents that a path stands for, by their full paths.
func (c call) expand(ctx context.Context, target string) (files []string, err error) {
	args, _ := json.Marshal(map[string]string{"path": target}) // strings always encode
	_, err = c.through(ctx, tool.Tool{Name: "read_file", Prepare: func(string) (tool.Action, error) {
		return tool.Action{Effect: tool.Effect{Kind: tool.Read, Paths: []string{target}, Summary: target}, Run: func(ctx context.Context, env tool.Env) (result tool.Result, err error) {
			top := target
			if !filepath.IsAbs(top) {
				top = filepath.Join(env.Dir, top)
			}
			top, err = filepath.EvalSymlinks(top)
			if rel, _ := filepath.Rel(env.Dir, top); err != nil || !filepath.IsLocal(rel) {
				return result, fmt.Errorf("there is no file or folder %s", target)
			}
			return result, filepath.WalkDir(top, func(name string, d fs.DirEntry, err error) error {
				switch {
				case err != nil && name == top:
					return err
				case d.IsDir() && name != top && (d.Name()[0] == '.' || d.Name() == "node_modules" || slices.Contains(env.Access.Hidden, name)):
					return fs.SkipDir
				case !d.IsDir() && (name == top || d.Type().IsRegular() && document.Named(name) && !strings.ContainsAny(d.Name()[:1], ".~") && !tool.IsSecretFile(name)):
					if files = append(files, name); len(files) > maxFiles {
						return fmt.Errorf("it holds more than %d documents; ingest its folders one by one", maxFiles)
					}
				}
				return ctx.Err()
			})
		}}, nil
	}}, string(args))
	return files, err
}

// ingest stores and indexes each document. One that cannot be read is named, and does not stop the others.
func (c call) ingest(ctx context.Context, r *Findings) (err error) {
	origins := []string{c.Name}
	if !isURL(c.Name) && c.sent == nil {
		if origins, err = c.expand(ctx, c.Name); err != nil || len(origins) == 0 {
			return conversation.Refuse("%w", cmp.Or(err, errors.New("that folder holds no Markdown, text, HTML, PDF, docx, xlsx or CSV")))
		}
	}
	for _, origin := range origins {
		item, err := c.take(ctx, origin, r)
		if _, refused := errors.AsType[conversation.InputError](err); err != nil && (!refused || len(origins) == 1 || ctx.Err() != nil) {
			return err
		} else if err != nil {
			item.Note, r.Failed = "left out: "+strings.TrimPrefix(err.Error(), item.Title+": "), r.Failed+1
		}
		r.Items = append(r.Items, item)
	}
	return nil
}

func (c call) take(ctx context.Context, origin string, r *Findings) (item Item, err error) {
	name := filepath.Base(origin)
	if u, err := url.Parse(origin); err == nil && isURL(origin) {
		name = u.Host + u.Path
	}
	item = Item{Kind: "source", Title: name, Shared: c.Shared}
	data, read := c.sent, tool.Result{}
	if data == nil {
		t, args := watch.Read(origin, &data)
		read, err = c.through(ctx, t, args)
	}
	if err != nil {
		if isURL(origin) { // a server can put its words in an error
			r.untrusted, _, _ = strings.Cut(name, "/")
		}
		return item, conversation.Refuse("%s: %w", name, err)
	}
	untrusted := cmp.Or(read.Untrusted, map[bool]string{true: "an attachment"}[slices.Contains(strings.Split(filepath.ToSlash(origin), "/"), document.Attachments)], c.exposed())
	item.ID = c.own().id("s", origin)
	file := digest(string(data)) + " " + document.SafeName(path.Base(name))
	err = c.own().hold(ctx, true, func(d *desk) error {
		s, _ := d.record(item.ID) // which may be new
		indexed, err := d.list(ctx, memory.Source, s.ID)
		if _, lost := d.root.Stat(s.path(file)); err != nil || s.Copy != file || lost != nil || len(indexed) != s.Passages {
			return err
		}
		item.Note, s.Read = "unchanged", time.Now()
		return d.keep(s)
	})
	if err != nil || item.Note != "" {
		return item, err
	}
	text, err := document.Read(ctx, origin, data)
	if err != nil || text == "" {
		return Item{Kind: "source", Title: name}, conversation.Refuse("%s: %w", name, cmp.Or(err, errors.New("it has no text")))
	}
	if strings.Contains(text, document.Scanned) {
		untrusted = cmp.Or(untrusted, "a scan")
	}
	s := source{ID: item.ID, Origin: origin, Name: name, Author: c.author(), Read: time.Now()}
	err = c.own().shelve(ctx, &s, file, data, text, untrusted)
	item.Note = fmt.Sprintf("%s indexed, %d to compile", count(s.Passages, "passage"), len(s.Pending))
	if _, why, found := strings.Cut(text, document.Unread); found {
		why, _, _ = strings.Cut(why, ".]")
		item.Note += fmt.Sprintf("; %s not read:%.200s", count(strings.Count(text, document.Unread), "page"), why)
	}
	return item, err
}

// shelve keeps a copy of a document, and indexes its text in place of the last. The wiki is not held while it indexes, since turns would wait.
func (d space) shelve(ctx context.Context, s *source, file string, data []byte, text, untrusted string) error {
	old, err := d.list(ctx, memory.Source, s.ID)
	redactor, unready := d.Runner.Guard.Redactor(d.Audience)
	if err = cmp.Or(err, unready); err != nil {
		return err
	}
	// A passage is named by its words. So a changed document costs only its changed passages, and no citation drifts.
	var gone []string
	var entries []memory.Entry
	pending := map[string]bool{}
	for _, e := range old {
		gone, pending[e.ID] = append(gone, e.ID), false
	}
	taken := map[string]bool{}
	for where, words := range passages(redactor.Redact(text)) {
		if id := "c" + digest(s.ID, words); !taken[id] {
			taken[id] = true
			entries = append(entries, memory.Entry{ID: id, Kind: memory.Source, Agent: d.Agent, Owner: d.Audience, Thread: s.ID, Time: s.Read,
				Title: strings.TrimSuffix(s.Name+", "+where, ", "), Text: words, Source: s.Name, Author: s.Author, Untrusted: untrusted})
		}
	}
	// In this order, a crash at any point leaves what ingesting again completes.
	err = d.hold(ctx, true, func(d *desk) error {
		before, _ := d.record(s.ID) // which may be new
		for _, id := range before.Pending {
			pending[id] = true
		}
		for _, e := range entries {
			if waits, known := pending[e.ID]; waits || !known {
				s.Pending = append(s.Pending, e.ID)
			}
		}
		return cmp.Or(d.keep(*s), textfile.Write(d.root, s.path(file), data, 0o600))
	})
	for some := range slices.Chunk(gone, 40) { // so that no turn waits long for the store
		if err == nil {
			err = d.put(some)
		}
	}
	for some := range slices.Chunk(entries, 40) {
		if err == nil {
			err = d.put(nil, some...)
		}
	}
	if err != nil {
		return err
	}
	return d.hold(ctx, true, func(d *desk) error {
		if now, err := d.record(s.ID); err == nil { // some may have been compiled meanwhile
			s.Pending = now.Pending
		}
		s.Copy, s.Passages = file, len(entries)
		return d.keep(*s)
	})
}

func count(n int, noun string) string {
	return fmt.Sprint(n, " ", noun, map[bool]string{true: "s"}[n != 1])
}

// passages cuts text at pages and headings, and where it grows long. Each comes with its place, and a table's with its header.
func passages(text string) func(yield func(where, words string) bool) {
	return func(yield func(string, string) bool) {
		where, header, start := "", "", 0
		flush := func(section string) bool {
			for section = strings.TrimSpace(section); section != ""; {
				head := compact.Prefix(section, passageTokens)
				if i := strings.LastIndexAny(head, " \n"); len(head) < len(section) && i > len(head)/2 {
					head = head[:i]
				}
				section = strings.TrimSpace(section[len(head):])
				if !strings.HasPrefix(head, "|") {
					header = ""
				}
				words := header + strings.TrimSpace(head)
				if before, _, ok := strings.Cut(head, "\n|---"); ok {
					header = compact.Prefix(before[strings.LastIndexByte(before, '\n')+1:], passageTokens/3) + "\n"
				}
				if !yield(where, words) {
					return false
				}
			}
			return true
		}
		at, body, fenced := 0, false, false
		for line := range strings.Lines(text) {
			fenced = fenced != strings.HasPrefix(line, "```")
			isPage := strings.HasPrefix(line, "[Page ") && len(line) < 15
			if starts := !fenced && (isPage || line[0] == '#' && strings.HasPrefix(strings.TrimLeft(line, "#"), " ")); !starts {
				body = body || strings.TrimSpace(line) != ""
			} else if body && !flush(text[start:at]) {
				return
			} else {
				if body {
					start = at
				}
				if where, body = fmt.Sprintf("%.80s", strings.Trim(line, "#[] \n")), false; isPage {
					where, start = strings.ToLower(where), at+len(line)
				}
			}
			at += len(line)
		}
		flush(text[start:])
	}
}

// stale says what has become of a file since it was read.
func (s source) stale() string {
	switch info, err := os.Stat(s.Origin); {
	case s.Copy == "":
		return "was not indexed to the end; ingest it again"
	case isURL(s.Origin) && time.Since(s.Read) > 90*24*time.Hour:
		return "was fetched on " + s.Read.Format(time.DateOnly) + "; ingest it again to look for changes"
	case !filepath.IsAbs(s.Origin): // a URL, or an upload
	case err != nil:
		return "is gone from where it was read; the wiki keeps its copy"
	case info.ModTime().After(s.Read):
		return "has changed since it was read; ingest it again"
	}
	return ""
}
