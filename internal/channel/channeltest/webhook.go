package channeltest

import (
	"bytes"
	"net/http"
	"time"

	"chela/internal/channel"
)

// Call posts to the Webhook once, and returns the status, or 0 if there was none.
func (b *Board) Call(body []byte, header, signature string) int {
	req, _ := http.NewRequestWithContext(b.T.Context(), http.MethodPost, b.Webhook, bytes.NewReader(body)) // the address is a server's own
	req.Header.Set(header, signature)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0
	}
	defer resp.Body.Close()
	return resp.StatusCode
}

// Deliver calls, in the background, until what was said is acknowledged.
func (b *Board) Deliver(n int, body []byte, header, signature string) {
	go func() {
		for b.Call(body, header, signature) != http.StatusOK {
			if !channel.Pause(b.T.Context(), 20*time.Millisecond) {
				return
			}
		}
		b.Acknowledge(n)
	}()
}
