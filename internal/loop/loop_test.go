package loop_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"chela/internal/llm"
	"chela/internal/loop"
	"chela/internal/tool"
)

// recorder is both the model and the turn.
type recorder struct {
	sync.Mutex
	step    func(n int) []llm.Block
	steps   int
	began   time.Time
	results []string
}

func (r *recorder) ID() string { return "test" }

func (r *recorder) Generate(context.Context, llm.Request, func(llm.Delta)) (llm.Response, error) {
	r.steps++
	return llm.Response{Message: llm.Message{Blocks: r.step(r.steps)}}, nil
}

func (r *recorder) Request() (llm.Request, error)          { return llm.Request{}, nil }
func (r *recorder) Heard() int                             { return 1 }
func (r *recorder) Stream(llm.Delta)                       {}
func (r *recorder) Replied(llm.Response)                   {}
func (r *recorder) Failed(_ llm.Response, err error) error { return err }
func (r *recorder) Begin(llm.Block, tool.Effect) (tool.Env, string, error) {
	return tool.Env{}, "", nil
}

func (r *recorder) Finished(call llm.Block, result tool.Result) {
	r.Lock()
	defer r.Unlock()
	r.results = append(r.results, fmt.Sprint(time.Since(r.began), " ", call.Name, ": ", result.Text))
}

func play(step func(n int) []llm.Block) (*recorder, error) {
	type args struct {
		N int `json:"n"`
	}
	define := func(name string, kind tool.Kind) tool.Tool {
		return tool.New(name, "", func(args) tool.Effect { return tool.Effect{Kind: kind} },
			func(_ context.Context, _ tool.Env, in args) (tool.Result, error) {
				time.Sleep(time.Second)
				return tool.Result{Text: fmt.Sprint(6 / in.N)}, nil
			})
	}
	r := &recorder{step: step, began: time.Now()}
	err := loop.Loop{Model: r, Turn: r, Tools: []tool.Tool{define("read", tool.Read), define("write", tool.Write)}}.Run(context.Background(), nil)
	return r, err
}

func call(name, args string) llm.Block { return llm.Block{Type: llm.Call, Name: name, Args: args} }

func once(calls ...llm.Block) func(int) []llm.Block {
	return func(n int) []llm.Block {
		if n > 1 {
			return nil
		}
		return calls
	}
}

func TestReadsRunTogetherAndNeverBesideAWrite(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		read, write := call("read", `{"n":1}`), call("write", `{"n":1}`)
		r, err := play(once(read, read, read, write, write, read, read))
		want := []string{"1s read: 6", "1s read: 6", "1s read: 6", "2s write: 6", "3s write: 6", "4s read: 6", "4s read: 6"}
		if err != nil || !slices.Equal(r.results, want) {
			t.Fatal(r.results, err)
		}
	})
}

func TestABadCallGetsAResultAndTheTurnGoesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, err := play(once(call("write", `{"n":`), call("write", `{"n":null}`), call("write", `{"n":"one"}`), call("erase", `{}`), call("write", `{"n":0}`)))
		for i, want := range []string{"0s write: write did not run", "missing properties", "integer", "no tool named", "crashed"} {
			if err != nil || !strings.Contains(r.results[i], want) {
				t.Errorf("%q lacks %q (%v)", r.results[i], want, err)
			}
		}
	})
}

func TestAModelThatNeverAnswersIsStopped(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, err := play(func(int) []llm.Block { return []llm.Block{call("read", `{"n":1}`)} })
		if r.steps != 5 || !strings.Contains(fmt.Sprint(err), "same result") {
			t.Fatal(r.steps, err)
		}
		r, err = play(func(n int) []llm.Block { return []llm.Block{call("read", fmt.Sprintf(`{"n":%d}`, n))} })
		if r.steps != 200 || !strings.Contains(fmt.Sprint(err), "limit of 200 steps") {
			t.Fatal(r.steps, err)
		}
	})
}
