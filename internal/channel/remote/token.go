package remote

import (
	"context"
	"errors"
	"sync"
	"time"
)

// Token is an access token that is fetched when it is needed.
type Token struct {
	Fetch func(context.Context) (token string, life time.Duration, err error)

	mu    sync.Mutex
	value string
	until time.Time
}

// Get returns a token with some life left. A failure is never final, so that replies wait while credentials are mended.
func (t *Token) Get(ctx context.Context) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if time.Now().After(t.until) {
		value, life, err := t.Fetch(ctx)
		if err != nil {
			return "", errors.New(err.Error())
		}
		t.value, t.until = value, time.Now().Add(life*9/10).Round(0) // by the wall clock, which counts a machine's sleep
	}
	return t.value, nil
}

// Forget is for a token that the platform has refused.
func (t *Token) Forget() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.until = time.Time{}
}
