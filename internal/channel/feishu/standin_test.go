package feishu

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/coder/websocket"

	"chela/internal/channel"
	"chela/internal/channel/channeltest"
)

const (
	app, secret = "cli_a1b2c3d4e5f60718", "app-secret-of-the-stand-in"
	room, root  = "oc_room", "om_root"
)

// platform is Feishu, as its documents and its SDK describe it.
type platform struct {
	channeltest.Line
	channeltest.Files
	url      string
	epoch    atomic.Int64 // tokens of an earlier one are stale
	events   atomic.Int64
	messages sync.Map // as a look-up gives them
	values   sync.Map // of buttons, by command
	mute     atomic.Bool
}

func start(board *channeltest.Board) channeltest.StandIn {
	p, mux := &platform{Line: channeltest.Line{Board: board, Kind: websocket.MessageBinary}}, http.NewServeMux()
	server := httptest.NewServer(mux)
	board.T.Cleanup(server.Close)
	p.url = server.URL
	p.messages.Store(root, fields{"message_id": root, "chat_id": room, "thread_id": "omt_1", "msg_type": "text", "sender": fields{"id": "ou_b"}, "body": fields{"content": `{"text":"The topic"}`}})
	mux.HandleFunc("POST /open-apis/auth/v3/tenant_access_token/internal", func(w http.ResponseWriter, r *http.Request) {
		var in map[string]string
		if _ = json.NewDecoder(r.Body).Decode(&in); in["app_id"] != app || in["app_secret"] != secret {
			refuse(w, 200, 10014, "app secret invalid")
			return
		}
		_, _ = w.Write(channeltest.JSON(fields{"code": 0, "tenant_access_token": fmt.Sprint("t-", p.epoch.Load()), "expire": 7200}))
	})
	mux.HandleFunc("POST /callback/ws/endpoint", func(w http.ResponseWriter, r *http.Request) {
		var in map[string]string
		if _ = json.NewDecoder(r.Body).Decode(&in); in["AppID"] != app || in["AppSecret"] != secret {
			refuse(w, 200, 514, "auth failed")
			return
		}
		succeed(w, fields{"URL": "ws" + p.url[4:] + "/ws/v2?device_id=1&service_id=33554678&ticket=t", "ClientConfig": fields{"PingInterval": 1, "ReconnectCount": -1, "ReconnectInterval": 120, "ReconnectNonce": 30}})
	})
	mux.HandleFunc("GET /ws/v2", p.socket)
	for pattern, handle := range map[string]http.HandlerFunc{
		"GET /bot/v3/info": func(w http.ResponseWriter, _ *http.Request) {
			_, _ = w.Write(channeltest.JSON(fields{"code": 0, "bot": fields{"app_name": "Helper", "open_id": "ou_bot"}}))
		},
		"GET /contact/v3/users/{id}": func(w http.ResponseWriter, r *http.Request) {
			succeed(w, fields{"user": fields{"name": "Person " + strings.ToUpper(r.PathValue("id")[3:])}})
		},
		"GET /im/v1/chats/{id}": func(w http.ResponseWriter, r *http.Request) {
			succeed(w, fields{"chat_mode": map[bool]string{true: "group", false: "p2p"}[r.PathValue("id") == room]})
		},
		"GET /im/v1/messages/{id}": func(w http.ResponseWriter, r *http.Request) {
			if m, ok := p.messages.Load(r.PathValue("id")); ok {
				succeed(w, fields{"items": []any{m}})
			} else {
				refuse(w, 400, 230011, "The message was withdrawn.")
			}
		},
		"GET /im/v1/messages/{id}/resources/{key}": func(w http.ResponseWriter, r *http.Request) {
			if f := p.Get(r.PathValue("key")); f.Data != nil && f.Type == r.FormValue("type") {
				_, _ = w.Write(f.Data)
			} else {
				refuse(w, 400, 234003, "File not in msg.")
			}
		},
		"DELETE /im/v1/messages/{id}": func(w http.ResponseWriter, r *http.Request) {
			if p.Delete(r.PathValue("id")) {
				succeed(w, fields{})
			} else {
				refuse(w, 400, 230011, "The message was withdrawn.")
			}
		},
		"POST /im/v1/images": p.upload("image", 10<<20), "POST /im/v1/files": p.upload("file", 30<<20),
		"POST /im/v1/messages": p.post, "POST /im/v1/messages/{id}/reply": p.post, "POST /im/v1/messages/{id}/reactions": p.post, "PATCH /im/v1/messages/{id}": p.post,
	} {
		mux.HandleFunc(strings.Replace(pattern, " ", " /open-apis", 1), func(w http.ResponseWriter, r *http.Request) {
			if r.Header.Get("Authorization") != fmt.Sprint("Bearer t-", p.epoch.Load()) {
				refuse(w, 400, 99991663, "Invalid access token for authorization.")
				return
			}
			handle(w, r)
		})
	}
	return p
}

func succeed(w http.ResponseWriter, data fields) {
	_, _ = w.Write(channeltest.JSON(fields{"code": 0, "msg": "success", "data": data}))
}

