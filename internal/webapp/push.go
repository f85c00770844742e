package webapp

import (
	"cmp"
	"context"
	"crypto/ecdh"
	"crypto/rand"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	webpush "github.com/SherClockHolmes/webpush-go"
	"github.com/danielgtaylor/huma/v2"

	"chela/internal/config"
	"chela/internal/conversation"
	"chela/internal/egress"
	"chela/internal/journal"
	"chela/internal/people"
	"chela/internal/server"
	"chela/internal/store"
)

// inView is how long a page counts as seen after it said so. Pages say it every 10 seconds.
const inView = 25 * time.Second

// PushSubscription is where a browser gets notifications.
type PushSubscription struct {
	Endpoint string `json:"endpoint" maxLength:"2000" pattern:"^https://"`
	P256dh   string `json:"p256dh" pattern:"^B[\\w-]{86}=?$"`
	Auth     string `json:"auth" pattern:"^[\\w-]{22}(==)?$"`
	Language string `json:"language" enum:"en,zh-Hans,zh-Hant,ja" doc:"The device's, for when the preferences name none"`
	Origin   string `json:"origin" maxLength:"300" doc:"The web app's, which push services take as the sender's address"`
}

// Push sends notifications to the devices that have subscribed.
type Push struct {
	Home    string
	Devices *Devices
	Runner  *conversation.Runner
	// Plain turns Markdown into text.
	Plain func(string) string
	// TLS is nil for the system's roots.
	TLS *tls.Config

	wanted  atomic.Bool // a device may have subscribed
	sending sync.WaitGroup
	mu      sync.Mutex
	life    context.Context
	end     context.CancelFunc
	pages   map[[2]string]time.Time // when each device's pages were last in view
}

func (p *Push) keyFile() string { return filepath.Join(p.Home, "push.key") }

// Wake makes this process the one that sends. A home with no key has never had a subscriber.
func (p *Push) Wake() {
	_, err := os.Stat(p.keyFile())
	p.wanted.Store(err == nil)
}

// Close gives what is being sent two seconds.
func (p *Push) Close() {
	p.wanted.Store(false)
	p.mu.Lock()
	end := p.end
	p.mu.Unlock()
	if end != nil {
		defer time.AfterFunc(2*time.Second, end).Stop()
		p.Wait()
	}
}

// Wait returns once nothing is being sent.
func (p *Push) Wait() { p.sending.Wait() }

// keys returns the VAPID pair, which is made when it is first needed.
func (p *Push) keys() (private, public string, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	err = config.Replace(p.keyFile(), func(text string) (string, error) {
		if text == "" {
			key, _ := ecdh.P256().GenerateKey(rand.Reader) // it cannot fail
			text = base64.RawURLEncoding.EncodeToString(key.Bytes())
		}
		private = strings.TrimSpace(text)
		data, _ := base64.RawURLEncoding.DecodeString(private) // then it is no key
		key, err := ecdh.P256().NewPrivateKey(data)
		if err != nil {
			return "", fmt.Errorf("%s is damaged; delete it, and turn notifications on again on each device", p.keyFile())
		}
		public = base64.RawURLEncoding.EncodeToString(key.PublicKey().Bytes())
		return text, nil
	})
	return private, public, err
}

