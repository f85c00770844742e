package people

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"chela/internal/store"
)

// Invitation is a code that works once. Whoever gives it, to the web app or to a bot after /link, becomes its person.
type Invitation struct {
	Code    string    `json:"code" doc:"Open the web app at /#/sign-in/CODE, or send /link CODE to a bot"`
	Expires time.Time `json:"expires"`
}

// How long a code lasts: one that its person asked for, and one that is handed to them.
const (
	Shortly = 15 * time.Minute
	AWeek   = 7 * 24 * time.Hour
)

// NewCode has no character that passes for another.
func NewCode(length int) string {
	return strings.NewReplacer("I", "8", "O", "9").Replace(rand.Text()[:length])
}

// Typed returns a code as it was made, however it was copied.
func Typed(code string) string {
	return store.Text(strings.ToUpper(strings.NewReplacer(" ", "", "-", "").Replace(strings.TrimSpace(code))))
}

// CodeKey is what is stored of a code.
func CodeKey(code string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(Typed(code)))) }

// Invite makes a code for a person. A first one ends those that they have.
func Invite(db *store.DB, person string, life time.Duration, first bool) (Invitation, error) {
	invitation := Invitation{NewCode(16), time.Now().Add(life).Truncate(time.Second)}
	write := map[bool]func(func(*store.Tx) error) error{true: db.Write, false: db.WriteSoon}[first] // one that is lost is asked for again
	return invitation, write(func(tx *store.Tx) error {
		_, err := tx.Exec(`DELETE FROM link_codes WHERE expires_at < $1 OR person = $2`, time.Now().UnixMilli(), map[bool]string{true: person}[first])
		if err == nil {
			_, err = tx.Exec(`INSERT INTO link_codes (code, person, expires_at) VALUES ($1, $2, $3)`, CodeKey(invitation.Code), person, invitation.Expires.UnixMilli())
		}
		return err
	})
}

// Redeem spends a code as part of tx, and returns its person, or store.ErrNotFound.
func Redeem(tx *store.Tx, code string) (person string, err error) {
	err = tx.Scan(`DELETE FROM link_codes WHERE code = $1 AND expires_at > $2 RETURNING person`, []any{CodeKey(code), time.Now().UnixMilli()}, &person)
	return person, err
}

// Invited is Redeem without the spending, so that a flood of guesses takes no turns at writing.
func Invited(ctx context.Context, db *store.DB, code string) (person string, err error) {
	return store.One(ctx, db, store.Value[string], `SELECT person FROM link_codes WHERE code = $1 AND expires_at > $2`, CodeKey(code), time.Now().UnixMilli())
}
