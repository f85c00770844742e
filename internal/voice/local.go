package voice

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/sync/semaphore"

	"chela/internal/engine"
	"chela/internal/tether"
)

const (
	maxOutput = 32 << 20
	// piperIdle is how long Piper keeps its memory while nothing is said.
	piperIdle = 5 * time.Minute
)

func whisperEngine() engine.Engine {
	return engine.Engine{Name: "whisper.cpp", For: "speech to text", Programs: []string{"whisper-cli", "whisper-cpp"},
		Get: map[string]string{"darwin": "brew install whisper-cpp", "": "use your package manager or github.com/ggml-org/whisper.cpp, then run `chela voice pull`"}}
}

func piperEngine() engine.Engine {
	return engine.Engine{Name: "Piper", For: "text to speech", Programs: []string{"piper-tts", "piper"}, Get: map[string]string{"": "pipx install piper-tts"}}
}

func espeakEngine() engine.Engine {
	return engine.Engine{Name: "espeak-ng", For: "text to speech", Programs: []string{"espeak-ng"},
		Get: map[string]string{"darwin": "brew install espeak-ng", "windows": "winget install eSpeak-NG.eSpeak-NG", "": "apt install espeak-ng, or the like"}}
}

// espeakVoice goes by the script where no language is set, since an English voice would spell it out.
func espeakVoice(language, text string) string {
	for _, script := range []struct {
		language string
		letters  *unicode.RangeTable
	}{{"ja", unicode.Hiragana}, {"ko", unicode.Hangul}, {"zh", unicode.Han}, {"ru", unicode.Cyrillic}} {
		if strings.ContainsFunc(text, func(r rune) bool { return unicode.Is(script.letters, r) }) {
			language = cmp.Or(language, script.language)
		}
	}
	return cmp.Or(language, "en-us")
}

// Two of each work at once, so that one long recording holds up no other, and many do not exhaust the machine.
var whispers, decoders = semaphore.NewWeighted(2), semaphore.NewWeighted(2)

// failure is a program's own complaint.
type failure struct{ error }

func failed(program, log string) error {
	lines := strings.Split(strings.TrimSpace(log), "\n")
	i := slices.IndexFunc(lines, func(line string) bool { return strings.HasPrefix(line, "error") })
	return failure{fmt.Errorf("%s failed: %.300s", filepath.Base(program), cmp.Or(lines[(i+len(lines))%len(lines)], "it stopped or took too long"))}
}

// command is given none of the keys in this process's environment.
func command(program string, args ...string) *exec.Cmd {
	cmd := exec.Command(program, args...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(variable string) bool {
		name, _, _ := strings.Cut(strings.ToUpper(variable), "=")
		return slices.ContainsFunc([]string{"KEY", "TOKEN", "SECRET", "PASSWORD"}, func(word string) bool { return strings.Contains(name, word) })
	}), "PYTHONUTF8=1", "OMP_WAIT_POLICY=passive") // threads that spin make a busy machine many times slower
	return cmd
}

// run returns what a program makes of input.
func run(ctx context.Context, patience time.Duration, input []byte, program string, args ...string) ([]byte, error) {
	var out, log bytes.Buffer
	cmd := command(program, args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), &out, &log
	_, kill, err := tether.Start(cmd)
	if err != nil {
		return nil, err
	}
	defer kill()
	defer context.AfterFunc(ctx, kill)()
	defer time.AfterFunc(patience, kill).Stop()
	if cmd.Wait() != nil || out.Len() == 0 && bytes.Contains(log.Bytes(), []byte("error: ")) { // whisper.cpp exits well after some
		return nil, cmp.Or(ctx.Err(), failed(program, log.String()))
	}
	return out.Bytes(), nil
}

// noises are what Whisper writes for sounds that are not speech, such as [BLANK_AUDIO].
var noises = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)\[[^\]]*\]|^\s*[(*♪].*[)*♪]\s*$`) })

// whisper starts anew for each recording. A model loads in a small part of the time that it runs, and then takes no memory in between.
func whisper(ctx context.Context, program, model, language string, s sound) (string, error) {
	if err := whispers.Acquire(ctx, 1); err != nil {
		return "", err
	}
	defer whispers.Release(1)
	args := []string{"--model", model, "--language", cmp.Or(language, "auto"), "--beam-size", "1", "--no-prints", "--output-txt", "--output-file", "-", "--file", "-"}
	if s.length() < 12*time.Second { // it would work through 30 seconds, and this is half of that
		args = append(args, "--audio-ctx", "768")
	}
	out, err := run(ctx, 5*time.Minute+5*s.length(), s.wav(), program, args...)
	return noises().ReplaceAllString(string(out), ""), err
}

// piper keeps the program running, since it takes far longer to start than to say a sentence.
type piper struct {
	mu      sync.Mutex
	running [2]string // the program and its voice
	in      io.Writer
	out     *bufio.Scanner
	dir     string
	kill    func()
	end     func()
	idle    *time.Timer
}

// say returns a line as WAV. With no text, it only starts the program.
func (p *piper) say(ctx context.Context, program, model, text string) ([]byte, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	warm := p.running == [2]string{program, model}
	recording, err := p.try(program, model, text)
	if err != nil && warm { // it may have died while it waited
		return p.try(program, model, text)
	}
	return recording, err
}

func (p *piper) try(program, model, text string) ([]byte, error) {
	if p.running != [2]string{program, model} {
		if err := p.start(program, model); err != nil {
			return nil, err
		}
	}
	if p.idle.Reset(piperIdle); text == "" {
		return nil, nil
	}
	defer time.AfterFunc(2*time.Minute, p.kill).Stop()
	_, _ = fmt.Fprintln(p.in, text) // if it has ended, its output says why
	last := ""
	for p.out.Scan() { // it names each file once that is whole
		last = p.out.Text()
		if _, name, found := strings.Cut(last, filepath.Base(p.dir)); found && strings.HasSuffix(name, ".wav") {
			if recording, err := os.ReadFile(p.dir + name); err == nil {
				return recording, os.Remove(p.dir + name)
			}
		}
	}
	p.end()
	return nil, failed(program, last)
}

func (p *piper) start(program, model string) (err error) {
	if p.end != nil {
		p.end()
	}
	dir, err := os.MkdirTemp("", "chela-piper-")
	if err != nil {
		return err
	}
	cmd := command(program, "--model", model, "--output_dir", dir, "--sentence_silence", "0.2")
	in, noIn := cmd.StdinPipe()
	out, noOut := cmd.StdoutPipe()
	var kill func()
	if cmd.Stderr, err = cmd.Stdout, errors.Join(noIn, noOut); err == nil {
		_, kill, err = tether.Start(cmd)
	}
	if err != nil {
		return errors.Join(err, os.Remove(dir))
	}
	p.running, p.in, p.out, p.dir, p.kill, p.idle = [2]string{program, model}, in, bufio.NewScanner(out), dir, kill, time.AfterFunc(piperIdle, p.stop)
	p.end = func() {
		kill()
		p.idle.Stop()
		_, _ = cmd.Wait(), os.RemoveAll(dir) // it was killed, and the folder is a temporary one
		p.running, p.end = [2]string{}, nil
	}
	return nil
}

func (p *piper) stop() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.end != nil {
		p.end()
	}
}
