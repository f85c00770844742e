package wiki

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"unicode"

	"chela/internal/memory"
	"chela/internal/textfile"
)

// page is a file's entry. Its Bucket is its layer, and its Confidence its trust.
type page struct {
	memory.Entry
	state
	// front is the lines of the front matter, with any keys of a person's own.
	front []string
}

type state struct {
	File  string `json:"file"`
	Stamp string `json:"stamp"`
	// Edited says that a person has written in it.
	Edited bool `json:"edited,omitempty"`
}

var layers = []string{"identity", "core", "context", "deep"}

func stands(layer string) bool { return layer == "identity" || layer == "core" }

// key is the same for all spellings of a title.
func key(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.L, unicode.M, unicode.N) || r == '+' || r == '#' {
			return r
		}
		return -1
	}, strings.TrimPrefix(strings.ToLower(strings.TrimSpace(text)), "the "))
}

func (p *page) field(name string) (at int, value string) {
	for i, line := range p.front {
		if k, v, ok := strings.Cut(line, ":"); ok && strings.EqualFold(strings.TrimRight(k, " "), name) {
			return i, strings.Trim(v, " \t\u00a0\"'")
		}
	}
	return -1, ""
}

func (p *page) get(name string) string { _, value := p.field(name); return value }

// set leaves out what would make the line more than a plain value in YAML.
func (p *page) set(name, value string) {
	line := name + ": " + strings.TrimLeft(strings.NewReplacer(": ", " ", " #", " ").Replace(textfile.OneLine(value)), "-?:,[]{}#&*!|>'\"%@` ")
	switch at, _ := p.field(name); {
	case at >= 0 && value == "":
		p.front = slices.Delete(p.front, at, at+1)
	case at >= 0:
		p.front[at] = line
	case value != "":
		p.front = append(p.front, line)
	}
}

func stampOf(info fs.FileInfo) string { return fmt.Sprint(info.Size(), " ", info.ModTime().UnixNano()) }

// read takes a page's text from its file. One that is not as Chela left it was edited by a person.
func (p *page) read(root *os.Root) error {
	info, err := root.Stat(p.File)
	if err != nil {
		return err
	}
	data, err := textfile.Read(root, p.File, maxPage)
	old, text := p.Text, textfile.Decode(data)
	p.front, text = textfile.FrontMatter(text)
	if p.Text = strings.TrimSpace(text); p.Stamp != stampOf(info) && p.Text != old {
		p.Edited, p.Confidence, p.Time = true, personTrust, info.ModTime()
	}
	p.Stamp = stampOf(info)
	return err
}

func (s space) entry(p *page) (memory.Entry, error) {
	redactor, err := s.Runner.Guard.Redactor(s.Audience)
	if err != nil {
		return p.Entry, err
	}
	p.ID, p.Kind, p.Agent, p.Owner, p.Source = s.id("p", p.File), memory.Page, s.Agent, s.Audience, "wiki"
	p.Author, p.Untrusted, p.Text = p.get("authors"), p.get("untrusted"), redactor.Redact(p.Text)
	if p.Bucket = strings.ToLower(p.get("layer")); !slices.Contains(layers, p.Bucket) {
		p.Bucket = "context"
	}
	p.Data, err = json.Marshal(p.state)
	return p.Entry, err
}

func titleOf(file string) string { return strings.TrimSuffix(path.Base(file), path.Ext(file)) }

// sign adds an author, and marks what came from untrusted content.
func (p *page) sign(author, untrusted string) {
	if known := p.get("authors"); !slices.Contains(strings.Split(known, ", "), author) {
		p.set("authors", strings.TrimPrefix(known+", "+author, ", "))
	}
	p.set("untrusted", cmp.Or(p.get("untrusted"), untrusted))
}

func (p *page) move(by float64) { p.Confidence = min(max(p.Confidence+by, 0.05), 1) }
