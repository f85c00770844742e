// Package guard is the one gate for tool calls. It answers allow, ask or deny from a call's declared
// effect, who is asking, and what the conversation has read. Its answer includes a tool.Access,
// which the kernel and os.Root then hold the call to.
package guard

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"time"

	"chela/internal/llm"
	"chela/internal/llm/disguise"
	"chela/internal/people"
	"chela/internal/sandbox"
	"chela/internal/scan"
	"chela/internal/secret"
	"chela/internal/store"
	"chela/internal/tool"
)

// Guard holds what decisions depend on, for all agents.
type Guard struct {
	DB    *store.DB
	Home  string
	Vault *secret.Vault
	// Sandbox says what can be enforced on this machine.
	Sandbox func() sandbox.Status
	// Downloadable reports whether commands can download from a host without a grant.
	Downloadable func(host string) bool
	// Policy returns an agent's settings, and Secrets those in all the settings.
	Policy  func(agent string) Policy
	Secrets func() []string
	// Roles may be nil.
	Roles func() Roles
	// Record adds to the audit trail.
	Record func(Action) error

	grants  store.Cache[[]Grant]
	threats store.Cache[[]Threat]
	pace    people.Pace

	mu       sync.Mutex
	known    []string
	redactor secret.Redactor
}

// Action is something that happened outside any conversation, and belongs in the audit trail.
type Action struct {
	Kind   string `json:"kind" doc:"Such as grant, revoke, secret, threat, person or soul"`
	Agent  string `json:"agent,omitempty"`
	By     string `json:"by,omitempty"`
	Detail string `json:"detail"`
	// Text is a version of SOUL.md, whose SHA-256 is the detail.
	Text string `json:"text,omitempty"`
}

// MayApprove reports whether a role can answer a request for approval.
func MayApprove(role people.Role) bool { return role.AtLeast(people.Admin) }

// OwnAffair reports whether scopes only let commands have their audience's own secrets, which is that person's to allow.
func OwnAffair(scopes []Scope) bool {
	return !slices.ContainsFunc(scopes, func(s Scope) bool { kind, _ := s.split(); return kind != secretScope })
}

func (g *Guard) limits(role people.Role) Limits {
	if role == people.Owner || g.Roles == nil {
		return Limits{}
	}
	return g.Roles().Of(role)
}

// Hold counts a message, and says how long its sender must wait if it is one too many.
func (g *Guard) Hold(from people.Person) time.Duration {
	if rate := g.limits(from.Role).Rate; rate > 0 {
		return g.pace.Wait(from.ID, rate, time.Minute)
	}
	return 0
}

