// Package remote is how adapters reach their platforms: calls over HTTP, tokens that expire, and sockets.
package remote

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"mime/multipart"
	"net"
	"net/http"
	"net/textproto"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"chela/internal/channel"
)

const (
	maxResponse = 32 << 20
	// Patience is how long a call may take, unless its context has a deadline or it carries a file.
	Patience = 20 * time.Second
	fileTime = 3 * time.Minute
)

var transport = sync.OnceValue(func() *http.Transport {
	return &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout: 10 * time.Second,
		MaxIdleConnsPerHost: 8,
		IdleConnTimeout:     time.Minute,
		// Replies share a poll's warm connection. Without pings, a dead one would be used again after each time-out.
		ForceAttemptHTTP2: true,
		HTTP2:             &http.HTTP2Config{SendPingTimeout: 35 * time.Second, PingTimeout: 10 * time.Second},
	}
})

// API is a platform's HTTP interface. No error from it shows an address or a secret.
type API struct {
	// Title names the platform in errors.
	Title   string
	Base    string
	Secrets []string
	// Authorize, if set, adds the credentials to a request.
	Authorize func(*http.Request) error
	// Judge returns the error, if any, that an answer means. Answer.Refusal makes the usual one.
	Judge func(Answer) error
}

// Bearer returns an Authorize for a token that does not change.
func Bearer(token string) func(*http.Request) error {
	return func(r *http.Request) error {
		r.Header.Set("Authorization", "Bearer "+token)
		return nil
	}
}

// Answer is what a platform said.
type Answer struct {
	Status int
	Header http.Header
	Body   []byte
	title  string
}

// Refusal is final for the statuses that blame the request, and waits as Retry-After says. why is in the platform's words.
// If it is empty, the answer may be a gateway's page, whose status says nothing of the message.
func (a Answer) Refusal(why string) *channel.Refusal {
	seconds, _ := strconv.ParseFloat(a.Header.Get("Retry-After"), 64)
	return &channel.Refusal{
		Reason:     fmt.Sprintf("%s answered %d: %.300s", a.title, a.Status, cmp.Or(why, http.StatusText(a.Status)+"; if this lasts, check api_url and any proxy")),
		Permanent:  why != "" && slices.Contains([]int{400, 403, 404, 410, 413, 415, 422}, a.Status),
		RetryAfter: time.Duration(seconds * float64(time.Second)),
	}
}

// Form is a body of several parts: some fields, and then a file in the part that Field names.
type Form struct {
	Fields map[string]string
	Field  string
	File   channel.File
}

func encode(in any) (body []byte, mediaType string, err error) {
	switch in := in.(type) {
	case nil:
		return nil, "", nil
	case url.Values:
		return []byte(in.Encode()), "application/x-www-form-urlencoded", nil
	case channel.File:
		return in.Data, in.Type, nil
	case Form:
		var out bytes.Buffer // which cannot fail
		w := multipart.NewWriter(&out)
		for _, name := range slices.Sorted(maps.Keys(in.Fields)) {
			_ = w.WriteField(name, in.Fields[name])
		}
		part, _ := w.CreatePart(textproto.MIMEHeader{"Content-Disposition": {multipart.FileContentDisposition(in.Field, in.File.Name)}, "Content-Type": {in.File.Type}})
		_, _ = part.Write(in.File.Data)
		err = w.Close()
		return out.Bytes(), w.FormDataContentType(), err
	}
	body, err = json.Marshal(in)
	return body, "application/json", err
}

// Call makes one request, to a path under Base or to a whole address. in is nil, url.Values, a Form, a channel.File or
// a value for JSON. out is nil, a *[]byte or a value for JSON. It follows no redirect, which could pass a secret on.
func (a API) Call(ctx context.Context, method, path string, in, out any) error {
	answer, err := a.do(ctx, &http.Client{Transport: transport(), CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}, method, path, in)
	if err == nil {
		err = a.Judge(answer)
	}
	if raw, ok := out.(*[]byte); ok && err == nil {
		*raw = answer.Body
	} else if err == nil && out != nil && json.Unmarshal(answer.Body, out) != nil {
		err = fmt.Errorf("the answer is not %s's (HTTP %d); if this lasts, check api_url and any proxy", a.Title, answer.Status)
	}
	return a.Redact(err)
}

