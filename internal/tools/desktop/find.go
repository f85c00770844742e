package desktop

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"image"
	"image/draw"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"chela/internal/document"
	"chela/internal/picture"
	"chela/internal/tool"
	"chela/internal/tools/files"
)

const maxItems = 400

// item is something on the screen.
type item struct {
	Role, Name, Value, State string
	Box                      image.Rectangle
	// Control says that it can be operated, unlike a label.
	Control bool
}

func centre(r image.Rectangle) image.Point { return r.Min.Add(r.Max).Div(2) }

func (s *step) list(items []item) string {
	var lines []string
	for _, it := range items[:min(len(items), maxItems)] {
		line := fmt.Sprintf("%s %s %.300q", s.shown(centre(it.Box)), it.Role, it.Name)
		if it.Value != "" && it.Value != it.Name {
			line += fmt.Sprintf(" = %q", it.Value)
		}
		lines = append(lines, line+it.State)
	}
	if len(items) > maxItems {
		lines = append(lines, "[There is more; use find.]")
	}
	return strings.Join(lines, "\n")
}

// told returns the tree of the target, or of the active window. Many a program has none, so a failure leaves the work to OCR.
func (s *step) told() []item {
	w := s.target
	if all, _ := s.windows(); w.ID == 0 && len(all) > 0 {
		w = all[max(slices.IndexFunc(all, func(w window) bool { return w.Active }), 0)]
	}
	items, _ := s.tree(w)
	return slices.DeleteFunc(items, func(it item) bool { return !centre(it.Box).In(s.bounds()) || it.Box.Empty() })
}

// seen reads the screen in two ways, as each misses labels that the other finds.
func (s *step) seen() ([]document.Line, error) {
	img, err := s.view()
	if err != nil {
		return nil, err
	}
	var rows []document.Line
	var second errgroup.Group
	second.Go(func() (err error) { rows, err = document.Recognise(s.ctx, img, document.Rows); return err })
	lines, err := document.Recognise(s.ctx, img, document.Scattered)
	err = cmp.Or(err, second.Wait())
	known := slices.Concat(lines...)
	for _, row := range rows {
		var last image.Rectangle
		for _, word := range row {
			if slices.ContainsFunc(known, func(k document.Word) bool { return k.Box.Overlaps(word.Box) }) {
				continue
			} else if last.Empty() || word.Box.Min.X-last.Max.X > 2*word.Box.Dy() {
				lines = append(lines, nil)
			}
			lines[len(lines)-1], last = append(lines[len(lines)-1], word), word.Box
		}
	}
	return lines, err
}

func textItem(words document.Line) item {
	it := item{Role: "text", Name: words.String()}
	for _, word := range words {
		it.Box = it.Box.Union(word.Box)
	}
	return it
}

func (s *step) read() (items []item, err error) {
	if items = s.told(); len(items) > 0 {
		return items, nil
	}
	lines, err := s.seen()
	for _, line := range lines {
		items = append(items, textItem(line))
	}
	return items, err
}

// fold leaves out what OCR and people differ on.
func fold(text string) string {
	return strings.Trim(strings.Join(strings.Fields(strings.ToLower(text)), ""), ".…:：|[]()") // a button's edges pass for brackets
}

// find returns the best matches: whole names before parts of them, and controls before labels.
func (s *step) find() ([]item, error) {
	want := fold(s.Text)
	if s.template != nil {
		img, err := s.view()
		if err != nil {
			return nil, err
		}
		return match(img, s.template)
	} else if want == "" {
		return nil, errors.New("give text, path or at")
	}
	var best []item
	most := 1
	offer := func(it item, whole, better bool) {
		rank := 1 + map[bool]int{true: 2}[whole] + map[bool]int{true: 1}[better]
		if rank > most {
			best, most = nil, rank
		}
		if rank == most && !slices.ContainsFunc(best, func(other item) bool { return centre(it.Box).In(other.Box) }) {
			best = append(best, it)
		}
	}
	for _, it := range s.told() {
		if strings.Contains(fold(it.Name), want) || strings.Contains(fold(it.Value), want) {
			offer(it, fold(it.Name) == want, it.Control)
		}
	}
	if len(best) > 0 {
		return best, nil
	}
	lines, err := s.seen()
	for _, line := range lines {
		for from, to := 0, 1; to <= len(line); to++ { // the shortest runs of words that hold it
			holds := func(from int) bool { return strings.Contains(fold(line[from:to].String()), want) }
			if holds(from) {
				for holds(from + 1) {
					from++
				}
				offer(textItem(line[from:to]), fold(line[from:to].String()) == want, to-from == len(line))
				from = to
			}
		}
	}
	return best, err
}

