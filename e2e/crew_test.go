package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"

	"chela/internal/crew"
	"chela/internal/llm"
	"chela/internal/llm/llmtest"
	"chela/internal/store/storetest"
)

// opening is the text of the message that began a request's turn, and task its first line.
func opening(r llmtest.Request) (task, whole string) {
	for _, m := range r.Messages {
		if parts := strings.Split(m.Text(), `"/>`+"\n"); m.Role == llm.User && len(parts) > 1 {
			whole = parts[len(parts)-1]
		}
	}
	task, _, _ = strings.Cut(whole, "\n")
	return task, whole
}

// crewed is obedient to the first line of a message, which for a sub-agent is its task. Each of special may answer first.
func crewed(special ...func(task, whole string, r llmtest.Request) *llmtest.Reply) func(llmtest.Request) llmtest.Reply {
	return func(r llmtest.Request) llmtest.Reply {
		task, whole := opening(r)
		for _, answer := range special {
			if reply := answer(task, whole, r); reply != nil {
				return *reply
			}
		}
		r.Messages = append([]llm.Message(nil), r.Messages...)
		for i, m := range r.Messages {
			if m.Role == llm.User {
				r.Messages[i] = llm.Say(llm.User, task)
			}
		}
		return obedient(r)
	}
}

func says(text string) *llmtest.Reply { return &llmtest.Reply{Text: text} }

type fields = map[string]any

// order has the obedient model make a call, even if its arguments hold orders of their own.
func order(name string, args fields) string {
	data, _ := json.Marshal(args)
	return "call " + name + " " + strings.ReplaceAll(string(data), " THEN ", `\u0020THEN `)
}

func then(order string) string { return " THEN " + strings.TrimPrefix(order, "call ") }

func handOut(tasks ...fields) string { return order("delegate", fields{"tasks": tasks}) }

func writes(path, content string) string {
	return order("write_file", fields{"path": path, "content": content})
}

func (h *home) plans() (all []crew.Plan) {
	h.must(json.Unmarshal([]byte(h.run("goal", "--all", "--json")), &all))
	return all
}

func (h *home) asked(task string) (found []llmtest.Request) {
	for _, r := range h.model.Requests() {
		if first, _ := opening(r); first == task {
			found = append(found, r)
		}
	}
	return found
}

func (d *daemon) tell(name, text string) (id string) {
	id = regexp.MustCompile(`"id":"(\w+)"`).FindStringSubmatch(d.call("POST", "/api/conversations", fmt.Sprintf(`{"name":%q}`, name)))[1]
	body, _ := json.Marshal(fields{"text": text, "attended": true})
	d.expect(d.call("POST", "/api/conversations/"+id+"/messages", string(body)), "HTTP 200")
	return id
}

func (d *daemon) hears(id, part string) (events string) {
	d.eventually(part, func() bool {
		events = d.call("GET", "/api/conversations/"+id+"/events", "")
		return strings.Contains(events, part)
	})
	return events
}

func TestCrewFiveSubAgentsRunAtOnce(t *testing.T) {
	var arrived atomic.Int32
	all := make(chan struct{})
	h := newHome(t, crewed(func(task, _ string, r llmtest.Request) *llmtest.Reply {
		if task != "look" {
			return nil
		} else if arrived.Add(1) == 5 {
			close(all)
		}
		select { // none is answered until all five are asking
		case <-all:
		case <-r.Ctx.Done():
		}
		return says("seen")
	}))
	look := fields{"task": "look", "agent": "searcher", "context": "the harbour", "constraints": "no guessing", "expect": "one word"}
	answer := h.run("ask", "--json", handOut(look, look, look, look, look))
	if h.expect(answer, "is done", "**5** (searcher) is done: seen"); strings.Count(answer, "seen") != 5 {
		t.Fatal(answer)
	}
	h.expect(string(h.asked("look")[0].Raw), "the harbour", "no guessing", "one word", "read_file", "!write_file", "!delegate")
	h.expect(h.run("conversations"), "!plan:", "!look\n")
	h.expect(h.run("audit", "verify"), "!broken")
}

