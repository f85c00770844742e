package e2e

import (
	"bufio"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gofrs/flock"

	"chela/internal/cluster"
	"chela/internal/conversation"
	"chela/internal/llm/llmtest"
	"chela/internal/people"
	"chela/internal/store/storetest"
)

func onPostgres(h *home) string { return storetest.Postgres(h.T).URL }

// holder waits until one of the nodes has the bot, and returns its place among them.
func (d *daemon) holder(bot string) (place int) {
	d.eventually("a node with the bot", func() bool {
		var nodes []cluster.Peer
		d.get("/api/nodes", &nodes)
		i := slices.IndexFunc(nodes, func(p cluster.Peer) bool { return slices.Contains(p.Bots, bot) })
		if i >= 0 {
			place = int(nodes[i].Name[0] - 'a')
		}
		return i >= 0
	})
	return place
}

func TestNodesTakeOverFromOneThatIsKilledAndOneThatIsPaused(t *testing.T) {
	c := newCrowd(t, onPostgres, "a", "b", "c")
	c.begin()
	c.goOn(10)
	first := c.nodes[0].holder("telegram")
	paused, killed, left := c.nodes[first], c.nodes[(first+1)%3], c.nodes[(first+2)%3]
	slow := map[string]*daemon{"slow-0-0": paused, "slow-0-1": killed}
	for mark, d := range slow {
		c.write(filepath.Join(c.user, mark, "effects"), "")
		c.expect(d.call("POST", d.conversation(mark)+"/messages", fmt.Sprintf(`{"text":%q,"dir":%q}`, mark, filepath.Join(c.user, mark))), "HTTP 200")
		c.eventually("the model", func() bool { return c.timesAsked(mark).Load() > 0 })
	}
	c.must(paused.cmd.Process.Signal(syscall.SIGSTOP))
	killed.end(syscall.SIGKILL)
	began := time.Now()
	c.eventually("the bot's takeover", func() bool {
		time.Sleep(50 * time.Millisecond)
		return strings.Contains(left.call("GET", "/api/nodes", ""), `"lost"`) && c.nodes[left.holder("telegram")] == left
	})
	t.Logf("the bot was taken over after %.1f s", time.Since(began).Seconds())
	c.eventually("the turns' takeover", func() bool { return c.timesAsked("slow-0-0").Load() > 1 && c.timesAsked("slow-0-1").Load() > 1 })
	t.Logf("the turns were taken over after %.1f s", time.Since(began).Seconds())
	for mark := range slow {
		c.expect(left.follow(left.conversation(mark), 0, "end").End.Text, "done "+mark)
	}
	c.goOn(3)

	// The paused node wakes to a model that tells it to act.
	close(c.thaw)
	c.must(paused.cmd.Process.Signal(syscall.SIGCONT))
	c.eventually("the node to see its loss", func() bool { return strings.Contains(paused.log.String(), "another process took over") })
	c.goOn(5)
	c.check(paused)
	for mark := range slow {
		if effects := c.read(filepath.Join(c.user, mark, "effects")); effects != mark+"\n" {
			t.Errorf("the effects of %s: %q", mark, effects)
		}
	}
}

// ownPostgres starts a server that the test may stop, and returns its URL and its pg_ctl.
func ownPostgres(h *home) (url string, control func(...string)) {
	found, _ := filepath.Glob("/usr/lib/postgresql/*/bin")
	if len(found) == 0 {
		h.missing("PostgreSQL's server")
	}
	dir, err := os.MkdirTemp("", "chela-pg-") // short enough for a socket
	h.must(err)
	h.Cleanup(func() { os.RemoveAll(dir) })
	as := &syscall.SysProcAttr{}
	if os.Geteuid() == 0 { // as which it refuses to run
		nobody, err := user.Lookup("nobody")
		h.must(err)
		id, _ := strconv.Atoi(nobody.Uid)
		h.must(os.Chown(dir, id, id))
		as.Credential = &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}
	}
	control = func(args ...string) {
		cmd := exec.Command(filepath.Join(found[len(found)-1], "pg_ctl"), append([]string{"-w", "-D", dir + "/data", "-l", dir + "/log"}, args...)...)
		cmd.Dir, cmd.SysProcAttr = dir, as
		if out, err := cmd.CombinedOutput(); err != nil {
			h.Fatalf("pg_ctl %v: %v: %s", args, err, out)
		}
	}
	control("init", "-o", "-A trust -U postgres -E UTF8 --no-locale --no-sync")
	control("start", "-o", "-c listen_addresses= -k "+dir)
	h.Cleanup(func() { control("stop", "-m", "immediate") })
	return "postgres://postgres@/postgres?host=" + dir, control
}

