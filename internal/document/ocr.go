package document

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"os"
	"os/exec"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/disintegration/imaging"

	"chela/internal/engine"
)

// Tesseract reads the text in images.
func Tesseract() engine.Engine {
	return engine.Engine{Name: "Tesseract", For: "reading text in images", Programs: []string{"tesseract", `C:\Program Files\Tesseract-OCR\tesseract.exe`},
		Get: map[string]string{"": "apt install tesseract-ocr tesseract-ocr-chi-sim tesseract-ocr-chi-tra", "darwin": "brew install tesseract tesseract-lang",
			"windows": "winget install UB-Mannheim.TesseractOCR"}}
}

// run gives an engine's output, under the caps of a reader.
func run(ctx context.Context, e engine.Engine, input []byte, args ...string) ([]byte, error) {
	program, err := e.Find("")
	if err != nil {
		return nil, err
	}
	leave, err := enter(ctx)
	if err != nil {
		return nil, err
	}
	defer leave()
	limited, cancel := context.WithTimeout(ctx, maxTime)
	defer cancel()
	cmd := confined(limited, program, args)
	cmd.Env, cmd.Stdin = append(cmd.Env, "OMP_THREAD_LIMIT=1"), bytes.NewReader(input) // its threads cost more than they save
	for _, name := range []string{"TESSDATA_PREFIX", "SystemRoot"} {
		if value := os.Getenv(name); value != "" {
			cmd.Env = append(cmd.Env, name+"="+value)
		}
	}
	out, err := cmd.Output()
	if _, exited := errors.AsType[*exec.ExitError](err); exited { // its own words may quote the file
		err = fmt.Errorf("%s failed on it, or took too much time or memory (%w)", e.Name, err)
	}
	return out, cmp.Or(ctx.Err(), err)
}

// Languages returns those of English and Chinese that Tesseract has.
func Languages(ctx context.Context) ([]string, error) {
	out, err := run(ctx, Tesseract(), nil, "--list-langs")
	have := slices.DeleteFunc([]string{"chi_sim", "chi_tra", "eng"}, func(name string) bool { return !slices.Contains(strings.Fields(string(out)), name) })
	if err == nil && len(have) == 0 {
		err = errors.New("Tesseract has no data for English or Chinese. To get it: " + Tesseract().Get[""])
	}
	return have, err
}

// Word is a word and its place in an image.
type Word struct {
	Text string
	Box  image.Rectangle
}

// Line is words that stand in a row.
type Line []Word

// String has no spaces within Chinese, and a tab between a table's columns.
func (l Line) String() string {
	var out strings.Builder
	for i, word := range l {
		last, _ := utf8.DecodeLastRuneInString(out.String())
		switch first, _ := utf8.DecodeRuneInString(word.Text); {
		case i == 0:
		case word.Box.Min.X-l[i-1].Box.Max.X > 2*max(word.Box.Dy(), l[i-1].Box.Dy()):
			out.WriteByte('\t')
		case min(first, last) < '⺀':
			out.WriteByte(' ')
		}
		out.WriteString(word.Text)
	}
	return out.String()
}

// Layout is how Tesseract expects text to lie.
type Layout string

// The layouts: paragraphs and columns; rows across the whole image; or labels anywhere, as on a screen.
const (
	Page      Layout = "3"
	Rows      Layout = "6"
	Scattered Layout = "11"
)

// Recognise finds an image's text. Tesseract gets bare pixels, and never a file from outside.
func Recognise(ctx context.Context, img image.Image, layout Layout) (lines []Line, err error) {
	area, zoom := img.Bounds(), 1
	if layout != Page && area.Dx()*area.Dy() <= 4<<20 || area.Dx()*area.Dy() <= 2<<20 { // a screen's letters are too small for it
		zoom = 2
	}
	large := imaging.Resize(img, zoom*area.Dx(), zoom*area.Dy(), imaging.CatmullRom)
	grey := make([]byte, 0, len(large.Pix)/4)
	for p := range slices.Chunk(large.Pix, 4) {
		grey = append(grey, byte((77*int(p[0])+150*int(p[1])+29*int(p[2]))>>8))
	}
	if len(grey) == 0 || slices.Max(grey)-slices.Min(grey) < 16 {
		return nil, nil
	}
	languages, err := Languages(ctx)
	if err != nil {
		return nil, err
	}
	out, err := run(ctx, Tesseract(), append(fmt.Appendf(nil, "P5 %d %d 255\n", large.Rect.Dx(), large.Rect.Dy()), grey...),
		"stdin", "stdout", "-l", strings.Join(languages, "+"), "--psm", string(layout), "--dpi", "200", "-c", "tessedit_create_tsv=1")
	var current []string
	for row := range strings.Lines(string(out)) {
		// Level, page, block, paragraph, line, word; left, top, width, height; confidence, text.
		f := strings.Split(strings.TrimSpace(row), "\t")
		if len(f) < 12 || f[0] != "5" {
			continue
		}
		if !slices.Equal(current, f[1:5]) {
			current, lines = f[1:5], append(lines, nil)
		}
		at := image.Pt(number(f[6]), number(f[7]))
		box := image.Rectangle{at.Div(zoom), at.Add(image.Pt(number(f[8]), number(f[9]))).Div(zoom)}
		lines[len(lines)-1] = append(lines[len(lines)-1], Word{f[11], box.Add(area.Min)})
	}
	return lines, err
}

// ImageText returns the text in an image whose size is known to be modest.
func ImageText(ctx context.Context, data []byte) (string, error) {
	img, err := imaging.Decode(bytes.NewReader(data))
	if err != nil {
		return "", errDamaged
	}
	return textOf(ctx, img)
}

func textOf(ctx context.Context, img image.Image) (string, error) {
	lines, err := Recognise(ctx, img, Page)
	if len(lines) == 0 && err == nil {
		lines, err = Recognise(ctx, img, Scattered)
	}
	texts := make([]string, len(lines))
	for i, line := range lines {
		texts[i] = line.String()
	}
	return strings.Join(texts, "\n"), err
}
