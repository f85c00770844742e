package guard

import (
	"cmp"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"chela/internal/secret"
	"chela/internal/tool"
)

// Superior is a conversation that handed work down.
type Superior struct {
	Agent        string `json:"agent"`
	Conversation string `json:"conversation"`
	// Mode, if set, replaced its agent's.
	Mode Mode `json:"mode,omitempty"`
}

// Top is the conversation that the work began in: the turn's own, unless it is a sub-agent's.
func (t Turn) Top() Superior {
	if len(t.Above) > 0 {
		return t.Above[0]
	}
	return Superior{t.Agent, t.Conversation, t.Mode}
}

// Chain is the turn's agent and those above it. A grant counts only if each of them has it.
func (t Turn) Chain() []string {
	agents := []string{t.Agent}
	for _, s := range t.Above {
		if !slices.Contains(agents, s.Agent) {
			agents = append(agents, s.Agent)
		}
	}
	return agents
}

// secrets returns those of the turn's agent that each agent above it has too.
func (g *Gate) secrets() ([]secret.Entry, error) {
	own, err := g.guard.Vault.Of(g.Agent, g.Audience)
	for _, s := range g.Above {
		theirs, failed := g.guard.Vault.Of(s.Agent, g.Audience)
		own, err = slices.DeleteFunc(own, func(e secret.Entry) bool {
			return !slices.ContainsFunc(theirs, func(t secret.Entry) bool { return t.Name == e.Name && t.Value == e.Value })
		}), cmp.Or(err, failed)
	}
	return own, err
}

// bound is one agent's hold on a turn.
type bound struct {
	Policy
	folder string
	listed []string
}

func newBound(p Policy, folder string) bound {
	listed, _ := p.expand(p.Tools, nil) // it was checked when it was read
	if len(listed) > 0 {                // any tool's output may need the one, and any job the other
		listed = append(listed, "history", "report")
	}
	if slices.ContainsFunc(listed, func(name string) bool { return strings.Contains(name, tool.Joint) }) { // by which they are found
		listed = append(listed, "mcp")
	}
	return bound{p, folder, listed}
}

func (b bound) lacks(name string) bool { return b.Tools != nil && !among(b.listed, name) }

func (g *Gate) has(name string) bool {
	return !slices.ContainsFunc(g.bounds, func(b bound) bool { return b.lacks(name) })
}

func (m Mode) rank() int {
	return slices.Index([]Mode{ReadOnly, AskFirst, Workspace, Full}, cmp.Or(m, Workspace))
}

// inherit binds the turn by the modes, tools, hooks, contracts and disguises of all above it.
func (g *Gate) inherit() error {
	g.bounds = []bound{newBound(g.policy, g.Folder), newBound(Policy{Tools: g.Only}, "")}
	seen := []string{g.Agent}
	for _, s := range g.Above {
		policy, folder := g.guard.Policy(s.Agent), filepath.Join(filepath.Dir(g.Folder), s.Agent)
		if mode := cmp.Or(s.Mode, policy.Mode, Workspace); mode.rank() < g.Mode.rank() {
			g.Mode = mode
		}
		if slices.Contains(seen, s.Agent) {
			continue
		}
		c, err := loadContract(folder, policy)
		if err != nil {
			return err
		}
		seen, g.bounds = append(seen, s.Agent), append(g.bounds, newBound(policy, folder))
		g.policy.redactAlso(policy)
		for _, rules := range [][]Rule{c.MustNot, c.MustAlways} {
			for i := range rules {
				rules[i].Tools, _ = policy.expand(rules[i].Tools, nil) // its toolsets mean nothing to another agent
			}
		}
		g.contract.MustNot = append(g.contract.MustNot, c.MustNot...)
		g.contract.MustAlways = append(g.contract.MustAlways, slices.DeleteFunc(c.MustAlways, Rule.onlyText)...) // those are for its own answers
	}
	return nil
}

func (p *Policy) redactAlso(other Policy) {
	p.Redact = slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.Redact, other.Redact))))
	p.RedactTerms = slices.Compact(slices.Sorted(slices.Values(slices.Concat(p.RedactTerms, other.RedactTerms))))
}

// Within says how the policy's mode or tools go beyond another's, if they do.
func (p Policy) Within(outer Policy) error {
	if p.Mode.rank() > outer.Mode.rank() {
		return fmt.Errorf("the mode %s is wider than %s", cmp.Or(p.Mode, Workspace), cmp.Or(outer.Mode, Workspace))
	} else if p.Tools == nil && outer.Tools != nil {
		return fmt.Errorf("all tools are more than %s", strings.Join(outer.Tools, ", "))
	}
	tools, err := p.expand(p.Tools, nil)
	if i := slices.IndexFunc(tools, newBound(outer, "").lacks); i >= 0 {
		return fmt.Errorf("the tool %s is not among %s", tools[i], strings.Join(outer.Tools, ", "))
	}
	return err
}

// Guarded lists the files and folders that the contracts' rules name now.
func (g *Gate) Guarded() (paths []string) {
	for _, rule := range slices.Concat(g.contract.MustNot, g.contract.MustAlways) {
		if len(rule.Paths) > 0 {
			paths = append(paths, rule.hidden(g.Dir)...)
		}
	}
	return paths
}
