package local

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"chela/internal/config"
	"chela/internal/llm"
	"chela/internal/tether"
)

// EngineVar names llama-server where it is not on the PATH.
const EngineVar = "CHELA_LLAMA_SERVER"

const loadLimit = 10 * time.Minute

// idleLimit is how long an engine that nobody uses keeps its memory.
var idleLimit = 15 * time.Minute

// FindEngine returns the path of llama-server, or says how to get it.
func FindEngine(getenv func(string) string) (string, error) {
	path, err := exec.LookPath(cmp.Or(getenv(EngineVar), "llama-server"))
	if err == nil {
		return path, nil
	} else if getenv(EngineVar) != "" {
		return "", fmt.Errorf("%s does not lead to llama-server: %w", EngineVar, err)
	}
	how := cmp.Or(map[string]string{"darwin": "`brew install llama.cpp`", "windows": "`winget install llama.cpp`"}[runtime.GOOS],
		"your package manager (it is llama.cpp in Homebrew and conda-forge)")
	return "", fmt.Errorf("A local model needs llama.cpp's llama-server, which is not on the PATH. Install it with %s, or unpack a build from https://github.com/ggml-org/llama.cpp/releases and set %s to its path. A running Ollama works too.", how, EngineVar)
}

// plan is one way to run a model. The processes of a home share its engine through three files:
// the one that started it holds the .owner lock and wrote the .json, and each request holds a share of the .use lock.
type plan struct {
	Weights
	size int
	home string
	task Task // empty for a model that writes
}

type address struct{ URL, Key string }

func (p plan) path(ending string) string {
	sum := sha256.Sum256(fmt.Append(nil, p.file, p.Size, " ", p.size))
	return filepath.Join(config.RunDir(p.home), fmt.Sprintf("engine-%x%s", sum[:6], ending))
}

// engine is a llama-server that this process started.
type engine struct {
	kill func()
	gone chan struct{}
}

var started sync.Map // of *engine

// Stop ends the engines that this process started. Another process that was using one starts its own.
func Stop() {
	for key := range started.Range {
		key.(*engine).kill()
		<-key.(*engine).gone
	}
}

// acquire returns a ready engine, which is not stopped for idleness until release. It calls waiting if that takes time.
func (p plan) acquire(ctx context.Context, waiting func()) (at address, release func(), err error) {
	use := flock.New(p.path(".use"))
	if err = os.MkdirAll(filepath.Dir(use.Path()), 0o700); err == nil {
		_, err = use.TryRLockContext(ctx, 20*time.Millisecond)
	}
	if err != nil {
		return at, nil, err
	}
	release = func() {
		_ = os.Chtimes(use.Path(), time.Time{}, time.Now()) // at worst, the engine stops early
		_ = use.Close()
	}
	if at, err = p.await(ctx, waiting); err != nil {
		release()
	}
	return at, release, err
}

func (p plan) await(ctx context.Context, waiting func()) (at address, err error) {
	var gone chan struct{}
	for deadline := time.After(loadLimit); ; {
		// The address counts only while its owner lives: another program may have the port by now.
		if owner := flock.New(p.path(".owner")); gone == nil {
			if free, err := owner.TryLock(); err != nil {
				return at, err
			} else if free {
				if gone, err = p.start(owner); err != nil {
					return at, errors.Join(err, owner.Close())
				}
			}
		}
		if data, _ := os.ReadFile(p.path(".json")); json.Unmarshal(data, &at) == nil && at.ready(ctx) {
			return at, nil
		}
		waiting()
		select {
		case <-gone:
			return at, fmt.Errorf("llama-server could not load %s (%s). The file may be damaged, or need more memory, a smaller context or a newer llama.cpp; the log is %s.", p.Name, complaint(p.path(".log")), p.path(".log"))
		case <-deadline:
			return at, &llm.Error{Kind: llm.Stalled, Host: strings.TrimPrefix(at.URL, "http://"), Detail: "it is still loading " + p.Name}
		case <-ctx.Done():
			return at, ctx.Err()
		case <-time.After(25 * time.Millisecond):
		}
	}
}

