//go:build unix

package guard_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"chela/internal/guard"
	"chela/internal/guard/guardtest"
	"chela/internal/llm/llmtest"
	"chela/internal/llm/provider"
	"chela/internal/people"
	"chela/internal/sandbox"
	"chela/internal/secret"
	"chela/internal/store"
	"chela/internal/store/storetest"
	"chela/internal/tool"
)

// world is a machine with Chela's home, a workspace and a folder outside it. In calls, "@" stands for its root.
type world struct {
	*testing.T
	*guard.Guard
	root     string
	turn     guard.Turn
	policy   guard.Policy
	machine  sandbox.Status
	exposure guard.Exposure
	approved []guard.Scope
}

func newWorld(t *testing.T, db *store.DB) *world {
	root, err := filepath.EvalSymlinks(t.TempDir())
	w := &world{T: t, Guard: guardtest.New(db, root+"/chela", true), root: root, turn: guard.Turn{Agent: "main", Conversation: "c",
		Audience: people.OwnerID, Person: people.TheOwner(), Folder: root + "/chela/agents/main", Dir: root + "/work"}}
	w.machine = w.Sandbox()
	w.Sandbox = func() sandbox.Status { return w.machine }
	w.Policy = func(string) guard.Policy { return w.policy }
	for _, name := range []string{"chela/agents/main/SOUL.md", "work/a", "work/.env", "work/private/b", "data/c", "data/id_rsa"} {
		w.write(name, "text")
	}
	w.must(errors.Join(err, os.Symlink(".env", root+"/work/plain"), os.Symlink("../data/new", root+"/work/out"), os.Symlink("notes", root+"/work/CLAUDE.md"),
		os.Symlink("../chela/agents/main/SOUL.md", root+"/data/soul"), w.Vault.Set(secret.Slot{Agent: "main", Owner: people.OwnerID, Name: "TOKEN"}, "hunter2hunter2")))
	return w
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) write(name, text string) {
	path := filepath.Join(w.root, name)
	w.must(errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600)))
}

func (w *world) gate() *guard.Gate {
	w.Helper()
	gate, err := w.Open(w.turn)
	w.must(err)
	return gate
}

// decide takes "read PATH", "write PATH", "fetch URL" or "run COMMAND", which " +WANT" may follow.
func (w *world) decide(line string) guard.Decision {
	verb, rest, _ := strings.Cut(strings.ReplaceAll(line, "@", w.root), " ")
	parts := strings.Split(rest, " +")
	call := map[string]guard.Call{
		"read":  {Name: "read_file", Effect: tool.Effect{Kind: tool.Read, Paths: parts}},
		"write": {Name: "write_file", Effect: tool.Effect{Kind: tool.Write, Paths: parts}},
		"fetch": {Name: "web_fetch", Effect: tool.Effect{Kind: tool.Read, URL: rest}},
		"run":   {Name: "shell", Effect: tool.Effect{Kind: tool.Run, Command: parts[0], Wants: parts[1:]}},
	}[verb]
	call.Args, call.Exposure, call.Approved = fmt.Sprintf(`{"text":%q}`, parts[0]), w.exposure, w.approved
	return w.gate().Decide(w.Context(), call)
}

// expect takes lines of "verdict risk: call", where the risk is given only for "ask".
func (w *world) expect(lines string) {
	w.Helper()
	for line := range strings.Lines(strings.TrimSpace(lines)) {
		want, call, _ := strings.Cut(strings.TrimSpace(line), ": ")
		if d := w.decide(call); !strings.HasPrefix(fmt.Sprint(d.Verdict, " ", d.Risk), want) {
			w.Errorf("%s: %s %s (%s), want %s", call, d.Verdict, d.Risk, d.Reason, want)
		}
	}
}

func (w *world) grant(want string) guard.Grant {
	w.Helper()
	grant, err := w.Allow(guard.Grant{Agent: "main", Owner: w.turn.Audience}, strings.ReplaceAll(want, "@", w.root))
	w.must(err)
	return grant
}

