//go:build peer

package e2e

import (
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// TestBrowserBesidePlaywright prints the figures of docs/browser.md. CHELA_TEST_PAGES lists HTML files, as PATH lists folders.
func TestBrowserBesidePlaywright(t *testing.T) {
	if !offline(t) {
		return
	}
	b := newBrowsing(t)
	b.name = "peer"
	b.run("grant", "add", shopHost, shopHost+":8080")
	files, err := net.Listen("tcp", shopHost+":8080")
	b.must(err)
	go func() { _ = http.Serve(files, http.FileServer(http.Dir("/"))) }()
	program := exec.Command("playwright-mcp", "--headless", "--no-sandbox", "--isolated", "--viewport-size=1280x800", "--executable-path", b.chromium)
	program.Dir, program.Env = b.user, b.env
	session, err := mcp.NewClient(&mcp.Implementation{Name: "test"}, nil).Connect(t.Context(), &mcp.CommandTransport{Command: program}, nil)
	b.must(err)
	defer session.Close()
	peer := func(name string, args map[string]any) string {
		result, err := session.CallTool(t.Context(), &mcp.CallToolParams{Name: "browser_" + name, Arguments: args})
		b.must(err)
		text := result.Content[0].(*mcp.TextContent).Text
		if result.IsError {
			t.Fatal(text)
		}
		return text
	}
	ours := func(action, args string) string {
		return strings.TrimPrefix(b.say(fmt.Sprintf(`call browser {"action":%q%s}`, action, args)), "Results: ")
	}

	letters := func(text string) string { return regexp.MustCompile(`[^\pL\pN]+`).ReplaceAllString(text, "") }
	for _, path := range filepath.SplitList(os.Getenv("CHELA_TEST_PAGES")) {
		b.say("/new")
		peer("navigate", map[string]any{"url": shop + ":8080" + path})
		ours("open", fmt.Sprintf(`,"url":%q`, shop+":8080"+path))
		theirs, mine := peer("snapshot", map[string]any{}), ours("snapshot", "")
		for n := 2; strings.HasSuffix(mine, "to find something.)"); n++ {
			mine += ours("snapshot", fmt.Sprintf(`,"page":%d`, n))
		}
		controls := regexp.MustCompile(`- '?(?:link|button|textbox|searchbox|checkbox|radio|combobox|tab|menuitem|slider|switch)(?: "(.*?)")?(?: \[[\w=]+\])* \[ref=`).FindAllStringSubmatch(theirs, -1)
		refs, all := len(regexp.MustCompile(`\[\d+ `).FindAllString(mine, -1)), letters(mine)
		unnamed := slices.DeleteFunc(slices.Clone(controls), func(c []string) bool { return strings.Contains(all, letters(c[1])) })
		fmt.Printf("%s: %d bytes beside %d (%d%%); %d refs beside %d controls, of whose names %d are missing %.60q\n",
			path, len(mine), len(theirs), 100*len(mine)/len(theirs), refs, len(controls), len(unnamed), unnamed[:min(len(unnamed), 4)])
		if refs < len(controls) || len(unnamed) > 0 {
			t.Error("the snapshot lacks controls")
		}
	}

	times := map[string][]time.Duration{}
	timed := func(name string, f func() string) string {
		start := time.Now()
		defer func() { times[name] = append(times[name], time.Since(start).Round(time.Millisecond)) }()
		return f()
	}
	b.say("/new")
	for range 7 {
		ours("open", `,"url":"`+shop+`/login.html"`)
		peer("navigate", map[string]any{"url": shop + "/login.html"})
		mine := timed("open", func() string { return ours("open", `,"url":"`+shop+`/form.html"`) })
		timed("peer open", func() string { return peer("navigate", map[string]any{"url": shop + "/form.html"}) })
		timed("turn", func() string { return ours("console", "") }) // which asks nothing of the browser
		timed("snapshot", func() string { return ours("snapshot", "") })
		theirs := timed("peer snapshot", func() string { return peer("snapshot", map[string]any{}) })
		for _, s := range [][4]string{{"type", "type", "Name", "Ada Lovelace"}, {"select", "select_option", "Size", "Large"}, {"hover", "hover", "Attach"}, {"click", "click", "Send"}} {
			ref := regexp.MustCompile(`\[(\d+) \w+: ` + s[2]).FindStringSubmatch(mine)[1]
			b.expect(timed(s[0], func() string { return ours(s[0], fmt.Sprintf(`,"ref":%s,"text":%q`, ref, s[3])) }), "!Error")
			args := map[string]any{"target": regexp.MustCompile(`"` + s[2] + `".*?\[ref=(\w+)`).FindStringSubmatch(theirs)[1], "text": s[3], "values": []string{s[3]}}
			timed("peer "+s[0], func() string { return peer(s[1], args) })
		}
	}
	fmt.Println("a turn alone", slices.Sorted(slices.Values(times["turn"]))[3])
	for _, name := range strings.Fields("open snapshot type select hover click") {
		fmt.Println(name, slices.Sorted(slices.Values(times[name]))[3], "beside", slices.Sorted(slices.Values(times["peer "+name]))[3])
	}
}
