package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/oauth2-proxy/mockoidc"

	"chela/internal/people"
)

func TestSigningInByPassword(t *testing.T) {
	h := newHome(t, obedient)
	d := h.serve()
	words := strings.Fields(h.run("people", "add", "First", "Member"))
	first, _ := d.signIn(`{"code":" ` + strings.ToLower(words[len(words)-1]) + `"}`)
	_, again := d.signIn(`{"code":"` + words[len(words)-1] + `"}`)
	h.expect(first.Name+again, "First Member", "HTTP 401")
	set := func(v *visitor, login, password, current string) string {
		return v.do("PUT", "/api/people/"+v.ID+"/password", fmt.Sprintf(`{"login":%q,"password":%q,"current":%q}`, login, password, current))
	}
	try := func(login, password string) (*visitor, string) {
		return d.signIn(fmt.Sprintf(`{"login":%q,"password":%q}`, login, password))
	}
	h.expect(set(first, "first", "short", ""), "HTTP 400", "12 to")
	h.expect(set(first, "First", "a caf\u00e9 with a view", ""), "HTTP 200")
	h.expect(set(d.welcome(people.Member), "FIRST", "some other password", ""), "someone else's")
	second, _ := try(" FIRST ", "a cafe\u0301 with a view")
	h.expect(second.ID+set(second, "first", "a stolen browser's choice", "a guess"), first.ID, "HTTP 403")
	h.expect(set(second, "first", "a better password", "a café with a view")+first.do("GET", "/api/me", ""), "HTTP 200", "HTTP 401")
	h.expect(second.do("GET", "/api/me", ""), `"login":"first"`)

	for i := range 11 { // a login that exists is refused just as one that does not
		_, known := try("first", "a wrong password")
		_, unknown := try("nobody", "a wrong password")
		if want := map[bool]string{true: "HTTP 401", false: "HTTP 429"}[i < 10]; !strings.HasPrefix(known, want) || !strings.HasPrefix(unknown, want) || i < 10 && known != unknown {
			t.Fatalf("try %d: %s, %s", i, known, unknown)
		}
	}
	if _, stderr, code := h.try("set by the owner\r\n", "people", "password", first.ID, "first"); code != 0 {
		t.Fatal(stderr)
	}
	third, _ := try("first", "set by the owner")
	h.expect(third.ID+second.do("GET", "/api/me", ""), first.ID, "HTTP 401")
	h.expect(h.run("audit", "--kind", "action")+d.log.String()+d.call("GET", "/api/people", ""), "has a new password", "!set by the owner", "!argon2")
}

func TestSigningInThroughAProvider(t *testing.T) {
	h := newHome(t, obedient)
	provider, err := mockoidc.Run()
	h.must(err)
	t.Cleanup(func() { _ = provider.Shutdown() })
	settings := fmt.Sprintf("[sign_in]\nname = \"Work\"\nissuer_url = %q\nclient_id = %q\nclient_secret = %q\n", provider.Issuer(), provider.ClientID, provider.ClientSecret)
	h.configure(settings)
	d := h.serve()
	// visit returns whom a user of the provider becomes, or else why not. A browser without cookies is not the one that began.
	visit := func(subject, email string, verified, cookies bool) string {
		provider.QueueUser(&mockoidc.MockUser{Subject: subject, Email: email, EmailVerified: verified})
		code := ""
		browser := &http.Client{CheckRedirect: func(r *http.Request, _ []*http.Request) error {
			code = strings.TrimPrefix(r.URL.Fragment, "/sign-in/")
			return nil
		}}
		if cookies {
			browser.Jar, _ = cookiejar.New(nil)
		}
		resp, err := browser.Get(d.URL + "/api/sign-in/oidc") //nolint:noctx // the daemon ends with the test
		h.must(err)
		resp.Body.Close()
		if v, _ := d.signIn(`{"code":"` + code + `"}`); v.ID != "" {
			return v.Name + " " + string(v.Role)
		}
		return code
	}
	h.expect(d.call("GET", "/api/sign-in", "", "Authorization", ""), `"provider":"Work"`)
	h.run("people", "add", "Known", "--role", "admin", "--account", "Email:Known@Example.org")
	h.expect(visit("1", "new@example.org", true, true), "unknown")
	h.expect(visit("2", "known@example.org", false, true), "unknown")
	h.expect(visit("3", "known@example.org", true, false), "failed")
	h.expect(visit("3", "KNOWN@example.org", true, true), "Known admin")
	h.expect(visit("3", "renamed@example.org", true, true), "Known admin")
	h.expect(visit("4", "known@example.org", true, true), "unknown")

	h.configure(settings + "role = \"member\"\ndomains = [\"example.org\"]\n")
	h.expect(visit("1", "new@example.org", true, true), "new@example.org member")
	h.expect(visit("5", "new@example.org.example.net", true, true), "unknown")
	h.configure(strings.Replace(settings, provider.ClientSecret, "a-wrong-secret-1", 1))
	h.expect(visit("1", "new@example.org", true, true), "failed")
	h.expect(d.log.String(), "no verified address", "!a-wrong-secret-1")
}

