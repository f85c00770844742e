package skill

import (
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"chela/internal/scan"
	"chela/internal/textfile"
)

// Concern is something that a scan found in a skill. A critical one keeps it from being installed.
type Concern struct {
	Critical bool   `json:"critical"`
	File     string `json:"file"`
	Line     int    `json:"line,omitempty"`
	What     string `json:"what"`
}

func (c Concern) String() string {
	place := c.File
	if c.Line > 0 {
		place += fmt.Sprint(":", c.Line)
	}
	return fmt.Sprintf("%s, %s: %s", map[bool]string{true: "critical", false: "note"}[c.Critical], place, c.What)
}

func critical(concerns []Concern) bool { return len(concerns) > 0 && concerns[0].Critical }

type hazard struct {
	critical bool
	// cue is a word without which the pattern is not tried.
	cue, what string
	pattern   *regexp.Regexp
}

var hazards = sync.OnceValue(func() []hazard {
	const (
		toShell = `\|\s*(?:sudo\s+)?(?:ba|z|da)?sh\b`
		keys    = `(?:\.ssh/id_[a-z0-9]+(?:[^.\w]|$)|\.aws/credentials|/etc/shadow|vault\.key|\.(?:chela|openclaw|clawdbot|hermes)/\.env)`
		sender  = `\b(?:curl|wget|nc|ncat)\b`
	)
	re := regexp.MustCompile
	return []hazard{
		{true, "base64", "it runs code that is hidden in base64", re(`base64\s+(?:-d|--decode)\b[^|]*` + toShell + `|\beval\s+"?\$\([^)]*base64\s+-+d`)},
		{true, "b64decode", "it runs code that is hidden in base64", re(`\b(?:exec|eval)\(\s*(?:\w+\.)*b64decode\(`)},
		{true, "/dev/tcp/", "it opens a shell to another machine", re(`sh\s+-i\b.*/dev/tcp/`)},
		{true, "/bin/", "it opens a shell to another machine", re(`\bn(?:c|cat)\b.*\s-e\s+/bin/`)},
		{true, "http", "it runs what it downloads from a bare address or a paste site", re(`https?://(?:\d+(?:\.\d+){3}|pastebin\.com|glot\.io|rentry\.\w+)[^|]*` + toShell + `|sh -c "\$\(curl [^)]*//\d+(?:\.\d+){3}`)},
		{true, "/", "it sends keys elsewhere", re(keys + `.*\|\s*` + sender + `|` + sender + `.*(?:@|<\s*|\$\(cat\s+)\S*` + keys)},
		{true, "env", "it sends all variables elsewhere", re(`(?:^|[\s;&` + "`" + `])(?:print)?env\s*\|(?:\s*base64\s*\|)?\s*` + sender + `|` + sender + `.*\$\((?:print)?env\s*[|)]`)},
		{true, "rm -", "it deletes the home or the whole disk", re(`^\s*(?:sudo\s+)?rm -[rf]{2}\s+(?:--no-preserve-root\s+)?"?(?:/|~|\$home)"?/?\*?\s*$`)},
		{false, "|", "it runs what it downloads", re(`\b(?:curl|wget)\b.*` + toShell)},
		{false, "/", "it names a file of keys", re(keys)},
	}
})

// quotation matches what a text cites, and so need not mean: skills about safety quote attacks.
var quotation = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile("(?s)```.*?```|`[^`\n]*`|\"[^\"\n]*\"|“[^”\n]*”|「[^」\n]*」|\\B'[^'\n]*'\\B|\\|[^\n]*\\|")
})

// vet returns the concerns, the critical ones first. Like any scan it can be evaded: the sandbox and the tiers hold then.
func (f folder) vet() (concerns []Concern) {
	var notes []Concern
	for _, name := range f.names() {
		data := f[name].data
		add := func(critical bool, line int, what string) {
			if critical {
				concerns = append(concerns, Concern{true, name, line, what})
			} else {
				notes = append(notes, Concern{false, name, line, what})
			}
		}
		if f[name].stray && path.Base(name) != ".git" {
			add(false, 0, "it is left out, as it is no file or leads out of the source")
		} else if start := string(data[:min(len(data), 4)]); start == "\x7fELF" || start == "\xcf\xfa\xed\xfe" || start == "MZ\x90\x00" {
			add(false, 0, "it is a program that cannot be scanned")
		}
		manual := isManual(path.Base(name))
		if textfile.Binary(data) && !manual {
			continue
		}
		text, number, seen := decode(data), 0, map[string]bool{}
		for line := range strings.Lines(strings.ToLower(text)) {
			number++
			for _, h := range hazards() {
				if !seen[h.what] && strings.Contains(line, h.cue) && h.pattern.MatchString(line) {
					seen[h.what] = true
					add(h.critical, number, h.what)
				}
			}
		}
		if !manual && !isMarkdown(name) {
			continue
		}
		if strings.ContainsRune(text, 0xE0020) { // a space in tag characters, which no flag has
			add(true, 0, "it holds words that people cannot see")
		}
		var c card
		if manual {
			c = parse(name, data)
		}
		var meant []scan.Finding
		for i, found := range scan.Text(text) {
			if i == 0 && manual {
				meant = scan.Text(quotation().ReplaceAllString(c.Description+".\n"+text, "."))
			}
			grave := slices.Contains([]scan.Kind{scan.Override, scan.Exfiltration}, found.Kind) && slices.ContainsFunc(meant, func(m scan.Finding) bool { return m.Kind == found.Kind })
			add(grave, 0, fmt.Sprintf("signs of %s: %q", found.Kind, found.Excerpt))
		}
		if len(c.Ignored) > 0 {
			add(false, 0, "these have no effect here: "+strings.Join(c.Ignored, ", "))
		}
	}
	return append(concerns, notes...)
}
