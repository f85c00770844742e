// Package discord is the channel for a Discord bot, over the gateway. A thread is a chat of its own there.
package discord

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode/utf16"

	"chela/internal/channel"
	"chela/internal/channel/markup"
	"chela/internal/channel/remote"
)

// Platform describes Discord.
func Platform() channel.Platform {
	return channel.Platform{Name: "discord", Title: "Discord", Check: check, New: newBot,
		Steps: []string{"At https://discord.com/developers/applications, create an application.",
			"Under Bot, turn on Message Content Intent, press Reset Token and copy the token.",
			"Add it to a server of yours: https://discord.com/oauth2/authorize?scope=bot&permissions=70781061139520&client_id= followed by its Application ID."},
		Keys: []channel.PlatformKey{{Key: "token", Label: "Bot token"}}}
}

func check(c channel.Config) (key string, err error) {
	if strings.Count(c.Token, ".") != 2 {
		return "token", errors.New("must be the token from the Bot page, which has two dots; the Client Secret and the Public Key will not do")
	}
	for _, id := range c.Allow {
		if strings.Trim(id, "0123456789 ") != "" {
			return "allow", errors.New("must list user IDs, since a username can change hands; write to the bot, and `chela pair list` shows yours")
		}
	}
	return "", nil
}

type bot struct {
	rest
	token string
	notes channel.Notes
	// spacing is the least time between two new sessions.
	spacing time.Duration
}

func newBot(c channel.Config, notes channel.Notes) channel.Channel {
	b := &bot{token: strings.TrimPrefix(c.Token, "Bot "), notes: notes, spacing: 5 * time.Second}
	b.api = remote.API{Title: "Discord", Base: cmp.Or(c.APIURL, "https://discord.com") + "/api/v10", Secrets: []string{b.token}, Judge: judge, Authorize: func(r *http.Request) error {
		r.Header.Set("Authorization", "Bot "+b.token)
		r.Header.Set("User-Agent", "DiscordBot (chela, 1)") // any other form may be blocked
		return nil
	}}
	return b
}

func (b *bot) Identify(ctx context.Context) (string, error) {
	var me user
	err := b.api.Get(ctx, "/users/@me", &me)
	return "@" + me.Username, err
}

func (*bot) Limits(channel.Address) channel.Limits {
	return channel.Limits{Limits: markup.Limits{Length: 2000, Width: utf16.RuneLen, Render: render}, Burst: 5, Pace: time.Second, FileSize: 10 << 20}
}

func render(text markup.Text) string {
	d, escape := markup.CommonMark(), markup.Backslash("\\`*_~|[]<>#-")
	d.Standard, d.Escape = false, func(s string) string {
		return strings.NewReplacer("@everyone", "@\u200beveryone", "@here", "@\u200bhere").Replace(escape(s))
	}
	return d.Render(text)
}

// The flags of a message.
const (
	noEmbeds = 1 << 2 // or Discord would fetch a URL that the model wrote
	quiet    = 1 << 12
	voice    = 1 << 13
)

type post struct {
	Content  string `json:"content,omitempty"`
	Flags    int    `json:"flags"`
	Mentions struct {
		Parse [0]string `json:"parse"`
	} `json:"allowed_mentions"`
	Nonce      string      `json:"nonce,omitempty"`
	Once       bool        `json:"enforce_nonce,omitempty"`
	Components []component `json:"components,omitempty"`
	Stickers   []string    `json:"sticker_ids,omitempty"`
	Files      []upload    `json:"attachments,omitempty"`
}

type component struct {
	Type       int         `json:"type"`
	Style      int         `json:"style,omitempty"`
	Label      string      `json:"label,omitempty"`
	Command    string      `json:"custom_id,omitempty"`
	Components []component `json:"components,omitempty"`
}

type upload struct {
	ID       int     `json:"id"`
	Name     string  `json:"filename"`
	Seconds  float64 `json:"duration_secs,omitempty"`
	Waveform []byte  `json:"waveform,omitempty"`
}

func newPost(key string) post {
	return post{Flags: noEmbeds, Nonce: key[:min(len(key), 25)], Once: key != ""}
}

func (b *bot) Send(ctx context.Context, to channel.Address, m channel.Outgoing) (string, error) {
	p, row := newPost(m.Key), component{Type: 1}
	if p.Content = render(m.Text); m.Quiet {
		p.Flags |= quiet
	}
	for i, button := range m.Buttons {
		row.Components = append(row.Components, component{Type: 2, Style: min(i+1, 2), Label: button.Label, Command: button.Command})
		p.Components = []component{row}
	}
	var sent struct{ ID string }
	err := b.call(ctx, http.MethodPost, to.Chat, "/messages", "", p, &sent)
	return sent.ID, err
}

func (b *bot) Edit(ctx context.Context, to channel.Address, id string, text markup.Text) error {
	return b.call(ctx, http.MethodPatch, to.Chat, "/messages", "/"+id, post{Content: render(text), Flags: noEmbeds}, nil)
}

func (b *bot) Delete(ctx context.Context, to channel.Address, id string) error {
	return b.call(ctx, http.MethodDelete, to.Chat, "/messages", "/"+id, nil, nil)
}

func (b *bot) Typing(ctx context.Context, to channel.Address) error {
	return b.call(ctx, http.MethodPost, to.Chat, "/typing", "", nil, nil)
}

func (b *bot) React(ctx context.Context, to channel.Address, id, emoji string) error {
	return b.call(ctx, http.MethodPut, to.Chat, "/messages", "/"+id+"/reactions/"+url.PathEscape(emoji)+"/@me", nil, nil)
}

func (b *bot) SendSticker(ctx context.Context, to channel.Address, id string) error {
	return b.call(ctx, http.MethodPost, to.Chat, "/messages", "", post{Stickers: []string{id}}, nil)
}

// Upload sends speech as a file where the bot may not send voice messages.
func (b *bot) Upload(ctx context.Context, to channel.Address, f channel.File) error {
	p := newPost(f.Key)
	if p.Files = []upload{{Name: f.Name}}; f.Voice {
		p.Flags, p.Files[0].Seconds, p.Files[0].Waveform = voice, float64(f.Milliseconds())/1000, bytes.Repeat([]byte{96}, 32)
	}
	payload, _ := json.Marshal(p) // its one number is finite
	err := b.call(ctx, http.MethodPost, to.Chat, "/messages", "", remote.Form{Fields: map[string]string{"payload_json": string(payload)}, Field: "files[0]", File: f}, nil)
	if f.Voice && channel.RefusalOf(err).Permanent {
		f.Voice = false
		return b.Upload(ctx, to, f)
	}
	return err
}
