package undo

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"chela/internal/config"
)

// A workspace is this process's view of what is stored about one folder.
type workspace struct {
	undo *Undo
	data string // the folder of its files
	// users and used belong to undo.mu.
	users int
	used  bool

	mu      sync.Mutex
	dir     string
	running map[int64]bool // this process's calls
	// head is what processes lock. It holds the generation, which names the other files and which pruning raises,
	// then its own length and the running calls. So a call that changes nothing leaves nothing behind.
	head       *os.File
	generation uint64
	buffer     [512]byte
	state
}

// state can be dropped at any time, and read again.
type state struct {
	history, index log
	pack           *pack
	// calls have begun and not ended, in any process. steps are not undone, and oldest first.
	calls, steps []*record
	// lastHead is the head that calls stands for.
	lastHead []byte
	// tree is the baseline: each folder's entries at the last look. Only commands need it.
	tree             map[string]map[string]entry
	links            map[string]bool
	entries, content int64
	watcher          *watcher
	scanned          int64
	// repositories has each .git of the baseline, and whether the watcher vouches for its copy.
	repositories map[string]bool
}

// retired is the generation of a workspace whose files are being removed.
const retired = 1<<64 - 1

// locked runs do with the history up to date and other processes shut out.
func (w *workspace) locked(do func() error) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	err := w.lock()
	if err == nil {
		err = w.history.catchUp(w.fold)
	}
	if err == nil {
		err = do()
	}
	if w.head != nil {
		err = errors.Join(err, unlockFile(w.head))
	}
	if err != nil { // memory may be ahead of the files
		w.close()
	}
	return err
}

func (w *workspace) lock() (err error) {
	if w.head == nil {
		if err = os.MkdirAll(w.data, 0o700); err != nil {
			return err
		}
		if w.head, err = openData(w.data, "head"); err != nil {
			return err
		}
	}
	if err := awaitLock(w.head); err != nil {
		return err
	}
	head, err := w.readHead()
	if err != nil {
		return err
	}
	switch generation := order.Uint64(head); {
	case generation == retired:
		held, _ := w.head.Stat()
		if named, _ := os.Stat(w.head.Name()); os.SameFile(held, named) { // a crash cut the removal short
			if err := w.remove(); err != nil {
				return err
			}
		}
		w.close()
		return w.lock()
	case generation != w.generation || w.pack == nil:
		w.drop()
		w.generation = generation
		err = w.open(w.data, generation)
	}
	if !bytes.Equal(head, w.lastHead) {
		w.calls, w.lastHead = nil, bytes.Clone(head)
		eachRecord(w.lastHead[12:], func(r *record) { w.calls = append(w.calls, r) })
	}
	return err
}

// awaitLock gives up on another node, which may be frozen for good. Its lock cannot be taken, since it would write on waking.
func awaitLock(f *os.File) error {
	if config.NodeName() == "" {
		return lockFile(f, true)
	}
	for began := time.Now(); ; time.Sleep(time.Millisecond) {
		if err := lockFile(f, false); err == nil {
			return nil
		} else if time.Since(began) > 10*time.Second {
			return fmt.Errorf("another node has this workspace locked: %w", err)
		}
	}
}

func (w *workspace) readHead() ([]byte, error) {
	b := w.buffer[:]
	clear(b)
	_, err := w.head.ReadAt(b, 0)
	size := min(max(int(order.Uint32(b[8:])), 12), 1<<26)
	if size > len(b) {
		b = make([]byte, size)
		_, err = w.head.ReadAt(b, 0)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return b[:size], err
}

func (w *workspace) writeHead(generation uint64, calls []*record) error {
	b := make([]byte, 12, len(w.buffer))
	for _, call := range calls {
		b = call.append(b)
	}
	order.PutUint64(b, generation)
	order.PutUint32(b[8:], uint32(len(b)))
	w.calls, w.lastHead = calls, b
	_, err := w.head.WriteAt(b[:max(len(b), len(w.buffer))], 0) // padded, so that one read gets it
	return err
}

func openData(dir, name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(dir, name), os.O_RDWR|os.O_CREATE, 0o600)
}

func (s *state) open(dir string, generation uint64) (err error) {
	s.pack = &pack{known: map[digest]int64{}}
	for name, file := range map[string]**os.File{"history": &s.history.file, "index": &s.index.file, "pack": &s.pack.file} {
		if *file, err = openData(dir, fmt.Sprint(name, ".", generation)); err != nil {
			return err
		}
	}
	return nil
}

func (s *state) drop() {
	if s.pack != nil {
		s.history.file.Close()
		s.index.file.Close()
		s.pack.file.Close()
	}
	s.watcher.close()
	*s = state{}
}

func (w *workspace) close() {
	w.drop()
	w.head.Close()
	w.head = nil
}

func (w *workspace) add(r *record) error {
	err := w.history.add(r)
	if err == nil {
		w.fold(r)
	}
	return err
}

func (w *workspace) fold(r *record) {
	switch r.Kind {
	case opened:
		w.dir = r.Dir
	case changed:
		w.steps = append(w.steps, r)
	case undone:
		w.steps = slices.DeleteFunc(w.steps, r.sameTurn)
	}
}

// loadTree brings the baseline up to what any process saw last.
func (s *state) loadTree() error {
	if s.tree == nil {
		s.tree, s.links, s.repositories = map[string]map[string]entry{}, map[string]bool{}, map[string]bool{}
	}
	return s.index.catchUp(func(r *record) { eachChange(r.changes, s.set) })
}

func (s *state) set(c change) {
	dir, name := split(c.path)
	list := s.tree[dir]
	if list == nil {
		list = map[string]entry{}
		s.tree[dir] = list
	}
	if old, ok := list[name]; ok {
		if s.entries--; old.is(kept) {
			s.content -= old.Size
		}
	}
	if delete(s.links, c.path); c.after.is(linked) {
		s.links[c.path] = true
	}
	if delete(s.repositories, c.path); isGit(name) && c.after.is(exists) {
		s.repositories[c.path] = false
	}
	if !c.after.is(exists) {
		if delete(list, name); len(list) == 0 {
			delete(s.tree, dir)
		}
		return
	}
	list[name] = c.after
	if s.entries++; c.after.is(kept) {
		s.content += c.after.Size
		s.pack.known[c.after.Hash] = c.after.Offset
	}
}
