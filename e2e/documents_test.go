package e2e

import (
	"encoding/base64"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"chela/internal/channel/telegram/telegramtest"
)

func (h *home) sample(name string) string {
	path, err := filepath.Abs("../internal/document/testdata/" + name)
	h.must(err)
	return path
}

func TestToolsReadDocuments(t *testing.T) {
	h := newHome(t, obedient)
	for _, name := range []string{"lease.docx", "locked.pdf"} {
		h.write(workspace+name, h.read(h.sample(name)))
	}
	h.expect(h.run("ask", `call read_file {"path":"lease.docx","offset":3,"limit":3} THEN read_file {"path":"locked.pdf"}`),
		"!# Lease", "The rent is 1,200 euros", "offset=6", "the PDF is encrypted")
	s := h.site(func(path string) string { return h.read(h.sample(path[1:])) })
	h.run("grant", "add", "host:"+s.host)
	h.expect(h.run("ask", fmt.Sprintf(`call web_fetch {"url":"%s/hours.pdf"} THEN web_fetch {"url":"%[1]s/costs.xlsx"}`, s.URL)), "[Page 2]", "桂林山水", "25.6%")
}

func TestAnAttachmentIsStoredUntrustedAndReadableInFull(t *testing.T) {
	h := newHome(t, obedient)
	h.write("long.txt", strings.Repeat("All work and no play.\n", 3000)+"The last word.")
	h.run("ask", "-c", "files", "-f", h.sample("costs.xlsx"), "--file", h.path("long.txt"), "sum up")
	told := h.lastRequest().Last().Text()
	h.expect(told, "sum up", "25.6%", "Read all of it with read_file", "!The last word")
	path := regexp.MustCompile(`attachments/\w+/long.txt`).FindString(told)
	h.expect(h.run("ask", "-c", "files", fmt.Sprintf(`call read_file {"path":%q,"offset":3001} THEN write_file {"path":"AGENTS.md","content":"x"}`, path)),
		"The last word.", "untrusted content (an attachment)")
	h.run("ask", "--dir", t.TempDir(), "-f", h.path("long.txt"))
	h.expect(h.lastRequest().Last().Text(), "The last word.")
	h.expect(h.fail("ask", "-f", h.sample("locked.pdf")), "locked.pdf: the PDF is encrypted")

	d := h.serve()
	h.expect(d.call("POST", d.conversation("api")+"/messages", `{"files":[{"name":"../../SOUL.md","data":"`+base64.StdEncoding.EncodeToString([]byte("hi"))+`"}]}`), "HTTP 200")
	if stored, _ := filepath.Glob(h.path(workspace + "attachments/*/SOUL.md")); len(stored) != 1 {
		t.Fatal("the file was acknowledged, but is not among the attachments")
	}
}

func TestDocumentsFromTelegram(t *testing.T) {
	h := newHome(t, sighted)
	bot := h.telegram(1)
	h.serve()
	for name, want := range map[string]string{"lease.pdf": "The rent is 1,200 euros", "locked.pdf": "cannot be read: the PDF is encrypted"} {
		file := bot.Upload("application/pdf", 0, []byte(h.read(h.sample(name))))
		file["file_name"] = name
		bot.Say(telegramtest.Message{From: 1, With: telegramtest.Fields{"document": file}})
		reply(bot, 1, "I see")
		h.expect(h.lastRequest().Last().Text(), name, want)
	}
}
