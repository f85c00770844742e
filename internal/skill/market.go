package skill

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"chela/internal/conversation"
	"chela/internal/people"
	"chela/internal/secret"
	"chela/internal/textfile"
)

// Chore is what an action on skills is told.
type Chore struct {
	Name    string   `json:"name,omitempty" doc:"A skill; for install a source; for vet either. Update and vet take none to mean all"`
	Only    []string `json:"only,omitempty" doc:"install, vet: the names to take from the source"`
	Ref     string   `json:"ref,omitempty" doc:"install, update, vet: a branch, a tag or a whole commit hash"`
	Private bool     `json:"private,omitempty" doc:"install: for this agent and person alone"`
	DryRun  bool     `json:"dry_run,omitempty" doc:"install, update: change nothing"`
	Secret  string   `json:"secret,omitempty" doc:"grant, revoke"`
	With    string   `json:"with,omitempty" doc:"share: an agent, or none for every agent and person"`
}

// Upshot is what became of one skill.
type Upshot struct {
	Name     string    `json:"name"`
	Text     string    `json:"text"`
	Failed   bool      `json:"failed,omitempty"`
	Concerns []Concern `json:"concerns,omitempty"`
	Diff     string    `json:"diff,omitempty"`
}

// errand is one action of the owner's. It fetches each source once.
type errand struct {
	view
	Chore
	ctx     context.Context
	action  string
	scratch string
	fetched map[Provenance]fetched
}

type fetched struct {
	dir, commit string
	err         error
}

func (v view) do(ctx context.Context, action string, chore Chore) (upshots []Upshot, err error) {
	v.changing.Lock()
	defer v.changing.Unlock()
	e := errand{view: v, Chore: chore, ctx: ctx, action: action, fetched: map[Provenance]fetched{}}
	if e.scratch, err = v.scratch(); err != nil {
		return nil, err
	}
	defer os.RemoveAll(e.scratch)
	defer v.forget()
	var skills []Skill
	switch {
	case action == "install" || action == "vet" && strings.ContainsAny(e.Name, `/\:`):
		return e.install()
	case e.Name == "" && (action == "vet" || action == "update" && e.Ref == ""):
		skills = slices.DeleteFunc(v.all(), func(s Skill) bool {
			return s.Scope == bundled || action == "update" && (s.Origin == nil || !textfile.Exists(filepath.Join(s.dir(), originFile)))
		})
	default:
		s, err := v.get(e.Name)
		if skills = []Skill{s}; err != nil {
			return nil, err
		}
	}
	upshots = []Upshot{}
	for _, s := range skills {
		u := Upshot{Name: s.Name}
		upshots = append(upshots, e.settle(&u, e.change(s, &u)))
	}
	return upshots, ctx.Err()
}

// settle puts a change in the audit trail, or its failure in the upshot.
func (e errand) settle(u *Upshot, err error) Upshot {
	if err == nil && e.action != "vet" && !e.DryRun {
		err = e.record(people.OwnerID, e.agent, e.action+" "+u.Name+": "+u.Text)
	}
	if err != nil {
		u.Text, u.Failed = err.Error(), true
	}
	return *u
}

func (e errand) fetch(p Provenance) fetched {
	key := Provenance{Source: p.Source, Ref: p.Ref}
	f, done := e.fetched[key]
	if !done {
		f.dir, f.commit, f.err = fetch(e.ctx, key, e.scratch)
		e.fetched[key] = f
	}
	return f
}

// take reads a skill from its source, vets it, and adds the record of where it came from.
func (e errand) take(p *Provenance, u *Upshot) (folder, error) {
	source := e.fetch(*p)
	if p.Commit = source.commit; source.err != nil {
		return nil, source.err
	}
	files, err := load(source.dir, p.Path)
	if err != nil || !slices.ContainsFunc(files.names(), func(name string) bool { return isManual(name) && !files[name].stray }) {
		return nil, cmp.Or(err, conversation.Refuse("the source has no manual at %s", p.Path))
	}
	maps.DeleteFunc(files, func(name string, _ file) bool { return strings.Contains(strings.ToLower(name), originFile) }) // no source vouches for itself
	p.Sum, err = files.sum(), u.vet(files)
	record, _ := json.MarshalIndent(p, "", "  ") // plain values
	files[originFile] = file{data: record}
	return files, err
}

