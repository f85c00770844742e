package dingtalk

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strings"
	"sync"
	"time"

	"chela/internal/channel"
	"chela/internal/channel/markup"
	"chela/internal/channel/remote"
	"chela/internal/textfile"
)

var appLink = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)(dtmd|dingtalk)(://)`) })

// defuse spoils links into the app, with which a tap would send a command in the reader's name.
func defuse(text string) string { return appLink().ReplaceAllString(text, "$1\u200b$2") }

func render(text markup.Text) string {
	d := markup.CommonMark()
	d.LineEnd = "  \n"
	return defuse(d.Render(text))
}

// Limits keeps under 5,000 characters and 15,000 bytes of JSON, and under the twenty messages a minute after which a robot is barred for ten.
func (*bot) Limits(channel.Address) channel.Limits {
	return channel.Limits{Burst: 4, Pace: 4 * time.Second, Strict: true, FileSize: 20e6, Limits: markup.Limits{Length: 13_500, Render: render, Width: func(r rune) int {
		if r < ' ' && r != '\n' || strings.ContainsRune("<>&\u2028\u2029", r) || r > 0xffff {
			return 6
		}
		return 3
	}}}
}

// session is how to answer in a chat for a while after someone wrote there.
type session struct {
	Webhook string `json:"sessionWebhook"`
	Until   int64  `json:"sessionWebhookExpiredTime"`
}

// Send makes buttons of links that have the reader's app send the command, which needs no card template.
func (b *bot) Send(ctx context.Context, to channel.Address, m channel.Outgoing) (string, error) {
	plain := defuse(m.Text.String())
	kind, key, content := "text", "sampleText", fields{"content": plain}
	if m.Text.Formatted() || m.Buttons != nil {
		kind, key, content = "markdown", "sampleMarkdown", fields{"title": fmt.Sprintf("%.30s", textfile.OneLine(plain)), "text": render(m.Text)}
	}
	hooked := content
	if n := len(m.Buttons); n >= 2 && n <= 5 {
		var buttons []fields
		for i, button := range m.Buttons {
			link := "dtmd://dingtalkclient/sendMessage?content=" + url.PathEscape(button.Command)
			content[fmt.Sprint("actionTitle", i+1)], content[fmt.Sprint("actionURL", i+1)] = button.Label, link
			buttons = append(buttons, fields{"title": button.Label, "actionURL": link})
		}
		kind, key, hooked = "actionCard", fmt.Sprint("sampleActionCard", n), fields{"title": content["title"], "text": content["text"], "btns": buttons}
	}
	var s session
	kept, err := b.notes.Get(ctx, "session/"+to.Chat)
	if err != nil {
		return "", err
	} else if json.Unmarshal([]byte(kept), &s) == nil && time.Now().UnixMilli() < s.Until {
		err := b.open.Post(ctx, s.Webhook, fields{"msgtype": kind, kind: hooked}, nil)
		if !channel.RefusalOf(err).Permanent { // else the session may have ended early
			return "", err
		}
	}
	if strings.HasPrefix(to.Chat, "$") {
		return "", &channel.Refusal{Closed: true, Reason: "DingTalk lets a robot only answer someone who is not on its company's staff; this goes when they write again"}
	}
	return "", b.push(ctx, to, key, content)
}

// push needs no session, and counts against the company's quota.
func (b *bot) push(ctx context.Context, to channel.Address, key string, content fields) error {
	param, _ := json.Marshal(content) // it is all strings
	r, route := fields{"robotCode": b.app, "msgKey": key, "msgParam": string(param)}, "/v1.0/robot/groupMessages/send"
	if id, ok := strings.CutPrefix(to.Chat, group); ok {
		r["openConversationId"] = id
	} else {
		r["userIds"], route = []string{id}, "/v1.0/robot/oToMessages/batchSend"
	}
	var sent struct{ InvalidStaffIDList, FilteredStaffIDList, FlowControlledStaffIDList []string }
	err := b.api.Post(ctx, route, r, &sent)
	if len(sent.FlowControlledStaffIDList) > 0 {
		return &channel.Refusal{Reason: "DingTalk takes no more messages for this person just now"}
	} else if len(sent.InvalidStaffIDList)+len(sent.FilteredStaffIDList) > 0 {
		return &channel.Refusal{Reason: "DingTalk does not let the robot write to this person, who may have left the company", Permanent: true}
	}
	return err
}

func (b *bot) Upload(ctx context.Context, to channel.Address, f channel.File) error {
	kind := "file"
	if f.Voice && len(f.Data) <= 2e6 {
		kind = "voice"
	} else if f.Type == "image/png" || f.Type == "image/jpeg" || f.Type == "image/gif" {
		kind = "image"
	}
	var got struct {
		ID string `json:"media_id"`
	}
	if err := b.old.Post(ctx, "/media/upload?type="+kind, remote.Form{Field: "media", File: f}, &got); err != nil {
		return err
	}
	switch kind {
	case "voice":
		return b.push(ctx, to, "sampleAudio", fields{"mediaId": got.ID, "duration": fmt.Sprint(f.Milliseconds())})
	case "image":
		return b.push(ctx, to, "sampleImageMsg", fields{"photoURL": got.ID})
	}
	return b.push(ctx, to, "sampleFile", fields{"mediaId": got.ID, "fileName": f.Name, "fileType": cmp.Or(strings.TrimPrefix(path.Ext(f.Name), "."), "file")})
}
