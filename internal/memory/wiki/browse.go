package wiki

import (
	"cmp"
	"context"
	"io/fs"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/conversation"
	"chela/internal/memory"
)

// keptVersions is how many earlier texts a page keeps.
const keptVersions = 20

// Atlas is all that a scope's wikis hold, without the texts.
type Atlas struct {
	Pages   []Article  `json:"pages"`
	Links   []PageLink `json:"links"`
	Sources []Ingested `json:"sources"`
}

// Article is a page. Only one that is read by itself has its text and versions.
type Article struct {
	Item
	Authors   string    `json:"authors,omitempty"`
	Untrusted string    `json:"untrusted,omitempty" doc:"The untrusted content that it has words from"`
	Updated   time.Time `json:"updated"`
	Text      string    `json:"text,omitempty"`
	Versions  []int64   `json:"versions,omitempty" doc:"When its earlier texts were written, in Unix microseconds, the latest first"`
}

// PageLink joins two pages by their IDs.
type PageLink struct {
	From     string `json:"from"`
	To       string `json:"to,omitempty" doc:"Absent if no page has that name"`
	Name     string `json:"name"`
	Relation string `json:"relation,omitempty"`
}

// Ingested is an ingested document.
type Ingested struct {
	Item
	Read     time.Time `json:"read"`
	Passages int       `json:"passages"`
	Pending  int       `json:"pending"`
}

// Rewrite is a page's whole new text.
type Rewrite struct {
	Text   string `json:"text"`
	Base   string `json:"base,omitempty" doc:"The text that was edited, or none for a new page. Lines added at its end since are kept; any other change gives 409"`
	ID     string `json:"id,omitempty" doc:"The page that was edited, since two folders can hold the same title"`
	Shared bool   `json:"shared,omitempty"`
}

func (p *page) described() Article {
	return Article{Item: Item{p.ID, "page", p.Title, p.Owner == memory.Shared, p.Bucket, p.Confidence, ""}, Authors: p.Author, Untrusted: p.Untrusted, Updated: p.Time}
}

func (c call) atlas(ctx context.Context) (a Atlas, err error) {
	err = c.look(ctx, func(v view) error {
		for _, p := range v.pages {
			a.Pages = append(a.Pages, p.described())
		}
		for _, e := range v.edges {
			a.Links = append(a.Links, PageLink{e.from.ID, cmp.Or(e.to, &page{}).ID, e.name, e.relation})
		}
		for _, d := range v.desks {
			for _, s := range d.sources() {
				a.Sources = append(a.Sources, Ingested{Item{ID: s.ID, Kind: "source", Title: s.Name, Shared: d.Audience == memory.Shared}, s.Read, s.Passages, len(s.Pending)})
			}
		}
		return nil
	})
	return a, err
}

// history is the folder of a page's earlier texts. Its dot keeps them from being pages.
func history(id string) string { return path.Join(".history", id) }

// outdate keeps the text that a page had since then, if it now has another.
func (d *desk) outdate(p *page, text string, since time.Time) error {
	redactor, err := d.Runner.Guard.Redactor(d.Audience)
	if err != nil || text == "" || p.ID == "" {
		return err
	} else if text = redactor.Redact(text); text == p.Text {
		return nil
	}
	folder := history(p.ID)
	err = cmp.Or(d.root.MkdirAll(folder, 0o700), d.root.WriteFile(path.Join(folder, strconv.FormatInt(since.UnixMicro(), 10)), []byte(text), 0o600))
	if kept, _ := fs.ReadDir(d.root.FS(), folder); err == nil && len(kept) > keptVersions {
		err = d.root.Remove(path.Join(folder, kept[0].Name()))
	}
	return err
}

// open reads a page as it is or, given a version, as it was.
func (c call) open(ctx context.Context, version int64) (out Article, err error) {
	err = c.look(ctx, func(v view) error {
		for _, d := range v.desks {
			p := d.find(c.Name)
			if p == nil {
				continue
			}
			out = p.described()
			kept, _ := fs.ReadDir(d.root.FS(), history(p.ID)) // there may be none
			for i := range kept {
				if at, err := strconv.ParseInt(kept[len(kept)-1-i].Name(), 10, 64); err == nil {
					out.Versions = append(out.Versions, at)
				}
			}
			if out.Text = p.Text; version == 0 {
				return nil
			} else if text, err := d.root.ReadFile(path.Join(history(p.ID), strconv.FormatInt(version, 10))); err == nil {
				out.Text = c.Runner.Guard.LastRedactor().Redact(string(text))
				return nil
			}
		}
		return c.missing()
	})
	return out, err
}

func (c call) rewrite(ctx context.Context, in Rewrite) (out Article, err error) {
	redactor, err := c.Runner.Guard.Redactor(c.by.Owner)
	if c.Shared = in.Shared; err != nil {
		return out, err
	} else if key(c.Name) == "" {
		return out, conversation.Refuse("a title needs a letter or a digit")
	}
	err = c.own().with(ctx, true, func(d *desk) error {
		p := cmp.Or(d.find(in.ID), d.find(c.Name))
		if p == nil {
			p = d.page(c.Name)
		}
		err := d.edit(p, func() error {
			added, grew := strings.CutPrefix(p.Text+"\n", in.Base+"\n")
			switch {
			case redactor.Redact(p.Text) != p.Text:
				return conversation.Refuse("%s holds a secret, which is not shown and would be lost; edit its file", p.Title)
			case !grew && in.Base == "":
				return huma.Error409Conflict("there is a page " + p.Title + " already")
			case !grew && p.Text != "":
				return huma.Error409Conflict(p.Title + " has changed since it was read")
			case !grew:
				added = ""
			}
			p.Text = strings.TrimSpace(redactor.Redact(strings.TrimSpace(in.Text)) + "\n" + added)
			p.Edited, p.Confidence = true, max(p.Confidence, personTrust)
			p.sign(c.author(), "")
			return nil
		})
		out = p.described()
		return err
	})
	return out, err
}
