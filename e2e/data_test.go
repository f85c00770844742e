package e2e

import (
	"archive/zip"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"chela/internal/app"
	"chela/internal/archive"
	"chela/internal/channel/telegram/telegramtest"
	"chela/internal/llm/llmtest"
	"chela/internal/store"
	"chela/internal/store/storetest"
)

// onBothEngines gives test the [store] table of each.
func onBothEngines(t *testing.T, test func(t *testing.T, table string)) {
	t.Parallel()
	t.Run("sqlite", func(t *testing.T) { test(t, "") })
	t.Run("postgres", func(t *testing.T) { test(t, fmt.Sprintf("\n[store]\nurl = %q\n", storetest.Postgres(t).URL)) })
}

// inStore lets see read the store that the home's settings name.
func (h *home) inStore(see func(db *store.DB)) {
	settings, _, err := app.LoadConfig(h.dir)
	h.must(err)
	db, err := store.Open(h.Context(), h.dir, settings.Store)
	h.must(err)
	defer db.Close()
	see(db)
}

// contents describes every table, and every file that a backup is to hold.
func (h *home) contents() map[string]string {
	all := map[string]string{}
	h.inStore(func(db *store.DB) {
		sums, err := db.Sums(h.Context())
		for table, sum := range sums {
			all["table "+table] = fmt.Sprint(sum)
		}
		h.must(err)
	})
	h.must(filepath.Walk(h.dir, func(name string, info fs.FileInfo, err error) error {
		inside, _ := filepath.Rel(h.dir, name)
		if top, _, _ := strings.Cut(filepath.ToSlash(inside), "/"); err == nil && top != "." && archive.Kept(top) {
			target, _ := os.Readlink(name)
			all[inside] = fmt.Sprint(info.Mode(), cmp.Or(target, h.read(name)))
		}
		return err
	}))
	return all
}

func (h *home) equals(want map[string]string, except ...string) {
	h.Helper()
	got, want := h.contents(), maps.Clone(want)
	for _, name := range except {
		got[name], want[name] = "", ""
	}
	for name := range maps.Keys(got) {
		if got[name] != want[name] {
			h.Errorf("%s is %.200q, not %.200q", name, got[name], want[name])
		}
	}
	if len(got) != len(want) {
		h.Errorf("%d tables and files, not %d", len(got), len(want))
	}
}

// another is a second machine's empty home.
func (h *home) another() *home {
	other := *h
	other.dir = filepath.Join(h.TempDir(), "home")
	other.env = append([]string{"CHELA_HOME=" + other.dir}, h.env...)
	return &other
}

func (h *home) furnish() {
	h.run("ask", "-c", "notes", `call write_file {"path":"note.txt","content":"kept"}`)
	h.run("ask", `call memory {"action":"add","text":"I like green tea"}`)
	h.run("ask", `call task {"action":"add","title":"Water the plants"}`)
	h.try("", "ask", `call schedule {"when":"in 2 hours","say":"Stretch"}`)
	h.try("s3cret-value-0123", "secret", "set", "MY_KEY")
	h.write(workspace+"deep/ü ber/run.sh", "#!/bin/sh")
	h.write("cache/left-out", "x")
	if h.must(os.Mkdir(h.path(workspace+"empty"), 0o550)); runtime.GOOS != "windows" {
		h.must(os.Chmod(h.path(workspace+"deep/ü ber/run.sh"), 0o751))
		h.must(os.Symlink("../nowhere", h.path(workspace+"link")))
	}
}

