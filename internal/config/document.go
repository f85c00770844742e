package config

import (
	"errors"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// keyPath leads to a value. An item of a list is a part such as "[0]".
type keyPath []string

func (p keyPath) with(parts ...string) keyPath { return slices.Concat(p, parts) }

func (p keyPath) item(i int) keyPath { return p.with("[" + strconv.Itoa(i) + "]") }

func (p keyPath) under(prefix keyPath) bool {
	return len(p) >= len(prefix) && slices.Equal(p[:len(prefix)], prefix)
}

func (p keyPath) String() string { return strings.ReplaceAll(strings.Join(p, "."), ".[", "[") }

// An entry is where a table's header, a key with its value, or an item of a list stands in the text.
type entry struct {
	path keyPath
	kind unstable.Kind
	// The key spans from start, and the value from value to end.
	start, value, end int
	// depth is how much of path comes from the enclosing table. inline says that it is in braces.
	depth  int
	inline bool
}

// A document is a TOML file's values and their places.
type document struct {
	file, text string
	tree       map[string]any
	entries    []entry
}

func parse(file, text string) (*document, error) {
	d := &document{file: file, text: text, tree: map[string]any{}}
	d.index()
	err := toml.Unmarshal([]byte(text), &d.tree)
	if syntax, ok := errors.AsType[*toml.DecodeError](err); ok {
		return nil, d.syntaxError(syntax)
	}
	return d, err
}

// index records entries up to the first syntax error.
func (d *document) index() {
	var parser unstable.Parser
	parser.Reset([]byte(d.text))
	var table keyPath
	items := map[string]int{} // how many times each [[header]] has been seen
	for parser.NextExpression() {
		node := parser.Expression()
		if node.Kind == unstable.KeyValue {
			d.indexPair(node, table, false)
			continue
		}
		parts, start, end := keyOf(node)
		table = nil
		for i, part := range parts {
			table = table.with(part)
			if node.Kind == unstable.ArrayTable && i == len(parts)-1 {
				items[table.String()]++
			}
			if n := items[table.String()]; n > 0 {
				table = table.item(n - 1)
			}
		}
		d.entries = append(d.entries, entry{path: table, kind: node.Kind, start: start, value: end, end: end, depth: len(table)})
	}
}

func (d *document) indexPair(node *unstable.Node, table keyPath, inline bool) {
	parts, start, keyEnd := keyOf(node)
	value := len(d.text) - len(strings.TrimLeft(d.text[keyEnd:], " \t="))
	d.indexValue(node.Value(), entry{
		path: table.with(parts...), start: start, value: value, end: int(node.Raw.Offset + node.Raw.Length),
		depth: len(table), inline: inline,
	})
}

func (d *document) indexValue(node *unstable.Node, e entry) {
	e.kind = node.Kind
	d.entries = append(d.entries, e)
	for i, children := 0, node.Children(); children.Next(); i++ {
		child := children.Node()
		if node.Kind == unstable.InlineTable {
			d.indexPair(child, e.path, true)
			continue
		}
		start := max(int(child.Raw.Offset), e.value) // a nested list has no range of its own
		d.indexValue(child, entry{path: e.path.item(i), start: start, value: start, end: start + int(child.Raw.Length), depth: len(e.path), inline: true})
	}
}

func keyOf(node *unstable.Node) (parts []string, start, end int) {
	for keys := node.Key(); keys.Next(); {
		key := keys.Node()
		if parts == nil {
			start = int(key.Raw.Offset)
		}
		parts, end = append(parts, string(key.Data)), int(key.Raw.Offset+key.Raw.Length)
	}
	return parts, start, end
}

// find returns the first entry at or under path or, failing that, under its nearest parent.
func (d *document) find(path keyPath) entry {
	for ; len(path) > 0; path = path[:len(path)-1] {
		if i := slices.IndexFunc(d.entries, func(e entry) bool { return e.path.under(path) }); i >= 0 {
			return d.entries[i]
		}
	}
	return entry{}
}

func (d *document) line(offset int) int { return 1 + strings.Count(d.text[:offset], "\n") }

func (d *document) errorAt(path keyPath, problem string) *Error {
	return &Error{d.file, d.line(d.find(path).start), path.String(), problem}
}

func lineStart(text string, offset int) int { return strings.LastIndexByte(text[:offset], '\n') + 1 }

// lineEnd returns the offset after the line ending.
func lineEnd(text string, offset int) int {
	if i := strings.IndexByte(text[offset:], '\n'); i >= 0 {
		return offset + i + 1
	}
	return len(text)
}

func (d *document) syntaxError(err *toml.DecodeError) *Error {
	line, _ := err.Position()
	start := 0
	for range line - 1 {
		start = lineEnd(d.text, start)
	}
	end := lineEnd(d.text, start)
	message := strings.TrimPrefix(err.Error(), "toml: ")
	var table keyPath
	parsed := 0
	for _, e := range d.entries {
		if e.start >= end {
			break
		}
		if e.inline {
			continue
		}
		if e.end > start { // it is well formed, so it clashes with another or is out of range
			if strings.Contains(message, "already") || strings.Contains(message, "should be") {
				message = "is already set on line " + strconv.Itoa(d.line(d.find(e.path).start)) + "; keep one of the two"
			} else {
				message = "is not a number or date that TOML can hold; put it in quotes"
			}
			return &Error{d.file, line, e.path.String(), message}
		}
		table, parsed = e.path[:e.depth], lineEnd(d.text, e.end)
	}
	// The broken expression is the first after those that parsed. Its start may be a pasted secret,
	// so it is named only if it looks like one of our keys.
	broken := regexp.MustCompile(`^(?:\s|#.*)*(?:(\[)|([a-z_.]{1,32})[ \t]*[=:])?`).FindStringSubmatch(d.text[parsed:])
	hint := `write key = "text", with text in straight double quotes, or key = ["a", "b"] for a list`
	switch {
	case broken[1] != "":
		table, hint = nil, "write a table's name as [name] or [name.part], on a line of its own"
	case broken[2] != "":
		table = table.with(broken[2])
	}
	switch {
	case strings.Contains(strings.TrimSpace(d.text[start:end]), "\r"):
		hint = lineEndingHint
	case strings.Contains(message, "U+00A0"), strings.Contains(strings.SplitN(d.text[start:end], `"`, 2)[0], "\u00a0"):
		hint = "the line has a no-break space; type a plain one in its place"
	case strings.Contains(message, "escape"):
		hint = `put text that has backslashes in single quotes, as in 'C:\folder'`
	case strings.Contains(message, "UTF-8"):
		hint = "save the file as UTF-8"
	}
	message = regexp.MustCompile(`( but got|:)? U\+[0-9A-F]+( '.')?`).ReplaceAllString(message, "") // a character of the value
	return &Error{d.file, line, table.String(), "not valid TOML (" + message + "); " + hint}
}
