package wecom

import (
	"bytes"
	"cmp"
	"crypto/aes"
	"crypto/cipher"
	"crypto/md5"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/coder/websocket"

	"chela/internal/channel"
	"chela/internal/channel/channeltest"
)

const botID, secret, fileKey = "aib-stand-in", "secret-of-the-stand-in", "0123456789abcdefghijklmnopqrstuv"

// platform is WeCom, as its documents and its SDK describe it. It delivers once, and is never told that anything arrived.
type platform struct {
	channeltest.Line
	channeltest.Files
	url                            string
	serial                         atomic.Int64
	chats, requests, streams, used sync.Map
	repliesOnly                    atomic.Bool

	mu      sync.Mutex
	uploads map[string]*request
}

type request struct {
	Secret, ChatID, Msgtype, Type, Filename, MD5 string
	Bot                                          string `json:"bot_id"`
	ChatType                                     int    `json:"chat_type"`
	Markdown, Stream                             struct {
		ID, Content string
		Finish      bool
	}
	Image, File struct {
		ID string `json:"media_id"`
	}
	Card struct {
		Type    string                       `json:"card_type"`
		Task    string                       `json:"task_id"`
		Buttons []struct{ Text, Key string } `json:"button_list"`
	} `json:"template_card"`
	Size   int    `json:"total_size"`
	Count  int    `json:"total_chunks"`
	Upload string `json:"upload_id"`
	Index  int    `json:"chunk_index"`
	Data   []byte `json:"base64_data"`
	chunks [100][]byte
}

func start(board *channeltest.Board) channeltest.StandIn {
	p, mux := &platform{Line: channeltest.Line{Board: board, Kind: websocket.MessageText}, uploads: map[string]*request{}}, http.NewServeMux()
	server := httptest.NewServer(mux)
	board.T.Cleanup(server.Close)
	p.url = server.URL
	mux.HandleFunc("GET /{$}", p.socket)
	mux.HandleFunc("GET /cos/{key}", func(w http.ResponseWriter, r *http.Request) {
		f := p.Get(r.PathValue("key"))
		padding := 32 - len(f.Data)%32
		data := slices.Concat(f.Data, bytes.Repeat([]byte{byte(padding)}, padding))
		block, _ := aes.NewCipher([]byte(fileKey))
		cipher.NewCBCEncrypter(block, []byte(fileKey[:16])).CryptBlocks(data, data)
		w.Header().Set("Content-Disposition", `attachment; filename="`+url.PathEscape(f.Name)+`"`)
		_, _ = w.Write(data)
	})
	return p
}

func (p *platform) Config() channel.Config {
	return channel.Config{AppID: botID, Secret: secret, APIURL: p.url, Allow: []string{"a"}}
}

func (p *platform) socket(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return
	}
	defer conn.CloseNow() //nolint:errcheck // it may be closed
	defer p.Leave(conn)
	conn.SetReadLimit(1 << 20)
	for subscribed := false; ; {
		_, data, err := conn.Read(p.T.Context())
		if err != nil {
			return
		}
		var f struct {
			Cmd     string
			Headers map[string]string
			Body    request
		}
		_ = json.Unmarshal(data, &f)
		answer := func(code int, body fields) {
			_ = conn.Write(p.T.Context(), websocket.MessageText, channeltest.JSON(fields{"headers": f.Headers, "errcode": code, "errmsg": fmt.Sprint("see the code, hint: [", p.serial.Add(1), "]"), "body": body}))
		}
		switch {
		case f.Cmd == "aibot_subscribe" && f.Body.Bot == botID && f.Body.Secret == secret:
			subscribed = true
			if old := p.Connect(conn); old != nil {
				_ = old.Write(p.T.Context(), websocket.MessageText, []byte(`{"cmd":"aibot_event_callback","headers":{"req_id":"x"},"body":{"msgtype":"event","event":{"eventtype":"disconnected_event"}}}`))
			}
			answer(0, nil)
		case f.Cmd == "aibot_subscribe":
			answer(853000, nil)
		case !subscribed:
			answer(846609, nil)
		case f.Cmd == "ping":
			answer(0, nil)
		case strings.HasPrefix(f.Cmd, "aibot_upload_media_"):
			answer(p.upload(f.Cmd, f.Body))
		default:
			go func() { answer(p.post(f.Cmd, f.Headers["req_id"], f.Body), nil) }()
		}
	}
}

