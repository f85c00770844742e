// Package loop runs model, tools, model, until there is an answer. It knows no storage and no door.
package loop

import (
	"cmp"
	"context"
	"fmt"
	"hash/maphash"

	"golang.org/x/sync/errgroup"

	"chela/internal/llm"
	"chela/internal/tool"
)

const (
	maxSteps      = 200
	maxRepeats    = 5 // steps in a row with the same calls and the same results, and no word from the user
	parallelReads = 8
)

// Turn is the loop's view of the conversation. An error from it ends the loop and is returned as it is.
type Turn interface {
	// Request returns what the model is to see next.
	Request() (llm.Request, error)
	// Heard counts the user's messages in this turn, as of the last request.
	Heard() int
	Stream(llm.Delta)
	Replied(llm.Response)
	// Failed is told of a request that got no reply. If it returns nil, the model is asked again.
	Failed(spent llm.Response, err error) error
	// Begin is asked before each call, and says where and with what access it runs. A refusal becomes
	// the call's result. Unless the call only reads, its start is durable when Begin returns.
	Begin(call llm.Block, effect tool.Effect) (env tool.Env, refusal string, err error)
	// Finished is told each call's one result.
	Finished(call llm.Block, result tool.Result)
}

// Halt is why a turn that was getting nowhere was ended, in words for anyone.
type Halt string

func (h Halt) Error() string { return string(h) }

// Loop is what one turn runs with.
type Loop struct {
	Model llm.Model
	Tools []tool.Tool
	// Find, if set, is asked for a tool that is not among Tools. It returns tool.ErrUnknown if there is none.
	Find func(ctx context.Context, name string) (tool.Tool, error)
	Turn Turn
	// Steps, if set, replaces the usual limit.
	Steps int
}

// Run first finishes the calls that an interrupted run left open, then goes on to the answer.
func (l Loop) Run(ctx context.Context, calls []llm.Block) error {
	var memo llm.Memo
	var last uint64
	repeats, seed := 0, maphash.MakeSeed()
	steps := cmp.Or(l.Steps, maxSteps)
	for range steps {
		results, err := l.call(ctx, calls)
		if err != nil {
			return err
		}
		if now := fingerprint(seed, l.Turn.Heard(), calls, results); now != last {
			last, repeats = now, 1
		} else if repeats++; repeats == maxRepeats {
			return Halt(fmt.Sprintf("The model called %s %d times with the same result, so I stopped it. Tell it what to try instead.", calls[0].Name, maxRepeats))
		}
		response, err := l.ask(ctx, &memo)
		if err != nil {
			return err
		}
		l.Turn.Replied(response)
		if calls = response.Message.Calls(); len(calls) == 0 {
			return nil
		}
	}
	return Halt(fmt.Sprintf("The turn reached its limit of %d steps. Say \"continue\" to go on.", steps))
}

func (l Loop) ask(ctx context.Context, memo *llm.Memo) (llm.Response, error) {
	for {
		request, err := l.Turn.Request()
		if err != nil {
			return llm.Response{}, err
		}
		request.Memo = memo
		response, err := l.Model.Generate(ctx, request, l.Turn.Stream)
		if err == nil {
			return response, nil
		} else if err = l.Turn.Failed(response, err); err != nil {
			return llm.Response{}, err
		}
	}
}

// call runs one step's calls. Neighbouring reads run side by side; any other call runs alone, in order.
func (l Loop) call(ctx context.Context, calls []llm.Block) ([]tool.Result, error) {
	results := make([]tool.Result, len(calls))
	var reads errgroup.Group
	reads.SetLimit(parallelReads)
	defer reads.Wait() //nolint:errcheck // reads report through their results
	for i, call := range calls {
		call, manual := l.unwrap(ctx, call)
		finish := func(result tool.Result) {
			results[i] = result
			l.Turn.Finished(call, result)
		}
		if manual != nil {
			finish(*manual)
			continue
		}
		action, err := l.prepare(ctx, call)
		if err != nil {
			finish(tool.Result{Text: err.Error(), Failed: true})
			continue
		}
		if action.Effect.Kind != tool.Read {
			_ = reads.Wait()
		}
		if ctx.Err() != nil {
			break
		}
		env, refusal, err := l.Turn.Begin(call, action.Effect)
		switch {
		case err != nil:
			return nil, err
		case refusal != "":
			finish(tool.Result{Text: refusal, Failed: true})
		case action.Effect.Kind == tool.Read && i < len(calls)-1:
			reads.Go(func() error { run(ctx, action, env, finish); return nil })
		default:
			run(ctx, action, env, finish)
		}
	}
	_ = reads.Wait()
	return results, ctx.Err()
}

func (l Loop) prepare(ctx context.Context, call llm.Block) (tool.Action, error) {
	t, err := l.find(ctx, call.Name)
	if err != nil {
		return tool.Action{}, err
	}
	return t.Prepare(call.Args)
}

// run reports no result for a call that was cut short: only the turn knows why it was.
func run(ctx context.Context, action tool.Action, env tool.Env, finish func(tool.Result)) {
	defer func() {
		if p := recover(); p != nil {
			finish(tool.Result{Text: fmt.Sprint("The tool crashed: ", p), Failed: true})
		}
	}()
	result, err := action.Run(ctx, env)
	if err != nil {
		result = tool.Result{Text: err.Error(), Failed: true}
	}
	if !result.Failed || ctx.Err() == nil {
		finish(result)
	}
}

func fingerprint(seed maphash.Seed, heard int, calls []llm.Block, results []tool.Result) uint64 {
	var h maphash.Hash
	h.SetSeed(seed)
	maphash.WriteComparable(&h, heard)
	for i, call := range calls {
		maphash.WriteComparable(&h, [3]string{call.Name, call.Args, results[i].Text})
	}
	return h.Sum64()
}
