package picture

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/color"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/disintegration/imaging"
)

func file(t testing.TB, img image.Image, format imaging.Format) []byte {
	var out bytes.Buffer
	if err := imaging.Encode(&out, img, format); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func shown(t *testing.T, data []byte) image.Image {
	t.Helper()
	p, err := Read(data)
	if err != nil {
		t.Fatal(err)
	}
	img, format, err := image.Decode(bytes.NewReader(p.Data))
	if err != nil || "image/"+format != p.Type || img.Bounds() != image.Rect(0, 0, p.Width, p.Height) || len(p.Data) > largest || bytes.Contains(p.Data, []byte("Exif")) {
		t.Fatalf("%s of %d bytes, %dx%d: %v", p.Type, len(p.Data), p.Width, p.Height, err)
	}
	return img
}

func TestEveryFormatIsRead(t *testing.T) {
	webp, _ := base64.StdEncoding.DecodeString("UklGRhoAAABXRUJQVlA4TA0AAAAvAAAAEAcQERGIiP4HAA==")
	shown(t, webp)
	for _, format := range []imaging.Format{imaging.JPEG, imaging.PNG, imaging.GIF, imaging.BMP, imaging.TIFF} {
		data := file(t, imaging.New(30, 20, color.Gray{Y: 90}), format)
		if got := shown(t, data).Bounds().Dx(); got != 30 || !Is(data[:32]) {
			t.Errorf("%v is %d wide", format, got)
		}
		if p, _ := Read(data); format <= imaging.PNG && !bytes.Equal(p.Data, data) {
			t.Errorf("a small, clean %v was encoded again", format)
		}
	}
}

func TestLargeImagesShrink(t *testing.T) {
	noise := imaging.New(1700, 1500, color.White)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise.Pix)
	if got := shown(t, file(t, noise, imaging.BMP)).Bounds().Dx(); got != LongestSide {
		t.Errorf("%d wide", got)
	}
	if got := shown(t, file(t, imaging.New(9000, 1, color.White), imaging.PNG)).Bounds().Size(); got != image.Pt(LongestSide, 1) {
		t.Errorf("a strip became %v", got)
	}
}

func TestPhotoIsTurnedUprightAndLosesItsMetadata(t *testing.T) {
	plain := file(t, imaging.New(40, 20, color.White), imaging.JPEG)
	exif := "\xff\xe1\x00\x22Exif\x00\x00MM\x00*\x00\x00\x00\x08\x00\x01\x01\x12\x00\x03\x00\x00\x00\x01\x00\x06\x00\x00\x00\x00\x00\x00"
	if got := shown(t, slices.Concat(plain[:2], []byte(exif), plain[2:])).Bounds().Size(); got != image.Pt(20, 40) {
		t.Errorf("size %v", got)
	}
}

func TestInkOnTransparencyStaysVisible(t *testing.T) {
	for _, ink := range []color.Color{color.Black, color.White} {
		logo := imaging.New(4, 4, color.Transparent)
		logo.Set(1, 1, ink)
		if img := shown(t, file(t, logo, imaging.PNG)); img.At(0, 0) == img.At(1, 1) || !opaque(img) {
			t.Errorf("ink %v vanished", ink)
		}
	}
}

func TestRefusals(t *testing.T) {
	whole := file(t, imaging.New(64, 64, color.White), imaging.PNG)
	for data, want := range map[string]string{
		"": "not a JPEG", "BMW sells cars, and has for years": "not a JPEG", "\x00\x00\x00\x18ftypheic....": "HEIC",
		"GIF89a\xff\xff\xff\xff\x00\x00\x00": "65535 by 65535", string(whole[:len(whole)-30]): "damaged",
	} {
		if _, err := Read([]byte(data)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.20q: %v, want %q", data, err, want)
		}
	}
}

func BenchmarkPhoto(b *testing.B) {
	photo := file(b, imaging.New(4032, 3024, color.Gray{Y: 90}), imaging.JPEG)
	for b.Loop() {
		if _, err := Read(photo); err != nil {
			b.Fatal(err)
		}
	}
}
