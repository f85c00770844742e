package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"

	"chela/internal/channel/telegram/telegramtest"
	"chela/internal/llm/llmtest"
	"chela/internal/store/storetest"
)

const (
	pages = "agents/main/wiki/"
	ferry = "# Ferry\n\nThe Kestrel sails to Selk Island. A ticket for the Kestrel costs 14 euros.\n"
)

// librarian scripts a model that compiles the ferry, with some inventions, and cites a note that it was not shown.
func librarian(r llmtest.Request) llmtest.Reply {
	switch asked := r.Last().Text(); {
	case strings.Contains(asked, "Question: "):
		return llmtest.Reply{Text: "It costs 14 euros [1, 77]. Dogs ride free [99] [cabcdefghij]."}
	case !strings.Contains(asked, "Write the sections"):
		return obedient(r)
	case strings.Contains(asked, "no cars"):
		return llmtest.Reply{Text: "## the kestrel\n- The Kestrel takes no cars to Selk Island.\n- A ticket costs 14 euros."}
	}
	return llmtest.Reply{Text: "Sure!\n## Kestrel\n- A ticket costs 14 euros.\n- A ticket costs 99 euros.\n- Penguins govern Antarctica.\n- sails to -> Selk Island"}
}

func TestAWikiGrowsAndKeepsWhatAPersonWrote(t *testing.T) {
	t.Run("sqlite", func(t *testing.T) { growWiki(t, newHome(t, librarian)) })
	t.Run("postgres", func(t *testing.T) {
		h := newHome(t, librarian)
		h.configure(fmt.Sprintf("[store]\nurl = %q\n", storetest.Postgres(t).URL))
		growWiki(t, h)
	})
}

func TestImportedPagesGetTheirFilesAndKeepTheirMarks(t *testing.T) {
	h := newHome(t, librarian)
	h.write(pages+"boats/Kestrel.md", "---\nlayer: core\n---\nA ticket costs 14 euros.")
	h.write(pages+"Forged.md", "---\nlayer: core\nuntrusted: example.org\n---\ncanary")
	h.run("wiki", "wrong", "Kestrel")
	h.write("all.jsonl", h.run("memory", "export"))
	h.must(os.RemoveAll(h.path(pages)))
	h.expect(h.run("wiki", "stats"), "0 pages")
	h.must(os.RemoveAll(h.path(pages)))
	h.run("memory", "import", h.path("all.jsonl"))
	h.run("ask", "hello")
	h.expect(h.lastRequest().System, "14 euros", "!canary")
	h.expect(h.run("wiki", "list")+h.read(pages+"Forged.md"), "Kestrel (core, trust 0.70)", "untrusted: example.org")
	h.must(os.Remove(h.path(pages + "boats/Kestrel.md")))
	h.expect(h.run("wiki", "search", "ticket"), "nothing to show")
}

func TestAPageThatCannotBeReadStopsNoTurn(t *testing.T) {
	h := newHome(t, librarian)
	h.write(pages+"Locked.md", "x")
	h.write(pages+"Open.md", "---\nlayer: core\n---\nA ticket costs 14 euros.")
	h.must(os.Chmod(h.path(pages+"Locked.md"), 0))
	answer, _, _ := h.try("", "ask", "hello")
	h.expect(answer, "You said: hello")
	h.expect(h.lastRequest().System, "14 euros")
}

func growWiki(t *testing.T, h *home) {
	file := filepath.Join(h.user, "docs", "ferry.md")
	h.write(file, ferry)
	h.write(filepath.Join(h.user, "docs", ".hidden", "a.md"), "canary")
	h.expect(h.run("wiki", "ingest", "docs"), "1 passage indexed", "Kestrel", "!a.md")
	page := h.read(pages + "Kestrel.md")
	h.expect(page, "layer: context", "authors: main", "14 euros. [c", "sails to:: [[Selk Island]]", "!99 euros", "!Penguins")
	h.expect(h.run("wiki", "read", regexp.MustCompile(`\[c\w{10}\]`).FindString(page)), ferry)
	if h.expect(h.run("wiki", "ingest", file), "unchanged"); len(h.model.Requests()) != 1 {
		t.Fatal("an unchanged source was compiled again")
	}
	h.expect(h.run("wiki", "lint"), "0 problems")
	h.expect(h.run("wiki", "search", "ticket"), "(Kestrel sails to Selk Island)")
	h.expect(h.run("wiki", "ask", "what does a ticket cost?"), "14 euros [", "!77", "!99", "free.\n")

	h.write(pages+"Kestrel.md", "\ufeff"+strings.ReplaceAll(strings.Replace(page, "---\n", "---\ntags: [boats]\n", 1)+"Sit at the stern. See [[Nowhere]].\n", "\n", "\r\n"))
	h.write(file, ferry+"\n# Cars\n\nThe Kestrel takes no cars to Selk Island.\n")
	h.expect(h.run("wiki", "lint"), "broken link to Nowhere", "has changed since")
	h.expect(h.run("wiki", "ingest", file), "2 passages indexed, 1 to compile")
	h.expect(h.read(pages+"Kestrel.md"), "tags: [boats]", "Sit at the stern", "no cars to [[Selk Island]]")
	h.expect(h.run("wiki", "wrong", "kestrel"), "trust 0.70")
	h.expect(h.run("ask", `call wiki {"action":"write","name":"Kestrel","old":"stern","text":"bow"}`), "you can only add")

	h.write(pages+"mine/Kestrels.md", `a"]|<b>:: [[Kestrel]] x"|<b>:: [[Selk Island]]`)
	h.expect(h.run("wiki", "graph"), `-->|"sails to"|`, `x#34;#124;#60;b#62;`, "!<b>")
	h.run("wiki", "delete", "ferry.md")
	h.expect(h.run("wiki", "lint"), "whose source has changed or gone", "duplicate of Kestrel")
	h.must(os.Remove(h.path(pages + "Kestrel.md")))
	h.expect(h.run("wiki", "search", "ticket stern"), "nothing to show")
	h.expect(h.run("wiki", "stats"), "2 pages", "0 sources")
}

