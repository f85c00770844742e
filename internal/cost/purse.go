package cost

import (
	"context"
	"errors"
	"math"
	"time"

	"chela/internal/llm"
	"chela/internal/store"
)

// shared stands for a purse in Gauge.Table.
const shared = "shared"

// Replies, in tokens: one that needs no cap, one that is worth asking for while others spend, and the shortest worth asking for at all.
const ampleReply, fairReply, leastReply = 32_000, 2000, 100

// sum is nanodollars and tokens.
type sum struct{ money, tokens int64 }

func sumOf(u llm.Usage) sum { return sum{nanos(min(u.Cost, 1e6)), int64(u.Input + u.Output)} }

// Purse is one budget that several conversations spend at once. Zero is no limit.
type Purse struct {
	MaxUSD    float64 `json:"max_usd,omitempty"`
	MaxTokens int     `json:"max_tokens,omitempty"`
	USD       float64 `json:"usd"`
	Tokens    int     `json:"tokens"`
}

// Lower brings the limits down to these, where they are set.
func (p *Purse) Lower(usd float64, tokens int) {
	if usd > 0 && (p.MaxUSD == 0 || usd < p.MaxUSD) {
		p.MaxUSD = usd
	}
	if tokens > 0 && (p.MaxTokens == 0 || tokens < p.MaxTokens) {
		p.MaxTokens = tokens
	}
}

// Allowance is the purse for what one turn hands down: the tightest limit on a turn, that for unattended work included.
func (l *Ledger) Allowance(agent, person string) (p Purse) {
	c := l.config()
	for _, limits := range []Limits{c.Limits, c.Agents[agent], l.forPerson(context.Background(), c, person).Limits, c.Unattended} {
		p.Lower(limits.TurnUSD, limits.TurnTokens)
	}
	return p
}

// Store creates the purse, unless there is one with this ID.
func (p Purse) Store(tx *store.Tx, id string) error {
	_, err := tx.Exec(`INSERT INTO purses VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING`, id, nanos(min(p.MaxUSD, 1e6)), p.MaxTokens, nanos(p.USD), p.Tokens)
	return err
}

// Purse returns the one with this ID.
func (l *Ledger) Purse(ctx context.Context, id string) (Purse, error) {
	return store.One(ctx, l.DB, func(row store.Row) (p Purse, err error) {
		err = row.Scan(&p.MaxUSD, &p.MaxTokens, &p.USD, &p.Tokens)
		p.MaxUSD, p.USD = p.MaxUSD/1e9, p.USD/1e9
		return p, err
	}, `SELECT max_nanodollars, max_tokens, nanodollars, tokens FROM purses WHERE id = $1`, id)
}

func pay(tx *store.Tx, purse string, s sum) error {
	_, err := tx.Exec(`UPDATE purses SET nanodollars = nanodollars + $2, tokens = tokens + $3 WHERE id = $1`, purse, s.money, s.tokens)
	return err
}

// Release frees what was set aside for a conversation's request.
func Release(tx *store.Tx, holder string) error {
	_, err := tx.Exec(`DELETE FROM holds WHERE holder = $1`, holder)
	return err
}

// Reserve sets aside enough for a request and its reply, and returns the cap on the reply's tokens, if it needs one.
// While only others' requests stand in the way, it waits for them. It returns Exceeded if the purse cannot pay.
func (l *Ledger) Reserve(ctx context.Context, purse, holder string, input int, price func(llm.Usage) llm.Usage) (limit int, err error) {
	const million = 1_000_000
	in := sum{nanos(price(llm.Usage{Input: input}).Cost), int64(input)}
	each := float64(nanos(price(llm.Usage{Input: input, Output: million}).Cost)-in.money) / million
	for {
		var reply int
		var short Gauge
		var held sum
		err := l.DB.Write(func(tx *store.Tx) error {
			var most, used, lost sum
			// A request whose reply was never stored, as after a crash, may still have been billed.
			if err := tx.Scan(`DELETE FROM holds WHERE holder = $1 RETURNING input_nanodollars, input_tokens`, []any{holder}, &lost.money, &lost.tokens); err != nil && !errors.Is(err, store.ErrNotFound) {
				return err
			}
			if err := errors.Join(pay(tx, purse, lost), // which also locks the row
				tx.Scan(`SELECT max_nanodollars, max_tokens, nanodollars, tokens FROM purses WHERE id = $1`, []any{purse}, &most.money, &most.tokens, &used.money, &used.tokens),
				tx.Scan(`SELECT CAST(COALESCE(SUM(nanodollars), 0) AS BIGINT), CAST(COALESCE(SUM(tokens), 0) AS BIGINT) FROM holds WHERE purse = $1`, []any{purse}, &held.money, &held.tokens)); err != nil {
				return err
			}
			room := math.Inf(1) // for the reply
			if most.tokens > 0 {
				room, short = float64(most.tokens-used.tokens-held.tokens-in.tokens), Gauge{Table: shared, Unit: "tokens", Limit: float64(most.tokens)}
			}
			if buys := float64(most.money-used.money-held.money-in.money) / max(each, 1e-6); most.money > 0 && buys < room {
				room, short = buys, Gauge{Table: shared, Unit: "usd", Limit: float64(most.money) / 1e9}
			}
			switch reply = 0; {
			case room/4 >= fairReply:
				reply = int(min(room/4, ampleReply))
			case held == sum{} && room >= leastReply:
				reply = int(room)
			default:
				return nil
			}
			_, err := tx.Exec(`INSERT INTO holds VALUES ($1, $2, $3, $4, $5, $6)`, holder, purse, in.money+int64(each*float64(reply)), input+reply, in.money, in.tokens)
			return err
		})
		switch {
		case err != nil, reply == ampleReply:
			return 0, err
		case reply > 0:
			return reply, nil
		case held == sum{}:
			return 0, Exceeded{short}
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return 0, context.Cause(ctx)
		}
	}
}
