package whatsapp

import (
	"bytes"
	"cmp"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"unicode/utf8"

	"chela/internal/channel"
	ct "chela/internal/channel/channeltest"
)

const token, secret, number = "system-user-token", "the-app-secret", "1065"

// standIn is the Cloud API.
type standIn struct {
	*ct.Board
	url    string
	media  sync.Map
	closed atomic.Bool
	key    atomic.Value // of the last message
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
	return channel.Config{AppID: number, Token: token, Secret: secret, VerifyToken: "chosen-word", APIURL: s.url, Allow: []string{"+1 555-0100"}}
}

func (s *standIn) notify(n int, value fields) {
	value["metadata"] = fields{"phone_number_id": number}
	body, _ := json.Marshal(fields{"entry": []fields{{"changes": []fields{{"value": value}}}}})
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write(body)
	s.Deliver(n, body, "X-Hub-Signature-256", fmt.Sprintf("sha256=%x", mac.Sum(nil)))
}

func (s *standIn) Say(said ct.Said) channel.Address {
	id, chat, kind, content := fmt.Sprint(said.N), "15550100", "text", fields{"body": said.Text}
	m := fields{"id": "wamid." + id, "from": chat}
	if said.From == ct.Stranger { // who hides their number
		chat, m["from"], m["from_user_id"] = "US.77", nil, "US.77"
	}
	for k, data := range map[string][]byte{"image": said.Image, "document": said.File, "audio": said.Voice} {
		if data != nil {
			kind, content = k, fields{"id": id, "filename": "notes.txt"}
			s.media.Store(id, data)
		}
	}
	switch {
	case said.Sticker:
		kind, content = "sticker", fields{"id": id}
	case said.Reaction != "":
		kind, content = "reaction", fields{"emoji": said.Reaction}
	case said.Press != "":
		kind, content = "interactive", fields{"button_reply": fields{"id": said.Press}}
	}
	m["type"], m[kind] = kind, content
	s.closed.Store(s.closed.Load() && said.Text != "hello again")
	s.notify(said.N, fields{"messages": []fields{m}})
	return channel.Address{Chat: chat}
}

func (s *standIn) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	code, answer, path := 0, fields{}, strings.TrimPrefix(r.URL.Path, "/v24.0/")
	switch data, _ := s.media.Load(r.URL.Query().Get("mid")); {
	case r.Header.Get("Authorization") != "Bearer "+token:
		code = 190
	case data != nil:
		_, _ = w.Write(data.([]byte))
		return
	case r.Method == http.MethodGet:
		answer = fields{"verified_name": "Bot", "url": s.url + "/download?mid=" + path}
	case path == number+"/media" && r.FormValue("messaging_product") == "whatsapp":
		file, _, _ := r.FormFile("file")
		data, _ := io.ReadAll(file)
		s.media.Store("up", data)
		answer["id"] = "up"
	default:
		code = s.send(r)
	}
	if code != 0 {
		w.WriteHeader(cmp.Or(map[int]int{190: 401, 131000: 500}[code], 400))
		answer["error"] = fields{"code": code, "message": "Refused"}
	}
	_ = json.NewEncoder(w).Encode(answer)
}

