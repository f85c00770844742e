package slack

import (
	"cmp"
	"encoding/json"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"chela/internal/channel"
	"chela/internal/channel/markup"
)

// plain is for a message without blocks, and for notifications.
func plain(text markup.Text) string {
	return strings.NewReplacer("&", "&amp;", "<", "&lt;", ">", "&gt;").Replace(text.String())
}

// element is any part of Block Kit. A button's Text is an element, and any other's a string.
type element struct {
	Type     string    `json:"type"`
	Text     any       `json:"text,omitempty"`
	URL      string    `json:"url,omitempty"`
	Style    style     `json:"style,omitzero"`
	Action   string    `json:"action_id,omitempty"`
	Value    string    `json:"value,omitempty"`
	Elements []element `json:"elements,omitempty"`
}

type style struct {
	Bold   bool `json:"bold,omitempty"`
	Italic bool `json:"italic,omitempty"`
	Strike bool `json:"strike,omitempty"`
	Code   bool `json:"code,omitempty"`
}

var webAddress = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`https?://[!#-;=?-~]*[\w/=#&-]`) })

// blocks writes rich text, in which styles are structure. Slack's own markup has no way to escape its marks.
func blocks(m channel.Outgoing, links bool) string {
	var sections []element
	kindOf := func(run markup.Run) string {
		return cmp.Or(map[markup.Style]string{0: "rich_text_section", markup.Quote: "rich_text_quote"}[run.Style&(markup.Block|markup.Quote)], "rich_text_preformatted")
	}
	for i, run := range m.Text {
		if i == 0 || kindOf(run) != kindOf(m.Text[i-1]) {
			sections = append(sections, element{Type: kindOf(run)})
		}
		if i > 0 && kindOf(run) != kindOf(m.Text[i-1]) && run.Style&markup.Block == 0 { // a section starts a line of itself
			run.Text = cmp.Or(strings.TrimPrefix(run.Text, "\n"), run.Text)
		}
		section := &sections[len(sections)-1]
		add := func(text, link string) {
			e := element{Type: "text", Text: text, Style: style{run.Style&markup.Bold != 0, run.Style&markup.Italic != 0, run.Style&markup.Strike != 0, run.Style&markup.Code != 0}}
			if link != "" && links {
				e.Type, e.URL = "link", link
			}
			if text != "" {
				section.Elements = append(section.Elements, e)
			}
		}
		from := 0
		if run.Link == "" && run.Style&(markup.Code|markup.Block) == 0 {
			for _, at := range webAddress().FindAllStringIndex(run.Text, -1) {
				add(run.Text[from:at[0]], "")
				add(run.Text[at[0]:at[1]], run.Text[at[0]:at[1]])
				from = at[1]
			}
		}
		add(run.Text[from:], run.Link)
	}
	all, row := []element{{Type: "rich_text", Elements: sections}}, element{Type: "actions"}
	for i, b := range m.Buttons {
		row.Elements = append(row.Elements, element{Type: "button", Text: element{Type: "plain_text", Text: b.Label}, Action: strconv.Itoa(i), Value: b.Command})
	}
	if row.Elements != nil {
		all = append(all, row)
	}
	data, _ := json.Marshal(all) // strings cannot fail
	return string(data)
}

// emojiNames pairs the usual reactions with Slack's names, which are all that it speaks in.
const emojiNames = " 👍 +1 👎 -1 ❤ heart 🔥 fire 🎉 tada 🙏 pray 👌 ok_hand 👀 eyes ✅ white_check_mark ❌ x 😂 joy 😄 smile 😊 blush 🙂 slightly_smiling_face" +
	" 😢 cry 🤔 thinking_face 👏 clap 🙌 raised_hands 👋 wave 💯 100 🚀 rocket ⭐ star ⚠ warning ❓ question 💡 bulb 💪 muscle 😍 heart_eyes 😮 open_mouth ⏳ hourglass_flowing_sand "

func nameOf(emoji string) string {
	if _, rest, known := strings.Cut(emojiNames, " "+strings.TrimRight(emoji, "\ufe0f🏻🏼🏽🏾🏿")+" "); known && emoji[0] > '~' {
		emoji, _, _ = strings.Cut(rest, " ")
	}
	return strings.Trim(emoji, ":")
}

func emojiOf(name string) string {
	name, _, _ = strings.Cut(name, "::") // a skin tone
	if before, _, known := strings.Cut(emojiNames, " "+name+" "); known {
		return before[strings.LastIndex(before, " ")+1:]
	}
	return ":" + name + ":"
}
