package browser

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"chela/internal/tool"
	"chela/internal/tools/files"
)

var errNoPage = errors.New("no page is open; use open")

type spot struct{ X, Y float64 }

// onTab sends a command to the current tab.
func (s *session) onTab(ctx context.Context, method string, p params, out any) error {
	var t *tab
	if s.b.with(func() { t = s.current() }); t == nil {
		return errNoPage
	}
	return s.call(ctx, t.session, method, p, out)
}

func (s *session) open(ctx context.Context, address string, newTab bool) error {
	var before int
	s.b.with(func() {
		before, newTab = s.lastTab, newTab || s.current() == nil
		if t := s.current(); !newTab && t.dialog != nil {
			s.send(t.dialog.reply(t.session, false, ""))
			t.dialog = nil
		}
	})
	// After a crash, Chromium can hand a new tab a spare process that is dead too.
	for tries := 0; newTab && tries < 3; tries++ {
		if err := s.call(ctx, "", "Target.createTarget", params{"url": "about:blank", "browserContextId": s.context}, nil); err != nil {
			return err
		} else if !s.until(ctx, extraTime, func() bool { return s.lastTab > before }) {
			return errors.New("no more tabs can be opened; close one")
		}
		// Its first script shows that it is watched. A navigation before that would go unseen.
		s.until(ctx, loadTime, func() bool { t := s.current(); return t == nil || t.worlds[t.target] != nil })
		s.b.with(func() { before, newTab = s.lastTab, s.current() == nil })
	}
	if address == "" {
		return nil
	}
	var out struct {
		ErrorText  string
		IsDownload bool
	}
	if err := s.onTab(ctx, "Page.navigate", params{"url": address}, &out); err != nil || out.ErrorText == "" || out.IsDownload {
		return err
	} else if strings.Contains(out.ErrorText, "SOCKS") {
		return errors.New("the page did not load, as its server could not be reached; network says why")
	}
	return fmt.Errorf("the page did not load: %s", out.ErrorText)
}

// history goes back or forward.
func (s *session) history(ctx context.Context, by int) error {
	var h struct {
		CurrentIndex int
		Entries      []struct {
			ID  int
			URL string
		}
	}
	if err := s.onTab(ctx, "Page.getNavigationHistory", nil, &h); err != nil {
		return err
	} else if i := h.CurrentIndex + by; i >= 0 && i < len(h.Entries) && hostOf(h.Entries[i].URL) != "" {
		return s.onTab(ctx, "Page.navigateToHistoryEntry", params{"entryId": h.Entries[i].ID}, nil)
	}
	return errors.New("the tab's history goes no further")
}

// locate returns where an element is, and the session whose coordinates those are. With no ref, it is the given place of the tab.
func (s *session) locate(ctx context.Context, w *world, ref int, given spot) (session string, at spot, err error) {
	if ref == 0 {
		return w.session, given, nil
	}
	if w.parent != nil { // the frame itself may be out of view
		if err := s.in(ctx, w, "reveal", nil, ref); err != nil {
			return "", at, err
		}
		_ = s.in(ctx, w, "quiet", nil) // point meets the same fault
	}
	err = s.in(ctx, w, "point", &at, ref)
	for ; err == nil && w.parent != nil && w.parent.session == w.session; w = w.parent {
		var corner spot
		err = s.in(ctx, w.parent, "corner", &corner, w.frame)
		at.X, at.Y = at.X+corner.X, at.Y+corner.Y
	}
	return w.session, at, err
}

// mouse moves the pointer to a place, and clicks there so many times.
func (s *session) mouse(ctx context.Context, session string, at spot, clicks int) error {
	err := s.call(ctx, session, "Input.dispatchMouseEvent", params{"type": "mouseMoved", "x": at.X, "y": at.Y}, nil)
	for i := 0; i < 2*clicks && err == nil; i++ {
		err = s.call(ctx, session, "Input.dispatchMouseEvent", params{"type": []string{"mousePressed", "mouseReleased"}[i%2],
			"x": at.X, "y": at.Y, "button": "left", "buttons": 1 - i%2, "clickCount": i/2 + 1}, nil)
	}
	return err
}

func (s *session) click(ctx context.Context, w *world, ref int, given spot, clicks int) error {
	session, at, err := s.locate(ctx, w, ref, given)
	if err != nil {
		return err
	}
	return s.mouse(ctx, session, at, clicks)
}

