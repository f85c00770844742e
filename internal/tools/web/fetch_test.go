package web

import (
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
	"unicode/utf8"

	"pgregory.net/rapid"

	_ "chela/internal/seedtest"
	"chela/internal/tool"
)

// serve starts a server and returns its URL and an Env that grants it.
func serve(t *testing.T, handler http.HandlerFunc) (string, tool.Env) {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server.URL, tool.Env{Conversation: "c", Access: tool.Access{Hosts: []string{server.Listener.Addr().String()}}}
}

func send(kind, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", kind)
		_, _ = io.WriteString(w, body)
	}
}

func call(t *testing.T, which tool.Tool, env tool.Env, in any) tool.Result {
	t.Helper()
	args, _ := json.Marshal(in)
	action, err := which.Prepare(string(args))
	if err != nil {
		t.Fatal(err)
	}
	result, err := action.Run(t.Context(), env)
	if err != nil {
		t.Fatal(err)
	}
	return result
}

func fetch(t *testing.T, env tool.Env, address string) tool.Result {
	t.Helper()
	return call(t, Tools(Config{})[0], env, fetchArgs{URL: address})
}

// expect checks that text has each piece, and lacks each that starts with "!".
func expect(t *testing.T, text string, pieces ...string) {
	t.Helper()
	for _, piece := range pieces {
		if piece, lacks := strings.CutPrefix(piece, "!"); strings.Contains(text, piece) == lacks {
			t.Errorf("has %q is %v in:\n%.2000s", piece, lacks, text)
		}
	}
}

func TestDefinitionsAreSmall(t *testing.T) {
	size := 0
	for _, each := range Tools(Config{}) {
		size += len(fmt.Sprintf(`{"type":"function","function":{"name":%q,"description":%q,"parameters":%s}},`, each.Name, each.Description, each.Schema()))
	}
	if t.Log(size); size >= 600 {
		t.Errorf("%d bytes", size)
	}
}

func TestTheEffectNamesWhatIsFetched(t *testing.T) {
	for given, want := range map[string]string{
		"example.org/a?u=https://b.org": "https://example.org/a?u=https://b.org", "localhost:3000": "http://localhost:3000", "HTTP://example.org": "HTTP://example.org",
		"file:///a": "", "ftp://example.org": "", "javascript:a()": "", "mailto:a@example.org": "", "https://a:b@example.org": "", "": "", "https://": "",
	} {
		action, err := Tools(Config{})[0].Prepare(fmt.Sprintf(`{"url":%q}`, given))
		if (err != nil) != (want == "") || err == nil && (action.Effect.URL != want || action.Effect.Kind != tool.Read) {
			t.Errorf("%q: %+v, %v", given, action.Effect, err)
		}
	}
}

func TestAnArticleBecomesMarkdown(t *testing.T) {
	address, env := serve(t, send("text/html", `<title>Crabs of the shore</title><nav><a href="/">Menu</a></nav><script>hidden()</script><article>`+
		strings.Repeat("<p>Crabs walk sideways, and each has two claws, which it waves at its rivals on the sand.</p>", 9)+
		`<p>See <a href="../b_c?x=1&amp;y=2" title="tip">more</a>, <a href="#top">top</a>, <a href="https://www.google.com/url?q=https%3A%2F%2Fexample.org%2Fz">z</a>
		and https://example.org/a_b_c if 1 &lt; 2. <img src="data:image/png;base64,AAAA" alt="x"></p>
		<pre><code class="language-go">a := b &lt; c</code></pre><table><tr><th>K<th>V<tr><td>1<td>2</table></article><footer>Imprint</footer>`))
	got := fetch(t, env, address+"/docs/a/page")
	expect(t, got.Text, "# Crabs of the shore\n", "[more]("+address+"/docs/b_c?x=1&y=2), top, [z](https://example.org/z)", "https://example.org/a_b_c if 1 < 2",
		"```go\na := b < c", "| 1 | 2 |", "!Menu", "!hidden", "!Imprint", "!base64")
	if got.Failed || got.Untrusted != env.Access.Hosts[0] {
		t.Errorf("%+v", got)
	}
}

