package cli

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"chela/internal/app"
	"chela/internal/archive"
	"chela/internal/channel"
	"chela/internal/service"
)

// ensure returns the daemon. If none runs, it starts the service or, without one, a process of its own.
func (m managed) ensure(ctx context.Context) (*app.Daemon, error) {
	if daemon, err := app.FindDaemon(ctx, m.Home); daemon != nil || err != nil {
		return daemon, err
	} else if !m.Installed() || m.Check(ctx) != nil {
		return m.detach(ctx)
	} else if err := m.start(ctx); err != nil {
		return nil, err
	}
	return m.daemon(ctx)
}

func (m managed) detach(ctx context.Context) (*app.Daemon, error) {
	if err := os.MkdirAll(m.Home, 0o700); err != nil {
		return nil, err
	}
	log, err := openLog(filepath.Join(m.Home, "daemon.log"))
	if err != nil {
		return nil, err
	}
	defer log.Close()
	from, _ := log.Seek(0, io.SeekEnd)
	cmd := exec.Command(m.Binary, "serve") // its standard output has a sign-in link, and is dropped
	cmd.Dir, cmd.Env, cmd.Stderr, cmd.SysProcAttr = m.Home, append(os.Environ(), "CHELA_HOME="+m.Home), log, service.Detached()
	ended := make(chan error, 1)
	go func() { ended <- cmd.Run() }()
	for channel.Pause(ctx, 10*time.Millisecond) {
		failed := len(ended) > 0 // perhaps because another won the home, so look once more
		if daemon, err := app.FindDaemon(ctx, m.Home); daemon != nil || err != nil {
			return daemon, sayIf(err, "The daemon runs in the background until `chela stop`, and logs to "+log.Name()+".")
		} else if failed {
			said, _ := io.ReadAll(io.NewSectionReader(log, from, 4<<10))
			return nil, fmt.Errorf("the daemon did not start (%w): %s", <-ended, strings.TrimPrefix(strings.TrimSpace(string(said)), "chela: "))
		}
	}
	return nil, ctx.Err()
}

// openLog opens a log for appending, and first sets aside one that has grown large.
func openLog(path string) (*os.File, error) {
	_ = archive.TrimLog(path) // or else it grows until the next try
	return os.OpenFile(path, os.O_CREATE|os.O_APPEND|os.O_RDWR, 0o600)
}

func stopCommand() *cobra.Command {
	return &cobra.Command{Use: "stop", Short: "Stop the daemon, however it was started", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			m, err := thisService()
			if err != nil {
				return err
			}
			daemon, err := app.FindDaemon(ctx, m.Home)
			if daemon == nil {
				return sayIf(err, "No daemon is running.")
			} else if ours, _ := m.daemon(ctx); ours != nil && m.Installed() {
				return sayIf(m.stop(ctx), "Stopped.")
			}
			process, err := os.FindProcess(daemon.PID)
			if err == nil {
				err = process.Signal(service.Quit)
			}
			for now := daemon; err == nil && now != nil && now.PID == daemon.PID; now, err = app.FindDaemon(ctx, m.Home) {
				if !channel.Pause(ctx, 20*time.Millisecond) {
					return errInterrupted
				}
			}
			return sayIf(err, "Stopped.")
		}}
}
