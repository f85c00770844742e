package facts

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"chela/internal/conversation"
	"chela/internal/document"
	"chela/internal/llm"
	"chela/internal/memory"
	"chela/internal/store"
	"chela/internal/textfile"
	"chela/internal/tool"
)

const photo = "photo"

func photoFile(p llm.Picture) document.Attachment {
	return document.Attachment{Name: photo + "." + path.Base(p.Type), Data: p.Data, Read: func(context.Context, []byte) (string, error) { return "", nil }}
}

// addSent takes in what came with a message: the text of its files, of the pages that it links to if its turn read them,
// and what was said of its photos.
func (c *crop) addSent(e conversation.Event, turn []conversation.Event) {
	m, end, n := e.Message, turn[len(turn)-1].End, 0
	add := func(title, where, text, untrusted string) {
		n++
		entry := memory.Entry{ID: fmt.Sprint("s", n, "x"), Title: title, Speaker: m.From.Name, Author: m.From.ID, Untrusted: untrusted}
		c.add(e, with(entry, func(x *extra) { x.Sent = where }), cmp.Or(strings.TrimSpace(text), title))
	}
	for where, text := range document.Attached(m.Context) {
		add("file "+where, where, text, "an attachment")
	}
	links, seen := map[string]string{}, m.Text+"\n"+end.Text
	for _, step := range turn {
		switch call, r := step.Call, step.Result; {
		case call != nil && call.Name == "web_fetch" && call.Effect.URL != "" && strings.Contains(m.Text, call.Effect.URL):
			links[call.ID] = call.Effect.URL
		case r != nil && links[r.ID] != "" && !r.Failed:
			add("link "+links[r.ID], links[r.ID], cmp.Or(r.Whole, r.Text), cmp.Or(r.Untrusted, "a page"))
		case step.Reply != nil:
			for _, reading := range step.Reply.Readings {
				seen += "\n" + reading.Text
			}
		}
	}
	for _, p := range m.Pictures {
		add(photo, photoFile(p).Path(), seen, end.Exposed)
	}
}

// showPhoto adds an entry's photo to a result, and puts it among the attachments, from where it can be sent.
func (k *Keeper) showPhoto(ctx context.Context, by conversation.Caller, id string, result *tool.Result) error {
	found, err := k.Store.Get(ctx, scopeOf(by), strings.Trim(id, "[] "))
	if len(found) == 0 || found[0].Title != photo || found[0].Owner != by.Owner {
		return err
	}
	x := extraOf(found[0])
	events, err := k.Runner.Events(ctx, found[0].Thread, x.Seq-1, 1)
	if len(events) == 0 || events[0].Message == nil {
		return err
	}
	for _, p := range events[0].Message.Pictures {
		if file := photoFile(p); file.Path() == x.Sent {
			result.Pictures, result.Text = []llm.Picture{p}, result.Text+"\nThe photo is at "+x.Sent
			_, err = document.Attach(ctx, k.Runner.Agents.Workspace(by.Agent, by.Owner), false, []document.Attachment{file})
		}
	}
	return err
}

// unsend removes the copies of what was sent, in the workspace and the wiki. It returns the entries of it, the answers
// that were made of its words, and marks for the turns in which a tool showed it again.
func (k *Keeper) unsend(ctx context.Context, by conversation.Caller, where string) (doomed []memory.Entry, err error) {
	ids, err := store.All(ctx, k.db, store.Value[string], `SELECT id FROM memories WHERE owner = $1 AND title IN ($2, $3, $4)`, by.Owner, "file "+where, "link "+where, photo)
	pieces, unread := k.Store.Get(ctx, scopeOf(by), ids...)
	if err = cmp.Or(err, unread); err != nil {
		return nil, err
	}
	var terms []string
	marks, firsts := []string{where}, []memory.Entry{}
	for _, e := range slices.DeleteFunc(pieces, func(e memory.Entry) bool { return extraOf(e).Sent != where }) {
		if doomed, terms = append(doomed, e), append(terms, memory.Terms(e.Text)...); !strings.Contains(e.ID, ".") {
			marks, firsts = append(marks, "["+e.ID), append(firsts, e)
		}
	}
	for _, first := range firsts {
		thread, err := k.Store.List(ctx, scopeOf(by), memory.Filter{Kinds: []memory.Kind{memory.Turn}, Thread: first.Thread})
		thread = slices.DeleteFunc(thread, func(e memory.Entry) bool { return e.Speaker != "you" || extraOf(e).Seq < extraOf(first).Seq })
		doomed = append(doomed, slices.DeleteFunc(thread[:min(len(thread), 20)], func(e memory.Entry) bool { return len(memory.Terms(e.Text)) < 2 || share(e.Text, terms) < 0.6 })...)
		if err != nil {
			return nil, err
		}
	}
	if len(firsts) > 0 { // one pass over the journal, however often it was sent
		since := slices.MinFunc(firsts, func(a, b memory.Entry) int { return a.Time.Compare(b.Time) }).Time
		values, likes := []any{by.Owner, by.Agent, since.UnixMilli()}, []string{}
		for _, mark := range marks[:min(len(marks), 200)] {
			values = append(values, likeOf(mark, mark == where))
			likes = append(likes, fmt.Sprintf(`data LIKE $%d ESCAPE '!'`, len(values)))
		}
		shown, err := store.All(ctx, k.db, func(row store.Row) (memory.Entry, error) {
			var thread string
			var seq int64
			err := row.Scan(&thread, &seq)
			return goneMark(by, thread, seq), err
		}, `SELECT conversation, seq FROM events WHERE conversation IN (SELECT id FROM conversations WHERE owner = $1 AND agent = $2 AND updated_at >= $3)
			AND at >= $3 AND (kind = 'call' OR kind = 'result' AND data LIKE '%"name":"memory"%') AND (`+strings.Join(likes, " OR ")+`)`, values...)
		if doomed = append(doomed, shown...); err != nil {
			return nil, err
		}
	}
	if k.Unshelve != nil {
		if _, err := k.Unshelve(ctx, by, where); err != nil {
			return nil, err
		}
	}
	if strings.HasPrefix(where, document.Attachments+"/") {
		root, err := os.OpenRoot(k.Runner.Agents.Workspace(by.Agent, by.Owner))
		if err == nil {
			defer root.Close()
			// Only the very file that was sent goes. One that was changed since, or put there by hand, is someone's work.
			if data, _ := textfile.Read(root, where, 1<<28); (document.Attachment{Name: path.Base(where), Data: data}).Path() == where {
				err = root.Remove(where)
			}
		}
		if err != nil && !errors.Is(err, os.ErrNotExist) {
			return nil, err
		}
	}
	return doomed, nil
}

// likeOf matches the JSON that holds a text or, with whole, a string that ends in it.
func likeOf(text string, whole bool) string {
	return "%" + strings.NewReplacer("!", "!!", "%", "!%", "_", "!_").Replace(text) + map[bool]string{true: `"`}[whole] + "%"
}