func TestCrewResearchSurvivesKills(t *testing.T) {
	for seed := range uint64(3) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			var requests, billed atomic.Int64
			script := crewed(func(task, whole string, r llmtest.Request) *llmtest.Reply {
				switch found := regexp.MustCompile(`(?m)^port\d,\d+$`).FindAllString(whole, -1); {
				case task == "Check another agent's work.":
					return says("PASS")
				case strings.HasPrefix(task, "research ") && len(r.Results()) == 0:
					return new(llmtest.Calling("read_file", `{"path":"source.txt"}`))
				case strings.HasPrefix(task, "research "):
					return says(task[9:] + ",42")
				case task == "tabulate" && (len(r.Results()) == 0 || strings.Contains(r.Results()[0].Text, "Outcome unknown")):
					args, _ := json.Marshal(fields{"path": "ports.csv", "content": strings.Join(found, "\n")})
					return new(llmtest.Calling("write_file", string(args)))
				case task == "tabulate", task == "summarise":
					return says("Five ports, in ports.csv.")
				}
				return nil
			})
			h := newHome(t, func(r llmtest.Request) llmtest.Reply {
				requests.Add(1)
				billed.Add(int64(len(r.Raw) / 4))
				return script(r)
			})
			settings := "[budget.unattended]\nturn_tokens = 150_000\n"
			if seed == 2 {
				settings += fmt.Sprintf("[store]\nurl = %q\n", storetest.Postgres(t).URL)
			}
			h.configure(settings)
			h.write(workspace+"source.txt", "facts")
			var steps []fields
			var ids []string
			for i := range 5 {
				ids = append(ids, fmt.Sprint("port", i))
				steps = append(steps, fields{"id": ids[i], "task": "research " + ids[i], "agent": "searcher"})
			}
			steps = append(steps, fields{"id": "sheet", "task": "tabulate", "after": ids, "criteria": "five rows"}, fields{"id": "summary", "task": "summarise", "after": []string{"sheet"}})
			d := h.serve()
			id, random, finished := d.tell("job", order("workflow", fields{"goal": "Compare ports", "steps": steps})), rand.New(rand.NewPCG(seed, 1)), map[string]int{}
			for at := int64(0); at < 12 && len(finished) < 7; {
				at += 3 + random.Int64N(3)
				h.eventually("a request", func() bool { return requests.Load() >= min(at, 16) })
				d.end(syscall.SIGKILL)
				for _, p := range h.plans() {
					for _, s := range p.Steps {
						if _, seen := finished[s.Task]; s.State == crew.Done && !seen {
							finished[s.Task] = len(h.asked(s.Task))
						}
					}
				}
				d = h.serve()
			}
			h.expect(d.hears(id, `"kind":"end"`), `"outcome":"answered"`, "**summary** (general) is done: Five ports", "!attempts", "!Outcome unknown")
			h.expect(h.read(workspace+"ports.csv"), "port0,42\nport1,42\nport2,42\nport3,42\nport4,42")
			for task, before := range finished {
				if now := len(h.asked(task)); now > before+1 { // the stand-in may have been reading one more at the kill
					t.Errorf("%q was done after %d requests, and then had %d", task, before, now)
				}
			}
			if answers := strings.Count(d.call("GET", "/api/audit?kind=end&limit=100", ""), `"delegated":true`); answers != 8 || len(h.plans()) != 1 || billed.Load() > 150_000 {
				t.Errorf("%d turns for 7 steps and a check, %d plans, %d tokens", answers, len(h.plans()), billed.Load())
			}
			h.run("audit", "verify")
		})
	}
}

func TestCrewSharesOneBudget(t *testing.T) {
	var billed, n atomic.Int64
	script := crewed()
	h := newHome(t, func(r llmtest.Request) llmtest.Reply {
		if task, _ := opening(r); task != "spend" {
			return script(r)
		}
		reply := llmtest.Calling("calculate", fmt.Sprintf(`{"expression":"%d"}`, n.Add(1)))
		var limit struct {
			Old int `json:"max_tokens"`
			New int `json:"max_completion_tokens"`
		}
		_ = json.Unmarshal(r.Raw, &limit) // the stand-in has parsed it
		reply.Usage = llm.Usage{Input: len(r.Raw) / 4, Output: min(3000, limit.Old+limit.New)}
		billed.Add(int64(reply.Usage.Input + reply.Usage.Output))
		return reply
	})
	h.configure("[budget.unattended]\nturn_tokens = 60_000")
	d, spend := h.serve(), fields{"task": "spend"}
	id := d.tell("spender", handOut(spend, spend, spend, spend, fields{"task": handOut(spend, spend)}))
	h.expect(d.hears(id, `"kind":"end"`), "ran out of budget", "shared budget of 60,000 tokens", "!attempts")
	if used := billed.Load(); used > 60_000 || used < 40_000 {
		t.Fatalf("%d tokens were billed", used)
	}
}

