// Package cli is the command line. Its commands are clients of the API: the running daemon's
// if there is one, and otherwise the same handler in this process.
package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"chela/internal/app"
	"chela/internal/archive"
	"chela/internal/client"
	"chela/internal/config"
	"chela/internal/document"
	"chela/internal/llm/local"
	"chela/internal/sandbox"
	"chela/internal/tui"
)

// errInterrupted ends the process quietly, as a shell expects after Ctrl-C.
var errInterrupted = errors.New("interrupted")

// Main runs the command line and returns its exit code.
func Main() int {
	sandbox.Main()
	document.Main()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	defer stop()
	defer local.Stop()
	context.AfterFunc(ctx, stop) // a second signal kills at once

	root := rootCommand()
	if len(os.Args) > 1 && strings.HasPrefix(os.Args[1], cobra.ShellCompRequestCmd) {
		addCompletions(root)
	}
	var err error
	if home, unknown := config.Home(); unknown == nil {
		err = archive.Settle(home)
	}
	if err == nil {
		err = root.ExecuteContext(ctx)
	}
	switch {
	case err == nil:
		return 0
	case errors.Is(err, errInterrupted), errors.Is(err, context.Canceled):
		return 130
	default:
		fmt.Fprintln(os.Stderr, "chela:", tui.Printable(err.Error()))
		return 1
	}
}

func rootCommand() *cobra.Command {
	root := chatCommand()
	root.Use, root.Short, root.Args = "chela", "A self-hosted AI agent. With no command, it chats in the terminal.", nil
	root.Version, root.SilenceUsage, root.SilenceErrors = app.Version(), true, true
	root.SetFlagErrorFunc(func(cmd *cobra.Command, err error) error {
		return fmt.Errorf("%w; see `%s --help`", err, cmd.CommandPath())
	})
	root.AddCommand(chatCommand(), askCommand(), setupCommand(), modelCommand(), serveCommand(), webCommand(), openCommand(), stopCommand(), updateCommand(),
		tokenCommand(), statusCommand(), doctorCommand(), usageCommand(),
		conversationsCommand(), channelCommand(), pairCommand(), peopleCommand(),
		browserCommand(), odooCommand(), undoCommand(), approvalsCommand(), answerCommand(true), answerCommand(false), grantCommand(), secretCommand(), threatCommand(),
		jobCommand(), taskCommand(), memoryCommand(), wikiCommand(), voiceCommand(), outboxCommand(), serviceCommand(), auditCommand(), monitorCommand(), replayCommand(), soulCommand(), drillCommand(), importCommand())
	root.AddCommand(slices.Concat(skillCommands(), mcpCommands(), doorCommands(), crewCommands(), learnCommands(), dataCommands())...)
	return root
}

// connected makes a command's function from one that needs the API.
func connected(run func(ctx context.Context, api *client.Client, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		ctx := cmd.Context()
		home, err := config.Home()
		if err != nil {
			return err
		}
		if daemon, err := app.FindDaemon(ctx, home); err != nil {
			return err
		} else if daemon != nil {
			return run(ctx, client.New(daemon.URL, daemon.Token), args)
		}
		// The terminal belongs to the command, and what matters to its user reaches them as events.
		here, err := app.Open(ctx, home, logFile(filepath.Join(home, "chela.log")))
		if err != nil {
			return err
		}
		return errors.Join(run(ctx, client.Local(here.Handler), args), here.Close())
	}
}

// logFile is opened for each line, since most commands never write one.
type logFile string

func (path logFile) Write(line []byte) (int, error) {
	f, err := openLog(string(path))
	if err != nil {
		return 0, err
	}
	defer f.Close()
	return f.Write(line)
}

func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}
