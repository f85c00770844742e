// Package channel is the door for chat apps. It stores what comes in before the platform is told so,
// decides who may talk, and delivers every reply from a stored outbox. Each platform is a thin
// adapter in a package of its own.
package channel

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"

	"chela/internal/channel/markup"
	"chela/internal/conversation"
	"chela/internal/people"
)

// Address is a chat, or a thread in one.
type Address = conversation.Address

// Channel is one bot on one platform. Its methods are called concurrently.
// Those that call the platform try once, within a deadline of their own.
type Channel interface {
	// Identify asks the platform who the bot is, which proves its credentials. It needs no Run, and disturbs none.
	Identify(ctx context.Context) (name string, err error)
	// Run passes messages to inbox until ctx ends, and reconnects for ever.
	Run(ctx context.Context, inbox Inbox)
	Limits(to Address) Limits
	// Send posts one message that is within the limits, and returns its ID. It works in a process that has received nothing.
	Send(ctx context.Context, to Address, m Outgoing) (id string, err error)
}

// Listener is a Channel that the platform calls, at WebhookPath and the bot's name. Anyone can, so it checks who does.
type Listener interface {
	Listen(w http.ResponseWriter, r *http.Request, inbox Inbox)
}

// Uploader is a Channel that can send a file: as an image or a voice note where the platform takes it as one.
type Uploader interface {
	Upload(ctx context.Context, to Address, f File) error
}

// Reactor is a Channel that can put an emoji on the message whose Incoming.ID is id.
type Reactor interface {
	React(ctx context.Context, to Address, id, emoji string) error
}

// Stickerer is a Channel that can send a sticker, by the ID that it gave to Sticker.
type Stickerer interface {
	SendSticker(ctx context.Context, to Address, id string) error
}

// Editor is a Channel that can take back what it sent. Only such a one shows progress.
type Editor interface {
	Edit(ctx context.Context, to Address, id string, text markup.Text) error
	Delete(ctx context.Context, to Address, id string) error
}

// Typist is a Channel that can show, for some five seconds, that an answer is coming.
type Typist interface {
	Typing(ctx context.Context, to Address) error
}

// Limits is what a platform allows in one chat.
type Limits struct {
	markup.Limits
	// Burst messages may go at once. After them, each must follow the last by Pace.
	Burst int
	Pace  time.Duration
	// Strict paces all messages, and not only the parts of a long one. It is for a platform that punishes, and does not say to wait.
	Strict bool
	// FileSize is the most bytes that an Uploader takes.
	FileSize int
}

// Outgoing is one message.
type Outgoing struct {
	Text markup.Text
	// Quiet asks for no sound or notification.
	Quiet bool
	// Buttons may be left out, since the text says what to type.
	Buttons []Button
	// Key is 32 hexadecimal digits, the same for each try at one message. A platform that can drops a repeat by it.
	Key string
}

// Button stands for a command. A press comes back as an Incoming from whoever pressed, with Command as its Text.
type Button struct {
	Label   string `json:"label"`
	Command string `json:"command"`
}

// File is one that is sent. Type is its media type, and Key is as in Outgoing.
type File struct {
	Name string `json:"name"`
	Type string `json:"type"`
	// Voice says that it is speech: Opus in Ogg.
	Voice bool   `json:"voice,omitempty"`
	Data  []byte `json:"-"`
	Key   string `json:"-"`
}

// Milliseconds is how long a Voice lasts, and at least a second. Its last page tells, in samples at 48 kHz.
func (f File) Milliseconds() uint64 {
	if at := bytes.LastIndex(f.Data, []byte("OggS\x00")); at >= 0 && at+14 <= len(f.Data) {
		return max(binary.LittleEndian.Uint64(f.Data[at+6:])/48, 1000)
	}
	return 1000
}

// Inbox is what a running Channel reports to.
type Inbox interface {
	// Receive returns nil once all of the messages are dealt with for good. Only then may they be
	// acknowledged. After an error it is safe to pass them again.
	Receive(ctx context.Context, messages []Incoming) error
	// Moved says that a group has a new ID. It is acknowledged in the same way.
	Moved(from, to string) error
	// Whose returns the person whose account this is, by allow or by a link, or the zero Person for a stranger.
	Whose(ctx context.Context, who Sender) (people.Person, error)
	// Returned keeps Markdown as a dead letter, for a platform that reports a failure after Send has succeeded. key is the Outgoing's.
	Returned(to Address, key, text string, why error) error
	// Report gives the outcome of each attempt to hear from the platform.
	Report(err error)
}

// Refusal is a platform's answer to a call that it did not carry out. Any other error is taken to pass.
type Refusal struct {
	Reason string
	// Permanent says that the same call would be refused again.
	Permanent  bool
	RetryAfter time.Duration
	// Closed says that the chat takes nothing until someone writes in it again. The message is held until then.
	Closed bool
	// MovedTo is the chat's new ID, if that is the reason.
	MovedTo string
}

func (r *Refusal) Error() string { return r.Reason }

// RefusalOf returns the zero Refusal for an error that is none.
func RefusalOf(err error) Refusal {
	if r, ok := errors.AsType[*Refusal](err); ok {
		return *r
	}
	return Refusal{}
}

// Persist calls try until it succeeds, is refused for good or ctx ends. It waits as long as
// the platform asks, or else ever longer, up to about half a minute.
func Persist(ctx context.Context, try func() error) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		err := ctx.Err()
		if err == nil {
			err = try()
		}
		if refusal := RefusalOf(err); refusal.Permanent || refusal.Closed {
			err = backoff.Permanent(err)
		} else if refusal.RetryAfter > 0 {
			err = &backoff.RetryAfterError{Duration: refusal.RetryAfter}
		}
		return struct{}{}, err
	}, backoff.WithMaxElapsedTime(0), backoff.WithBackOff(&backoff.ExponentialBackOff{
		InitialInterval: 100 * time.Millisecond, Multiplier: 3, RandomizationFactor: 0.25, MaxInterval: 30 * time.Second,
	}))
	return err
}

// Pause waits for d, and reports whether ctx still lives.
func Pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}

// Stay calls connect until ctx ends, and reports why each connection ended. It waits as Persist does,
// from the shortest time again after one that lasted. Here, no refusal is final.
func Stay(ctx context.Context, inbox Inbox, connect func(context.Context) error) {
	for ctx.Err() == nil {
		_ = Persist(ctx, func() error { // it fails only with ctx
			began := time.Now()
			err := connect(ctx)
			if err != nil && ctx.Err() == nil {
				inbox.Report(err)
			}
			if time.Since(began) > time.Minute && RefusalOf(err).RetryAfter == 0 {
				return nil
			}
			return &Refusal{RetryAfter: RefusalOf(err).RetryAfter}
		})
	}
}
