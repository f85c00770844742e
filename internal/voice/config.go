package voice

import (
	"cmp"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"chela/internal/llm"
)

// What is pulled and used where the settings name nothing.
const (
	DefaultModel = "base"
	DefaultVoice = "en_US-ljspeech-medium"
)

// Config is the [voice] table.
type Config struct {
	// Replies says which answers in chat apps are also spoken: in-kind, always or never.
	Replies string `toml:"replies"`
	// Language is the code of the one that people speak. Without it, each recording's is detected.
	Language string  `toml:"language"`
	Hear     Service `toml:"hear"`
	Speak    Speech  `toml:"speak"`
}

// Service is a program on this machine, or a server.
type Service struct {
	Provider string `toml:"provider"`
	Model    string `toml:"model"`
	BaseURL  string `toml:"base_url"`
	APIKey   string `toml:"api_key"`
	// Program is the path of one that is not on the PATH.
	Program string `toml:"program"`
}

// Speech is a Service that speaks.
type Speech struct {
	Service
	Voice string `toml:"voice"`
}

func (s Service) is(provider string) bool {
	return strings.EqualFold(cmp.Or(s.Provider, "local"), provider)
}

// IsLocal reports whether whisper.cpp or Piper does the work.
func (s Service) IsLocal() bool { return s.is("local") }

func (s Service) isServer() bool { return !s.IsLocal() && !s.is("espeak") }

func (s Service) server() llm.Config {
	address := strings.TrimRight(s.BaseURL, "/ ")
	for _, endpoint := range []string{"/audio/transcriptions", "/audio/speech", "/t2a_v2"} {
		address = strings.TrimSuffix(address, endpoint)
	}
	return llm.Config{Provider: s.Provider, Protocol: llm.ChatCompletions, BaseURL: address, Model: s.Model, APIKey: s.APIKey}
}

// usual fills in what a known server is best asked for.
func (c Config) usual() Config {
	c.Hear.Model = cmp.Or(c.Hear.Model, map[string]string{"openai": "gpt-4o-mini-transcribe", "groq": "whisper-large-v3-turbo"}[strings.ToLower(c.Hear.Provider)])
	known := map[string][2]string{"openai": {"gpt-4o-mini-tts", "alloy"}, "minimax": {"speech-2.8-turbo", "English_expressive_narrator"}}[strings.ToLower(c.Speak.Provider)]
	c.Speak.Model, c.Speak.Voice = cmp.Or(c.Speak.Model, known[0]), cmp.Or(c.Speak.Voice, known[1])
	c.Language, _, _ = strings.Cut(strings.ReplaceAll(strings.ToLower(strings.TrimSpace(c.Language)), "_", "-"), "-")
	if c.Language == "auto" {
		c.Language = ""
	}
	return c
}

// Check returns the first faulty key and what is wrong with it.
func (c Config) Check() (key string, err error) {
	if c == (Config{}) {
		return "", nil
	}
	switch c = c.usual(); {
	case !slices.Contains([]string{"", "in-kind", "always", "never"}, strings.ToLower(c.Replies)):
		return "replies", errors.New("use in-kind, always or never")
	case len(c.Language) == 1 || len(c.Language) > 3 || strings.Trim(c.Language, "abcdefghijklmnopqrstuvwxyz") != "":
		return "language", errors.New(`use a language's code, such as "en" or "zh"`)
	case c.Hear.is("espeak"), c.Hear.is("minimax"):
		return "hear.provider", errors.New("that one only speaks; use local, openai, groq or openai-compatible")
	case c.Speak.isServer() && c.Speak.Voice == "":
		return "speak.voice", errors.New("name one of the server's voices")
	case !c.Speak.isServer() && c.Speak.Model != "":
		return "speak.model", errors.New("that is for a server; a local voice is named by voice")
	}
	for table, s := range map[string]Service{"hear.": c.Hear, "speak.": c.Speak.Service} {
		if !s.isServer() && s.BaseURL+s.APIKey != "" {
			return table + "provider", errors.New(`base_url and api_key are for a server; name its provider, such as "openai-compatible"`)
		} else if !s.isServer() {
			continue
		} else if key, err := s.server().CheckServer(); err != nil {
			return table + key, err
		} else if s.Model == "" {
			return table + "model", errors.New("name one of the server's models")
		}
	}
	return "", nil
}

// Download is a model's files on Hugging Face, and the folder of a home that they go to. The first is the model.
type Download struct {
	Repo, Folder string
	Files        []string
}

// Path is where the model lies once it is pulled.
func (d Download) Path() string { return filepath.Join(d.Folder, filepath.Base(d.Files[0])) }

// Model returns one of whisper.cpp's, such as "base".
func Model(home, name string) (Download, error) {
	if !regexp.MustCompile(`^[a-z][\w.-]*$`).MatchString(name) {
		return Download{}, errors.New("a model's name is such as tiny, base, small or large-v3-turbo-q5_0")
	}
	return Download{"ggerganov/whisper.cpp", filepath.Join(home, "models", "voice", "whisper-"+name), []string{"ggml-" + name + ".bin"}}, nil
}

// PiperVoice returns one of Piper's, such as DefaultVoice.
func PiperVoice(home, name string) (Download, error) {
	part := regexp.MustCompile(`^(([a-z]+)_[A-Z]+)-([\pL\w]+)-(\w+)$`).FindStringSubmatch(name)
	if part == nil {
		return Download{}, errors.New("a voice's name is such as " + DefaultVoice + " or zh_CN-huayan-medium")
	}
	file := strings.Join([]string{part[2], part[1], part[3], part[4], name + ".onnx"}, "/")
	return Download{"rhasspy/piper-voices", filepath.Join(home, "models", "voice", name), []string{file, file + ".json"}}, nil
}
