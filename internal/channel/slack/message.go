package slack

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"chela/internal/channel"
)

// message is one, or a reaction to one.
type message struct {
	Type, Subtype, Channel, User, Text, TS string

	Thread      string `json:"thread_ts"`
	Parent      string `json:"parent_user_id"`
	LatestReply string `json:"latest_reply"`
	Bot         string `json:"bot_id"`
	Files       []file
	Attachments []struct {
		Shared bool   `json:"is_share"`
		Author string `json:"author_name"`
		Text   string
	}

	Reaction string
	Item     struct{ Channel, TS string }
	ItemUser string `json:"item_user"`
	EventTS  string `json:"event_ts"`
}

type file struct {
	Name, Mimetype, Subtype string
	URL                     string `json:"url_private"`
}

// at does not count a thread's first message as in it.
func (m message) at() channel.Address {
	if m.Thread == m.TS {
		m.Thread = ""
	}
	return channel.Address{Chat: m.Channel, Thread: m.Thread}
}

func (m message) group() bool { return !strings.HasPrefix(m.Channel, "D") }

// hear stores a message if it is meant for the agent.
func (l *listener) hear(ctx context.Context, m message) (meant bool, err error) {
	if m.Bot != "" || slices.Contains([]string{"", l.me.ID, "USLACKBOT"}, m.User) || !slices.Contains([]string{"", "file_share", "thread_broadcast", "me_message"}, m.Subtype) {
		return false, nil
	}
	joined := m.Parent == l.me.ID
	if m.at().Thread != "" && !joined {
		note, err := l.notes.Get(ctx, spoken(m.at()))
		if joined = note != ""; err != nil {
			return false, err
		}
	}
	named := strings.Contains(m.Text, "<@"+l.me.ID+">") || strings.Contains(m.Text, "<@"+l.me.ID+"|")
	if m.group() && !named && (!joined || strings.HasPrefix(m.Text, "<@")) && !channel.AnswersApproval(strings.Trim(m.Text, "` ")) {
		return false, nil
	}
	in := channel.Incoming{ID: m.TS, Text: cmp.Or(l.words(ctx, m.Text), strings.Repeat("@"+l.me.Name, min(len(m.Text), 1)))}
	if bare := strings.Trim(in.Text, "` "); channel.AnswersApproval(bare) { // a command that is copied keeps its style
		in.Text = bare
	}
	if m.at().Thread != "" && !joined {
		first := l.find(ctx, m.Channel, m.Thread)
		in.Answers("The thread began with", l.words(ctx, first.Text), first.User != m.User)
	}
	for _, a := range m.Attachments {
		if a.Shared {
			in.Text, in.Untrusted = channel.Join("\n\n", in.Text, channel.Quote("Forwarded from "+cmp.Or(a.Author, "elsewhere"), l.words(ctx, a.Text))), "a forwarded message"
		}
	}
	for _, f := range m.Files {
		voice := f.Subtype == "slack_audio"
		if voice {
			f.Name = "voice" + path.Ext(f.Name)
		}
		if l.api.Owns(f.URL, "slack.com") {
			in.Add(f.Mimetype, channel.Attachment{Name: f.Name, Voice: voice, Fetch: l.fetch(f)})
		} else {
			in.Unopened = append(in.Unopened, fmt.Sprintf("the file %q, which Slack does not hold for the bot", f.Name))
		}
	}
	return true, l.pass(ctx, m.User, m, m.TS, in)
}

// pass completes and stores what a person did in the place where m is. key tells it from all else in that chat.
func (l *listener) pass(ctx context.Context, user string, m message, key string, in channel.Incoming) error {
	in.Key, in.At, in.Group, in.From = m.Channel+":"+key, m.at(), m.group(), channel.Sender{ID: user, Realm: l.me.Team, Name: l.name(ctx, user)}
	return l.Inbox.Receive(ctx, []channel.Incoming{in})
}

// fetch knows the page for signing in, which Slack sends with status 200 to a bot that may not read files.
func (b *bot) fetch(f file) func(context.Context) ([]byte, error) {
	return func(ctx context.Context) ([]byte, error) {
		data, err := b.api.Fetch(f.URL)(ctx)
		if bytes.HasPrefix(data, []byte("<!DOCTYPE html")) && !strings.Contains(f.Mimetype+f.Name, "htm") {
			return nil, &channel.Refusal{Reason: "the Slack app lacks the scope files:read", Permanent: true}
		}
		return data, err
	}
}

// name is a courtesy: the ID does where Slack does not tell.
func (l *listener) name(ctx context.Context, user string) string {
	var info struct {
		User struct {
			Profile struct {
				Shown string `json:"display_name"`
				Real  string `json:"real_name"`
			}
		}
	}
	if l.names[user] == "" && l.api.Post(ctx, "users.info", url.Values{"user": {user}}, &info) == nil {
		l.names[user] = cmp.Or(info.User.Profile.Shown, info.User.Profile.Real, user)
	}
	return cmp.Or(l.names[user], user)
}

var bracketed = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`<[^<>]+>`) })

// words returns what was typed, without the bot's name and with hidden links spelled out.
func (l *listener) words(ctx context.Context, text string) string {
	text = bracketed().ReplaceAllStringFunc(text, func(s string) string {
		target, label, _ := strings.Cut(s[1:len(s)-1], "|")
		_, bare, _ := strings.Cut(target, ":")
		switch {
		case target == "@"+l.me.ID:
			return ""
		case strings.HasPrefix(target, "@"):
			return "@" + l.name(ctx, target[1:])
		case strings.HasPrefix(target, "#"):
			return "#" + cmp.Or(label, target[1:])
		case strings.HasPrefix(target, "!"):
			return cmp.Or(label, "@"+target[1:])
		case label == "" || label == target || label == strings.TrimPrefix(bare, "//"): // Slack makes a link of main.py
			return cmp.Or(label, target)
		}
		return label + " (" + target + ")"
	})
	return strings.TrimSpace(strings.NewReplacer("&lt;", "<", "&gt;", ">", "&amp;", "&").Replace(text))
}