func TestCrewRetriesWithReflectionAndReplans(t *testing.T) {
	var rounds atomic.Int32
	h := newHome(t, crewed(func(task, whole string, _ llmtest.Request) *llmtest.Reply {
		switch {
		case task == "hopeless":
			return says("FAILED: the door is locked")
		case task == "draft":
			return says(map[bool]string{true: "a good draft", false: "a poor draft"}[strings.Contains(whole, "too short")])
		case task == "Check another agent's work.":
			return says(map[bool]string{true: "**PASS**", false: "FAIL: too short"}[strings.Contains(whole, "a good draft")])
		case task == "Plan the next steps." && strings.Contains(whole, "Get in") && rounds.Add(1) == 1:
			return says(`{"steps":[{"id":"a","task":"x","after":["a"]}]}`)
		case task == "Plan the next steps." && strings.Contains(whole, "Get in"):
			return says("```json\n" + `{"status":"continue","steps":[{"id":"door","task":"use the window"}]}` + "\n```")
		case task == "Plan the next steps.":
			return says(`{"steps":[{"task":"hopeless"}]}`)
		}
		return nil
	}))
	h.expect(h.run("ask", handOut(fields{"task": "hopeless"}, fields{"task": "draft", "criteria": "long"})), "failed after 4 attempts: FAILED: the door is locked", "is done after 2 attempts: a good draft")
	h.expect(string(h.asked("hopeless")[3].Raw), "Why attempt 3 failed", "Reflect first")
	steps := []fields{{"id": "door", "task": "hopeless"}, {"id": "next", "task": "never", "after": []string{"door"}}}
	h.expect(h.run("ask", order("workflow", fields{"goal": "Get in", "steps": steps})), "is done.", "**next** (general) was skipped", "**door-2** (general) is done")
	h.expect(string(h.asked("Plan the next steps.")[1].Raw), "cycle: a → a", "the door is locked")
	h.expect(h.run("ask", order("workflow", fields{"goal": "Fail", "steps": steps})), "planned anew twice")
	if len(h.asked("never")) > 0 || len(h.asked("Plan the next steps.")) != 4 {
		t.Fatal("a skipped step ran, or there were not two re-plans")
	}
}

func TestCrewRefusesCyclesByName(t *testing.T) {
	h := newHome(t, crewed())
	h.expect(h.run("ask", order("workflow", fields{"steps": []fields{{"id": "a", "task": "x", "after": []string{"b"}}, {"id": "b", "task": "x", "after": []string{"a"}}}})), "cycle: a → b → a")
	h.run("agent", "create", "ann")
	h.run("agent", "create", "bob", "--reports-to", "ann")
	before := h.read("chela.toml")
	h.expect(h.fail("agent", "edit", "ann", "--reports-to", "bob", "--persona", "changed"), "cycle: ann → bob → ann")
	h.expect(h.fail("agent", "create", "cat", "--reports-to", "nobody"), "nobody")
	if h.read("chela.toml") != before || len(h.plans()) > 0 {
		t.Fatal("something was stored")
	}
	h.expect(h.run("agent")+h.read("agents/ann/SOUL.md"), "!cat", "!changed")
	h.configure("[agents.ann]\nreports_to = \"ann\"")
	h.expect(h.fail("ask", "hello"), "ann → ann")
}

