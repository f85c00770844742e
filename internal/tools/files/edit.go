package files

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"

	"chela/internal/textfile"
	"chela/internal/tool"
)

type editArgs struct {
	Path string `json:"path"`
	Old  string `json:"old" jsonschema:"exact text, unique in the file"`
	New  string `json:"new"`
	All  bool   `json:"all,omitempty" jsonschema:"replace every match"`
}

func (a editArgs) effect() tool.Effect { return onPath(tool.Write, a.Path) }

func editFile(ctx context.Context, w workspace, in editArgs) (tool.Result, error) {
	in.Old, in.New = toLF(in.Old), toLF(in.New)
	if in.Old == "" {
		return tool.Result{}, errors.New("old is empty; give the text to replace, or use write_file for a whole file")
	}
	var report string
	changes, err := w.change(ctx, in.Path, false, func(data []byte) ([]byte, error) {
		text, pack := textfile.Unpack(data, textfile.Guess)
		if !bytes.Equal(pack(text), data) || strings.Contains(in.Old, "\ufffd") { // the guess does not fit every byte, or the model saw them undecoded
			text, pack = textfile.Unpack(data, textfile.Encoding)
		}
		if textfile.Binary(data) || !bytes.Equal(pack(text), data) {
			return nil, fmt.Errorf("%s is binary or damaged text; change it with a shell command", in.Path)
		}
		edited, where, err := replace(text, in)
		if err != nil {
			return nil, fmt.Errorf("%s was not changed: %w", in.Path, err)
		}
		report = fmt.Sprintf("Edited %s %s.", in.Path, where)
		if !utf8.ValidString(text) && len(in.New) != utf8.RuneCountInString(in.New) {
			report += " The file is not UTF-8, but new characters were written as UTF-8."
		}
		packed := pack(edited)
		if !utf8.Valid(data) && utf8.ValidString(text) && string(packed) == edited && len(edited) != utf8.RuneCountInString(edited) {
			return nil, fmt.Errorf("%s was not changed: it is not UTF-8, and its encoding lacks some of the new characters; convert it with a shell command first", in.Path)
		}
		return packed, nil
	})
	if err != nil {
		return tool.Result{}, err
	}
	return tool.Result{Text: report, Diff: changes}, nil
}

func toLF(text string) string { return strings.ReplaceAll(text, "\r\n", "\n") }

// replace edits a file's text, whatever its line endings, and says where.
func replace(text string, in editArgs) (edited, where string, err error) {
	plain, step := toLF(text), 1 // a match that overlaps another is ambiguous too
	limit := maxListed + 1
	if in.All {
		step, limit = len(in.Old), len(plain)
	}
	starts := occurrences(plain, in.Old, step, limit)
	switch {
	case len(starts) == 0:
		edited, where, err = replaceLoosely(text, in.Old, in.New)
	case len(starts) == 1 && underIndented(plain, starts[0], in):
		if edited, where, err = replaceLoosely(text, in.Old, in.New); err != nil {
			edited, where, err = replaceAt(text, starts, in.Old, in.New), "at "+listLines(linesAt(plain, starts)), nil
		}
	case len(starts) > 1 && !in.All:
		err = fmt.Errorf("old occurs at %s. Add nearby lines to make it unique, or set all", listLines(linesAt(plain, starts)))
	case len(starts)*(len(in.New)-len(in.Old)) > maxEditSize:
		err = fmt.Errorf("it would grow by more than %d bytes", maxEditSize)
	default:
		edited, where = replaceAt(text, starts, in.Old, in.New), "at "+listLines(linesAt(plain, starts))
		if len(starts) > 1 {
			where = "in " + count(len(starts), "place") + ", " + where
		}
	}
	if err == nil && edited == text {
		err = errors.New("new is the same as the text that is there")
	}
	return edited, where, err
}

