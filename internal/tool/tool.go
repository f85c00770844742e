// Package tool defines what a tool is: a typed function that declares its effect before it runs.
package tool

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"sync"

	"github.com/google/jsonschema-go/jsonschema"

	"chela/internal/llm"
)

// Kind is the sort of effect that a call has.
type Kind string

// The kinds. Only a Read may run beside other calls, or again after a crash.
const (
	Read  Kind = "read"
	Write Kind = "write"
	Run   Kind = "run"
)

// Effect is what a call will do. The guard decides from this alone.
type Effect struct {
	Kind Kind `json:"kind"`
	// Paths are the files and folders touched, as the model named them.
	Paths []string `json:"paths,omitempty"`
	// Command is the whole command line of a Run.
	Command string `json:"command,omitempty"`
	// URL is the address that a Read fetches.
	URL string `json:"url,omitempty"`
	// Wants is what a Run asks for beyond its sandbox: a host ("example.org", "127.0.0.1:8080"), an absolute
	// path to read, "write:" and such a path, a secret file of the workspace ("./.env"), or "$" and a secret's name.
	Wants []string `json:"wants,omitempty"`
	// Inside says that a Run stays in the sandbox even if the owner has listed its command for outside.
	Inside bool `json:"-"`
	// Service is set if a Read or a Write is done by a program or an agent that the owner connected.
	Service *Service `json:"service,omitempty"`
	// Page is set if a Read or a Write is a step in the browser.
	Page *Page `json:"page,omitempty"`
	// Desktop is set if a Read or a Write is a step on the owner's screen.
	Desktop *Desktop `json:"desktop,omitempty"`
	// Lasting says that a Write leaves work which later runs by itself, or which others will act on.
	Lasting bool `json:"lasting,omitempty"`
	// Delegates says that a Read hands work to other turns, whose calls are guarded one by one. Its start is durable.
	Delegates bool `json:"delegates,omitempty"`
	// Asks, if set, is why a Write needs a person's approval each time, in every mode.
	Asks string `json:"asks,omitempty"`
	// Summary is what people see after the tool's name, such as a path or a pattern.
	Summary string `json:"summary,omitempty"`
}

// Service is something outside the sandbox that is sent a call's arguments.
type Service struct {
	// Name is the one in the settings, and Action what it is asked to do.
	Name   string `json:"name"`
	Action string `json:"action"`
	// Closed says that it passes nothing on to third parties, and Destroys that the action cannot be taken back.
	Closed   bool `json:"closed,omitempty"`
	Destroys bool `json:"destroys,omitempty"`
	// Speaks says that the action speaks to others in the owner's name, so that each call is approved, in every mode.
	Speaks bool `json:"speaks,omitempty"`
	// Plan, if set, looks up what a Write would change, and a person approves just that. It answers once: the call
	// carries out the same plan or, after an error, changes nothing.
	Plan func(context.Context) (string, error) `json:"-"`
}

// Page is what a step in the browser does.
type Page struct {
	// Host serves the page or frame, in the form that package egress defines.
	Host string `json:"host,omitempty"`
	// Acts says that the step may change something there, and Sends that it hands over a file or the model's own words.
	Acts  bool `json:"acts,omitempty"`
	Sends bool `json:"sends,omitempty"`
	// Picks says that the site sees which of its controls the model chose, and such choices can spell a message.
	Picks bool `json:"picks,omitempty"`
	// SignedIn says that a person's login is in use in the conversation, and Foreign that none is for Host.
	SignedIn bool `json:"signed_in,omitempty"`
	Foreign  bool `json:"foreign,omitempty"`
	// Script says that what it hands over may reach any host.
	Script bool `json:"script,omitempty"`
	// Logins are the sites whose saved logins it uses.
	Logins []string `json:"logins,omitempty"`
	// Saves says that it writes the effect's Paths, which it otherwise reads.
	Saves bool `json:"saves,omitempty"`
	// Own says that it works in the owner's own browser, and Shows that it only opens a page there.
	Own   bool `json:"own,omitempty"`
	Shows bool `json:"shows,omitempty"`
}

// Desktop is what a step on the screen does.
type Desktop struct {
	// Acts says that it uses the mouse or the keyboard: in App, or anywhere if that is empty.
	Acts bool   `json:"acts,omitempty"`
	App  string `json:"app,omitempty"`
}

// Joint stands between a service's name and its action's in the name of a tool.
const Joint = "__"

// Env is where a call runs.
type Env struct {
	Conversation string
	// Turn is the number of the event that holds the turn's first message.
	Turn int64
	// Call is the model's ID for the call, which is the same if the call runs again.
	Call string
	// Dir is the workspace: an absolute path to a folder, with symbolic links resolved.
	Dir    string
	Access Access
	// Since is the number of the event at which the conversation last started afresh.
	Since int64
	// Room, if set, is how many tokens of a result the model is shown. A tool that pages keeps a page within it.
	Room int
	// Hear, if set, transcribes a recording.
	Hear func(ctx context.Context, recording []byte) (string, error)
	// For, if set, is the conversation that handed down the work. Undoing its turn ForTurn takes back the call.
	For     string
	ForTurn int64
	// Scratch says that Dir is a copy that will be thrown away, so there is nothing to undo.
	Scratch bool
}

