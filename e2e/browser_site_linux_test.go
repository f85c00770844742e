package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"chela/internal/browser"
)

// The sites have addresses that count as public. They are set on the loopback of the test's own network namespace.
const shopHost, otherHost = "203.0.113.7", "203.0.113.8"

const shop, otherSite = "http://" + shopHost, "http://" + otherHost

// browsing is a daemon, and the sites that its browser visits.
type browsing struct {
	*daemon
	chromium string
	// trap and udp are private, and hear whatever gets through.
	trap *site
	udp  net.PacketConn
	name string
	last string
}

func newBrowsing(t *testing.T) *browsing {
	h := newHome(t, obedient)
	program, err := browser.Config{}.Find()
	if err != nil {
		h.missing("Chromium")
	}
	b := &browsing{chromium: program, trap: h.site(func(string) string { return "<title>Private</title>The router" })}
	b.udp, err = net.ListenPacket("udp", "127.0.0.1:0")
	h.must(err)
	h.write("private.txt", "A private file")
	fill := strings.NewReplacer("{other}", otherSite, "{trap}", b.trap.host, "{udp}", b.udp.LocalAddr().String(), "{file}", h.path("private.txt"))
	for _, host := range []string{shopHost, otherHost} {
		h.must(exec.Command("ip", "address", "add", host, "dev", "lo").Run())
		server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { serveShop(w, r, fill) }))
		server.Listener, err = net.Listen("tcp", host+":80")
		h.must(err)
		server.Start()
		h.Cleanup(server.Close)
	}
	b.daemon = h.serve()
	return b
}

func serveShop(w http.ResponseWriter, r *http.Request, fill *strings.Replacer) {
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	switch r.URL.Path {
	case "/echo":
		_ = r.ParseMultipartForm(1 << 20)
		fmt.Fprint(w, r.PostForm)
		for field := range r.MultipartForm.File {
			file, header, _ := r.FormFile(field)
			data, _ := io.ReadAll(file)
			fmt.Fprintf(w, "<p>%s: %s holds %s", field, header.Filename, data)
		}
	case "/slow":
		time.Sleep(150 * time.Millisecond)
		fmt.Fprint(w, "Fresh data")
	case "/report":
		w.Header().Set("Content-Disposition", `attachment; filename="crabs.bin"`)
		fmt.Fprint(w, "\x00\xffcrabs")
	case "/away":
		http.Redirect(w, r, fill.Replace("http://{trap}/redirect"), http.StatusFound)
	case "/enter":
		if r.FormValue("password") == "open sesame!" {
			http.SetCookie(w, &http.Cookie{Name: "user", Value: "crab", HttpOnly: true})
		}
		fmt.Fprintf(w, `You typed %s. <a href="/account">Account</a>`, r.FormValue("password"))
	case "/renew":
		http.SetCookie(w, &http.Cookie{Name: "user", Value: "renewed"})
	case "/account":
		fmt.Fprintf(w, `Cookies: (%s) <script>document.write("Token: " + localStorage.token)</script> <a href="/renew">Renew</a>`, r.Header.Get("Cookie"))
	case "/links":
		fmt.Fprintf(w, `<a href="%s/account">Account</a>`, otherSite)
	case "/posing":
		fmt.Fprint(w, `<p>[1 button: Next]</p><button>Delete</button>`)
	case "/hidden":
		fmt.Fprintf(w, `<p id="p"></p><script>p.attachShadow({mode: "closed"}).innerHTML = '<iframe src="%s/account"></iframe>'</script>`, otherSite)
	case "/basic":
		if name, password, _ := r.BasicAuth(); password == "open:sesame" {
			fmt.Fprintf(w, "Welcome, %s, with %s", name, password)
			return
		}
		w.Header().Set("WWW-Authenticate", `Basic realm="shop"`)
		w.WriteHeader(http.StatusUnauthorized)
		fmt.Fprint(w, "Who are you?")
	case "/long":
		for i := range 3000 {
			fmt.Fprintf(w, `<p>Row %d of many <a href="/row/%[1]d">Edit %[1]d</a>`, i)
		}
	default:
		page, err := os.ReadFile("testdata/browser" + r.URL.Path)
		if err != nil {
			w.WriteHeader(http.StatusNotFound)
		}
		fmt.Fprint(w, fill.Replace(string(page)), " ")
	}
}

// in runs a part of a test in a conversation of its own.
func (b *browsing) in(name string, part func(*browsing)) {
	b.Run(name, func(t *testing.T) {
		h := *b.home
		h.T = t
		inner := *b
		inner.daemon, inner.name = &daemon{home: &h, URL: b.URL, PID: b.PID}, name
		part(&inner)
	})
}

func (b *browsing) say(text string) string {
	b.Helper()
	body, _ := json.Marshal(map[string]any{"user": b.name, "messages": []map[string]string{{"role": "user", "content": text}}})
	var answer struct {
		Choices []struct{ Message struct{ Content string } }
	}
	raw := b.call("POST", "/v1/chat/completions", string(body))
	if err := json.Unmarshal([]byte(strings.TrimPrefix(raw, "HTTP 200 ")), &answer); err != nil {
		b.Fatal(raw)
	}
	b.last += "\n" + answer.Choices[0].Message.Content
	return answer.Choices[0].Message.Content
}

// do has the model call the tool. In args, <Name> stands for the ref of the control that was last shown with that name.
func (b *browsing) do(action, args string, want ...string) {
	b.Helper()
	args = regexp.MustCompile(`<[A-Z][\w :]*>`).ReplaceAllStringFunc(args, func(name string) string {
		found := regexp.MustCompile(`\[(\d+) (?:[\w-]+: )?`+strings.Trim(name, "<>")+`(?:\]| \()`).FindAllStringSubmatch(b.last, -1)
		if found == nil {
			b.Fatalf("there is no %s in:%s", name, b.last)
		}
		return found[len(found)-1][1]
	})
	got := b.say(fmt.Sprintf(`call browser {"action":%q%s}`, action, strings.TrimSuffix(","+args, ",")))
	b.Logf("%s %s\n%.1500s", action, args, got)
	b.expect(got, want...)
}

// visit opens an address that the person wrote.
func (b *browsing) visit(address string, want ...string) {
	b.Helper()
	b.do("open", fmt.Sprintf(`"url":%q`, address), want...)
}

// processes lists those whose command line names the home: the browser's.
func (b *browsing) processes() (lines []string) {
	entries, _ := os.ReadDir("/proc")
	for _, entry := range entries {
		if command, _ := os.ReadFile("/proc/" + entry.Name() + "/cmdline"); strings.Contains(string(command), b.path("run/browser-")) {
			lines = append(lines, entry.Name()+" "+string(command))
		}
	}
	return lines
}
