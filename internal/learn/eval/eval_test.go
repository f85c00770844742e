package eval

import (
	"fmt"
	"testing"
)

func TestIntervalsMatchTheTables(t *testing.T) {
	for want, got := range map[string]Interval{
		"0.800 (0.490 to 0.943)":    wilson([]float64{1, 1, 1, 1, 1, 1, 1, 1, 0, 0}),
		"0.000 (0.000 to 0.490)":    wilson([]float64{0, 0, 0, 0}),
		"20.000 (17.516 to 22.484)": student([]float64{19, 20, 21}),
		"5.500 (3.334 to 7.666)":    student([]float64{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}),
	} {
		if got.Text("%.3f", 1) != want {
			t.Errorf("got %s, want %s", got.Text("%.3f", 1), want)
		}
	}
}

func TestRoundsDoNotNarrowAnInterval(t *testing.T) {
	once := []Result{{Task: "a", Passed: true}, {Task: "b"}}
	if a, b := Summarise("", once), Summarise("", append(once, once...)); a.Success != b.Success || b.Tasks != 2 {
		t.Errorf("%v became %v", a, b)
	}
}

func TestInstancesThatCannotBeTrustedAreRefused(t *testing.T) {
	one := func(repo, commit string) string {
		return fmt.Sprintf(`{"instance_id":"a","repo":%q,"base_commit":%q,"problem_statement":"It breaks."}`, repo, commit)
	}
	const hash = "0123456789012345678901234567890123456789"
	sound := one("a/b", hash)
	for text, ok := range map[string]bool{sound + "\r\n\r\n": true, "[" + sound + "]": true, "[" + sound: false, sound + sound: false, sound + "]": false,
		one("../b", hash): false, one("a/b", "main; true"): false, `{"repo":1}`: false} {
		if tasks, err := readInstances(text); (err == nil && len(tasks) == 1) != ok {
			t.Errorf("%s: %v, %v", text, tasks, err)
		}
	}
}
