package dingtalk

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/coder/websocket"

	"chela/internal/channel"
	"chela/internal/channel/channeltest"
)

const app, secret, room = "dingabcdefgh", "client-secret-of-the-stand-in", "cidRoom+/=="

// platform is DingTalk, as its documents and its SDK describe it.
type platform struct {
	channeltest.Line
	channeltest.Files
	url                   string
	serial, epoch, pushes atomic.Int64
	tickets, sessions     sync.Map
	spent, throttled      atomic.Bool
	pong                  atomic.Value
}

func start(board *channeltest.Board) channeltest.StandIn {
	p, mux := &platform{Line: channeltest.Line{Board: board, Kind: websocket.MessageText}}, http.NewServeMux()
	server := httptest.NewServer(mux)
	board.T.Cleanup(server.Close)
	p.url = server.URL
	mux.HandleFunc("GET /connect", p.socket)
	mux.HandleFunc("GET /oss/{key}", func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("X-Acs-Dingtalk-Access-Token") != "" {
			board.T.Error("the token went to the file store")
		}
		_, _ = w.Write(p.Get(r.PathValue("key")).Data)
	})
	mux.HandleFunc("POST /", func(w http.ResponseWriter, r *http.Request) {
		status, answer := p.answer(r)
		w.WriteHeader(status)
		_, _ = w.Write(channeltest.JSON(answer))
	})
	return p
}

func (p *platform) Config() channel.Config {
	return channel.Config{AppID: app, Secret: secret, APIURL: p.url, Allow: []string{"$:LWCP_v1:$a"}}
}

// card is the content of any message.
type card struct {
	Content, Title, Text, PhotoURL, MediaID, FileName, FileType, Duration string
	Btns                                                                  []struct{ Title, ActionURL string }
}

func (p *platform) answer(r *http.Request) (int, fields) {
	token := fmt.Sprint("token-", p.epoch.Load())
	if r.URL.Path == "/media/upload" {
		file, header, err := r.FormFile("media")
		if r.FormValue("access_token") != token {
			return 200, fields{"errcode": 40014, "errmsg": "不合法的access_token"}
		} else if err != nil || header.Size > map[string]int64{"image": 20 << 20, "file": 20 << 20, "voice": 2 << 20}[r.FormValue("type")] {
			return 200, fields{"errcode": 40006, "errmsg": "不合法的文件大小"}
		}
		data, _ := io.ReadAll(file)
		return 200, fields{"errcode": 0, "media_id": p.Put(channel.File{Key: fmt.Sprint("@media", p.serial.Add(1)), Type: r.FormValue("type"), Data: data})}
	}
	var in struct {
		AppKey, AppSecret, ClientID, ClientSecret                              string
		RobotCode, DownloadCode, OpenConversationID, MsgKey, MsgParam, Msgtype string
		UserIDs                                                                []string
		Text, Markdown, ActionCard                                             card
	}
	body, _ := io.ReadAll(r.Body)
	_ = json.Unmarshal(body, &in)
	switch r.URL.Path {
	case "/v1.0/oauth2/accessToken":
		if in.AppKey != app || in.AppSecret != secret {
			return 400, fields{"code": "invalidClientIdOrSecret", "message": "无效的clientId或者clientSecret"}
		}
		return 200, fields{"accessToken": token, "expireIn": 7200}
	case "/v1.0/gateway/connections/open":
		if in.ClientID != app || in.ClientSecret != secret || r.Header.Get("Accept") != "application/json" || !strings.Contains(string(body), `"/v1.0/im/bot/messages/get"`) {
			return 401, fields{"code": "authFailed", "message": "鉴权失败"}
		}
		ticket := fmt.Sprint("ticket-", p.serial.Add(1))
		p.tickets.Store(ticket, true)
		return 200, fields{"endpoint": "ws" + p.url[4:] + "/connect", "ticket": ticket}
	case "/robot/sendBySession":
		chat, open := p.sessions.Load(r.FormValue("session"))
		post, ok := p.show(map[string]card{"text": in.Text, "markdown": in.Markdown, "actionCard": in.ActionCard}[in.Msgtype])
		if !open {
			return 200, fields{"errcode": 300001, "errmsg": "session 不存在"}
		} else if !ok || post.Data != nil || len(body) > 20_000 {
			return 200, fields{"errcode": 460101, "errmsg": "body 大小不合法"}
		}
		post.At.Chat = chat.(string)
		_, trouble := p.Accept(r.Context(), post)
		return 200, fields{"errcode": [...]int{channeltest.Busy: 130101, channeltest.Down: -1, channeltest.Gone: 300001}[trouble], "errmsg": "see the code"}
	}
	switch {
	case r.Header.Get("X-Acs-Dingtalk-Access-Token") != token:
		return 400, fields{"code": "InvalidAuthentication", "message": "不合法的access_token"}
	case in.RobotCode != app:
		return 400, fields{"code": "invalidParameter.robotCode.notExsit", "message": "机器人不存在"}
	case r.URL.Path == "/v1.0/robot/messageFiles/download":
		return 200, fields{"downloadUrl": p.url + "/oss/" + in.DownloadCode}
	case p.spent.Load():
		return 403, fields{"code": "Forbidden.AccessDenied.ApiCountLimitForOrg", "message": "调用量已超过限制"}
	case p.throttled.Swap(false):
		return 200, fields{"flowControlledStaffIdList": in.UserIDs}
	}
	var c card
	var flat map[string]string
	_, _ = json.Unmarshal([]byte(in.MsgParam), &c), json.Unmarshal([]byte(in.MsgParam), &flat)
	for i := 1; flat[fmt.Sprint("actionURL", i)] != ""; i++ {
		c.Btns = append(c.Btns, struct{ Title, ActionURL string }{flat[fmt.Sprint("actionTitle", i)], flat[fmt.Sprint("actionURL", i)]})
	}
	post, ok := p.show(c)
	key := map[string]string{"image": "sampleImageMsg", "voice": "sampleAudio", "file": "sampleFile", "": map[bool]string{true: "sampleText", false: "sampleMarkdown"}[c.Content != ""]}[post.Kind]
	if c.Btns != nil {
		key = fmt.Sprint("sampleActionCard", len(c.Btns))
	}
	if !ok || key != in.MsgKey || len(in.MsgParam) > 15_000 || key == "sampleAudio" && c.Duration == "" || key == "sampleFile" && c.FileType == "" {
		return 400, fields{"code": "invalidParameter.msgParam.invalid", "message": "参数不合法"}
	}
	switch {
	case r.URL.Path == "/v1.0/robot/groupMessages/send" && in.OpenConversationID == room:
		post.At.Chat = "group:" + room
	case r.URL.Path == "/v1.0/robot/oToMessages/batchSend" && len(in.UserIDs) == 1 && strings.HasPrefix(in.UserIDs[0], "staff-"):
		post.At.Chat = in.UserIDs[0]
	default:
		return 400, fields{"code": "staffId.notExisted", "message": "staffId不存在"}
	}
	p.pushes.Add(1)
	switch _, trouble := p.Accept(r.Context(), post); trouble {
	case channeltest.Busy:
		return 403, fields{"code": "Forbidden.AccessDenied.QpsLimitForApi", "message": "限流"}
	case channeltest.Down:
		return 500, fields{"code": "system.error", "message": "系统错误"}
	case channeltest.Gone:
		return 200, fields{"invalidStaffIdList": in.UserIDs}
	}
	return 200, fields{"processQueryKey": "key"}
}

