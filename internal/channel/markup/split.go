package markup

import (
	"cmp"
	"math"
	"math/bits"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Limits is what one message can hold.
type Limits struct {
	// Length is in the platform's own units, of which a character takes Width, or one if that is nil.
	// Links count as spelled out, so that a part also fits when it must go as plain text.
	Length int
	Width  func(rune) int
	// Marks is how many stretches of style and links are allowed, or 0 for any number.
	Marks int
	// Render, if set, gives what the platform measures, markup and all.
	Render func(Text) string
}

// Split cuts text into messages, between blocks where it can. Only white space at the cuts is dropped.
func Split(text Text, limits Limits) (parts []Text) {
	if limits.Width == nil {
		limits.Width = func(rune) int { return 1 }
	}
	limits.Marks = cmp.Or(limits.Marks, math.MaxInt)
	for rest := trimStart(slices.Clone(text)); len(rest) > 0; rest = trimStart(rest) {
		part := limits.next(rest)
		last := len(part) - 1
		rest = rest[last:]
		rest[0].Text = rest[0].Text[len(part[last].Text):]
		if part = trimEnd(part); !part.blank() {
			parts = append(parts, part)
		}
	}
	return parts
}

// next returns the first message. Markup adds what only rendering shows, so it tries with less until that fits too.
func (l Limits) next(text Text) Text {
	for try := l; ; {
		part, whole := try.fit(text)
		if !whole {
			part = endWell(part)
		}
		if l.Render == nil || try.Length <= 1 {
			return part
		}
		sent := trimEnd(slices.Clone(part))
		size := max(l.Measure(l.Render(sent)), l.Measure(l.Render(Literal(sent.String()))))
		if size <= l.Length {
			return part
		}
		try.Length = try.Length * l.Length / size * 19 / 20
	}
}

// Measure returns the length of s in the platform's units.
func (l Limits) Measure(s string) (length int) {
	if l.Width == nil {
		return utf8.RuneCountInString(s)
	}
	for _, r := range s {
		length += l.Width(r)
	}
	return length
}

// fit returns a copy of the longest start of text that is within the limits, and at least one character.
func (l Limits) fit(text Text) (head Text, whole bool) {
	length, marks, quoting := 0, 0, Style(0)
	for _, run := range text {
		marks += bits.OnesCount8(uint8(run.Style &^ quoting))
		if quoting = run.Style & Quote; run.Link != "" {
			length, marks = length+len(spelled(run.Link)), marks+1
		}
		for i, r := range run.Text {
			if length += l.Width(r); (length > l.Length || marks > l.Marks) && len(head)+i > 0 {
				if i > 0 {
					head = append(head, Run{run.Text[:i], run.Format})
				}
				return head, false
			}
		}
		head = append(head, run)
	}
	return head, true
}

// endWell shortens a full message to its best place to stop. It looks only in the second half,
// which keeps messages few and the work linear.
func endWell(head Text) Text {
	size := 0
	for _, run := range head {
		size += len(run.Text)
	}
	for _, stop := range [...]string{"\n\n", "\n", ". ", "。", " "} {
		for i, end := len(head)-1, size; end > size/2; i-- {
			run := head[i]
			end -= len(run.Text)
			at := strings.LastIndex(run.Text, stop)
			if at >= 0 && end+at >= size/2 && (stop != "\n\n" || run.Style&Block == 0) {
				head[i].Text = run.Text[:at+len(stop)]
				return head[:i+1]
			}
		}
	}
	// What comes next may be an accent or more of an emoji, so the last whole character moves on too.
	last := &head[len(head)-1]
	for at := len(last.Text); at > len(last.Text)/2; {
		r, n := utf8.DecodeLastRuneInString(last.Text[:at])
		at -= n
		if before, _ := utf8.DecodeLastRuneInString(last.Text[:at]); at > 0 && before != joiner && r != joiner && !unicode.In(r, unicode.M, unicode.Sk) {
			last.Text = last.Text[:at]
			break
		}
	}
	return head
}

const joiner = '\u200d'

// trimStart drops empty lines. Indentation stays.
func trimStart(text Text) Text {
	for len(text) > 0 {
		if text[0].Text = strings.TrimLeft(text[0].Text, "\n"); text[0].Text != "" {
			break
		}
		text = text[1:]
	}
	return text
}

func trimEnd(text Text) Text {
	for len(text) > 0 {
		last := &text[len(text)-1]
		if last.Text = strings.TrimRight(last.Text, "\n"); last.Text != "" {
			break
		}
		text = text[:len(text)-1]
	}
	return text
}
