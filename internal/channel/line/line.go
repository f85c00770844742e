// Package line is the channel for a LINE Official Account, over the Messaging API and its webhook.
package line

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf16"

	"chela/internal/channel"
	"chela/internal/channel/markup"
	"chela/internal/channel/remote"
)

// Platform describes LINE.
func Platform() channel.Platform {
	return channel.Platform{Name: "line", Title: "LINE", Check: check, New: open,
		Steps: []string{"Create a LINE Official Account, enable its Messaging API, and turn off its auto-response messages.",
			"In the LINE Developers Console, copy the channel secret and issue a long-lived channel access token.",
			"There, set the webhook URL, and turn on both Use webhook and Webhook redelivery."},
		Keys: []channel.PlatformKey{{Key: "token", Label: "Channel access token"}, {Key: "secret", Label: "Channel secret"}}}
}

func check(c channel.Config) (key string, err error) {
	if slices.ContainsFunc(c.Allow, func(id string) bool { id = strings.TrimSpace(id); return len(id) != 33 || id[0] != 'U' }) {
		return "allow", errors.New("must list user IDs, which are U and 32 more characters; write to the bot, and `chela pair list` shows yours")
	}
	return "", nil
}

type bot struct {
	api     remote.API
	dataURL string
	hook    remote.Webhook
	shelf   shelf
	// names are people's, and texts those of messages that may be quoted, of which ours marks the bot's.
	names, texts channel.Recent[string, string]
	ours         channel.Recent[string, bool]

	mu    sync.Mutex // for what chats holds
	chats channel.Recent[string, *chat]
}

// chat is what decides between a reply, which is free, and a push, which counts against the month's quota.
type chat struct {
	token  string
	pushed string // the key of the last push, which only a push can safely repeat
	// held is what the quota refused, and carried the keys of those that a reply then took along.
	held    []parcel
	carried []string
}

type parcel struct {
	key      string
	messages []fields
}

type fields = map[string]any

func open(c channel.Config, notes channel.Notes) channel.Channel {
	return &bot{dataURL: cmp.Or(c.APIURL, "https://api-data.line.me"), hook: remote.Webhook{Secret: c.Secret}, shelf: shelf{notes: notes},
		api: remote.API{Title: "LINE", Base: cmp.Or(c.APIURL, "https://api.line.me") + "/v2/bot", Secrets: c.Secrets(), Authorize: remote.Bearer(c.Token), Judge: judge}}
}

func judge(a remote.Answer) error {
	if a.Status/100 == 2 || a.Status == http.StatusConflict && a.Header.Get("X-Line-Accepted-Request-Id") != "" {
		return nil
	}
	var fault struct {
		Message string
		Details []struct{ Message string }
	}
	_ = json.Unmarshal(a.Body, &fault) // a gateway's page has no words of LINE's
	for _, detail := range fault.Details {
		fault.Message += "; " + detail.Message
	}
	refusal := a.Refusal(fault.Message)
	if refusal.Closed = a.Status == http.StatusTooManyRequests && strings.Contains(fault.Message, "monthly limit"); refusal.Closed {
		refusal.Reason = "LINE's quota of pushed messages is spent for this month; this goes with a later reply, or when there is quota again"
	}
	return refusal
}

func (b *bot) Identify(ctx context.Context) (string, error) {
	var me struct{ DisplayName, BasicID string }
	err := b.api.Get(ctx, "/info", &me)
	return channel.Join(" ", me.DisplayName, me.BasicID), err
}

// endpoint returns the public address at which LINE calls the bot.
func (b *bot) endpoint(ctx context.Context) (string, error) {
	var hook struct {
		Endpoint string
		Active   bool
	}
	err := b.api.Get(ctx, "/channel/webhook/endpoint", &hook)
	if err == nil && !hook.Active || channel.RefusalOf(err).Permanent {
		err = errors.New("LINE calls no webhook; in the LINE Developers Console, set the webhook URL and turn on Use webhook")
	}
	return hook.Endpoint, err
}

func (b *bot) Run(ctx context.Context, inbox channel.Inbox) {
	remote.Attend(ctx, inbox, func(ctx context.Context) error {
		_, err := b.endpoint(ctx)
		return cmp.Or(err, b.shelf.put(ctx, "", channel.File{}))
	})
}

