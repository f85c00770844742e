package discord

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/coder/websocket"

	"chela/internal/channel"
	"chela/internal/channel/remote"
)

// The gateway's operations.
const (
	opDispatch  = 0
	opHeartbeat = 1
	opIdentify  = 2
	opResume    = 6
	opReconnect = 7
	opInvalid   = 9
	opHello     = 10
	opBeatHeard = 11
)

// intents asks for servers, for messages and reactions there and in private, and for what messages say.
const intents = 1<<0 | 1<<9 | 1<<10 | 1<<12 | 1<<13 | 1<<15

var errNoSession = errors.New("Discord has ended the session")

type frame struct {
	Op   int             `json:"op"`
	Data json.RawMessage `json:"d"`
	Seq  int64           `json:"s,omitempty"`
	Type string          `json:"t,omitempty"`
}

func frameOf(op int, data any) frame {
	raw, _ := json.Marshal(data) // strings and numbers cannot fail
	return frame{Op: op, Data: raw}
}

// session is what READY says, and is noted with Seq.
type session struct {
	ID   string `json:"session_id"`
	URL  string `json:"resume_gateway_url"`
	User user   `json:"user"`
	Seq  int64  `json:"seq"`
}

// listener is one run of a bot. Discord is told no sequence number until that event is stored.
type listener struct {
	*bot
	remote.Backlog
	session    session
	stored     atomic.Int64
	identified time.Time
	roles      map[string]string // the bot's own, by server
}

func (b *bot) Run(ctx context.Context, inbox channel.Inbox) {
	l := &listener{bot: b, roles: map[string]string{}}
	l.Backlog = remote.Backlog{Notes: b.notes, Inbox: inbox, Read: l.history}
	if remote.Insist(ctx, inbox, func() error {
		saved, err := b.notes.Get(ctx, "session")
		_ = json.Unmarshal([]byte(saved), &l.session) // without one, it starts afresh
		l.stored.Store(l.session.Seq)
		return cmp.Or(err, l.Load(ctx))
	}) {
		channel.Stay(ctx, inbox, l.connect)
	}
}

func (l *listener) save() error {
	l.session.Seq = l.stored.Load()
	data, _ := json.Marshal(l.session)
	return l.notes.Set("session", string(data))
}

// greeting returns where to connect, and what to say first.
func (l *listener) greeting(ctx context.Context) (address string, first frame, err error) {
	if l.session.ID != "" {
		return l.session.URL, frameOf(opResume, map[string]any{"token": l.token, "session_id": l.session.ID, "seq": l.stored.Load()}), nil
	}
	var gateway struct {
		URL   string
		Limit struct {
			Remaining  int
			ResetAfter time.Duration `json:"reset_after"`
		} `json:"session_start_limit"`
	}
	if err = l.api.Get(ctx, "/gateway/bot", &gateway); err == nil && gateway.Limit.Remaining < 5 { // past the limit, Discord resets the token
		err = &channel.Refusal{Reason: "the bot has used up Discord's sessions for a day, and waits for more; does another program use its token?", RetryAfter: gateway.Limit.ResetAfter * time.Millisecond}
	} else if err == nil {
		channel.Pause(ctx, time.Until(l.identified.Add(l.spacing)))
		l.identified = time.Now()
	}
	return gateway.URL, frameOf(opIdentify, map[string]any{"token": l.token, "intents": intents, "properties": map[string]string{"os": runtime.GOOS, "browser": "chela", "device": "chela"}}), err
}

func (l *listener) connect(ctx context.Context) error {
	address, first, err := l.greeting(ctx)
	if err != nil {
		return err
	}
	var socket *remote.Socket
	if err = errors.New("the gateway that was named is not Discord's; check api_url"); l.api.Owns(address, "discord.gg") {
		socket, err = l.api.Dial(ctx, address+"?v=10&encoding=json", nil)
	}
	if err != nil {
		// The session's own host may be gone. If all of Discord is out of reach, the session may yet be good.
		if l.session.ID != "" && l.api.Get(ctx, "/gateway", nil) == nil {
			l.session = session{}
		}
		return err
	}
	err = l.Serve(ctx, func(queue func(func() error)) error { return l.listen(ctx, socket, first, queue) })
	fatal := ""
	switch code := websocket.CloseStatus(err); {
	case code == 4004:
		fatal = wrongToken
	case code == 4014:
		fatal = "Turn on Message Content Intent on the application's Bot page"
	case code >= 4010 && code <= 4013:
		fatal = "Discord refuses this kind of connection; a bot in 2,500 servers or more cannot be used"
	case errors.Is(err, errNoSession):
		l.session, err = session{}, nil
	case code == 4003, code == 4007, code == 4009:
		l.session = session{}
	}
	if fatal != "" { // each try spends one of a thousand sessions a day
		l.session, err = session{}, &channel.Refusal{Reason: fmt.Sprintf("%v. %s. The next try is in five minutes", l.api.Redact(err), fatal), RetryAfter: 5 * time.Minute}
	}
	return cmp.Or(err, l.save())
}

