package wire

import (
	"cmp"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"chela/internal/llm"
	"chela/internal/textfile"
)

const longestDetail = 400

// complaint is an error body in any of the shapes that servers use.
type complaint struct {
	Error    json.RawMessage
	Message  string
	Detail   json.RawMessage
	Type     string
	Code     any
	Metadata struct{ Raw string } // a gateway's copy of the error behind it
	// Window and Input are llama.cpp's.
	Window int `json:"n_ctx"`
	Input  int `json:"n_prompt_tokens"`
	// Details are Google's.
	Details []struct {
		RetryDelay string
		Violations []struct{ QuotaID string }
	}
	// Base is MiniMax's, and comes with HTTP 200.
	Base struct {
		Code    int    `json:"status_code"`
		Message string `json:"status_msg"`
	} `json:"base_resp"`
}

// read returns the innermost complaint in body.
func read(body []byte) complaint {
	var c complaint
	var list []json.RawMessage
	if json.Unmarshal(body, &list) == nil && len(list) > 0 {
		body = list[0]
	}
	if json.Unmarshal(body, &c.Message) == nil {
		return c
	}
	_ = json.Unmarshal(body, &c) // fields of another type stay empty
	switch text := strings.TrimSpace(string(body)); {
	case c.Base.Code != 0:
		c.Message = c.Base.Message
		c.Code = map[int]int{1002: 429, 1039: 429, 2045: 429, 1004: 401, 2049: 401, 1008: 402, 2056: 402, 1026: 451, 1027: 451, 2013: 400}[c.Base.Code]
	case c.Metadata.Raw != "":
		c.Message += ": " + read([]byte(c.Metadata.Raw)).Message
	case c.Message != "" || strings.HasPrefix(text, "<"):
	case Present(c.Error):
		return read(c.Error)
	case Present(c.Detail):
		return read(c.Detail)
	default:
		c.Message = text
	}
	return c
}

// Present reports whether a JSON field holds a value.
func Present(field json.RawMessage) bool { return len(field) > 0 && string(field) != "null" }

// Failure interprets a server's error. The status is zero for one that came inside a success.
func Failure(status int, body []byte) *llm.Error {
	c := read(body)
	e := &llm.Error{Status: status, Detail: cmp.Or(c.Message, http.StatusText(status))}
	// Codes and types are searched with the message, because servers disagree on what goes where.
	said := &llm.Error{Detail: fmt.Sprint(c.Type, " ", c.Code, " ", c.Message)}
	if status == 0 {
		status, _ = strconv.Atoi(fmt.Sprint(c.Code))
	}
	if status != http.StatusTooManyRequests {
		readLimits(e, c)
	}
	switch {
	// Groq words its limit on tokens per minute as a 413, and DashScope as a spent quota.
	case said.Mentions("tokens per min", "allocated quota exceeded", "#token-limit"):
		e.Kind, e.RetryAfter = llm.RateLimited, c.wait()
	// Not the word "billing": ordinary rate limits often link to the billing page.
	case status == http.StatusPaymentRequired || said.Mentions("insufficient_quota", "billing_error", "billing_hard_limit",
		"credit balance", "insufficient balance", "api usage limits", "exceeded_current_quota_error", "arrearage", "balance is insufficient",
		"credits are depleted", "spending cap", "余额不足"):
		e.Kind = llm.Billing
	case status == http.StatusTooManyRequests || status == 0 && said.Mentions("rate_limit"):
		e.Kind, e.RetryAfter = llm.RateLimited, c.wait()
	case e.Output > 0: // its words may mention the window too
		e.Kind, e.Window, e.Input = llm.BadRequest, 0, 0
	case status == http.StatusRequestEntityTooLarge || e.Window > 0 || said.Mentions("context_length_exceeded", "context length", "context size", "context window",
		"context limit", "prompt is too long", "input is too long", "prompt too long", "prompt exceeds max length", "more than max tokens allowed", "reduce the length"):
		e.Kind = llm.Overflow
	case status == http.StatusUnavailableForLegalReasons || said.Mentions("content_filter", "data_inspection_failed", "policy_violation", "bio_policy", "content exists risk"):
		e.Kind = llm.Declined
	case status == http.StatusUnauthorized || status == http.StatusForbidden || said.Mentions("authentication_error", "api key not valid", "api key expired", "valid api key"):
		e.Kind = llm.Auth
	case status/100 == 3:
		e.Kind, e.Detail = llm.NotFound, "it redirects elsewhere"
	case status == http.StatusNotFound || status == http.StatusMethodNotAllowed || said.Mentions("model_not_found"):
		e.Kind = llm.NotFound
	case status/100 == 4 && status != http.StatusRequestTimeout, status == http.StatusNotImplemented,
		status == 0 && said.Mentions("invalid_request_error", "invalid_prompt", "invalid_image", "image_too_", "image_parse_error") && !said.Mentions("tool_use_failed"):
		e.Kind = llm.BadRequest
	default:
		e.Kind = llm.Unavailable
	}
	return e
}

// wait reads how long to wait from servers that send no header.
func (c complaint) wait() (wait time.Duration) {
	for _, phrase := range []string{"retry in ", "try again in "} {
		if _, after, _ := strings.Cut(c.Message, phrase); strings.TrimSpace(after) != "" {
			wait, _ = time.ParseDuration(strings.TrimSuffix(strings.Fields(after)[0], ".")) // other words name no wait
		}
	}
	for _, detail := range c.Details {
		delay, _ := time.ParseDuration(detail.RetryDelay) // most details have none
		wait = max(wait, delay)
		for _, v := range detail.Violations {
			if strings.Contains(v.QuotaID, "PerDay") { // Google still names a few seconds
				wait = max(wait, time.Hour)
			}
		}
	}
	return wait
}

func notAnAPI() error {
	return &llm.Error{Kind: llm.NotFound, Detail: "its answer is not that of a model API"}
}

// retryAfter reads how long a response asks us to wait.
func retryAfter(h http.Header) time.Duration {
	const year = 365 * 24 * 3600
	seconds, err := strconv.ParseFloat(h.Get("Retry-After-Ms"), 64)
	if seconds /= 1000; err != nil {
		seconds, _ = strconv.ParseFloat(h.Get("Retry-After"), 64)
	}
	if seconds > 0 {
		return time.Duration(min(seconds, year) * float64(time.Second))
	}
	until, err := http.ParseTime(h.Get("Retry-After"))
	if err != nil {
		return 0
	}
	if now, err := http.ParseTime(h.Get("Date")); err == nil { // our clock may differ from theirs
		return until.Sub(now)
	}
	return time.Until(until)
}

// explain turns any failure of a call into an llm.Error that is safe to show.
func (c *Client) explain(err error) error {
	e, ok := errors.AsType[*llm.Error](err)
	if !ok {
		if u, ok := errors.AsType[*url.Error](err); ok {
			err = u.Err // without the address, whose query may hold a secret
		}
		e = &llm.Error{Kind: llm.Cut, Detail: err.Error()}
		_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
		if op, ok := errors.AsType[*net.OpError](err); ok && (op.Op == "dial" || op.Op == "proxyconnect") {
			e.Kind = llm.Unreachable
		} else if untrusted || errors.Is(err, http.ErrSchemeMismatch) {
			e.Kind = llm.Unreachable
		}
	}
	if e.Host = c.base.Host; len(c.key) > 3 { // a shorter one is a placeholder, and part of many words
		e.Detail = strings.ReplaceAll(e.Detail, c.key, "[key]")
	}
	e.Detail = textfile.Clip(textfile.SafeLine(e.Detail), longestDetail)
	return e
}
