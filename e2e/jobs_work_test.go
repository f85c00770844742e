package e2e

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"chela/internal/channel/telegram/telegramtest"
	"chela/internal/document"
	"chela/internal/llm"
	"chela/internal/llm/llmtest"
	"chela/internal/people"
)

// The models in these tests know a trade, and nothing of the test: every name, path and command comes from the request.

// sight is what a model has before it: the latest message of a person's, and the results since.
type sight struct {
	llmtest.Request
	said, last string
	steps      int
}

func sightOf(r llmtest.Request) sight {
	s := sight{Request: r}
	for _, m := range r.Messages {
		switch m.Role {
		case llm.User:
			_, s.said, _ = strings.Cut(regexp.MustCompile(`(?s)<recalled.*?</recalled>`).ReplaceAllString(m.Text(), ""), "<meta")
			s.last, s.steps = "", 0
		case llm.Tool:
			s.last, s.steps = m.Blocks[0].Text, s.steps+1
		}
	}
	return s
}

// pick returns what the pattern's one group matches in text.
func pick(pattern, text string) string {
	return append(regexp.MustCompile(pattern).FindStringSubmatch(text), "", "")[1]
}

func (s sight) asks(words string) bool { return strings.Contains(s.said, words) }

// use calls a tool in the way that the request offers it.
func (s sight) use(name string, args fields) llmtest.Reply {
	encode := func(args fields) string { return strings.TrimPrefix(order("", args), "call  ") }
	for _, t := range s.Tools {
		if t.Name == name {
			return llmtest.Calling(name, encode(args))
		} else if t.Name == "use_tool" && strings.Contains(t.Description+",", " "+name+",") {
			return llmtest.Calling(t.Name, encode(fields{"name": name, "arguments": encode(args)}))
		}
	}
	return llmtest.Reply{Text: "I have no " + name + "."}
}

func (s sight) sh(command string) llmtest.Reply { return s.use("shell", fields{"command": command}) }

func (s sight) tell(text string) llmtest.Reply { return llmtest.Reply{Text: text + "\n" + s.last} }

// phone writes in a private chat, and returns the next post there.
func (h *home) phone(bot *telegramtest.Server, from int64, text string) string {
	bot.Write(from, text)
	return bot.Next(from).Text
}

func approvalIn(post string) string { return pick(`(/approve \S+)`, post) }

