package mailbox

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"
)

// MaxSize is that of the largest mail that is read.
const MaxSize = 50 << 20

// ErrUnreadable reports a mail that no second try would get.
var ErrUnreadable = errors.New("the mail is gone, or is larger than 50 MB")

// Session is a connection to an IMAP server. Nothing that it reads is marked as read.
type Session struct{ *imapclient.Client }

// Entry is a mail in the selected folder, with its header alone.
type Entry struct {
	Message
	UID     imap.UID
	Arrived time.Time
	Size    int64

	Seen, Answered bool
}

// Entries returns those that still exist, oldest first.
func (s Session) Entries(uids ...imap.UID) (entries []Entry, err error) {
	if len(uids) == 0 {
		return nil, nil
	}
	all, err := s.Fetch(imap.UIDSetNum(uids...), &imap.FetchOptions{UID: true, Flags: true, InternalDate: true, RFC822Size: true,
		BodySection: []*imap.FetchItemBodySection{{Specifier: imap.PartSpecifierHeader, Peek: true}}}).Collect()
	for _, m := range all {
		if len(m.BodySection) > 0 {
			entries = append(entries, Entry{Parse(m.BodySection[0].Bytes), m.UID, m.InternalDate, m.RFC822Size, slices.Contains(m.Flags, imap.FlagSeen), slices.Contains(m.Flags, imap.FlagAnswered)})
		}
	}
	slices.SortFunc(entries, func(a, b Entry) int { return cmp.Compare(a.UID, b.UID) })
	return entries, err
}

// Raw returns a whole mail.
func (s Session) Raw(e Entry) ([]byte, error) {
	if e.Size > MaxSize {
		return nil, ErrUnreadable
	}
	all, err := s.Fetch(imap.UIDSetNum(e.UID), &imap.FetchOptions{UID: true, BodySection: []*imap.FetchItemBodySection{{Peek: true}}}).Collect()
	if i := slices.IndexFunc(all, func(m *imapclient.FetchMessageBuffer) bool { return len(m.BodySection) > 0 }); err == nil && i >= 0 {
		return all[i].BodySection[0].Bytes, nil
	}
	return nil, cmp.Or(err, ErrUnreadable)
}

// Folder returns the server's name for a folder that is named, or that has this use, such as Sent. If there is none, it lists the others.
func (s Session) Folder(name string) (found string, others []string, err error) {
	if strings.EqualFold(name, "INBOX") {
		return "INBOX", nil, nil
	}
	all, err := s.List("", "*", nil).Collect()
	for _, f := range all {
		last := f.Mailbox[strings.LastIndex(f.Mailbox, string(f.Delim))+1:]
		if slices.ContainsFunc(f.Attrs, func(use imap.MailboxAttr) bool { return strings.EqualFold(string(use), `\`+name) }) {
			return f.Mailbox, nil, nil
		} else if strings.EqualFold(f.Mailbox, name) || found == "" && slices.ContainsFunc([]string{"", " Items", " Messages"}, func(end string) bool { return strings.EqualFold(last, name+end) }) {
			found = f.Mailbox
		}
		others = append(others, f.Mailbox)
	}
	return found, others, err
}

// Ensure is Folder, but makes one that is missing.
func (s Session) Ensure(name string) (string, error) {
	folder, _, err := s.Folder(name)
	if err == nil && folder == "" {
		return name, s.Create(name, nil).Wait()
	}
	return folder, err
}

// Keep puts a mail in the folder that has this use, which it makes if need be, and returns that folder.
// It adds nothing if the mail is there, as some providers file what is sent by themselves.
func (s Session) Keep(use, id string, raw []byte, flags ...imap.Flag) (string, error) {
	folder, err := s.Ensure(use)
	if err == nil {
		_, err = s.Select(folder, &imap.SelectOptions{ReadOnly: true}).Wait()
	}
	if err != nil {
		return "", fmt.Errorf("cannot open the folder %s: %w", use, err)
	}
	if same, err := s.UIDSearch(&imap.SearchCriteria{Header: []imap.SearchCriteriaHeaderField{{Key: "Message-ID", Value: id}}}, nil).Wait(); err == nil && len(same.AllUIDs()) > 0 {
		return folder, nil
	}
	adding := s.Append(folder, int64(len(raw)), &imap.AppendOptions{Flags: flags})
	_, err = adding.Write(raw)
	if err = cmp.Or(err, adding.Close()); err == nil {
		_, err = adding.Wait()
	}
	return folder, err
}
