package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"
)

func TestBrowserTasks(t *testing.T) {
	if !offline(t) {
		return
	}
	b := newBrowsing(t)
	b.in("guard", askBeforeSending)
	b.in("choices", askBeforeSpelling)
	b.run("grant", "add", shopHost, otherHost, "service:chela-browser/scripts")
	b.in("password", giveAServerItsPassword)
	b.in("form", fillInAForm)
	b.in("widgets", useWidgets)
	b.in("tabs", useTabsAndDownloads)
	b.in("addresses", keepToTheAddressRules)
	b.in("long", func(b *browsing) {
		b.visit(shop+"/long", "Row 0 of", "!Row 2999", "(Page 1 of")
		b.do("snapshot", `"page":99`, "Row 2999", "!Row 0 of")
		b.do("snapshot", `"text":"row 1234 "`, "Edit 1234 <"+shop+"/row/1234>]", "!Row 1235")
		b.visit(shop+"/nowhere", "HTTP 404")
	})
	b.in("fetch", func(b *browsing) {
		b.expect(b.say(`call web_fetch {"url":"`+shop+`/app.html"}`), "Fresh data", "Drawn by a script")
	})
	b.in("crashed page", func(b *browsing) {
		b.visit(shop + "/form.html")
		for _, line := range b.processes() {
			if pid, _ := strconv.Atoi(strings.Fields(line)[0]); strings.Contains(line, "--type=renderer") {
				_ = syscall.Kill(pid, syscall.SIGKILL)
			}
		}
		b.eventually("the tab to close", func() bool {
			return strings.Contains(b.call("GET", b.conversation(b.name)+"/browser", ""), `"open":false`)
		})
		b.visit(shop+"/form.html", "tab 1 crashed", "Order a crab")
	})
	b.in("login", takeOverAndSignIn)
	b.in("cookies", importCookies)
}

func askBeforeSending(b *browsing) {
	b.do("snapshot", ``, "no page is open")
	b.visit(shop+"/form.html", "# Order a crab")
	b.expect(b.say("/status"), "Exposed to untrusted content: `"+shopHost)
	b.do("click", `"ref":<Gift wrap>`, "checked")
	b.do("press", `"text":"Tab"`, "!Denied")
	b.do("type", `"ref":<Name>,"text":"a secret"`, "Denied: it can send data to "+shopHost)
	b.do("press", `"text":"s"`, "Denied")
	b.do("upload", `"ref":<Photo>,"path":"a.txt"`, "Denied")
	b.do("evaluate", `"text":"1"`, "Denied: it can send data to any site")
	b.do("type", `"ref":<Name>,"text":"Ada","as the person says":"at `+shopHost+`"`, `="Ada"`)
	// The escapes keep these addresses out of the person's message, so they are the model's own.
	b.do("open", `"url":"`+shop+`/form.html\u003fsecret"`, "Denied")
	b.do("open", `"url":"`+shop+`/form.html\u0023secret"`, "Denied")
	b.do("show", `"url":"`+shop+`"`, "Denied: it opens a page in your own browser")
	b.do("open", `"url":"`+shop+`","own":true`, "not set up")
	b.say("/mode read-only")
	b.do("click", `"ref":<Send>`, "read-only mode")
	b.do("snapshot", ``, "Order a crab")
	b.say("/new")
	b.do("snapshot", ``, "no page is open")
}

func askBeforeSpelling(b *browsing) {
	b.write("cookies.txt", otherHost+"\tFALSE\t/\tFALSE\t0\tuser\tcrab\n")
	b.run("browser", "import", b.path("cookies.txt"))
	b.visit(otherSite+"/posing", "login to "+otherHost+" is in use")
	b.do("click", `"ref":<Delete>`, "Denied", "name is unclear", "!Next")
	b.visit(shop + "/hidden")
	b.do("click", `"x":20,"y":20`, "acts with your login to "+otherHost)
	b.visit(shop + "/form.html")
	b.do("scroll", `"text":"down"`, "!Denied")
	b.do("hover", `"ref":<Gift wrap>`, "Denied: it can send data to "+shopHost)
	// The model still knows what it saw when the login's pages have gone.
	b.run("browser", "forget", otherHost)
	b.visit(shop + "/form.html")
	b.do("select", `"ref":<Size>,"text":"Large"`, "Denied: it can send data to "+shopHost)
	b.say("/new")
	b.visit(shop + "/form.html")
	b.do("select", `"ref":<Size>,"text":"Large"`, `="Large"`)
}

