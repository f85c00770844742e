package facts

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/gofrs/flock"

	"chela/internal/memory"
	"chela/internal/store"
	"chela/internal/textfile"
)

// The owner's files, in an agent's folder. The first has the first three buckets.
const userFile, memoryFile = "USER.md", "MEMORY.md"

const maxFile = 4 << 20

func fileOf(bucket string) string {
	if slices.Contains(buckets[:3], bucket) {
		return userFile
	}
	return memoryFile
}

// line is one line of a file. Any that has words, and is no heading, is a fact.
type line struct {
	raw, id, text string
	// plain is raw without its ID.
	plain string
	// bucket is the one that the nearest heading names.
	bucket string
}

func digest(text string) string { return fmt.Sprintf("%.6x", sha256.Sum256([]byte(text))) }

// parse reads a file. A line with no ID of its own gets one from its words, so that a person's text need never be touched.
func parse(agent, name, text string) (lines []line) {
	usual := map[string]string{userFile: "identity", memoryFile: "other"}[name]
	bucket, seen := usual, map[string]bool{}
	for raw := range strings.Lines(text) {
		l := line{raw: strings.TrimRight(raw, "\n")}
		l.plain = l.raw
		if i := strings.LastIndex(l.raw, "<!-- id:"); i >= 0 {
			if id, rest, closed := strings.Cut(l.raw[i+len("<!-- id:"):], "-->"); closed {
				l.id, l.plain = strings.TrimSpace(id), strings.TrimRight(strings.TrimRight(l.raw[:i], " ")+" "+strings.TrimSpace(rest), " ")
			}
		}
		words := strings.TrimSpace(l.plain)
		if bullet, rest, _ := strings.Cut(textfile.OneLine(words), " "); bullet == "-" || bullet == "*" || bullet == "+" {
			words = rest
		}
		switch l.text = textfile.OneLine(words); {
		case strings.HasPrefix(strings.TrimLeft(l.raw, "#"), " ") && l.raw[0] == '#':
			named, _ := bucketOf(strings.TrimLeft(words, "#"))
			bucket = cmp.Or(strings.TrimPrefix(named, "note"), usual)
			fallthrough
		case !strings.ContainsFunc(l.text, func(r rune) bool { return unicode.IsLetter(r) || unicode.IsNumber(r) }):
			l.id, l.text = "", ""
		case l.id == "" || seen[l.id]: // a copied line is a new fact
			l.id = "w" + digest(agent+name+l.text)
		}
		l.bucket, seen[l.id] = bucket, true
		lines = append(lines, l)
	}
	return lines
}

func lineOf(e memory.Entry) line {
	text := textfile.OneLine(e.Text)
	return line{raw: "- " + text + " <!-- id:" + e.ID + " -->", plain: "- " + text, id: e.ID, text: text, bucket: e.Bucket}
}

// place adds a fact at the end of its bucket's section, which it makes if need be.
func place(lines []line, e memory.Entry) []line {
	heading := "## " + strings.ToUpper(e.Bucket[:1]) + e.Bucket[1:]
	at := slices.IndexFunc(lines, func(l line) bool { return strings.EqualFold(strings.Trim(l.raw, "# "), e.Bucket) && l.id == "" })
	if at < 0 {
		if len(lines) > 0 && strings.TrimSpace(lines[len(lines)-1].raw) != "" {
			lines = append(lines, line{})
		}
		return append(lines, line{raw: heading, plain: heading, bucket: e.Bucket}, lineOf(e))
	}
	for i := at + 1; i < len(lines) && !strings.HasPrefix(lines[i].raw, "#"); i++ {
		if lines[i].id != "" {
			at = i
		}
	}
	return slices.Insert(lines, at+1, lineOf(e))
}

// file is one of the two, as it was read.
type file struct {
	name, path string
	data       []byte
	lines      []line
	// base is what it held at the last sync: for each ID, a digest of the text.
	base map[string]string
}

