package e2e

import (
	"slices"
	"testing"
	"time"

	"chela/internal/llm/llmtest"
)

// With -v, this prints what sub-agents cost in time. It asserts only on their answers.
func TestCrewFanOutTimes(t *testing.T) {
	h := newHome(t, crewed(func(task, _ string, _ llmtest.Request) *llmtest.Reply {
		if task == "think" {
			time.Sleep(500 * time.Millisecond)
		}
		return nil
	}))
	d := h.serve()
	for _, n := range []int{1, 5} {
		var times []time.Duration
		for range 5 {
			began := time.Now()
			body := order("", fields{"messages": []fields{{"role": "user", "content": handOut(slices.Repeat([]fields{{"task": "think"}}, n)...)}}})[len("call  "):]
			h.expect(d.call("POST", "/v1/chat/completions", body), "is done: You said: think", "!failed")
			times = append(times, time.Since(began))
		}
		slices.Sort(times)
		t.Logf("%d sub-agents whose model takes 500 ms: median %v", n, times[2].Round(time.Millisecond))
	}
}
