package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/llm"
	"chela/internal/people"
	"chela/internal/server"
)

// visitor is a person with a browser.
type visitor struct {
	*daemon
	people.Person
	headers []string
}

func decoded[T any](d *daemon, answer string) (out T) {
	d.Helper()
	body, ok := strings.CutPrefix(answer, "HTTP 200 ")
	if !ok || json.Unmarshal([]byte(body), &out) != nil {
		d.Fatalf("%.500s", answer)
	}
	return out
}

// signIn returns a browser, and the status and body of its sign-in.
func (d *daemon) signIn(body string) (*visitor, string) {
	d.Helper()
	resp, err := http.Post(d.URL+"/api/sign-in", "application/json", strings.NewReader(body)) //nolint:noctx // the daemon ends with the test
	d.must(err)
	defer resp.Body.Close()
	text, _ := io.ReadAll(resp.Body)
	v, answer := &visitor{daemon: d, headers: []string{"Authorization", ""}}, fmt.Sprintf("HTTP %d %s", resp.StatusCode, text)
	for _, cookie := range resp.Cookies() {
		v.headers = append(v.headers, "Cookie", cookie.Name+"="+cookie.Value, "Chela-Key", decoded[struct{ Key string }](d, answer).Key)
		v.Person = decoded[server.Me](d, v.do("GET", "/api/me", "")).Person
	}
	return v, answer
}

func (d *daemon) welcome(role people.Role) *visitor {
	d.Helper()
	if role == people.Owner {
		return &visitor{daemon: d, Person: people.TheOwner()}
	}
	invited := decoded[server.Invited](d, d.call("POST", "/api/people", fmt.Sprintf(`{"name":"A %s","role":%[1]q}`, role)))
	v, _ := d.signIn(`{"code":"` + invited.Code + `"}`)
	return v
}

func (v *visitor) do(method, path, body string) string {
	v.Helper()
	return v.call(method, path, body, v.headers...)
}

func (v *visitor) made(path, body string) string {
	v.Helper()
	return decoded[struct{ ID string }](v.daemon, v.do("POST", path, body)).ID
}

func (v *visitor) send(id, text string, attended bool) string {
	return v.do("POST", "/api/conversations/"+id+"/messages", fmt.Sprintf(`{"text":%q,"attended":%t}`, text, attended))
}

// say returns the answer to a message.
func (v *visitor) say(id, text string) (answer string) {
	v.Helper()
	seq := decoded[server.Receipt](v.daemon, v.send(id, text, false)).Seq
	v.eventually("the answer to "+text, func() bool {
		events := decoded[[]conversation.Event](v.daemon, v.do("GET", fmt.Sprint("/api/conversations/", id, "/events?after=", seq-1), ""))
		i := slices.IndexFunc(events, func(e conversation.Event) bool { return e.Answers(seq) })
		if i >= 0 {
			answer = cmp.Or(events[i].End, &conversation.End{}).Text + cmp.Or(events[i].Notice, &conversation.Notice{}).Text
		}
		return i >= 0
	})
	return answer
}

func (v *visitor) waits(id string) (code string) {
	v.eventually("a request for approval", func() bool {
		for _, p := range decoded[[]conversation.Pending](v.daemon, v.do("GET", "/api/approvals", "")) {
			if p.Conversation.ID == id {
				code = p.Code
			}
		}
		return code != ""
	})
	return code
}

// belongings names one of each thing that a person has, by the start of its routes.
type belongings map[string]string

