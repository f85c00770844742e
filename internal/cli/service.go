package cli

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"chela/internal/app"
	"chela/internal/channel"
	"chela/internal/config"
	"chela/internal/llm"
	"chela/internal/service"
)

// managed is this home's service.
type managed struct {
	service.Service
	service.Host
}

func serviceCommand() *cobra.Command {
	cmd, follow := &cobra.Command{Use: "service", Short: "Keep the daemon running in the background"}, false
	add := func(use, short string, run func(managed, context.Context) error) *cobra.Command {
		sub := &cobra.Command{Use: use, Short: short, Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error {
			m, err := thisService()
			if err != nil {
				return err
			}
			if err := m.Check(cmd.Context()); err != nil {
				return err
			} else if use != "install" && !m.Installed() {
				return fmt.Errorf("no service is installed for %s; run `chela service install`", m.Home)
			}
			return run(m, cmd.Context())
		}}
		cmd.AddCommand(sub)
		return sub
	}
	add("install", "Install or renew the service, and start it", managed.install)
	add("start", "Start it", managed.start)
	add("stop", "Stop it", func(m managed, ctx context.Context) error { return sayIf(m.stop(ctx), "Stopped.") })
	add("restart", "Stop it and start it, as after an update", func(m managed, ctx context.Context) error {
		if err := m.stop(ctx); err != nil {
			return err
		}
		return m.start(ctx)
	})
	add("status", "Say whether it runs; exits with 1 if not", managed.status)
	add("logs", "Print the end of its log", func(m managed, ctx context.Context) error { return m.logs(ctx, follow) }).
		Flags().BoolVarP(&follow, "follow", "f", false, "go on printing")
	add("uninstall", "Stop and remove it, keeping all data", func(m managed, ctx context.Context) error {
		if err := m.stop(ctx); err != nil {
			return err
		}
		return sayIf(m.Uninstall(ctx), "Removed. Your data stays in "+m.Home+".")
	})
	cmd.AddCommand(&cobra.Command{Use: "run [HOME_IN_HEX]", Hidden: true, Args: cobra.MaximumNArgs(1), RunE: runService})
	return cmd
}

func sayIf(err error, done string) error {
	if err == nil {
		_, err = fmt.Println(done)
	}
	return err
}

func thisService() (managed, error) {
	var errs [3]error
	h := service.Host{OS: runtime.GOOS, UID: os.Geteuid()}
	h.Home, errs[0] = config.Home()
	h.UserHome, errs[1] = os.UserHomeDir()
	h.Binary, errs[2] = os.Executable()
	if link, err := exec.LookPath(os.Args[0]); err == nil && filepath.IsAbs(link) { // a package manager's link outlasts an upgrade
		if target, _ := filepath.EvalSymlinks(link); target == h.Binary {
			h.Binary = link
		}
	}
	if account, err := user.Current(); err == nil {
		h.Account = account.Username
	}
	path := slices.DeleteFunc(filepath.SplitList(os.Getenv("PATH")), func(dir string) bool { return !filepath.IsAbs(dir) })
	h.Env = []string{"PATH=" + strings.Join(append(path, "/usr/local/bin", "/usr/bin", "/bin"), ":")}
	for _, name := range []string{"TZ", "LANG", "JAVA_HOME", "GOPATH", "SSL_CERT_FILE"} {
		if value := os.Getenv(name); value != "" {
			h.Env = append(h.Env, name+"="+value)
		}
	}
	return managed{service.New(h), h}, errors.Join(errs[:]...)
}

func servicePID(home string) string { return filepath.Join(home, "service.pid") }

// runService is what the manager runs: the daemon, marked as the service's.
func runService(cmd *cobra.Command, args []string) error {
	if given, err := hex.DecodeString(strings.Join(args, "")); err == nil && len(given) > 0 {
		os.Setenv("CHELA_HOME", string(given))
	}
	home, err := config.Home()
	if err != nil {
		return err
	}
	if runtime.GOOS != "linux" {
		if log, err := openLog(filepath.Join(home, service.LogFile)); err == nil {
			os.Stderr, _ = log, debug.SetCrashOutput(log, debug.CrashOptions{})
		}
	}
	if err := os.WriteFile(servicePID(home), []byte(strconv.Itoa(os.Getpid())), 0o600); err != nil {
		return err
	}
	return app.Serve(cmd.Context(), home)
}

var errByHand = errors.New("a daemon that was started by hand is using this home")

// daemon returns the service's daemon, if that runs.
func (m managed) daemon(ctx context.Context) (*app.Daemon, error) {
	d, err := app.FindDaemon(ctx, m.Home)
	if pid, _ := os.ReadFile(servicePID(m.Home)); d != nil && string(pid) != strconv.Itoa(d.PID) {
		return nil, fmt.Errorf("%w (process %d); end it first with `chela stop`, since a home has one daemon", errByHand, d.PID)
	}
	return d, err
}

