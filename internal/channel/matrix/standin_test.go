package matrix

import (
	"cmp"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"chela/internal/channel"
	"chela/internal/channel/channeltest"
)

const (
	token    = "syt_stand_in_token"
	botID    = "@bot:test"
	owner    = "@a:test"
	stranger = "@b:test"
)

type fields = map[string]any

// standIn keeps to the client-server API. A token is a place in its one list of events.
type standIn struct {
	*httptest.Server
	board *channeltest.Board

	mu      sync.Mutex
	events  []fields
	said    map[int]int // by place
	media   map[string][]byte
	wake    chan struct{}
	era     string // starts each token
	invited fields
}

func start(board *channeltest.Board) channeltest.StandIn {
	s := &standIn{board: board, said: map[int]int{}, media: map[string][]byte{}, wake: make(chan struct{})}
	for room, members := range map[string][]string{"!a:test": {botID, owner}, "!b:test": {botID, stranger}, "!group:test": {botID, owner, stranger}} {
		for _, id := range members {
			s.add(0, fields{"room_id": room, "type": "m.room.member", "sender": id, "state_key": id,
				"content": fields{"membership": "join", "displayname": map[string]channeltest.Who{botID: "Chela", owner: channeltest.Owner, stranger: channeltest.Stranger}[id]}})
		}
	}
	mux := http.NewServeMux()
	route := func(pattern string, answer func(*http.Request) (int, any)) {
		mux.HandleFunc(strings.Replace(pattern, "~", client, 1), func(w http.ResponseWriter, r *http.Request) {
			status, body := fault(http.StatusUnauthorized, "M_UNKNOWN_TOKEN")
			if r.Header.Get("Authorization") == "Bearer "+token {
				status, body = answer(r)
			}
			data, raw := body.([]byte)
			if w.WriteHeader(status); !raw {
				data, _ = json.Marshal(body)
			}
			_, _ = w.Write(data)
		})
	}
	route("GET ~/account/whoami", func(*http.Request) (int, any) { return 200, fields{"user_id": botID} })
	route("PUT ~/rooms/{room}/typing/"+botID, func(*http.Request) (int, any) { return 200, fields{} })
	route("GET ~/sync", s.sync)
	route("POST ~/rooms/{room}/join", func(r *http.Request) (int, any) {
		s.add(0, fields{"room_id": r.PathValue("room"), "type": "m.room.member", "sender": botID, "state_key": botID, "content": fields{"membership": "join"}})
		return 200, fields{}
	})
	route("GET ~/rooms/{room}/state", func(r *http.Request) (int, any) {
		return 200, s.find(func(e fields) bool { return e["room_id"] == r.PathValue("room") && e["state_key"] != nil })
	})
	route("GET ~/rooms/{room}/event/{id}", func(r *http.Request) (int, any) {
		for _, e := range s.find(func(e fields) bool { return e["event_id"] == r.PathValue("id") }) {
			return 200, e
		}
		return fault(http.StatusNotFound, "M_NOT_FOUND")
	})
	route("PUT ~/rooms/{room}/send/{type}/{txn}", s.send)
	route("PUT ~/rooms/{room}/redact/{id}/{txn}", func(r *http.Request) (int, any) {
		board.Delete(r.PathValue("id")[1:])
		return 200, fields{"event_id": "$gone"}
	})
	route("POST /_matrix/media/v3/upload", func(r *http.Request) (int, any) {
		data, _ := io.ReadAll(r.Body)
		return 200, fields{"content_uri": s.store(data)}
	})
	route("GET /_matrix/client/v1/media/download/test/{id}", func(r *http.Request) (int, any) { return 200, s.load("mxc://test/" + r.PathValue("id")) })
	s.Server = httptest.NewServer(mux)
	board.T.Cleanup(s.Close)
	return s
}

func fault(status int, code string) (int, any) {
	return status, fields{"errcode": code, "error": "refused", "retry_after_ms": map[int]int{429: 200}[status]}
}

func (s *standIn) Config() channel.Config {
	return channel.Config{Token: token, APIURL: s.URL, Allow: []string{owner}}
}

func (s *standIn) Cut() { s.CloseClientConnections() }

func (s *standIn) store(data []byte) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	id := fmt.Sprint("mxc://test/m", len(s.media))
	s.media[id] = data
	return id
}

func (s *standIn) load(id string) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.media[id]
}

func (s *standIn) add(n int, e fields) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e["event_id"] = cmp.Or[any](e["event_id"], fmt.Sprint("$e", len(s.events)))
	e["origin_server_ts"] = len(s.events) + 1
	s.said[len(s.events)], s.events = n, append(s.events, e)
	close(s.wake)
	s.wake = make(chan struct{})
}

func (s *standIn) find(match func(fields) bool) []fields {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.events), func(e fields) bool { return !match(e) })
}