func TestKindsOfContent(t *testing.T) {
	for _, c := range [][3]string{
		{"application/json", `{"a": "<b>é</b>"}`, `{"a": "<b>é</b>"}`},
		{"application/octet-stream", "\ufeffplain", "plain"},
		{"text/plain", "BMW " + strings.Repeat("a", 2000) + "é", "aé"},
		{"text/plain; charset=utf-16le", "h\x00i\x00", "hi"},
		{"text/html; charset=gbk", "<p>\xd6\xd0\xce\xc4", "中文"},
		{"text/html", "<meta charset=windows-1251><p>\xe4\xe0", "да"},
		{"text/html", "<meta charset=iso-2022-jp><p>\x1b$BF|K\\\x1b(B", "日本"},
		{"text/html", `<base href="https://example.org/d/"><nav><a href=x>Only a menu</a></nav>`, "[Only a menu](https://example.org/d/x)"},
		{"text/html", "<title>App</title><script>a()</script>", "no text"},
		{"application/pdf", "%PDF-1.7", "(application/pdf) cannot be read: it is damaged"},
		{"text/plain", "\x89PNG\r\n\x1a\n\x00", "binary file"},
	} {
		address, env := serve(t, send(c[0], c[1]))
		expect(t, fetch(t, env, address).Text, c[2], "!\ufeff")
	}
}

func TestEveryConnectionNeedsItsOwnGrant(t *testing.T) {
	var visits atomic.Int32
	inner, innerEnv := serve(t, func(w http.ResponseWriter, r *http.Request) {
		visits.Add(1)
		send("text/plain", "inner:"+r.Header.Get("Cookie")+r.Header.Get("Authorization")+r.Referer()+":")(w, r)
	})
	outer, env := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Set-Cookie", "a=b")
		http.Redirect(w, r, strings.Replace(inner, "//", "//user:pass@", 1), http.StatusFound)
	})
	fetcher := Tools(Config{})[0]
	both := tool.Env{Access: tool.Access{Hosts: append(innerEnv.Access.Hosts, env.Access.Hosts...)}}
	if got := call(t, fetcher, both, fetchArgs{URL: outer}); got.Text != "inner::" || got.Untrusted != innerEnv.Access.Hosts[0] {
		t.Errorf("%+v", got)
	}
	for address, untrusted := range map[string]bool{inner: false, outer: true} {
		got := call(t, fetcher, env, fetchArgs{URL: address})
		expect(t, got.Text, "private address", "!http://")
		if !got.Failed || (got.Untrusted != "") != untrusted || visits.Load() != 1 {
			t.Errorf("%+v after %d visits", got, visits.Load())
		}
	}
}

func TestFailuresAreUntrustedResults(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"HTTP 404 Not Found\n404 page": http.NotFound,
		"more than 10 times":           func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/", http.StatusFound) },
		"unexpected EOF":               func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "9") },
	} {
		address, env := serve(t, handler)
		got := fetch(t, env, address)
		if expect(t, got.Text, want); !got.Failed || got.Untrusted == "" {
			t.Errorf("%+v", got)
		}
	}
}