func TestARestoredBackupEqualsTheOriginal(t *testing.T) {
	onBothEngines(t, func(t *testing.T, table string) {
		h := newHome(t, obedient)
		h.configure(table)
		h.furnish()
		h.expect(h.run("backup", "all.zip"), "Saved all.zip")
		want, verified := h.contents(), h.run("audit", "verify")
		if info, err := os.Stat(filepath.Join(h.user, "all.zip")); err != nil || runtime.GOOS != "windows" && info.Mode() != 0o600 {
			t.Fatal(info.Mode(), err)
		}
		h.expect(h.fail("backup", "all.zip"), "exists already")
		h.expect(h.fail("backup", h.path(workspace)), "in Chela's home")
		restore := func(into string) {
			other := h.another()
			other.run("restore", "all.zip", "--store", into)
			other.equals(want, "chela.toml", ".env")
			other.expect(other.run("audit", "verify"), verified)
			other.expect(other.run("ask", "-c", "notes", `call read_file {"path":"note.txt"}`)+other.run("secret", "list")+other.read("cache/left-out"), "kept", "MY_KEY", "!x\n")
		}
		restore("sqlite")

		d := h.serve()
		h.expect(h.fail("restore", "all.zip"), "daemon is already running")
		h.run("ask", "-c", "later", "newer than the backup")
		d.end(syscall.SIGTERM)
		whole, now := h.read(filepath.Join(h.user, "all.zip")), h.contents()
		for _, bad := range []string{whole[:len(whole)-1], whole[:500] + "????" + whole[504:], "text"} {
			h.write(filepath.Join(h.user, "bad.zip"), bad)
			h.expect(h.fail("restore", "bad.zip", "--store", "sqlite"), "damaged")
		}
		if h.equals(now); table != "" {
			h.expect(h.fail("restore", "all.zip"), "never overwritten", "--store")
			h.equals(now)
		} else {
			_, aside, _ := strings.Cut(h.run("restore", "all.zip"), "is now in ")
			h.equals(want)
			h.dir, _, _ = strings.Cut(aside, ". Delete")
			h.equals(now)
		}
		restore(storetest.Postgres(t).URL)
	})
}

func TestABackupUnderLoadHoldsAllThatWasAnswered(t *testing.T) {
	onBothEngines(t, func(t *testing.T, table string) {
		h := newHome(t, obedient)
		h.configure(table)
		d := h.serve()
		var answered sync.Map
		var load sync.WaitGroup
		done := make(chan struct{})
		for worker := range 4 {
			load.Go(func() {
				for i := 0; ; i++ {
					text := fmt.Sprintf("said-%d-%d.", worker, i)
					answer := d.call("POST", "/v1/chat/completions", fmt.Sprintf(`{"model":"main","user":"w%d-%d","messages":[{"role":"user","content":%q}]}`, worker, i/20, text))
					if strings.Contains(answer, text) {
						answered.Store(text, true)
					}
					select {
					case <-done:
						return
					default:
					}
				}
			})
		}
		h.eventually("some load", func() bool { _, ok := answered.Load("said-3-10."); return ok })
		var before []string
		for text := range answered.Range {
			before = append(before, fmt.Sprint("You said: ", text))
		}
		h.run("backup", "busy.zip")
		close(done)
		load.Wait()
		other := h.another()
		other.run("restore", "busy.zip", "--store", "sqlite")
		other.run("audit", "verify")
		other.expect(other.run("audit", "export"), before...)
	})
}

func TestMovingTheStoreToPostgres(t *testing.T) {
	target := storetest.Postgres(t).URL + "&password=pass-w0rd-of-the-db"
	if strings.Count(strings.Split(target, "@")[0], ":") > 1 {
		target = strings.Split(target, "&password")[0] // it has a real one
	}
	h := newHome(t, obedient)
	h.furnish()
	d := h.serve()
	h.expect(h.fail("store", "move", target), "daemon is already running")
	d.end(syscall.SIGTERM)
	waiting := h.command("ask", "wait")
	asked := len(h.model.Requests())
	h.must(waiting.Start())
	h.eventually("the turn", func() bool { return len(h.model.Requests()) > asked })
	h.expect(h.fail("store", "move", target), "another chela command")
	h.must(waiting.Process.Kill())
	_ = waiting.Wait()

	want, taken := h.contents(), storetest.Postgres(t)
	_, err := storetest.Open(t, t.TempDir(), taken).Exec(`INSERT INTO inbox VALUES ('theirs', 1)`)
	h.must(err)
	h.expect(h.fail("store", "move", taken.URL), "stays in SQLite", "already holds")
	h.expect(h.fail("store", "move", "mysql://localhost/x"), "postgres://")
	h.equals(want)
	h.expect(h.run("store", "move", target), "now in PostgreSQL")
	h.equals(want, "chela.toml", ".env")
	h.expect(h.read("chela.toml")+h.read("chela.db"), "${CHELA_STORE_URL}", "!postgres://", "!SQLite")
	h.expect(h.run("ask", "-c", "notes", "and on")+h.run("memory", "search", "tea")+string(h.lastRequest().Raw), "green tea", "note.txt")
	h.run("audit", "verify")
}

