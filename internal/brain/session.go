package brain

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"mvdan.cc/sh/v3/syntax"

	"chela/internal/llm"
	"chela/internal/textfile"
)

const (
	startTime = 2 * time.Minute
	// oldest is the age at which an agent is replaced.
	oldest = 12 * time.Hour
	// silence is how long an agent may say nothing.
	silence = 10 * time.Minute
	// lull is waited after a call, since the words before it and the calls beside it come by other ways.
	lull = 10 * time.Millisecond
	// patience is how long a step of the agent's own is waited for while the agent may itself be waiting for Chela.
	patience = 2 * time.Second
)

// driver speaks one agent's protocol.
type driver interface {
	// prepare returns the program's arguments and variables. One with no value is left out.
	prepare(s *session) (args []string, variables map[string]string)
	// greet reads the agent's lines of JSON from then on, and returns when it is ready.
	greet(s *session, lines io.Reader) error
	// ask returns when the agent has finished with a message.
	ask(s *session, text string, pictures []*llm.Picture) error
}

// event is a piece of text, a call, or the end of the agent's work on a message.
type event struct {
	llm.Delta
	call *call
	done bool
}

// call waits for its result, which pictures may follow.
type call struct {
	llm.Block
	result chan []llm.Block
}

// session is one running agent. One goroutine at a time, that of the request, uses it from outside.
type session struct {
	plan
	driver               driver
	conversation, system string
	// suffix ends the names of the tools as it sees them.
	suffix string
	// files is a folder of its own, which it can read.
	files  string
	input  io.Writer
	events chan event
	life   context.Context
	end    context.CancelCauseFunc
	// refusals returns the hosts that it could not reach.
	refusals func() []string
	// steps are its own that it has asked permission for.
	steps sync.Map
	// tools are the names of Chela's, and waiting counts the requests of the agent's that have no answer yet.
	tools   []string
	waiting atomic.Int32

	began  time.Time
	expiry *time.Timer
	held   []*call
	seen   int
	digest uint64
}

func (m model) start(ctx context.Context, p plan, req llm.Request) (_ *session, err error) {
	s := &session{plan: p, driver: p.driver(), conversation: req.Thread, system: req.System, began: time.Now(), events: make(chan event, 256)}
	folder := filepath.Join(textfile.Resolve(m.Home), "run", "brain")
	removeStale(folder)
	life, end := context.WithCancelCause(context.Background())
	s.files, s.life = filepath.Join(folder, rand.Text()), life
	s.end = func(why error) { end(why); os.RemoveAll(s.files) }
	ctx, cancel := context.WithTimeoutCause(ctx, startTime, fmt.Errorf("`%s` did not become ready", p.Command))
	defer cancel()
	defer context.AfterFunc(ctx, func() { s.end(context.Cause(ctx)) })()
	defer func() {
		if err != nil {
			err = s.fail(err)
		}
	}()
	if len(req.Tools) > 0 {
		s.system += "\n\nYour tools are those of the MCP server chela. They reach the user's workspace, whatever your own folder seems to be."
	}
	args, variables := s.driver.prepare(s)
	address, err := s.serveTools(req.Tools)
	if err != nil {
		return nil, err
	}
	access, command := p.access, p.Command
	access.Read, access.Hosts, access.Variables = append(slices.Clip(access.Read), s.files), append(slices.Clip(access.Hosts), address), nil
	for name, value := range variables {
		if value != "" {
			access.Variables = append(access.Variables, name+"="+value)
		}
	}
	access.Variables = append(access.Variables, p.access.Variables...)
	for _, arg := range args {
		command += " " + quote(arg)
	}
	// Its log would garble its protocol, and is wanted only if it ends.
	process, conn, err := m.Sandbox.Talk(ctx, p.dir, `log=$(mktemp); { `+command+"\n"+`} 2>"$log"; echo; tail -c 1500 "$log"; rm "$log"`, access)
	if err != nil {
		return nil, err
	}
	lines, forward := io.Pipe()
	context.AfterFunc(s.life, func() { process.Kill(); conn.Close(); lines.Close() })
	s.input, s.refusals = conn, func() (hosts []string) {
		for _, refusal := range process.TakeRefusals() {
			hosts = append(hosts, refusal.Host)
		}
		return hosts
	}
	go s.listen(conn, forward)
	if err := s.driver.greet(s, lines); err != nil {
		return nil, err
	}
	s.ask(req.Messages)
	return s, context.Cause(s.life)
}

// removeStale removes the files of sessions whose process was killed.
func removeStale(folder string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > oldest+heldTime {
			os.RemoveAll(filepath.Join(folder, entry.Name()))
		}
	}
}

func quote(word string) string {
	quoted, _ := syntax.Quote(word, syntax.LangBash) // it fails only on a NUL
	return quoted
}

// file writes a file for the agent to read, and returns its path.
func (s *session) file(name, text string) string {
	path := filepath.Join(s.files, name)
	if err := cmp.Or(os.MkdirAll(s.files, 0o700), os.WriteFile(path, []byte(text), 0o600)); err != nil {
		s.end(err)
	}
	return path
}

// listen passes on the lines of JSON. The others explain why the agent ended.
func (s *session) listen(output io.Reader, forward io.Writer) {
	said := ""
	scanner := bufio.NewScanner(output)
	for scanner.Buffer(nil, 64<<20); scanner.Scan(); {
		if line := scanner.Text(); strings.HasPrefix(line, "{") && json.Valid(scanner.Bytes()) {
			_, _ = io.WriteString(forward, line+"\n") // it fails only once the session has ended
		} else {
			said += line + "\n"
			said = said[max(len(said)-1500, 0):]
		}
	}
	s.end(errors.New("it ended. " + strings.TrimSpace(strings.ToValidUTF8(said, ""))))
}

