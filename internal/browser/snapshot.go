package browser

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"chela/internal/egress"
)

const maxFrames = 40

// evaluate runs a script and returns its value, or what it threw.
func (s *session) evaluate(ctx context.Context, session string, p params) (remote, error) {
	var out struct {
		Result           remote
		ExceptionDetails *exception
	}
	p["awaitPromise"] = true
	if err := s.call(ctx, session, "Runtime.evaluate", p, &out); err != nil || out.ExceptionDetails == nil {
		return out.Result, err
	}
	return remote{}, *out.ExceptionDetails
}

// in calls a function of page.js.
func (s *session) in(ctx context.Context, w *world, name string, out any, args ...any) error {
	list, _ := json.Marshal(append([]any{}, args...)) // of plain values
	value, err := s.evaluate(ctx, w.session, params{"expression": fmt.Sprintf("chela.%s(...%s)", name, list), "uniqueContextId": w.context, "returnByValue": true})
	if err != nil || out == nil || value.Value == nil {
		return err
	}
	return json.Unmarshal(value.Value, out)
}

// handleOf names an element to the browser itself.
func (s *session) handleOf(ctx context.Context, w *world, ref int) (string, error) {
	value, err := s.evaluate(ctx, w.session, params{"expression": fmt.Sprintf("chela.element(%d)", ref), "uniqueContextId": w.context})
	return value.ObjectID, err
}

// top returns the current tab's document, waiting for it if one is just replacing another.
func (s *session) top(ctx context.Context) (w *world, err error) {
	s.until(ctx, extraTime, func() bool {
		if t := s.current(); t == nil {
			err = errNoPage
		} else if w = t.worlds[t.target]; t.dialog != nil {
			err = errDialog
		}
		return w != nil || err != nil
	})
	if w == nil {
		err = cmp.Or(err, context.Cause(ctx), errors.New("the page has not loaded; wait, or open it again"))
	}
	return w, err
}

func (s *session) inTop(ctx context.Context, name string, out any, args ...any) error {
	w, err := s.top(ctx)
	if err != nil {
		return err
	}
	return s.in(ctx, w, name, out, args...)
}

// until reports whether done, which is asked with the state locked, came true in time.
func (s *session) until(ctx context.Context, limit time.Duration, done func() bool) (met bool) {
	for deadline := time.Now().Add(limit); ; {
		if s.b.with(func() { met = done() }); met || time.Now().After(deadline) {
			return met
		}
		select {
		case <-time.After(4 * time.Millisecond):
		case <-ctx.Done():
			return false
		case <-s.done:
			return false
		}
	}
}

func (s *session) pause(ctx context.Context, span time.Duration) {
	s.until(ctx, span, func() bool { return false })
}

// settle waits until the page has loaded what a step made it ask for, and has stopped changing. A page that never rests is taken as it is.
func (s *session) settle(ctx context.Context) {
	patience := time.Now().Add(extraTime)
	rested := func() bool {
		t, now := s.current(), time.Now()
		if t == nil || t.dialog != nil {
			return true
		} else if now.Before(t.pending[t.target]) {
			patience = now.Add(extraTime)
		}
		return now.After(patience) || !slices.ContainsFunc(slices.Collect(maps.Values(t.pending)), now.Before)
	}
	for range 5 {
		s.until(ctx, loadTime, rested)
		w, err := s.top(ctx)
		if err != nil {
			return
		}
		if s.in(ctx, w, "quiet", nil) == nil && s.until(ctx, 0, func() bool { return rested() && s.current() == w.tab }) {
			return
		}
	}
}

// hostOf is empty for a page that no server has.
func hostOf(address string) string {
	u, err := url.Parse(strings.TrimPrefix(address, "blob:"))
	if err != nil || u.Scheme != "http" && u.Scheme != "https" {
		return ""
	}
	return egress.Host(u)
}

