package discord

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"chela/internal/channel"
	"chela/internal/channel/channeltest"
)

const token = "OTk.G1.stand-in-token"

type fields = map[string]any

// standIn keeps to Discord's HTTP API and gateway. The bot is 99, its role 98, the server 7, and the group and its thread 70 and 71.
type standIn struct {
	*httptest.Server
	board *channeltest.Board

	mu                 sync.Mutex
	conn               *websocket.Conn
	session            string
	events             []fields // of the session
	said               map[int]int
	ids                map[int]string
	history            []fields
	files              map[string][]byte
	intents            int
	identifies, starts int // so far, and left
	answered           int // interactions
	interval           int
	deaf               *websocket.Conn // gets nothing more
	closeWith          websocket.StatusCode
	window             time.Duration // of a bucket that holds one message
	refill             time.Time
}

func start(board *channeltest.Board) channeltest.StandIn {
	s := &standIn{board: board, said: map[int]int{}, ids: map[int]string{}, files: map[string][]byte{}, starts: 1000, interval: 41250}
	mux := http.NewServeMux()
	mux.HandleFunc("/ws/", s.gateway)
	mux.HandleFunc("/ws", s.gateway)
	mux.HandleFunc("/cdn/{name}", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "" {
			board.T.Error("the token was sent for a file")
		}
		s.with(func() { _, _ = w.Write(s.files[r.PathValue("name")]) })
	})
	route := func(method, path string, answer func(http.ResponseWriter, *http.Request) (int, any)) {
		mux.HandleFunc(method+" /api/{version}"+path, func(w http.ResponseWriter, r *http.Request) {
			status, body := fault(http.StatusUnauthorized, 0, "401: Unauthorized")
			if !strings.HasPrefix(r.UserAgent(), "DiscordBot (") {
				status, body = fault(http.StatusForbidden, 40333, "internal network error")
			} else if r.Header.Get("Authorization") == "Bot "+token {
				status, body = answer(w, r)
			}
			if w.WriteHeader(status); body != nil {
				_ = json.NewEncoder(w).Encode(body)
			}
		})
	}
	look := func(path string, answer func(*http.Request) any) {
		route("GET", path, func(_ http.ResponseWriter, r *http.Request) (_ int, body any) {
			s.with(func() { body = answer(r) })
			return http.StatusOK, body
		})
	}
	look("/users/@me", func(*http.Request) any { return me() })
	look("/gateway", func(*http.Request) any { return fields{"url": s.socket()} })
	look("/gateway/bot", func(*http.Request) any {
		return fields{"url": s.socket(), "session_start_limit": fields{"remaining": s.starts, "reset_after": 3_600_000}}
	})
	look("/guilds/7/roles", func(*http.Request) any { return []fields{{"id": "97"}, {"id": "98", "tags": fields{"bot_id": "99"}}} })
	look("/channels/{chat}/messages", func(r *http.Request) any {
		found := []fields{}
		for _, m := range s.history {
			if m = maps.Clone(m); m["channel_id"] == r.PathValue("chat") && m["id"].(string) > r.FormValue("after") && len(found) < 100 {
				delete(m, "guild_id")
				found = slices.Insert(found, 0, m)
			}
		}
		return found
	})
	route("POST", "/channels/{chat}/messages", s.post)
	route("PATCH", "/channels/{chat}/messages/{id}", s.post)
	route("DELETE", "/channels/{chat}/messages/{id}", func(_ http.ResponseWriter, r *http.Request) (int, any) {
		return changed(board.Delete(r.PathValue("id")))
	})
	route("POST", "/channels/{chat}/typing", func(http.ResponseWriter, *http.Request) (int, any) { return changed(true) })
	route("PUT", "/channels/{chat}/messages/{id}/reactions/{emoji}/@me", func(_ http.ResponseWriter, r *http.Request) (int, any) {
		board.Accept(r.Context(), channeltest.Post{Reaction: r.PathValue("emoji")})
		return changed(true)
	})
	route("POST", "/interactions/{id}/once/callback", func(http.ResponseWriter, *http.Request) (int, any) {
		s.with(func() { s.answered++ })
		return changed(true)
	})
	s.Server = httptest.NewServer(mux)
	board.T.Cleanup(func() { s.Cut(); s.Close() })
	return s
}

func me() fields { return fields{"id": "99", "username": "chela", "bot": true} }

func fault(status, code int, message string) (int, any) {
	return status, fields{"code": code, "message": message}
}

func changed(found bool) (int, any) {
	if !found {
		return fault(http.StatusNotFound, 10008, "Unknown Message")
	}
	return http.StatusNoContent, nil
}

func (s *standIn) socket() string { return "ws" + strings.TrimPrefix(s.URL, "http") + "/ws" }

func (s *standIn) Config() channel.Config {
	return channel.Config{Token: token, APIURL: s.URL, Allow: []string{"1"}}
}

func (s *standIn) with(f func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	f()
}

func (s *standIn) Cut() {
	s.with(func() {
		if s.conn != nil {
			_ = s.conn.CloseNow()
		}
	})
}