func (p *platform) upload(cmd string, r request) (int, fields) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch u := p.uploads[r.Upload]; {
	case cmd == "aibot_upload_media_init" && r.Size >= 5 && r.Size <= map[string]int{"file": 20 << 20, "image": 10 << 20}[r.Type] && r.Count <= 100:
		id := fmt.Sprint("upload", p.serial.Add(1))
		p.uploads[id] = &r
		return 0, fields{"upload_id": id}
	case cmd == "aibot_upload_media_chunk" && u != nil && r.Index < u.Count && len(r.Data) <= 512<<10:
		u.chunks[r.Index] = r.Data
		return 0, nil
	case cmd == "aibot_upload_media_finish" && u != nil:
		if data := slices.Concat(u.chunks[:]...); len(data) == u.Size && fmt.Sprintf("%x", md5.Sum(data)) == u.MD5 {
			return 0, fields{"type": u.Type, "media_id": p.Put(channel.File{Key: r.Upload, Name: u.Filename, Type: u.Type, Data: data})}
		}
	}
	return 40058, nil
}

func (p *platform) post(cmd, id string, r request) int {
	source := r.Markdown.Content + r.Stream.Content
	if strings.Contains(source, "<@") {
		p.T.Errorf("someone is mentioned in %.300q", source)
	}
	post, file := channeltest.Markdown(p.Board, source), p.Get(r.Image.ID+r.File.ID)
	post.Kind, post.Name, post.Data = file.Type, file.Name, file.Data
	for _, button := range r.Card.Buttons {
		post.Buttons = append(post.Buttons, channel.Button{Label: button.Text, Command: button.Key})
	}
	if chat, known := p.requests.Load(id); cmd == "aibot_respond_msg" && known {
		post.At.Chat = chat.(string)
	} else if cmd != "aibot_send_msg" || r.Msgtype == "stream" {
		return 846605
	} else if post.At.Chat = map[int]string{2: "group:"}[r.ChatType] + r.ChatID; p.repliesOnly.Load() {
		return 600039
	}
	_, written := p.chats.Load(post.At.Chat)
	_, repeated := p.used.LoadOrStore(r.Card.Task, true)
	shown, streaming := p.streams.Load(r.Stream.ID)
	switch {
	case !written:
		return 93006
	case len(source) > 20_480, source == "" && post.Buttons == nil && file.Type != r.Msgtype:
		return 40058
	case post.Buttons != nil && (repeated || r.Card.Type != "button_interaction" || !regexp.MustCompile(`^[\w@-]{1,128}$`).MatchString(r.Card.Task)):
		return 42014
	case streaming && p.Edit(shown.(string), post.Text):
		return 0
	}
	id, trouble := p.Accept(p.T.Context(), post)
	if r.Msgtype == "stream" && trouble == channeltest.None {
		p.streams.Store(r.Stream.ID, id)
	}
	return [...]int{channeltest.Busy: 846607, channeltest.Down: -1, channeltest.Gone: 93006}[trouble]
}

func (p *platform) media(name string, data []byte) fields {
	return fields{"url": p.url + "/cos/" + p.Put(channel.File{Key: fmt.Sprint(p.serial.Add(1)), Name: name, Data: data}), "aeskey": base64.RawStdEncoding.EncodeToString([]byte(fileKey))}
}

// write waits for a connection, since without one the message would be lost.
func (p *platform) write(s channeltest.Said, kind string, content fields) channel.Address {
	at := channel.Address{Chat: map[bool]string{true: "b", false: "a"}[s.From == channeltest.Stranger]}
	m, cmd, id := fields{"msgid": fmt.Sprint("msg", s.N), "aibotid": botID, "chattype": "single", "from": fields{"userid": at.Chat}, "msgtype": kind, kind: content}, "aibot_event_callback", fmt.Sprint("req", p.serial.Add(1))
	if s.Group {
		at.Chat, m["chattype"], m["chatid"] = "group:wrRoom", "group", "wrRoom"
	}
	if p.chats.Store(at.Chat, true); kind != "event" {
		cmd = "aibot_msg_callback"
		p.requests.Store(id, at.Chat)
	}
	if frame := channeltest.JSON(fields{"cmd": cmd, "headers": fields{"req_id": id}, "body": m}); !s.Group || s.Mention {
		p.Await("a connection", func() bool { return p.Write(bytes.ReplaceAll(frame, []byte(`\u0001`), []byte{1})) })
	}
	return at
}

func (p *platform) Say(s channeltest.Said) channel.Address {
	switch {
	case s.Press != "":
		return p.write(s, "event", fields{"eventtype": "template_card_event", "template_card_event": fields{"card_type": "button_interaction", "event_key": s.Press}})
	case s.Image != nil:
		return p.write(s, "image", p.media("a.png", s.Image))
	case s.File != nil:
		return p.write(s, "file", p.media("notes.txt", s.File))
	}
	return p.write(s, "text", fields{"content": cmp.Or(map[bool]string{true: "@Helper " + s.Text}[s.Mention], s.Text)})
}
