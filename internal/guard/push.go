package guard

import (
	"slices"

	"chela/internal/egress"
	"chela/internal/sandbox"
	"chela/internal/secret"
)

// pushesTo stands in a secret's scope between its name and the one site that it is for.
const pushesTo = " to push to "

// withPushes adds the hosts and the tokens that a command's pushes need, so that one request covers all that it will take.
// It keeps git's token to those sites and, if the command asks for that token itself, to the hosts that it names.
func (w *weighing) withPushes(wants []Scope) []Scope {
	for _, s := range wants {
		if kind, host := s.split(); kind == hostScope && slices.Contains(wants, scope(secretScope, sandbox.GitToken(host))) {
			w.access.GitSites = append(w.access.GitSites, "https://"+host, "http://"+host)
		}
	}
	for _, remote := range w.command.pushes {
		u := sandbox.PushURL(w.Dir, remote)
		if u == nil {
			continue
		}
		host := egress.Host(u)
		name, site := sandbox.GitToken(host), u.Scheme+"://"+host
		wants, w.access.GitSites = append(wants, scope(hostScope, host)), append(w.access.GitSites, site)
		held, _ := w.secrets() // without a token, the push says that it needs one
		if !slices.Contains(wants, scope(secretScope, name)) && slices.ContainsFunc(held, func(e secret.Entry) bool { return e.Name == name }) {
			wants = append(wants, scope(secretScope, name+pushesTo+site))
		}
	}
	return wants
}
