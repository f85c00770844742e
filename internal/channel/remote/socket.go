package remote

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	"github.com/coder/websocket"

	"chela/internal/channel"
)

// Socket is a WebSocket on which nothing waits for ever. One goroutine reads, and any may write.
type Socket struct {
	*websocket.Conn
	api API
}

// Dial opens a socket. The caller ends it with CloseNow.
func (a API) Dial(ctx context.Context, address string, header http.Header) (*Socket, error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	conn, _, err := websocket.Dial(ctx, address, &websocket.DialOptions{HTTPHeader: header, HTTPClient: &http.Client{Transport: transport()}}) //nolint:bodyclose // the library does
	if err != nil {
		return nil, a.Redact(a.unreached(err))
	}
	conn.SetReadLimit(maxResponse)
	return &Socket{conn, a}, nil
}

// Next returns the next message, and closes a socket that brings none within silence, if that is not 0.
// websocket.CloseStatus reads the code from its error.
func (s *Socket) Next(ctx context.Context, silence time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(silence, 1<<62))
	defer cancel()
	_, data, err := s.Read(ctx)
	if err != nil && ctx.Err() != nil {
		return nil, fmt.Errorf("%s has fallen silent", s.api.Title)
	} else if err != nil {
		return nil, fmt.Errorf("the connection to %s ended: %w", s.api.Title, err)
	}
	return data, nil
}

// Send writes bytes as a binary message, and anything else as JSON.
func (s *Socket) Send(ctx context.Context, message any) (err error) {
	ctx, cancel := context.WithTimeout(ctx, Patience)
	defer cancel()
	data, binary := message.([]byte)
	if binary {
		return s.Write(ctx, websocket.MessageBinary, data)
	} else if data, err = json.Marshal(message); err != nil {
		return err
	}
	return s.Write(ctx, websocket.MessageText, data)
}

// Beat calls beat at each interval until ctx ends, and closes the socket if that fails. Ping is one; it needs Next to be under way.
func (s *Socket) Beat(ctx context.Context, interval time.Duration, beat func(context.Context) error) {
	for channel.Pause(ctx, interval) {
		bounded, cancel := context.WithTimeout(ctx, 3*Patience)
		err := beat(bounded)
		if cancel(); err != nil {
			_ = s.CloseNow() // Next reports it
			return
		}
	}
}
