package update

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Manager returns how to update the program at path if a package manager owns it, and otherwise "".
func Manager(ctx context.Context, path string) string {
	for _, m := range [][2]string{{"/cellar/", "`brew upgrade chela`"}, {"/nix/store/", "Nix"}, {"/scoop/apps/", "`scoop update chela`"}, {"/winget/packages/", "`winget upgrade`"}} {
		if strings.Contains(strings.ToLower(filepath.ToSlash(path)), m[0]) {
			return m[1]
		}
	}
	for _, m := range [][3]string{{"dpkg-query", "-S", "`sudo apt install ./FILE.deb` on the new release's file"}, {"rpm", "-qf", "dnf or zypper"}, {"pacman", "-Qo", "pacman"}} {
		if exec.CommandContext(ctx, m[0], m[1], path).Run() == nil {
			return m[2]
		}
	}
	return ""
}

// Install puts the release's program at path, once it has been seen to run. After any failure the old one is there, whole.
func (r Release) Install(ctx context.Context, path string) error {
	old, err := os.Stat(path)
	if err != nil {
		return err
	}
	const prefix = ".chela-update-"
	dir := filepath.Dir(path)
	entries, _ := os.ReadDir(dir) // only to tidy
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && strings.HasPrefix(entry.Name(), prefix) && time.Since(info.ModTime()) > time.Hour {
			os.Remove(filepath.Join(dir, entry.Name())) // left by a crash, or by Windows
		}
	}
	fresh, err := os.CreateTemp(dir, prefix+"*"+filepath.Ext(path))
	if errors.Is(err, fs.ErrPermission) {
		return fmt.Errorf("you cannot write in %s; run this as its owner, as with sudo", dir)
	} else if err != nil {
		return err
	}
	defer os.Remove(fresh.Name())
	program, err := r.program(ctx)
	if err == nil {
		_, err = io.Copy(fresh, io.LimitReader(program, maxProgram))
	}
	if err := errors.Join(err, fresh.Chmod(old.Mode().Perm()), fresh.Sync(), fresh.Close()); err != nil {
		return err
	}
	if said, err := exec.CommandContext(ctx, fresh.Name(), "--version").Output(); err != nil {
		return fmt.Errorf("the new program does not run here: %w", err)
	} else if !slices.Contains(strings.Fields(string(said)), r.Version) {
		return fmt.Errorf("the new program is not %s: it says %.80q", r.Version, said)
	}
	if !strings.HasSuffix(r.name, ".zip") {
		return os.Rename(fresh.Name(), path)
	}
	// Windows can move a program that runs, but cannot replace or delete it.
	aside := fresh.Name() + ".old"
	if err := os.Rename(path, aside); err != nil {
		return err
	} else if err := os.Rename(fresh.Name(), path); err != nil {
		return errors.Join(err, os.Rename(aside, path))
	}
	os.Remove(aside)
	return nil
}
