package wiki

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/gofrs/flock"

	"chela/internal/compact"
	"chela/internal/config"
	"chela/internal/llm"
	"chela/internal/memory"
)

// sighting is what a wiki added to the prompt when its files last had these stamps.
type sighting struct{ stamps, standing string }

// Standing returns the identity and core pages for a prompt, and takes in a person's edits on the way.
// While no file has changed, it only lists two folders.
func (w *Wiki) Standing(ctx context.Context, scope memory.Scope) (text string, err error) {
	for _, s := range w.both(scope) {
		files, err := s.stamps()
		if err != nil || scope.Audience == "" {
			return "", err
		}
		now := sighting{stamps: digest(fmt.Sprint(files))}
		if last, ok := w.seen.Load(s.dir); ok && last.(sighting).stamps == now.stamps {
			now = last.(sighting)
		} else if s.stuck(ctx) {
			now, _ = last.(sighting) // which may be none
		} else if err := s.with(ctx, false, func(d *desk) error { now.standing, _ = d.standing(); return nil }); err != nil {
			return "", err
		}
		w.seen.Store(s.dir, now)
		text += now.standing
	}
	return strings.TrimSpace(text), nil
}

// stuck reports that the wiki's lock is not to be had among several nodes. One of them may be frozen, and turns must not wait for it.
func (s space) stuck(ctx context.Context) bool {
	if config.NodeName() == "" {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	lock := flock.New(filepath.Join(s.dir, ".lock"))
	defer lock.Close()
	_, err := lock.TryLockContext(ctx, 5*time.Millisecond)
	return errors.Is(err, context.DeadlineExceeded)
}

// standing also returns the pages that were cut short or left out.
func (d *desk) standing() (text string, cut []*page) {
	for _, layer := range layers[:2] {
		for _, p := range d.pages {
			if p.Bucket != layer {
				continue
			}
			whole, shown := "## "+p.Title+"\n"+p.Text+"\n\n", ""
			if room := standingTokens - llm.Tokens(text); p.Untrusted == "" && room > 20 {
				shown = compact.Prefix(whole, room)
			}
			if text += shown; shown != whole {
				cut, text = append(cut, p), text+map[bool]string{true: "[The wiki has the rest.]\n\n"}[shown != ""]
			}
		}
	}
	return text, cut
}