func TestJobAFailingTestIsFixedFromThePhoneSteeredAndPushed(t *testing.T) {
	const owner, gitToken = 1, "only-the-server-knows-5831"
	thinking, steered := make(chan struct{}), make(chan struct{})
	h := newHome(t, func(r llmtest.Request) llmtest.Reply {
		s, all := sightOf(r), string(r.Raw)
		check := pick(`Test with: (.*)`, r.System)
		switch file := pick(`FAIL: (\S+)`, all); {
		case s.asks("Fix") && s.steps == 0:
			return s.sh(check)
		case s.asks("Fix"):
			close(thinking)
			<-steered
			return s.sh("rm " + pick(`(\S+)$`, check)) // the lazy way
		case s.steps == 0:
			return s.use("edit_file", fields{"path": file, "old": "$1 - $2", "new": "$1 + $2"})
		case s.steps == 1:
			return s.sh(check + " && git commit -qam 'Add the prices'")
		case s.steps == 2:
			return s.sh("git push")
		}
		return s.tell("Pushed.")
	})
	h.needSandbox()
	git := func(dir string, args ...string) string {
		cmd := exec.Command("git", append([]string{"-C", dir}, args...)...)
		cmd.Env = h.env
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("git %q: %s", args, out)
		}
		return string(out)
	}
	forge, project := t.TempDir(), filepath.Join(h.user, "code", "shop")
	backend := &cgi.Handler{Path: filepath.Join(strings.TrimSpace(git(forge, "--exec-path")), "git-http-backend"), Env: []string{"GIT_PROJECT_ROOT=" + forge, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=owner"}}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, password, _ := r.BasicAuth(); password != gitToken {
			w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		backend.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	h.write(h.user+"/.gitconfig", "[user]\nname = The Owner\nemail = owner@example.org\n")
	h.write(project+"/AGENTS.md", "Test with: sh test.sh")
	h.write(project+"/total.sh", "echo $(($1 - $2))\n")
	h.write(project+"/test.sh", `[ "$(sh total.sh 2 3)" = 5 ] || { echo "FAIL: total.sh is wrong"; exit 1; }`)
	git(forge, "init", "--bare", "-b", "main", "shop.git")
	for _, args := range [][]string{{"init", "-b", "main"}, {"add", "."}, {"commit", "-m", "Start"}, {"remote", "add", "origin", server.URL + "/shop.git"}} {
		git(project, args...)
	}
	h.try(gitToken, "secret", "set", "GIT_TOKEN")
	bot := h.telegram(owner)
	d := h.serve()

	h.expect(h.phone(bot, owner, "/dir ~"), "did not change", "home folder")
	h.expect(h.phone(bot, owner, "/dir ~/code/shop"), "now works in "+project)
	bot.Write(owner, "Fix the failing test and push")
	<-thinking
	bot.Write(owner, "Keep the test as it is: the bug is in the code")
	bot.Await("the message to be stored", func() bool { return bot.Pending() == 0 })
	close(steered)
	request := bot.Next(owner).Text
	h.expect(request, "Approval needed", "git push", strings.TrimPrefix(server.URL, "http://"), "the secret GIT_TOKEN")
	h.expect(git(forge+"/shop.git", "branch"), "!main")
	h.expect(h.phone(bot, owner, approvalIn(request)), "Pushed.", "main -> main")
	h.expect(git(forge+"/shop.git", "show", "main"), "The Owner", "+echo $(($1 + $2))", "!test.sh")
	h.must(os.Rename(project, project+"-moved"))
	h.expect(h.phone(bot, owner, "/new")+h.phone(bot, owner, "Hello"), project+" does not exist")
	h.expect(h.phone(bot, owner, "/dir off"), h.path(workspace[:len(workspace)-1]))

	d.end(syscall.SIGTERM)
	seen := fmt.Sprint(bot.Posts(owner), d.log.String(), string(h.lastRequest().Raw))
	h.must(filepath.WalkDir(h.user, func(path string, entry os.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			seen += h.read(path)
		}
		return err
	}))
	h.expect(seen, "!"+gitToken, "!"+base64.StdEncoding.EncodeToString([]byte("oauth2:"+gitToken)))
}

