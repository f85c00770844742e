// Package mail is the tool by which an agent searches, reads, drafts and sends the owner's mail.
package mail

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/emersion/go-imap/v2"

	"chela/internal/document"
	"chela/internal/llm"
	"chela/internal/mailbox"
	"chela/internal/picture"
	"chela/internal/textfile"
	"chela/internal/tool"
	"chela/internal/tools/files"
)

const pageSize, maxAttached, source = 20, 18_000_000, "mail"

type args struct {
	Action string `json:"action" jsonschema:"search, read, move, draft or send"`

	Query  string `json:"query,omitempty" jsonschema:"search: words that must all occur"`
	From   string `json:"from,omitempty" jsonschema:"search: part of the sender"`
	Since  string `json:"since,omitempty" jsonschema:"search: YYYY-MM-DD"`
	Before string `json:"before,omitempty" jsonschema:"search: YYYY-MM-DD"`
	Unread bool   `json:"unread,omitempty"`
	Folder string `json:"folder,omitempty" jsonschema:"search: INBOX unless given, such as Sent or Archive; move: where to"`
	Skip   int    `json:"skip,omitempty" jsonschema:"search: for the next page"`

	ID         string `json:"id,omitempty" jsonschema:"from search: the mail to read or to answer; move takes several, with spaces between"`
	Attachment int    `json:"attachment,omitempty" jsonschema:"read: the number of one"`

	To      []string `json:"to,omitempty" jsonschema:"needed in an answer too"`
	Cc      []string `json:"cc,omitempty"`
	Subject string   `json:"subject,omitempty" jsonschema:"give it in an answer too, and with move say which mails, as the user knows no ids"`
	Text    string   `json:"text,omitempty" jsonschema:"plain, not Markdown"`
	Files   []string `json:"files,omitempty" jsonschema:"paths in the workspace to attach"`
}

func (in args) effect() tool.Effect {
	e := tool.Effect{Kind: tool.Read, Service: &tool.Service{Name: "mail", Action: in.Action, Closed: in.Action != "send", Speaks: in.Action == "send"},
		Summary: strings.TrimSpace(fmt.Sprintf("%s %.200s", in.Action, cmp.Or(strings.Join(in.To, ", "), in.Query, in.From, in.ID)))}
	if in.Action == "draft" || in.Action == "send" || in.Action == "move" {
		e.Kind, e.Paths = tool.Write, in.Files
	}
	return e
}

// Tool returns the tool, for the account as it is at each call.
func Tool(account func() mailbox.Account) tool.Tool {
	t := tool.New("mail", "Search, read, move, draft and send the user's mail. Reading marks nothing as read. "+
		"send first shows the user the whole mail, to approve, refuse or correct, so use it for each answer that they want to see. draft only files one in Drafts.", args.effect,
		func(ctx context.Context, env tool.Env, in args) (tool.Result, error) {
			run := map[string]func(call, context.Context) (tool.Result, error){"search": call.search, "read": call.read, "move": call.move, "draft": call.write, "send": call.write}[in.Action]
			if run == nil {
				return tool.Result{}, errors.New("action must be search, read, move, draft or send")
			}
			ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
			defer cancel()
			a, stall := account(), time.AfterFunc(time.Minute, cancel)
			s, err := a.Open(ctx, nil)
			if stall.Stop(); err != nil {
				return tool.Result{}, err
			}
			return run(call{in, a, s, env}, ctx)
		}).As(tool.OnDemand)
	prepare := t.Prepare
	t.Prepare = func(text string) (tool.Action, error) { // an approval shows the arguments alone
		var in struct{ Action, ID, Subject string }
		if json.Unmarshal([]byte(text), &in) == nil && in.Action == "send" && in.ID != "" && strings.TrimSpace(in.Subject) == "" {
			return tool.Action{}, errors.New(`give the subject too, such as "Re: " and that of the mail, so that the user sees what this answers`)
		}
		return prepare(text)
	}
	return t
}

type call struct {
	args
	account mailbox.Account
	session mailbox.Session
	env     tool.Env
}

