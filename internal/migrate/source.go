package migrate

import (
	"bytes"
	"cmp"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/joho/godotenv"

	"chela/internal/textfile"
)

// tree is a piece of another program's JSON or YAML, whose shape differs between its versions. What is missing is empty.
type tree struct{ value any }

func (t tree) at(keys ...string) tree {
	for _, key := range keys {
		table, _ := t.value.(map[string]any)
		t.value = table[key]
	}
	return t
}

// text returns the first of the keys' values that is a text or a number, or with no keys its own.
func (t tree) text(keys ...string) (text string) {
	for _, key := range keys {
		text = cmp.Or(text, t.at(key).text())
	}
	if len(keys) > 0 {
		return text
	}
	switch v := t.value.(type) {
	case string:
		return v
	case float64:
		return strconv.FormatFloat(v, 'f', -1, 64)
	case int, int64:
		return fmt.Sprint(v)
	}
	return text
}

func (t tree) number(key string) int { n, _ := strconv.ParseFloat(t.at(key).text(), 64); return int(n) }

// list takes a single value for a list of one.
func (t tree) list() (all []tree) {
	values, isList := t.value.([]any)
	if !isList && t.value != nil {
		return []tree{t}
	}
	for _, value := range values {
		all = append(all, tree{value})
	}
	return all
}

func (t tree) texts() (all []string) {
	for _, item := range t.list() {
		all = append(all, item.text())
	}
	return all
}

func (t tree) keys() []string {
	table, _ := t.value.(map[string]any)
	return slices.Sorted(maps.Keys(table))
}

// rest lists the settings that were not read.
func (p *Plan) rest(file string, t tree, read ...string) {
	if keys := slices.DeleteFunc(t.keys(), func(key string) bool { return slices.Contains(read, key) }); len(keys) > 0 {
		p.skip(file+" ("+strings.Join(keys, ", ")+")", "these settings are not carried over")
	}
}

func expand(path string) string {
	if user, err := os.UserHomeDir(); err == nil && (path == "~" || strings.HasPrefix(path, "~/")) {
		return filepath.Join(user, path[1:])
	}
	return path
}

func children(dir ...string) (names []string) {
	entries, _ := os.ReadDir(filepath.Join(dir...)) // most of these folders are optional
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// read returns a file's bytes, or none. An agent could write there, so a link that leaves the folder is not followed.
func (p *Plan) read(dir, name string) (data []byte) {
	data, err := textfile.ReadIn(dir, name, 1<<30)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		p.skip(filepath.Join(dir, name), err)
	}
	return data
}

// settingsFile reads a file that only the user writes, and so may be a link to anywhere.
func (p *Plan) settingsFile(path string) []byte {
	path = textfile.Resolve(path)
	return []byte(textfile.Decode(p.read(filepath.Dir(path), filepath.Base(path))))
}

func (p *Plan) parse(path string, unmarshal func([]byte, any) error) (t tree) {
	if data := p.settingsFile(path); len(bytes.TrimSpace(data)) > 0 {
		if err := unmarshal(data, &t.value); err != nil {
			p.skip(path, fmt.Sprint("it cannot be read: ", err))
		}
	}
	return t
}

// mainSettings must be readable: without them, no one knows the zone, the secrets, or whose anything is.
func (p *Plan) mainSettings(path string, unmarshal func([]byte, any) error) (tree, error) {
	before := len(p.skipped)
	t := p.parse(path, unmarshal)
	if len(p.skipped) > before {
		return t, errors.New(p.skipped[before])
	}
	p.hideAll("", t)
	return t, nil
}

func (p *Plan) dotenv(dir string) map[string]string {
	values, err := godotenv.UnmarshalBytes(p.settingsFile(filepath.Join(dir, ".env")))
	if err != nil { // its words would quote the file
		p.skip(filepath.Join(dir, ".env"), "a line is not NAME=value, so what follows it was not read")
	}
	for name, value := range values {
		p.hideAll(name, tree{value})
	}
	return values
}

