package shell

import (
	"bufio"
	"context"
	"crypto/rand"
	_ "embed" // for the driver
	"encoding/json"
	"errors"
	"net"
	"reflect"
	"slices"
	"strings"
	"time"

	"chela/internal/tool"
)

// driver runs each line of JSON that it reads, and then prints the line's mark.
//
//go:embed python.py
var driver string

// pythonIdle is how long a session outlasts its last call.
const pythonIdle = 15 * time.Minute

type pythonArgs struct {
	Code    string   `json:"code"`
	Timeout float64  `json:"timeout,omitempty" jsonschema:"Seconds; default 120"`
	Access  []string `json:"access,omitempty" jsonschema:"As for shell. Other access than the last call's starts a new session"`
	Restart bool     `json:"restart,omitempty" jsonschema:"Start a new session first"`
}

// pythonEffect is that of the command which would run the same code.
func pythonEffect(in pythonArgs) tool.Effect {
	end := "END"
	for strings.Contains(in.Code, end) {
		end += "_" + end
	}
	return tool.Effect{Kind: tool.Run, Command: "python3 <<'" + end + "'\n" + in.Code + "\n" + end, Wants: in.Access, Summary: summary(in.Code)}
}

// interpreter is what a job has if it is a Python session.
type interpreter struct {
	conn  net.Conn
	mark  string
	since int64
	idle  *time.Timer
	// finished gives whether each call raised an exception, and is closed at the end of the output.
	finished chan bool
}

func (s *Shell) python(ctx context.Context, env tool.Env, in pythonArgs) (tool.Result, error) {
	j, note, err := s.session(ctx, env, in.Restart)
	if err != nil {
		return tool.Result{}, err
	}
	p, limit := j.python, seconds(in.Timeout, defaultTimeout)
	defer p.idle.Reset(pythonIdle)
	// The driver interrupts the code at its limit, which keeps the variables. This is for code that does not heed that.
	limited, cancel := context.WithTimeout(ctx, limit+5*time.Second)
	defer cancel()
	go func() { // if it fails, the output ends too
		_ = json.NewEncoder(p.conn).Encode(map[string]any{"code": in.Code, "seconds": max(limit.Seconds(), 0.001), "mark": p.mark})
	}()
	raised, alive := false, false
	select {
	case raised, alive = <-p.finished:
		if !alive && !await(ctx, j.Done(), killWait) {
			j.end("ended")
		}
	case <-limited.Done():
		j.end(map[bool]string{true: "stopped", false: "timed out after " + limit.String()}[ctx.Err() != nil])
	}
	if !alive {
		note = "the session is over, and its variables are gone"
	}
	j.raised.Store(raised)
	defer j.raised.Store(false)
	result := j.report(note, s.jobsOf(env.Conversation))
	if result.Text == "" {
		result.Text = "[done]"
	}
	return result, nil
}

// session returns the conversation's Python. A process keeps the rights that it started with, so other rights need a new one.
func (s *Shell) session(ctx context.Context, env tool.Env, restart bool) (j *job, note string, err error) {
	note = "a new session"
	for _, old := range slices.Backward(s.jobsOf(env.Conversation)) {
		if old.python == nil {
			continue
		}
		fits := old.dir == env.Dir && reflect.DeepEqual(old.access, env.Access)
		if old.python.idle.Stop() && fits && !restart && old.python.since == env.Since && !closed(old.Exited()) {
			return old, "", nil
		}
		if old.end("replaced"); !fits {
			note += ", as what it may reach has changed"
		}
		note += "; earlier variables are gone"
		break
	}
	if s.running(env.Conversation) >= maxRunning {
		return nil, "", errors.New("too many background processes are running: end one with the process tool first")
	}
	p := &interpreter{mark: rand.Text(), since: env.Since, finished: make(chan bool, 1)}
	j = &job{command: "the Python session", dir: env.Dir, access: env.Access, began: time.Now(), status: s.sandbox.Status, python: p}
	command := `p=.venv/bin/python; [ -x $p ] || p=python3; exec $p -u -X utf8 -c '` + driver + `'`
	if j.Process, p.conn, err = s.sandbox.Talk(ctx, env.Dir, command, env.Access); err != nil {
		return nil, "", err
	}
	p.idle = time.AfterFunc(pythonIdle, func() { j.end("ended when idle") })
	p.idle.Stop()
	go p.listen(&j.output)
	s.keep(env.Conversation, j)
	return j, note, nil
}

// listen passes on all but the marks, and the line break that the driver puts before each.
func (p *interpreter) listen(out *output) {
	defer close(p.finished)
	defer p.conn.Close()
	var held []byte
	for lines := bufio.NewReader(p.conn); ; {
		line, err := lines.ReadSlice('\n')
		if verdict, ok := strings.CutPrefix(string(line), p.mark); ok {
			select {
			case p.finished <- verdict == "-\n":
			default:
			}
			held = nil
			continue
		}
		_, _ = out.Write(held) // it takes everything
		if held = nil; err == nil {
			line, held = line[:len(line)-1], []byte("\n")
		}
		if _, _ = out.Write(line); err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return
		}
	}
}