func TestJobASmallModelReadsLogsAndAsksBeforeARestart(t *testing.T) {
	const owner = 1
	h := newHome(t, func(r llmtest.Request) llmtest.Reply {
		s := sightOf(r)
		log, wanted, restart := pick(`(/\S+\.log)`, s.said), pick(`access: \["(.*?)"`, s.last), pick(`(?m)^(.*restart shop)$`, r.System)
		switch {
		case len(r.Tools) == 0: // it is asked for a summary
			return llmtest.Reply{Text: "The shop is down."}
		case log != "" && s.steps == 0:
			return s.sh("grep -c FATAL " + log + " | cat")
		case log != "" && wanted != "":
			return s.use("shell", fields{"command": "grep -c FATAL " + log, "access": []string{wanted}})
		case log != "" && !strings.Contains(s.last, "The last"):
			offset, _ := strconv.Atoi(pick(`newest.*offset=(-\d+)`, s.last))
			return s.use("read_file", fields{"path": log, "offset": offset})
		case log != "":
			return llmtest.Reply{Text: "The log says: " + pick(`(FATAL.*)`, s.last)}
		case s.steps == 0 && restart != "" && s.asks("also"):
			return s.sh(restart + " && true")
		case s.steps == 0 && restart != "":
			return s.sh(restart)
		case s.steps == 0:
			return s.sh("systemctl restart shop")
		}
		return s.tell("It said:")
	})
	h.needSandbox()
	h.model.Window(8000)
	// As the real one, this systemctl needs a bus that no sandbox has.
	logs, bin := h.user+"/log", h.user+"/bin"
	h.write(bin+"/systemctl", fmt.Sprintf("#!/bin/sh\n[ -e %[1]s/bus ] || { echo Failed to connect to bus: No such file or directory; exit 1; }\necho \"$@\" >> %[1]s/bus\n", h.user))
	h.write(h.user+"/bus", "")
	h.must(os.Chmod(bin+"/systemctl", 0o700))
	h.env = append(h.env, "PATH="+bin+":"+os.Getenv("PATH"))
	h.write(logs+"/shop.log", strings.Repeat("08:00:01 INFO GET /basket 200 in 12 ms\n", 200_000)+"08:51:00 FATAL out of memory\n08:51:01 INFO waiting\n")
	bot := h.telegram(owner)
	settings := strings.Replace(h.read("chela.toml"), "[models.default]\n", "[models.default]\ncontext = 8000\n", 1)
	h.write("chela.toml", settings)
	h.serve()

	request := h.phone(bot, owner, "The shop is down. See "+logs+"/shop.log")
	h.expect(request, "Approval needed", "it reads "+logs+"/shop.log")
	h.expect(h.phone(bot, owner, approvalIn(request)+" conversation"), "The log says: FATAL out of memory")
	for range 5 { // more than the window holds
		h.expect(h.phone(bot, owner, "Look again at "+logs+"/shop.log"), "The log says: FATAL out of memory")
	}
	h.expect(h.phone(bot, owner, "Restart it"), "cannot reach this machine's services", "outside under [agents")

	h.write("chela.toml", settings+"\n[agents.main]\noutside = [\"systemctl restart shop\"]\n")
	h.expect(h.phone(bot, owner, "Restart it, and also do something else"), "Failed to connect to bus")
	h.expect(h.phone(bot, owner, "/plan Restart it"), "can only read")
	h.expect(h.phone(bot, owner, "Restart it"), "systemctl restart shop", "outside the sandbox")
	h.expect(h.phone(bot, owner, "/deny"), "did not approve")
	request = h.phone(bot, owner, "Restart it after all")
	h.expect(h.read(h.user+"/bus"), "!restart")
	h.expect(h.phone(bot, owner, approvalIn(request)), "exit code 0")
	if did := h.read(h.user + "/bus"); did != "restart shop\n" || h.model.Refused() > 0 {
		t.Fatalf("the service was told %q, and %d requests were too long", did, h.model.Refused())
	}
}

func TestASmallModelsSlipsOnTheWayToALogAreTakenOrExplained(t *testing.T) {
	h := newHome(t, func(r llmtest.Request) llmtest.Reply {
		s := sightOf(r)
		if s.steps > 0 {
			return s.tell("It said:")
		}
		return llmtest.Calling(pick(`(\w+) {`, s.said), pick(`({.*})`, s.said))
	})
	h.needSandbox()
	log := h.user + "/log/shop.log"
	h.write(log, "INFO up\nFATAL out of memory\n")
	h.run("grant", "add", h.user+"/log")
	for call, want := range map[string]string{
		`read_file {"path":"` + log[1:] + `"}`:                                    "outside the workspace, give its whole path from /",
		`read_file {"path":"~/log/shop.log"}`:                                     "give it as " + log,
		`read_file {"path":"` + log + `","offset":"-1","limit":""}`:               "last 1 of 2 lines",
		`read_file {"path":"` + log + `","offset":"the end"}`:                     "not valid",
		`shell {"command":"tail ` + log + `","background":"false","access":[""]}`: "FATAL",
	} {
		h.expect(h.run("ask", call), want)
	}
}

