package e2e

import (
	"strings"
	"testing"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/simplifiedchinese"
	"golang.org/x/text/encoding/unicode"
)

func TestFilesAsWindowsSavesThem(t *testing.T) {
	const western, chinese = "Zoë serves crème brûlée for 4 €", "我们的咖啡馆每天早上八点开门，晚上十点关门，周末也是一样的"
	for name, c := range map[string]struct {
		encoding.Encoding
		words string
	}{
		"UTF-8":        {unicode.UTF8BOM, western},
		"UTF-16":       {unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), western},
		"Windows-1252": {charmap.Windows1252, western},
		"GBK":          {simplifiedchinese.GBK, chinese},
	} {
		t.Run(name, func(t *testing.T) {
			h := newHome(t, obedient)
			for path, text := range map[string]string{
				"agents/main/SOUL.md":             "soul: §",
				"agents/main/MEMORY.md":           "- memory: §",
				"agents/main/workspace/AGENTS.md": "project: §",
				"agents/main/workspace/t.csv":     "name;price\n§;1,5",
				pages + "Cafe.md":                 "--- \nlayer: core\n--- \npage: §",
				"skills/menu/SKILL.md":            "---\nname: menu\ndescription: §\n---\nBe brief.",
				"wiki/people/z.md":                "---\nname: §\nrole: member\n---",
			} {
				saved, err := c.NewEncoder().String(strings.NewReplacer("§", c.words, "\n", "\r\n").Replace(text + "\n"))
				h.must(err)
				h.write(path, saved)
			}
			h.expect(h.use("read_file", `{"path":"t.csv"}`), c.words+";1,5")
			h.expect(h.lastRequest().System, "soul: "+c.words, "memory: "+c.words, "project: "+c.words, "page: "+c.words)
			h.expect(h.run("skill", "list")+"|"+h.run("people", "sync", "--yes"), c.words+"\n", "Add "+c.words)
			h.run("wiki", "write", "Cafe", "It is shut on Mondays.")
			h.expect(h.read(pages+"Cafe.md"), "layer: core", c.words, "Mondays")
		})
	}
}

func TestAPasswordIsNeverGuessedAt(t *testing.T) {
	h := newHome(t, obedient)
	h.write(".env", "# cl\xe9\r\nA=b # cl\xe9\r\nPASSWORD=Zo\xeb\r\n")
	h.expect(h.fail("ask", "hi"), ".env:3", "save the file as UTF-8")
}
