package conversation

import (
	"cmp"
	"html"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"chela/internal/compact"
	"chela/internal/llm"
)

// modelContext is the part of the state that the model sees.
type modelContext struct {
	prompt  Prompt
	digest  compact.Digest
	preface []llm.Message // the digest as a message, if there is one
	work    compact.Work
	// history only grows, or is replaced by a copy, so a request may go on reading it unlocked.
	history []llm.Message
	// epoch changes when history is replaced, which voids a compaction that was planned before.
	epoch  int64
	rewind int // the length of history that /retry goes back to

	// viewSince is when history last lost its start, and recalled what memory has brought to it since.
	viewSince time.Time
	recalled  []string

	// These are estimates in tokens: of the prompt, of the digest, and of the history.
	promptSize, digestSize, historySize int
	gauge                               Calibration
}

// Calibration compares the last request's estimated size with what its server reported.
type Calibration struct {
	Model     string    `json:"model,omitempty"`
	At        time.Time `json:"at,omitzero"`
	Estimated int       `json:"estimated"`
	Reported  int       `json:"reported"`
	// Claimed is the server's count, even if it was not believed.
	Claimed int `json:"claimed,omitempty"`
}

// scale is how many of the model's tokens an estimated one is. It is bounded, since some servers report nonsense.
func (g Calibration) scale() float64 {
	if g.Reported == 0 || g.Estimated == 0 {
		return 1
	}
	return min(max(float64(g.Reported)/float64(g.Estimated), 0.6), 3)
}

// calibrate takes a reply's count. One that is too high and never changes is no count, and would have every turn compacted.
func (c *modelContext) calibrate(e Event) {
	was, n := c.gauge, e.Reply.Size()
	if c.gauge = (Calibration{e.Reply.Message.Model, e.Time, c.estimate(), n, n}); n == was.Claimed && n > c.estimate() && (was.Reported == 0 || was.Estimated != c.estimate()) {
		c.gauge.Reported = 0
	}
}

func (c *modelContext) estimate() int { return c.promptSize + c.digestSize + c.historySize }

// size is the next request's tokens: what the server reported of the last, and an estimate of what was added.
func (c *modelContext) size() int {
	scale, added := c.gauge.scale(), c.estimate()-c.gauge.Estimated
	size := int(scale * float64(c.estimate()))
	if added >= 0 {
		size = max(size, c.gauge.Reported+int(scale*float64(added)))
	}
	return size
}

func (c *modelContext) remember(messages ...llm.Message) {
	c.history = append(c.history, messages...)
	c.historySize += llm.Request{Messages: messages}.Tokens()
}

func (c *modelContext) replace(history []llm.Message, seq int64) {
	c.history, c.historySize, c.epoch = nil, 0, seq
	c.remember(history...)
}

// lastPrompt lets conversations with the same prompt hold one copy, since it is most of what a short one weighs.
var lastPrompt atomic.Pointer[Prompt]

func (c *modelContext) usePrompt(p Prompt) {
	if last := lastPrompt.Load(); last != nil && last.equal(p) {
		p.System, p.Tools = last.System, last.Tools
	} else if p.System != "" {
		lastPrompt.Store(new(p))
	}
	c.prompt, c.promptSize = p, llm.Request{System: p.System, Tools: p.Tools}.Tokens()
}

func (c *modelContext) useDigest(d compact.Digest) {
	c.digest, c.preface = d, d.Message()
	c.digestSize = llm.Request{Messages: c.preface}.Tokens()
}

func (c *modelContext) request() llm.Request {
	messages := slices.Clip(c.history)
	if len(c.preface) > 0 {
		messages = slices.Concat(c.preface, messages)
	}
	return llm.Request{System: c.prompt.System, Tools: c.prompt.Tools, Messages: messages}
}

// hasPictures reports whether the talk is still of a picture.
func (c *modelContext) hasPictures() bool {
	return slices.ContainsFunc(c.history[max(len(c.history)-7, 0):], llm.Message.HasPicture)
}

func note(text string) llm.Message {
	return llm.Say(llm.User, `<meta note="`+html.EscapeString(text)+`"/>`)
}

func withPictures(m llm.Message, event int64, pictures []llm.Picture) llm.Message {
	m.Event = event
	for i := range pictures {
		m.Blocks = append(m.Blocks, llm.Block{Type: llm.Image, Picture: &pictures[i]})
	}
	return m
}

// render puts what changes from turn to turn in the user's message, so that the prompt before it never changes.
func (s *state) render(m waiting) llm.Message {
	meta := `<meta time="` + m.Sent.Format("Mon 2006-01-02 15:04 -07:00")
	if s.room {
		meta += `" from="` + html.EscapeString(m.From.Name) + `" role="` + string(m.From.Role)
	}
	if m.Spoken {
		meta += `" spoken="Transcribed, so words may be misheard. Your answer may be read aloud: keep it short and plain.`
	}
	if len(m.Pictures) > 0 && m.Origin != (Address{}) {
		meta += `" image="Say in a few words what it shows, since only words can find it later.`
	}
	if m.Shows {
		meta += `" shows="Mermaid; Markdown links and images to workspace files; a linked .html runs offline in a canvas`
	}
	if m.Plan {
		meta += `" note="Planning: you can only read. Look into it, then answer with a plan. The user sends /go to have it carried out.`
	}
	if m.Part != nil {
		meta += `" note="Another agent hands you this, and cannot answer questions. Your answer is your report to it, so make it complete in itself. If you could not do the work, start it with FAILED: and say why.`
	} else if m.Job != "" {
		meta += `" note="This is a scheduled job, and no one can answer you. Your answer is sent to the user as it is. Number any list and keep its links, so that they can ask about an item.`
	}
	return withPictures(llm.Say(llm.User, meta+"\"/>\n"+m.Text+m.Context), m.seq, m.Pictures)
}

// renderPost shows the model what a job told the user, so that a reply to it makes sense.
func (s *state) renderPost(e Event) llm.Message {
	text := compact.Excerpt(e.Notice.Text, 2000)
	if text != e.Notice.Text {
		text += compact.Pointer(e.Seq)
	}
	return withPictures(llm.Say(llm.User, `<recalled note="At `+e.Time.UTC().Format("2006-01-02 15:04")+` UTC, the job `+html.EscapeString(e.Notice.Job)+
		` sent this to the user in your name.">`+"\n"+strings.ReplaceAll(text, "</recalled", "< /recalled")+"\n</recalled>"), e.Seq, nil)
}

// need is what the choice of a model for this conversation goes by.
func (s *state) need() llm.Need {
	need := llm.Need{Name: s.settings.Model, Images: s.hasPictures(), Last: s.gauge.Model, LastAt: s.gauge.At, Tokens: s.size()}
	if s.turn != nil {
		need.Text, need.Harder = s.turn.first.Text, cmp.Or(s.turn.first.Retry, s.last.Failed)
	}
	return need
}
