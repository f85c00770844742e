package textfile

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// OneLine puts one space in place of each run of white space, and none at the ends.
func OneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// SafeLine is OneLine for a stranger's text in a list, a header or a terminal: what steers a display counts as space too.
func SafeLine(text string) string {
	return strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.In(r, unicode.Z, unicode.Cc, unicode.Bidi_Control) }), " ")
}

// Cut returns at most n bytes of text, in whole characters.
func Cut(text string, n int) string {
	if len(text) <= n {
		return text
	}
	for n > 0 && !utf8.RuneStart(text[n]) {
		n--
	}
	return text[:n]
}

// Clip returns the first n characters of text, and an ellipsis if there were more.
func Clip(text string, n int) string {
	if short := fmt.Sprintf("%.*s", n, text); len(short) < len(text) {
		return short + "…"
	}
	return text
}

// OneOf reports whether word is in a list that white space divides.
func OneOf(word, list string) bool {
	for each := range strings.FieldsSeq(list) {
		if each == word {
			return true
		}
	}
	return false
}
