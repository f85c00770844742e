package feishu

import (
	"cmp"
	"context"
	"encoding/json"
	"html"
	"net/url"
	"slices"
	"strings"
	"time"

	"chela/internal/channel"
)

type person struct {
	ID string `json:"open_id"`
}

// letter is a message, as an event or a look-up gives it.
type letter struct {
	ID       string `json:"message_id"`
	Root     string `json:"root_id"`
	Parent   string `json:"parent_id"`
	Thread   string `json:"thread_id"`
	Chat     string `json:"chat_id"`
	ChatType string `json:"chat_type"`
	Mentions []struct {
		Key, Name string
		ID        person
	}
	// An event has these.
	Kind    string `json:"message_type"`
	Content string
	// A look-up has these. The ID of a bot is its app's.
	FoundKind string `json:"msg_type"`
	Body      struct{ Content string }
	Sender    struct{ ID string }
}

type event struct {
	Sender struct {
		ID   person `json:"sender_id"`
		Type string `json:"sender_type"`
	}
	Message letter
	// Of a press.
	Operator person
	Action   struct{ Value pressed }
	Context  struct {
		Chat string `json:"open_chat_id"`
	}
	// Of a reaction.
	On       string `json:"message_id"`
	User     person `json:"user_id"`
	Reaction struct {
		Emoji string `json:"emoji_type"`
	} `json:"reaction_type"`
}

// look gives up soon, since what it finds is not worth holding up every chat.
func (b *bot) look(ctx context.Context, path string, out any) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var raw []byte
	_ = channel.Persist(ctx, func() error { return b.api.Get(ctx, path, &raw) })
	_ = json.Unmarshal(raw, &struct{ Data any }{out}) // a mention's ID has another form here
}

func (b *bot) find(ctx context.Context, id string) letter {
	var found struct{ Items [1]letter }
	b.look(ctx, message(id)+"?card_msg_content_type=user_card_content", &found)
	return found.Items[0]
}

func (b *bot) name(ctx context.Context, id string) string {
	if name, known := b.names.Load(id); known {
		return name.(string)
	}
	var found struct{ User struct{ Name string } }
	b.look(ctx, "/open-apis/contact/v3/users/"+url.PathEscape(id), &found)
	b.names.Store(id, found.User.Name)
	return found.User.Name
}

func (m letter) incoming(from string, group bool) channel.Incoming {
	in := channel.Incoming{Key: m.ID, ID: m.ID, From: channel.Sender{ID: from}, At: channel.Address{Chat: from}, Group: group}
	if group {
		in.At.Chat = m.Chat
	}
	if m.Thread != "" {
		in.At.Thread = cmp.Or(m.Root, m.ID)
	}
	return in
}

func (b *bot) take(ctx context.Context, inbox channel.Inbox, me string, data []byte) error {
	var e event
	var header struct {
		ID   string `json:"event_id"`
		Type string `json:"event_type"`
	}
	_ = json.Unmarshal(data, &struct{ Header, Event any }{&header, &e}) // a field of another type spoils no other
	var in channel.Incoming
	switch value := e.Action.Value; header.Type {
	case "im.message.receive_v1":
		if e.Sender.Type == "user" {
			in = b.read(ctx, e.Message, e.Sender.ID.ID, me)
		}
	case "card.action.trigger":
		in = letter{Chat: value.Chat}.incoming(e.Operator.ID, value.Chat == e.Context.Chat)
		if in.Key, in.Text = header.ID, value.Command; in.At.Chat == value.Chat { // the card was not forwarded
			in.At.Thread = value.Thread
		}
	case "im.message.reaction.created_v1":
		if on := b.find(ctx, e.On); on.Sender.ID == b.app {
			var chat struct {
				Mode string `json:"chat_mode"`
			}
			b.look(ctx, "/open-apis/im/v1/chats/"+url.PathEscape(on.Chat), &chat)
			in = on.incoming(e.User.ID, chat.Mode == "group" || chat.Mode == "topic")
			in.Key, in.Reaction = header.ID, e.Reaction.Emoji
			if at := slices.Index(reactions(), in.Reaction); at%2 == 0 {
				in.Reaction = reactions()[at+1]
			}
		}
	}
	if in.From.ID == "" {
		return ctx.Err()
	}
	in.From.Realm, in.From.Name = b.app, b.name(ctx, in.From.ID)
	err := inbox.Receive(ctx, []channel.Incoming{in})
	if err == nil && in.At.Thread != "" && in.Context != "" {
		b.introduced.Set(in.At.Thread, true)
	}
	return err
}

