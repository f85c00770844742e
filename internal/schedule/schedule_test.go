package schedule

import (
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"pgregory.net/rapid"

	"chela/internal/cost"
	"chela/internal/guard"
	"chela/internal/llm"
	"chela/internal/llm/llmtest"
	"chela/internal/people"
	_ "chela/internal/seedtest"
	"chela/internal/store"
	"chela/internal/store/storetest"
	"chela/internal/when"
)

var owner = people.TheOwner()

func plainWorld(t *testing.T) *world { return newWorld(t, storetest.SQLite(t), obedient) }

// The year holds both changes of the clock in each zone, and each job's time lies in or beside them.
func TestAYearInSeveralZonesFiresEachOccurrenceOnce(t *testing.T) {
	w := plainWorld(t)
	w.set("2026-12-31 06:00")
	jobs := map[string]Job{}
	for zone, at := range map[string]string{"Europe/Berlin": "02:30", "America/New_York": "01:30", "Australia/Lord_Howe": "02:15", "America/Santiago": "00:00"} {
		jobs[at] = w.add(Spec{When: "daily at " + at, Zone: zone, Say: zone})
	}
	office := w.add(Spec{When: "0 9 * * 1-5", Zone: "Europe/Berlin", Say: "office"})
	w.until("2028-01-02 00:00")
	days := func(j Job) (byDay map[string][]string) {
		zone, _ := when.Zone(j.Zone)
		runs, err := w.History(t.Context(), j.ID, 1000)
		w.must(err)
		byDay = map[string][]string{}
		for _, r := range runs {
			if at := r.At.In(zone); at.Year() == 2027 && r.Status == sent {
				byDay[at.Format(time.DateOnly)] = append(byDay[at.Format(time.DateOnly)], at.Format("15:04"))
			}
		}
		return byDay
	}
	moved := map[string]string{"02:30 2027-03-28": "03:00", "02:15 2027-10-03": "02:30", "00:00 2027-09-05": "01:00"}
	for at, j := range jobs {
		byDay := days(j)
		for day, times := range byDay {
			if len(byDay) != 365 || len(times) != 1 || times[0] != at && times[0] != moved[at+" "+day] {
				t.Fatalf("%s ran on %d days, and on %s at %v", j.Zone, len(byDay), day, times)
			}
		}
	}
	weekdays := days(office)
	if len(weekdays) != 261 || fmt.Sprint(weekdays["2027-10-29"], weekdays["2027-11-01"]) != "[09:00] [09:00]" || len(w.model.Requests()) > 0 {
		t.Fatal(len(weekdays), weekdays["2027-10-29"], weekdays["2027-11-01"])
	}
}

func TestWhatWasMissedRunsOnceAndSaysSo(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		w := newWorld(t, db, obedient)
		j := w.add(Spec{When: "every hour", Say: "stretch"})
		w.set("2027-03-04 12:30")
		for range 2 {
			listed, err := w.List(t.Context(), "")
			if w.must(err); !listed[0].Next.Equal(j.Next) {
				t.Fatal("listing moved the job")
			}
		}
		w.settle()
		w.heard("Late: this was due Mon 1 Mar 2027 13:00")
		w.until("2027-03-04 13:30")
		w.heard("stretch")
		w.set("2027-05-01 12:00")
		w.must(w.tidy(t.Context()))
		if runs, _ := w.History(t.Context(), j.ID, 10); len(runs) != 0 {
			t.Fatal("old runs are kept for ever")
		}
	})
}

// A store that fails at any point stands for a crash there, and two schedulers for two nodes.
func TestCrashesAndRivalsNeitherLoseNorDoubleAReminder(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		w := newWorld(t, db, obedient)
		rival := w.process(db)
		rapid.Check(t, func(rt *rapid.T) {
			w.add(Spec{When: "in 1 minute", Say: "a"})
			w.add(Spec{When: "in 1 minute", Say: "b"})
			w.clock.Add(60_000)
			for range rapid.IntRange(0, 2).Draw(rt, "crashes") {
				w.writes.Store(rapid.Int64Range(0, 2).Draw(rt, "writes"))
				var both sync.WaitGroup
				for _, s := range []*Scheduler{w.Scheduler, rival} {
					both.Go(func() { _, _ = s.step(t.Context()) })
				}
				both.Wait()
			}
			w.writes.Store(1 << 40)
			w.settle()
			if got := strings.Join(w.news(w.conversation(owner.ID, Inbox)), ""); got != "ab" && got != "ba" {
				rt.Fatalf("heard %q", got)
			}
		})
	})
}

