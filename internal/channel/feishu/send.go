package feishu

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"chela/internal/channel"
	"chela/internal/channel/markup"
	"chela/internal/channel/remote"
)

// dialect escapes with entities, as cards ask. Tables come as grids or lists, so a card's limit on them is never met.
var dialect = sync.OnceValue(func() markup.Dialect {
	d, escape, escaped := markup.CommonMark(), markup.Backslash("\\`*_~[]<>#|&:=-"), regexp.MustCompile(`\\.`)
	d.Escape = func(s string) string {
		return escaped.ReplaceAllStringFunc(escape(s), func(pair string) string { return fmt.Sprintf("&#%d;", pair[1]) })
	}
	d.Verbatim = strings.NewReplacer("<at ", "<\u200bat ").Replace
	return d
})

func encoded(value any) string {
	data, _ := json.Marshal(value) // it is all strings
	return string(data)
}

// Limits measures a card's text as it is sent, JSON within JSON, since the request may have 30 KB. A chat takes five messages a second.
func (*bot) Limits(channel.Address) channel.Limits {
	return channel.Limits{Burst: 2, Pace: time.Second / 3, FileSize: 30e6, Limits: markup.Limits{Length: 26_000, Width: utf8.RuneLen,
		Render: func(t markup.Text) string { return encoded(encoded(dialect().Render(t))) }}}
}

// pressed is a button's value. It holds the address, since a press tells neither the thread nor the kind of chat.
type pressed struct {
	Command string `json:"command"`
	Chat    string `json:"chat"`
	Thread  string `json:"thread"`
}

func card(to channel.Address, m channel.Outgoing) fields {
	elements := []fields{{"tag": "markdown", "content": dialect().Render(m.Text)}}
	var columns []fields
	for _, button := range m.Buttons {
		columns = append(columns, fields{"tag": "column", "width": "auto", "elements": []fields{{"tag": "button", "text": fields{"tag": "plain_text", "content": button.Label},
			"behaviors": []fields{{"type": "callback", "value": pressed{button.Command, to.Chat, to.Thread}}}}}})
	}
	if columns != nil {
		elements = append(elements, fields{"tag": "column_set", "flex_mode": "flow", "columns": columns})
	}
	return fields{"schema": "2.0", "config": fields{"update_multi": true}, "body": fields{"elements": elements}}
}

// post sends any kind of message. Within an hour, Feishu drops a repeat of its key.
func (b *bot) post(ctx context.Context, to channel.Address, kind, key string, content fields) (string, error) {
	r, path := fields{"msg_type": kind, "content": encoded(content)}, messages+"?receive_id_type=chat_id"
	if key != "" {
		r["uuid"] = key
	}
	if to.Thread != "" {
		r["reply_in_thread"], path = true, message(to.Thread)+"/reply"
	} else if r["receive_id"] = to.Chat; strings.HasPrefix(to.Chat, "ou_") {
		path = messages + "?receive_id_type=open_id"
	}
	var sent struct{ Data letter }
	err := b.api.Post(ctx, path, r, &sent)
	return sent.Data.ID, err
}

// Send posts plain text as rich text, which has no markup, and may pass where a card was refused. Progress must be a card, to be edited.
func (b *bot) Send(ctx context.Context, to channel.Address, m channel.Outgoing) (string, error) {
	if m.Text.Formatted() || m.Buttons != nil || m.Quiet {
		return b.post(ctx, to, "interactive", m.Key, card(to, m))
	}
	return b.post(ctx, to, "post", m.Key, fields{"zh_cn": fields{"content": [][]fields{{{"tag": "text", "text": dialect().Verbatim(m.Text.String())}}}}})
}

func (b *bot) Edit(ctx context.Context, to channel.Address, id string, text markup.Text) error {
	return b.api.Call(ctx, http.MethodPatch, message(id), fields{"content": encoded(card(to, channel.Outgoing{Text: text}))}, nil)
}

func (b *bot) Delete(ctx context.Context, _ channel.Address, id string) error {
	return b.api.Call(ctx, http.MethodDelete, message(id), nil, nil)
}

func (b *bot) SendSticker(ctx context.Context, to channel.Address, id string) error {
	_, err := b.post(ctx, to, "sticker", "", fields{"file_key": id})
	return err
}

// Upload sends a picture that Feishu refuses for its size or shape as a file.
func (b *bot) Upload(ctx context.Context, to channel.Address, f channel.File) error {
	send := func(kind, field string, form map[string]string) error {
		var got struct{ Data fields } // the key, as a message takes it
		err := b.api.Post(ctx, "/open-apis/im/v1/"+field+"s", remote.Form{Fields: form, Field: field, File: f}, &got)
		if err == nil {
			_, err = b.post(ctx, to, kind, f.Key, got.Data)
		}
		return err
	}
	if f.Voice {
		return send("audio", "file", map[string]string{"file_type": "opus", "file_name": "voice.opus", "duration": fmt.Sprint(f.Milliseconds())})
	} else if strings.HasPrefix(f.Type, "image/") && len(f.Data) <= 10e6 {
		err := send("image", "image", map[string]string{"image_type": "message"})
		if !channel.RefusalOf(err).Permanent {
			return err
		}
	}
	return send("file", "file", map[string]string{"file_type": "stream", "file_name": f.Name})
}