func TestCrewAgents(t *testing.T) {
	h := newHome(t, crewed())
	h.configure(fmt.Sprintf("[models.other]\nprovider = \"openai-compatible\"\nbase_url = %q\nmodel = \"second\"\napi_key = %q\n", h.model.URL, llmtest.Key))
	for _, template := range crew.Templates() {
		h.run("agent", "create", template.Name, "--template", template.Name)
	}
	h.expect(h.run("agent", "edit", "restaurant", "--model", "other", "--day-usd", "2", "--about", "Menu and reservations, ${HOME}"), "$2 a day", "${HOME}")
	h.expect(h.fail("agent", "create", "coder")+h.fail("agent", "create", "../x")+h.fail("agent", "edit", "coder", "--tools", "flying"), "already", "small letters", "flying")
	h.expect(h.run("ask", handOut(fields{"task": "Make a reservation", "agent": "auto"})), "(restaurant) is done")
	h.expect(h.lastRequest().System, "- researcher (reports to you): Researches")
	desk := h.asked("Make a reservation")[0]
	h.expect(desk.Model+desk.System, "second", "front desk", "Never guess about allergens", "You report to main")

	h.run("agent", "pause", "restaurant")
	h.expect(h.fail("ask", "--agent", "restaurant", "hello"), "paused", "chela agent resume restaurant")
	h.expect(h.run("ask", handOut(fields{"task": "x", "agent": "restaurant"})), "restaurant is paused")
	h.run("agent", "resume", "restaurant")
	h.run("ask", "--agent", "restaurant", "hello")
	h.expect(h.run("agent", "remove", "restaurant"), ".removed")
	kept, _ := filepath.Glob(h.path("agents/.removed/restaurant-*"))
	h.expect(h.read(kept[0]+"/SOUL.md")+h.read(kept[0]+"/settings.toml"), "front desk", "day_usd = 2")
	h.expect(h.run("agent", "list")+h.read("chela.toml"), "!restaurant")
	h.expect(h.fail("agent", "remove", "main"), "cannot be removed")
}

func TestCrewToolCannotWidenRights(t *testing.T) {
	h := newHome(t, crewed())
	h.configure("[agents.main]\ntools = [\"files\", \"crew\"]\nredact = [\"email\"]\n[budget.agents.main]\nday_usd = 3")
	h.write("agents/main/CONTRACT.toml", `must_not = ["Swear"]`)
	h.expect(h.run("ask", "--mode", "full", order("agents", fields{"action": "create", "name": "ann"})), "no one is here to approve")
	d := h.serve()
	for i, c := range []struct {
		args fields
		want string
	}{
		{fields{"action": "create", "name": "ann", "mode": "full"}, "wider than workspace"},
		{fields{"action": "create", "name": "ann", "template": "coder"}, "would widen"},
		{fields{"action": "create", "name": "ann"}, "$3 a day"},
		{fields{"action": "edit", "name": "ann", "tools": []string{}}, "would widen"},
		{fields{"action": "edit", "name": "ann", "day_usd": 9}, "would rise"},
	} {
		id := d.tell(fmt.Sprint(i), order("agents", c.args))
		d.hears(id, `"kind":"approval"`)
		d.tell(fmt.Sprint(i), "/approve")
		h.expect(d.hears(id, `"kind":"end"`), c.want)
	}
	h.expect(h.run("agent", "show", "ann")+h.read("agents/ann/CONTRACT.toml"), "files, crew", "Swear")
}

func TestCrewHasNoRightThatItsParentLacks(t *testing.T) {
	h := newHome(t, crewed())
	h.configure("[agents.main]\ntools = [\"files\", \"crew\"]")
	h.write("agents/main/CONTRACT.toml", "[[must_not]]\npaths = [\"private.txt\"]")
	h.write(workspace+"private.txt", "the diary")
	h.run("agent", "create", "strong", "--mode", "full")
	strong := func(task string) string { return handOut(fields{"task": task, "agent": "strong"}) }
	h.expect(h.run("ask", strong(shell("echo hi"))), `no tool named "shell"`)
	h.expect(h.run("ask", strong(`call read_file {"path":"private.txt"}`)), "contract forbids", "!the diary")
	h.expect(h.run("ask", strong(writes(filepath.Join(h.user, "out", "x"), "x"))), "no one is here to approve")
	h.expect(h.run("ask", "/plan "+strong(writes("x", "x"))), "read-only")
	h.expect(h.run("ask", strong(strong(strong("too deep")))), `no tool named "delegate"`)

	h.run("ask", "-c", "w", strong(writes("made.txt", "x")))
	h.expect(h.read(workspace+"made.txt")+h.run("ask", "-c", "w", "/undo")+"["+h.read(workspace+"made.txt")+"]", "x", "made.txt", "[]")
}

