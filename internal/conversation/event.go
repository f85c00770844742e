package conversation

import (
	"bytes"
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"chela/internal/compact"
	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/llm"
	"chela/internal/people"
	"chela/internal/tool"
)

// Event is one step of a conversation. Its JSON is both the stored format and the API's.
type Event struct {
	// Seq counts from 1 in each conversation. A live event has none, and is not stored.
	Seq  int64     `json:"seq,omitempty"`
	Time time.Time `json:"time,omitzero"`
	// Kind names the one field of the body that is set.
	Kind string `json:"kind"`
	Body
	after int64 // as in relayed
}

// Body holds one of its fields, or none if the event was erased.
type Body struct {
	Message  *Message      `json:"message,omitempty"`
	History  *History      `json:"history,omitempty"`
	Start    *Start        `json:"start,omitempty"`
	Steer    *Steer        `json:"steer,omitempty"`
	Prompt   *Prompt       `json:"prompt,omitempty"`
	Recall   *Recall       `json:"recall,omitempty"`
	Reply    *llm.Response `json:"reply,omitempty"`
	Call     *Call         `json:"call,omitempty"`
	Approval *Approval     `json:"approval,omitempty"`
	Decision *Decision     `json:"decision,omitempty"`
	Result   *Result       `json:"result,omitempty"`
	Stop     *Stop         `json:"stop,omitempty"`
	Resume   *Resume       `json:"resume,omitempty"`
	End      *End          `json:"end,omitempty"`
	Notice   *Notice       `json:"notice,omitempty"`
	Settings *Settings     `json:"settings,omitempty"`
	Action   *guard.Action `json:"action,omitempty"`
	Spend    *Spend        `json:"spend,omitempty"`

	Compaction *Compaction `json:"compaction,omitempty"`
	Erasure    *Erasure    `json:"erasure,omitempty"`

	// These two are live.
	Delta  *Delta  `json:"delta,omitempty"`
	Status *Status `json:"status,omitempty"`
}

// Address is where on a chat platform a message came from, and so where its answer goes.
// It is zero for a door that reads the answer from the event stream.
type Address struct {
	Channel string `json:"channel"`
	Chat    string `json:"chat"`
	Thread  string `json:"thread,omitempty"`
}

// Message is something that a person said. It waits in the mailbox until a Start or a Steer takes it.
type Message struct {
	From     people.Person `json:"from"`
	Text     string        `json:"text"`
	Pictures []llm.Picture `json:"pictures,omitempty"`
	Errand
	// Sent keeps its zone, so that the model sees the same bytes wherever the journal is read.
	Sent   time.Time `json:"sent"`
	Origin Address   `json:"origin,omitzero"`
	// Dir moves the conversation's workspace from this message on.
	Dir string `json:"dir,omitempty"`
	// Mode likewise replaces the agent's.
	Mode guard.Mode `json:"mode,omitempty"`
	// Plan restricts the turn to reading.
	Plan bool `json:"plan,omitempty"`
	// Drill marks a safety test, whose blocks do not raise the threat level.
	Drill bool `json:"drill,omitempty"`
	// Attended says that someone is there to answer a request for approval.
	Attended bool `json:"attended,omitempty"`
	// Shows says that the reader is shown the files that an answer links to.
	Shows bool `json:"shows,omitempty"`
	// Spoken says that Text was transcribed from the sender's voice.
	Spoken bool `json:"spoken,omitempty"`
	// Retry asks for the last answer again, in place of saying anything.
	Retry bool `json:"retry,omitempty"`
}

// Errand is what a job adds to the message that it sends in its creator's name.
type Errand struct {
	Job string `json:"job,omitempty"`
	// Context follows the text. Since a model may have written it, its links count as the model's.
	Context string `json:"context,omitempty"`
	// Untrusted names where a part of the message came from, if that is outside the creator's control.
	Untrusted string `json:"untrusted,omitempty"`
	// Model is as in Settings. MaxUSD and MaxTokens are the turn's own budget.
	Model     string  `json:"model,omitempty"`
	MaxUSD    float64 `json:"max_usd,omitempty"`
	MaxTokens int     `json:"max_tokens,omitempty"`
	// Part is set if another conversation handed the work down. Job then names the plan.
	Part *Part `json:"part,omitempty"`
}

// History is context that a client brought along.
type History struct {
	System   string        `json:"system,omitempty"`
	Messages []llm.Message `json:"messages,omitempty"`
	// Untrusted names content in it that no person wrote, if there is any.
	Untrusted string `json:"untrusted,omitempty"`
}

// Start opens a turn for these messages, which are one person's from one address.
type Start struct {
	Messages []int64 `json:"messages"`
	To       Address `json:"to,omitzero"`
}

