package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/term"

	"chela/internal/tui"
)

// prompter asks questions on standard input, which may be a terminal or a script.
type prompter struct{ lines *bufio.Reader }

// ask returns the answer, or fallback for an empty one.
func (p *prompter) ask(ctx context.Context, question, fallback string) (string, error) {
	if fallback != "" {
		question += " [" + tui.OneLine(fallback) + "]"
	}
	answer, err := p.read(ctx, question, p.line)
	if answer == "" {
		answer = fallback
	}
	return answer, err
}

// secret is ask with no echo.
func (p *prompter) secret(ctx context.Context, question string) (string, error) {
	fd := int(os.Stdin.Fd())
	before, notTerminal := term.GetState(fd)
	if notTerminal != nil {
		return p.ask(ctx, question, "")
	}
	defer fmt.Println()
	defer term.Restore(fd, before) //nolint:errcheck // for Ctrl-C; there is nothing else to try
	return p.read(ctx, question, func() (string, error) {
		typed, err := term.ReadPassword(fd)
		return string(typed), err
	})
}

func (p *prompter) line() (string, error) {
	if p.lines == nil {
		p.lines = bufio.NewReader(os.Stdin)
	}
	return p.lines.ReadString('\n')
}

func (p *prompter) read(ctx context.Context, question string, read func() (string, error)) (string, error) {
	fmt.Print(question, ": ")
	answer, err := interruptible(ctx, read)
	switch {
	case err == nil || answer != "":
		return strings.TrimSpace(answer), nil
	case ctx.Err() != nil:
		fmt.Println()
		return "", err
	}
	fmt.Println()
	return "", errors.New("no answer came, so nothing was saved; answer at a terminal, or see this command's --help")
}

// choose lists options and returns the one picked by number, or else what was typed.
func (p *prompter) choose(ctx context.Context, question string, options []string, fallback string) (string, error) {
	for i, option := range options {
		fmt.Printf("%3d  %s\n", i+1, tui.OneLine(option))
	}
	answer, err := p.ask(ctx, question, fallback)
	if n, notNumber := strconv.Atoi(answer); notNumber == nil && n >= 1 && n <= len(options) {
		answer = options[n-1]
	}
	return answer, err
}

// interruptible gives up on a read of standard input at Ctrl-C. The process is about to end, and the read with it.
func interruptible(ctx context.Context, read func() (string, error)) (string, error) {
	var text string
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return text, err
	case <-ctx.Done():
		return "", errInterrupted
	}
}