// write, and dispatch, need s.mu.
func (s *standIn) write(conn *websocket.Conn, f fields) {
	if conn != nil && conn != s.deaf {
		_ = wsjson.Write(context.Background(), conn, f)
	}
}

func (s *standIn) dispatch(kind string, data fields) {
	s.events = append(s.events, fields{"op": 0, "t": kind, "s": len(s.events) + 1, "d": data})
	s.write(s.conn, s.events[len(s.events)-1])
}

func (s *standIn) gateway(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer conn.CloseNow() //nolint:errcheck // it may be closed already
	s.with(func() { s.write(conn, fields{"op": 10, "d": fields{"heartbeat_interval": s.interval}}) })
	for {
		var f frame
		var code websocket.StatusCode
		err := wsjson.Read(r.Context(), conn, &f)
		s.with(func() {
			if status := websocket.CloseStatus(err); status == 1000 || status == 1001 {
				s.session = ""
			} else if err == nil {
				code = s.obey(conn, f)
			}
		})
		if code != 0 {
			_ = conn.Close(code, "")
		}
		if err != nil {
			return
		}
	}
}

func (s *standIn) obey(conn *websocket.Conn, f frame) websocket.StatusCode {
	var d struct {
		Token        string
		Session      string `json:"session_id"`
		Seq, Intents int
	}
	if _ = json.Unmarshal(f.Data, &d); f.Op == 1 {
		d.Seq, _ = strconv.Atoi(string(f.Data))
	}
	for seq := 1; seq <= d.Seq; seq++ {
		s.board.Acknowledge(s.said[seq])
	}
	switch {
	case f.Op == 1:
		s.write(conn, fields{"op": 11})
	case strings.TrimPrefix(d.Token, "Bot ") != token:
		return 4004
	case f.Op == 2:
		if s.identifies, s.starts = s.identifies+1, s.starts-1; s.closeWith != 0 {
			return s.closeWith
		}
		s.conn, s.session, s.events, s.said, s.intents = conn, fmt.Sprint("session", s.identifies), nil, map[int]int{}, d.Intents
		s.dispatch("READY", fields{"session_id": s.session, "resume_gateway_url": s.socket(), "user": me()})
	case f.Op != 6:
		return 4001
	case d.Session != s.session:
		s.write(conn, fields{"op": 9, "d": false})
	case d.Seq > len(s.events):
		return 4007
	default:
		s.conn = conn
		for _, e := range s.events[d.Seq:] {
			if e["t"] != "RESUMED" {
				s.write(conn, e)
			}
		}
		s.dispatch("RESUMED", fields{})
	}
	return 0
}

// event sends what the session's intents ask for, and keeps a message in its chat's history.
func (s *standIn) event(n int, kind string, m fields) {
	s.with(func() {
		id, again := s.ids[n]
		if !again || n == 0 {
			id = strconv.Itoa(100_000 + len(s.history))
			s.history = append(s.history, map[bool]fields{true: m}[kind == "MESSAGE_CREATE"])
		}
		s.ids[n], m["id"] = id, id
		intent := map[string]int{"MESSAGE_CREATE": 1 << 12, "MESSAGE_REACTION_ADD": 1 << 13}[kind]
		if m["guild_id"] != nil {
			intent = intent>>3 | 1<<15
		}
		if s.intents&intent == intent {
			s.dispatch(kind, m)
			s.said[len(s.events)] = n
		}
	})
}

func (s *standIn) Say(said channeltest.Said) channel.Address {
	id := map[channeltest.Who]string{channeltest.Owner: "1", channeltest.Stranger: "2"}[said.From]
	who, chat, kind := fields{"id": id, "username": "user" + id, "global_name": said.From}, "1"+id, "MESSAGE_CREATE"
	m := fields{"author": who, "content": said.Text}
	if said.Group {
		m["guild_id"], chat = "7", map[bool]string{false: "70", true: "71"}[said.Thread]
	}
	if said.Mention {
		m["content"], m["mentions"] = "<@99> "+said.Text, []fields{me()}
	}
	attach := func(name, mediaType string, data []byte) {
		s.with(func() { s.files[name] = data })
		m["attachments"] = []fields{{"filename": name, "content_type": mediaType, "url": s.URL + "/cdn/" + name + "?hm=1"}}
	}
	switch {
	case said.Image != nil:
		attach("a.png", "image/png", said.Image)
	case said.File != nil:
		attach("notes.txt", "text/plain; charset=utf-8", said.File)
	case said.Voice != nil:
		attach("voice-message.ogg", "audio/ogg", said.Voice)
		m["flags"] = 8192
	case said.Sticker:
		m["sticker_items"] = []fields{{"id": "749054660769218631", "name": "Wave"}}
	case said.Reaction != "":
		kind, m = "MESSAGE_REACTION_ADD", fields{"user_id": id, "message_id": said.On, "message_author_id": "99", "emoji": fields{"id": nil, "name": said.Reaction}}
	case said.Press != "":
		kind, chat, m = "INTERACTION_CREATE", "11", fields{"type": 3, "user": who, "token": "once", "data": fields{"custom_id": said.Press}}
	}
	m["channel_id"] = chat
	s.event(said.N, kind, m)
	return channel.Address{Chat: chat}
}

