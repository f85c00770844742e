package archive

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// unpack returns all that a backup gives back, as one text.
func unpack(t *testing.T, dir string, data []byte) (string, error) {
	name, into := filepath.Join(dir, "backup.zip"), filepath.Join(dir, "into")
	if err := errors.Join(os.WriteFile(name, data, 0o600), Remove(into), os.Mkdir(into, 0o700)); err != nil {
		t.Fatal(err)
	}
	b, err := Open(name)
	if err != nil {
		return "", err
	}
	defer b.Close()
	dump, err := b.Store()
	if err != nil {
		return "", err
	}
	all, err := io.ReadAll(dump)
	err = errors.Join(err, b.Extract(into), filepath.Walk(into, func(name string, info fs.FileInfo, err error) error {
		text, _ := os.ReadFile(name)
		all = append(append(all, name+info.Mode().String()...), text...)
		return err
	}))
	return string(all), err
}

func TestNoDamageGoesUnnoticed(t *testing.T) {
	home, dir := t.TempDir(), t.TempDir()
	var whole bytes.Buffer
	if err := errors.Join(os.Mkdir(filepath.Join(home, "a"), 0o750), os.WriteFile(filepath.Join(home, "a", "b"), []byte("content"), 0o640),
		Write(&whole, home, func(to io.Writer) error { _, err := io.WriteString(to, "rows"); return err })); err != nil {
		t.Fatal(err)
	}
	want, err := unpack(t, dir, whole.Bytes())
	if err != nil || !strings.Contains(want, "content") {
		t.Fatal(want, err)
	}
	for i := range whole.Len() {
		if _, err := unpack(t, dir, whole.Bytes()[:i]); err == nil {
			t.Fatalf("the first %d bytes passed for the whole", i)
		}
		damaged := bytes.Clone(whole.Bytes())
		damaged[i] ^= 1 << (i % 8)
		if got, err := unpack(t, dir, damaged); err == nil && got != want {
			t.Fatalf("with byte %d changed:\n%s\nnot\n%s", i, got, want)
		}
	}
}

func TestWhatLeadsOutOrIsNewerIsRefused(t *testing.T) {
	dir := t.TempDir()
	for _, c := range []struct {
		format int
		names  []string
	}{{2, nil}, {1, []string{"home/../out"}}, {1, []string{"/out"}}, {1, []string{"home/a/../run"}}, {1, []string{"home/chela.db"}},
		{1, []string{"home/link", "home/link/out"}}, {1, []string{"home/link/link", "home/link"}}} {
		var data bytes.Buffer
		w := NewWriter(&data)
		for _, name := range append(append([]string{storeName}, c.names...), manifestName) {
			mode := fs.FileMode(0o600)
			if strings.HasSuffix(name, "link") {
				mode |= fs.ModeSymlink
			}
			to, _ := w.create(name, mode, time.Now())
			if name == manifestName {
				_ = json.NewEncoder(to).Encode(Manifest{Format: c.format, Listing: listing(w.headers)})
			} else {
				_, _ = io.WriteString(to, dir)
			}
		}
		w.Close()
		_, err := unpack(t, dir, data.Bytes())
		if left, _ := os.ReadDir(dir); err == nil || errors.Is(err, ErrDamaged) || len(left) != 2 {
			t.Errorf("%v: %v, leaving %v", c, err, left)
		}
	}
}
