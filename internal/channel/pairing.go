package channel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"chela/internal/people"
	"chela/internal/store"
)

const (
	pairingTime = time.Hour      // a code lasts, and its account gets no other
	deniedTime  = 24 * time.Hour // a denied account gets no answer
	maxPairings = 20             // codes can be open at once
)

// Pairing is a stranger's request to be let in.
type Pairing struct {
	Code    string         `json:"code"`
	Account people.Account `json:"account"`
	// Name and Handle are the stranger's own choice, and prove nothing.
	Name    string    `json:"name"`
	Handle  string    `json:"handle,omitempty"`
	Expires time.Time `json:"expires"`
}

// greet deals with a stranger, who can only link their account or ask to be let in, and only in private.
func (d *door) greet(ctx context.Context, account people.Account, m Incoming) error {
	if command, code, _ := strings.Cut(slashed(strings.Trim(m.Text, "` \t\r\n")), " "); strings.EqualFold(command, "/link") { // a line that is copied may keep its style
		if m.Group {
			return d.hub.spoil(code)
		}
		if err := d.hub.redeem(ctx, account, m, code); !errors.Is(err, store.ErrNotFound) {
			return err
		}
	}
	if m.Group || m.Reaction != "" || m.Discreet {
		return nil
	}
	return d.hub.offerPairing(ctx, account, m)
}

// offerPairing gives a stranger a code, unless they have one or too many are open.
func (h *Hub) offerPairing(ctx context.Context, account people.Account, m Incoming) error {
	now := time.Now()
	const barred = `SELECT EXISTS (SELECT 1 FROM pairings WHERE expires_at > $1 AND platform = $2 AND account = $3)
		OR (SELECT COUNT(*) FROM pairings WHERE expires_at > $1 AND denied_at IS NULL) >= $4`
	args := []any{now.UnixMilli(), account.Platform, account.ID, maxPairings}
	// A read comes first, so that a flood from strangers takes no turns at writing.
	silent, err := store.One(ctx, h.db, store.Value[bool], barred, args...)
	if err != nil || silent {
		return err
	}
	code := people.NewCode(8)
	offer := newLetter(m.At, fmt.Sprintf("This is a private assistant. If you already use it elsewhere, send /link there. Otherwise, ask its owner to run this within an hour:\n\n`chela pair approve %s`", code))
	err = h.db.Write(func(tx *store.Tx) error {
		if _, err := tx.Exec(`DELETE FROM pairings WHERE expires_at <= $1`, now.UnixMilli()); err != nil {
			return err
		}
		if err := tx.Scan(barred, args, &silent); err != nil || silent {
			return err
		}
		if _, err := tx.Exec(`INSERT INTO pairings (code, platform, account, name, handle, channel, chat, thread, expires_at) VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)`,
			code, account.Platform, account.ID, m.From.Name, m.From.Handle, m.At.Channel, m.At.Chat, m.At.Thread, now.Add(pairingTime).UnixMilli()); err != nil {
			return err
		}
		return offer.insert(tx)
	})
	if err == nil && !silent {
		slog.Info("a stranger asks to be let in; see `chela pair list`", "channel", m.At.Channel, "account", account.ID, "name", m.From.Name)
		h.send(offer)
	}
	return err
}

func (h *Hub) pairings(ctx context.Context) ([]Pairing, error) {
	return store.All(ctx, h.db, func(row store.Row) (p Pairing, err error) {
		var expires int64
		err = row.Scan(&p.Code, &p.Account.Platform, &p.Account.ID, &p.Name, &p.Handle, &expires)
		p.Expires = time.UnixMilli(expires)
		return p, err
	}, `SELECT code, platform, account, name, handle, expires_at FROM pairings WHERE expires_at > $1 AND denied_at IS NULL ORDER BY expires_at`, time.Now().UnixMilli())
}

func (h *Hub) approve(code string, role people.Role) (person people.Person, err error) {
	var welcome *letter
	err = h.db.Write(func(tx *store.Tx) error {
		var account people.Account
		var name string
		var at Address
		err := tx.Scan(`DELETE FROM pairings WHERE code = $1 AND expires_at > $2 AND denied_at IS NULL RETURNING platform, account, name, channel, chat, thread`,
			[]any{people.Typed(code), time.Now().UnixMilli()}, &account.Platform, &account.ID, &name, &at.Channel, &at.Chat, &at.Thread)
		if err != nil {
			return err
		}
		if person, err = people.Add(tx, name, cmp.Or(role, people.Guest), account); err != nil {
			return err
		}
		welcome = newLetter(at, "You are in. Earlier messages were not kept, so ask again, or send /help.")
		return welcome.insert(tx)
	})
	if errors.Is(err, store.ErrNotFound) {
		return person, unknownCode(code)
	} else if err == nil {
		h.send(welcome)
	}
	return person, err
}

func (h *Hub) deny(code string) error {
	now := time.Now()
	n, err := h.db.Exec(`UPDATE pairings SET denied_at = $2, expires_at = $3 WHERE code = $1 AND expires_at > $2 AND denied_at IS NULL`,
		people.Typed(code), now.UnixMilli(), now.Add(deniedTime).UnixMilli())
	if err == nil && n == 0 {
		return unknownCode(code)
	}
	return err
}

func unknownCode(code string) error {
	return fmt.Errorf("pairing code %.20q: %w. A code lasts an hour; the person gets a new one by writing again", code, store.ErrNotFound)
}