func TestPeopleFromTheWiki(t *testing.T) {
	h := newHome(t, obedient)
	bot := h.telegram(1)
	h.serve()
	h.expect(h.fail("people", "sync"), "wiki/people")
	h.write("wiki/people/First.md", "\uFEFF---\r\nRole: Member\r\nTelegram ID: 2002\r\nE-mail: [First@Example.org]\r\nteam: sales\r\n---\r\nSells.\r\n")
	h.write("wiki/people/Second.MD", "---\ntelegram: \"@second\"\n---\n")
	h.write("wiki/people/About.md", "One page for each person.")
	h.expect(h.fail("people", "sync", "--yes"), "Second", "is a handle")
	h.write("wiki/people/Second.MD", "---\ntelegram: 2002\n---\n")
	h.expect(h.fail("people", "sync", "--yes"), "both have telegram:2002")
	h.write("wiki/people/Second.MD", "---\ntelegram: 3003\n---\n")
	h.expect(h.run("people", "sync"), "Add First as member", "Add Second as guest", "Link email:first@example.org to First", "Nothing was changed")
	h.expect(h.run("people"), "!First")
	h.run("people", "sync", "--yes")
	bot.Write(2002, "/status")
	h.expect(reply(bot, 2002, "Your role"), "member")
	h.expect(h.run("people", "sync"), "Everyone is as")

	// A page that is renamed is the same person, and keeps the accounts that they linked themselves.
	id := strings.Fields(strings.Split(h.run("people"), "\n")[2] + " ")[0]
	if !strings.Contains(strings.Split(h.run("people"), "\n")[2], "First") {
		id = strings.Fields(strings.Split(h.run("people"), "\n")[3])[0]
	}
	h.run("people", "link", id, "matrix:@first:example.org")
	h.write("wiki/people/First.md", "")
	h.write("wiki/people/Second.MD", "")
	h.write("wiki/people/Renamed.md", "---\nemail: first@example.org\ntelegram: 3003\n---\n")
	h.expect(h.run("people", "sync", "--yes"), "Remove Second", "Unlink telegram:2002", "Change First (member) to Renamed (member)", "!Add")
	h.expect(h.run("people"), id, "matrix:@first:example.org", "telegram:3003", "!2002", "!Second")
}

func TestPeopleFromNotion(t *testing.T) {
	const rows, database = 130, "0123456789abcdef0123456789abcdef"
	h := newHome(t, obedient)
	var limited atomic.Bool
	notion := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		refuse := func(status int, message string) {
			w.WriteHeader(status)
			fmt.Fprintf(w, `{"object":"error","status":%d,"message":%q}`, status, message)
		}
		var query struct {
			Size   int     `json:"page_size"`
			Cursor *string `json:"start_cursor"`
		}
		_ = json.NewDecoder(r.Body).Decode(&query)
		switch route := r.Method + " " + r.URL.Path; {
		case r.Header.Get("Authorization") != "Bearer ntn_1234567890":
			refuse(401, "API token is invalid.")
		case r.Header.Get("Notion-Version") != "2025-09-03", query.Size > 100, query.Cursor != nil && *query.Cursor == "":
			refuse(400, "The request failed validation.")
		case route == "GET /v1/databases/"+database:
			fmt.Fprint(w, `{"object":"database","data_sources":[{"id":"source","name":"People"}]}`)
		case route != "POST /v1/data_sources/source/query":
			refuse(404, "Could not find database.")
		case !limited.Swap(true):
			w.Header().Set("Retry-After", "0")
			refuse(429, "You have been rate limited.")
		default:
			first, results := 0, []string{`{"id":"empty","properties":{"Name":{"type":"title","title":[]},"Role":{"type":"select","select":null},"Telegram":{"type":"number","number":null}}}`}
			if query.Cursor != nil {
				first, _ = strconv.Atoi(*query.Cursor)
			}
			last := min(first+query.Size-1, rows)
			for i := first; i < last; i++ {
				results = append(results, fmt.Sprintf(`{"id":"row-%d","properties":{"Who":{"type":"title","title":[{"plain_text":"Person "},{"plain_text":"%[1]d"}]},
					"Role":{"type":"select","select":{"name":"Member"}},"Telegram":{"type":"number","number":%d},"WhatsApp":{"type":"phone_number","phone_number":"+1 555 01%[1]d"}}}`, i, 7000000000+i))
			}
			fmt.Fprintf(w, `{"object":"list","results":[%s],"has_more":%t,"next_cursor":"%d"}`, strings.Join(results, ","), last < rows, last)
		}
	}))
	defer notion.Close()
	settings := fmt.Sprintf("[directory]\nnotion_url = %q\nnotion_database = \"https://www.notion.so/team/People-%s?v=fedcba9876543210fedcba9876543210\"\n", notion.URL, database)
	h.configure(settings + "notion_token = \"ntn_1234567890\"\n")
	h.expect(h.run("people", "sync", "--yes"), "Add Person 129 as member", "Link telegram:7000000129 to", "Link whatsapp:155501129 to", "Done")
	h.configure(settings + "notion_token = \"ntn_0987654321\"\n")
	h.expect(h.fail("people", "sync", "--yes"), "API token is invalid")
	if n := strings.Count(h.run("people"), "member"); n != rows {
		t.Errorf("%d members", n)
	}
}