func giveAServerItsPassword(b *browsing) {
	const asked = shopHost + " wants a user name and a password"
	b.visit(shop+"/basic", asked)
	b.do("dismiss", ``, "Who are you?")
	b.visit(shop+"/basic", asked)
	b.visit(shop+"/form.html", "Order a crab")
	b.visit(shop+"/basic", asked)
	b.do("accept", `"text":"ada:wrong"`, asked)
	for _, body := range []string{`"take"`, `"accept","text":"ada:open:sesame"`, `"release"`} {
		b.expect(b.call("POST", b.conversation(b.name)+"/browser", `{"kind":`+body+`}`), "HTTP 200")
	}
	b.do("wait", `"text":"Welcome"`, "Welcome, ada, with [secret removed]")
	b.do("reload", ``, "Denied: it acts with your login")
}

func fillInAForm(b *browsing) {
	b.write(workspace+"a.txt", "first file")
	b.write(workspace+"b.txt", "second file")
	b.write(workspace+".env", "KEY=value")
	b.must(os.Symlink(b.path("private.txt"), b.path(workspace+"link.txt")))
	b.visit(shop+"/form.html", `textbox: Name (="old")]`, `(="Small", or Large)`, "!Never shown")
	b.do("type", `"ref":<Name>,"text":""`, "Changed lines:", "required", "!Order a crab")
	b.do("click", `"ref":<Send>`, "invalid: ")
	b.do("type", `"ref":<Name>,"text":"Ada 蟹+"`, `="Ada 蟹+"`)
	b.do("type", `"ref":<Note>,"text":"two\nlines"`, `="two\nlines"`)
	b.do("select", `"ref":<Size>,"text":"Huge"`, "it has Small|Large")
	b.do("select", `"ref":<Size>,"text":"large"`, `="Large"`)
	b.do("type", `"ref":<Day>,"text":"tomorrow"`, "does not take that")
	b.do("type", `"ref":<Day>,"text":"2030-01-02"`, `="2030-01-02"`)
	b.do("click", `"ref":<Gift wrap>`, "checked")
	b.do("click", `"ref":<Later>`, "is disabled")
	b.do("upload", `"ref":<Photo>,"path":".env"`, "holds keys")
	b.do("upload", `"ref":<Photo>,"path":"link.txt"`, "outside the workspace")
	b.do("upload", `"ref":<Photo>,"path":"../SOUL.md"`, "outside the workspace")
	b.do("upload", `"ref":<Photo>,"paths":["a.txt"]`, `="a.txt"`)
	b.do("upload", `"ref":<Attach>,"paths":["b.txt"]`, `="b.txt"`, "!asks for a file")
	b.do("screenshot", ``)
	b.expect(string(b.lastRequest().Raw), "1280 by 800", "data:image/jpeg;base64,")
	b.do("click", `"ref":<Send>`, "day:[2030-01-02] gift:[on] name:[Ada 蟹+] note:[two lines] size:[l]", "photo: a.txt holds first file", "extra: b.txt holds second file")
	b.do("click", `"ref":<Send>`, "is not on the current page")
	b.do("back", ``, "# Order a crab")
	b.do("back", ``, "goes no further")
}

func useWidgets(b *browsing) {
	b.visit(shop+"/widgets.html", "Crab | Legs\nHermit | 10", "(frame "+otherHost+")", "!Hidden link")
	b.do("hover", `"ref":<More>`, "Hidden link")
	b.do("double_click", `"ref":<A card>`, "Card opened")
	b.do("click", `"ref":<Warn>`, "alert: Mind the claws")
	b.do("click", `"ref":<Remove>`, "A confirm dialog asks: Really?")
	b.do("click", `"ref":<Load>`, "a dialog is open")
	b.do("dismiss", ``, "Confirmed: false")
	b.do("click", `"ref":<Rename>`, "Who?")
	b.do("accept", `"text":"Ada"`, "Named: Ada")
	b.do("click", `"ref":<Load>`)
	b.do("wait", `"text":"Fresh data"`, "!did not appear")
	b.do("console", ``, "log: got Fresh data")
	b.do("network", `"text":"slow"`, "200 GET "+shop+"/slow", "!widgets")
	b.do("click", `"ref":<Delay>`)
	b.do("wait", `"text":"in good time"`, "!did not appear")
	b.do("wait", `"text":"never","seconds":0.1`, "did not appear")
	b.do("click", `"ref":<Under>`, `is covered by <span> "A banner"`)
	b.do("press", `"text":"escape"`, "Escaped")
	b.do("type", `"ref":<Editor: draft>,"text":"final"`, "Editor: final]")
	b.do("click", `"ref":<Shadow slotted>`, "Shadow done")
	b.do("click", `"ref":<Near>`, "Near done")
	b.do("scroll", `"text":"down"`)
	b.do("wait", `"text":"Scrolled"`, "!did not appear")
	b.do("type", `"ref":<Coupon>,"text":"CRAB"`, `="CRAB"`)
	b.do("click", `"ref":<Far>`, "Far done CRAB")
	b.do("evaluate", `"text":"() => ({title: document.title, ours: typeof chela})"`, `{"title":"Widgets","ours":"undefined"}`)
	b.do("evaluate", `"text":"await Promise.resolve(6 * 7)"`, "Result: 42")
	b.do("evaluate", `"text":"nothing.here"`, "ReferenceError")
}