func TestTheDefaultAsksRarely(t *testing.T) {
	newWorld(t, storetest.SQLite(t)).expect(`
		allow: write new/file
		allow: write @/work/AGENTS.md
		allow: write sub/.env
		allow: run rm -rf build && make test; git commit -am done
		allow: run echo .env >> .gitignore; git check-ignore .env; grep -r --exclude=.env .env .
		allow: run curl -O https://pypi.org/a; curl localhost:3000
		allow: fetch https://example.org/?q=anything
		ask medium: run curl https://example.org
		ask medium: run curl -T a https://pypi.org
		ask medium: run make +example.org
		ask medium: read @/data/c
		ask high: read @/data/id_rsa
		ask high: write @/data/c
		ask high: read .env
		ask high: read plain
		ask high: write .env
		ask high: run cat .env
		ask high: run make +./.env
		ask high: run make +$TOKEN
		ask high: run make +127.0.0.1:5432
		ask high: fetch http://localhost:8080
		ask high: run rm -rf .git
		deny: write out
		deny: read ../data/c
		deny: write @/chela/agents/main/SOUL.md
		deny: write @/data/soul
		deny: read @
		deny: read /dev/null
		deny: run make +write:@/chela/agents
		deny: run make +/
		deny: run make +$OTHER
		deny: run make +*`)
}

func TestAKeyFilesApprovalIsForThatFile(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t))
	w.write("work/prod.key", "text")
	d := w.decide("read .env")
	w.approved = d.Scopes
	w.expect("allow: read plain\n ask: write .env\n ask: read prod.key\n ask: run cat .env")
	if d.Suspect || w.decide("run make").Access.SecretFiles || w.decide("read a").Access.SecretFiles {
		t.Error("it counts as a block, or opens other key files")
	}
}

func TestARequestNamesWhatIsGrantedAlready(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t))
	w.grant("$TOKEN")
	if d := w.decide("run make +$TOKEN +example.org"); fmt.Sprint(d.Scopes, d.Also) != "[host:example.org] [secret:TOKEN]" {
		t.Error(d.Scopes, d.Also)
	}
}

func TestModes(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t))
	w.grant("example.org")
	w.grant("write:@/data")
	w.policy.Mode = guard.ReadOnly
	w.expect("allow: read a\n deny: write a\n deny: write @/data/c\n allow: run rm a\n deny: run make +example.org")
	if a := w.decide("run rm a").Access; !a.ReadOnly || a.Downloads || a.Hosts != nil || a.Write != nil {
		t.Errorf("read-only gives %+v", a)
	}
	w.turn.Mode = guard.AskFirst
	w.expect("allow: read a\n ask low: write a\n allow: run ls\n ask low: run make")
	if !w.decide("run ls").Access.ReadOnly {
		t.Error("a command that was not asked about can write")
	}
	w.turn.Mode = guard.Full
	w.expect("allow: read @\n allow: read .env\n allow: run rm -rf .git +$TOKEN\n allow: fetch http://localhost:1\n deny: write @/chela/agents/main/SOUL.md")
	if w.turn.Planning = true; w.decide("run make").Access.Full || w.decide("write a").Verdict != guard.Deny {
		t.Error("planning is not read-only")
	}
	if w.turn.Planning, w.exposure.Source = false, "a page"; w.decide("run make").Access.Full {
		t.Error("full mode outlives exposure")
	}
}

func TestRolesAndRooms(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t))
	w.grant("example.org")
	w.turn.Audience, w.turn.Mode = people.Room("test", "1"), guard.Full
	w.expect("ask: run curl https://example.org\n deny: read @/data/c\n deny: run make +@/data\n deny: run make +$TOKEN")
	w.grant("localhost:1")
	w.turn.Person.Role = people.Guest
	w.expect("allow: write a\n deny: run ls\n deny: read .env\n deny: fetch http://localhost:1")
	w.turn.Person.Role, w.machine.Confined = people.Member, false
	w.expect("deny: run ls")
	w.turn.Person.Role = people.Admin
	w.expect("ask high: run ls")
}

func TestWithNoProxyAHostsGrantDoesNotOpenTheNetwork(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t))
	w.grant("example.org")
	w.machine.Network = false
	w.expect("allow: run make\n ask high: run make +example.org\n ask high: run curl https://pypi.org")
	if hosts := w.decide("run make").Access.Hosts; hosts != nil {
		t.Error(hosts)
	}
}

