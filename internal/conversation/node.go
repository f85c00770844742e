package conversation

import (
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"chela/internal/journal"
)

// leaseTime is how long a turn can be stuck with a holder that is frozen or on another machine.
const leaseTime = 15 * time.Second

// node is this process as a holder of leases. It locks a file for as long as it lives,
// so that a process on the same machine sees its death at once, without waiting out a lease.
type node struct {
	id, place, dir string
	lock           *flock.Flock
}

func newNode(dir string) (*node, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	sum := sha256.Sum256([]byte(host + "\x00" + dir))
	n := &node{place: fmt.Sprintf("node-%x-", sum[:4]), dir: dir}
	n.id = n.place + rand.Text()[:8]
	n.lock = flock.New(filepath.Join(dir, n.id))
	return n, n.lock.Lock()
}

// respects reports whether a lease is another process's, and still good by the store's clock.
func (r *Runner) respects(lease journal.Lease) bool {
	return lease.Holder != "" && lease.Holder != r.node.id && (r.DB.Now().Before(lease.Due) || r.Cluster.Unsure()) && !r.node.dead(lease.Holder)
}

func (n *node) dead(id string) bool {
	if !strings.HasPrefix(id, n.place) {
		return false
	}
	probe := flock.New(filepath.Join(n.dir, id), flock.SetFlag(os.O_RDONLY))
	defer probe.Close()
	free, err := probe.TryRLock()
	return free || errors.Is(err, fs.ErrNotExist)
}

// tidy removes the files of killed processes. A young file may be one that is about to be locked.
func (n *node) tidy() error {
	entries, err := os.ReadDir(n.dir)
	for _, entry := range entries {
		if info, gone := entry.Info(); gone == nil && time.Since(info.ModTime()) > time.Minute && n.dead(entry.Name()) {
			err = errors.Join(err, os.Remove(filepath.Join(n.dir, entry.Name())))
		}
	}
	return err
}

func (n *node) close() error { return errors.Join(n.lock.Close(), os.Remove(n.lock.Path())) }
