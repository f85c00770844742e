package conversation

import "time"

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

// TooFast refuses a message, and says after how long another would be taken.
type TooFast time.Duration

func (e TooFast) Error() string {
	return "That is more messages in a minute than your role may send. Send it again in " + time.Duration(e).String() + "."
}
