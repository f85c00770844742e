package telegramtest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"chela/internal/channel"
	"chela/internal/channel/channeltest"
)

func (c *Call) read(r *http.Request) error {
	if r.Header.Get("Content-Type") == "application/json" {
		return json.NewDecoder(r.Body).Decode(c)
	}
	_, method, _ := strings.Cut(r.URL.Path, "/send")
	file, header, err := r.FormFile(strings.ToLower(method))
	if err != nil {
		return err
	}
	defer file.Close()
	c.Chat, _ = strconv.ParseInt(r.FormValue("chat_id"), 10, 64)
	c.Topic, _ = strconv.ParseInt(r.FormValue("message_thread_id"), 10, 64)
	c.Name = header.Filename
	c.Data, err = io.ReadAll(file)
	return err
}

// StandIn starts one for the contract.
func StandIn(board *channeltest.Board) channeltest.StandIn {
	s := New(board.T)
	s.board = board
	return contract{s}
}

type contract struct{ *Server }

func (s contract) Config() channel.Config {
	return channel.Config{Token: Token, APIURL: s.URL, Allow: []string{"1001"}}
}

func (s contract) Cut() { s.cut() }

func address(chat, topic int64) channel.Address {
	return channel.Address{Chat: fmt.Sprint(chat), Thread: strings.TrimPrefix(fmt.Sprint(topic), "0")}
}

func (s contract) Say(said channeltest.Said) channel.Address {
	id := map[channeltest.Who]int64{channeltest.Owner: 1001, channeltest.Stranger: 2001}[said.From]
	from := Fields{"id": id, "first_name": said.From}
	m := Message{From: id, Chat: id, Text: said.Text, With: Fields{"from": from, "message_id": said.N}}
	if said.Group {
		m.Chat = -100500
	}
	if said.Thread {
		m.Topic = 77
	}
	if said.Mention {
		m.Text = "@" + Username + " " + m.Text
	}
	switch {
	case said.Image != nil:
		m.With["photo"] = []Fields{s.Upload("", 800, said.Image)}
	case said.File != nil:
		m.With["document"] = s.Upload("text/plain", 0, said.File)
		m.With["document"].(Fields)["file_name"] = "notes.txt"
	case said.Voice != nil:
		m.With["voice"] = s.Upload("audio/ogg", 0, said.Voice)
	case said.Sticker:
		m.With["sticker"] = Fields{"file_id": "CAACAgIAAxkB", "emoji": "🦀"}
	}
	chat := Fields{"id": m.Chat, "type": "private"}
	other := map[bool]Fields{
		true:  {"callback_query": Fields{"id": fmt.Sprint(said.N), "from": from, "data": said.Press, "message": Fields{"message_id": 1, "chat": chat}}},
		false: {"message_reaction": Fields{"chat": chat, "user": from, "new_reaction": []Fields{{"type": "emoji", "emoji": said.Reaction}}}},
	}[said.Press != ""]
	if said.On == "" {
		s.Server.Say(m)
	}
	s.change(func() {
		if s.places[place{m.Chat, 0}] = true; said.On != "" && slices.Contains(s.lastPoll.Allowed, slices.Collect(maps.Keys(other))[0]) {
			other["update_id"] = len(s.updates) + firstUpdate
			s.updates = append(s.updates, other)
		}
		s.said[len(s.updates)-1] = said.N
	})
	return address(m.Chat, m.Topic)
}

// post carries out a call in a chat, on the board.
func (s *Server) post(ctx context.Context, call Call) (any, *Fault) {
	p := channeltest.Post{At: address(call.Chat, call.Topic), Name: call.Name, Data: call.Data, Sticker: call.Sticker,
		Kind: map[string]string{"sendPhoto": "image", "sendDocument": "file", "sendVoice": "voice"}[call.Method]}
	var entities []Entity
	var err error
	if call.Method == "sendMessage" || call.Method == "editMessageText" {
		p.Text, entities, err = Parse(call.Text, call.ParseMode)
	}
	for _, e := range entities {
		if e.Tag == "b" {
			p.Bold = append(p.Bold, e.Text)
		}
	}
	for _, button := range slices.Concat(call.Keyboard.Rows...) {
		if p.Buttons = append(p.Buttons, channel.Button{Label: button.Text, Command: button.Data}); len(button.Data) > 64 {
			err = errors.New("BUTTON_DATA_INVALID")
		}
	}
	for _, r := range call.Reaction {
		if p.Reaction = r.Emoji; r.Type != "emoji" || !slices.Contains(strings.Fields("👍 👎 ❤ 🔥 🎉 🙏 👌 👀"), r.Emoji) || call.Message == 0 {
			err = errors.New("REACTION_INVALID")
		}
	}
	s.mu.Lock()
	known := s.places[place{call.Chat, call.Topic}]
	s.mu.Unlock()
	switch id := fmt.Sprint(call.Message); {
	case err == nil && known && s.board == nil: // Calls has it
		return Fields{"message_id": 1}, nil
	case err != nil || !known:
		return nil, badRequest(cmp.Or(err, errors.New("chat not found")).Error())
	case call.Method == "editMessageText" && s.board.Edit(id, p.Text), call.Method == "deleteMessage" && s.board.Delete(id):
		return true, nil
	case call.Method == "editMessageText", call.Method == "deleteMessage":
		return nil, badRequest("message not found")
	}
	id, trouble := s.board.Accept(ctx, p)
	return Fields{"message_id": json.Number(id)}, map[channeltest.Trouble]*Fault{
		channeltest.Busy: {Status: http.StatusTooManyRequests, Description: "Too Many Requests: retry after 1", RetryAfter: 1},
		channeltest.Down: {Status: http.StatusBadGateway},
		channeltest.Gone: {Status: http.StatusForbidden, Description: "Forbidden: bot was blocked by the user"},
	}[trouble]
}
