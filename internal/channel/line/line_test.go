package line

import (
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"unicode/utf16"

	"chela/internal/channel"
	ct "chela/internal/channel/channeltest"
)

const token, secret, public = "channel-access-token", "channel-secret", "https://bot.example/hook"

func userID(who ct.Who) string { return fmt.Sprintf("U%032x", who) }

// standIn is the Messaging API.
type standIn struct {
	*ct.Board
	url            string
	tokens, media  sync.Map
	spent, expired atomic.Bool
	pushes         atomic.Int64
}

func start(b *ct.Board) ct.StandIn {
	s := &standIn{Board: b}
	server := httptest.NewServer(s)
	b.T.Cleanup(server.Close)
	s.url = server.URL
	return s
}

func (s *standIn) Cut() {}

func (s *standIn) Config() channel.Config {
	return channel.Config{Token: token, Secret: secret, APIURL: s.url, Allow: []string{userID(ct.Owner)}}
}

func (s *standIn) Say(said ct.Said) channel.Address {
	id, chat := fmt.Sprint(said.N), userID(said.From)
	m, source := fields{"id": id, "type": "text", "text": said.Text}, fields{"type": "user", "userId": chat}
	if said.Group {
		chat, source["type"], source["groupId"] = "C1", "group", "C1"
	}
	if said.Mention {
		m["text"], m["mention"] = "@🦀bot "+said.Text, fields{"mentionees": []fields{{"index": 0, "length": 6, "isSelf": true}}}
	}
	for kind, data := range map[string][]byte{"image": said.Image, "file": said.File, "audio": said.Voice} {
		if data != nil {
			m["type"], m["fileName"] = kind, map[string]string{"file": "notes.txt"}[kind]
			s.media.Store("/message/"+id+"/content", data)
		}
	}
	if said.Sticker {
		m["type"], m["packageId"], m["stickerId"], m["keywords"] = "sticker", "446", "1988", []string{"happy"}
	}
	e := fields{"type": "message", "message": m, "source": source, "webhookEventId": "E" + id, "replyToken": "T" + id}
	if said.Press != "" {
		e["type"], e["message"], e["postback"] = "postback", nil, fields{"data": said.Press}
	}
	s.tokens.Store("T"+id, chat)
	body, _ := json.Marshal(fields{"events": []fields{e}})
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	s.Deliver(said.N, body, "X-Line-Signature", base64.StdEncoding.EncodeToString(mac.Sum(nil)))
	return channel.Address{Chat: chat}
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	status, answer, path := 200, fields{}, strings.TrimPrefix(r.URL.Path, "/v2/bot")
	switch data, _ := s.media.Load(path); {
	case r.Header.Get("Authorization") != "Bearer "+token:
		status, answer["message"] = 401, "Authentication failed."
	case data != nil:
		_, _ = w.Write(data.([]byte))
		return
	case path == "/info", strings.HasSuffix(path, userID(ct.Owner)):
		answer["displayName"] = ct.Owner
	case path == "/channel/webhook/endpoint":
		answer = fields{"endpoint": public, "active": true}
	case path == "/message/reply", path == "/message/push":
		status, answer["message"] = s.send(r, path == "/message/push")
	default:
		status, answer["message"] = 404, "Not found"
	}
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(answer)
}

func (s *standIn) send(r *http.Request, push bool) (int, string) {
	var in struct {
		To, ReplyToken string
		Messages       []struct {
			Type, Text, OriginalContentURL, PackageID string
			Template                                  struct {
				Actions []struct{ Label, Data string }
			}
		}
	}
	_ = json.NewDecoder(r.Body).Decode(&in)
	chat, live := s.tokens.Load(in.ReplyToken)
	key := r.Header.Get("X-Line-Retry-Key")
	switch {
	case len(in.Messages) > 5, key != "" && (!push || !regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`).MatchString(key)):
		return 400, "The request body has 1 error(s)"
	case !push && (!live || s.expired.Load()):
		return 400, "Invalid reply token"
	case push && s.spent.Load():
		return 429, "You have reached your monthly limit."
	case push:
		chat = in.To
		s.pushes.Add(1)
	}
	for i, m := range in.Messages {
		p := ct.Post{At: channel.Address{Chat: chat.(string)}, Text: m.Text, Sticker: m.PackageID, Key: map[bool]string{true: fmt.Sprint(key, i)}[key != ""]}
		if len(utf16.Encode([]rune(m.Text))) > 5000 {
			return 400, "Length must be between 0 and 5000"
		}
		for _, a := range m.Template.Actions {
			p.Buttons = append(p.Buttons, channel.Button{Label: a.Label, Command: a.Data})
		}
		if _, query, ok := strings.Cut(cmp.Or(m.OriginalContentURL, m.Text), public); ok { // a person opens a link
			if resp, err := http.Get(s.Webhook + query); err == nil {
				_, params, _ := mime.ParseMediaType(resp.Header.Get("Content-Disposition"))
				p.Data, _ = io.ReadAll(resp.Body)
				p.Kind, p.Name = strings.Replace(m.Type, "text", "file", 1), params["filename"]
				resp.Body.Close()
			}
		}
		if _, trouble := s.Accept(r.Context(), p); trouble != ct.None {
			return map[ct.Trouble]int{ct.Busy: 429, ct.Down: 500, ct.Gone: 400}[trouble], "Failed to send messages"
		}
	}
	s.tokens.Delete(in.ReplyToken)
	return 200, ""
}

func TestContract(t *testing.T) {
	ct.Run(t, Platform(), start, map[string]string{"bold": "text messages have no styles", "threads": "bots see no threads", "progress": "nothing can be edited",
		"reactions in": "bots are not told of them", "reactions out": "bots cannot react", "voice out": "LINE plays no Opus, so it goes as a link"})
}

func TestRepliesAreFreeAndASpentQuotaLosesNothing(t *testing.T) {
	w := ct.New(t, Platform(), start).Start()
	s := w.StandIn.(*standIn)
	w.Ask(ct.Said{Text: "quick"}, "quick")
	w.Equal("pushes", s.pushes.Load(), int64(0))
	w.Settle()
	s.expired.Store(true)
	w.Equal("a push has a retry key", w.Ask(ct.Said{Text: "slow"}, "slow").Key != "", true)
	s.spent.Store(true)
	w.Say(ct.Said{Text: "held"})
	w.Await("it to be held", func() bool { return w.State().GivenUp == 1 })
	w.Equal("it says why", strings.Contains(w.State().Undelivered[0].Problem, "quota"), true)
	s.expired.Store(false)
	w.Ask(ct.Said{Text: "again"}, "again")
	w.Equal("the held one came along", slices.ContainsFunc(w.Posts(), func(p ct.Post) bool { return strings.Contains(p.Text, "held") }), true)
}

func TestTheWebhookRefusesABadSignatureAndAnUnknownFile(t *testing.T) {
	w := ct.New(t, Platform(), start).Start()
	w.Equal("the status", w.Call([]byte(`{"events":[]}`), "X-Line-Signature", "AAAA"), 401)
	resp, err := http.Get(w.Webhook + "?file=00")
	w.Must(err)
	defer resp.Body.Close()
	w.Equal("the status", resp.StatusCode, 404)
}