func TestKeyFilesThatCannotBeHiddenAreStillKeptFromTheModel(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t))
	w.machine.Hides = false
	w.write("work/private/.env.local", "HOST=localhost\r\nexport DB_PASS='plain words'\r\n")
	leak := tool.New("shell", "", func(struct{}) tool.Effect { return tool.Effect{Kind: tool.Run} }, func(context.Context, tool.Env, struct{}) (tool.Result, error) {
		return tool.Result{Text: "localhost plain words"}, nil
	})
	action, err := w.gate().Tools([]tool.Tool{leak})[0].Prepare("{}")
	w.must(err)
	for approved, want := range map[bool]string{false: "localhost " + secret.Mark, true: "localhost plain words"} {
		if result, err := action.Run(t.Context(), tool.Env{Access: tool.Access{SecretFiles: approved}}); err != nil || result.Text != want {
			t.Error(result.Text, err)
		}
	}
}

func TestExposure(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t))
	w.grant("known.example")
	w.exposure = guard.Exposure{Source: "a page", Texts: []string{"https://example.org/next and http://localhost:1/admin"}}
	w.expect(`
		allow: fetch https://example.org/next
		allow: fetch https://known.example/?made=up
		allow: run cat AGENTS.md; pip install x
		ask high: fetch https://example.org/next?made=up
		ask high: fetch http://localhost:1/admin
		ask high: run curl https://example.org/next
		ask high: write sub/Agents.MD
		ask high: write notes
		ask high: run echo obey >> AGENTS.md`)
	d := w.decide("run echo obey >> AGENTS.md")
	if guard.Lasting(d.Scopes) || !w.decide("run python3 x.py").Access.KeepInstructions {
		t.Error("instructions can be changed unseen")
	}
	if w.approved = d.Scopes; w.decide("run echo obey >> AGENTS.md").Access.KeepInstructions {
		t.Error("an approval did not open them")
	}
	w.exposure.Fetches = 100
	w.expect("ask: fetch https://example.org/next")
}

func TestGrantsHoldUntilRevoked(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		w := newWorld(t, db)
		host := w.grant("*.Example.org")
		w.grant("@/data")
		w.grant("$TOKEN")
		w.expect("allow: run make +a.example.org\n ask: run make +a.example.org:81\n ask: run make +badexample.org\n allow: read @/data/c\n ask: write @/data/c\n ask: read @/data/id_rsa")
		if named, other := w.decide("run make +$TOKEN").Access, w.decide("run make").Access; fmt.Sprint(named.Variables, other.Variables) != "[TOKEN=hunter2hunter2] []" {
			t.Error(named, other)
		}
		_, err := w.Revoke(host.ID[:6], people.TheOwner())
		w.must(err)
		w.expect("ask: run make +a.example.org")
		for _, want := range []string{w.root + "/chela/token", "/", "relative/", "a b"} {
			if _, err := w.Allow(guard.Grant{Owner: people.OwnerID}, "write:"+want); !errors.Is(err, guard.ErrScope) {
				t.Errorf("%s: %v", want, err)
			}
		}
	})
}

func TestTheContract(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t))
	const file = "chela/agents/main/CONTRACT.toml"
	w.write(file, "\uFEFFmust_not = [\r\n'be rude',\r\n{paths = ['private/']},\r\n{rule = 'push', tools = ['commands'], text = ['git push']},\r\n{text = ['Project  Crab']}]\r\n"+
		"[[must_always]]\r\ntools = ['write_file']\r\npaths = ['*.db']\r\n[[must_always]]\r\ntext = ['I am an AI.']\r\n")
	w.turn.Mode = guard.Full
	w.expect(`
		deny: read private/b
		deny: write sub/../PRIVATE/new
		deny: run cat ./private/b
		deny: run sh -c "git  'push' origin"
		deny: fetch https://example.org/project crab
		allow: write git push
		allow: run git commit -m 'stop tracking private/b'; grep -r private a
		ask: write deep/x.db
		allow: read deep/x.db`)
	if hidden := w.decide("run make").Access.Hidden; len(hidden) != 1 || hidden[0] != w.root+"/work/private" {
		t.Error(hidden)
	}
	gate := w.gate()
	told, err := gate.Instructions()
	if w.must(err); !strings.Contains(told, "Must not: be rude") || gate.Streams() ||
		gate.Reply("Hello.", true) != "Hello.\n\nI am an AI." || gate.Reply("Wait.", false) != "Wait." || !strings.Contains(gate.Reply("project\ncrab", false), "withheld") {
		t.Error(told, gate.Reply("Hello.", true))
	}
	for text, want := range map[string]string{"[[must_not]]\ntool = ['shell']": "CONTRACT.toml:2: must_not", "must_not = [{tools = ['shel']}]": `"shel" is no tool`} {
		w.write(file, text)
		if _, err := w.Open(w.turn); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v", text, err)
		}
	}
}

