package learn

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"chela/internal/conversation"
	"chela/internal/guard"
	_ "chela/internal/seedtest"
	"chela/internal/tool"
)

func TestFeedbackInEnglishAndChinese(t *testing.T) {
	for want, texts := range map[string][]string{
		thanked:   {"Thanks!", "ok, thank you", "Perfect.", "That worked, now the next one", "谢谢", "好的，太棒了！", "👍"},
		corrected: {"No, use tabs.", "That’s wrong", "WRONG.", "Thanks, but that's not what I asked", "Don't do that again", "I told you to be brief", "不对，应该是周二", "不是，用中文回答", "以后，别再用表情"},
		"": {"No", "No thanks", "No, thank you", "no problem", "Nothing else", "Don't forget the milk next time", "Use the blue one instead", "What is wrong with this code?", "Wrong turns are common here",
			"Great Britain is an island", "Thanksgiving is when?", "> that's wrong\nwho wrote this?", "Stop the server", "不是", "不对称加密是什么", "别忘了再提醒我", "这个对不对"},
	} {
		for _, text := range texts {
			if got, _ := readFeedback(&conversation.Message{Text: text}); got != want {
				t.Errorf("%q is %q, not %q", text, got, want)
			}
		}
	}
	if _, words := readFeedback(&conversation.Message{Text: "That's wrong."}); words != "" {
		t.Errorf("a bare complaint teaches %q", words)
	}
}

func ran(command, failure string) *step {
	return &step{tool: "shell", args: fmt.Sprintf(`{"command":%q}`, command), result: tool.Result{Text: failure, Failed: failure != ""},
		call: conversation.Call{Effect: tool.Effect{Kind: tool.Run, Command: command}}}
}

func TestOnlyWhatMendedAFailureIsARemedy(t *testing.T) {
	denied := ran("curl x", "Denied")
	denied.call.Verdict = guard.Deny
	edited := &step{tool: "edit_file", call: conversation.Call{Effect: tool.Effect{Kind: tool.Write}}}
	for i, c := range []struct {
		want  string
		steps []*step
	}{
		{"use `python3` in place of `python`", []*step{ran("python a.py", "command not found"), ran("which python3", ""), ran("python3 a.py", "")}},
		{"first run `npm ci`", []*step{ran("npm test", "Cannot find module"), ran("ls", ""), ran("npm ci", ""), ran("npm test", "")}},
		{"leave out `--fast`", []*step{ran("make all --fast", "unknown option"), ran("make all", "")}},
		{"", []*step{ran("go test", "FAIL"), edited, ran("go test", "")}},
		{"", []*step{ran("git push", "rejected"), ran("git status", "")}},
		{"", []*step{ran("cat a.txt", "No such file"), ran("cat b.txt", "")}},
		{"", []*step{ran("make all", "error"), ran("make all || true", "")}},
		{"", []*step{ran("tar x", "error"), ran("tar x --help", "")}},
		{"", []*step{ran("sh a.sh", "error"), ran("cat a.sh", "")}},
		{"", []*step{ran("jq . a", "command not found")}},
		{"", []*step{denied, ran("wget x", "")}},
	} {
		got := ""
		if fix := mending(c.steps, 0); fix != nil {
			got, _ = remedy(c.steps[0], fix, c.steps[1:slices.Index(c.steps, fix)])
		}
		if got != c.want {
			t.Errorf("case %d: got %q, want %q", i, got, c.want)
		}
	}
}

func TestNoWordOfAnErrorIsKept(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		output := rapid.String().Draw(t, "before") + " mallory " + rapid.SampledFrom([]string{"", "permission denied", "\nerror: "}).Draw(t, "kind") + rapid.String().Draw(t, "after")
		s := ran(rapid.StringMatching(`[a-c =&|]{0,12}`).Draw(t, "command"), output)
		if kind, _ := classify(output); strings.Contains(s.cue()+s.fate(), "mallory") || kind != "an error" && !strings.Contains(errorKinds, kind+"|") {
			t.Fatal(s.cue())
		}
		readFeedback(&conversation.Message{Text: output})
	})
}

func TestAnOpinionCountsForAFifthAtMost(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		turn := Turn{Ended: rapid.SampledFrom([]conversation.Outcome{conversation.Answered, conversation.Failed}).Draw(t, "end"), Broken: rapid.Bool().Draw(t, "broken"),
			Checked: rapid.Bool().Draw(t, "checked"), Feedback: rapid.SampledFrom([]string{"", thanked, undone}).Draw(t, "feedback")}
		seen := turn.Outcome()
		if turn.Opinion = new(rapid.Float64Range(-100, 100).Draw(t, "opinion")); math.Abs(turn.Outcome()-seen) > 0.2001 || turn.Outcome() < 0 || turn.Outcome() > 1 {
			t.Fatal(seen, turn.Outcome())
		}
	})
}

func TestTheBarForASurpriseFollowsTheRecord(t *testing.T) {
	for every, want := range map[int]int{50: 2, 5: 0} {
		turns := make([]Turn, 100)
		for i := range turns {
			if turns[i] = (Turn{At: time.Unix(1, 0), Ended: conversation.Answered}); i%every == 0 {
				turns[i].Ended = conversation.Failed
			}
		}
		if got := len(surprises(turns, time.Time{})); got != want {
			t.Errorf("with a failure in every %d turns, %d are surprises", every, got)
		}
	}
}

func TestDraftsAreRefinedMoreWhereThatHasPaid(t *testing.T) {
	won, lost := Proposal{Kind: edit, Rounds: 2}, Proposal{Kind: edit, Rounds: 2, Checks: []ProposalCheck{{}}}
	if got := fmt.Sprint(rounds(edit, nil), rounds(edit, []Proposal{won, lost}), rounds(edit, []Proposal{lost, lost, lost, lost}), rounds(newSkill, []Proposal{won})); got != "2 4 1 2" {
		t.Error(got)
	}
}

func TestPersonalityHeedsNegation(t *testing.T) {
	if p := profile("Be warm. Never joke; don't be brief. 说话要谨慎。"); p != (Personality{66, 34, 34, 34}) {
		t.Error(p)
	}
}
