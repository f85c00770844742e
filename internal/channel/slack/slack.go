// Package slack is the channel for a Slack app, over Socket Mode.
package slack

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"strconv"
	"strings"
	"time"
	"unicode/utf16"

	"chela/internal/channel"
	"chela/internal/channel/markup"
	"chela/internal/channel/remote"
)

// Platform describes Slack.
func Platform() channel.Platform {
	return channel.Platform{Name: "slack", Title: "Slack", Check: check, New: newBot,
		Steps: []string{"At https://api.slack.com/apps, create an app from the manifest in docs/chat/slack.md.",
			"Under Install App, install it, and copy the Bot User OAuth Token.",
			"Under Basic Information, generate an App-Level Token with the scope connections:write."},
		Keys: []channel.PlatformKey{{Key: "token", Label: "Bot User OAuth Token"}, {Key: "app_token", Label: "App-Level Token"}}}
}

func check(c channel.Config) (key string, err error) {
	if !strings.HasPrefix(c.Token, "xoxb-") {
		return "token", errors.New("must be the Bot User OAuth Token, which starts with xoxb-")
	} else if !strings.HasPrefix(c.AppToken, "xapp-") {
		return "app_token", errors.New("must be an App-Level Token, which starts with xapp-")
	}
	for _, id := range c.Allow {
		if id = strings.TrimSpace(id); id != strings.ToUpper(id) || strings.IndexAny(id, "UW") != 0 {
			return "allow", errors.New("must list member IDs, such as U012AB3CD; write to the bot, and `chela pair list` shows yours")
		}
	}
	return "", nil
}

type bot struct {
	api, app remote.API
	notes    channel.Notes
}

func newBot(c channel.Config, notes channel.Notes) channel.Channel {
	api := remote.API{Title: "Slack", Base: cmp.Or(c.APIURL, "https://slack.com") + "/api/", Secrets: c.Secrets(), Judge: judge}
	b := &bot{api, api, notes}
	b.api.Authorize, b.app.Authorize = remote.Bearer(c.Token), remote.Bearer(c.AppToken)
	return b
}

// judge reads the body, since Slack refuses with status 200.
func judge(a remote.Answer) error {
	var r struct {
		OK            bool
		Error, Needed string
	}
	if json.Unmarshal(a.Body, &r) == nil && r.OK || r.Error == "already_reacted" {
		return nil
	}
	refusal := a.Refusal(r.Error)
	switch r.Error {
	case "", "ratelimited", "rate_limited", "internal_error", "fatal_error", "service_unavailable", "request_timeout", "team_added_to_org", "org_login_required":
		return refusal
	case "invalid_auth", "not_authed", "token_revoked", "token_expired", "account_inactive":
		refusal.Reason += ". A token is wrong or was revoked: copy it again from https://api.slack.com/apps"
		return refusal
	case "missing_scope":
		refusal.Reason += ". Give the app the scope " + r.Needed + ", and install it again"
	case "not_in_channel":
		refusal.Reason += ". Invite the bot to the channel"
	}
	refusal.Permanent = true
	return refusal
}

type identity struct {
	ID   string `json:"user_id"`
	Name string `json:"user"`
	Team string `json:"team_id"`
}

// Identify proves both tokens. An address that is not dialled takes no messages.
func (b *bot) Identify(ctx context.Context) (string, error) {
	me, _, err := b.open(ctx)
	return "@" + me.Name, err
}

func (b *bot) open(ctx context.Context) (me identity, address string, err error) {
	var socket struct{ URL string }
	if err = b.api.Post(ctx, "auth.test", nil, &me); err == nil {
		err = b.app.Post(ctx, "apps.connections.open", nil, &socket)
	}
	return me, socket.URL, err
}

// Limits keeps well within the 13,000 or so characters that Slack takes in a message's blocks, their structure included.
func (*bot) Limits(channel.Address) channel.Limits {
	return channel.Limits{Limits: markup.Limits{Length: 3900, Width: utf16.RuneLen, Marks: 60, Render: plain}, Burst: 3, Pace: time.Second, FileSize: 1e9}
}

func (b *bot) Send(ctx context.Context, to channel.Address, m channel.Outgoing) (string, error) {
	form := url.Values{"channel": {to.Chat}, "text": {plain(m.Text)}, "mrkdwn": {"false"}, "parse": {"none"}, "unfurl_links": {"false"}, "unfurl_media": {"false"}}
	if m.Text.Formatted() || m.Buttons != nil {
		form.Set("blocks", blocks(m, true))
	}
	if to.Thread != "" {
		form.Set("thread_ts", to.Thread)
		if err := b.notes.Set(spoken(to), "yes"); err != nil {
			return "", err
		}
	}
	var sent struct{ TS string }
	err := b.api.Post(ctx, "chat.postMessage", form, &sent)
	return sent.TS, err
}

// spoken is the key of the note that the bot has written in a thread.
func spoken(at channel.Address) string { return "thread " + at.Chat + " " + at.Thread }

// Edit makes no links, since an edit cannot forbid their unfurling.
func (b *bot) Edit(ctx context.Context, to channel.Address, id string, text markup.Text) error {
	return b.api.Post(ctx, "chat.update", url.Values{"channel": {to.Chat}, "ts": {id}, "text": {"…"}, "blocks": {blocks(channel.Outgoing{Text: text}, false)}}, nil)
}

func (b *bot) Delete(ctx context.Context, to channel.Address, id string) error {
	return b.api.Post(ctx, "chat.delete", url.Values{"channel": {to.Chat}, "ts": {id}}, nil)
}

func (b *bot) React(ctx context.Context, to channel.Address, id, emoji string) error {
	return b.api.Post(ctx, "reactions.add", url.Values{"channel": {to.Chat}, "timestamp": {id}, "name": {nameOf(emoji)}}, nil)
}

func (b *bot) Upload(ctx context.Context, to channel.Address, f channel.File) error {
	var place struct {
		URL string `json:"upload_url"`
		ID  string `json:"file_id"`
	}
	if err := b.api.Post(ctx, "files.getUploadURLExternal", url.Values{"filename": {f.Name}, "length": {strconv.Itoa(len(f.Data))}}, &place); err != nil {
		return err
	}
	store := b.api.Open()
	store.Judge = func(a remote.Answer) error { return map[bool]error{true: a.Refusal("")}[a.Status != 200] }
	if err := store.Post(ctx, place.URL, channel.File{Type: "application/octet-stream", Data: f.Data}, nil); err != nil {
		return err
	}
	files, _ := json.Marshal([]map[string]string{{"id": place.ID}})
	form := url.Values{"files": {string(files)}, "channel_id": {to.Chat}}
	if to.Thread != "" {
		form.Set("thread_ts", to.Thread)
	}
	return b.api.Post(ctx, "files.completeUploadExternal", form, nil)
}
