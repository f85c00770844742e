package slack

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"html"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	official "github.com/slack-go/slack"

	"chela/internal/channel"
	"chela/internal/channel/channeltest"
)

const (
	botToken = "xoxb-1-2-standin"
	appToken = "xapp-1-A1-standin"
	epoch    = "1700000000."
	root     = epoch + "000000" // of the thread
)

type fields = map[string]any

type held struct {
	Name   string
	Data   []byte
	length int
}

// standIn keeps to Slack's Web API and Socket Mode. It does not keep events for an app that is not connected.
type standIn struct {
	*httptest.Server
	board *channeltest.Board

	mu      sync.Mutex
	conn    *websocket.Conn
	clock   int
	history []fields
	stamps  map[int]string // by Said.N
	waiting map[string]int // envelopes
	files   map[string]held
	refuse  map[string]string // errors, by method
}

func start(board *channeltest.Board) channeltest.StandIn {
	s := &standIn{board: board, stamps: map[int]string{}, waiting: map[string]int{}, files: map[string]held{}, refuse: map[string]string{},
		history: []fields{{"channel": "C1", "ts": root, "thread_ts": root, "user": "U2", "text": "Lunch &amp; plans"}}}
	mux := http.NewServeMux()
	mux.HandleFunc("POST /api/{method}", s.call)
	mux.HandleFunc("/link", s.link)
	mux.HandleFunc("/files/{id}", s.file)
	s.Server = httptest.NewServer(mux)
	board.T.Cleanup(func() { s.Cut(); s.Close() })
	return s
}