// Redactor knows the secrets of the settings and of the vault. If the vault cannot be read, it knows those of the last time.
// Of other people's it knows only those of whose, or anyone could strike a word from everyone's text by storing it.
func (g *Guard) Redactor(whose ...string) (secret.Redactor, error) {
	values := slices.Clone(g.Secrets())
	entries, err := g.Vault.All()
	var theirs []string
	for _, e := range entries {
		if e.Owner == people.OwnerID || !people.IsID(e.Owner) || strings.HasPrefix(e.Agent, "(") { // such a slot is a faculty's
			values = append(values, e.Value)
		} else if slices.Contains(whose, e.Owner) {
			theirs = append(theirs, e.Value)
		}
	}
	if theirs != nil {
		return secret.NewRedactor(append(values, theirs...)), err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if !slices.Equal(values, g.known) {
		g.known, g.redactor = values, secret.NewRedactor(values)
	}
	return g.redactor, err
}

// LastRedactor is what Redactor last returned. It waits for neither the store nor the settings, so a log can use it.
func (g *Guard) LastRedactor() secret.Redactor {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.redactor
}

// Turn is what a turn's decisions all have in common.
type Turn struct {
	Agent, Conversation string
	// Audience is the person or room that the conversation belongs to.
	Audience string
	Person   people.Person
	// Folder is the agent's, and Dir the workspace.
	Folder, Dir string
	// Mode, if set, replaces the agent's.
	Mode     Mode
	Planning bool
	// Drill says that blocks are expected, and do not count.
	Drill bool
	// Reviewer judges commands when the threat level is red.
	Reviewer llm.Model
	// Kind is set in a sub-agent's turn: coder, searcher, general, planner, evaluator, or an agent's name.
	Kind string
	// Above are those who handed the work down, from the top. The turn has no right that one of them lacks.
	Above []Superior
	// Only, if set, narrows the tools to these tools and built-in toolsets.
	Only []string
}

// Gate is the guard for one turn.
type Gate struct {
	Turn
	Redactor secret.Redactor
	guard    *Guard
	policy   Policy
	denied   []string // to the person's role
	contract contract
	bounds   []bound // the turn's own agent, and those above it
	keys     func() secret.Redactor
	hidden   map[string][]string // what each rule's paths named when the turn first needed to know
}

// Open reads an agent's rules for a turn.
func (g *Guard) Open(turn Turn) (gate *Gate, err error) {
	gate = &Gate{Turn: turn, guard: g, hidden: map[string][]string{}, policy: g.Policy(turn.Agent), denied: g.limits(turn.Person.Role).Deny}
	gate.keys = sync.OnceValue(gate.keyFileValues)
	gate.Mode = cmp.Or(turn.Mode, gate.policy.Mode, Workspace)
	if gate.contract, err = loadContract(turn.Folder, gate.policy); err != nil {
		return nil, err
	}
	if err = gate.inherit(); err != nil {
		return nil, err
	}
	gate.Redactor, err = g.Redactor(turn.Audience, turn.Person.ID)
	return gate, err
}

// Disguise returns a model that is not shown the personal data that an agent's rules name, or those of the agents above it.
func (g *Guard) Disguise(agent string, model llm.Model, above ...string) llm.Model {
	policy := g.Policy(agent)
	for _, name := range above {
		policy.redactAlso(g.Policy(name))
	}
	if len(policy.Redact)+len(policy.RedactTerms) > 0 {
		return disguise.Wrap(model, policy.Redact, policy.RedactTerms)
	}
	return model
}

// Disguise returns what is swapped for tokens before the model sees it.
func (g *Gate) Disguise() (profiles, terms []string) { return g.policy.Redact, g.policy.RedactTerms }

// Instructions is the guard's part of the system prompt.
func (g *Gate) Instructions() (string, error) {
	text := g.contract.instructions()
	entries, err := g.secrets()
	if len(entries) > 0 {
		text += "\n\nSecrets that a command can ask for in access, to get them as variables:"
	}
	for _, e := range entries {
		text += " $" + e.Name
	}
	if listed := g.outsiders(); len(listed) > 0 && (MayApprove(g.Person.Role) || people.IsRoom(g.Audience)) {
		text += "\n\nCommands cannot reach this machine's services, except these. Give shell one of them alone, exactly as written, and the user is asked to approve it:\n" + strings.Join(listed, "\n")
	}
	return text, err
}

// Screen readies outside text for the model: secrets go, and what looks like planted instructions gets a label.
func (g *Gate) Screen(text string) string {
	text = g.Redactor.Redact(text)
	if findings := scan.Text(text); len(findings) > 0 {
		return scan.Label(findings) + "\n" + text
	}
	return text
}

// Tools returns the tools that the turn is offered, each with its hooks and with its results screened.
// A room's list is the same whoever speaks, so that its prompt is.
func (g *Gate) Tools(all []tool.Tool) (offered []tool.Tool) {
	for _, t := range all {
		if !g.has(t.Name) || !people.IsRoom(g.Audience) && (g.denies(t.Name) || !g.Person.Role.AtLeast(people.Member) && slices.Contains(Toolsets()["commands"], t.Name)) {
			continue
		}
		name, prepare := t.Name, t.Prepare
		t.Prepare = func(args string) (tool.Action, error) {
			action, err := prepare(args)
			return tool.Action{Effect: action.Effect, Run: func(ctx context.Context, env tool.Env) (tool.Result, error) {
				return g.run(ctx, name, args, action, env), nil
			}}, err
		}
		offered = append(offered, t)
	}
	return offered
}

func (g *Gate) denies(name string) bool { return Policy{}.names(g.denied, name) }

func (g *Gate) run(ctx context.Context, name, args string, action tool.Action, env tool.Env) tool.Result {
	if err := g.runHooks(ctx, "before", name, args, action.Effect, nil); err != nil {
		if ctx.Err() == nil {
			g.Blocked("a hook refused " + name)
		}
		return tool.Result{Text: g.Screen("Denied by a hook: " + err.Error()), Failed: true}
	}
	var keys secret.Redactor
	if !env.Access.SecretFiles && !slices.ContainsFunc(action.Effect.Paths, tool.IsSecretFile) && !g.guard.Sandbox().Hides {
		keys = g.keys() // before the call, which may move them
	}
	result, err := action.Run(ctx, env)
	if err != nil {
		result = tool.Result{Text: err.Error(), Failed: true}
	}
	result.Text, result.Diff = g.Screen(keys.Redact(result.Text)), g.Redactor.Redact(result.Diff)
	if err := g.runHooks(ctx, "after", name, args, action.Effect, &result); err != nil {
		result.Text = strings.TrimSuffix(result.Text, "\n") + "\n" + g.Screen("[A hook failed after this call: "+err.Error()+"]")
	}
	return result
}

// Blocked counts a refusal towards the agent's threat level. A guest's do not count, or any guest could hobble the agent.
func (g *Gate) Blocked(why string) {
	if g.Drill || !g.Person.Role.AtLeast(people.Member) {
		return
	}
	if err := g.guard.countBlock(g.Agent, why); err != nil {
		slog.Error("a block could not be counted", "agent", g.Agent, "error", err)
	}
}
