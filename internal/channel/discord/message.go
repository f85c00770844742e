package discord

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"

	"chela/internal/channel"
	"chela/internal/channel/remote"
)

type user struct {
	ID       string `json:"id"`
	Username string `json:"username"`
	Name     string `json:"global_name,omitempty"`
	Bot      bool   `json:"bot"`
}

func (u user) name() string { return cmp.Or(u.Name, u.Username) }

// message is one, a reaction or a press on a button.
type message struct {
	ID, Content string
	Type, Flags int
	Chat        string `json:"channel_id"`
	Server      string `json:"guild_id"`
	Author      user
	Member      struct {
		Nick string
		User user
	}
	Mentions    []user
	Roles       []string `json:"mention_roles"`
	Attachments []struct {
		Filename, URL string
		Type          string `json:"content_type"`
	}
	Stickers  []struct{ ID, Name string } `json:"sticker_items"`
	Poll      *struct{}
	ReplyTo   *message                    `json:"referenced_message"`
	Forwarded []struct{ Message message } `json:"message_snapshots"`

	UserID   string `json:"user_id"`
	On       string `json:"message_id"`
	OnAuthor string `json:"message_author_id"`
	Emoji    struct{ Name string }

	User  user
	Token string
	Data  struct {
		Command string `json:"custom_id"`
	}
}

// hear stores a message if it is meant for the agent.
func (l *listener) hear(ctx context.Context, m message) (meant bool, err error) {
	const ordinary, reply = 0, 19
	if m.Author.Bot || m.Type != ordinary && m.Type != reply {
		return false, nil
	}
	me := l.session.User.ID
	role, err := l.role(ctx, m)
	if err != nil {
		return false, err
	}
	names := []string{"<@" + me + ">", "", "<@!" + me + ">", "", "<@&" + role + ">", ""}
	named := strings.NewReplacer(names...).Replace(m.Content) != m.Content
	answers := m.ReplyTo != nil && m.ReplyTo.Author.ID == me
	if m.Server != "" && !named && !answers && !channel.AnswersApproval(m.Content) {
		return false, nil
	}
	for _, u := range m.Mentions {
		names = append(names, "<@"+u.ID+">", "@"+u.name(), "<@!"+u.ID+">", "@"+u.name())
	}
	in := channel.Incoming{ID: m.ID, Text: strings.TrimSpace(strings.NewReplacer(names...).Replace(m.Content))}
	if named && in.Text == "" {
		in.Text = "@" + l.session.User.name()
	}
	if to := m.ReplyTo; to != nil {
		in.Answers("In reply to "+map[bool]string{true: "you", false: to.Author.name()}[answers], to.Content, !answers && to.Author.ID != m.Author.ID)
	}
	for _, f := range m.Forwarded {
		in.Text, in.Untrusted = channel.Join("\n\n", in.Text, channel.Quote("Forwarded", f.Message.Content)), "a forwarded message"
		m.Attachments = append(m.Attachments, f.Message.Attachments...)
	}
	for _, a := range m.Attachments { // their addresses are signed
		in.Add(a.Type, channel.Attachment{Name: a.Filename, Voice: m.Flags&voice != 0, Fetch: l.api.Open().Fetch(a.URL)})
	}
	for _, s := range m.Stickers {
		in.Text = channel.Join("\n\n", in.Text, channel.Sticker(s.Name, s.ID))
	}
	if m.Poll != nil {
		in.Unopened = []string{"a poll"}
	}
	return true, l.pass(ctx, m.Author, m, m.ID, in)
}

// role returns the one that Discord made for the bot, if a message names any. It has the bot's name, so people often pick it instead.
func (l *listener) role(ctx context.Context, m message) (string, error) {
	if _, known := l.roles[m.Server]; !known && len(m.Roles) > 0 {
		var roles []struct {
			ID   string
			Tags struct {
				Bot string `json:"bot_id"`
			}
		}
		if err := l.api.Get(ctx, "/guilds/"+m.Server+"/roles", &roles); err != nil && !channel.RefusalOf(err).Permanent {
			return "", err
		}
		l.roles[m.Server] = ""
		for _, r := range roles {
			if r.Tags.Bot == l.session.User.ID {
				l.roles[m.Server] = r.ID
			}
		}
	}
	return l.roles[m.Server], nil
}

func (l *listener) pass(ctx context.Context, who user, m message, key string, in channel.Incoming) error {
	in.Key, in.At.Chat, in.Group = key, m.Chat, m.Server != ""
	in.From = channel.Sender{ID: who.ID, Name: cmp.Or(m.Member.Nick, who.name()), Handle: who.Username}
	return l.Inbox.Receive(ctx, []channel.Incoming{in})
}

func (l *listener) reacted(ctx context.Context, m message) (meant bool, err error) {
	if me := l.session.User.ID; m.OnAuthor != me || m.UserID == me || m.Member.User.Bot {
		return false, nil
	}
	return true, l.pass(ctx, cmp.Or(m.Member.User, user{ID: m.UserID}), m, m.On+":"+m.UserID+":"+m.Emoji.Name, channel.Incoming{Reaction: m.Emoji.Name})
}

func (l *listener) pressed(ctx context.Context, m message) error {
	if !channel.AnswersApproval(m.Data.Command) {
		return nil
	}
	err := l.pass(ctx, cmp.Or(m.Member.User, m.User), m, m.ID, channel.Incoming{Text: m.Data.Command})
	if err == nil { // type 6 changes nothing, and keeps Discord from showing a failure
		_ = l.api.Post(ctx, "/interactions/"+m.ID+"/"+m.Token+"/callback", map[string]int{"type": 6}, nil)
	}
	return err
}

func (l *listener) history(ctx context.Context, mark remote.Mark) (string, error) {
	for last := mark.After; ; {
		var page []message
		if err := l.call(ctx, http.MethodGet, mark.Chat, "/messages", "?limit=100&after="+last, nil, &page); err != nil {
			return last, err
		}
		slices.SortFunc(page, func(a, b message) int { return remote.CompareIDs(a.ID, b.ID) })
		for _, m := range page {
			m.Server = mark.Server
			if _, err := l.hear(ctx, m); err != nil {
				return last, err
			}
			last = m.ID
		}
		if len(page) < 100 {
			return last, nil
		}
	}
}
