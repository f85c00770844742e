package discord

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"sync"
	"time"

	"chela/internal/channel"
	"chela/internal/channel/remote"
)

// rest keeps to Discord's rate limits, since it bans an address that often breaks them.
type rest struct {
	api remote.API

	mu      sync.Mutex
	buckets map[string]string                 // by method and route, as Discord has named them
	spent   channel.Recent[string, time.Time] // until when, by bucket and chat; "" is the limit on all calls
}

// call makes a request in a chat. The route, without the detail after it, decides the bucket.
func (r *rest) call(ctx context.Context, method, chat, route, detail string, in, out any) error {
	key := func() string { return cmp.Or(r.buckets[method+route], method+route) + " " + chat }
	r.mu.Lock()
	wait := max(time.Until(r.spent.Get(key())), time.Until(r.spent.Get("")))
	r.mu.Unlock()
	if wait > 6*time.Second || wait > 0 && !channel.Pause(ctx, wait) {
		return &channel.Refusal{Reason: "Discord's rate limit is used up", RetryAfter: wait}
	}
	api := r.api
	api.Judge = func(a remote.Answer) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.buckets == nil {
			r.buckets = map[string]string{}
		}
		r.buckets[method+route] = cmp.Or(a.Header.Get("X-RateLimit-Bucket"), r.buckets[method+route])
		if a.Header.Get("X-RateLimit-Global") != "" {
			r.spent.Set("", time.Now().Add(a.Refusal("").RetryAfter))
		} else if seconds, _ := strconv.ParseFloat(a.Header.Get("X-RateLimit-Reset-After"), 64); a.Header.Get("X-RateLimit-Remaining") == "0" {
			r.spent.Set(key(), time.Now().Add(time.Duration(seconds*float64(time.Second))))
		}
		return judge(a)
	}
	return api.Call(ctx, method, "/channels/"+chat+route+detail, in, out)
}

const wrongToken = "The bot token is wrong or was reset: get a new one on the application's Bot page"

func judge(a remote.Answer) error {
	if a.Status/100 == 2 {
		return nil
	}
	var r struct {
		Code    int
		Message string
	}
	_ = json.Unmarshal(a.Body, &r) // a gateway's page has no message
	refusal := a.Refusal(r.Message)
	switch {
	case a.Status == http.StatusUnauthorized:
		refusal.Reason += ". " + wrongToken
	case r.Code == 50001, r.Code == 50013:
		refusal.Reason += ". Check the bot's permissions in that channel"
	case r.Code == 50007:
		refusal.Reason += ". The person must share a server with the bot, and allow direct messages from it"
	case r.Code == 40333: // Discord's firewall, which says nothing of the message
		refusal.Permanent = false
	}
	return refusal
}
