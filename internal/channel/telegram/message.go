package telegram

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf16"

	"chela/internal/channel"
)

type user struct {
	ID        int64  `json:"id"`
	IsBot     bool   `json:"is_bot"`
	FirstName string `json:"first_name"`
	LastName  string `json:"last_name"`
	Username  string `json:"username"`
}

func (u user) name() string { return strings.TrimSpace(u.FirstName + " " + u.LastName) }

type chat struct {
	ID    int64  `json:"id"`
	Type  string `json:"type"`
	Title string `json:"title"`
}

// entity marks a stretch of text, in UTF-16 units.
type entity struct {
	Type   string `json:"type"`
	Offset int    `json:"offset"`
	Length int    `json:"length"`
	URL    string `json:"url"`
	User   user   `json:"user"`
}

type message struct {
	update int64

	ID         int64  `json:"message_id"`
	From       user   `json:"from"`
	SenderChat *chat  `json:"sender_chat"`
	Chat       chat   `json:"chat"`
	Thread     int64  `json:"message_thread_id"`
	InTopic    bool   `json:"is_topic_message"`
	Album      string `json:"media_group_id"`

	Text            string   `json:"text"`
	Entities        []entity `json:"entities"`
	Caption         string   `json:"caption"`
	CaptionEntities []entity `json:"caption_entities"`
	media

	ReplyTo *message `json:"reply_to_message"`
	Quote   struct {
		Text string `json:"text"`
	} `json:"quote"`
	Forwarded *struct {
		User user   `json:"sender_user"`
		Name string `json:"sender_user_name"`
		Chat chat   `json:"chat"`
	} `json:"forward_origin"`

	TopicCreated *struct{} `json:"forum_topic_created"`
	MigrateTo    int64     `json:"migrate_to_chat_id"`
	MigrateFrom  int64     `json:"migrate_from_chat_id"`
}

func (m *message) group() bool   { return m.Chat.Type != "private" }
func (m *message) album() string { return strconv.FormatInt(m.Chat.ID, 10) + ":" + m.Album }

// migration returns two different IDs if the message says that a group became a supergroup.
func (m *message) migration() (from, to int64) {
	return cmp.Or(m.MigrateFrom, m.Chat.ID), cmp.Or(m.MigrateTo, m.Chat.ID)
}

// read turns a message, or the pieces of an album, into what the agent is told, if it is meant for it.
func (p *poller) read(pieces []*message) (in channel.Incoming, ok bool) {
	m := pieces[0]
	// Anyone can stand behind a sender_chat, and two bots would talk for ever.
	if m.From.ID == 0 || m.From.IsBot || m.SenderChat != nil {
		return in, false
	}
	if m.ReplyTo != nil && m.ReplyTo.TopicCreated != nil { // every message in a topic "replies" to its start
		m.ReplyTo = nil
	}
	meant := !m.group() || m.ReplyTo != nil && m.ReplyTo.From.ID == p.id
	var texts []string
	for _, piece := range pieces {
		text, addressee := p.words(piece)
		if addressee == anotherBot {
			return in, false
		}
		meant, texts = meant || addressee == thisBot || m.Forwarded == nil && channel.AnswersApproval(text), append(texts, text)
		if id := piece.image(); id != "" {
			in.Images = append(in.Images, p.fetch(id))
		} else if f, voice := piece.attachment(); f != nil {
			in.Files = append(in.Files, channel.Attachment{Name: f.Name, Voice: voice && m.Forwarded == nil, Fetch: p.fetch(f.ID)})
		} else if s := piece.Sticker; s != nil {
			texts = append(texts, channel.Sticker(s.Emoji, s.ID))
		} else {
			in.Unopened = append(in.Unopened, piece.describe())
		}
	}
	if in.Text = channel.Join("\n\n", texts...); m.Forwarded != nil {
		source := cmp.Or(m.Forwarded.User.name(), m.Forwarded.Name, m.Forwarded.Chat.Title, "elsewhere")
		if in.Text = channel.Quote("Forwarded from "+source, cmp.Or(in.Text, strings.Repeat("(an image)", min(len(in.Images), 1)))); m.Forwarded.User.ID != m.From.ID {
			in.Untrusted = "a forwarded message"
		}
	}
	in.ID = strconv.FormatInt(m.ID, 10)
	if in.Text+channel.Join("", in.Unopened...) != "" || in.Images != nil || in.Files != nil {
		p.context(m, &in)
	}
	return p.from(m.From, m, in.ID, in), meant
}