func TestStoppingEndsAStalledFetch(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	address, env := serve(t, func(_ http.ResponseWriter, r *http.Request) { stop(); <-r.Context().Done() })
	if _, err := new(fetcher).run(ctx, env, fetchArgs{URL: address}); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func TestAResultNeverVouchesForTheModelsOwnLink(t *testing.T) {
	address, env := serve(t, func(w http.ResponseWriter, r *http.Request) {
		send("text/html", fmt.Sprintf(`<a href="">a</a> <a href="#b">b</a> <a href="/">home</a> http://%s%s gave %s. <a href="%[3]s">%[3]s</a>`, r.Host, r.URL, r.FormValue("q")))(w, r)
	})
	for _, made := range []string{"https://made.example/?d=1", url.QueryEscape("https://made.example/x")} {
		expect(t, fetch(t, env, address+"/p?q="+made).Text, "[home]("+address+"/)", "gave https[:]//made", "!gave https://made", "!(https://made", "!"+address+"/p")
	}
}

func TestLaterPagesAreOfTheSameDownload(t *testing.T) {
	var n atomic.Int32
	address, env := serve(t, func(w http.ResponseWriter, r *http.Request) {
		send("text/plain", strings.Repeat(fmt.Sprintf("version %d\n", n.Add(1)), 3000))(w, r)
	})
	fetcher := Tools(Config{})[0]
	read := func(env tool.Env, page int) string { return call(t, fetcher, env, fetchArgs{address, page}).Text }
	expect(t, read(env, 0), "version 1", "Page 1 of 2. Use page=2")
	expect(t, read(env, 2), "version 1", "Page 2 of 2.]")
	expect(t, read(env, 3), "the last is 2")
	expect(t, read(tool.Env{Conversation: "other", Access: env.Access}, 2), "version 2", "new download")
	expect(t, read(tool.Env{Conversation: env.Conversation}, 2), "private address")
	expect(t, read(env, 1), "version 3")
}

func TestTheCacheIsSmallAndShortLived(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var c cache
		for i := range 5 {
			c.put(cacheKey{url: fmt.Sprint(i)}, tool.Result{Text: strings.Repeat("a", maxBody)})
		}
		_, old := c.get(cacheKey{url: "1"})
		_, recent := c.get(cacheKey{url: "2"})
		time.Sleep(cacheTime + time.Second)
		if _, late := c.get(cacheKey{url: "4"}); old || !recent || late {
			t.Error(old, recent, late)
		}
	})
}

func TestSplitLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, size := rapid.StringOf(rapid.RuneFrom([]rune("a \n中🦀"))).Draw(t, "text"), rapid.IntRange(4, 20).Draw(t, "size")
		pages := Split(text, size)
		for _, p := range pages {
			if len(p) > size || !utf8.ValidString(p) || strings.Join(pages, "") != text {
				t.Fatalf("%q", pages)
			}
		}
	})
}

func TestAnEndlessCompressedBodyIsCut(t *testing.T) {
	address, env := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		z, chunk := gzip.NewWriter(w), []byte(strings.Repeat("a", 1<<16))
		for err := error(nil); err == nil; err = z.Flush() {
			_, _ = z.Write(chunk)
		}
	})
	expect(t, call(t, Tools(Config{})[0], env, fetchArgs{address, maxBody/pageSize + 1}).Text, "cut at 5 MiB")
}

func TestCostlyPagesAreReadAsPlainText(t *testing.T) {
	many := strings.Repeat
	var formats strings.Builder
	for i := range 400 {
		fmt.Fprintf(&formats, "<b id=%d>", i)
	}
	for name, source := range map[string]string{
		"too deep":  many("<div>", 100_000),
		"quotes":    many("<blockquote>", 400) + many("a<br>", 50_000),
		"lines":     many("<blockquote>", 30) + "<pre>" + many("a\n", 2_000_000),
		"formats":   "<p>" + formats.String() + many("<p>a", 50_000),
		"unclosed":  "<p>" + formats.String() + "<object>" + many("</b>", 400) + "</object>" + many("<p>a", 50_000),
		"spans":     "<table><tr><td colspan=999999 rowspan=999999>a</table>",
		"ragged":    "<table><tr>" + many("<td>a", 20_000) + many("<tr><td>a", 20_000) + "</table>",
		"long base": `<base href="https://example.org/` + many("a", 4000) + `/">` + many("<a href=b>c</a>", 50_000),
	} {
		t.Run(name, func(t *testing.T) {
			address, env := serve(t, send("text/html", "<h1>start</h1>"+source))
			expect(t, fetch(t, env, address).Text, "start", "!# start")
		})
	}
}
