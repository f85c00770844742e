// Package channeltest is the contract that every chat app's adapter keeps, for tests only.
// A platform's stand-in speaks its protocol, and reports what it accepts to a Board.
package channeltest

import (
	"context"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"chela/internal/channel"
)

// Who is a person on a platform. A stand-in gives each an account, and this as their name where the platform tells names.
type Who string

// The people. Only the Owner is in the Config's allow list.
const (
	Owner    Who = "Person A"
	Stranger Who = "Person B"
)

// Said is what a person does.
type Said struct {
	// N is unique to it. When it comes again, the platform is redelivering.
	N    int
	From Who
	// Group puts it in the one group, and Thread in the one thread there. Mention has it name the bot.
	Group, Thread, Mention bool
	// It is text, or else one of the rest.
	Text string
	// Image is a PNG, File is called notes.txt, and Voice is Opus in Ogg.
	Image, File, Voice []byte
	Sticker            bool
	// Reaction is 👍, and Press the Command of a button. On is the ID of the bot's Post that has either.
	Reaction, Press, On string
}

// Post is what the bot sent, as people see it.
type Post struct {
	ID string
	// At has no Channel, and is not needed with a Reaction.
	At channel.Address
	// Text is what is left once the platform has read the markup, in which Bold lists the stretches that are.
	Text    string
	Bold    []string
	Buttons []channel.Button
	// Kind is "image", "voice" or "file", if there is Data.
	Kind, Name        string
	Data              []byte
	Reaction, Sticker string
	// Key is what the platform drops repeats by, if it does.
	Key     string
	Edits   int
	Deleted bool
}

// Trouble is why a stand-in must refuse a post. It does so as the platform would.
type Trouble int

// The troubles.
const (
	None Trouble = iota
	Busy         // too many requests; where the platform names a time, it is its shortest
	Down         // a server's error
	Gone         // the person has blocked the bot, or is no more
)

// Board is what a stand-in has accepted.
type Board struct {
	// Webhook is where a platform calls the bot. It stays the same through restarts.
	Webhook string
	T       testing.TB

	mu    sync.Mutex
	posts []Post
	acked map[int]bool
	gate  func(context.Context, Post) Trouble
}

// Accept records a post that keeps the platform's rules, and returns its ID, which is a number. It may block until ctx, the request's, ends.
func (b *Board) Accept(ctx context.Context, p Post) (id string, trouble Trouble) {
	b.mu.Lock()
	gate := b.gate
	b.mu.Unlock()
	if gate != nil {
		if trouble = gate(ctx, p); trouble != None {
			return "", trouble
		}
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if i := slices.IndexFunc(b.posts, func(old Post) bool { return p.Key != "" && old.Key == p.Key }); i >= 0 {
		return b.posts[i].ID, None
	}
	p.ID = strconv.Itoa(9000 + len(b.posts))
	b.posts = append(b.posts, p)
	return p.ID, None
}

// Gate shows each later post to f first. It replaces the last f, and nil removes that.
func (b *Board) Gate(f func(context.Context, Post) Trouble) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.gate = f
}

// Edit reports whether there is such a post.
func (b *Board) Edit(id, text string) bool {
	return b.change(id, func(p *Post) { p.Text, p.Edits = text, p.Edits+1 })
}

// Delete reports whether there is such a post.
func (b *Board) Delete(id string) bool { return b.change(id, func(p *Post) { p.Deleted = true }) }

func (b *Board) change(id string, f func(*Post)) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	i := slices.IndexFunc(b.posts, func(p Post) bool { return p.ID == id && !p.Deleted })
	if i >= 0 {
		f(&b.posts[i])
	}
	return i >= 0
}

// Posts returns them all, in order.
func (b *Board) Posts() []Post {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.Clone(b.posts)
}

// Acknowledge records that the platform will not deliver what was said again, having been told that it arrived.
// For a platform that is never told, a stand-in does not call it.
func (b *Board) Acknowledge(n int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.acked == nil {
		b.acked = map[int]bool{}
	}
	b.acked[n] = true
}

func (b *Board) acknowledged(n int) bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.acked[n]
}

// Await waits until done reports true. If that takes a minute, the test fails.
func (b *Board) Await(what string, done func() bool) {
	b.T.Helper()
	for limit := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(limit) {
			b.T.Fatalf("gave up waiting for %s; the posts are %.3000s", what, describe(b.Posts()))
		}
	}
}

func describe(posts []Post) (text string) {
	for _, p := range posts {
		text += "\n" + p.At.Chat + " " + p.At.Thread + " " + p.Kind + p.Reaction + p.Sticker + " " + strconv.Quote(p.Text[:min(len(p.Text), 200)])
	}
	return text
}
