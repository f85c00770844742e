package cost

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"chela/internal/llm"
	"chela/internal/store"
	"chela/internal/store/storetest"
)

func charge(t testing.TB, l *Ledger, c Charge) {
	t.Helper()
	if err := l.DB.Write(func(tx *store.Tx) error { return l.Record(tx, c) }); err != nil {
		t.Fatal(err)
	}
	l.Committed(c)
}

var (
	owner = Account{Agent: "main", Person: "owner"}
	guest = Account{Agent: "main", Person: "p1"}
	api   = Account{Agent: "main", Person: "owner", Unattended: true}
	job   = Account{Agent: "other", Person: "owner", Job: "digest", Unattended: true}
)

func TestTotals(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		l, day := &Ledger{DB: db}, time.Date(2027, 3, 9, 23, 59, 0, 0, time.Local)
		for range 3 {
			charge(t, l, Charge{Account: owner, Model: "a", At: day, Usage: llm.Usage{Input: 2e9, Output: 1, CacheRead: 2, CacheWrite: 3, Cost: 0.1}})
		}
		charge(t, l, Charge{Account: job, Model: "b", At: day.Add(time.Minute), Usage: llm.Usage{Input: 5, Unpriced: 5}})
		charge(t, l, Charge{Account: guest, Model: "a", At: day.AddDate(0, 0, -1), Usage: llm.Usage{Cost: 9}})
		const first, second = " 3 {6000000000 3 6 9 0.3 0}}", " 1 {5 0 0 0 0 5}}"
		for by, want := range map[string]string{
			"model": "[{a" + first + " {b" + second + "]", "agent": "[{main" + first + " {other" + second + "]", "job": "[{" + first + " {digest" + second + "]",
			"day": "[{2027-03-09" + first + " {2027-03-10" + second + "]", "person": "[{owner 4 {6000000005 3 6 9 0.3 5}}]",
		} {
			if got, err := l.Totals(t.Context(), by, day); err != nil || fmt.Sprint(got) != want {
				t.Errorf("by %s: %v, %v", by, got, err)
			}
		}
	})
}

func TestBudgets(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		config, now := Defaults(), time.Now()
		l := &Ledger{DB: db, Budgets: func() Config { return config }}
		expect := func(a Account, turn llm.Usage, next int, want string) {
			t.Helper()
			err := l.Check(t.Context(), a, turn, llm.Usage{Input: next})
			if _, typed := errors.AsType[Exceeded](err); typed != (want != "") || !strings.Contains(fmt.Sprint(err), want) || err != nil && !typed {
				t.Fatalf("got %v, want %q", err, want)
			}
		}
		none := llm.Usage{}
		expect(owner, llm.Usage{Cost: 1000}, 1e9, "")
		expect(api, llm.Usage{Cost: 5}, 0, "turn_usd under [budget.unattended]")
		expect(api, llm.Usage{Input: 9e6, Unpriced: 9e6}, 2e6, "10,000,000 tokens a turn")

		charge(t, l, Charge{Account: api, Model: "m", At: now, Usage: llm.Usage{Cost: 50}})
		charge(t, l, Charge{Account: job, Model: "m", At: now.AddDate(0, 0, -40), Usage: llm.Usage{Cost: 500}})
		expect(job, none, 0, "")
		charge(t, l, Charge{Account: job, Model: "m", At: now, Usage: llm.Usage{Cost: 10}})
		expect(job, none, 0, "Today's budget for unattended work is spent. It resets at midnight")
		expect(api, none, 0, "")

		config.EachPerson.DayTokens = 100
		charge(t, l, Charge{Account: guest, Model: "m", At: now, Usage: llm.Usage{Input: 60, Output: 10, Unpriced: 70}})
		expect(guest, none, 30, "")
		expect(guest, none, 31, "day_tokens under [budget.each_person]")
		expect(Account{Agent: "main", Person: "p2"}, none, 100, "")
		expect(owner, none, 1000, "")
		config.People = map[string]Limits{"p1": {}}
		expect(guest, none, 1000, "")

		config.Agents = map[string]Limits{"main": {DayUSD: 50, MonthUSD: 50}}
		expect(guest, none, 0, "month_usd under [budget.agents.main]")
		config.Agents, config.MonthUSD = nil, 60.01
		expect(owner, none, 0, "")
		l.Committed(Charge{Account: owner, Model: "m", At: now, Usage: llm.Usage{Cost: 1}}) // counted twice
		expect(owner, none, 0, "")

		gauges, err := l.Gauges(t.Context())
		if err != nil || len(gauges) != 7 || gauges[0].Used != 60 || gauges[3].Used != 10 {
			t.Fatal(gauges, err)
		}
	})
}

func TestTurnBudgetsNeedNoStore(t *testing.T) {
	if err := new(Ledger).Check(t.Context(), api, llm.Usage{}, llm.Usage{Input: 1}); err != nil {
		t.Fatal(err)
	}
}

func TestDescribe(t *testing.T) {
	for want, u := range map[string]llm.Usage{
		"12,400 tokens in (81% from cache), 310 out, $0.021":       {Input: 12400, CacheRead: 10100, Output: 310, Cost: 0.0212},
		"9 tokens in, 1 out, cost unknown":                         {Input: 9, Output: 1, Unpriced: 10},
		"9 tokens in, 1 out, $1.50 plus 4 tokens of unknown price": {Input: 9, Output: 1, Unpriced: 4, Cost: 1.5},
		"9 tokens in, 1 out, $0.00003":                             {Input: 9, Output: 1, Cost: 0.00003},
		"9 tokens in, 1 out, $0.00":                                {Input: 9, Output: 1},
	} {
		if got := Describe(u); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func BenchmarkRecord(b *testing.B) {
	l, c := &Ledger{DB: storetest.SQLite(b)}, Charge{Account: owner, Model: "m", At: time.Now(), Usage: llm.Usage{Input: 100, Cost: 0.01}}
	if err := l.DB.Write(func(tx *store.Tx) (err error) {
		for b.Loop() {
			err = errors.Join(err, l.Record(tx, c))
		}
		return err
	}); err != nil {
		b.Fatal(err)
	}
}

func BenchmarkCheck(b *testing.B) {
	l := &Ledger{DB: storetest.SQLite(b)}
	for name, a := range map[string]Account{"no budget": owner, "all six limits": job} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				if err := l.Check(b.Context(), a, llm.Usage{}, llm.Usage{Input: 1}); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
