package browser

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/secret"
	"chela/internal/server"
)

// holdTime is how long a person keeps the controls after their live view was last heard from.
const holdTime = time.Minute

// BrowserView is a conversation's current page.
type BrowserView struct { //nolint:revive // it is the name of a schema too
	Open     bool    `json:"open"`
	URL      string  `json:"url,omitempty"`
	Personal bool    `json:"personal,omitempty" doc:"A person can take over: the conversation is no group's"`
	Held     bool    `json:"held,omitempty" doc:"A person has taken over"`
	Dialog   *Dialog `json:"dialog,omitempty"`
	Picture  []byte  `json:"picture,omitempty" doc:"A JPEG of 1280 by 800, if one was asked for and the page could be drawn"`
}

// Gesture is one thing that a person does in the live view. None is journaled or logged.
type Gesture struct {
	Kind string  `json:"kind" enum:"take,release,save,click,scroll,text,key,back,accept,dismiss"`
	Text string  `json:"text,omitempty" maxLength:"10000" doc:"What is typed, or a key's name"`
	X    float64 `json:"x,omitempty"`
	Y    float64 `json:"y,omitempty"`
	By   float64 `json:"by,omitempty" doc:"How far to scroll down"`
}

func (s *session) isHeld() bool { return time.Now().Before(s.held) }

// signIfHeld counts every site that a person visits as signed in to.
func (s *session) signIfHeld() {
	if t := s.current(); t != nil && s.isHeld() && hostOf(t.url) != "" {
		s.signed[siteOf(hostOf(t.url))] += ""
	}
}

// redact takes out what a person typed, should a page repeat it.
func (s *session) redact(text string) string {
	if len(s.typed) == 0 {
		return text
	}
	forms := slices.Clone(s.typed)
	for _, run := range s.typed { // as a script would put it in an address
		forms = append(forms, strings.NewReplacer("+", "%20", "%21", "!", "%27", "'", "%28", "(", "%29", ")", "%2A", "*").Replace(url.QueryEscape(run)))
	}
	return secret.NewRedactor(forms).Redact(text)
}

// remember follows a person's typing, in runs that any other gesture ends.
func (s *session) remember(g Gesture) {
	if len(s.typed) == 0 {
		s.typed = []string{""}
	}
	switch run := &s.typed[len(s.typed)-1]; {
	case g.Kind == "text":
		*run += g.Text
	case g.Kind == "key" && g.Text == "Backspace":
		letters := []rune(*run)
		*run = string(letters[:max(len(letters)-1, 0)])
	case g.Kind != "scroll":
		s.typed = append(slices.DeleteFunc(s.typed, func(run string) bool { return run == "" }), map[string]string{"accept": g.Text}[g.Kind], "")
	}
}

func (b *Browser) view(ctx context.Context, id string, picture bool) (v BrowserView) {
	s := b.session(id)
	b.with(func() {
		if s != nil && s.current() != nil {
			v = BrowserView{Open: true, URL: s.current().url, Personal: s.personal(), Held: s.isHeld(), Dialog: s.current().dialog}
		}
		if v.Held && picture {
			s.held = time.Now().Add(holdTime)
		}
	})
	if v.Open && picture && v.Dialog == nil {
		ctx, cancel := context.WithTimeout(ctx, extraTime)
		defer cancel()
		s.touch()
		v.Picture, _ = s.capture(ctx) // between two pages there is none, and the view asks again
	}
	return v
}

func (b *Browser) gesture(ctx context.Context, id string, g Gesture) (err error) {
	s := b.session(id)
	if s == nil {
		return errors.New("this conversation has no page open")
	} else if !s.personal() {
		return errNotPersonal
	}
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)
	if g.Kind == "take" {
		b.with(func() { s.interrupt(errors.New("a person has taken over the browser")) })
	}
	select {
	case s.busy <- struct{}{}:
		defer func() { <-s.busy }()
	case <-ctx.Done():
		return ctx.Err()
	}
	defer time.AfterFunc(loadTime, func() { interrupt(errors.New("the page does not respond")) }).Stop()
	var session string
	b.with(func() {
		if t := s.current(); t != nil && (s.isHeld() || g.Kind == "take") {
			session, s.held, s.interrupt = t.session, time.Now().Add(holdTime), interrupt
			s.remember(g)
			s.signIfHeld()
		}
	})
	switch at := (spot{g.X, g.Y}); {
	case g.Kind == "release":
		b.with(func() { s.held = time.Time{} })
	case session == "":
		err = errors.New("take over first")
	case g.Kind == "save":
		_, err = s.save(ctx)
	case g.Kind == "click":
		err = s.mouse(ctx, session, at, 1)
	case g.Kind == "scroll":
		err = s.wheel(ctx, session, at, spot{0, g.By})
	case g.Kind == "text":
		err = s.write(ctx, g.Text)
	case g.Kind == "key":
		err = s.press(ctx, g.Text)
	case g.Kind == "back":
		err = s.history(ctx, -1)
	case g.Kind == "accept" || g.Kind == "dismiss":
		err = s.answer(ctx, g.Kind == "accept", g.Text)
	}
	if errors.Is(err, errDialog) || errors.Is(err, errClosed) {
		return nil
	}
	return err
}

// Routes adds the live view and the saved logins.
func (b *Browser) Routes(api huma.API) {
	const path = "/api/conversations/{id}/browser"
	server.Route(api, http.MethodGet, path, "get-browser", "See a conversation's page", func(ctx context.Context, in *struct {
		server.InConversation
		Picture bool `query:"picture"`
	}) (BrowserView, error) {
		return b.view(ctx, in.ID, in.Picture), nil
	})
	server.Route(api, http.MethodPost, path, "use-browser", "Take over a conversation's page, act in it, or hand it back", func(ctx context.Context, in *struct {
		server.InConversation
		Body Gesture
	}) (BrowserView, error) {
		if err := b.gesture(ctx, in.ID, in.Body); err != nil {
			return BrowserView{}, huma.Error409Conflict(err.Error())
		}
		return b.view(ctx, in.ID, false), nil
	})
	server.Route(api, http.MethodGet, "/api/logins", "list-logins", "List the browser's saved logins", b.list)
	server.Route(api, http.MethodPost, "/api/logins", "import-logins", "Save logins from a file of cookies, in place of those to the same sites", b.importCookies)
	server.Route(api, http.MethodDelete, "/api/logins/{site}", "forget-login", "Forget a login, and close the pages that use it", b.forget)
}
