//go:build heavy

package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"time"

	"chela/internal/journal"
	"chela/internal/memory"
	"chela/internal/store"
)

const (
	heavyConversations = 10_000
	longEvents         = 100_000 // of the conversation named long; all the others have nine times that
	heavyMemories      = 100_000
)

// prose returns a source of runs of real words, and of a rarer one.
func (h *home) prose() func(words int) string {
	text, err := os.ReadFile("../docs/architecture.md")
	h.must(err)
	all, random := strings.FieldsFunc(string(text), func(r rune) bool { return r < 'a' || r > 'z' }), rand.New(rand.NewPCG(1, 2))
	return func(words int) string {
		at := random.IntN(len(all) - words)
		return fmt.Sprint(strings.Join(all[at:at+words], " "), " item", random.IntN(20_000))
	}
}

// seed gives a home one of each thing, through the front door.
func (h *home) seed() {
	h.write(workspace+"note.txt", "READ")
	h.run("ask", "-c", "long", `call read_file {"path":"note.txt"}`)
	h.run("ask", handOut(fields{"task": "look"}))
	h.run("ask", "/wiki write Tea: Steep it.")
	h.run("memory", "add", "I like green tea")
	h.run("task", "add", "Water the plants")
	h.addJob("--when", "in 300 days", "--say", "Stretch")
	h.write("skills/tea/SKILL.md", skillText("tea", ""))
}

// burden copies what seed made until the home holds a year of heavy use.
func (h *home) burden() {
	say, now := h.prose(), time.Now()
	for n := range 1000 {
		h.write(fmt.Sprintf("skills/set%d/skill%d/SKILL.md", n%20, n), fmt.Sprintf("---\nname: skill%d\ndescription: %s\n---\n%s\n", n, say(20), say(400)))
		h.write(fmt.Sprintf("agents/main/wiki/Page %d.md", n), fmt.Sprintf("%s [[Page %d]]\n", say(200), n/2))
	}
	h.expect(h.run("wiki", "stats"), "1001 pages")
	h.inStore(func(db *store.DB) {
		threads := h.converse(db, say)
		for from := 0; from < heavyMemories; from += 5000 {
			var entries []memory.Entry
			for n := from; n < from+5000; n++ {
				e := memory.Entry{ID: fmt.Sprint("m", n), Kind: memory.Turn, Agent: "main", Owner: "owner", Thread: threads[n/10], Text: say(40), Time: now.Add(time.Duration(n-heavyMemories) * 5 * time.Minute)}
				if n%20 == 0 {
					e.Kind, e.Thread, e.Text = []memory.Kind{memory.Fact, memory.Note}[n/20%2], "", say(12)
					e.Bucket = []string{"preferences", "projects", "projects", "workflows", "other"}[n/40%5]
				}
				entries = append(entries, e)
			}
			h.must(db.Write(func(tx *store.Tx) error { return memory.New(db).Put(tx, entries...) }))
		}
		const day = 86_400_000
		for _, copies := range []struct {
			count int
			query string
		}{
			{200, `people SELECT 'p' || i, 'Person ' || i, 'member', i FROM n`},
			{200, `accounts SELECT 'telegram', 1000 + i, 'p' || i, 0 FROM n`},
			{1000, `jobs SELECT 'j' || i, CASE WHEN i <= 80 THEN 'owner' ELSE 'p' || (1 + i % 200) END, signal, due + i, replace(data, id, 'j' || i), '' FROM jobs, n`},
			{50_000, `runs (job, id, at, status, text) SELECT 'j' || (1 + i % 1000), i, NOW - i * 40000, 'sent', 'Stretch' FROM n`},
			{10_000, `tasks SELECT owner, 1 + i, title || i, notes, CASE WHEN i % 20 = 0 THEN status ELSE 'done' END, priority, assignee, due, untrusted, NOW - i * 3000000, 3 FROM tasks, n`},
			{30_000, `task_activity SELECT owner, 2 + i / 3, 1 + i % 3, NOW - i * 1000000, actor, text FROM task_activity, n`},
			{5000, `plans SELECT 'plan' || i, conversation, owner, kind, 0, NOW - i * 6000000, replace(data, id, 'plan' || i) FROM plans, n`},
			{365 * 50, `ledger SELECT date('now', -(1 + i / 50) || ' days'), agent, 'p' || (1 + i % 50), model, '', 9, 9000, 900, 0, 0, 0, 9000000 FROM (SELECT * FROM ledger LIMIT 1), n`},
			{1, `learn_passes SELECT agent, owner, 0, SUM(experience) FROM learn_turns WHERE owner <> 'owner' GROUP BY agent, owner`},
			{30_000, fmt.Sprint(`inbox SELECT 'key' || i, NOW - i * `, day/1100, ` FROM n`)},
		} {
			_, err := db.Exec(fmt.Sprintf(`WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < %d) INSERT INTO %s`,
				copies.count, strings.ReplaceAll(copies.query, "NOW", fmt.Sprint(now.UnixMilli()))))
			h.must(err)
		}
	})
}

