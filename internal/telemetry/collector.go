package telemetry

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"
	"time"
)

// Config is the [traces] table.
type Config struct {
	// Endpoint is an OTLP receiver over HTTP. One with no path gets /v1/traces.
	Endpoint string            `toml:"endpoint"`
	Headers  map[string]string `toml:"headers"`
}

// Check names the key that is wrong, if any.
func (c Config) Check() (key string, err error) {
	if u, err := url.Parse(c.Endpoint); c.Endpoint != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return "endpoint", errors.New(`must be an address such as "http://localhost:4318"`)
	}
	return "", nil
}

// Collector is where traces go. With no Endpoint, there are none.
type Collector struct {
	Config
	resource map[string]string
	// share is the part of all traces that is sent.
	share float64
	grpc  bool
}

// Collector falls back on OpenTelemetry's standard variables.
func (c Config) Collector(getenv func(string) string) Collector {
	otlp := func(name string) string {
		return cmp.Or(getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), getenv("OTEL_EXPORTER_OTLP_"+name))
	}
	to := Collector{Config: c, share: 1}
	if u, err := url.Parse(c.Endpoint); c.Endpoint != "" && err == nil && strings.Trim(u.Path, "/") == "" {
		to.Endpoint = u.JoinPath("v1/traces").String()
	} else if c.Endpoint == "" && otlp("ENDPOINT") != "" {
		to.Endpoint = cmp.Or(getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), strings.TrimSuffix(otlp("ENDPOINT"), "/")+"/v1/traces")
		to.Headers, to.grpc = pairs(otlp("HEADERS")), otlp("PROTOCOL") == "grpc"
		maps.Copy(to.Headers, c.Headers)
	}
	sampler := getenv("OTEL_TRACES_SAMPLER")
	if to.Endpoint == "" || strings.EqualFold(getenv("OTEL_SDK_DISABLED"), "true") || getenv("OTEL_TRACES_EXPORTER") == "none" || strings.HasSuffix(sampler, "always_off") {
		return Collector{}
	} else if share, err := strconv.ParseFloat(getenv("OTEL_TRACES_SAMPLER_ARG"), 64); err == nil && strings.HasSuffix(sampler, "traceidratio") {
		to.share = share
	}
	host, _ := os.Hostname()
	to.resource = map[string]string{"service.name": "chela", "host.name": host}
	maps.Copy(to.resource, pairs(getenv("OTEL_RESOURCE_ATTRIBUTES")))
	to.resource["service.name"] = cmp.Or(getenv("OTEL_SERVICE_NAME"), to.resource["service.name"])
	return to
}

// pairs reads "a=1,b=two%20words".
func pairs(text string) map[string]string {
	all := map[string]string{}
	for pair := range strings.SplitSeq(text, ",") {
		key, value, found := strings.Cut(pair, "=")
		if value, err := url.PathUnescape(value); found && err == nil {
			all[strings.TrimSpace(key)] = strings.TrimSpace(value)
		}
	}
	return all
}

// Test sends a request with no spans.
func (c Collector) Test(ctx context.Context) (string, error) {
	_, err := c.post(ctx, []byte("{}"))
	return "the collector accepts them", err
}

// post returns, with an error, how long to wait if the protocol allows another try.
func (c Collector) post(ctx context.Context, body []byte) (wait time.Duration, err error) {
	if c.grpc {
		return 0, errors.New("OTEL_EXPORTER_OTLP_PROTOCOL is grpc, but Chela sends JSON over HTTP; set endpoint under [traces], usually to port 4318")
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, c.Endpoint, bytes.NewReader(body))
	if err != nil {
		return 0, errors.New("the collector's address is not a URL")
	}
	for name, value := range c.Headers {
		req.Header.Set(name, value)
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := (&http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}).Do(req)
	if err != nil {
		return time.Second, fmt.Errorf("the collector at %s did not answer: %w", req.URL.Host, errors.Unwrap(err))
	}
	defer resp.Body.Close()
	var answer struct {
		PartialSuccess struct{ RejectedSpans json.Number }
	}
	_ = json.NewDecoder(io.LimitReader(resp.Body, 1<<16)).Decode(&answer) // many send nothing
	switch rejected, _ := answer.PartialSuccess.RejectedSpans.Int64(); resp.StatusCode {
	case http.StatusOK, http.StatusAccepted, http.StatusNoContent:
		if rejected > 0 {
			err = fmt.Errorf("the collector rejected %d spans", rejected)
		}
		return 0, err
	case http.StatusTooManyRequests, http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		seconds, _ := strconv.Atoi(resp.Header.Get("Retry-After"))
		wait = time.Duration(min(max(seconds, 1), 60)) * time.Second
	}
	return wait, fmt.Errorf("the collector at %s answered %s", req.URL.Host, resp.Status)
}

func (c Collector) send(ctx context.Context, body []byte) error {
	for try := 0; ; try++ {
		wait, err := c.post(ctx, body)
		if wait == 0 || try == 3 {
			return err
		}
		select {
		case <-time.After(max(wait, time.Second<<try)):
		case <-ctx.Done():
			return err
		}
	}
}
