package cli

import (
	"cmp"
	"context"
	"errors"
	"html"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"chela/internal/app"
	"chela/internal/browser"
	"chela/internal/client"
	"chela/internal/engine"
	"chela/internal/people"
	"chela/internal/service"
)

func webCommand() *cobra.Command {
	return &cobra.Command{Use: "web", Short: "Print a link that signs one browser in to the web app", Args: cobra.NoArgs,
		RunE: connected(func(ctx context.Context, api *client.Client, _ []string) error {
			if api.Daemon() == "" {
				return errors.New("the web app needs the daemon; run `chela open`, or `chela serve`, which prints a link too")
			}
			link, err := signInLink(ctx, api)
			return sayIf(err, link)
		})}
}

func signInLink(ctx context.Context, api *client.Client) (string, error) {
	invitation, err := client.Do[people.Invitation](ctx, api, http.MethodPost, "/api/devices", nil)
	return app.SignInLink(api.Daemon(), invitation.Code), err
}

func openCommand() *cobra.Command {
	return &cobra.Command{Use: "open", Short: "Show the web app in a window, starting the daemon if need be", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			m, err := thisService()
			if err != nil {
				return err
			}
			daemon, err := m.ensure(cmd.Context())
			if err != nil {
				return err
			}
			link, err := signInLink(cmd.Context(), client.New(daemon.URL, daemon.Token))
			if err != nil {
				return err
			} else if hasScreen() && m.show(link) {
				return sayIf(nil, "Opened "+daemon.URL+". If no window shows, `chela web` prints a link.")
			}
			return sayIf(nil, "No browser could be started here. This link signs one in, within 15 minutes:\n"+link)
		}}
}

func hasScreen() bool {
	return runtime.GOOS != "linux" || os.Getenv("DISPLAY")+os.Getenv("WAYLAND_DISPLAY") != ""
}

func defaultBrowser(address string) *exec.Cmd {
	open := strings.Fields(cmp.Or(map[string]string{"darwin": "open", "windows": "rundll32 url.dll,FileProtocolHandler"}[runtime.GOOS], "xdg-open"))
	return exec.Command(open[0], append(open[1:], address)...)
}

// show opens link in a window of its own, or else in the default browser.
func (m managed) show(link string) bool {
	program, err := browser.Config{}.Find()
	if err != nil {
		program, err = engine.Engine{Programs: []string{"brave-browser", "brave", "/Applications/Brave Browser.app/Contents/MacOS/Brave Browser",
			"/Applications/Microsoft Edge.app/Contents/MacOS/Microsoft Edge"}}.Find("")
	}
	if err == nil {
		if page, err := m.leadingPage(link, "chromium"); err == nil && launch(exec.Command(program, "--app="+page, "--no-first-run")) {
			return true
		}
	}
	page, err := m.leadingPage(link, "firefox")
	return err == nil && launch(defaultBrowser(page))
}

// leadingPage returns the address of a private file that leads to link, since any user can read a browser's arguments.
// A browser that is a snap can read no hidden folder, so the file goes in that snap's own if there is one.
func (m managed) leadingPage(link, snap string) (string, error) {
	dir := filepath.Join(m.UserHome, "snap", snap, "common")
	if _, err := os.Stat(dir); err != nil {
		dir = filepath.Join(m.Home, "run")
	}
	path := filepath.Join(dir, "chela-open.html")
	page := `<!doctype html><title>Chela</title><meta http-equiv="refresh" content="0;url=` + html.EscapeString(link) + `">`
	address := url.URL{Scheme: "file", Path: "/" + strings.TrimPrefix(filepath.ToSlash(path), "/")}
	return address.String(), os.WriteFile(path, []byte(page), 0o600)
}

// launch starts a browser, and reports whether it handed over to a running one or outlived its first second.
func launch(cmd *exec.Cmd) bool {
	cmd.SysProcAttr = service.Detached()
	ended := make(chan error, 1)
	go func() { ended <- cmd.Run() }()
	select {
	case err := <-ended:
		return err == nil
	case <-time.After(time.Second):
		return true
	}
}
