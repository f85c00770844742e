package guard

import (
	"slices"
	"strings"
)

// parsePowerShell claims nothing that sh's grammar would be needed for: there, # or \ or a quote can hide a statement that
// PowerShell runs. So no command only looks, a grant binds to the very text, and any word may be a file or a host.
func parsePowerShell(line string) command {
	words := strings.FieldsFunc(strings.ReplaceAll(line, "`", ""), func(r rune) bool { return strings.ContainsRune(" \t\r\n;|&<>(){},='\"‘’“”", r) })
	c := command{canonical: strings.TrimSpace(line), calls: []string{strings.Join(words, " ")}, words: slices.Clone(words), changes: words}
	for _, text := range quoted().FindAllString(line, -1) {
		c.words = append(c.words, text[1:len(text)-1])
	}
	c.reach(words, true)
	return c
}
