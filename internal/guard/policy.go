package guard

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"chela/internal/llm/disguise"
	"chela/internal/people"
	"chela/internal/tool"
)

// Mode is how much an agent may do without asking.
type Mode string

// The modes, from the strictest.
const (
	ReadOnly  Mode = "read-only"
	AskFirst  Mode = "ask"
	Workspace Mode = "workspace"
	Full      Mode = "full"
)

// Check refuses a word that is no mode. The empty one is the default.
func (m Mode) Check() error {
	if !slices.Contains([]Mode{"", ReadOnly, AskFirst, Workspace, Full}, m) {
		return errors.New("the mode must be read-only, ask, workspace or full")
	}
	return nil
}

// Policy is an agent's table under [agents].
type Policy struct {
	// About says what the agent is good at, for its team.
	About     string `toml:"about"`
	ReportsTo string `toml:"reports_to"`
	// Model is a name under [models] or a tier, for conversations that have chosen none.
	Model  string `toml:"model"`
	Paused bool   `toml:"paused"`
	// People lists the IDs of those who may use the agent besides the owner, and roles, each of which stands for those above it too.
	People []string `toml:"people"`
	// IdleDays, if set, is how long its jobs go on when no one has written to it.
	IdleDays int `toml:"idle_days"`

	Mode Mode `toml:"mode"`
	// Tools lists tools and toolsets. Without it, the agent has all.
	Tools []string `toml:"tools"`
	// Toolsets names lists of tools and of other toolsets.
	Toolsets map[string][]string `toml:"toolsets"`
	Hooks    []Hook              `toml:"hooks"`
	// Outside lists whole commands that run with no sandbox, after approval.
	Outside     []string `toml:"outside"`
	Redact      []string `toml:"redact"`
	RedactTerms []string `toml:"redact_terms"`
}

// Check names the key that is wrong, if any.
func (p Policy) Check() (key string, err error) {
	if err := p.Mode.Check(); err != nil {
		return "mode", err
	}
	if p.IdleDays < 0 {
		return "idle_days", errors.New("must not be negative; 0 means that its jobs never rest")
	}
	for _, who := range p.People {
		if !people.Role(who).AtLeast(people.Guest) && !people.IsID(who) {
			return "people", fmt.Errorf("%.40q is no role, and no ID from `chela people`", who)
		}
	}
	if err := disguise.Check(p.Redact); err != nil {
		return "redact", err
	}
	if _, err := p.expand(slices.Sorted(maps.Keys(p.Toolsets)), nil); err != nil {
		return "toolsets", err
	}
	if _, err := p.expand(p.Tools, nil); err != nil {
		return "tools", err
	}
	for _, hook := range p.Hooks {
		if _, err := p.expand(hook.Tools, nil); err != nil {
			return "hooks", err
		}
	}
	return "", nil
}

// Admits reports whether the agent's list of people, if it has one, lets a person in.
func (p Policy) Admits(person people.Person) bool {
	return p.People == nil || person.ID == people.OwnerID || slices.ContainsFunc(p.People, func(who string) bool {
		return who == person.ID || people.Role(who).AtLeast(people.Guest) && person.Role.AtLeast(people.Role(who))
	})
}

// Limits is a role's table under [roles].
type Limits struct {
	// Rate is how many messages each such person may send in a minute; 0 is any number.
	Rate int `toml:"rate"`
	// Deny lists the tools and built-in toolsets that their turns lack.
	Deny []string `toml:"deny"`
}

// Check names the key that is wrong, if any.
func (l Limits) Check() (key string, err error) {
	if l.Rate < 0 {
		return "rate", errors.New("must not be negative; 0 means no limit")
	}
	_, err = Policy{}.expand(l.Deny, nil)
	return "deny", err
}

// Roles is the [roles] table.
type Roles struct {
	Guest  Limits `toml:"guest"`
	Member Limits `toml:"member"`
	Admin  Limits `toml:"admin"`
}

// Of returns a role's limits. What is denied to a role is denied to those below it.
func (r Roles) Of(role people.Role) Limits {
	switch role {
	case people.Owner:
		return Limits{}
	case people.Admin:
		return r.Admin
	case people.Member:
		return Limits{r.Member.Rate, slices.Concat(r.Member.Deny, r.Admin.Deny)}
	}
	return Limits{r.Guest.Rate, slices.Concat(r.Guest.Deny, r.Member.Deny, r.Admin.Deny)}
}

// Toolsets returns the built-in toolsets. Every tool is in one, so that a misspelt name is caught.
func Toolsets() map[string][]string {
	return map[string][]string{
		"reading":     {"read_file", "list_dir", "glob", "grep", "sqlite"},
		"files":       {"reading", "write_file", "edit_file", "spreadsheet"},
		"commands":    {"shell", "process", "python", "own_step"},
		"senses":      {"desktop", "capture"},
		"web":         {"web_fetch", "web_search"},
		"browsing":    {"browser"},
		"planning":    {"schedule", "task", "report"},
		"remembering": {"memory", "wiki"},
		"skills":      {"skill"},
		"services":    {"mcp", "a2a", "*" + tool.Joint + "*"},
		"messaging":   {"message", "mail"},
		"odoo":        {"odoo_search", "odoo_report", "odoo_write"},
		"crew":        {"delegate", "agents", "workflow"},
		"basic":       {"time", "calculate", "todo", "history"},
	}
}

// expand returns the tools that these names of tools and toolsets stand for.
func (p Policy) expand(names, within []string) (tools []string, err error) {
	if len(names) == 0 {
		return nil, nil
	}
	sets := Toolsets()
	builtIn := slices.Concat(slices.Collect(maps.Values(sets))...)
	maps.Copy(sets, p.Toolsets)
	for _, name := range names {
		members, isSet := sets[name]
		switch {
		case slices.Contains(within, name):
			return nil, fmt.Errorf("a toolset includes itself: %s", strings.Join(append(within, name), " → "))
		case isSet:
			if members, err = p.expand(members, append(slices.Clip(within), name)); err != nil {
				return nil, err
			}
			tools = append(tools, members...)
		case slices.Contains(builtIn, name), strings.Contains(name, tool.Joint):
			tools = append(tools, name)
		default:
			return nil, fmt.Errorf("%q is no tool or toolset; the toolsets are %s", name, strings.Join(slices.Sorted(maps.Keys(sets)), ", "))
		}
	}
	slices.Sort(tools)
	return slices.Compact(tools), nil
}

// names reports whether a checked list of tools and toolsets holds this tool, for a rule or a hook.
// What binds shell binds python, which can run any command.
func (p Policy) names(list []string, name string) bool {
	tools, _ := p.expand(list, nil)
	return among(tools, name) || name == "python" && among(tools, "shell")
}

// binds is names for a call. What binds shell binds any call that runs a command, such as a skill's.
func (p Policy) binds(list []string, name string, effect tool.Effect) bool {
	return p.names(list, name) || effect.Kind == tool.Run && p.names(list, "shell")
}

// among reports whether a tool is listed. A service's tools may be listed by a pattern, such as "github__*".
func among(tools []string, name string) bool {
	return slices.ContainsFunc(tools, func(pattern string) bool { matched, _ := path.Match(pattern, name); return matched })
}