func (s *standIn) sync(r *http.Request) (int, any) {
	timeout, _ := strconv.Atoi(r.FormValue("timeout"))
	if !json.Valid([]byte(r.FormValue("filter"))) {
		return fault(http.StatusBadRequest, "M_NOT_JSON")
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	place, known := strings.CutPrefix(r.FormValue("since"), s.era)
	if !known && place != "" {
		return fault(http.StatusBadRequest, "M_UNKNOWN")
	}
	since, _ := strconv.Atoi(place)
	for place := range since {
		s.board.Acknowledge(s.said[place])
	}
	if wake := s.wake; since == len(s.events) {
		s.mu.Unlock()
		select {
		case <-wake:
		case <-r.Context().Done():
		case <-time.After(time.Duration(timeout) * time.Millisecond):
		}
		s.mu.Lock()
	}
	rooms, joined := map[string][]fields{}, fields{}
	for _, e := range s.events[since:] {
		id := e["room_id"].(string)
		rooms[id] = append(rooms[id], e)
		joined[id] = fields{"timeline": fields{"events": rooms[id]}}
	}
	defer func() { s.invited = nil }()
	return 200, fields{"next_batch": s.era + strconv.Itoa(len(s.events)), "rooms": fields{"join": joined, "invite": s.invited}}
}

func addressOf(room, thread string) channel.Address {
	return channel.Address{Chat: map[bool]string{true: private}[room != "!group:test"] + room, Thread: thread}
}

// contentOf is what an app sends for a person. store uploads a file.
func contentOf(said channeltest.Said, thread string, store func([]byte) string) (kind string, c fields) {
	kind, c = "m.room.message", fields{"msgtype": "m.text", "body": said.Text, "m.mentions": fields{}}
	switch {
	case said.Mention:
		c["body"], c["m.mentions"] = "Chela: "+said.Text, fields{"user_ids": []string{botID}}
	case said.Image != nil:
		c = fields{"msgtype": "m.image", "body": "a.png", "url": store(said.Image)}
	case said.File != nil:
		c = fields{"msgtype": "m.file", "body": "notes.txt", "url": store(said.File), "info": fields{"mimetype": "text/plain"}}
	case said.Voice != nil:
		c = fields{"msgtype": "m.audio", "body": "Voice message", "url": store(said.Voice), "org.matrix.msc3245.voice": fields{}}
	case said.Sticker:
		kind, c = "m.sticker", fields{"body": "A crab", "url": "mxc://test/crab"}
	case said.On != "":
		return "m.reaction", fields{"m.relates_to": fields{"rel_type": "m.annotation", "event_id": "$" + strings.TrimPrefix(said.On, "$"), "key": said.Reaction}}
	}
	if thread != "" {
		c["m.relates_to"] = fields{"rel_type": "m.thread", "event_id": thread, "is_falling_back": true, "m.in_reply_to": fields{"event_id": thread}}
	}
	return kind, c
}

func (s *standIn) Say(said channeltest.Said) channel.Address {
	who := map[channeltest.Who]string{channeltest.Owner: owner, channeltest.Stranger: stranger}[said.From]
	room, thread := map[bool]string{false: "!" + who[1:], true: "!group:test"}[said.Group], map[bool]string{true: "$root"}[said.Thread]
	for _, p := range s.board.Posts() {
		for _, b := range p.Buttons {
			if b.Command == said.Press {
				room, said.Reaction = strings.TrimPrefix(p.At.Chat, private), b.Label
			}
		}
	}
	kind, c := contentOf(said, thread, s.store)
	s.add(said.N, fields{"room_id": room, "event_id": fmt.Sprint("$said", said.N), "type": kind, "sender": who, "content": c})
	return addressOf(room, thread)
}

var tags, bold = regexp.MustCompile(`<[^>]*>`), regexp.MustCompile(`<b>(.*?)</b>`)

func (s *standIn) send(r *http.Request) (int, any) {
	var c content
	data, _ := io.ReadAll(r.Body)
	kind, room := r.PathValue("type"), r.PathValue("room")
	switch {
	case len(data) > 65_000:
		s.board.T.Error("an event is too large")
		return fault(http.StatusRequestEntityTooLarge, "M_TOO_LARGE")
	case json.Unmarshal(data, &c) != nil || kind == "m.room.message" && (c.Kind == "" || c.Body == ""):
		return fault(http.StatusBadRequest, "M_BAD_JSON")
	case kind != "m.reaction" && (c.Mentions == nil || c.Mentions.Users != nil || strings.Contains(c.Body, "@room")):
		s.board.T.Errorf("people may be notified by %.100q", c.Body)
	}
	shown := *cmp.Or(c.New, &c)
	p := channeltest.Post{At: addressOf(room, c.thread()), Key: r.URL.Path, Text: shown.Body, Buttons: c.Buttons, Reaction: c.Relation.Key, Name: c.Filename, Data: s.load(c.URL), Kind: strings.TrimPrefix(c.Kind, "m.")}
	if shown.Format == "org.matrix.custom.html" {
		p.Text = html.UnescapeString(tags.ReplaceAllString(strings.ReplaceAll(shown.HTML, "<br>", "\n"), ""))
		for _, match := range bold.FindAllStringSubmatch(shown.HTML, -1) {
			p.Bold = append(p.Bold, match[1])
		}
	}
	switch {
	case c.Voice != nil:
		p.Kind = "voice"
	case kind == "m.sticker":
		p.Sticker = c.URL
	case c.Relation.Type == "m.replace":
		s.board.Edit(c.Relation.Event[1:], p.Text)
		return 200, fields{"event_id": "$edit"}
	}
	switch id, trouble := s.board.Accept(r.Context(), p); trouble {
	case channeltest.Busy:
		return fault(http.StatusTooManyRequests, "M_LIMIT_EXCEEDED")
	case channeltest.Down:
		return fault(http.StatusInternalServerError, "M_UNKNOWN")
	case channeltest.Gone:
		return fault(http.StatusForbidden, "M_FORBIDDEN")
	default:
		s.add(0, fields{"room_id": room, "event_id": "$" + id, "type": kind, "sender": botID, "content": json.RawMessage(data)})
		return 200, fields{"event_id": "$" + id}
	}
}
