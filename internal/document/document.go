// Package document turns the files that people keep into Markdown for a model.
package document

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/exec"
	"path"
	"runtime/debug"
	"runtime/metrics"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/net/html/charset"

	"chela/internal/textfile"
)

// MaxBytes is the size of the largest file that is read.
const MaxBytes = 20 << 20

const (
	maxText   = 16 << 20
	maxMemory = 512 << 20
	maxTime   = time.Minute
	// kindVariable makes a process a reader of one document.
	kindVariable = "CHELA_READ_DOCUMENT"
	// These kinds are no format: the reader answers a query, or turns into an engine.
	queryKind, engineKind = "query", "engine"
)

// ErrUnknown refuses a file of no format that is read.
var ErrUnknown = errors.New("it is not text, HTML, PDF, docx, xlsx, pptx or CSV")

// Packed reports from its first bytes whether a file may be a document that is not text.
func Packed(head []byte) bool {
	return slices.ContainsFunc([]string{"%PDF-", "PK\x03\x04", "\xd0\xcf\x11\xe0"}, func(mark string) bool { return bytes.HasPrefix(head, []byte(mark)) })
}

// Named reports whether a file's name is that of a document, as opposed to code or data.
func Named(name string) bool {
	return slices.Contains(strings.Fields(".md .markdown .txt .rst .org .html .htm .pdf .docx .xlsx .pptx .csv .tsv"), strings.ToLower(path.Ext(name)))
}

// Read returns a file's text. name, a file's name or a URL, only tells the formats of text apart.
func Read(ctx context.Context, name string, data []byte) (text string, err error) {
	address, err := url.Parse(name)
	if err != nil || !IsWeb(address) {
		address = &url.URL{Path: name}
	}
	kind := strings.ToLower(path.Ext(address.Path))
	switch {
	case len(data) > MaxBytes:
		return "", fmt.Errorf("it is larger than %d MiB", MaxBytes>>20)
	case bytes.HasPrefix(data, []byte("\xd0\xcf\x11\xe0")):
		return "", errors.New("it is an Office file with a password, or in the old format; save it as docx, xlsx or pptx, with no password")
	case Packed(data):
		if text, err = apart(ctx, string(data[:2]), bytes.NewReader(data)); err == nil && data[0] == '%' {
			text, err = readScans(ctx, data, text)
		}
	default:
		if text, err = Decode(data, ""); err != nil || strings.ContainsRune(text, 0) {
			return "", ErrUnknown
		}
		text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
		start := strings.ToLower(strings.TrimSpace(text[:min(len(text), 1024)]))
		if kind == ".csv" || kind == ".tsv" {
			text, err = apart(ctx, "csv", strings.NewReader(text))
		} else if kind == ".html" || kind == ".htm" || strings.HasPrefix(start, "<") && (strings.Contains(start, "html") || IsWeb(address) && kind != ".md") {
			text = HTML(text, address)
		}
	}
	return strings.TrimSpace(strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, text)), err
}

// Decode returns a body as UTF-8, with no byte order mark.
func Decode(body []byte, contentType string) (_ string, err error) {
	// The guess rests on the first kilobyte, and UTF-8 may start later. ISO-2022-JP is always valid UTF-8.
	if encoding, name, certain := charset.DetermineEncoding(body, contentType); certain || name == "iso-2022-jp" || !utf8.Valid(body) {
		if !certain && name == "windows-1252" { // which is only the default
			_, encoding = textfile.Guess(body)
		}
		body, err = encoding.NewDecoder().Bytes(body)
	}
	return strings.TrimPrefix(strings.ToValidUTF8(string(body), "\ufffd"), "\ufeff"), err
}

var (
	// mainCalled says that this program can be started as a reader. One that cannot, such as a test, reads in place.
	mainCalled bool
	readers    = make(chan struct{}, 2)
)

// Main does a reader's work and exits, if this process was started as one. The program calls it first.
func Main() {
	kind := os.Getenv(kindVariable)
	if mainCalled = true; kind == "" {
		return
	}
	fail := func(why any) {
		fmt.Print(why)
		os.Exit(1)
	}
	switch kind {
	case engineKind:
		fail(become(os.Args[1:]))
	case queryKind:
		if err := capMemory(); err != nil {
			fail(err)
		}
	}
	debug.SetMaxStack(64 << 20)
	debug.SetMemoryLimit(maxMemory * 3 / 4)
	go func() {
		sample := []metrics.Sample{{Name: "/memory/classes/heap/objects:bytes"}}
		for start := time.Now(); ; time.Sleep(10 * time.Millisecond) {
			if metrics.Read(sample); sample[0].Value.Uint64() > maxMemory || time.Since(start) > maxTime {
				fail(tooMuch)
			}
		}
	}()
	text, err := convert(context.Background(), kind, os.Stdin, os.Args[1:])
	if err != nil {
		fail(err)
	}
	fmt.Print(text)
	os.Exit(0)
}

// enter waits for one of the places for a reader.
func enter(ctx context.Context) (leave func(), err error) {
	select {
	case readers <- struct{}{}:
		return func() { <-readers }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// apart converts in a process of its own, which takes a parser's endless loop, its crash and its memory with it.
func apart(ctx context.Context, kind string, input io.Reader, args ...string) (string, error) {
	if !mainCalled {
		return convert(ctx, kind, input, args)
	}
	self, err := os.Executable()
	if err != nil {
		return "", err
	}
	leave, err := enter(ctx)
	if err != nil {
		return "", err
	}
	defer leave()
	cmd := exec.CommandContext(ctx, self, args...)
	cmd.Env, cmd.Stdin = []string{kindVariable + "=" + kind}, input
	out, err := cmd.Output()
	switch _, exited := errors.AsType[*exec.ExitError](err); {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case exited && string(out) == ErrUnknown.Error():
		return "", ErrUnknown
	case exited:
		return "", errors.New(cmp.Or(string(out[:min(len(out), 300)]), tooMuch))
	}
	return string(out), err
}

const tooMuch = "it takes too much time or memory to read, so it is damaged or too large"

// errDamaged gives no detail, since a parser's words quote the file.
var errDamaged = errors.New("it is damaged or cut short; open it in the program that made it, and save it again")

func convert(ctx context.Context, kind string, input io.Reader, args []string) (text string, err error) {
	defer func() {
		if recover() != nil {
			text, err = "", errDamaged
		}
	}()
	if file, ok := input.(*os.File); ok && kind == queryKind {
		return answer(ctx, file, args[0], args[1], number(args[2]))
	}
	data, err := io.ReadAll(input)
	if err != nil {
		return "", err
	}
	text, err = map[string]func([]byte) (string, error){"%P": readPDF, "PK": readOffice, "csv": readCSV}[kind](data)
	if len(text) > maxText {
		return "", fmt.Errorf("it holds more than %d MiB of text", maxText>>20)
	}
	return text, err
}
