package guard

import (
	"context"
	"crypto/sha256"
	"fmt"

	"chela/internal/people"
	"chela/internal/tool"
)

// anyRead stands for all of a service's actions that only read.
const anyRead = "(reading)"

// service weighs a call that the kernel cannot hold to anything: its arguments leave, and undo cannot reach what it does.
func (w *weighing) service(ctx context.Context) error {
	s, reads, source := w.Effect.Service, w.Effect.Kind == tool.Read, w.Exposure.Source
	action := scope(serviceScope, s.Name+"/"+s.Action)
	for _, name := range w.Effect.Paths { // files that are sent along, for the contract
		w.paths = append(w.paths, resolveIn(w.Dir, name))
	}
	switch {
	case !w.Person.Role.AtLeast(people.Member):
		return refusal{why: "guests cannot use connected services"}
	case !reads && w.mode == ReadOnly:
		return w.onlyReading()
	case s.Speaks:
		why := "it speaks in your name, and cannot be taken back"
		if source != "" {
			why += "; it comes after reading untrusted content (" + source + ")"
		}
		w.needs = append(w.needs, need{scope(onceScope, s.Name), High, why, true})
	case w.mode == Full, reads && (source == "" || s.Closed):
	case s.Plan != nil: // an approval is of one plan, so the call asks again if that has changed meanwhile
		var err error
		if w.changes, err = s.Plan(ctx); err != nil {
			return nil //nolint:nilerr // the call only reports the error
		}
		why := "it changes records in " + s.Name + ", which undo cannot restore"
		if len(w.Approved) > 0 {
			why = "the records in " + s.Name + " have changed since you were asked"
		} else if source != "" && source != s.Name {
			why += "; it comes after reading untrusted content (" + source + ")"
		}
		w.needs = append(w.needs, need{scope(onceScope, fmt.Sprintf("%s/%.12x", s.Name, sha256.Sum256([]byte(w.changes)))), High, why, true})
	case reads:
		w.needs = append(w.needs, need{scope(serviceScope, s.Name+"/"+anyRead), Medium, "it sends data to " + s.Name + " after reading untrusted content (" + source + ")", true})
	case source != "":
		w.needs = append(w.needs, need{action, High, "it acts through " + s.Name + " after reading untrusted content (" + source + ")", true})
	case s.Destroys:
		w.needs = append(w.needs, need{action, High, s.Name + " says that this cannot be taken back", true})
	case w.mode == AskFirst:
		w.needs = append(w.needs, need{action, Medium, "this agent asks before it changes anything", true})
	}
	return nil
}
