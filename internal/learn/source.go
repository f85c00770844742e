package learn

import (
	"context"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"chela/internal/conversation"
	"chela/internal/memory"
	"chela/internal/scan"
	"chela/internal/secret"
)

// toolOutput is what a lesson with borrowed words is marked as coming from.
const toolOutput = "words in a tool's output"

var credential = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)(?:pass(?:word|wd)?|pwd|token|secret|api.?key|_key|authorization)["']?\s*[=:]|--(?:pass|token|secret|api.?key)|\bbearer\s|[a-z0-9+_]{32,}|(?:密码|密碼)\s*[是:：]|` +
		`(?:-u|--user)[ =]?["']?[^\s:]+:\S|\bsshpass\b|\b(?:mysql\w*|mariadb)\b.*\W-p\w`)
})

// unfit says why a text must not be kept as something learned, if it must not.
func unfit(text string) string {
	if findings := scan.Text(text); len(findings) > 0 {
		return "it shows signs of " + string(findings[0].Kind)
	} else if strings.Contains(text, secret.Mark) || credential().MatchString(text) {
		return "it may hold a secret"
	}
	return ""
}

// outside is the text that an event showed the agent, and that no person said to it. Chela's own fixed words are left out.
func outside(e conversation.Event) string {
	switch {
	case e.Result != nil:
		return strings.ReplaceAll(strings.ReplaceAll(e.Result.Text, adviceMark, "\n"), reflection, "\n")
	case e.Notice != nil && e.Notice.Job != "": // such as a sub-agent's report
		return e.Notice.Text
	case e.Message != nil && e.Message.Part != nil: // a model wrote it
		return e.Message.Context + "\n" + e.Message.Text
	case e.Message != nil:
		return e.Message.Context
	}
	return ""
}

// vocabulary is a text's terms, and its options.
func vocabulary(text string) []string {
	options := filter(strings.FieldsFunc(text, func(r rune) bool {
		return r > unicode.MaxASCII || r != '-' && !unicode.IsLetter(r) && !unicode.IsDigit(r)
	}), func(word string) bool { return word[0] == '-' })
	return filter(append(options, memory.Terms(text)...), func(word string) bool { return len(word) > 1 })
}

// sources says of each word that a conversation has met whether a person said it.
type sources map[string]bool

// read takes in the thousand events before one.
func (s sources) read(ctx context.Context, r *conversation.Runner, id string, before int64) error {
	from := max(before-1001, 0)
	events, err := r.Events(ctx, id, from, int(before-from-1))
	for _, e := range events {
		text, own := outside(e), ""
		if m := e.Message; m != nil && m.Part == nil { // what a person quotes or fences is not theirs
			text, own = text+"\n"+m.Text, ownWords(m.Text)
		}
		for _, word := range vocabulary(text) {
			if !s[word] {
				s[word] = false
			}
		}
		for _, word := range vocabulary(own) {
			s[word] = true
		}
	}
	return err
}

// borrowed reports whether some of a text's words, and whether all, came from outside text. Those that a person said count for neither.
// A scan misses an instruction that is politely put, but whatever it names must pass into the lesson in its words.
func (s sources) borrowed(text string) (some, all bool) {
	words := slices.DeleteFunc(vocabulary(text), func(word string) bool { return s[word] })
	met := filter(words, func(word string) bool { _, found := s[word]; return found })
	return len(met) > 0, len(met) > 0 && len(met) == len(words)
}
