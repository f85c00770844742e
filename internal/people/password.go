package people

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"encoding/base64"
	"errors"
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/crypto/argon2"
	"golang.org/x/text/unicode/norm"

	"chela/internal/store"
)

const (
	minPassword, maxPassword = 12, 1000
	// costs are OWASP's for Argon2id: KiB, passes and lanes. A stored hash names its own.
	costs = "m=19456,t=2,p=1"
)

// hashing admits two hashes at a time, so that a flood of guesses takes 38 MiB at most.
var hashing = make(chan struct{}, 2)

// Fold makes a login the same however it is typed.
func Fold(login string) string {
	return store.Text(strings.ToLower(norm.NFKC.String(strings.TrimSpace(login))))
}

func hash(ctx context.Context, password, costs, salt string) (string, error) {
	var memory, passes uint32
	var lanes uint8
	_, err := fmt.Sscanf(costs, "m=%d,t=%d,p=%d", &memory, &passes, &lanes)
	raw, bad := base64.RawStdEncoding.DecodeString(salt)
	if err != nil || bad != nil || passes == 0 || lanes == 0 {
		return "", errors.New("the stored password is damaged; set it again")
	}
	select {
	case hashing <- struct{}{}:
		defer func() { <-hashing }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	key := argon2.IDKey([]byte(norm.NFKC.String(strings.TrimSpace(password))), raw, passes, memory, lanes, 32)
	return "$argon2id$v=19$" + costs + "$" + salt + "$" + base64.RawStdEncoding.EncodeToString(key), nil
}

func newSalt() string { return base64.RawStdEncoding.EncodeToString([]byte(rand.Text())) }

// SetPassword lets a person sign in by a login and a password.
func SetPassword(ctx context.Context, db *store.DB, person, login, password string) error {
	if login = Fold(login); login == "" || len(login) > 200 || strings.ContainsFunc(login, func(r rune) bool { return unicode.IsSpace(r) || !unicode.IsPrint(r) }) {
		return Invalid("a login is one word, such as a name or an email address")
	} else if n := utf8.RuneCountInString(strings.TrimSpace(password)); n < minPassword || n > maxPassword || Fold(password) == login {
		return Invalid(fmt.Sprintf("a password has %d to %d characters, and is not the login", minPassword, maxPassword))
	}
	hashed, err := hash(ctx, password, costs, newSalt())
	if err != nil {
		return err
	}
	return db.Write(func(tx *store.Tx) error {
		if _, err := tx.Exec(`DELETE FROM passwords WHERE person = $1`, person); err != nil {
			return err
		}
		n, err := tx.Exec(`INSERT INTO passwords (person, login, hash) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, person, login, hashed)
		if err == nil && n == 0 {
			return Invalid("that login is someone else's")
		}
		return err
	})
}

// Login returns the name that goes with a person's password, or nothing if they have none.
func Login(ctx context.Context, db *store.DB, person string) (string, error) {
	return store.One(ctx, db, store.Value[string], `SELECT COALESCE(MAX(login), '') FROM passwords WHERE person = $1`, person)
}

// Verify returns the ID of the person with this login and password, or store.ErrNotFound. An unknown login takes as long as a known one.
func Verify(ctx context.Context, db *store.DB, login, password string) (person string, err error) {
	stored, err := store.One(ctx, db, func(row store.Row) (stored string, err error) {
		err = row.Scan(&person, &stored)
		return stored, err
	}, `SELECT person, hash FROM passwords WHERE login = $1`, Fold(login))
	if errors.Is(err, store.ErrNotFound) {
		stored = "$argon2id$v=19$" + costs + "$" + newSalt() + "$"
	} else if err != nil {
		return "", err
	}
	parts := append(strings.Split(stored, "$"), "", "", "", "")
	given, err := hash(ctx, password, parts[3], parts[4])
	if err == nil && subtle.ConstantTimeCompare([]byte(given), []byte(stored)) != 1 {
		err = store.ErrNotFound
	}
	if err != nil {
		return "", err
	}
	return person, nil
}
