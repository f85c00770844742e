package server

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/people"
	"chela/internal/store"
)

// RoleRequest gives a person a role.
type RoleRequest struct {
	Role people.Role `json:"role" enum:"guest,member,admin"`
}

// PersonRequest is a new person.
type PersonRequest struct {
	Name string `json:"name" pattern:"\\S" maxLength:"100"`
	RoleRequest
	Accounts []string `json:"accounts,omitempty" maxItems:"20" doc:"Each as PLATFORM:ID"`
}

// Invited is a person, with the code by which they come in.
type Invited struct {
	people.Person
	people.Invitation
}

// AccountRequest names an account.
type AccountRequest struct {
	Account string `json:"account" doc:"PLATFORM:ID"`
}

// Me is who is signed in.
type Me struct {
	people.Person
	Login  string   `json:"login,omitempty" doc:"The name that goes with their password"`
	Agents []string `json:"agents" doc:"Those that are open to them"`
}

// OfPerson is the path parameter of a person's routes.
type OfPerson struct {
	ID string `path:"id"`
}

// Done is the answer to a change that has nothing to report.
type Done struct{}

func (s *server) person(ctx context.Context, id string) (people.Person, error) {
	p, err := people.Get(ctx, s.Runner.DB, id)
	if err != nil {
		err = fmt.Errorf("person %.40q: %w", id, err)
	}
	return p, err
}

// below refuses a change to someone whose role is not below the caller's.
func (s *server) below(ctx context.Context, id string) error {
	p, err := s.person(ctx, id)
	return cmp.Or(err, Outrank(ctx, p.Role))
}

// invite returns a code that lasts a week. Only the owner has one made for someone who has been here, since it opens all that is theirs.
func (s *server) invite(ctx context.Context, p people.Person, deed string) (Invited, error) {
	invitation, err := people.Invite(s.Runner.DB, p.ID, people.AWeek, true)
	_, err = s.note(ctx, err, "person", "", p.ID+" "+deed)
	return Invited{p, invitation}, err
}

func (s *server) addPerson(ctx context.Context, in *struct{ Body PersonRequest }) (_ Invited, err error) {
	accounts := make([]people.Account, len(in.Body.Accounts))
	if err = Outrank(ctx, in.Body.Role); len(accounts) > 0 && !Owns(ctx) { // the invitation would open all that its holder then says
		err = huma.Error403Forbidden("Only the owner can give a person an account. Hand them the invitation, which links theirs.")
	}
	for i := 0; i < len(accounts) && err == nil; i++ {
		accounts[i], err = people.ParseAccount(in.Body.Accounts[i])
	}
	var p people.Person
	if err == nil {
		err = s.Runner.DB.Write(func(tx *store.Tx) (err error) {
			p, err = people.Add(tx, in.Body.Name, in.Body.Role, accounts...)
			return err
		})
	}
	if err != nil {
		return Invited{}, err
	}
	return s.invite(ctx, p, strings.TrimSpace("was added with the role "+string(p.Role)+" "+strings.Join(in.Body.Accounts, " ")))
}

func (s *server) peopleRoutes(api huma.API) {
	db := s.Runner.DB
	Route(api, http.MethodGet, "/api/me", "get-me", "Say who is signed in, and which agents they may use",
		func(ctx context.Context, _ *struct{}) (Me, error) {
			login, err := people.Login(ctx, db, By(ctx).ID)
			agents, unread := s.agents(ctx)
			return Me{By(ctx), login, agents}, cmp.Or(err, unread)
		})
	Route(api, http.MethodGet, "/api/people", "list-people", "List people with their roles and accounts",
		func(ctx context.Context, _ *struct{}) ([]people.Entry, error) { return people.List(ctx, db) })
	Route(api, http.MethodPost, "/api/people", "add-person", "Add a person, with a code that lets them in within a week", s.addPerson)
	Route(api, http.MethodPost, "/api/people/{id}/invitation", "invite-person", "Make a new code that lets a person in within a week",
		func(ctx context.Context, in *OfPerson) (Invited, error) {
			p, err := s.person(ctx, in.ID)
			if err != nil {
				return Invited{}, err
			}
			return s.invite(ctx, p, "was invited")
		})
	Route(api, http.MethodPatch, "/api/people/{id}", "set-role", "Change a person's role",
		func(ctx context.Context, in *struct {
			OfPerson
			Body RoleRequest
		}) (Done, error) {
			if err := cmp.Or(s.below(ctx, in.ID), Outrank(ctx, in.Body.Role)); err != nil {
				return Done{}, err
			}
			program, err := store.One(ctx, db, store.Value[bool], `SELECT EXISTS (SELECT 1 FROM accounts WHERE person = $1 AND platform = 'token')`, in.ID)
			if err != nil || program && !Owns(ctx) {
				return Done{}, cmp.Or[error](err, huma.Error403Forbidden("That is a token, whose rights only the owner can change."))
			}
			return s.note(ctx, people.SetRole(db, in.ID, in.Body.Role), "person", "", in.ID+" has the role "+string(in.Body.Role))
		})
	Route(api, http.MethodDelete, "/api/people/{id}", "remove-person", "Make a person a stranger again",
		func(ctx context.Context, in *OfPerson) (Done, error) {
			if err := s.below(ctx, in.ID); err != nil {
				return Done{}, err
			}
			return s.note(ctx, people.Remove(db, in.ID), "person", "", in.ID+" was removed")
		})
	Route(api, http.MethodPost, "/api/people/{id}/accounts", "link-account", "Make a stranger's account a person's",
		func(ctx context.Context, in *struct {
			OfPerson
			Body AccountRequest
		}) (Done, error) {
			account, err := people.ParseAccount(in.Body.Account)
			if err = cmp.Or(err, s.below(ctx, in.ID)); err == nil {
				err = db.Write(func(tx *store.Tx) error { return people.Link(tx, in.ID, account) })
			}
			return s.note(ctx, err, "person", "", "the account "+account.ID+" on "+account.Platform+" was linked to "+in.ID)
		})
	Route(api, http.MethodDelete, "/api/accounts", "unlink-account", "Make one account a stranger's again",
		func(ctx context.Context, in *struct {
			Platform string `query:"platform" required:"true"`
			ID       string `query:"id" required:"true"`
		}) (Done, error) {
			return s.note(ctx, people.Unlink(db, people.Account{Platform: in.Platform, ID: in.ID}), "person", "", "the account "+in.ID+" on "+in.Platform+" was unlinked")
		})
}