// places lists the tables and files that hold a text.
func (h *home) places(text string) (found []string) {
	h.must(filepath.WalkDir(h.dir, func(name string, entry fs.DirEntry, _ error) error {
		if content := ""; entry != nil && entry.Type().IsRegular() {
			if content = h.read(name); strings.HasSuffix(name, ".zip") {
				content = h.unzip(name)
			}
			if strings.Contains(name+content, text) {
				found = append(found, filepath.ToSlash(name[len(h.dir):]))
			}
		}
		return nil
	}))
	h.inStore(func(db *store.DB) {
		tables, err := db.Tables(h.Context())
		h.must(err)
		for _, table := range tables {
			h.must(db.Rows(h.Context(), func(_ []string, row []any) error {
				if text := strings.Contains(fmt.Sprintf("%s", row), text); text && (len(found) == 0 || found[len(found)-1] != "table "+table) {
					found = append(found, "table "+table)
				}
				return nil
			}, `SELECT * FROM `+table))
		}
	})
	return found
}

func (h *home) unzip(name string) string {
	file, err := zip.OpenReader(name)
	h.must(err)
	defer file.Close()
	var all strings.Builder
	for _, f := range file.File {
		content, err := f.Open()
		h.must(err)
		fmt.Fprintf(&all, "\n== %s\n", f.Name)
		_, err = io.Copy(&all, content)
		h.must(err)
	}
	return all.String()
}

func TestAPersonIsExportedAndThenErasedFromEveryPlace(t *testing.T) {
	onBothEngines(t, func(t *testing.T, table string) {
		const owner, them, group, canary = 1, 7654321987, -100, "zebrafinch"
		h := newHome(t, func(r llmtest.Request) llmtest.Reply {
			if len(r.Tools) == 0 { // a summary
				return llmtest.Reply{Text: "They spoke of a " + canary}
			}
			return obedient(r)
		})
		h.needSandbox()
		bot := h.telegram(owner)
		h.write("chela.toml", h.read("chela.toml")+table)
		d := h.serve()
		bot.Write(them, "hello")
		words := strings.Fields(reply(bot, them, "chela pair approve"))
		words = strings.Fields(h.run("pair", "approve", words[len(words)-1]))
		id := strings.TrimSuffix(words[len(words)-1], ".")
		h.run("people", "role", id, "admin")
		say := func(from, chat int64, text, answer string) {
			t.Helper()
			if chat == group && text[0] == '/' {
				command, rest, _ := strings.Cut(text, " ")
				text = command + "@" + telegramtest.Username + " " + rest
			} else if chat == group {
				text = "@" + telegramtest.Username + " " + text
			}
			bot.Say(telegramtest.Message{From: from, Chat: chat, Text: strings.ReplaceAll(text, "CANARY", canary)})
			h.expect(reply(bot, chat, answer), "!Error")
		}
		reply(bot, them, "")
		say(owner, owner, "a private kingfisher", "You said")
		say(them, group, "I open this group with a CANARY", "You said")
		say(owner, group, "the owner's heron", "You said")
		say(them, group, `call memory {"action":"add","text":"Their pet is a CANARY"}`, "Results:")
		say(them, group, `call task {"action":"add","title":"Clean the cage"}`, "Results:")
		say(them, group, `call schedule {"when":"in 3 hours","say":"group CANARY"}`, "Results:")
		say(them, group, `call schedule {"when":"in 3 hours","ask":"CANARY news"}`, "")
		h.eventually("the request", func() bool { return strings.Contains(h.run("approvals"), "schedule") })
		say(them, group, "/approve ", "Results:")
		var jobs []struct{ ID, Ask string }
		h.must(json.Unmarshal([]byte(strings.TrimPrefix(d.call("GET", "/api/jobs", ""), "HTTP 200 ")), &jobs))
		h.run("job", "run", jobs[slices.IndexFunc(jobs, func(j struct{ ID, Ask string }) bool { return j.Ask != "" })].ID)
		reply(bot, group, "You said")
		say(owner, group, "/compact ", "Compacted")
		say(owner, group, "the owner's egret", "You said")
		say(them, them, "I keep a CANARY", "You said")
		say(them, them, `call memory {"action":"add","text":"my bird is a CANARY"}`, "Results:")
		say(them, them, `call task {"action":"add","title":"Feed the CANARY"}`, "Results:")
		say(them, them, `call schedule {"when":"in 2 hours","say":"CANARY"}`, "Results:")
		say(them, them, `call write_file {"path":"CANARY.txt","content":"CANARY"} THEN write_file {"path":"undone.txt","content":"CANARY"}`, "Results:")
		say(them, them, "/undo", "")
		say(them, them, shell(`echo CANARY | tee "$HOME/x" kept.txt; mkdir locked; echo CANARY > locked/x; chmod 500 locked`), "Results:")
		say(them, them, `call wiki {"action":"write","name":"Birds","text":"A CANARY sings."}`, "Results:")
		say(them, them, `call delegate {"tasks":[{"task":"study the CANARY"}]}`, "Results:")
		h.expect(d.call("PUT", "/api/secrets/"+strings.ToUpper(canary), `{"value":"the-secret-value-1","owner":"`+id+`"}`), "HTTP 200")
		bot.Block(them)
		bot.Write(them, "a dead letter with a "+canary)
		h.eventually("the dead letter", func() bool { return strings.Contains(h.run("outbox"), "telegram") })
		asked := len(h.model.Requests())
		bot.Write(them, canary+"\nwait")
		h.eventually("a running turn", func() bool { return len(h.model.Requests()) > asked })
		h.expect(strings.Join(h.places(canary), "\n"), "table events", "table conversations", "table memories", "table jobs", "table tasks", "table plans", "table ledger", "table runs", "table outbox",
			"/spaces/"+id, "/wikis/"+id, "/undo/workspaces", "/undo/copies", "/cache/sandbox")

		h.run("people", "export", id, "theirs.zip")
		h.expect(h.unzip(filepath.Join(h.user, "theirs.zip")), "I keep a "+canary, "I open this group", "my bird is a", "Feed the", "group "+canary, "workspace/kept.txt", "A "+canary+" sings",
			fmt.Sprint(them), strings.ToUpper(canary), "!the-secret-value", "!kingfisher", "!heron", "!egret")

		h.expect(h.fail("people", "erase", "owner", "--yes"), "owner cannot")
		h.expect(h.fail("people", "erase", "system", "--yes")+h.fail("people", "export", ".."), "not found")
		declined, _, _ := h.try("no\n", "people", "erase", id)
		h.expect(declined+h.run("people"), "Nothing was erased", id+" ")
		erased, _, _ := h.try("yes\n", "people", "erase", id)
		h.expect(erased+h.run("people"), "Erased.", "!admin")
		for _, text := range []string{canary, strings.ToUpper(canary), "telegram:" + fmt.Sprint(them), "account " + fmt.Sprint(them)} {
			if left := h.places(text); len(left) > 0 && (text[0] != 't' || strings.Contains(fmt.Sprint(left), "conversations")) { // the inbox's keys have their month
				t.Errorf("%s is still in %v", text, left)
			}
		}
		if left := strings.Join(h.places(id), "\n"); strings.Count(left, "table ") != 1 || strings.Contains(left, "/agents") {
			t.Errorf("more than the audit trail has their ID:\n%s", left)
		}
		h.run("audit", "verify")
		say(owner, group, "the owner's stork", "You said")
		h.expect(string(h.lastRequest().Raw), "egret", "!"+canary)
		h.expect(h.run("audit", "export"), "heron", "kingfisher", id+" was erased")
		h.expect(d.log.String(), "!held up", "!waits for the store")
	})
}

