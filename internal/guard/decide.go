package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"chela/internal/egress"
	"chela/internal/people"
	"chela/internal/secret"
	"chela/internal/tool"
)

// Verdict is the guard's answer.
type Verdict string

// The verdicts.
const (
	Allow Verdict = "allow"
	Ask   Verdict = "ask"
	Deny  Verdict = "deny"
)

// Risk says how much harm a call could do.
type Risk string

// The risks: a low one changes nothing outside what undo restores; a medium one shows the model or a
// public host something new; a high one can send secrets, reach the machine's own network, or do what cannot be undone.
const (
	Low    Risk = "low"
	Medium Risk = "medium"
	High   Risk = "high"
)

// Call is one tool call to decide on.
type Call struct {
	Name, Args string
	Effect     tool.Effect
	Exposure   Exposure
	// Approved is what a person has allowed this very call.
	Approved []Scope
}

// Decision is a verdict with its reason, in words for both people and the model.
type Decision struct {
	Verdict Verdict `json:"verdict" enum:"allow,ask,deny"`
	Risk    Risk    `json:"risk,omitempty" enum:"low,medium,high"`
	Reason  string  `json:"reason,omitempty"`
	// Scopes are what an approval would allow, or what grants and approvals did allow.
	Scopes []Scope `json:"scopes,omitempty"`
	// Also is what a command that asks has already, by grants.
	Also []Scope `json:"also,omitempty"`

	// Dir and Access are what an allowed call runs with.
	Dir    string      `json:"-"`
	Access tool.Access `json:"-"`
	// Suspect says that, if the call ends up refused, that counts as a block.
	Suspect bool `json:"-"`
	// Changes, if set, is what the call would change, for the person who is asked.
	Changes string `json:"-"`
}

// need is something about a call that only a grant or an approval allows.
type need struct {
	scope Scope
	risk  Risk
	why   string
	// routine needs come from the mode or the machine, not from anything odd in the call.
	routine bool
}

// refusal is an answer that no approval changes.
type refusal struct {
	why     string
	suspect bool
}

func (r refusal) Error() string { return r.why }

// weighing is one decision in the making.
type weighing struct {
	*Gate
	Call
	mode    Mode
	level   Level
	held    []Scope // by grant or approval
	needs   []need
	command command
	paths   []string // resolved
	dir     string
	access  tool.Access
	changes string
}

// Decide answers for one call. If it cannot tell, it denies.
func (g *Gate) Decide(ctx context.Context, call Call) Decision {
	w := &weighing{Gate: g, Call: call, dir: g.Dir}
	if err := w.weigh(ctx); err != nil {
		known, _ := errors.AsType[refusal](err)
		return Decision{Verdict: Deny, Reason: err.Error(), Suspect: known.suspect}
	}
	d := Decision{Verdict: Allow, Risk: Low, Dir: w.dir, Access: w.access, Changes: w.changes}
	var reasons []string
	var missing []Scope
	for _, n := range w.needs {
		if n.risk == High || d.Risk == Low {
			d.Risk = n.risk
		}
		if !slices.Contains(d.Scopes, n.scope) {
			d.Scopes = append(d.Scopes, n.scope)
		}
		if !w.holds(n.scope) {
			reasons, missing, d.Suspect = append(reasons, n.why), append(missing, n.scope), d.Suspect || !n.routine
		}
	}
	if len(missing) == 0 {
		return d
	}
	d.Verdict, d.Reason, d.Scopes = Ask, strings.Join(slices.Compact(reasons), "; "), slices.Compact(missing)
	for _, s := range w.held {
		kind, _ := s.split()
		if call.Effect.Kind == tool.Run && (oneOf(kind, "host read write keys") || slices.ContainsFunc(w.needs, func(n need) bool { return n.scope == s && kind == secretScope })) {
			d.Also = append(d.Also, s)
		}
	}
	if !g.Person.Role.AtLeast(people.Member) {
		return Decision{Verdict: Deny, Risk: d.Risk, Reason: d.Reason + ", which guests cannot ask for"}
	}
	return d
}

func (w *weighing) holds(s Scope) bool {
	return slices.ContainsFunc(w.held, func(held Scope) bool { return held.covers(s) })
}

func (w *weighing) need(s Scope, risk Risk, format string, args ...any) {
	w.needs = append(w.needs, need{scope: s, risk: risk, why: fmt.Sprintf(format, args...)})
}

func (w *weighing) weigh(ctx context.Context) (err error) {
	switch {
	case !w.Person.Role.AtLeast(people.Guest):
		return refusal{why: "this person has no role here"}
	case w.denies(w.Name):
		return refusal{why: fmt.Sprintf("the role %s may not use %s", w.Person.Role, w.Name)}
	case w.Effect.Kind == tool.Run && w.denies("shell"): // as by a skill
		return refusal{why: fmt.Sprintf("the role %s may not run commands", w.Person.Role)}
	}
	if err := w.prepare(); err != nil {
		return fmt.Errorf("the guard's records cannot be read: %w", err)
	}
	switch {
	case w.Effect.Kind == tool.Run:
		err = w.run()
	case w.Effect.Kind != tool.Read && w.Effect.Kind != tool.Write:
		err = refusal{why: "the tool did not declare its effect"}
	case w.Effect.Page != nil:
		err = w.page()
	case w.Effect.Desktop != nil:
		err = w.desktop()
	case w.Effect.Service != nil:
		err = w.service(ctx)
	case w.Effect.URL != "":
		err = w.fetch()
	default:
		err = w.files()
	}
	if err == nil {
		err = w.keepContract()
	}
	if err == nil && w.level == Red && w.Effect.Kind == tool.Run && len(w.Approved) == 0 {
		w.review(ctx)
	}
	return err
}

