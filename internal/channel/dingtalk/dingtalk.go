// Package dingtalk is the channel for a company's own robot on DingTalk, in stream mode.
package dingtalk

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"chela/internal/channel"
	"chela/internal/channel/remote"
)

// group starts a group's address. A private chat's is the person's staff ID, or their sender ID if they have none.
const group = "group:"

// Platform describes DingTalk.
func Platform() channel.Platform {
	return channel.Platform{Name: "dingtalk", Title: "DingTalk", New: newBot,
		Steps: []string{
			"At https://open-dev.dingtalk.com, create an internal app and add a robot that receives messages in Stream mode.",
			"See that it has the permission qyapi_robot_sendmsg, and publish the robot and a version of the app.",
		},
		Keys: []channel.PlatformKey{{Key: "app_id", Label: "Client ID"}, {Key: "secret", Label: "Client Secret"}}}
}

type bot struct {
	app, secret string
	notes       channel.Notes
	token       remote.Token
	// open has no token, and old is the earlier API, which alone takes files.
	open, api, old remote.API
}

// fields is a request that is not worth a type.
type fields = map[string]any

func newBot(c channel.Config, notes channel.Notes) channel.Channel {
	b := &bot{app: c.AppID, secret: c.Secret, notes: notes}
	b.open = remote.API{Title: "DingTalk", Base: cmp.Or(c.APIURL, "https://api.dingtalk.com"), Secrets: []string{c.Secret}, Judge: func(a remote.Answer) error { return judge(a, func() {}) }}
	b.token.Fetch = func(ctx context.Context) (string, time.Duration, error) {
		var got struct {
			AccessToken string
			ExpireIn    time.Duration
		}
		err := b.open.Post(ctx, "/v1.0/oauth2/accessToken", fields{"appKey": c.AppID, "appSecret": c.Secret}, &got)
		return got.AccessToken, got.ExpireIn * time.Second, err
	}
	authorized := func(base string, add func(r *http.Request, token string)) remote.API {
		api := b.open
		api.Base, api.Judge = base, func(a remote.Answer) error { return judge(a, b.token.Forget) }
		api.Authorize = func(r *http.Request) error {
			token, err := b.token.Get(r.Context())
			add(r, token)
			return err
		}
		return api
	}
	b.api = authorized(b.open.Base, func(r *http.Request, token string) { r.Header.Set("X-Acs-Dingtalk-Access-Token", token) })
	b.old = authorized(cmp.Or(c.APIURL, "https://oapi.dingtalk.com"), func(r *http.Request, token string) { r.URL.RawQuery += "&access_token=" + url.QueryEscape(token) })
	return b
}

// judge reads both APIs. The earlier one, and webhooks, refuse with status 200.
func judge(a remote.Answer, forgetToken func()) error {
	var r struct {
		Code, Message, Errmsg string
		Errcode               int
	}
	if _ = json.Unmarshal(a.Body, &r); a.Status == http.StatusOK && r.Errcode == 0 && json.Valid(a.Body) {
		return nil
	} else if r.Errcode != 0 {
		r.Code, r.Message = fmt.Sprint(r.Errcode), r.Errmsg
	}
	refusal := a.Refusal(channel.Join(": ", r.Code, r.Message))
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(strings.ToLower(r.Code), word) })
	}
	switch {
	case has("apicountlimit"):
		return &channel.Refusal{Closed: true, Reason: "the company's quota of DingTalk API calls for this month is spent; this is tried again when someone writes in the chat"}
	case has("invalidauthentication", "token.invalid", "token.notexisted") || r.Errcode == 40014 || r.Errcode == 42001:
		forgetToken()
		refusal.Permanent = false
	case has("qpslimit", "qpmlimit", "throttling", "too.fast", "toofast", "too.many", "system.error") || slices.Contains([]int{-1, 88, 90002, 90018, 130101, 410100}, r.Errcode):
		refusal.Permanent = false
	case r.Errcode != 0:
		refusal.Permanent = true
	}
	return refusal
}

// Identify can give no name, since DingTalk tells a robot none.
func (b *bot) Identify(ctx context.Context) (string, error) {
	_, err := b.token.Get(ctx)
	return "the robot of " + b.app, err
}
