//go:build unix

package files_test

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"testing"

	"chela/internal/tool"
)

func link(t *testing.T, dir string, links map[string]string) {
	for name, target := range links {
		if err := os.Symlink(target, filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
}

func TestNothingLeavesTheWorkspace(t *testing.T) {
	top := workspace(t, map[string]string{"secret": "private", "ws/sub/f": "inside", "ws2/f": "private"})
	dir := filepath.Join(top, "ws")
	link(t, top, map[string]string{"alias": "ws"})
	link(t, dir, map[string]string{"up": "..", "abs": top + "/secret", "dangling": "../new", "in": dir + "/sub", "loop": "loop", "sub/back": "../in/f"})
	if err := syscall.Mkfifo(dir+"/pipe", 0o600); err != nil {
		t.Fatal(err)
	}
	var examples []example
	for _, path := range []string{"../secret", "up/secret", "abs", "dangling", top + "/secret", top + "/ws2/f", "sub/../../secret", "~/x"} {
		for _, each := range tools {
			if each.Name == "spreadsheet" { // it takes only its own kinds of name
				examples = append(examples, example{each.Name, args{"path": path + "/a.csv", "rows": [][]int{{1}}}, "~outside the workspace"})
				continue
			}
			examples = append(examples, example{each.Name, args{"path": path, "pattern": path + "/*", "content": "x", "old": "private", "new": "x"}, "~outside the workspace"})
		}
	}
	for _, path := range []string{dir + "/sub/f", "in/f", "sub/back", top + "/alias/sub/f", "../ws/sub/f"} {
		examples = append(examples, example{"read_file", args{"path": path}, "inside"})
	}
	for _, each := range slices.DeleteFunc(slices.Clone(tools), func(t tool.Tool) bool { return t.Name == "spreadsheet" }) {
		examples = append(examples, example{each.Name, args{"path": "pipe", "pattern": "pipe/*", "content": "x", "old": "a", "new": "b"}, "~error: pipe"})
	}
	check(t, dir, append(examples,
		example{"read_file", args{"path": "loop"}, "~loop of symbolic links"},
		example{"write_file", args{"path": "pipe/x", "content": ""}, "~needs a folder"},
		example{"grep", args{"pattern": "private|inside"}, "sub/f:1:inside\n"},
		example{"glob", args{"pattern": "**/f"}, "sub/f\n"},
	))
	if get(top, "secret") != "private" || get(top, "new") != "unreadable" {
		t.Error("something outside changed")
	}
}

func TestGitDataCannotBeWritten(t *testing.T) {
	dir := workspace(t, map[string]string{".git/config": "safe", "mod/.git": "safe", "bare/HEAD": "safe", "bare/objects/x": "", "bare/refs/x": ""})
	link(t, dir, map[string]string{"g": ".git", "c": dir + "/.git/config", "h": ".git/hooks/new"})
	for _, path := range []string{".git/config", ".GIT/hooks/x", "new/.Git", "mod/.git", "g/config", "c", "h", "mod/../.git/config", ".git./config", "GIT~1/config", "bare/hooks/x"} {
		check(t, dir, []example{
			{"write_file", args{"path": path, "content": "x"}, "~git's own data"},
			{"edit_file", args{"path": path, "old": "safe", "new": "x"}, "~git's own data"},
		})
	}
	check(t, dir, []example{
		{"read_file", args{"path": "c"}, "safe"},
		{"write_file", args{"path": ".github/.gitignore", "content": "x"}, "~Wrote 1 byte"},
	})
}

func TestWriteKeepsModeAndLink(t *testing.T) {
	dir := workspace(t, map[string]string{"run.sh": "old\n", "locked": "old"})
	link(t, dir, map[string]string{"link": "run.sh"})
	if err := errors.Join(os.Chmod(dir+"/run.sh", 0o775), os.Chmod(dir+"/locked", 0o444)); err != nil {
		t.Fatal(err)
	}
	result, err := run(t.Context(), dir, "write_file", args{"path": "link", "content": "new\n"})
	if err != nil || result.Diff != "--- a/run.sh\n+++ b/run.sh\n@@ -1 +1 @@\n-old\n+new\n" {
		t.Errorf("%+v, %v", result, err)
	}
	if info, err := os.Stat(dir + "/run.sh"); err != nil || info.Mode() != 0o775 || get(dir, "run.sh") != "new\n" {
		t.Errorf("%v, %v", info, err)
	}
	check(t, dir, []example{
		{"write_file", args{"path": "a/b/c", "content": "deep"}, "Wrote 4 bytes to a/b/c."},
		{"read_file", args{"path": "a/b/c"}, "deep"},
		{"write_file", args{"path": "a/b", "content": ""}, "~is a folder"},
		{"write_file", args{"path": "locked", "content": ""}, "~is read-only"},
		{"list_dir", args{}, "a/\nlink -> run.sh\nlocked (3 bytes)\nrun.sh (4 bytes)\n"},
	})
}