func TestPauseSnoozeRunChangeAndDelete(t *testing.T) {
	w := plainWorld(t)
	j, once := w.add(Spec{When: "daily at 13:00", Say: "lunch"}), w.add(Spec{When: "in 5 minutes", Say: "tea"})
	w.act("pause", j.ID, "")
	w.until("2027-03-03 14:00")
	w.heard("tea")
	w.act("resume", "LUNCH", "")
	w.act("snooze", once.ID, "1h")
	w.act("run", j.ID, "")
	w.until("2027-03-03 16:00")
	w.heard("lunch", "tea")
	w.act("snooze", j.ID, "until 2027-03-05 15:00")
	w.until("2027-03-06 12:00")
	w.heard("lunch")
	_, err := w.Change(t.Context(), TheOwner(), j.ID, Spec{Say: "*food*"})
	w.must(err)
	w.until("2027-03-06 13:00")
	w.heard(`\*food\*`)
	w.act("delete", j.ID, "")
	w.until("2027-03-09 13:00")
	w.heard()
}

func TestABadJobIsRefusedWithAnExample(t *testing.T) {
	w := plainWorld(t)
	for want, spec := range map[string]Spec{
		`"0 9 * * 1-5"`: {When: "61 * * * *", Say: "x"}, "Europe/Berlin": {When: "daily at 8", Zone: "Mars/Olympus", Say: "x"},
		"give a text": {When: "daily at 8"}, "not both": {When: "daily at 8", Say: "x", Ask: "y"}, "the events are": {On: "rain", Say: "x"},
		"regular expression": {On: "message", Match: "(", Say: "x"}, "$0.50": {When: "daily at 8", Ask: "x", Budget: "lots"},
		"first look failed": {Watch: "absent.txt"}, "no such agent": {When: "daily at 8", Ask: "x", Agent: "nobody"},
	} {
		_, err := w.Add(t.Context(), TheOwner(), spec)
		w.expect(fmt.Sprint(err), want)
	}
	if jobs, _ := w.List(t.Context(), ""); len(jobs) > 0 {
		t.Fatal(jobs)
	}
}

func TestAReplyToAJobIsUnderstoodAndItsConfirmationIsTheStores(t *testing.T) {
	w := plainWorld(t)
	chat := w.conversation(owner.ID, "chat")
	w.expect(w.say(owner, chat, `call schedule {"when":"每天早上八点","ask":"Check the tides."}`), "next Tue 2 Mar 2027 08:00 CET. It goes to this conversation only, until you send /subscribe in a chat app.]")
	w.until("2027-03-02 09:00")
	if request := w.lastRequest(); strings.Contains(request, "每天") || !strings.Contains(request, "Check the tides.") {
		t.Fatal("a job's turn has a small context of its own:", request)
	}
	w.expect(fmt.Sprint(w.news(chat)), "[Want details?]")
	w.say(owner, chat, "yes")
	w.expect(w.lastRequest(), `in your name.\">\nWant details?\n</recalled>`)
}

func TestATurnKeepsNotesCanBeSilentAndCannotBreed(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		w := newWorld(t, db, obedient)
		j := w.add(Spec{When: "every hour", Ask: `call report {"silent":true,"notes":"the price was 40"}`})
		w.until("2027-03-01 14:00")
		w.heard()
		w.expect(w.lastRequest(), `run before:\nthe price was 40`)
		for ask, want := range map[string]string{`call schedule {"when":"every hour","ask":"more"}`: "cannot make or change jobs", `call report {"done":true}`: "Noted"} {
			_, err := w.Change(t.Context(), TheOwner(), j.ID, Spec{Ask: ask})
			w.must(err)
			w.act("run", j.ID, "")
			w.settle()
			w.heard(want)
		}
		w.until("2027-03-02 14:00")
		w.heard()
	})
}

func TestAFailingJobSaysSoOnceAndThenPauses(t *testing.T) {
	w := newWorld(t, storetest.SQLite(t), llmtest.Script(llmtest.Reply{Status: 400, Error: "no"}))
	w.add(Spec{When: "every hour", Ask: "try"})
	w.until("2027-03-03 12:00")
	if w.heard("will not say this again", "it is paused"); len(w.model.Requests()) != maxFailures {
		t.Fatal(len(w.model.Requests()))
	}
	w.add(Spec{When: "in 1 hour", Ask: "try", Budget: "10 tokens"})
	w.until("2027-03-04 12:00")
	w.heard("budget for one run is spent")
}

