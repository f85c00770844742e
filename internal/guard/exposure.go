package guard

import (
	"net/url"
	"slices"
	"strings"
	"unicode"

	"chela/internal/egress"
	"chela/internal/tool"
)

// freeLinks is how many supplied links and controls a turn chooses without asking. Which of them it picks can itself carry a message.
const freeLinks = 100

// Exposure is what a conversation has read. It is a fold of the journal, and /new clears it.
type Exposure struct {
	// Source is the first untrusted content that entered the conversation, or empty.
	Source string
	// Texts are what people wrote and what pages said. A link in one of them was not made by the model.
	Texts []string
	// Fetches counts the turn's fetches so far, and its choices on pages.
	Fetches int
	// SignedIn says that the browser has shown what lies behind a person's login.
	SignedIn bool
}

// Count adds a call that was put to the guard.
func (e *Exposure) Count(effect tool.Effect, verdict Verdict) {
	p := effect.Page
	if effect.URL != "" || p != nil && p.Picks {
		e.Fetches++
	}
	e.SignedIn = e.SignedIn || p != nil && p.SignedIn && verdict == Allow
}

// supplied reports whether a URL appears in the texts, so that it can hold nothing that the model added.
func (e Exposure) supplied(target *url.URL) bool {
	want := linkKey(target)
	for _, text := range slices.Backward(e.Texts) {
		for word := range strings.FieldsFuncSeq(text, func(r rune) bool {
			return unicode.IsSpace(r) || strings.ContainsRune("<>\"`，。；、（）「」“”", r)
		}) {
			if !strings.Contains(word, ".") {
				continue
			}
			for _, link := range linksIn(word) {
				if u, err := url.Parse(link); err == nil && linkKey(u) == want && (target.Host == u.Host || target.Host == strings.ToLower(u.Host)) {
					return true
				}
			}
		}
	}
	return false
}

// linksIn returns the readings of a word as links: a Markdown link's target, a bare domain, with and without the punctuation after it.
func linksIn(word string) (links []string) {
	for part := range strings.SplitSeq(word, "](") {
		if i := strings.Index(part, "http"); i >= 0 && strings.Contains(part[i:], "://") {
			part = part[i:]
		} else {
			part = "http://" + strings.TrimLeftFunc(part, func(r rune) bool { return r > unicode.MaxASCII || unicode.IsPunct(r) })
		}
		depth := 0
		if end := strings.IndexFunc(part, func(r rune) bool {
			switch r {
			case '(':
				depth++
			case ')':
				depth--
			}
			return depth < 0
		}); end >= 0 {
			part = part[:end]
		}
		links = append(links, part, strings.TrimRight(part, ".,;:!?'*_]"))
		if end := strings.IndexFunc(part, func(r rune) bool { return r > unicode.MaxASCII }); end >= 0 { // Chinese needs no space after a link
			links = append(links, part[:end])
		}
	}
	return links
}

// linkKey is the same for links that send the same request. A choice of escapes could spell out a message, so they count.
func linkKey(u *url.URL) string {
	return u.User.String() + "@" + egress.Host(u) + strings.TrimSuffix(u.EscapedPath(), "/") + "?" + u.RawQuery
}

// Links returns those in a model's text that the model did not make, so that another conversation may follow them as freely.
func (e Exposure) Links(text string) string {
	var links []string
	for word := range strings.FieldsSeq(text) {
		if !strings.Contains(word, "://") || len(links) >= freeLinks {
			continue
		}
		for _, link := range linksIn(word) {
			if u, err := url.Parse(link); err == nil && !slices.Contains(links, link) && e.supplied(u) {
				links = append(links, link)
			}
		}
	}
	return strings.Join(links, " ")
}