func (s *step) wait() (string, error) {
	limit := time.Duration(min(cmp.Or(max(s.Seconds, 0), 10), 600) * float64(time.Second))
	for end := time.Now().Add(limit); ; {
		var found []item
		err := s.aim()
		if err == nil && s.Text+s.Path == "" && s.target.ID != 0 {
			found = []item{{Role: "window", Name: s.target.Title, Box: s.target.Box}}
		} else if err == nil {
			found, err = s.find()
		}
		switch {
		case err != nil && !errors.Is(err, errNoWindow):
			return "", err
		case s.Gone == (len(found) == 0):
			return cmp.Or(s.list(found), "It is gone."), nil
		case time.Now().After(end):
			return "", errors.Join(fmt.Errorf("gave up waiting after %s", limit), err)
		}
		if err := s.pause(200 * time.Millisecond); err != nil {
			return "", err
		}
	}
}

func loadTemplate(env tool.Env, name string) (image.Image, error) {
	data, err := files.Load(env, name, picture.MaxBytes)
	if err != nil {
		return nil, err
	}
	checked, err := picture.Read(data)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	img, _, err := image.Decode(bytes.NewReader(checked.Data))
	return img, err
}

func crop(img image.Image, area image.Rectangle) *image.RGBA {
	out := image.NewRGBA(area)
	draw.Draw(out, area, img, area.Min, draw.Src)
	return out
}

// match finds an image at its own size. It compares only pixels at edges, where most places fail at once.
func match(screen *image.RGBA, template image.Image) (found []item, err error) {
	want := crop(template, template.Bounds())
	differ := func(a, b []byte) bool {
		return max(max(a[0], b[0])-min(a[0], b[0]), max(a[1], b[1])-min(a[1], b[1]), max(a[2], b[2])-min(a[2], b[2])) > 32
	}
	type probe struct {
		offset int
		colour []byte
	}
	var edges, probes []probe
	size := want.Rect.Size()
	for i := 0; i+want.Stride+4 < len(want.Pix); i += 4 {
		for _, next := range []int{i + 4, i + want.Stride} {
			if differ(want.Pix[i:], want.Pix[next:]) {
				edges = append(edges, probe{i/want.Stride*screen.Stride + i%want.Stride, want.Pix[i:]}, probe{next/want.Stride*screen.Stride + next%want.Stride, want.Pix[next:]})
			}
		}
	}
	if len(edges) == 0 {
		return nil, errors.New("the image is all one shade, so it cannot be told from the background")
	}
	for i := 0; i < len(edges); i += len(edges)/600*2 + 2 {
		probes = append(probes, edges[i:i+2]...)
	}
	for y := screen.Rect.Min.Y; y+size.Y <= screen.Rect.Max.Y && len(found) < 50; y++ {
		for x := screen.Rect.Min.X; x+size.X <= screen.Rect.Max.X; x++ {
			spare, here := len(probes)/40, screen.Pix[screen.PixOffset(x, y):]
			for i := 0; i < len(probes) && spare >= 0; i++ {
				if differ(here[probes[i].offset:], probes[i].colour) {
					spare--
				}
			}
			if box := image.Rect(x, y, x+size.X, y+size.Y); spare >= 0 && !slices.ContainsFunc(found, func(it item) bool { return it.Box.Overlaps(box) }) {
				found = append(found, item{Role: "image", Box: box})
			}
		}
	}
	return found, nil
}
