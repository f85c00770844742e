//go:build heavy

package e2e

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"chela/internal/journal"
	"chela/internal/llm/llmtest"
	"chela/internal/store"
)

// What a command, a list and a turn may take. Work that must read everything has no target, and is timed once.
const commandTarget, listTarget, turnTarget, noTarget = 50 * time.Millisecond, 20 * time.Millisecond, 50 * time.Millisecond, 0

var readsAll = regexp.MustCompile(`verify|backup|export$|text=absent|search absent`)

// timing is the least that one thing took on the new home, and on the heavy one.
type timing struct {
	target    time.Duration
	wall, cpu [2]time.Duration
}

type stopwatch struct {
	*home
	d       *daemon // if one runs
	column  int
	only    *regexp.Regexp
	timings map[string]*timing
	spent   time.Duration // the CPU time of commands
}

// TestHeavy prints what each feature takes through each door, worst first. CHELA_TEST_HEAVY names a folder that keeps
// the heavy home (1 GB) for the next run, and CHELA_TEST_ONLY is a pattern for the rows to measure.
func TestHeavy(t *testing.T) {
	s := &stopwatch{home: newHome(t, willing), only: regexp.MustCompile(os.Getenv("CHELA_TEST_ONLY")), timings: map[string]*timing{}}
	defer s.print()
	s.seed()
	s.measure()
	s.dir, s.column = filepath.Join(cmp.Or(os.Getenv("CHELA_TEST_HEAVY"), s.user), "heavy"), 1
	if s.env = append(s.env, "CHELA_HOME="+s.dir); s.read("built") == "" {
		s.configure("")
		s.seed()
		s.burden()
		s.write("built", "yes")
	}
	s.measure()
}

// willing does as a message says, and gives side work a stock answer.
func willing(r llmtest.Request) llmtest.Reply {
	if len(r.Tools) == 0 {
		return llmtest.Reply{Text: "{}"}
	}
	return crewed()(r)
}

func (s *stopwatch) cpu() time.Duration {
	sum := s.spent
	if s.d != nil {
		threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", s.d.PID))
		for _, name := range threads {
			var ran time.Duration
			_, _ = fmt.Sscan(s.read(name), &ran) // a thread may have ended
			sum += ran
		}
	}
	return sum
}

func (s *stopwatch) time(name string, target time.Duration, work func()) {
	if !s.only.MatchString(name) {
		return
	}
	runs := 5
	if readsAll.MatchString(name) {
		target, runs = noTarget, 1
	}
	row := cmp.Or(s.timings[name], &timing{target: target})
	s.timings[name], row.wall[s.column], row.cpu[s.column] = row, time.Hour, time.Hour
	for run := 0; run < runs && (run < 2 || row.wall[s.column] < time.Second); run++ {
		cpu, began := s.cpu(), time.Now()
		work()
		row.wall[s.column] = min(row.wall[s.column], time.Since(began))
		row.cpu[s.column] = min(row.cpu[s.column], s.cpu()-cpu)
	}
}

func (s *stopwatch) print() {
	over := func(name string) float64 {
		return s.timings[name].wall[1].Seconds() / cmp.Or(s.timings[name].target, time.Hour).Seconds()
	}
	fmt.Println("Milliseconds: the least of five runs, and CPU time in brackets. A miss has a star.\n             new             heavy  target")
	for _, name := range slices.SortedFunc(maps.Keys(s.timings), func(a, b string) int { return cmp.Compare(over(b), over(a)) }) {
		t := s.timings[name]
		fmt.Printf("%7.1f (%6.1f) %7.1f (%7.1f) %5d %1s %.110s\n", 1e3*t.wall[0].Seconds(), 1e3*t.cpu[0].Seconds(), 1e3*t.wall[1].Seconds(), 1e3*t.cpu[1].Seconds(),
			t.target.Milliseconds(), map[bool]string{true: "*"}[over(name) > 1], name)
	}
}

func (s *stopwatch) exec(args ...string) {
	var complaint strings.Builder
	cmd := s.command(args...)
	if cmd.Stdout, cmd.Stderr = io.Discard, &complaint; cmd.Run() != nil {
		s.Errorf("chela %.200q: %.300s", args, &complaint)
	}
	s.spent += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}

func (s *stopwatch) request(method, path, body string) {
	status, answer := s.d.open(method, path, body)
	defer answer.Close()
	start, _ := io.ReadAll(io.LimitReader(answer, 300))
	if _, err := io.Copy(io.Discard, answer); err != nil || status >= 300 {
		s.Errorf("%s %s: %d %s %v", method, path, status, start, err)
	}
}