func (f *file) read() (data []byte, err error) {
	root, err := os.OpenRoot(filepath.Dir(f.path))
	if err == nil {
		defer root.Close()
		data, err = textfile.Read(root, filepath.Base(f.path), maxFile)
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return data, err
}

func (f *file) digests() map[string]string {
	all := map[string]string{}
	for _, l := range f.lines {
		if l.id != "" {
			all[l.id] = digest(l.text)
		}
	}
	return all
}

func (k *Keeper) open(ctx context.Context, scope memory.Scope, name string) (f *file, err error) {
	agent := scope.Agent
	f = &file{name: name, path: filepath.Join(k.Runner.Agents.Folder(agent), name), base: map[string]string{}}
	if target, err := filepath.EvalSymlinks(f.path); err == nil { // only a person can make the link
		f.path = target
	}
	if f.data, err = f.read(); err != nil {
		return nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	f.lines = parse(agent, name, strings.ReplaceAll(textfile.Decode(f.data), "\r", "\n"))
	base, err := store.One(ctx, k.db, store.Value[[]byte], `SELECT lines FROM memory_files WHERE agent = $1 AND name = $2`, agent, name)
	if errors.Is(err, store.ErrNotFound) {
		base, err = []byte("{}"), nil
	}
	err = cmp.Or(err, json.Unmarshal(base, &f.base))
	// A line copied from another agent's file, or with the ID of what is no present fact, must not take that entry's place.
	for i, l := range f.lines {
		if l.raw == l.plain || l.id == "" || f.base[l.id] != "" || err != nil {
			continue
		}
		alias := "w" + digest(agent+l.id)
		foreign := f.base[alias] != "" || strings.Contains(l.id, "~")
		if !foreign {
			foreign, err = store.One(ctx, k.db, store.Value[bool], `SELECT EXISTS (SELECT 1 FROM memories WHERE id = $1 AND
				(owner = $2 AND (kind <> 'fact' OR agent NOT IN ($3, '')) OR owner = $4))`, store.Text(l.id), scope.Audience, agent, memory.Shared)
		}
		if foreign {
			f.lines[i].id = alias
		}
	}
	return f, err
}

func (f *file) keepBase(tx *store.Tx, agent string) error {
	lines, _ := json.Marshal(f.digests()) // it is strings
	_, err := tx.Exec(`INSERT INTO memory_files (agent, name, lines) VALUES ($1, $2, $3) ON CONFLICT (agent, name) DO UPDATE SET lines = $3`, agent, f.name, string(lines))
	return err
}

// takeEdits stores what a person has changed in the files since the last sync. A line that is gone is archived, not
// erased, so a file that was caught half saved, or emptied by mistake, loses nothing: the fact returns with its line.
func (k *Keeper) takeEdits(ctx context.Context, scope memory.Scope, files []*file) error {
	changed, gone := map[string]line{}, maps.Clone(files[0].base)
	maps.Copy(gone, files[1].base)
	for _, f := range files {
		for _, l := range f.lines {
			if delete(gone, l.id); l.id != "" && f.base[l.id] != digest(l.text) {
				changed[l.id] = l
			}
		}
	}
	if len(changed)+len(gone) == 0 {
		return nil
	}
	stored, err := k.Store.Get(ctx, scope, slices.AppendSeq(slices.Collect(maps.Keys(changed)), maps.Keys(gone))...)
	if err != nil {
		return err
	}
	now, redactor := k.now(), k.Runner.Guard.LastRedactor()
	var entries []memory.Entry
	for _, e := range slices.DeleteFunc(stored, func(e memory.Entry) bool { return e.Owner != scope.Audience }) {
		l, present := changed[e.ID]
		if delete(changed, e.ID); present && redactor.Redact(l.text) != textfile.OneLine(e.Text) {
			entries = append(entries, past(e, now))
			e = with(e, func(x *extra) { x.Written, x.Lesson = true, false })
			e.Text, e.Time, e.Until, e.Confidence, e.Untrusted = redactor.Redact(l.text), now, time.Time{}, 1, ""
		}
		if e.Archived, e.Used = !present, now; present {
			e.Bucket = l.bucket
		}
		entries = append(entries, e)
	}
	for _, f := range files {
		for _, l := range f.lines {
			if _, fresh := changed[l.id]; fresh {
				delete(changed, l.id)
				entries = append(entries, with(memory.Entry{ID: l.id, Kind: memory.Fact, Agent: scope.Agent, Owner: scope.Audience, Text: redactor.Redact(l.text),
					Bucket: l.bucket, Time: now, Used: now, Source: f.name, Confidence: 1}, func(x *extra) { x.Written = true }))
			}
		}
	}
	return k.db.Write(func(tx *store.Tx) error {
		return cmp.Or(k.putIn(tx, scope, entries...), files[0].keepBase(tx, scope.Agent), files[1].keepBase(tx, scope.Agent))
	})
}

// show makes the files hold just the core facts, and leaves every other byte as the person has it.
func (k *Keeper) show(scope memory.Scope, files []*file, core []memory.Entry) (err error) {
	missing, redactor := map[string]memory.Entry{}, k.Runner.Guard.LastRedactor()
	for _, e := range core {
		missing[e.ID] = e
	}
	wanted := maps.Clone(missing)
	before := [2][]line{files[0].lines, files[1].lines}
	for _, f := range files {
		f.lines = slices.DeleteFunc(slices.Clone(f.lines), func(l line) bool { return l.id != "" && wanted[l.id].ID == "" })
		for i, l := range f.lines {
			if delete(missing, l.id); l.id != "" && redactor.Redact(l.text) != redactor.Redact(textfile.OneLine(wanted[l.id].Text)) {
				f.lines[i] = lineOf(wanted[l.id])
			}
		}
	}
	for _, e := range core {
		if f := files[slices.Index([]string{userFile, memoryFile}, fileOf(e.Bucket))]; missing[e.ID].ID != "" {
			f.lines = place(f.lines, e)
		}
	}
	for i, f := range files {
		if !slices.Equal(f.lines, before[i]) {
			unsaved := f.write()
			if unsaved == nil {
				unsaved = k.db.Write(func(tx *store.Tx) error { return f.keepBase(tx, scope.Agent) })
			}
			err = errors.Join(err, unsaved)
		}
	}
	return err
}

var errEdited = errors.New("the file was edited meanwhile")

func (f *file) write() error {
	var text strings.Builder
	for _, l := range f.lines {
		text.WriteString(l.raw + "\n")
	}
	old, pack := textfile.Unpack(f.data, textfile.Encoding)
	out := text.String()
	if strings.Contains(old, "\r\n") {
		out = strings.ReplaceAll(out, "\n", "\r\n")
	}
	root, err := os.OpenRoot(filepath.Dir(f.path))
	if err != nil {
		return err
	}
	defer root.Close()
	if now, err := f.read(); err != nil || string(now) != string(f.data) {
		return cmp.Or(err, errEdited)
	}
	mode := fs.FileMode(0o600)
	if info, err := os.Stat(f.path); err == nil {
		mode = info.Mode().Perm()
	}
	if mode&0o200 == 0 { // renaming over it would get round that
		return fmt.Errorf("%s is read-only", f.name)
	}
	return textfile.Write(root, filepath.Base(f.path), pack(out), mode)
}

// syncFiles takes in a person's edits, and then shows the store's changes. It returns each file's lines, and the scope's candidates.
func (k *Keeper) syncFiles(ctx context.Context, scope memory.Scope) (lines [2][]line, all []memory.Entry, err error) {
	lock := flock.New(filepath.Join(k.Runner.Agents.Folder(scope.Agent), ".memory.lock"))
	defer lock.Close()
	wait, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	_, unlocked := lock.TryLockContext(wait, 2*time.Millisecond) // in a folder that cannot be written, no process can race
	files := make([]*file, 2)
	for i, name := range []string{userFile, memoryFile} {
		if files[i], err = k.open(ctx, scope, name); err != nil {
			return lines, nil, err
		}
	}
	if errors.Is(unlocked, context.DeadlineExceeded) { // a frozen process must hold up no turn, and a later sync does the rest
		all, err = k.candidates(ctx, scope)
		return [2][]line{files[0].lines, files[1].lines}, all, err
	} else if err := k.takeEdits(ctx, scope, files); err != nil {
		return lines, nil, err
	}
	if all, err = k.candidates(ctx, scope); err != nil {
		return lines, nil, err
	}
	// A file that cannot be written is shown again at the next sync, and the prompt does not wait for that.
	if err := k.show(scope, files, core(all, scope.Audience)); err != nil && !errors.Is(err, errEdited) {
		slog.Warn("a memory file could not be brought up to date", "agent", scope.Agent, "error", err)
	}
	return [2][]line{files[0].lines, files[1].lines}, all, nil
}