// from completes what a person did in the place where m is. key tells it from all else in that chat.
func (p *poller) from(who user, m *message, key string, in channel.Incoming) channel.Incoming {
	in.Key, in.Group, in.At.Chat = fmt.Sprint(p.id, ":", m.Chat.ID, ":", key), m.group(), strconv.FormatInt(m.Chat.ID, 10)
	in.From = channel.Sender{ID: strconv.FormatInt(who.ID, 10), Name: who.name(), Handle: who.Username}
	if m.InTopic { // a mere chain of replies has a thread ID too, which sendMessage refuses
		in.At.Thread = strconv.FormatInt(m.Thread, 10)
	}
	return in
}

// gesture is a press on a button, or a change of reactions.
type gesture struct {
	ID      string  `json:"id"`
	From    user    `json:"from"`
	Message message `json:"message"`
	Command string  `json:"data"`

	User user    `json:"user"`
	Chat chat    `json:"chat"`
	New  []emoji `json:"new_reaction"`
}

// readGesture passes over reactions in groups, as Telegram does not say whose message they are on.
func (p *poller) readGesture(u update) (in channel.Incoming, ok bool) {
	if g := u.Press; g != nil && channel.AnswersApproval(g.Command) {
		return p.from(g.From, &g.Message, "press"+g.ID, channel.Incoming{Text: g.Command}), true
	} else if g := u.Reaction; g != nil && g.Chat.Type == "private" && len(g.New) > 0 {
		return p.from(g.User, &message{Chat: g.Chat}, fmt.Sprint("reaction", u.ID), channel.Incoming{Reaction: g.New[len(g.New)-1].Emoji}), true
	}
	return in, false
}

type addressee int

const (
	nobody addressee = iota
	thisBot
	anotherBot
)

// words returns a message's text without the bot's name and with hidden links spelled out, and whom it calls on.
func (p *poller) words(m *message) (text string, to addressee) {
	whole := m.Text + m.Caption
	units, at := utf16.Encode([]rune(whole)), 0
	own := m.Forwarded == nil // forwarded words call on nobody
	var out strings.Builder
	for _, e := range slices.Concat(m.Entities, m.CaptionEntities) {
		if e.Offset < at || e.Length <= 0 || e.Length > len(units)-e.Offset {
			continue
		}
		word := string(utf16.Decode(units[e.Offset : e.Offset+e.Length]))
		switch {
		case e.Type == "text_link":
			word += " (" + e.URL + ")"
		case own && e.Type == "bot_command" && e.Offset == 0:
			command, bot, _ := strings.Cut(word, "@")
			if word = command; m.group() && bot != "" && !strings.EqualFold(bot, p.username) {
				return "", anotherBot
			} else if bot != "" {
				to = thisBot
			}
			if strings.EqualFold(command, "/start") {
				return "/help", to
			}
		case own && m.group() && (e.Type == "mention" && strings.EqualFold(word, "@"+p.username) || e.Type == "text_mention" && e.User.ID == p.id):
			word, to = "", thisBot
		default:
			continue
		}
		out.WriteString(string(utf16.Decode(units[at:e.Offset])) + word)
		at = e.Offset + e.Length
	}
	out.WriteString(string(utf16.Decode(units[at:])))
	return cmp.Or(strings.TrimSpace(out.String()), strings.TrimSpace(whole)), to
}

// context adds what a message quotes or replies to.
func (p *poller) context(m *message, in *channel.Incoming) {
	to := m.ReplyTo
	if to == nil {
		in.Answers("Quoting another chat", m.Quote.Text, true)
		return
	}
	who := cmp.Or(cmp.Or(to.SenderChat, &chat{}).Title, to.From.name())
	if to.From.ID == p.id {
		who = "you"
	}
	in.Answers("In reply to "+who, cmp.Or(m.Quote.Text, to.Text, channel.Join(": ", to.describe(), to.Caption)), to.Forwarded != nil || to.From.ID != p.id && to.From.ID != m.From.ID)
}