func (s *stopwatch) turn(name, text string) {
	s.request("POST", "/v1/chat/completions", strings.TrimPrefix(order("", fields{"model": "main", "user": name, "messages": []fields{{"role": "user", "content": text}}}), "call "))
}

// names returns what fills in the names of things in a command or a path.
func (s *stopwatch) names() (fill *strings.Replacer) {
	long := journal.Key{Agent: "main", Owner: "owner", Name: "long"}.ID()
	s.inStore(func(db *store.DB) {
		one := func(query string) string {
			value, err := store.One(s.Context(), db, store.Value[string], query)
			s.must(err)
			return value
		}
		_, err := db.Exec(`DELETE FROM inbox WHERE key NOT LIKE 'key%'`) // a new stand-in numbers its messages as the last run's did
		s.must(err)
		fact, job, plan := one(`SELECT id FROM memories WHERE text = 'I like green tea'`), one(`SELECT MIN(id) FROM jobs WHERE owner = 'owner' AND id LIKE 'j_' OR (SELECT COUNT(*) FROM jobs) < 99`), one(`SELECT MIN(id) FROM plans`)
		fill = strings.NewReplacer("FACT", fact, "JOB", job, "PLAN", plan, "facts/{id}", "facts/"+fact, "jobs/{id}", "jobs/"+job, "plans/{id}", "plans/"+plan,
			"people/{id}", "people/"+one(`SELECT MAX(id) FROM people`), "{id}", long, "agents/{name}", "agents/main", "{name}", "tea", "{number}", "1",
			"{seq}", one(`SELECT MAX(seq) FROM events WHERE kind = 'reply' AND conversation = '`+long+`'`),
			"RECENT", fmt.Sprint(time.Now().AddDate(0, 0, -7).UnixMilli()), "SPRING", url.QueryEscape(time.Now().AddDate(0, -9, 0).Format(time.RFC3339)), "LAST", url.QueryEscape(time.Now().AddDate(-1, 0, 0).Format(time.RFC3339)))
	})
	return fill
}

func (s *stopwatch) measure() {
	bot := s.telegram(1)
	s.exec("ask", "-c", "settle", writes("changed.txt", time.Now().String())) // for undo, and so that new files have been read once
	fill := s.names()
	commands := func(door string) {
		for line := range strings.SplitSeq("status,conversations,approvals,agent list,agent show main,agent templates,audit,audit search tea,audit search absent-words,"+
			"browser list,channel status,goal --all,goal show PLAN,grant list,job list,job history JOB,learn list,learn standing,mcp list,memory list,memory show FACT,"+
			"memory search conversation journal,memory model,memory export,model list,odoo list,outbox list,pair list,people list,replay long,secret list,skill list,skill list journal,"+
			"skill show tea,task list,task show 1,task feed,threat list,token list,usage,wiki list,wiki read Tea,wiki search journal,wiki stats,wiki lint,wiki graph,"+
			"ask -c cli hello,ask -c long hello", ",") {
			s.time(door+line, commandTarget, func() { s.exec(strings.Fields(fill.Replace(line))...) })
		}
	}
	commands("CLI alone: ")
	s.time("start-up to the first reply", 2*commandTarget, func() {
		s.d = s.serve()
		s.turn("start", "hello")
		s.spent = s.cpu()
		s.d.end(syscall.SIGKILL)
		s.d = nil
	})
	s.d = s.serve()
	defer func() { s.d.end(syscall.SIGTERM); s.d = nil }()
	commands("CLI: ")
	s.measureAPI(fill)
	s.measureMCP(fill)

	chat := func(text string) { // a reply may have several parts, so a quick second command marks its end
		bot.Write(1, text)
		bot.Next(1)
		bot.Write(1, "/wiki layer none none")
		reply(bot, 1, "must be identity")
	}
	for _, command := range regexp.MustCompile(`(?m)^- (/\w+)`).FindAllStringSubmatch(s.run("ask", "/help")+"- /memory\n", -1) {
		s.time("chat: "+command[1], turnTarget, func() { chat(command[1]) })
	}
	for _, text := range []string{"hello", "/memory conversation journal", "/wiki journal", "/skills journal"} {
		s.time("chat: "+text, turnTarget, func() { chat(text) })
	}
	for _, call := range []string{`history {"query":"journal"}`, `history {"query":"no such words"}`, `memory {"action":"search","text":"conversation journal"}`,
		`wiki {"action":"search","text":"journal"}`, `skill {"action":"search","text":"journal"}`, `task {"action":"list"}`, `schedule {"action":"list"}`} {
		s.time("tool: "+call, turnTarget, func() { s.exec("ask", "-c", "long", "call "+call) })
	}
	say := s.prose()
	for _, words := range []int{1000, 10_000} {
		var text string
		for len(text) < 6*words {
			text += say(12) + "\n"
		}
		s.write(workspace+"large.txt", strings.Repeat(text, 10))
		for name, said := range map[string]string{"a message": text, "write_file": writes("written.txt", text), "a wiki page": "/wiki write Large: " + text,
			"read_file, ten times": `call read_file {"path":"large.txt"}`, "a command's output, ten times": shell("cat large.txt")} {
			s.time(fmt.Sprintf("input of %d words: %s", words, name), noTarget, func() { s.turn(fmt.Sprint(time.Now().UnixNano()), said) })
		}
		s.time(fmt.Sprintf("input of %d words: a search", words/10), noTarget, func() { s.request("POST", "/api/memory/search", fmt.Sprintf(`{"query":%q}`, text[:len(text)/10])) })
	}
}

