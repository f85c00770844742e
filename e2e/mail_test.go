package e2e

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"chela/internal/channel/telegram/telegramtest"
	"chela/internal/mailbox"
	"chela/internal/mailbox/mailtest"
)

func TestMailIsSearchedReadAndAnsweredWithApproval(t *testing.T) {
	servers, h := mailtest.Start(t, "127.0.0.1:1"), newHome(t, obedient)
	me, friend := servers.Account("me@example.org"), servers.Account("friend@example.org")
	bot := h.telegram(1)
	h.write("chela.toml", h.read("chela.toml")+fmt.Sprintf("\n[mail]\naddress = %q\npassword = %q\nimap = %q\nsmtp = %q\n", me.Address, me.Password, me.IMAP, me.SMTP))
	raw, to, err := friend.Compose(mailbox.Draft{ID: "first", To: []string{me.Address}, Subject: "桂林 trip", Text: "Shall we go?", Files: []mailbox.File{{Name: "plan.txt", Data: []byte("Boats at noon.")}}})
	h.must(err)
	h.must(friend.Send(t.Context(), to, raw))
	first := func(a mailbox.Account) (m mailbox.Message) {
		s, err := a.Open(t.Context(), nil)
		h.must(err)
		h.eventually("a mail", func() bool {
			folder, err := s.Select("INBOX", nil).Wait()
			return err == nil && folder.NumMessages > 0
		})
		raw, err := s.Raw(mailbox.Entry{UID: 1})
		h.must(err)
		return mailbox.Parse(raw)
	}
	first(me)
	h.serve()
	ask := func(args, mark string) string {
		bot.Write(1, "call mail {"+args+"}")
		return reply(bot, 1, mark)
	}
	approve := func(request string) string {
		bot.Write(1, regexp.MustCompile(`/approve \S+`).FindString(request))
		return reply(bot, 1, "Results:")
	}
	bot.Say(telegramtest.Message{From: 1, Chat: -100, Text: "@" + telegramtest.Username + ` call mail {"action":"search"}`})
	h.expect(reply(bot, -100, "Results:"), "!1 found")
	bot.Write(1, "/mode full")
	reply(bot, 1, "full mode")
	ask(`"action":"send","to":["friend@example.org"],"text":"Unasked."`, "Approval needed")
	bot.Write(1, "/deny")
	h.eventually("the turn to end", func() bool {
		bot.Write(1, "/status")
		return strings.Contains(reply(bot, 1, "Now:"), "idle")
	})
	id := `"id":"` + regexp.MustCompile(`\d+/\d+/INBOX`).FindString(ask(`"action":"search","query":"桂林"`, "Results:")) + `"`
	h.expect(ask(`"action":"read",`+id, "Results:"), "Shall we go?", "plan.txt")
	h.expect(ask(`"action":"read","attachment":1,`+id, "Results:"), "Boats at noon.")
	h.expect(ask(`"action":"search","unread":true`, "Results:"), "1 found")
	h.expect(approve(ask(`"action":"draft","text":"Maybe.",`+id, "Approval needed")), "Drafts")
	h.expect(approve(ask(`"action":"send","to":["a@example.org\r\nBcc: b@example.org"],"text":"x"`, "Approval needed")), "not one mail address")
	request := ask(`"action":"send","to":["friend@example.org"],"subject":"Yes\r\nX-Added: 1","text":"Gladly.",`+id, "Approval needed")
	h.expect(request, "friend@example.org", "Gladly.", "!always")
	h.expect(approve(request), "was sent")
	if m := first(friend); m.Text != "Gladly." || m.Header.Has("X-Added") || !strings.Contains(m.Field("In-Reply-To"), "first@") {
		t.Errorf("this arrived: %v %q", m.Header.Map(), m.Text)
	}
	h.expect(ask(`"action":"search","folder":"sent"`, "Results:"), "1 found")
}
