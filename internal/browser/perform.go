package browser

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"chela/internal/llm"
	"chela/internal/picture"
	"chela/internal/tool"
	"chela/internal/tools/web"
)

const pageSize = 20_000

// perform takes the step, and says what came of it.
func (c *step) perform(whole context.Context, env tool.Env, s *session) (result tool.Result, err error) {
	ctx, interrupt := context.WithCancelCause(whole) // a dialog stops the page, and so every call to it
	defer interrupt(nil)
	c.b.with(func() { s.interrupt = interrupt })
	if c.is("console network handover screenshot save_login") {
		return c.look(ctx, s)
	}
	said, err := c.act(ctx, env, s)
	if errors.Is(err, errClosed) || errors.Is(context.Cause(ctx), errDialog) { // which the step itself brought about
		err = nil
	}
	if err != nil {
		return result, err
	}
	if c.Action != "snapshot" {
		s.settle(ctx)
		err = s.refresh(whole)
	}
	w, text, unread := s.snapshot(ctx, c.Action == "snapshot" && c.Text != "")
	c.b.mu.Lock()
	defer c.b.mu.Unlock()
	t := s.current()
	switch {
	case t == nil:
		text = "No page is open."
	case t.dialog != nil:
		text = fmt.Sprintf("A %s dialog asks: %s\nAnswer it with accept or dismiss.", t.dialog.Kind, t.dialog.Message)
	case unread != nil:
		return tool.Result{Text: said}, unread
	case c.Action == "snapshot" && c.Text != "":
		text = matching(strings.Split(text, "\n"), c.Text)
	default:
		before, same := w.tab.seen, w.tab.seenIn == w && !c.is("snapshot open tabs close")
		if w.tab.seen, w.tab.seenIn = text, w; same {
			// Later pages are those of the whole, so a long list of changes gives way to it.
			if changed := changes(s.redact(before), s.redact(text)); len(changed) < pageBytes(env, changed) {
				text = changed
			}
		}
	}
	if t != nil {
		text = s.heading(t) + "\n" + paged(env, s.redact(cmp.Or(text, "The page shows no text; wait, or take a screenshot.")), c.Page)
	}
	return tool.Result{Text: strings.TrimSpace(said + "\n" + text)}, err
}

func (s *session) heading(t *tab) string {
	heading := strings.TrimSpace(t.title + " <" + line(t.url, 500) + ">")
	if len(s.tabs) > 1 {
		return fmt.Sprintf("Tab %d: %s", t.number, heading)
	}
	return heading
}

// act does what changes the page. What it returns goes before the page's changes.
func (c *step) act(ctx context.Context, env tool.Env, s *session) (string, error) {
	switch c.Action {
	case "snapshot":
		return "", nil
	case "open":
		return "", s.visit(ctx, c.URL, c.NewTab)
	case "back", "forward":
		return "", s.history(ctx, map[string]int{"back": -1, "forward": 1}[c.Action])
	case "reload":
		return "", s.onTab(ctx, "Page.reload", nil, nil)
	case "accept", "dismiss":
		return "", s.answer(ctx, c.Action == "accept", c.Text)
	case "tabs":
		return s.switchTo(c.Tab)
	case "close":
		return "", s.closeTab(ctx, c.Tab)
	case "wait":
		return "", s.wait(ctx, c.Text, time.Duration(min(c.Seconds, 60)*float64(time.Second)))
	}
	w, err := s.top(ctx)
	if c.b.with(func() { w = cmp.Or(s.refs[c.Ref], w) }); err != nil {
		return "", err
	}
	switch c.Action {
	case "click", "double_click", "hover":
		return "", s.click(ctx, w, c.Ref, spot{c.X, c.Y}, map[string]int{"click": 1, "double_click": 2}[c.Action])
	case "select":
		return "", s.in(ctx, w, "select", nil, c.Ref, c.Text)
	case "scroll":
		return "", s.scroll(ctx, w, c.Ref, c.Text)
	case "upload":
		return "", s.upload(ctx, env, w, c.Ref, c.Paths)
	case "download":
		return s.download(ctx, env, w, c.Ref, c.Paths[0])
	case "press":
		if c.Ref != 0 {
			if err := s.in(ctx, w, "focus", nil, c.Ref); err != nil {
				return "", err
			}
		}
		return "", s.press(ctx, c.Text)
	case "type":
		var typed bool
		if err = s.in(ctx, w, "fill", &typed, c.Ref, c.Text); err == nil && typed {
			err = s.write(ctx, c.Text)
		}
		if err == nil && c.Submit {
			err = s.press(ctx, "Enter")
		}
		return "", err
	}
	script := params{"expression": c.Text, "timeout": loadTime.Milliseconds(), "replMode": true}
	value, err := s.evaluate(ctx, w.session, script)
	if err == nil && value.ObjectID != "" { // models write functions and promises as often as plain values
		var out struct {
			Result           remote
			ExceptionDetails *exception
		}
		err = s.call(ctx, w.session, "Runtime.callFunctionOn", params{"objectId": value.ObjectID, "awaitPromise": true, "returnByValue": true, "functionDeclaration": `async function () {
			const value = await (typeof this === "function" ? this() : this), text = (_, v) => v instanceof Node ? v.outerHTML ?? v.textContent : v instanceof NodeList ? [...v] : v;
			return String(typeof value === "string" ? value : JSON.stringify(value, text)).slice(0, 1e6) }`}, &out)
		if value = out.Result; out.ExceptionDetails != nil {
			err = *out.ExceptionDetails
		}
	}
	return "Result: " + value.String(), err
}

