package llm

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// longestWait is the longest Retry-After that a turn sits through.
const longestWait = time.Minute

// attempts is how often a call may end in this kind of failure before it is given up.
func (e *Error) attempts(hurry bool) int {
	if hurry && (e.Kind == Cut || e.Kind == Empty) {
		return 2
	} else if hurry || e.tooLarge() {
		return 1
	}
	switch e.Kind {
	case RateLimited, Unavailable:
		return 9 // about a minute in all
	case Cut:
		return 5
	case Empty, Unreachable:
		return 3
	case Stalled:
		return 2
	default:
		return 1
	}
}

// Reliable wraps a protocol's model: it fits each history, never returns an empty answer, retries what
// may pass, and amends what the model refuses: images, a cap, schemas or stale signatures.
// The usage of a response includes discarded answers. The result is a Describer.
func Reliable(m Model) Model { return &reliable{Model: m} }

// Blind is Reliable for a model that is known to take no images.
func Blind(m Model) Model {
	return &reliable{Model: m, known: experience{lessons: lessons{blind: true}}}
}

type reliable struct {
	Model
	known experience
}

func (r *reliable) Describe(ctx context.Context) (traits Traits, err error) {
	if d, ok := r.Model.(Describer); ok {
		traits, err = d.Describe(ctx)
	}
	r.known.mu.Lock()
	defer r.known.mu.Unlock()
	if r.known.lessons.blind {
		traits.Vision = new(false)
	}
	return traits, err
}

func (r *reliable) Generate(ctx context.Context, req Request, stream func(Delta)) (Response, error) {
	if stream == nil {
		stream = func(Delta) {}
	}
	if req.Memo == nil {
		req.Memo = new(Memo)
	}
	plan := r.known.plan(req, r.ID())
	req = plan.request(ctx)
	var spent Usage
	// Quick at first, since most faults strike once.
	waits := &schedule{hurry: req.Hurry, ExponentialBackOff: backoff.ExponentialBackOff{
		InitialInterval: 50 * time.Millisecond, Multiplier: 4, RandomizationFactor: 0.25, MaxInterval: 15 * time.Second,
	}}
	attempt := func() (Response, error) {
		shown := false
		show := func(d Delta) { shown = d.Retry == ""; stream(d) }
		resp, err := r.Model.Generate(ctx, req, show)
		for spent = spent.Plus(resp.Usage); errors.As(err, &waits.last) && plan.amend(waits.last); spent = spent.Plus(resp.Usage) {
			if req = plan.request(ctx); shown {
				show(Delta{Retry: "The model's server refused the request. Trying again."})
			}
			resp, err = r.Model.Generate(ctx, req, show)
		}
		if err == nil && !slices.ContainsFunc(resp.Message.Blocks, Block.speaks) {
			if err = (&Error{Kind: Empty}); resp.Truncated {
				err = &Error{Kind: OutputSpent}
			}
		}
		if err != nil && !errors.As(err, &waits.last) {
			err = backoff.Permanent(err)
		}
		return resp, err
	}
	announce := func(_ error, wait time.Duration) {
		why, _ := waits.last.words()
		if why += ". Trying again"; wait >= time.Second {
			why += " in " + spell(wait)
		}
		stream(Delta{Retry: why + "."})
	}
	resp, err := backoff.Retry(ctx, attempt, backoff.WithBackOff(waits), backoff.WithMaxElapsedTime(0), backoff.WithNotify(announce))
	size := resp.Usage.Input
	if err != nil {
		resp = Response{}
	} else {
		resp.Notes = append(resp.Notes, plan.worked(size)...)
	}
	resp.Usage, resp.Discarded = spent, spent.Input-size
	return resp, err
}

// schedule backs off as far as the last failure allows, and at least as long as it asks.
type schedule struct {
	backoff.ExponentialBackOff
	hurry  bool
	last   *Error
	failed map[Kind]int
}

func (s *schedule) NextBackOff() time.Duration {
	if s.failed == nil {
		s.failed = map[Kind]int{}
	}
	if s.failed[s.last.Kind]++; s.failed[s.last.Kind] >= s.last.attempts(s.hurry) || s.last.RetryAfter > longestWait {
		return backoff.Stop
	}
	return max(s.ExponentialBackOff.NextBackOff(), s.last.RetryAfter)
}
