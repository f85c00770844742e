package migrate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize/english"

	"chela/internal/app"
	"chela/internal/conversation"
	"chela/internal/llm"
	"chela/internal/textfile"
)

const (
	// shipmentSize keeps a commit short enough for chats to go on meanwhile.
	shipmentSize = 512 << 10
	maxMessage   = 1 << 20
	attachment   = "[An attachment was here.]"
)

type chat struct {
	agent, id, title string
	said             []conversation.Utterance
}

// content reads a message's text and calls from a string or a list of parts. Thinking is left out.
func (p *Plan) content(t tree) (text string, calls []llm.Block) {
	var parts []string
	for _, part := range t.list() {
		switch kind := part.text("type"); {
		case kind == "toolCall":
			calls = append(calls, llm.Block{Type: llm.Call, ID: part.text("id"), Name: part.text("name"), Args: part.at("arguments").json()})
		case kind == "" || strings.HasSuffix(kind, "text"):
			parts = append(parts, cmp.Or(part.text(), part.text("text")))
		case !strings.Contains(kind, "thinking"):
			parts = append(parts, attachment)
			p.skip("pictures and other attachments in chats", "a note stands for each")
		}
	}
	return strings.Join(parts, "\n"), calls
}

// identity is the same for a message wherever the source has moved or copied it. A result's text may have been pruned.
func identity(u conversation.Utterance) string {
	if u.Call != "" {
		return "result " + u.Call
	}
	text := string(u.Role) + " " + u.Text
	for _, call := range u.Calls {
		text += " " + call.ID
	}
	return text
}

// framed reports whether a message starts with a note of the program's. Those hold quotes, other senders and commands' output.
func framed(text string) bool {
	return strings.HasPrefix(text, "[") && !strings.HasPrefix(text, attachment)
}

// stranger names a sender, unless that is the owner.
func (p *Plan) stranger(id, name string) string {
	if slices.Contains(p.Owners, id) {
		return ""
	}
	return cmp.Or(name, id, "someone")
}

// planChats ships each message that has no receipt. All conversations are the owner's, whoever spoke in them.
func (p *Plan) planChats() {
	var load app.Shipment
	first, size, chats, messages, strangers, redactor := len(p.steps), 0, 0, 0, 0, p.redactor()
	ship := func() {
		full := load
		p.add("History", "", func() error { return p.post("/api/import", full) })
		load, size = app.Shipment{}, 0
	}
	for _, c := range p.chats {
		key, repeats, exposed, before, open := p.receipt("chat", c.agent, c.id)[:12], map[string]int{}, "", messages, false
		for _, u := range c.said {
			if u.Role != llm.Tool && strings.TrimSpace(u.Text) == "" && len(u.Calls) == 0 {
				continue
			}
			id := identity(u)
			u.Exposed, exposed = exposed, cmp.Or(exposed, u.Untrusted())
			repeats[id]++
			receipt := key + p.receipt(id, strconv.Itoa(repeats[id]))[:12]
			if !p.fresh(receipt) {
				continue
			}
			if size > shipmentSize && u.Role == llm.User || size > 4*shipmentSize {
				ship()
				open = false
			}
			if !open {
				load.Chats, open = append(load.Chats, app.PastChat{Agent: c.agent, Name: p.Program + "-" + key, Title: fmt.Sprintf("%.80s", textfile.OneLine(redactor.Redact(c.title)))}), true
			}
			if len(u.Text) > maxMessage {
				u.Text = textfile.Cut(u.Text, maxMessage) + "\n[The rest was not imported.]"
				p.skip("the end of a message in "+p.Program+"-"+key, "it has over 1 MiB")
			}
			u.Text = redactor.Redact(u.Text)
			for i, call := range u.Calls {
				u.Calls[i].Args, size = redactor.Redact(call.Args[:min(len(call.Args), maxMessage)]), size+len(call.Args)
			}
			last := &load.Chats[len(load.Chats)-1]
			last.Messages, load.Receipts, size, messages = append(last.Messages, u), append(load.Receipts, receipt), size+len(u.Text)+150, messages+1
			if u.Stranger != "" {
				strangers++
			}
		}
		chats += min(messages-before, 1)
	}
	if p.chats = nil; messages == 0 {
		return
	}
	ship()
	p.steps[first].text = english.Plural(messages, "message", "") + " in " + english.Plural(chats, "conversation", "") + ", which only you can read"
	if strangers > 0 {
		p.steps[first].text += fmt.Sprintf("; %d not known to be yours, and so untrusted", strangers)
	}
}
