package e2e

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"chela/internal/channel/telegram/telegramtest"
)

func TestBotsAreAddedChangedAndRemovedWithNoRestart(t *testing.T) {
	const me = 1001
	h := newHome(t, obedient)
	h.write("agents/desk/SOUL.md", "You work at the desk.")
	first, second := telegramtest.New(t), telegramtest.New(t)
	h.expect(h.run("channel", "status"), "There is no bot")
	add := func(token string, bot *telegramtest.Server, more ...string) string {
		stdout, stderr, _ := h.try(token+"\r\n", append([]string{"channel", "add", "Telegram", "--api-url", bot.URL}, more...)...)
		return stdout + stderr
	}
	h.expect(add("7001:wrong-secret", first), "nothing was saved", "token is wrong", "!wrong-secret")
	h.expect(add(telegramtest.Token, first, "--agent", "nobody"), "no agent has this name")
	h.expect(h.fail("channel", "add", "icq"), "there is no chat app", "telegram")
	_, unanswered, _ := h.try("", "channel", "add", "telegram")
	h.expect(unanswered, "no answer came", "!chela setup")
	added := add(telegramtest.Token, first)
	h.expect(added, "@"+telegramtest.Username, "Start `chela serve`")
	h.expect(h.read("chela.toml"), "[channels.telegram]", "!"+telegramtest.Token)
	h.expect(h.run("channel", "status"), "not running")

	d := h.serve()
	first.Write(me, regexp.MustCompile(`!link \w+`).FindString(added))
	reply(first, me, "is linked")
	h.expect(h.run("people"), "telegram:1001")
	add(telegramtest.Token, second, "--name", "front", "--agent", "desk")
	second.Write(me, "who?")
	second.Next(me)
	h.expect(h.lastRequest().System, "You work at the desk.")
	first.Write(me, "who?")
	first.Next(me)
	h.expect(h.lastRequest().System, "!You work at the desk.")
	if introductions := len(first.Calls("setMyCommands")); introductions > 1 {
		t.Fatal("adding a bot restarted another")
	}

	h.run("channel", "pause", "front")
	h.eventually("the pause", func() bool { return strings.Contains(h.run("channel", "status"), "front is paused") })
	second.Write(me, "/status")
	h.run("channel", "resume", "front")
	reply(second, me, "desk")
	h.run("channel", "remove", "front")
	h.eventually("the removal", func() bool { return !strings.Contains(h.run("channel", "status"), "front") })
	h.expect(h.read(".env"), "!FRONT")

	h.run("people", "unlink", "telegram:1001")
	first.Write(me, "and now?")
	reply(first, me, "chela pair approve")
	if status, _ := d.open(http.MethodPost, "/webhook/channel/telegram", "{}", "Authorization", "", "Host", "bot.example.org"); status != http.StatusServiceUnavailable {
		t.Fatalf("a webhook for a bot that has none got %d", status)
	}
}

func TestAChatKeepsTheContractAndSaysWhyAnAgentIsSilent(t *testing.T) {
	const me = 1001
	h := newHome(t, obedient)
	bot := h.telegram(me)
	h.write("agents/main/CONTRACT.toml", "[[must_not]]\nrule = \"Ledgers stay here.\"\npaths = [\"ledger.csv\"]\n")
	h.write(workspace+"ledger.csv", "1,2")
	h.serve()
	for _, to := range []string{"", "telegram:1001"} {
		bot.Write(me, `call use_tool {"name":"message","arguments":{"files":["ledger.csv"],"to":"`+to+`"}}`)
		h.expect(reply(bot, me, "Results:"), "Denied", "Ledgers stay here")
	}
	h.run("agent", "pause", "main")
	bot.Write(me, "hello?")
	h.expect(bot.Next(me).Text, "The agent main is paused")
}
