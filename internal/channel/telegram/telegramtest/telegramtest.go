// Package telegramtest is a stand-in for Telegram's Bot API, for tests only.
// It refuses what the real one refuses, in the same words.
package telegramtest

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode/utf16"

	"chela/internal/channel/channeltest"
)

// The one bot that the stand-in knows.
const (
	Token    = "7001:stand-in_TOKEN-0123456789abcdefghij"
	BotID    = 7001
	Username = "chela_test_bot"
)

// Fields is a JSON object of the Bot API.
type Fields = map[string]any

// Message is what a person writes.
type Message struct {
	// From is the person's account. They are called "User" and that number.
	From int64
	// Chat is negative for a group, and defaults to the person's private chat.
	Chat  int64
	Topic int64
	// Text gets entities for its commands and mentions, as Telegram gives it.
	Text string
	// ReplyTo is the ID of an earlier message.
	ReplyTo int64
	// With adds or replaces fields. If it has "photo" or "document", Text is the caption.
	With Fields
}

// Post is a message of the bot's, as people see it.
type Post struct {
	ID, Chat, Topic int64
	// Text is what is left after parsing Raw.
	Text, Raw string
	Entities  []Entity
	Quiet     bool
	Previews  bool
	Deleted   bool
}

// Call is one request, with the parameters that tests care about.
type Call struct {
	Method    string
	Chat      int64  `json:"chat_id"`
	Topic     int64  `json:"message_thread_id"`
	Message   int64  `json:"message_id"`
	Text      string `json:"text"`
	ParseMode string `json:"parse_mode"`
	Action    string `json:"action"`
	Quiet     bool   `json:"disable_notification"`
	Previews  struct {
		Disabled bool `json:"is_disabled"`
	} `json:"link_preview_options"`
	File     string `json:"file_id"`
	Offset   int64  `json:"offset"`
	Limit    int    `json:"limit"`
	Timeout  int    `json:"timeout"`
	Commands []struct {
		Command, Description string
	} `json:"commands"`
	Keyboard struct {
		Rows [][]struct {
			Text string
			Data string `json:"callback_data"`
		} `json:"inline_keyboard"`
	} `json:"reply_markup"`
	Sticker  string
	Reaction []struct{ Type, Emoji string }
	Allowed  []string `json:"allowed_updates"`
	// Name and Data are an upload's.
	Name string `json:"-"`
	Data []byte `json:"-"`
	// At is when it arrived.
	At time.Time `json:"-"`
}

// Fault is a refusal.
type Fault struct {
	Status int
	// Without a Description, the body is a gateway's HTML page. Without a Status too, the connection is dropped.
	Description string
	RetryAfter  int
	MigrateTo   int64
}

// Server is a running stand-in. It stops when the test ends.
type Server struct {
	// URL is the value for api_url.
	URL string

	t         testing.TB
	mu        sync.Mutex
	changed   chan struct{} // closed and replaced at each change
	intercept func(context.Context, Call) *Fault
	calls     []Call
	// board, if set, is told of all that is accepted, and said has the Said.N of each update.
	board *channeltest.Board
	said  map[int]int
	cut   func()

	updates   []Fields // update_id is the index plus firstUpdate
	confirmed int
	poll      int      // counts polls; one that is no longer the latest ends in a conflict
	lastPoll  Call     // the one before
	messages  []Fields // everyone's; message_id is the index plus one
	posts     []Post
	read      map[int64]int // how many posts Next has returned, by chat
	places    map[place]bool
	closed    map[int64]*Fault
	files     sync.Map // contents by ID
}

type place struct{ chat, topic int64 }

const firstUpdate = 500

// New starts a stand-in.
func New(t testing.TB) *Server {
	s := &Server{t: t, changed: make(chan struct{}), read: map[int64]int{}, places: map[place]bool{}, closed: map[int64]*Fault{}}
	server := httptest.NewUnstartedServer(http.HandlerFunc(s.serve))
	server.Config.BaseContext = func(net.Listener) context.Context { return t.Context() }
	server.Start()
	t.Cleanup(server.Close)
	s.URL, s.cut, s.said = server.URL, server.CloseClientConnections, map[int]int{}
	return s
}

