package wecom

import (
	"cmp"
	"context"
	"crypto/aes"
	"crypto/cipher"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"mime"
	"net/http"
	"net/url"
	"strings"
	"time"
	"unicode"

	"chela/internal/channel"
	"chela/internal/channel/remote"
)

// media can be fetched for five minutes.
type media struct{ URL, AESKey string }

type content struct {
	Msgtype            string
	Text, Voice        struct{ Content string }
	Image, File, Video media
	Mixed              struct {
		Items []content `json:"msg_item"`
	}
}

type message struct {
	content
	MsgID, ChatID, Chattype string
	From                    struct{ UserID string }
	Quote                   *content
	Event                   struct {
		Eventtype string
		Card      struct {
			Key string `json:"event_key"`
		} `json:"template_card_event"`
	}
}

func (b *bot) take(ctx context.Context, inbox channel.Inbox, data []byte) error {
	var f frame
	var m message
	_, _ = json.Unmarshal(data, &f), json.Unmarshal(f.Body, &m) // a field of another type spoils no other
	in := channel.Incoming{Key: m.MsgID, From: channel.Sender{ID: m.From.UserID, Realm: b.id}, At: channel.Address{Chat: m.From.UserID}, Text: m.Event.Card.Key}
	if in.Group = m.Chattype == "group"; in.Group { // where a robot is told only what names it
		in.At.Chat = group + m.ChatID
	}
	if m.Msgtype != "event" { // which cannot be replied to
		if in.Text = b.read(m.content, &in); in.Group && strings.HasPrefix(in.Text, "@") {
			in.Text = strings.TrimLeftFunc(in.Text, func(r rune) bool { return !unicode.IsSpace(r) })
		}
		if m.Quote != nil {
			if in.Context = channel.Quote("In reply to a message", b.read(*m.Quote, &in)); in.Group { // WeCom does not say whose
				in.Untrusted = "a quoted message"
			}
		}
		if err := b.notes.Set("reply/"+in.At.Chat, fmt.Sprint(time.Now().Unix(), " ", f.Headers.ID)); err != nil {
			return err
		}
	}
	return inbox.Receive(ctx, []channel.Incoming{in})
}

// read returns the words of some content, and attaches the rest to in. Speech comes only as text.
func (b *bot) read(c content, in *channel.Incoming) (text string) {
	switch c.Msgtype {
	case "text", "voice":
		text = c.Text.Content + c.Voice.Content
	case "mixed":
		for _, item := range c.Mixed.Items {
			text = channel.Join("\n", text, b.read(item, in))
		}
	case "image":
		in.Images = append(in.Images, b.fetch(c.Image, func(string) {}))
	case "file", "video":
		i := len(in.Files)
		in.Files = append(in.Files, channel.Attachment{Name: c.Msgtype, Fetch: b.fetch(cmp.Or(c.File, c.Video), func(name string) { in.Files[i].Name = name })})
	default:
		in.Unopened = append(in.Unopened, "a message of the kind "+c.Msgtype)
	}
	return text
}

// fetch downloads and decrypts a file, whose name is told only then.
func (b *bot) fetch(m media, named func(string)) func(context.Context) ([]byte, error) {
	return func(ctx context.Context) (data []byte, err error) {
		api := b.api
		api.Judge = func(a remote.Answer) error {
			if a.Status != http.StatusOK {
				return a.Refusal("the file is not to be had")
			}
			_, params, _ := mime.ParseMediaType(a.Header.Get("Content-Disposition"))
			if name, _ := url.PathUnescape(params["filename"]); params["filename"] != "" {
				named(cmp.Or(name, params["filename"]))
			}
			return nil
		}
		if err := api.Get(ctx, m.URL, &data); err != nil || m.AESKey == "" {
			return data, err
		}
		key, _ := base64.RawStdEncoding.DecodeString(strings.TrimRight(m.AESKey, "="))
		block, err := aes.NewCipher(key)
		if err != nil || len(data)%aes.BlockSize != 0 {
			return remote.Unpad(nil)
		}
		cipher.NewCBCDecrypter(block, key[:aes.BlockSize]).CryptBlocks(data, data)
		return remote.Unpad(data)
	}
}
