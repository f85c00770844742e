// Package skill finds the manuals that teach an agent a task, shows them to it, runs their scripts, and installs more.
package skill

import (
	"cmp"
	"embed"
	"fmt"
	"math"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"chela/internal/conversation"
	"chela/internal/people"
	"chela/internal/scan"
	"chela/internal/store"
	"chela/internal/tool"
)

// The scopes, from the one whose names win, and the tiers that are not also scopes.
const (
	inProject = "project"
	inAgent   = "agent"
	inHome    = "home"
	bundled   = "bundled"

	local     = "local"
	trusted   = "trusted"
	community = "community"
)

// promptBudget is in bytes of a request.
const promptBudget = 2400

//go:embed bundled/*.md
var bundle embed.FS

// Options is what a Library works with.
type Options struct {
	Runner   *conversation.Runner
	Settings func() Config
	// Shell is the tool that runs commands, with undo around it.
	Shell tool.Tool
	// Undoable, if set, has what a tool changes recorded for undo.
	Undoable func(tool.Tool) tool.Tool
	// Splitter returns what splits the texts of one search into terms.
	Splitter func() func(string) []string
	// Version is the program's. What another one noted of the manuals is not used.
	Version string
	// Unread lets a skill's commands run before its manual is read. Only an evaluation sets it, to measure that rule.
	Unread bool
}

// Library is the skills of one home. It does no work before its first use.
type Library struct {
	Options
	grants   store.Cache[[]grant]
	changing sync.Mutex

	mu      sync.Mutex
	shelves map[shelfKey]shelf
	serial  int
	prompts map[[rootCount]int]string // by the shelves' serials
}

// New returns a Library.
func New(o Options) *Library {
	return &Library{Options: o, shelves: map[shelfKey]shelf{}, prompts: map[[rootCount]int]string{}}
}

func (l *Library) home() string { return l.Runner.Agents.Home }

// Skill is a skill as one agent sees it for one audience.
type Skill struct {
	Name        string      `json:"name" doc:"Unique in the list"`
	Description string      `json:"description"`
	Path        string      `json:"path" doc:"Of its manual"`
	Problems    []string    `json:"problems" nullable:"false"`
	Scope       string      `json:"scope" enum:"project,agent,home,bundled"`
	Tier        string      `json:"tier" enum:"bundled,local,trusted,community,project"`
	Origin      *Provenance `json:"origin,omitempty"`
	Secrets     []string    `json:"secrets,omitempty" doc:"Those granted to it"`

	entry *entry
	root  root
}

func (s Skill) dir() string { return filepath.Dir(s.entry.Real) }

// untrusted names the skill as a source, if its tier is low.
func (s Skill) untrusted() string {
	if s.Tier == community || s.Tier == inProject {
		return "the " + s.Tier + " skill " + s.Name
	}
	return ""
}

// view is an agent at work for an audience in a workspace.
type view struct {
	*Library
	agent, audience, workspace string
}

func (l *Library) viewOf(by conversation.Caller) (view, error) {
	place, err := l.Runner.Agents.Place(by.Agent, by.Owner, by.Settings.Dir)
	return view{l, by.Agent, by.Owner, place.Dir}, err
}

// own is where the agent keeps skills for this audience alone, out of its tools' reach.
func (v view) own() string {
	if v.audience == people.OwnerID {
		return filepath.Join(v.Runner.Agents.Folder(v.agent), "skills")
	}
	return filepath.Join(v.Runner.Agents.Folder(v.agent), "others-skills", url.QueryEscape(v.audience))
}

func (v view) shared() string { return filepath.Join(v.home(), "skills") }

const rootCount = 5

func (v view) roots() [rootCount]root {
	project := func(name string) root { return root{filepath.Join(v.workspace, name), inProject, v.workspace} }
	return [...]root{project(".agents/skills"), project(".claude/skills"), project("skills"), {dir: v.own(), scope: inAgent}, {dir: v.shared(), scope: inHome}}
}

