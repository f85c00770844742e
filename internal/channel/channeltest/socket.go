package channeltest

import (
	"context"
	"encoding/json"
	"html"
	"regexp"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/yuin/goldmark"
	"github.com/yuin/goldmark/extension"

	"chela/internal/channel"
)

// Fields is a JSON object.
type Fields = map[string]any

// JSON encodes a value that can be.
func JSON(value any) []byte {
	data, _ := json.Marshal(value)
	return data
}

// Markdown returns a post as people see it. A tag, an image or a table fails the test, since none is ever meant.
func Markdown(board *Board, source string) (post Post) {
	var page strings.Builder
	_ = goldmark.New(goldmark.WithExtensions(extension.Table, extension.Strikethrough)).Convert([]byte(source), &page) // a builder takes all
	if shown := page.String(); strings.Contains(shown, "raw HTML omitted") || strings.Contains(shown, "<img") || strings.Contains(shown, "<table") {
		board.T.Errorf("text became markup in %.500q", source)
	}
	for _, bold := range regexp.MustCompile(`<strong>(.*?)</strong>`).FindAllStringSubmatch(page.String(), -1) {
		post.Bold = append(post.Bold, bold[1])
	}
	post.Text = html.UnescapeString(regexp.MustCompile(`<[^>]*>`).ReplaceAllString(page.String(), ""))
	return post
}

// Files is what a platform stores for a while.
type Files struct{ files sync.Map }

// Put keeps a file by its Key, and returns that.
func (f *Files) Put(file channel.File) string {
	f.files.Store(file.Key, file)
	return file.Key
}

// Get returns the zero File for a key that is unknown.
func (f *Files) Get(key string) channel.File {
	found, _ := f.files.Load(key)
	file, _ := found.(channel.File)
	return file
}

// Line is the bot's newest connection.
type Line struct {
	*Board
	Kind websocket.MessageType

	mu      sync.Mutex
	conn    *websocket.Conn
	waiting map[string]int // the N of each delivery that is not acknowledged
}

// Connect returns the connection that conn replaces, if any.
func (l *Line) Connect(conn *websocket.Conn) (old *websocket.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	old, l.conn = l.conn, conn
	return old
}

// Cut implements StandIn.
func (l *Line) Cut() {
	if conn := l.Connect(nil); conn != nil {
		_ = conn.CloseNow() // the bot may have
	}
}

// Write reports whether there was a connection to take the frames.
func (l *Line) Write(frames ...[]byte) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, frame := range frames {
		if l.conn == nil || l.conn.Write(context.Background(), l.Kind, frame) != nil {
			return false
		}
	}
	return true
}

// Deliver writes what was said now, and again and again until Ack is given its id.
func (l *Line) Deliver(id string, n int, frames ...[]byte) {
	l.mu.Lock()
	if l.waiting == nil {
		l.waiting = map[string]int{}
	}
	l.waiting[id] = n
	l.mu.Unlock()
	l.Write(frames...)
	ctx := l.T.Context()
	go func() {
		for channel.Pause(ctx, 300*time.Millisecond) {
			l.mu.Lock()
			_, waits := l.waiting[id]
			if l.mu.Unlock(); !waits {
				return
			}
			l.Write(frames...)
		}
	}()
}

// Ack ends a delivery.
func (l *Line) Ack(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.Acknowledge(l.waiting[id])
	delete(l.waiting, id)
}

// Leave forgets a connection that has ended, unless another has replaced it.
func (l *Line) Leave(conn *websocket.Conn) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn == conn {
		l.conn = nil
	}
}