// read returns the lines of a document and of the frames in it. frames is how many more of those may be read.
func (s *session) read(ctx context.Context, w *world, addresses bool, frames *int) (lines []string, err error) {
	var page struct {
		Lines              []string
		Next               int
		Title, URL, Origin string
	}
	if err := s.in(ctx, w, "snapshot", &page, s.newRef, addresses); err != nil {
		s.newRef += 1000 // it may have given out numbers all the same
		return nil, err
	}
	s.b.with(func() {
		for w.host = hostOf(page.Origin); s.newRef < page.Next; s.newRef++ {
			s.refs[s.newRef] = w
		}
		if w.parent == nil {
			if w.tab.title = line(page.Title, 200); hostOf(page.URL) != "" { // a popup may load before its events are heard
				w.tab.url = page.URL
			}
		}
	})
	for _, text := range page.Lines {
		if number, isFrame := strings.CutPrefix(text, "\x00"); !isFrame {
			lines = append(lines, text)
		} else if ref, err := strconv.Atoi(number); err == nil {
			lines = append(lines, s.readFrame(ctx, w, ref, addresses, frames)...)
		}
	}
	return lines, nil
}

func (s *session) readFrame(ctx context.Context, parent *world, ref int, addresses bool, frames *int) []string {
	unread := []string{"(a frame that cannot be read now)"}
	if *frames--; *frames < 0 {
		return unread
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second) // one that hangs must not hide the page
	defer cancel()
	var described struct{ Node struct{ FrameID string } }
	handle, err := s.handleOf(ctx, parent, ref)
	if err != nil || s.call(ctx, parent.session, "DOM.describeNode", params{"objectId": handle}, &described) != nil {
		return unread
	}
	var w *world
	s.b.with(func() {
		if w = parent.tab.worlds[described.Node.FrameID]; w != nil {
			w.parent, w.frame = parent, ref
		}
	})
	if w == nil {
		return unread
	}
	lines, err := s.read(ctx, w, addresses, frames)
	if err != nil {
		return unread
	} else if len(lines) == 0 {
		return nil
	}
	return slices.Concat([]string{strings.TrimSpace("(frame "+w.host) + ")"}, lines, []string{"(end of frame)"})
}

// snapshot returns the current tab's text.
func (s *session) snapshot(ctx context.Context, addresses bool) (w *world, text string, err error) {
	for range 3 { // the page may be replaced while it is read
		if w, err = s.top(ctx); err != nil {
			return nil, "", err
		}
		s.b.with(func() {
			maps.DeleteFunc(s.refs, func(_ int, w *world) bool { return !s.alive(w) })
			if len(s.refs) == 0 && s.newRef > 500 { // numbers stay short, and yet one from the page before is seldom taken again
				s.newRef = 1
			}
		})
		var lines []string
		if lines, err = s.read(ctx, w, addresses, new(maxFrames)); err == nil {
			return w, strings.Join(lines, "\n"), nil
		}
		s.settle(ctx)
	}
	return nil, "", err
}

func (s *session) alive(w *world) bool {
	for _, other := range w.tab.worlds {
		if other == w {
			return slices.Contains(s.tabs, w.tab)
		}
	}
	return false
}

// changes says how one snapshot differs from the one before, unless the whole says that better.
func changes(before, after string) string {
	if before == after {
		return "Nothing on the page changed."
	}
	var out strings.Builder
	before, after = before+"\n", after+"\n"
	for _, edit := range udiff.Lines(before, after) {
		gone := strings.Count(before[edit.Start:edit.End], "\n")
		for i, text := range slices.Collect(strings.Lines(before[edit.Start:edit.End]))[:min(gone, 3)] {
			if i == 2 && gone > 3 {
				text = fmt.Sprintf("and %d more lines", gone-2)
			}
			out.WriteString("\n- " + line(text, 80))
		}
		for text := range strings.Lines(edit.New) {
			out.WriteString("\n+ " + strings.TrimSuffix(text, "\n"))
		}
	}
	if out.Len() > len(after)*3/4 {
		return strings.TrimSuffix(after, "\n")
	}
	return "Changed lines:" + out.String()
}
