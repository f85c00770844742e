package privacy

import (
	"context"
	"io"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/guard"
	"chela/internal/server"
)

// Routes adds the export and the erasure of a person.
func (k *Keeper) Routes(api huma.API) {
	server.Zip(api, "/api/people/{id}/export", "export-person", "Download all that is a person's, as a zip file",
		func(ctx context.Context, in *server.OfPerson) (name string, write func(io.Writer) error, err error) {
			if err = k.check(ctx, in.ID); err == nil {
				err = k.Runner.Record(guard.Action{Kind: "person", By: server.By(ctx).ID, Detail: "the data of " + in.ID + " was exported"})
			}
			return "chela-" + in.ID + ".zip", func(to io.Writer) error { return k.export(ctx, to, in.ID) }, err
		})
	server.Route(api, http.MethodPost, "/api/people/{id}/erase", "erase-person", "Erase a person and all that is theirs, for good",
		func(ctx context.Context, in *server.OfPerson) (server.Done, error) {
			return server.Done{}, k.Erase(context.WithoutCancel(ctx), in.ID, server.By(ctx).ID)
		})
}
