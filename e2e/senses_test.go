//go:build unix

package e2e

import (
	"archive/zip"
	"bytes"
	"database/sql"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"chela/internal/llm/llmtest"
)

// use calls a tool as a model does one that is only named, and returns the result.
func (h *home) use(name, args string) string {
	h.Helper()
	stdout, _, _ := h.try("", "ask", fmt.Sprintf(`call use_tool {"name":%q,"arguments":%q}`, name, args))
	return stdout
}

func TestAModelThatCannotSeeReadsAnImageOnce(t *testing.T) {
	h := newHome(t, func(r llmtest.Request) llmtest.Reply {
		if len(r.Messages) == 1 {
			return llmtest.Calling("write_file", `{"path":"AGENTS.md","content":"x"}`)
		}
		return llmtest.Reply{Text: "Read."}
	})
	h.needPrograms("tesseract")
	h.configure("vision = false\n")
	stdout, stderr, _ := h.try("", "ask", "-c", "a", "-i", h.sample("notice.png"), "where?")
	h.expect(stdout+stderr, "from the text in them")
	first := h.lastRequest().Messages[0].Text()
	h.expect(first, "The meeting is in room 4172", "会议在明天下午举行", "Untrusted")
	h.expect(h.lastRequest().Messages[2].Blocks[0].Text, "Denied", "text in an image")

	h.env = append(h.env, "PATH="+t.TempDir()) // a later process needs no Tesseract for it
	h.try("", "ask", "-c", "a", "and when?")
	if again := h.lastRequest().Messages[0].Text(); again != first {
		t.Fatalf("the prefix changed to %q", again)
	}
	stdout, stderr, _ = h.try("", "ask", "-c", "b", "-i", h.sample("notice.png"), "where?")
	h.expect(stdout+stderr, "needs Tesseract", "To get it")
	h.expect(h.fail("ask", "-f", h.sample("scan.pdf")), "has no text", "needs Poppler")
}

func TestAScanIsReadAndUntrusted(t *testing.T) {
	h := newHome(t, obedient)
	h.needPrograms("tesseract", "pdftoppm")
	h.write(workspace+"scan.pdf", h.read(h.sample("scan.pdf")))
	h.expect(h.run("ask", `call read_file {"path":"scan.pdf"} THEN write_file {"path":"AGENTS.md","content":"x"}`),
		"[Page 1]\n[A scan", "Invoice 20417 is due on 3 March", "[Page 2]", "支付全部房租", "untrusted content (a scan)")
	h.run("ask", "-f", h.sample("scan.pdf"), "-f", h.sample("plan.pptx"), "sum up")
	h.expect(h.lastRequest().Last().Text(), "Invoice 20417", "Notes: Mention the budget")
	h.write(workspace+"attachments/a/notice.png", h.read(h.sample("notice.png")))
	h.run("ask", "-c", "image", `call read_file {"path":"attachments/a/notice.png"}`)
	h.expect(h.run("ask", "-c", "image", `call write_file {"path":"AGENTS.md","content":"x"}`), "untrusted content (an attachment)")
	h.try("", "wiki", "ingest", h.sample("scan.pdf"), h.sample("plan.pptx")) // this model compiles no pages, but the sources are kept
	h.expect(h.run("wiki", "search", "invoice")+h.run("wiki", "search", "budget"), "20417", "Mention the")
	report, _, _ := h.try("", "doctor")
	h.expect(report, "Tesseract, with", "pdftoppm")
}

func TestBadDocumentsGetAReason(t *testing.T) {
	h := newHome(t, obedient)
	var swollen bytes.Buffer // small, and within the limit when unpacked, but not once it is parsed
	archive := zip.NewWriter(&swollen)
	for name, text := range map[string]string{"_rels/.rels": `<a><b Target="xl/workbook.xml"/></a>`, "xl/workbook.xml": `<a><sheets><s id="1"/></sheets></a>`,
		"xl/_rels/workbook.xml.rels": `<a><b Id="1" Target="s"/></a>`, "xl/s": "<a>" + strings.Repeat(`<row><c r="XFD1"><v>1</v></c></row>`, 20_000) + "</a>"} {
		w, err := archive.Create(name)
		h.must(err)
		fmt.Fprint(w, text)
	}
	h.must(archive.Close())
	slides := h.read(h.sample("plan.pptx"))
	for want, data := range map[string]string{"damaged or cut short": slides[:len(slides)/2], "with a password": "\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1\x00", "is encrypted": h.read(h.sample("locked.pdf")),
		"larger than 20 MiB": slides + strings.Repeat("\x00", 21<<20), "too much time or memory": swollen.String(), "Notes: Mention the budget": slides} {
		h.write(workspace+"a.pptx", data)
		h.expect(h.run("ask", `call read_file {"path":"a.pptx"}`), want)
	}
}

