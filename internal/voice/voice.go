// Package voice turns speech into text and text into speech, with programs on this machine or a server that the owner named.
package voice

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"time"

	"chela/internal/conversation"
	"chela/internal/engine"
	"chela/internal/sandbox"
	"chela/internal/textfile"
)

// MaxLength is that of the longest recording that is transcribed.
const MaxLength = 10 * time.Minute

// maxSaid is how many characters of an answer are read aloud at once: some three minutes.
const maxSaid = 3000

// Voice hears and speaks as the settings say at each call. It starts nothing before it is used.
type Voice struct {
	Home     string
	Settings func() Config
	// Sandbox confines ffmpeg, in the empty folder Cell.
	Sandbox *sandbox.Sandbox
	Cell    string
	// Hide takes out of texts what no server may be sent, and Spend learns what each call to one used.
	Hide  func(texts []string) ([]string, error)
	Spend func(model string, tokens int) error

	piper piper
}

// Absent says that a program or a model is not there, and how to get it.
type Absent struct{ error }

// Close ends the programs that are kept running.
func (v *Voice) Close() { v.piper.stop() }

// Hear returns the words in a recording of any common format, which are none if no one spoke.
func (v *Voice) Hear(ctx context.Context, recording []byte) (string, error) {
	c := v.Settings().usual()
	listen, _, err := v.ear(c)
	if err != nil {
		return "", err
	}
	s, err := v.decode(ctx, recording, heardRate)
	switch {
	case err != nil:
		return "", err
	case s.length() > MaxLength:
		return "", conversation.Refuse("it is longer than %.0f minutes", MaxLength.Minutes())
	case s.silent(): // Whisper makes words up
		return "", nil
	}
	text, err := listen(ctx, s)
	return textfile.OneLine(strings.ToValidUTF8(text, "")), err
}

// Transcribe is Hear for a recording that anyone may have sent. It wants words, and its errors tell nothing of this machine.
func (v *Voice) Transcribe(ctx context.Context, recording []byte) (string, error) {
	text, err := v.Hear(ctx, recording)
	switch {
	case err == nil && text == "":
		return "", conversation.Refuse("no speech was heard in it")
	case err == nil, ctx.Err() != nil, errors.As(err, new(conversation.InputError)):
		return text, err
	}
	slog.Warn("a recording was not transcribed", "error", err)
	if errors.As(err, new(Absent)) {
		return "", errors.New(`speech to text is not set up. The owner can run "chela voice pull", which fetches a model and says what else is needed`)
	}
	return "", errors.New("speech to text failed. The owner finds the cause in the log")
}

// ear returns what transcribes, and its name.
func (v *Voice) ear(c Config) (listen func(context.Context, sound) (string, error), name string, err error) {
	if c.Hear.isServer() {
		return func(ctx context.Context, s sound) (string, error) { return v.askToHear(ctx, c, s) }, c.Hear.server().ID(), nil
	}
	name = cmp.Or(c.Hear.Model, DefaultModel)
	program, err := whisperEngine().Find(c.Hear.Program)
	if err != nil {
		return nil, "", Absent{err}
	}
	model, err := v.find(name, Model, "--model")
	return func(ctx context.Context, s sound) (string, error) {
		return whisper(ctx, program, model, c.Language, s)
	}, "whisper.cpp with " + name, err
}

// mouth returns what makes a recording of plain text, and its name. Until a voice is pulled or named, espeak-ng will do.
func (v *Voice) mouth(c Config) (speak func(context.Context, string) ([]byte, error), name string, err error) {
	s := c.Speak
	if s.isServer() {
		return func(ctx context.Context, text string) ([]byte, error) { return v.askToSpeak(ctx, s, text) }, s.server().ID(), nil
	}
	name = cmp.Or(s.Voice, DefaultVoice)
	model, unpulled := v.find(name, PiperVoice, "--voice")
	if s.is("espeak") || unpulled != nil && s == (Speech{}) {
		program, err := espeakEngine().Find(s.Program)
		if err != nil && s.IsLocal() {
			return nil, "", unpulled
		} else if err != nil {
			return nil, "", Absent{err}
		}
		return func(ctx context.Context, text string) ([]byte, error) {
			return run(ctx, time.Minute, []byte(text), program, "--stdout", "--stdin", "-b", "1", "-v", cmp.Or(s.Voice, espeakVoice(c.Language, text)))
		}, "espeak-ng", nil
	}
	program, err := piperEngine().Find(s.Program)
	if err != nil {
		return nil, "", Absent{err}
	}
	return func(ctx context.Context, text string) ([]byte, error) { return v.piper.say(ctx, program, model, text) }, "Piper with " + name, unpulled
}

// find returns the file of a model that is named by its path, or was pulled.
func (v *Voice) find(name string, source func(home, name string) (Download, error), flag string) (string, error) {
	if rest, ok := strings.CutPrefix(name, "~/"); ok {
		user, _ := os.UserHomeDir() // without one, the file is not found
		name = filepath.Join(user, rest)
	}
	file, problem := name, "there is no file "+name
	if !filepath.IsAbs(name) {
		d, err := source(v.Home, name)
		if err != nil {
			return "", Absent{fmt.Errorf("%w, or else a whole path", err)}
		}
		file, problem = d.Path(), fmt.Sprintf("%s is not downloaded yet; run `chela voice pull %s %[1]s`", name, flag)
	}
	if _, err := os.Stat(file); err != nil {
		return "", Absent{errors.New(problem)}
	}
	return file, nil
}

// say reads sentences aloud, several at a time.
func (v *Voice) say(ctx context.Context, sentences []string) (all sound, err error) {
	speak, _, err := v.mouth(v.Settings().usual())
	for len(sentences) > 0 && err == nil {
		text := sentences[0]
		for sentences = sentences[1:]; len(sentences) > 0 && len(text)+len(sentences[0]) < 2*maxSentence; sentences = sentences[1:] {
			text += " " + sentences[0]
		}
		var s sound
		var recording []byte
		if recording, err = speak(ctx, text); err == nil {
			s, err = v.decode(ctx, recording, all.rate)
		}
		all = sound{s.rate, append(all.samples, s.samples...)}
	}
	return all, err
}

// Replies implements channel.Speaker.
func (v *Voice) Replies(spoken bool) bool {
	setting := strings.ToLower(v.Settings().Replies)
	return setting == "always" || spoken && setting != "never"
}

// Note implements channel.Speaker.
func (v *Voice) Note(ctx context.Context, text string) ([]byte, error) {
	said, err := v.Say(ctx, SayRequest{Text: text, Format: "opus"})
	return said.Audio, err
}

// Requirement is one of the things that voice needs.
type Requirement struct {
	Name    string `json:"name"`
	Found   string `json:"found,omitempty" doc:"What does the work"`
	Problem string `json:"problem,omitempty" doc:"What is missing, and how to get it"`
}

// Needs looks for each of them, and runs none.
func (v *Voice) Needs() []Requirement {
	need := func(name, found string, err error) Requirement {
		if err != nil {
			return Requirement{Name: name, Problem: err.Error()}
		}
		return Requirement{Name: name, Found: found}
	}
	c := v.Settings().usual()
	_, ear, deaf := v.ear(c)
	_, mouth, mute := v.mouth(c)
	ffmpeg, err := engine.FFmpeg().Find("")
	return []Requirement{need("Speech to text", ear, deaf), need("Text to speech", mouth, mute), need("Voice notes", ffmpeg, err)}
}
