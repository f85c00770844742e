package migrate

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	"github.com/gofrs/flock"

	"chela/internal/agent"
	"chela/internal/client"
	"chela/internal/memory"
	"chela/internal/skill"
	"chela/internal/textfile"
)

// blankForm holds digests of the lines of OpenClaw's USER.md and IDENTITY.md as it installs them, which say nothing of anyone.
const blankForm = `0c1a09d2 10b0476a 113ad2ad 1cbcc605 1fc38208 21fb60fe 2339fb33 272afc3f 33c55171 35203405 455fdc04 496a1155 4eee01ef 500b3807
665228b6 68c0c36f 7558d38e 9d65fccc ac1488c7 b4a6820f b60680fe b93b5d23 bef2d8ee c0999871 c72b16ac cbed1c50 d8499f14 d98a646b
da4f7ea5 e12b6ce0 e27415e7 e3b42baf e847d386 eb647ddc eff4cf76 f50a6559 f833fe7e fc4d1eab`

func filledIn(text string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if !strings.Contains(blankForm, fmt.Sprintf("%.4x", sha256.Sum256([]byte(strings.TrimSpace(line))))) {
			kept.WriteString(line)
		}
	}
	if !slices.ContainsFunc(strings.Split(kept.String(), "\n"), hasWords) {
		return ""
	}
	return kept.String()
}

func hasWords(line string) bool {
	line = strings.Trim(line, "-*_`= \t")
	return line != "" && !strings.HasPrefix(line, "<!--") && !isHeading(line)
}

func isHeading(line string) bool {
	return strings.HasPrefix(line, "#") && strings.HasPrefix(strings.TrimLeft(line, "#"), " ")
}

func (p *Plan) folder(name string) string { return agent.Agents{Home: p.home}.Folder(name) }

func (p *Plan) text(dir, name string) string { return textfile.Decode(p.read(dir, name)) }

// addAgent comes before all else that is an agent's.
func (p *Plan) addAgent(name string) {
	if receipt := p.receipt("agent", name); !textfile.Exists(p.folder(name)) && p.fresh(receipt) {
		p.add("Persona", "the agent "+name, func() error { return os.MkdirAll(p.folder(name), 0o700) }, receipt)
	}
}

// edit changes a file of an agent's, under the lock that memory takes.
func (p *Plan) edit(who, name string, change func(root *os.Root, old []byte) ([]byte, error)) error {
	if err := os.MkdirAll(filepath.Join(p.folder(who), "workspace"), 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(p.folder(who))
	if err != nil {
		return err
	}
	defer root.Close()
	lock := flock.New(filepath.Join(p.folder(who), ".memory.lock"))
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()
	data, err := textfile.Read(root, name, 4<<20)
	if err == nil || errors.Is(err, fs.ErrNotExist) {
		data, err = change(root, data)
	}
	if err != nil {
		return err
	}
	return textfile.Write(root, name, data, 0o600)
}

// persona makes one file of the parts, and keeps the one that it replaces.
func (p *Plan) persona(who, name string, parts ...string) {
	text := strings.TrimSpace(strings.Join(parts, "\n\n"))
	receipt, shown := p.receipt("file", who, name, text), who+"/"+name
	if text == "" || !p.fresh(receipt) {
		return
	}
	path := filepath.Join(p.folder(who), name)
	kept := vacant(name+".before-import", "-", func(name string) bool { return textfile.Exists(filepath.Join(p.folder(who), name)) })
	if textfile.Exists(path) {
		shown += "; the present one is kept as " + filepath.Base(kept)
	}
	p.add("Persona", shown, func() error {
		return p.edit(who, name, func(root *os.Root, old []byte) (data []byte, err error) {
			if data = []byte(p.redactor().Redact(text) + "\n"); len(old) > 0 && !bytes.Equal(old, data) {
				err = textfile.Write(root, kept, old, 0o600)
			}
			return data, err
		})
	}, receipt)
}

// facts adds the new lines, under their headings, to USER.md or MEMORY.md, where each is a fact of the owner's.
func (p *Plan) facts(who, name string, lines []string) {
	var receipts, added []string
	heading, superseded := "## Imported", false
	for _, line := range lines {
		if isHeading(line) {
			heading = line
		}
		if !hasWords(line) {
			superseded = superseded || strings.Contains(line, "status: superseded")
		} else if superseded {
			superseded = false
			p.skip(fmt.Sprintf("%s/%s, %.40q", who, name, line), "it is marked as superseded")
		} else if receipt := p.receipt("fact", who, textfile.OneLine(line)); p.fresh(receipt) {
			if heading != "" {
				added = append(added, "", heading)
			}
			receipts, added, heading = append(receipts, receipt), append(added, line), ""
		}
	}
	if len(receipts) == 0 {
		return
	}
	p.add("Memory", fmt.Sprintf("%s, added to %s/%s", english.Plural(len(receipts), "fact", ""), who, name), func() error {
		return p.edit(who, name, func(_ *os.Root, old []byte) ([]byte, error) {
			text, pack := textfile.Unpack(old, textfile.Guess)
			newline := textfile.Newline(text)
			if more := p.redactor().Redact(strings.Join(added[1:], newline)) + newline; text == "" {
				text = more
			} else if !strings.Contains(text, more) { // as it does if a run was cut off before its receipt
				text += newline + more
			}
			if len(text) > 4<<20 {
				return nil, errors.New("the file would have over 4 MiB")
			}
			return pack(text), nil
		})
	}, receipts...)
}

// notes brings each paragraph of the Markdown files under dir/memory.
func (p *Plan) notes(who, dir string) {
	var entries []memory.Entry
	_ = fs.WalkDir(os.DirFS(dir), "memory", func(name string, file fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrNotExist), err == nil && file.IsDir():
			return nil
		case err == nil && !strings.EqualFold(filepath.Ext(name), ".md"):
			err = errors.New("it is not Markdown")
		case err == nil:
			err = memory.ReadRecords(name, bytes.NewReader(p.read(dir, name)), func(e memory.Entry, _ int) error {
				if e.ID = p.receipt("note", who, name, e.Text); p.fresh(e.ID) {
					entries = append(entries, memory.Entry{ID: e.ID, Kind: memory.Note, Agent: who, Text: e.Text, Title: e.Title, Time: e.Time, Source: p.Program + " " + name})
				}
				return nil
			})
		}
		if err != nil {
			p.skip(filepath.Join(dir, name), err)
		}
		return nil
	})
	text := english.Plural(len(entries), "note", "") + " of " + who
	for batch := range slices.Chunk(entries, 500) {
		var receipts []string
		for _, e := range batch {
			receipts = append(receipts, e.ID)
		}
		p.add("Memory", text, func() error {
			redactor := p.redactor()
			for i, e := range batch {
				batch[i].Text, batch[i].Title = redactor.Redact(e.Text), redactor.Redact(e.Title)
			}
			result, err := client.Do[memory.ImportResult](p.ctx, p.api, http.MethodPost, "/api/memory/import", memory.ImportRequest{Entries: batch, Replace: true})
			if result.Problem != "" {
				return errors.New(result.Problem)
			}
			return err
		}, receipts...)
		text = ""
	}
}

