package crew

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"

	"chela/internal/agent"
	"chela/internal/config"
	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/people"
	"chela/internal/textfile"
)

// CheckTeam names the key under [agents] whose reports_to leads nowhere, or round in a circle.
func CheckTeam(agents agent.Agents, policies map[string]guard.Policy) (key string, err error) {
	names := slices.Sorted(maps.Keys(policies))
	for _, name := range names {
		if boss := policies[name].ReportsTo; boss != "" && agents.Check(boss) != nil {
			return name + ".reports_to", fmt.Errorf("no agent has the name %.60q", boss)
		}
	}
	found := cycle(names, func(name string) []string {
		return slices.DeleteFunc([]string{policies[name].ReportsTo}, func(boss string) bool { return boss == "" })
	})
	if first, _, _ := strings.Cut(found, " → "); found != "" {
		return first + ".reports_to", errors.New("the agents report to one another in a cycle: " + found)
	}
	return "", nil
}

// team tells an agent of the others that are described and at work.
func team(policies map[string]guard.Policy, self, audience string) (text string) {
	if len(policies) == 0 || audience != people.OwnerID {
		return ""
	}
	for _, name := range slices.Sorted(maps.Keys(policies)) {
		if other := policies[name]; name != self && !other.Paused && other.About != "" {
			text += "\n- " + name + map[bool]string{true: " (reports to you)"}[other.ReportsTo == self] + ": " + textfile.OneLine(other.About)
		}
	}
	if text == "" {
		return ""
	}
	return "You can delegate work to the team member who fits it:" + text
}

// Agent is one agent's settings, and what it is doing.
type Agent struct {
	Name       string     `json:"name"`
	About      string     `json:"about"`
	ReportsTo  string     `json:"reports_to"`
	Model      string     `json:"model"`
	Mode       guard.Mode `json:"mode" enum:"read-only,ask,workspace,full"`
	Tools      []string   `json:"tools" doc:"Tools and toolsets; null means all"`
	DayUSD     float64    `json:"day_usd"`
	MonthUSD   float64    `json:"month_usd"`
	Paused     bool       `json:"paused"`
	Persona    string     `json:"persona"`
	Procedures string     `json:"procedures"`
	Folder     string     `json:"folder"`
	Busy       int        `json:"busy" doc:"How many of its conversations have a turn open"`
}

// Change sets some of an agent's settings. An empty value removes one.
type Change struct {
	Template   string      `json:"template,omitempty" jsonschema:"For create: assistant, coder, researcher, orchestrator, evaluator, restaurant, factory or trader"`
	About      *string     `json:"about,omitempty" jsonschema:"What it is good at, for its team"`
	ReportsTo  *string     `json:"reports_to,omitempty"`
	Model      *string     `json:"model,omitempty"`
	Mode       *guard.Mode `json:"mode,omitempty" jsonschema:"read-only, ask, workspace or full"`
	Tools      *[]string   `json:"tools,omitempty" jsonschema:"Tools and toolsets"`
	DayUSD     *float64    `json:"day_usd,omitempty"`
	MonthUSD   *float64    `json:"month_usd,omitempty"`
	Paused     *bool       `json:"paused,omitempty"`
	Persona    *string     `json:"persona,omitempty"`
	Procedures *string     `json:"procedures,omitempty" jsonschema:"Standing procedures, in Markdown"`
}

// Agents lists them all.
func (c *Crew) Agents(ctx context.Context) (all []Agent, err error) {
	names, err := c.Runner.Agents.List()
	open, failed := journal.Unfinished(ctx, c.db)
	policies, budgets := c.Settings()
	for _, name := range names {
		p, place := policies[name], agent.Place{Folder: c.Runner.Agents.Folder(name)}
		a := Agent{Name: name, About: p.About, ReportsTo: p.ReportsTo, Model: p.Model, Mode: cmp.Or(p.Mode, guard.Workspace), Tools: p.Tools,
			DayUSD: budgets[name].DayUSD, MonthUSD: budgets[name].MonthUSD, Paused: p.Paused, Folder: place.Folder}
		var unread [2]error
		a.Persona, unread[0] = place.Soul()
		a.Procedures, unread[1] = place.Procedures()
		for _, row := range open {
			if row.Agent == name {
				a.Busy++
			}
		}
		all, err = append(all, a), errors.Join(err, unread[0], unread[1])
	}
	return all, errors.Join(err, failed)
}

