package channel

import (
	"bytes"
	"context"
	"io"
	"maps"
	"net/http"
	"time"

	"chela/internal/cluster"
)

// A platform's call goes through the store before its signature is checked, so these bound what a stranger can put there.
const (
	maxForwarded = 1 << 20
	forwarders   = 32
)

// exchange is a platform's call on its way to the node that holds the bot, or the answer on its way back.
type exchange struct {
	Method, URL, Host string `json:",omitempty"`
	Status            int
	Headers           http.Header
	Body              []byte
}

func (x *exchange) Header() http.Header    { return x.Headers }
func (x *exchange) WriteHeader(status int) { x.Status = status }

func (x *exchange) Write(p []byte) (int, error) {
	x.Body = append(x.Body, p...)
	return len(p), nil
}

// Join has the Hub serve other nodes for the bots that run here. It is called before the node starts.
func (h *Hub) Join(n *cluster.Node) {
	h.forwarding = make(chan struct{}, forwarders)
	cluster.On(n, "letter", func(name string) {
		if d := h.door(name); d != nil {
			select {
			case d.owed <- struct{}{}:
			default:
			}
		}
	})
	cluster.Answer(n, "health", h.state)
	cluster.Answer(n, "webhook", func(call exchange) *exchange {
		answer := &exchange{Status: http.StatusOK, Headers: http.Header{}}
		r, err := http.NewRequestWithContext(context.Background(), call.Method, call.URL, bytes.NewReader(call.Body))
		if err == nil {
			r.Host, r.Header = call.Host, call.Headers
		}
		if err != nil || !h.listen(answer, r) {
			return nil
		}
		return answer
	})
}

// forward reports whether another node has answered a call.
func (h *Hub) forward(w http.ResponseWriter, r *http.Request, name string) bool {
	if h.runner.Cluster == nil {
		return false
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxForwarded))
	if err != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(r.Context(), 15*time.Second)
	defer cancel()
	select {
	case h.forwarding <- struct{}{}:
		defer func() { <-h.forwarding }()
	case <-ctx.Done():
		return false
	}
	var answer *exchange
	call := exchange{Method: r.Method, URL: r.URL.RequestURI(), Host: r.Host, Headers: r.Header, Body: body}
	if h.runner.Cluster.Ask(ctx, cluster.Bot+name, "webhook", call, &answer) != nil || answer == nil {
		return false
	}
	maps.Copy(w.Header(), answer.Headers)
	w.WriteHeader(answer.Status)
	_, _ = w.Write(answer.Body) // it fails only if the caller has gone
	return true
}

// state is how a bot fares on this node.
func (h *Hub) state(name string) State {
	h.mu.Lock()
	defer h.mu.Unlock()
	if d := h.doors[name]; d != nil {
		return State{Running: true, Health: d.health}
	}
	return State{}
}

// stateElsewhere is the zero State for a bot that no other node answers for.
func (h *Hub) stateElsewhere(ctx context.Context, name string) (state State) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	_ = h.runner.Cluster.Ask(ctx, cluster.Bot+name, "health", name, &state)
	return state
}
