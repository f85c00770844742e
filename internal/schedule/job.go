// Package schedule makes Chela speak up by itself. Reminders, watches, triggers, rules and webhooks are all
// one thing, a job: a time or an event sets it off, a source may have to find something, and then it
// sends a text or runs a turn.
package schedule

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"

	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/llm"
	"chela/internal/people"
	"chela/internal/watch"
	"chela/internal/when"
)

const (
	maxText = 16 << 10
	// maxJobs is for each person or room but the owner.
	maxJobs = 100
	// minGap is the shortest time between runs that anyone but an admin may ask for.
	minGap = time.Minute
)

// The events that can set a job off.
const (
	onMessage = "message"
	onIdle    = "idle"
	onWebhook = "webhook"
)

var events = []string{onMessage, onIdle, onWebhook, "task.created", "task.moved"}

// Spec is a job as people write it. In a change, a field that is left out stays, and "none" empties one.
type Spec struct {
	Name string `json:"name,omitempty"`
	When string `json:"when,omitempty" doc:"A time, an interval, cron or a phrase. With the event idle, how long"`
	Zone string `json:"zone,omitempty"`
	On   string `json:"on,omitempty" doc:"The event that sets it off: message, idle, webhook, task.created or task.moved"`
	// Match is a regular expression, in any letter case.
	Match string `json:"match,omitempty" doc:"An expression that the event must match, or that picks the lines of a watch"`

	Watch    string `json:"watch,omitempty" doc:"The address of a page or a feed, or a file's path"`
	Command  string `json:"command,omitempty" doc:"A command whose output is watched"`
	Calendar string `json:"calendar,omitempty" doc:"The address or path of an .ics file, whose events are announced"`
	Lead     string `json:"lead,omitempty" doc:"How long before an event; the default is its own alarms, or 15 minutes"`
	Trigger  string `json:"trigger,omitempty" doc:"brief, digest, usage, health, checkin or heartbeat"`

	Say   string `json:"say,omitempty" doc:"Text to send, with no model call"`
	Nag   string `json:"nag,omitempty" doc:"How often the text is repeated until its person says that it is done"`
	Ask   string `json:"ask,omitempty" doc:"What to ask the agent; its answer is sent"`
	Skill string `json:"skill,omitempty" doc:"A skill for the agent to follow"`
	Agent string `json:"agent,omitempty" doc:"The agent that runs the turn"`
	Model string `json:"model,omitempty"`

	Budget   string `json:"budget,omitempty" doc:"For one run: dollars, as $0.50, or tokens, as 50000 tokens"`
	Cooldown string `json:"cooldown,omitempty" doc:"The least time between two of its messages"`
	Urgent   *bool  `json:"urgent,omitempty" doc:"Quiet hours do not hold it"`
}

// Target is a conversation, and the chat that shows it, if any.
type Target struct {
	Conversation string               `json:"conversation"`
	Address      conversation.Address `json:"address,omitzero"`
}

// Job is a Spec that was accepted. Its JSON is a stored format.
type Job struct {
	ID string `json:"id"`
	Spec
	Schedule *when.Schedule `json:"schedule,omitempty"`
	// Owner is the person or room that it is for, and Creator the person whose rights it has.
	Owner   string `json:"owner"`
	Creator string `json:"creator"`
	// To is where it was made, if that was a conversation.
	To   Target     `json:"to,omitzero"`
	Dir  string     `json:"dir,omitempty"`
	Mode guard.Mode `json:"mode,omitempty"`
	// Approved is what the owner allowed its source by naming it.
	Approved []guard.Scope `json:"approved,omitempty"`
	Created  time.Time     `json:"created"`
	// Exposed names untrusted content that the writer of its text to say had read. Such a job needs no approval.
	Exposed string `json:"exposed,omitempty"`

	Next time.Time `json:"next,omitzero"`
	// Last is when it last had something to do.
	Last   time.Time `json:"last,omitzero"`
	Paused bool      `json:"paused,omitempty"`
	// Snoozed says that Next was chosen by hand.
	Snoozed bool `json:"snoozed,omitempty"`
	// Nagging is when it began to wait for "done".
	Nagging time.Time `json:"nagging,omitzero"`
	// Failures counts those in a row, and Problem is the latest.
	Failures int    `json:"failures,omitempty"`
	Problem  string `json:"problem,omitempty"`
	// Notes pass from one turn to the next. NotesExposed names untrusted content that their writer had read.
	Notes        string `json:"notes,omitempty"`
	NotesExposed string `json:"notes_exposed,omitempty"`
}

func invalid(format string, args ...any) error { return conversation.Refuse(format, args...) }

func (s *Spec) texts() []*string {
	return []*string{&s.Name, &s.When, &s.Zone, &s.On, &s.Match, &s.Watch, &s.Command, &s.Calendar, &s.Lead, &s.Trigger, &s.Say, &s.Nag, &s.Ask, &s.Skill, &s.Agent, &s.Model, &s.Budget, &s.Cooldown}
}

