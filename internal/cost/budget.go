package cost

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"chela/internal/llm"
	"chela/internal/people"
	"chela/internal/store"
)

// Limits are one budget. Zero is no limit. Tokens are input, cached or not, and output.
type Limits struct {
	TurnUSD     float64 `toml:"turn_usd"`
	DayUSD      float64 `toml:"day_usd"`
	MonthUSD    float64 `toml:"month_usd"`
	TurnTokens  int     `toml:"turn_tokens"`
	DayTokens   int     `toml:"day_tokens"`
	MonthTokens int     `toml:"month_tokens"`
}

var periods = [3]string{"turn", "day", "month"}

// each lists the limits: for each period, money and then tokens.
func (l Limits) each() [6]float64 {
	return [6]float64{l.TurnUSD, float64(l.TurnTokens), l.DayUSD, float64(l.DayTokens), l.MonthUSD, float64(l.MonthTokens)}
}

func unit(i int) string { return [2]string{"usd", "tokens"}[i%2] }

// Check names the key that is wrong, if any.
func (l Limits) Check() (key string, err error) {
	for i, limit := range l.each() {
		if !(limit >= 0 && limit < 1e18) {
			return periods[i/2] + "_" + unit(i), errors.New("must be a number that is not negative; 0 means no limit")
		}
	}
	return "", nil
}

// Config is the [budget] table, whose own limits are for all work together.
type Config struct {
	Limits
	Agents map[string]Limits `toml:"agents"`
	People map[string]Limits `toml:"people"`
	// EachGuest is for each guest who is not in People, and EachPerson for all the rest but the owner.
	EachGuest  Limits `toml:"each_guest"`
	EachPerson Limits `toml:"each_person"`
	// Unattended limits every turn that no one watches, and the days and months of jobs.
	Unattended Limits `toml:"unattended"`
}

// Defaults leave room for a long task, and stop one that runs away with no one there.
func Defaults() Config {
	return Config{Unattended: Limits{TurnUSD: 5, TurnTokens: 10e6, DayUSD: 10, DayTokens: 20e6, MonthUSD: 100, MonthTokens: 200e6}}
}

// budget is limits, with the work that counts against them. An empty field matches all.
type budget struct {
	Limits
	table, agent, person string
	jobs                 bool
}

func (l *Ledger) forPerson(ctx context.Context, c Config, id string) budget {
	if limits, own := c.People[id]; own || id == people.OwnerID || id == "" {
		return budget{Limits: limits, table: "budget.people", person: id}
	} else if c.EachGuest != (Limits{}) {
		if p, _ := people.Get(ctx, l.DB, id); !p.Role.AtLeast(people.Member) { // one who cannot be found has no more than a guest
			return budget{Limits: c.EachGuest, table: "budget.each_guest", person: id}
		}
	}
	return budget{Limits: c.EachPerson, table: "budget.each_person", person: id}
}

// Gauge is one limit and how much of it is used.
type Gauge struct {
	// Table holds the setting, and Of is the agent or person whom it binds.
	Table  string  `json:"table"`
	Of     string  `json:"of,omitempty"`
	Period string  `json:"period" enum:"turn,day,month"`
	Unit   string  `json:"unit" enum:"usd,tokens"`
	Limit  float64 `json:"limit"`
	// Used is zero for a turn, unless one was stopped.
	Used   float64   `json:"used"`
	Resets time.Time `json:"resets,omitzero"`
}

// Amount writes a quantity in the gauge's unit.
func (g Gauge) Amount(v float64) string {
	if g.Unit == "usd" {
		return Dollars(v)
	}
	return Count(int(v)) + " tokens"
}

// Exceeded is a budget that does not allow another call. Anyone may read its text, which tells nothing of others' spending.
type Exceeded struct{ Gauge }

func (e Exceeded) Error() string {
	if e.Table == shared {
		return "The shared budget of " + e.Amount(e.Limit) + " is spent, or has too little left for the next step."
	}
	whose := map[string]string{
		"budget.agents": " for this agent", "budget.people": " for you", "budget.each_person": " for you", "budget.each_guest": " for you",
		"budget.unattended": " for unattended work",
	}[e.Table]
	table := map[string]string{"budget.agents": "budget.agents." + e.Of, "budget.people": "budget.people.ID"}[e.Table]
	if table == "" {
		table = e.Table
	}
	what, when := "The budget of "+e.Amount(e.Limit)+" a turn", "The next message starts a new turn."
	switch e.Period {
	case "day":
		what, when = "Today's budget", "It resets at midnight ("+e.Resets.Format("MST")+")."
	case "month":
		what, when = "This month's budget", "It resets on "+e.Resets.Format("2 January")+"."
	}
	state := " is spent. "
	if e.Used < e.Limit {
		state = " has too little left for the next step. "
	}
	return fmt.Sprintf("%s%s%s%s The owner can raise %s_%s under [%s] in chela.toml.", what, whose, state, when, e.Period, e.Unit, table)
}

// spending is use in the order of Limits.each, with money in nanodollars.
type spending [6]int64

func (s spending) plus(t spending) spending {
	for i := range s {
		s[i] += t[i]
	}
	return s
}

