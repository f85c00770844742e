// Package feishu is the channel for a bot on Feishu or Lark, over the long connection.
package feishu

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"chela/internal/channel"
	"chela/internal/channel/remote"
)

const messages = "/open-apis/im/v1/messages"

// Platform describes Feishu.
func Platform() channel.Platform {
	return channel.Platform{Name: "feishu", Title: "Feishu", New: newBot,
		Steps: []string{
			"At https://open.feishu.cn/app, create a custom app and add the Bot feature. For Lark, use open.larksuite.com, and give this command --api-url https://open.larksuite.com.",
			"Grant it im:message, im:message.p2p_msg:readonly, im:message.group_at_msg:readonly, im:resource, im:chat:readonly, contact:contact.base:readonly and contact:user.base:readonly, and publish a version.",
			"Once Chela is connected, choose the long connection for events and for callbacks, add im.message.receive_v1, im.message.reaction.created_v1 and card.action.trigger, and publish again.",
		},
		Keys: []channel.PlatformKey{{Key: "app_id", Label: "App ID"}, {Key: "secret", Label: "App Secret"}}}
}

// bot addresses a private chat by the person's open ID, a group by its own, and a thread by its first message.
type bot struct {
	app, secret string
	api         remote.API
	names       sync.Map                     // of people, by open ID
	introduced  channel.Recent[string, bool] // the threads whose first message was quoted
}

// fields is a request that is not worth a type.
type fields = map[string]any

func newBot(c channel.Config, _ channel.Notes) channel.Channel {
	b, token := &bot{app: c.AppID, secret: c.Secret}, &remote.Token{}
	open := remote.API{Title: "Feishu", Base: cmp.Or(c.APIURL, "https://open.feishu.cn"), Secrets: []string{c.Secret}, Judge: func(a remote.Answer) error { return judge(a, func() {}) }}
	token.Fetch = func(ctx context.Context) (string, time.Duration, error) {
		var got struct {
			Token  string `json:"tenant_access_token"`
			Expire time.Duration
		}
		err := open.Post(ctx, "/open-apis/auth/v3/tenant_access_token/internal", fields{"app_id": c.AppID, "app_secret": c.Secret}, &got)
		return got.Token, got.Expire * time.Second, err
	}
	b.api = open
	b.api.Judge = func(a remote.Answer) error { return judge(a, token.Forget) }
	b.api.Authorize = func(r *http.Request) error {
		value, err := token.Get(r.Context())
		r.Header.Set("Authorization", "Bearer "+value)
		return err
	}
	return b
}

// judge goes by the code, since rate limits and stale tokens come with status 400 too.
func judge(a remote.Answer, forgetToken func()) error {
	var r struct {
		Code int
		Msg  string
	}
	if err := json.Unmarshal(a.Body, &r); err == nil && r.Code == 0 && a.Status == http.StatusOK {
		return nil
	} else if r.Code == 0 {
		return a.Refusal("")
	}
	refusal := a.Refusal(fmt.Sprintf("%s (code %d)", r.Msg, r.Code))
	switch r.Code {
	case 99991661, 99991663, 99991668:
		forgetToken()
		refusal.Permanent = false
	case 99991400, 230020, 230049, 11232, 11233:
		seconds, _ := strconv.Atoi(a.Header.Get("X-Ogw-Ratelimit-Reset"))
		refusal.Permanent, refusal.RetryAfter = false, time.Duration(seconds)*time.Second
	case 10003, 10014, 514:
		refusal.Reason += ". Check the App ID and App Secret; an app on Lark needs api_url https://open.larksuite.com"
	}
	return refusal
}

type identity struct {
	Name string `json:"app_name"`
	ID   string `json:"open_id"`
}

func (b *bot) identity(ctx context.Context) (me identity, err error) {
	if err = b.api.Get(ctx, "/open-apis/bot/v3/info", &struct{ Bot *identity }{&me}); err == nil && me.ID == "" {
		err = errors.New("the app has no bot: add the Bot feature, and publish a version")
	}
	return me, err
}

func (b *bot) Identify(ctx context.Context) (string, error) {
	me, err := b.identity(ctx)
	return me.Name, err
}

func message(id string) string { return messages + "/" + url.PathEscape(id) }

// reactions pairs Feishu's own emoji with the usual ones.
func reactions() []string {
	return strings.Fields("THUMBSUP 👍 ThumbsDown 👎 HEART ❤ OK 👌 THANKS 🙏 APPLAUSE 👏 MUSCLE 💪 DONE ✅ CrossMark ❌ SMILE 😊 LAUGH 😄 LOL 😂 THINKING 🤔 SOB 😭 PARTY 🎉 Fire 🔥 GLANCE 👀")
}

func (b *bot) React(ctx context.Context, _ channel.Address, id, emoji string) error {
	at := slices.Index(reactions(), strings.TrimSuffix(emoji, "\ufe0f"))
	if at < 0 || at%2 == 0 {
		return &channel.Refusal{Reason: "Feishu has no such reaction", Permanent: true}
	}
	return b.api.Post(ctx, message(id)+"/reactions", fields{"reaction_type": fields{"emoji_type": reactions()[at-1]}}, nil)
}
