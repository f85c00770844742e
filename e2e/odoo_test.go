package e2e

import (
	"regexp"
	"strings"
	"testing"

	"chela/internal/connect/odoo/odootest"
)

func TestOdooIsTestedBeforeItIsSavedAndEachChangeIsApproved(t *testing.T) {
	const owner, other = 1, 2
	h, server := newHome(t, obedient), odootest.Start(t, 19)
	bot := h.telegram(owner)
	const search = `call use_tool {"name":"odoo_search","arguments":{"kind":"contacts","record":"Acme"}}`
	h.expect(h.run("ask", search), "no tool named")
	h.expect(string(h.lastRequest().Raw), "!Odoo")
	_, complaint, _ := h.try("wrong-key\n", "odoo", "connect", server.URL)
	h.expect(complaint+h.run("odoo"), "nothing was saved", "does not accept", "No agent is connected")
	said, _, _ := h.try(odootest.Key, "odoo", "connect", server.URL)
	h.expect(said, "main is connected to Odoo 19", "Administrator")
	h.expect(h.run("odoo", "--json")+h.read("chela.db")+h.read("chela.db-wal"), "!"+odootest.Key)
	h.expect(h.run("ask", search), "old@example.org")

	const write = `call odoo_write {"action":"update","kind":"contacts","record":"Acme","values":{"email":"new@example.org"}}`
	h.run("grant", "add", "service:Odoo")
	said, _, _ = h.try("", "ask", "--conversation", "script", write)
	h.expect(said, "no one is here to approve")
	h.serve()
	answer := func(request, mark string) string {
		h.expect(server.Calls(), "! write ")
		bot.Write(owner, regexp.MustCompile(`/approve \S+`).FindString(request))
		return reply(bot, owner, mark)
	}
	bot.Write(owner, write)
	request := reply(bot, owner, "Approval needed")
	h.expect(request, "Change Acme #1", "Email: old@example.org → new@example.org", "!always")
	server.Set("res.partner", 1, "email", "colleague@example.org")
	request = answer(request, "Approval needed")
	h.expect(request, "colleague@example.org → new@example.org", "have changed since")
	h.expect(answer(request, "Results:"), "Done.", "new@example.org")
	bot.Write(owner, "/mode read-only")
	reply(bot, owner, "read-only")
	bot.Write(owner, write)
	h.expect(reply(bot, owner, "Results:"), "read-only mode")

	bot.Write(other, "hello")
	words := strings.Fields(reply(bot, other, "chela pair approve"))
	h.run("pair", "approve", words[len(words)-1])
	ask := func() string {
		bot.Write(other, search)
		return reply(bot, other, "Results:")
	}
	h.try(odootest.Key, "odoo", "connect", server.URL, "--person", "members")
	h.expect(ask(), "no tool named")
	h.run("people", "role", regexp.MustCompile(`"id":"(\w+)"[^{}]*"role":"guest"`).FindStringSubmatch(h.run("people", "--json"))[1], "member")
	h.expect(ask(), "new@example.org")
	h.run("odoo", "remove", "--person", "members")
	h.expect(ask(), "no tool named")
}
