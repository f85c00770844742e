// Package whatsapp is the channel for a WhatsApp business number, over the Cloud API and its webhook.
package whatsapp

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"chela/internal/channel"
	"chela/internal/channel/markup"
	"chela/internal/channel/remote"
	"chela/internal/markdown"
)

// Platform describes WhatsApp.
func Platform() channel.Platform {
	return channel.Platform{Name: "whatsapp", Title: "WhatsApp", Check: check, New: open,
		Steps: []string{"At developers.facebook.com, create an app with WhatsApp, add a phone number, and copy that number's ID and the app's secret.",
			"In the business settings, give a system user a permanent token with whatsapp_business_messaging and whatsapp_business_management.",
			"Once Chela runs, set the app's callback URL with a verify token of your choice, subscribe to messages, and subscribe the app to your business account, as docs/chat/whatsapp.md shows."},
		Keys: []channel.PlatformKey{{Key: "app_id", Label: "Phone number ID"}, {Key: "token", Label: "Access token"}, {Key: "secret", Label: "App secret"}, {Key: "verify_token", Label: "Verify token"}}}
}

func check(c channel.Config) (key string, err error) {
	if strings.Trim(c.AppID, "0123456789") != "" {
		return "app_id", errors.New("must be the phone number's ID, which is all digits, and not the number itself")
	}
	return "", nil
}

type bot struct {
	config channel.Config
	api    remote.API
	hook   remote.Webhook
	fates  fates
	latest channel.Recent[string, string] // the ID of each chat's last message
}

type fields = map[string]any

func open(c channel.Config, notes channel.Notes) channel.Channel {
	return &bot{config: c, hook: remote.Webhook{Secret: c.Secret}, fates: fates{notes: notes, patience: time.Minute},
		api: remote.API{Title: "WhatsApp", Base: cmp.Or(c.APIURL, "https://graph.facebook.com") + "/v24.0/", Secrets: c.Secrets(), Authorize: remote.Bearer(c.Token), Judge: judge}}
}

// fault is an error, in an answer or in a status that comes later.
type fault struct {
	Code    int
	Message string
	Data    struct{ Details string } `json:"error_data"`
}

// refusal goes by the code, since nearly every fault has the status 400.
func (f fault) refusal() *channel.Refusal {
	r := &channel.Refusal{Reason: fmt.Sprintf("WhatsApp refused with code %d: %.300s", f.Code, channel.Join(" ", f.Message, f.Data.Details))}
	switch f.Code {
	case 131047:
		r.Closed, r.Reason = true, "WhatsApp takes nothing more than 24 hours after the person's last message; this goes when they write again"
	case 131056, 130429, 4, 80007: // too many for this person, this number or this app
		r.RetryAfter = 6 * time.Second
	case 0, 1, 2, 3, 10, 190, 200, 131000, 131005, 131016, 131042, 131048, 131057, 133004: // credentials, payment and outages
	default:
		r.Permanent = true
	}
	return r
}

func judge(a remote.Answer) error {
	var answer struct{ Error *fault }
	if _ = json.Unmarshal(a.Body, &answer); answer.Error != nil && a.Status < 500 {
		return answer.Error.refusal()
	} else if a.Status/100 != 2 {
		return a.Refusal("")
	}
	return nil
}

func (b *bot) Identify(ctx context.Context) (string, error) {
	var me struct {
		Name   string `json:"verified_name"`
		Number string `json:"display_phone_number"`
	}
	err := b.api.Get(ctx, b.config.AppID+"?fields=verified_name,display_phone_number", &me)
	return channel.Join(" ", me.Name, me.Number), err
}

func (b *bot) Run(ctx context.Context, inbox channel.Inbox) {
	remote.Attend(ctx, inbox, func(ctx context.Context) error {
		_, err := b.Identify(ctx)
		return err
	})
}

// Limits keeps to one message in six seconds, on which WhatsApp lets a burst borrow.
func (*bot) Limits(channel.Address) channel.Limits {
	return channel.Limits{Limits: markup.Limits{Length: 4096, Width: utf16.RuneLen, Render: render}, Burst: 10, Pace: 6 * time.Second, FileSize: 50e6}
}

func render(t markup.Text) string {
	return markup.Dialect{Bold: "*", Italic: "_", Strike: "~", Quote: "> ", Escape: escape}.Render(t)
}

