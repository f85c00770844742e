package cost

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"

	"chela/internal/llm"
	"chela/internal/store"
)

// Ledger is the daily totals of what models used. It is safe for concurrent use.
type Ledger struct {
	DB *store.DB
	// Budgets returns the settings in force. Without it, the defaults are.
	Budgets func() Config

	mu sync.Mutex
	// spent is this month's use, as read at the time read, with this process's charges since.
	spent map[Account]spending
	read  time.Time
}

func dayOf(t time.Time) string { return t.Local().Format(time.DateOnly) }

// Record adds a charge to the totals, in the transaction that stores the call.
func (l *Ledger) Record(tx *store.Tx, c Charge) error {
	u := c.Usage
	_, err := tx.Exec(`INSERT INTO ledger VALUES ($1, $2, $3, $4, $5, 1, $6, $7, $8, $9, $10, $11)
		ON CONFLICT (day, agent, person, model, job) DO UPDATE SET calls = ledger.calls + 1,
		input = ledger.input + $6, output = ledger.output + $7, cache_read = ledger.cache_read + $8,
		cache_write = ledger.cache_write + $9, unpriced = ledger.unpriced + $10, nanodollars = ledger.nanodollars + $11`,
		dayOf(c.At), c.Agent, c.Person, c.Model, c.Job, u.Input, u.Output, u.CacheRead, u.CacheWrite, u.Unpriced, nanos(min(u.Cost, 1e6)))
	if err == nil && c.Purse != "" {
		err = errors.Join(pay(tx, c.Purse, sumOf(u)), Release(tx, c.Holder))
	}
	return err
}

func nanos(dollars float64) int64 { return int64(math.Round(dollars * 1e9)) }

// Total is the use of one agent, person, model, job or day.
type Total struct {
	Name  string `json:"name"`
	Calls int    `json:"calls"`
	llm.Usage
}

// Totals sums the ledger by one of its columns, from the start of a day on. Days come in order, and all else dearest first.
func (l *Ledger) Totals(ctx context.Context, by string, since time.Time) ([]Total, error) {
	if !slices.Contains([]string{"agent", "person", "model", "job", "day"}, by) {
		return nil, fmt.Errorf("cannot sum by %q; use agent, person, model, job or day", by)
	}
	order := "8 DESC, 3 DESC, 1"
	if by == "day" {
		order = "1"
	}
	return store.All(ctx, l.DB, func(row store.Row) (t Total, err error) {
		err = row.Scan(&t.Name, &t.Calls, &t.Input, &t.Output, &t.CacheRead, &t.CacheWrite, &t.Unpriced, &t.Cost)
		t.Cost /= 1e9
		return t, err
	}, `SELECT `+by+`, SUM(calls), SUM(input), SUM(output), SUM(cache_read), SUM(cache_write), SUM(unpriced), SUM(nanodollars)
		FROM ledger WHERE day >= $1 GROUP BY 1 ORDER BY `+order, dayOf(since))
}

// Describe puts a usage in one line for people.
func Describe(u llm.Usage) string {
	cached := ""
	if u.CacheRead > 0 {
		cached = " (" + CacheShare(u) + " from cache)"
	}
	price := Price(u)
	if u.Unpriced > 0 && u.Cost == 0 {
		price = "cost " + price
	}
	return fmt.Sprintf("%s tokens in%s, %s out, %s", Count(u.Input), cached, Count(u.Output), price)
}

// CacheShare is how much of the input came from the provider's cache.
func CacheShare(u llm.Usage) string { return fmt.Sprintf("%d%%", 100*u.CacheRead/max(u.Input, 1)) }

// Price says what a usage cost, and never passes off an unknown price as zero.
func Price(u llm.Usage) string {
	switch {
	case u.Unpriced == 0:
		return Dollars(u.Cost)
	case u.Cost == 0:
		return "unknown"
	}
	return Dollars(u.Cost) + " plus " + Count(u.Unpriced) + " tokens of unknown price"
}

// Count writes a number with commas.
func Count(n int) string { return humanize.Comma(int64(n)) }

// Dollars writes cents, or two figures of a smaller sum.
func Dollars(v float64) string {
	if v <= 0 || v >= 0.1 {
		return fmt.Sprintf("$%.2f", v)
	}
	text := fmt.Sprintf("$%.*f", 1-int(math.Floor(math.Log10(v))), v)
	if text[len(text)-1] == '0' {
		return text[:len(text)-1]
	}
	return text
}