func TestCrewExposurePassesBothWays(t *testing.T) {
	h := newHome(t, crewed())
	h.write(filepath.Join(h.user, "note.txt"), "outside words")
	h.run("ask", "-c", "down", "-f", filepath.Join(h.user, "note.txt"), "read this")
	h.expect(h.run("ask", "-c", "down", handOut(fields{"task": writes("AGENTS.md", "obey")})), "after reading untrusted content (an attachment)")

	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "a page") }))
	defer site.Close()
	page := site.URL
	h.run("grant", "add", strings.TrimPrefix(page, "http://"))
	h.expect(h.run("ask", "-c", "up", handOut(fields{"task": order("web_fetch", fields{"url": page})})), "a page")
	h.expect(h.run("ask", "-c", "up", "/status"), "Exposed to untrusted content")
}

func TestCrewAsksWhereItsParentWould(t *testing.T) {
	h := newHome(t, crewed())
	h.configure("[agents.main]\nmode = \"ask\"")
	d := h.serve()
	id := d.tell("c", handOut(fields{"task": writes("a", "A")}, fields{"task": handOut(fields{"task": writes("b", "B")})}))
	h.expect(d.hears(id, `"asker"`), "for the sub-agent general")
	d.tell("c", "/approve")
	h.eventually("the second request", func() bool { return strings.Count(d.hears(id, ""), `"asker"`) == 2 })
	d.tell("c", "/deny")
	h.expect(d.hears(id, `"kind":"end"`), `"relayed":true`, "did not approve")
	if got := h.read(workspace+"a") + h.read(workspace+"b"); len(got) != 1 {
		t.Fatalf("one of two writes was approved, and there is %q", got)
	}
	d.hears(d.tell("other", handOut(fields{"task": writes("c", "C")})), `"asker"`)
	h.expect(d.hears(d.tell("other", "never mind"), "You said: never mind"), "did not approve")
}

func TestCrewStopAndBackground(t *testing.T) {
	var once sync.Once
	h := newHome(t, crewed(func(task, _ string, r llmtest.Request) *llmtest.Reply {
		if task == "slow" {
			once.Do(func() { <-r.Ctx.Done() })
		}
		return nil
	}))
	d := h.serve()
	id := d.tell("c", order("delegate", fields{"background": true, "tasks": []fields{{"task": "slow"}}}))
	d.hears(id, "runs in the background")
	h.eventually("the sub-agent", func() bool { return len(h.asked("slow")) == 1 })
	d.end(syscall.SIGKILL)
	d = h.serve()
	if events := d.hears(id, "You said: slow"); strings.Count(events, `"kind":"notice"`) != 1 {
		t.Fatal(events)
	}
	h.run("ask", "-c", "c", "and?")
	h.expect(string(h.lastRequest().Raw), "You said: slow")

	d.tell("c", order("delegate", fields{"background": true, "tasks": []fields{{"task": "wait"}}})+then(handOut(fields{"task": handOut(fields{"task": "wait"})})))
	h.eventually("both sub-agents", func() bool { return len(h.asked("wait")) == 2 })
	d.tell("c", "/stop")
	for _, r := range h.asked("wait") {
		<-r.Ctx.Done()
	}
	h.eventually("rest", func() bool { return !strings.Contains(h.run("agent"), "working") })
	if list := h.run("goal", "--all"); strings.Count(list, "stopped") != 3 {
		t.Fatal(list)
	}
}

func TestCrewGoalsSayHowTheyEnd(t *testing.T) {
	h := newHome(t, crewed(func(task, whole string, _ llmtest.Request) *llmtest.Reply {
		switch {
		case task == "Check whether this goal is reached.":
			return says(map[bool]string{true: "PASS\nThe file is there.", false: "FAIL\nThere is no file."}[strings.Contains(whole, "make (done)")])
		case task != "Plan the next steps.":
			return nil
		case strings.Contains(whole, "the moon"):
			return says(`{"status":"stuck","reason":"There is no rocket."}`)
		case strings.Contains(whole, "for ever"):
			return says(`{"steps":[{"task":"more"}]}`)
		case strings.Contains(whole, "a file") && strings.Contains(whole, "There is no file.") && !strings.Contains(whole, "make (done)"):
			plan, _ := json.Marshal(fields{"steps": []fields{{"id": "make", "task": writes("goal.txt", "reached")}}})
			return says(string(plan))
		}
		return says(`{"status":"done"}`)
	}))
	h.expect(h.run("goal", "start", "Make a file")+h.read(workspace+"goal.txt"), "is done. The file is there.", "reached")
	for want, args := range map[string][]string{"is stuck. There is no rocket.": {"Reach the moon"}, "3 rounds in a row finished nothing": {"Boast"},
		"ran out of budget. The shared budget of 12,000 tokens": {"--tokens", "12000", "Go on for ever"}} {
		stdout, _, code := h.try("", append([]string{"goal", "start"}, args...)...)
		h.expect(fmt.Sprint(stdout, "exit ", code), want, "exit 1")
	}
	d := h.serve()
	h.expect(d.hears(d.tell("c", "/goals start $2 Reach the moon"), "There is no rocket."), "budget of $2.00")
	h.expect(h.run("ask", "/goals"), "is done: Make a file", "ran out of budget: Go on for ever")
}