// Observe implements conversation.Reader.
func (p *Push) Observe(id string, e conversation.Event) {
	if !p.wanted.Load() {
		return
	}
	switch {
	case e.End != nil && e.End.Delegated, e.Approval != nil && e.Approval.Delegated:
		return
	case e.Approval != nil && e.Approval.To.Channel == "":
	case unasked(e):
	case e.End != nil && e.End.Outcome != conversation.Stopped && e.End.To.Channel == "" && len(e.End.Messages) > 0:
	default:
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.life == nil {
		p.life, p.end = context.WithCancel(context.Background())
	}
	var watching []string
	for page, seen := range p.pages {
		if time.Since(seen) < inView && e.Notice == nil { // a page only marks a reminder
			watching = append(watching, page[0])
		}
	}
	p.sending.Go(func() {
		if err := p.notify(p.life, id, e, watching); err != nil {
			slog.Warn("a notification was not sent", "error", err)
		}
	})
}

func (p *Push) notify(ctx context.Context, id string, e conversation.Event, watching []string) error {
	c, err := journal.Get(ctx, p.Devices.DB, id)
	if err != nil {
		return err
	}
	type subscriber struct {
		device, push string
		people.Person
	}
	all, err := store.All(ctx, p.Devices.DB, func(row store.Row) (s subscriber, err error) {
		err = row.Scan(&s.device, &s.push, &s.ID, &s.Role)
		return s, err
	}, `SELECT d.id, push, person, role FROM devices d JOIN people p ON p.id = person WHERE push <> '' AND used_at > $1`, oldest())
	all = slices.DeleteFunc(all, func(s subscriber) bool {
		return slices.Contains(watching, s.device) || s.ID != c.Owner && (e.Approval == nil || !s.Oversees(c.Owner))
	})
	if err != nil || len(all) == 0 {
		return err
	}
	var titles [4]string
	var text string
	switch {
	case e.Approval != nil:
		titles, text = [4]string{"Approval needed", "需要批准", "需要核准", "承認が必要です"}, e.Approval.Name+" "+e.Approval.Effect.Summary
	case e.Notice != nil:
		titles, text = [4]string{"From Chela", "来自 Chela", "來自 Chela", "Chela からのお知らせ"}, p.Plain(fmt.Sprintf("%.2000s", e.Notice.Text))
	default:
		asked, err := p.Runner.Events(ctx, id, slices.Max(e.End.Messages)-1, 1)
		if err != nil || len(asked) == 0 || asked[0].Message == nil || !asked[0].Message.Shows {
			return err
		}
		titles, text = [4]string{"Chela has answered", "Chela 已回复", "Chela 已回覆", "Chela から返信があります"}, p.Plain(fmt.Sprintf("%.2000s", e.End.Text))
		if e.End.Outcome == conversation.Failed {
			titles = [4]string{"Chela could not answer", "Chela 无法回复", "Chela 無法回覆", "Chela は返信できませんでした"}
		}
	}
	failures := make([]error, len(all))
	var each sync.WaitGroup
	for i, s := range all {
		each.Go(func() {
			var to PushSubscription
			_ = json.Unmarshal([]byte(s.push), &to)            // it was written from one
			preferences, _ := p.Devices.Preferences(ctx, s.ID) // the device's language will do
			language := cmp.Or(strings.TrimPrefix(preferences.Language, "system"), to.Language)
			message, _ := json.Marshal(map[string]string{"title": titles[1+slices.Index([]string{"zh-Hans", "zh-Hant", "ja"}, language)],
				"body": fmt.Sprintf("%.300s", strings.TrimSpace(text)), "conversation": id, "tag": fmt.Sprint(id, "-", e.Seq)})
			if failures[i] = p.send(ctx, s.ID, to, message); errors.Is(failures[i], errGone) {
				_, failures[i] = p.Devices.DB.Exec(`UPDATE devices SET push = '' WHERE id = $1 AND push = $2`, s.device, s.push)
			}
		})
	}
	each.Wait()
	return errors.Join(failures...)
}

var errGone = errors.New("the subscription has ended")

// send tries for about 90 seconds. A service on a private address needs a grant of that host to the device's person.
func (p *Push) send(ctx context.Context, person string, to PushSubscription, message []byte) error {
	private, public, err := p.keys()
	if err != nil {
		return err
	}
	grants, err := p.Runner.Guard.Grants()
	var hosts []string
	for _, grant := range grants {
		if host, ok := strings.CutPrefix(string(grant.Scope), "host:"); ok && grant.Owner == person {
			hosts = append(hosts, host)
		}
	}
	client := &http.Client{Timeout: 30 * time.Second, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Transport: &http.Transport{TLSClientConfig: p.TLS.Clone(), ForceAttemptHTTP2: true, DisableKeepAlives: true,
			DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
				return egress.Dial(ctx, address, hosts)
			}}}
	options := webpush.Options{HTTPClient: client, Subscriber: to.Origin, TTL: 24 * 60 * 60, Urgency: webpush.UrgencyHigh, VAPIDPrivateKey: private, VAPIDPublicKey: public}
	if !strings.HasPrefix(to.Origin, "https:") { // Apple's service refuses localhost
		options.Subscriber = "chela@example.com"
	}
	for wait := time.Second; err == nil; wait *= 4 {
		answer, failure := webpush.SendNotificationWithContext(ctx, message, &webpush.Subscription{Endpoint: to.Endpoint, Keys: webpush.Keys{Auth: to.Auth, P256dh: to.P256dh}}, &options)
		unreached, passing := errors.AsType[*url.Error](failure)
		if passing {
			failure = unreached.Err // the endpoint is a secret
			passing = !errors.As(failure, new(*egress.PrivateError))
		} else if failure == nil {
			_ = answer.Body.Close()
			switch status := answer.StatusCode; {
			case status < 300:
				return nil
			case status == http.StatusNotFound || status == http.StatusGone:
				return errGone
			default:
				failure, passing = fmt.Errorf("the push service answered %d", status), status >= 500 || status == http.StatusTooManyRequests
			}
		}
		if !passing || wait > 2*time.Minute {
			return failure
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			err = failure
		}
	}
	return err
}

func (p *Push) keep(ctx context.Context, subscription string) (server.Done, error) {
	n, err := p.Devices.DB.Exec(`UPDATE devices SET push = $2 WHERE id = $1`, DeviceOf(ctx), subscription)
	if err == nil && n == 0 {
		err = huma.Error400BadRequest("Only a browser that is signed in can get notifications.")
	}
	return server.Done{}, err
}

// Routes adds the calling device's notifications to the API.
func (p *Push) Routes(api huma.API) {
	p.unreadRoutes(api)
	server.Route(api, http.MethodPost, "/api/push/key", "get-push-key", "Get the public VAPID key, which is made if there is none",
		func(context.Context, *struct{}) (string, error) {
			_, public, err := p.keys()
			return public, err
		})
	server.Route(api, http.MethodPut, "/api/push", "subscribe", "Send this device notifications",
		func(ctx context.Context, in *struct{ Body PushSubscription }) (server.Done, error) {
			subscription, _ := json.Marshal(in.Body) // only strings
			p.wanted.Store(true)
			return p.keep(ctx, string(subscription))
		})
	server.Route(api, http.MethodDelete, "/api/push", "unsubscribe", "Send this device no more notifications",
		func(ctx context.Context, _ *struct{}) (server.Done, error) { return p.keep(ctx, "") })
	server.Route(api, http.MethodPut, "/api/push/pages/{page}", "show-page", "Say whether a page of this device is in view, which spares it notifications for 25 seconds",
		func(ctx context.Context, in *struct {
			Page    string `path:"page" maxLength:"40"`
			Visible bool   `query:"visible"`
		}) (server.Done, error) {
			p.mu.Lock()
			defer p.mu.Unlock()
			if p.pages == nil {
				p.pages = map[[2]string]time.Time{}
			}
			page := [2]string{DeviceOf(ctx), in.Page}
			p.pages[page] = time.Now()
			maps.DeleteFunc(p.pages, func(other [2]string, seen time.Time) bool {
				return time.Since(seen) > inView || other == page && !in.Visible
			})
			return server.Done{}, nil
		})
}