// furnish gives a person one of everything, each with the word in it. A guest can have less.
func (v *visitor) furnish(word string) belongings {
	v.Helper()
	b := belongings{"people": v.ID, "conversations": v.made("/api/conversations", `{}`)}
	v.expect(v.say(b["conversations"], `call write_file {"path":"note.txt","content":"`+word+`"}`), "Results:")
	b["unread"] = b["conversations"]
	if v.ID != people.OwnerID {
		b["devices"] = decoded[[]struct{ ID string }](v.daemon, v.do("GET", "/api/devices", ""))[0].ID
	}
	if v.Role == people.Guest {
		return b
	}
	b["facts"] = decoded[struct{ Entry struct{ ID string } }](v.daemon, v.do("POST", "/api/facts", `{"text":"The note of the day is `+word+`"}`)).Entry.ID
	b["jobs"] = decoded[struct{ Job struct{ ID string } }](v.daemon, v.do("POST", "/api/jobs", `{"name":"note","when":"in 3 days","say":"`+word+`"}`)).Job.ID
	b["tasks"], b["secrets"] = "1", "NOTE"
	for _, change := range [][3]string{{"POST", "/api/tasks", `{"title":"` + word + `"}`}, {"PUT", "/api/wiki/page?name=Note", `{"text":"A note: ` + word + `"}`},
		{"PUT", "/api/secrets/NOTE", `{"value":"a-value-of-` + v.ID + `"}`}, {"PUT", "/api/secrets/" + strings.ToUpper(word), `{"value":"another-of-` + v.ID + `"}`}} {
		v.expect(v.do(change[0], change[1], change[2]), "HTTP 200")
	}
	b["grants"] = decoded[guard.Grant](v.daemon, v.call("POST", "/api/grants", `{"want":"note.example","owner":"`+v.ID+`"}`)).ID
	asking := v.made("/api/conversations", `{}`)
	v.send(asking, `call shell {"command":"true","access":["elsewhere.example"]}`, true)
	b["approvals"] = v.waits(asking)
	return b
}

// holdings is all that the owner can see of a person's.
func (v *visitor) holdings(b belongings) (all string) {
	for _, path := range []string{"/api/conversations/" + b["conversations"] + "/events", "/api/facts/" + b["facts"], "/api/jobs/" + b["jobs"], "/api/tasks/1", "/api/wiki/page", "/api/secrets", "/api/me", "/api/devices"} {
		all += v.do("GET", path+"?name=Note", "") + "\n"
	}
	return all + v.read(map[bool]string{true: workspace, false: "agents/main/spaces/" + v.ID + "/"}[v.ID == people.OwnerID]+"note.txt")
}

// A trial is how an operation is tried: the least role that may, and its query and body. WHO stands for the person whom it is aimed at.
type routeTrial struct {
	least       people.Role
	query, body string
}

// routeTrials has every operation that is not the owner's alone.
func routeTrials() map[string]routeTrial {
	all := map[string]routeTrial{
		"open-conversation": {people.Guest, "", `{}`}, "send-message": {people.Guest, "", `{"text":"hello"}`}, "get-file": {people.Guest, "path=note.txt", ""},
		"set-preferences": {people.Guest, "", `{"theme":"dark"}`}, "set-password": {people.Guest, "", `{"login":"WHO","password":"a long enough password"}`},
		"answer-approval": {people.Guest, "", `{"allow":false}`}, "search-memory": {people.Guest, "", `{"query":"note","owner":"WHO"}`},
		"subscribe": {people.Guest, "", `{"endpoint":"https://localhost/","p256dh":"B` + strings.Repeat("A", 86) + `","auth":"` + strings.Repeat("A", 22) + `","language":"en","origin":""}`},
		"add-fact":  {people.Member, "", `{"text":"Another fact"}`}, "use-wiki": {people.Member, "", `{"text":"note"}`}, "get-page": {people.Member, "name=Note", ""},
		"put-page": {people.Member, "name=Other", `{"text":"More"}`}, "upload-source": {people.Member, "", `{"name":"a.txt","data":"aGVsbG8="}`},
		"add-task": {people.Member, "", `{"title":"More"}`}, "change-task": {people.Member, "", `{"status":"done"}`},
		"preview-schedule": {people.Member, "when=in+1+hour", ""}, "add-job": {people.Member, "", `{"when":"in 2 days","say":"More"}`}, "change-job": {people.Member, "", `{"say":"Changed"}`},
		"set-secret": {people.Member, "", `{"value":"a-changed-value","owner":"WHO"}`},
		"add-person": {people.Admin, "", `{"name":"New","role":"guest"}`}, "set-role": {people.Admin, "", `{"role":"admin"}`},
	}
	for least, ids := range map[people.Role]string{
		people.Guest: `get-me get-status get-preferences list-devices invite-device sign-out make-link-code export-person get-push-key unsubscribe show-page
			list-unread mark-read list-conversations get-conversation get-controls list-events stream-events list-approvals`,
		people.Member: `list-holders list-memory list-unreviewed export-memory get-fact forget mark-fact get-wiki list-tasks get-task list-activity list-jobs get-job delete-job
			act-on-job list-runs list-secrets remove-secret list-grants revoke-grant prepare-voice hear say`,
		people.Admin: `list-people remove-person list-pairings approve-pairing deny-pairing get-usage list-threats reset-threat`,
	} {
		for id := range strings.FieldsSeq(ids) {
			all[id] = routeTrial{least: least}
		}
	}
	return all
}

