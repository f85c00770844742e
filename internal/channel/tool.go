package channel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"mime"
	"net/http"
	"path/filepath"
	"strings"

	"chela/internal/conversation"
	"chela/internal/journal"
	"chela/internal/markdown"
	"chela/internal/people"
	"chela/internal/store"
	"chela/internal/tool"
	"chela/internal/tools/files"
)

const maxFiles, maxFileSize = 10, 50_000_000

type messageArgs struct {
	Text    string   `json:"text,omitempty" jsonschema:"in Markdown"`
	Files   []string `json:"files,omitempty" jsonschema:"paths in the workspace"`
	React   string   `json:"react,omitempty" jsonschema:"an emoji to put on the last message"`
	Sticker string   `json:"sticker,omitempty" jsonschema:"the ID of one that you were sent"`
	To      string   `json:"to,omitempty" jsonschema:"another chat; ? lists them"`
}

// effect counts what goes to the turn's own chat as a read: its audience would see the answer too, and a repeat sends nothing.
func (in messageArgs) effect() tool.Effect {
	if in.To == "" || in.To == "?" {
		return tool.Effect{Kind: tool.Read, Paths: in.Files, Summary: strings.Join(in.Files, " ")}
	}
	return tool.Effect{Kind: tool.Write, Paths: in.Files, Service: &tool.Service{Name: "chats", Action: in.To}, Summary: in.To}
}

// Tool returns the tool by which an agent sends messages and files.
func (h *Hub) Tool() tool.Tool {
	return tool.New("message", "Send files, a message, a reaction or a sticker to this chat or another. Your answer is sent without this.",
		messageArgs.effect, h.message).As(tool.OnDemand)
}

func (h *Hub) message(ctx context.Context, env tool.Env, in messageArgs) (tool.Result, error) {
	caller, err := h.runner.Caller(ctx, env.Conversation)
	if err != nil {
		return tool.Result{}, err
	}
	id, notice := env.Conversation, conversation.Notice{Text: in.Text, To: caller.Origin}
	switch {
	case in.To != "" && caller.Owner != people.OwnerID:
		return tool.Result{}, errors.New("only the owner's own conversations can reach other chats; leave out to")
	case in.To == "?":
		list, err := ListChats(ctx, h.db)
		return tool.Result{Text: list}, err
	case in.To != "":
		chat, err := FindChat(ctx, h.db, in.To)
		if err == nil {
			err = chat.Reachable(ctx, h.db)
		}
		if err != nil {
			return tool.Result{}, err
		}
		id, notice.To = chat.ID, chat.Last.Origin
	case caller.Job != "" && len(in.Files) > 0:
		if id, notice.To, err = h.askedIn(ctx, caller); err != nil {
			return tool.Result{}, err
		}
	}
	if notice.To.Channel == "" {
		return tool.Result{}, errors.New(`this turn did not come from a chat app; name a chat with to ("?" lists them), or link to the file in your answer`)
	} else if id != env.Conversation { // the agent there is shown it, and can follow a reply
		notice.Job, notice.Untrusted = "message", caller.Exposed
	}
	letters, err := h.extras(env, notice.To, in)
	switch silent := strings.TrimSpace(in.Text) == ""; {
	case err != nil:
		return tool.Result{}, err
	case silent && len(letters) == 0:
		return tool.Result{}, errors.New("there is nothing to send")
	case silent:
		for _, l := range letters {
			notice.Text = Join(", ", notice.Text, l.text)
		}
		notice.Text, notice.To = "Sent "+markdown.Escape(notice.Text), Address{}
	}
	err = h.runner.Post(ctx, id, notice, func(tx *store.Tx, seq int64) error {
		err := journal.Claim(tx, "message:"+KeyOf(env.Conversation, env.Turn, env.Call, in))
		for i := 0; i < len(letters) && err == nil; i++ {
			l := newLetter(letters[i].to, "")
			letters[i].at, letters[i].letterID = l.at, letterID{fmt.Sprint(id, "/", i), seq}
			err = letters[i].insert(tx)
		}
		return err
	})
	if errors.Is(err, journal.ErrDuplicate) {
		letters, err = nil, nil
	}
	for i := 0; i < len(letters) && err == nil; i++ {
		if f := letters[i].File; f != nil {
			f.Data = nil
		}
		h.send(letters[i])
	}
	return tool.Result{Text: "It is stored, and on its way."}, err
}

// askedIn returns the conversation and the chat that get the outcome of a job's or a sub-agent's work.
func (h *Hub) askedIn(ctx context.Context, caller conversation.Caller) (string, Address, error) {
	part := caller.Part
	if part != nil && part.To.Channel != "" {
		return part.Above[0].Conversation, part.To, nil
	} else if part != nil || h.JobChat == nil {
		return "", Address{}, nil
	}
	return h.JobChat(ctx, caller.Job)
}

// extras returns a letter for each thing that is not text. Where the bot runs here, it refuses at once what that cannot send.
func (h *Hub) extras(env tool.Env, to Address, in messageArgs) (letters []*letter, err error) {
	d := h.door(to.Channel)
	if len(in.Files) > maxFiles {
		return nil, fmt.Errorf("send %d files at most", maxFiles)
	}
	for _, name := range in.Files {
		f := File{Name: filepath.Base(name)}
		if f.Data, err = files.Load(env, name, maxFileSize); err != nil {
			return nil, err
		} else if len(f.Data) == 0 {
			return nil, fmt.Errorf("%s is empty", name)
		}
		f.Type, _, _ = strings.Cut(cmp.Or(mime.TypeByExtension(filepath.Ext(name)), http.DetectContentType(f.Data)), ";")
		if f.Voice = strings.HasPrefix(string(f.Data[min(28, len(f.Data)):min(36, len(f.Data))]), "OpusHead"); f.Voice {
			f.Type = "audio/ogg"
		}
		if d != nil {
			err = as(d, "send files", func(Uploader) error { return d.fits(to, f) })
		}
		if letters = append(letters, &letter{to: to, text: store.Text(f.Name), extra: extra{File: &f}}); err != nil {
			return nil, err
		}
	}
	if in.Sticker != "" {
		if letters = append(letters, &letter{to: to, text: "a sticker", extra: extra{Sticker: in.Sticker}}); d != nil {
			err = as(d, "send stickers", func(Stickerer) error { return nil })
		}
	}
	if emoji := oneLine(in.React, 16); emoji != "" && err == nil {
		l := &letter{to: to, text: emoji, extra: extra{Emoji: emoji}}
		if letters = append(letters, l); d != nil {
			l.On = d.latest.Get(to)
			err = as(d, "react", func(Reactor) error { return nil })
		}
		if l.On == "" {
			err = cmp.Or(err, errors.New("there is no recent message there to react to"))
		}
	}
	return letters, err
}