// await waits for the daemon to come or go.
func (m managed) await(ctx context.Context, running bool) bool {
	for end := time.Now().Add(20 * time.Second); time.Now().Before(end) && channel.Pause(ctx, 50*time.Millisecond); {
		if d, _ := m.daemon(ctx); d != nil == running {
			return true
		}
	}
	return false
}

func (m managed) stop(ctx context.Context) error {
	err := m.End(ctx, func() int {
		d, _ := m.daemon(ctx) // one that was started by hand is not ours to end
		return cmp.Or(d, &app.Daemon{}).PID
	})
	if err == nil && !m.await(ctx, false) {
		err = errors.New("the daemon is still running; see `chela service logs`")
	}
	return err
}

func (m managed) start(ctx context.Context) error {
	_, err := m.daemon(ctx)
	if err == nil {
		err = m.Begin(ctx)
	}
	if err != nil {
		return err
	}
	m.await(ctx, true)
	return m.status(ctx)
}

func (m managed) status(ctx context.Context) error {
	d, err := m.daemon(ctx)
	if err != nil {
		return err
	} else if d == nil {
		return fmt.Errorf("%s is installed but not running; `chela service logs` says why, and `chela service start` starts it", m.Name)
	}
	return sayIf(nil, fmt.Sprintf("%s is running at %s, as process %d.", m.Name, d.URL, d.PID))
}

func (m managed) install(ctx context.Context) error {
	if strings.Contains(filepath.ToSlash(m.Binary), "/go-build") {
		return errors.New("`go run` made this binary and will delete it; build one with `go install ./cmd/chela`, and run that")
	} else if m.OS == "windows" && strings.Count(m.Binary, "%") > 1 {
		return errors.New("Task Scheduler would take the % signs in this program's path for a variable; move it")
	}
	settings, getenv, err := app.LoadConfig(m.Home)
	if err == nil {
		_, err = m.daemon(ctx)
	}
	if err == nil && m.Installed() {
		err = m.stop(ctx)
	}
	if err == nil {
		err = errors.Join(os.MkdirAll(m.Home, 0o700), m.Install(ctx))
	}
	if err = sayIf(err, "Installed "+m.File+", for "+m.Home+"."); err != nil {
		return err
	}
	if m.Linger.Run(ctx) != nil {
		fmt.Fprintf(os.Stderr, "Warning: it will stop when you log out. To keep it running, run `sudo loginctl enable-linger %d`.\n", m.UID)
	}
	m.dropShellVariables(settings, getenv)
	if _, _, err := app.LoadConfig(m.Home); err != nil {
		return fmt.Errorf("the service cannot start yet: %w; mend that, then run `chela service start`", err)
	}
	return m.start(ctx)
}

// dropShellVariables unsets the variables that the daemon would use and the service will not get, and warns of each that .env does not replace.
func (m managed) dropShellVariables(settings app.Config, getenv func(string) string) {
	names := []string{"CHELA_TOKEN", "CHELA_VAULT_KEY"}
	_ = config.Load(m.Home, func(name string) string { names = append(names, name); return getenv(name) }, new(app.Config)) // it has loaded once
	if len(settings.Models) == 0 {
		names = append(names, "OLLAMA_HOST", "LLAMA_ARG_HOST", "LLAMA_ARG_PORT", "LLAMA_API_KEY")
		for _, v := range llm.Vendors() {
			names = append(names, v.KeyVar, v.URLVar)
		}
	}
	for _, name := range names {
		if value := os.Getenv(name); value != "" && name != "HOME" && !slices.Contains(m.Env, name+"="+value) && os.Unsetenv(name) == nil && getenv(name) != value {
			fmt.Fprintf(os.Stderr, "Warning: the service will not get this shell's %s. Put it in %s.\n", name, filepath.Join(m.Home, config.EnvFile))
		}
	}
	if os.Getenv("HTTPS_PROXY")+os.Getenv("https_proxy") != "" {
		fmt.Fprintln(os.Stderr, "Warning: the service will not get this shell's HTTPS_PROXY, which can hold a password. Set it in the service manager.")
	}
}

func (m managed) logs(ctx context.Context, follow bool) error {
	if args := m.Journal; args != nil {
		if follow {
			args = append(args, "--follow")
		}
		cmd := exec.CommandContext(ctx, args[0], args[1:]...)
		cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
		return errors.Join(cmd.Run(), ctx.Err())
	}
	log, err := os.Open(filepath.Join(m.Home, service.LogFile))
	if err != nil {
		return err
	}
	defer log.Close()
	_, _ = log.Seek(-32<<10, io.SeekEnd) // a shorter one is printed whole
	for {
		if _, err := io.Copy(os.Stdout, log); err != nil || !follow || !channel.Pause(ctx, 250*time.Millisecond) {
			return err
		}
	}
}
