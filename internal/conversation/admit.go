package conversation

import (
	"context"
	"errors"
	"time"

	"chela/internal/loop"
	"chela/internal/people"
	"chela/internal/store"
)

// admission returns what refuses a message from someone whom its agent does not list, or who sends too many.
// That counts the message once, however often it is called.
func (r *Runner) admission(in Input) func(agent string) error {
	counted, wait := in.Errand.Job != "" || in.Errand.Part != nil, time.Duration(0)
	return func(agent string) error {
		if err := r.admits(agent, in); err != nil {
			return err
		} else if !counted {
			counted, wait = true, r.Guard.Hold(in.From)
		}
		if wait > 0 {
			return InputError{TooFast(wait)}
		}
		return nil
	}
}

func (r *Runner) admits(agent string, in Input) error {
	if !r.Guard.Policy(agent).Admits(in.From) {
		return Refuse("The agent %s is not open to you. The owner can add you to its people.", agent)
	}
	return nil
}

// stillHolds ends a turn whose sender has lost the role with which it was stored, while it waited for its place, an approval or a restart.
func (r *Runner) stillHolds(ctx context.Context, from people.Person) error {
	if from.ID == people.OwnerID || !people.IsID(from.ID) {
		return nil
	}
	now, err := people.Get(ctx, r.DB, from.ID)
	if errors.Is(err, store.ErrNotFound) || err == nil && from.Role.Above(now.Role) {
		return loop.Halt("Your role has changed since you sent that, so it does not go on. Send it again.")
	}
	return err
}

// TooFast refuses a message, and says after how long another would be taken.
type TooFast time.Duration

func (e TooFast) Error() string {
	return "That is more messages in a minute than your role may send. Send it again in " + time.Duration(e).String() + "."
}