func (c call) search(context.Context) (tool.Result, error) {
	criteria := imap.SearchCriteria{Text: strings.Fields(c.Query)}
	for text, day := range map[*string]*time.Time{&c.Since: &criteria.Since, &c.Before: &criteria.Before} {
		var err error
		if *day, err = time.Parse(time.DateOnly, *text); err != nil && *text != "" {
			return tool.Result{}, fmt.Errorf("%.40q is not a date such as 2026-03-31", *text)
		}
	}
	if c.From != "" {
		criteria.Header = []imap.SearchCriteriaHeaderField{{Key: "From", Value: c.From}}
	}
	if c.Unread {
		criteria.NotFlag = []imap.Flag{imap.FlagSeen}
	}
	name, others, err := c.session.Folder(cmp.Or(c.Folder, "INBOX"))
	if err != nil || name == "" {
		return tool.Result{}, cmp.Or(err, fmt.Errorf("there is no such folder; there are %s", strings.Join(others, ", ")))
	}
	folder, err := c.session.Select(name, &imap.SelectOptions{ReadOnly: true}).Wait()
	if err != nil {
		return tool.Result{}, err
	}
	found, err := c.session.UIDSearch(&criteria, nil).Wait()
	if err != nil {
		return tool.Result{}, err
	}
	uids := slices.Sorted(slices.Values(found.AllUIDs()))
	end := max(len(uids)-max(c.Skip, 0), 0)
	entries, err := c.session.Entries(uids[max(end-pageSize, 0):end]...)
	lines := []string{fmt.Sprintf("%d found in %s, the latest first.", len(uids), name)}
	for _, e := range slices.Backward(entries) {
		marks := map[bool]string{false: " unread"}[e.Seen] + map[bool]string{true: " answered"}[e.Answered] + map[bool]string{true: " bulk"}[e.Header.Has("List-Unsubscribe")]
		var raw []byte
		if e.Size < 200<<10 { // its first words spare the model a call for each mail
			raw, _ = c.session.Raw(e) // read says why, if it cannot be had
		}
		lines = append(lines, fmt.Sprintf("id %d/%d/%s | %s%s | from %.100s | to %.100s | %.200s | %.160s", e.UID, folder.UIDValidity, url.PathEscape(name),
			e.Arrived.Local().Format("2006-01-02 15:04"), marks, e.Field("From"), e.Field("To"), e.Field("Subject"), textfile.OneLine(mailbox.Parse(raw).Text)))
	}
	if end > pageSize {
		lines = append(lines, fmt.Sprintf("For more, skip %d.", len(uids)-end+pageSize))
	}
	return tool.Result{Text: strings.Join(lines, "\n"), Untrusted: map[bool]string{true: source}[len(entries) > 0]}, err
}

// entry finds the mail that ID names, and selects its folder. A folder's numbers hold only with its UIDVALIDITY.
func (c call) entry() (mailbox.Entry, error) {
	var uid imap.UID
	var validity uint32
	var name string
	gone := fmt.Errorf("there is no mail with the id %.80q; search gives the ids", c.ID)
	if n, _ := fmt.Sscanf(c.ID, "%d/%d/%s", &uid, &validity, &name); n != 3 || uid == 0 {
		return mailbox.Entry{}, gone
	}
	name, _ = url.PathUnescape(name) // a bad one opens nothing
	folder, err := c.session.Select(name, &imap.SelectOptions{ReadOnly: c.Action != "move" && c.Action != "send"}).Wait()
	if err != nil || folder.UIDValidity != validity {
		return mailbox.Entry{}, errors.Join(gone, err)
	}
	entries, err := c.session.Entries(uid)
	if err != nil || len(entries) == 0 {
		return mailbox.Entry{}, cmp.Or(err, gone)
	}
	return entries[0], nil
}

func (c call) read(ctx context.Context) (tool.Result, error) {
	var raw []byte
	e, err := c.entry()
	if err == nil {
		raw, err = c.session.Raw(e)
	}
	m, result := mailbox.Parse(raw), tool.Result{Untrusted: source}
	switch {
	case err != nil:
		return tool.Result{}, err
	case c.Attachment < 0 || c.Attachment > len(m.Files):
		return tool.Result{}, fmt.Errorf("this mail has %d attachments", len(m.Files))
	case c.Attachment > 0:
		f := m.Files[c.Attachment-1]
		if strings.HasPrefix(f.Type, "image/") {
			image, err := picture.Read(f.Data)
			result.Text, result.Pictures = f.Name, []llm.Picture{image}
			return result, err
		}
		result.Text, err = document.Read(ctx, f.Name, f.Data)
		return result, err
	}
	for _, key := range []string{"From", "Reply-To", "To", "Cc", "Date", "Subject"} {
		if value := m.Field(key); value != "" {
			result.Text += fmt.Sprintf("%s: %.2000s\n", key, value)
		}
	}
	for i, f := range m.Files {
		result.Text += fmt.Sprintf("Attachment %d: %s (%s)\n", i+1, f.Name, humanize.Bytes(uint64(len(f.Data))))
	}
	result.Text += "\n" + m.Text
	return result, nil
}