// skills installs each skill under top as the marketplace would, scan included. Those of another agent than main stay its own.
func (p *Plan) skills(who, top string, stock func(dir string) bool) {
	install := func(dir string, dryRun bool) (skill.Upshot, error) {
		as := map[bool]string{true: agent.Default, false: who}[dryRun] // who may not exist yet
		upshots, err := client.Do[[]skill.Upshot](p.ctx, p.api, http.MethodPost, "/api/skills/install?agent="+url.QueryEscape(as),
			skill.Chore{Name: dir, Private: who != agent.Default, DryRun: dryRun})
		u := append(upshots, skill.Upshot{})[0]
		if u.Failed {
			err = errors.New(u.Text)
		}
		return u, err
	}
	_ = fs.WalkDir(os.DirFS(top), ".", func(name string, entry fs.DirEntry, err error) error {
		dir := filepath.Join(top, name)
		switch {
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			p.skip(dir, err)
			return nil
		case err == nil && entry.Type()&fs.ModeSymlink != 0:
			p.skip(dir, "it is a link; give its target to `chela skill install`")
			return nil
		case err != nil || !entry.IsDir():
			return nil //nolint:nilerr // a home need have no skills
		case name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !slices.ContainsFunc(children(dir), func(name string) bool { return strings.EqualFold(name, "SKILL.md") }):
			return nil
		}
		if receipt := p.receipt("skill", who, dir); (stock == nil || !stock(dir)) && p.fresh(receipt) {
			if file := p.keyIn(dir); file != "" {
				p.skip(dir, "its file "+file+" holds a key, which all who use the skill could read; take it out, or import again with --secrets")
				return fs.SkipDir
			}
			u, err := install(dir, true)
			for _, concern := range u.Concerns {
				if concern.Critical || strings.Contains(concern.What, "left out") {
					p.skip(filepath.Join(dir, concern.File), concern.What)
				}
			}
			if err != nil {
				p.skip(dir, err)
			} else {
				p.add("Skill", u.Name+of(who)+"; untrusted until `chela skill trust "+u.Name+"`", func() error { _, err := install(dir, false); return err }, receipt)
			}
		}
		return fs.SkipDir
	})
}

// keyIn names a file of a skill that would bring a secret unasked.
func (p *Plan) keyIn(dir string) (found string) {
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, file fs.DirEntry, err error) error {
		if p.Secrets || found != "" {
			return fs.SkipAll
		} else if err == nil && file.Type().IsRegular() {
			data := p.read(dir, name)
			if file.Name() == ".env" || slices.ContainsFunc(p.secrets, func(key string) bool { return bytes.Contains(data, []byte(key)) }) {
				found = name
			}
		}
		return nil // the installer reports what it cannot read
	})
	return found
}

func of(who string) string { return map[bool]string{false: " of " + who}[who == agent.Default] }