func (a address) ready(ctx context.Context) bool {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, a.URL+"/health", nil)
	if err != nil {
		return false
	}
	resp, err := http.DefaultClient.Do(req)
	return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
}

// start runs the engine, which keeps the owner's lock until it is gone.
func (p plan) start(owner *flock.Flock) (gone chan struct{}, err error) {
	_ = os.Remove(p.path(".json")) // left by a process that was killed
	getenv, err := config.LoadEnv(p.home)
	if err != nil {
		return nil, err
	}
	program, err := FindEngine(getenv)
	if err != nil {
		return nil, err
	}
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	at := address{"http://" + free.Addr().String(), rand.Text()}
	args := []string{"--model", p.file, "--host", "127.0.0.1", "--port", strconv.Itoa(free.Addr().(*net.TCPAddr).Port), "--ctx-size", strconv.Itoa(p.size), "--jinja", "--no-webui"}
	if p.task != "" {
		// Texts are short, and read once: they gain nothing from a cache or from flash attention.
		args = append(args, string(p.task), "--cache-ram", "0", "--flash-attn", "off", "--no-warmup")
	}
	if p.projector != "" {
		args = append(args, "--mmproj", p.projector)
	}
	// As variables, these can be overruled. With one slot, requests queue and each has the whole window.
	env := append([]string{"LLAMA_ARG_N_PARALLEL=1", "LLAMA_ARG_CACHE_RAM=2048"}, os.Environ()...)
	if p.task != "" { // the user's settings are meant for a model that writes
		// Threads that spin while they wait for each other take the processor that the other needs, if the machine is busy.
		// Never to spin takes half as long again on a quiet one.
		env = append(slices.DeleteFunc(env, isSetting), "LLAMA_ARG_N_PARALLEL=1", "GOMP_SPINCOUNT=10000", "KMP_BLOCKTIME=100us")
	}
	for _, name := range config.EnvNames(p.home) {
		if isSetting(name) && p.task == "" {
			env = append(env, name+"="+getenv(name))
		}
	}
	env = append(env, "LLAMA_API_KEY="+at.Key)
	data, _ := json.Marshal(at) // two strings
	log, err := os.OpenFile(p.path(".log"), os.O_CREATE|os.O_TRUNC|os.O_WRONLY, 0o600)
	defer log.Close() //nolint:staticcheck // a nil file can be closed
	if err = errors.Join(err, free.Close(), os.WriteFile(p.path(".json"), data, 0o600)); err != nil {
		return nil, err
	}
	cmd := exec.Command(program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = env, log, log
	_, kill, err := tether.Start(cmd)
	if err != nil {
		return nil, err
	}
	e := &engine{kill, make(chan struct{})}
	started.Store(e, nil)
	go func() {
		_ = cmd.Wait() // the log says why
		kill()
		_ = os.Remove(p.path(".json"))
		_ = owner.Close()
		started.Delete(e)
		close(e.gone)
	}()
	go e.stopWhenIdle(flock.New(p.path(".use")), idleLimit)
	return e.gone, nil
}

func isSetting(variable string) bool { return strings.HasPrefix(variable, "LLAMA_ARG_") }

func (e *engine) stopWhenIdle(use *flock.Flock, limit time.Duration) {
	for {
		select {
		case <-e.gone:
			return
		case <-time.After(limit / 10):
		}
		if info, err := os.Stat(use.Path()); err != nil || time.Since(info.ModTime()) > limit {
			if unused, _ := use.TryLock(); unused {
				e.kill()
				<-e.gone
				_ = use.Close()
			}
		}
	}
}

// complaint returns the first error in a log, which is the cause of the others, or else its last line.
func complaint(log string) string {
	data, _ := os.ReadFile(log)
	lines := strings.Split(strings.TrimSpace(string(data)), "\n")
	i := slices.IndexFunc(lines, func(line string) bool { return strings.Contains(line, "error") })
	return fmt.Sprintf("%.300s", cmp.Or(strings.TrimSpace(lines[(i+len(lines))%len(lines)]), "it stopped without a word"))
}
