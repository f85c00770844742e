package wechat

import (
	"cmp"
	"context"
	"encoding/json"
	"time"

	"chela/internal/channel"
	"chela/internal/channel/remote"
)

type part struct {
	Media media
	Text  string
	Name  string `json:"file_name"`
	Key   string `json:"aeskey"`
}

type item struct {
	Type  int
	Text  part `json:"text_item"`
	Image part `json:"image_item"`
	Voice part `json:"voice_item"`
	File  part `json:"file_item"`
	Video part `json:"video_item"`
	Quote *struct {
		Title string
		Item  *item `json:"message_item"`
	} `json:"ref_msg"`
}

type message struct {
	ID       json.Number `json:"message_id"`
	ClientID string      `json:"client_id"`
	From     string      `json:"from_user_id"`
	Type     int         `json:"message_type"`
	Context  string      `json:"context_token"`
	Items    []item      `json:"item_list"`
}

func (b *bot) Run(ctx context.Context, inbox channel.Inbox) {
	if _, err := b.Identify(ctx); err == nil { // so that health is known before the first poll ends
		inbox.Report(nil)
	}
	channel.Stay(ctx, inbox, func(ctx context.Context) error {
		cursor, err := b.notes.Get(ctx, b.cursorKey)
		for hold := 35 * time.Second; err == nil; {
			var got struct {
				Msgs   []json.RawMessage
				Cursor string        `json:"get_updates_buf"`
				Hold   time.Duration `json:"longpolling_timeout_ms"`
			}
			bounded, cancel := context.WithTimeout(ctx, hold+remote.Patience)
			err = b.call(bounded, "getupdates", fields{"get_updates_buf": cursor}, &got)
			if cancel(); err == nil {
				err = b.take(ctx, inbox, got.Msgs)
			}
			if err == nil && got.Cursor != "" && got.Cursor != cursor { // which acknowledges them
				cursor, err = got.Cursor, b.notes.Set(b.cursorKey, got.Cursor)
			}
			if hold = cmp.Or(got.Hold*time.Millisecond, hold); err == nil {
				inbox.Report(nil)
			}
		}
		return err
	})
}

func (b *bot) take(ctx context.Context, inbox channel.Inbox, batch []json.RawMessage) error {
	var all []channel.Incoming
	for _, data := range batch {
		var m message
		if _ = json.Unmarshal(data, &m); m.Type == fromBot { // a field of another type spoils no other
			continue
		}
		in := channel.Incoming{Key: cmp.Or(string(m.ID), m.ClientID, m.Context), From: channel.Sender{ID: m.From}, At: channel.Address{Chat: m.From}}
		for _, it := range m.Items {
			if in.Text = channel.Join("\n", in.Text, b.read(it, &in)); it.Quote == nil {
				continue
			}
			quoted := it.Quote.Title
			if it.Quote.Item != nil {
				quoted = cmp.Or(b.read(*it.Quote.Item, &in), quoted)
			}
			in.Context = channel.Quote("In reply to a message", cmp.Or(quoted, "[WeChat does not say which]"))
		}
		if all = append(all, in); m.Context != "" {
			if err := b.notes.Set("context/"+m.From, m.Context); err != nil {
				return err
			}
		}
	}
	return inbox.Receive(ctx, all)
}

// read returns an item's words, and attaches the rest to in. Speech that WeChat has written down needs no recording.
func (b *bot) read(it item, in *channel.Incoming) string {
	switch file := cmp.Or(it.Voice, it.File, it.Video); {
	case it.Type <= textItem || it.Voice.Text != "":
	case it.Type == imageItem:
		in.Images = append(in.Images, b.fetch(it.Image))
	case it.Type <= videoItem:
		in.Files = append(in.Files, channel.Attachment{Name: cmp.Or(file.Name, [...]string{voiceItem: "voice.silk", fileItem: "file", videoItem: "video.mp4"}[it.Type]), Voice: it.Type == voiceItem, Fetch: b.fetch(file)})
	default:
		in.Unopened = append(in.Unopened, "a kind of message that is new to Chela")
	}
	return it.Text.Text + it.Voice.Text
}