// amend lays a change over the spec. A new action replaces the old one.
func (s *Spec) amend(change Spec) {
	if change.Say != "" && change.Say != "none" {
		s.Ask, s.Skill = "", ""
	} else if change.Ask+change.Skill != "" {
		s.Say = ""
	}
	for i, field := range change.texts() {
		if text := strings.TrimSpace(strings.ToValidUTF8(strings.ReplaceAll(*field, "\x00", ""), "")); text == "none" {
			*s.texts()[i] = ""
		} else if text != "" {
			*s.texts()[i] = text
		}
	}
	s.Urgent = cmp.Or(change.Urgent, s.Urgent)
}

func (j *Job) runsTurn() bool  { return j.Ask+j.Skill != "" }
func (j *Job) hasSource() bool { return j.Watch+j.Command+j.Calendar+j.Trigger != "" }

// unasked reports whether the job speaks at a time that no one chose.
func (j *Job) unasked() bool {
	return (j.Urgent == nil || !*j.Urgent) && (j.On+j.Watch+j.Command != "" || j.Trigger == "health" || j.Trigger == "heartbeat")
}

func (j *Job) source() watch.Source {
	return watch.Source{Target: j.Watch, Command: j.Command, Match: j.Match}
}

func duration(text string) time.Duration {
	d, _ := when.Duration(text) // it was checked, or is empty
	return d
}

func (j *Job) budget() (usd float64, tokens int, err error) {
	text := strings.NewReplacer(",", "", "_", "", " ", "").Replace(strings.ToLower(j.Budget))
	if number, ok := strings.CutSuffix(text, "tokens"); ok {
		_, err = fmt.Sscanf(number+"\n", "%d\n", &tokens)
	} else if text != "" {
		_, err = fmt.Sscanf(strings.Trim(text, "$usd")+"\n", "%g\n", &usd)
	}
	if text != "" && (err != nil || !(usd > 0 && usd < 1e9) && tokens <= 0) {
		return 0, 0, invalid(`the budget %.40q is not an amount such as "$0.50" or "50000 tokens"`, j.Budget)
	}
	return usd, tokens, nil
}

// settle checks a job that was just written or changed, fills in its defaults, and with retime finds its next run.
func (s *Scheduler) settle(ctx context.Context, j *Job, by people.Person, retime bool) error {
	j.On, j.Trigger = strings.ToLower(j.On), strings.ToLower(j.Trigger)
	if err := cmp.Or(j.usePreset(), j.checkShape()); err != nil {
		return err
	}
	if err := s.Runner.Agents.Check(j.Agent); err != nil {
		return invalid("%s", err)
	}
	if _, _, err := s.skill(j); err != nil {
		return err
	}
	if j.Model != "" {
		if _, err := s.Runner.Models.Pick(ctx, llm.Need{Name: j.Model}); err != nil || !by.Role.AtLeast(people.Admin) {
			return invalid("only an admin can choose the model, from: %s", strings.Join(s.Runner.Models.Names(), ", "))
		}
	}
	if !by.Role.AtLeast(people.Member) && (j.runsTurn() || j.hasSource() || j.On != "") {
		return invalid("guests can set reminders only")
	} else if j.On == onWebhook && j.Owner != people.OwnerID {
		return invalid("only the owner's own jobs can receive webhooks")
	}
	if j.Name = j.nameOr(j.Name); !retime {
		return nil
	}
	now := s.now()
	if j.Schedule, j.Next = nil, (time.Time{}); j.On == onIdle {
		j.Next = now.Add(duration(j.When))
	}
	if j.On != "" {
		return nil
	}
	schedule, err := when.Parse(j.When, j.Zone, now)
	if err != nil {
		return invalid("%s", err)
	}
	j.Schedule, j.Next = &schedule, schedule.Next(now)
	if second := schedule.Next(j.Next); !second.IsZero() && second.Sub(j.Next) < minGap && !by.Role.AtLeast(people.Admin) {
		return invalid("only an admin can have a job run more than once a minute")
	}
	return nil
}

// nameOr tidies a name or, given none, makes one from what the job does.
func (s *Spec) nameOr(name string) string {
	return strings.Join(strings.Fields(fmt.Sprintf("%.60s", cmp.Or(name, s.Watch, s.Command, s.Say, s.Ask, s.Skill, s.On, "calendar"))), " ")
}

