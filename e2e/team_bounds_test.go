package e2e

import (
	"fmt"
	"strings"
	"testing"

	"chela/internal/llm/llmtest"
	"chela/internal/people"
)

const askingShell = `call shell {"command":"echo ran-$((1+1))","access":["elsewhere.example"]}`

func TestWhatEachRoleIsKeptFrom(t *testing.T) {
	h := newHome(t, obedient)
	h.needSandbox()
	h.write("agents/books/SOUL.md", "You keep the books.")
	d := h.serve()
	owner, guest, member, admin := d.welcome(people.Owner), d.welcome(people.Guest), d.welcome(people.Member), d.welcome(people.Admin)
	check := func(what, got string, parts ...string) {
		t.Helper()
		for _, part := range parts {
			if text, absent := strings.CutPrefix(part, "!"); strings.Contains(got, text) == absent {
				t.Errorf("%s: %q does not hold of:\n%.1000s", what, part, got)
			}
		}
	}
	chat := func(v *visitor) string { return v.made("/api/conversations", `{}`) }
	events := func(v *visitor, id string) string { return v.do("GET", "/api/conversations/"+id+"/events", "") }

	check("an admin keeps the invitation to a person with someone's account",
		admin.do("POST", "/api/people", `{"name":"New","role":"guest","accounts":["email:new@example.org"]}`), "HTTP 403")

	admin.made("/api/people", `{"name":"New","role":"guest"}`)

	private := member.made("/api/conversations", `{"name":"canary"}`)
	member.send(private, "canary\n"+askingShell, true)
	code := member.waits(private)
	check("a conversation's title", admin.do("GET", "/api/approvals", ""), code, "!canary")
	check("one's own title", member.do("GET", "/api/approvals", ""), "canary")

	// The turn that waits was stored with the rights of a member.
	h.expect(admin.do("PATCH", "/api/people/"+member.ID, `{"role":"guest"}`), "HTTP 200")
	check("the answer to an approval", admin.do("POST", "/api/approvals/"+code, `{"allow":true}`), "HTTP 200", "!canary")
	h.eventually("the turn's end", func() bool { return strings.Contains(events(owner, private), `"kind":"end"`) })
	check("a role that was lowered", events(owner, private), "role has changed", "!ran-2")
	h.expect(admin.do("PATCH", "/api/people/"+member.ID, `{"role":"member"}`), "HTTP 200")

	check("the agents' names", admin.do("POST", "/api/tasks", `{"title":"a","assignee":"nobody"}`), "main", "!books")
	check("an agent's name", member.do("POST", "/api/tasks", `{"title":"a","assignee":"books"}`), "HTTP 400")

	h.expect(d.call("POST", "/api/tokens", `{"name":"program","scopes":["agents:write"]}`), "HTTP 200")
	everyone := decoded[[]people.Entry](d, d.call("GET", "/api/people", ""))
	check("a token's rights", admin.do("PATCH", "/api/people/"+everyone[len(everyone)-1].ID, `{"role":"member"}`), "HTTP 403")

	job := decoded[struct{ Job struct{ ID string } }](d, d.call("POST", "/api/jobs", `{"when":"in 3 days","ask":"canary"}`)).Job.ID
	h.expect(d.call("POST", "/api/jobs/"+job+"/run", ""), "HTTP 200")
	h.eventually("the job's spending", func() bool { return strings.Contains(d.call("GET", "/api/usage?by=job", ""), job) })
	check("a job's first word", admin.do("GET", "/api/usage?by=job", ""), "HTTP 200", "!canary")

	h.expect(member.do("PUT", "/api/secrets/WORD", `{"value":"marmalade"}`), "HTTP 200")
	member.do("POST", "/api/facts", `{"text":"My word is marmalade"}`)
	member.do("PUT", "/api/wiki/page?name=Word", `{"text":"My word is marmalade"}`)
	member.do("POST", "/api/wiki/write", `{"name":"Other","text":"My word is marmalade"}`)
	member.do("POST", "/api/wiki/upload", `{"name":"a.txt","data":"TXkgd29yZCBpcyBtYXJtYWxhZGU="}`)
	check("a member's secret in their memory", member.do("GET", "/api/memory?kinds=fact,page,source", ""), `"page"`, `"source"`, `"fact"`, "!marmalade")

	last := ""
	for i := range 100 {
		last = member.do("PUT", fmt.Sprint("/api/secrets/MORE", i), `{"value":"one-more-value"}`)
	}
	check("secrets without end", last, "HTTP 400")
	check("a secret that is replaced", member.do("PUT", "/api/secrets/WORD", `{"value":"other-jam"}`), "HTTP 200")
	for range 60 {
		guest, _ = d.signIn(`{"code":"` + decoded[people.Invitation](d, guest.do("POST", "/api/devices", "")).Code + `"}`)
	}
	if all := decoded[[]struct{}](d, guest.do("GET", "/api/devices", "")); len(all) != 50 {
		t.Errorf("a guest has %d browsers", len(all))
	}
	check("a guest's recording", guest.do("POST", "/api/conversations/"+chat(guest)+"/messages", `{"files":[{"name":"a.ogg","data":"aGVsbG8="}]}`), "HTTP 403")

	h.configure("[agents.books]\npeople = [\"member\"]\n")
	books := member.made("/api/conversations", `{"agent":"books"}`)
	h.configure("")
	check("an agent whose list of people was deleted", member.send(books, "still?", false), "HTTP 403")

	// A file where its folder belongs makes each use of the workspace fail.
	newcomer := d.welcome(people.Member)
	h.write("agents/main/spaces/"+newcomer.ID, "")
	broken := chat(newcomer)
	newcomer.send(broken, "hello", false)
	h.eventually("the failure", func() bool { return strings.Contains(events(owner, broken), `"kind":"end"`) })
	check("why a turn failed", events(owner, broken), "spaces")
	check("why their turn failed", events(newcomer, broken), "I could not answer", "!spaces")
	check("why a request failed", newcomer.do("GET", "/api/conversations/"+broken+"/file?path=a", "")+
		newcomer.do("POST", "/api/conversations/"+broken+"/messages", `{"files":[{"name":"a.txt","data":"aGVsbG8="}]}`), "HTTP 500", "!spaces")
	check("why a command failed", newcomer.say(broken, "/wiki ingest a"), "spaces", "!"+h.dir)

	h.write("chela.toml", strings.Replace(h.read("chela.toml"), llmtest.Key, "a-wrong-key", 1))
	h.eventually("the wrong key", func() bool { return !strings.Contains(member.say(chat(member), "hello"), "You said") })
	check("why a command's model failed", member.say(chat(member), "/wiki ask my word"), "My owner can see why")
}
