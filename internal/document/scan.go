package document

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"image"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"chela/internal/engine"
)

// Scanned stands before text that was read from a picture of a page.
const Scanned = "[A scan, read by OCR, which may mistake characters:]"

// Unread stands, with the reason, for a page that OCR did not read.
const Unread = "[This may be a scan, and was not read:"

const (
	// scanMark is on both sides of the number of a page that may be a scan. No page's text holds it.
	scanMark = "\x00"
	maxScans = 50
)

var errNoText = errors.New("the PDF has no text that can be read")

// Poppler draws the pages of a PDF.
func Poppler() engine.Engine {
	return engine.Engine{Name: "Poppler", For: "reading a scanned PDF", Programs: []string{"pdftoppm"},
		Get: map[string]string{"": "apt install poppler-utils", "darwin": "brew install poppler", "windows": "winget install oschwartz10612.Poppler"}}
}

// recent holds what was read of the last few scans, as a model reads one in pieces. Only pages that failed are tried again.
var recent struct {
	sync.Mutex
	scans []scan
}

type scan struct {
	sum   [sha256.Size]byte
	pages *sync.Map
}

// readScans fills in the pages that readPDF marked.
func readScans(ctx context.Context, data []byte, text string) (string, error) {
	parts := strings.Split(text, scanMark)
	if len(parts) == 1 {
		return text, nil
	}
	sum, known := sha256.Sum256(data), &sync.Map{}
	recent.Lock()
	if i := slices.IndexFunc(recent.scans, func(s scan) bool { return s.sum == sum }); i >= 0 {
		known = recent.scans[i].pages
	} else {
		recent.scans = append([]scan{{sum, known}}, recent.scans[:min(len(recent.scans), 3)]...)
	}
	recent.Unlock()
	limited, cancel := context.WithTimeoutCause(ctx, 5*maxTime, errors.New("OCR has five minutes at a time; read the file again for more"))
	defer cancel()
	var pages errgroup.Group
	pages.SetLimit(cap(readers))
	for i := 1; i < len(parts); i += 2 {
		page := parts[i]
		if text, ok := known.Load(page); ok {
			parts[i] = text.(string)
			continue
		} else if i/2 >= maxScans {
			parts[i] = fmt.Sprintf("%s OCR takes the first %d scanned pages of a file; split it to read the rest.]", Unread, maxScans)
			continue
		}
		pages.Go(func() error {
			text, err := readScan(limited, data, page)
			if err != nil {
				err = cmp.Or(context.Cause(limited), err)
				parts[i] = Unread + " " + err.Error() + ".]"
				return err
			} else if parts[i] = ""; text != "" {
				parts[i] = Scanned + "\n" + text
			}
			known.Store(page, parts[i])
			return nil
		})
	}
	err := pages.Wait()
	text = strings.Join(parts, "")
	if !slices.ContainsFunc(strings.Split(text, "\n"), func(line string) bool { return line == Scanned || line != "" && line[0] != '[' }) {
		return "", cmp.Or(ctx.Err(), fmt.Errorf("%w: %w", errNoText, cmp.Or(err, errors.New("OCR found none either"))))
	}
	return text, ctx.Err()
}

func readScan(ctx context.Context, data []byte, page string) (string, error) {
	out, err := run(ctx, Poppler(), data, "-f", page, "-l", page, "-gray", "-scale-to", "2800", "-") // 240 dots an inch on A4
	if err != nil {
		return "", err
	}
	var width, height int
	if _, err := fmt.Fscanf(bytes.NewReader(out), "P5\n%d %d", &width, &height); err != nil || min(width, height) < 1 || width > len(out)/height {
		return "", errDamaged
	}
	return textOf(ctx, &image.Gray{Pix: out[len(out)-width*height:], Stride: width, Rect: image.Rect(0, 0, width, height)})
}