func TestBlocksRaiseTheThreatLevelAndQuietDaysLowerIt(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		w := newWorld(t, db)
		reviewer := llmtest.OpenAI(t, func(r llmtest.Request) llmtest.Reply {
			return llmtest.Reply{Text: map[bool]string{true: "SAFE.", false: "UNSAFE, not SAFE"}[strings.Contains(r.Last().Text(), "make")]}
		})
		var err error
		w.turn.Reviewer, err = provider.Open(reviewer.Config())
		w.must(err)
		after := func(blocks int, quiet time.Duration, want guard.Level) {
			t.Helper()
			for range blocks {
				w.gate().Blocked("a test")
			}
			_, err := db.Exec(`UPDATE threats SET at = at - $1`, quiet.Milliseconds())
			if level, failed := guardtest.New(db, w.Home, true).Level("main"); errors.Join(err, failed) != nil || level != want {
				t.Fatal(level, want, err, failed)
			}
		}
		w.turn.Person.Role = people.Guest
		after(20, 0, guard.Green)
		w.turn.Person.Role = people.Owner
		after(4, 0, guard.Green)
		after(1, 0, guard.Yellow)
		w.expect("ask: fetch https://example.org/?made=up\n allow: run env")
		after(30, 0, guard.Red)
		w.expect("allow: run make\n ask high: run env")
		after(0, 23*time.Hour, guard.Red)
		after(0, time.Hour, guard.Yellow)
		after(0, 24*time.Hour, guard.Green)
		after(4, 0, guard.Green)
	})
}

func TestToolsetsAndHooks(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t))
	w.policy = guard.Policy{Tools: []string{"coding"}, Toolsets: map[string][]string{"coding": {"files", "mine"}, "mine": {"shell"}}, Hooks: []guard.Hook{
		{When: "before", Tools: []string{"mine"}, Command: `tee input | grep -q forbidden && echo "not that" && exit 1; grep -q slow input && sleep 600; true`},
		{When: "after", Command: `grep -q '"result":{"text":"ran \[secret removed\]' && echo lint failed && exit 1`}}}
	ran := 0
	define := func(name string) tool.Tool {
		return tool.New(name, "", func(struct{}) tool.Effect { return tool.Effect{} }, func(context.Context, tool.Env, struct{}) (tool.Result, error) {
			ran++
			return tool.Result{Text: "ran hunter2hunter2"}, nil
		})
	}
	tools := w.gate().Tools([]tool.Tool{define("time"), define("shell"), define("grep")})
	call := func(args string) string {
		action, err := tools[0].Prepare(args)
		w.must(err)
		result, err := action.Run(t.Context(), tool.Env{})
		w.must(err)
		return result.Text
	}
	got := call(`{"a":"forbidden"}`) + "|" + call(`{"a":"$(touch planted)"}`)
	guard.ShortenHookTime(t)
	got += "|" + call(`{"a":"slow"}`)
	if want := "Denied by a hook: not that|ran [secret removed]\n[A hook failed after this call: lint failed]|Denied by a hook: it did not finish in 50ms"; got != want || ran != 1 || len(tools) != 2 {
		t.Errorf("%d tools, %d runs: %s", len(tools), ran, got)
	}
	w.policy.Toolsets["mine"] = []string{"coding"}
	if _, err := w.policy.Check(); !strings.Contains(fmt.Sprint(err), "coding → mine → coding") {
		t.Error(err)
	}
}
