package crew

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"chela/internal/compact"
	"chela/internal/cost"
	"chela/internal/markdown"
	"chela/internal/people"
	"chela/internal/textfile"
)

// The kinds of sub-agent. An agent that has the name of one does its work.
const coder, searcher, general, planner, evaluator = "coder", "searcher", "general", "planner", "evaluator"

// toolsOf returns the tools of a kind that only reads, and nothing for one that has all of its parent's.
func toolsOf(kind string) []string {
	switch kind {
	case searcher, planner:
		return []string{"reading", "web", "basic", "skills"}
	case evaluator:
		return []string{"reading", "web", "basic", "commands"}
	}
	return nil
}

const (
	verdictRules = "You did not do this work, so trust no claim in it: look at the files and run checks yourself. " +
		"Answer with PASS or FAIL alone on the first line, and then your reasons."
	planRules = `Decide what must happen next. Look at the workspace if that helps, but do none of the work. Answer with one JSON object:
{"status": "continue, done or stuck", "reason": "why", "steps": [{"id": "short-name", "task": "...", "agent": "coder, searcher, general or a team member", "context": "...", "expect": "...", "after": ["ids"], "criteria": "how to tell that it succeeded"}]}
Give steps only with continue. Each sees only its own fields and the reports of those that it comes after, and those that need not wait run side by side. ` +
		`Repeat nothing that is done, and give again what was skipped if it is still needed. Say stuck if no step could help.`
)

// appoint makes the step for a duty.
func (p *record) appoint(duty Duty) Step {
	switch duty {
	case Planning:
		return Step{Brief: Brief{ID: fmt.Sprint("plan-", p.Round), Agent: planner, Task: "Plan the next steps."}, Duty: duty, Worker: p.Parent.Agent}
	case Judging:
		return Step{Brief: Brief{ID: "judge", Agent: evaluator, Task: "Choose the best of these competing branches."}, Duty: duty, Worker: p.Evaluator}
	}
	return Step{Brief: Brief{ID: fmt.Sprint("verify-", p.Round), Agent: evaluator, Task: "Check whether this goal is reached."}, Duty: duty, Worker: p.Evaluator}
}

// sections joins pairs of a title and a text, leaving out those with no text.
func sections(pairs ...string) (text string) {
	for pair := range slices.Chunk(pairs, 2) {
		if body := strings.TrimSpace(pair[1]); body != "" {
			text += "\n\n## " + pair[0] + "\n" + body
		}
	}
	return text
}

func quoted(text string) string {
	if text == "" {
		return ""
	}
	return markdown.Fenced(text)
}

// briefing is what follows a step's task in its message.
func (c *Crew) briefing(p *record, s Step) (text string) {
	switch s.Duty {
	case Planning:
		policies, _ := c.Settings()
		text = sections("Goal", p.Title, "So far", p.history(), "Team", team(policies, p.Parent.Agent, p.Parent.Owner), "How to answer", planRules)
	case Verifying:
		text = sections("Goal", p.Title, "What was reported", p.history(), "How to answer", verdictRules)
	case Judging:
		text = sections("Criteria", cmp.Or(p.Criteria, "The most correct and complete, and then the simplest."))
		for _, branch := range p.Steps {
			if branch.State == Ready {
				text += sections("Branch "+branch.ID, "Task: "+branch.Task+"\n"+quoted(compact.Excerpt(branch.Result, 1500))+"\n"+quoted(branch.Diff))
			}
		}
		text += sections("How to answer", "Write WINNER: and the branch's ID, or none, alone on the first line, and then your reasons.")
	default:
		how := map[string]string{
			coder:    "Read the code first, make the smallest change that does the job, and run the tests. Report what changed and what you ran.",
			searcher: "You can only read. Report what you found, with the source of each finding, and what you could not find.",
		}[s.Agent]
		if s.Base != "" {
			how += " You work in a private copy of the workspace. Your changes to files are merged afterwards, but not commits, nor files that git ignores."
		}
		if p.Call == "" && p.Part.To.Channel != "" && toolsOf(s.Agent) == nil && p.Kind != Fork && p.count(func(next Step) bool { return slices.Contains(next.After, s.ID) }) == 0 {
			how += ` The user reads your report in a chat app, and cannot open the workspace. First send any finished file that they asked for, with use_tool message {"files":[…]}.`
		}
		if p.Kind == Workflow || p.Kind == Goal {
			text = sections("The larger goal, of which this is one step", p.Title)
		}
		text += sections("Context", s.Context, "Constraints", s.Constraints, "Expected output", s.Expect, "Criteria", s.Criteria, "This command must succeed", s.Test, "How to work", how)
		for _, id := range s.After {
			text += sections("Report of step "+id, quoted(p.step(id).Result))
		}
	}
	for i, problem := range s.Problems {
		text += sections(fmt.Sprint("Why attempt ", i+1, " failed"), quoted(problem))
	}
	if len(s.Problems) > 0 {
		text += sections("The last attempt's report", quoted(compact.Excerpt(s.Result, problemRoom)),
			"Reflect first", "Work out what went wrong, and do differently this time. What those attempts changed is still there.")
	}
	return text
}

