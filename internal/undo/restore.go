package undo

import (
	"archive/zip"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"
)

// Why a path is left alone.
var (
	errSince     = errors.New("changed since")
	errShared    = errors.New("changed while another conversation was working here too")
	errLate      = errors.New("changed after the interrupted command")
	errNotKept   = errors.New("no copy was kept: too large, unreadable or not a regular file")
	errOpaque    = errors.New("dependencies, build output and git's data are not kept")
	errNotEmpty  = errors.New("it holds other files")
	errNoFolder  = errors.New("its folder was removed since")
	errStillRuns = errors.New("a call of this conversation is still running: stop it, or wait for it, and undo then")
)

// A job takes one path from what it is to what it should be.
type job struct {
	path      string
	now, want entry
	merged    []byte // the wanted content, if the pack does not have it
	moved     entry  // what the turn moved here, if no copy of it was kept
	// left says why the path does not go all the way back, and failed why the job was not done.
	left, failed error
}

type restorer struct {
	cursor
	pack *pack
	// copies gets what is about to be replaced or removed. It is made on first use, in folder.
	folder string
	file   *os.File
	copies *zip.Writer
}

func (w *workspace) restore(ctx context.Context, turn *record) (Report, error) {
	report := Report{Dir: w.dir, Turn: turn.Turn}
	if slices.ContainsFunc(w.calls, func(c *record) bool { return c.Conversation == turn.Conversation }) {
		return report, errStillRuns
	}
	chains, touched := map[string][]change{}, map[string]bool{}
	var losses []*loss
	for _, step := range w.steps {
		if step.sameTurn(turn) {
			if step.Lost != nil {
				losses = append(losses, step.Lost)
			}
			report.Interrupted = report.Interrupted || step.Interrupted
			eachChange(step.changes, func(c change) { chains[c.path] = append(chains[c.path], c) })
		}
	}
	for _, l := range losses {
		delete(chains, l.Path)
	}
	if len(chains)+len(losses) == 0 { // another process was quicker
		return report, ErrNothing
	}
	done := &record{Kind: undone, Conversation: turn.Conversation, Turn: turn.Turn}
	root, err := os.OpenRoot(w.dir)
	if errors.Is(err, fs.ErrNotExist) {
		report.Left = []Left{{"./", "the workspace is gone"}}
		return report, w.add(done)
	}
	if err != nil {
		return report, err
	}
	defer root.Close()
	if w.commandRuns() {
		if _, err := w.look(ctx, nil); err != nil {
			return report, err
		}
	}
	r := restorer{cursor: cursor{root: root}, pack: w.pack, folder: filepath.Join(w.undo.dir, "copies")}
	defer r.close()
	jobs, err := r.plan(ctx, chains)
	if err != nil {
		return report, fmt.Errorf("nothing was undone: %w", err)
	}
	if r.file != nil {
		report.Copies = r.file.Name()
	}
	r.apply(jobs, moves(jobs, chains))
	var full error
	for _, j := range jobs {
		report.add(j)
		if touched[j.path] = !j.now.same(j.want); errors.Is(j.failed, syscall.ENOSPC) || errors.Is(j.failed, syscall.EDQUOT) {
			full = fmt.Errorf("the turn is only partly undone: free some space and undo again: %w", j.failed)
		}
	}
	for _, l := range losses {
		full = errors.Join(full, w.repair(ctx, l, &report))
	}
	if w.commandRuns() { // or it would be blamed for all this
		_, err = w.look(context.WithoutCancel(ctx), touched)
	}
	if err = errors.Join(full, err); err != nil {
		return report, err
	}
	return report, w.add(done)
}

// plan decides on each path, and copies what would be lost.
func (r *restorer) plan(ctx context.Context, chains map[string][]change) (jobs []*job, err error) {
	present := map[string]string{}
	for path, chain := range chains {
		if chain[len(chain)-1].after.is(exists) {
			present[strings.ToLower(path)] = path
		}
	}
	for _, path := range slices.Sorted(maps.Keys(chains)) {
		j := &job{path: path}
		jobs = append(jobs, j)
		dir, name, now, failure := r.stat(path)
		if other := present[strings.ToLower(path)]; other != "" && other != path && r.sameFile(path, other) {
			now = entry{} // the turn changed a name's case, and the file system answers to both
		}
		var data []byte
		if now.is(exists) && !isGit(name) {
			// A file that cannot be read is treated like one that is too large.
			if data, _ = content(dir, name, now); data != nil {
				now.Hash, now.Flags = digestOf(data), now.Flags|kept
			}
		}
		if j.now, j.want, j.left = now, now, failure; failure == nil {
			r.rewind(j, chains[path], data)
		}
		if data != nil && !now.sameContent(j.want) {
			err = r.copy(j, data)
		}
		if err = errors.Join(err, ctx.Err()); err != nil {
			break
		}
	}
	if r.file != nil {
		if err = errors.Join(err, r.copies.Close(), r.file.Close()); err != nil {
			_ = os.Remove(r.file.Name()) // pruning removes what stays
		}
	}
	return jobs, err
}