func (s *standIn) send(r *http.Request) int {
	var in struct {
		message
		To, Recipient string
		Key           string `json:"biz_opaque_callback_data"`
		Interactive   struct {
			Body   struct{ Text string }
			Action struct {
				Buttons []struct{ Reply struct{ ID, Title string } }
			}
		}
	}
	_ = json.NewDecoder(r.Body).Decode(&in)
	p := ct.Post{At: channel.Address{Chat: cmp.Or(in.Recipient, strings.TrimPrefix(in.To, "+"))}, Text: in.Text.Body + in.Interactive.Body.Text,
		Reaction: in.Reaction.Emoji, Sticker: in.Sticker.ID, Name: in.Document.Filename}
	if buttons := len(in.Interactive.Action.Buttons); strings.Contains(in.To, ".") || buttons > 3 || utf8.RuneCountInString(p.Text) > map[bool]int{false: 4096, true: 1024}[buttons > 0] {
		return 100
	}
	bold := regexp.MustCompile(`(^|\s)\*(\S[^*\n]*)\*`)
	for _, found := range bold.FindAllStringSubmatch(p.Text, -1) {
		p.Bold = append(p.Bold, found[2])
	}
	p.Text = strings.ReplaceAll(bold.ReplaceAllString(p.Text, "$1$2"), "`", "")
	for _, b := range in.Interactive.Action.Buttons {
		p.Buttons = append(p.Buttons, channel.Button{Label: b.Reply.Title, Command: b.Reply.ID})
	}
	if data, ok := s.media.Load(in.Image.ID + in.Document.ID + in.Audio.ID); ok {
		p.Data, p.Kind = data.([]byte), map[string]string{"image": "image", "document": "file", "audio": "voice"}[in.Type]
	}
	failure := 131047
	if !s.closed.Load() {
		_, trouble := s.Accept(r.Context(), p)
		if failure = map[ct.Trouble]int{ct.Busy: 130429, ct.Down: 131000, ct.Gone: 131026}[trouble]; trouble == ct.Busy || trouble == ct.Down {
			return failure
		}
	}
	s.key.Store(in.Key)
	status := fields{"status": "sent", "biz_opaque_callback_data": in.Key}
	if failure != 0 { // which is told only after HTTP 200
		status["status"], status["errors"] = "failed", []fields{{"code": failure}}
	}
	s.notify(-1, fields{"statuses": []fields{status}})
	return 0
}

func TestContract(t *testing.T) {
	ct.Run(t, Platform(), start, map[string]string{"groups": "a business number cannot be added to people's groups", "threads": "there are none", "progress": "nothing can be edited"})
}

func TestAnAnswerThatFailsLaterIsHeldThroughARestart(t *testing.T) {
	w := ct.New(t, Platform(), start).Start()
	w.StandIn.(*standIn).closed.Store(true)
	w.Say(ct.Said{Text: "late"})
	w.Await("it to be held", func() bool { return w.State().GivenUp == 1 })
	w.Equal("it says why", strings.Contains(w.State().Undelivered[0].Problem, "24 hours"), true)
	w.Stop()
	w.Start().Say(ct.Said{Text: "hello again"})
	w.Find(0, "the held answer", func(p ct.Post) bool { return strings.Contains(p.Text, "said late") })
}

func TestAFailureAfterSentMakesADeadLetter(t *testing.T) {
	w := ct.New(t, Platform(), start).Start()
	s := w.StandIn.(*standIn)
	for _, status := range []string{"delivered", "failed"} {
		w.Ask(ct.Said{Text: status}, status)
		w.Settle()
		s.notify(-1, fields{"statuses": []fields{{"status": status, "biz_opaque_callback_data": s.key.Load(), "errors": []fields{{"code": 131026}}}}})
	}
	w.Await("the copies to go", func() bool { return w.Count(`channel_notes WHERE key LIKE 'kept %'`) == 0 })
	w.Equal("dead letters", w.State().GivenUp, 1)
	w.Equal("its text", w.State().Undelivered[0].Text, "You said failed")
}

func TestAnAlbumIsOneMessage(t *testing.T) {
	w := ct.New(t, Platform(), start).Start()
	var picture bytes.Buffer
	w.Must(png.Encode(&picture, image.NewGray(image.Rect(0, 0, 40, 40))))
	w.Say(ct.Said{Image: picture.Bytes()})
	w.Ask(ct.Said{Image: picture.Bytes()}, "You said")
	w.Equal("images", strings.Count(string(w.Model.Requests()[0].Raw), "data:image"), 2)
}

func TestTheHandshakeAndTheSignature(t *testing.T) {
	w := ct.New(t, Platform(), start).Start()
	w.Equal("the status", w.Call([]byte(`{}`), "X-Hub-Signature-256", "sha256=00"), 401)
	for word, good := range map[string]bool{"chosen-word": true, "other": false} {
		resp, err := http.Get(w.Webhook + "?hub.mode=subscribe&hub.challenge=42&hub.verify_token=" + word)
		w.Must(err)
		body, _ := io.ReadAll(resp.Body)
		resp.Body.Close()
		w.Equal("the challenge is returned", string(body) == "42", good)
	}
}