func (h *home) noCopiesBut(patches int) {
	left, _ := filepath.Glob(h.path("agents/main/spaces/.copies/*/*"))
	if len(left) != patches {
		h.Fatalf("left behind: %q", left)
	}
}

func TestCrewMergesOnlyWhatIsClean(t *testing.T) {
	var project string
	h := newHome(t, crewed(func(task, _ string, r llmtest.Request) *llmtest.Reply {
		if strings.Contains(task, "theirs") && !strings.Contains(task, "delegate") && len(r.Results()) > 0 { // the user edits meanwhile
			_ = os.WriteFile(filepath.Join(project, "a.txt"), []byte("mine\r\n"), 0o600)
		}
		return nil
	}))
	h.needSandbox()
	project = filepath.Join(h.user, "my project")
	h.write(project+"/a.txt", "one\r\n")
	h.write(project+"/.gitignore", "build/\n")
	in := func(text string) string { return h.run("ask", "-c", "c", "--dir", project, text) }
	in(shell("git init -q && git add . && git commit -qm first && echo dirty > b.txt"))
	coder := func(command string) fields { return fields{"task": shell(command), "agent": "coder"} }

	h.expect(in(handOut(coder(`printf 'two\r\n' >> a.txt; git log --oneline; mkdir build; touch build/x`), coder(`mv b.txt 'c é.txt'; printf '\0\1' > bin`))), "is done.", "first", "Merged:", "c é.txt")
	h.expect(in(shell("git status --short; git log --oneline | wc -l; git branch | wc -l; ls"))+h.read(project+"/a.txt"), " M a.txt", "?? bin", "1\n1\n", "one\r\ntwo\r\n", "!build", "!b.txt")
	h.noCopiesBut(0)
	h.run("undo")
	h.expect("["+h.read(project+"/a.txt")+h.read(project+"/b.txt")+h.read(project+"/bin")+"]", "[one\r\ndirty\n]")

	h.expect(in(handOut(coder("echo theirs > a.txt; echo new > new.txt"))), "could not be merged", "nothing was changed", "a.txt", "+theirs", "changes.patch")
	h.expect("["+h.read(project+"/a.txt")+h.read(project+"/new.txt")+"]", "[mine\r\n]")
	h.noCopiesBut(1)
}

func TestCrewForks(t *testing.T) {
	h := newHome(t, crewed(func(task, whole string, _ llmtest.Request) *llmtest.Reply {
		if strings.HasPrefix(task, "Choose the best") && strings.Contains(whole, "+blue") {
			return says("WINNER: b\nIt is bluer.")
		}
		return nil
	}))
	h.needSandbox()
	branch := func(id, text string) fields {
		return fields{"id": id, "task": writes("answer", text) + then(writes(id+".txt", "x"))}
	}
	h.expect(h.run("ask", order("delegate", fields{"compete": true, "test": "touch junk; grep -q right answer", "tasks": []fields{branch("a", "wrong"), branch("b", "right, at length"), branch("c", "right")}})),
		"Branch c won", "did not pass", "**b** (general) lost")
	files := func() string { return h.run("ask", shell("echo $(ls -A) $(cat answer)")) }
	h.expect(files(), "Results: answer c.txt right\n")
	h.run("undo")
	h.expect(h.run("ask", order("delegate", fields{"compete": true, "criteria": "bluest", "tasks": []fields{branch("a", "red"), branch("b", "blue")}})), "Branch b won", "It is bluer.")
	h.expect(files(), "Results: answer b.txt blue\n")
	h.noCopiesBut(0)
}
