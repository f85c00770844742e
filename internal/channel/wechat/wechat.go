// Package wechat is the channel for a WeChat bot, over the long polling of its official interface, iLink.
package wechat

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"sync"
	"time"
	"unicode/utf16"

	"chela/internal/channel"
	"chela/internal/channel/markup"
	"chela/internal/channel/remote"
)

const (
	// The version of the interface that is spoken, and the same as a number.
	version, versionNumber = "2.4.9", 2<<16 | 4<<8 | 9
	// The types of items.
	textItem, imageItem, voiceItem, fileItem, videoItem = 1, 2, 3, 4, 5
	fromBot, finished                                   = 2, 2
)

// Platform describes WeChat.
func Platform() channel.Platform {
	return channel.Platform{Name: "wechat", Title: "WeChat", SignIn: signIn,
		Steps: []string{"Scan the code that `chela channel add wechat` shows with WeChat on your phone, and confirm there."},
		Keys:  []channel.PlatformKey{{Key: "app_id", Label: "Bot ID"}, {Key: "token", Label: "Bot token"}},
		New: func(c channel.Config, notes channel.Notes) channel.Channel {
			return &bot{id: c.AppID, notes: notes, api: newAPI(c), cursorKey: fmt.Sprintf("cursor/%.8x", sha256.Sum256([]byte(c.Token)))}
		}}
}

type bot struct {
	id        string
	notes     channel.Notes
	api       remote.API
	cursorKey string   // since a cursor belongs to one sign-in
	tickets   sync.Map // for typing, by chat
}

// fields is a request that is not worth a type.
type fields = map[string]any

func newAPI(c channel.Config) remote.API {
	return remote.API{Title: "WeChat", Base: cmp.Or(c.APIURL, "https://ilinkai.weixin.qq.com"), Secrets: []string{c.Token}, Judge: judge, Authorize: func(r *http.Request) error {
		r.Header.Set("iLink-App-Id", "bot")
		r.Header.Set("iLink-App-ClientVersion", fmt.Sprint(versionNumber))
		r.Header.Set("AuthorizationType", "ilink_bot_token")
		r.Header.Set("X-WECHAT-UIN", base64.StdEncoding.EncodeToString(fmt.Append(nil, rand.Uint32())))
		if c.Token != "" {
			r.Header.Set("Authorization", "Bearer "+c.Token)
		}
		return nil
	}}
}

// judge finds the refusals that come with status 200. They do not tell a closed chat from too many messages, and each further try prolongs them.
func judge(a remote.Answer) error {
	var r struct {
		Ret, Errcode int
		Errmsg       string
	}
	err := json.Unmarshal(a.Body, &r)
	switch code := cmp.Or(r.Errcode, r.Ret); {
	case code == -14 || r.Ret == -14:
		return &channel.Refusal{Reason: "the sign-in to WeChat has expired: run `chela channel add wechat` and scan the code again", RetryAfter: time.Hour}
	case code != 0:
		return &channel.Refusal{Reason: fmt.Sprintf("WeChat answered %d: %.300s", code, r.Errmsg), Closed: code != -1}
	case err != nil || a.Status != http.StatusOK:
		return a.Refusal("")
	}
	return nil
}

func (b *bot) call(ctx context.Context, method string, in fields, out any) error {
	in["base_info"] = fields{"channel_version": version, "bot_agent": "Chela/1"}
	return b.api.Post(ctx, "/ilink/bot/"+method, in, out)
}

func (b *bot) Identify(ctx context.Context) (string, error) {
	return b.id, b.call(ctx, "msg/notifystart", fields{}, nil)
}

func render(text markup.Text) string {
	d := markup.CommonMark()
	d.Italic, d.Strike, d.Escape = "", "", markup.AsCode // WeChat shows those badly, and a backslash as it is
	return d.Render(text)
}

// Limits is strict, since three messages in a second can bar a bot for an hour.
func (*bot) Limits(channel.Address) channel.Limits {
	return channel.Limits{Limits: markup.Limits{Length: 4000, Width: utf16.RuneLen, Render: render}, Burst: 1, Pace: time.Second, Strict: true, FileSize: 50e6}
}

func (b *bot) Send(ctx context.Context, to channel.Address, m channel.Outgoing) (string, error) {
	return "", held(b.post(ctx, to, m.Key, fields{"type": textItem, "text_item": fields{"text": render(m.Text)}}))
}

// post changes a message's ID with the context, lest one that was refused be dropped as a repeat when the chat has opened.
func (b *bot) post(ctx context.Context, to channel.Address, key string, item fields) error {
	token, err := b.notes.Get(ctx, "context/"+to.Chat)
	if err != nil {
		return err
	}
	return b.call(ctx, "sendmessage", fields{"msg": fields{"from_user_id": "", "to_user_id": to.Chat, "client_id": fmt.Sprintf("%.16x", sha256.Sum256([]byte(key+token))),
		"message_type": fromBot, "message_state": finished, "context_token": token, "item_list": []fields{item}}}, nil)
}

// held explains why a message must wait.
func held(err error) error {
	if refusal, ok := errors.AsType[*channel.Refusal](err); ok && refusal.Closed {
		refusal.Reason += ". It takes about ten messages within 24 hours of a person's last; this goes when they write again"
	}
	return err
}

func (b *bot) Typing(ctx context.Context, to channel.Address) error {
	ticket, known := b.tickets.LoadAndDelete(to.Chat)
	if !known {
		var config struct {
			Ticket string `json:"typing_ticket"`
		}
		token, _ := b.notes.Get(ctx, "context/"+to.Chat) // it works without
		if err := b.call(ctx, "getconfig", fields{"ilink_user_id": to.Chat, "context_token": token}, &config); err != nil {
			return err
		}
		ticket = config.Ticket
	}
	err := b.call(ctx, "sendtyping", fields{"ilink_user_id": to.Chat, "typing_ticket": ticket, "status": 1}, nil)
	if err == nil {
		b.tickets.Store(to.Chat, ticket)
	}
	return err
}
