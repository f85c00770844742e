// Package matrix is the channel for a Matrix account, over the client-server API. It does not encrypt.
package matrix

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"chela/internal/channel"
	"chela/internal/channel/markup"
	"chela/internal/channel/remote"
)

// Platform describes Matrix.
func Platform() channel.Platform {
	return channel.Platform{Name: "matrix", Title: "Matrix", Check: check, New: newBot,
		Steps: []string{"Register an account for the bot on a homeserver.", "Get an access token for it, as docs/chat/matrix.md shows.", "Invite it to a chat that is not encrypted."},
		Keys:  []channel.PlatformKey{{Key: "api_url", Label: "Homeserver URL"}, {Key: "token", Label: "Access token"}}}
}

func check(c channel.Config) (key string, err error) {
	for _, id := range c.Allow {
		if !strings.HasPrefix(strings.TrimSpace(id), "@") || !strings.Contains(id, ":") {
			return "allow", errors.New("must list whole user IDs, such as @name:example.org")
		}
	}
	return "", nil
}

const client = "/_matrix/client/v3"

type bot struct {
	api   remote.API
	notes channel.Notes
	me    atomic.Pointer[string]
}

func newBot(c channel.Config, notes channel.Notes) channel.Channel {
	return &bot{notes: notes, api: remote.API{Title: "Matrix", Base: c.APIURL, Secrets: c.Secrets(), Authorize: remote.Bearer(c.Token), Judge: judge}}
}

func judge(a remote.Answer) error {
	var r struct {
		Errcode, Error string
		Wait           time.Duration `json:"retry_after_ms"`
	}
	if a.Status == http.StatusOK || json.Unmarshal(a.Body, &r) == nil && r.Errcode == "M_DUPLICATE_ANNOTATION" {
		return nil
	}
	refusal := a.Refusal(channel.Join(": ", r.Errcode, r.Error))
	if refusal.RetryAfter = max(refusal.RetryAfter, r.Wait*time.Millisecond); a.Status == http.StatusUnauthorized {
		refusal.Reason += ". The access token is wrong or was signed out: get a new one"
	}
	return refusal
}

func (b *bot) Identify(ctx context.Context) (string, error) {
	if me := b.me.Load(); me != nil {
		return *me, nil
	}
	var me struct {
		ID string `json:"user_id"`
	}
	err := b.api.Get(ctx, client+"/account/whoami", &me)
	if err == nil {
		b.me.Store(&me.ID)
	}
	return me.ID, err
}

// Limits leaves room for an edit, which says all twice, in an event's 65,536 bytes. The pace and size are Synapse's defaults.
func (*bot) Limits(channel.Address) channel.Limits {
	return channel.Limits{Burst: 10, Pace: 5 * time.Second, FileSize: 50 << 20, Limits: markup.Limits{Length: 30_000, Width: utf8.RuneLen, Render: func(t markup.Text) string {
		data, _ := json.Marshal(saying("m.text", t)) // strings cannot fail
		return string(data)
	}}}
}

// saying has empty mentions, without which any name in the text would notify its bearer. Old apps look for @room regardless.
func saying(kind string, text markup.Text) content {
	calm := strings.NewReplacer("@room", "@\u200broom")
	c := content{Kind: kind, Body: calm.Replace(text.String()), Mentions: &mentions{}}
	if text.Formatted() {
		c.Format, c.HTML = "org.matrix.custom.html", text.HTML("<br>")
	}
	return c
}

// inRoom returns the path of something in a chat's room.
func inRoom(chat string, parts ...string) string {
	path := client + "/rooms/" + url.PathEscape(strings.TrimPrefix(chat, private))
	for _, part := range parts {
		path += "/" + url.PathEscape(part)
	}
	return path
}

// put sends an event. The server drops a repeat by its key.
func (b *bot) put(ctx context.Context, chat, kind, key string, c content) (string, error) {
	var sent struct {
		ID string `json:"event_id"`
	}
	if key == "" {
		key = rand.Text()
	}
	err := b.api.Call(ctx, http.MethodPut, inRoom(chat, "send", kind, key), c, &sent)
	return sent.ID, err
}