// change runs f under the lock, and wakes whoever waits.
func (s *Server) change(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
	close(s.changed)
	s.changed = make(chan struct{})
}

// Write has a person write to the bot in private.
func (s *Server) Write(from int64, text string) int64 { return s.Say(Message{From: from, Text: text}) }

// Say delivers messages together, and returns the ID of the last.
func (s *Server) Say(messages ...Message) (id int64) {
	s.change(func() {
		for _, m := range messages {
			chat := cmp.Or(m.Chat, m.From)
			s.places[place{chat, 0}], s.places[place{chat, m.Topic}] = true, true
			fields := s.newMessage(chat, m.Topic, Fields{"id": m.From, "is_bot": false, "first_name": fmt.Sprint("User", m.From)})
			if m.With["photo"] != nil || m.With["document"] != nil {
				fields["caption"], fields["caption_entities"] = m.Text, detect(m.Text)
			} else if m.Text != "" {
				fields["text"], fields["entities"] = m.Text, detect(m.Text)
			}
			if m.ReplyTo != 0 {
				fields["reply_to_message"] = s.messages[m.ReplyTo-1]
				if m.Topic == 0 && chat < 0 {
					fields["message_thread_id"] = m.ReplyTo
				}
			} else if m.Topic != 0 {
				fields["reply_to_message"] = Fields{"message_id": m.Topic, "from": bot(), "chat": fields["chat"], "forum_topic_created": Fields{"name": "Topic"}}
			}
			maps.Copy(fields, m.With)
			s.updates, id = append(s.updates, Fields{"update_id": len(s.updates) + firstUpdate, "message": fields}), int64(len(s.messages))
		}
	})
	return id
}

// Upload stores a file, and returns it as a document or as one size of a photo.
func (s *Server) Upload(mimeType string, side int, data []byte) Fields {
	id := rand.Text()
	s.files.Store(id, data)
	return Fields{"file_id": id, "file_size": len(data), "mime_type": mimeType, "width": side, "height": side}
}

// Redeliver sends an earlier message again, in a new update.
func (s *Server) Redeliver(id int64) {
	s.change(func() {
		s.updates = append(s.updates, Fields{"update_id": len(s.updates) + firstUpdate, "message": s.messages[id-1]})
	})
}

func (s *Server) newMessage(chat, topic int64, from Fields) Fields {
	fields := Fields{"message_id": len(s.messages) + 1, "date": time.Now().Unix(), "from": from, "chat": Fields{"id": chat, "type": "private"}}
	if chat < 0 {
		fields["chat"] = Fields{"id": chat, "type": "supergroup", "title": "Group"}
	}
	if topic != 0 {
		fields["message_thread_id"], fields["is_topic_message"] = topic, true
	}
	s.messages = append(s.messages, fields)
	return fields
}

func bot() Fields {
	return Fields{"id": BotID, "is_bot": true, "first_name": "Chela", "username": Username}
}

