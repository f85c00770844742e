package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"chela/internal/client"
	"chela/internal/conversation"
	"chela/internal/document"
	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/picture"
	"chela/internal/server"
	"chela/internal/textfile"
)

func askCommand() *cobra.Command {
	var where target
	var asJSON bool
	var images, files []string
	cmd := &cobra.Command{
		Use: "ask [TEXT]", Short: "Run one turn and print the answer",
		Long: "Run one turn. The answer alone goes to standard output, and a turn with no answer exits with 1.\nStandard input, unless it is a terminal, is added to TEXT; it may be an image or a document.",
		Example: `  chela ask --dir . "why does the build fail?"
  git diff | chela ask "write a commit message"
  chela ask --image error.png "what went wrong?"`,
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			var c journal.Conversation
			var result answer
			message, err := question(ctx, args, images, files)
			if err == nil {
				c, err = where.open(ctx, api)
			}
			if err == nil {
				message.Dir, message.Mode, message.Attended = where.dir, guard.Mode(where.mode), attended()
				result, err = ask(ctx, api, c, message)
			}
			if err != nil {
				result = answer{Conversation: c.Name, Outcome: conversation.Failed, Text: err.Error(), Tools: []toolUse{}}
			}
			if result.Outcome == conversation.Stopped && strings.EqualFold(strings.TrimSpace(message.Text), "/stop") {
				result.Outcome = conversation.Answered // it did what was asked
			}
			return result.print(ctx, asJSON)
		}),
	}
	where.addFlags(cmd)
	cmd.Flags().BoolVar(&asJSON, "json", false, "print the outcome, the tool calls and the usage as one JSON object")
	cmd.Flags().StringArrayVarP(&images, "image", "i", nil, "show the model the image at `PATH`; may be repeated")
	cmd.Flags().StringArrayVarP(&files, "file", "f", nil, "attach the document at `PATH`; may be repeated")
	return cmd
}

func isTerminal(f *os.File) bool { return term.IsTerminal(int(f.Fd())) }

// attach adds an image or a document. One that cannot be read is refused before a turn is spent on it.
func attach(ctx context.Context, m *server.SendRequest, name string, data []byte) (err error) {
	if picture.Is(data) {
		p, unread := picture.Read(data)
		m.Images, err = append(m.Images, p.Data), unread
	} else if file := (document.Attachment{Name: name, Data: data}); file.IsSound() {
		m.Files = append(m.Files, file)
	} else {
		text, unread := document.Read(ctx, name, data)
		if len(data) > server.MaxBody/2 { // its text may still fit a request
			name, data = name+".md", []byte(text)
		}
		m.Files, err = append(m.Files, document.Attachment{Name: name, Data: data}), unread
	}
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
}

// question joins the arguments, the images and what is piped in. Images are shrunk here, so that a large one fits a request.
func question(ctx context.Context, args, images, files []string) (m server.SendRequest, err error) {
	m.Text = strings.Join(args, " ")
	for _, path := range images {
		p, err := picture.Open(path)
		if err != nil {
			return m, err
		}
		m.Images = append(m.Images, p.Data)
	}
	for _, path := range files {
		if info, err := os.Stat(path); err == nil && (!info.Mode().IsRegular() || info.Size() > document.MaxBytes) {
			return m, fmt.Errorf("%s is not a file of at most %d MiB", path, document.MaxBytes>>20)
		}
		data, err := os.ReadFile(path)
		if err == nil {
			err = attach(ctx, &m, filepath.Base(path), data)
		}
		if err != nil {
			return m, err
		}
	}
	if !isTerminal(os.Stdin) {
		hint := time.AfterFunc(3*time.Second, func() { fmt.Fprintln(os.Stderr, "chela: waiting for standard input to end") })
		defer hint.Stop()
		piped, err := interruptible(ctx, func() (string, error) {
			data, err := io.ReadAll(io.LimitReader(os.Stdin, picture.MaxBytes+1))
			return string(data), err
		})
		switch data := []byte(piped); {
		case err != nil:
			return m, err
		case picture.Is(data), document.Packed(data):
			if err := attach(ctx, &m, "standard input", data); err != nil {
				return m, err
			}
		case len(data) > server.MaxBody:
			return m, client.ErrTooLarge
		default:
			if piped = textfile.Decode(data); strings.ContainsRune(piped, 0) {
				return m, errors.New("standard input is not text, a document or an image; put the file in the workspace and name it")
			}
			m.Text = strings.Trim(m.Text+"\n\n"+piped, "\n")
		}
	}
	if strings.TrimSpace(m.Text) == "" && m.Images == nil && m.Files == nil {
		return m, errors.New(`nothing to ask; try: chela ask "what can you do?"`)
	}
	return m, nil
}