func (u *Upshot) vet(files folder) error {
	if u.Text, u.Concerns = "Nothing critical was found.", files.vet(); critical(u.Concerns) {
		return conversation.Refuse("Refused: the scan found something critical.")
	}
	return nil
}

func (p Provenance) at() string {
	if p.Commit == "" {
		return ""
	}
	return fmt.Sprintf(" at %.12s", p.Commit)
}

// install takes each skill of a source on its own merits. One that lies inside another comes with that one.
func (e errand) install() (upshots []Upshot, err error) {
	origin, err := e.Settings().locate(e.Name)
	if origin.Ref = cmp.Or(e.Ref, origin.Ref); err != nil {
		return nil, err
	}
	source := e.fetch(origin)
	if source.err != nil {
		return nil, source.err
	}
	var taken, names []string
	top := map[bool]string{false: e.shared(), true: e.own()}[e.Private]
	for _, found := range (root{dir: filepath.Join(source.dir, origin.Path), fence: source.dir}).scan(&shelf{}, false).Entries {
		dir := filepath.Dir(found.Real)
		if names = append(names, found.Name); slices.ContainsFunc(taken, func(outer string) bool { return textfile.Within(dir, outer) }) ||
			len(e.Only) > 0 && !slices.ContainsFunc(e.Only, func(name string) bool { return strings.EqualFold(name, found.Name) || name == filepath.Base(dir) }) {
			continue
		}
		inner, _ := filepath.Rel(source.dir, dir) // it is inside the fence
		p, u := origin, Upshot{Name: found.Name}
		p.Path, taken = filepath.ToSlash(inner), append(taken, dir)
		files, err := e.take(&p, &u)
		if err == nil && e.action == "install" && !e.DryRun {
			err = e.place(top, p, files, &u)
		}
		upshots = append(upshots, e.settle(&u, cmp.Or(err, e.ctx.Err())))
	}
	if len(names) == 0 {
		return nil, conversation.Refuse("%.200s holds no SKILL.md or skill.yaml", e.Name)
	} else if len(upshots) < len(e.Only) {
		upshots = append(upshots, Upshot{Name: strings.Join(e.Only, ", "), Failed: true, Text: "Not all of these were found. The source has: " + clip(strings.Join(names, ", "), 2000)})
	}
	return upshots, nil
}

// place never replaces a skill: a namesake from elsewhere gets a folder of its own, further down, so that the older keeps the name.
func (e errand) place(top string, p Provenance, files folder, u *Upshot) error {
	for _, name := range []string{u.Name, path.Join("namesakes", digest([]byte(p.Source + p.Path))[:8], u.Name)} {
		dir := filepath.Join(top, name)
		if was := readOrigin(dir); was.Source == p.Source && was.Path == p.Path {
			u.Text = "It is installed already. `chela skill update` fetches it again."
			return nil
		} else if !textfile.Exists(dir) {
			if u.Text = fmt.Sprintf("Installed%s, in the tier %s.", p.at(), map[bool]string{true: trusted, false: community}[e.Settings().trusts(p)]); name != u.Name {
				u.Text += " Another skill has its name: see `chela skill list`."
			}
			return create(dir, files)
		}
	}
	return conversation.Refuse("its folder is taken")
}