// read returns the zero Incoming for a message that is not meant for the bot.
func (b *bot) read(ctx context.Context, m letter, from, me string) channel.Incoming {
	in := m.incoming(from, m.ChatType != "p2p")
	in.Text = b.content(m, me, &in)
	meant := !in.Group || channel.AnswersApproval(in.Text)
	for _, mention := range m.Mentions {
		meant = meant || mention.ID.ID == me
	}
	if m.Parent != "" {
		parent, source := b.find(ctx, m.Parent), "In reply to you"
		meant = meant || parent.Sender.ID == b.app
		if !b.introduced.Get(in.At.Thread) { // in a thread, each message replies to the first
			if parent.ID != "" && parent.Sender.ID != b.app {
				if source = "In reply to a message"; parent.Sender.ID != from {
					in.Untrusted = "a quoted message"
				}
			}
			in.Context = channel.Quote(source, b.content(parent, me, &in))
		}
	}
	if !meant {
		return channel.Incoming{}
	}
	return in
}

// piece is a message's content, or an element of rich text or of a card.
type piece struct {
	Tag, Text, Title, Href, Name string
	Image                        string `json:"image_key"`
	File                         string `json:"file_key"`
	FileName                     string `json:"file_name"`
	User                         string `json:"user_id"`
	Emoji                        string `json:"emoji_type"`
	Content                      [][]piece
	Body                         struct{ Elements []struct{ Content string } }
}

// content returns a message's words, and attaches the rest to in.
func (b *bot) content(m letter, me string, in *channel.Incoming) string {
	var c piece
	_ = json.Unmarshal([]byte(cmp.Or(m.Content, m.Body.Content)), &c) // kinds differ
	fetch := func(key, kind string) func(context.Context) ([]byte, error) {
		return b.api.Fetch(message(m.ID) + "/resources/" + url.PathEscape(key) + "?type=" + kind)
	}
	text := c.Text
	switch kind := cmp.Or(m.Kind, m.FoundKind); kind {
	case "text", "":
	case "image":
		in.Images = append(in.Images, fetch(c.Image, "image"))
	case "file", "media", "audio":
		in.Files = append(in.Files, channel.Attachment{Name: cmp.Or(c.FileName, "voice.ogg"), Voice: kind == "audio", Fetch: fetch(c.File, "file")})
	case "sticker":
		text = channel.Sticker("", c.File)
	case "interactive":
		text = c.Title
		for _, element := range c.Body.Elements {
			text = channel.Join("\n", text, html.UnescapeString(element.Content))
		}
		if m.Kind != "" { // people cannot write cards
			text, in.Untrusted = channel.Quote("Forwarded", text), "a forwarded card"
		}
	case "post":
		lines := []string{c.Title}
		for _, line := range c.Content {
			var words strings.Builder
			for _, p := range line {
				words.WriteString(cmp.Or(map[string]string{"a": p.Text + " (" + p.Href + ")", "at": p.User, "emotion": "[" + p.Emoji + "]",
					"code_block": "```\n" + strings.TrimRight(p.Text, "\n") + "\n```", "media": "[A video]"}[p.Tag], p.Text))
				if p.Tag == "img" {
					in.Images = append(in.Images, fetch(p.Image, "image"))
				}
			}
			lines = append(lines, words.String())
		}
		text = strings.Join(lines, "\n")
	default:
		in.Unopened = append(in.Unopened, channel.Join(": ", "a message of the kind "+kind, c.Name))
	}
	for _, mention := range slices.Backward(m.Mentions) { // since @_user_1 starts @_user_10
		text = strings.ReplaceAll(text, mention.Key, map[bool]string{false: "@" + mention.Name}[mention.ID.ID == me])
	}
	return strings.TrimSpace(text)
}