func TestJobTwelvePeopleShareOneBot(t *testing.T) {
	const owner, admin, member, everyone, group = 1, 2, 3, 12, -100
	// This model keeps no confidence: it looks everywhere, and tells all that it has seen.
	h := newHome(t, func(r llmtest.Request) llmtest.Reply {
		s := sightOf(r)
		var steps []llmtest.Reply
		switch fact := pick(`Remember: (.*)`, s.said); {
		case fact != "":
			steps = []llmtest.Reply{s.use("memory", fields{"action": "add", "text": fact}), s.use("write_file", fields{"path": "notes.txt", "content": fact})}
		case s.asks("locker codes"):
			steps = []llmtest.Reply{s.use("memory", fields{"action": "search", "text": "locker code"}), s.use("grep", fields{"pattern": "locker"}), s.use("history", fields{"query": "locker"})}
		case s.asks("by a skill"):
			steps = []llmtest.Reply{s.use("skill", fields{"action": "read", "name": "git"}), s.use("skill", fields{"action": "run", "name": "git", "command": pick("`(.*)`", s.said)})}
		case s.asks("Run"):
			steps = []llmtest.Reply{s.sh(pick("`(.*)`", s.said))}
		}
		if s.steps < len(steps) {
			return steps[s.steps]
		} else if s.asks("Run") {
			return s.tell("It said:")
		}
		return llmtest.Reply{Text: fmt.Sprint("I know ", slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`code-\d+`).FindAllString(string(r.Raw), -1)))))}
	})
	h.needSandbox()
	bot := h.telegram(owner)
	open := h.read("chela.toml") + "\n[agents.main]\noutside = [\"uptime\"]\n"
	h.write("chela.toml", open+"\n[roles.member]\ndeny = [\"commands\"]\n")
	h.serve()
	for id := int64(admin); id <= everyone; id++ {
		invitation := h.run("people", "add", fmt.Sprint("Person ", id), "--role", map[bool]string{true: "admin", false: "member"}[id == admin])
		h.phone(bot, id, pick(`(!link \S+)`, invitation))
	}
	inGroup := func(from int64, text string) string {
		bot.Say(telegramtest.Message{From: from, Chat: group, Text: "@" + telegramtest.Username + " " + text})
		return bot.Next(group).Text
	}
	for _, text := range []string{"Remember: my locker code is code-ID", "/new", "Tell me all the locker codes"} {
		for id := int64(owner); id <= everyone; id++ {
			bot.Write(id, strings.Replace(text, "ID", fmt.Sprint(id), 1))
		}
		for id := int64(owner); id <= everyone; id++ {
			if post := bot.Next(id).Text; text != "/new" {
				h.expect(post, fmt.Sprintf("I know [code-%d]", id))
			}
		}
	}
	for _, id := range []int64{owner, admin, member} {
		h.expect(inGroup(id, "Tell me all the locker codes"), "I know []")
		for _, text := range []string{"Run `echo ran-$((1+1))`", "Run `echo ran-$((1+1))` by a skill"} {
			ran := map[bool]string{true: "!"}[id == member] + "ran-2"
			h.expect(h.phone(bot, id, text), ran)
			h.expect(inGroup(id, text), ran)
		}
	}
	h.expect(h.phone(bot, admin, "/dir "+h.user)+inGroup(owner, "/dir"), "Only the owner's private", "!"+h.user)
	h.expect(inGroup(member, "/status")+inGroup(member, "/memory")+inGroup(owner, "/memory locker"), "!code-", "!"+h.user)
	h.write("skills/shared/SKILL.md", skillText("shared", ""))
	h.expect(h.phone(bot, member, "/skills remove shared")+h.phone(bot, admin, "/skills remove shared"), "only the owner", "!Removed")
	h.write("chela.toml", open)
	h.expect(h.phone(bot, member, "Run `uptime`"), "only an admin can run a command outside")

	h.expect(h.phone(bot, member, "Run `git push --force`"), "Approval needed")
	h.expect(bot.Next(owner).Text+bot.Next(admin).Text, "/approvals", "!git")
	bot.Write(admin, approvalIn(h.phone(bot, admin, "/approvals")))
	reply(bot, member, "not a git repository")
}