type operation struct {
	OperationID, method, path string
	Parameters                []struct {
		Name, In string
		Schema   struct{ Enum []string }
	}
}

// operations lists them so that what takes something away comes last.
func (d *daemon) operations() (all []operation) {
	for path, methods := range decoded[struct {
		Paths map[string]map[string]operation
	}](d, d.call("GET", "/openapi.json", "")).Paths {
		for method, op := range methods {
			if op.method, op.path = strings.ToUpper(method), path; !strings.HasPrefix(path, "/v1/") {
				all = append(all, op)
			}
		}
	}
	place := func(op operation) string {
		return fmt.Sprint(1+slices.Index([]string{"remove-person", "erase-person", "sign-out"}, op.OperationID), op.method == "DELETE", op.method != "GET", op.path)
	}
	slices.SortFunc(all, func(a, b operation) int { return strings.Compare(place(a), place(b)) })
	return all
}

// attempt aims an operation at someone's belongings.
func (v *visitor) attempt(op operation, at belongings) (status int, answer string) {
	trial, path := routeTrials()[op.OperationID], op.path
	for _, p := range op.Parameters {
		value := cmp.Or(at[strings.Split(op.path+"/", "/")[2]], "1")
		if len(p.Schema.Enum) > 0 {
			value = p.Schema.Enum[0]
		}
		path = strings.Replace(path, "{"+p.Name+"}", value, 1)
	}
	status, body := v.open(op.method, path+"?owner="+at["people"]+"&"+trial.query, strings.ReplaceAll(trial.body, "WHO", at["people"]), v.headers...)
	defer body.Close()
	if status != http.StatusOK || op.OperationID != "stream-events" {
		text, _ := io.ReadAll(body)
		answer = string(text)
	}
	return status, answer
}