// post is put for what people read. What was meant for one person is not sent to a room that others have entered since.
func (b *bot) post(ctx context.Context, to channel.Address, kind, key string, c content) (string, error) {
	if strings.HasPrefix(to.Chat, private) {
		if r, err := b.room(ctx, to.Chat); err != nil {
			return "", err
		} else if r.group {
			return "", &channel.Refusal{Reason: "this was meant for a private chat, which others can now read", Permanent: true}
		}
	}
	if to.Thread != "" && c.New == nil {
		c.Relation = relation{Type: "m.thread", Event: to.Thread, Fallback: true, ReplyTo: reference{to.Thread}}
	}
	return b.put(ctx, to.Chat, kind, key, c)
}

// Send offers each button as a reaction to tap. The message itself says what they stand for, so that nothing need be remembered.
func (b *bot) Send(ctx context.Context, to channel.Address, m channel.Outgoing) (string, error) {
	c := saying(map[bool]string{false: "m.text", true: "m.notice"}[m.Quiet], m.Text)
	c.Buttons = m.Buttons
	id, err := b.post(ctx, to, "m.room.message", m.Key, c)
	for i := 0; i < len(m.Buttons) && err == nil; i++ {
		if err = b.React(ctx, to, id, m.Buttons[i].Label); channel.RefusalOf(err).Permanent {
			slog.Warn("a request for approval must be answered by typing", "channel", "matrix", "error", err)
			return id, nil
		}
	}
	return id, err
}

func (b *bot) Edit(ctx context.Context, to channel.Address, id string, text markup.Text) error {
	c := saying("m.notice", text)
	c.New, c.Relation = new(c), relation{Type: "m.replace", Event: id}
	_, err := b.post(ctx, to, "m.room.message", "", c)
	return err
}

func (b *bot) Delete(ctx context.Context, to channel.Address, id string) error {
	return b.api.Call(ctx, http.MethodPut, inRoom(to.Chat, "redact", id, "redact"+id), struct{}{}, nil)
}

func (b *bot) Typing(ctx context.Context, to channel.Address) error {
	me, err := b.Identify(ctx)
	if err != nil {
		return err
	}
	return b.api.Call(ctx, http.MethodPut, inRoom(to.Chat, "typing", me), json.RawMessage(`{"typing":true,"timeout":5000}`), nil)
}

func (b *bot) React(ctx context.Context, to channel.Address, id, emoji string) error {
	_, err := b.put(ctx, to.Chat, "m.reaction", id+emoji, content{Relation: relation{Type: "m.annotation", Event: id, Key: emoji}})
	return err
}

func (b *bot) SendSticker(ctx context.Context, to channel.Address, id string) error {
	if download(id) == "" {
		return &channel.Refusal{Reason: "a Matrix sticker's ID starts with mxc://", Permanent: true}
	}
	_, err := b.post(ctx, to, "m.sticker", "", content{Body: "Sticker", URL: id, Info: &info{}, Mentions: &mentions{}})
	return err
}

func (b *bot) Upload(ctx context.Context, to channel.Address, f channel.File) error {
	var stored struct {
		URL string `json:"content_uri"`
	}
	if err := b.api.Post(ctx, "/_matrix/media/v3/upload?filename="+url.QueryEscape(f.Name), f, &stored); err != nil {
		return err
	}
	c := content{Kind: "m.file", Body: f.Name, Filename: f.Name, URL: stored.URL, Info: &info{f.Type, len(f.Data)}, Mentions: &mentions{}}
	if kind, _, _ := strings.Cut(f.Type, "/"); f.Voice {
		c.Kind, c.Voice = "m.audio", &struct{}{}
	} else if kind == "image" && !strings.Contains(f.Type, "svg") || kind == "audio" || kind == "video" {
		c.Kind = "m." + kind
	}
	_, err := b.post(ctx, to, "m.room.message", f.Key, c)
	return err
}

// download returns the path of a file on the bot's own homeserver, which fetches it from any other, or "" for what is not one.
func download(mxc string) string {
	rest, ok := strings.CutPrefix(mxc, "mxc://")
	server, id, _ := strings.Cut(rest, "/")
	if !ok || strings.Trim(server, ".") == "" || id == "" || strings.ContainsAny(id, "./") {
		return ""
	}
	return "/_matrix/client/v1/media/download/" + url.PathEscape(server) + "/" + url.PathEscape(id)
}