func refuse(w http.ResponseWriter, status, code int, why string) {
	w.WriteHeader(status)
	_, _ = w.Write(channeltest.JSON(fields{"code": code, "msg": why}))
}

func (p *platform) Config() channel.Config {
	return channel.Config{AppID: app, Secret: secret, APIURL: p.url, Allow: []string{"ou_a"}}
}

func (p *platform) upload(kind string, limit int) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var data []byte
		if file, _, err := r.FormFile(kind); err == nil {
			data, _ = io.ReadAll(file)
		}
		use := r.FormValue(kind + "_type")
		if len(data) == 0 || len(data) > limit || use == "" || kind == "file" && r.FormValue("file_name") == "" {
			refuse(w, 400, 234001, "Invalid request param.")
			return
		}
		if kind == "image" && !strings.HasPrefix(http.DetectContentType(data), "image/") {
			refuse(w, 400, 234011, "Can't recognize image format.")
		} else {
			succeed(w, fields{kind + "_key": p.Put(channel.File{Key: fmt.Sprint(kind, p.events.Add(1)), Name: r.FormValue("file_name"), Type: use, Data: data})})
		}
	}
}

type element struct {
	Tag, Content      string
	Text              struct{ Content string }
	Columns, Elements []element
	Behaviors         []struct {
		Type  string
		Value map[string]string
	}
}

// show returns a post as people see it, or why it is refused.
func (p *platform) show(kind, content string) (post channeltest.Post, why string) {
	var c struct {
		Schema string
		Config struct {
			Shared bool `json:"update_multi"`
		}
		Body element
		Post struct {
			Content [][]struct{ Tag, Text string }
		} `json:"zh_cn"`
		Image string `json:"image_key"`
		File  string `json:"file_key"`
	}
	_ = json.Unmarshal([]byte(content), &c)
	switch file := p.Get(c.Image + c.File); {
	case kind == "interactive" && c.Schema == "2.0" && c.Config.Shared:
		source := c.Body.Elements[0].Content
		if post = channeltest.Markdown(p.Board, source); len(regexp.MustCompile(`(?m)^\| ?-`).FindAllString(source, -1)) > 5 {
			return post, "card table number over limit"
		}
		for _, column := range c.Body.Elements[len(c.Body.Elements)-1].Columns {
			button := column.Elements[0]
			post.Buttons = append(post.Buttons, channel.Button{Label: button.Text.Content, Command: button.Behaviors[0].Value["command"]})
			p.values.Store(button.Behaviors[0].Value["command"], button.Behaviors[0].Value)
		}
	case kind == "post" && c.Post.Content[0][0].Tag == "text":
		post.Text = c.Post.Content[0][0].Text
	case kind == "sticker" && c.File == "sticker-1":
		post.Sticker = c.File
	case file.Type == map[string]string{"image": "message", "audio": "opus", "file": "stream"}[kind] && file.Data != nil:
		post.Kind, post.Name, post.Data = strings.Replace(kind, "audio", "voice", 1), file.Name, file.Data
	default:
		why = "invalid message content"
	}
	return post, why
}

func (p *platform) post(w http.ResponseWriter, r *http.Request) {
	var in struct {
		Content, UUID string
		To            string `json:"receive_id"`
		Kind          string `json:"msg_type"`
		InThread      bool   `json:"reply_in_thread"`
		Reaction      struct {
			Emoji string `json:"emoji_type"`
		} `json:"reaction_type"`
	}
	body, _ := io.ReadAll(r.Body)
	_ = json.Unmarshal(body, &in)
	post, why := p.show(cmp.Or(in.Kind, "interactive"), in.Content)
	post.At, post.Key = channel.Address{Chat: in.To}, in.UUID
	switch id := r.PathValue("id"); {
	case len(body) > 30<<10 || len(in.UUID) > 50:
		refuse(w, 400, 230025, "The length of the message content reaches its limit.")
		return
	case in.Reaction.Emoji == "THUMBSUP" && strings.HasPrefix(id, "om_"):
		post.Reaction = in.Reaction.Emoji
	case why != "":
		refuse(w, 400, 230099, why)
		return
	case r.Method == http.MethodPatch && p.Edit(id, post.Text):
		succeed(w, fields{})
		return
	case id == root && in.InThread:
		post.At = channel.Address{Chat: room, Thread: root}
	case r.FormValue("receive_id_type") != map[string]string{room: "chat_id", "ou_a": "open_id", "ou_b": "open_id"}[in.To] || in.To == "":
		refuse(w, 400, 230034, "The receive_id is invalid.")
		return
	}
	switch id, trouble := p.Accept(r.Context(), post); trouble {
	case channeltest.Busy:
		w.Header().Set("X-Ogw-Ratelimit-Reset", "1")
		refuse(w, 400, 99991400, "request trigger frequency limit")
	case channeltest.Down:
		refuse(w, 500, 2200, "Internal Error")
	case channeltest.Gone:
		refuse(w, 400, 230013, "Bot has NO availability to this user.")
	default:
		p.messages.Store(id, fields{"message_id": id, "chat_id": strings.Replace(post.At.Chat, "ou_", "oc_", 1), "msg_type": in.Kind, "sender": fields{"id": app, "sender_type": "app"}, "body": fields{"content": in.Content}})
		succeed(w, fields{"message_id": id})
	}
}

