package browser

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/agent"
	"chela/internal/egress"
	"chela/internal/guard"
	"chela/internal/people"
	"chela/internal/secret"
	"chela/internal/server"
	"chela/internal/store"
)

// SavedLogin says that there is one, and nothing of what it holds.
type SavedLogin struct {
	Site    string    `json:"site"`
	Agent   string    `json:"agent"`
	Owner   string    `json:"owner"`
	Updated time.Time `json:"updated"`
}

// CookieImport is a file of cookies, and whose they are.
type CookieImport struct {
	server.Holder
	Text  string   `json:"text" doc:"A Netscape cookies.txt, or a JSON export"`
	Sites []string `json:"sites,omitempty" doc:"Take only these sites' cookies"`
}

func (b *Browser) list(ctx context.Context, _ *struct{}) ([]SavedLogin, error) {
	return store.All(ctx, b.Runner.DB, func(row store.Row) (l SavedLogin, err error) {
		var at int64
		err = row.Scan(&l.Site, &l.Agent, &l.Owner, &at)
		l.Updated = time.UnixMilli(at)
		return l, err
	}, `SELECT site, agent, owner, at FROM logins ORDER BY site, agent, owner`)
}

func holderOf(h server.Holder) secret.Slot {
	return secret.Slot{Agent: cmp.Or(h.Agent, agent.Default), Owner: cmp.Or(h.Owner, people.OwnerID)}
}

// namedSite reads a site as a person gives it, perhaps as a whole address.
func namedSite(text string) string {
	host, _ := egress.ParseHost(text) // what is none matches nothing
	return siteOf(host)
}

// importCookies returns the sites that it saved logins to.
func (b *Browser) importCookies(ctx context.Context, in *struct{ Body CookieImport }) ([]string, error) {
	holder := holderOf(in.Body.Holder)
	if err := b.Runner.Agents.Check(holder.Agent); err != nil {
		return nil, err
	} else if person, err := people.Get(ctx, b.Runner.DB, holder.Owner); holder.Owner != people.OwnerID && (err != nil || !person.Role.AtLeast(people.Member)) {
		return nil, huma.Error400BadRequest("a login belongs to the owner, an admin or a member, and never to a group or a guest; `chela people` lists them")
	}
	cookies, err := parseCookies(in.Body.Text, time.Now())
	if err != nil {
		return nil, huma.Error400BadRequest(err.Error())
	}
	bySite := map[string][]cookie{}
	for _, c := range cookies {
		bySite[siteOf(c.Domain)] = append(bySite[siteOf(c.Domain)], c)
	}
	var sites []string
	for _, name := range in.Body.Sites {
		if sites = append(sites, namedSite(name)); bySite[namedSite(name)] == nil {
			return nil, huma.Error400BadRequest(fmt.Sprintf("the file has no valid cookie of %.100q", name))
		}
	}
	if sites == nil {
		sites = slices.Sorted(maps.Keys(bySite))
	}
	for _, site := range sites {
		b.signOut(holder, site) // or a page would write its older cookies over these
		if err := b.keep(holder, site, login{Cookies: bySite[site]}, false); err != nil {
			return nil, err
		}
	}
	return sites, nil
}

func (b *Browser) signOut(holder secret.Slot, site string) {
	b.closeIf(func(s *session) bool { return s.holder == holder && s.isSigned(site) })
}

func (b *Browser) forget(_ context.Context, in *struct {
	server.Holder
	Site string `path:"site"`
}) (server.Done, error) {
	holder, site := holderOf(in.Holder), namedSite(in.Site)
	n, err := b.Runner.DB.Exec(`DELETE FROM logins WHERE agent = $1 AND owner = $2 AND site = $3`, holder.Agent, holder.Owner, site)
	if err != nil || n == 0 {
		return server.Done{}, cmp.Or(err, fmt.Errorf("a login to %.100q: %w", in.Site, store.ErrNotFound))
	}
	b.signOut(holder, site)
	return server.Done{}, b.Runner.Record(guard.Action{Kind: "secret", Agent: holder.Agent, Detail: fmt.Sprintf("forgot the login to %s for %s", site, holder.Owner)})
}