// hideAll notes each value that is named as a secret, used or not, since an agent that read its settings left them in a chat.
func (p *Plan) hideAll(name string, t tree) {
	switch value := t.value.(type) {
	case string:
		name = strings.ToLower(name)
		variable := strings.Contains(value, "_") && value == strings.ToUpper(value)
		if !variable && name != "sessionkey" && slices.ContainsFunc([]string{"key", "token", "secret", "password", "access", "refresh"}, func(end string) bool { return strings.HasSuffix(name, end) }) {
			p.hide(value)
		}
	case []any:
		for _, item := range value {
			p.hideAll(name, tree{item})
		}
	case map[string]any:
		for key, item := range value {
			p.hideAll(key, tree{item})
		}
	}
}

// query calls each for the rows of a query, with their columns by name. A table that this version lacks has none.
type query func(text string, each func(row tree))

// database reads a copy of an SQLite file, since even a reader writes to the original's -shm and may merge its -wal.
func (p *Plan) database(path string, read func(query)) {
	if !textfile.Exists(path) {
		return
	}
	dir := filepath.Join(p.home, "cache", "import")
	defer os.RemoveAll(dir)
	var db *sql.DB
	err := snapshot(path, dir)
	if err == nil {
		db, err = sql.Open("sqlite", "file:"+(&url.URL{Path: filepath.ToSlash(filepath.Join(dir, "db"))}).EscapedPath())
	}
	if err != nil {
		p.skip(path, err)
		return
	}
	defer db.Close()
	read(func(text string, each func(tree)) {
		if err := p.rows(db, text, each); err != nil && !strings.Contains(err.Error(), "no such table") {
			p.skip(path, err)
		}
	})
}

func (p *Plan) rows(db *sql.DB, text string, each func(tree)) error {
	rows, err := db.QueryContext(p.ctx, text)
	if err != nil {
		return err
	}
	defer rows.Close()
	names, err := rows.Columns()
	values, into, row := make([]any, len(names)), make([]any, len(names)), map[string]any{}
	for i := range values {
		into[i] = &values[i]
	}
	for err == nil && rows.Next() {
		err = rows.Scan(into...)
		for i, name := range names {
			row[name] = values[i]
		}
		each(tree{row})
	}
	return cmp.Or(err, rows.Err())
}

// snapshot copies a store that may be in use. The copy is whole if, meanwhile, the log was only added to:
// the file was not written, and the log's header, which changes when it starts over, is the same.
func snapshot(path, dir string) (err error) {
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return err
	}
	state := func() string {
		header, stamp := make([]byte, 32), ""
		if f, err := os.Open(path + "-wal"); err == nil {
			_, _ = f.Read(header) // it may be empty
			f.Close()
		}
		if info, err := os.Stat(path); err == nil {
			stamp = fmt.Sprint(info.Size(), info.ModTime())
		}
		return stamp + string(header)
	}
	for range 10 {
		before := state()
		err := cmp.Or(os.RemoveAll(dir), os.MkdirAll(dir, 0o700))
		for _, end := range []string{"", "-wal", "-journal"} {
			err = cmp.Or(err, copyFile(path+end, filepath.Join(dir, "db"+end)))
		}
		if err != nil || state() == before {
			return err
		}
	}
	return errors.New("it kept changing while it was read; stop the program, and import again")
}

func copyFile(from, to string) error {
	in, err := os.Open(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.Create(to)
	if err != nil {
		return err
	}
	_, err = io.Copy(out, in)
	return cmp.Or(err, out.Close())
}

func (t tree) json() string { data, _ := json.Marshal(t.value); return string(data) } // it came from JSON

// decode reads JSON in a column or a line. What is not JSON is empty.
func decode(text string) (t tree) { _ = json.Unmarshal([]byte(text), &t.value); return t }
