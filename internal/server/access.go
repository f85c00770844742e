package server

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"chela/internal/agent"
	"chela/internal/journal"
	"chela/internal/people"
	"chela/internal/store"
)

// opened lists, for each role, the operations that it adds to those of the roles below. All others are the owner's.
// Whoever is not the owner reaches only what is theirs: gate sees to a conversation or a person in the path,
// Whose and Holder to one in the query or the body, and a list's handler to the rest.
var opened = [...]struct {
	role       people.Role
	operations string
}{
	{people.Guest, ` get-me get-status get-preferences set-preferences list-devices invite-device sign-out set-password
		make-link-code export-person get-push-key subscribe unsubscribe show-page list-unread mark-read
		list-conversations open-conversation get-conversation get-controls send-message list-events stream-events get-file
		list-approvals answer-approval search-memory `},
	{people.Member, ` list-holders list-memory list-unreviewed export-memory add-fact get-fact forget mark-fact
		use-wiki get-wiki get-page put-page upload-source list-tasks add-task get-task change-task list-activity
		list-jobs preview-schedule add-job get-job change-job delete-job act-on-job list-runs
		list-secrets set-secret remove-secret list-grants revoke-grant prepare-voice hear say `},
	{people.Admin, ` list-people add-person set-role remove-person list-pairings approve-pairing deny-pairing get-usage list-threats reset-threat `},
}

func leastRole(operation string) people.Role {
	for _, each := range opened {
		for id := range strings.FieldsSeq(each.operations) {
			if id == operation {
				return each.role
			}
		}
	}
	return people.Owner
}

type (
	personKey struct{}
	serverKey struct{}
)

// As makes a request a person's.
func As(ctx context.Context, p people.Person) context.Context {
	return context.WithValue(ctx, personKey{}, p)
}

// By returns who makes a request: the owner, unless someone else is signed in.
func By(ctx context.Context) people.Person {
	if p, ok := ctx.Value(personKey{}).(people.Person); ok {
		return p
	}
	return people.TheOwner()
}

// Owns reports whether the owner makes a request.
func Owns(ctx context.Context) bool { return By(ctx).ID == people.OwnerID }

// Outrank refuses a request to give or take a role that is not below the caller's own.
func Outrank(ctx context.Context, role people.Role) error {
	if !Owns(ctx) && !By(ctx).Role.Above(role) {
		return huma.Error403Forbidden("Only the owner can make or change an admin.")
	}
	return nil
}

// gate stands before every operation.
func (s *server) gate(exchange huma.Context, next func(huma.Context)) {
	if Owns(exchange.Context()) {
		next(exchange)
	} else if err := s.refusal(exchange); err != nil {
		r, w := humago.Unwrap(exchange)
		Refuse(w, r, statusOf(err), err.Error())
	} else {
		next(huma.WithValue(exchange, serverKey{}, s))
	}
}

func (s *server) refusal(exchange huma.Context) error {
	ctx, op, id := exchange.Context(), exchange.Operation(), exchange.Param("id")
	switch by, least := By(ctx), leastRole(op.OperationID); {
	case !by.Role.AtLeast(least):
		return huma.Error403Forbidden(fmt.Sprintf("That needs the role %s, and yours is %s.", least, by.Role))
	case strings.HasPrefix(op.Path, "/api/people/{id}") && least != people.Admin && id != by.ID:
		return errOthers()
	case strings.HasPrefix(op.Path, "/api/conversations/{id}"):
		if c, err := journal.Get(ctx, s.Runner.DB, store.Text(id)); err != nil || c.Owner != by.ID {
			return fmt.Errorf("conversation %.40s: %w", id, cmp.Or(err, store.ErrNotFound))
		} else if op.OperationID == "send-message" && c.Agent != agent.Default && s.Runner.Guard.Policy(c.Agent).People == nil { // the runner sees to a list, but not to one that is gone
			return MayUse(context.WithValue(ctx, serverKey{}, s), c.Agent)
		}
	}
	return nil
}

func errOthers() error {
	return huma.Error403Forbidden("Only the owner can reach what is someone else's.")
}

// agents lists those that the caller may use. One that names no people is open to all if it is the default or a bot's.
func (s *server) agents(ctx context.Context) ([]string, error) {
	names, err := s.Runner.Agents.List()
	return slices.DeleteFunc(names, func(name string) bool {
		policy := s.Runner.Guard.Policy(name)
		return !Owns(ctx) && (!policy.Admits(By(ctx)) || policy.People == nil && name != agent.Default && !s.HasBot(name))
	}), err
}

// Agents returns those that the caller may use, or nil for the owner, who may use all.
func Agents(ctx context.Context) ([]string, error) {
	if s, ok := ctx.Value(serverKey{}).(*server); ok {
		return s.agents(ctx)
	}
	return nil, nil
}

// MayUse refuses an agent that is not open to the caller, in the same words whether or not there is one of that name.
func MayUse(ctx context.Context, name string) error {
	names, err := Agents(ctx)
	if name = cmp.Or(name, agent.Default); err == nil && !Owns(ctx) && !slices.Contains(names, name) {
		return huma.Error403Forbidden(fmt.Sprintf("No agent %.60q is open to you.", name))
	}
	return err
}

// Whose names the person or the room that a request is about.
type Whose struct {
	Owner string `json:"owner,omitempty" query:"owner" doc:"A person's or a room's ID; the default is the caller"`
}

// Resolve implements huma.Resolver.
func (w *Whose) Resolve(exchange huma.Context) []error {
	ctx := exchange.Context()
	if w.Owner = cmp.Or(w.Owner, By(ctx).ID); w.Owner != By(ctx).ID && !Owns(ctx) {
		return []error{errOthers()}
	}
	return nil
}

// Holder names an agent, and a person or a room. For the owner, both may stay empty.
type Holder struct {
	Agent string `json:"agent,omitempty" query:"agent" doc:"The default is main"`
	Owner string `json:"owner,omitempty" query:"owner" doc:"A person's or a room's ID; the default is the caller"`
}

// Resolve implements huma.Resolver.
func (h *Holder) Resolve(exchange huma.Context) []error {
	ctx := exchange.Context()
	if Owns(ctx) {
		return nil
	} else if h.Owner = cmp.Or(h.Owner, By(ctx).ID); h.Owner != By(ctx).ID {
		return []error{errOthers()}
	} else if err := MayUse(ctx, h.Agent); err != nil {
		return []error{err}
	}
	return nil
}

// asSomeone gives a handler outside the described API what gate gives those inside.
func (s *server) asSomeone(handler http.HandlerFunc) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if !Owns(r.Context()) {
			r = r.WithContext(context.WithValue(r.Context(), serverKey{}, s))
		}
		handler(w, r)
	}
}
