package app

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/learn"
	"chela/internal/tool"
)

func (a *App) openLearning() {
	l := learn.New(learn.Options{Runner: a.runner, Facts: a.facts, Skills: a.skills, Settings: func() learn.Config { return a.live.current().Learning }})
	a.routes = append(a.routes, func(api huma.API) { l.Routes(api, a.memoryAPI().Scope) })
	a.crew.Tune = l.Tune
	a.closers = append(a.closers, l.Close)
}

// Examine readies a scratch home for an evaluation, before its first turn. Only lessons then pass from one task to the next.
func (a *App) Examine(manualFirst bool) { a.facts.NoTurns, a.skills.Unread = true, !manualFirst }

// Command runs a command in the sandbox, since it may run what an agent wrote, and returns its output.
func (a *App) Command(ctx context.Context, dir, command string) (string, error) {
	var output bytes.Buffer
	process, err := a.sandbox.Start(ctx, dir, command, tool.Access{}, &output)
	if err != nil {
		return "", err
	}
	select {
	case <-process.Exited():
	case <-ctx.Done():
	}
	process.Kill()
	code, err := process.Wait()
	if err = errors.Join(err, ctx.Err()); err == nil && code != 0 {
		err = fmt.Errorf("exit code %d", code)
	}
	return output.String(), err
}