func TestNodesLoseNothingWhenPostgresRestarts(t *testing.T) {
	var control func(...string)
	c := newCrowd(t, func(h *home) (url string) { url, control = ownPostgres(h); return url }, "a", "b", "c")
	c.begin()
	for _, mode := range []string{"immediate", "fast", "immediate"} { // the first is a crash
		c.goOn(8)
		control("restart", "-m", mode)
	}
	c.goOn(8)
	c.check(c.nodes[0])
}

// stream returns a function that reads on until an event matches.
func (d *daemon) stream(path string) func(match func(conversation.Event) bool) conversation.Event {
	_, body := d.open("GET", path+"/stream", "")
	d.Cleanup(func() { body.Close() })
	hang, lines := time.AfterFunc(2*time.Minute, func() { body.Close() }), bufio.NewScanner(body)
	d.Cleanup(func() { hang.Stop() })
	return func(match func(conversation.Event) bool) conversation.Event {
		d.Helper()
		for lines.Scan() {
			var e conversation.Event
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok && json.Unmarshal([]byte(data), &e) == nil && match(e) {
				return e
			}
		}
		d.Fatal("the stream ended: ", lines.Err())
		return conversation.Event{}
	}
}

func ofKind(kind string) func(conversation.Event) bool {
	return func(e conversation.Event) bool { return e.Kind == kind }
}

func TestNodesEachServeAnyConversation(t *testing.T) {
	long := strings.Repeat("桂林 is far. ", 2000) // more than one notification holds
	h := newHome(t, func(r llmtest.Request) llmtest.Reply {
		if strings.HasSuffix(r.Last().Text(), "\ntell") {
			return llmtest.Reply{Text: long, Hold: r.Ctx.Done()}
		}
		return obedient(r)
	})
	h.store.URL = onPostgres(h)
	h.configure(alwaysAwake)
	h.needSandbox()
	a, b, c := h.serveAs("a"), h.serveAs("b"), h.serveAs("c")
	h.env = append(h.env, "CHELA_NODE=b")
	h.expect(h.fail("serve"), "already running", "CHELA_NODE")
	h.expect(b.call("GET", "/api/nodes", ""), `"name":"a"`, `"name":"c"`, `"state":"ready"`)

	// The reply never ends, so its text can come only as it is written: to one who was there, and one who comes late.
	path := a.conversation("story")
	early := b.stream(path)
	h.expect(a.call("POST", path+"/messages", `{"text":"tell"}`), "HTTP 200")
	hear := func(next func(func(conversation.Event) bool) conversation.Event) {
		for text := ""; len(text) < len(long)-100; {
			if text += next(ofKind("delta")).Delta.Text; !strings.HasPrefix(long, text) {
				t.Fatalf("the text went wrong at byte %d", len(text))
			}
		}
	}
	hear(early)
	hear(c.stream(path))
	c.call("POST", path+"/messages", `{"text":"/stop"}`)
	h.expect(early(ofKind("end")).End.Text, "Stopped")

	// One node asks, another is answered, and a third ends what that left running.
	a.call("POST", path+"/messages", fmt.Sprintf(`{"text":%q,"mode":"ask","attended":true}`, `call shell {"command":"mkfifo pipe; exec 3<>pipe; sleep 600","background":true}`))
	h.expect(c.call("POST", "/api/approvals/"+early(ofKind("approval")).Approval.Code, `{"allow":true}`), "HTTP 200")
	h.expect(early(ofKind("end")).End.Text, "Results:", "!Denied")
	running := func() bool {
		f, err := os.OpenFile(h.path(workspace+"pipe"), os.O_WRONLY|syscall.O_NONBLOCK, 0) // which needs a reader
		return err == nil && f.Close() == nil
	}
	h.eventually("the command", running)
	b.call("POST", path+"/messages", `{"text":"/stop"}`)
	h.eventually("the command's end", func() bool { return !running() })

	// A job that any node is given runs once.
	for name, d := range map[string]*daemon{"alpha": a, "bravo": b, "charlie": c} {
		d.call("POST", path+"/messages", fmt.Sprintf(`{"text":%q,"mode":"workspace"}`, `call schedule {"when":"in 2 hours","ask":"`+name+`"}`))
		h.expect(early(ofKind("end")).End.Text, "Scheduled")
		d.call("POST", path+"/messages", `{"text":"/jobs run `+name+`"}`)
		early(func(e conversation.Event) bool { return e.Notice != nil && e.Notice.Job != "" })
	}
	if rung := slices.DeleteFunc(a.events(path), func(e conversation.Event) bool { return e.Notice == nil || e.Notice.Job == "" }); len(rung) != 3 {
		t.Fatalf("three jobs spoke %d times", len(rung))
	}
}

