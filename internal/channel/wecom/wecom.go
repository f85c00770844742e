// Package wecom is the channel for an intelligent robot on WeCom, over the long connection.
package wecom

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"chela/internal/channel"
	"chela/internal/channel/remote"
)

// group starts a group's address. A private chat's is the person's ID.
const group = "group:"

// Platform describes WeCom.
func Platform() channel.Platform {
	return channel.Platform{Name: "wecom", Title: "WeCom",
		Steps: []string{"In WeCom's Workspace, open Intelligent Robot (智能机器人) and create one in API mode, with the long connection. Give it a name without spaces."},
		Keys:  []channel.PlatformKey{{Key: "app_id", Label: "Bot ID"}, {Key: "secret", Label: "Secret"}},
		New: func(c channel.Config, notes channel.Notes) channel.Channel {
			return &bot{id: c.AppID, secret: c.Secret, notes: notes, api: remote.API{Title: "WeCom", Base: cmp.Or(c.APIURL, "wss://openws.work.weixin.qq.com"), Secrets: []string{c.Secret}}}
		}}
}

type bot struct {
	id, secret string
	notes      channel.Notes
	api        remote.API
	line       atomic.Pointer[line] // once it has subscribed
	replying   sync.Mutex           // since replies to one message share its request ID
}

// fields is a request that is not worth a type.
type fields = map[string]any

type frame struct {
	Cmd     string
	Headers struct {
		ID string `json:"req_id"`
	}
	Body    json.RawMessage
	Errcode int
	Errmsg  string
}

// line is one connection, which carries calls and their answers as well as messages.
type line struct {
	*remote.Socket
	api     remote.API
	waiting sync.Map // a channel for each request ID
	ended   chan struct{}
	err     error // why it has
}

// subscribe opens a line, which WeCom lets take the place of any other.
func (b *bot) subscribe(ctx context.Context, push remote.Push) (*line, error) {
	socket, err := b.api.Dial(ctx, b.api.Base, nil)
	if err != nil {
		return nil, err
	}
	l := &line{Socket: socket, api: b.api, ended: make(chan struct{})}
	go func() {
		defer close(l.ended)
		l.err = l.listen(ctx, push)
	}()
	if err := l.call(ctx, "aibot_subscribe", "", fields{"bot_id": b.id, "secret": b.secret}, nil); err != nil {
		l.close()
		return nil, err
	}
	return l, nil
}

func (l *line) close() {
	_ = l.CloseNow() // it may be closed
	<-l.ended
}

func (l *line) listen(ctx context.Context, push remote.Push) error {
	for {
		data, err := l.Next(ctx, 0)
		if err != nil {
			return err
		}
		data = bytes.Map(func(r rune) rune { return max(r, ' ') }, data) // WeCom leaves control characters unescaped
		var f frame
		var m message
		_ = json.Unmarshal(data, &f) // one that is odd matches nothing
		if f.Cmd == "aibot_event_callback" && json.Unmarshal(f.Body, &m) == nil && m.Event.Eventtype == "disconnected_event" {
			return errors.New("another program has connected as this robot, and WeCom allows only one: stop it, or give Chela a robot of its own")
		} else if f.Cmd == "aibot_msg_callback" || f.Cmd == "aibot_event_callback" {
			push(data, nil)
		} else if answer, ok := l.waiting.LoadAndDelete(f.Headers.ID); ok {
			answer.(chan frame) <- f
		}
	}
}

// call waits for WeCom's verdict. id is empty unless this is a reply.
func (l *line) call(ctx context.Context, cmd, id string, body fields, out any) error {
	if l == nil {
		return errors.New("there is no connection to WeCom just now")
	}
	id = cmp.Or(id, cmd+"_"+rand.Text())
	answer, request := make(chan frame, 1), fields{"cmd": cmd, "headers": fields{"req_id": id}}
	if body != nil {
		request["body"] = body
	}
	l.waiting.Store(id, answer)
	defer l.waiting.Delete(id)
	if err := l.Send(context.WithoutCancel(ctx), request); err != nil { // a write that is cut short ends the line for all
		return fmt.Errorf("cannot reach WeCom: %w", err)
	}
	var f frame
	select {
	case f = <-answer:
	case <-l.ended:
		if len(answer) == 0 {
			return l.err
		}
		f = <-answer
	case <-time.After(remote.Patience):
		_ = l.CloseNow() // or a late answer could pass for that of the next reply
		return errors.New("WeCom did not answer in time")
	}
	if f.Errcode != 0 {
		why, _, _ := strings.Cut(f.Errmsg, ", hint:") // the rest differs each time
		return l.api.Redact(&channel.Refusal{Reason: fmt.Sprintf("WeCom answered %d: %.300s", f.Errcode, why), Permanent: !slices.Contains([]int{-1, 6000, 45009, 45033, 846607, 846609}, f.Errcode)})
	} else if out != nil {
		return json.Unmarshal(f.Body, out)
	}
	return nil
}

func (b *bot) Identify(ctx context.Context) (string, error) {
	l, err := b.subscribe(ctx, func([]byte, func()) {})
	if err == nil {
		l.close()
	}
	return "the robot " + b.id, err
}

func (b *bot) Run(ctx context.Context, inbox channel.Inbox) {
	remote.Gather(ctx, inbox, b.notes, func(ctx context.Context, push remote.Push) error {
		l, err := b.subscribe(ctx, push)
		if err != nil {
			return err
		}
		defer l.close()
		defer b.line.Store(nil)
		b.line.Store(l)
		inbox.Report(nil)
		go l.Beat(ctx, 30*time.Second, func(ctx context.Context) error {
			err := l.call(ctx, "ping", "", nil, nil)
			if err == nil {
				inbox.Report(nil)
			}
			return err
		})
		<-l.ended
		return l.err
	}, func(ctx context.Context, data []byte) error { return b.take(ctx, inbox, data) })
}
