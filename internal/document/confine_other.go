//go:build !linux

package document

import (
	"context"
	"errors"
	"os/exec"
)

// Here an engine is held only to the time limit.
func confined(ctx context.Context, program string, args []string) *exec.Cmd {
	return exec.CommandContext(ctx, program, args...)
}

func become([]string) error { return errors.ErrUnsupported }

func capMemory() error { return nil }
