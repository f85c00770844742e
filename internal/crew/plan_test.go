package crew

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	_ "chela/internal/seedtest"
)

// Whatever its steps come to, and in whatever order, a plan ends; and no step starts early, twice or beyond the cap.
func TestEveryPlanEnds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p := &record{Plan: Plan{State: Working, Kind: rapid.SampledFrom([]Kind{Delegation, Workflow, Goal, Fork}).Draw(t, "kind")}}
		batch := func() (steps []Step) {
			for i := range rapid.IntRange(1, 12).Draw(t, "steps") {
				s := Step{Brief: Brief{ID: fmt.Sprint("s", i), Task: "x"}}
				if i > 0 && p.Kind != Fork && rapid.Bool().Draw(t, "waits") {
					s.After = []string{fmt.Sprint("s", rapid.IntRange(0, i-1).Draw(t, "after"))}
				}
				steps = append(steps, s)
			}
			return steps
		}
		if p.Kind != Goal && p.add(batch()) != nil {
			t.Fatal("a plan with no cycle was refused")
		}
		for p.settle(p.appoint); p.State == Working; p.settle(p.appoint) {
			due := p.due(func(string) bool { return false })
			if len(due) == 0 || p.count(func(s Step) bool { return s.State.active() }) > maxParallel {
				t.Fatalf("%d steps can move in %+v", len(due), p.Plan)
			}
			switch s := p.step(rapid.SampledFrom(due).Draw(t, "step").ID); {
			case s.State == Waiting:
				if s.Attempt > 0 || slices.ContainsFunc(s.After, func(id string) bool { return p.step(id).State != Done }) {
					t.Fatalf("%+v started", s)
				}
				s.State, s.Attempt = Working, 1
			case s.State == Merging:
				s.State = rapid.SampledFrom([]State{Done, Conflict}).Draw(t, "merge")
			case rapid.Bool().Draw(t, "fails"):
				s.fail("no", maxRetries)
			case s.Duty == Planning:
				if s.State = Done; p.add(batch()) != nil {
					t.Fatal("new steps with old IDs were refused")
				}
			case s.Duty == Judging:
				s.State, p.Winner = Done, p.Steps[slices.IndexFunc(p.Steps, func(s Step) bool { return s.State == Ready })].ID
			default:
				p.pass(s)
			}
		}
		if p.count(func(s Step) bool { return !s.State.final() || s.Attempt > maxRetries+1 }) > 0 || p.Kind == Workflow && p.Round > maxReplans ||
			p.Kind == Fork && p.count(func(s Step) bool { return s.Duty == "" && s.State == Done }) > 1 {
			t.Fatalf("it ended as %+v", p.Plan)
		}
	})
}

func TestVerdictsAsModelsWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"PASS": "PASS|", "**FAIL**: no tests\r\n": "FAIL|no tests", "I looked.\n\nVerdict: **PASS**": "PASS|I looked.",
		"FAILED. It does not PASS": "FAIL|It does not PASS", "PASSWORD leaked": "|PASSWORD leaked", "It may pass": "|It may pass",
	} {
		if verdict, reasons := verdictOf(text, "PASS", "FAIL"); verdict+"|"+reasons != want {
			t.Errorf("%q gave %q and %q", text, verdict, reasons)
		}
	}
}
