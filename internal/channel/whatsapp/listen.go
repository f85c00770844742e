package whatsapp

import (
	"cmp"
	"context"
	"crypto/hmac"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"

	"chela/internal/channel"
)

type change struct {
	Metadata struct {
		Number string `json:"phone_number_id"`
	}
	Contacts []struct {
		Phone   string `json:"wa_id"`
		User    string `json:"user_id"`
		Profile struct{ Name, Username string }
	}
	Messages []message
	Statuses []struct {
		Status string
		Key    string `json:"biz_opaque_callback_data"`
		Errors []fault
	}
}

type media struct{ ID, Caption, Filename string }

type message struct {
	ID, From, Type string

	User    string `json:"from_user_id"`
	Group   string `json:"group_id"`
	Context struct {
		Forwarded bool
		Often     bool `json:"frequently_forwarded"`
	}
	Text        struct{ Body string }
	Reaction    struct{ Emoji string }
	Interactive struct {
		Button struct{ ID string } `json:"button_reply"`
	}
	Location struct {
		Name, Address       string
		Latitude, Longitude json.Number
	}
	Image, Document, Audio, Video, Sticker media
}

func (b *bot) Listen(w http.ResponseWriter, r *http.Request, inbox channel.Inbox) {
	if query := r.URL.Query(); r.Method != http.MethodPost {
		if query.Get("hub.mode") != "subscribe" || !hmac.Equal([]byte(query.Get("hub.verify_token")), []byte(b.config.VerifyToken)) {
			http.Error(w, "The verify token is wrong.", http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Type", "text/plain")
		_, _ = io.WriteString(w, query.Get("hub.challenge")) // it fails only if the caller has gone
		return
	}
	var call struct {
		Entry []struct{ Changes []struct{ Value change } }
	}
	signature, _ := hex.DecodeString(strings.TrimPrefix(r.Header.Get("X-Hub-Signature-256"), "sha256=")) // a bad one matches nothing
	b.hook.Serve(w, r, inbox, signature, &call, func(ctx context.Context) (messages []channel.Incoming, err error) {
		for _, entry := range call.Entry {
			for _, c := range entry.Changes {
				if c.Value.Metadata.Number != b.config.AppID { // an app's numbers share its webhook
					continue
				}
				for _, s := range c.Value.Statuses {
					err = cmp.Or(err, b.fates.learn(ctx, inbox, s.Key, s.Status, append(s.Errors, fault{Code: -1, Message: "no reason was given"})[0]))
				}
				for _, in := range c.Value.Messages {
					if in.Group == "" && in.Type != "system" && in.Type != "request_welcome" {
						messages = append(messages, b.read(c.Value, in))
					}
				}
			}
		}
		return messages, err
	})
}

func (b *bot) read(c change, in message) channel.Incoming {
	chat := cmp.Or(in.From, in.User)
	m := channel.Incoming{Key: in.ID, ID: in.ID, From: channel.Sender{ID: chat}, At: channel.Address{Chat: chat}, Reaction: in.Reaction.Emoji,
		Text: cmp.Or(in.Text.Body, in.Interactive.Button.ID, in.Image.Caption, in.Document.Caption, in.Video.Caption)}
	for _, listed := range b.config.Allow { // a number counts as people write it
		if id := strings.NewReplacer("+", "", " ", "", "-", "", "(", "", ")", "").Replace(listed); id != "" && (id == in.From || id == in.User) {
			m.From.ID = strings.TrimSpace(listed)
		}
	}
	for _, contact := range c.Contacts {
		if contact.Phone == chat || contact.User == chat {
			m.From.Name, m.From.Handle = contact.Profile.Name, contact.Profile.Username
		}
	}
	switch at := in.Location; in.Type {
	case "text", "interactive":
	case "reaction":
		return m
	case "image":
		m.Images = append(m.Images, b.fetch(in.Image.ID))
	case "document":
		m.Files = []channel.Attachment{{Name: in.Document.Filename, Fetch: b.fetch(in.Document.ID)}}
	case "audio":
		m.Files = []channel.Attachment{{Name: "voice.ogg", Voice: true, Fetch: b.fetch(in.Audio.ID)}}
	case "sticker":
		m.Text = channel.Sticker("", in.Sticker.ID)
	case "location":
		m.Text = fmt.Sprintf("[A location: %s]", channel.Join(", ", at.Name, at.Address, at.Latitude.String(), at.Longitude.String()))
	default:
		m.Unopened = []string{"a message of the kind " + in.Type}
	}
	if in.Context.Forwarded || in.Context.Often {
		m.Text, m.Context, m.Untrusted = "", channel.Quote("Forwarded", m.Text), "a forwarded message"
	}
	b.latest.Set(chat, in.ID)
	return m
}

// fetch asks where a file is. The download needs the token, so it must be from Meta.
func (b *bot) fetch(id string) func(context.Context) ([]byte, error) {
	return func(ctx context.Context) ([]byte, error) {
		var file struct{ URL string }
		if err := b.api.Get(ctx, url.PathEscape(id), &file); err != nil {
			return nil, err
		}
		if !b.api.Owns(file.URL, "fbsbx.com") {
			return nil, &channel.Refusal{Reason: "it is kept on a host that is not WhatsApp's", Permanent: true}
		}
		return b.api.Fetch(file.URL)(ctx)
	}
}