// fail ends the session, and returns the first reason in words for the user.
func (s *session) fail(err error) error {
	s.end(plain(err))
	if err = fmt.Errorf("%s gave no answer: %w", s.ID(), context.Cause(s.life)); s.refusals != nil {
		if hosts := slices.Compact(slices.Sorted(slices.Values(s.refusals()))); len(hosts) > 0 {
			err = fmt.Errorf("%w\nThe sandbox kept it from %s. If it needs that, list it under access in the model's settings.", err, strings.Join(hosts, ", "))
		}
	}
	return err
}

func (s *session) emit(e event) {
	select {
	case s.events <- e:
	case <-s.life.Done():
	}
}

// hold has the loop make a call. It returns the result, or nil if the agent or the session gave up first.
func (s *session) hold(ctx context.Context, name, args string) []llm.Block {
	c := &call{llm.Block{Type: llm.Call, ID: "call_" + rand.Text(), Name: name, Args: cmp.Or(args, "{}")}, make(chan []llm.Block, 1)}
	s.emit(event{call: c})
	select {
	case result := <-c.result:
		return result
	case <-ctx.Done(): // it now believes something that the journal does not say
		s.end(errors.New("it stopped waiting for a tool"))
	case <-s.life.Done():
	}
	return nil
}

// ask sends the last message, after any others as a transcript.
func (s *session) ask(messages []llm.Message) {
	var text strings.Builder
	var pictures []*llm.Picture
	last := len(messages) - 1
	for i, m := range messages {
		past := i < last || m.Role != llm.User
		if past && i == 0 {
			text.WriteString("The conversation so far, as lines of JSON. Its tool calls have been made: do not repeat them.\n")
		} else if !past && i > 0 {
			text.WriteString("\nThe new message:\n")
		}
		for _, b := range m.Blocks {
			switch {
			case b.Type == llm.Image:
				pictures = append(pictures, b.Picture)
			case b.Type == llm.Thinking:
			case past: // as JSON, a result cannot pass for the user's words
				line := json.NewEncoder(&text)
				line.SetEscapeHTML(false)
				_ = line.Encode(struct {
					Role llm.Role `json:"role"`
					llm.Block
				}{m.Role, b})
			default:
				text.WriteString(b.Text + "\n")
			}
		}
	}
	if messages[last].Role != llm.User {
		text.WriteString("\nGo on from there.")
	}
	go func() {
		if err := s.driver.ask(s, text.String(), pictures[max(len(pictures)-10, 0):]); err != nil {
			s.end(plain(err))
		}
		s.emit(event{done: true})
	}()
}

// resume gives the agent what a request adds to its last reply, if that is all that is new and it can take it now.
func (s *session) resume(p plan, req llm.Request) bool {
	if s.life.Err() != nil || time.Since(s.began) > oldest || len(req.Messages) < s.seen+2 || digest(p, req, s.seen) != s.digest || req.Messages[s.seen].Model != s.ID() {
		return false
	}
	added := req.Messages[s.seen+1:]
	if len(s.held) == 0 {
		if len(added) == 1 {
			s.ask(added)
		}
		return len(added) == 1
	}
	results, rest := added[0].Blocks, []llm.Block(nil)
	if len(added) == 2 {
		rest = added[1].Blocks
	}
	// Pictures that a tool gave can join its result, but a person's words must come as theirs.
	if len(added) > 2 || slices.ContainsFunc(rest, func(b llm.Block) bool { return strings.HasPrefix(b.Text, "<meta time") }) ||
		!slices.EqualFunc(s.held, results, func(c *call, b llm.Block) bool { return c.ID == b.ID }) {
		return false
	}
	for i, c := range s.held {
		c.result <- append([]llm.Block{results[i]}, rest...)
		rest = nil
	}
	s.held = nil
	return true
}

// reply gathers what the agent says, until it has finished or waits for tools.
func (s *session) reply(ctx context.Context, stream func(llm.Delta)) (llm.Message, error) {
	var text, thinking strings.Builder
	timer := time.NewTimer(silence)
	defer timer.Stop()
	for done := false; !done; {
		select {
		case e := <-s.events:
			if done = e.done; e.call != nil {
				s.held = append(s.held, e.call)
			} else if e.Delta != (llm.Delta{}) {
				if stream(e.Delta); e.Retry != "" {
					text.Reset()
				}
				text.WriteString(e.Text)
				thinking.WriteString(e.Thinking)
			}
			if timer.Reset(silence); len(s.held) > 0 {
				timer.Reset(lull)
			}
		case <-timer.C:
			if done = true; len(s.held) == 0 {
				s.end(fmt.Errorf("it said nothing for %s", silence))
			}
		case <-s.life.Done():
			done = true
		case <-ctx.Done():
			return llm.Message{}, ctx.Err()
		}
	}
	if s.life.Err() != nil {
		return llm.Message{}, s.fail(nil)
	}
	blocks := slices.DeleteFunc([]llm.Block{{Type: llm.Thinking, Text: thinking.String()}, {Type: llm.Text, Text: text.String()}}, func(b llm.Block) bool { return b.Text == "" })
	for _, c := range s.held {
		blocks = append(blocks, c.Block)
	}
	return llm.Message{Role: llm.Assistant, Blocks: blocks}, nil
}