// Get is Call for reading.
func (a API) Get(ctx context.Context, path string, out any) error {
	return a.Call(ctx, http.MethodGet, path, nil, out)
}

// Post is Call for doing.
func (a API) Post(ctx context.Context, path string, in, out any) error {
	return a.Call(ctx, http.MethodPost, path, in, out)
}

// Open returns the API without its credentials, for an address that is signed or is not the platform's own.
func (a API) Open() API {
	a.Authorize = nil
	return a
}

// Fetch returns a function that downloads a file, as Incoming takes it. Credentials are not passed on to another host.
func (a API) Fetch(path string) func(context.Context) ([]byte, error) {
	return func(ctx context.Context) ([]byte, error) {
		answer, err := a.do(ctx, &http.Client{Transport: transport(), CheckRedirect: func(r *http.Request, via []*http.Request) error {
			if r.Header.Del("Referer"); len(via) > 3 {
				return http.ErrUseLastResponse
			}
			return nil
		}}, http.MethodGet, path, nil)
		if err == nil && answer.Status != http.StatusOK {
			err = cmp.Or[error](a.Judge(answer), answer.Refusal(""))
		}
		return answer.Body, a.Redact(err)
	}
}

func (a API) do(ctx context.Context, client *http.Client, method, path string, in any) (answer Answer, err error) {
	body, mediaType, err := encode(in)
	if err != nil {
		return answer, err
	}
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel func()
		ctx, cancel = context.WithTimeout(ctx, map[bool]time.Duration{false: Patience, true: fileTime}[len(body) > 64<<10])
		defer cancel()
	}
	if !strings.HasPrefix(path, "https://") && !strings.HasPrefix(path, "http://") {
		path = a.Base + path
	}
	req, err := http.NewRequestWithContext(ctx, method, path, bytes.NewReader(body))
	if err != nil {
		return answer, a.unreached(err)
	} else if mediaType != "" {
		req.Header.Set("Content-Type", mediaType)
	}
	if a.Authorize != nil {
		if err := a.Authorize(req); err != nil {
			return answer, err
		}
	}
	resp, err := client.Do(req)
	if err != nil {
		return answer, a.unreached(err)
	}
	defer resp.Body.Close()
	if body, err = io.ReadAll(io.LimitReader(resp.Body, maxResponse+1)); err != nil {
		return answer, a.unreached(err)
	} else if len(body) > maxResponse {
		return answer, &channel.Refusal{Reason: fmt.Sprintf("it is larger than %d MB", maxResponse>>20), Permanent: true}
	}
	return Answer{resp.StatusCode, resp.Header, body, a.Title}, nil
}

func (a API) unreached(err error) error {
	if inner, ok := errors.AsType[*url.Error](err); ok {
		err = inner.Err
	}
	if errors.Is(err, context.DeadlineExceeded) {
		err = errors.New("it did not answer in time")
	}
	return fmt.Errorf("cannot reach %s: %w", a.Title, err)
}

// Redact returns err without the secrets in its text.
func (a API) Redact(err error) error {
	if err == nil {
		return nil
	}
	text := err.Error()
	for _, secret := range a.Secrets {
		if secret != "" {
			text = strings.ReplaceAll(text, secret, "…")
		}
	}
	if text == err.Error() {
		return err
	} else if refusal, ok := errors.AsType[*channel.Refusal](err); ok {
		refusal.Reason = text
		return refusal
	}
	return errors.New(text)
}

// Owns reports whether an address may be given the credentials: it is on Base's own host, or within domain and encrypted.
func (a API) Owns(address, domain string) bool {
	u, err := url.Parse(address)
	base, baseErr := url.Parse(a.Base)
	if err != nil || baseErr != nil {
		return false
	}
	secure := u.Scheme == "https" || u.Scheme == "wss"
	return u.Host == base.Host && (secure || base.Scheme == "http") || secure && strings.HasSuffix("."+u.Host, "."+domain)
}
