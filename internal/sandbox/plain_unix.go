//go:build unix

package sandbox

import (
	"os"
	"strings"

	"chela/internal/textfile"
)

// shellWords are the shell's own commands and keywords. Some are programs too, but behave otherwise.
const shellWords = `. : alias bg bind break builtin caller case cd chdir command compgen complete compopt continue coproc
	declare dirs disown do done echo elif else enable esac eval exec exit export false fc fg fi for function getopts hash help
	history if in jobs kill let local logout mapfile popd printf pushd pwd read readarray readonly return select set shift shopt
	source suspend test then time times trap true type typeset ulimit umask unalias unset until wait while`

// plainWords splits a command for which the shell would do nothing but remove quotes and run a
// program. For any other it returns nil. Starting the shell costs more than most such programs do.
func plainWords(command string) (words []string) {
	var word []byte
	for rest := command + " "; rest != ""; rest = rest[1:] {
		switch c := rest[0]; {
		case c == ' ':
			if word != nil {
				words, word = append(words, string(word)), nil
			}
		case c == '\'' || c == '"':
			quoted, _, closed := strings.Cut(rest[1:], rest[:1])
			if !closed || c == '"' && strings.ContainsAny(quoted, "$`\\") {
				return nil
			}
			word, rest = append(append([]byte{}, word...), quoted...), rest[len(quoted)+1:]
		case 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z', '0' <= c && c <= '9', strings.IndexByte("_-./,:+@=", c) >= 0:
			word = append(word, c)
		default:
			return nil
		}
	}
	if len(words) == 0 || strings.Contains(words[0], "=") || textfile.OneOf(words[0], shellWords) {
		return nil
	}
	return words
}

// findProgram returns the file that the shell would run for name, or "".
func findProgram(name string, searchPath []string) string {
	if strings.Contains(name, "/") {
		return name
	}
	for _, dir := range searchPath {
		if info, err := os.Stat(dir + "/" + name); err == nil && isProgram(info) {
			return dir + "/" + name
		}
	}
	return ""
}