// listen ends with no closing frame, after which Discord would forget the session.
func (l *listener) listen(ctx context.Context, socket *remote.Socket, first frame, queue func(func() error)) error {
	var beside sync.WaitGroup
	defer beside.Wait()
	live, hangUp := context.WithCancel(ctx)
	defer hangUp()
	defer socket.CloseNow() //nolint:errcheck // it may be closed already
	var unanswered atomic.Bool
	beat := func(ctx context.Context) error { return socket.Send(ctx, frameOf(opHeartbeat, l.stored.Load())) }
	for silence := remote.Patience; ; {
		data, err := socket.Next(live, silence)
		if err != nil {
			return err
		}
		f := frame{Op: -1}
		switch _ = json.Unmarshal(data, &f); f.Op {
		case opHello:
			var hello struct {
				Interval time.Duration `json:"heartbeat_interval"`
			}
			_ = json.Unmarshal(f.Data, &hello)
			interval := cmp.Or(hello.Interval*time.Millisecond, 40*time.Second)
			silence, err = 2*interval+remote.Patience, socket.Send(live, first)
			beside.Go(func() {
				for wait := rand.N(interval); channel.Pause(live, wait); wait = interval {
					if unanswered.Swap(true) || beat(live) != nil {
						hangUp()
					}
				}
			})
		case opHeartbeat:
			err = beat(live)
		case opBeatHeard:
			unanswered.Store(false)
		case opReconnect:
			return nil
		case opInvalid:
			return map[bool]error{true: errNoSession}[string(f.Data) != "true"]
		case opDispatch:
			job := l.dispatch(ctx, f, &beside)
			queue(func() error {
				before := l.stored.Load()
				meant, err := job()
				if err == nil {
					if l.stored.Store(max(f.Seq, before)); meant {
						err = l.save()
					}
				}
				return err
			})
		}
		if err != nil {
			return err
		}
	}
}

// dispatch returns the job for an event, which reports whether the session must be noted after it.
func (l *listener) dispatch(ctx context.Context, f frame, beside *sync.WaitGroup) func() (bool, error) {
	decode := func(into any) {
		if err := json.Unmarshal(f.Data, into); err != nil {
			slog.Warn("part of an event cannot be read", "channel", "discord", "event", f.Type, "error", err)
		}
	}
	var m message
	switch f.Type {
	case "READY":
		return func() (bool, error) {
			err := l.Missed()
			if err == nil {
				decode(&l.session)
				l.stored.Store(f.Seq)
				l.Inbox.Report(nil)
			}
			return true, err
		}
	case "RESUMED":
		l.Inbox.Report(nil)
	case "MESSAGE_CREATE":
		decode(&m)
		return func() (meant bool, err error) {
			err = l.Pass(ctx, remote.Mark{Chat: m.Chat, After: m.ID, Server: m.Server}, func() (_ bool, err error) {
				meant, err = l.hear(ctx, m)
				return meant, err
			})
			return meant, err
		}
	case "MESSAGE_REACTION_ADD":
		decode(&m)
		return func() (bool, error) { return l.reacted(ctx, m) }
	case "INTERACTION_CREATE": // has three seconds, so it passes the queue
		decode(&m)
		first := sync.OnceValue(func() error { return l.pressed(ctx, m) })
		beside.Go(func() { _ = first() })
		return func() (bool, error) {
			if first() == nil {
				return true, nil
			}
			return true, l.pressed(ctx, m)
		}
	}
	return func() (bool, error) { return false, nil }
}
