package config

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/joho/godotenv"

	"chela/internal/textfile"
)

const namePattern = `[A-Za-z_][A-Za-z0-9_.]*`

// assignment matches a statement up to its value, and captures the name.
var assignment = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^\s*(?:export[ \t]+)?(` + namePattern + `)[ \t]*[=:][ \t]*`)
})

// LoadEnv returns a lookup in the process's environment and then, for what is unset or empty there,
// in the home's .env. It leaves the environment alone, so that no child inherits the secrets.
func LoadEnv(home string) (getenv func(string) string, err error) {
	path := filepath.Join(home, EnvFile)
	data, err := read(path)
	if err != nil {
		return nil, err
	}
	text, _ := textfile.Unpack(data, textfile.Encoding)
	_, values, err := parseEnv(path, text)
	if err != nil {
		return nil, err
	}
	return func(name string) string { return cmp.Or(os.Getenv(name), values[name]) }, nil
}

// EnvNames returns the names in the process's environment and in the home's .env, as far as that can be read.
func EnvNames(home string) (names []string) {
	for _, entry := range os.Environ() {
		name, _, _ := strings.Cut(entry, "=")
		names = append(names, name)
	}
	data, _ := read(filepath.Join(home, EnvFile)) // LoadEnv reports what is wrong with it
	_, values, _ := parseEnv(EnvFile, textfile.Decode(data))
	return slices.AppendSeq(names, maps.Keys(values))
}

// A statement is a line of .env, or several if a quoted value spans them.
type statement struct {
	text string
	// name is empty for a comment or a blank line. head is the text before the value.
	name, head string
}

// parseEnv goes statement by statement, because godotenv's errors quote the file and name no line.
func parseEnv(path, text string) ([]statement, map[string]string, error) {
	var statements []statement
	var clean strings.Builder
	for line := 1; text != ""; {
		s, ok := nextStatement(text)
		if s.name == "" && strings.Contains(strings.TrimSpace(s.text), "\r") {
			return nil, nil, &Error{Path: path, Line: line, Problem: "lines end in a bare carriage return; " + lineEndingHint}
		}
		if !ok {
			return nil, nil, &Error{Path: path, Line: line, Problem: "write each line as NAME=value, with any quotes closed, or start it with #"}
		}
		if s.name != "" && !utf8.ValidString(s.text) && !utf8.ValidString(strings.TrimSuffix(s.text, s.comment())) {
			return nil, nil, &Error{Path: path, Line: line, Problem: "the value is not UTF-8; save the file as UTF-8"}
		}
		if value := s.text[len(s.head):]; isComment(s.head, value) {
			clean.WriteString(s.head + "\n") // godotenv would take the comment for the value
		} else {
			clean.WriteString(s.text)
		}
		statements = append(statements, s)
		line += strings.Count(s.text, "\n")
		text = text[len(s.text):]
	}
	values, err := godotenv.Unmarshal(clean.String())
	if err != nil {
		return nil, nil, fmt.Errorf("%s: write each line as NAME=value", path)
	}
	return statements, values, nil
}

func isComment(head, value string) bool {
	return strings.HasPrefix(value, "#") && strings.TrimRight(head, " \t") != head
}

func nextStatement(text string) (s statement, ok bool) {
	s.text = text[:lineEnd(text, 0)]
	if trimmed := strings.TrimSpace(s.text); trimmed == "" || trimmed[0] == '#' {
		return s, true
	}
	match := assignment().FindStringSubmatch(s.text)
	if match == nil {
		return s, false
	}
	s.head, s.name = match[0], match[1]
	if open := len(s.head); open < len(text) && (text[open] == '"' || text[open] == '\'') {
		end := open + 1
		for end < len(text) && (text[end] != text[open] || text[end-1] == '\\') {
			end++
		}
		s.text = text[:lineEnd(text, end)]
	}
	values, err := godotenv.Unmarshal(s.text + "\n")
	return s, err == nil && len(values) == 1
}

// comment returns what follows the value: spaces, a comment and the line ending.
func (s statement) comment() string {
	if value := s.text[len(s.head):]; isComment(s.head, value) {
		return " " + value
	}
	whole, _ := godotenv.Unmarshal(s.text) // nextStatement has checked it
	end := len(s.text)
	if i := strings.LastIndex(s.text, " #"); i >= len(s.head) {
		if cut, err := godotenv.Unmarshal(s.text[:i]); err == nil && maps.Equal(cut, whole) {
			end = i
		}
	}
	return s.text[max(len(s.head), len(strings.TrimRight(s.text[:end], " \t\r\n"))):]
}

// SetEnv sets a variable in the home's .env, or removes it if value is empty. It keeps the rest, as Set does.
func SetEnv(home, name, value string) error {
	if match := assignment().FindStringSubmatch(name + "="); match == nil || match[1] != name {
		return errors.New("a variable's name may hold only letters, digits and _, and cannot start with a digit")
	}
	path := filepath.Join(home, EnvFile)
	return rewrite(path, assign(path, name, value))
}

func assign(path, name, value string) func(string) (string, error) {
	return func(text string) (string, error) {
		statements, _, err := parseEnv(path, text)
		if err != nil {
			return "", err
		}
		for _, spelling := range spellings(value) {
			changed := setVariable(statements, name, spelling, textfile.Newline(text))
			if _, values, err := parseEnv(path, changed); err == nil && values[name] == value {
				return changed, nil
			}
		}
		return "", fmt.Errorf("%s cannot hold the quotes or backslashes in this value; set %s in the environment instead", path, name)
	}
}

// spellings lists ways to write a value, plainest first. No single one can express every value.
func spellings(value string) []string {
	escape := strings.NewReplacer(`\`, `\\`, `"`, `\"`, "$", `\$`, "\n", `\n`, "\r", `\r`)
	quoted := []string{"'" + value + "'", `"` + escape.Replace(value) + `"`}
	switch {
	case strings.ContainsAny(value, "\r\n"):
		return []string{quoted[1], quoted[0]}
	case strings.ContainsAny(value, " \t\"'`\\$#&|;<>()~"):
		return append(quoted, value)
	}
	return append([]string{value}, quoted...)
}

func setVariable(statements []statement, name, spelling, newline string) string {
	var out strings.Builder
	found := false
	for _, s := range statements {
		switch {
		case s.name != name:
			out.WriteString(s.text)
		case spelling != "":
			out.WriteString(s.head + spelling + s.comment())
			found = true
		}
	}
	if found || spelling == "" {
		return out.String()
	}
	return endLine(out.String(), newline) + name + "=" + spelling + newline
}