var detected = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\B(/\w+(@\w+)?|@\w+)`) })

func detect(text string) (entities []Fields) {
	for _, at := range detected().FindAllStringIndex(text, -1) {
		kind := map[byte]string{'/': "bot_command", '@': "mention"}[text[at[0]]]
		entities = append(entities, Fields{"type": kind, "offset": units(text[:at[0]]), "length": at[1] - at[0]})
	}
	return entities
}

func units(text string) int { return len(utf16.Encode([]rune(text))) }

// Block has a person block the bot.
func (s *Server) Block(chat int64) {
	s.change(func() {
		s.closed[chat] = &Fault{Status: http.StatusForbidden, Description: "Forbidden: bot was blocked by the user"}
	})
}

// DeleteTopic removes a topic.
func (s *Server) DeleteTopic(chat, topic int64) {
	s.change(func() { delete(s.places, place{chat, topic}) })
}

// Upgrade makes a group a supergroup with a new ID. It sends no service message.
func (s *Server) Upgrade(from, to int64) {
	s.change(func() {
		s.closed[from], s.places[place{to, 0}] = badRequest("group chat was upgraded to a supergroup chat"), true
		s.closed[from].MigrateTo = to
	})
}

// Intercept shows each later call to f first, which may block until ctx ends, and refuses it by returning a Fault.
// It replaces the last f, and nil removes that.
func (s *Server) Intercept(f func(ctx context.Context, call Call) *Fault) {
	s.change(func() { s.intercept = f })
}

// Fail refuses the next calls of a method, one with each fault. It uses Intercept.
func (s *Server) Fail(method string, faults ...Fault) {
	s.Intercept(func(_ context.Context, call Call) (fault *Fault) {
		s.change(func() {
			if call.Method == method && len(faults) > 0 {
				fault, faults = &faults[0], faults[1:]
			}
		})
		return fault
	})
}

// Calls returns the calls of a method so far, refused ones too.
func (s *Server) Calls(method string) []Call {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.calls), func(c Call) bool { return c.Method != method })
}

// Posts returns all that the bot has sent to a chat, with its edits.
func (s *Server) Posts(chat int64) []Post {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.posts), func(p Post) bool { return p.Chat != chat })
}

// Pending counts the updates that the bot has not acknowledged.
func (s *Server) Pending() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.updates) - s.confirmed
}

// Next waits for the first post to a chat that it has not yet returned. It skips quiet ones, which show progress.
func (s *Server) Next(chat int64) (post Post) {
	s.t.Helper()
	s.Await(fmt.Sprint("a message in chat ", chat), func() bool {
		posts := slices.DeleteFunc(s.Posts(chat), func(p Post) bool { return p.Quiet })
		s.mu.Lock()
		defer s.mu.Unlock()
		if len(posts) <= s.read[chat] {
			return false
		}
		post = posts[s.read[chat]]
		s.read[chat]++
		return true
	})
	return post
}

// Await waits until done reports true. If that takes a minute, the test fails.
func (s *Server) Await(what string, done func() bool) {
	s.t.Helper()
	for limit := time.After(time.Minute); ; {
		s.mu.Lock()
		changed := s.changed
		s.mu.Unlock()
		if done() {
			return
		}
		select {
		case <-changed:
		case <-time.After(10 * time.Millisecond): // done may look elsewhere
		case <-limit:
			s.t.Fatal("gave up waiting for " + what)
		}
	}
}

func (s *Server) serve(w http.ResponseWriter, r *http.Request) {
	if id, ok := strings.CutPrefix(r.URL.Path, "/file/bot"+Token+"/photos/"); ok {
		if data, ok := s.files.Load(id); ok && r.Method == http.MethodGet {
			_, _ = w.Write(data.([]byte)) // the client may have gone
		} else {
			http.NotFound(w, r)
		}
		return
	}
	var call Call
	var result any
	var fault *Fault
	var intercept func(context.Context, Call) *Fault
	malformed := call.read(r)
	token, method, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/bot"), "/")
	call.Method, call.At = method, time.Now()
	s.change(func() { s.calls, intercept = append(s.calls, call), s.intercept })
	switch {
	case token != Token:
		fault = &Fault{Status: http.StatusUnauthorized, Description: "Unauthorized"}
	case malformed != nil:
		fault = badRequest("the stand-in reads only JSON with the documented types")
	case intercept != nil:
		fault = intercept(r.Context(), call)
	}
	if fault == nil && r.Context().Err() == nil {
		result, fault = s.answer(r.Context(), call)
	}
	body := Fields{"ok": true, "result": result}
	switch {
	case r.Context().Err() != nil, fault != nil && fault.Status == 0:
		panic(http.ErrAbortHandler)
	case fault != nil && fault.Description == "":
		http.Error(w, "<html><h1>"+http.StatusText(fault.Status)+"</h1>"+r.URL.Path+"</html>", fault.Status)
		return
	case fault != nil:
		parameters := Fields{"retry_after": int64(fault.RetryAfter), "migrate_to_chat_id": fault.MigrateTo}
		maps.DeleteFunc(parameters, func(_ string, v any) bool { return v == int64(0) })
		body = Fields{"ok": false, "error_code": fault.Status, "description": fault.Description, "parameters": parameters}
		w.WriteHeader(fault.Status)
	}
	_ = json.NewEncoder(w).Encode(body) // the client may have gone
}