func (j *Job) checkShape() error {
	sources := len(slices.DeleteFunc([]string{j.Watch, j.Command, j.Calendar, j.Trigger}, func(s string) bool { return s == "" }))
	_, badMatch := regexp.Compile(j.Match)
	_, _, badBudget := j.budget()
	spans := []string{j.Lead, j.Cooldown, j.Nag}
	switch {
	case slices.ContainsFunc(j.texts(), func(text *string) bool { return len(*text) > maxText }):
		return invalid("a job's texts can have %d KiB each at most", maxText>>10)
	case j.On != "" && !slices.Contains(events, j.On):
		return invalid("%.40q is no event; the events are %s", j.On, strings.Join(events, ", "))
	case j.When == "" && (j.On == "" || j.On == onIdle):
		return invalid(`say when, such as "in 20 minutes" or "weekdays at 7:30"; for the event idle, a span such as "3 days"`)
	case j.When != "" && j.On != "" && j.On != onIdle:
		return invalid("a job runs at a time or on an event, not both")
	case sources > 1:
		return invalid("a job can look at one thing: a watch, a command, a calendar or a trigger")
	case j.Say != "" && j.runsTurn():
		return invalid("a job sends a text or asks the agent, not both")
	case j.Say == "" && !j.runsTurn() && sources == 0 && (j.On == "" || j.On == onIdle):
		return invalid("give a text to say, or something to ask the agent")
	case j.Match != "" && j.Watch+j.Command == "" && (j.On == "" || j.On == onIdle):
		return invalid("match needs a watch or an event to look at")
	case j.Nag != "" && (j.Say == "" || sources > 0 || j.On+j.Cooldown != ""):
		return invalid("nag is for a reminder: a text to say at a time, with no cooldown")
	case duration(j.Nag) > 0 && duration(j.Nag) < minGap:
		return invalid("a reminder can nag once a minute at most")
	case j.Lead != "" && j.Calendar == "":
		return invalid("lead is for a calendar")
	case !j.runsTurn() && j.Model+j.Budget != "":
		return invalid("a model and a budget are for a job that asks the agent")
	case badMatch != nil:
		return invalid("match is not a regular expression: %s", badMatch)
	case j.On == onIdle:
		spans = append(spans, j.When)
	}
	for _, span := range spans {
		if _, err := when.Duration(span); span != "" && err != nil {
			return invalid("%s", err)
		}
	}
	return badBudget
}

// newID is short enough to type, and says in the ledger what the job was.
func newID(name string) string {
	words := strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return r > unicode.MaxASCII || !unicode.IsLetter(r) })
	words = slices.DeleteFunc(words, func(w string) bool { return len(w) < 4 || strings.HasPrefix(w, "http") })
	return fmt.Sprintf("%.10s-%s", append(words, "job")[0], strings.ToLower(rand.Text()[:5]))
}

// Timing says when a job runs, from what is stored.
func (j *Job) Timing() string {
	switch {
	case j.Schedule != nil:
		return j.Schedule.String()
	case j.On == onIdle:
		return "after " + j.When + " of silence"
	case j.Match != "":
		return "on " + j.On + " matching " + j.Match
	}
	return "on " + j.On
}

// State says what the job does next.
func (j *Job) State() string {
	state := "waiting"
	switch {
	case j.Paused:
		state = "paused"
	case !j.Next.IsZero():
		state = "next " + j.clock(j.Next)
	case j.On == "":
		state = "finished"
	}
	if j.Problem != "" {
		state += ", failing"
	}
	return state
}

// clock writes a time in the job's zone.
func (j *Job) clock(t time.Time) string {
	name := j.Zone
	if j.Schedule != nil {
		name = j.Schedule.Zone
	}
	zone, err := when.Zone(name)
	if err != nil {
		zone = time.UTC
	}
	if t.Second() != 0 && time.Until(t).Abs() < time.Hour {
		return t.In(zone).Format("Mon 2 Jan 2006 15:04:05 MST")
	}
	return t.In(zone).Format("Mon 2 Jan 2006 15:04 MST")
}

// String is the job in one line.
func (j *Job) String() string {
	nags := map[bool]string{true: " It repeats every " + j.Nag + " until you say “done”."}[j.Nag != "" && !j.Next.IsZero()]
	if j.Schedule != nil && j.Schedule.Once() && !j.Next.IsZero() && !j.Paused && j.Nagging.IsZero() {
		return fmt.Sprintf("%s “%s”: once, %s.", j.ID, j.Name, j.clock(j.Next)) + nags
	}
	return fmt.Sprintf("%s “%s”: %s; %s.", j.ID, j.Name, j.Timing(), j.State()) + nags
}

var errMoved = errors.New("another process has taken this step")

// Details is the job with all its settings, one a line.
func (j *Job) Details() string {
	text, calendar := j.String(), j.Calendar
	if u, err := url.Parse(calendar); err == nil && u.Host != "" { // the rest of its address is its password
		calendar = u.Scheme + "://" + u.Host + "/…"
	}
	for _, part := range [][2]string{{"Watches", j.Watch + j.Command}, {"Calendar", calendar}, {"Lead", j.Lead}, {"Matches", j.Match}, {"Says", j.Say}, {"Asks", j.Ask},
		{"Skill", j.Skill}, {"Model", j.Model}, {"Budget", j.Budget}, {"Cooldown", j.Cooldown}, {"Folder", j.Dir}, {"Notes", j.Notes}, {"Problem", j.Problem}} {
		if part[1] != "" {
			text += "\n" + part[0] + ": " + part[1]
		}
	}
	return text
}
