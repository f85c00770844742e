package slack

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"time"

	"chela/internal/channel"
	"chela/internal/channel/remote"
)

// listener is one run of a bot.
type listener struct {
	*bot
	remote.Backlog
	me    identity
	names map[string]string
}

type envelope struct {
	ID           string `json:"envelope_id"`
	Type, Reason string
	Payload      json.RawMessage
}

func (b *bot) Run(ctx context.Context, inbox channel.Inbox) {
	l := &listener{bot: b}
	l.Backlog = remote.Backlog{Notes: b.notes, Inbox: inbox, Read: l.history}
	if remote.Insist(ctx, inbox, func() error { return l.Load(ctx) }) {
		channel.Stay(ctx, inbox, l.connect)
	}
}

func (l *listener) connect(ctx context.Context) error {
	me, address, err := l.open(ctx)
	if err != nil {
		return err
	}
	l.me, l.names = me, map[string]string{}
	socket, err := l.app.Dial(ctx, address, nil)
	if err != nil {
		return err
	}
	return l.Serve(ctx, func(queue func(func() error)) error {
		live, hangUp := context.WithCancel(ctx)
		defer hangUp()
		defer socket.CloseNow() //nolint:errcheck // it may be closed already
		go socket.Beat(live, 30*time.Second, socket.Ping)
		for silence := remote.Patience; ; silence = 0 {
			data, err := socket.Next(live, silence)
			if err != nil {
				return err
			}
			var e envelope
			switch _ = json.Unmarshal(data, &e); { // what is not an envelope has no ID
			case e.Type == "hello":
				l.Inbox.Report(nil)
				queue(l.Missed)
			case e.Reason == "link_disabled":
				return errors.New("Socket Mode is turned off: turn it on in the app's settings")
			case e.Type == "disconnect" && e.Reason != "warning": // Slack renews connections every few hours
				return nil
			case e.ID != "":
				queue(func() error {
					err := l.take(ctx, e.Payload)
					if err == nil {
						_ = socket.Send(ctx, map[string]string{"envelope_id": e.ID}) // or else it comes again
					}
					return err
				})
			}
		}
	})
}

func (l *listener) take(ctx context.Context, payload []byte) error {
	var p struct {
		Event         message
		User, Channel struct{ ID string }
		Message       message
		Actions       []struct {
			Value string
			TS    string `json:"action_ts"`
		}
	}
	if err := json.Unmarshal(payload, &p); err != nil {
		slog.Warn("part of an event cannot be read", "channel", "slack", "error", err)
	}
	m := p.Event
	switch {
	case len(p.Actions) > 0 && channel.AnswersApproval(p.Actions[0].Value):
		p.Message.Channel = p.Channel.ID
		return l.pass(ctx, p.User.ID, p.Message, "press"+p.Actions[0].TS, channel.Incoming{Text: p.Actions[0].Value})
	case m.Type == "reaction_added" && m.ItemUser == l.me.ID && m.User != l.me.ID:
		on := l.find(ctx, m.Item.Channel, m.Item.TS)
		return l.pass(ctx, m.User, on, "reaction"+m.EventTS, channel.Incoming{Reaction: emojiOf(m.Reaction)})
	case m.Type == "message" && m.Channel != "":
		return l.Pass(ctx, remote.Mark{Chat: m.Channel, After: m.TS, Threads: slices.DeleteFunc([]string{m.at().Thread}, func(t string) bool { return t == "" })},
			func() (bool, error) { return l.hear(ctx, m) })
	}
	return nil
}

type page struct {
	Messages []message
	More     struct {
		Cursor string `json:"next_cursor"`
	} `json:"response_metadata"`
}

// find returns a message, or only its place if Slack does not show it.
func (l *listener) find(ctx context.Context, chat, ts string) (m message) {
	var p page
	if l.api.Post(ctx, "conversations.replies", url.Values{"channel": {chat}, "ts": {ts}, "limit": {"1"}}, &p) == nil && len(p.Messages) > 0 {
		m = p.Messages[0]
	}
	m.Channel = chat
	return m
}

// history also reads a hundred messages from before the mark, where threads may have grown: a chat's history leaves out their replies.
func (l *listener) history(ctx context.Context, mark remote.Mark) (last string, err error) {
	missed, threads := map[string]message{}, map[string]bool{}
	for _, thread := range mark.Threads {
		threads[thread] = true
	}
	read := func(method string, form url.Values) error {
		for old := 0; ; {
			var p page
			if err := l.api.Post(ctx, method, form, &p); err != nil {
				return err
			}
			for _, m := range p.Messages {
				if m.Channel = mark.Chat; remote.CompareIDs(m.TS, mark.After) > 0 {
					missed[m.TS] = m
				} else {
					old++
				}
				if m.LatestReply != "" && !form.Has("ts") {
					threads[m.TS] = remote.CompareIDs(m.LatestReply, mark.After) > 0
				}
			}
			if form.Set("cursor", p.More.Cursor); p.More.Cursor == "" || old >= 100 {
				return nil
			}
		}
	}
	if err := read("conversations.history", url.Values{"channel": {mark.Chat}, "limit": {"200"}}); err != nil {
		return "", err
	}
	for thread, grown := range threads {
		if !grown {
			continue
		} else if err := read("conversations.replies", url.Values{"channel": {mark.Chat}, "ts": {thread}, "oldest": {mark.After}, "limit": {"200"}}); err != nil && !channel.RefusalOf(err).Permanent {
			return "", err
		}
	}
	for _, ts := range slices.SortedFunc(maps.Keys(missed), remote.CompareIDs) {
		if _, err := l.hear(ctx, missed[ts]); err != nil {
			return last, err
		}
		last = ts
	}
	return last, nil
}