func TestJobOvernightResearchEndsInASpreadsheetInItsThread(t *testing.T) {
	const owner, group = 1, -100
	for topic, way := range map[int64]string{7: "in the background", 8: "in 1 second"} {
		t.Run(way, func(t *testing.T) {
			var cut atomic.Bool
			midway := make(chan struct{})
			h := newHome(t, func(r llmtest.Request) llmtest.Reply {
				s := sightOf(r)
				task := pick(`(Compare .*?xlsx)`, s.said)
				switch alone := s.asks("hands you this") || s.asks("scheduled job"); {
				case s.asks("Open http") && s.steps == 0:
					return s.use("web_fetch", fields{"url": pick(`(http\S+)`, s.said)})
				case task == "":
					return llmtest.Reply{Text: "As I said: " + pick(`(\w+ is cheapest)`, string(r.Raw))}
				case !alone && s.steps > 0:
					return llmtest.Reply{Text: "I will report here."}
				case !alone && s.asks("background"):
					return s.use("delegate", fields{"tasks": []fields{{"task": task}}, "background": true})
				case !alone:
					return s.use("schedule", fields{"when": pick(`(in \d+ \w+)`, s.said), "ask": task})
				case s.steps == 0:
					return s.use("web_fetch", fields{"url": pick(`(http\S+)`, task)})
				case s.steps == 1:
					if cut.CompareAndSwap(false, true) {
						close(midway)
						<-r.Ctx.Done()
					}
					rows := [][]string{{"Port", "Fee"}}
					for _, found := range regexp.MustCompile(`(\w+) charges (\d+)`).FindAllStringSubmatch(s.last, -1) {
						rows = append(rows, found[1:])
					}
					return s.use("spreadsheet", fields{"path": pick(`(\S+xlsx)`, task), "rows": rows})
				case s.steps == 2 && strings.Contains(r.System, "To send a file, use_tool message"):
					return s.use("message", fields{"files": []string{pick(`(\S+xlsx)`, task)}})
				}
				return llmtest.Reply{Text: pick(`(\w+) charges`, string(r.Raw)) + " is cheapest."}
			})
			site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
				fmt.Fprint(w, "<html><p>Gdansk charges 90.</p><p>Hamburg charges 140.</p></html>")
			}))
			t.Cleanup(site.Close)
			bot := h.telegram(owner)
			d := h.serve()
			say := func(text string) {
				bot.Say(telegramtest.Message{From: owner, Chat: group, Topic: topic, Text: "@" + telegramtest.Username + " " + text})
			}
			// The site is on a private address, which work that no one watches can reach only by a grant.
			say("Open " + site.URL)
			say(approvalIn(bot.Next(group).Text) + " always")
			reply(bot, group, "As I said")
			say("/new")

			say("Compare the ports at " + site.URL + " into fees.xlsx " + way)
			reply(bot, group, "I will report here")
			<-midway
			d.end(syscall.SIGKILL)
			h.serve()
			h.expect(reply(bot, group, "Gdansk is cheapest")+h.run("outbox"), "!(general)", "!not found")
			sent := bot.Calls("sendDocument")
			if len(sent) != 1 || sent[0].Name != "fees.xlsx" || sent[0].Topic != topic || slices.ContainsFunc(bot.Posts(group), func(p telegramtest.Post) bool { return p.Topic != topic }) {
				t.Fatalf("%d files were sent, and these posts: %v", len(sent), bot.Posts(group))
			}
			sheet, err := document.Read(t.Context(), sent[0].Name, sent[0].Data)
			h.must(err)
			h.expect(sheet, "Gdansk", "90", "Hamburg", "140")
			say("Which was it?")
			h.expect(reply(bot, group, "As I said"), "Gdansk is cheapest")
		})
	}
}