func (s *standIn) Config() channel.Config {
	return channel.Config{Token: botToken, AppToken: appToken, APIURL: s.URL, Allow: []string{"U1"}}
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

func (s *standIn) link(w http.ResponseWriter, r *http.Request) {
	conn, err := websocket.Accept(w, r, &websocket.AcceptOptions{InsecureSkipVerify: true})
	if err != nil {
		return
	}
	defer conn.CloseNow() //nolint:errcheck // it may be closed already
	s.with(func() {
		s.conn, err = conn, wsjson.Write(r.Context(), conn, fields{"type": "hello", "num_connections": 1})
	})
	for err == nil {
		var ack envelope
		err = wsjson.Read(r.Context(), conn, &ack)
		s.with(func() {
			s.board.Acknowledge(s.waiting[ack.ID])
			delete(s.waiting, ack.ID)
		})
	}
}

// push needs s.mu.
func (s *standIn) push(n int, kind string, payload fields) {
	s.clock++
	id := fmt.Sprint("envelope", s.clock)
	if s.waiting[id] = n; s.conn != nil {
		_ = wsjson.Write(context.Background(), s.conn, fields{"envelope_id": id, "type": kind, "payload": payload})
	}
}

// event has Slack deliver one, and keeps a message in its chat's history.
func (s *standIn) event(n int, e fields) {
	s.with(func() {
		s.clock++
		stamp, again := s.stamps[n]
		if !again || n == 0 {
			stamp = fmt.Sprintf("%s%06d", epoch, 100_000+s.clock)
		}
		s.stamps[n], e["ts"], e["event_ts"], e["type"] = stamp, stamp, stamp, cmp.Or(e["type"], "message")
		if e["type"] == "message" && (!again || n == 0) {
			s.history = append(s.history, e)
		}
		s.push(n, "events_api", fields{"type": "event_callback", "team_id": "T1", "event": e})
	})
}

func (s *standIn) Say(said channeltest.Said) channel.Address {
	user := map[channeltest.Who]string{channeltest.Owner: "U1", channeltest.Stranger: "U2"}[said.From]
	at, e := channel.Address{Chat: "D" + user}, fields{"user": user}
	text := strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(said.Text)
	if said.Group {
		at.Chat = "C1"
	}
	if said.Thread {
		at.Thread, e["thread_ts"], e["parent_user_id"] = root, root, "U2"
	}
	if said.Mention {
		text = "<@UBOT> " + text
	}
	e["channel"], e["text"] = at.Chat, text
	for _, f := range []struct {
		name, mediaType, subtype string
		data                     []byte
	}{{"a.png", "image/png", "", said.Image}, {"notes.txt", "text/plain", "", said.File}, {"audio_message.ogg", "audio/ogg", "slack_audio", said.Voice}} {
		if f.data != nil {
			s.with(func() { s.files[f.name] = held{Data: f.data} })
			e["subtype"], e["files"] = "file_share", []fields{{"name": f.name, "mimetype": f.mediaType, "subtype": f.subtype, "url_private": s.URL + "/files/" + f.name}}
		}
	}
	on := channeltest.Post{}
	for _, p := range s.board.Posts() {
		if p.ID == said.On {
			on, at = p, p.At
		}
	}
	switch {
	case said.Press != "":
		s.with(func() {
			s.push(said.N, "interactive", fields{"type": "block_actions", "user": fields{"id": user}, "channel": fields{"id": at.Chat},
				"message": fields{"ts": stampOf(on.ID), "thread_ts": at.Thread}, "actions": []fields{{"value": said.Press, "action_ts": fmt.Sprint(epoch, said.N)}}})
		})
	case said.Reaction != "":
		s.event(said.N, fields{"type": "reaction_added", "user": user, "reaction": "+1::skin-tone-3", "item_user": "UBOT", "item": fields{"channel": at.Chat, "ts": stampOf(on.ID)}})
	default:
		s.event(said.N, e)
	}
	return at
}

func stampOf(id string) string { return epoch + "00" + id }

func (s *standIn) file(w http.ResponseWriter, r *http.Request) {
	data, _ := io.ReadAll(r.Body)
	s.with(func() {
		switch f := s.files[r.PathValue("id")]; {
		case r.Method == http.MethodPost && len(data) != f.length:
			w.WriteHeader(http.StatusBadRequest)
		case r.Method == http.MethodPost:
			s.files[r.PathValue("id")] = held{Name: f.Name, Data: data}
			fmt.Fprint(w, "OK - ", len(data))
		case r.Header.Get("Authorization") != "Bearer "+botToken || s.refuse["download"] != "":
			fmt.Fprint(w, "<!DOCTYPE html><title>Sign in</title>")
		default:
			_, _ = w.Write(f.Data)
		}
	})
}

func (s *standIn) call(w http.ResponseWriter, r *http.Request) {
	method, token := r.PathValue("method"), cmp.Or(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer "), r.FormValue("token"))
	var answer fields
	var fault string
	s.with(func() { fault = s.refuse[method] })
	switch {
	case token != map[bool]string{true: appToken, false: botToken}[method == "apps.connections.open"]:
		fault = "invalid_auth"
	case fault != "":
	case strings.HasPrefix(method, "chat."), method == "reactions.add", method == "files.completeUploadExternal":
		answer, fault = s.post(method, r)
	default:
		s.with(func() { answer, fault = s.look(method, r) })
	}
	if w.Header().Set("Content-Type", "application/json"); fault == "ratelimited" {
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	}
	all := fields{"ok": fault == "", "error": fault}
	maps.Copy(all, answer)
	_ = json.NewEncoder(w).Encode(all)
}

func (s *standIn) look(method string, r *http.Request) (fields, string) {
	switch method {
	case "auth.test":
		return fields{"user_id": "UBOT", "user": "chela", "team_id": "T1"}, ""
	case "apps.connections.open":
		return fields{"url": "ws" + strings.TrimPrefix(s.URL, "http") + "/link?ticket=1"}, ""
	case "users.info":
		return fields{"user": fields{"profile": fields{"real_name": map[string]channeltest.Who{"U1": channeltest.Owner, "U2": channeltest.Stranger}[r.FormValue("user")]}}}, ""
	case "files.getUploadURLExternal":
		id := fmt.Sprint("F", len(s.files))
		length, _ := strconv.Atoi(r.FormValue("length"))
		s.files[id] = held{Name: r.FormValue("filename"), length: length}
		return fields{"file_id": id, "upload_url": s.URL + "/files/" + id}, map[int]string{0: "invalid_arguments"}[length]
	case "conversations.history", "conversations.replies":
		var found []fields
		for _, m := range s.history {
			m, thread, ts := maps.Clone(m), r.FormValue("ts"), m["ts"].(string)
			for _, reply := range s.history {
				if reply["thread_ts"] == ts && reply["ts"] != ts {
					m["thread_ts"], m["latest_reply"] = ts, reply["ts"]
				}
			}
			if m["channel"] == r.FormValue("channel") && (ts == thread || ts > r.FormValue("oldest") && cmp.Or(m["thread_ts"], any(ts)) == cmp.Or(thread, ts)) {
				delete(m, "channel")
				found = append(found, m)
			}
		}
		if method == "conversations.history" {
			slices.Reverse(found)
		} else if found == nil {
			return nil, "thread_not_found"
		}
		from, _ := strconv.Atoi(r.FormValue("cursor"))
		to := min(from+15, len(found)) // Slack may give fewer than are asked for
		return fields{"messages": found[from:to], "response_metadata": fields{"next_cursor": map[bool]string{true: strconv.Itoa(to)}[to < len(found)]}}, ""
	}
	return nil, "unknown_method"
}

func (s *standIn) post(method string, r *http.Request) (fields, string) {
	p := channeltest.Post{At: channel.Address{Chat: cmp.Or(r.FormValue("channel"), r.FormValue("channel_id")), Thread: r.FormValue("thread_ts")}}
	if !slices.Contains([]string{"DU1", "DU2", "C1"}, p.At.Chat) {
		return nil, "channel_not_found"
	}
	id := strings.TrimPrefix(r.FormValue("ts"), epoch+"00")
	switch method {
	case "chat.delete":
		return nil, map[bool]string{false: "message_not_found"}[s.board.Delete(id)]
	case "reactions.add":
		if p.Reaction = r.FormValue("name"); !regexp.MustCompile(`^[a-z0-9_+-]+$`).MatchString(p.Reaction) || r.FormValue("timestamp") == "" {
			return nil, "invalid_name"
		}
	case "files.completeUploadExternal":
		var files []struct{ ID string }
		if json.Unmarshal([]byte(r.FormValue("files")), &files) != nil || len(files) != 1 {
			return nil, "invalid_arguments"
		}
		s.with(func() { p.Name, p.Data = s.files[files[0].ID].Name, s.files[files[0].ID].Data })
		p.Kind = map[bool]string{true: "image", false: "file"}[strings.HasSuffix(p.Name, ".png")]
	default:
		if fault := s.read(&p, r); fault != "" {
			return nil, fault
		} else if method == "chat.update" {
			return nil, map[bool]string{false: "message_not_found"}[s.board.Edit(id, p.Text)]
		} else if r.FormValue("unfurl_links") != "false" || r.FormValue("unfurl_media") != "false" {
			s.board.T.Error("Slack would fetch links")
		}
	}
	id, trouble := s.board.Accept(r.Context(), p)
	if trouble == channeltest.None && p.Reaction == "" {
		s.event(0, fields{"channel": p.At.Chat, "user": "UBOT", "bot_id": "B1", "text": "my own words"})
	}
	return fields{"ts": stampOf(id)}, map[channeltest.Trouble]string{channeltest.Busy: "ratelimited", channeltest.Down: "internal_error", channeltest.Gone: "is_archived"}[trouble]
}

// read takes blocks apart with slack-go's types.
func (s *standIn) read(p *channeltest.Post, r *http.Request) (fault string) {
	text, raw := r.FormValue("text"), r.FormValue("blocks")
	if strings.Contains(text, "<") || raw == "" && r.FormValue("mrkdwn") != "false" || r.FormValue("link_names") != "" {
		s.board.T.Errorf("Slack would read markup or mentions in %.100q", text)
	}
	var blocks official.Blocks
	switch {
	case text+raw == "":
		return "no_text"
	case len([]rune(text)) > 4000:
		return "msg_too_long"
	case len([]rune(raw)) > 13_200:
		s.board.T.Error("the blocks are too long")
		return "msg_blocks_too_long"
	case raw == "":
		p.Text = html.UnescapeString(text)
		return ""
	case json.Unmarshal([]byte(raw), &blocks) != nil:
		return "invalid_blocks_format"
	}
	for _, block := range blocks.BlockSet {
		if row, ok := block.(*official.ActionBlock); ok {
			for _, e := range row.Elements.ElementSet {
				p.Buttons = append(p.Buttons, channel.Button{Label: e.(*official.ButtonBlockElement).Text.Text, Command: e.(*official.ButtonBlockElement).Value})
			}
			continue
		}
		for _, section := range block.(*official.RichTextBlock).Elements {
			var parts []official.RichTextSectionElement
			switch section := section.(type) {
			case *official.RichTextSection:
				parts = section.Elements
			case *official.RichTextQuote:
				parts = section.Elements
			case *official.RichTextPreformatted:
				parts = section.Elements
			}
			if len(parts) == 0 {
				return "invalid_blocks"
			}
			for _, part := range parts {
				if link, ok := part.(*official.RichTextSectionLinkElement); ok {
					p.Text += link.Text
				} else if run, ok := part.(*official.RichTextSectionTextElement); !ok || run.Text == "" {
					return "invalid_blocks"
				} else if p.Text += run.Text; run.Style != nil && run.Style.Bold {
					p.Bold = append(p.Bold, run.Text)
				}
			}
			p.Text += "\n"
		}
	}
	return ""
}
