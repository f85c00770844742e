package sandbox

import (
	"encoding/csv"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"chela/internal/textfile"
	"chela/internal/tool"
)

// The stand-in for an engine's client refuses unknown options and bad mounts as `docker run` documents,
// logs its arguments and runs the command. It confines nothing.
func init() {
	roles[Docker] = func() {
		die := func(why ...any) {
			fmt.Println(why...)
			os.Exit(125)
		}
		log, err := os.OpenFile(os.Getenv("DOCKER_LOG"), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600)
		if err != nil {
			die(err)
		}
		fmt.Fprintln(log, strings.Join(os.Args[1:], "\n"))
		if os.Args[1] == "image" && os.Args[len(os.Args)-1] != "present" {
			die("No such image")
		} else if os.Args[1] != "run" {
			return
		}
		options, cmd := flag.NewFlagSet("run", flag.ExitOnError), exec.Command("/bin/bash")
		for name := range strings.FieldsSeq("rm init read-only") {
			options.Bool(name, false, "")
		}
		for name := range strings.FieldsSeq("pull cap-drop security-opt pids-limit user entrypoint memory memory-swap network name") {
			options.String(name, "", "")
		}
		options.StringVar(&cmd.Dir, "workdir", "", "")
		options.Func("env", "", func(entry string) error {
			if !strings.Contains(entry, "=") {
				entry += "=" + os.Getenv(entry)
			}
			cmd.Env = append(cmd.Env, entry)
			return nil
		})
		targets := map[string]bool{}
		options.Func("mount", "", func(value string) error {
			fields, err := csv.NewReader(strings.NewReader(value)).Read()
			for _, field := range fields {
				key, value, _ := strings.Cut(field, "=")
				if !textfile.OneOf(key, "type source target readonly tmpfs-mode") || key == "source" && !exists(value) || key == "target" && targets[value] {
					die("invalid mount:", field)
				}
				targets[value] = targets[value] || key == "target"
			}
			return err
		})
		_ = options.Parse(os.Args[2:]) // it exits on an error
		cmd.Args, cmd.Stdout, cmd.Stderr = append(cmd.Args, options.Args()[1:]...), os.Stdout, os.Stderr
		_ = cmd.Run()
		os.Exit(cmd.ProcessState.ExitCode())
	}
}

func TestContainers(t *testing.T) {
	f := newFixture(t, None)
	bin, log := mkdir(t, f.user, "bin"), f.user+"/log"
	self, err := os.Executable()
	check(t, err)
	check(t, os.Symlink(self, filepath.Join(bin, Docker)))
	t.Setenv("PATH", bin)
	t.Setenv("DOCKER_LOG", log)
	t.Setenv("SOME_KEY", canary)

	absent := New(Options{Home: f.home, Config: Config{Backend: Docker, Image: "absent"}})
	if _, err := absent.Start(t.Context(), f.dir, "true", f.access, io.Discard); err == nil || !strings.Contains(err.Error(), "docker pull absent") {
		t.Errorf("without its image: %v", err)
	}

	f.Sandbox = New(Options{Home: f.home, Config: Config{Backend: Docker, Image: "present", Memory: "1 GiB"}})
	defer f.Close()
	mkdir(t, f.dir, ".git")
	odd, rules := write(t, f.dir+"/a,source=x.key", canary, 0o600), write(t, f.dir+"/AGENTS.md", "mine", 0o644)
	f.access = tool.Access{Downloads: true, KeepInstructions: true, Variables: []string{"TOKEN=" + canary}, Hidden: []string{odd, rules}}
	f.works(`echo "$TOKEN,$SOME_KEY,$DOCKER_LOG."`, canary+",,.")
	p, output := f.spawn("echo ready; /bin/sleep 600")
	<-output.written
	p.Kill()
	<-p.Done()
	args := strings.Split(string(contents(log)), "\n")
	for _, want := range []string{
		"--network=none", "--read-only", "--cap-drop=ALL", "--memory=1073741824", "--pids-limit=4096", "--env=TOKEN", "--force",
		bindArg(f.dir, f.dir, false), bindArg(f.dir+"/.git/config", f.dir+"/.git/config", true), bindArg(f.dir+"/.git/hooks", f.dir+"/.git/hooks", true),
		`--mount=type=bind,source=/dev/null,"target=` + odd + `",readonly`,
	} {
		if !slices.Contains(args, want) {
			t.Errorf("no %s in %q", want, args)
		}
	}
	if strings.Contains(string(contents(log)), canary) {
		t.Error("a secret was on a command line")
	}
}
