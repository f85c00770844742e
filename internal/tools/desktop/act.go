package desktop

import (
	"cmp"
	"errors"
	"fmt"
	"image"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

const maxTyped = 20_000

// key is a key that has a name, with its code on each system.
type key struct{ x11, mac, windows int }

func named(name string) (key, bool) {
	var n int
	if _, _ = fmt.Sscanf(name, "f%d", &n); n >= 1 && n <= 12 && name == fmt.Sprint("f", n) {
		return key{0xffbd + n, []int{122, 120, 99, 118, 96, 97, 98, 100, 101, 109, 103, 111}[n-1], 0x6f + n}, true
	}
	k, ok := map[string]key{"enter": {0xff0d, 36, 0x0d}, "tab": {0xff09, 48, 0x09}, "escape": {0xff1b, 53, 0x1b}, "space": {0x20, 49, 0x20},
		"backspace": {0xff08, 51, 0x08}, "delete": {0xffff, 117, 0x2e}, "insert": {0xff63, 114, 0x2d}, "menu": {0xff67, 110, 0x5d},
		"home": {0xff50, 115, 0x24}, "end": {0xff57, 119, 0x23}, "pageup": {0xff55, 116, 0x21}, "pagedown": {0xff56, 121, 0x22},
		"left": {0xff51, 123, 0x25}, "up": {0xff52, 126, 0x26}, "right": {0xff53, 124, 0x27}, "down": {0xff54, 125, 0x28},
		"shift": {0xffe1, 56, 0x10}, "ctrl": {0xffe3, 59, 0x11}, "alt": {0xffe9, 58, 0x12}, "super": {0xffeb, 55, 0x5b}}[name]
	return k, ok
}

// chord is modifiers and then a key.
type chord []string

func parseChords(text string) (chords []chord, err error) {
	aliases := map[string]string{"control": "ctrl", "option": "alt", "cmd": "super", "command": "super", "win": "super", "meta": "super",
		"return": "enter", "esc": "escape", "del": "delete", "plus": "+", "minus": "-", "page_up": "pageup", "page_down": "pagedown"}
	for word := range strings.FieldsSeq(strings.ReplaceAll(text, " + ", "+")) {
		if strings.HasSuffix(word, "++") || word == "+" {
			word = word[:len(word)-1] + "plus"
		}
		c := chord(strings.Split(word, "+"))
		for i, name := range c {
			if len(c) > 1 || utf8.RuneCountInString(name) > 1 { // ctrl+A means no shift
				name = strings.TrimPrefix(lower(name), "arrow")
			}
			c[i] = cmp.Or(aliases[name], name)
			if _, known := named(c[i]); !known && utf8.RuneCountInString(c[i]) != 1 || i < len(c)-1 && !slices.Contains([]string{"shift", "ctrl", "alt", "super"}, c[i]) {
				return nil, fmt.Errorf("%q is no key: give a character, Enter, Tab, Escape, Space, Backspace, Delete, Insert, Menu, Home, End, PageUp, PageDown, "+
					"Left, Up, Right, Down or F1 to F12, after any of ctrl+, alt+, shift+ and super+", word)
			}
		}
		chords = append(chords, c)
	}
	return chords, nil
}

var errGlobal = errors.New("that shortcut is the desktop's and not the app's, so give it with no app")

// global reports whether desktops commonly take the chord before any application, as for a launcher or a terminal.
func (c chord) global(mac bool) bool {
	has := func(name string) bool { return slices.Contains(c, name) }
	last := c[len(c)-1]
	switches := last == "tab" || last == "space" || last == "escape" || len(last) > 1 && last[0] == 'f'
	if mac {
		return has("super") && switches
	}
	return has("super") || has("alt") && (has("ctrl") || switches) || has("ctrl") && last == "escape"
}

func (s *step) act() (done string, err error) {
	if s.target.ID != 0 && s.Action != "close" {
		if err := s.bringUp(); err != nil {
			return "", err
		}
	}
	switch s.Action {
	case "type", "key":
		done, err = s.keys()
	case "focus", "close":
		if s.target.ID == 0 {
			return "", errors.New("name the app or the window")
		} else if done = "Done."; s.Action == "close" {
			done, err = "It was asked to close.", s.shut(s.target)
		}
	default:
		done, err = s.point()
	}
	if err != nil {
		return "", err
	}
	_ = s.pause(100 * time.Millisecond) // for a dialog to open. The act is done, whatever comes now
	all, _ := s.windows()
	if i := slices.IndexFunc(all, func(w window) bool { return w.Active }); i >= 0 {
		done += fmt.Sprintf(" Active now: app %q, window %.200q.", all[i].App, all[i].Title)
	}
	return done, nil
}

// bringUp gives the target the focus, which the window where the user approved the call may have taken.
func (s *step) bringUp() error {
	if s.target.Active && s.reaches(s.target, true) { // raising it would close its menus
		return nil
	}
	err := s.raise(s.target)
	for end := time.Now().Add(5 * time.Second); err == nil && !s.reaches(s.target, true) && time.Now().Before(end); {
		err = s.pause(10 * time.Millisecond)
	}
	return cmp.Or(err, s.aim()) // it may have moved
}

// guarded keeps input to the application that was approved.
func (s *step) guarded(key bool) error {
	reaches := s.target.ID == 0 || s.reaches(s.target, key)
	if err := s.goOn(); err != nil || reaches {
		return err
	} else if key {
		return fmt.Errorf("%s does not have the focus", s.target.App)
	}
	return fmt.Errorf("that place is not inside a window of %s", s.target.App)
}

func (s *step) keys() (_ string, err error) {
	var chords []chord
	if s.Action == "key" {
		chords, err = parseChords(s.Text)
	} else {
		for _, r := range strings.ReplaceAll(s.Text, "\r\n", "\n") {
			if chords = append(chords, chord{cmp.Or(map[rune]string{'\n': "enter", '\t': "tab"}[r], string(r))}); unicode.IsControl(r) && r != '\n' && r != '\t' {
				err = errors.New("the text holds a control character; use key for those")
			}
		}
	}
	switch _, scripted := s.screen.(*scripted); {
	case err != nil:
		return "", err
	case len(chords) == 0 || len(chords) > maxTyped:
		return "", fmt.Errorf("text must hold from 1 to %d characters or keys", maxTyped)
	case s.App != "" && slices.ContainsFunc(chords, func(c chord) bool { return c.global(scripted && onMac) }):
		return "", errGlobal
	}
	for i, c := range chords {
		if err = s.guarded(true); err == nil {
			err = s.press(c[:len(c)-1], c[len(c)-1], s.App != "")
		}
		if err != nil {
			return "", fmt.Errorf("stopped after %d of %d keys: %w", i, len(chords), err)
		}
	}
	return fmt.Sprintf("Keys pressed: %d.", len(chords)), nil
}

// spot returns the one place that the call points at.
func (s *step) spot() (image.Point, string, error) {
	if s.At != nil {
		at, err := s.place(s.At)
		return at, s.shown(at), err
	} else if s.Action == "scroll" && s.Text+s.Path == "" {
		at := centre(cmp.Or(s.target.Box, s.bounds()))
		return at, s.shown(at), nil
	}
	found, err := s.find()
	switch {
	case err != nil:
		return image.Point{}, "", err
	case len(found) == 0:
		return image.Point{}, "", errors.New("it is not on the screen; see what is with read or screenshot")
	case len(found) > 1:
		return image.Point{}, "", fmt.Errorf("it is there %d times, so choose with at:\n%s", len(found), s.list(found))
	}
	return centre(found[0].Box), s.list(found), nil
}

func (s *step) point() (string, error) {
	button := slices.Index([]string{"left", "middle", "right"}, cmp.Or(lower(s.Button), "left")) + 1
	if button == 0 || s.Clicks > 3 || len(s.To) != 2 && (s.Action == "drag" || s.Action == "scroll") {
		return "", errors.New("button is left, middle or right; clicks is 1 to 3; and drag and scroll need to")
	}
	at, what, err := s.spot()
	if err != nil {
		return "", err
	} else if err := s.glide(at); err != nil {
		return "", err
	}
	click := func(button, times int) {
		for i := 0; i < times && err == nil; i++ {
			if err = s.guarded(false); err == nil {
				err = cmp.Or(s.button(button, true), s.button(button, false))
			}
		}
	}
	switch s.Action {
	case "click":
		click(button, max(s.Clicks, 1))
	case "scroll":
		for i, n := range s.To {
			click(6-2*i+min(max(n, 0), 1), min(max(n, -n), 100))
		}
	case "drag":
		err = s.drag(at, button)
	}
	return "Done, at " + what + ".", err
}

// glide looks at the pointer first, since moving it would take it out of the corner.
func (s *step) glide(to image.Point) error {
	if err := s.goOn(); err != nil {
		return err
	}
	return s.move(to)
}

func (s *step) drag(from image.Point, button int) error {
	to, err := s.place(s.To)
	for _, end := range []image.Point{to, from} { // both must be the app's
		if err == nil {
			err = cmp.Or(s.glide(end), s.guarded(false))
		}
	}
	if err != nil {
		return err
	}
	const steps = 12 // toolkits take a jump for no drag
	err = s.button(button, true)
	for i := 1; i <= steps && err == nil; i++ {
		err = cmp.Or(s.glide(from.Add(to.Sub(from).Mul(i).Div(steps))), s.pause(15*time.Millisecond))
	}
	return cmp.Or(err, s.button(button, false))
}