func (e errand) change(s Skill, u *Upshot) (err error) {
	if s.Scope == bundled || slices.Contains([]string{"update", "revert", "remove"}, e.action) {
		if err := e.keeps(s); err != nil {
			return err
		}
	}
	if e.action == "remove" { // which must work on one that is too large to load
		note, err := e.withdraw(s.dir(), "*")
		kept := e.nextVersion(s.dir())
		if u.Text = "Removed. A copy is in " + kept + "." + note; err != nil {
			return err
		}
		return cmp.Or(os.MkdirAll(filepath.Dir(kept), 0o700), os.Rename(s.dir(), kept))
	}
	files, err := load(s.dir(), ".")
	if err != nil {
		return err
	}
	switch e.action {
	case "vet":
		return u.vet(files)
	case "update":
		return e.update(s, files, u)
	case "revert":
		versions, _ := os.ReadDir(e.history(s.dir()))
		if len(versions) == 0 {
			return conversation.Refuse("it has no earlier version")
		}
		before, err := load(e.history(s.dir()), versions[len(versions)-1].Name())
		if u.Diff = files.diff(before); err == nil {
			u.Text, err = e.put(s.dir(), files, before, "")
		}
		u.Text = "Reverted." + u.Text
		return err
	case "share":
		return e.share(s, files, u)
	case "trust":
		u.Text = "Its manual is trusted until it changes."
		return e.give(grant{folder: s.dir(), sum: s.entry.Sum})
	case "grant":
		held, err := e.Runner.Guard.Vault.Of(e.agent, e.audience)
		if !slices.ContainsFunc(held, func(s secret.Entry) bool { return s.Name == e.Secret }) {
			return cmp.Or(err, conversation.Refuse("there is no secret %.100q; add it with `chela secret set`", e.Secret))
		}
		u.Text = "Its commands get $" + e.Secret + " until its files change."
		return e.give(grant{e.agent, e.audience, s.dir(), e.Secret, files.sum()})
	}
	had, err := e.withdraw(s.dir(), cmp.Or(e.Secret, "*"))
	if u.Text = "Revoked."; had == "" {
		return cmp.Or(err, conversation.Refuse("it was not granted that"))
	}
	return err
}

func (e errand) update(s Skill, old folder, u *Upshot) error {
	if _, own := old[originFile]; !own {
		return conversation.Refuse("it was not installed by itself from a source")
	}
	p := *s.Origin
	if p.Ref = cmp.Or(e.Ref, p.Ref); p.Ref == "HEAD" {
		p.Ref = ""
	}
	files, err := e.take(&p, u)
	if err != nil {
		return err
	}
	// What was changed here is replaced only for one who names the skill.
	switch edited := old.sum() != s.Origin.Sum; {
	case p.Ref == s.Origin.Ref && (p.Sum == old.sum() || p.Sum == s.Origin.Sum && e.Name == ""):
		u.Text, u.Concerns = "It is up to date.", nil
	case edited && e.Name == "":
		return conversation.Refuse("it was changed here, and so is left alone; `chela skill update %s` replaces those changes", s.Name)
	case e.DryRun:
		u.Text, u.Diff = "It would be updated"+p.at()+".", old.diff(files)
	default:
		u.Text, err = e.put(s.dir(), old, files, "")
		u.Text, u.Diff = "Updated"+p.at()+"."+u.Text, old.diff(files)
	}
	return err
}

// share copies a skill with its provenance, and without its grants.
func (e errand) share(s Skill, files folder, u *Upshot) error {
	top := e.shared()
	if u.Text = "Every agent and person now has a copy."; e.With != "" {
		top, u.Text = view{e.Library, e.With, e.audience, ""}.own(), "The agent "+e.With+" now has a copy."
		if err := e.Runner.Agents.Check(e.With); err != nil {
			return err
		}
	}
	dir := filepath.Join(top, s.entry.Name)
	if textfile.Exists(dir) {
		return conversation.Refuse("%s exists already; remove that skill first", dir)
	} else if _, own := files[originFile]; s.Scope == inProject || s.Origin != nil && !own { // it is no more trusted for being copied
		var vetted Upshot
		var err error
		if files, err = e.take(&Provenance{Source: s.dir(), Path: "."}, &vetted); err != nil {
			u.Concerns = vetted.Concerns
			return err
		}
	}
	return create(dir, files)
}