func TestAJobHasItsCreatorsRightsAsTheyAreNow(t *testing.T) {
	w := plainWorld(t)
	member, guest := w.person(people.Member), w.person(people.Guest)
	theirs, guests := w.conversation(member.ID, "chat"), w.conversation(guest.ID, "chat")
	mine := w.add(Spec{When: "daily at 9", Say: "private"})
	w.expect(w.say(guest, guests, `call schedule {"when":"in 1 hour","say":"hello"}`), "Scheduled")
	w.expect(w.say(guest, guests, `call schedule {"when":"in 1 hour","ask":"work"}`), "Denied")
	w.expect(w.say(member, theirs, `call schedule {"when":"every 5 seconds","say":"x"}`), "only an admin")
	w.expect(w.say(member, theirs, `call schedule {"watch":"`+w.home+`/agents/main/SOUL.md"}`), "cannot leave its workspace")
	w.expect(w.say(member, theirs, "/jobs delete "+mine.ID), "not found")
	w.expect(w.say(member, theirs, "/jobs"), "no jobs")
	w.say(member, theirs, `call schedule {"when":"every hour","ask":"work"}`)
	w.until("2027-03-01 13:30")
	w.expect(w.lastRequest(), "not your owner")
	w.must(people.Remove(w.db, member.ID))
	w.until("2027-03-01 18:00")
	if got := fmt.Sprint(w.news(theirs), w.news(guests)); got != "[Want details?] [hello]" {
		t.Fatal(got)
	}
}

func TestAWatchWakesTheModelOnlyForAChangeAndNotAtNight(t *testing.T) {
	w := plainWorld(t)
	w.write("workspace/price.txt", "40\n")
	w.add(Spec{Watch: "price.txt", When: "every 2 hours", Ask: "Is it cheap?"})
	w.until("2027-03-08 23:30")
	if w.heard(); len(w.model.Requests()) > 0 {
		t.Fatal("the model was called with no change")
	}
	w.write("workspace/price.txt", "25.5\n")
	w.until("2027-03-09 06:59")
	w.heard()
	w.until("2027-03-10 12:00")
	w.heard("Held since")
	if w.expect(w.lastRequest(), "25.5"); len(w.model.Requests()) != 1 {
		t.Fatal(len(w.model.Requests()))
	}
}

func TestACalendarIsAnnouncedOnTimeAndSaysOnceThatItBroke(t *testing.T) {
	w := plainWorld(t)
	w.write("workspace/a.ics", "BEGIN:VCALENDAR\r\nVERSION:2.0\r\nBEGIN:VEVENT\r\nUID:1\r\nSUMMARY:Stand-up\r\nDTSTART;TZID=W. Europe Standard Time:20270301T060700\r\n"+
		"DURATION:PT15M\r\nRRULE:FREQ=DAILY;COUNT=4\r\nEXDATE;TZID=W. Europe Standard Time:20270303T060700\r\nEND:VEVENT\r\nEND:VCALENDAR\r\n")
	w.add(Spec{Calendar: "a.ics", Lead: "10m", When: "every hour"})
	w.until("2027-03-02 05:56")
	w.heard()
	w.until("2027-03-02 05:57")
	w.heard("06:07 Stand-up")
	w.write("workspace/a.ics", "<html>Sign in</html>")
	w.until("2027-03-03 20:00")
	w.heard("has not been readable since")
	w.until("2027-03-04 05:57")
	w.heard("06:07 Stand-up")
	w.until("2027-03-04 06:30")
	w.heard()
}

func TestRulesMatchCoolDownAndCannotLoop(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		w := newWorld(t, db, obedient)
		chat := w.conversation(owner.ID, "chat")
		w.add(Spec{On: "message", Match: `\binvoice`, Say: "Money!", Cooldown: "1h"})
		w.add(Spec{On: "idle", When: "2 days", Say: "Hello?"})
		for _, text := range []string{"nothing", "an INVOICE", "another invoice"} {
			w.say(owner, chat, text)
			w.settle()
		}
		w.heard("an INVOICE")
		w.until("2027-03-02 12:00")
		w.say(owner, chat, "still here")
		w.until("2027-03-04 11:59")
		w.heard()
		w.until("2027-03-20 12:00")
		w.heard("Hello?")

		// Each turn of these two moves a task, and so sets off both.
		a, b := w.add(Spec{On: "task.moved", Ask: "a"}), w.add(Spec{On: "task.moved", Ask: "b"})
		caused := map[string]bool{}
		for causes := []string{""}; len(causes) > 0; {
			w.must(db.Write(func(tx *store.Tx) error {
				_, err := w.Signal(tx, Signal{Event: "task.moved", Owner: owner.ID, Conversation: causes[0]})
				return err
			}))
			w.settle()
			turns, err := store.All(t.Context(), db, store.Value[string], `SELECT turn FROM runs WHERE job IN ($1, $2) AND turn <> ''`, a.ID, b.ID)
			w.must(err)
			causes = causes[1:]
			for _, turn := range turns {
				if !caused[turn] {
					caused[turn], causes = true, append(causes, turn)
				}
			}
			if len(caused) > 4 {
				t.Fatal("the rules go on setting each other off")
			}
		}
	})
}