func TestNodesPassAWebhookToTheOneWithTheBot(t *testing.T) {
	h := newHome(t, obedient)
	const owner = "U0123456789abcdef0123456789abcdef"
	var sent lockedBuffer
	line := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(&sent, r.Body)
		fmt.Fprint(w, `{"active":true}`)
	}))
	t.Cleanup(line.Close)
	h.store.URL = onPostgres(h)
	h.configure(fmt.Sprintf("[channels.line]\ntoken = \"line-token\"\nsecret = \"line-secret\"\napi_url = %q\nallow = [%q]\n", line.URL, owner))
	nodes := []*daemon{h.serveAs("a"), h.serveAs("b")}
	other := nodes[1-nodes[0].holder("line")]
	h.eventually("the bot's health", func() bool { return strings.Contains(other.call("GET", "/api/channels", ""), `"connected":true`) })
	body := `{"events":[{"type":"message","webhookEventId":"e1","source":{"type":"user","userId":"` + owner + `"},"message":{"type":"text","id":"1","text":"hello"}}]}`
	mac := hmac.New(sha256.New, []byte("line-secret"))
	mac.Write([]byte(body))
	h.expect(other.call("POST", "/webhook/channel/line", body, "X-Line-Signature", "AAAA"), "HTTP 401")
	h.expect(other.call("POST", "/webhook/channel/line", body, "X-Line-Signature", base64.StdEncoding.EncodeToString(mac.Sum(nil))), "HTTP 200")
	h.eventually("the answer", func() bool { return strings.Contains(sent.String(), "You said: hello") })
	h.expect(other.call("POST", "/webhook/channel/none", body), "HTTP 503")
}

func TestNodesDrainIntoOneAnother(t *testing.T) {
	c := newCrowd(t, onPostgres, "a", "b")
	c.begin()
	c.goOn(5)
	first := c.nodes[0].holder("telegram")
	leaving, staying := c.nodes[first], c.nodes[1-first]
	path, web := leaving.conversation("slow"), leaving.conversation("web")
	leaving.call("POST", path+"/messages", `{"text":"slow-0-0"}`)
	c.eventually("the model", func() bool { return c.timesAsked("slow-0-0").Load() > 0 })
	c.must(leaving.cmd.Process.Signal(syscall.SIGTERM))
	began := time.Now()
	// On a slow machine the node may be gone before it is asked, which is status 0.
	c.eventually("the node to turn work away", func() bool { return leaving.status("GET", "/healthz", "") != http.StatusOK })
	passed := leaving.status("POST", web+"/messages", `{"text":"say-0-0","shows":true}`)
	if passed != 0 && passed != http.StatusOK {
		t.Fatal("the web app's message got ", passed)
	}
	c.eventually("the bot's handover", func() bool { return c.nodes[staying.holder("telegram")] == staying })
	t.Logf("the bot was handed over after %.2f s", time.Since(began).Seconds())
	c.expect(staying.follow(path, 0, "end").End.Text, "done slow-0-0")
	t.Logf("a turn that would not end was handed over and answered after %.2f s", time.Since(began).Seconds())
	if passed != 0 {
		c.expect(staying.follow(web, 0, "end").End.Text, "done say-0-0")
	}
	if _ = leaving.cmd.Wait(); leaving.cmd.ProcessState.ExitCode() != 0 {
		t.Fatal(leaving.cmd.ProcessState)
	}
	c.expect(staying.call("GET", "/api/nodes", ""), `"jobs":true`, `!"lost"`, `!"draining"`)
	c.goOn(3)
	c.check(staying)
}

