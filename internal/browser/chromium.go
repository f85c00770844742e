package browser

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/gofrs/flock"

	"chela/internal/engine"
	"chela/internal/tether"
)

// Find returns the path of the browser to run.
func (c Config) Find() (string, error) {
	return engine.Engine{Name: "Chromium, Chrome or Edge", For: "the browser",
		Programs: []string{"chromium", "chromium-browser", "google-chrome", "google-chrome-stable", "microsoft-edge",
			"/Applications/Google Chrome.app/Contents/MacOS/Google Chrome", "/Applications/Chromium.app/Contents/MacOS/Chromium",
			`C:\Program Files\Google\Chrome\Application\chrome.exe`, `C:\Program Files (x86)\Microsoft\Edge\Application\msedge.exe`},
		Get: map[string]string{"darwin": "brew install --cask google-chrome", "windows": "winget install Google.Chrome", "": "install your system's package, as with `sudo apt install chromium`"},
	}.Find(c.Program)
}

// chromium is a browser that was started, or the owner's own.
type chromium struct {
	*conn
	// dir holds its profile, and files on their way up or down.
	dir string
	// end returns when nothing of ours is left.
	end func()
	// users counts its sessions, under Browser.mu.
	users int
}

// flags leave Chromium no way out but each context's proxy: it resolves no name, and sends no UDP.
const flags = `--headless --remote-debugging-pipe --proxy-server=socks5://nowhere.invalid:1 --proxy-bypass-list=<-loopback> --disable-quic
	--force-webrtc-ip-handling-policy=disable_non_proxied_udp --webrtc-ip-handling-policy=disable_non_proxied_udp
	--no-first-run --no-startup-window --disable-background-networking --disable-component-update --disable-sync --disable-extensions --disable-breakpad
	--disable-component-extensions-with-background-pages --disable-back-forward-cache --disable-features=MediaRouter,Translate,OptimizationHints,WebRtcHideLocalIpsWithMdns
	--disable-background-timer-throttling --disable-renderer-backgrounding --disable-backgrounding-occluded-windows --disable-smooth-scrolling
	--disable-dev-shm-usage --password-store=basic --use-mock-keychain --mute-audio --hide-scrollbars`

// connect starts a browser, or attaches to the owner's.
func (b *Browser) connect(ctx context.Context, own bool) (*chromium, error) {
	dir, remove, err := scratch(b.Dir)
	if err != nil {
		return nil, err
	}
	var s stream
	if own {
		s, err = attach(ctx, b.Settings().Attach)
	} else {
		s, err = launch(b.Settings(), dir)
	}
	if err != nil {
		remove()
		return nil, err
	}
	c := &chromium{conn: newConn(), dir: dir, end: sync.OnceFunc(func() { s.close(); remove() })}
	go func() {
		c.serve(s.read, s.write, func(method, session string, e event) { b.handle(c, method, session, e) })
		b.lost(c)
	}()
	err = c.call(ctx, "", "Target.setAutoAttach", params{"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": []params{{"type": "page"}}}, nil)
	if err != nil {
		said, _ := os.ReadFile(filepath.Join(dir, "log")) // the owner's has none
		c.end()
		return nil, fmt.Errorf("the browser did not start: %s", cmp.Or(line(string(said), 600), err.Error()))
	}
	return c, nil
}

// scratch makes a folder that lasts until remove. It first removes those of processes that were killed.
func scratch(parent string) (dir string, remove func(), err error) {
	locks, _ := filepath.Glob(filepath.Join(parent, "browser-*", "lock")) // the pattern is sound
	for _, path := range locks {
		lock := flock.New(path)
		if free, _ := lock.TryLock(); free {
			_ = errors.Join(lock.Close(), os.RemoveAll(filepath.Dir(path))) // the next start tries again
		}
	}
	if err = os.MkdirAll(parent, 0o700); err == nil {
		dir, err = os.MkdirTemp(parent, "browser-")
	}
	if err != nil {
		return "", nil, err
	}
	lock := flock.New(filepath.Join(dir, "lock"))
	return dir, func() { _ = errors.Join(lock.Close(), os.RemoveAll(dir)) }, lock.Lock()
}

// stream carries whole messages.
type stream struct {
	read  func() ([]byte, error)
	write func([]byte) error
	close func()
}

func launch(config Config, dir string) (stream, error) {
	program, err := config.Find()
	if err != nil {
		return stream{}, err
	}
	cmd := exec.Command(program, append(strings.Fields(flags), "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--user-data-dir="+filepath.Join(dir, "profile"))...)
	if os.Geteuid() == 0 { // its sandbox refuses to run as root
		cmd.Args = append(cmd.Args, "--no-sandbox")
	}
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(variable string) bool { // it needs none of our keys
		name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
		return !slices.Contains(strings.Fields("PATH HOME LANG LANGUAGE LC_ALL TZ TMPDIR TEMP TMP SYSTEMROOT USERPROFILE LOCALAPPDATA"), name)
	}), "XDG_CONFIG_HOME="+dir, "XDG_CACHE_HOME="+dir)
	theirIn, commands, err1 := os.Pipe()
	answers, theirOut, err2 := os.Pipe()
	log, err3 := os.Create(filepath.Join(dir, "log"))
	var kill func()
	if err = errors.Join(err1, err2, err3); err == nil {
		cmd.Stderr = log
		usePipes(cmd, theirIn, theirOut)
		_, kill, err = tether.Start(cmd)
	}
	_ = errors.Join(theirIn.Close(), theirOut.Close(), log.Close()) // the child has its copies
	if err != nil {
		return stream{}, errors.Join(err, commands.Close(), answers.Close())
	}
	lines := bufio.NewScanner(answers)
	lines.Buffer(nil, maxMessage)
	lines.Split(func(data []byte, _ bool) (int, []byte, error) {
		if i := bytes.IndexByte(data, 0); i >= 0 {
			return i + 1, data[:i], nil
		}
		return 0, nil, nil
	})
	return stream{
		read: func() ([]byte, error) {
			if !lines.Scan() {
				return nil, io.EOF
			}
			return lines.Bytes(), nil
		},
		write: func(data []byte) error { _, err := commands.Write(append(data, 0)); return err },
		close: func() {
			commands.Close() // at which it tidies up and exits
			late := time.AfterFunc(2*time.Second, kill)
			_ = cmd.Wait() // however it ended
			late.Stop()
			kill()
			answers.Close()
		},
	}, nil
}

func attach(ctx context.Context, address string) (stream, error) {
	direct := &http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	if strings.HasPrefix(address, "http") {
		root := strings.TrimRight(address, "/")
		// Where debugging was turned on in the browser's own settings, it answers only at this path.
		version := struct{ WebSocketDebuggerURL string }{root + "/devtools/browser"}
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, root+"/json/version", nil) // the settings were checked
		if response, err := direct.Do(request); err == nil {
			_ = json.NewDecoder(response.Body).Decode(&version)
			response.Body.Close()
		}
		address = version.WebSocketDebuggerURL
	}
	socket, _, err := websocket.Dial(ctx, address, &websocket.DialOptions{HTTPClient: direct}) //nolint:bodyclose // the socket owns it
	if err != nil {
		return stream{}, fmt.Errorf("the user's browser does not answer; it must be running with remote debugging on: %w", err)
	}
	socket.SetReadLimit(maxMessage)
	return stream{
		read:  func() ([]byte, error) { _, data, err := socket.Read(context.Background()); return data, err },
		write: func(data []byte) error { return socket.Write(context.Background(), websocket.MessageText, data) },
		close: func() { _ = socket.CloseNow() },
	}, nil
}
