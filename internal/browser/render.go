package browser

import (
	"context"
	"crypto/rand"
	"errors"
	"time"

	"golang.org/x/sync/semaphore"

	"chela/internal/people"
	"chela/internal/secret"
	"chela/internal/tool"
)

// rendering bounds the pages that web_fetch has open.
var rendering = semaphore.NewWeighted(3)

// Render returns a page's address and its HTML once its scripts have run, in a context that holds no login and is then thrown away.
func (b *Browser) Render(ctx context.Context, env tool.Env, address string) (final, html string, err error) {
	if b.Settings().Disabled {
		return "", "", errors.New("the browser is turned off")
	} else if caller, _ := b.Runner.Caller(ctx, env.Conversation); caller.From.Role == people.Guest { // a call outside any turn has no caller
		return "", "", errors.New("guests cannot use the browser")
	}
	ctx, cancel := context.WithTimeout(ctx, stepTime)
	defer cancel()
	if err := rendering.Acquire(ctx, 1); err != nil {
		return "", "", err
	}
	defer rendering.Release(1)
	s, err := b.begin(ctx, rand.Text(), secret.Slot{}, 0, false)
	if err != nil {
		return "", "", err
	}
	defer func() { go s.close() }() // the answer need not wait for that
	s.proxy.allow(env.Access.Hosts)
	if err := s.open(ctx, address, true); err != nil {
		return "", "", err
	}
	for range 4 { // a page may draw itself only after a pause
		s.settle(ctx)
		var length int
		if s.inTop(ctx, "length", &length) != nil || length > 200 {
			break
		}
		s.pause(ctx, 400*time.Millisecond)
	}
	var page [2]string
	err = s.inTop(ctx, "html", &page)
	return page[0], page[1], err
}

// renders reports whether the session is Render's, and no conversation's.
func (s *session) renders() bool { return s.holder.Agent == "" }