// converse fills conversations with copies of the one real turn, each with its evidence, and returns their IDs.
func (h *home) converse(db *store.DB, say func(int) string) (ids []string) {
	ctx, random, now := h.Context(), rand.New(rand.NewPCG(3, 4)), time.Now()
	long := journal.Key{Agent: "main", Owner: "owner", Name: "long"}
	turn, err := journal.Read(ctx, db, long.ID(), 0, 100)
	evidence, unread := store.One(ctx, db, store.Value[string], `SELECT data FROM learn_turns WHERE conversation = $1`, long.ID())
	h.must(errors.Join(err, unread))
	var call struct{ Call struct{ ID string } }
	for _, r := range turn {
		h.must(json.Unmarshal(r.Data, &call))
	}
	for n := range heavyConversations {
		key, events, origin := journal.Key{Agent: "main", Owner: "owner", Name: fmt.Sprint("c", n)}, int64(random.ExpFloat64()*random.ExpFloat64()*90), `"sent":`
		at, pace := now.Add(time.Duration(n-heavyConversations-200)*50*time.Minute), 10*time.Second
		if n == heavyConversations-1 {
			key, events, at, pace = long, longEvents, now.AddDate(-1, 0, 0), 5*time.Minute
		} else if n%50 == 0 {
			key.Owner, key.Name = fmt.Sprint("p", 1+n/50), fmt.Sprint("telegram:", 1001+n/50)
			origin = fmt.Sprintf(`"origin":{"channel":"telegram","chat":"%d"},"sent":`, 1001+n/50)
		}
		from, err := journal.Ensure(ctx, db, key)
		h.must(err)
		to, records, ends := from, []journal.Record{}, [][3]int64{}
		add := func(kind, data string) {
			to.Head, at = to.Head+1, at.Add(pace)
			records = append(records, journal.Record{Seq: to.Head, Time: at, Kind: kind, Data: []byte(data)})
		}
		for turns := 0; turns == 0 || to.Head < events; turns++ {
			if turns%100 == 99 {
				to.Base = to.Head
				add("compaction", fmt.Sprintf(`{"compaction":{"digest":{"summary":%q},"kept":[],"before":90000,"after":900,"carried":{"turns":%d}}}`, say(300), turns))
			}
			first := to.Head + 1
			copied := strings.NewReplacer(`call read_file {\"path\":\"note.txt\"}`, say(15), "Results: READ", say(50), "READ", say(60),
				`"messages":[1]`, fmt.Sprintf(`"messages":[%d]`, first), call.Call.ID, fmt.Sprint("call_", n, "_", first), `"sent":`, origin)
			for _, r := range turn {
				if r.Kind != "prompt" || turns == 0 || turns%100 == 99 {
					add(r.Kind, copied.Replace(string(r.Data)))
				}
			}
			ends = append(ends, [3]int64{first, to.Head, at.UnixMilli()})
		}
		to.Title, ids = say(5), append(ids, from.ID)
		h.must(db.Write(func(tx *store.Tx) error {
			_, err := journal.Append(tx, from, to, records)
			exec := func(query string, args ...any) {
				_, failed := tx.Exec(query, append([]any{from.ID}, args...)...)
				err = errors.Join(err, failed)
			}
			exec(`UPDATE conversations SET updated_at = $2 WHERE id = $1`, at.UnixMilli())
			exec(`INSERT INTO memory_cursors VALUES ($1, $2) ON CONFLICT (conversation) DO UPDATE SET seq = $2`, to.Head)
			for _, end := range ends {
				exec(`INSERT INTO learn_turns VALUES ($1, $2, 'main', $3, $4, 8, $5)`, end[1], key.Owner, end[2], strings.Replace(evidence, `"first":1`, fmt.Sprint(`"first":`, end[0]), 1))
			}
			return err
		}))
	}
	return ids
}