var bundledNames = sync.OnceValue(func() (names []string) {
	files, _ := bundle.ReadDir(bundled) // it is embedded
	for _, f := range files {
		names = append(names, strings.TrimSuffix(f.Name(), ".md"))
	}
	return names
})

var bundledEntries = sync.OnceValue(func() (entries []entry) {
	for _, name := range bundledNames() {
		path := bundled + "/" + name + ".md"
		data, _ := bundle.ReadFile(path)
		entries = append(entries, entry{card: parse(path, data), Path: path, Real: path, Sum: digest(data)})
	}
	return entries
})

// naming gives each skill a name of its own, in order of precedence.
type naming map[string]int

func (v view) name(taken naming, r root, entries []entry) (skills []Skill) {
	skills = make([]Skill, len(entries))
	for _, namesake := range []bool{true, false} { // one whose folder bears its name has the better claim
		for i := range entries {
			e := &entries[i]
			if strings.EqualFold(filepath.Base(filepath.Dir(e.Path)), e.Name) != namesake {
				continue
			}
			s := Skill{Name: e.Name, Description: e.Description, Path: e.Path, Problems: append([]string{}, e.Problems...), Scope: r.scope, Origin: e.Origin, entry: e, root: r}
			if taken[strings.ToLower(s.Name)] > 0 {
				s.Name += "@" + r.scope
				s.Problems = append(s.Problems, "another skill has the name "+e.Name)
			}
			key := strings.ToLower(s.Name)
			if taken[key]++; taken[key] > 1 {
				s.Name += fmt.Sprint(taken[key])
			}
			s.Tier = v.tier(s)
			skills[i] = s
		}
	}
	return skills
}

func (v view) all() (skills []Skill) {
	taken, seen := naming{}, map[string]bool{}
	for _, r := range v.roots() {
		skills = append(skills, v.name(taken, r, unseen(seen, v.shelf(r, false).Entries))...)
	}
	return append(skills, v.name(taken, root{scope: bundled}, bundledEntries())...)
}

// unseen leaves out what links have led to before.
func unseen(seen map[string]bool, entries []entry) []entry {
	return slices.DeleteFunc(slices.Clone(entries), func(e entry) bool {
		was := seen[e.Real]
		seen[e.Real] = true
		return was
	})
}

// get finds a skill by its name, or failing that by its folder's.
func (v view) get(name string) (Skill, error) {
	all, name := v.all(), strings.TrimPrefix(strings.TrimSpace(name), "/")
	for _, key := range []func(Skill) string{
		func(s Skill) string { return s.Name }, func(s Skill) string { return s.entry.Name + "@" + s.Scope },
		func(s Skill) string { return filepath.Base(filepath.Dir(s.Path)) },
	} {
		if i := slices.IndexFunc(all, func(s Skill) bool { return strings.EqualFold(key(s), name) || strings.EqualFold(key(s), slug(name)) }); i >= 0 {
			return all[i], nil
		}
	}
	hint, joint := "", "; the closest: "
	for _, s := range v.search(all, name, 3) {
		hint, joint = hint+joint+s.Name, ", "
	}
	return Skill{}, conversation.Refuse("there is no skill %.70q%s", name, hint)
}

