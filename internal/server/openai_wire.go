package server

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/conversation"
	"chela/internal/llm"
	"chela/internal/picture"
)

// ChatRequest is the part of OpenAI's request that applies to an agent, which has its own model and tools.
type ChatRequest struct {
	_             struct{}      `additionalProperties:"true"`
	Model         string        `json:"model" doc:"The agent's name"`
	User          string        `json:"user,omitempty" doc:"Names a stored conversation; only the new message then counts"`
	Messages      []ChatMessage `json:"messages"`
	Stream        bool          `json:"stream,omitempty"`
	StreamOptions struct {
		IncludeUsage bool `json:"include_usage,omitempty"`
	} `json:"stream_options,omitempty"`
}

// ChatMessage is one message of a request.
type ChatMessage struct {
	_       struct{}        `additionalProperties:"true"`
	Role    string          `json:"role"`
	Content json.RawMessage `json:"content" doc:"A string, or a list of text and image_url parts"`
}

func (m ChatMessage) read() (text string, images [][]byte, err error) {
	if len(m.Content) == 0 || json.Unmarshal(m.Content, &text) == nil {
		return text, nil, nil
	}
	var parts []struct {
		Type, Text string
		Image      json.RawMessage `json:"image_url"`
	}
	if json.Unmarshal(m.Content, &parts) != nil {
		return "", nil, errors.New("content must be a string or a list of parts")
	}
	var texts []string
	for _, part := range parts {
		switch part.Type {
		case "text":
			texts = append(texts, part.Text)
		case "image_url":
			image, err := inline(part.Image)
			if err != nil {
				return "", nil, err
			}
			images = append(images, image)
		default:
			return "", nil, fmt.Errorf("a part of type %.40q cannot be read; send text or image_url", part.Type)
		}
	}
	return strings.Join(texts, "\n"), images, nil
}

// inline decodes an image_url, which some clients give as a bare string.
func inline(field json.RawMessage) ([]byte, error) {
	var image struct{ URL string }
	if json.Unmarshal(field, &image) != nil {
		_ = json.Unmarshal(field, &image.URL) // or it stays empty, and is refused
	}
	kind, data, _ := strings.Cut(image.URL, ",")
	decoded, err := base64.RawStdEncoding.DecodeString(strings.TrimRight(data, "=\r\n"))
	if err != nil || !strings.HasPrefix(kind, "data:") || !strings.HasSuffix(kind, ";base64") {
		return nil, errors.New(`an image must be sent in the request, as "data:image/png;base64,..."; Chela does not fetch its address`)
	}
	return decoded, nil
}

// earlier reads a message of the client's own history. Only a user's or a tool's can show images.
func (m ChatMessage) earlier() (text string, images []llm.Block, err error) {
	text, files, err := m.read()
	for _, file := range files {
		p, err := picture.Read(file)
		if err != nil {
			return "", nil, err
		}
		images = append(images, llm.Block{Type: llm.Image, Picture: &p})
	}
	return text, images, err
}

func (r ChatRequest) input() (in conversation.Input, err error) {
	last := len(r.Messages) - 1
	if last < 0 || r.Messages[last].Role != "user" {
		return in, errors.New(`messages must end with one whose role is "user"`)
	}
	if in.Text, in.Images, err = r.Messages[last].read(); err != nil {
		return in, fmt.Errorf("messages[%d]: %w", last, err)
	}
	if r.User != "" {
		return in, nil
	}
	in.History = &conversation.History{}
	var system []string
	for i, m := range r.Messages[:last] {
		text, images, err := m.earlier()
		if err != nil {
			return in, fmt.Errorf("messages[%d]: %w", i, err)
		}
		switch m.Role {
		case "system", "developer":
			system = append(system, text)
		case "user", "assistant":
			in.History.Messages = append(in.History.Messages, llm.Say(llm.Role(m.Role), text))
		case "tool", "function":
			in.History.Untrusted = "the result of a client's tool"
			in.History.Messages = append(in.History.Messages, llm.Say(llm.User, "A tool returned:\n"+text))
		default:
			return in, fmt.Errorf("messages[%d]: %.40q is not a role", i, m.Role)
		}
		if len(images) > 0 && (m.Role == "user" || m.Role == "tool") {
			said := &in.History.Messages[len(in.History.Messages)-1]
			said.Blocks = append(said.Blocks, images...)
		}
	}
	in.History.System = strings.Join(system, "\n\n")
	return in, nil
}

// ChatCompletion is a whole answer, or one chunk of a streamed one.
type ChatCompletion struct {
	ID      string       `json:"id"`
	Object  string       `json:"object"`
	Created int64        `json:"created"`
	Model   string       `json:"model"`
	Choices []ChatChoice `json:"choices"`
	Usage   *ChatUsage   `json:"usage,omitempty"`
}

// ChatChoice is the one choice of a completion.
type ChatChoice struct {
	Index        int       `json:"index"`
	Message      *ChatText `json:"message,omitempty"`
	Delta        *ChatText `json:"delta,omitempty"`
	FinishReason *string   `json:"finish_reason"`
}

// ChatText is what the agent said.
type ChatText struct {
	Role      string  `json:"role,omitempty"`
	Content   *string `json:"content,omitempty"`
	Reasoning string  `json:"reasoning_content,omitempty"`
}

// ChatUsage counts the tokens of all the turn's steps.
type ChatUsage struct {
	Prompt     int `json:"prompt_tokens"`
	Completion int `json:"completion_tokens"`
	Total      int `json:"total_tokens"`
}

func usageOf(u llm.Usage) *ChatUsage { return &ChatUsage{u.Input, u.Output, u.Input + u.Output} }

func finishReason(end conversation.End) *string {
	if end.Truncated {
		return new("length")
	}
	return new("stop")
}

// ChatModels lists the agents.
type ChatModels struct {
	Object string      `json:"object"`
	Data   []ChatModel `json:"data"`
}

// ChatModel is one agent.
type ChatModel struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	OwnedBy string `json:"owned_by"`
}

// ChatError is an error as OpenAI's clients read it.
type ChatError struct {
	Error struct {
		Message string `json:"message"`
		Type    string `json:"type"`
	} `json:"error"`
}

func newOpenAIError(status int, message string) (e ChatError) {
	if e.Error.Message, e.Error.Type = message, "invalid_request_error"; status >= http.StatusInternalServerError {
		e.Error.Type = "server_error"
	}
	return e
}

// describeOpenAI documents the routes that are served without huma, because their errors and leniency are OpenAI's.
func describeOpenAI(api huma.API) {
	const mediaType = "application/json"
	failed := described[ChatError](api, "Error", mediaType)
	api.OpenAPI().AddOperation(&huma.Operation{
		Method: http.MethodPost, Path: "/v1/chat/completions", OperationID: "complete-chat", Summary: "Run one turn",
		RequestBody: &huma.RequestBody{Required: true, Content: described[ChatRequest](api, "", mediaType).Content},
		Responses:   map[string]*huma.Response{"200": described[ChatCompletion](api, "The answer; with stream, its chunks as server-sent events", mediaType), "default": failed},
	})
	api.OpenAPI().AddOperation(&huma.Operation{
		Method: http.MethodGet, Path: "/v1/models", OperationID: "list-models", Summary: "List the agents",
		Responses: map[string]*huma.Response{"200": described[ChatModels](api, "The agents", mediaType), "default": failed},
	})
}