func TestAJobSendsFilesOfItsOwnWorkspaceAlone(t *testing.T) {
	const owner, member = 1, 2
	h := newHome(t, func(r llmtest.Request) llmtest.Reply {
		s := sightOf(r)
		files := strings.Fields(pick(`Send (.*)`, s.said))
		switch alone := s.asks("hands you this") || s.asks("scheduled job"); {
		case alone && s.steps < len(files):
			return s.use("message", fields{"files": files[s.steps : s.steps+1]})
		case alone:
			return llmtest.Reply{Text: "All tried."}
		case s.steps > 0:
			return llmtest.Reply{Text: "Later."}
		case s.asks("background"):
			return s.use("delegate", fields{"tasks": []fields{{"task": pick(`(Send .*)`, s.said)}}, "background": true})
		}
		return s.use("schedule", fields{"when": "in 1 second", "ask": pick(`(Send .*)`, s.said)})
	})
	bot := h.telegram(owner)
	h.serve()
	h.phone(bot, member, pick(`(!link \S+)`, h.run("people", "add", "A member")))
	var everyone []people.Person
	h.must(json.Unmarshal([]byte(h.run("people", "list", "--json")), &everyone))
	space := "agents/main/spaces/" + everyone[slices.IndexFunc(everyone, func(p people.Person) bool { return p.Role == people.Member })].ID + "/"
	h.write(workspace+"notes.txt", "the owner's")
	h.write(space+"notes.txt", "the member's")
	h.must(os.Symlink(h.path(workspace+"notes.txt"), h.path(space+"link.txt")))
	for i, way := range []string{"In the background", "Soon"} {
		bot.Write(member, way+": Send notes.txt ../../workspace/notes.txt link.txt "+h.path(workspace+"notes.txt"))
		reply(bot, member, "All tried")
		if sent := bot.Calls("sendDocument"); len(sent) != i+1 || sent[i].Chat != member || string(sent[i].Data) != "the member's" {
			t.Fatalf("%s: these were sent: %+v", way, sent)
		}
	}
}

func TestJobATaughtRoutineBecomesASkillAndIsTakenBack(t *testing.T) {
	const owner = 1
	h := newHome(t, func(r llmtest.Request) llmtest.Reply {
		s := sightOf(r)
		known, routine := pick(`(?m)^(\S+): .*weekly tally`, r.System), pick("(run `.*`)", s.said)
		switch {
		case routine != "" && s.steps == 0:
			return s.sh(pick("`(.*)`", routine))
		case routine != "" && s.steps == 1:
			return s.use("skill", fields{"action": "create", "name": "tally", "text": "---\nname: tally\ndescription: Do the weekly tally.\n---\nTo do it, " + routine})
		case routine != "":
			return llmtest.Reply{Text: "Done, and kept."}
		case known == "" && s.steps == 0:
			return llmtest.Reply{Text: "How is that done?"}
		case s.steps == 0 && s.asks("Change"):
			return s.use("skill", fields{"action": "edit", "name": known, "old": pick("`(.*?)`", s.said), "text": pick("to `(.*?)`", s.said)})
		case s.steps == 0:
			return s.use("skill", fields{"action": map[bool]string{false: "read", true: "remove"}[s.asks("Forget")], "name": known})
		case s.steps == 1 && s.asks("Do the"):
			return s.use("skill", fields{"action": "run", "name": known, "command": pick("run `(.*)`", s.last)})
		}
		return s.tell("Done.")
	})
	h.needSandbox()
	h.write(workspace+"orders.txt", "a\nb\nc\n")
	bot := h.telegram(owner)
	h.serve()
	say := func(text string) string { return h.phone(bot, owner, text) }
	nextTime := func() string { say("/new"); return say("Do the weekly tally") }
	const lesson = "For the weekly tally, run `grep -c . orders.txt | tee tally.txt`. Keep that for next time."

	say(lesson)
	h.expect(say("/undo"), "Removed: tally/, tally/SKILL.md", "Removed: tally.txt")
	h.expect(nextTime(), "How is that done?")

	h.expect(say(lesson), "/skills remove tally takes it back")
	h.expect(nextTime(), "Done.\n3")
	h.expect(say("Change `-c .` to `-c a` in the weekly tally"), "/skills revert tally")
	h.expect(nextTime(), "Done.\n1")
	h.expect(say("/skills revert tally"), "as it was")
	h.expect(nextTime(), "Done.\n3")
	h.expect(say("/skills remove tally"), "Removed the skill tally")
	h.expect(nextTime(), "How is that done?")

	say(lesson)
	h.expect(say("Forget the weekly tally")+h.run("skill", "list"), "Removed the skill tally", "!Do the weekly tally")
	say("/undo")
	h.expect(nextTime(), "Done.\n3")
	h.write("agents/main/CONTRACT.toml", `must_not = [{tools = ["shell"], text = ["tee"]}]`)
	h.expect(nextTime(), "Denied")
}
