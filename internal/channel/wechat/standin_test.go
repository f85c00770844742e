package wechat

import (
	"bytes"
	"crypto/aes"
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf16"

	"chela/internal/channel"
	"chela/internal/channel/channeltest"
)

const botID, token, fileKey = "b0t@im.bot", "b0t@im.bot:token-of-the-stand-in", "0123456789abcdef"

// platform is iLink, as Tencent's own client speaks it.
type platform struct {
	*channeltest.Board
	channeltest.Files
	server *httptest.Server

	mu      sync.Mutex
	log     []fields
	said    []int
	left    map[string]int // how many messages each still takes
	uploads map[string]request
	expired bool
	refused int
	typing  int
	scans   []fields // the statuses of a sign-in
}

type stored struct {
	Media struct {
		Query string `json:"encrypt_query_param"`
		Key   []byte `json:"aes_key"`
	}
	Text, Len string
	Name      string `json:"file_name"`
	Size      int    `json:"mid_size"`
}

type request struct {
	Cursor                      string `json:"get_updates_buf"`
	Ticket                      string `json:"typing_ticket"`
	MediaType                   int    `json:"media_type"`
	Filekey, Rawfilemd5, AESKey string
	Rawsize, Filesize           int
	Base                        map[string]string `json:"base_info"`
	Msg                         struct {
		To      string `json:"to_user_id"`
		Client  string `json:"client_id"`
		Type    int    `json:"message_type"`
		State   int    `json:"message_state"`
		Context string `json:"context_token"`
		Items   []struct {
			Type  int
			Text  stored `json:"text_item"`
			Image stored `json:"image_item"`
			File  stored `json:"file_item"`
		} `json:"item_list"`
	}
}

func start(board *channeltest.Board) channeltest.StandIn {
	p, mux := &platform{Board: board, left: map[string]int{}, uploads: map[string]request{}}, http.NewServeMux()
	p.server = httptest.NewServer(mux)
	board.T.Cleanup(p.server.Close)
	mux.HandleFunc("/ilink/bot/{method...}", func(w http.ResponseWriter, r *http.Request) {
		status, answer := p.answer(r)
		w.WriteHeader(status)
		_, _ = w.Write(channeltest.JSON(answer))
	})
	mux.HandleFunc("/c2c/{key}", p.store)
	return p
}

func (p *platform) Config() channel.Config {
	return channel.Config{AppID: botID, Token: token, APIURL: p.server.URL, Allow: []string{"a@im.wechat"}}
}

func (p *platform) Cut() { p.server.CloseClientConnections() }

func (p *platform) change(f func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	f()
}

func (p *platform) store(w http.ResponseWriter, r *http.Request) {
	if r.Header.Get("Authorization") != "" {
		p.T.Error("the token went to the file store")
	}
	if r.Method == http.MethodGet {
		data := p.Get(r.PathValue("key")).Data
		_, _ = w.Write(crypt(slices.Concat(data, bytes.Repeat([]byte{byte(16 - len(data)%16)}, 16-len(data)%16)), []byte(fileKey), true))
		return
	}
	var u request
	p.change(func() { u = p.uploads[r.PathValue("key")] })
	data, _ := io.ReadAll(r.Body)
	key, _ := hex.DecodeString(u.AESKey)
	if len(data) != u.Filesize || len(data) != u.Rawsize/16*16+16 || fmt.Sprintf("%x", md5.Sum(crypt(data, key, false)[:u.Rawsize])) != u.Rawfilemd5 {
		w.Header().Set("X-Error-Message", "the file is not as announced")
		w.WriteHeader(http.StatusBadRequest)
		return
	}
	w.Header().Set("X-Encrypted-Param", p.Put(channel.File{Key: u.Filekey, Name: u.AESKey, Type: map[int]string{1: "image", 3: "file"}[u.MediaType], Data: data[:u.Rawsize]}))
}

func crypt(data, key []byte, seal bool) []byte {
	block, _ := aes.NewCipher(key)
	for i := 0; i < len(data); i += 16 {
		map[bool]func(dst, src []byte){true: block.Encrypt, false: block.Decrypt}[seal](data[i:], data[i:])
	}
	return data
}

