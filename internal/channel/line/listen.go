package line

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"
	"unicode/utf16"

	"chela/internal/channel"
)

// sendable lists the packages of stickers that LINE lets bots send.
const sendable = "446 789 1070 6136 6325 6359 6362 6370 6632 8515 8522 8525 11537 11538 11539"

type event struct {
	Type, Mode, WebhookEventID, ReplyToken string

	Source   struct{ Type, UserID, GroupID, RoomID string }
	Postback struct{ Data string }
	Message  struct {
		Type, ID, Text, QuotedMessageID, FileName, PackageID, StickerID, Title, Address string

		Keywords            []string
		Latitude, Longitude float64
		ContentProvider     struct{ Type string }
		Mention             struct {
			Mentionees []struct {
				Index, Length int
				IsSelf        bool
			}
		}
	}
}

func (b *bot) Listen(w http.ResponseWriter, r *http.Request, inbox channel.Inbox) {
	if r.Method != http.MethodPost {
		b.shelf.serve(w, r)
		return
	}
	var call struct{ Events []event }
	signature, _ := base64.StdEncoding.DecodeString(r.Header.Get("X-Line-Signature")) // a bad one matches nothing
	b.hook.Serve(w, r, inbox, signature, &call, func(ctx context.Context) (messages []channel.Incoming, _ error) {
		for _, e := range call.Events {
			if m, meant := b.read(e); meant {
				m.From.Name = b.name(ctx, e)
				b.change(m.At.Chat, func(c *chat) { c.token = cmp.Or(e.ReplyToken, c.token) })
				messages = append(messages, m)
			}
		}
		return messages, nil
	})
}

func (b *bot) read(e event) (m channel.Incoming, meant bool) {
	in, from := e.Message, e.Source
	m = channel.Incoming{Key: e.WebhookEventID, From: channel.Sender{ID: from.UserID}, At: channel.Address{Chat: cmp.Or(from.GroupID, from.RoomID, from.UserID)}, Group: from.Type != "user"}
	if e.Type != "message" && e.Type != "postback" || e.Mode == "standby" || from.UserID == "" {
		return m, false
	}
	text, replies := utf16.Encode([]rune(in.Text)), b.ours.Get(in.QuotedMessageID)
	for _, at := range slices.Backward(in.Mention.Mentionees) {
		if at.IsSelf && at.Index >= 0 && at.Length >= 0 && at.Index+at.Length <= len(text) {
			text, meant = slices.Delete(text, at.Index, at.Index+at.Length), true
		}
	}
	m.Text = cmp.Or(e.Postback.Data, strings.TrimSpace(string(utf16.Decode(text))))
	m.Answers(map[bool]string{true: "In reply to you", false: "In reply to"}[replies], b.texts.Get(in.QuotedMessageID), m.Group && !replies)
	if in.Text != "" {
		b.texts.Set(in.ID, fmt.Sprintf("%.500s", in.Text))
	}
	fetch := b.api.Fetch(b.dataURL + "/v2/bot/message/" + url.PathEscape(in.ID) + "/content")
	switch {
	case in.Type == "text", in.Type == "":
	case in.ContentProvider.Type == "external":
		m.Unopened = []string{"an external " + in.Type}
	case in.Type == "image":
		m.Images = append(m.Images, fetch)
	case in.Type == "audio", in.Type == "file":
		m.Files = []channel.Attachment{{Name: cmp.Or(in.FileName, "voice.m4a"), Voice: in.Type == "audio", Fetch: fetch}}
	case in.Type == "sticker":
		id := map[bool]string{true: in.PackageID + "/" + in.StickerID}[slices.Contains(strings.Fields(sendable), in.PackageID)]
		m.Text = channel.Sticker(channel.Join(", ", append([]string{in.Text}, in.Keywords...)...), id)
	case in.Type == "location":
		m.Text = fmt.Sprintf("[A location: %s]", channel.Join(", ", in.Title, in.Address, fmt.Sprintf("%f, %f", in.Latitude, in.Longitude)))
	default:
		m.Unopened = []string{"a " + in.Type}
	}
	return m, meant || replies || !m.Group || channel.AnswersApproval(m.Text)
}

// name is empty if LINE is slow to tell, since it waits only two seconds for a webhook.
func (b *bot) name(ctx context.Context, e event) string {
	from, path := e.Source, "/profile/"
	if from.Type != "user" {
		path = "/" + from.Type + "/" + cmp.Or(from.GroupID, from.RoomID) + "/member/"
	}
	profile := struct{ DisplayName string }{b.names.Get(from.UserID)}
	ctx, cancel := context.WithTimeout(ctx, 1500*time.Millisecond)
	defer cancel()
	if profile.DisplayName == "" && b.api.Get(ctx, path+from.UserID, &profile) == nil {
		b.names.Set(from.UserID, profile.DisplayName)
	}
	return profile.DisplayName
}
