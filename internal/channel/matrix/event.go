package matrix

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"chela/internal/channel"
)

type event struct {
	ID           string `json:"event_id"`
	Type, Sender string
	At           int64   `json:"origin_server_ts"`
	StateKey     *string `json:"state_key"`
	Content      content
	Unsigned     struct {
		Before content `json:"prev_content"`
	}
}

// UnmarshalJSON keeps what it can read. Anyone can send any content, which must not stop the rest.
func (e *event) UnmarshalJSON(data []byte) error {
	type lenient event
	_ = json.Unmarshal(data, (*lenient)(e))
	return nil
}

// member returns whose membership the event sets, if anyone's.
func (e event) member() string {
	if e.Type != "m.room.member" || e.StateKey == nil {
		return ""
	}
	return *e.StateKey
}

// content is that of any event.
type content struct {
	Kind     string           `json:"msgtype,omitempty"`
	Body     string           `json:"body,omitempty"`
	Format   string           `json:"format,omitempty"`
	HTML     string           `json:"formatted_body,omitempty"`
	Mentions *mentions        `json:"m.mentions,omitempty"`
	Relation relation         `json:"m.relates_to,omitzero"`
	New      *content         `json:"m.new_content,omitempty"`
	Buttons  []channel.Button `json:"chela.buttons,omitempty"`

	URL      string    `json:"url,omitempty"`
	Filename string    `json:"filename,omitempty"`
	Info     *info     `json:"info,omitempty"`
	Voice    *struct{} `json:"org.matrix.msc3245.voice,omitempty"`

	Membership string `json:"membership,omitempty"`
	Name       string `json:"displayname,omitempty"`
	Direct     bool   `json:"is_direct,omitempty"`
	JoinRule   string `json:"join_rule,omitempty"`
	Visibility string `json:"history_visibility,omitempty"`
}

type mentions struct {
	Users []string `json:"user_ids,omitempty"`
}

type info struct {
	Type string `json:"mimetype,omitempty"`
	Size int    `json:"size,omitempty"`
}

type relation struct {
	Type     string    `json:"rel_type,omitempty"`
	Event    string    `json:"event_id,omitempty"`
	Key      string    `json:"key,omitempty"`
	Fallback bool      `json:"is_falling_back,omitempty"`
	ReplyTo  reference `json:"m.in_reply_to,omitzero"`
}

type reference struct {
	Event string `json:"event_id"`
}

func (c content) thread() string {
	return map[string]string{"m.thread": c.Relation.Event}[c.Relation.Type]
}

// words leaves out the quotation with which some apps start a reply.
func (c content) words() string {
	if c.Relation.ReplyTo.Event != "" && (strings.HasPrefix(c.Body, "> <@") || strings.HasPrefix(c.Body, "> * <@")) {
		_, c.Body, _ = strings.Cut(c.Body, "\n\n")
	}
	return c.Body
}

// private starts the Chat of a room that one person alone can read. So the room has another address once it is a group.
const private = "private"

type room struct {
	group bool
	names map[string]string
}

// room counts all who were ever invited or in, so that a group stays one. That it is called direct proves nothing.
func (b *bot) room(ctx context.Context, chat string) (r room, err error) {
	var state []event
	err = b.api.Get(ctx, inRoom(chat, "state"), &state)
	r.names = map[string]string{}
	for _, e := range state {
		if e.member() != "" {
			r.names[e.member()] = e.Content.Name
		}
		r.group = r.group || len(r.names) > 2 || e.Type == "m.room.third_party_invite" || e.Type == "m.room.history_visibility" && e.Content.Visibility == "world_readable" ||
			e.Type == "m.room.join_rules" && e.Content.JoinRule != "invite" && e.Content.JoinRule != "knock"
	}
	return r, err
}

// find returns no event for one that the bot may not see.
func (l *listener) find(ctx context.Context, roomID, id string) (e event, err error) {
	if id != "" {
		if err = l.api.Get(ctx, inRoom(roomID, "event", id), &e); channel.RefusalOf(err).Permanent {
			err = nil
		}
	}
	return e, err
}

// read turns an event into what the agent is told, if it is meant for it. Notices are what bots write, and an edit starts no turn.
func (l *listener) read(ctx context.Context, roomID string, r room, e event) (in channel.Incoming, meant bool, err error) {
	c := e.Content
	in = channel.Incoming{Key: e.ID, Group: r.group, At: channel.Address{Chat: roomID, Thread: c.thread()}, From: channel.Sender{ID: e.Sender, Name: r.names[e.Sender]}}
	if !r.group {
		in.At.Chat = private + roomID
	}
	if e.Type == "m.reaction" {
		on, err := l.find(ctx, roomID, c.Relation.Event)
		in.At.Thread, in.Reaction = on.Content.thread(), c.Relation.Key
		for _, button := range on.Content.Buttons {
			if button.Label == c.Relation.Key && channel.AnswersApproval(button.Command) {
				in.Text, in.Reaction = button.Command, ""
			}
		}
		return in, on.Sender == l.me, err
	} else if c.Kind == "m.notice" || c.Relation.Type == "m.replace" {
		return in, false, nil
	}
	var to event
	if !c.Relation.Fallback {
		to, err = l.find(ctx, roomID, c.Relation.ReplyTo.Event)
		in.Answers("In reply to "+map[bool]string{true: "you", false: cmp.Or(r.names[to.Sender], to.Sender)}[to.Sender == l.me], to.Content.words(), to.Sender != l.me && to.Sender != e.Sender)
	}
	in.ID, in.Text = e.ID, c.words()
	named := slices.Contains(strings.FieldsFunc(in.Text, func(r rune) bool { return strings.ContainsRune(" \n,", r) }), l.me) || strings.HasPrefix(in.Text, l.me+": ")
	if c.Mentions != nil {
		named = named || slices.Contains(c.Mentions.Users, l.me)
	} else {
		named = named || strings.Contains(strings.NewReplacer("%40", "@", "%3A", ":").Replace(c.HTML), "/#/"+l.me+`"`)
	}
	for _, name := range []string{l.me, r.names[l.me], "@" + r.names[l.me]} {
		if rest, ok := strings.CutPrefix(in.Text, name); ok && named && len(name) > 1 && strings.IndexAny(rest, ":, ") == 0 {
			in.Text = cmp.Or(strings.TrimSpace(rest[1:]), name)
		}
	}
	meant = !r.group || named || to.Sender == l.me || channel.AnswersApproval(in.Text)
	switch name := cmp.Or(c.Filename, c.Body); {
	case e.Type == "m.sticker":
		in.Text = channel.Sticker(c.Body, map[bool]string{true: c.URL}[download(c.URL) != "" && len(c.URL) < 200 && !strings.ContainsAny(c.URL, " \n")])
	case download(c.URL) != "":
		if name == c.Body { // or else the body is a caption
			in.Text = ""
		}
		if c.Voice != nil {
			name = "voice.ogg"
		}
		in.Add(cmp.Or(cmp.Or(c.Info, &info{}).Type, strings.TrimPrefix(c.Kind, "m.")+"/"), channel.Attachment{Name: name, Voice: c.Voice != nil, Fetch: l.api.Fetch(download(c.URL))})
	}
	return in, meant, err
}
