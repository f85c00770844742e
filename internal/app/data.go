package app

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/archive"
	"chela/internal/guard"
	"chela/internal/people"
	"chela/internal/privacy"
	"chela/internal/server"
)

// openData adds backups, export and erasure. A daemon enforces retention as it starts, daily, and when the setting changes.
func (a *App) openData() {
	k := &privacy.Keeper{Runner: a.runner, Facts: a.facts, Undo: a.undo, Sandbox: a.sandbox, Skills: a.skills, Forget: func(person string) {
		a.runner.Cluster.Tell("forget", person)
		a.forgetHere(person)
	}}
	life, end := context.WithCancel(context.Background())
	var working sync.Mutex
	var serving atomic.Bool
	enforce := func(tidy bool) {
		working.Lock()
		defer working.Unlock()
		if life.Err() != nil {
			return
		}
		err := k.Enforce(life, a.live.current().Retention)
		if tidy {
			err = errors.Join(err, k.Tidy())
		}
		if err != nil && life.Err() == nil {
			slog.Error("old data could not be removed, which is tried again within a day", "error", err)
		}
	}
	recovering := a.runner.Recovering
	a.runner.Recovering = func(ctx context.Context) {
		recovering(ctx)
		go enforce(serving.Swap(true))
	}
	a.live.retained = func() {
		if serving.Load() {
			go enforce(false)
		}
	}
	a.routes = append(a.routes, k.Routes, a.backupRoute)
	a.closers = append(a.closers, func() { end(); enforce(false) }) // which waits for the one at work
}

func (a *App) forgetHere(person string) {
	for _, forget := range a.forget {
		forget(person)
	}
}

func (a *App) backupRoute(api huma.API) {
	var writing sync.Mutex // each takes one of the store's few connections
	server.Zip(api, "/api/backup", "download-backup", "Download a backup of the store and the home, with all its keys",
		func(ctx context.Context, _ *struct{}) (string, func(io.Writer) error, error) {
			return BackupName(), func(to io.Writer) error {
				writing.Lock()
				defer writing.Unlock()
				return archive.Write(to, a.live.home, func(to io.Writer) error { return a.db.Dump(ctx, to) })
			}, a.runner.Record(guard.Action{Kind: "backup", By: people.OwnerID, Detail: "a backup was asked for"})
		})
}

// BackupName is what a backup that is made now is called.
func BackupName() string { return time.Now().Format("chela-2006-01-02-150405.zip") }
