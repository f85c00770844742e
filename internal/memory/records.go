package memory

import (
	"bufio"
	"bytes"
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"golang.org/x/text/transform"

	"chela/internal/textfile"
	"chela/internal/when"
)

const maxRecord = 4 << 20

// ReadRecords reads a file of JSON Lines, a JSON array, or notes in Markdown or plain text, and gives each entry with its line.
// An entry with no ID gets one that it will get again, so that reading a file twice adds nothing.
func ReadRecords(name string, file io.Reader, each func(e Entry, line int) error) error {
	in := decoded(file)
	start, _ := in.Peek(4096)
	start, name = bytes.TrimSpace(start), filepath.Base(name)

	lines, repeats := map[[16]byte]int{}, map[[16]byte]int{}
	digest := func(parts ...string) [16]byte {
		sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
		return [16]byte(sum[:16])
	}
	emit := func(e Entry, line int) error {
		if e.Kind == "" { // else it is an export, and stays as it is
			e.Source = cmp.Or(e.Source, name)
		}
		if err := e.complete(); err != nil {
			return fmt.Errorf("line %d: %w", line, err)
		} else if e.ID == "" {
			key := digest(e.Text, e.Title, e.Speaker, e.Thread, e.Time.UTC().String())
			sum := digest(string(key[:]), strconv.Itoa(repeats[key]))
			repeats[key]++
			e.ID = fmt.Sprintf("%x", sum[:8])
		} else if key := digest(e.Owner, e.ID); lines[key] > 0 {
			return fmt.Errorf("line %d: the id %.60q is on line %d too", line, e.ID, lines[key])
		} else {
			lines[key] = line
		}
		return each(e, line)
	}
	switch kind := strings.ToLower(filepath.Ext(name)); {
	case bytes.IndexByte(start, 0) >= 0, slices.Contains([]string{".csv", ".tsv", ".pdf", ".html"}, kind):
		return errors.New("it is not JSON Lines, a JSON array, Markdown or plain text; documents go into the wiki")
	case strings.Contains(kind, "json"), bytes.HasPrefix(start, []byte(`{"`)), kind != ".md" && kind != ".txt" && bytes.IndexAny(start, "{[") == 0:
		return readJSON(in, func(fields map[string]json.RawMessage, line int) error {
			e, err := record(fields)
			if err != nil {
				return fmt.Errorf("line %d: %w", line, err)
			}
			return emit(e, line)
		})
	}
	day, _ := time.ParseInLocation(time.DateOnly, name[:min(len(name), len(time.DateOnly))], time.Local) // of a daily note
	return readNotes(in, day, emit)
}

// complete checks an entry that comes from outside, and gives it a kind.
func (e *Entry) complete() error {
	if e.Kind == "" && e.Speaker+e.Thread != "" {
		e.Kind = Turn
	}
	switch e.Kind = Kind(strings.ToLower(string(cmp.Or(e.Kind, Note)))); {
	case strings.TrimSpace(e.Text+e.Title) == "":
		return errors.New(`it has no "text"`)
	case !slices.Contains([]Kind{Fact, Note, Turn, Options, Page, Source}, e.Kind):
		return fmt.Errorf("the kind %.40q is not fact, note, turn, options, page or source", e.Kind)
	case e.Confidence < 0 || e.Confidence > 1:
		return errors.New("confidence must be from 0 to 1")
	case len(e.ID) > 1000 || len(e.Thread) > 1000:
		return errors.New("an id or a thread may have at most 1,000 bytes")
	}
	return nil
}

// readJSON gives each object of JSON Lines or of a JSON array, with its keys in lower case and the line on which it starts.
func readJSON(file io.Reader, each func(fields map[string]json.RawMessage, line int) error) error {
	var seen bytes.Buffer // what the decoder has read, from the offset counted on
	limit := &io.LimitedReader{R: file, N: 2 * maxRecord}
	decoder, line, counted := json.NewDecoder(io.TeeReader(limit, &seen)), 1, int64(0)
	array := decoder.More() && bytes.TrimSpace(seen.Bytes())[0] == '['
	if array {
		_, _ = decoder.Token() // which was just seen
	}
	for decoder.More() {
		line += bytes.Count(seen.Next(int(decoder.InputOffset()-counted)), []byte("\n"))
		counted, limit.N = decoder.InputOffset(), 2*maxRecord
		var fields map[string]json.RawMessage
		err := decoder.Decode(&fields)
		text := seen.Bytes()[:decoder.InputOffset()-counted]
		at := line + bytes.Count(seen.Bytes()[:seen.Len()-len(bytes.TrimLeft(seen.Bytes(), ", \t\r\n"))], []byte("\n"))
		switch _, other := errors.AsType[*json.UnmarshalTypeError](err); {
		case other:
			err = errors.New(`it is not an object such as {"text": "..."}`)
		case limit.N == 0, len(text) > maxRecord:
			err = errors.New("the record is larger than 4 MB")
		case err != nil:
			err = fmt.Errorf("it is not JSON: %w", err)
		case !utf8.Valid(text):
			err = errNotUTF8
		}
		if err != nil {
			return fmt.Errorf("line %d: %w", at, err)
		}
		for key, value := range fields {
			if plain := strings.ToLower(strings.TrimSpace(key)); plain != key && fields[plain] == nil {
				fields[plain] = value
				delete(fields, key)
			}
		}
		if err := each(fields, at); err != nil {
			return err
		}
	}
	_, err := decoder.Token()
	if array && err == nil {
		_, err = decoder.Token()
	} else if array {
		err = errors.New("the array has no end")
	}
	if !errors.Is(err, io.EOF) {
		line += bytes.Count(seen.Next(int(decoder.InputOffset()-counted)), []byte("\n"))
		return fmt.Errorf("line %d: it is not JSON: %w", line, cmp.Or(err, errors.New("there is more after the array")))
	}
	return nil
}

