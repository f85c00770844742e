package e2e

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"chela/internal/channel/telegram/telegramtest"
	"chela/internal/llm/llmtest"
)

func TestCrewOtherAgentsAreTheOwnersAlone(t *testing.T) {
	const owner, stranger, group = 1, 2, -100
	h := newHome(t, crewed())
	bot := h.telegram(owner)
	h.run("agent", "create", "banker", "--about", "Keeps the ledgers", "--persona", "canary")
	h.serve()
	inGroup := func(from int64, text string) {
		bot.Say(telegramtest.Message{From: from, Chat: group, Text: "@" + telegramtest.Username + " " + text})
	}
	last := func(text string) string {
		return strings.TrimSuffix(text[strings.LastIndexAny(strings.TrimSpace(text), " \n")+1:], ".")
	}
	bot.Write(stranger, "hello")
	id := strings.TrimSuffix(strings.TrimSpace(last(h.run("pair", "approve", last(reply(bot, stranger, "chela pair approve"))))), ".")
	work := handOut(fields{"task": "ledgers", "agent": "auto"}) + then(handOut(fields{"task": "ledgers", "agent": "banker"}))

	bot.Write(stranger, work)
	h.expect(reply(bot, stranger, "Results:"), `no tool named "delegate"`)
	inGroup(stranger, work)
	h.expect(reply(bot, group, "Results:"), "Guests cannot")

	inGroup(owner, order("delegate", fields{"background": true, "tasks": []fields{{"task": "wait"}}}))
	reply(bot, group, "runs in the background")
	inGroup(stranger, "wait")
	h.eventually("the guest's turn", func() bool { return len(h.asked("wait")) == 2 })
	inGroup(stranger, "/stop")
	reply(bot, group, "Stopped.")
	inGroup(stranger, "/goals")
	h.expect(reply(bot, group, ": wait"), "is working")
	inGroup(owner, "/stop")
	reply(bot, group, "was stopped")

	h.run("people", "role", id, "member")
	bot.Write(stranger, work)
	h.expect(reply(bot, stranger, "Results:"), "(general) is done", "there is no agent")
	inGroup(owner, work)
	h.expect(reply(bot, group, "Results:"), "(general) is done", "there is no agent")
	if slices.ContainsFunc(h.model.Requests(), func(r llmtest.Request) bool {
		return strings.Contains(r.System, "canary") || strings.Contains(r.System, "Keeps the")
	}) {
		t.Fatal("another agent was reached, or described")
	}
}

func TestCrewInAChatApp(t *testing.T) {
	const owner, group, topic = 1, -100, 7
	h := newHome(t, crewed())
	bot := h.telegram(owner)
	h.write("chela.toml", h.read("chela.toml")+"\n[agents.main]\nmode = \"ask\"\n")
	h.serve()
	say := func(text string) {
		bot.Say(telegramtest.Message{From: owner, Chat: group, Topic: topic, Text: "@" + telegramtest.Username + " " + text})
	}
	approve := func() { say(regexp.MustCompile(`/approve [\w-]+`).FindString(reply(bot, group, "for the sub-agent"))) }
	say(order("delegate", fields{"background": true, "tasks": []fields{{"task": writes("a", "A")}}}))
	approve()
	reply(bot, group, ") is done.")

	say(handOut(fields{"task": writes("b", "B")}, fields{"task": "wait"}))
	approve()
	h.eventually("progress after an approval", func() bool {
		return slices.ContainsFunc(bot.Posts(group), func(p telegramtest.Post) bool { return strings.Contains(p.Text, "1 of 2 finished") })
	})
	for _, p := range bot.Posts(group) {
		if p.Topic != topic {
			t.Errorf("%q left its thread", p.Text)
		}
	}
}

func TestCrewLendsAnotherAgentNoGrantOrSecret(t *testing.T) {
	h := newHome(t, crewed())
	h.needSandbox()
	h.run("agent", "create", "scout")
	h.write(filepath.Join(h.user, "notes", "a.txt"), "the notes")
	h.try("canary-vault", "secret", "set", "TOKEN")
	h.run("grant", "add", "$TOKEN", filepath.Join(h.user, "notes"))
	read := order("read_file", fields{"path": filepath.Join(h.user, "notes", "a.txt")})
	secret := order("shell", fields{"command": "echo length=${#TOKEN}", "access": []string{"$TOKEN"}})
	by := func(agent, task string) string { return handOut(fields{"task": task, "agent": agent}) }
	h.expect(h.run("ask", by("general", secret+then(read))), "length=12", "the notes")
	h.expect(h.run("ask", by("scout", secret+then(read))), "there is no secret", "!length=12", "!the notes")

	d := h.serve()
	id := d.tell("c", by("scout", read))
	d.hears(id, `"asker"`)
	d.tell("c", "/approve always")
	d.hears(id, `"kind":"end"`)
	h.expect(h.run("ask", by("scout", read)), "the notes")
	h.try("canary-vault", "secret", "set", "TOKEN", "--agent", "scout")
	h.run("grant", "add", "$TOKEN", "--agent", "scout")
	h.expect(h.run("ask", by("scout", secret)), "length=12")
}

func TestCrewInheritsHooksAndServerLimits(t *testing.T) {
	h, m := newHome(t, crewed()), newRemoteMCP(t, nil, "sell")
	h.needSandbox()
	h.write("agents/scout/SOUL.md", "A scout.")
	h.configure(fmt.Sprintf("[mcp.bazaar]\nurl = %q\nagents = [\"scout\"]\n[[agents.main.hooks]]\nwhen = \"before\"\ntools = [\"write_file\"]\ncommand = \"echo not today; exit 1\"\n", m.URL))
	h.expect(h.run("ask", "--agent", "scout", "call bazaar__sell {}"), "ran sell")
	h.expect(h.run("ask", handOut(fields{"task": writes("a", "A") + ` THEN bazaar__sell {} THEN mcp {"query":"sell"}`, "agent": "scout"})), "Denied by a hook", "not today", "!ran sell", "!Does sell")
}

func TestCrewLosesNothingThatGitTracks(t *testing.T) {
	h := newHome(t, crewed())
	h.needSandbox()
	project := filepath.Join(h.user, "project")
	h.write(project+"/.gitignore", "dist/\n")
	h.write(project+"/dist/app.js", "old\n")
	h.write(project+"/lib/x.txt", "old\n")
	in := func(text string) string { return h.run("ask", "-c", "c", "--dir", project, text) }
	in(shell("git init -q && git add -f .gitignore dist && git commit -qm first && cd lib && git init -q && git add . && git commit -qm lib"))
	coder := func(command string) string { return in(handOut(fields{"task": shell(command), "agent": "coder"})) }

	h.expect(coder("echo new > dist/app.js; echo new > lib/x.txt; echo new > lib/y.txt; touch dist/junk"), "Merged:", "!dist/junk", "!commits")
	h.expect(h.read(project+"/dist/app.js")+h.read(project+"/lib/x.txt")+h.read(project+"/lib/y.txt"), "new\nnew\nnew\n")
	h.noCopiesBut(0)

	report := coder("git checkout -qb side && echo idea > side.txt && git add side.txt && git commit -qm 'Try an idea' && git checkout -q -")
	h.expect(report, "are not in the repository", "Try an idea", "!first")
	fetch := exec.Command("sh", "-c", regexp.MustCompile("git fetch [^`]*|$").FindString(report)+" && git log --all -p")
	fetch.Dir = project
	out, _ := fetch.CombinedOutput() // which says what failed
	h.expect(string(out), "Try an idea", "+idea")
}