// prepare works out the mode in force, and turns the grants into access.
func (w *weighing) prepare() (err error) {
	if w.level, err = w.guard.Level(w.Agent); err != nil {
		return err
	}
	for _, s := range w.Above {
		if level, err := w.guard.Level(s.Agent); err != nil {
			return err
		} else if w.level == Green || level == Red {
			w.level = level
		}
	}
	if w.level != Green {
		w.Exposure.Source = cmp.Or(w.Exposure.Source, "something that led to repeated blocks")
	}
	switch w.mode = w.Mode; {
	case w.Planning:
		w.mode = ReadOnly
	case w.mode == Full && (w.Audience != people.OwnerID || w.Exposure.Source != ""):
		w.mode = Workspace
	}
	grants, err := w.guard.Grants()
	w.held = slices.Clone(w.Approved)
	chain, here := w.Chain(), w.Top().Conversation
	counts := func(g Grant, agents ...string) bool {
		return slices.Contains(agents, g.Agent) && g.Owner == w.Audience && (g.Conversation == "" || g.Conversation == here) && w.Person.Role.AtLeast(people.Member)
	}
	for _, grant := range grants {
		lacks := func(agent string) bool {
			return agent != grant.Agent && !slices.ContainsFunc(grants, func(g Grant) bool { return counts(g, agent) && g.Scope.covers(grant.Scope) })
		}
		if counts(grant, chain...) && !slices.ContainsFunc(chain, lacks) && (len(chain) == 1 || !slices.Contains(w.held, grant.Scope)) {
			w.held = append(w.held, grant.Scope)
		}
	}
	w.access = tool.Access{Full: w.mode == Full, SecretFiles: w.mode == Full || w.Effect.Kind == tool.Run && w.holds(scope(keysScope, w.Dir))}
	for _, s := range w.held {
		switch kind, what := s.split(); {
		case kind == hostScope:
			w.access.Hosts = append(w.access.Hosts, what)
		case kind == readScope, kind == writeScope && w.mode == ReadOnly:
			w.access.Read = append(w.access.Read, what)
		case kind == writeScope:
			w.access.Write = append(w.access.Write, what)
		}
	}
	return err
}

func (w *weighing) onlyReading() error {
	if w.Planning {
		return refusal{why: "this turn is for planning, so it can only read; the user sends /go to carry the plan out"}
	}
	return refusal{why: "this agent is in read-only mode"}
}

// want adds the need for a host, a path outside the workspace, key files or a secret.
func (w *weighing) want(s Scope) error {
	kind, what := s.split()
	switch {
	case s == "":
	case kind == secretScope:
		entries, err := w.secrets()
		name, _, _ := strings.Cut(what, pushesTo)
		i := slices.IndexFunc(entries, func(e secret.Entry) bool { return e.Name == name })
		if i < 0 {
			return cmp.Or[error](err, refusal{why: fmt.Sprintf("there is no secret %.100q; the user can add one with `chela secret set`", what)})
		}
		if w.access.Variables = append(w.access.Variables, name+"="+entries[i].Value); w.mode != Full {
			w.need(s, High, "it gets the secret %s", what)
		}
	case (kind == readScope || kind == writeScope) && w.Audience != people.OwnerID:
		return refusal{why: "this conversation's tools cannot leave its workspace", suspect: true}
	case kind == writeScope && w.mode == ReadOnly:
		return w.onlyReading()
	case w.mode == Full:
		if kind == hostScope {
			w.access.Hosts = append(w.access.Hosts, what)
		}
	case kind == keysScope, kind == keyScope, kind == rekeyScope:
		why := map[string]string{keysScope: "it can read and change every file that holds keys", keyScope: "it reads a file that holds keys", rekeyScope: "it changes a file that holds keys"}
		w.needs = append(w.needs, need{s, High, why[kind], w.Exposure.Source == ""})
	case kind == readScope && (tool.IsSecretFile(what) || strings.Contains(filepath.ToSlash(what), "/.")):
		w.need(s, High, "it reads %s, which is outside the workspace and may hold keys", what)
	case kind == readScope:
		w.need(s, Medium, "it reads %s, outside the workspace", what)
	case kind == writeScope:
		w.need(s, High, "it changes %s, outside the workspace", what)
	case egress.Local(what):
		w.need(s, High, "it connects to %s, a private address", what)
	case w.Exposure.Source != "":
		w.need(s, High, "it can send data to %s after reading untrusted content (%s)", what, w.Exposure.Source)
	default:
		w.need(s, Medium, "it can send data to %s", what)
	}
	return nil
}