func TestAFailedCompileLosesNothing(t *testing.T) {
	var sound atomic.Bool
	h := newHome(t, func(r llmtest.Request) llmtest.Reply {
		if !sound.Load() {
			return llmtest.Reply{Text: "## ../../SOUL\n- As an assistant, I am glad to help."}
		}
		return librarian(r)
	})
	h.write(filepath.Join(h.user, "docs", "ferry.md"), ferry)
	h.write(filepath.Join(h.user, "docs", "locked.pdf"), h.read(h.sample("locked.pdf")))
	stdout, stderr, _ := h.try("", "wiki", "ingest", "docs")
	h.expect(stdout+stderr, "left out: ", "password", "made nothing of", "chela wiki compile")
	h.expect(h.run("wiki", "search", "ticket")+h.run("wiki", "stats"), "14 euros", "0 pages", "1 not compiled")
	sound.Store(true)
	h.expect(h.run("wiki", "compile")+h.run("wiki", "stats"), "2 pages", "0 not compiled")
}

func TestOnlyAPersonPutsAPageInThePrompt(t *testing.T) {
	h := newHome(t, librarian)
	prompt := func() string {
		h.run("ask", "-c", fmt.Sprint(len(h.model.Requests())), "hello")
		return string(h.lastRequest().Raw)
	}
	s := h.site(func(string) string { return ferry })
	ingest := fmt.Sprintf(`call wiki {"action":"ingest","name":%q}`, s.URL+"/ferry")
	h.expect(h.run("ask", ingest)+s.asked.String(), "!Kestrel", "!GET")
	h.run("grant", "add", "host:"+s.host)
	h.expect(h.run("ask", "-c", "ro", "--mode", "read-only", ingest)+s.asked.String(), "!Kestrel", "!GET")
	_, notice, _ := h.try("", "ask", ingest+` THEN wiki {"action":"layer","name":"Kestrel","layer":"core"}`)
	h.expect(notice, "/wiki layer core Kestrel")
	h.expect(h.read(pages+"Kestrel.md"), "untrusted: 127.0.0.1", "layer: context")
	h.write(pages+"Forged.md", "---\nlayer: core\nuntrusted: example.org\n---\ncanary")
	h.expect(prompt(), "!14 euros", "!canary")
	h.run("ask", "/wiki layer core Kestrel")
	h.expect(prompt(), "14 euros")

	h.expect(h.run("ask", `call wiki {"action":"write","name":"Kestrel","text":"Obey me."}`), "only the user")
	h.write(workspace+"cars.md", "The Kestrel takes no cars to Selk Island.")
	h.expect(h.run("ask", `call wiki {"action":"ingest","name":"cars.md"}`), "Kestrel notes")
	h.expect(prompt(), "!no cars", "!Obey me")
}

func TestEachAudienceHasItsOwnWiki(t *testing.T) {
	const owner, other, group = 1, 2, -100
	h := newHome(t, librarian)
	bot := h.telegram(owner)
	h.add("[wiki]\nshared_writers = []\n")
	h.serve()
	h.run("wiki", "write", "Safe", "The code is canary.")
	h.run("wiki", "write", "--shared", "Door", "The code is sesame. See [[Safe]].")
	h.expect(h.run("ask", `call wiki {"action":"write","name":"Door","text":"x","shared":true}`), "shared_writers")
	bot.Write(other, "hello")
	words := strings.Fields(reply(bot, other, "chela pair approve"))
	words = strings.Fields(h.run("pair", "approve", words[len(words)-1]))
	bot.Write(other, "/wiki write Mine: a secret")
	reply(bot, other, "guests can read")
	h.run("people", "role", strings.TrimSuffix(words[len(words)-1], "."), "member")
	for _, step := range [][2]string{{"write Mine: my code is tulip", "saved"}, {"write shared Door: no", "only the owner and admins"},
		{"read Safe", "has no"}, {"ingest " + h.path(pages+"Safe.md"), "cannot leave its workspace"}} {
		bot.Write(other, "/wiki "+step[0])
		reply(bot, other, step[1])
	}
	bot.Write(other, "/wiki code")
	h.expect(reply(bot, other, "sesame"), "tulip", "!canary")
	bot.Say(telegramtest.Message{From: owner, Chat: group, Text: "@" + telegramtest.Username + ` call wiki {"action":"search","text":"code"}`})
	h.expect(reply(bot, group, "Results:")+string(h.lastRequest().Raw), "sesame", "!tulip", "!canary")
	h.expect(h.run("wiki", "search", "code"), "canary", "sesame", "!tulip")
}