func TestTriggersCostNothingWhileNothingHappens(t *testing.T) {
	w := plainWorld(t)
	inbox := w.conversation(owner.ID, Inbox)
	w.expect(w.say(owner, w.conversation(people.Room("test", "1"), "room"), "/subscribe"), "private")
	w.expect(w.say(owner, inbox, "/subscribe"), "evening digest")
	w.say(owner, inbox, "/subscribe heartbeat every 2 hours")
	w.write("HEARTBEAT.md", "# Checklist\r\n- [ ]\r\n")
	w.until("2027-03-02 13:00")
	if w.heard(); len(w.model.Requests()) > 0 {
		t.Fatal("an idle day called the model")
	}

	w.troubles = []string{"The disk has 2% left."}
	w.until("2027-03-02 13:30")
	w.troubles = []string{"The disk has 1% left."}
	w.until("2027-03-02 15:00")
	w.troubles = nil
	w.until("2027-03-02 15:30")
	w.heard("2% left", "All is well again")

	w.write("HEARTBEAT.md", "- Look at the backups\n")
	w.until("2027-03-02 17:00")
	w.heard("Want details?")
	w.expect(w.lastRequest(), "Look at the backups")
	w.act("pause", "heartbeat", "")
	w.add(Spec{When: "tomorrow at 11", Say: "Dentist"})
	w.say(owner, inbox, "/subscribe brief daily at 6:00")
	w.until("2027-03-03 07:00")
	w.heard("heartbeat: ", "Want details?")
	w.expect(w.lastRequest(), "Reminder: 11:00 Dentist")
	w.must(w.db.Write(func(tx *store.Tx) error {
		return w.Ledger.Record(tx, cost.Charge{Model: "a/b", At: w.now(), Usage: llm.Usage{Input: 900, Cost: 1.5}})
	}))
	w.until("2027-03-08 10:00")
	w.expect(fmt.Sprint(w.news(inbox)), "usage:** $1.50")
	w.expect(w.say(owner, inbox, "/unsubscribe brief"), "morning brief")
	w.say(owner, inbox, "/unsubscribe")
	w.expect(w.say(owner, inbox, "/jobs"), "- dentist-")
	w.until("2027-03-20 10:00")
	w.heard()
}

func TestTheHeartbeatRestsWhenItsOwnerIsGone(t *testing.T) {
	w := plainWorld(t)
	w.write("HEARTBEAT.md", "- Look at the backups\n")
	w.add(Spec{Trigger: "heartbeat", When: "daily at 13:00"})
	if w.until("2027-06-01 12:00"); len(w.model.Requests()) != 14 {
		t.Fatal(len(w.model.Requests()))
	}
}

func TestQuietHours(t *testing.T) {
	w := plainWorld(t)
	for hours, want := range map[string]string{"": "07:00 12:00", "off": "03:00 12:00", "22 to 6.30": "06:30 12:00", "11:00–13:00": "03:00 13:00"} {
		c := Config{QuietHours: hours}
		night, noon := c.quietUntil(w.time("2027-03-28 03:00")), c.quietUntil(w.time("2027-03-28 12:00"))
		if got := night.Format("15:04") + " " + noon.Format("15:04"); got != want {
			t.Errorf("%q: %s", hours, got)
		}
	}
	if _, err := (Config{QuietHours: "late"}).Check(); err == nil {
		t.Error("nonsense was accepted")
	}
}

func TestAnIdleAgentsJobsRestUntilSomeoneWrites(t *testing.T) {
	w := plainWorld(t)
	w.Runner.Guard.Policy = func(string) guard.Policy { return guard.Policy{IdleDays: 2} }
	w.clock.Store(time.Now().AddDate(0, 0, -6).UnixMilli()) // since the journal keeps the real time
	j := w.add(Spec{When: "every 25 hours", Ask: "news"})
	w.until(time.Now().Format("2006-01-02 15:04"))
	runs, err := w.History(t.Context(), j.ID, 10)
	if w.must(err); len(runs) != 5 || runs[0].Status != skipped || runs[4].Status == skipped {
		t.Fatalf("%+v", runs)
	}
	w.say(owner, w.conversation(owner.ID, "chat"), "hello")
	w.until(time.Now().Add(24 * time.Hour).Format("2006-01-02 15:04"))
	if runs, _ = w.History(t.Context(), j.ID, 10); len(runs) != 6 || runs[0].Status == skipped {
		t.Fatalf("%+v", runs)
	}
}
