package privacy

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"
	"time"

	"chela/internal/archive"
	"chela/internal/conversation"
	"chela/internal/journal"
	"chela/internal/llm"
)

const readMe = `This is what Chela holds of you, as of %s.

conversations/  Your conversations, as Markdown, with their pictures
groups/         Your messages in groups, and the answers to them
files/          With each agent: your workspace, wiki and skills
records/        Your accounts, memories, jobs, tasks, permissions and usage, as JSON.
                Secrets and saved logins are named, without their values.
%s`

// export writes an archive of all that is a person's, and nothing that they could not see in Chela.
func (k *Keeper) export(ctx context.Context, to io.Writer, id string) error {
	w := archive.NewWriter(to)
	own, err := journal.Owned(ctx, k.Runner.DB, id)
	others, unfound := journal.Naming(ctx, k.Runner.DB, id, time.Time{})
	err = errors.Join(err, unfound)
	for _, c := range append(own, others...) {
		if err == nil && c.Owner != conversation.System {
			err = k.transcribe(ctx, w, c, id)
		}
	}
	for _, h := range holdings() {
		if err == nil && h.shows != "" {
			err = k.list(ctx, w, h, id)
		}
	}
	for _, p := range k.places(id) {
		for name, dir := range map[string]string{"workspace": p.workspace, "wiki": p.wiki, "skills": p.skills} {
			if err == nil {
				err = w.Tree(path.Join("files", p.agent, name), dir, nil)
			}
		}
	}
	if err != nil {
		return err
	}
	missing := ""
	if len(w.LeftOut) > 0 {
		missing = "\nThese could not be read:\n" + strings.Join(w.LeftOut, "\n") + "\n"
	}
	file, err := w.Create("README.txt")
	if err == nil {
		_, err = fmt.Fprintf(file, readMe, time.Now().Format(time.RFC3339), missing)
	}
	return errors.Join(err, w.Close())
}

// transcribe writes a conversation as its reader saw it, and then its pictures. Of another's, it takes only the person's turns.
func (k *Keeper) transcribe(ctx context.Context, w *archive.Writer, c journal.Conversation, person string) error {
	folder, name, title := "conversations", c.Updated.Format("2006-01-02-")+c.ID[:10], cmp.Or(c.Title, c.Name)
	if c.Owner != person {
		folder, title = "groups", c.Name // its title is someone's words
	}
	var text io.Writer
	illustrated := false
	pictures := func(e conversation.Event) (all []llm.Picture, names []string) {
		if e.Message != nil {
			all = e.Message.Pictures
		}
		for i, p := range all {
			names = append(names, fmt.Sprintf("%s-%d-%d.%s", name, e.Seq, i+1, path.Base(p.Type)))
		}
		return all, names
	}
	err := k.each(ctx, c, person, func(e conversation.Event, theirs bool) (err error) {
		who, said := wordsOf(e, c.Agent)
		if who == "" || !theirs && c.Owner != person {
			return nil
		}
		if text == nil {
			if text, err = w.Create(path.Join(folder, name+".md")); err != nil {
				return err
			}
			fmt.Fprintf(text, "# %s\n", title) // an error shows again below
		}
		_, names := pictures(e)
		for _, name := range names {
			said, illustrated = said+"\n\n![]("+name+")", true
		}
		_, err = fmt.Fprintf(text, "\n**%s**, %s\n\n%s\n", who, e.Time.Format("2006-01-02 15:04 MST"), said)
		return err
	})
	if err != nil || !illustrated {
		return err
	}
	return k.each(ctx, c, person, func(e conversation.Event, theirs bool) (err error) {
		all, names := pictures(e)
		for i := 0; i < len(all) && err == nil && (theirs || c.Owner == person); i++ {
			var file io.Writer
			if file, err = w.Create(path.Join(folder, names[i])); err == nil {
				_, err = file.Write(all[i].Data)
			}
		}
		return err
	})
}

// wordsOf returns who speaks in an event, if anyone, and what they say.
func wordsOf(e conversation.Event, agent string) (who, said string) {
	indent := func(text string) string { return "    " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n    ") }
	switch {
	case e.Message != nil:
		return cmp.Or(e.Message.From.Name, "You"), e.Message.Text
	case e.History != nil:
		for _, m := range e.History.Messages {
			said += fmt.Sprintf("%s: %s\n", m.Role, m.Text())
		}
		return "Earlier messages", indent(said)
	case e.Reply != nil && len(e.Reply.Message.Calls()) > 0:
		said = e.Reply.Message.Text()
		for _, call := range e.Reply.Message.Calls() {
			said += "\n\n" + indent(call.Name+" "+call.Args)
		}
		return agent, strings.TrimLeft(said, "\n")
	case e.Result != nil:
		return "Result of " + e.Result.Name, indent(e.Result.Text)
	case e.End != nil:
		return agent, e.End.Text
	case e.Notice != nil:
		return agent, e.Notice.Text
	}
	return "", ""
}

// list writes a holding's rows as a JSON array, with times and nested JSON spelt out.
func (k *Keeper) list(ctx context.Context, w *archive.Writer, h holding, person string) error {
	file, err := w.Create("records/" + h.table + ".json")
	if err != nil {
		return err
	}
	text, between := bufio.NewWriter(file), "\n"
	encoder := json.NewEncoder(text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	fmt.Fprint(text, "[")
	err = k.Runner.DB.Rows(ctx, func(columns []string, values []any) error {
		record := map[string]any{}
		for i, column := range columns {
			record[column] = values[i]
			if at, number := values[i].(int64); number && (column == "at" || column == "due" || strings.HasSuffix(column, "_at")) {
				if record[column] = time.UnixMilli(at).UTC().Format(time.RFC3339); at <= 0 {
					record[column] = nil
				}
			} else if nested, _ := values[i].(string); (column == "data" || column == "target") && json.Valid([]byte(nested)) {
				record[column] = json.RawMessage(nested)
			}
		}
		fmt.Fprint(text, between)
		between = ","
		return encoder.Encode(record)
	}, `SELECT `+h.shows+` FROM `+h.table+` WHERE `+h.where, person)
	fmt.Fprintln(text, "]")
	return errors.Join(err, text.Flush())
}