// checking is what a step's evaluator is told.
func (s Step) checking() string {
	return sections("Its task", s.Task, "Constraints", s.Constraints, "Expected output", s.Expect, "Criteria", s.Criteria,
		"Its report", quoted(s.Result), "Its changes", quoted(s.Diff), "How to answer", verdictRules)
}

// history tells a planner what has happened, the latest rounds at more length.
func (p *record) history() (text string) {
	for _, s := range p.Steps {
		if room := map[bool]int{true: 600, false: 60}[s.Round >= p.Round-1]; s.Duty != Planning && s.State.final() {
			text += fmt.Sprintf("- %s (%s): %s\n%s\n", s.ID, s.State, headline(s.Task), quoted(compact.Excerpt(s.lastWord(), room)))
		}
	}
	return text
}

func (s Step) lastWord() string {
	if s.State == Done || s.State == Lost {
		return s.Result
	}
	return s.problem()
}

func headline(text string) string {
	if text = textfile.OneLine(text); len([]rune(text)) > 100 {
		return fmt.Sprintf("%.99s…", text)
	}
	return text
}

// InWords is the state as the end of a sentence that starts with "It".
func (s State) InWords() string {
	return cmp.Or(map[State]string{Failed: "failed", Conflict: "could not be merged", Skipped: "was skipped", Lost: "lost",
		Spent: "ran out of budget", Stopped: "was stopped", Checking: "is being checked"}[s], "is "+string(s))
}

// report says in Markdown what a plan has come to, for the model that asked and for people.
func (c *Crew) report(p *record) string {
	text := fmt.Sprintf("The %s %s %s.", p.Kind, p.ID, p.State.InWords())
	if p.Call == "" {
		text = fmt.Sprintf("The %s “%s” (%s) %s.", p.Kind, markdown.Escape(headline(p.Title)), p.ID, p.State.InWords())
	}
	if p.Winner != "" {
		text += " Branch " + p.Winner + " won."
	}
	text = strings.TrimSpace(text + " " + p.Reason)
	for _, s := range p.Steps {
		if s.Duty != "" && s.Duty != Judging || p.Kind == Goal && s.Round < p.Round-maxIdle {
			continue
		}
		label := fmt.Sprintf("\n\n**%s** (%s) %s", markdown.Escape(s.ID), s.Agent, s.State.InWords())
		if s.Attempt > 1 {
			label += fmt.Sprintf(" after %d attempts", s.Attempt)
		}
		said := s.lastWord()
		if s.State == Lost || s.State == Done && (p.Kind == Goal || p.count(func(next Step) bool { return next.State == Done && slices.Contains(next.After, s.ID) }) > 0) {
			said = headline(said) // a later step has made use of it
		}
		if p.Call == "" && len(p.Steps) == 1 && s.State == Done { // a person reads it, as the answer
			text += "\n\n" + said
		} else {
			text += label + strings.TrimSuffix(": "+said, ": ")
		}
		switch {
		case s.State == Done && s.Stat != "":
			text += "\n\nMerged:\n" + quoted(s.Stat)
		case s.State == Conflict:
			text += "\n\nWhat it would have changed:\n" + quoted(compact.Excerpt(s.Diff, problemRoom))
		}
		if s.keepsPatch(p) && p.Parent.Owner == people.OwnerID {
			text += "\n\nIts patch is kept for two weeks, at `" + c.copyOf(p, s).patch() + "`."
		}
		if s.keepsCommits(p) {
			text += "\n\nIts commits were made in its copy, and are not in the repository:\n" + quoted(s.Commits)
			if p.Parent.Owner == people.OwnerID {
				text += "\n\nFor two weeks, the user can get them with `git fetch '" + c.copyOf(p, s).bundle() + "' '*:refs/crew/" + p.ID + "/*'`."
			}
		}
	}
	return text + "\n\nUsed: " + cost.Describe(p.Usage) + "."
}
