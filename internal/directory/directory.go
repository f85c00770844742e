// Package directory brings people and their accounts into line with a list that is kept elsewhere: in wiki pages, or in Notion.
package directory

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/guard"
	"chela/internal/people"
	"chela/internal/server"
	"chela/internal/store"
	"chela/internal/textfile"
)

// Config is the [directory] table. Without a database, the directory is the shared wiki's folder "people".
type Config struct {
	// NotionDatabase is its ID or its link.
	NotionDatabase string `toml:"notion_database"`
	NotionToken    string `toml:"notion_token"`
	NotionURL      string `toml:"notion_url"`
}

// Check names the key that is wrong, if any.
func (c Config) Check() (key string, err error) {
	if c.NotionDatabase != "" && notionID(c.NotionDatabase) == "" {
		return "notion_database", errors.New("must be the database's link, or the 32 letters and digits of its ID")
	} else if c.NotionDatabase != "" && c.NotionToken == "" {
		return "notion_token", errors.New("is needed: the secret of an integration that the database is connected to")
	}
	return "", nil
}

// Directory does nothing until it is asked to.
type Directory struct {
	DB         *store.DB
	Record     func(guard.Action) error
	Folder     string
	Settings   func() Config
	IsPlatform func(name string) bool
}

// marker is the platform of the account that ties a person to their page.
const marker = "directory"

// page is one person as the directory has them. Its fields' names are in small letters.
type page struct {
	key, title string
	fields     map[string][]string
}

// Difference is how Chela's people differ from the directory's.
type Difference struct {
	Changes  []string `json:"changes"`
	Problems []string `json:"problems" doc:"While there is one, nothing is changed"`
	Version  string   `json:"version" doc:"Names these very changes"`
	Applied  bool     `json:"applied"`
}

// listing is a page that was understood. Its first account is the marker.
type listing struct {
	name     string
	role     people.Role
	accounts []people.Account
}

func (d *Directory) understand(p page) (l listing, err error) {
	first := func(name string) string { return textfile.OneLine(append(p.fields[name], "")[0]) }
	l = listing{fmt.Sprintf("%.100s", store.Text(cmp.Or(first("name"), textfile.OneLine(p.title)))), people.Role(strings.ToLower(first("role"))),
		[]people.Account{{Platform: marker, ID: store.Text(p.key)}}}
	if l.role != "" && !l.role.Assignable() {
		return l, fmt.Errorf("the role %.40q is not guest, member or admin", l.role)
	}
	for _, field := range slices.Sorted(maps.Keys(p.fields)) {
		platform, _, _ := strings.Cut(field, "/")
		for id := range strings.FieldsFuncSeq(strings.Join(p.fields[field], ","), func(r rune) bool { return strings.ContainsRune(",;，、 \t\r\n", r) }) {
			if !d.IsPlatform(platform) {
				break
			}
			account, err := people.ParseAccount(field + ":" + id)
			if err != nil {
				return l, err
			} else if !slices.Contains(l.accounts, account) {
				l.accounts = append(l.accounts, account)
			}
		}
	}
	if l.name == "" && len(l.accounts) > 1 {
		return l, errors.New("it has accounts but no name")
	}
	return l, nil
}

// fieldName makes a column's name the same however it is typed. A realm keeps its case.
func fieldName(text string) string {
	name, realm, found := strings.Cut(strings.TrimSpace(text), "/")
	if name = strings.TrimSpace(strings.TrimSuffix(strings.ToLower(name), " id")); name == "e-mail" {
		return "email"
	} else if found {
		return name + "/" + realm
	}
	return name
}

// holding is whose an account is.
type holding struct {
	people.Person
	account people.Account
	listed  bool
}

// plan is the statements that would bring the people into line, with what they do in words.
type plan struct {
	Difference
	steps []func(*store.Tx) error
}

func (p *plan) do(words, query string, args ...any) {
	if words != "" {
		p.Changes = append(p.Changes, words)
	}
	p.steps = append(p.steps, func(tx *store.Tx) error { _, err := tx.Exec(query, args...); return err })
}

