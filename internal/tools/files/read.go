package files

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"golang.org/x/text/encoding"

	"chela/internal/document"
	"chela/internal/llm"
	"chela/internal/picture"
	"chela/internal/textfile"
	"chela/internal/tool"
)

const (
	defaultLines = 2000
	// headSize is how much of a file decides whether it is text, and in which encoding.
	headSize = 4 << 10
	// maxSound is the most of a recording that is heard, in bytes.
	maxSound = 50 << 20
)

type readArgs struct {
	Path   string `json:"path"`
	Offset int    `json:"offset,omitempty" jsonschema:"from 1; -N: last N"`
	Limit  int    `json:"limit,omitempty" jsonschema:"number of lines"`
}

func (a readArgs) effect() tool.Effect { return onPath(tool.Read, a.Path) }

func readFile(ctx context.Context, w workspace, in readArgs) (tool.Result, error) {
	if in.Limit < 0 {
		return tool.Result{}, errors.New("limit cannot be negative; for the last 50 lines, give offset -50")
	}
	name, err := w.resolve(in.Path, false)
	if err != nil {
		return tool.Result{}, err
	}
	f, info, err := textfile.Open(w.root, name)
	if err != nil {
		return tool.Result{}, w.explain(name, err)
	}
	defer f.Close()
	head := make([]byte, min(info.Size(), headSize))
	r, err := openText(ctx, f, head)
	untrusted := origin(name)
	if errors.Is(err, errBinary) && document.Packed(head) && (info.Size() <= document.MaxBytes || document.Named(name)) {
		var text string
		if text, err = readDocument(ctx, io.NewSectionReader(f, 0, document.MaxBytes+1)); strings.Contains(text, document.Scanned) {
			untrusted = cmp.Or(untrusted, "a scan")
		}
		r = strings.NewReader(text)
	} else if errors.Is(err, errBinary) && w.hear != nil && (document.Attachment{Name: name, Data: head}).IsSound() {
		var text string
		var data []byte
		if data, err = io.ReadAll(io.NewSectionReader(f, 0, maxSound+1)); err == nil {
			text, err = w.hear(ctx, data)
		}
		r, untrusted = strings.NewReader(text), cmp.Or(untrusted, "a recording")
	}
	switch {
	case picture.Is(head) && errors.Is(err, errBinary):
		return readPicture(name, io.NewSectionReader(f, 0, picture.MaxBytes+1))
	case errors.Is(err, errBinary):
		return tool.Result{Text: fmt.Sprintf("[%s is a binary file, or text with a NUL byte in it (%s, %d bytes); use a shell command to inspect it.]", name, http.DetectContentType(head), info.Size())}, nil
	case err != nil:
		return tool.Result{}, w.explain(name, err)
	}
	lines := bufio.NewReaderSize(r, int(min(info.Size()+1, 64<<10)))
	if in.Offset < 0 {
		text, err := tail(lines, in.Offset, w.pageSize())
		return tool.Result{Text: text, Untrusted: untrusted}, err
	}
	text, err := page(lines, max(in.Offset, 1), cmp.Or(in.Limit, defaultLines), w.pageSize())
	if strings.HasSuffix(text, ".]") && (strings.HasSuffix(name, "log") || strings.Contains(name, ".log.")) && int64(len(text)) < info.Size()/2 { // a small model does as the note says
		text += "\n[If this is a log, its newest lines are at the end: read them with offset=-50.]"
	}
	return tool.Result{Text: text, Untrusted: untrusted}, err
}

func (w workspace) pageSize() int { return min(cmp.Or(2*w.room, maxOutput), maxOutput) }

// origin names where a file came from, if that is outside the user's control.
func origin(name string) string {
	if strings.HasPrefix(name, document.Attachments+"/") {
		return "an attachment"
	}
	return ""
}

func readDocument(ctx context.Context, file io.Reader) (string, error) {
	data, err := io.ReadAll(file)
	if err != nil {
		return "", err
	}
	text, err := document.Read(ctx, "", data)
	if errors.Is(err, document.ErrUnknown) {
		err = errBinary
	}
	return text, err
}

