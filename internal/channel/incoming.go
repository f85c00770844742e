package channel

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"chela/internal/conversation"
	"chela/internal/document"
	"chela/internal/llm"
	"chela/internal/picture"
)

const downloadLimit = 45 * time.Second

// Incoming is a message that is meant for the agent: a private one, or one in a group that names the bot,
// replies to it or satisfies AnswersApproval. What bots write is never meant.
type Incoming struct {
	// Key is the same each time that this message is delivered, and no other message to this bot has it.
	Key string
	// ID is what a Reactor needs to find the message.
	ID   string
	From Sender
	// At needs no Channel.
	At Address
	// Group says that others can read the chat.
	Group bool
	// Text is without the bot's name.
	Text string
	// Context is the Quote of what the message replies to.
	Context string
	// Untrusted names a part that someone other than the sender wrote, such as "a forwarded message".
	Untrusted string
	// Images each try once to download an image. They are called only for a known sender.
	Images []func(context.Context) ([]byte, error)
	Files  []Attachment
	// Unopened describes what else is attached, such as "a poll".
	Unopened []string
	// Reaction is an emoji that the sender put on one of the bot's messages. It starts no turn.
	Reaction string
	// Discreet says that a stranger is offered no pairing. Their link code still counts.
	Discreet bool
}

// Attachment is a file that is not an image. Fetch is as one of Incoming.Images, and Name is read after it.
type Attachment struct {
	Name  string
	Voice bool
	Fetch func(context.Context) ([]byte, error)
}

// Sender is who wrote, as the platform vouches.
type Sender struct {
	// ID is what allow lists. It never passes to another person.
	ID string
	// Realm is the company or app within which alone the ID is unique, if there is one.
	Realm string
	// Name and Handle are the sender's own choice.
	Name, Handle string
}

// Sticker returns the Text for a sticker. id is what a Stickerer sends it by, and may be empty.
func Sticker(meaning, id string) string {
	if id != "" {
		id = "(ID " + id + ")"
	}
	return "[" + Join(" ", "A sticker", oneLine(meaning, 100), id) + "]"
}

// Quote sets text apart as being from a source, such as "In reply to you".
func Quote(source, text string) string {
	if text == "" {
		return ""
	}
	return "> " + strings.ReplaceAll(source+":\n"+text, "\n", "\n> ")
}

// Answers sets the Context. foreign says that neither the sender nor the bot wrote the text, as far as can be told.
func (m *Incoming) Answers(source, text string, foreign bool) {
	if m.Context = Quote(source, text); foreign && text != "" {
		m.Untrusted = cmp.Or(m.Untrusted, "a quoted message")
	}
}

// Join leaves out the parts that are empty.
func Join(between string, parts ...string) string {
	return strings.Join(slices.DeleteFunc(slices.Clone(parts), func(part string) bool { return part == "" }), between)
}

// AnswersApproval knows the only commands that count in a group without the bot's name:
// those that a request for approval says to send.
func AnswersApproval(text string) bool {
	command, code, _ := strings.Cut(slashed(text), " ")
	return (command == "/approve" || command == "/deny") && strings.ContainsAny(code, "0123456789")
}

// slashed reads "!new" as "/new", since some apps keep what starts with a slash to themselves.
func slashed(text string) string {
	for _, mark := range [...]string{"!", "！", "／"} {
		if rest, ok := strings.CutPrefix(text, mark); ok && isCommand("/"+rest) {
			return "/" + rest
		}
	}
	return text
}

func isCommand(text string) bool {
	name, _, _ := strings.Cut(text, " ")
	return strings.HasPrefix(name, "/") && slices.ContainsFunc(conversation.Commands(), func(c conversation.Command) bool { return strings.EqualFold(name[1:], c.Name) })
}

// words returns all that the message says. A command stands alone, as anything around it would undo it.
func (m Incoming) words() string {
	text := slashed(strings.TrimSpace(m.Text))
	if list := Join(", ", m.Unopened...); list != "" {
		text = Join("\n\n", text, "[Attached, but you cannot open it: "+list+"]")
	}
	if isCommand(text) {
		return text
	}
	return Join("\n\n", m.Context, text)
}

// download gives a the images and files that could be had, and the text with a note for each of the others.
// It gives up soon, because every chat waits.
func (m Incoming) download(ctx context.Context, a *arrival, hears bool) {
	fetches := slices.Clone(m.Images)
	for _, f := range m.Files {
		fetches = append(fetches, f.Fetch)
	}
	got, failures := make([]llm.Picture, len(fetches)), make([]error, len(fetches))
	var all sync.WaitGroup
	for i, fetch := range fetches {
		all.Go(func() {
			ctx, cancel := context.WithTimeout(ctx, downloadLimit)
			defer cancel()
			tries := 0
			failures[i] = Persist(ctx, func() (err error) {
				if got[i].Data, err = fetch(ctx); err != nil && tries == 2 {
					err = &Refusal{Reason: err.Error(), Permanent: true}
				}
				tries++
				return err
			})
			if failures[i] == nil && i < len(m.Images) {
				got[i], failures[i] = picture.Read(got[i].Data)
			}
		})
	}
	all.Wait()
	text := m.words()
	for i, err := range failures {
		switch file := i - len(m.Images); {
		case err == nil && file < 0:
			a.Images = append(a.Images, got[i].Data)
		case err == nil && hears && m.Files[file].Voice:
			a.Notes = append(a.Notes, got[i].Data)
		case err == nil:
			a.Files = append(a.Files, document.Attachment{Name: m.Files[file].Name, Data: got[i].Data})
		case file < 0:
			text = strings.TrimSpace(text + "\n\n[An attached image cannot be shown: " + err.Error() + "]")
		default:
			text = strings.TrimSpace(fmt.Sprintf("%s\n\n[The attached file %.120q cannot be downloaded: %v]", text, m.Files[file].Name, err))
		}
	}
	a.Text = text
}

// Add puts a file among the Images or the Files, as its media type says.
func (m *Incoming) Add(mediaType string, f Attachment) {
	if strings.HasPrefix(mediaType, "image/") && !strings.Contains(mediaType, "svg") {
		m.Images = append(m.Images, f.Fetch)
	} else {
		m.Files = append(m.Files, f)
	}
}