func (p *platform) answer(r *http.Request) (int, fields) {
	var in request
	body, _ := io.ReadAll(r.Body)
	_ = json.Unmarshal(body, &in)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch method := r.PathValue("method"); {
	case r.Header.Get("iLink-App-Id") != "bot":
		return 400, nil
	case method == "get_bot_qrcode" && r.FormValue("bot_type") == "3":
		return 200, fields{"qrcode": fmt.Sprint("code", len(p.scans)), "qrcode_img_content": fmt.Sprint("https://example.org/q/", len(p.scans))}
	case method == "get_qrcode_status":
		if p.scans[0]["status"] == "need_verifycode" && r.FormValue("verify_code") != "42" {
			return 200, p.scans[0]
		} else if p.scans[0]["status"] == "need_verifycode" {
			p.scans = p.scans[1:]
		}
		defer func() { p.scans = p.scans[1:] }()
		return 200, p.scans[0]
	case r.Header.Get("Authorization") != "Bearer "+token || r.Header.Get("AuthorizationType") != "ilink_bot_token" || p.expired:
		return 200, fields{"errcode": -14, "errmsg": "session timeout"}
	case r.Header.Get("X-WECHAT-UIN") == "" || in.Base["channel_version"] == "":
	case method == "msg/notifystart":
		return 200, fields{"ret": 0}
	case method == "getconfig":
		return 200, fields{"ret": 0, "typing_ticket": "ticket"}
	case method == "sendtyping" && in.Ticket == "ticket":
		p.typing++
		return 200, fields{}
	case method == "getuploadurl":
		p.uploads[in.Filekey] = in
		return 200, fields{"upload_full_url": p.server.URL + "/c2c/" + in.Filekey}
	case method == "getupdates":
		from, _ := strconv.Atoi(in.Cursor)
		for _, n := range p.said[:from] {
			p.Acknowledge(n)
		}
		for held := 0; held < 200 && from == len(p.log) && r.Context().Err() == nil; held++ {
			p.mu.Unlock()
			time.Sleep(5 * time.Millisecond)
			p.mu.Lock()
		}
		return 200, fields{"msgs": slices.Clone(p.log[from:]), "get_updates_buf": fmt.Sprint(len(p.log)), "longpolling_timeout_ms": 35000}
	case method == "sendmessage" && len(in.Msg.Items) == 1 && in.Msg.Type == 2 && in.Msg.State == 2 && in.Msg.Client != "":
		return p.post(r, in)
	}
	return 200, fields{"ret": -3, "errmsg": "invalid arguments"}
}

// post shows a backslash, as the app does.
func (p *platform) post(r *http.Request, in request) (int, fields) {
	it, closed := in.Msg.Items[0], fields{"ret": -2, "errmsg": "prepare failed"}
	post, attached := channeltest.Markdown(p.Board, strings.ReplaceAll(it.Text.Text, `\`, `\\`)), map[int]stored{2: it.Image, 4: it.File}[it.Type]
	file := p.Get(attached.Media.Query)
	post.At.Chat, post.Key, post.Kind, post.Name, post.Data = in.Msg.To, in.Msg.Client, file.Type, attached.Name, file.Data
	if len(utf16.Encode([]rune(it.Text.Text))) > 4000 || string(attached.Media.Key) != file.Name || it.Type == 4 && it.File.Len != fmt.Sprint(len(file.Data)) {
		p.T.Errorf("a message would not be shown: %.200v", it)
	}
	if p.left[in.Msg.To] <= 0 || !strings.HasPrefix(in.Msg.Context, in.Msg.To) {
		p.refused++
		return 200, closed
	}
	p.mu.Unlock()
	id, trouble := p.Accept(r.Context(), post)
	switch p.mu.Lock(); trouble {
	case channeltest.Busy:
		return 429, nil
	case channeltest.Down:
		return 200, fields{"ret": -1, "errmsg": "system error"}
	case channeltest.Gone:
		return 200, closed
	}
	p.left[in.Msg.To]--
	return 200, fields{"message_id": json.Number(id)}
}

func (p *platform) write(s channeltest.Said, it fields) channel.Address {
	from := map[bool]string{true: "b", false: "a"}[s.From == channeltest.Stranger] + "@im.wechat"
	p.change(func() {
		p.left[from], p.said = 10, append(p.said, s.N)
		p.log = append(p.log, fields{"message_id": uint64(1<<63) + uint64(s.N), "from_user_id": from, "to_user_id": botID, "message_type": 1, "context_token": fmt.Sprint(from, len(p.log)), "item_list": []fields{it}})
	})
	return channel.Address{Chat: from}
}

func (p *platform) Say(s channeltest.Said) channel.Address {
	media := fields{"full_url": p.server.URL + "/c2c/" + p.Put(channel.File{Key: fmt.Sprint(s.N), Data: slices.Concat(s.Image, s.File, s.Voice)})}
	switch hexKey := hex.EncodeToString([]byte(fileKey)); {
	case s.Image != nil:
		return p.write(s, fields{"type": 2, "image_item": fields{"media": media, "aeskey": hexKey}})
	case s.Voice != nil:
		media["aes_key"] = base64.StdEncoding.EncodeToString([]byte(fileKey))
		return p.write(s, fields{"type": 3, "voice_item": fields{"media": media, "encode_type": 6}})
	case s.File != nil:
		media["aes_key"] = base64.StdEncoding.EncodeToString([]byte(hexKey))
		return p.write(s, fields{"type": 4, "file_item": fields{"media": media, "file_name": "notes.txt"}})
	}
	return p.write(s, fields{"type": 1, "text_item": fields{"text": s.Text}})
}
