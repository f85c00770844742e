package wiki

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"chela/internal/conversation"
	"chela/internal/memory"
	"chela/internal/people"
	"chela/internal/store"
	"chela/internal/textfile"
)

// Actions are what can be asked of a wiki, the same at every door. Those from ingest on change it.
var Actions = []string{"search", "ask", "read", "list", "lint", "stats", "graph", "ingest", "compile", "write", "layer", "right", "wrong", "delete"}

// Request is what an action works on.
type Request struct {
	Name   string `json:"name,omitempty" jsonschema:"a page's title, an ID, or the URL, file or folder to ingest"`
	Text   string `json:"text,omitempty" jsonschema:"a query, or Markdown to add to the page; link with [[Title]] or 'works at:: [[Title]]'"`
	Old    string `json:"old,omitempty" jsonschema:"wrong words that text replaces"`
	Layer  string `json:"layer,omitempty" jsonschema:"identity, core, context or deep"`
	Shared bool   `json:"shared,omitempty" jsonschema:"change the wiki that all users see"`
}

// Pace is how much is compiled in one call.
type Pace struct {
	Batches int `query:"batches" doc:"The most requests to the model: eight if absent, and none if negative"`
	Skip    int `query:"skip" minimum:"0" doc:"How many pending passages to pass over, such as those that have just failed"`
}

// Findings are an action's outcome.
type Findings struct {
	Text   string `json:"text,omitempty"`
	Items  []Item `json:"items,omitempty"`
	Left   int    `json:"left,omitempty" doc:"Passages that compiling has not reached"`
	Failed int    `json:"failed,omitempty" doc:"Documents that were left out, or passages that the model made nothing of"`

	untrusted string
}

// Item is a page, a source, or a passage of one. The action read takes its ID.
type Item struct {
	ID     string  `json:"id"`
	Kind   string  `json:"kind" enum:"page,source"`
	Title  string  `json:"title"`
	Shared bool    `json:"shared,omitempty"`
	Layer  string  `json:"layer,omitempty"`
	Trust  float64 `json:"trust,omitempty"`
	Note   string  `json:"note,omitempty"`
}

func (r *Findings) add(e memory.Entry, note string) {
	r.Items = append(r.Items, Item{e.ID, string(e.Kind), e.Title, e.Owner == memory.Shared, e.Bucket, e.Confidence, note})
	r.untrusted = cmp.Or(r.untrusted, e.Untrusted)
}

// call is one request, by a person or, with model set, by an agent that works for them.
type call struct {
	*Wiki
	Request
	Pace
	by    conversation.Caller
	model bool
	// sent is the document to ingest, if it came with the request.
	sent []byte
}

func (c call) scope() memory.Scope { return memory.Scope{Agent: c.by.Agent, Audience: c.by.Owner} }
func (c call) own() space          { return c.space(c.scope(), c.Shared) }
func (c call) author() string {
	return map[bool]string{true: c.by.Agent, false: c.by.From.Name}[c.model]
}
func (c call) exposed() string { return map[bool]string{true: c.by.Exposed}[c.model] }

func writes(action string) bool {
	return slices.Index(Actions, action) >= slices.Index(Actions, "ingest")
}

// governs reports whether the caller may decide what is always in this audience's prompt.
func (c call) governs() bool {
	return !c.model && (c.by.From.Role.AtLeast(people.Admin) || c.by.Owner == c.by.From.ID)
}