// underIndented says that old is one line with only part of its indentation. It then matches
// exactly, but the further lines of new would come out too far to the left.
func underIndented(text string, start int, in editArgs) bool {
	lead := text[strings.LastIndexByte(text[:start], '\n')+1 : start]
	return lead != "" && strings.Trim(lead+in.Old[:1], " \t") == "" &&
		!strings.Contains(strings.TrimSpace(in.Old), "\n") && strings.Contains(strings.TrimSpace(in.New), "\n")
}

func occurrences(text, part string, step, limit int) (starts []int) {
	for at := 0; len(starts) < limit; at += step {
		i := strings.Index(text[at:], part)
		if i < 0 {
			break
		}
		at += i
		starts = append(starts, at)
	}
	return starts
}

// replaceAt takes offsets that count CRLF as one byte. It rewrites only the part of old that differs.
func replaceAt(text string, starts []int, old, replacement string) string {
	head, tail := sharedEnds(old, replacement)
	middle := strings.ReplaceAll(replacement[head:len(replacement)-tail], "\n", textfile.Newline(text))
	at, plainAt := 0, 0
	seek := func(offset int) int {
		for ; plainAt < offset; at, plainAt = at+1, plainAt+1 {
			if text[at] == '\r' && strings.HasPrefix(text[at+1:], "\n") {
				at++
			}
		}
		return at
	}
	var out strings.Builder
	out.Grow(len(text) + len(middle))
	copied := 0
	for _, start := range starts {
		out.WriteString(text[copied:seek(start+head)])
		out.WriteString(middle)
		copied = seek(start + len(old) - tail)
	}
	out.WriteString(text[copied:])
	return out.String()
}

// maxListed is how many matches a message names.
const maxListed = 20

// linesAt returns the line numbers of the first offsets, which ascend.
func linesAt(text string, offsets []int) (lines []int) {
	line, at := 1, 0
	for _, offset := range offsets[:min(len(offsets), maxListed+1)] {
		line, at = line+strings.Count(text[at:offset], "\n"), offset
		lines = append(lines, line)
	}
	return lines
}

func listLines(lines []int) string {
	if len(lines) == 1 {
		return "line " + strconv.Itoa(lines[0])
	}
	var words []string
	for _, line := range lines {
		words = append(words, strconv.Itoa(line))
	}
	if len(words) > maxListed {
		words = append(words[:maxListed], "and more")
	}
	return "lines " + strings.Join(words, ", ")
}

// miss shows the run of lines that shares the most three-byte pieces with old.
func miss(text, old string) error {
	pieces := func(line string, visit func(hash uint16)) {
		for i := 2; i < len(line); i++ {
			visit(uint16(line[i-2])*961 + uint16(line[i-1])*31 + uint16(line[i]))
		}
	}
	var wanted [1 << 16]bool
	height, total := 0, 0
	for line := range strings.Lines(strings.Trim(old, "\n")) {
		height++
		pieces(squeeze(line), func(hash uint16) { wanted[hash], total = true, total+1 })
	}
	var scores []int32
	var sum, best int32
	end := 0
	for line := range strings.Lines(text) {
		var hits, others int32
		pieces(squeeze(line), func(hash uint16) {
			if wanted[hash] {
				hits++
			} else {
				others++
			}
		})
		scores = append(scores, 4*hits-min(others, 2*hits))
		sum += scores[len(scores)-1]
		if len(scores) > height {
			sum -= scores[len(scores)-1-height]
		}
		if sum > best {
			best, end = sum, len(scores)
		}
	}
	if int(best) <= total/2 {
		return errors.New("old was not found, nor anything like it. Read the file again and copy the text exactly")
	}
	shown, n := listing{room: 40}, 0
	for line := range strings.Lines(text) {
		if n++; n >= end-height && (n > end+1 || !shown.add(fmt.Sprintf("%d: %s", n, excerpt([]byte(line), 0)))) {
			break
		}
	}
	return fmt.Errorf("old was not found. Copy it exactly, without line numbers. The closest passage is:\n%s", valid(shown.String()))
}