func useTabsAndDownloads(b *browsing) {
	b.visit(shop + "/widgets.html")
	b.do("click", `"ref":<Form in a tab>`, "opened tab 2", "# Order a crab")
	b.do("click", `"ref":<Report>`, "is not on the current page")
	b.do("tabs", `"tab":1`, "Also open: Tab 2: Order", "Tab 1: Widgets")
	b.do("download", `"ref":<Report>,"path":"../out.bin"`, "outside the workspace")
	b.do("download", `"ref":<Report>,"path":"AGENTS.md"`, "Denied")
	b.do("download", `"ref":<Report>,"path":"files/one.bin"`, `Saved "crabs.bin" as files/one.bin, 7 bytes`, "!offers")
	b.do("click", `"ref":<Report in a tab>`)
	b.do("download", `"path":"two.bin"`, "Saved")
	if one, two := b.read(workspace+"files/one.bin"), b.read(workspace+"two.bin"); one != "\x00\xffcrabs" || two != one {
		b.Fatalf("%q %q", one, two)
	}
	b.expect(b.say("/undo"), "two.bin")
	b.do("close", `"tab":1`, "Tab 1 has closed", "Order a crab")
	b.do("download", `"path":"page.html"`, "Saved")
	b.expect(b.read(workspace+"page.html"), "<h1>Order a crab")
}

func keepToTheAddressRules(b *browsing) {
	b.visit("file://"+b.path("private.txt"), "must be an http or https address")
	b.visit(b.trap.URL, "Denied: it connects to "+b.trap.host)
	b.visit(shop+"/away", "did not load", b.trap.host+" is a private address")
	b.visit(shop+"/reach.html", "!A private file", "!The router")
	b.do("wait", `"text":"All tried"`, "!did not appear")
	b.do("click", `"ref":<File>`, "!A private file")
	b.visit(shop + "/reach.html")
	b.do("click", `"ref":<Settings>`, "!Executable Path")
	b.visit(shop + "/reach.html")
	b.do("click", `"ref":<Popup>`, "!The router")
	b.must(b.udp.SetReadDeadline(time.Now().Add(10 * time.Millisecond)))
	if n, _, _ := b.udp.ReadFrom(make([]byte, 100)); n > 0 || b.trap.asked.String() != "" {
		b.Fatalf("%d bytes of UDP got through, and: %s", n, b.trap.asked.String())
	}
	b.run("grant", "add", b.trap.host)
	b.visit(b.trap.URL, "The router")
}

func takeOverAndSignIn(b *browsing) {
	view := b.conversation(b.name) + "/browser"
	gesture := func(body string) { b.Helper(); b.expect(b.call("POST", view, body), "HTTP 200") }
	b.expect(b.call("GET", view, ""), `"open":false`)
	b.visit(shop + "/login.html")
	b.do("handover", ``, b.URL+"/#/browser/"+strings.Split(view, "/")[3])
	b.expect(b.call("POST", view, `{"kind":"text","text":"early"}`), "HTTP 409", "take over first")
	gesture(`{"kind":"take"}`)
	b.do("snapshot", ``, "a person has taken over")
	b.eventually("a picture", func() bool { return strings.Contains(b.call("GET", view+"?picture=true", ""), `"picture":"/9j/`) })
	for _, body := range []string{`"click","x":20,"y":20`, `"text","text":"open "`, `"text","text":"sesame?"`, `"key","text":"Backspace"`, `"text","text":"!"`, `"key","text":"Enter"`} {
		gesture(`{"kind":` + body + `}`)
	}
	b.eventually("the login", func() bool { return strings.Contains(b.call("GET", view, ""), "/enter") })
	gesture(`{"kind":"save"}`)
	gesture(`{"kind":"release"}`)
	b.do("wait", `"text":"You typed"`, "You typed [secret removed]")
	b.do("console", ``)
	b.do("network", ``)
	b.expect(b.call("GET", b.conversation(b.name)+"/events", "")+b.last, "!sesame")
	b.do("click", `"ref":<Account>`, "Denied: it acts with your login to "+shopHost, "click Account on")

	b.name = "later"
	b.visit(shop+"/account", "Cookies: (user=crab) Token: kept-token")
	b.run("grant", "add", "service:saved-login/"+shopHost)
	b.do("click", `"ref":<Renew>`, "!Denied")
	b.name = "later still"
	b.visit(shop+"/account", "user=renewed")
	b.expect(b.run("browser"), shopHost, "owner")
	b.run("browser", "forget", shop+"/account")
	b.do("snapshot", ``, "no page is open")
	b.visit(shop+"/account", "Cookies: () Token: undefined")
}