func readPicture(name string, file io.Reader) (tool.Result, error) {
	data, err := io.ReadAll(file)
	if err != nil {
		return tool.Result{}, err
	}
	shown, err := picture.Read(data)
	return tool.Result{Text: fmt.Sprintf("[%s is an image. It follows, at %d by %d pixels.]", name, shown.Width, shown.Height), Pictures: []llm.Picture{shown}, Untrusted: origin(name)}, err
}

// page returns lines from first on, and a note on how to go on if more follow.
func page(r *bufio.Reader, first, limit, size int) (string, error) {
	var out []byte
	for n := 1; ; n++ {
		start, keep := len(out), 0
		if n >= first {
			keep = size + 1 - start
		}
		var err error
		out, err = appendLine(out, r, keep)
		switch {
		case errors.Is(err, io.EOF) && n == 1:
			return "[The file is empty.]", nil
		case errors.Is(err, io.EOF) && n <= first:
			return "", fmt.Errorf("offset %d is past the end: the file has %s", first, count(n-1, "line"))
		case errors.Is(err, io.EOF):
			return string(out), nil
		case err != nil:
			return "", err
		case len(out) > size && n == first:
			return fmt.Sprintf("%s\n[Line %d is cut after %d bytes. Use grep or a shell command for the rest of it, and offset=%d for any later lines.]", out[:size], n, size, n+1), nil
		case len(out) > size || n-first >= limit:
			return fmt.Sprintf("%s[Lines %d-%d. There is more: go on with offset=%d.]", out[:start], first, n-1, n), nil
		}
	}
}

// tail returns the last -offset lines, or as many of them as fit, and says which they are.
func tail(r *bufio.Reader, offset, size int) (string, error) {
	var out []byte
	for n, kept := 0, 0; ; n++ {
		var err error
		if out, err = appendLine(out, r, size); errors.Is(err, io.EOF) {
			return fmt.Sprintf("[The last %d of %s.]\n%s", kept, count(n, "line"), out), nil
		} else if err != nil {
			return "", err
		} else if !bytes.HasSuffix(out, []byte("\n")) {
			out = append(out, '\n')
		}
		for kept++; kept > 1 && (kept+offset > 0 || len(out) > size); kept-- {
			out = out[bytes.IndexByte(out, '\n')+1:]
		}
	}
}

// appendLine consumes a line of any length, and appends at most keep bytes of it, ending in LF if it had an ending.
func appendLine(out []byte, r *bufio.Reader, keep int) ([]byte, error) {
	start := len(out)
	for size := 0; ; {
		part, err := r.ReadSlice('\n')
		out = append(out, part[:min(len(part), max(keep-size, 0))]...)
		size += len(part)
		if errors.Is(err, bufio.ErrBufferFull) {
			continue
		}
		if bytes.HasSuffix(out[start:], []byte("\r\n")) {
			out = append(out[:len(out)-2], '\n')
		}
		if size > 0 && errors.Is(err, io.EOF) {
			err = nil
		}
		return out, err
	}
}

var errBinary = errors.New("is a binary file")

// openText returns a file's text without its byte order mark, and from other encodings as UTF-8.
// It fills head with the file's first bytes, and the reader fails once ctx ends.
func openText(ctx context.Context, f io.Reader, head []byte) (io.Reader, error) {
	n, err := f.Read(head)
	if err != nil && !errors.Is(err, io.EOF) {
		return nil, err
	}
	if textfile.Binary(head[:n]) {
		return nil, errBinary
	}
	sample := head[:n]
	if bom, _ := textfile.Encoding(sample); bom == "" && n == headSize { // it may end inside a character
		sample = bytes.TrimRight(sample, "\ufffd")
	}
	bom, enc := textfile.Guess(sample)
	r := io.MultiReader(bytes.NewReader(head[len(bom):n]), stoppable{ctx, f})
	if enc != encoding.Nop {
		r = enc.NewDecoder().Reader(r)
	}
	return r, nil
}

type stoppable struct {
	ctx context.Context
	r   io.Reader
}

func (s stoppable) Read(p []byte) (int, error) {
	if err := s.ctx.Err(); err != nil {
		return 0, err
	}
	return s.r.Read(p)
}
