package facts

import (
	"context"
	"math"
	"strings"
	"time"

	"chela/internal/conversation"
	"chela/internal/memory"
	"chela/internal/people"
)

// What each sort of evidence does to a lesson's confidence.
const (
	confirmed = 0.15
	rejected  = -0.15
	failed    = -0.20
)

// weigh adds one source's evidence to a lesson, in place of any that it gave before. Three sources in favour, at a
// confidence of 0.7, open it to all agents. Its owner stays, so no other person comes to see it.
func weigh(e memory.Entry, source string, weight float64, now time.Time) memory.Entry {
	x, stood := extraOf(e), stands(e)
	x.Faded, x.Weighed = x.Faded+e.Confidence-strength(e, now), now
	if x.Signals == nil {
		x.Signals = map[string]float64{}
	}
	x.Signals[source], e.Confidence = weight, 0.5-x.Faded
	inFavour := 0
	for _, w := range x.Signals {
		if e.Confidence += w; w > 0 {
			inFavour++
		}
	}
	e.Confidence = min(max(math.Round(e.Confidence*100)/100, 0.01), 1)
	if e.Archived = e.Confidence < Faint && !e.Pinned; e.Confidence >= 0.7 && inFavour >= 3 && e.Untrusted == "" {
		e.Agent = ""
	} else if e.Confidence < 0.7 && x.Sort != Repair {
		e.Agent = e.Author
	}
	if e = with(e, func(into *extra) { *into = x }); stands(e) && !stood {
		x.Added = now // so it waits for a prompt's next snapshot
	}
	return with(e, func(into *extra) { *into = x })
}

// Verbs are what Mark can do.
var Verbs = []string{"pin", "unpin", "approve", "reject", "restore"}

// Mark pins a fact or unpins it, brings it back from the archive, or records a person's verdict on it.
func (k *Keeper) Mark(ctx context.Context, by conversation.Caller, verb, id string) (e memory.Entry, err error) {
	err = k.change(ctx, scopeOf(by), func() error {
		if e, err = k.get(ctx, by, id); err != nil {
			return err
		}
		switch lesson := extraOf(e).Lesson; {
		case verb == "pin" || verb == "unpin":
			e.Pinned, e.Archived = verb == "pin", e.Archived && verb != "pin"
		case verb == "restore":
			e.Archived, e.Used = false, k.now()
		case !by.From.Role.AtLeast(people.Member):
			return conversation.Refuse("guests cannot review memories")
		case verb == "approve":
			if e.Untrusted = ""; lesson {
				e = weigh(e, "person:"+by.From.ID, confirmed, k.now())
			}
		case verb == "reject" && lesson && e.Untrusted == "" && extraOf(e).Sort == "":
			e = weigh(e, "person:"+by.From.ID, rejected, k.now())
		case verb == "reject":
			e.Archived = true
		default:
			return conversation.Refuse("a memory can be told to %s", strings.Join(Verbs, ", "))
		}
		return k.put(scopeOf(by), e)
	})
	return e, err
}