func (c call) move(context.Context) (tool.Result, error) {
	ids := strings.Fields(strings.ReplaceAll(c.ID, ", ", " "))
	if len(ids) == 0 || c.Folder == "" {
		return tool.Result{}, errors.New("move needs an id and a folder, such as Archive")
	}
	folder, err := c.session.Ensure(c.Folder)
	for i, id := range ids {
		var e mailbox.Entry
		if c.ID = id; err == nil {
			e, err = c.entry()
		}
		if err == nil {
			_, err = c.session.Move(imap.UIDSetNum(e.UID), folder).Wait()
		}
		if err != nil {
			return tool.Result{}, fmt.Errorf("%d were moved, and then: %w", i, err)
		}
	}
	return tool.Result{Text: fmt.Sprintf("%d moved to %s.", len(ids), folder)}, nil
}

// write takes the recipients from the arguments alone, as those are what was approved.
func (c call) write(ctx context.Context) (tool.Result, error) {
	// Every version of one mail starts its Message-ID alike, so that the latest can take the place of our earlier drafts.
	series := fmt.Sprintf("%.8x.", sha256.Sum256([]byte(cmp.Or(c.ID, fmt.Sprint(c.To, c.Subject)))))
	d := mailbox.Draft{ID: series + rand.Text(), To: c.To, Cc: c.Cc, Subject: c.Subject, Text: c.Text}
	if c.Action == "send" && len(c.To) == 0 || strings.TrimSpace(c.Text) == "" && len(c.Files) == 0 {
		return tool.Result{}, errors.New("a mail needs to, and text or files")
	} else if c.ID != "" {
		e, err := c.entry()
		if err != nil {
			return tool.Result{}, err
		}
		d.Thread, d.Subject = e.Thread(), cmp.Or(c.Subject, mailbox.Re(e.Field("Subject")))
	}
	room := maxAttached
	for _, name := range c.Files {
		data, err := files.Load(c.env, name, maxAttached)
		if room -= len(data); err != nil || room < 0 {
			return tool.Result{}, cmp.Or(err, errors.New("the files come to more than 18 MB"))
		}
		kind, _, _ := strings.Cut(mime.TypeByExtension(filepath.Ext(name)), ";")
		d.Files = append(d.Files, mailbox.File{Name: filepath.Base(name), Type: kind, Data: data})
	}
	raw, recipients, err := c.account.Compose(d)
	if err != nil {
		return tool.Result{}, err
	} else if c.Action == "draft" {
		folder, err := c.session.Keep("Drafts", d.ID, raw, imap.FlagDraft, imap.FlagSeen)
		if err != nil {
			return tool.Result{}, err
		}
		return tool.Result{Text: "It is in " + folder + ", and was not sent." + c.supersede(series, d.ID)}, nil
	} else if err := c.account.Send(ctx, recipients, raw); err != nil {
		return tool.Result{}, err
	}
	text := "It was sent to " + strings.Join(recipients, ", ") + "."
	if _, err := c.session.Keep("Sent", d.ID, raw, imap.FlagSeen); err != nil {
		text += " Do not send it again. Only the copy could not be kept: " + err.Error()
	}
	if e, err := c.entry(); err == nil { // a server may keep no such mark, and the mail has gone all the same
		_ = c.session.Store(imap.UIDSetNum(e.UID), &imap.StoreFlags{Op: imap.StoreFlagsAdd, Silent: true, Flags: []imap.Flag{imap.FlagAnswered, imap.FlagSeen}}, nil).Close()
	}
	return tool.Result{Text: text + c.supersede(series, d.ID)}, nil
}

// supersede moves a series' other drafts to the trash, where any edits of the user's can still be had, and says so.
func (c call) supersede(series, id string) string {
	named := func(part string) []imap.SearchCriteriaHeaderField {
		return []imap.SearchCriteriaHeaderField{{Key: "Message-ID", Value: part}}
	}
	drafts, _, err := c.session.Folder("Drafts")
	if err == nil && drafts != "" {
		_, err = c.session.Select(drafts, nil).Wait()
	}
	if err != nil || drafts == "" {
		return ""
	}
	old, err := c.session.UIDSearch(&imap.SearchCriteria{Header: named(series), Not: []imap.SearchCriteria{{Header: named(id)}}}, nil).Wait()
	if err != nil || len(old.AllUIDs()) == 0 {
		return ""
	}
	trash, err := c.session.Ensure("Trash")
	if err == nil {
		_, err = c.session.Move(old.All, trash).Wait()
	}
	if err != nil {
		return " Its earlier draft is still there: " + err.Error()
	}
	return " Its earlier draft went to " + trash + "."
}
