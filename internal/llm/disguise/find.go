package disguise

import (
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"chela/internal/textfile"
)

// span is a value's place in a text.
type span struct {
	from, to int
	label    string
}

// finder finds the values that some profiles and terms cover.
type finder struct {
	email   bool
	formats []format
	terms   []string
}

func newFinder(profiles, terms []string) *finder {
	on := func(profile string) bool {
		return slices.ContainsFunc(profiles, func(name string) bool { return canonical(name) == profile || canonical(name) == "personal" })
	}
	f := &finder{email: on("email"), formats: slices.DeleteFunc(formats(), func(f format) bool { return !on(f.profile) })}
	for _, term := range terms {
		if term = textfile.OneLine(term); term != "" {
			f.terms = append(f.terms, fold(term))
		}
	}
	return f
}

func (f *finder) idle() bool { return !f.email && len(f.formats)+len(f.terms) == 0 }

// find returns spans in no order, which may overlap. With plurals, a term may be followed by "s".
func (f *finder) find(s string, plurals bool) (spans []span) {
	for i := 0; i < len(s); i++ {
		switch c := s[i]; {
		case c == '[':
			if label, size, _ := tokenAt(s[i:]); size > 0 {
				spans = append(spans, span{i, i + size, label})
			}
		case c == '@' && f.email:
			if at, ok := emailAt(s, i); ok {
				spans = append(spans, at)
			}
		case c > ' ' && c < utf8.RuneSelf && startsWord(s, i) && mayStartNumber(s[i:]):
			for _, format := range f.formats {
				if size := format.match(s[i:]); size > 0 {
					spans = append(spans, span{i, i + size, format.label})
					i += size - 1
					break
				}
			}
		}
	}
	if len(f.terms) == 0 {
		return spans
	}
	folded := fold(s)
	for _, term := range f.terms {
		head, tail, _ := strings.Cut(term, " ")
		for from := 0; ; from++ {
			i := strings.Index(folded[from:], head)
			if i < 0 {
				break
			}
			from += i
			to, ok := phraseEnd(folded, from+len(head), tail)
			if ok && (!midWord(s, from) || escaped(s, from)) && (!midWord(s, to) || plurals && s[to] == 's' && !midWord(s, to+1)) {
				spans = append(spans, span{from, to, "TERM"})
			}
		}
	}
	return spans
}

// phraseEnd matches the later words of a term at s[i:], with any space before each.
func phraseEnd(s string, i int, words string) (int, bool) {
	for word := range strings.FieldsSeq(words) {
		rest := strings.TrimLeftFunc(s[i:], unicode.IsSpace)
		if !strings.HasPrefix(rest, word) {
			return 0, false
		}
		i = len(s) - len(rest) + len(word)
	}
	return i, true
}

// fold lowers the letters of s, and keeps every byte offset.
func fold(s string) string {
	out := []byte(s)
	for i, c := range s {
		if lower := unicode.ToLower(c); lower != c && utf8.RuneLen(lower) == utf8.RuneLen(c) {
			utf8.EncodeRune(out[i:], lower)
		}
	}
	return string(out)
}

// midWord reports whether i is between two letters of a script that puts spaces around names.
func midWord(s string, i int) bool {
	before, _ := utf8.DecodeLastRuneInString(s[:i])
	after, _ := utf8.DecodeRuneInString(s[i:])
	spaced := func(c rune) bool {
		return unicode.IsLetter(c) && !unicode.In(c, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai)
	}
	return spaced(before) && spaced(after) && (!unicode.IsLower(before) || !unicode.IsUpper(after))
}

// startsWord is false inside a word, and in the fraction of a number.
func startsWord(s string, i int) bool {
	return i == 0 || !alnum(s[i-1]) && (s[i-1] != '.' || i < 2 || !digit(s[i-2])) || escaped(s, i)
}

// escaped reports whether i follows a written escape such as \n, as in a result that is JSON.
func escaped(s string, i int) bool {
	return i >= 2 && s[i-2] == '\\' && (s[i-1] == 'n' || s[i-1] == 't' || s[i-1] == 'r')
}

func digit(c byte) bool  { return c-'0' < 10 }
func letter(c byte) bool { return (c|0x20)-'a' < 26 }
func alnum(c byte) bool  { return digit(c) || letter(c) }

// emailAt returns the address around the "@" at s[i].
func emailAt(s string, i int) (span, bool) {
	part := func(marks string) func(rune) bool {
		return func(c rune) bool {
			return c < 0x530 && (unicode.IsLetter(c) || unicode.IsDigit(c)) || strings.ContainsRune(marks, c) // up to Cyrillic
		}
	}
	from := len(strings.TrimRightFunc(s[:i], part("._%+-'")))
	if escaped(s, from+1) && from < i {
		from++
	}
	name := strings.TrimLeft(s[from:i], ".'+-")
	domain := s[i+1 : len(s)-len(strings.TrimLeftFunc(s[i+1:], part(".-")))]
	domain = strings.TrimRight(domain, ".-")
	dot := strings.LastIndexByte(domain, '.')
	top := domain[dot+1:]
	ok := name != "" && dot > 0 && len(top) >= 2 && !digit(top[0]) && !slices.Contains([]string{"png", "jpg", "svg", "webp"}, top) // icon@2x.png
	return span{i - len(name), i + 1 + len(domain), "EMAIL"}, ok
}
