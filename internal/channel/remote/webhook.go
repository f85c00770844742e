package remote

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"sync"
	"time"

	"chela/internal/channel"
)

// albumTime is how long after one picture another still belongs with it.
const albumTime = 700 * time.Millisecond

// Sign returns the HMAC-SHA256 of data.
func Sign(secret string, data []byte) []byte {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(data)
	return mac.Sum(nil)
}

// Attend is the Run of a Listener. With no connection to tell of, it reports what check finds, now and then.
func Attend(ctx context.Context, inbox channel.Inbox, check func(context.Context) error) {
	channel.Stay(ctx, inbox, func(ctx context.Context) error {
		err := check(ctx)
		if err == nil {
			inbox.Report(nil)
			channel.Pause(ctx, 10*time.Minute)
		}
		return err
	})
}

// Webhook takes the calls of a platform that signs their JSON with Sign.
type Webhook struct {
	Secret string

	warned sync.Once
	mu     sync.Mutex
	latest channel.Recent[string, *album] // by sender and chat
	pieces channel.Recent[string, *album] // by Key, for one that comes again alone
}

// album is pictures that came in calls of their own, and make one message.
type album struct {
	channel.Incoming
	timer *time.Timer
	done  chan struct{}
	err   error
}

// Serve reads a call with a good signature into body, and answers 200 only once what read makes of that is stored.
// It goes on if the platform hangs up, which some do before a file can be downloaded.
func (h *Webhook) Serve(w http.ResponseWriter, r *http.Request, inbox channel.Inbox, signature []byte, body any, read func(context.Context) ([]channel.Incoming, error)) {
	data, err := io.ReadAll(r.Body)
	if err != nil || !hmac.Equal(signature, Sign(h.Secret, data)) {
		h.warned.Do(func() {
			slog.Warn("a call to a webhook was not signed with the bot's secret; if messages do not arrive, check that secret", "path", r.URL.Path)
		})
		http.Error(w, "The signature is wrong.", http.StatusUnauthorized)
		return
	} else if json.Unmarshal(data, body) != nil {
		http.Error(w, "The body cannot be read.", http.StatusBadRequest)
		return
	}
	ctx := context.WithoutCancel(r.Context())
	messages, err := read(ctx)
	if err == nil {
		err = h.receive(ctx, inbox, messages)
	}
	if inbox.Report(err); err != nil {
		http.Error(w, "It cannot be stored yet.", http.StatusServiceUnavailable)
	}
}

func (h *Webhook) receive(ctx context.Context, inbox channel.Inbox, messages []channel.Incoming) error {
	var albums []*album
	for _, m := range messages {
		place := m.At.Chat + " " + m.From.ID
		if len(m.Images) > 0 {
			albums = append(albums, h.gather(ctx, inbox, place, m))
			continue
		} else if a := h.latest.Get(place); a != nil { // words must not overtake the pictures that they are about
			<-a.done
		}
		if err := inbox.Receive(ctx, []channel.Incoming{m}); err != nil {
			return err
		}
	}
	for _, a := range albums {
		if <-a.done; a.err != nil {
			return a.err
		}
	}
	return nil
}

func (h *Webhook) gather(ctx context.Context, inbox channel.Inbox, place string, m channel.Incoming) *album {
	h.mu.Lock()
	defer h.mu.Unlock()
	if a := h.pieces.Get(m.Key); a != nil && a.err == nil {
		return a
	}
	a := h.latest.Get(place)
	if a != nil && len(a.Images) < 10 && a.timer.Stop() {
		a.Key, a.Images = hex.EncodeToString(Sign(a.Key, []byte(m.Key))), append(a.Images, m.Images...) // a key made of them all hides none that comes again in other company
		a.Text, a.Context, a.Untrusted = channel.Join("\n", a.Text, m.Text), channel.Join("\n", a.Context, m.Context), max(a.Untrusted, m.Untrusted)
		a.timer.Reset(albumTime)
	} else {
		a = &album{Incoming: m, done: make(chan struct{})}
		a.timer = time.AfterFunc(albumTime, func() {
			err := inbox.Receive(ctx, []channel.Incoming{a.Incoming})
			h.mu.Lock()
			defer h.mu.Unlock()
			a.err = err
			close(a.done)
		})
		h.latest.Set(place, a)
	}
	h.pieces.Set(m.Key, a)
	return a
}
