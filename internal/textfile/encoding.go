package textfile

import (
	"bytes"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/gogs/chardet"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
)

// Encoding returns the byte order mark that data starts with, if any, and the encoding of the rest.
// UTF-8 and unmarked data get encoding.Nop, which keeps every byte.
func Encoding(data []byte) (bom string, rest encoding.Encoding) {
	switch {
	case bytes.HasPrefix(data, []byte("\xef\xbb\xbf")):
		return "\xef\xbb\xbf", encoding.Nop
	case bytes.HasPrefix(data, []byte("\xff\xfe")):
		return "\xff\xfe", unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM)
	case bytes.HasPrefix(data, []byte("\xfe\xff")):
		return "\xfe\xff", unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM)
	}
	return "", encoding.Nop
}

// Guess is Encoding that also knows a system's own encoding, in which Excel and older editors save with no mark.
// UTF-8 with a few damaged bytes stays UTF-8.
func Guess(data []byte) (bom string, rest encoding.Encoding) {
	if bom, rest = Encoding(data); bom != "" || utf8.Valid(data) || Binary(data) {
		return bom, rest
	}
	first, balance := -1, 0
	for i := 0; i < len(data); {
		r, size := utf8.DecodeRune(data[i:])
		if size > 1 {
			balance++
		} else if r == utf8.RuneError {
			if balance--; first < 0 {
				first = bytes.LastIndexByte(data[:i], '\n') + 1
			}
		}
		i += size
	}
	if balance >= 0 {
		return "", rest
	}
	best, _ := chardet.NewTextDetector().DetectBest(data[first:min(len(data), first+64<<10)])
	if best != nil && best.Confidence >= 40 && slices.Contains([]string{"zh", "ja", "ko", "ru"}, best.Language) {
		if guessed, err := htmlindex.Get(strings.ReplaceAll(best.Charset, "GB-", "GB")); err == nil {
			return "", guessed
		}
	}
	return "", charmap.Windows1252
}

// Binary reports from its first bytes that a file is not text.
func Binary(data []byte) bool {
	bom, _ := Encoding(data)
	return len(bom) != 2 && bytes.IndexByte(data[:min(len(data), 4<<10)], 0) >= 0 || bytes.HasPrefix(data, []byte("%PDF-"))
}

// Decode returns a file's text as valid UTF-8, with LF line endings and no byte order mark.
func Decode(data []byte) string {
	text, _ := Unpack(data, Guess)
	if !strings.Contains(text, "\n") { // as on an old Mac
		text = strings.ReplaceAll(text, "\r", "\n")
	}
	return strings.ReplaceAll(strings.ToValidUTF8(text, "\ufffd"), "\r\n", "\n")
}

// Unpack returns a file's text for editing, with its line endings and any bytes that are not UTF-8, and a function
// that gives edited text the file's byte order mark and encoding again, or leaves it UTF-8 if that lacks a character.
// tell is Guess, or Encoding where a wrong guess would do harm, as in settings.
func Unpack(data []byte, tell func([]byte) (string, encoding.Encoding)) (text string, pack func(string) []byte) {
	bom, enc := tell(data)
	if text = string(data[len(bom):]); enc != encoding.Nop {
		text, _ = enc.NewDecoder().String(text) // it cannot fail: it writes U+FFFD for what is malformed
	}
	return text, func(s string) []byte {
		if packed, err := enc.NewEncoder().String(s); err == nil {
			s = packed
		}
		return append([]byte(bom), s...)
	}
}

// Newline returns the line ending that most of text uses.
func Newline(text string) string {
	if 2*strings.Count(text, "\r\n") > strings.Count(text, "\n") {
		return "\r\n"
	}
	return "\n"
}

// FrontMatter parts the lines between two rows of dashes at the start of a page from the rest. Without both rows, all is the rest.
func FrontMatter(text string) (front []string, rest string) {
	rest, opened := strings.TrimLeft(text, " \t\n"), false
	for line := range strings.Lines(rest) {
		rest = rest[len(line):]
		switch dashes := line[0] == '-' && strings.TrimSpace(line) == "---"; {
		case dashes && opened:
			return front, rest
		case dashes:
			opened = true
		case !opened:
			return nil, text
		default:
			front = append(front, strings.TrimSuffix(line, "\n"))
		}
	}
	return nil, text
}
