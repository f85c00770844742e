package llm

import (
	"context"
	"encoding/json"
)

// Model writes the next assistant message.
type Model interface {
	// ID is "provider/model". It is recorded in each message that the model writes.
	ID() string
	// Generate leaves req unchanged and calls stream, on the caller's goroutine, as text arrives.
	Generate(ctx context.Context, req Request, stream func(Delta)) (Response, error)
}

// Describer is a Model that can ask its server about itself.
type Describer interface {
	Describe(ctx context.Context) (Traits, error)
}

// Traits are what is known of a model. A zero field is unknown.
type Traits struct {
	// Window is how many tokens a request and its response can hold together.
	Window int
	// Vision says whether it takes images.
	Vision *bool
}

// Request is all that a model sees.
type Request struct {
	System   string
	Tools    []ToolSpec
	Messages []Message
	// MaxTokens, if set, lowers the cap on the response.
	MaxTokens int `json:"-"`
	// Thread is the same for requests that extend one another. It keeps them with one key and one cache.
	Thread string `json:"-"`
	// Hurry says that another key or model stands ready, so a failure is not worth waiting out.
	Hurry bool `json:"-"`
	// Memo, if set, is the one that went with the turn's last request.
	Memo *Memo `json:"-"`
	// Read, if set, returns the text in a picture, for a model that cannot see. It gives the same each time.
	Read func(context.Context, *Picture) (string, error) `json:"-"`
}

// ToolSpec describes a tool to a model.
type ToolSpec struct {
	Name        string          `json:"name"`
	Description string          `json:"description"`
	Schema      json.RawMessage `json:"schema"`
}

// Delta is a piece of a response that is still being written. One field is set.
type Delta struct {
	Text     string
	Thinking string
	// Retry says, in words for the user, why the response starts again. Earlier deltas are void.
	Retry string
}

// Response is a whole assistant message.
type Response struct {
	Message Message `json:"message"`
	Usage   Usage   `json:"usage"`
	// Discarded is the part of Usage.Input that went to attempts which gave no answer.
	Discarded int `json:"discarded,omitempty"`
	// Truncated is set when the output cap cut the message short.
	Truncated bool `json:"truncated,omitempty"`
	// Notes are for the user: that another model stood in, or that the price has stepped up.
	Notes []string `json:"notes,omitempty"`
	// Readings are what Request.Read found in pictures that it had not met before.
	Readings []Reading `json:"readings,omitempty"`
}

// Reading is the text in a picture, which is named by a hash.
type Reading struct {
	Image string `json:"image"`
	Text  string `json:"text,omitempty"`
}

// Size is the tokens of the one request that was answered.
func (r Response) Size() int { return r.Usage.Input - r.Discarded }

// Usage counts tokens. Input includes the cached ones, and Output includes thinking.
type Usage struct {
	Input      int `json:"input"`
	Output     int `json:"output"`
	CacheRead  int `json:"cache_read,omitempty"`
	CacheWrite int `json:"cache_write,omitempty"`
	// Cost is in US dollars. It leaves out the Unpriced tokens, whose price is unknown.
	Cost     float64 `json:"cost,omitempty"`
	Unpriced int     `json:"unpriced,omitempty"`
}

// Plus returns the sum of two usages.
func (u Usage) Plus(v Usage) Usage {
	return Usage{u.Input + v.Input, u.Output + v.Output, u.CacheRead + v.CacheRead, u.CacheWrite + v.CacheWrite, u.Cost + v.Cost, u.Unpriced + v.Unpriced}
}