func (b budget) gauges(turn llm.Usage, spent map[Account]spending, now time.Time) (all []Gauge) {
	used := spending{nanos(turn.Cost), int64(turn.Input + turn.Output)}
	for a, s := range spent {
		if (b.agent == "" || b.agent == a.Agent) && (b.person == "" || b.person == a.Person) && (!b.jobs || a.Job != "") {
			used = used.plus(s)
		}
	}
	year, month, day := now.Date()
	resets := [3]time.Time{{}, time.Date(year, month, day+1, 0, 0, 0, 0, time.Local), time.Date(year, month+1, 1, 0, 0, 0, 0, time.Local)}
	for i, limit := range b.each() {
		if limit > 0 {
			all = append(all, Gauge{b.table, b.agent + b.person, periods[i/2], unit(i), limit, float64(used[i]) / [2]float64{1e9, 1}[i%2], resets[i/2]})
		}
	}
	return all
}

func (l *Ledger) config() Config {
	if l.Budgets == nil {
		return Defaults()
	}
	return l.Budgets()
}

// Check returns Exceeded if a budget does not allow the next call, whose input will use about next, in a turn that has used turn.
func (l *Ledger) Check(ctx context.Context, a Account, turn, next llm.Usage) error {
	c := l.config()
	unattended := c.Unattended
	if a.Job == "" {
		if unattended = (Limits{}); a.Unattended {
			unattended = Limits{TurnUSD: c.Unattended.TurnUSD, TurnTokens: c.Unattended.TurnTokens}
		}
	}
	budgets := slices.DeleteFunc([]budget{
		{Limits: c.Limits, table: "budget"}, {Limits: c.Agents[a.Agent], table: "budget.agents", agent: a.Agent},
		l.forPerson(ctx, c, a.Person), {Limits: unattended, table: "budget.unattended", jobs: true},
	}, func(b budget) bool { return b.Limits == Limits{} })
	now := time.Now()
	judge := func(spent map[Account]spending) (err error) {
		var latest time.Time // of those that are spent, the one that keeps the user waiting longest is told
		for _, b := range budgets {
			for _, g := range b.gauges(turn, spent, now) {
				more := next.Cost
				if g.Unit == "tokens" {
					more = float64(next.Input)
				}
				if (g.Used >= g.Limit || g.Used+more > g.Limit) && (err == nil || g.Resets.After(latest)) {
					err, latest = Exceeded{g}, g.Resets
				}
			}
		}
		return err
	}
	if !slices.ContainsFunc(budgets, func(b budget) bool { return b.Limits != Limits{TurnUSD: b.TurnUSD, TurnTokens: b.TurnTokens} }) {
		return judge(nil)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// A charge that was committed during a read is in the cache twice, so only a fresh read refuses.
	if now.Sub(l.read) < time.Second && dayOf(now) == dayOf(l.read) && judge(l.spent) == nil {
		return nil
	}
	spent, err := l.load(ctx, now)
	if err != nil {
		return fmt.Errorf("cannot check the budget: %w", err)
	}
	l.spent, l.read = spent, now
	return judge(spent)
}

// Committed counts a recorded charge against the budgets at once.
func (l *Ledger) Committed(c Charge) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.spent != nil {
		money, tokens := nanos(c.Usage.Cost), int64(c.Usage.Input+c.Usage.Output)
		l.spent[c.Account] = l.spent[c.Account].plus(spending{0, 0, money, tokens, money, tokens})
	}
}

func (l *Ledger) load(ctx context.Context, now time.Time) (map[Account]spending, error) {
	spent, today := map[Account]spending{}, dayOf(now)
	_, err := store.All(ctx, l.DB, func(row store.Row) (a Account, err error) {
		var s spending
		err = row.Scan(&a.Agent, &a.Person, &a.Job, &s[2], &s[3], &s[4], &s[5])
		spent[a] = s
		return a, err
	}, `SELECT agent, person, MAX(job), SUM(CASE WHEN day = $1 THEN nanodollars ELSE 0 END), SUM(CASE WHEN day = $1 THEN input + output ELSE 0 END),
		SUM(nanodollars), SUM(input + output) FROM ledger WHERE day >= $2 GROUP BY agent, person, job = ''`, today, today[:8]+"01")
	return spent, err
}

// Gauges lists every limit in force.
func (l *Ledger) Gauges(ctx context.Context) (all []Gauge, err error) {
	c, now := l.config(), time.Now()
	spent, err := l.load(ctx, now)
	if err != nil {
		return nil, err
	}
	budgets := []budget{{Limits: c.Limits, table: "budget"}, {Limits: c.Unattended, table: "budget.unattended", jobs: true}}
	for name, limits := range c.Agents {
		budgets = append(budgets, budget{Limits: limits, table: "budget.agents", agent: name})
	}
	ids := slices.Collect(maps.Keys(c.People))
	for a := range spent {
		ids = append(ids, a.Person)
	}
	for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
		budgets = append(budgets, l.forPerson(ctx, c, id))
	}
	slices.SortFunc(budgets, func(a, b budget) int {
		return strings.Compare(a.table+" "+a.agent+a.person, b.table+" "+b.agent+b.person)
	})
	for _, b := range budgets {
		all = append(all, b.gauges(llm.Usage{}, spent, now)...)
	}
	return all, nil
}
