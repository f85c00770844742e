package feishu

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"net/url"
	"slices"
	"strconv"
	"time"

	"chela/internal/channel"
	"chela/internal/channel/remote"
)

// A frame is a protocol buffer, and these are the tags of the fields that matter. A header is a key and a value.
const (
	keyTag, valueTag = 1<<3 | 2, 2<<3 | 2
	headerTag        = 5<<3 | 2
	payloadTag       = 8<<3 | 2

	maxPieces = 1024
)

// walk shows each field to visit, whole and as its value, and reports whether the data is sound.
func walk(data []byte, visit func(tag uint64, whole, value []byte)) bool {
	for len(data) > 0 {
		tag, n := binary.Uvarint(data)
		size, m := binary.Uvarint(data[max(n, 0):])
		if tag&7 == 0 {
			size = 0 // it was the value
		}
		if n <= 0 || m <= 0 || tag&5 != 0 || size > uint64(len(data)-n-m) {
			return false
		}
		end := n + m + int(size)
		visit(tag, data[:end], data[n+m:end])
		data = data[end:]
	}
	return true
}

func field(tag byte, value []byte) []byte {
	return append(binary.AppendUvarint([]byte{tag}, uint64(len(value))), value...)
}

type frame struct {
	headers map[string]string
	payload []byte
	rest    []byte // all but the payload, which an answer repeats
}

func parse(data []byte) (f frame, ok bool) {
	f.headers = map[string]string{}
	ok = walk(data, func(tag uint64, whole, value []byte) {
		if tag == payloadTag {
			f.payload = value
			return
		}
		if f.rest = append(f.rest, whole...); tag == headerTag {
			pair := map[uint64]string{}
			walk(value, func(tag uint64, _, text []byte) { pair[tag] = string(text) })
			f.headers[pair[keyTag]] = pair[valueTag]
		}
	})
	return f, ok
}

// pieces holds the events that came in part, by ID.
type pieces map[string][][]byte

// join returns a frame's event once all of it has come, in any order.
func (p pieces) join(f frame) []byte {
	id := f.headers["message_id"]
	sum, _ := strconv.Atoi(f.headers["sum"])
	seq, _ := strconv.Atoi(f.headers["seq"])
	switch {
	case sum <= 1:
		return f.payload
	case seq < 0 || seq >= sum || sum > maxPieces:
		return nil
	case len(p[id]) != sum:
		p[id] = make([][]byte, sum)
	}
	if p[id][seq] = f.payload; slices.ContainsFunc(p[id], func(piece []byte) bool { return piece == nil }) {
		return nil
	}
	defer delete(p, id)
	return bytes.Join(p[id], nil)
}

func (b *bot) Run(ctx context.Context, inbox channel.Inbox) {
	var me identity
	named := make(chan struct{})
	remote.Gather(ctx, inbox, channel.Notes{}, func(ctx context.Context, push remote.Push) (err error) {
		if me.ID == "" {
			if me, err = b.identity(ctx); err != nil {
				return err
			}
			close(named)
		}
		return b.connect(ctx, inbox, push)
	}, func(ctx context.Context, event []byte) error {
		<-named
		return b.take(ctx, inbox, me.ID, event)
	})
}

func (b *bot) connect(ctx context.Context, inbox channel.Inbox, push remote.Push) error {
	var endpoint struct {
		Data struct {
			URL          string
			ClientConfig struct{ PingInterval time.Duration }
		}
	}
	if err := b.api.Open().Post(ctx, "/callback/ws/endpoint", fields{"AppID": b.app, "AppSecret": b.secret}, &endpoint); err != nil {
		return err
	}
	address, err := url.Parse(endpoint.Data.URL)
	if err != nil {
		return errors.New("Feishu named no address to connect to")
	}
	socket, err := b.api.Dial(ctx, endpoint.Data.URL, nil)
	if err != nil {
		return err
	}
	defer socket.CloseNow() //nolint:errcheck // it may be closed
	service, _ := strconv.ParseUint(address.Query().Get("service_id"), 10, 64)
	// Its two IDs and its method are 0, and must be there.
	ping := slices.Concat(binary.AppendUvarint([]byte{1 << 3, 0, 2 << 3, 0, 3 << 3}, service), []byte{4 << 3, 0}, field(headerTag, append(field(keyTag, []byte("type")), field(valueTag, []byte("ping"))...)))
	interval := cmp.Or(endpoint.Data.ClientConfig.PingInterval, 120) * time.Second
	go socket.Beat(ctx, interval, func(ctx context.Context) error { return socket.Send(ctx, ping) })
	if err := socket.Send(ctx, ping); err != nil {
		return err
	}
	for partial := (pieces{}); ; {
		inbox.Report(nil)
		data, err := socket.Next(ctx, interval+interval/4+5*time.Second)
		if err != nil {
			return err
		}
		if f, ok := parse(data); ok && f.headers["type"] == "event" {
			if event := partial.join(f); event != nil {
				push(event, func() { _ = socket.Send(ctx, append(f.rest, field(payloadTag, []byte(`{"code":200}`))...)) }) // or else it comes again
			}
		}
	}
}
