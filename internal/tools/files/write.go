package files

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/aymanbagabas/go-udiff"

	"chela/internal/textfile"
	"chela/internal/tool"
)

const (
	maxEditSize = 16 << 20
	// maxDiffInput bounds the stretch from the first change to the last, before plus after.
	maxDiffInput = 1 << 20
)

type writeArgs struct {
	Path    string `json:"path"`
	Content string `json:"content"`
}

func (a writeArgs) effect() tool.Effect { return onPath(tool.Write, a.Path) }

func writeFile(ctx context.Context, w workspace, in writeArgs) (tool.Result, error) {
	if in.Path == "" || strings.HasSuffix(filepath.ToSlash(in.Path), "/") {
		return tool.Result{}, errors.New("path must end in a file's name; its folders are made as needed")
	}
	changes, err := w.change(ctx, in.Path, true, func([]byte) ([]byte, error) { return []byte(in.Content), nil })
	if err != nil {
		return tool.Result{}, err
	}
	return tool.Result{Text: fmt.Sprintf("Wrote %s to %s.", count(len(in.Content), "byte"), in.Path), Diff: changes}, nil
}

// writing orders this process's changes to a file, which is found by the hash of its path.
var writing [256]sync.Mutex

// change replaces a file with what edit makes of it, and returns the diff.
// With overwrite, the file need not exist or be small enough to read.
func (w workspace) change(ctx context.Context, given string, overwrite bool, edit func(old []byte) ([]byte, error)) (string, error) {
	name, err := w.resolve(given, true)
	if err != nil {
		return "", err
	}
	if slices.ContainsFunc(strings.Split(filepath.ToSlash(w.dir), "/"), isGit) {
		return "", fmt.Errorf("%s %w", given, errGit)
	}
	dir, err := w.folderToWrite(name, overwrite)
	if err != nil {
		return "", w.explain(name, err)
	}
	defer dir.Close()
	base := path.Base(name)
	mutex := &writing[uint8(crc32.ChecksumIEEE([]byte(strings.ToLower(filepath.Join(w.dir, name)))))]
	mutex.Lock()
	defer mutex.Unlock()
	unlock, err := lockFile(ctx, dir, base)
	if err != nil {
		return "", err
	}
	defer unlock()

	old, err := textfile.Read(dir, base, maxEditSize)
	tooLarge := errors.Is(err, textfile.ErrTooLarge)
	if harmless := overwrite && (tooLarge || errors.Is(err, fs.ErrNotExist)); err != nil && !harmless {
		return "", w.explain(name, err)
	}
	if info, err := dir.Lstat(base); err == nil && info.Mode()&0o222 == 0 { // a rename would not ask
		return "", fmt.Errorf("%s is read-only; if it should change, run chmod u+w on it first", name)
	}
	data, err := edit(old)
	if err = errors.Join(err, ctx.Err()); err != nil {
		return "", err
	}
	if err := textfile.Write(dir, base, data, textfile.KeepMode); err != nil {
		return "", w.explain(name, err)
	}
	if tooLarge || textfile.Binary(old) || textfile.Binary(data) {
		return noDiff(name), nil
	}
	return diff(name, textfile.Decode(old), textfile.Decode(data)), nil
}

func noDiff(name string) string {
	return fmt.Sprintf("--- a/%s\n+++ b/%[1]s\n\\ The change is binary or too large to show\n", name)
}

// diff compares only the stretch that changed, so that a small edit of a large file is cheap.
func diff(name, before, after string) string {
	head, tail := sharedEnds(before, after)
	for i := 0; i <= udiff.DefaultContextLines; i++ {
		head = max(strings.LastIndexByte(before[:head], '\n'), 0)
		_, rest, _ := strings.Cut(before[len(before)-tail:], "\n")
		tail = len(rest)
	}
	if head > 0 {
		head++
	}
	above := strings.Count(before[:head], "\n")
	before, after = before[head:len(before)-tail], after[head:len(after)-tail]
	if len(before)+len(after) > maxDiffInput {
		return noDiff(name)
	}
	unified, err := udiff.ToUnifiedDiff("a/"+name, "b/"+name, before, udiff.Lines(before, after), udiff.DefaultContextLines)
	if err != nil {
		return noDiff(name)
	}
	for _, hunk := range unified.Hunks {
		hunk.FromLine += above
		hunk.ToLine += above
	}
	text := unified.String()
	if len(text) > maxOutput {
		return text[:strings.LastIndexByte(text[:maxOutput], '\n')+1] + "\\ The rest of the change is too long to show\n"
	}
	return text
}

// sharedEnds returns how many bytes a and b share at their start and, after that, at their end.
func sharedEnds(a, b string) (head, tail int) {
	n := min(len(a), len(b))
	for head < n && a[head] == b[head] {
		head++
	}
	for tail < n-head && a[len(a)-1-tail] == b[len(b)-1-tail] {
		tail++
	}
	return head, tail
}