// Steer brings later messages into the open turn.
type Steer struct {
	Messages []int64 `json:"messages"`
}

// Prompt is the snapshot that every request starts with, until the next one.
type Prompt struct {
	System string         `json:"system"`
	Tools  []llm.ToolSpec `json:"tools"`
	// AsOf is the time of the memory in it.
	AsOf time.Time `json:"as_of,omitzero"`
	// Redact and RedactTerms say what personal data is swapped for tokens on the way to the model.
	Redact      []string `json:"redact,omitempty"`
	RedactTerms []string `json:"redact_terms,omitempty"`
}

// Call is the guard's answer to a tool call. If that is "allow", the call has started.
type Call struct {
	ID     string      `json:"id"`
	Name   string      `json:"name"`
	Effect tool.Effect `json:"effect"`
	guard.Decision
}

// Approval parks the turn until a Decision. No process holds it meanwhile.
type Approval struct {
	Call
	// Code names the request in any door.
	Code string `json:"code"`
	// Preview is the call's arguments, whole, unless it is only a command or an address.
	Preview string    `json:"preview,omitempty"`
	Expires time.Time `json:"expires"`
	To      Address   `json:"to,omitzero"`
	// Delegated marks a sub-agent's own request, of which people are shown a copy.
	Delegated bool `json:"delegated,omitempty"`
	// Asker, if set, is the sub-agent's conversation in which the request waits. This is a copy, and parks nothing.
	Asker string `json:"asker,omitempty"`
}

// Decision answers the open Approval.
type Decision struct {
	Allow bool `json:"allow"`
	// For is how long an allowance lasts.
	For Term `json:"for,omitempty" enum:"once,conversation,always"`
	// Refused marks a person's outright no, as against silence or a change of subject.
	Refused bool `json:"refused,omitempty"`
	// By is a person's ID, or empty if time ran out.
	By string `json:"by,omitempty"`
	// Relayed says that this closes the copy of a sub-agent's request.
	Relayed bool `json:"relayed,omitempty"`
}

// Result is a call's one result.
type Result struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	tool.Result
}

// Stop asks the open turn to end now.
type Stop struct {
	By string `json:"by"`
}

// Resume records that a process took up the open turn.
type Resume struct {
	Holder string  `json:"holder"`
	To     Address `json:"to,omitzero"`
}

// Outcome is how a turn ended.
type Outcome string

// The outcomes.
const (
	Answered Outcome = "answered"
	Failed   Outcome = "failed"
	Stopped  Outcome = "stopped"
)

// End closes a turn. Every message is listed in exactly one End.
type End struct {
	Outcome Outcome `json:"outcome" enum:"answered,failed,stopped"`
	// Text is the answer in Markdown, or the reason that there is none.
	Text string `json:"text"`
	// Cause is the whole reason, where Text keeps part of it from the conversation's audience.
	Cause string `json:"cause,omitempty"`
	// Spoken says that one of the messages was.
	Spoken bool `json:"spoken,omitempty"`
	// Truncated says that the model's output cap cut the answer short.
	Truncated bool `json:"truncated,omitempty"`
	// Spent says that a budget ended the turn, and Delegated that it was a sub-agent's.
	Spent     bool `json:"spent,omitempty"`
	Delegated bool `json:"delegated,omitempty"`
	// Unreachable says that the model's server could not be reached.
	Unreachable bool `json:"unreachable,omitempty"`
	// Passing says that the client brought the history, and cannot come back to it.
	Passing bool `json:"passing,omitempty"`
	// Job is the one whose turn this was, and Exposed the untrusted content that the conversation has read.
	Job     string `json:"job,omitempty"`
	Exposed string `json:"exposed,omitempty"`
	// Notes are what the user should know of how the answer came about.
	Notes    []string  `json:"notes,omitempty"`
	Messages []int64   `json:"messages"`
	Usage    llm.Usage `json:"usage"`
	To       Address   `json:"to,omitzero"`
}

// Notice is Chela's own words, in Markdown: a reply to a slash command, or what a job has to say.
type Notice struct {
	Text   string `json:"text"`
	Failed bool   `json:"failed,omitempty"`
	// Note is for the model, if the command changed something that it has seen.
	Note string `json:"note,omitempty"`
	// Reaction is the emoji that a person put on an answer, if that is what the notice tells of.
	Reaction string `json:"reaction,omitempty"`
	// Job is the one that speaks. The model then sees Text too, and is exposed to what Untrusted names.
	Job       string  `json:"job,omitempty"`
	Untrusted string  `json:"untrusted,omitempty"`
	To        Address `json:"to,omitzero"`
}