func TestNodesTakeUpAPlanWhoseNodeDiedBetweenItsTurns(t *testing.T) {
	h := newHome(t, crewed())
	h.store.URL = onPostgres(h)
	h.configure("")
	h.needSandbox()
	a, b := h.serveAs("a"), h.serveAs("b")
	path := a.conversation("work")
	next := b.stream(path)
	task := fields{"task": "hello", "test": "echo >> tested; test $(wc -l < tested) -gt 1 || sleep 600"}
	a.call("POST", path+"/messages", fmt.Sprintf(`{"text":%q}`, order("delegate", fields{"tasks": []fields{task}, "background": true})))
	h.eventually("the step's test", func() bool { return h.read(workspace+"tested") != "" })
	a.end(syscall.SIGKILL)
	h.expect(next(ofKind("notice")).Notice.Text, "You said: hello")
}

func TestNodesWaitForNoFileLockOfOneThatIsFrozen(t *testing.T) {
	h := newHome(t, obedient)
	h.store.URL = onPostgres(h)
	h.configure("")
	h.env = append(h.env, "CHELA_NODE=a")
	h.write("agents/main/USER.md", "canary")
	h.write("agents/main/wiki/page.md", "A page.")
	h.run("ask", writes("note", "one"))
	heads, _ := filepath.Glob(h.path("undo/*/*/head"))
	for _, path := range append(heads, h.path("agents/main/.memory.lock"), h.path("agents/main/wiki/.lock")) {
		lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
		h.must(lock.Lock())
		defer lock.Close()
	}
	h.expect(h.run("ask", writes("note", "two")), "another node has this workspace locked")
	h.expect(h.lastRequest().System, "canary")
	if note := h.read(workspace + "note"); note != "one" {
		t.Fatal("the note says ", note)
	}
}

func TestNodesAgreeOnWhoIsSignedInAndWhoIsErased(t *testing.T) {
	h := newHome(t, obedient)
	var traces lockedBuffer
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(&traces, r.Body) }))
	t.Cleanup(collector.Close)
	h.store.URL = onPostgres(h)
	h.configure(fmt.Sprintf("[traces]\nendpoint = %q\n", collector.URL))
	a, b := h.serveAs("a"), h.serveAs("b")
	onB := func(v *visitor) *visitor { // as through a load balancer, which has one name
		return &visitor{b, v.Person, append(slices.Clip(v.headers), "Host", strings.TrimPrefix(a.URL, "http://"))}
	}
	endsOnB := func(v *visitor, id string, end func()) {
		_, stream := b.open("GET", "/api/conversations/"+id+"/stream", "", onB(v).headers...)
		defer stream.Close()
		end()
		_, _ = io.Copy(io.Discard, stream)
		h.expect(onB(v).do("GET", "/api/me", ""), "HTTP 401")
	}
	leaver := a.welcome(people.Member)
	id := leaver.made("/api/conversations", `{}`)
	h.expect(leaver.say(id, "one")+onB(leaver).say(id, "two"), "You said: two")
	h.eventually("the traces", func() bool { return strings.Count(traces.String(), "invoke_agent main") >= 2 })
	device := decoded[[]struct{ ID string }](a, leaver.do("GET", "/api/devices", ""))[0].ID
	endsOnB(leaver, id, func() { leaver.do("DELETE", "/api/devices/"+device, "") })
	if n := strings.Count(traces.String(), "invoke_agent main"); n != 2 {
		t.Errorf("two turns made %d traces", n)
	}

	them := a.welcome(people.Member)
	id = them.made("/api/conversations", `{}`)
	onB(them).say(id, `call memory {"action":"add","text":"my bird is a zebrafinch"} THEN write_file {"path":"bird","content":"zebrafinch"}`)
	onB(them).send(id, "a zebrafinch\nwait", false)
	h.eventually("a running turn", func() bool { return strings.HasSuffix(h.lastRequest().Last().Text(), "wait") })
	endsOnB(them, id, func() { h.expect(a.call("POST", "/api/people/"+them.ID+"/erase", ""), "HTTP 200") })
	b.end(syscall.SIGTERM) // so that it has written all that it would
	if left := h.places("zebrafinch"); len(left) > 0 {
		t.Error("their words are still in ", left)
	}
	h.expect(a.call("GET", "/api/audit/verify", ""), "HTTP 200")
}

func TestNodesNeedPostgres(t *testing.T) {
	h := emptyHome(t)
	h.env = append(h.env, "CHELA_NODE=auto")
	h.expect(h.fail("serve"), "CHELA_NODE", "[store]")
}