func (p *platform) show(c card) (channeltest.Post, bool) {
	if strings.Contains(strings.ToLower(c.Text+c.Content), "dtmd://") {
		p.T.Errorf("text can send a command: %q", c.Text+c.Content)
	}
	post, file := channeltest.Markdown(p.Board, c.Text), p.Get(c.PhotoURL+c.MediaID)
	post.Text, post.Kind, post.Name, post.Data = post.Text+c.Content, file.Type, c.FileName, file.Data
	for _, button := range c.Btns {
		command, _ := url.PathUnescape(strings.TrimPrefix(button.ActionURL, "dtmd://dingtalkclient/sendMessage?content="))
		post.Buttons = append(post.Buttons, channel.Button{Label: button.Title, Command: command})
	}
	return post, (post.Text != "" || post.Data != nil) && (c.Text == "") == (c.Title == "") && utf8.RuneCountInString(c.Text+c.Content) <= 5000
}

func (p *platform) socket(w http.ResponseWriter, r *http.Request) {
	if _, fresh := p.tickets.LoadAndDelete(r.FormValue("ticket")); !fresh {
		w.WriteHeader(http.StatusUnauthorized)
		return
	}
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
		var answer struct {
			Code    int
			Headers struct{ MessageID string }
			Data    string
		}
		if json.Unmarshal(data, &answer) == nil && answer.Code == 200 {
			p.Ack(answer.Headers.MessageID)
			p.pong.Store(answer.Data)
		}
	}
}

func (p *platform) emit(n int, kind, topic string, data fields) {
	id := fmt.Sprint("frame-", p.serial.Add(1))
	p.Deliver(id, n, channeltest.JSON(fields{"specVersion": "1.0", "type": kind, "headers": fields{"topic": topic, "messageId": id, "contentType": "application/json"}, "data": string(channeltest.JSON(data))}))
}

// write delivers a message, whose own fields take the place of the usual ones.
func (p *platform) write(s channeltest.Said, own fields) channel.Address {
	who := map[bool]string{true: "b", false: "a"}[s.From == channeltest.Stranger]
	m := fields{"msgId": fmt.Sprint("msg", s.N), "conversationType": "1", "conversationId": "cid" + who, "senderId": "$:LWCP_v1:$" + who, "senderStaffId": "staff-" + who, "senderNick": s.From,
		"chatbotUserId": "$:LWCP_v1:$bot", "robotCode": app, "sessionWebhook": fmt.Sprint(p.url, "/robot/sendBySession?session=", s.N), "sessionWebhookExpiredTime": time.Now().Add(90 * time.Minute).UnixMilli(),
		"msgtype": "text", "text": fields{"content": " " + s.Text + s.Press}}
	for key, value := range own {
		m[key] = value
	}
	at := channel.Address{Chat: cmp.Or(m["senderStaffId"].(string), m["senderId"].(string))}
	if s.Group {
		at.Chat, m["conversationType"], m["conversationId"], m["isInAtList"] = "group:"+room, "2", room, true
	}
	if p.sessions.Store(fmt.Sprint(s.N), at.Chat); !s.Group || s.Mention {
		p.emit(s.N, "CALLBACK", "/v1.0/im/bot/messages/get", m)
	}
	return at
}

func (p *platform) Say(s channeltest.Said) channel.Address {
	for kind, data := range map[string][]byte{"picture": s.Image, "file": s.File, "audio": s.Voice} {
		if data != nil {
			content := fields{"downloadCode": p.Put(channel.File{Key: kind, Data: data})}
			if kind == "file" {
				content["fileName"] = "notes.txt"
			}
			return p.write(s, fields{"msgtype": kind, "text": nil, "content": content})
		}
	}
	return p.write(s, nil)
}