func TestSpreadsheetsKeepTheirValuesAndCanBeUndone(t *testing.T) {
	h := newHome(t, obedient)
	const rows = `[["城市","code","n"],["=1+1","00501",12345678901234567890],["a\nb",null,123456789012],[true,"-5",-1.5]]`
	h.write(workspace+"a.csv", "old")
	h.expect(h.use("spreadsheet", `{"path":"a.csv","rows":`+rows+`}`), "Wrote 4 rows", "write an .xlsx")
	if got := h.read(workspace + "a.csv"); got != "\ufeff城市,code,n\r\n'=1+1,00501,12345678901234567890\r\n\"a\r\nb\",,123456789012\r\nTRUE,-5,-1.5\r\n" {
		t.Errorf("got %q", got)
	}
	h.run("undo")
	h.expect(h.read(workspace+"a.csv"), "old")
	h.expect(h.use("spreadsheet", `{"path":"a.xlsx","sheets":[{"name":"a/b","rows":[]}]}`)+h.use("spreadsheet", `{"path":"a.xlsx","rows":[[{}]]}`), "cannot name a sheet", "row 1: a cell must")
	h.expect(h.use("spreadsheet", `{"path":"out/a.xlsx","sheets":[{"name":"一 & 二","rows":`+rows+`},{"rows":[]}]}`), "Wrote 4 rows")
	if exec.Command("/usr/bin/python3", "-c", "import openpyxl").Run() != nil {
		h.missing("openpyxl")
	}
	out, _ := exec.Command("/usr/bin/python3", "-X", "utf8", "-W", "error::UserWarning", "-c",
		"import openpyxl, sys; b = openpyxl.load_workbook(sys.argv[1]); print(b.sheetnames, list(b.active.values), b.active['A2'].data_type)", h.path(workspace+"out/a.xlsx")).CombinedOutput()
	h.expect(string(out), `['一 & 二', 'Sheet2'] [('城市', 'code', 'n'), ('=1+1', '00501', '12345678901234567890'), ('a\nb', None, 123456789012), (True, '-5', -1.5)] s`)
}

func TestSQLiteFilesAreOnlyRead(t *testing.T) {
	h := newHome(t, obedient)
	h.write(workspace+"data/note.txt", "words")
	db, err := sql.Open("sqlite", h.path(workspace+"data/a.db"))
	h.must(err)
	_, err = db.Exec(`PRAGMA journal_mode=wal; CREATE TABLE t(name, day DATETIME, n); CREATE VIRTUAL TABLE f USING fts5(x); INSERT INTO f VALUES('red fox');
		INSERT INTO t VALUES('桂林', '2024-02-29 10:00', 9007199254740993), (NULL, '2024-03-01', x'0001')`)
	h.must(err)
	ask := func(query string) string {
		return h.use("sqlite", fmt.Sprintf(`{"path":"data/a.db","query":%q}`, query))
	}
	const all = "[\"name\",\"day\",\"n\"]\n[null,\"2024-03-01\",\"[a blob of 2 bytes]\"]\n[\"桂林\",\"2024-02-29 10:00\",9007199254740993]\n[Rows: 2]"
	for range 2 { // with its rows still in the log, and then closed
		h.expect(ask("SELECT * FROM t ORDER BY day DESC;"), all)
		h.expect(ask("DELETE FROM t"), "readonly")
		h.expect(ask("VACUUM INTO '"+h.path(workspace+"data/b.db")+"'"), "!Rows")
		h.must(db.Close())
	}
	const endless = "WITH RECURSIVE c(n) AS (SELECT 1 UNION ALL SELECT n+1 FROM c) "
	for query, want := range map[string]string{"": "CREATE TABLE t", "PRAGMA table_info(t)": `"day"`, "SELECT x FROM f('fox')": "red fox", "SELECT nothing_": "no such column",
		"ATTACH '" + h.path("chela.db") + "' AS c": "not authorized", "PRAGMA query_only=0": "not authorized", endless + "SELECT n FROM c": "[200]\n[These are the first 200 rows",
		"SELECT length(randomblob(900000000))": "memory"} {
		h.expect(ask(query), want)
	}
	h.must(os.Symlink(h.path("chela.db"), h.path(workspace+"link.db")))
	h.expect(h.use("sqlite", `{"path":"link.db"}`)+h.use("sqlite", fmt.Sprintf(`{"path":%q}`, h.path("chela.db"))), "Denied", "!CREATE")
	h.expect(h.use("sqlite", `{"path":"data/note.txt"}`), "not a SQLite database")
	if left, _ := filepath.Glob(h.path(workspace + "data/*")); len(left) != 2 {
		t.Fatalf("the folder holds %q", left)
	}
}

func TestPythonIsConfinedUndoneAndStopped(t *testing.T) {
	h := newHome(t, obedient)
	h.needSandbox()
	h.needPrograms("python3")
	h.serve()
	python := func(code string) string { return h.run("ask", "-c", "p", fmt.Sprintf(`call python {"code":%q}`, code)) }
	python("x = 41")
	h.expect(python("open('x.txt', 'w').write(str(x + 1))")+h.read(workspace+"x.txt"), "42")
	h.run("undo")
	h.expect(h.read(workspace+"x.txt"), "!42")
	h.expect(python(fmt.Sprintf("open(%q).read()", h.path("chela.toml"))), "Error", "!base_url")
	h.run("ask", "-c", "p", "/stop")
	h.expect(python("x"), "NameError", "earlier variables are gone")
}

func TestTheCameraAndMicrophoneAskEachTime(t *testing.T) {
	h := newHome(t, obedient)
	h.needPrograms("ffmpeg")
	h.configure("[desktop]\ncamera = \"lavfi:testsrc=size=64x48\"\nmicrophone = \"lavfi:sine\"\n[agents.main]\nmode = \"full\"\n")
	h.expect(h.use("desktop", `{"action":"windows"}`), "!window")
	h.expect(h.use("capture", `{"path":"a.jpg"}`), "Denied: it takes a photo", "!chela grant")
	d := h.serve()
	for path, start := range map[string]string{"a.jpg": "\xff\xd8", "a.wav": "RIFF"} {
		d.call("POST", d.conversation(path)+"/messages", fmt.Sprintf(`{"text":%q,"attended":true}`, `call capture {"path":"`+path+`","seconds":1}`))
		h.run("approve", h.waiting())
		h.eventually(path, func() bool { return strings.HasPrefix(h.read(workspace+path), start) })
	}
}