func (c call) check(action string) error {
	switch asks := action == "search" || action == "ask"; {
	case !slices.Contains(Actions, action):
		return conversation.Refuse("the action must be one of: %s", strings.Join(Actions, ", "))
	case asks && (c.Text == "" || len(c.Text) > 4000):
		return conversation.Refuse("%s needs a text of at most 4,000 bytes", action)
	case c.Name == "" && (action == "read" || writes(action) && action != "compile"):
		return conversation.Refuse("%s needs a name", action)
	case (c.Layer != "" || action == "layer") && !slices.Contains(layers, c.Layer):
		return conversation.Refuse("the layer must be identity, core, context or deep")
	case !writes(action):
	case !c.by.From.Role.AtLeast(people.Member):
		return conversation.Refuse("guests can read the wiki, but not change it")
	case c.Shared && !c.by.From.Role.AtLeast(people.Admin):
		return conversation.Refuse("only the owner and admins can change the shared wiki")
	case c.Shared && c.model && !slices.Contains(c.Config().SharedWriters, c.by.Agent):
		return conversation.Refuse("this agent may not change the shared wiki; the owner can add it to shared_writers under [wiki]")
	}
	return nil
}

func (c call) do(ctx context.Context, action string) (r Findings, err error) {
	c.Name, c.Text, c.Layer = strings.Trim(c.Name, "[] "), strings.TrimSpace(c.Text), strings.ToLower(c.Layer)
	if err := c.check(action); err != nil {
		return r, err
	}
	switch action {
	case "search":
		hits, via, failed := c.search(ctx)
		for _, h := range hits {
			r.add(h.Entry, via[h.ID]+textfile.OneLine(excerpt(h.Text, c.Text, 120)))
		}
		err = failed
	case "ask":
		err = c.ask(ctx, &r)
	case "ingest", "compile":
		if action == "ingest" {
			err = c.ingest(ctx, &r)
		}
		if err == nil && c.Batches >= 0 {
			r.Failed = 0
			if err = c.compile(ctx, &r); err != nil || r.Left+r.Failed > 0 {
				r.Text = fmt.Sprintf("Not compiled yet: %s. They can be searched, and the action compile takes them up.", count(r.Left+r.Failed, "passage"))
			}
			if err != nil && action == "ingest" && ctx.Err() == nil {
				r.Text, err = r.Text+" Compiling stopped: "+err.Error(), nil
			}
		}
	case "read", "list", "lint", "stats", "graph":
		err = c.look(ctx, func(v view) error { return c.show(ctx, action, v, &r) })
	default:
		err = c.own().with(ctx, true, func(d *desk) error { return c.change(ctx, action, d, &r) })
	}
	return r, err
}

func (c call) missing() error {
	return fmt.Errorf("the wiki has no %.80q: %w", c.Name, store.ErrNotFound)
}

func (c call) show(ctx context.Context, action string, v view, r *Findings) error {
	p := cmp.Or(v.desks[map[bool]int{true: 1}[c.Shared]].find(c.Name), v.desks[1].find(c.Name))
	switch {
	case action == "lint":
		err := c.lint(ctx, v, r)
		r.Text = count(len(r.Items), "problem") + "."
		return err
	case action == "graph" && (p != nil || c.Name == ""):
		v.mermaid(p, r)
	case action == "read" && p != nil:
		r.Text = "# " + p.Title + "\n\n" + p.Text
		r.add(p.Entry, "by "+cmp.Or(p.Author, "a person")+map[bool]string{true: "; from untrusted content: " + p.Untrusted}[p.Untrusted != ""])
	case action == "read" || action == "graph": // a passage, or a source's table of them
		found, err := c.Store.Get(ctx, c.scope(), c.Name)
		if len(found) > 0 && found[0].Kind == memory.Source {
			r.Text = found[0].Text
		} else if found, err = c.Store.List(ctx, c.scope(), memory.Filter{Kinds: []memory.Kind{memory.Source}, Thread: c.Name}); len(found) == 0 {
			return cmp.Or(err, c.missing())
		}
		for _, e := range found {
			r.add(e, "")
		}
		return err
	default:
		byLayer, sources, passages, pending := map[string]int{}, 0, 0, 0
		for _, d := range v.desks {
			for _, p := range d.pages {
				byLayer[p.Bucket]++
				r.add(p.Entry, "")
			}
			for _, s := range d.sources() {
				sources, passages, pending = sources+1, passages+s.Passages, pending+len(s.Pending)
				r.Items = append(r.Items, Item{ID: s.ID, Kind: "source", Title: s.Name, Shared: d.Audience == memory.Shared, Note: count(s.Passages, "passage") + ", from " + s.Author})
			}
		}
		if action == "stats" {
			*r = Findings{Text: fmt.Sprintf("%s (%d identity, %d core, %d context, %d deep) with %s.\n%s with %s, %d not compiled.", count(len(v.pages), "page"), byLayer["identity"],
				byLayer["core"], byLayer["context"], byLayer["deep"], count(len(v.edges), "link"), count(sources, "source"), count(passages, "passage"), pending)}
		}
	}
	return nil
}