var errNotUTF8 = errors.New("it is not UTF-8; save the file in that encoding")

// record reads an entry from fields as people and other programs write them. Those that it does not know become its Data.
func record(fields map[string]json.RawMessage) (e Entry, err error) {
	for _, alias := range [][2]string{{"content", "text"}, {"timestamp", "time"}, {"date", "time"}, {"created_at", "time"}, {"role", "speaker"}} {
		if fields[alias[1]] == nil && fields[alias[0]] != nil {
			fields[alias[1]] = fields[alias[0]]
			delete(fields, alias[0])
		}
	}
	for _, f := range []struct {
		key  string
		into any
	}{{"text", &e.Text}, {"id", &e.ID}, {"kind", (*string)(&e.Kind)}, {"agent", &e.Agent}, {"owner", &e.Owner}, {"title", &e.Title}, {"bucket", &e.Bucket},
		{"speaker", &e.Speaker}, {"thread", &e.Thread}, {"time", &e.Time}, {"until", &e.Until}, {"used", &e.Used}, {"source", &e.Source}, {"author", &e.Author},
		{"untrusted", &e.Untrusted}, {"confidence", &e.Confidence}, {"pinned", &e.Pinned}, {"archived", &e.Archived}} {
		raw := fields[f.key]
		delete(fields, f.key)
		value := string(raw)
		if value == "" || value == "null" || value == `""` {
			continue
		} else if raw[0] == '{' || raw[0] == '[' || raw[0] == '"' && json.Unmarshal(raw, &value) != nil {
			return e, fmt.Errorf("%q must be one value, not a list or an object", f.key)
		}
		switch into := f.into.(type) {
		case *string:
			*into = value
		case *time.Time:
			*into, err = readTime(strings.TrimSpace(value))
		default:
			if json.Unmarshal([]byte(strings.ToLower(value)), into) != nil {
				err = fmt.Errorf("it cannot be %.40q", value)
			}
		}
		if err != nil {
			return e, fmt.Errorf("%q: %w", f.key, err)
		}
	}
	if e.Data = fields["data"]; len(fields) > int(flag(e.Data != nil)) {
		e.Data, err = json.Marshal(fields)
	}
	return e, err
}

func readTime(text string) (time.Time, error) {
	if t, err := time.Parse(time.RFC3339, text); err == nil {
		return t, nil
	} else if n, err := strconv.ParseFloat(text, 64); err == nil && n > 1e8 && n < 1e13 { // Unix time, in seconds or milliseconds
		return time.UnixMilli(int64(n * (1 + 999*flag(n < 1e11)))), nil
	}
	return when.Time(text, time.Local, time.Now())
}

// readNotes makes a note of each paragraph and each item of a list, titled by the heading above it.
func readNotes(in io.Reader, day time.Time, emit func(Entry, int) error) error {
	var note []string
	var title string
	var fenced, bare bool
	var first, size, n int
	flush := func(endOfSection bool) error {
		text := strings.TrimSpace(strings.Join(note, "\n"))
		if note, size = nil, 0; text == "" && endOfSection && bare { // a heading with nothing under it
			text = title
		}
		if strings.Trim(text, "-*_= ") == "" {
			return nil
		}
		bare = false
		return emit(Entry{Text: text, Title: title, Time: day}, first)
	}
	all, err := io.ReadAll(in)
	if err != nil {
		return err
	}
	for line := range strings.Lines(strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ").Replace(string(all))) {
		if n, line = n+1, strings.TrimRight(line, " \t\n"); !utf8.ValidString(line) {
			return fmt.Errorf("line %d: %w", n, errNotUTF8)
		} else if len(line) > maxRecord {
			return fmt.Errorf("line %d: it is longer than 4 MB", n)
		}
		mark, rest, _ := strings.Cut(line, " ")
		heading, item := !fenced && mark != "" && strings.Trim(mark, "#") == "", !fenced && (mark == "-" || mark == "*" || mark == "+")
		if heading || item || !fenced && line == "" || size > 4000 {
			if err := flush(heading); err != nil {
				return err
			}
		}
		if strings.HasPrefix(line, "```") {
			fenced = !fenced
		}
		if heading {
			title, bare = strings.TrimSpace(rest), true
			continue
		} else if item {
			line = rest
		}
		if len(note) == 0 {
			first = n
		}
		note, size = append(note, line), size+len(line)
	}
	return flush(true)
}

// decoded reads a file as UTF-8 with no byte order mark.
func decoded(file io.Reader) *bufio.Reader {
	in := bufio.NewReader(file)
	start, _ := in.Peek(4) // an error comes again with the next read
	bom, encoding := textfile.Encoding(start)
	_, _ = in.Discard(len(bom))
	return bufio.NewReader(transform.NewReader(in, encoding.NewDecoder()))
}
