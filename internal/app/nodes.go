package app

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"os"
	"slices"
	"sync"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/cluster"
	"chela/internal/config"
	"chela/internal/server"
)

// join makes a daemon on PostgreSQL one of that store's nodes. On SQLite there is no node.
func (a *App) join(ctx context.Context, home string) error {
	if !a.db.Shared() && config.NodeName() != "" {
		return errors.New("CHELA_NODE names one of several nodes, which need PostgreSQL: set url under [store] in chela.toml, or unset it")
	} else if !a.db.Shared() {
		return nil
	}
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	node := cluster.New(a.db, host+" "+runDir(home), cmp.Or(config.NodeName(), host), Version())
	a.runner.Join(node)
	a.hub.Join(node)
	a.jobs.Join(node)
	cluster.On(node, "forget", func(person string) { go a.forgetHere(person) })
	node.Beat = func(gone bool) {
		if a.push.Wake(); gone { // a device may have subscribed through another node
			a.runner.Recovering(ctx)
		}
	}
	return node.Start(ctx)
}

// keepTime runs the jobs and memory's upkeep, on one node at a time, until ctx ends.
func (a *App) keepTime(ctx context.Context) {
	a.runner.Cluster.Hold(ctx, cluster.Jobs, func(ctx context.Context) {
		var upkeep sync.WaitGroup
		upkeep.Go(func() { a.facts.Run(ctx) })
		a.jobs.Run(ctx)
		upkeep.Wait()
	})
}

// serving reports whether any daemon works on this store.
func (a *App) serving() bool {
	daemon, _ := FindDaemon(context.Background(), a.live.home)
	nodes, _ := cluster.List(context.Background(), a.db)
	return daemon != nil || slices.ContainsFunc(nodes, func(p cluster.Peer) bool { return p.Jobs })
}

func (a *App) nodeRoutes(api huma.API) {
	server.Route(api, http.MethodGet, "/api/nodes", "list-nodes", "List the daemons that share a PostgreSQL store; on SQLite there are none",
		func(ctx context.Context, _ *struct{}) ([]cluster.Peer, error) { return cluster.List(ctx, a.db) })
}

// readiness has /healthz turn a load balancer away once ctx has ended, and while the node is out of touch with the store.
func (a *App) readiness(ctx context.Context, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/healthz" && ctx.Err() != nil:
			server.Refuse(w, r, http.StatusServiceUnavailable, "Chela is shutting down.")
		case r.URL.Path == "/healthz" && a.runner.Cluster.Lapsed():
			server.Refuse(w, r, http.StatusServiceUnavailable, "The store cannot be reached.")
		default:
			next.ServeHTTP(w, r)
		}
	})
}
