package telemetry

import (
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// A family is a metric's name, its type and its help, split by spaces.
type family string

const (
	turns      family = "chela_turns_total counter Turns that ended."
	turnTimes  family = "chela_turn_duration_seconds histogram From a turn's start to its end, with any wait for approval."
	modelCalls family = "chela_model_calls_total counter Model calls that replied or were billed."
	modelTimes family = "chela_model_duration_seconds histogram From a request to its whole reply, with retries."
	tokens     family = "chela_tokens_total counter Tokens. Input includes cache_read and cache_write."
	dollars    family = "chela_cost_usd_total counter What the tokens with a known price cost."
	toolCalls  family = "chela_tool_calls_total counter Tool calls that have a result."
	toolTime   family = "chela_tool_seconds_total counter Time spent in tool calls."
	decisions  family = "chela_guard_decisions_total counter The guard's answers."
	dropped    family = "chela_telemetry_dropped_total counter Traces and log lines that were given up."
)

// maxSeries bounds a family. Past it, the first label of a new series is "other".
const maxSeries = 300

var bounds = [...]float64{0.01, 0.05, 0.25, 1, 2.5, 5, 10, 30, 60, 180, 600}

// labels are up to two names, each before its value.
type labels [4]string

func (l labels) with(more ...string) string {
	var pairs []string
	for pair := range slices.Chunk(append(l[:], more...), 2) {
		if pair[0] != "" {
			pairs = append(pairs, pair[0]+`="`+strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(strings.ToValidUTF8(pair[1], "?"))+`"`)
		}
	}
	return strings.TrimSuffix("{"+strings.Join(pairs, ",")+"}", "{}")
}

type series struct {
	sum     float64
	buckets [len(bounds) + 1]uint64
}

// Metrics is a set of series. The zero value is empty.
type Metrics struct {
	mu       sync.Mutex
	families map[family]map[labels]*series
}

func (m *Metrics) change(f family, pairs []string, value float64, bucket int) {
	var key labels
	copy(key[:], pairs)
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.families == nil {
		m.families = map[family]map[labels]*series{}
	}
	if m.families[f] == nil {
		m.families[f] = map[labels]*series{}
	}
	all := m.families[f]
	if all[key] == nil && len(all) >= maxSeries {
		key[1] = "other"
	}
	if all[key] == nil {
		all[key] = new(series)
	}
	all[key].sum += value
	all[key].buckets[bucket]++
}

func (m *Metrics) add(f family, n float64, labels ...string) { m.change(f, labels, n, 0) }

func (m *Metrics) time(f family, took time.Duration, labels ...string) {
	bucket, _ := slices.BinarySearch(bounds[:], took.Seconds())
	m.change(f, labels, took.Seconds(), bucket)
}

// Gauge adds n to a series, with up to two labels, each a name and a value.
func (m *Metrics) Gauge(name, help string, n float64, labels ...string) {
	m.add(family(name+" gauge "+help), n, labels...)
}

// text is Prometheus's format, version 0.0.4.
func (m *Metrics) text() (out []byte) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for _, f := range slices.Sorted(maps.Keys(m.families)) {
		about := strings.SplitN(string(f), " ", 3)
		name := about[0]
		out = fmt.Appendf(out, "# HELP %s %s\n# TYPE %[1]s %[3]s\n", name, about[2], about[1])
		for _, key := range slices.SortedFunc(maps.Keys(m.families[f]), func(a, b labels) int { return slices.Compare(a[:], b[:]) }) {
			s, count := m.families[f][key], uint64(0)
			if about[1] != "histogram" {
				out = fmt.Appendf(out, "%s%s %s\n", name, key.with(), strconv.FormatFloat(s.sum, 'f', -1, 64))
				continue
			}
			for i, n := range s.buckets {
				bound := "+Inf"
				if count += n; i < len(bounds) {
					bound = fmt.Sprint(bounds[i])
				}
				out = fmt.Appendf(out, "%s_bucket%s %d\n", name, key.with("le", bound), count)
			}
			out = fmt.Appendf(out, "%s_sum%s %g\n%[1]s_count%[2]s %[4]d\n", name, key.with(), s.sum, count)
		}
	}
	return out
}

// Expose writes what was counted since the start, then the gauges, to which it adds those of this process.
func (r *Reader) Expose(w io.Writer, gauges *Metrics) error {
	for _, outcome := range []string{"answered", "failed", "stopped"} { // so that a rate sees the first of each
		r.metrics.add(turns, 0, "outcome", outcome)
	}
	for _, verdict := range []string{"allow", "ask", "deny"} {
		r.metrics.add(decisions, 0, "verdict", verdict)
	}
	heap := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
	metrics.Read(heap)
	gauges.Gauge("chela_build_info", "The version that runs.", 1, "version", r.version)
	gauges.Gauge("go_goroutines", "Goroutines.", float64(runtime.NumGoroutine()))
	gauges.Gauge("go_memstats_heap_alloc_bytes", "Bytes of objects on the heap.", float64(heap[0].Value.Uint64()))
	if own := stat("/proc/self/stat"); own != nil { // only Linux tells
		open, _ := os.ReadDir("/proc/self/fd")
		gauges.Gauge("process_open_fds", "Open descriptors.", float64(len(open)-1))
		gauges.Gauge("process_resident_memory_bytes", "Resident memory.", own[24]*float64(os.Getpagesize()))
		gauges.add("process_cpu_seconds_total counter User and system time.", (own[14]+own[15])/100)
		gauges.Gauge("chela_child_processes", "Processes that descend from the daemon.", descendants())
	}
	_, err := w.Write(append(r.metrics.text(), gauges.text()...))
	return err
}

// stat returns a process's numbers under the places that proc(5) gives them, or nil.
func stat(path string) []float64 {
	data, _ := os.ReadFile(path)
	text := string(data)
	pid, _, _ := strings.Cut(text, " ")
	words := append([]string{"", pid, ""}, strings.Fields(text[strings.LastIndex(text, ")")+1:])...)
	if len(words) <= 24 {
		return nil
	}
	numbers := make([]float64, 25)
	for i := range numbers {
		numbers[i], _ = strconv.ParseFloat(words[i], 64)
	}
	return numbers
}

func descendants() float64 {
	paths, _ := filepath.Glob("/proc/[0-9]*/stat")
	children := map[float64][]float64{}
	for _, path := range paths {
		if p := stat(path); p != nil {
			children[p[4]] = append(children[p[4]], p[1])
		}
	}
	found := []float64{float64(os.Getpid())}
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
		delete(children, found[i])
	}
	return float64(len(found) - 1)
}