func importCookies(b *browsing) {
	file := b.path("cookies.txt")
	b.write(file, "\ufeff# Netscape HTTP Cookie File\r\n#HttpOnly_"+otherHost+"\tFALSE\t/\tFALSE\t0\tuser\timported\r\n.example.org\tTRUE\t/\tTRUE\t0\ta\tb\r\n")
	b.expect(b.fail("browser", "import", file, "--person", "room:telegram:1"), "never to a group or a guest")
	b.expect(b.run("browser", "import", file, "--site", otherHost), otherHost, "!example.org")
	b.expect(b.read("chela.db")+b.read("chela.db-wal"), `!"imported"`)
	// Another site's page neither brings the login in, nor has the model do so unasked.
	b.visit(shop + "/links")
	b.do("click", `"ref":<Account>`, "Cookies: ()")
	b.visit(otherSite+"/account", "Denied: it acts with your login")
	b.say("/new")
	b.visit(otherSite+"/account", "user=imported")
	b.expect(b.fail("browser", "forget", "example.org"), "not found")
}

func TestBrowserComesAndGoes(t *testing.T) {
	if !offline(t) {
		return
	}
	b := newBrowsing(t)
	b.name = "life"
	gone := func() bool {
		left, _ := filepath.Glob(b.path("run/browser-*"))
		return len(b.processes())+len(left) == 0
	}
	b.visit(shop+"/form.html", "Order a crab")
	// The browser itself is the daemon's child.
	all := b.processes()
	i := slices.IndexFunc(all, func(line string) bool {
		return strings.Contains(b.read("/proc/"+strings.Fields(line)[0]+"/status"), fmt.Sprintf("\nPPid:\t%d\n", b.PID))
	})
	pid, _ := strconv.Atoi(strings.Fields(all[i])[0])
	b.expect(b.read(fmt.Sprintf("/proc/%d/environ", pid)), "!"+token)
	b.must(syscall.Kill(pid, syscall.SIGKILL))
	b.eventually("the crashed browser's processes to go", gone)
	b.do("snapshot", ``, "the browser has crashed")
	b.visit(shop+"/form.html", "Order a crab")

	b.end(syscall.SIGKILL)
	b.eventually("the browser to end with the daemon", func() bool { return len(b.processes()) == 0 })
	b.configure("[browser]\nidle = \"1s\"\n")
	b.daemon = b.serve()
	b.visit(shop + "/form.html")
	b.eventually("the idle browser to go, with the files of the last", gone)

	b.configure("[browser]\nprogram = \"no-such-browser\"\n")
	b.visit(shop, "the settings name no-such-browser")
	b.expect(b.say(`call web_fetch {"url":"`+shop+`/app.html"}`), "Its scripts could not be run")
	b.configure("[browser]\ndisabled = true\n")
	b.visit(shop, "no tool")
}

func TestBrowserOfTheOwner(t *testing.T) {
	if !offline(t) {
		return
	}
	b := newBrowsing(t)
	b.name = "own"
	own := exec.Command(b.chromium, "--headless", "--no-sandbox", "--remote-debugging-port=9222", "--user-data-dir="+b.user+"/own", shop+"/enter?password=open+sesame!")
	own.Env, own.SysProcAttr = b.env, &syscall.SysProcAttr{Setpgid: true}
	b.must(own.Start())
	b.Cleanup(func() { _ = syscall.Kill(-own.Process.Pid, syscall.SIGKILL); _ = own.Wait() })
	b.configure("[browser]\nattach = \"http://127.0.0.1:9222\"\n")
	open := `"url":"` + shop + `/account","own":true`
	b.do("open", open, "Denied: it works in your own browser")
	b.run("grant", "add", "service:chela-browser/own", "service:saved-login/"+shopHost)
	b.eventually("the owner's login", func() bool {
		b.say("/new")
		b.do("open", open)
		return strings.Contains(b.last, "user=crab")
	})
	b.do("tabs", ``, "!Also open")
	b.visit(shop+"/away", "is a private address")
	b.do("close", ``, "No page is open")
	if b.expect(b.trap.asked.String(), "!GET"); own.Process.Signal(syscall.Signal(0)) != nil || len(b.processes()) > 0 {
		t.Fatal("the owner's browser should run on, and no other")
	}
}
