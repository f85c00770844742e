package llm

import (
	"bytes"
	"cmp"
	"context"
	"hash/maphash"
	"net/http"
	"slices"
	"sync"
	"time"
)

const (
	// leastRoom is the smallest cap under which an answer is still worth asking for.
	leastRoom = 1000
	// mostMarks bounds what one model remembers of single images, signatures and notes.
	mostMarks = 4096
	// shortestSeal tells a signature from vendor data that many messages share.
	shortestSeal = 48
)

// lessons are what a model's refusals have shown about all its requests.
type lessons struct {
	blind bool
	// cap and pictures are the most that it takes, or zero.
	cap, pictures int
	schemas       rewrite
	// stale says that it has refused a signature.
	stale bool
	tight tight
}

// tight is what is known of a server that wants a request and its cap to fit the window together.
type tight struct {
	// from is the smallest request whose cap did not fit, in estimated tokens, each of which the server counts as scale.
	window, from int
	scale        float64
	until        time.Time
}

// experience is what a model remembers until the program ends.
type experience struct {
	mu      sync.Mutex
	lessons lessons
	// marks are the hashes of refused images, stale signatures and notes that were given.
	// When the map is full it becomes the older one, so what is still in use stays.
	marks, older map[uint64]bool
}

var seed = sync.OnceValue(maphash.MakeSeed)

// marked reports whether data has a mark, and gives it one if asked to.
func (x *experience) marked(data []byte, give bool) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.marks == nil && !give {
		return false
	}
	key := maphash.Bytes(seed(), data)
	had := x.marks[key] || x.older[key]
	if had || give {
		if x.marks == nil || len(x.marks) >= mostMarks {
			x.older, x.marks = x.marks, map[uint64]bool{}
		}
		x.marks[key] = true
	}
	return had
}

// plan is how one request is changed so that the model takes it. A change is
// a guess from the wording of a refusal, so it is remembered only once it has worked.
type plan struct {
	lessons
	known *experience
	model string
	req   Request
	// room is the cap that fits beside this history in the window, or zero.
	room, window int
	// since is the first message whose signatures are sent.
	since int
	// shown are the pictures that were last sent, and suspects those that are held back on trial.
	shown, suspects []*Picture
	trials          int
	notes           []string
}

func (x *experience) plan(req Request, model string) *plan {
	x.mu.Lock()
	p := &plan{lessons: x.lessons, known: x, model: model, req: req}
	x.mu.Unlock()
	if t := p.tight; time.Now().Before(t.until) {
		size := req.Tokens()
		if room := t.window - int(float64(size)*t.scale*1.03) - t.window/200; size >= t.from && room >= leastRoom {
			p.room = room
		}
	}
	if p.stale {
		p.since, _ = lastSeal(req.Messages, model, func(seal []byte) bool { return x.marked(seal, false) })
	}
	return p
}

// lastSeal finds the model's latest signature that matches, and the position after its message.
func lastSeal(history []Message, model string, match func([]byte) bool) (end int, seal []byte) {
	for i, m := range slices.Backward(history) {
		for _, b := range m.Blocks {
			if m.Model == model && len(b.Vendor) >= shortestSeal && match(b.Vendor) {
				return i + 1, b.Vendor
			}
		}
	}
	return 0, nil
}

// request returns what is sent next.
func (p *plan) request(ctx context.Context) Request {
	req, memo := p.req, p.req.Memo
	p.notes = nil
	req.Messages = p.veil(ctx, memo.fit(req, p.model, p.since))
	req.MaxTokens = Lowest(req.MaxTokens, p.cap, p.room)
	if memo.schemas != p.schemas {
		memo.tools, memo.leftOut = rewriteTools(req.Tools, p.schemas)
		memo.schemas, memo.Wire = p.schemas, nil
	}
	if p.schemas != asGiven {
		req.Tools = memo.tools
		for _, name := range memo.leftOut {
			p.notes = append(p.notes, p.model+" cannot use the tool "+name+": its server refuses the schema, which has no simpler form.")
		}
	}
	return req
}

