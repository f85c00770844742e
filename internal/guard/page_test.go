package guard

import (
	"testing"

	"chela/internal/people"
	"chela/internal/tool"
)

func TestWhatAStepInTheBrowserNeeds(t *testing.T) {
	const site = "example.org"
	click := tool.Page{Host: site, Acts: true, Picks: true, Foreign: true}
	for name, c := range map[string]struct {
		page     tool.Page
		role     people.Role
		audience string
		mode     Mode
		before   int // clicks in the turn
		want     Scope
		refused  bool
	}{
		"a click":                  {page: click},
		"a click, asking first":    {page: click, mode: AskFirst, want: "service:chela-browser/" + site},
		"a click, only reading":    {page: click, mode: ReadOnly, refused: true},
		"the last free click":      {page: click, before: freeLinks - 1},
		"one click more":           {page: click, before: freeLinks, want: "host:" + site},
		"a click beside a login":   {page: tool.Page{Host: site, Picks: true, Foreign: true, SignedIn: true}, want: "host:" + site},
		"a guest's look":           {role: people.Guest, refused: true},
		"typing":                   {page: tool.Page{Host: site, Sends: true}, want: "host:" + site},
		"a look at a private page": {page: tool.Page{Host: "localhost"}, want: "host:localhost"},
		"a login":                  {page: tool.Page{Logins: []string{site}}, want: "service:saved-login/" + site},
		"the owner's, in a group":  {page: tool.Page{Own: true}, audience: "room:telegram:1", refused: true},
		"showing, for a member":    {page: tool.Page{Shows: true}, audience: "p1", refused: true},
	} {
		turn := Turn{Audience: people.OwnerID, Person: people.TheOwner()}
		if c.role != "" {
			turn.Person.Role = c.role
		}
		if c.audience != "" {
			turn.Audience = c.audience
		}
		w := weighing{Gate: &Gate{Turn: turn}, mode: c.mode, Call: Call{Effect: tool.Effect{Kind: tool.Write, Page: &c.page}, Exposure: Exposure{Source: site}}}
		for range c.before {
			w.Exposure.Count(w.Effect, Allow)
		}
		err := w.page()
		var got Scope
		for _, n := range w.needs {
			got += n.scope
		}
		if (err != nil) != c.refused || got != c.want {
			t.Errorf("%s: %q, %v", name, got, err)
		}
	}
}
