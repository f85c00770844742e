//go:build unix

package update

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"
)

const says = "#!/bin/sh\necho chela version "

func pack(t *testing.T, system, name, program string) (string, []byte) {
	var packed bytes.Buffer
	files := fstest.MapFS{"LICENSE": {Data: []byte("terms")}, name: {Data: []byte(program)}}
	if system == "windows" {
		w := zip.NewWriter(&packed)
		if w.AddFS(files) != nil || w.Close() != nil {
			t.Fatal("no zip")
		}
		return "chela_1.10.0_windows_arm64.zip", packed.Bytes()
	}
	z := gzip.NewWriter(&packed)
	if w := tar.NewWriter(z); w.AddFS(files) != nil || w.Close() != nil || z.Close() != nil {
		t.Fatal("no tar")
	}
	return "chela_1.10.0_linux_arm64.tar.gz", packed.Bytes()
}

func TestTheProgramIsReplacedWholeOrNotAtAll(t *testing.T) {
	const good = says + "v1.10.0"
	for what, c := range map[string]struct{ system, file, program, fault, version, problem string }{
		"latest":          {"linux", "chela", good, "", "", ""},
		"by version":      {"linux", "chela", good, "", "1.10.0", ""},
		"zip":             {"windows", "chela.exe", good, "", "", ""},
		"changed":         {"linux", "chela", good, "changed", "", "does not match its checksum"},
		"cut":             {"linux", "chela", good, "cut", "", "did not arrive whole"},
		"to plain HTTP":   {"linux", "chela", good, "moved", "", "https://"},
		"no such version": {"linux", "chela", good, "", "v3.0.0", "404"},
		"not a version":   {"linux", "chela", good, "", "../x", "looks like"},
		"no such system":  {"plan9", "chela", good, "", "", "no archive for plan9"},
		"no program":      {"linux", "other/chela", good, "", "", "holds no program"},
		"does not run":    {"windows", "chela.exe", "garbage", "", "", "does not run"},
		"mislabelled":     {"linux", "chela", says + "v1.1.0", "", "", "is not v1.10.0"},
	} {
		t.Run(what, func(t *testing.T) {
			name, archive := pack(t, c.system, c.file, c.program)
			routes := http.NewServeMux()
			routes.Handle("/releases/latest/download/checksums.txt", http.RedirectHandler("/releases/download/v1.10.0/checksums.txt", http.StatusFound))
			routes.HandleFunc("/releases/download/v1.10.0/checksums.txt", func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprintf(w, "%064d  chela_1.10.0_arm64.deb\r\n%x  %s\r\n", 0, sha256.Sum256(archive), name)
			})
			routes.HandleFunc("/releases/download/v1.10.0/"+name, func(w http.ResponseWriter, r *http.Request) {
				switch c.fault {
				case "changed":
					fmt.Fprintf(w, "%s ", archive)
				case "cut":
					w.Header().Set("Content-Length", fmt.Sprint(len(archive)))
					fmt.Fprintf(w, "%s", archive[:20])
				case "moved":
					http.Redirect(w, r, "http://mirror.invalid/"+name, http.StatusFound)
				default:
					fmt.Fprintf(w, "%s", archive)
				}
			})
			server := httptest.NewServer(routes)
			defer server.Close()
			path := filepath.Join(t.TempDir(), "chela")
			if err := os.WriteFile(path, []byte("old"), 0o700); err != nil {
				t.Fatal(err)
			}
			release, err := Find(t.Context(), server.URL+"/releases/", c.version, c.system, "arm64")
			want := "old"
			if err == nil {
				err = release.Install(t.Context(), path)
			}
			if c.problem == "" {
				want = good
			}
			if (err == nil) != (c.problem == "") || !strings.Contains(fmt.Sprint(err), c.problem) {
				t.Errorf("got %v", err)
			}
			left, _ := os.ReadDir(filepath.Dir(path))
			if got, _ := os.ReadFile(path); string(got) != want || len(left) != 1 {
				t.Errorf("it left %q and %v", got, left)
			}
		})
	}
}

func TestOnlyALaterReleaseIsNewer(t *testing.T) {
	for than, want := range map[string]string{"v1.9.0": "true <nil>", "v1.10.0-rc.1": "true <nil>", "v1.10.0": "false <nil>", "v1.10.0+dirty": "false <nil>",
		"v1.10.1-0.20270101000000-abcdefabcdef": "false <nil>", "dev": "--to v1.10.0", "v0.0.0-20270101000000-abcdefabcdef": "--to v1.10.0"} {
		if got := fmt.Sprint(Release{Version: "v1.10.0"}.Newer(than)); !strings.Contains(got, want) {
			t.Errorf("%s: %s", than, got)
		}
	}
}

func TestAPackageManagersFileIsKnown(t *testing.T) {
	if brew, own := Manager(t.Context(), "/opt/homebrew/Cellar/chela/1.0.0/bin/chela"), Manager(t.Context(), t.TempDir()+"/chela"); !strings.Contains(brew, "brew upgrade") || own != "" {
		t.Errorf("%q and %q", brew, own)
	}
}
