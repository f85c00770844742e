package guard

import (
	"cmp"
	"slices"
	"strings"

	"chela/internal/egress"
	"chela/internal/people"
	"chela/internal/tool"
)

// page weighs a step in the browser. Clicks are free, as following links is, and as many. What asks is what could carry
// the model's own words, or what it saw behind a login, to a site, or act as the person.
func (w *weighing) page() error {
	p, step, source := w.Effect.Page, w.Effect.Summary, w.Exposure.Source
	ask := func(s Scope, risk Risk, why string) {
		w.needs = append(w.needs, need{s, risk, why + " (" + step + ")", true})
	}
	switch {
	case !w.Person.Role.AtLeast(people.Member):
		return refusal{why: "guests cannot use the browser"}
	case (p.Own || p.Shows) && w.Audience != people.OwnerID:
		return refusal{why: "only the owner's private conversations can use the owner's own browser"}
	case (p.Acts || p.Shows) && w.mode == ReadOnly:
		return w.onlyReading()
	case p.Shows:
		ask(scope(onceScope, "show"), High, "it opens a page in your own browser, with your logins and outside the address rules")
	case p.Own:
		ask(scope(serviceScope, "chela-browser/own"), High, "it works in your own browser")
	}
	if p.Acts && w.mode == AskFirst {
		ask(scope(serviceScope, "chela-browser/"+p.Host), Medium, "this agent asks before it acts on a site")
	}
	if p.Script && source != "" {
		ask(scope(serviceScope, "chela-browser/scripts"), High, "it can send data to any site after reading untrusted content")
	}
	for _, site := range p.Logins {
		if source != "" {
			ask(scope(serviceScope, "saved-login/"+site), High, "it acts with your login to "+site+" after reading untrusted content")
		}
	}
	for _, name := range w.Effect.Paths { // for the contract
		w.paths = append(w.paths, resolveIn(w.Dir, name))
	}
	// A page's script reads the fragment, which a plain fetch never sends.
	_, fragment, _ := strings.Cut(w.Effect.URL, "#")
	madeUp := fragment != "" && !slices.ContainsFunc(w.Exposure.Texts, func(text string) bool { return strings.Contains(text, strings.TrimPrefix(w.Effect.URL, "https://")) })
	var err error
	spells := p.Picks && (w.Exposure.Fetches >= freeLinks || p.Foreign && (p.SignedIn || w.Exposure.SignedIn))
	switch {
	case spells && source != "" && p.Host == "": // a frame with no origin could be anyone's
		ask(scope(serviceScope, "chela-browser/scripts"), High, "it can send data to any site after reading untrusted content")
	case egress.Local(p.Host) || (p.Sends || madeUp || spells) && source != "":
		before := len(w.needs)
		if err = w.want(scope(hostScope, p.Host)); len(w.needs) > before {
			w.needs[before].routine = !madeUp && w.Effect.URL == "" // filling in a form is no sign of an attack
		}
	case w.Effect.URL != "":
		err = w.fetch()
	}
	if p.Saves && w.Effect.Kind == tool.Write {
		err = cmp.Or(err, w.files())
	}
	return err
}
