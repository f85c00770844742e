package app

import (
	"time"

	"chela/internal/schedule"
	"chela/internal/store"
	"chela/internal/task"
	"chela/internal/when"
)

// useZone makes the user's zone the one that clocks, days and quiet hours go by. It must come before any other work.
func useZone(config schedule.Config) {
	if config.Zone == "" {
		return
	} else if zone, err := when.Zone(config.Zone); err == nil {
		time.Local = zone
	}
}

// plan joins the scheduler and the task board, each of which reads the other.
func (a *App) plan() *task.Board {
	board := &task.Board{Runner: a.runner}
	a.jobs = schedule.New(schedule.Options{Runner: a.runner, Sandbox: a.sandbox, Ledger: a.ledger, Settings: a.live.schedule,
		Delivery: a.hub.Delivery, Troubles: a.troubles, Tasks: board.Open, Serving: a.serving})
	board.Wake = a.jobs.Wake
	board.Signal = func(tx *store.Tx, event, owner, text, untrusted, conversation string) error {
		_, err := a.jobs.Signal(tx, schedule.Signal{Event: event, Owner: owner, Text: text, Untrusted: untrusted, Conversation: conversation})
		return err
	}
	a.runner.Handle("tasks", board.Command)
	a.runner.Tools = append(append(a.runner.Tools, a.jobs.Tools()...), board.Tool())
	return board
}