func (*bot) Limits(channel.Address) channel.Limits {
	return channel.Limits{Limits: markup.Limits{Length: 5000, Width: utf16.RuneLen}, Burst: 5, Pace: 200 * time.Millisecond, FileSize: 10e6}
}

func (b *bot) Send(ctx context.Context, to channel.Address, m channel.Outgoing) (string, error) {
	messages := []fields{{"type": "text", "text": m.Text.String()}}
	var actions []fields
	for _, button := range m.Buttons {
		actions = append(actions, fields{"type": "postback", "label": button.Label, "data": button.Command, "displayText": button.Label})
	}
	if actions != nil { // a template holds only 160 characters
		messages = append(messages, fields{"type": "template", "altText": "Your answer?", "template": fields{"type": "buttons", "text": "Your answer?", "actions": actions}})
	}
	return "", b.post(ctx, to, parcel{m.Key, messages})
}

func (b *bot) SendSticker(ctx context.Context, to channel.Address, id string) error {
	pack, sticker, _ := strings.Cut(id, "/")
	return b.post(ctx, to, parcel{"", []fields{{"type": "sticker", "packageId": pack, "stickerId": sticker}}})
}

func (b *bot) Typing(ctx context.Context, to channel.Address) error {
	if !strings.HasPrefix(to.Chat, "U") { // groups have no animation
		return nil
	}
	return b.api.Post(ctx, "/chat/loading/start", fields{"chatId": to.Chat, "loadingSeconds": 5}, nil)
}

func (b *bot) change(id string, f func(*chat)) {
	b.mu.Lock()
	defer b.mu.Unlock()
	c := cmp.Or(b.chats.Get(id), &chat{})
	b.chats.Set(id, c)
	f(c)
}

// post replies if it has a token, and leaves it to LINE to say whether that still lives. What the quota holds back takes
// no token for itself, or the chat would stay one answer behind: it rides with the next reply, which has five places.
func (b *bot) post(ctx context.Context, to channel.Address, p parcel) error {
	var was chat
	b.change(to.Chat, func(c *chat) { was = *c })
	if slices.Contains(was.carried, p.key) {
		return nil
	}
	held := slices.ContainsFunc(was.held, func(h parcel) bool { return h.key == p.key })
	if was.token != "" && !held && (p.key == "" || p.key != was.pushed) {
		var messages []fields
		var keys []string
		for _, h := range was.held {
			if len(messages)+len(h.messages)+len(p.messages) <= 5 {
				messages, keys = append(messages, h.messages...), append(keys, h.key)
			}
		}
		err := b.call(ctx, b.api, "reply", fields{"replyToken": was.token}, append(messages, p.messages...))
		if err != nil && !channel.RefusalOf(err).Permanent {
			return err
		}
		b.change(to.Chat, func(c *chat) {
			if c.token == was.token {
				c.token = ""
			}
			if err == nil {
				c.held, c.carried = without(c.held, keys...), append(c.carried, keys...)
			}
		})
		if err == nil {
			return nil
		}
	}
	api := b.api
	api.Authorize = func(r *http.Request) error {
		if k := p.key; len(k) == 32 {
			r.Header.Set("X-Line-Retry-Key", fmt.Sprintf("%s-%s-4%s-8%s-%s", k[:8], k[8:12], k[13:16], k[17:20], k[20:]))
		}
		return b.api.Authorize(r)
	}
	err := b.call(ctx, api, "push", fields{"to": to.Chat}, p.messages)
	b.change(to.Chat, func(c *chat) {
		if !channel.RefusalOf(err).Closed {
			c.pushed, c.held = p.key, without(c.held, p.key)
		} else if !held && p.key != "" {
			c.held = append(c.held, p)
		}
	})
	return err
}

func without(held []parcel, keys ...string) []parcel {
	return slices.DeleteFunc(slices.Clone(held), func(h parcel) bool { return slices.Contains(keys, h.key) })
}

func (b *bot) call(ctx context.Context, api remote.API, way string, request fields, messages []fields) error {
	var answer struct{ SentMessages []struct{ ID string } }
	request["messages"] = messages
	err := api.Post(ctx, "/message/"+way, request, &answer)
	for i, sent := range answer.SentMessages[:min(len(answer.SentMessages), len(messages))] {
		text, _ := messages[i]["text"].(string)
		b.texts.Set(sent.ID, fmt.Sprintf("%.500s", text))
		b.ours.Set(sent.ID, true)
	}
	return err
}