// amend changes the plan in answer to a refusal, and reports whether it is worth another try.
func (p *plan) amend(e *Error) bool {
	// Some servers answer 404 or 500 to a request that they cannot read.
	refused := e.Kind == BadRequest || e.Kind == NotFound || e.Kind == Unavailable
	switch {
	case e.Output > 0 && e.Output < cmp.Or(Lowest(p.cap, p.room), e.Output+1):
		p.cap = e.Output
		return true
	case e.Kind == Overflow && e.Status == http.StatusRequestEntityTooLarge && e.Window == 0 && len(p.shown) > 0:
		return p.fewerPictures() || p.suspect(false)
	case e.Kind == Overflow:
		return p.makeRoom(e)
	case e.Kind == BadRequest && e.staleSignature():
		end, _ := lastSeal(p.req.Messages, p.model, func([]byte) bool { return true })
		end, p.since = p.since, max(end, p.since)
		p.stale = true
		return p.since > end
	case refused && len(p.req.Tools) > 0 && e.Mentions("schema", "$ref", "$defs", "anyof", "function_declarations", "function.parameters", "failed to parse grammar"):
		return p.simplerSchemas()
	case refused || e.Kind == Declined:
		return p.amendPictures(e)
	}
	return false
}

// staleSignature reports a refusal of stored thinking. A signature is bound to the account, and for some
// vendors to all that came before it, so another key or system prompt makes it worthless.
func (e *Error) staleSignature() bool {
	return e.Mentions("thinking") && e.Mentions("signature", "cannot be modified", "invalid `data`") ||
		e.Mentions("encrypted content", "encrypted_content", "thought signature", "required following item")
}

// makeRoom lowers the cap if the history alone would fit.
func (p *plan) makeRoom(e *Error) bool {
	if e.Input == 0 {
		return false
	}
	room := e.Window - e.Input - e.Window/200
	if e.Mentions("at least") { // vLLM stops counting at the first token that is too many
		room = min(room, e.Window-p.req.Tokens()*11/10)
	}
	if p.room > 0 {
		room = min(room, p.room/2)
	}
	if room < leastRoom {
		return false
	}
	p.room, p.window = room, e.Window
	return true
}

// simplerSchemas goes on to the next rewrite that changes anything.
func (p *plan) simplerSchemas() bool {
	before, _ := rewriteTools(p.req.Tools, p.schemas)
	for next := p.schemas + 1; next <= plainThroughout; next++ {
		after, _ := rewriteTools(p.req.Tools, next)
		if !slices.EqualFunc(before, after, func(a, b ToolSpec) bool { return bytes.Equal(a.Schema, b.Schema) }) {
			p.schemas = next
			return true
		}
	}
	return false
}

// worked remembers the plan, and returns the notes that this thread has not had yet.
func (p *plan) worked(input int) []string {
	x := p.known
	if t := &p.tight; p.room > 0 {
		size := max(p.req.Tokens(), 1)
		if t.scale = float64(cmp.Or(input, size*11/10)) / float64(size); p.window > 0 {
			t.window, t.from, t.until = p.window, size, time.Now().Add(time.Hour)
		}
	}
	for _, picture := range p.suspects {
		x.marked(picture.Data, true)
	}
	if _, seal := lastSeal(p.req.Messages[:p.since], p.model, func([]byte) bool { return true }); seal != nil {
		x.marked(seal, true)
	}
	x.mu.Lock()
	was := x.lessons
	x.lessons = lessons{was.blind || p.blind, Lowest(was.cap, p.cap), Lowest(was.pictures, p.pictures), max(was.schemas, p.schemas), was.stale || p.since > 0, was.tight}
	if p.room > 0 {
		x.lessons.tight = p.tight
	}
	x.mu.Unlock()
	notes := slices.DeleteFunc(p.notes, func(note string) bool { return x.marked([]byte(p.req.Thread+"\n"+note), true) })
	if len(p.suspects) > 0 {
		notes = append(notes, p.model+" refused an image, so it answered without it.")
	}
	return notes
}

// Lowest returns the lowest of the limits that are set, or zero.
func Lowest(limits ...int) (lowest int) {
	for _, n := range limits {
		if n > 0 && (lowest == 0 || n < lowest) {
			lowest = n
		}
	}
	return lowest
}
