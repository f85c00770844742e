package mailbox

import (
	"bytes"
	"cmp"
	"fmt"
	"mime"
	"slices"
	"strings"
	"time"

	"github.com/emersion/go-message"
	"github.com/emersion/go-message/mail"

	"chela/internal/textfile"
)

// Draft is a mail to be written. Nothing in it can add a header.
type Draft struct {
	// ID comes before the account's domain in the Message-ID.
	ID      string
	To, Cc  []string
	Subject string
	// Thread is that of the Message that it answers.
	Thread     []string
	Text, HTML string
	Files      []File
	// Automatic asks other programs not to answer.
	Automatic bool
}

// Re returns the subject of an answer.
func Re(subject string) string {
	if strings.HasPrefix(strings.ToLower(subject), "re:") {
		return subject
	}
	return "Re: " + subject
}

// Compose returns a mail from the account, and its recipients.
func (a Account) Compose(d Draft) (raw []byte, recipients []string, err error) {
	var h mail.Header
	for key, list := range map[string][]string{"To": d.To, "Cc": d.Cc} {
		var all []*mail.Address
		for _, text := range list {
			one, err := mail.ParseAddress(text)
			if err != nil || strings.ContainsAny(text, "\r\n") || strings.ContainsAny(one.Address, ` <>"`) {
				return nil, nil, fmt.Errorf("%.80q is not one mail address", text)
			}
			one.Name = textfile.SafeLine(one.Name)
			all, recipients = append(all, one), append(recipients, one.Address)
		}
		h.SetAddressList(key, all)
	}
	h.SetAddressList("From", []*mail.Address{{Address: a.Address}})
	h.SetDate(time.Now())
	h.SetSubject(fmt.Sprintf("%.500s", textfile.SafeLine(d.Subject)))
	h.SetMessageID(d.ID + a.Address[strings.LastIndex(a.Address, "@"):])
	if ids := slices.DeleteFunc(slices.Clone(d.Thread), func(id string) bool { return len(id) > 250 || textfile.SafeLine(id) != id }); len(ids) > 0 {
		h.SetMsgIDList("References", ids)
		h.SetMsgIDList("In-Reply-To", ids[len(ids)-1:])
	}
	if d.Automatic {
		h.Set("Auto-Submitted", "auto-replied")
		h.Set("X-Auto-Response-Suppress", "All")
	}
	body := part{kind: "text/plain", data: []byte(d.Text)}
	if d.HTML != "" {
		body = part{kind: "multipart/alternative", parts: []part{body, {kind: "text/html", data: []byte(d.HTML)}}}
	}
	if len(d.Files) > 0 {
		body = part{kind: "multipart/mixed", parts: []part{body}}
	}
	for _, f := range d.Files {
		if f.Type == "" || strings.HasPrefix(f.Type, "multipart/") || strings.HasPrefix(f.Type, "message/") { // those may not be encoded
			f.Type = "application/octet-stream"
		}
		body.parts = append(body.parts, part{kind: f.Type, name: cmp.Or(textfile.SafeLine(f.Name), "file"), data: f.Data})
	}
	var out bytes.Buffer
	err = body.write(h.Header, func(h message.Header) (*message.Writer, error) { return message.CreateWriter(&out, h) })
	return out.Bytes(), recipients, err
}

type part struct {
	kind, name string
	data       []byte
	parts      []part
}

func (p part) write(h message.Header, create func(message.Header) (*message.Writer, error)) error {
	if h.SetContentType(p.kind, nil); p.name != "" {
		h.Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": p.name}))
		h.Set("Content-Transfer-Encoding", "base64")
	} else if p.parts == nil {
		h.SetContentType(p.kind, map[string]string{"charset": "utf-8"})
		h.Set("Content-Transfer-Encoding", "quoted-printable")
	}
	w, err := create(h)
	if err != nil {
		return err
	}
	_, err = w.Write(p.data)
	for _, inner := range p.parts {
		err = cmp.Or(err, inner.write(message.Header{}, w.CreatePart))
	}
	return cmp.Or(err, w.Close())
}