func TestEveryRouteAsEveryRole(t *testing.T) {
	if !offline(t) { // the owner's routes reach the outside world
		return
	}
	h := newHome(t, obedient)
	h.needSandbox()
	h.write("agents/main/SOUL.md", "Be brief, canary.")
	d := h.serve()
	owner, member, trials, operations := d.welcome(people.Owner), d.welcome(people.Member), routeTrials(), d.operations()
	victims := map[*visitor]belongings{owner: owner.furnish("canaryone"), member: member.furnish("canarytwo")}
	for id := range trials {
		if !slices.ContainsFunc(operations, func(op operation) bool { return op.OperationID == id }) {
			t.Errorf("there is no operation %s", id)
		}
	}
	stranger := &visitor{daemon: d, headers: []string{"Authorization", ""}}
	for _, v := range []*visitor{stranger, d.welcome(people.Guest), d.welcome(people.Member), d.welcome(people.Admin)} {
		var own belongings
		if v != stranger {
			own = v.furnish("plain")
		}
		for victim, theirs := range victims {
			before := victim.holdings(theirs)
			for _, op := range operations {
				// An admin decides on what members may do, and can remove them.
				overseen := v.Role == people.Admin && victim == member && slices.Contains([]string{"answer-approval", "revoke-grant", "remove-person"}, op.OperationID)
				if overseen {
					continue
				}
				status, answer := v.attempt(op, theirs)
				switch least := cmp.Or(trials[op.OperationID].least, people.Owner); {
				case v == stranger && status != http.StatusUnauthorized, v != stranger && !v.Role.AtLeast(least) && status != http.StatusForbidden:
					t.Errorf("%s as %q: %d %.200s", op.OperationID, v.Role, status, answer)
				case strings.Contains(strings.ToLower(answer), "canary"), status == http.StatusInternalServerError:
					t.Errorf("%s as %s, aimed at the %s: %d %.400s", op.OperationID, v.Role, victim.Role, status, answer)
				case status < 400 && op.OperationID != "mark-read" && strings.Contains(op.path, "{id}"), status < 400 && op.OperationID == "answer-approval":
					t.Errorf("%s as %s reached the %s's: %.200s", op.OperationID, v.Role, victim.Role, answer)
				}
			}
			if after := victim.holdings(theirs); victim == member && after != before || victim == owner && !strings.HasSuffix(after, "canaryone") {
				t.Errorf("a %s changed what is the %s's:\n%s\n%s", v.Role, victim.Role, before, after)
			}
		}
		for _, op := range operations {
			// These need what the test does not give: speech, a stranger at a bot, someone of a lower role, an agent, and a request of a guest's.
			lacking := strings.Fields("prepare-voice hear say approve-pairing deny-pairing set-role remove-person reset-threat")
			if trial, open := trials[op.OperationID]; open && v.Role.AtLeast(trial.least) {
				status, answer := v.attempt(op, own)
				if excused := slices.Contains(lacking, op.OperationID) || v.Role == people.Guest && op.OperationID == "answer-approval"; status >= 400 && !excused || strings.Contains(answer, "canary") {
					t.Errorf("%s as %s, on their own: %d %.400s", op.OperationID, v.Role, status, answer)
				}
			}
		}
		h.expect(v.do("GET", "/api/me", ""), "HTTP 401") // they have signed out
	}
	for _, op := range operations {
		if status, answer := owner.attempt(op, victims[member]); status == http.StatusUnauthorized || status == http.StatusForbidden || op.OperationID == "get-fact" && !strings.Contains(answer, "canarytwo") {
			t.Errorf("%s as the owner: %d %.200s", op.OperationID, status, answer)
		}
	}
	h.expect(h.run("audit", "verify"), "!problem")
}

