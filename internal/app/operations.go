package app

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/server"
	"chela/internal/store"
	"chela/internal/telemetry"
	"chela/internal/token"
)

// Operations is how a home fares now.
type Operations struct {
	Started time.Time `json:"started" doc:"Of the process that answers"`
	Store   string    `json:"store" enum:"SQLite,PostgreSQL"`
	Free    uint64    `json:"free" doc:"Bytes on the home's disk"`
	// These count for all nodes.
	Turns     int `json:"turns" doc:"That run, or wait to be taken up"`
	Approvals int `json:"approvals" doc:"Turns that wait for a person"`
	Jobs      int `json:"jobs"`
	Late      int `json:"late" doc:"Jobs that were due over two minutes ago"`
	// Troubles has a sentence for each thing that is wrong.
	Troubles []string `json:"troubles"`
}

func (a *App) operations(ctx context.Context, _ *struct{}) (Operations, error) {
	o := Operations{Started: started, Store: map[bool]string{false: "SQLite", true: "PostgreSQL"}[a.db.Shared()], Troubles: append([]string{}, a.troubles(ctx)...)}
	for i, trouble := range o.Troubles {
		o.Troubles[i] = a.withoutSecrets(errors.New(trouble)).Error()
	}
	o.Free, _ = diskSpace(a.live.home)
	waiting, unread := a.runner.Approvals(ctx)
	_, err := store.One(ctx, a.db, func(row store.Row) (any, error) { return nil, row.Scan(&o.Turns, &o.Jobs, &o.Late) },
		`SELECT (SELECT COUNT(*) FROM conversations WHERE due IS NOT NULL), (SELECT COUNT(*) FROM jobs), (SELECT COUNT(*) FROM jobs WHERE due < $1)`,
		time.Now().Add(-2*time.Minute).UnixMilli())
	o.Approvals, o.Turns = len(waiting), max(o.Turns-len(waiting), 0)
	return o, errors.Join(err, unread)
}

// gauges leaves out what the store cannot tell, since a scrape is most wanted when something is broken.
func (a *App) gauges(ctx context.Context) *telemetry.Metrics {
	m, flag := new(telemetry.Metrics), map[bool]float64{true: 1}
	o, err := a.operations(ctx, nil)
	states, unread := a.hub.States(ctx)
	runs, failed := store.All(ctx, a.db, func(row store.Row) (run struct {
		status string
		n      float64
	}, err error) {
		return run, row.Scan(&run.status, &run.n)
	}, `SELECT status, COUNT(*) FROM runs WHERE due IS NOT NULL GROUP BY status`)
	err = errors.Join(err, unread, failed)
	m.Gauge("process_start_time_seconds", "When the daemon started.", float64(started.Unix()))
	m.Gauge("chela_store_up", "Whether the store can be read.", flag[err == nil])
	m.Gauge("chela_troubles", "Things that are wrong; chela status names them.", float64(len(o.Troubles)))
	m.Gauge("chela_disk_free_bytes", "Room on the home's disk.", float64(o.Free))
	for _, h := range a.live.health() {
		for _, state := range []string{"ready", "cooling", "down"} {
			m.Gauge("chela_model_keys", "Keys of each model in the settings.", flag[h.State == state], "name", h.Name, "state", state)
		}
	}
	for _, s := range states {
		if s.Running {
			m.Gauge("chela_channel_connected", "Whether a bot that runs hears from its platform.", flag[s.Connected], "channel", s.Name)
		}
		for state, n := range map[string]int{"waiting": s.Waiting, "given_up": s.GivenUp} {
			if err == nil {
				m.Gauge("chela_outbox_replies", "Replies that have not reached their chats.", float64(n), "channel", s.Name, "state", state)
			}
		}
	}
	if err != nil {
		if !errors.Is(err, context.Canceled) {
			slog.Warn("some metrics are missing", "error", err)
		}
		return m
	}
	m.Gauge("chela_turns_open", "Turns that run or wait to be taken up.", float64(o.Turns))
	m.Gauge("chela_approvals_waiting", "Turns that wait for a person.", float64(o.Approvals))
	m.Gauge("chela_jobs", "Jobs, with those that are paused.", float64(o.Jobs))
	m.Gauge("chela_jobs_late", "Jobs that were due over two minutes ago.", float64(o.Late))
	for _, run := range runs {
		m.Gauge("chela_job_runs_waiting", "Runs of jobs that wait for their next step.", run.n, "status", run.status)
	}
	return m
}

func (m *live) collector() telemetry.Collector {
	traces := m.current().Traces
	m.mu.Lock()
	defer m.mu.Unlock()
	return traces.Collector(m.getenv)
}

func (a *App) openOperations(tokens *token.Keeper) {
	reader := telemetry.New(a.db, Version(), func() (telemetry.Collector, bool) { return a.live.collector(), a.live.listening != nil })
	a.runner.AddReader(reader)
	a.closers = append(a.closers, reader.Close)
	a.routes = append(a.routes, func(api huma.API) {
		server.Route(api, http.MethodGet, "/api/operations", "get-operations", "Count the work in hand, and say what is wrong", a.operations)
	})
	a.doors["GET /metrics"] = tokens.Admit(func(w http.ResponseWriter, r *http.Request, t token.Token) {
		if !t.Allows("metrics:read") {
			server.Refuse(w, r, http.StatusForbidden, "This token lacks the scope metrics.")
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), 5*time.Second)
		defer cancel()
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		_ = reader.Expose(w, a.gauges(ctx)) // it fails only if the client has gone
	})
	a.checks = append(a.checks, func() []Check {
		if to := a.live.collector(); to.Endpoint != "" {
			return []Check{{Name: "Traces", Look: to.Test}}
		}
		return nil
	})
}
