//go:build unix

package sandbox

import (
	"context"
	"crypto/rand"
	"encoding/csv"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"chela/internal/textfile"
)

// probeContainer never falls back: whoever asked for containers gets them or no command at all.
func probeContainer(c Config) (Status, error) {
	status := Status{Confined: true, Backend: c.Backend, Hides: true, Detail: "Containers of " + c.Image + ", with no network unless a host is granted."}
	ctx, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	cmd := exec.CommandContext(ctx, c.Backend, "image", "inspect", "--format", "{{.Id}}", c.Image)
	cmd.Env = engineEnvironment()
	var err error
	if output, failed := cmd.CombinedOutput(); failed != nil {
		err = fmt.Errorf("%s cannot use the image %s (%w: %.300s): start the engine, run `%[1]s pull %[2]s` and restart Chela", c.Backend, c.Image, failed, strings.TrimSpace(string(output)))
	}
	if err != nil {
		status.Detail = "No command can run, as " + err.Error() + "."
	}
	return status, err
}

// engineEnvironment is what the engine's client needs to find its engine.
func engineEnvironment() []string {
	return slices.DeleteFunc(os.Environ(), func(entry string) bool {
		name, _, _ := strings.Cut(entry, "=")
		family, _, _ := strings.Cut(name, "_")
		return !textfile.OneOf(family, "PATH HOME USER XDG DBUS DOCKER CONTAINER CONTAINERS")
	})
}

// useContainer turns a plan's commands into calls of the engine's client.
func (p *plan) useContainer(variables []string) error {
	engine, err := exec.LookPath(p.Backend)
	if err != nil {
		return err
	}
	p.Args = []string{
		engine, "run", "--rm", "--init", "--pull=never", "--read-only", "--cap-drop=ALL", "--security-opt=no-new-privileges",
		fmt.Sprint("--pids-limit=", p.tasks()), fmt.Sprintf("--user=%d:%d", os.Getuid(), os.Getgid()), "--workdir=" + p.Dir, "--entrypoint=bash",
	}
	if p.Backend == Podman && os.Getuid() != 0 {
		p.Args = append(p.Args, "--userns=keep-id")
	}
	if p.Memory > 0 {
		p.Args = append(p.Args, fmt.Sprint("--memory=", p.Memory), fmt.Sprint("--memory-swap=", p.Memory))
	}
	if !p.Sockets {
		p.Args = append(p.Args, "--network=none")
	}
	p.Args = append(p.Args, bindArg(p.Temp, "/tmp", false), bindArg(p.Home, p.Home, false), bindArg(p.Dir, p.Dir, p.ReadOnly))
	for _, path := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.Read, p.Write)))) {
		if realPath(path) == path { // the engine would follow a link
			p.Args = append(p.Args, bindArg(path, path, !slices.Contains(p.Write, path)))
		}
	}
	for _, entry := range p.Env {
		if name, _, _ := strings.Cut(entry, "="); !textfile.OneOf(name, "PATH SHELL") && (!textfile.OneOf(name, passedOn) || textfile.OneOf(name, "TZ LC_CTYPE")) {
			p.Args = append(p.Args, "--env="+entry)
		}
	}
	for _, entry := range variables { // by name alone, as everyone can read a command line
		name, _, _ := strings.Cut(entry, "=")
		p.Args = append(p.Args, "--env="+name)
	}
	p.Env = engineEnvironment()
	return nil
}

// inContainer completes a request with the mounts of the moment.
func (r *request) inContainer(p plan, image string) error {
	name := "chela-" + strings.ToLower(rand.Text())
	r.Args, r.Stop = append(slices.Clone(p.Args), "--name="+name), []string{p.Args[0], "rm", "--force", name}
	fixed := slices.Clone(r.Kept)
	if git := filepath.Join(p.Dir, ".git"); !p.ReadOnly && !p.Full && exists(git) {
		if info, err := os.Lstat(git); err == nil && info.IsDir() {
			r.Args, fixed = append(r.Args, bindArg(git, git, false)), append(fixed, git+"/hooks", git+"/config")
			_ = os.Mkdir(git+"/hooks", 0o755) // both are nearly always there
			if f, err := os.OpenFile(git+"/config", os.O_CREATE|os.O_EXCL, 0o644); err == nil {
				f.Close()
			}
		} else {
			fixed = append(fixed, git)
		}
	}
	for _, path := range fixed {
		if slices.Contains(r.Masked, path) { // engines refuse two mounts at one place
			continue
		}
		if realPath(path) == path {
			r.Args = append(r.Args, bindArg(path, path, true))
		} else if !slices.Contains(r.Kept, path) {
			return fmt.Errorf("%s is a link, which a container cannot protect", path)
		}
	}
	for _, path := range slices.Compact(slices.Sorted(slices.Values(r.Masked))) {
		if realPath(path) != path { // the engine would follow a link
			continue
		}
		if info, err := os.Lstat(path); err == nil && info.IsDir() {
			r.Args = append(r.Args, mountArg("type=tmpfs", "target="+path, "tmpfs-mode=0", "readonly"))
		} else if err == nil {
			r.Args = append(r.Args, bindArg(os.DevNull, path, true))
		}
	}
	for _, entry := range r.Env {
		r.Args = append(r.Args, "--env="+entry)
	}
	r.Args, r.Env = append(r.Args, image, "--norc", "-c"), nil
	return nil
}

func bindArg(source, target string, readOnly bool) string {
	fields := []string{"type=bind", "source=" + source, "target=" + target}
	if readOnly {
		fields = append(fields, "readonly")
	}
	return mountArg(fields...)
}

// mountArg quotes as CSV, which is how the engines read it, so that no file's name can add an option.
func mountArg(fields ...string) string {
	var text strings.Builder
	_ = csv.NewWriter(&text).WriteAll([][]string{fields}) // a Builder never fails
	return "--mount=" + strings.TrimSuffix(text.String(), "\n")
}