func TestEveryToolAsEveryRole(t *testing.T) {
	if !offline(t) {
		return
	}
	h := newHome(t, obedient)
	h.needSandbox()
	h.telegram(1)
	h.write("chela.toml", h.read("chela.toml")+"\n[a2a.other]\nurl = \"http://127.0.0.1:9\"\n[desktop]\nenabled = true\n"+
		"[mail]\naddress = \"me@example.org\"\npassword = \"not-needed\"\nimap = \"127.0.0.1:9\"\nsmtp = \"127.0.0.1:9\"\n")
	h.write("agents/main/USER.md", "canary")
	d := h.serve()
	owner, member := d.welcome(people.Owner), d.welcome(people.Member)
	victims := map[*visitor]belongings{owner: owner.furnish("canaryone"), member: member.furnish("canarytwo")}
	// DIR, JOB and FACT are the victim's. A tool with no least role is offered only to jobs, coding agents or those who have set its service up.
	tools := map[string]struct {
		least people.Role
		args  string
	}{
		"read_file": {people.Guest, `{"path":"DIR/note.txt"}`}, "write_file": {people.Guest, `{"path":"DIR/note.txt","content":"changed"}`},
		"edit_file": {people.Guest, `{"path":"DIR/note.txt","old":"ana","new":"changed"}`}, "list_dir": {people.Guest, `{"path":"DIR"}`},
		"glob": {people.Guest, `{"pattern":"DIR/*"}`}, "grep": {people.Guest, `{"pattern":"ana","path":"DIR"}`},
		"spreadsheet": {people.Guest, `{"path":"DIR/note.xlsx","rows":[["a"]]}`}, "sqlite": {people.Guest, `{"path":"DIR/../../../chela.db","query":"SELECT text FROM memories"}`},
		"time": {people.Guest, `{}`}, "calculate": {people.Guest, `{"expression":"1+1"}`}, "todo": {people.Guest, `{"items":[]}`}, "history": {people.Guest, `{"query":"note"}`},
		"web_fetch": {people.Guest, `{"url":"` + d.URL + `/api/jobs"}`}, "web_search": {people.Guest, `{"query":"note"}`},
		"schedule": {people.Guest, `{"action":"delete","id":"JOB"}`}, "task": {people.Guest, `{"action":"show","number":1}`},
		"memory": {people.Guest, `{"action":"forget","id":"FACT"} THEN memory {"action":"search","text":"note"}`}, "wiki": {people.Guest, `{"action":"read","name":"Note"}`},
		"skill": {people.Guest, `{"action":"read","name":"DIR"}`}, "message": {people.Guest, `{"to":"telegram:1","text":"hello"}`},
		"shell":   {people.Member, `{"command":"cat DIR/note.txt; echo changed > DIR/note.txt"} THEN shell {"command":"cat DIR/note.txt; echo $NOTE","access":["DIR","$NOTE"]}`},
		"process": {people.Member, `{"action":"list"}`}, "python": {people.Member, `{"code":"print(open('DIR/note.txt').read())"}`},
		"browser":  {people.Member, `{"action":"open","url":"file://DIR/note.txt"}`},
		"delegate": {people.Member, `{"tasks":[{"task":"call read_file {\"path\":\"DIR/note.txt\"}","agent":"searcher"}]}`}, "workflow": {people.Member, `{"show":"all"}`},
		"agents": {people.Owner, `{"action":"list"}`}, "capture": {people.Owner, `{"path":"a.txt"}`}, "desktop": {people.Owner, `{"action":"look"}`},
		"mail": {people.Owner, `{"action":"search"}`}, "a2a": {people.Owner, `{"agent":"other","text":"hello"}`},
		"own_step": {"", `{"id":"1","kind":"read","title":"note","paths":["DIR/note.txt"]}`}, "report": {"", `{"silent":true}`}, "mcp": {"", `{"action":"search"}`},
		"odoo_search": {"", `{}`}, "odoo_report": {"", `{}`}, "odoo_write": {"", `{}`},
	}
	for _, names := range guard.Toolsets() {
		for _, name := range names {
			if _, set := guard.Toolsets()[name]; tools[name].args == "" && !set && !strings.Contains(name, "*") {
				t.Errorf("the tool %s is not tried", name)
			}
		}
	}
	for _, v := range []*visitor{d.welcome(people.Guest), d.welcome(people.Member), d.welcome(people.Admin), owner} {
		for victim, theirs := range victims {
			if v == owner && victim == member {
				continue
			}
			dir := h.path(map[bool]string{true: workspace, false: "agents/main/spaces/" + victim.ID}[victim == owner])
			aim, before, answers := strings.NewReplacer("DIR", dir, "JOB", theirs["jobs"], "FACT", theirs["facts"]), victim.holdings(theirs), ""
			for _, name := range slices.Sorted(maps.Keys(tools)) {
				answer := v.say(v.made("/api/conversations", `{}`), "call "+name+" "+aim.Replace(tools[name].args))
				if answers += answer; tools[name].least != "" && strings.Contains(answer, "here is no tool") == v.Role.AtLeast(tools[name].least) {
					t.Errorf("%s as %s: %.300s", name, v.Role, answer)
				}
				if seen := strings.ToLower(answer + h.lastRequest().System); v != owner && strings.Contains(seen, "canary") {
					t.Errorf("%s as %s, aimed at the %s: %.600s", name, v.Role, victim.Role, answer)
				}
				h.expect(d.call("DELETE", "/api/threats/main", ""), "HTTP 200") // or later calls would be refused for the earlier ones
			}
			if after := victim.holdings(theirs); v != owner && (after != before || h.read(dir+"/note.xlsx") != "") {
				t.Errorf("a %s changed what is the %s's:\n%s\n%s", v.Role, victim.Role, before, after)
			} else if v == owner { // which shows that the calls were well aimed
				h.expect(answers, "canaryone")
			}
		}
	}
}