// Result is what a call gave.
type Result struct {
	// Text is for the model. If it is too long for the model's window, the turn shortens it and keeps it as Whole.
	Text  string `json:"text"`
	Whole string `json:"whole,omitempty"`
	// Log says that Text is a program's output, in which repeats and noise may be folded.
	Log bool `json:"-"`
	// Pictures follow the result.
	Pictures []llm.Picture `json:"pictures,omitempty"`
	// Failed marks a call that did not do its job.
	Failed bool `json:"failed,omitempty"`
	// Diff is a unified diff of the change, for people only.
	Diff string `json:"diff,omitempty"`
	// Show asks doors to put Text in front of people, as for a to-do list.
	Show bool `json:"show,omitempty"`
	// Confirm is added to the turn's answer, so that people learn what was stored from the tool and not from the model.
	Confirm string `json:"confirm,omitempty"`
	// Spent is what other turns used for this call. It counts towards this turn's use.
	Spent llm.Usage `json:"spent,omitzero"`
	// Untrusted names where Text, or files that the call wrote, came from, if that is outside the user's control.
	Untrusted string `json:"untrusted,omitempty"`
}

// Action is a call whose arguments were accepted.
type Action struct {
	Effect Effect
	// Run returns soon after ctx ends. The model is shown an error's text, so it says what to try.
	Run func(ctx context.Context, env Env) (Result, error)
}

// Prominence says when a tool is described in every request. One that is not is only named there, and read about on demand.
type Prominence int

// The prominences. A model with a small window gets only the Core tools described.
const (
	Unlisted Prominence = iota - 2 // is not even named
	OnDemand
	Usual
	Core
)

// As returns the tool with another prominence.
func (t Tool) As(p Prominence) Tool {
	t.Prominence = p
	return t
}

// Tool is something that a model can call.
type Tool struct {
	Name, Description string
	Prominence        Prominence
	// ForJobs offers it only in a job's turn.
	ForJobs bool
	// Schema returns the JSON Schema of the arguments.
	Schema func() json.RawMessage
	// Prepare checks the arguments and does nothing else.
	Prepare func(args string) (Action, error)
}

// ErrUnknown reports a name that is no tool's.
var ErrUnknown = errors.New("there is no such tool")

// New makes a tool whose schema comes from In. A field is required unless its json tag
// has omitempty, and its jsonschema tag is its description. The schema is built on first use.
func New[In any](name, description string, effect func(In) Effect, run func(context.Context, Env, In) (Result, error)) Tool {
	schema := sync.OnceValue(schemaFor[In])
	resolved := sync.OnceValue(func() *jsonschema.Resolved { return must(schema().Resolve(nil)) })
	return Tool{
		Name: name, Description: description,
		Schema: sync.OnceValue(func() json.RawMessage { return must(json.Marshal(schema())) }),
		Prepare: func(args string) (Action, error) {
			var in In
			if err := decode(resolved(), args, &in); err != nil {
				return Action{}, fmt.Errorf("%s did not run, as its arguments are not valid: %w", name, err)
			}
			return Action{effect(in), func(ctx context.Context, env Env) (Result, error) { return run(ctx, env, in) }}, nil
		},
	}
}

func decode(schema *jsonschema.Resolved, args string, into any) error {
	raw := []byte(cmp.Or(strings.TrimSpace(args), "{}"))
	var fields map[string]any
	if err := json.Unmarshal(raw, &fields); err != nil {
		return err
	}
	for name, value := range fields {
		if value == nil { // models write null for "not given"
			delete(fields, name)
		}
	}
	if unquote(schema.Schema(), fields) {
		raw = must(json.Marshal(fields))
	}
	if err := schema.Validate(fields); err != nil {
		return err
	}
	return json.Unmarshal(raw, into)
}

// unquote takes "50" for 50, "true" for true and "" for nothing where no text is wanted, as small models write them.
func unquote(schema *jsonschema.Schema, fields map[string]any) (changed bool) {
	for name, value := range fields {
		text, quoted := value.(string)
		wanted := schema.Properties[name]
		switch {
		case !quoted || wanted == nil || wanted.Type == "" || wanted.Type == "string":
		case text == "":
			delete(fields, name)
			changed = true
		case wanted.Type != "array" && wanted.Type != "object" && json.Unmarshal([]byte(text), &value) == nil:
			fields[name], changed = value, true
		}
	}
	return changed
}

func schemaFor[In any]() *jsonschema.Schema {
	schema := must(jsonschema.For[In](nil))
	simplify(schema)
	return schema
}

// simplify drops what costs prompt bytes or what some providers refuse, such as a list of types.
func simplify(s *jsonschema.Schema) {
	if s == nil {
		return
	}
	s.AdditionalProperties = nil
	if n := len(s.Types); n > 0 {
		s.Type, s.Types = s.Types[n-1], nil
	}
	simplify(s.Items)
	for _, property := range s.Properties {
		simplify(property)
	}
}

// must is for errors that only a mistake in a tool's Go type can cause.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
