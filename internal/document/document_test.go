package document

import (
	"archive/zip"
	"bytes"
	"compress/zlib"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	_ "chela/internal/seedtest"
)

func TestMain(m *testing.M) {
	Main()
	m.Run()
}

// sample returns a file of our own words, as LibreOffice, openpyxl, ReportLab or Pillow saved it.
func sample(t testing.TB, name string) []byte {
	data, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return data
}

func TestFilesFromRealPrograms(t *testing.T) {
	for name, parts := range map[string][]string{
		"lease.docx":    {"# Terms", "The rent is 1,200 euros.", "- No pets", "2. Pay", "| Hall | 12 | a\\|b |\n| Bath |  | x y |", "## End"},
		"notes.docx":    {"Claim[^footnote2] see [this](https://example.org/x)", "  1. sub\n\n2. two", "[^footnote2]: The note."},
		"costs.xlsx":    {"| 桂林 | 2024-02-29 | 25.6% | -$1,234.50 | 2024-03-01 14:30:00 | TRUE | 0.3 | 00501 | 36:00:00 |\n|  |  | far |", "## Sheet: 二"},
		"unsolved.xlsx": {"| =0.1+0.2 |"},
		"lease.pdf":     {"[Page 1]\nLease", "The rent is 1,200 euros.", "桂林山水甲天下。 Efficient office", "Hall\t12", "[Page 2]\nEnd"},
		"hours.pdf":     {"Line 1 of page 2: the café opens", "桂林山水\nこんにちは"},
		"locked.pdf":    {"error: the PDF is encrypted"},
		"plan.pptx":     {"[Slide 1, hidden]\n# Costs\n\n| Item | Euros |\n|---|---|\n| Rent | 1,200 |", "In a group", "[Slide 2]\n# Plan for 桂林\nOpen in May\n  if it is dry\n\nNotes: Mention the budget."},
	} {
		text, err := Read(t.Context(), "", sample(t, name))
		if err != nil {
			text = "error: " + err.Error()
		}
		for _, part := range parts {
			if !strings.Contains(text, part) {
				t.Errorf("%s lacks %q:\n%s", name, part, text)
			}
		}
	}
}

func TestTextAsPeopleSaveIt(t *testing.T) {
	const want = "| a | b |\n|---|---|\n| é | 1,5 |"
	for _, data := range []string{"a,b\né,\"1,5\"", "\ufeffa;b\r\n\r\né;1,5\r\n", "sep=;\na;b\n\xe9;1,5", "a\tb\ré\t1,5", "\xff\xfea\x00\t\x00b\x00\n\x00\xe9\x00\t\x001\x00,\x005\x00"} {
		if got, err := Read(t.Context(), "100% #1.CSV", []byte(data)); got != want {
			t.Errorf("%q gave %q, %v", data, got, err)
		}
	}
	if got, _ := Read(t.Context(), "https://example.org/a/", []byte(`<!doctype html><p>See <a href="b">this</a>`)); got != "See [this](https://example.org/a/b)" {
		t.Errorf("got %q", got)
	}
}

func TestNumberFormats(t *testing.T) {
	for code, want := range map[string]string{"General": "1234.5", "0": "1235", `#,##0.00\ [$€-407]`: "1,234.50 €", `0.0" days"`: "1234.5 days", "0.00E+00": "1234.5",
		"[Red]0%": "123450%", `[$-409]mmm\ yy;@`: "1903-05-18", "h:mm AM/PM": "12:00", "000-0000": "1234.5", `_("$"* #,##0_)`: "$1,235", "": "1234.5", "@": "1234.5"} {
		if got := format(code, time.Date(1899, 12, 30, 0, 0, 0, 0, time.UTC))(1234.5); got != want {
			t.Errorf("%s gave %q, not %q", code, got, want)
		}
	}
}

func TestBombsAndDamageAreRefused(t *testing.T) {
	var bomb bytes.Buffer
	archive := zip.NewWriter(&bomb)
	if _, err := archive.CreateRaw(&zip.FileHeader{Name: "word/document.xml", Method: zip.Deflate, UncompressedSize64: 1 << 40}); err != nil || archive.Close() != nil {
		t.Fatal(err)
	}
	for want, data := range map[string][]byte{"unpacks to more": bomb.Bytes(), "larger than 20 MiB": make([]byte, MaxBytes+1), "is not text": {1, 0, 2},
		"damaged": sample(t, "lease.docx")[:900], "cut short": sample(t, "lease.pdf")[:900], "password": []byte("\xd0\xcf\x11\xe0")} {
		if _, err := Read(t.Context(), "", data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestAChangedByteGivesTextOrAReason(t *testing.T) {
	files := [][]byte{sample(t, "hours.pdf"), sample(t, "costs.xlsx"), sample(t, "plan.pptx")}
	rapid.Check(t, func(r *rapid.T) {
		data := bytes.Clone(rapid.SampledFrom(files).Draw(r, "file"))
		data[rapid.IntRange(8, len(data)-1).Draw(r, "at")] ^= rapid.ByteMin(1).Draw(r, "by")
		if text, err := Read(t.Context(), "", data); (text == "") == (err == nil) {
			r.Fatalf("got %q and %v", text, err)
		}
	})
}

func pdfOf(objects ...string) []byte {
	out, table := "%PDF-1.4\n", fmt.Sprintf("xref\n0 %d\n0000000000 65535 f \n", len(objects)+2)
	for i, object := range append([]string{"<< /Type /Catalog /Pages 2 0 R >>"}, objects...) {
		table += fmt.Sprintf("%010d 00000 n \n", len(out))
		out += fmt.Sprintf("%d 0 obj\n%s\nendobj\n", i+1, object)
	}
	return fmt.Appendf(nil, "%s%strailer\n<< /Size %d /Root 1 0 R >>\nstartxref\n%d\n%%%%EOF", out, table, len(objects)+2, len(out))
}

func TestAPDFWithNoEndIsRefusedForThatAndNotByTheClock(t *testing.T) {
	var packed bytes.Buffer
	w, _ := zlib.NewWriterLevel(&packed, zlib.BestSpeed)
	if _, err := w.Write(bytes.Repeat([]byte("q Q "), 1<<20)); err != nil || w.Close() != nil {
		t.Fatal(err)
	}
	for want, data := range map[string][]byte{
		"list of pages": pdfOf("<< /Type /Pages /Count 1 /Kids [2 0 R] >>"),
		"has no text":   pdfOf("<< /Type /Pages /Count 2000000000 /Kids [3 0 R] >>", "<< /Type /Page /Parent 3 0 R >>"),
		"unpacks to more": pdfOf("<< /Type /Pages /Count 1 /Kids [3 0 R] >>", "<< /Type /Page /Contents ["+strings.Repeat("4 0 R ", 100)+"] >>",
			fmt.Sprintf("<< /Filter /FlateDecode /Length %d >>\nstream\n%s\nendstream", packed.Len(), packed.Bytes())),
	} {
		if _, err := Read(t.Context(), "", data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}
