package browser

import (
	"context"
	"encoding/json"
	"errors"
	"sync"
)

// maxMessage bounds what a page can make this process hold at once.
const maxMessage = 64 << 20

var (
	errCrashed = errors.New("the browser has crashed; open the page again, which starts a new one")
	errClosed  = errors.New("the page has closed")
)

// params are a command's arguments.
type params map[string]any

type message struct {
	ID                int
	Method, SessionID string
	Params, Result    json.RawMessage
	Error             *struct{ Message string }
}

type waiter struct {
	session string
	answer  chan message
}

// conn speaks the Chrome DevTools Protocol with flat sessions: one stream carries every page's messages.
type conn struct {
	out  chan []byte
	done chan struct{}

	mu      sync.Mutex
	last    int
	waiting map[int]waiter
}

func newConn() *conn {
	return &conn{out: make(chan []byte, 4096), done: make(chan struct{}), waiting: map[int]waiter{}}
}

// serve runs until read fails. It handles events in order, so handle must not wait for an answer.
func (c *conn) serve(read func() ([]byte, error), write func([]byte) error, handle func(method, session string, e event)) {
	defer close(c.done)
	go func() {
		for {
			select {
			case data := <-c.out:
				_ = write(data) // read fails too
			case <-c.done:
				return
			}
		}
	}()
	for data, err := read(); err == nil; data, err = read() {
		var m message
		var e event
		if json.Unmarshal(data, &m) != nil {
			continue
		}
		if m.Method != "" {
			_ = json.Unmarshal(m.Params, &e) // a field of another type belongs to an event that is not used
			handle(m.Method, m.SessionID, e)
		}
		c.mu.Lock()
		for id, w := range c.waiting {
			if id == m.ID || m.Method == "Target.detachedFromTarget" && w.session == e.SessionID {
				w.answer <- m
				delete(c.waiting, id)
			}
		}
		c.mu.Unlock()
	}
}

// send is for a command whose answer does not matter.
func (c *conn) send(session, method string, p params) { c.post(session, method, p, nil) }

func (c *conn) post(session, method string, p params, answer chan message) (id int) {
	c.mu.Lock()
	c.last++
	if id = c.last; answer != nil {
		c.waiting[id] = waiter{session, answer}
	}
	c.mu.Unlock()
	data, _ := json.Marshal(struct { // of plain values
		ID      int    `json:"id"`
		Session string `json:"sessionId,omitempty"`
		Method  string `json:"method"`
		Params  params `json:"params,omitempty"`
	}{id, session, method, p})
	select {
	case c.out <- data:
	default: // the browser has stopped reading, so the call runs out of time
	}
	return id
}

// call decodes a command's result into out, unless that is nil.
func (c *conn) call(ctx context.Context, session, method string, p params, out any) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	answer := make(chan message, 1)
	id := c.post(session, method, p, answer)
	select {
	case m := <-answer:
		switch {
		case m.Method != "":
			return errClosed
		case m.Error != nil:
			return errors.New(m.Error.Message)
		case out == nil:
			return nil
		}
		return json.Unmarshal(m.Result, out)
	case <-c.done:
		return errCrashed
	case <-ctx.Done():
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.waiting, id)
		return context.Cause(ctx)
	}
}