func TestARestoreThatIsKilledLeavesNoMixedHome(t *testing.T) {
	h := newHome(t, obedient)
	h.run("ask", "-c", "notes", "in the backup")
	for i := range 500 { // so that moving them takes a while
		h.write(fmt.Sprint("many-", i), "")
	}
	h.run("backup", "all.zip")
	want, d := h.contents(), h.serve()
	h.run("ask", "-c", "notes", "only in SQLite's log")
	d.end(syscall.SIGKILL)
	restore := h.command("restore", "all.zip")
	h.must(restore.Start())
	var moved []string
	for began := time.Now(); len(moved) == 0 && time.Since(began) < time.Minute; {
		moved, _ = filepath.Glob(h.path("backups/replaced-*/chela.db"))
	}
	_, _ = restore.Process.Kill(), restore.Wait()
	h.expect(h.run("audit", "export"), "in the backup", "!only in")
	h.equals(want)
	h.env = append(h.env, "CHELA_HOME="+filepath.Dir(moved[0]))
	h.expect(h.run("audit", "export"), "only in")
}

func TestALargeLogIsSetAsideAndKeptOutOfBackups(t *testing.T) {
	h, refusing := newHome(t, obedient), httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(refusing.Close)
	h.configure(fmt.Sprintf("[traces]\nendpoint = %q\n", refusing.URL))
	h.write("chela.log", strings.Repeat("an old line\n", 500_000))
	h.eventually("a warning", func() bool { h.run("ask", "hello"); return strings.Contains(h.read("chela.log"), "cannot be sent") })
	h.expect(h.read("chela.log"), "!an old line")
	h.expect(h.read("chela.log.old"), "an old line")
	h.run("backup", "all.zip")
	h.expect(h.unzip(filepath.Join(h.user, "all.zip")), "!an old line")
}