func (c *Crew) agent(ctx context.Context, name string) (Agent, error) {
	all, err := c.Agents(ctx)
	if i := slices.IndexFunc(all, func(a Agent) bool { return a.Name == name }); i >= 0 {
		return all[i], err
	}
	return Agent{}, cmp.Or(err, c.Runner.Agents.Check(name), agent.ErrUnknown)
}

// String describes the agent for people and models.
func (a Agent) String() string {
	lines := []string{a.Name + map[bool]string{true: " (paused)"}[a.Paused]}
	tools := map[bool]string{true: "all", false: cmp.Or(strings.Join(a.Tools, ", "), "none")}[a.Tools == nil]
	budget := strings.TrimSuffix(map[bool]string{true: fmt.Sprintf("$%g a day, ", a.DayUSD)}[a.DayUSD > 0]+map[bool]string{true: fmt.Sprintf("$%g a month", a.MonthUSD)}[a.MonthUSD > 0], ", ")
	for _, pair := range [][2]string{{"Good at", a.About}, {"Reports to", a.ReportsTo}, {"Model", cmp.Or(a.Model, "default")}, {"Mode", string(a.Mode)},
		{"Tools", tools}, {"Budget", budget}, {"Folder", a.Folder}} {
		if pair[1] != "" {
			lines = append(lines, fmt.Sprintf("  %-12s%s", pair[0]+":", pair[1]))
		}
	}
	return strings.Join(lines, "\n") + sections("Persona", a.Persona, "Standing procedures", a.Procedures)
}

func (ch *Change) fill() error {
	all := Templates()
	i := slices.IndexFunc(all, func(t Template) bool { return strings.EqualFold(t.Name, cmp.Or(ch.Template, "assistant")) })
	if i < 0 {
		var names []string
		for _, t := range all {
			names = append(names, t.Name)
		}
		return conversation.Refuse("there is no template %.60q; there are: %s", ch.Template, strings.Join(names, ", "))
	}
	t := all[i]
	ch.About, ch.Persona, ch.Procedures, ch.ReportsTo = cmp.Or(ch.About, &t.About), cmp.Or(ch.Persona, &t.Persona), cmp.Or(ch.Procedures, &t.Procedures), cmp.Or(ch.ReportsTo, new(agent.Default))
	if t.Mode != "" {
		ch.Mode = cmp.Or(ch.Mode, &t.Mode)
	}
	if t.Tools != nil {
		ch.Tools = cmp.Or(ch.Tools, &t.Tools)
	}
	return nil
}

// settings lists what the change sets in chela.toml, by key under [agents.NAME] or, for money, [budget.agents.NAME].
func (ch Change) settings() map[string]any {
	all := map[string]any{}
	for key, text := range map[string]*string{"about": ch.About, "reports_to": ch.ReportsTo, "model": ch.Model, "mode": (*string)(ch.Mode)} {
		if text != nil {
			all[key] = map[bool]any{true: strings.ReplaceAll(textfile.OneLine(*text), "${", "$${")}[strings.TrimSpace(*text) != ""]
		}
	}
	for key, usd := range map[string]*float64{"day_usd": ch.DayUSD, "month_usd": ch.MonthUSD} {
		if usd != nil {
			all[key] = map[bool]any{true: *usd}[*usd != 0]
		}
	}
	if ch.Tools != nil {
		all["tools"] = map[bool]any{true: *ch.Tools}[len(*ch.Tools) > 0]
	}
	if ch.Paused != nil {
		all["paused"] = map[bool]any{true: true}[*ch.Paused]
	}
	return all
}

