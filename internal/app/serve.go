package app

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"sync"
	"time"

	"chela/internal/conversation"
	"chela/internal/loop"
	"chela/internal/memory"
	"chela/internal/server"
	"chela/internal/stack"
	"chela/internal/tool"
)

// drainTime is how long running turns get to finish at shutdown. The rest go on at another node, or the next start.
const drainTime = 5 * time.Second

// Serve runs the daemon until ctx ends: the API, the channels, jobs and recovery.
func Serve(ctx context.Context, home string) (err error) {
	stack.Reserve()
	go func() { // while the store opens
		stack.Reserve()
		memory.Warm()
		_, _ = json.Marshal(conversation.Body{}) // which builds the tables for every kind of event
	}()
	release, err := claimHome(ctx, home)
	if err != nil {
		return err
	}
	defer release()
	a, err := Open(ctx, home, os.Stderr)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.Close()) }()
	a.runner.AddReader(newIdler(a.db))
	go func() {
		stack.Reserve()
		loop.Specs(a.runner.Tools, tool.Usual) // which builds their schemas, for the first turn
	}()
	listener, err := net.Listen("tcp", a.settings.Server.Listen)
	if err != nil {
		return fmt.Errorf("%w; choose another address with listen under [server] in chela.toml", err)
	}
	defer listener.Close()
	a.live.listening = listener.Addr().(*net.TCPAddr)
	a.push.Wake()
	if err := a.join(ctx, home); err != nil {
		return err
	}
	daemon := Daemon{URL: localURL(listener.Addr().(*net.TCPAddr)), PID: os.Getpid()}
	if daemon.Token, err = Token(home, a.getenv); err != nil {
		return err
	}
	if err := daemon.announce(home); err != nil {
		return err
	}

	// Requests and channels outlive ctx, to deliver the answers of the turns that drain.
	doors, closeDoors := context.WithCancel(context.WithoutCancel(ctx))
	defer closeDoors()
	api := &http.Server{
		Handler:           server.Protect(a.Handler, func() []string { return a.live.current().Server.Hosts }, daemon.Token, a.doors, a.devices.Admit),
		BaseContext:       func(net.Listener) context.Context { return doors },
		ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 2 * time.Minute,
	}
	api.Handler = a.readiness(ctx, api.Handler)
	shedStartUp()
	work, stopWork := context.WithCancel(ctx)
	defer stopWork()
	var running sync.WaitGroup
	failed := make(chan error, 1)
	bots, releaseBots := context.WithCancel(doors)
	defer releaseBots()
	running.Go(func() { stack.Reserve(); a.runChannels(bots) })
	running.Go(func() { stack.Reserve(); a.runner.Recover(doors) })
	running.Go(func() { stack.Reserve(); a.keepTime(work) })
	a.memory.Wake()
	running.Go(func() { failed <- api.Serve(listener) })
	slog.Info("Chela is ready", "url", daemon.URL, "home", home)
	if os.Getenv("JOURNAL_STREAM") == "" { // others may read systemd's journal
		a.printLink(daemon.URL)
	}
	if !listener.Addr().(*net.TCPAddr).IP.IsLoopback() {
		slog.Warn("other machines can connect, and the token travels unencrypted unless a proxy or a VPN protects it")
	}

	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	stopWork()
	api.SetKeepAlivesEnabled(false)
	if a.runner.Cluster.Drain(); a.runner.Cluster.Relieved() {
		releaseBots()
	}
	draining, cancel := context.WithTimeout(doors, drainTime)
	defer cancel()
	a.runner.Drain(draining)
	// Streams never end by themselves, so after a moment for the last answers they are cut.
	time.AfterFunc(100*time.Millisecond, closeDoors)
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	if api.Shutdown(closing) != nil {
		err = errors.Join(err, api.Close())
	}
	running.Wait()
	return err
}

// localURL is how a process on this machine reaches addr.
func localURL(addr *net.TCPAddr) string {
	if addr.IP.IsUnspecified() {
		return fmt.Sprint("http://127.0.0.1:", addr.Port)
	}
	return "http://" + addr.String()
}
