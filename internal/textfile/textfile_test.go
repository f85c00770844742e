//go:build unix

package textfile_test

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"chela/internal/textfile"
)

func TestDecode(t *testing.T) {
	for data, want := range map[string]string{
		"": "", "\ufeffé\r\n": "é\n", "a\rb": "a\nb", "50%\r100%\n": "50%\r100%\n",
		"caf\xe9 \x80": "café €", "é è \xff": "é è \ufffd",
		"\xff\xfe\xe9\x00\r\x00\n\x00": "é\n", "\xfe\xff\x00\xe9\x00\n": "é\n",
	} {
		if got := textfile.Decode([]byte(data)); got != want {
			t.Errorf("%q gives %q, want %q", data, got, want)
		}
		if text, pack := textfile.Unpack([]byte(data), textfile.Guess); string(pack(text)) != data {
			t.Errorf("%q comes back as %q", data, pack(text))
		}
	}
}

func TestFrontMatter(t *testing.T) {
	for text, want := range map[string]string{
		"---\na: 1\n---\nb": "[a: 1]b", "\n--- \na: 1\n---\t\nb": "[a: 1]b", "---\na: 1\n---": "[a: 1]", "---\na: |\n ---\n---\n": "[a: |  ---]",
		"---\na: 1\n": "[]---\na: 1\n", "b\n---\na\n---\n": "[]b\n---\na\n---\n",
	} {
		if front, rest := textfile.FrontMatter(text); fmt.Sprint(front)+rest != want {
			t.Errorf("%q gives %q and %q", text, front, rest)
		}
	}
}

func TestReadAndWrite(t *testing.T) {
	dir := t.TempDir()
	root, err := os.OpenRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	if err := errors.Join(
		syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600),
		textfile.Write(root, "f", []byte("old"), 0o777),
		textfile.Write(root, "f", []byte("1234"), textfile.KeepMode),
	); err != nil {
		t.Fatal(err)
	}
	if data, err := textfile.Read(root, "f", 4); string(data) != "1234" || err != nil {
		t.Errorf("read %q, %v", data, err)
	}
	if info, err := root.Stat("f"); err != nil || info.Mode() != 0o777 {
		t.Errorf("stat gives %v, %v", info, err)
	}
	for name, want := range map[string]error{"f": textfile.ErrTooLarge, "pipe": textfile.ErrSpecial, ".": textfile.ErrFolder, "no": fs.ErrNotExist} {
		if _, err := textfile.Read(root, name, 3); !errors.Is(err, want) {
			t.Errorf("%s gives %v, want %v", name, err, want)
		}
	}
	if err := textfile.Write(root, "pipe", nil, 0o600); !errors.Is(err, textfile.ErrSpecial) {
		t.Errorf("writing a pipe gives %v", err)
	}
	if entries, err := os.ReadDir(dir); err != nil || len(entries) != 2 {
		t.Errorf("left behind: %v, %v", entries, err)
	}
}

func TestClosest(t *testing.T) {
	for typed, want := range map[string]string{"modal": "model", "API-KEY": "api_key", "colour": "", "x": ""} {
		if got := textfile.Closest(typed, []string{"api_key", "model", "y"}); got != want {
			t.Errorf("%s gives %q, want %q", typed, got, want)
		}
	}
}
