package web

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"chela/internal/document"
	"chela/internal/egress"
	"chela/internal/textfile"
	"chela/internal/tool"
)

const (
	// maxBody counts bytes after decompression.
	maxBody      = 5 << 20
	maxURL       = 4096
	maxRedirects = 10
	fetchTime    = 30 * time.Second
)

type fetchArgs struct {
	URL  string `json:"url"`
	Page int    `json:"page,omitempty"`
}

// Renderer returns a page's last address and its HTML, as a browser has them once its scripts have run.
type Renderer func(ctx context.Context, env tool.Env, address string) (final, html string, err error)

type fetcher struct {
	cache  cache
	render Renderer
}

// Fetch returns web_fetch, which climbs to render, if that is set, for a page that its scripts draw.
func Fetch(render Renderer) tool.Tool {
	f := &fetcher{render: render}
	t := tool.New("web_fetch", "Read a web page or PDF as Markdown. Long ones come in pages, from 1.",
		func(in fetchArgs) tool.Effect { return Effect(in.URL) }, f.run)
	prepare := t.Prepare
	t.Prepare = func(args string) (tool.Action, error) { // nobody is asked to approve what cannot be fetched
		action, err := prepare(args)
		if err == nil {
			_, err = parseURL(action.Effect.URL)
		}
		return action, err
	}
	return t
}

// Effect is what a download declares.
func Effect(address string) tool.Effect {
	address = complete(address)
	return tool.Effect{Kind: tool.Read, URL: address, Summary: line(address, 200)}
}

// complete adds the scheme that people leave out.
func complete(address string) string {
	address = strings.TrimSpace(address)
	if u, err := url.Parse("https://" + address); err == nil && !strings.HasSuffix(u.Host, ":") && u.User == nil {
		if egress.Local(egress.Host(u)) {
			return "http://" + address
		}
		return "https://" + address
	}
	return address
}

// parseURL's errors never quote the address. See unecho.
func parseURL(address string) (*url.URL, error) {
	u, err := url.Parse(address)
	switch {
	case len(address) > maxURL:
		return nil, fmt.Errorf("the URL is longer than %d bytes", maxURL)
	case err != nil || !document.IsWeb(u):
		return nil, errors.New("the URL must be a valid http or https address")
	case u.User != nil:
		return nil, errors.New("the URL holds a user name or password, and web_fetch sends no credentials")
	}
	u.Fragment, u.RawFragment, u.RawQuery = "", "", strings.ReplaceAll(u.RawQuery, " ", "%20")
	return u, nil
}

func (f *fetcher) run(ctx context.Context, env tool.Env, in fetchArgs) (tool.Result, error) {
	address := complete(in.URL)
	u, err := parseURL(address)
	if err != nil {
		return tool.Result{}, err
	}
	if in.Page < 0 {
		return tool.Result{}, errors.New("pages are numbered from 1")
	}
	_, own, _ := strings.Cut(address, "://")
	key := cacheKey{env.Conversation, u.String(), strings.Join(env.Access.Hosts, " ")}
	if in.Page > 1 {
		if whole, ok := f.cache.get(key); ok {
			return page(whole, in.Page, own), nil
		}
	}
	whole := f.get(ctx, env, u)
	if err := ctx.Err(); err != nil {
		return tool.Result{}, err
	}
	f.cache.put(key, whole)
	result := page(whole, max(in.Page, 1), own)
	if in.Page > 1 && !result.Failed {
		result.Text = "[This is from a new download, so it may not join up with earlier pages.]\n" + result.Text
	}
	return result, nil
}

// get returns a page's whole text, by the cheapest way that shows it.
func (f *fetcher) get(ctx context.Context, env tool.Env, u *url.URL) tool.Result {
	var scripted bool
	whole := Download(ctx, u.String(), env.Access.Hosts, http.Header{"Accept": {"text/markdown, text/html;q=0.9, */*;q=0.8"}},
		func(ctx context.Context, response *http.Response) (tool.Result, error) {
			var source bytes.Buffer
			if strings.Contains(response.Header.Get("Content-Type"), "html") {
				response.Body = io.NopCloser(io.TeeReader(response.Body, &source)) // the end of the download closes its connection
			}
			result, err := show(ctx, response)
			scripted = err == nil && !result.Failed && isShell(result.Text, source.Bytes())
			return result, err
		})
	if !scripted || f.render == nil {
		return whole
	}
	final, html, err := f.render(ctx, env, u.String())
	if err != nil {
		whole.Text += "\n[Its scripts could not be run: " + line(err.Error(), 300) + "]"
	} else if at, err := url.Parse(final); err == nil && document.IsWeb(at) {
		whole.Text, whole.Untrusted = cmp.Or(document.HTML(html, at), whole.Text), egress.Host(at)
	}
	return whole
}

// isShell reports whether a page has scripts and next to no text, or little and a plea for JavaScript.
func isShell(text string, source []byte) bool {
	if len(text) > 1500 {
		return false
	}
	source = bytes.ToLower(source)
	return bytes.Contains(source, []byte("<script")) && (len(text) < 300 || bytes.Contains(source, []byte("enable javascript")))
}