func (s *standIn) post(w http.ResponseWriter, r *http.Request) (int, any) {
	var m struct {
		Content, Nonce string
		Flags          int
		Once           bool                      `json:"enforce_nonce"`
		Mentions       *struct{ Parse []string } `json:"allowed_mentions"`
		Stickers       []string                  `json:"sticker_ids"`
		Components     []component
		Attachments    []upload
	}
	p, body := channeltest.Post{At: channel.Address{Chat: r.PathValue("chat")}}, io.Reader(r.Body)
	if file, header, err := r.FormFile("files[0]"); err == nil {
		p.Data, _ = io.ReadAll(file)
		p.Name, body = header.Filename, strings.NewReader(r.FormValue("payload_json"))
		p.Kind = map[bool]string{true: "image", false: "file"}[strings.HasSuffix(p.Name, ".png")]
	}
	err := json.NewDecoder(body).Decode(&m)
	switch {
	case len([]rune(m.Content)) > 2000:
		s.board.T.Error("a message is too long")
		fallthrough
	case err != nil || len(m.Nonce) > 25:
		return fault(http.StatusBadRequest, 50035, "Invalid Form Body")
	case !slices.Contains([]string{"11", "12", "70", "71"}, p.At.Chat):
		return fault(http.StatusNotFound, 10003, "Unknown Channel")
	case strings.TrimSpace(m.Content) == "" && p.Data == nil && m.Stickers == nil:
		return fault(http.StatusBadRequest, 50006, "Cannot send an empty message")
	case m.Flags&8192 != 0 && (m.Content != "" || len(m.Attachments) != 1 || m.Attachments[0].Seconds == 0 || m.Attachments[0].Waveform == nil):
		return fault(http.StatusBadRequest, 50161, "Voice messages must have supporting metadata")
	case m.Flags&8192 != 0:
		p.Kind = "voice"
	case m.Mentions == nil || m.Mentions.Parse == nil || len(m.Mentions.Parse) > 0 || m.Content != "" && m.Flags&4 == 0:
		s.board.T.Errorf("Discord would notify people or fetch links for %.100q", m.Content)
	}
	p.Sticker, p.Key = strings.Join(m.Stickers, ""), map[bool]string{true: m.Nonce}[m.Once]
	for _, row := range m.Components {
		for _, b := range row.Components {
			if p.Buttons = append(p.Buttons, channel.Button{Label: b.Label, Command: b.Command}); row.Type != 1 || b.Type != 2 || b.Style == 0 || len(b.Command) > 100 || len(p.Buttons) > 5 {
				return fault(http.StatusBadRequest, 50035, "Invalid Form Body")
			}
		}
	}
	if p.Text, p.Bold = display(m.Content); r.Method == http.MethodPatch {
		return changed(s.board.Edit(r.PathValue("id"), p.Text))
	}
	s.with(func() {
		if time.Now().Before(s.refill) {
			s.board.T.Error("an empty bucket was used")
		}
		s.refill = time.Now().Add(s.window)
		w.Header().Set("X-RateLimit-Bucket", "abcd")
		w.Header().Set("X-RateLimit-Remaining", "0")
		w.Header().Set("X-RateLimit-Reset-After", fmt.Sprint(s.window.Seconds()))
	})
	switch id, trouble := s.board.Accept(r.Context(), p); trouble {
	case channeltest.Busy:
		w.Header().Set("Retry-After", "1")
		return http.StatusTooManyRequests, fields{"message": "You are being rate limited.", "retry_after": 0.3}
	case channeltest.Down:
		return http.StatusBadGateway, nil
	case channeltest.Gone:
		return fault(http.StatusForbidden, 50007, "Cannot send messages to this user")
	default:
		s.event(0, "MESSAGE_CREATE", fields{"channel_id": p.At.Chat, "author": me(), "content": m.Content})
		return http.StatusOK, fields{"id": id}
	}
}

var marks = regexp.MustCompile("(?s)\\\\([^\\w\\s]|_)|```\\w*\n(.*?)```|`([^`]+)`|\\[([^]]+)]\\(https?:[^)]+\\)|(https?://[^\\s<]+)|\\*\\*(.+?)\\*\\*|\\*(.+?)\\*|_(.+?)_|~~(.+?)~~|\\|\\|(.+?)\\|\\||<[@#t:][^>]*>|@everyone|@here")

// display reads Discord's Markdown. What would show as a mention is gone.
func display(content string) (text string, bold []string) {
	text = marks.ReplaceAllStringFunc(content, func(match string) string {
		groups := marks.FindStringSubmatch(match)
		if groups[6] != "" {
			bold = append(bold, groups[6])
		}
		inner := cmp.Or(groups[6:]...)
		if inner != "" {
			inner, _ = display(inner)
		}
		return cmp.Or(groups[1:6]...) + inner
	})
	return text, bold
}