func (c call) change(ctx context.Context, action string, d *desk, r *Findings) error {
	p := d.find(c.Name)
	switch {
	case p != nil:
	case action == "delete":
		return c.drop(ctx, d, r)
	case action != "write" || key(c.Name) == "":
		return c.missing()
	default:
		p = d.page(c.Name)
	}
	redactor, err := c.Runner.Guard.Redactor(c.by.Owner)
	switch c.Text = redactor.Redact(c.Text); {
	case err != nil:
		return err
	case stands(p.Bucket) && !c.governs():
		return conversation.Refuse("%s is always in the prompt, so only the user (in a room, an admin) can change it", p.Title)
	case c.model && p.Edited && (action == "delete" || c.Old != ""):
		return conversation.Refuse("a person wrote in %s, so you can only add to it", p.Title)
	case action == "write" && c.Text+c.Old == "":
		return conversation.Refuse("write needs a text")
	case action == "delete":
		r.Text = "Deleted the page " + p.Title + "."
		if err := cmp.Or(d.root.RemoveAll(history(p.ID)), d.root.Remove(p.File)); err != nil {
			return err
		}
		return d.index([]string{p.ID})
	case action == "right" || action == "wrong":
		p.move(map[string]float64{"right": map[bool]float64{false: 0.15, true: 0.02}[c.model], "wrong": -0.2}[action])
		r.add(p.Entry, "")
		return d.index(nil, p.Entry)
	}
	err = d.edit(p, func() error {
		if action == "write" {
			if c.Old == "" {
				p.Text = strings.TrimSpace(p.Text + "\n\n" + c.Text)
			} else if n := strings.Count(p.Text, c.Old); n != 1 {
				return conversation.Refuse("old must occur once in the page, and occurs %d times", n)
			} else {
				p.Text = strings.Replace(p.Text, c.Old, c.Text, 1)
				p.move(-0.1)
			}
			if p.sign(c.author(), c.exposed()); !c.model {
				p.Edited, p.Confidence = true, max(p.Confidence, personTrust)
			}
		}
		if stands(c.Layer) && !c.governs() {
			r.Text = fmt.Sprintf("To have it always in the prompt, read it and send: /wiki layer %s%s %s", map[bool]string{true: "shared "}[c.Shared], c.Layer, p.Title)
		} else if c.Layer != "" {
			if p.set("layer", c.Layer); stands(c.Layer) { // a person's approval
				p.set("untrusted", "")
			}
		}
		return nil
	})
	r.add(p.Entry, "saved")
	return err
}

// drop deletes a source, with its copies. Pages keep what they say, and lint points to it.
func (c call) drop(ctx context.Context, d *desk, r *Findings) error {
	named := slices.DeleteFunc(d.sources(), func(s source) bool { return s.ID != c.Name && s.Name != c.Name })
	if len(named) > 1 {
		return conversation.Refuse("%d sources have that name; give an ID", len(named))
	}
	s := append(named, source{ID: c.Name, Name: c.Name})[0]
	passages, err := d.list(ctx, memory.Source, s.ID)
	if err != nil || len(passages)+len(named) == 0 {
		return cmp.Or(err, c.missing())
	}
	var ids []string
	for _, e := range passages {
		ids = append(ids, e.ID)
	}
	r.Text = "Deleted the source " + s.Name + "."
	if err := d.put(ids); err != nil || len(named) == 0 {
		return err
	}
	return d.root.RemoveAll(s.path(""))
}
