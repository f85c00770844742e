package schedule

import (
	"net/http/httptest"
	"testing"

	"chela/internal/people"
	"chela/internal/store"
	"chela/internal/store/storetest"
)

func TestANagRestsAtNightAndEndsOnDone(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		w := newWorld(t, db, obedient)
		inbox := w.conversation(people.OwnerID, Inbox)
		w.add(Spec{When: "at 23:00", Say: "pills", Nag: "30m"})
		w.until("2027-03-02 07:00")
		w.heard("pills", "pills", "pills") // at 23:00, 23:30 and 7:00
		for i, words := range []string{"done?", "not done", "ok", "> done"} {
			w.expect(w.say(owner, inbox, words), "Want details?")
			w.until([]string{"2027-03-02 07:30", "2027-03-02 08:00", "2027-03-02 08:30", "2027-03-02 09:00"}[i])
			w.heard("pills")
		}
		w.expect(w.say(owner, inbox, "好的，搞定了！"), "Done")
		w.until("2027-03-04 12:00")
		w.heard()
	})
}

func TestANagGivesUpAndStartsAfreshAtItsNextTime(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		w := newWorld(t, db, obedient)
		w.add(Spec{When: "every Monday at 13:00", Say: "bins", Nag: "3h"})
		w.until("2027-03-08 12:00")
		w.heard("again", "again", "again", "again", "again", "again", "stop asking") // from 13:00 to 22:00, and from 7:00 to 13:00
		w.until("2027-03-08 16:00")
		w.heard("again", "again")
	})
}

func TestDoneEndsNoOtherReminderAndNoOtherPersons(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		w := newWorld(t, db, obedient)
		inbox := w.conversation(people.OwnerID, Inbox)
		w.add(Spec{When: "at 13:00", Say: "pills", Nag: "30m"})
		w.add(Spec{When: "at 13:10", Say: "bread"})
		w.until("2027-03-01 13:15")
		w.expect(w.say(owner, inbox, "done"), "Want details?")
		w.until("2027-03-01 13:30")
		w.expect(w.say(w.person(people.Admin), inbox, "done"), "Want details?")
		w.until("2027-03-01 14:00")
		w.heard("pills", "bread", "pills", "pills")
	})
}

func TestATurnWaitsForAModelThatIsNotUpYet(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		w, down := newWorld(t, db, obedient), httptest.NewServer(nil)
		up := w.model.URL
		down.Close()
		w.model.URL = down.URL
		w.add(Spec{When: "daily at 12:30", Ask: "Brief me"})
		w.until("2027-03-01 12:31")
		w.heard()
		w.model.URL = up
		w.until("2027-03-01 13:00")
		w.heard("Want details?")
		w.model.URL = down.URL
		w.until("2027-03-02 13:00")
		w.heard("failed")
	})
}
