package desktop

import (
	"fmt"
	"image"
	"image/draw"
	"testing"

	"pgregory.net/rapid"

	_ "chela/internal/seedtest"
)

func TestKeysAsModelsSpellThem(t *testing.T) {
	for text, want := range map[string]string{"Ctrl+A Return": "[[ctrl a] [enter]]", "cmd + shift + F5": "[[super shift f5]]",
		"ctrl++": "[[ctrl +]]", "A 桂 ArrowUp Page_Down": "[[A] [桂] [up] [pagedown]]", "hello": "[]", "a+b": "[]", "ctrl+": "[]", "f13": "[]"} {
		if got, err := parseChords(text); fmt.Sprint(got) != want || (err != nil) != (want == "[]") {
			t.Errorf("%q gave %v, %v", text, got, err)
		}
	}
}

func TestAnImageIsFoundWhereItWasCut(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		at := image.Pt(rapid.IntRange(5, 45).Draw(r, "x"), rapid.IntRange(7, 27).Draw(r, "y"))
		screen, box := image.NewRGBA(image.Rect(5, 7, 65, 47)), image.Rect(0, 0, 20, 20).Add(at)
		draw.Draw(screen, box.Inset(rapid.IntRange(2, 8).Draw(r, "margin")), image.White, image.Point{}, draw.Src)
		if found, err := match(screen, crop(screen, box)); len(found) != 1 || found[0].Box != box {
			r.Fatalf("found %v, %v", found, err)
		}
		if found, _ := match(image.NewRGBA(screen.Rect), crop(screen, box)); len(found) > 0 {
			r.Fatalf("found %v on an empty screen", found)
		}
	})
}
