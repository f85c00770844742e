package journal_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"chela/internal/journal"
	"chela/internal/store"
	"chela/internal/store/storetest"
)

func add(db *store.DB, c journal.Conversation, texts ...string) (head journal.Conversation, err error) {
	var records []journal.Record
	for i, text := range texts {
		records = append(records, journal.Record{Seq: c.Head + int64(i) + 1, Time: time.Now(), Kind: "note", Data: fmt.Appendf(nil, "%q", text)})
	}
	err = db.Write(func(tx *store.Tx) error {
		head, err = journal.Append(tx, c, c, records)
		return err
	})
	return head, err
}

func filled(t *testing.T, db *store.DB, name string) journal.Conversation {
	t.Helper()
	c, err := journal.Ensure(t.Context(), db, journal.Key{Agent: "main", Owner: "owner", Name: name})
	if err == nil {
		c, err = add(db, c, "one", "two", "桂林")
	}
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func TestAWriterWithAnOldHeadIsRefused(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		c := filled(t, db, "a")
		if _, err := add(db, c, "first"); err != nil {
			t.Fatal(err)
		}
		if _, err := add(db, c, "second"); !errors.Is(err, journal.ErrConflict) {
			t.Fatalf("got %v", err)
		}
		records, err := journal.Read(t.Context(), db, c.ID, 2, 10)
		if err != nil || len(records) != 2 || string(records[0].Data) != `"桂林"` || string(records[1].Data) != `"first"` {
			t.Fatalf("%v, %v", records, err)
		}
	})
}

func TestTheChainShowsTamperingButAllowsErasure(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		for _, test := range []struct{ change, want string }{
			{`UPDATE events SET data = NULL, salt = NULL WHERE seq = 2`, "<nil>"},
			{`UPDATE events SET data = '"2"' WHERE seq = 2`, "event 2 was altered"},
			{`UPDATE events SET kind = 'other' WHERE seq = 1`, "event 1 was altered"},
			{`UPDATE events SET at = 0 WHERE seq = 3`, "event 3 was altered"},
			{`DELETE FROM events WHERE seq = 2`, "event 2 is missing"},
			{`DELETE FROM events WHERE seq = 3`, "ends at event 2"},
		} {
			c := filled(t, db, test.change)
			if _, err := db.Exec(test.change+` AND conversation = $1`, c.ID); err != nil {
				t.Fatal(err)
			}
			if got := fmt.Sprint(journal.Verify(t.Context(), db, c)); !strings.Contains(got, test.want) {
				t.Errorf("%s: %s, want %s", test.change, got, test.want)
			}
		}
	})
}

func TestAKeyIsClaimedOnceUntilItIsOld(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		claim := func() error {
			return errors.Join(journal.ForgetOldKeys(db), db.Write(func(tx *store.Tx) error { return journal.Claim(tx, "k") }))
		}
		if first, second := claim(), claim(); first != nil || !errors.Is(second, journal.ErrDuplicate) {
			t.Fatal(first, second)
		}
		if _, err := db.Exec(`UPDATE inbox SET at = 0`); err != nil || claim() != nil {
			t.Fatal("an old key was kept", err)
		}
	})
}

func TestASearchFindsTheLatestAcrossManyConversations(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		const count = 60
		began := time.Now().Add(-time.Hour).Truncate(time.Second)
		at := func(n int) time.Time { return began.Add(time.Duration(n) * time.Second) }
		for n := range count {
			c, err := journal.Ensure(t.Context(), db, journal.Key{Agent: "main", Owner: "owner", Name: fmt.Sprint(n)})
			data := fmt.Appendf(nil, `"Tea %d."`, n)
			if err = errors.Join(err, db.Write(func(tx *store.Tx) error {
				_, err := journal.Append(tx, c, c, []journal.Record{{Seq: 1, Time: at(n), Kind: "end", Data: data}, {Seq: 2, Time: at(100 + n), Kind: "approval", Data: data}})
				return err
			})); err != nil {
				t.Fatal(err)
			}
		}
		for want, f := range map[string]journal.Filter{
			"59.2 58.2": {}, "59.1 58.1": {Kind: "end"}, "7.2 6.2": {Kind: "approval", Until: at(107)}, "3.1 2.1": {Until: at(3)}, "0.2 0.1": {Text: "tEA 0."},
			"59.2": {Since: at(159)}, "4.2": {Kind: "approval", Conversation: "4"}, "": {Kind: "approval", Text: "t_a"},
		} {
			found, err := journal.Search(t.Context(), db, f, 2)
			var got []string
			for _, e := range found {
				got = append(got, fmt.Sprint(e.Name, ".", e.Seq))
			}
			if err != nil || strings.Join(got, " ") != want {
				t.Errorf("%+v: %v, %v", f, got, err)
			}
		}
	})
}

func TestFollowingGivesOnlyNewEventsHoweverLongTheSilence(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		say := func(name string, at time.Time) {
			c, err := journal.Ensure(t.Context(), db, journal.Key{Agent: "main", Owner: "owner", Name: name})
			if err = errors.Join(err, db.Write(func(tx *store.Tx) error {
				if _, err := journal.Append(tx, c, c, []journal.Record{{Seq: c.Head + 1, Time: at, Kind: "end", Data: []byte(`{}`)}}); err != nil {
					return err
				}
				_, err := tx.Exec(`UPDATE conversations SET updated_at = $2 WHERE id = $1`, c.ID, at.UnixMilli())
				return err
			})); err != nil {
				t.Fatal(err)
			}
		}
		say("old", time.Now().Add(-time.Hour))
		say("recent", time.Now())
		var got []string
		script, enough := []string{"old", "recent", "new", "old"}, errors.New("enough")
		err := journal.Follow(t.Context(), db, journal.Filter{}, func() { say(script[0], time.Now()) }, func(e journal.Entry) error {
			if got = append(got, fmt.Sprint(e.Name, ".", e.Seq)); len(got) == len(script) {
				return enough
			}
			say(script[len(got)], time.Now())
			return nil
		})
		if !errors.Is(err, enough) || strings.Join(got, " ") != "old.2 recent.2 new.1 old.3" {
			t.Fatal(got, err)
		}
	})
}
