package wecom

import (
	"context"
	"crypto/md5"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"chela/internal/channel"
	"chela/internal/channel/markup"
)

const (
	replyTime = 24 * time.Hour
	chunkSize = 512 << 10
)

// render also spoils mentions, which WeCom finds in code too.
func render(text markup.Text) string {
	d := markup.CommonMark()
	d.LineEnd, d.Escape = "  \n", markup.AsCode // WeCom promises no escapes
	return strings.ReplaceAll(d.Render(text), "<@", "<\u200b@")
}

// Limits keeps to 20,480 bytes, and to thirty messages a minute and a thousand an hour in a chat.
func (*bot) Limits(channel.Address) channel.Limits {
	return channel.Limits{Limits: markup.Limits{Length: 20_480, Width: utf8.RuneLen, Render: render}, Burst: 5, Pace: 4 * time.Second, Strict: true, FileSize: 20 << 20}
}

// latest returns the request ID of a chat's last message, while that may be replied to.
func (b *bot) latest(ctx context.Context, to channel.Address) (id string, err error) {
	kept, err := b.notes.Get(ctx, "reply/"+to.Chat)
	var at int64
	if _, _ = fmt.Sscan(kept, &at, &id); time.Since(time.Unix(at, 0)) > replyTime {
		return "", err
	}
	return id, err
}

func (b *bot) reply(ctx context.Context, id, kind string, content fields) error {
	b.replying.Lock()
	defer b.replying.Unlock()
	return b.line.Load().call(ctx, "aibot_respond_msg", id, fields{"msgtype": kind, kind: content}, nil)
}

// post pushes a message. Some chats take only replies, and none takes a push before someone has written there.
func (b *bot) post(ctx context.Context, to channel.Address, kind string, content fields) error {
	chat, isGroup := strings.CutPrefix(to.Chat, group)
	err := b.line.Load().call(ctx, "aibot_send_msg", "", fields{"chatid": chat, "chat_type": map[bool]int{false: 1, true: 2}[isGroup], "msgtype": kind, kind: content}, nil)
	if !channel.RefusalOf(err).Permanent {
		return err
	}
	id, unread := b.latest(ctx, to)
	if unread != nil {
		return unread
	} else if id == "" {
		return &channel.Refusal{Reason: err.Error() + "; this is tried again when someone writes in the chat", Closed: true}
	}
	return b.reply(ctx, id, kind, content)
}

// Send shows progress as a stream, the one kind of message that can change. Buttons follow on a card, which holds too little for the text.
func (b *bot) Send(ctx context.Context, to channel.Address, m channel.Outgoing) (string, error) {
	if m.Quiet {
		id, err := b.latest(ctx, to)
		if id == "" {
			return "", errors.Join(errors.New("there is no message to reply to"), err)
		}
		id += " " + m.Key
		return id, b.stream(ctx, id, render(m.Text), false)
	}
	err := b.post(ctx, to, "markdown", fields{"content": render(m.Text)})
	if err == nil && m.Buttons != nil {
		var buttons []fields
		for _, button := range m.Buttons {
			buttons = append(buttons, fields{"text": button.Label, "key": button.Command})
		}
		_ = b.post(ctx, to, "template_card", fields{"card_type": "button_interaction", "task_id": rand.Text(), "button_list": buttons, // the text says what to type
			"main_title": fields{"title": "Your answer", "desc": m.Buttons[0].Command}})
	}
	return "", err
}

func (b *bot) stream(ctx context.Context, id, text string, finish bool) error {
	request, stream, _ := strings.Cut(id, " ")
	return b.reply(ctx, request, "stream", fields{"id": stream, "content": text, "finish": finish})
}

func (b *bot) Edit(ctx context.Context, _ channel.Address, id string, text markup.Text) error {
	return b.stream(ctx, id, render(text), false)
}

// Delete leaves a mark, since nothing can be taken back.
func (b *bot) Delete(ctx context.Context, _ channel.Address, id string) error {
	return b.stream(ctx, id, "✓", true)
}

// Upload sends speech as a file, since a voice note must be AMR.
func (b *bot) Upload(ctx context.Context, to channel.Address, f channel.File) error {
	kind, l, chunks := "file", b.line.Load(), slices.Collect(slices.Chunk(f.Data, chunkSize))
	if (f.Type == "image/png" || f.Type == "image/jpeg" || f.Type == "image/gif") && len(f.Data) <= 10<<20 {
		kind = "image"
	}
	var got struct {
		Upload string `json:"upload_id"`
		Media  string `json:"media_id"`
	}
	err := l.call(ctx, "aibot_upload_media_init", "", fields{"type": kind, "filename": f.Name, "total_size": len(f.Data), "total_chunks": len(chunks), "md5": fmt.Sprintf("%x", md5.Sum(f.Data))}, &got)
	for i := 0; i < len(chunks) && err == nil; i++ {
		err = l.call(ctx, "aibot_upload_media_chunk", "", fields{"upload_id": got.Upload, "chunk_index": i, "base64_data": chunks[i]}, nil)
	}
	if err == nil {
		err = l.call(ctx, "aibot_upload_media_finish", "", fields{"upload_id": got.Upload}, &got)
	}
	if err != nil {
		return err
	}
	return b.post(ctx, to, kind, fields{"media_id": got.Media})
}