func (r *restorer) sameFile(a, b string) bool {
	first, _ := r.root.Lstat(a)
	second, _ := r.root.Lstat(b)
	return os.SameFile(first, second)
}

// moves pairs each large file or dependency folder that the turn renamed with its old path.
func moves(jobs []*job, chains map[string][]change) map[*job]*job {
	origins, pairs := map[[3]int64]*job{}, map[*job]*job{}
	stuck := func(j *job) bool {
		_, name := split(j.path)
		return (errors.Is(j.left, errNotKept) || errors.Is(j.left, errOpaque)) && !isGit(name) &&
			!slices.ContainsFunc(chains[j.path], func(c change) bool { return c.after.is(shared | late) })
	}
	for _, j := range jobs {
		if stuck(j) && !j.now.is(exists) {
			origins[chains[j.path][0].before.identity()] = j
		}
	}
	for _, j := range jobs {
		chain := chains[j.path]
		if last := chain[len(chain)-1].after; stuck(j) && last.is(exists) && !chain[0].before.is(exists) && origins[last.identity()] != nil {
			j.moved, pairs[j] = last, origins[last.identity()]
		}
	}
	return pairs
}

// rewind takes a path's changes back, last first, as far as that loses no one else's.
func (r *restorer) rewind(j *job, chain []change, data []byte) {
	if first := chain[0].before; j.now.same(first) && !first.is(opaque) {
		return
	}
	for _, c := range slices.Backward(chain) {
		switch {
		case c.before.is(opaque) || c.after.is(opaque) && (c.after.is(exists) == j.want.is(exists) || c.before.is(exists)):
			j.left = errOpaque
		case j.want.same(c.before):
		case c.after.is(shared):
			j.left = errShared
		case c.after.is(late):
			j.left = errLate
		case c.before.sameContent(c.after): // only the mode changed
			if j.want.Mode != c.after.Mode || !j.want.is(exists) {
				j.left = errSince
			} else {
				j.want.Mode = c.before.Mode
			}
		case !c.before.whole() || !j.want.whole():
			j.left = errNotKept
		case j.want.same(c.after):
			if c.before.is(kept) {
				if data, j.left = r.pack.get(c.before); j.left != nil {
					break
				}
			}
			j.want, j.merged = c.before, nil
		default:
			if data, j.left = r.merge(c, j.want, data); j.left == nil {
				if j.want.Mode == c.after.Mode {
					j.want.Mode = c.before.Mode
				}
				j.want.Hash, j.merged = digestOf(data), data
			}
		}
		if j.left != nil {
			return
		}
	}
}

func (r *restorer) merge(c change, now entry, data []byte) ([]byte, error) {
	for _, e := range []entry{c.before, c.after, now} {
		if !e.is(kept) || !e.Mode.IsRegular() {
			return nil, errSince
		}
	}
	before, err := r.pack.get(c.before)
	if err != nil {
		return nil, err
	}
	after, err := r.pack.get(c.after)
	switch {
	case err != nil:
		return nil, err
	case bytes.Equal(data, after) || bytes.Equal(data, before):
		return before, nil
	}
	if merged, ok := merge(string(after), string(before), string(data)); ok {
		return append([]byte{}, merged...), nil
	}
	return nil, errSince
}

func (r *restorer) copy(j *job, data []byte) (err error) {
	if r.file == nil {
		if err = os.MkdirAll(r.folder, 0o700); err != nil {
			return err
		}
		if r.file, err = os.CreateTemp(r.folder, time.Now().Format("2006-01-02-150405-*.zip")); err != nil {
			return err
		}
		r.copies = zip.NewWriter(r.file)
		_ = r.copies.SetComment(r.root.Name()) // for Forget; no path is too long
	}
	header := &zip.FileHeader{Name: j.path, Modified: time.Unix(0, j.now.Mtime)}
	header.SetMode(j.now.Mode)
	to, err := r.copies.CreateHeader(header)
	if err == nil {
		_, err = to.Write(data)
	}
	return err
}