// pack writes a frame, with all that its schema requires.
func pack(method uint64, payload []byte, headers ...string) (data []byte) {
	for i, value := range []uint64{7, 1 << 60, 33554678, method} {
		data = binary.AppendUvarint(append(data, byte(i+1)<<3), value)
	}
	for pair := range slices.Chunk(headers, 2) {
		data = append(data, field(0x2a, append(field(0x0a, []byte(pair[0])), field(0x12, []byte(pair[1]))...))...)
	}
	return append(data, field(0x42, payload)...)
}

func (p *platform) socket(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer conn.CloseNow() //nolint:errcheck // it may be closed
	for p.Connect(conn); ; {
		_, data, err := conn.Read(p.T.Context())
		if err != nil {
			return
		}
		required := map[uint64]bool{}
		walk(data, func(tag uint64, _, _ []byte) { required[tag] = true })
		var answer struct{ Code int }
		if f, ok := parse(data); !ok || !required[8] || !required[16] || !required[24] || !required[32] {
			p.T.Errorf("a frame lacks a required field: %x", data)
		} else if f.headers["type"] == "ping" && !p.mute.Load() {
			p.Write(pack(0, []byte(`{"PingInterval":1}`), "type", "pong"))
		} else if json.Unmarshal(f.payload, &answer) == nil && answer.Code == 200 && bytes.HasPrefix(data, pack(1, nil)[:18]) {
			p.Ack(f.headers["message_id"])
		}
	}
}

// emit cuts an event into pieces, and sends the last first. A message that comes again has a new event ID.
func (p *platform) emit(n int, kind string, event fields) {
	id := fmt.Sprint("e", p.events.Add(1))
	payload := channeltest.JSON(fields{"schema": "2.0", "header": fields{"event_id": id, "event_type": kind, "app_id": app}, "event": event})
	parts := slices.Collect(slices.Chunk(payload, 300))
	var frames [][]byte
	for i, part := range slices.Backward(parts) {
		frames = append(frames, pack(1, part, "type", "event", "message_id", id, "sum", fmt.Sprint(len(parts)), "seq", fmt.Sprint(i), "trace_id", id))
	}
	p.Deliver(id, n, frames...)
}

func (p *platform) write(n int, from, kind string, content, m fields) {
	m["message_id"], m["message_type"], m["content"], m["chat_id"] = fmt.Sprint("om_", n), kind, string(channeltest.JSON(content)), cmp.Or[any](m["chat_id"], "oc_"+from[3:])
	m["chat_type"] = map[bool]string{true: "group", false: "p2p"}[m["chat_id"] == room]
	p.emit(n, "im.message.receive_v1", fields{"sender": fields{"sender_id": fields{"open_id": from}, "sender_type": "user"}, "message": m})
}

func (p *platform) Say(s channeltest.Said) channel.Address {
	from := map[channeltest.Who]string{channeltest.Owner: "ou_a", channeltest.Stranger: "ou_b"}[s.From]
	at, m, kind, content, key := channel.Address{Chat: from}, fields{}, "text", fields{"text": s.Text}, fmt.Sprint("key", s.N)
	if s.Group {
		at.Chat, m["chat_id"] = room, room
	}
	if s.Thread {
		at.Thread, m["thread_id"], m["root_id"], m["parent_id"] = root, "omt_1", root, root
	}
	switch value, _ := p.values.Load(s.Press); {
	case s.Press != "":
		p.emit(s.N, "card.action.trigger", fields{"operator": fields{"open_id": from}, "action": fields{"tag": "button", "value": value}, "context": fields{"open_message_id": s.On, "open_chat_id": strings.Replace(at.Chat, "ou_", "oc_", 1)}})
		return at
	case s.Reaction != "":
		p.Await("the post to be known", func() bool { _, known := p.messages.Load(s.On); return known })
		p.emit(s.N, "im.message.reaction.created_v1", fields{"message_id": s.On, "operator_type": "user", "user_id": fields{"open_id": from}, "reaction_type": fields{"emoji_type": "THUMBSUP"}})
		return at
	case s.Mention:
		content["text"], m["mentions"] = "@_user_1 "+s.Text, []fields{{"key": "@_user_1", "name": "Helper", "id": fields{"open_id": "ou_bot"}}}
	case s.Image != nil:
		kind, content = "image", fields{"image_key": p.Put(channel.File{Key: key, Type: "image", Data: s.Image})}
	case s.File != nil:
		kind, content = "file", fields{"file_key": p.Put(channel.File{Key: key, Type: "file", Data: s.File}), "file_name": "notes.txt"}
	case s.Voice != nil:
		kind, content = "audio", fields{"file_key": p.Put(channel.File{Key: key, Type: "file", Data: s.Voice}), "duration": 2000}
	case s.Sticker:
		kind, content = "sticker", fields{"file_key": "sticker-1"}
	}
	p.write(s.N, from, kind, content, m)
	return at
}