// compare takes away before it gives, so that an account can pass from one page to another.
// A page is the person who has its marker; or else one who has one of its accounts, and no page of their own.
func compare(listings []listing, holdings []holding) (p plan) {
	whose, pageOf, wanted, kept := map[people.Account]holding{}, map[string]int{}, map[people.Account]int{}, map[people.Account]bool{}
	for _, h := range holdings {
		whose[h.account] = h
	}
	matched := make([]people.Person, len(listings))
	for _, byMarker := range []bool{true, false} {
		for i, l := range listings {
			for _, account := range l.accounts {
				h, known := whose[account]
				if _, taken := pageOf[h.ID]; known && !taken && matched[i].ID == "" && byMarker == (account.Platform == marker) && h.ID != people.OwnerID {
					matched[i], pageOf[h.ID] = h.Person, i
				}
			}
		}
	}
	for i, l := range listings {
		for _, account := range l.accounts {
			h, known := whose[account]
			if other, twice := wanted[account]; twice {
				p.Problems = append(p.Problems, fmt.Sprintf("%s and %s both have %s.", listings[other].name, l.name, account))
			} else if known && h.ID != matched[i].ID && !h.listed {
				p.Problems = append(p.Problems, fmt.Sprintf("%s: the account %s is that of %s (%s).", l.name, account, h.Name, h.ID))
			}
			wanted[account], kept[account] = i, known && h.ID == matched[i].ID
		}
	}
	for _, h := range holdings {
		if _, stays := pageOf[h.ID]; !stays && h.account.Platform == marker && h.ID != people.OwnerID {
			p.do("Remove "+h.Name+", who is listed no more", `DELETE FROM people WHERE id = $1`, h.ID)
		} else if h.listed && !kept[h.account] {
			p.do(map[bool]string{true: fmt.Sprintf("Unlink %s from %s", h.account, h.Name)}[stays && h.account.Platform != marker],
				`DELETE FROM accounts WHERE platform = $1 AND account = $2`, h.account.Platform, h.account.ID)
		}
	}
	for i, l := range listings {
		p.give(matched[i], l, slices.DeleteFunc(slices.Clone(l.accounts), func(a people.Account) bool { return kept[a] && whose[a].listed }))
	}
	return p
}

// give adds or changes one person, and marks accounts as theirs by the directory.
func (p *plan) give(person people.Person, l listing, accounts []people.Account) {
	role, known := cmp.Or(l.role, person.Role, people.Guest), person.ID != ""
	if !known {
		p.Changes = append(p.Changes, fmt.Sprintf("Add %s as %s", l.name, role))
		p.steps = append(p.steps, func(tx *store.Tx) (err error) { person, err = people.Add(tx, l.name, role); return err })
	} else if person.Name != l.name || person.Role != role {
		p.do(fmt.Sprintf("Change %s (%s) to %s (%s)", person.Name, person.Role, l.name, role), `UPDATE people SET name = $2, role = $3 WHERE id = $1`, person.ID, l.name, string(role))
	}
	for _, account := range accounts {
		if account.Platform != marker {
			p.Changes = append(p.Changes, fmt.Sprintf("Link %s to %s", account, l.name))
		} else if known {
			p.Changes = append(p.Changes, fmt.Sprintf("Keep %s by the page %s", person.Name, account.ID))
		}
		p.steps = append(p.steps, func(tx *store.Tx) error {
			_, err := tx.Exec(`INSERT INTO accounts (platform, account, person, listed) VALUES ($1, $2, $3, 1) ON CONFLICT (platform, account) DO UPDATE SET listed = 1`,
				account.Platform, account.ID, person.ID)
			return err
		})
	}
}

// sync makes the changes only if they are those that version names. Others can edit the directory, and an account opens all that is its person's.
func (d *Directory) sync(ctx context.Context, version string) (Difference, error) {
	read := d.readWiki
	if c := d.Settings(); c.NotionDatabase != "" {
		read = c.readNotion
	}
	pages, err := read(ctx)
	if err != nil {
		return Difference{}, huma.Error400BadRequest("The directory cannot be read: " + err.Error())
	}
	var listings []listing
	var problems []string
	for _, p := range pages {
		if l, err := d.understand(p); err != nil {
			problems = append(problems, fmt.Sprintf("%s: %s.", cmp.Or(l.name, p.key), err))
		} else if l.name != "" && (len(l.accounts) > 1 || l.role != "") { // anything else is an empty row, or a page about something else
			listings = append(listings, l)
		}
	}
	holdings, err := store.All(ctx, d.DB, func(row store.Row) (h holding, err error) {
		err = row.Scan(&h.ID, &h.Name, &h.Role, &h.account.Platform, &h.account.ID, &h.listed)
		return h, err
	}, `SELECT id, name, role, platform, account, listed = 1 FROM accounts JOIN people ON id = person ORDER BY id, platform, account`)
	if err != nil {
		return Difference{}, err
	}
	p := compare(listings, holdings)
	if p.Problems = append(problems, p.Problems...); p.Problems != nil {
		return Difference{Problems: p.Problems}, nil
	} else if p.Version = fmt.Sprintf("%.8x", sha256.Sum256(fmt.Appendf(nil, "%q %v", p.Changes, holdings))); version != p.Version || p.Changes == nil {
		return p.Difference, nil
	}
	err = d.DB.Write(func(tx *store.Tx) (err error) {
		for i := 0; i < len(p.steps) && err == nil; i++ {
			err = p.steps[i](tx)
		}
		return err
	})
	if p.Applied = err == nil; p.Applied {
		err = d.Record(guard.Action{Kind: "person", By: people.OwnerID, Detail: fmt.Sprintf("%d changes came from the directory", len(p.Changes))})
	}
	return p.Difference, err
}

// Routes adds the directory to the API.
func (d *Directory) Routes(api huma.API) {
	server.Route(api, http.MethodPost, "/api/directory", "sync-directory", "Compare people with the directory; given the version that this returned, make the changes",
		func(ctx context.Context, in *struct {
			Version string `query:"version"`
		}) (Difference, error) {
			return d.sync(ctx, in.Version)
		})
}
