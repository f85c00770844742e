// Package people says who is who: persons, their roles, and the chat accounts that are theirs.
package people

import (
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode"

	"chela/internal/store"
	"chela/internal/textfile"
)

// Role is a level of trust.
type Role string

// The roles, from least trusted to most.
const (
	Guest  Role = "guest"
	Member Role = "member"
	Admin  Role = "admin"
	Owner  Role = "owner"
)

// AtLeast reports whether r is trusted as far as other. An unknown role is trusted with nothing.
func (r Role) AtLeast(other Role) bool {
	order := []Role{Guest, Member, Admin, Owner}
	return slices.Index(order, r) >= slices.Index(order, other)
}

// Above reports whether r is trusted further than other.
func (r Role) Above(other Role) bool { return !other.AtLeast(r) }

// Person is someone who may talk to an agent.
type Person struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	Role Role   `json:"role" enum:"guest,member,admin,owner"`
}

// Oversees reports whether p may see what a person or a room is allowed and asks to be: their own, and for an admin all but the owner's.
func (p Person) Oversees(id string) bool { return p.ID == id || p.Role.AtLeast(Admin) && id != OwnerID }

// OwnerID is the person who runs this Chela. There is exactly one, in every store.
const OwnerID = "owner"

// TheOwner returns that person.
func TheOwner() Person { return Person{OwnerID, "Owner", Owner} }

// IsID reports whether text has the form of a person's ID.
func IsID(text string) bool {
	return text == OwnerID || len(text) == 10 && strings.Trim(text, "abcdefghijklmnopqrstuvwxyz234567") == ""
}

// Room returns the ID of a shared place, such as a group chat. What belongs to a person
// can belong to a room instead, and is then seen by all who are in it.
func Room(platform, chat string) string { return "room:" + platform + ":" + chat }

// IsRoom tells a room's ID from a person's.
func IsRoom(id string) bool { return strings.HasPrefix(id, "room:") }

// Account is a person's identity on a chat platform.
type Account struct {
	Platform string `json:"platform"`
	ID       string `json:"id"`
}

func (a Account) String() string { return a.Platform + ":" + a.ID }

// ParseAccount reads PLATFORM:ID, as a person types it.
func ParseAccount(text string) (Account, error) {
	platform, id, _ := strings.Cut(text, ":")
	app, realm, inRealm := strings.Cut(strings.TrimSpace(platform), "/")
	a := Account{strings.ToLower(app), strings.TrimSpace(id)}
	if a.Platform == "email" {
		a.ID = strings.ToLower(a.ID)
	} else if inRealm {
		a.Platform += "/" + realm
	}
	if app == "" || a.ID == "" || len(text) > 400 || store.Text(text) != text || strings.ContainsFunc(a.String(), unicode.IsSpace) {
		return a, Invalid(fmt.Sprintf("%.60q is no account; write the app and the ID there, as in telegram:1001", text))
	} else if strings.HasPrefix(a.ID, "@") && a.Platform != "matrix" {
		return a, Invalid(fmt.Sprintf("%.60q is a handle, which can pass to someone else; give the account's ID", text))
	}
	return a, nil
}

// Invalid refuses a change to people, with the reason.
type Invalid string

func (e Invalid) Error() string { return string(e) }

// Entry is a person with their accounts.
type Entry struct {
	Person
	Accounts []Account `json:"accounts"`
	Login    string    `json:"login,omitempty" doc:"The name that goes with their password"`
}

// ErrRole refuses a role that cannot be given.
const ErrRole = Invalid("the role must be guest, member or admin, and the owner's cannot change")

// Assignable reports whether a person can be given the role.
func (r Role) Assignable() bool { return r == Guest || r == Member || r == Admin }