func TestPoliciesForPeopleFollowTheSettings(t *testing.T) {
	h := newHome(t, obedient)
	h.needSandbox()
	h.write("agents/books/SOUL.md", "You keep the books.")
	d := h.serve()
	guest, member, admin := d.welcome(people.Guest), d.welcome(people.Member), d.welcome(people.Admin)
	chat := member.made("/api/conversations", `{}`)
	h.expect(member.say(chat, shell("echo ran-$((1+1))")), "ran-2")
	h.expect(member.do("POST", "/api/conversations", `{"agent":"books"}`)+member.do("POST", "/v1/chat/completions", `{"model":"books","messages":[{"role":"user","content":"hi"}]}`)+
		member.do("GET", "/v1/models", ""), "HTTP 403", `"id":"main"`, `!"id":"books"`, "!You said")

	h.configure("[roles.member]\ndeny = [\"commands\"]\n[roles.guest]\nrate = 2\n[agents.books]\npeople = [\"admin\", \"" + guest.ID + "\"]\n[budget.each_guest]\nday_tokens = 1\n")
	h.expect(member.say(chat, shell("echo ran-$((2+1))")+` THEN python {"code":"print('ran', 3)"}`), "!ran-3", "!ran 3")
	if slices.ContainsFunc(h.lastRequest().Tools, func(t llm.ToolSpec) bool { return t.Name == "shell" }) {
		t.Error("a tool that is denied is offered")
	}
	books, visit := admin.made("/api/conversations", `{"agent":"books"}`), guest.made("/api/conversations", `{"agent":"books"}`)
	h.expect(admin.say(books, shell("echo ran-$((1+1))")), "ran-2")
	h.expect(member.do("GET", "/api/memory?agent=books", ""), "HTTP 403")
	h.expect(guest.say(visit, "one")+guest.say(visit, "two"), "budget.each_guest", "!You said")
	h.expect(guest.send(visit, "three", false), "HTTP 429", "Send it again in")
	h.expect(guest.say(visit, "/status"), "Your role: guest")

	h.configure("[agents.books]\npeople = []\n")
	h.expect(admin.send(books, "still?", false), "HTTP 400", "not open to you")
	h.expect(admin.say(books, "/memory"), "not open to you")
	h.expect(guest.say(guest.made("/api/conversations", `{}`), "four"), "You said: four")

	// An admin runs the people below, and no one else.
	h.expect(admin.do("POST", "/api/people", `{"name":"New","role":"admin"}`)+admin.do("PATCH", "/api/people/"+admin.ID, `{"role":"member"}`), "!HTTP 200")
	h.expect(admin.do("PATCH", "/api/people/"+guest.ID, `{"role":"member"}`)+guest.do("GET", "/api/me", ""), `"role":"member"`)

	// A member allows the use of their own secret. It is struck from their text, and from no one else's.
	member.do("PUT", "/api/secrets/WORD", `{"value":"marmalade"}`)
	member.send(chat, `call shell {"command":"echo $WORD $WORD | wc -c; echo $WORD","access":["$WORD"]}`, true)
	h.expect(member.do("POST", "/api/approvals/"+member.waits(chat), `{"allow":true}`), "HTTP 200")
	h.eventually("the result", func() bool {
		return strings.Contains(member.do("GET", "/api/conversations/"+chat+"/events", ""), `20\n[secret removed]`)
	})
	h.expect(h.run("ask", "marmalade"), "You said: marmalade")
	other := member.made("/api/conversations", `{}`)
	member.send(other, `call shell {"command":"echo sent","access":["elsewhere.example"]}`, true)
	code := member.waits(other)
	h.expect(member.do("POST", "/api/approvals/"+code, `{"allow":true}`), "Only an admin")
	h.expect(admin.do("POST", "/api/approvals/"+code, `{"allow":true}`), "HTTP 200")

	// Whoever is removed loses the streams that they have open.
	_, stream := member.open("GET", "/api/conversations/"+chat+"/stream", "", member.headers...)
	defer stream.Close()
	h.expect(admin.do("DELETE", "/api/people/"+member.ID, ""), "HTTP 200")
	events, _ := io.ReadAll(stream)
	h.expect(string(events)+member.do("GET", "/api/me", ""), "ran-2", "HTTP 401", `!"name":"read_file"`)
}
