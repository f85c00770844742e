package memory

import (
	"cmp"
	"iter"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
	"golang.org/x/text/unicode/norm"
)

// Terms returns the content terms of text as the index has them, in order and with repeats:
// stems of words, and the characters and pairs of characters of scripts without spaces.
func Terms(text string) []string { return Splitter()(text) }

// Splitter returns Terms for one goroutine with many texts, whose words it stems only once.
func Splitter() func(string) []string {
	var r reader
	return func(text string) (terms []string) {
		r.scan(fold(text), func(t token) { terms = append(terms, t.text) })
		return terms
	}
}

// fold removes differences of case, of width and of Latin accents.
func fold(text string) string {
	if !strings.ContainsFunc(text, func(c rune) bool { return c >= utf8.RuneSelf }) {
		return strings.ToLower(text)
	}
	return norm.NFC.String(strings.Map(func(c rune) rune {
		switch {
		case c >= 0x300 && c <= 0x36f, unicode.Is(unicode.Variation_Selector, c):
			return -1
		case c == '’':
			return '\''
		}
		return unicode.ToLower(c)
	}, norm.NFKD.String(text)))
}

func stem(word string) string {
	if len(word) < 3 || len(word) > 30 || word[len(word)-1] > 'z' || word[len(word)-1] < 'a' {
		return word
	}
	env := snowballstem.NewEnv(word)
	english.Stem(env)
	return env.Current()
}

func unspaced(c rune) bool {
	return c >= 0xe00 && (c == 'ー' || unicode.In(c, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Hangul, unicode.Thai, unicode.Lao, unicode.Khmer, unicode.Myanmar))
}

func inWord(c rune) bool {
	return (unicode.IsLetter(c) || unicode.IsDigit(c) || c > 0x300 && unicode.IsMark(c)) && !unspaced(c)
}

// token is a term with what it is worth in a query, before any statistics.
type token struct {
	text   string
	weight float64 // in ranking
	mass   float64 // as evidence of relevance: one for a word of substance
	pair   bool    // two characters, which need not be a word
}

const lightMass = 0.12

// reader turns text into terms, and remembers the stems that it has made.
type reader struct{ stems map[string]string }

// scan reads folded text.
func (r *reader) scan(text string, emit func(token)) {
	v := words()
	for previous := rune(0); text != ""; {
		c, size := utf8.DecodeRuneInString(text)
		is := inWord
		if unspaced(c) {
			is = unspaced
		} else if !inWord(c) {
			previous, text = c, text[size:]
			continue
		}
		end := strings.IndexFunc(text, func(c rune) bool { return !is(c) })
		if end < 0 {
			end = len(text)
		}
		word := text[:end]
		text = text[end:]
		negated := strings.HasPrefix(text, "'t") && strings.HasSuffix(word, "n")
		clitic := previous == '\'' && slices.Contains([]string{"s", "t", "d", "m", "ll", "re", "ve"}, word)
		if previous = 0; unspaced(c) {
			v.characters([]rune(word), emit)
		} else if !negated && !clitic && v.class[word] != stop {
			t := token{text: r.stem(cmp.Or(v.form[word], word)), weight: 1, mass: 1}
			if v.class[t.text] == light {
				t.weight, t.mass = lightWeight, lightMass
			} else if len(word) == 1 || len(word) < 4 && unicode.IsDigit(c) {
				t.mass = lightMass
			}
			emit(t)
		}
	}
}

func (r *reader) stem(word string) string {
	s, known := r.stems[word]
	if !known {
		if r.stems == nil {
			r.stems = map[string]string{}
		}
		s = stem(word)
		r.stems[word] = s
	}
	return s
}

// characters emits each character and each pair, so that words are found with no dictionary to say where they end.
func (v vocabulary) characters(run []rune, emit func(token)) {
	class := make([]wordClass, len(run)+2) // of each character, between two stops
	class[0], class[len(run)+1] = stop, stop
	for i, c := range run {
		class[i+1] = max(class[i+1], v.class[string(c)])
		if i+1 < len(run) {
			pair := v.class[string(run[i:i+2])]
			class[i+1], class[i+2] = max(class[i+1], pair), pair
		}
	}
	for i, c := range run {
		before, own, after := class[i], class[i+1], class[i+2]
		switch {
		case own == light:
			emit(token{text: string(c), weight: 0.2, mass: lightMass / 2})
		case own == content && before != content && after != content: // a word by itself
			emit(token{text: string(c), weight: 0.8, mass: 0.9})
		case own == content:
			emit(token{text: string(c), weight: 0.4, mass: 0.33})
		}
		if i+1 == len(run) {
			break
		}
		switch pair := string(run[i : i+2]); {
		case own == content && after == content:
			emit(token{pair, 0.6, 0.4, true})
		case v.class[pair] != stop && (own != stop || after != stop):
			emit(token{pair, 0.25, 0, true})
		}
	}
}

// Traits of an entry's wording.
const (
	asks     = 1 << iota // it has a question
	dated                // it says when something happened
	names                // it has a proper name or a title
	aboutYou             // it speaks more of the listener than of the speaker
)

// speakerMark starts the terms of a speaker's name. Like those of dates, they cannot come from words.
const speakerMark = "@"

// document is an entry as the index sees it.
type document struct {
	counts       map[string]int
	size, traits int
}

func (r *reader) document(e Entry) document {
	d, text := document{counts: make(map[string]int, 32)}, fold(e.Text)
	for sentence := range split(text, ".!?\n。") {
		question := e.Kind == Turn && strings.HasSuffix(sentence, "?")
		d.traits |= asks * int(flag(question))
		r.scan(sentence, func(t token) {
			d.size += int(flag(!t.pair))
			d.counts[t.text] += int(flag(!question))
			for _, class := range words().within[t.text] {
				d.counts[class] += int(flag(!question))
			}
		})
	}
	r.scan(fold(e.Title), func(t token) { d.counts[t.text] += 3 })
	r.scan(fold(e.Speaker), func(t token) { d.counts[speakerMark+t.text] = 1 })
	if !e.Time.IsZero() {
		spans, _ := findDates(text[:min(len(text), 4096)], e.Time)
		if len(spans) > 0 {
			d.traits |= dated
		}
		for _, s := range append(spans, days(e.Time, 0, 1)) {
			for _, term := range s.terms() {
				d.counts[term] = 1
			}
		}
	}
	balance := strings.Count(text, "你") - strings.Count(text, "我")
	for word := range strings.FieldsFuncSeq(text, func(c rune) bool { return !inWord(c) }) {
		balance += int(flag(word == "you" || word == "your") - flag(word == "i" || word == "my" || word == "we" || word == "our"))
	}
	d.traits |= aboutYou * int(flag(balance > 0))
	for i, t := 2, e.Text; i+1 < len(t); i++ { // a capital or a quotation inside a sentence
		if t[i-1] == ' ' && t[i-2] >= 'a' && (t[i] == '"' || t[i] >= 'A' && t[i] <= 'Z' && t[i+1] >= 'a') {
			d.traits |= names
		}
	}
	return d
}

// split yields the parts of text, each with the mark that ends it.
func split(text, marks string) iter.Seq[string] {
	return func(yield func(string) bool) {
		start := 0
		for i, c := range text {
			if !unicode.IsLetter(c) && c != ' ' && strings.ContainsRune(marks, c) && (c != ',' || i-start >= 12) { // a word or two are no clause
				if !yield(text[start : i+utf8.RuneLen(c)]) {
					return
				}
				start = i + utf8.RuneLen(c)
			}
		}
		yield(text[start:])
	}
}