// wheel scrolls whatever lies under a place.
func (s *session) wheel(ctx context.Context, session string, at, by spot) error {
	return s.call(ctx, session, "Input.dispatchMouseEvent", params{"type": "mouseWheel", "x": at.X, "y": at.Y, "deltaX": by.X, "deltaY": by.Y}, nil)
}

func (s *session) scroll(ctx context.Context, w *world, ref int, way string) error {
	if ref != 0 && way == "" {
		return s.in(ctx, w, "reveal", nil, ref)
	}
	const step, far = height * 0.8, 1e6
	by, known := map[string]spot{"": {0, step}, "down": {0, step}, "up": {0, -step}, "right": {step, 0}, "left": {-step, 0}, "bottom": {0, far}, "top": {0, -far}}[strings.ToLower(way)]
	if !known {
		return errors.New("text must be down, up, left, right, top or bottom")
	}
	session, at, err := s.locate(ctx, w, ref, spot{width / 2, height / 2})
	if err == nil {
		err = s.wheel(ctx, session, at, by)
		s.pause(ctx, 100*time.Millisecond) // a page hears of it with a later frame
	}
	return err
}

// keyEvent reads a key's name, such as Enter, x or Control+A.
func keyEvent(combination string) (params, error) {
	name, held := combination, 0
	for modifier, rest, _ := strings.Cut(name, "+"); rest != ""; modifier, rest, _ = strings.Cut(name, "+") {
		bit := map[string]int{"alt": 1, "control": 2, "ctrl": 2, "meta": 4, "cmd": 4, "shift": 8}[strings.ToLower(modifier)]
		if bit == 0 {
			break
		}
		name, held = rest, held|bit
	}
	if strings.EqualFold(name, "space") {
		name = " "
	}
	p := params{"type": "keyDown", "modifiers": held, "key": name}
	if upper := strings.ToUpper(name); utf8.RuneCountInString(name) == 1 {
		if len(name) == 1 && strings.ContainsAny(upper, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789 ") {
			p["windowsVirtualKeyCode"] = upper[0]
		}
		switch {
		case held&7 == 0:
			p["text"] = name
		case held&6 != 0 && strings.ContainsAny(upper, "CXV"): // it is shared by all contexts, and in the owner's browser it is the owner's
			return nil, errors.New("the clipboard cannot be used; use type")
		case held&6 != 0 && upper == "A":
			p["commands"] = []string{"selectAll"}
		}
		return p, nil
	}
	codes := map[string]int{"Backspace": 8, "Tab": 9, "Enter": 13, "Escape": 27, "PageUp": 33, "PageDown": 34, "End": 35, "Home": 36,
		"ArrowLeft": 37, "ArrowUp": 38, "ArrowRight": 39, "ArrowDown": 40, "Delete": 46}
	for key, code := range codes {
		if strings.EqualFold(key, name) {
			if p["key"], p["code"], p["windowsVirtualKeyCode"] = key, key, code; key == "Enter" {
				p["text"] = "\r"
			}
			return p, nil
		}
	}
	return nil, fmt.Errorf("text must be one character or one of %s, perhaps after Control+, Shift+, Alt+ or Meta+", strings.Join(slices.Sorted(maps.Keys(codes)), ", "))
}

func (s *session) press(ctx context.Context, key string) error {
	p, err := keyEvent(key)
	if err == nil {
		err = s.onTab(ctx, "Input.dispatchKeyEvent", p, nil)
	}
	if err != nil {
		return err
	}
	p["type"], p["text"], p["commands"] = "keyUp", "", []string{}
	return s.onTab(ctx, "Input.dispatchKeyEvent", p, nil)
}

// write puts text where the cursor is. Its last character is a real key, for pages that listen for those.
func (s *session) write(ctx context.Context, text string) error {
	last, size := utf8.DecodeLastRuneInString(text)
	if last < ' ' || last > '~' {
		size = 0
	}
	if start := text[:len(text)-size]; start != "" {
		if err := s.onTab(ctx, "Input.insertText", params{"text": start}, nil); err != nil || size == 0 {
			return err
		}
	}
	return s.press(ctx, cmp.Or(text[len(text)-size:], "Delete"))
}

// answer closes the current tab's dialog.
func (s *session) answer(ctx context.Context, accept bool, text string) error {
	var t *tab
	var d *Dialog
	s.b.with(func() {
		if t = s.current(); t != nil {
			if d, t.dialog = t.dialog, nil; d != nil && d.challenge != "" && accept && s.isHeld() {
				s.signed[siteOf(d.host)] += ""
				s.typed = append(s.typed, text[strings.Index(text, ":")+1:], base64.StdEncoding.EncodeToString([]byte(text)), "")
			}
		}
	})
	if d == nil {
		return errors.New("no dialog is open")
	}
	session, method, p := d.reply(t.session, accept, text)
	return s.call(ctx, session, method, p, nil)
}

