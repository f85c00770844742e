package telegramtest

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strings"
	"time"
)

func badRequest(why string) *Fault {
	return &Fault{Status: http.StatusBadRequest, Description: "Bad Request: " + why}
}

func (s *Server) answer(ctx context.Context, call Call) (result any, fault *Fault) {
	switch call.Method {
	case "getMe":
		return bot(), nil
	case "getUpdates":
		return s.getUpdates(ctx, call)
	case "getFile":
		if data, ok := s.files.Load(call.File); !ok {
			return nil, badRequest("invalid file_id")
		} else if len(data.([]byte)) > 20<<20 {
			return nil, badRequest("file is too big")
		}
		return Fields{"file_id": call.File, "file_path": "photos/" + call.File}, nil
	case "setMyCommands":
		for _, c := range call.Commands {
			if len(c.Command) > 32 || strings.Trim(c.Command, "abcdefghijklmnopqrstuvwxyz0123456789_") != "" || c.Description == "" || units(c.Description) > 256 {
				return nil, badRequest("BOT_COMMAND_INVALID")
			}
		}
		return true, nil
	case "answerCallbackQuery":
		return true, nil
	case "sendPhoto", "sendDocument", "sendVoice", "sendSticker", "setMessageReaction":
		return s.post(ctx, call)
	case "sendMessage", "editMessageText", "deleteMessage", "sendChatAction":
		if s.board != nil && call.Method != "sendChatAction" {
			return s.post(ctx, call)
		}
		s.change(func() { result, fault = s.actInChat(call) })
		return result, fault
	}
	return nil, &Fault{Status: http.StatusNotFound, Description: "Not Found"}
}

// getUpdates forgets an update only when an offset is past it.
func (s *Server) getUpdates(ctx context.Context, call Call) (any, *Fault) {
	mine, limit := 0, min(cmp.Or(call.Limit, 100), 100)
	s.change(func() {
		if call.Offset == s.lastPoll.Offset && call.At.Sub(s.lastPoll.At) < 500*time.Millisecond {
			limit = 1 // as Telegram's server does to a client that seems to spin
		}
		s.poll++
		mine, s.lastPoll = s.poll, call
		s.confirmed = max(s.confirmed, min(int(call.Offset-firstUpdate), len(s.updates)))
		for i, n := range s.said {
			if i < s.confirmed {
				s.board.Acknowledge(n)
			}
		}
	})
	for timeout := time.After(time.Duration(call.Timeout) * time.Second); ; {
		s.mu.Lock()
		pending, changed, latest := s.updates[s.confirmed:], s.changed, s.poll
		s.mu.Unlock()
		if mine != latest {
			return nil, &Fault{Status: http.StatusConflict, Description: "Conflict: terminated by other getUpdates request; make sure that only one bot instance is running"}
		}
		if len(pending) > 0 {
			return pending[:min(len(pending), limit)], nil
		}
		select {
		case <-changed:
		case <-timeout:
			return []Fields{}, nil
		case <-ctx.Done():
			return nil, nil
		}
	}
}

func (s *Server) actInChat(call Call) (any, *Fault) {
	i := slices.IndexFunc(s.posts, func(p Post) bool { return p.ID == call.Message && p.Chat == call.Chat && !p.Deleted })
	switch {
	case s.closed[call.Chat] != nil:
		return nil, s.closed[call.Chat]
	case !s.places[place{call.Chat, 0}]:
		return nil, badRequest("chat not found")
	case !s.places[place{call.Chat, call.Topic}]:
		return nil, badRequest("message thread not found")
	case call.Method == "sendChatAction" && call.Action != "typing":
		return nil, badRequest("wrong parameter action in request")
	case call.Method == "sendChatAction":
		return true, nil
	case call.Method == "deleteMessage" && i < 0:
		return nil, badRequest("message to delete not found")
	case call.Method == "deleteMessage":
		s.posts[i].Deleted = true
		return true, nil
	case call.Method == "editMessageText" && i < 0:
		return nil, badRequest("message to edit not found")
	}
	text, entities, err := Parse(call.Text, call.ParseMode)
	if err != nil {
		return nil, badRequest(err.Error())
	}
	if call.Method == "sendMessage" {
		s.newMessage(call.Chat, call.Topic, bot())["text"] = text
		i, s.posts = len(s.posts), append(s.posts, Post{ID: int64(len(s.messages)), Chat: call.Chat, Topic: call.Topic, Quiet: call.Quiet})
	}
	post := &s.posts[i]
	if post.Raw == call.Text {
		return nil, badRequest("message is not modified: specified new message content and reply markup are exactly the same as a current content and reply markup of the message")
	}
	post.Text, post.Raw, post.Entities, post.Previews = text, call.Text, entities, !call.Previews.Disabled
	return s.messages[post.ID-1], nil
}
