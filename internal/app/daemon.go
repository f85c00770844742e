package app

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"chela/internal/config"
	"chela/internal/textfile"
)

// Daemon is how to reach the daemon of a home. It is believed only while that holds its lock,
// so the token never goes to whatever else has since taken the port.
type Daemon struct {
	URL   string `json:"url"`
	Token string `json:"token"`
	PID   int    `json:"pid"`
}

func lockPath(home string) string   { return filepath.Join(runDir(home), "daemon.lock") }
func daemonPath(home string) string { return filepath.Join(runDir(home), "daemon.json") }

// claimHome makes this process the home's one daemon, or the one of its name among several nodes.
func claimHome(ctx context.Context, home string) (release func(), err error) {
	if err := makeRunDir(home); err != nil {
		return nil, fmt.Errorf("cannot set up the home: %w", err)
	}
	// A client that looks for the daemon holds the lock for an instant.
	ctx, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	lock := flock.New(lockPath(home))
	if _, err := lock.TryLockContext(ctx, 5*time.Millisecond); errors.Is(err, context.DeadlineExceeded) {
		where := ""
		if other, err := readDaemon(home); err == nil {
			where = fmt.Sprintf(" (process %d, at %s)", other.PID, other.URL)
		}
		return nil, fmt.Errorf("a daemon is already running on %s%s; stop it, set CHELA_HOME to another folder, or on PostgreSQL give each node a CHELA_NODE of its own", home, where)
	} else if err != nil {
		return nil, fmt.Errorf("cannot lock the home: %w", err)
	}
	os.Remove(daemonPath(home)) // a killed daemon's
	return func() {
		os.Remove(daemonPath(home))
		lock.Close()
	}, nil
}

func (d Daemon) announce(home string) error {
	text, err := json.Marshal(d)
	if err != nil {
		return err
	}
	return os.WriteFile(daemonPath(home), text, 0o600)
}

func readDaemon(home string) (d Daemon, err error) {
	text, err := os.ReadFile(daemonPath(home))
	if err == nil {
		err = json.Unmarshal(text, &d)
	}
	return d, err
}

// FindDaemon returns the home's running daemon, or nil. It waits for one that is starting.
func FindDaemon(ctx context.Context, home string) (*Daemon, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
		lock := flock.New(lockPath(home), flock.SetFlag(os.O_RDONLY))
		free, err := lock.TryRLock()
		lock.Close()
		if free || errors.Is(err, fs.ErrNotExist) {
			return nil, nil
		} else if err != nil {
			return nil, fmt.Errorf("cannot use the home: %w", err)
		}
		if d, err := readDaemon(home); err == nil {
			return &d, nil
		}
	}
	return nil, errors.New("the daemon is running but has not become ready; see its log")
}

// Token returns the owner's bearer token: CHELA_TOKEN, or else the one kept in the home, which it makes if need be.
func Token(home string, getenv func(string) string) (string, error) {
	if token := strings.TrimSpace(getenv("CHELA_TOKEN")); token != "" {
		return token, nil
	}
	if err := makeRunDir(home); err != nil {
		return "", err
	}
	root, err := os.OpenRoot(home)
	if err != nil {
		return "", err
	}
	defer root.Close()
	if config.NodeName() != "" { // nodes that start together must make one token
		lock := flock.New(filepath.Join(home, "run", "token.lock"))
		if err := lock.Lock(); err != nil {
			return "", err
		}
		defer lock.Close()
	}
	data, err := textfile.Read(root, "token", 1<<10)
	if token := strings.TrimSpace(textfile.Decode(data)); token != "" || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return token, err
	}
	token := "chela_" + rand.Text()
	return token, textfile.Write(root, "token", []byte(token+"\n"), 0o600)
}