// Download gets an address under the egress rules, and returns what use makes of the response, whatever its status.
func Download(ctx context.Context, address string, grants []string, header http.Header, use func(context.Context, *http.Response) (tool.Result, error)) tool.Result {
	u, err := parseURL(complete(address))
	if err != nil {
		return tool.Result{Text: err.Error(), Failed: true}
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTime)
	defer cancel()
	var reached atomic.Bool
	// Each download has its own connections, so none outlives the grants that opened it. A proxy would hide the address dialled.
	transport := &http.Transport{
		ForceAttemptHTTP2: true, MaxResponseHeaderBytes: 256 << 10, DisableKeepAlives: true,
		DialContext: func(_ context.Context, _, address string) (net.Conn, error) {
			conn, err := egress.Dial(ctx, address, grants)
			if err == nil {
				reached.Store(true)
				context.AfterFunc(ctx, func() { _ = conn.Close() })
			}
			return conn, err
		},
	}
	host := egress.Host(u)
	client := http.Client{Transport: transport, CheckRedirect: func(next *http.Request, via []*http.Request) error {
		if len(via) > maxRedirects {
			return fmt.Errorf("it redirects more than %d times", maxRedirects)
		}
		next.URL.User = nil
		next.Header.Del("Referer")
		return nil
	}}
	failed := func(err error) tool.Result {
		result := tool.Result{Text: "The fetch failed: " + line(reason(err), 400), Failed: true}
		if reached.Load() { // a server can put its words in an error
			result.Untrusted = host
		}
		return result
	}
	header.Set("User-Agent", userAgent)
	response, err := client.Do((&http.Request{Method: http.MethodGet, URL: u, Header: header}).WithContext(ctx))
	if err != nil {
		return failed(err)
	}
	defer response.Body.Close()
	host = egress.Host(response.Request.URL)
	result, err := use(ctx, response)
	if err != nil {
		return failed(err)
	}
	result.Untrusted = host
	return result
}

// show returns the whole text of a response, or why there is none.
func show(ctx context.Context, response *http.Response) (tool.Result, error) {
	text, err := read(ctx, response)
	if code := response.StatusCode; code >= http.StatusMultipleChoices {
		return tool.Result{Text: strings.TrimSpace(status(code) + "\n" + line(text, 2000)), Failed: true}, nil
	}
	return tool.Result{Text: cmp.Or(text, "[The page has no text. It may need a browser to run its scripts.]")}, err
}

func status(code int) string {
	return strings.TrimSpace(fmt.Sprintf("HTTP %d %s", code, http.StatusText(code)))
}

// read turns a response into text for a model.
func read(ctx context.Context, response *http.Response) (string, error) {
	if coding := strings.ToLower(response.Header.Get("Content-Encoding")); coding == "br" || coding == "zstd" || coding == "deflate" {
		return "", fmt.Errorf("the server used %s compression, which was not asked for", coding)
	}
	reader := bufio.NewReader(io.LimitReader(response.Body, document.MaxBytes+1))
	start, err := reader.Peek(512)
	if err != nil && !errors.Is(err, io.EOF) {
		return "", err
	}
	contentType, sniffed := response.Header.Get("Content-Type"), http.DetectContentType(start)
	kind, _, _ := mime.ParseMediaType(contentType)
	if kind == "" || kind == "application/octet-stream" {
		kind, _, _ = strings.Cut(sniffed, ";")
	}
	if document.Packed(start) {
		body, err := io.ReadAll(reader)
		if err != nil {
			return "", err
		} else if text, err := document.Read(ctx, "", body); err == nil {
			return text, nil
		} else if !errors.Is(err, document.ErrUnknown) {
			return fmt.Sprintf("[This file (%s) cannot be read: %v. A command can download it.]", textfile.Cut(kind, 100), err), nil
		}
	}
	// Sniffing takes UTF-16 for binary, and text that starts with "BM" for a picture.
	if !strings.HasPrefix(sniffed, "text/") && !strings.Contains(strings.ToLower(contentType), "utf-16") &&
		(!strings.HasPrefix(kind, "text/") || strings.ContainsRune(string(start), 0)) {
		size := ""
		if response.ContentLength > 0 {
			size = fmt.Sprintf(", %d bytes", response.ContentLength)
		}
		return fmt.Sprintf("[A binary file (%s%s), which web_fetch cannot show. A command can download it.]", textfile.Cut(kind, 100), size), nil
	}
	body, err := io.ReadAll(io.LimitReader(reader, maxBody+1))
	if err != nil {
		return "", err
	}
	note := ""
	if len(body) > maxBody {
		body, note = []byte(textfile.Cut(string(body), maxBody)), fmt.Sprintf("\n[The download was cut at %d MiB.]", maxBody>>20)
	}
	text, err := document.Decode(body, contentType)
	if err != nil {
		return "", err
	}
	if kind != "text/html" && kind != "application/xhtml+xml" {
		return text + note, nil
	}
	// The libraries cannot be interrupted, but their work is bounded.
	done := make(chan string, 1)
	go func() { done <- document.HTML(text, response.Request.URL) }()
	select {
	case text := <-done:
		return text + note, nil
	case <-ctx.Done():
		return "", ctx.Err()
	}
}
