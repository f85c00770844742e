// Package cost keeps the ledger of what models were used for, and holds work to its budgets.
package cost

import (
	"time"

	"chela/internal/llm"
)

// Account says whose work a model call is.
type Account struct {
	Agent, Person string
	// Job names the scheduled work, if no person started the turn.
	Job string
	// Unattended says that no one is there to be asked: a job, a script or an API client.
	Unattended bool
}

// Charge is what one model call used.
type Charge struct {
	Account
	Model string
	At    time.Time
	Usage llm.Usage
	// Purse, if set, pays for it, and what was set aside there for Holder is released.
	Purse, Holder string
}

// Counting reports whether a day's or a month's budget is in use, so that each charge must be committed before the next Check.
func (l *Ledger) Counting() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.spent != nil
}
