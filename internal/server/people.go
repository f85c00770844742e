package server

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/people"
)

// RoleRequest gives a person a role.
type RoleRequest struct {
	Role people.Role `json:"role" enum:"guest,member,admin"`
}

// Done is the answer to a change that has nothing to report.
type Done struct{}

func (s *server) peopleRoutes(api huma.API) {
	db := s.Runner.DB
	Route(api, http.MethodGet, "/api/people", "list-people", "List people with their roles and chat accounts",
		func(ctx context.Context, _ *struct{}) ([]people.Entry, error) { return people.List(ctx, db) })
	Route(api, http.MethodPatch, "/api/people/{id}", "set-role", "Change a person's role",
		func(_ context.Context, in *struct {
			ID   string `path:"id"`
			Body RoleRequest
		}) (Done, error) {
			return s.note(people.SetRole(db, in.ID, in.Body.Role), "person", "", in.ID+" has the role "+string(in.Body.Role))
		})
	Route(api, http.MethodDelete, "/api/accounts", "unlink-account", "Make one chat account a stranger's again",
		func(_ context.Context, in *struct {
			Platform string `query:"platform" required:"true"`
			ID       string `query:"id" required:"true"`
		}) (Done, error) {
			return s.note(people.Unlink(db, people.Account{Platform: in.Platform, ID: in.ID}), "person", "", "the account "+in.ID+" on "+in.Platform+" was unlinked")
		})
	Route(api, http.MethodDelete, "/api/people/{id}", "remove-person", "Make a person a stranger again",
		func(_ context.Context, in *struct {
			ID string `path:"id"`
		}) (Done, error) {
			return s.note(people.Remove(db, in.ID), "person", "", in.ID+" was removed")
		})
}