// upload gives a file input, or a control that asks for files, copies of some of the workspace's.
func (s *session) upload(ctx context.Context, env tool.Env, w *world, ref int, names []string) error {
	var paths []string
	for _, name := range names {
		data, err := files.Load(env, name, maxFile)
		if err != nil {
			return err
		}
		dir, err := os.MkdirTemp(s.files, "up-")
		if err != nil {
			return err
		}
		paths = append(paths, filepath.Join(dir, filepath.Base(name)))
		if err := os.WriteFile(paths[len(paths)-1], data, 0o600); err != nil {
			return err
		}
	}
	var direct bool
	if err := s.in(ctx, w, "isFile", &direct, ref); err != nil {
		return err
	} else if direct {
		handle, err := s.handleOf(ctx, w, ref)
		return cmp.Or(err, s.call(ctx, w.session, "DOM.setFileInputFiles", params{"files": paths, "objectId": handle}, nil))
	}
	s.b.with(func() { w.tab.chooser = nil })
	if err := s.click(ctx, w, ref, spot{}, 1); err != nil {
		return err
	}
	var asked *chooser
	if !s.until(ctx, 2*extraTime, func() bool { asked = w.tab.chooser; return asked != nil && w.tab.worlds[asked.frame] == w }) {
		return fmt.Errorf("[%d] did not ask for a file", ref)
	}
	s.b.with(func() { s.notes = slices.DeleteFunc(s.notes, func(note string) bool { return note == asksForFile }) })
	return s.call(ctx, asked.session, "DOM.setFileInputFiles", params{"files": paths, "backendNodeId": asked.node}, nil)
}

// download keeps a file in the workspace: the one that a click brings, else the one last offered, else the page itself.
func (s *session) download(ctx context.Context, env tool.Env, w *world, ref int, path string) (_ string, err error) {
	var old []*download
	if s.b.with(func() { old = slices.Clone(s.downloads) }); ref != 0 {
		err = s.click(ctx, w, ref, spot{}, 1)
	} else if len(old) > 0 {
		old = old[:len(old)-1]
	} else {
		err = s.in(ctx, w, "save", nil)
	}
	if err != nil {
		return "", err
	}
	var d *download
	var state string
	if !s.until(ctx, loadTime/2, func() bool {
		if i := slices.IndexFunc(s.downloads, func(d *download) bool { return !slices.Contains(old, d) }); i >= 0 {
			d = s.downloads[i]
		}
		return d != nil
	}) {
		return "", cmp.Or(context.Cause(ctx), errors.New("no download began; if the file is now shown as the page, use download with no ref"))
	}
	if !s.until(ctx, stepTime/2, func() bool { state = d.state; return state == "completed" || state == "canceled" }) {
		return "", cmp.Or(context.Cause(ctx), errors.New("the file is still on its way; use download again, with no ref"))
	}
	data, err := os.ReadFile(filepath.Join(s.files, d.guid))
	if state != "completed" {
		err = errors.New("the download failed")
	} else if err == nil {
		if err := files.Save(ctx, env, path, data); err != nil {
			return "", err // the file waits for a better path
		}
	}
	s.b.with(func() {
		s.discard(d)
		s.notes = slices.DeleteFunc(s.notes, func(note string) bool { return note == fmt.Sprintf(offersFile, d.name) })
	})
	if err != nil {
		return "", err
	}
	return fmt.Sprintf("Saved %q as %s, %d bytes.", d.name, path, len(data)), nil
}

// capture returns the current tab's view as a JPEG.
func (s *session) capture(ctx context.Context) ([]byte, error) {
	var shot struct{ Data []byte }
	err := s.onTab(ctx, "Page.captureScreenshot", params{"format": "jpeg", "quality": 75}, &shot)
	return shot.Data, err
}

// annotated is capture with the controls' numbers drawn in.
func (s *session) annotated(ctx context.Context) ([]byte, error) {
	top, _, err := s.snapshot(ctx, false)
	if err != nil {
		return nil, err
	}
	var worlds []*world
	s.b.with(func() { worlds = slices.Collect(maps.Values(top.tab.worlds)) })
	mark := func(on bool) {
		for _, w := range worlds {
			_ = s.in(ctx, w, "mark", nil, on) // a frame may have gone
		}
	}
	mark(true)
	defer mark(false)
	return s.capture(ctx)
}
