package wiki

import (
	"cmp"
	"context"
	"path/filepath"
	"slices"
	"strings"

	"chela/internal/conversation"
	"chela/internal/memory"
)

// Forget deletes from the caller's own wiki the sources with this ID, address or path in the workspace, and returns the origin of the last.
// Unlike delete, it takes the lines that cite them too, with those pages' earlier texts.
func (w *Wiki) Forget(ctx context.Context, by conversation.Caller, name string) (origin string, err error) {
	c := call{Wiki: w, by: by}
	err = c.own().with(ctx, false, func(d *desk) error {
		for _, s := range d.sources() {
			if from := filepath.ToSlash(s.Origin); s.ID == name || from == name || !isURL(from) && strings.HasSuffix(from, "/"+name) {
				c.Name, origin = s.ID, from
				if err := cmp.Or(c.check("delete"), d.uncite(ctx, s)); err != nil {
					return err
				} else if err := c.drop(ctx, d, &Findings{}); err != nil {
					return err
				}
			}
		}
		return nil
	})
	return origin, err
}

func (d *desk) uncite(ctx context.Context, s source) error {
	passages, err := d.list(ctx, memory.Source, s.ID)
	cites := func(text string) bool {
		return slices.ContainsFunc(passages, func(e memory.Entry) bool { return strings.Contains(text, e.ID) })
	}
	for _, p := range d.pages {
		if err != nil || !cites(p.Text) {
			continue
		}
		err = d.edit(p, func() error {
			p.Text = strings.TrimSpace(strings.Join(slices.DeleteFunc(strings.Split(p.Text, "\n"), cites), "\n"))
			return nil
		})
		if err = cmp.Or(err, d.root.RemoveAll(history(p.ID))); err == nil && p.Text == "" {
			err = cmp.Or(d.root.Remove(p.File), d.index([]string{p.ID}))
		}
	}
	return err
}
