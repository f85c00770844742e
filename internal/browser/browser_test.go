package browser

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"chela/internal/llm"
	_ "chela/internal/seedtest"
	"chela/internal/tool"
)

var now = time.Unix(1_800_000_000, 0)

func TestCookieExportsReadAlike(t *testing.T) {
	want := []cookie{{Name: "sid", Value: "a=b", Domain: ".example.org", Path: "/", Expires: 1_900_000_000, Secure: true, HTTPOnly: true}}
	const common = `"name":"sid","value":"a=b","secure":true,"httpOnly":true`
	for name, text := range map[string]string{
		"curl":         "# Netscape HTTP Cookie File\n\n#HttpOnly_.example.org\tTRUE\t/\tTRUE\t1900000000\tsid\ta=b\nold.org\tFALSE\t/\tFALSE\t5\tgone\t\n",
		"pasted":       "  #HttpOnly_Example.org  true  /  true  1900000000  sid  a=b \r\n",
		"an extension": `[{` + common + `,"domain":"example.org","hostOnly":false,"expirationDate":1900000000,"sameSite":"unspecified","storeId":null}]`,
		"Playwright":   `{"cookies":[{` + common + `,"domain":".example.org","path":"/","expires":1900000000}],"origins":[]}`,
		"Selenium":     `[{` + common + `,"domain":".example.org","expiry":1900000000000}]`,
	} {
		if got, err := parseCookies(text, now); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %+v, %v", name, got, err)
		}
	}
	for text, complaint := range map[string]string{
		"":                                  "no cookie",
		"sid=1; theme=dark":                 "line 1",
		"#\na.org\tMAYBE\t/\tTRUE\t0\ta\tb": "line 2",
		"a.org\tTRUE\t/\tTRUE\t1.900.000.000\ta\tb": "line 1",
		`[{"name":"a","value":"b"}]`:                "cookie 1 needs",
		`[{"name":"a","expires":"tomorrow"}]`:       `a string for "expires"`,
		`[{"name":`:                                 "damaged",
	} {
		if _, err := parseCookies(text, now); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

func TestCookiesSurviveBothFormats(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		c := cookie{Name: rapid.StringMatching(`\w{1,8}`).Draw(t, "name"), Value: rapid.StringMatching(`([!-~]([ -~]{0,8}[!-~])?)?`).Draw(t, "value"),
			Domain: rapid.StringMatching(`\.?[a-z]{1,5}\.org`).Draw(t, "domain"), Path: "/", Secure: rapid.Bool().Draw(t, "secure")}
		asJSON, _ := json.Marshal([]cookie{c})
		for _, text := range []string{string(asJSON), fmt.Sprintf("%s\t%t\t/\t%t\t0\t%s\t%s\n", c.Domain, c.Domain[0] == '.', c.Secure, c.Name, c.Value)} {
			if got, err := parseCookies(text, now); err != nil || got[0] != c {
				t.Fatalf("%q: %+v, %v", text, got, err)
			}
			_, _ = parseCookies(text[:rapid.IntRange(0, len(text)).Draw(t, "cut")], now) // must not panic
		}
	})
}

func TestALoginReachesOneSite(t *testing.T) {
	for host, want := range map[string]string{"mail.example.co.uk": "example.co.uk", ".Example.org": "example.org", "a.github.io": "a.github.io",
		"localhost:3000": "localhost", "127.0.0.1:8080": "127.0.0.1", "[::1]:80": "::1", "": ""} {
		if got := siteOf(host); got != want {
			t.Errorf("%q: %q", host, got)
		}
	}
}

func TestChangesShowEveryNewLine(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lines := rapid.SliceOfN(rapid.StringMatching(`row [0-9a-f]{2} of the table`), 1, 40)
		before := lines.Draw(t, "before")
		at := rapid.IntRange(0, len(before)).Draw(t, "at")
		after := strings.Join(append(append(before[:at:at], "a new line"), before[rapid.IntRange(at, len(before)).Draw(t, "end"):]...), "\n")
		if got := changes(strings.Join(before, "\n"), after); !strings.Contains(got, "a new line") || len(got) > len(after)+20 {
			t.Fatal(got)
		}
	})
}

func TestPagesFitTheRoomAndLoseNothing(t *testing.T) {
	for _, row := range []string{"Row %d [1 Edit]\n", "第 %d 行的螃蟹 [1 编辑]\n"} {
		var text, seen string
		for i := range 1000 {
			text += fmt.Sprintf(row, i)
		}
		env := tool.Env{Room: 1300}
		for n := 1; !strings.Contains(seen, fmt.Sprintf("of %d.)", n-1)); n++ {
			page := paged(env, text, n)
			if seen += page + "\n"; llm.Tokens(page) > env.Room {
				t.Fatalf("page %d has %d tokens", n, llm.Tokens(page))
			}
		}
		for line := range strings.Lines(text) {
			if !strings.Contains(seen, line) {
				t.Fatalf("%q is on no page", line)
			}
		}
	}
}

func TestKeys(t *testing.T) {
	for name, want := range map[string]string{"enter": "Enter 0", "Ctrl+Shift+tab": "Tab 10", "+": "+ 0", "Shift++": "+ 8", "Space": "  0"} {
		if p, err := keyEvent(name); err != nil || fmt.Sprint(p["key"], " ", p["modifiers"]) != want {
			t.Errorf("%s: %v, %v", name, p, err)
		}
	}
	for _, name := range []string{"", "hello", "Hyper+a", "Control+v"} {
		if _, err := keyEvent(name); err == nil {
			t.Errorf("%q was taken", name)
		}
	}
}
