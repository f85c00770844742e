package dingtalk

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"chela/internal/channel"
	"chela/internal/channel/remote"
)

const topic = "/v1.0/im/bot/messages/get"

func (b *bot) Run(ctx context.Context, inbox channel.Inbox) {
	remote.Gather(ctx, inbox, b.notes, func(ctx context.Context, push remote.Push) error { return b.connect(ctx, inbox, push) },
		func(ctx context.Context, data []byte) error { return b.take(ctx, inbox, data) })
}

func (b *bot) connect(ctx context.Context, inbox channel.Inbox, push remote.Push) error {
	var gate struct{ Endpoint, Ticket string }
	api := b.open
	api.Authorize = func(r *http.Request) error {
		r.Header.Set("Accept", "application/json") // or it answers in XML
		return nil
	}
	err := api.Post(ctx, "/v1.0/gateway/connections/open", fields{"clientId": b.app, "clientSecret": b.secret, "ua": "chela", "subscriptions": []fields{{"type": "CALLBACK", "topic": topic}}}, &gate)
	if err != nil {
		return err
	}
	socket, err := api.Dial(ctx, gate.Endpoint+"?ticket="+url.QueryEscape(gate.Ticket), nil)
	if err != nil {
		return err
	}
	defer socket.CloseNow() //nolint:errcheck // it may be closed
	inbox.Report(nil)
	go socket.Beat(ctx, 30*time.Second, func(ctx context.Context) error {
		err := socket.Ping(ctx)
		if err == nil {
			inbox.Report(nil)
		}
		return err
	})
	for {
		raw, err := socket.Next(ctx, 0)
		if err != nil {
			return err
		}
		var frame struct {
			Headers struct{ Topic, MessageID string }
			Data    string
		}
		_ = json.Unmarshal(raw, &frame) // one that is odd has no topic
		answer := func(data string) {
			_ = socket.Send(ctx, fields{"code": 200, "message": "OK", "data": data, "headers": fields{"messageId": frame.Headers.MessageID, "contentType": "application/json"}}) // Next reports it
		}
		switch frame.Headers.Topic {
		case "ping":
			answer(frame.Data)
		case "disconnect":
			return errors.New("DingTalk asked for a new connection")
		case topic:
			push([]byte(frame.Data), func() { answer(`{"response":null}`) })
		}
	}
}

// content is what a message holds, or a part of rich text.
type content struct {
	Text, DownloadCode, FileName, Recognition string
	RichText                                  []content
}

func (b *bot) take(ctx context.Context, inbox channel.Inbox, data []byte) error {
	var m struct {
		session
		MsgID, Msgtype, ConversationID, ConversationType   string
		SenderID, SenderStaffID, SenderNick, ChatbotUserID string
		Content                                            content
		Text                                               struct {
			Content    string
			RepliedMsg *struct {
				MsgType, SenderID string
				Content           content
			}
		}
	}
	_ = json.Unmarshal(data, &m) // a field of another type spoils no other
	// A staff ID can be given to another person, so it serves only as an address. In a group, a robot is told only what names it.
	in := channel.Incoming{Key: m.MsgID, From: channel.Sender{ID: m.SenderID, Realm: b.app, Name: m.SenderNick}, At: channel.Address{Chat: cmp.Or(m.SenderStaffID, m.SenderID)}}
	if in.Group = m.ConversationType != "1"; in.Group {
		in.At.Chat = group + m.ConversationID
	}
	in.Text = channel.Join("\n", m.Text.Content, b.read(m.Msgtype, m.Content, &in))
	if quoted := m.Text.RepliedMsg; quoted != nil {
		in.Context = channel.Quote("In reply to a message", b.read(quoted.MsgType, quoted.Content, &in))
		if quoted.SenderID != m.SenderID && quoted.SenderID != m.ChatbotUserID {
			in.Untrusted = "a quoted message"
		}
	}
	kept, _ := json.Marshal(m.session) // it is plain
	if err := b.notes.Set("session/"+in.At.Chat, string(kept)); err != nil {
		return err
	}
	return inbox.Receive(ctx, []channel.Incoming{in})
}

// read returns the words of some content, and attaches the rest to in. Speech that DingTalk has written down needs no recording.
func (b *bot) read(kind string, c content, in *channel.Incoming) string {
	fetch := func(ctx context.Context) ([]byte, error) {
		var found struct{ DownloadURL string }
		if err := b.api.Post(ctx, "/v1.0/robot/messageFiles/download", fields{"robotCode": b.app, "downloadCode": c.DownloadCode}, &found); err != nil {
			return nil, err
		}
		return b.open.Fetch(found.DownloadURL)(ctx)
	}
	switch {
	case c.RichText != nil:
		var text strings.Builder
		for _, part := range c.RichText {
			text.WriteString(b.read("picture", part, in))
		}
		return text.String()
	case c.Text+c.Recognition != "" || kind == "text":
	case c.DownloadCode == "":
		in.Unopened = append(in.Unopened, "a message of the kind "+kind)
	case kind == "picture":
		in.Images = append(in.Images, fetch)
	default:
		in.Files = append(in.Files, channel.Attachment{Name: cmp.Or(c.FileName, map[string]string{"audio": "voice.amr", "video": "video.mp4"}[kind], "file"), Voice: kind == "audio", Fetch: fetch})
	}
	return c.Text + c.Recognition
}