// search ranks by the rarity of the words that match, and counts those of a name most.
func (l *Library) search(all []Skill, query string, limit int) []Skill {
	split, spaced := l.Splitter(), strings.NewReplacer("-", " ", "_", " ")
	terms := slices.Compact(slices.Sorted(slices.Values(split(clip(query, 500)))))
	weights, spread, scores := make([][]float64, len(all)), make([]float64, len(terms)), map[string]float64{}
	for i, s := range all {
		name, about := split(spaced.Replace(s.Name)), split(s.Description+" "+s.entry.Keywords)
		weights[i] = make([]float64, len(terms))
		for t, term := range terms {
			if slices.Contains(name, term) {
				weights[i][t] = 2 + 1/float64(len(name))
			} else if slices.Contains(about, term) {
				weights[i][t] = 1 + 1/float64(len(about))
			}
			spread[t] += min(weights[i][t], 1)
		}
	}
	for i, s := range all {
		for t, weight := range weights[i] {
			scores[s.Name] += weight * math.Log(1+float64(len(all))/(spread[t]+1))
		}
		if strings.Contains(strings.ToLower(s.Name), strings.ToLower(strings.TrimSpace(query))) {
			scores[s.Name]++
		}
	}
	found := slices.DeleteFunc(slices.Clone(all), func(s Skill) bool { return scores[s.Name] == 0 })
	slices.SortStableFunc(found, func(a, b Skill) int { return cmp.Compare(scores[b.Name], scores[a.Name]) })
	return found[:min(len(found), limit)]
}

// prompt is worked out again only when a shelf has changed, or if trust in a project's skills may have.
func (v view) prompt() string {
	var shelves [rootCount]*shelf
	var key [rootCount]int
	project := false
	for i, r := range v.roots() {
		shelves[i] = v.shelf(r, true)
		key[i], project = shelves[i].serial, project || r.scope == inProject && len(shelves[i].Entries) > 0
	}
	v.mu.Lock()
	text, known := v.prompts[key]
	v.mu.Unlock()
	if !known || project {
		text = v.describe(shelves)
		v.mu.Lock()
		defer v.mu.Unlock()
		v.prompts[key] = text
	}
	return text
}

// describe says as much of each root's skills as fits: descriptions, shorter ones, names, or how many there are.
func (v view) describe(shelves [rootCount]*shelf) string {
	lead := `Skills are manuals. If one fits the task, first use_tool skill {"action":"read","name":…}; it can also search. Skills: `
	if v.Unread {
		lead = `If a skill fits the task, use_tool skill {"action":"run","name":…,"command":…}; it can also search. Skills: `
	}
	var text string
	taken, seen, more, crowded := naming{}, map[string]bool{}, 0, false
	room := promptBudget - 400 // for the first line and the last
	for i, r := range v.roots() {
		shelf := shelves[i]
		if crowded = crowded || shelf.Crowded; len(shelf.Entries) == 0 {
			continue
		}
		skills := slices.DeleteFunc(v.name(taken, r, unseen(seen, shelf.Entries)), func(s Skill) bool { return s.entry.UserOnly || !s.entry.runsHere() })
		if part := listing(skills, room); part != "" {
			text, room = text+part, room-wireSize(part)
		} else {
			more += len(skills)
		}
	}
	if text = lead + strings.Join(slices.DeleteFunc(slices.Clone(bundledNames()), func(name string) bool { return taken[name] > 0 }), " ") + text; crowded {
		text += "\nVery many more"
	} else if more > 0 {
		text += fmt.Sprintf("\n%d more", more)
	} else {
		return text
	}
	return text + ` are installed: {"action":"search","text":…}`
}

func listing(skills []Skill, room int) string {
	const least = 30 // bytes of a description that still say something
	each := room
	for _, s := range skills {
		each -= len(s.Name) + len(`\n: `)
	}
	for each = min(each/max(len(skills), 1), 300); ; each = each * 7 / 8 {
		var b strings.Builder
		for _, s := range skills {
			// What a command can write in a project must not become the instructions of later conversations.
			if about := clip(s.Description, max(each, least)); each >= least && s.Tier != inProject && len(scan.Text(about)) == 0 {
				b.WriteString("\n" + s.Name + ": " + about)
			} else {
				b.WriteString("\n" + s.Name)
			}
		}
		if wireSize(b.String()) <= room {
			return b.String()
		} else if each < least {
			return ""
		}
	}
}

// wireSize is the most that JSON makes of text.
func wireSize(text string) int {
	size := len(text)
	for _, c := range []byte(text) {
		switch c {
		case '"', '\\', '\n':
			size++
		case '<', '>', '&':
			size += 5
		}
	}
	return size
}
