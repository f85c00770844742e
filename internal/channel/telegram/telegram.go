// Package telegram is the channel for a Telegram bot, over the Bot API's long polling.
package telegram

import (
	"cmp"
	"context"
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

// Platform describes Telegram.
func Platform() channel.Platform {
	return channel.Platform{Name: "telegram", Title: "Telegram", Check: check,
		Steps: []string{"In Telegram, send /newbot to @BotFather and answer its questions."},
		Keys:  []channel.PlatformKey{{Key: "token", Label: "Bot token"}},
		New:   func(c channel.Config, _ channel.Notes) channel.Channel { return New(c) }}
}

func check(c channel.Config) (key string, err error) {
	if bot, secret, _ := strings.Cut(c.Token, ":"); number(bot) <= 0 || secret == "" || url.QueryEscape(secret) != secret {
		return "token", errors.New("must be the token that @BotFather gave you: digits, a colon, then letters and digits")
	}
	for _, account := range c.Allow {
		if number(account) <= 0 {
			return "allow", errors.New("must list people's account numbers, since a username can change hands; write to the bot, and `chela pair list` shows yours")
		}
	}
	return "", nil
}

// number returns 0 for what is not one.
func number(s string) int64 {
	n, err := strconv.ParseInt(strings.TrimSpace(s), 10, 64)
	if err != nil {
		return 0
	}
	return n
}

// Bot is a channel.Channel with every ability.
type Bot struct {
	id    int64
	token string
	api   remote.API

	// pollTime is how long Telegram may hold a poll, and patience how much longer any call may take.
	pollTime, patience time.Duration
}

// New returns the bot for a settled Config. It calls nothing.
func New(c channel.Config) *Bot {
	id, secret, _ := strings.Cut(c.Token, ":")
	return &Bot{id: number(id), token: c.Token, pollTime: 30 * time.Second, patience: remote.Patience,
		api: remote.API{Title: "Telegram", Base: cmp.Or(c.APIURL, "https://api.telegram.org"), Secrets: []string{secret}, Judge: judge}}
}

// Identify implements channel.Channel.
func (b *Bot) Identify(ctx context.Context) (string, error) {
	var me user
	err := b.call(ctx, "getMe", 0, struct{}{}, &me)
	return "@" + me.Username, err
}

// Limits implements channel.Channel. Telegram ignores formats after the hundredth, and asks for
// one message a second in a chat, short bursts aside, and twenty a minute in a group.
func (*Bot) Limits(to channel.Address) channel.Limits {
	limits := channel.Limits{Limits: markup.Limits{Length: 4096, Width: utf16.RuneLen, Marks: 100}, Burst: 4, Pace: time.Second, FileSize: 50e6}
	if number(to.Chat) < 0 {
		limits.Pace = 3 * time.Second
	}
	return limits
}

// request holds the parameters of every method that acts in a chat.
type request struct {
	Chat      int64     `json:"chat_id"`
	Topic     int64     `json:"message_thread_id,omitempty"`
	Message   int64     `json:"message_id,omitempty"`
	Action    string    `json:"action,omitempty"`
	Text      string    `json:"text,omitempty"`
	ParseMode string    `json:"parse_mode,omitempty"`
	Previews  *previews `json:"link_preview_options,omitempty"`
	Quiet     bool      `json:"disable_notification,omitempty"`
	Keyboard  *keyboard `json:"reply_markup,omitempty"`
	Sticker   string    `json:"sticker,omitempty"`
	Reaction  []emoji   `json:"reaction,omitempty"`
}

type keyboard struct {
	Rows [1][]button `json:"inline_keyboard"`
}

type button struct {
	Label   string `json:"text"`
	Command string `json:"callback_data"`
}

type emoji struct {
	Type  string `json:"type"`
	Emoji string `json:"emoji"`
}

type previews struct {
	Disabled bool `json:"is_disabled"`
}

// saying turns previews off: for one, Telegram would fetch a URL that the model wrote, and whatever it put in that.
func (r request) saying(text markup.Text) request {
	if r.Previews = (&previews{Disabled: true}); text.Formatted() {
		r.Text, r.ParseMode = text.HTML("\n"), "HTML"
	} else {
		r.Text = text.String()
	}
	return r
}

// Send implements channel.Channel.
func (b *Bot) Send(ctx context.Context, to channel.Address, m channel.Outgoing) (string, error) {
	var sent struct {
		ID int64 `json:"message_id"`
	}
	r := request{Chat: number(to.Chat), Topic: number(to.Thread), Quiet: m.Quiet}.saying(m.Text)
	for _, pressed := range m.Buttons {
		r.Keyboard = cmp.Or(r.Keyboard, &keyboard{})
		r.Keyboard.Rows[0] = append(r.Keyboard.Rows[0], button(pressed))
	}
	err := b.call(ctx, "sendMessage", 0, r, &sent)
	return strconv.FormatInt(sent.ID, 10), err
}

// Edit implements channel.Editor.
func (b *Bot) Edit(ctx context.Context, to channel.Address, id string, text markup.Text) error {
	err := b.call(ctx, "editMessageText", 0, request{Chat: number(to.Chat), Message: number(id)}.saying(text), nil)
	if err != nil && strings.Contains(err.Error(), "message is not modified") {
		return nil
	}
	return err
}

// Delete implements channel.Editor.
func (b *Bot) Delete(ctx context.Context, to channel.Address, id string) error {
	return b.call(ctx, "deleteMessage", 0, request{Chat: number(to.Chat), Message: number(id)}, nil)
}

// Typing implements channel.Typist.
func (b *Bot) Typing(ctx context.Context, to channel.Address) error {
	return b.call(ctx, "sendChatAction", 0, request{Chat: number(to.Chat), Topic: number(to.Thread), Action: "typing"}, nil)
}

// React implements channel.Reactor. Telegram has some seventy emoji for this, all without a variation selector.
func (b *Bot) React(ctx context.Context, to channel.Address, id, with string) error {
	return b.call(ctx, "setMessageReaction", 0, request{Chat: number(to.Chat), Message: number(id), Reaction: []emoji{{"emoji", strings.TrimSuffix(with, "\ufe0f")}}}, nil)
}

// SendSticker implements channel.Stickerer.
func (b *Bot) SendSticker(ctx context.Context, to channel.Address, id string) error {
	return b.call(ctx, "sendSticker", 0, request{Chat: number(to.Chat), Topic: number(to.Thread), Sticker: id}, nil)
}