func (s *stopwatch) measureAPI(fill *strings.Replacer) {
	// Each route is asked with these queries, or else with none. Those with an empty list never end, or need the internet, a browser or a model's work.
	queries := map[string][]string{
		"/api/conversations/{id}/stream": {}, "/api/conversations/{id}/browser": {}, "/api/skill-catalogue": {}, "/api/learning/proposals/{id}": {},
		"/api/activity":                  {"?limit=500"},
		"/api/audit":                     {"", "?kind=end", "?kind=approval", "?text=journal", "?text=absent-words", "?conversation=long", "?until=SPRING"},
		"/api/conversations":             {"", "?offset=5000"},
		"/api/conversations/{id}/events": {"", "?after={seq}"},
		"/api/conversations/{id}/file":   {"?path=note.txt"},
		"/api/learning/trajectories":     {"", "?after=RECENT"},
		"/api/memory":                    {"", "?kinds=fact,note&past=true&limit=10000"},
		"/api/plans":                     {"", "?kind=goal"},
		"/api/skills":                    {"", "?query=journal"},
		"/api/tasks":                     {"", "?status=all"},
		"/api/times":                     {"?when=tomorrow+9am"},
		"/api/turns":                     {"", "?until=SPRING"},
		"/api/usage":                     {"", "?by=day&since=LAST", "?by=person&since=LAST"},
		"/api/wiki/page":                 {"?name=Tea"},
	}
	for _, op := range s.d.operations() {
		asked, special := queries[op.path]
		if !special {
			asked = []string{""}
		}
		for i := 0; i < len(asked) && op.method == "GET"; i++ {
			s.time("GET "+op.path+asked[i], listTarget, func() { s.request("GET", fill.Replace(op.path+asked[i]), "") })
		}
	}
	s.time("GET /metrics", listTarget, func() { s.request("GET", "/metrics", "") })
	for _, search := range [][2]string{{"memory/search", `{"query":"conversation journal"}`}, {"memory/search", `{"query":"item77","kinds":["turn"],"limit":100}`}, {"wiki/search", `{"text":"journal"}`}} {
		s.time("POST /api/"+search[0]+" "+search[1], listTarget, func() { s.request("POST", "/api/"+search[0], search[1]) })
	}
	s.time("a turn through the API", turnTarget, func() { s.turn("api", "hello") })
}

func (s *stopwatch) measureMCP(fill *strings.Replacer) {
	// Those that take away are timed on what is not there, and so may refuse.
	args := map[string]string{"agents_ask": `"text":"hello"`, "chats_read": `"chat":"telegram:1001"`, "chats_send": `"chat":"none","text":"hello"`,
		"jobs_delete": `"id":"none"`, "jobs_history": `"id":"JOB"`, "jobs_pause": `"id":"JOB"`, "jobs_resume": `"id":"JOB"`, "jobs_run": `"id":"none"`, "jobs_remind": `"when":"in 1 second","say":""`,
		"memory_add": `"text":"I like black tea"`, "memory_forget": `"id":"none"`, "memory_get": `"id":"FACT"`, "memory_search": `"text":"conversation journal"`,
		"tasks_add": `"title":"Tea"`, "tasks_change": `"number":1,"comment":"Soon"`, "tasks_get": `"number":1`,
		"wiki_delete": `"name":"none"`, "wiki_read": `"name":"Tea"`, "wiki_search": `"text":"journal"`, "wiki_write": `"name":"Coffee","text":"Grind it."`}
	for _, name := range regexp.MustCompile(`"name":"([a-z]+_[a-z]+)"`).FindAllStringSubmatch(s.d.rpc("/mcp", token, "tools/list", "{}"), -1) {
		s.time("MCP: "+name[1], turnTarget, func() {
			s.expect(s.d.useTool(token, name[1], "{"+fill.Replace(args[name[1]])+"}"), "HTTP 200", `"content"`, "!validating")
		})
	}
}
