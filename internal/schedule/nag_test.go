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