// save creates or changes an agent: all of it, or nothing. more, if set, joins the change to chela.toml.
func (c *Crew) save(ctx context.Context, by, name string, create bool, ch Change, more func(*config.Draft) error) (_ Agent, err error) {
	folder := c.Runner.Agents.Folder(name)
	switch exists := c.Runner.Agents.Check(name); {
	case !create && exists != nil:
		return Agent{}, exists
	case !create && ch.Template != "":
		return Agent{}, conversation.Refuse("a template is only for a new agent")
	case create && (name == "" || len(name) > 60 || name[0] == '-' || name == "auto" || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789_-") != ""):
		return Agent{}, conversation.Refuse("an agent's name has 1 to 60 small letters, digits, - and _, and is not auto")
	case ch.Model != nil && *ch.Model != "" && !slices.Contains(c.Runner.Models.Names(), *ch.Model):
		return Agent{}, conversation.Refuse("no model has the name %.60q; there are: %s", *ch.Model, strings.Join(c.Runner.Models.Names(), ", "))
	case len(*cmp.Or(ch.Persona, new(""))) > 60<<10 || len(*cmp.Or(ch.Procedures, new(""))) > 60<<10 || len(*cmp.Or(ch.About, new(""))) > 500:
		return Agent{}, conversation.Refuse("a persona and procedures can each have 60 KiB, and a description 500 bytes")
	case create:
		if err := ch.fill(); err != nil {
			return Agent{}, err
		} else if err := os.Mkdir(folder, 0o700); errors.Is(err, fs.ErrExist) {
			return Agent{}, conversation.Refuse("there is an agent named %s already", name)
		} else if err != nil {
			return Agent{}, err
		}
	}
	settings := ch.settings()
	changed := slices.Sorted(maps.Keys(settings))
	err = c.Edit(func(d *config.Draft) (err error) {
		for _, key := range changed {
			err = cmp.Or(err, d.Set(append(map[bool][]string{true: {"budget"}}[strings.HasSuffix(key, "_usd")], "agents", name, key), settings[key]))
		}
		if more != nil {
			err = cmp.Or(err, more(d))
		}
		return err
	})
	if err != nil && create {
		err = errors.Join(err, os.RemoveAll(folder))
	}
	for file, text := range map[string]*string{"SOUL.md": ch.Persona, "PROCEDURES.md": ch.Procedures} {
		if text != nil && err == nil {
			changed, err = append(changed, file), config.Replace(filepath.Join(folder, file), func(string) (string, error) { return strings.TrimSpace(*text) + "\n", nil })
		}
	}
	if err == nil {
		err = c.Runner.Record(guard.Action{Kind: "agent", Agent: name, By: by, Detail: map[bool]string{true: "created, with ", false: "changed "}[create] + strings.Join(changed, ", ")})
	}
	if err != nil {
		return Agent{}, err
	}
	return c.agent(ctx, name)
}

// Removal says what became of an agent.
type Removal struct {
	Folder string `json:"folder" doc:"Where its folder and its settings are now"`
	Text   string `json:"text"`
}

// remove puts an agent's folder aside, with its settings in it.
func (c *Crew) remove(ctx context.Context, by, name string) (Removal, error) {
	a, err := c.agent(ctx, name)
	policies, _ := c.Settings()
	for other, policy := range policies {
		if policy.ReportsTo == name && name != agent.Default {
			return Removal{}, conversation.Refuse("%s reports to %s; change that first", other, name)
		}
	}
	switch {
	case err != nil:
		return Removal{}, err
	case name == agent.Default:
		return Removal{}, conversation.Refuse("every home has the agent main, so it cannot be removed")
	case a.Busy > 0:
		return Removal{}, conversation.Refuse("%s is at work. Pause it, and remove it once it has finished", name)
	}
	aside := c.Runner.Agents.Folder(filepath.Join(".removed", name+time.Now().Format("-20060102-150405.000")))
	err = c.Edit(func(d *config.Draft) error {
		kept, err := toml.Marshal(map[string]any{"agents": map[string]any{name: config.At(d.Tree(), "agents", name)},
			"budget": map[string]any{"agents": map[string]any{name: config.At(d.Tree(), "budget", "agents", name)}}})
		if err = cmp.Or(err, d.Set([]string{"agents", name}, nil), d.Set([]string{"budget", "agents", name}, nil), os.MkdirAll(filepath.Dir(aside), 0o700)); err != nil {
			return err
		} else if err := os.Rename(a.Folder, aside); err != nil {
			return err
		}
		return os.WriteFile(filepath.Join(aside, "settings.toml"), kept, 0o600)
	})
	if err != nil {
		_ = os.Rename(aside, a.Folder) // it may not have been moved
		return Removal{}, err
	}
	grants, err := c.Runner.Guard.Grants()
	for _, grant := range grants {
		if grant.Agent == name { // or the next agent of this name would have them
			_, failed := c.Runner.Guard.Revoke(grant.ID, people.TheOwner())
			err = errors.Join(err, failed)
		}
	}
	text := fmt.Sprintf("Removed %s, and revoked its grants. Its files and settings are in %s. Its conversations and memory stay in the store, and any job of its own will fail and say so.", name, aside)
	return Removal{aside, text}, errors.Join(err, c.Runner.Record(guard.Action{Kind: "agent", Agent: name, By: by, Detail: "removed"}))
}
