package embed

import (
	"context"
	"errors"
	"strings"

	"chela/internal/llm"
	"chela/internal/llm/openai"
	"chela/internal/textfile"
)

// Config is the [memory.embeddings] table.
type Config struct {
	// Provider is "local" for the model that Chela runs itself, or one that has OpenAI's /embeddings.
	Provider string `toml:"provider"`
	BaseURL  string `toml:"base_url"`
	Model    string `toml:"model"`
	APIKey   string `toml:"api_key"`
}

// IsServer reports whether texts are sent elsewhere.
func (c Config) IsServer() bool { return c.Provider != "" && !strings.EqualFold(c.Provider, "local") }

func (c Config) server() llm.Config {
	return llm.Config{Provider: c.Provider, Protocol: llm.ChatCompletions, BaseURL: strings.TrimSuffix(strings.TrimRight(c.BaseURL, "/ "), "/embeddings"), Model: c.Model, APIKey: c.APIKey}
}

// Check returns the first faulty key and what is wrong with it.
func (c Config) Check() (key string, err error) {
	switch {
	case !c.IsServer() && c != Config{Provider: c.Provider}:
		return "provider", errors.New(`model, base_url and api_key are for a server; name its provider, such as "openai-compatible"`)
	case !c.IsServer():
		return "", nil
	case strings.TrimSpace(c.Model) == "":
		return "model", errors.New(`name an embedding model, such as "text-embedding-3-small"`)
	}
	return c.server().CheckServer()
}

// Server is a model behind OpenAI's /embeddings.
type Server struct {
	client *openai.Model
	broken error
	hide   func(texts []string) ([]string, error)
	spend  func(model string, tokens int) error
}

// NewServer does no I/O. Every text passes through hide before it is sent, and spend learns what each request used.
func NewServer(c Config, hide func([]string) ([]string, error), spend func(model string, tokens int) error) *Server {
	client, err := openai.New(c.server())
	return &Server{client, err, hide, spend}
}

// Name is the provider's and the model's.
func (s *Server) Name() (string, error) {
	if s.broken != nil {
		return "", s.broken
	}
	return s.client.ID(), nil
}

// mostBytes of a text are sent, which as prose in any script fit the 512 tokens of a small model.
const mostBytes = 1200

// refused reports whether a server would not read what it was sent.
func refused(err error) bool {
	e, ok := errors.AsType[*llm.Error](err)
	return ok && (e.Kind == llm.BadRequest || e.Kind == llm.Overflow || e.Kind == llm.Declined || e.Mentions("too large"))
}

// Embed returns a vector for each text, and an empty one for a text that the server refuses.
func (s *Server) Embed(ctx context.Context, texts []string) ([][]float32, error) {
	texts, err := s.hide(texts)
	if err = errors.Join(s.broken, err); err != nil {
		return nil, err
	}
	for i, text := range texts {
		texts[i] = textfile.Cut(text, mostBytes)
	}
	return s.ask(ctx, texts, true)
}

func (s *Server) ask(ctx context.Context, texts []string, whole bool) ([][]float32, error) {
	var answer struct {
		Data []struct {
			Index     int
			Embedding []float32
		}
		Usage struct {
			Tokens int `json:"total_tokens"`
		}
	}
	vectors := make([][]float32, len(texts))
	err := s.client.Fetch(ctx, "embeddings", struct {
		Model string   `json:"model"`
		Input []string `json:"input"`
	}{s.client.Config.Model, texts}, &answer)
	if refused(err) {
		// Either one text is at fault, or there are too many; unless the server refuses anything.
		if whole {
			if _, err := s.ask(ctx, []string{plain}, false); err != nil {
				return nil, err
			}
		}
		if len(texts) == 1 && texts[0] != plain {
			return vectors, nil
		} else if half := len(texts) / 2; half > 0 {
			first, err := s.ask(ctx, texts[:half], false)
			if err != nil {
				return nil, err
			}
			rest, err := s.ask(ctx, texts[half:], false)
			return append(first, rest...), err
		}
	}
	if err != nil {
		return nil, err
	} else if len(answer.Data) != len(texts) {
		return nil, errors.New("the server did not send a vector for each text")
	}
	for i, d := range answer.Data {
		if d.Index >= 0 && d.Index < len(vectors) && vectors[d.Index] == nil { // some leave the index out
			i = d.Index
		}
		vectors[i] = d.Embedding
	}
	return vectors, s.spend(s.client.ID(), answer.Usage.Tokens)
}

const plain = "Hello."