// Add stores a new person, as part of tx.
func Add(tx *store.Tx, name string, role Role, accounts ...Account) (Person, error) {
	if !role.Assignable() {
		return Person{}, ErrRole
	}
	p := Person{strings.ToLower(rand.Text()[:10]), fmt.Sprintf("%.100s", textfile.OneLine(store.Text(strings.ReplaceAll(name, "\x00", "")))), role}
	_, err := tx.Exec(`INSERT INTO people (id, name, role, created_at) VALUES ($1, $2, $3, $4)`, p.ID, p.Name, string(role), time.Now().UnixMilli())
	for i := 0; i < len(accounts) && err == nil; i++ {
		err = Link(tx, p.ID, accounts[i])
	}
	return p, err
}

// Link gives a person one more account, as part of tx.
func Link(tx *store.Tx, person string, account Account) error {
	n, err := tx.Exec(`INSERT INTO accounts (platform, account, person) VALUES ($1, $2, $3) ON CONFLICT DO NOTHING`, account.Platform, account.ID, person)
	if err == nil && n == 0 {
		return Invalid(fmt.Sprintf("the account %s is someone's already", account))
	}
	return err
}

// Unlink makes one account a stranger's again.
func Unlink(db *store.DB, account Account) error {
	n, err := db.Exec(`DELETE FROM accounts WHERE platform = $1 AND account = $2`, store.Text(account.Platform), store.Text(account.ID))
	if err == nil && n == 0 {
		return fmt.Errorf("the account %.80q on %.40q: %w", account.ID, account.Platform, store.ErrNotFound)
	}
	return err
}

// Find returns the person whose account this is, or store.ErrNotFound for a stranger.
func Find(ctx context.Context, db *store.DB, account Account) (Person, error) {
	return store.One(ctx, db, scanPerson, `SELECT p.id, p.name, p.role FROM accounts a JOIN people p ON p.id = a.person WHERE a.platform = $1 AND a.account = $2`,
		account.Platform, account.ID)
}

// Get returns a person as they are now, or store.ErrNotFound for one who was removed.
func Get(ctx context.Context, db *store.DB, id string) (Person, error) {
	return store.One(ctx, db, scanPerson, `SELECT id, name, role FROM people WHERE id = $1`, store.Text(id))
}

func scanPerson(row store.Row) (p Person, err error) {
	err = row.Scan(&p.ID, &p.Name, &p.Role)
	return p, err
}

// List returns everyone, oldest first.
func List(ctx context.Context, db *store.DB) ([]Entry, error) {
	var entries []Entry
	_, err := store.All(ctx, db, func(row store.Row) (p Person, err error) {
		var a Account
		var login string
		if err := row.Scan(&p.ID, &p.Name, &p.Role, &a.Platform, &a.ID, &login); err != nil {
			return p, err
		}
		if len(entries) == 0 || entries[len(entries)-1].ID != p.ID {
			entries = append(entries, Entry{p, []Account{}, login})
		}
		if last := &entries[len(entries)-1]; a.ID != "" {
			last.Accounts = append(last.Accounts, a)
		}
		return p, nil
	}, `SELECT p.id, p.name, p.role, COALESCE(a.platform, ''), COALESCE(a.account, ''), COALESCE(w.login, '')
		FROM people p LEFT JOIN accounts a ON a.person = p.id LEFT JOIN passwords w ON w.person = p.id ORDER BY p.created_at, p.id, a.platform, a.account`)
	return entries, err
}

// SetRole changes a person's role from their next message on.
func SetRole(db *store.DB, id string, role Role) error {
	if !role.Assignable() {
		return ErrRole
	}
	return change(db, id, `UPDATE people SET role = $2 WHERE id = $1`, string(role))
}

// Remove makes a person a stranger again. Their conversations stay in the journal.
func Remove(db *store.DB, id string) error { return change(db, id, `DELETE FROM people WHERE id = $1`) }

func change(db *store.DB, id, query string, args ...any) error {
	if id == OwnerID {
		return ErrRole
	}
	n, err := db.Exec(query, append([]any{id}, args...)...)
	if err == nil && n == 0 {
		return fmt.Errorf("person %q: %w", id, store.ErrNotFound)
	}
	return err
}
