package browser

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"chela/internal/guard"
	"chela/internal/people"
	"chela/internal/secret"
	"chela/internal/store"
)

var errNotPersonal = errors.New("a login is one person's, so a group's conversation cannot have one; ask in private")

// login is what keeps a person signed in to a site.
type login struct {
	Cookies []cookie `json:"cookies"`
	// Storage is local storage, by origin.
	Storage map[string]map[string]string `json:"storage,omitempty"`
}

func slotOf(holder secret.Slot, site string) secret.Slot {
	holder.Name = "login " + site
	return holder
}

func (s *session) personal() bool { return !people.IsRoom(s.holder.Owner) }

func (s *session) isSigned(site string) bool { _, signed := s.signed[site]; return signed }

// sealed returns a stored login, or nothing.
func (b *Browser) sealed(ctx context.Context, holder secret.Slot, site string) (string, error) {
	found, err := store.All(ctx, b.Runner.DB, func(row store.Row) (sealed string, err error) { err = row.Scan(&sealed); return sealed, err },
		`SELECT sealed FROM logins WHERE agent = $1 AND owner = $2 AND site = $3`, holder.Agent, holder.Owner, site)
	return cmp.Or(found...), err
}

// keep stores a login. With onlyIfThere, it does not bring back one that was forgotten.
func (b *Browser) keep(holder secret.Slot, site string, l login, onlyIfThere bool) error {
	data, _ := json.Marshal(l) // of plain values
	sealed, err := b.Runner.Guard.Vault.Seal(slotOf(holder, site), data)
	if err != nil {
		return err
	}
	query := `INSERT INTO logins (agent, owner, site, sealed, at) VALUES ($1, $2, $3, $4, $5) ON CONFLICT (agent, owner, site) DO UPDATE SET sealed = $4, at = $5`
	if onlyIfThere {
		query = `UPDATE logins SET sealed = $4, at = $5 WHERE agent = $1 AND owner = $2 AND site = $3`
	}
	if _, err = b.Runner.DB.Exec(query, holder.Agent, holder.Owner, site, sealed, time.Now().UnixMilli()); err != nil || onlyIfThere {
		return err
	}
	return b.Runner.Record(guard.Action{Kind: "secret", Agent: holder.Agent, Detail: fmt.Sprintf("saved a login to %s for %s", site, holder.Owner)})
}

// cookies returns a site's, from a context or else from the browser's own profile.
func (s *session) cookies(ctx context.Context, from params, site string) ([]cookie, error) {
	var l login
	err := s.call(ctx, "", "Storage.getCookies", from, &l)
	return slices.DeleteFunc(l.Cookies, func(c cookie) bool { return siteOf(c.Domain) != site }), err
}

// visit opens an address, signed in if there is a login to its site. This is the only way in for one:
// a page that links or redirects to the site does not bring it.
func (s *session) visit(ctx context.Context, address string, newTab bool) error {
	site := siteOf(hostOf(address))
	if s.until(ctx, 0, func() bool { return s.isSigned(site) }) || !s.personal() {
		return s.open(ctx, address, newTab)
	}
	var l login
	var data []byte
	sealed, err := s.b.sealed(ctx, s.holder, site)
	if s.own {
		l.Cookies, err = s.cookies(ctx, nil, site)
	} else if sealed != "" {
		if data, err = s.b.Runner.Guard.Vault.Unseal(slotOf(s.holder, site), sealed); err != nil {
			s.b.with(func() {
				s.note("The saved login to %s cannot be opened with the vault's key, so it is not used.", site)
			})
			return s.open(ctx, address, newTab)
		}
		err = json.Unmarshal(data, &l)
	}
	if err != nil {
		return err
	} else if len(l.Cookies)+len(l.Storage) == 0 {
		return s.open(ctx, address, newTab)
	}
	s.b.with(func() { s.signed[site] = string(data); s.note("The user's login to %s is in use.", site) })
	for _, c := range l.Cookies { // one at a time, since one that the browser refuses would take the rest with it
		c.Expires = max(c.Expires, 0)
		if s.call(ctx, "", "Storage.setCookies", params{"cookies": []cookie{c}, "browserContextId": s.context}, nil) != nil {
			s.b.with(func() { s.note("The browser refused its cookie %.40q.", c.Name) })
		}
	}
	if err := s.open(ctx, "", newTab); err != nil {
		return err
	}
	storage, _ := json.Marshal(l.Storage) // of plain values
	var script struct{ Identifier string }
	err = s.onTab(ctx, "Page.addScriptToEvaluateOnNewDocument", params{"worldName": "chela-login",
		"source": fmt.Sprintf("for (const [k, v] of Object.entries((%s)?.[self.origin] ?? {})) if (localStorage.getItem(k) === null) localStorage.setItem(k, v)", storage)}, &script)
	if err == nil {
		err = s.open(ctx, address, false)
		s.settle(ctx)
	}
	return cmp.Or(err, s.onTab(ctx, "Page.removeScriptToEvaluateOnNewDocument", params{"identifier": script.Identifier}, nil))
}

// store writes down the login to the current site, if it has changed.
func (s *session) store(ctx context.Context, onlyIfThere bool) (site string, err error) {
	var before string
	s.b.with(func() {
		if t := s.current(); t != nil {
			site = siteOf(hostOf(t.url))
			before = s.signed[site]
		}
	})
	if onlyIfThere && before == "" {
		return site, nil
	}
	var l login
	_ = json.Unmarshal([]byte(before), &l)  // for the storage of the site's other origins, if any
	_ = s.inTop(ctx, "storage", &l.Storage) // a page may have none
	maps.DeleteFunc(l.Storage, func(origin string, items map[string]string) bool {
		return len(items) == 0 || siteOf(hostOf(origin)) != site
	})
	if l.Cookies, err = s.cookies(ctx, params{"browserContextId": s.context}, site); err != nil {
		return site, err
	} else if len(l.Cookies)+len(l.Storage) == 0 && !onlyIfThere {
		return site, errors.New("this site has stored nothing, so there is no login to save; sign in first")
	}
	data, _ := json.Marshal(l) // of plain values
	if onlyIfThere && string(data) == before {
		return site, nil
	}
	s.b.with(func() { s.signed[site] = string(data) })
	return site, s.b.keep(s.holder, site, l, onlyIfThere)
}

func (s *session) save(ctx context.Context) (site string, err error) {
	if !s.personal() {
		return "", errNotPersonal
	}
	return s.store(ctx, false)
}

// refresh follows a saved login that the site renews.
func (s *session) refresh(ctx context.Context) error {
	_, err := s.store(ctx, true)
	return err
}
