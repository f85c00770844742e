// Package picture turns an image file into what every model's provider takes.
package picture

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/jpeg"
	"image/png"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/disintegration/imaging" // also registers GIF, BMP and TIFF
	_ "golang.org/x/image/webp"         // registers WebP

	"chela/internal/llm"
)

const (
	// MaxBytes is the largest file that Read takes.
	MaxBytes = 32 << 20
	// maxPixels admits a phone's 50-megapixel photo.
	maxPixels = 64_000_000
	// LongestSide is in pixels. Providers scale a longer one down themselves, so more pixels would only cost time.
	LongestSide = 1568
	largest     = 1 << 20
)

// decoding lets one image at a time take up memory.
var decoding = make(chan struct{}, 1)

// Is reports whether a file that begins with these bytes, of which 32 suffice, is an image.
// It includes HEIC and AVIF, so that Read can say what to do about them.
func Is(head []byte) bool {
	switch kind := http.DetectContentType(head); kind {
	case "image/bmp": // text may begin with "BM" too
		return len(head) > 17 && head[17] == 0
	case "image/gif", "image/jpeg", "image/png", "image/webp":
		return true
	}
	return bytes.HasPrefix(head, []byte("II*\x00")) || bytes.HasPrefix(head, []byte("MM\x00*")) || isHEIF(head)
}

func isHEIF(head []byte) bool {
	return len(head) >= 12 && string(head[4:8]) == "ftyp" && slices.Contains(strings.Fields("heic heix hevc mif1 msf1 avif avis"), string(head[8:12]))
}

// Read returns the image upright, opaque, without metadata such as the place where it was taken,
// and at most 1568 pixels long and 1 MiB large. Of an animation it keeps the first frame.
func Read(data []byte) (llm.Picture, error) {
	config, format, err := image.DecodeConfig(bytes.NewReader(data))
	switch {
	case len(data) > MaxBytes:
		return llm.Picture{}, fmt.Errorf("the image is larger than %d MiB", MaxBytes>>20)
	case isHEIF(data):
		return llm.Picture{}, errors.New("HEIC and AVIF images cannot be read; save it as JPEG or PNG")
	case !Is(data):
		return llm.Picture{}, errors.New("this is not a JPEG, PNG, GIF, WebP, BMP or TIFF image")
	case err != nil:
		return llm.Picture{}, fmt.Errorf("the image is damaged: %w", err)
	case config.Width < 1 || config.Height < 1 || config.Width > maxPixels/config.Height:
		return llm.Picture{}, fmt.Errorf("the image has %d by %d pixels; the limit is %d megapixels", config.Width, config.Height, maxPixels/1_000_000)
	}
	decoding <- struct{}{}
	defer func() { <-decoding }()
	img, err := imaging.Decode(bytes.NewReader(data), imaging.AutoOrientation(true))
	if err != nil {
		return llm.Picture{}, fmt.Errorf("the image is damaged: %w", err)
	}
	if p, ok := img.(*image.Paletted); ok { // a file may use more colours than it lists
		p.Palette = append(p.Palette, slices.Repeat(color.Palette{color.Black}, max(256-len(p.Palette), 0))...)
	}
	if (format == "png" || format == "jpeg" && config.ColorModel != color.CMYKModel) && len(data) <= largest &&
		max(config.Width, config.Height) <= LongestSide && opaque(img) && !annotated(data) {
		return llm.Picture{Type: "image/" + format, Data: data, Width: config.Width, Height: config.Height}, nil
	}
	return encode(flatten(imaging.Fit(img, LongestSide, LongestSide, imaging.Linear)), format != "jpeg")
}

// Open is Read for a file that the user has named. Its errors name the file.
func Open(path string) (p llm.Picture, err error) {
	f, err := os.Open(path)
	if err != nil {
		return p, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, MaxBytes+1))
	if err != nil {
		return p, err
	}
	if p, err = Read(data); err != nil {
		err = fmt.Errorf("%s: %w", path, err)
	}
	return p, err
}

func opaque(img image.Image) bool {
	o, ok := img.(interface{ Opaque() bool })
	return ok && o.Opaque()
}

// annotated looks for the marks of metadata and animation. A chance match only costs a fresh encoding.
func annotated(data []byte) bool {
	return slices.ContainsFunc([]string{"Exif\x00", "ns.adobe.com", "Photoshop ", "\xff\xfe", "eXIf", "tEXt", "iTXt", "zTXt", "acTL"}, func(mark string) bool {
		return (len(mark) > 2 || data[0] == 0xff) && bytes.Contains(data, []byte(mark))
	})
}

// flatten lays the image on white, or on black if it is so light that it would vanish.
func flatten(img *image.NRGBA) *image.RGBA {
	ground := image.White
	var light, ink int64
	for p := range slices.Chunk(img.Pix, 4) {
		light, ink = light+int64(min(p[0], p[1], p[2]))*int64(p[3]), ink+int64(p[3])
	}
	if light > 245*ink {
		ground = image.Black
	}
	flat := image.NewRGBA(img.Rect)
	draw.Draw(flat, flat.Rect, ground, image.Point{}, draw.Src)
	draw.Draw(flat, flat.Rect, img, image.Point{}, draw.Over)
	return flat
}

// encode keeps a drawing or screenshot lossless where that fits, so that its text stays sharp.
func encode(img image.Image, lossless bool) (llm.Picture, error) {
	var out bytes.Buffer
	p := llm.Picture{Type: "image/png", Width: img.Bounds().Dx(), Height: img.Bounds().Dy()}
	if lossless {
		if err := (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&out, img); err != nil {
			return p, err
		}
	}
	for quality := 85; quality > 0 && (out.Len() == 0 || out.Len() > largest); quality -= 20 {
		out.Reset()
		p.Type = "image/jpeg"
		if err := jpeg.Encode(&out, img, &jpeg.Options{Quality: quality}); err != nil {
			return p, err
		}
	}
	p.Data = bytes.Clone(out.Bytes())
	return p, nil
}