// Settings replaces the conversation's settings.
type Settings struct {
	// Model is a name under [models] or a tier, or empty for the default.
	Model string     `json:"model,omitempty"`
	Dir   string     `json:"dir,omitempty"`
	Mode  guard.Mode `json:"mode,omitempty"`
	// Planning restricts every turn to reading, until /go.
	Planning bool `json:"planning,omitempty"`
	// Reset empties the model's context.
	Reset bool `json:"reset,omitempty"`
}

// Spend is a model call that gave no reply: side work, or a request that failed after it was billed.
type Spend struct {
	Purpose    string    `json:"purpose" doc:"Such as summary, titles, review or failure"`
	Model      string    `json:"model"`
	Usage      llm.Usage `json:"usage"`
	Person     string    `json:"person"`
	Job        string    `json:"job,omitempty"`
	Unattended bool      `json:"unattended,omitempty"`
}

// Compaction replaces the model's context with a digest and the latest messages. The events before it stay as they are.
type Compaction struct {
	Digest compact.Digest `json:"digest"`
	Kept   []llm.Message  `json:"kept"`
	// Before and After are the context's tokens.
	Before int `json:"before"`
	After  int `json:"after"`
	// Squeezed says that even a person's message had to be shortened.
	Squeezed bool `json:"squeezed,omitempty"`
	// Problem is why the summary is only an outline, if it is.
	Problem string  `json:"problem,omitempty"`
	Carried Carried `json:"carried"`
}

// Carried is the rest of what the events before a Compaction add up to, so that they need not be read again.
type Carried struct {
	Settings Settings     `json:"settings"`
	Work     compact.Work `json:"work"`
	Exposed  string       `json:"exposed,omitempty"`
	SignedIn bool         `json:"signed_in,omitempty"`
	Texts    []string     `json:"texts,omitempty"`
	Since    int64        `json:"since"`
	Rewind   int          `json:"rewind"`
	Last     LastTurn     `json:"last"`
	Used     llm.Usage    `json:"used"`
	Turns    int          `json:"turns"`
	Gauge    Calibration  `json:"gauge"`
}

// LastTurn is what commands and routing need to know of the turn before.
type LastTurn struct {
	From    string    `json:"from,omitempty"`
	Used    llm.Usage `json:"used"`
	Planned bool      `json:"planned,omitempty"`
	Failed  bool      `json:"failed,omitempty"`
}

// Delta is a piece of the reply being written. The Reply is whole.
type Delta struct {
	// Offset is how many bytes of the reply's text came before this piece.
	Offset   int    `json:"offset"`
	Text     string `json:"text,omitempty"`
	Thinking string `json:"thinking,omitempty"`
}

// Status says why a turn is waiting. The reply being written starts again after it.
type Status struct {
	Text string `json:"text"`
	// Stalled means that the store cannot be written. The turn goes on once it can.
	Stalled bool `json:"stalled,omitempty"`
}

// Kinds returns the names of Body's fields, in order.
var Kinds = sync.OnceValue(func() (kinds []string) {
	for field := range reflect.TypeFor[Body]().Fields() {
		kinds = append(kinds, strings.ToLower(field.Name))
	}
	return kinds
})

func (b Body) kind() string {
	fields := reflect.ValueOf(&b).Elem()
	for i, kind := range Kinds() {
		if !fields.Field(i).IsNil() {
			return kind
		}
	}
	panic("an event needs a body")
}

// Answers reports whether e is the last word on the input that Submit stored as seq.
func (e Event) Answers(seq int64) bool {
	return e.Notice != nil && e.Seq == seq || e.End != nil && slices.Contains(e.End.Messages, seq)
}

func (e Event) record() (journal.Record, error) {
	// Without HTML escaping, a vendor's opaque payload keeps its bytes.
	var data bytes.Buffer
	encoder := json.NewEncoder(&data)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(e.Body)
	return journal.Record{Seq: e.Seq, Time: e.Time, Kind: e.Kind, Data: bytes.TrimSpace(data.Bytes())}, err
}

// FromRecord decodes a stored event.
func FromRecord(r journal.Record) (Event, error) {
	e := Event{Seq: r.Seq, Time: r.Time, Kind: r.Kind}
	if r.Data != nil {
		if err := json.Unmarshal(r.Data, &e.Body); err != nil {
			return e, fmt.Errorf("event %d cannot be read: %w", r.Seq, err)
		}
	}
	return e, nil
}

// Takes reports whether e brings the message numbered seq into a turn.
func (e Event) Takes(seq int64) bool {
	return e.Start != nil && slices.Contains(e.Start.Messages, seq) || e.Steer != nil && slices.Contains(e.Steer.Messages, seq)
}
