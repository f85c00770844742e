package browser

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"sync"
	"time"

	"chela/internal/egress"
)

const maxConnections = 256

// proxy is a context's only way out: a SOCKS5 server that dials by the address rules. Names reach it
// unresolved, so the address that is checked is the one that is connected to.
type proxy struct {
	net.Listener
	// failed is told why a connection could not be made.
	failed func(error)

	mu     sync.Mutex
	grants []string
	// ctx ends the connections that were made with these grants.
	ctx context.Context
	cut func()
}

func newProxy(failed func(error)) (*proxy, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	p := &proxy{Listener: listener, failed: failed}
	p.ctx, p.cut = context.WithCancel(context.Background())
	go func() {
		for slots := make(chan struct{}, maxConnections); ; {
			slots <- struct{}{}
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go func() { p.serve(client); <-slots }()
		}
	}()
	return p, nil
}

// allow sets the private addresses that can be reached. If one is no longer among them, every connection ends.
func (p *proxy) allow(hosts []string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if slices.ContainsFunc(p.grants, func(host string) bool { return egress.Local(host) && !slices.Contains(hosts, host) }) {
		p.cut()
		p.ctx, p.cut = context.WithCancel(context.Background())
	}
	p.grants = hosts
}

func (p *proxy) close() {
	p.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cut()
}

func (p *proxy) serve(client net.Conn) {
	defer client.Close()
	p.mu.Lock()
	ctx, grants := p.ctx, p.grants
	p.mu.Unlock()
	defer context.AfterFunc(ctx, func() { client.Close() })()
	_ = client.SetReadDeadline(time.Now().Add(time.Minute))
	address, err := greet(client)
	if err != nil {
		return
	}
	server, err := egress.Dial(ctx, address, grants)
	if err != nil {
		p.failed(err)
		_, _ = client.Write([]byte{5, 2, 0, 1, 0, 0, 0, 0, 0, 0})
		return
	}
	defer server.Close()
	_ = client.SetReadDeadline(time.Time{})
	_, _ = client.Write([]byte{5, 0, 0, 1, 0, 0, 0, 0, 0, 0}) // a failure shows in the copies
	go func() { _, _ = io.Copy(server, client); server.Close() }()
	_, _ = io.Copy(client, server)
}

// greet takes a client as far as its CONNECT (RFC 1928), and returns the address that it wants.
func greet(client io.ReadWriter) (_ string, err error) {
	read := func(n byte) []byte {
		data := make([]byte, n)
		if err == nil {
			_, err = io.ReadFull(client, data)
		}
		return data
	}
	if read(read(2)[1]); err == nil {
		_, err = client.Write([]byte{5, 0})
	}
	var host string
	switch string(read(4)) {
	case "\x05\x01\x00\x03":
		host = string(read(read(1)[0]))
	case "\x05\x01\x00\x01":
		host = netip.AddrFrom4([4]byte(read(4))).String()
	default:
		return "", errors.New("not a SOCKS5 CONNECT")
	}
	port := binary.BigEndian.Uint16(read(2))
	return net.JoinHostPort(host, strconv.Itoa(int(port))), err
}