// escape stands in for the escape that WhatsApp lacks: it sets invisible characters round a mark that could open a style.
func escape(s string) string {
	var out strings.Builder
	before, inURL := ' ', false
	for i, r := range s {
		after, size := utf8.DecodeRuneInString(s[min(i+1, len(s)):])
		inURL = inURL && !unicode.IsSpace(r) || strings.HasPrefix(s[i:], "https://") || strings.HasPrefix(s[i:], "http://")
		if opens := !unicode.In(before, unicode.L, unicode.N) && (size == 0 || !unicode.IsSpace(after)); r == '`' || !inURL && opens && strings.ContainsRune("*_~", r) || i == 0 && r == '>' {
			out.WriteString("\u200b" + string(r) + "\u200b")
		} else {
			out.WriteRune(r)
		}
		before = r
	}
	return out.String()
}

func (b *bot) Send(ctx context.Context, to channel.Address, m channel.Outgoing) (string, error) {
	text := render(m.Text)
	var buttons []fields
	for _, button := range m.Buttons {
		buttons = append(buttons, fields{"type": "reply", "reply": fields{"id": button.Command, "title": button.Label}})
	}
	asking := func(text string) fields {
		return fields{"type": "button", "body": fields{"text": text}, "action": fields{"buttons": buttons}}
	}
	if buttons != nil && b.Limits(to).Measure(text) <= 1024 {
		return "", b.deliver(ctx, to, m, "interactive", asking(text))
	}
	err := b.deliver(ctx, to, m, "text", fields{"body": text, "preview_url": false})
	if err == nil && buttons != nil {
		_ = b.post(ctx, to, "", "interactive", asking("Your answer?")) // the text says what to type
	}
	return "", err
}

func (b *bot) Upload(ctx context.Context, to channel.Address, f channel.File) error {
	kind, media := "document", fields{}
	switch size := len(f.Data); {
	case (f.Type == "image/png" || f.Type == "image/jpeg") && size <= 5e6:
		kind = "image"
	case (f.Voice || slices.Contains([]string{"audio/mpeg", "audio/mp4", "audio/aac", "audio/amr"}, f.Type)) && size <= 16e6:
		kind, media["voice"] = "audio", f.Voice
	case f.Type == "video/mp4" && size <= 16e6:
		kind = "video"
	case f.Type != "application/pdf" && utf8.Valid(f.Data): // it takes no other type of text
		f.Type = "text/plain"
	}
	if kind == "document" {
		media["filename"] = f.Name
	}
	return b.fates.follow(ctx, f.Key, duplicate{to, markdown.Escape("The file " + f.Name + " did not arrive. Ask for it again.")}, func() error {
		var stored struct{ ID string }
		err := b.api.Post(ctx, b.config.AppID+"/media", remote.Form{Fields: map[string]string{"messaging_product": "whatsapp", "type": f.Type}, Field: "file", File: f}, &stored)
		if media["id"] = stored.ID; err != nil {
			return err
		}
		return b.post(ctx, to, f.Key, kind, media)
	})
}

func (b *bot) SendSticker(ctx context.Context, to channel.Address, id string) error {
	return b.post(ctx, to, "", "sticker", fields{"id": id})
}

func (b *bot) React(ctx context.Context, to channel.Address, id, emoji string) error {
	return b.post(ctx, to, "", "reaction", fields{"message_id": id, "emoji": emoji})
}

// Typing also marks the last message as read, as WhatsApp has one call for both.
func (b *bot) Typing(ctx context.Context, to channel.Address) error {
	id := b.latest.Get(to.Chat)
	if id == "" {
		return nil
	}
	return b.api.Post(ctx, b.config.AppID+"/messages", fields{"messaging_product": "whatsapp", "status": "read", "message_id": id, "typing_indicator": fields{"type": "text"}}, nil)
}

func (b *bot) deliver(ctx context.Context, to channel.Address, m channel.Outgoing, kind string, content fields) error {
	return b.fates.follow(ctx, m.Key, duplicate{to, markup.CommonMark().Render(m.Text)}, func() error { return b.post(ctx, to, m.Key, kind, content) })
}

func (b *bot) post(ctx context.Context, to channel.Address, key, kind string, content fields) error {
	request := fields{"messaging_product": "whatsapp", "recipient_type": "individual", "type": kind, kind: content}
	if strings.Contains(to.Chat, ".") { // the ID of one who hides their number
		request["recipient"] = to.Chat
	} else {
		request["to"] = "+" + to.Chat
	}
	if key != "" {
		request["biz_opaque_callback_data"] = key
	}
	return b.api.Post(ctx, b.config.AppID+"/messages", request, nil)
}
