package mailbox

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/JohannesKaufmann/html-to-markdown/v2/converter"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/base"
	"github.com/JohannesKaufmann/html-to-markdown/v2/plugin/commonmark"
	"github.com/emersion/go-message"
	"github.com/emersion/go-message/mail"
	"golang.org/x/net/html/charset"

	"chela/internal/document"
	"chela/internal/textfile"
)

const maxFiles, maxDepth = 100, 20

// Message is a mail as people read it.
type Message struct {
	Header mail.Header
	// Text is plain, or Markdown if there was only HTML.
	Text  string
	Files []File
}

// File is an attachment. Type is its media type.
type File struct {
	Name, Type string
	Data       []byte
}

var learnCharsets = sync.OnceFunc(func() { message.CharsetReader = charset.NewReaderLabel })

// Parse returns as much of a mail as can be read.
func Parse(raw []byte) (m Message) {
	learnCharsets()
	if entity, _ := message.Read(bytes.NewReader(raw)); entity != nil { // an unknown charset leaves the bytes as they are
		m.Header.Header = entity.Header
		m.Text = strings.TrimSpace(m.read(entity, 0))
	}
	return m
}

// read returns a part's text, and adds its files.
func (m *Message) read(e *message.Entity, depth int) string {
	kind, _, _ := e.Header.ContentType()
	if parts := e.MultipartReader(); parts != nil && depth < maxDepth {
		var texts []string
		for part, _ := parts.NextPart(); part != nil && len(m.Files) < maxFiles; part, _ = parts.NextPart() {
			if text := m.read(part, depth+1); strings.TrimSpace(text) != "" && (kind != "multipart/alternative" || texts == nil) {
				texts = append(texts, text)
			}
		}
		return strings.Join(texts, "\n\n")
	}
	data, _ := io.ReadAll(e.Body) // what precedes a flaw is still worth having
	disposition, _, _ := e.Header.ContentDisposition()
	name, _ := (&mail.AttachmentHeader{Header: e.Header}).Filename()
	isHTML := strings.HasPrefix(kind, "text/html")
	if name != "" || disposition == "attachment" || !isHTML && !strings.HasPrefix(kind, "text/plain") {
		if !strings.HasSuffix(kind, "-signature") {
			m.Files = append(m.Files, File{document.SafeName(cmp.Or(name, "attachment."+strings.Replace(kind[strings.Index(kind, "/")+1:], "rfc822", "eml", 1))), kind, data})
		}
		return ""
	}
	text := strings.ReplaceAll(decoded(string(data)), "\r\n", "\n")
	if isHTML {
		return fromHTML(text)
	}
	return text
}

// decoded mends text whose charset was not named.
func decoded(text string) string {
	if strings.ToValidUTF8(text, "") != text {
		text, _ = document.Decode([]byte(text), "text/plain")
	}
	return strings.TrimPrefix(text, "\ufeff")
}

// fromHTML keeps all of the words, where a reader of articles would drop a short answer above a long quotation.
func fromHTML(source string) (text string) {
	defer func() {
		if recover() != nil || text == "" { // a stranger's mail must not end the daemon through a fault in a library
			text = document.Text(source, true)
		}
	}()
	if doc := document.ParseHTML(source); doc != nil {
		out, _ := converter.NewConverter(converter.WithEscapeMode(converter.EscapeModeDisabled), converter.WithPlugins(base.NewBasePlugin(), commonmark.NewCommonmarkPlugin())).ConvertNode(doc)
		text = strings.NewReplacer("&lt;", "<", "&gt;", ">", "&amp;", "&", "  \n", "\n").Replace(string(out))
	}
	return text
}

// Field returns a header's text, on one line.
func (m Message) Field(key string) string {
	text, _ := m.Header.Text(key) // which is the raw one if it cannot be decoded
	return textfile.SafeLine(decoded(text))
}

// ID returns the Message-ID without its brackets.
func (m Message) ID() string {
	id, _ := m.Header.MessageID()
	return id
}

// Thread returns the IDs of the mails that lead to this one, and then its own.
func (m Message) Thread() []string {
	ids, _ := m.Header.MsgIDList("References")
	parents, _ := m.Header.MsgIDList("In-Reply-To")
	for _, id := range append(parents, m.ID()) {
		if id != "" && !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	if len(ids) > 20 {
		ids = slices.Delete(ids, 1, len(ids)-19)
	}
	return ids
}
