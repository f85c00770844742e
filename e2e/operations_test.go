package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"go.opentelemetry.io/collector/pdata/ptrace"

	"chela/internal/llm/llmtest"
)

// busyTurn makes a call that runs, one that is denied, and one of no tool.
const busyTurn = `call calculate {"expression":"1+1"} THEN write_file {"path":"/canary","content":"canary"} THEN canary {}`

func TestMetricsPassPromtoolAndLogsAreJSON(t *testing.T) {
	h := newHome(t, obedient)
	if _, err := exec.LookPath("promtool"); err != nil {
		h.missing("promtool")
	}
	const key = `a"key\0123456789` // which JSON writes another way
	h.telegram(1)
	h.write("chela.toml", h.read("chela.toml")+"[log]\nformat = \"json\"\nlevel = \"debug\"\n[mail]\naddress = \"a@example.org\"\nimap = \"127.0.0.1:1\"\nsmtp = \"127.0.0.1:1\"\npassword = '"+key+"'\n")
	d := h.serve()
	h.try("", "ask", busyTurn)
	h.run("job", "add", "every day at 9am", "--ask", "canary")
	scoped := func(scope string) []string {
		return []string{"Authorization", "Bearer " + regexp.MustCompile(`chela_\w+`).FindString(h.run("token", "create", scope, "--scope", scope))}
	}
	h.expect(d.call("GET", "/metrics", "", "Authorization", ""), "HTTP 401")
	h.expect(d.call("GET", "/metrics", "", scoped("wiki")...), "HTTP 403")
	scraper := scoped("metrics")
	h.expect(d.call("GET", "/api/operations", "", scraper...), "HTTP 401")
	text := strings.TrimPrefix(d.call("GET", "/metrics", "", scraper...), "HTTP 200 ")
	h.expect(text, "chela_turns_total{outcome=\"answered\"} 1\n", "chela_turn_duration_seconds_count 1\n", "/stand-in\",purpose=\"reply\"} 4\n", `type="input"}`,
		`{tool="calculate",outcome="ok"} 1`, `{tool="write_file",outcome="denied"} 1`, `{tool="none",outcome="failed"} 1`, `{verdict="deny"} 1`,
		`chela_outbox_replies{channel="telegram",state="waiting"} 0`, "chela_jobs 1\n", "chela_store_up 1\n", "go_goroutines ", "!canary")
	lint := exec.Command("promtool", "check", "metrics")
	lint.Stdin = strings.NewReader(text)
	if out, err := lint.CombinedOutput(); err != nil {
		t.Fatalf("%s\n%s", out, text)
	}

	h.run("job", "run", "canary")
	h.eventually("the job's turn", func() bool { return strings.Contains(d.log.String(), `"job":true`) })
	h.write("chela.toml", h.read("chela.toml")+"[models.'"+key+"']\nprovider = \"none\"\n")
	h.expect(h.run("status"), "Jobs:     1,", "Trouble:  The settings are broken", "!0123456789")
	d.end(syscall.SIGTERM)
	for line := range strings.Lines(d.log.String()) {
		if !json.Valid([]byte(line)) {
			t.Error("this is no JSON: ", line)
		}
	}
	h.expect(d.log.String(), `"msg":"a turn ended"`, `"outcome":"answered"`, `"level":"DEBUG"`, "a call was denied", "the settings are broken", "!0123456789\\", "!canary")
}

func TestATurnIsOneTraceThatACollectorReads(t *testing.T) {
	h, traces, stalled := newHome(t, func(r llmtest.Request) llmtest.Reply {
		if strings.Contains(r.Messages[0].Text(), "the errand") && !strings.Contains(r.Messages[0].Text(), "call delegate") {
			return llmtest.Reply{Text: "Done."}
		}
		return obedient(r)
	}), make(chan ptrace.Traces, 99), make(chan struct{})
	var requests atomic.Int32
	collector := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		batch, err := (&ptrace.JSONUnmarshaler{}).UnmarshalTraces(body)
		if err != nil || r.URL.Path != "/v1/traces" || r.Header.Get("Api-Key") != "two words" || r.Header.Get("Content-Type") != "application/json" || strings.Contains(string(body), "canary") {
			t.Errorf("%v %s %v %s", err, r.URL, r.Header, body)
		} else if requests.Add(1) > 1 {
			traces <- batch
			return
		}
		select {
		case <-stalled:
		case <-r.Context().Done():
		}
		w.WriteHeader(http.StatusServiceUnavailable)
	}))
	t.Cleanup(collector.Close)
	h.env = append(h.env, "OTEL_EXPORTER_OTLP_ENDPOINT="+collector.URL+"/", "OTEL_EXPORTER_OTLP_HEADERS=api-key=two%20words", "OTEL_SERVICE_NAME=desk")
	h.serve()
	h.try("", "ask", busyTurn)
	h.eventually("an export", func() bool { return requests.Load() > 0 })
	h.try("", "ask", `call delegate {"tasks":[{"task":"the errand"}]}`) // which a stalled collector does not hold up
	close(stalled)

	names, tree := map[string]string{}, ""
	var spans []ptrace.Span
	for turns := 0; turns < 3; {
		resource := (<-traces).ResourceSpans().At(0)
		h.expect(fmt.Sprint(resource.Resource().Attributes().AsRaw()), "service.name:desk")
		for _, span := range resource.ScopeSpans().At(0).Spans().All() {
			spans, names[span.TraceID().String()+span.SpanID().String()] = append(spans, span), span.Name()
			turns += strings.Count(span.Name(), "invoke_agent")
		}
	}
	for _, span := range spans {
		if span.StartTimestamp() == 0 || span.EndTimestamp() < span.StartTimestamp() {
			t.Errorf("%s has no time", span.Name())
		}
		tree += fmt.Sprintf("[%s] > %s %s %v\n", names[span.TraceID().String()+span.ParentSpanID().String()], span.Name(), span.Status().Code(), span.Attributes().AsRaw())
	}
	h.expect(tree, "[] > invoke_agent main Unset", "[invoke_agent main] > chat stand-in", "[invoke_agent main] > execute_tool calculate Unset", "execute_tool write_file Error",
		"[invoke_agent main] > invoke_agent main", "gen_ai.request.model:stand-in", "gen_ai.usage.input_tokens:", "![] > chat", "![] > execute")
}

func TestTheDoctorLooksAtKeysRulesAndAddresses(t *testing.T) {
	h := newHome(t, obedient)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	h.must(err)
	defer taken.Close()
	h.try("a-secret-value", "secret", "set", "DEPLOY_KEY")
	h.write("vault.key", strings.Repeat("0", 64))
	h.write("agents/main/CONTRACT.toml", "must_nott = 1")
	h.write("chela.toml", strings.Replace(h.read("chela.toml"), "127.0.0.1:0", taken.Addr().String(), 1)+fmt.Sprintf("[traces]\nendpoint = %q\n", h.model.URL))
	found, _, _ := h.try("", "doctor")
	h.expect(strings.Join(strings.Fields(found), " "), "Vault problem", "DEPLOY_KEY", "Agents problem", "CONTRACT.toml", "Daemon problem", "change listen", "Traces problem", "Disk ok")
}
