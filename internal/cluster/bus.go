package cluster

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"chela/internal/store"
)

const (
	// gatherTime follows each NOTIFY, so that a busy node sends a hundred a second at most, and none inside a write.
	gatherTime = 10 * time.Millisecond
	pieceSize  = 5700 // whose base64 is within PostgreSQL's 8,000 bytes
	maxUnsent  = 10000
	// topic is the store's own, since stores in different schemas share a database's notifications.
	topic = `'chela_' || md5(current_schema())`
)

// Missed is the kind of word that a node gives itself when it may have missed some.
const Missed = "missed"

// bus carries word between nodes by LISTEN and NOTIFY. Word may be lost, so it only hastens what a look at the store would find.
type bus struct {
	handlers map[string]func(message)
	asked    sync.Map // of a chan message, by ticket
	ready    chan struct{}

	unsentMu sync.Mutex
	unsent   []message
}

type message struct {
	Kind string          `json:"k,omitempty"` // none for an answer
	Data json.RawMessage `json:"d"`
	// To and Ticket are set in a question and its answer.
	To     string `json:"t,omitempty"`
	Ticket string `json:"n,omitempty"`
	from   string
}

// On has hear called with what other nodes tell of a kind, in order. It comes before Start, and hear does not wait on anything.
func On[T any](n *Node, kind string, hear func(T)) {
	n.handlers[kind] = func(m message) {
		var value T
		if json.Unmarshal(m.Data, &value) == nil { // or it is from another version
			hear(value)
		}
	}
}

// Answer has answer called, beside all else, for what other nodes Ask of a kind. It comes before Start.
func Answer[In, Out any](n *Node, kind string, answer func(In) Out) {
	n.handlers[kind] = func(m message) {
		var in In
		if json.Unmarshal(m.Data, &in) == nil {
			go func() { n.send(message{To: m.from, Ticket: m.Ticket}, answer(in)) }()
		}
	}
}

// Tell sends word to the other nodes, if there are any. It does not wait.
func (n *Node) Tell(kind string, value any) {
	if n.find(func(Peer) bool { return true }) != "" {
		n.send(message{Kind: kind}, value)
	}
}

// ErrUnheld means that no other node is known to hold the thing.
var ErrUnheld = errors.New("no other node holds it")

// Ask puts a question to the node that holds name, and waits for the answer until ctx ends.
func (n *Node) Ask(ctx context.Context, name, kind string, in, out any) error {
	question, answer := message{Kind: kind, To: n.holder(name), Ticket: rand.Text()}, make(chan message, 1)
	if question.To == "" {
		return ErrUnheld
	}
	n.asked.Store(question.Ticket, answer)
	defer n.asked.Delete(question.Ticket)
	n.send(question, in)
	select {
	case m := <-answer:
		return json.Unmarshal(m.Data, out)
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (n *Node) send(m message, value any) {
	m.Data, _ = json.Marshal(value) // our own types
	n.unsentMu.Lock()
	defer n.unsentMu.Unlock()
	if len(n.unsent) < maxUnsent {
		n.unsent = append(n.unsent, m)
	}
	poke(n.ready)
}

func (n *Node) speak(ctx context.Context) {
	for ; ctx.Err() == nil; time.Sleep(gatherTime) {
		select {
		case <-n.ready:
			n.flush(context.WithoutCancel(ctx))
		case <-ctx.Done():
		}
	}
}

// flush sends what waits in one transaction, so that its pieces arrive together. Each says how many follow it.
func (n *Node) flush(ctx context.Context) {
	n.unsentMu.Lock()
	batch := n.unsent
	n.unsent = nil
	n.unsentMu.Unlock()
	if len(batch) == 0 {
		return
	}
	data, _ := json.Marshal(batch) // our own type
	var pieces []string
	for piece := range slices.Chunk(data, pieceSize) {
		pieces = append(pieces, fmt.Sprint(n.id, " ", (len(data)-1)/pieceSize-len(pieces), " ", base64.StdEncoding.EncodeToString(piece)))
	}
	ctx, cancel := context.WithTimeout(ctx, beatTime)
	defer cancel()
	_, _ = store.One(ctx, n.db, store.Value[int], `SELECT COUNT(pg_notify(`+topic+`, piece)) FROM unnest($1::TEXT[]) AS piece`, pieces) // word may be lost
}

func (n *Node) listen(ctx context.Context) {
	for said := ""; ctx.Err() == nil; {
		if err := n.hear(ctx); ctx.Err() == nil && err.Error() != said {
			said = err.Error()
			slog.Warn("this node does not hear the others, and will keep trying", "error", err)
		}
		select {
		case <-time.After(beatTime / 4):
		case <-ctx.Done():
		}
	}
}

// hear ends only with an error.
func (n *Node) hear(ctx context.Context) error {
	conn, err := n.db.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, `DO $$ BEGIN EXECUTE 'LISTEN ' || `+topic+`; END $$`); err != nil {
		return err
	}
	poke(n.hurry)
	n.handlers[Missed](message{Data: []byte("{}")})
	n.send(message{Kind: "changed"}, struct{}{})
	var data []byte
	for {
		note, err := conn.WaitForNotification(ctx)
		if err != nil {
			return err
		}
		fields := strings.Fields(note.Payload)
		if len(fields) != 3 || fields[0] == n.id {
			continue
		}
		if data, _ = base64.StdEncoding.AppendDecode(data, []byte(fields[2])); fields[1] != "0" { // what is damaged is no JSON
			continue
		}
		var batch []message
		_, data = json.Unmarshal(data, &batch), nil
		for _, m := range batch {
			if m.from = fields[0]; m.To != "" && m.To != n.id {
				continue
			} else if handle := n.handlers[m.Kind]; handle != nil {
				handle(m)
			} else if answer, waits := n.asked.LoadAndDelete(m.Ticket); waits {
				answer.(chan message) <- m
			}
		}
	}
}
