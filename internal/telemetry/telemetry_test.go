package telemetry

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"
)

func TestLabelsAreBoundedAndEscaped(t *testing.T) {
	var m Metrics
	for i := range 1000 {
		m.add(toolCalls, 1, "tool", fmt.Sprint("a\"\n\\", i), "outcome", "ok")
	}
	m.time(turnTimes, time.Second)
	m.time(turnTimes, time.Hour)
	text := string(m.text())
	for _, want := range []string{`{tool="other",outcome="ok"} 700`, `{tool="a\"\n\\7",outcome="ok"} 1`, `{le="0.25"} 0`, `{le="1"} 1`, `{le="600"} 1`, `{le="+Inf"} 2`, "_sum 3601\n"} {
		if !strings.Contains(text, want) {
			t.Errorf("%s is missing", want)
		}
	}
}

func TestAStalledQueueDropsAndStillCloses(t *testing.T) {
	working := make(chan struct{}, 2)
	q := queue[int]{work: func(ctx context.Context, _ []int) {
		working <- struct{}{}
		<-ctx.Done()
	}}
	q.push(0)
	<-working
	for i := range maxWaiting + 1 {
		if q.push(i) != (i < maxWaiting) {
			t.Fatal("item ", i)
		}
	}
	q.close(time.Now())
	<-working
}

func TestTheSettingsComeBeforeTheStandardVariables(t *testing.T) {
	const general = "OTEL_EXPORTER_OTLP_ENDPOINT=http://a/otlp,OTEL_EXPORTER_OTLP_HEADERS=k=v,"
	for _, c := range [][3]string{
		{"", "", " map[] 0"}, {"", general, "http://a/otlp/v1/traces map[k:v] 1"}, {"http://b:4318", general, "http://b:4318/v1/traces map[] 1"},
		{"http://b/own", "OTEL_TRACES_SAMPLER=parentbased_traceidratio,OTEL_TRACES_SAMPLER_ARG=0.25", "http://b/own map[] 0.25"},
		{"", general + "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=http://c", "http://c map[k:v] 1"}, {"http://b", "OTEL_SDK_DISABLED=TRUE", " map[] 0"},
	} {
		to := Config{Endpoint: c[0]}.Collector(func(name string) string { return pairs(c[1])[name] })
		if got := fmt.Sprint(to.Endpoint, " ", to.Headers, " ", to.share); got != c[2] {
			t.Errorf("%q gave %q", c, got)
		}
	}
}
