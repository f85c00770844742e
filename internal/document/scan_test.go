package document

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"
)

func TestALongScanKeepsWhatWasReadAndSaysWhatWasNot(t *testing.T) {
	data, known, marked := []byte("no engine can draw this"), &sync.Map{}, ""
	recent.scans = []scan{{sha256.Sum256(data), known}}
	for page := 1; page <= maxScans+2; page++ {
		if marked += fmt.Sprint(scanMark, page, scanMark, "\n"); page < maxScans {
			known.Store(fmt.Sprint(page), Scanned+"\nwords")
		}
	}
	text, err := readScans(t.Context(), data, marked)
	if _, kept := known.Load(fmt.Sprint(maxScans)); err != nil || kept || strings.Count(text, "words") != maxScans-1 || strings.Count(text, Unread) != 3 || strings.Count(text, "the first 50") != 2 {
		t.Fatal(text, err, kept)
	}
}

func TestAMergedPDFThatMiscountsItsObjectsIsRead(t *testing.T) {
	data, err := os.ReadFile("testdata/lease.pdf")
	miscounted := regexp.MustCompile(`/Size \d+`).ReplaceAll(data, []byte("/Size 2"))
	if text, unread := readPDF(miscounted); !strings.Contains(text, "The rent is") || bytes.Equal(data, miscounted) {
		t.Fatal(text, err, unread)
	}
}