// look does what leaves the page as it is.
func (c *step) look(ctx context.Context, s *session) (result tool.Result, err error) {
	switch c.Action {
	case "screenshot":
		data, err := s.annotated(ctx)
		if err != nil {
			return result, err
		}
		shot, err := picture.Read(data)
		return tool.Result{Text: fmt.Sprintf("The view, %d by %d. The red numbers are refs.", width, height), Pictures: []llm.Picture{shot}}, err
	case "save_login":
		site, err := s.save(ctx)
		if err == nil {
			result.Text, result.Confirm = "Saved.", "Saved the login to "+site+". `chela browser forget "+site+"` removes it."
		}
		return result, err
	case "handover":
		link := c.b.Link(s.id)
		if !s.personal() {
			return result, errNotPersonal
		} else if link == "" {
			return result, errors.New("the live view needs the daemon; the user can start it with `chela serve`")
		}
		return tool.Result{Text: "Give the user this link, and end your turn. They take over there, and tell you when to go on: " + link}, nil
	}
	c.b.with(func() {
		result.Text = matching(map[string][]string{"console": s.console, "network": s.network}[c.Action], c.Text)
	})
	return result, nil
}

func matching(lines []string, text string) string {
	found := slices.DeleteFunc(slices.Clone(lines), func(l string) bool { return !strings.Contains(strings.ToLower(l), strings.ToLower(text)) })
	return cmp.Or(strings.Join(found, "\n"), "There are no such lines.")
}

// pageBytes is how much of a text fits the room that the model has for a result.
func pageBytes(env tool.Env, text string) int {
	if env.Room == 0 {
		return pageSize
	}
	return max(1000, min(pageSize, (env.Room-200)*len(text)/max(llm.Tokens(text), 1)*3/4))
}

func paged(env tool.Env, text string, n int) string {
	pages := web.Split(text, pageBytes(env, text))
	if n = min(max(n, 1), len(pages)); n < len(pages) {
		return fmt.Sprintf("%s\n(Page %d of %d. Use snapshot with page=%d for more, or with text to find something.)", strings.TrimSpace(pages[n-1]), n, len(pages), n+1)
	} else if n > 1 {
		return fmt.Sprintf("%s\n(Page %d of %d.)", pages[n-1], n, n)
	}
	return text
}

// switchTo makes a tab the current one, unless number is 0, and lists the others.
func (s *session) switchTo(number int) (string, error) {
	s.b.mu.Lock()
	defer s.b.mu.Unlock()
	if i := slices.IndexFunc(s.tabs, func(t *tab) bool { return t.number == number }); i >= 0 {
		t := s.tabs[i]
		s.tabs = append(slices.Delete(s.tabs, i, i+1), t)
		s.send(t.session, "Page.bringToFront", nil)
	} else if number != 0 {
		return "", fmt.Errorf("there is no tab %d; tabs lists them", number)
	}
	var others []string
	for _, t := range s.tabs[:max(len(s.tabs)-1, 0)] {
		others = append(others, "Also open: "+s.heading(t))
	}
	return strings.Join(others, "\n"), nil
}

func (s *session) closeTab(ctx context.Context, number int) error {
	var t *tab
	if _, err := s.switchTo(number); err != nil {
		return err
	} else if s.b.with(func() { t = s.current() }); t == nil {
		return nil
	}
	err := s.call(ctx, "", "Target.closeTarget", params{"targetId": t.target}, nil)
	s.until(ctx, loadTime, func() bool { return !slices.Contains(s.tabs, t) })
	return err
}

// wait lets time pass, or with text waits for that to show.
func (s *session) wait(ctx context.Context, text string, limit time.Duration) error {
	if text == "" {
		s.pause(ctx, cmp.Or(limit, time.Second))
		return nil
	}
	for deadline := time.Now().Add(cmp.Or(limit, loadTime)); time.Now().Before(deadline); s.pause(ctx, 100*time.Millisecond) {
		if _, page, err := s.snapshot(ctx, false); err != nil || strings.Contains(strings.ToLower(page), strings.ToLower(text)) {
			return err
		}
	}
	return errors.New("that text did not appear")
}
