package shell

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"chela/internal/sandbox"
	"chela/internal/tool"
)

// job is a started command and the output that the model has not seen yet.
type job struct {
	*sandbox.Process
	id, command, dir string
	began            time.Time
	status           func() sandbox.Status
	access           tool.Access
	output           output
	python           *interpreter // if it is a Python session

	endedFor  atomic.Pointer[string] // why we killed it
	disclosed atomic.Int64           // how many of the hosts that it reached a result has named
	took      atomic.Int64           // set once a background job is done
	raised    atomic.Bool            // the Python call that is being reported failed
}

// end kills the job and waits for that.
func (j *job) end(reason string) {
	if !closed(j.Done()) {
		j.endedFor.CompareAndSwap(nil, &reason)
		j.Kill()
		await(context.Background(), j.Done(), killWait)
	}
}

// outcome says how the job ended. It is empty while the shell runs.
func (j *job) outcome() (text string, code int, failed bool) {
	if reason := j.endedFor.Load(); reason != nil {
		return *reason, 0, true
	}
	if j.raised.Load() {
		return "", 1, true
	} else if !closed(j.Exited()) && !closed(j.Done()) { // which can come an instant earlier
		return "", 0, false
	}
	code, err := j.Wait()
	if err != nil {
		return err.Error(), 0, true
	}
	return fmt.Sprint("exit code ", code), code, code != 0
}

// state describes a background job. Its time makes each poll of a running job differ from the last.
func (j *job) state() string {
	if !closed(j.Done()) {
		return fmt.Sprintf("process %s is running, %s so far", j.id, time.Since(j.began).Round(time.Millisecond))
	}
	j.finished()
	return fmt.Sprintf("process %s ended after %s", j.id, time.Duration(j.took.Load()).Round(time.Millisecond))
}

func (j *job) finished() { j.took.CompareAndSwap(0, int64(time.Since(j.began))) }

// report returns the new output, then a line with the outcome and the note, then any hints.
// siblings are the conversation's background jobs.
func (j *job) report(note string, siblings []*job) tool.Result {
	done := closed(j.Done())
	outcome, code, failed := j.outcome()
	text := j.output.take(done)
	// The hosts are read after the output, so that they cover all of it.
	hosts := j.Reached()
	j.disclosed.Store(int64(len(hosts)))
	for _, other := range siblings { // this command may have read what they fetched
		reached := other.Reached()
		if seen := int(other.disclosed.Swap(int64(len(reached)))); seen < len(reached) {
			hosts = slices.Concat(hosts, reached[seen:])
		}
	}
	result := tool.Result{Failed: failed, Log: true, Untrusted: strings.Join(slices.Compact(slices.Sorted(slices.Values(hosts))), ", ")}
	hints := append(j.TakeNotes(), refusalHints(j.TakeRefusals())...)
	if len(hints) == 0 {
		if why := j.hint(text, code); why != "" {
			hints = append(hints, why)
		}
	}
	var lines []string
	if outcome+note != "" && (failed || note != "" || strings.TrimSpace(text) == "") { // success goes without saying
		lines = append(lines, "["+join(outcome, note)+"]")
	}
	for _, why := range hints {
		lines = append(lines, "[sandbox: "+clean([]byte(why))+"]")
	}
	if len(lines) > 0 && text != "" && !strings.HasSuffix(text, "\n") {
		text += "\n"
	}
	result.Text = text + strings.Join(lines, "\n")
	return result
}

func join(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "; " + b
}
