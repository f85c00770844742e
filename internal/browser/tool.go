package browser

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"chela/internal/conversation"
	"chela/internal/egress"
	"chela/internal/guard"
	"chela/internal/people"
	"chela/internal/secret"
	"chela/internal/tool"
	"chela/internal/tools/web"
)

// stepTime is the longest that one call takes.
const stepTime = 90 * time.Second

const description = `Use a real browser, for sites that need clicks, forms or a login. A page is shown as text with its controls in brackets: [7 Home] is a link, ` +
	`[8 button: Save] anything else, and the number is the ref. Each action returns the new page or the lines that changed. Actions:
open url (new_tab; own: in the user's own browser, if they ask) · back · forward · reload
snapshot (page: of a long one; text: only lines that hold it, with links' addresses) · screenshot (shows refs)
click, double_click, hover: ref, or x and y · type ref text (replaces; submit: then Enter) · select ref text (an option; several joined by |)
press text (Enter, Escape, Control+A; ref) · scroll (text: down, up, left, right, top, bottom; ref) · wait (text to appear, or seconds)
accept (text) or dismiss a dialog · upload ref paths · download path (ref: click it first)
tabs (tab: switch to it) · close (the current tab) · evaluate text (JavaScript) · console, network (text: filter)
handover: a link at which the user takes over, to sign in or solve a captcha. Prefer it to asking for a password.
save_login: keep this site's login for later conversations · show url: open it on the user's screen`

type arguments struct {
	Action  string   `json:"action"`
	URL     string   `json:"url,omitempty"`
	Ref     int      `json:"ref,omitempty"`
	Text    string   `json:"text,omitempty"`
	Submit  bool     `json:"submit,omitempty"`
	Page    int      `json:"page,omitempty"`
	Path    string   `json:"path,omitempty"`
	Paths   []string `json:"paths,omitempty"`
	Tab     int      `json:"tab,omitempty"`
	NewTab  bool     `json:"new_tab,omitempty"`
	Own     bool     `json:"own,omitempty"`
	Seconds float64  `json:"seconds,omitempty"`
	X       float64  `json:"x,omitempty"`
	Y       float64  `json:"y,omitempty"`
}

// The actions, by what they do to a page.
const (
	looking = "snapshot screenshot console network handover"
	moving  = "open show back forward hover scroll wait tabs close dismiss"
	acting  = "click double_click type select press accept reload upload download evaluate save_login"
)

func (a arguments) is(actions string) bool { return slices.Contains(strings.Fields(actions), a.Action) }

// described checks arguments against the schema, which is built once for all turns.
var described = sync.OnceValue(func() tool.Tool {
	return tool.New("browser", description, func(arguments) tool.Effect { return tool.Effect{} }, nil).As(tool.OnDemand)
})

// Offer gives a turn the tool. keep wraps the calls that change the workspace.
func (b *Browser) Offer(turn guard.Turn, keep func(tool.Tool) tool.Tool) conversation.Offer {
	if b.Settings().Disabled || !people.IsRoom(turn.Audience) && !turn.Person.Role.AtLeast(people.Member) {
		return conversation.Offer{}
	}
	t := described()
	t.Prepare = func(args string) (tool.Action, error) {
		c := &step{b: b, turn: turn, holder: secret.Slot{Agent: turn.Agent, Owner: turn.Audience}}
		_, err := described().Prepare(args)
		if err == nil {
			err = cmp.Or(json.Unmarshal([]byte(args), &c.arguments), c.check())
		}
		if err == nil {
			c.declared, err = c.effect()
		}
		if p := c.declared.Page; err == nil && p.Sends {
			p.Sends = !c.dictated(p.Host)
		}
		action := tool.Action{Effect: c.declared, Run: c.run}
		if err != nil || c.Action != "download" {
			return action, err
		}
		return keep(tool.Tool{Prepare: func(string) (tool.Action, error) { return action, nil }}).Prepare(args)
	}
	return conversation.Offer{Tools: []tool.Tool{t}}
}

// step is one call of the tool.
type step struct {
	arguments
	b        *Browser
	turn     guard.Turn
	holder   secret.Slot
	declared tool.Effect
}

func (c *step) check() error {
	switch c.Action = strings.ToLower(c.Action); {
	case !c.is(looking) && !c.is(moving) && !c.is(acting):
		return fmt.Errorf("action must be one of: %s %s %s", moving, acting, looking)
	case c.Ref == 0 && (c.is("type select upload") || c.is("click double_click hover") && c.X == 0 && c.Y == 0):
		return fmt.Errorf("%s needs a ref: the number of a control in the snapshot", c.Action)
	case c.Text == "" && c.is("evaluate press"):
		return fmt.Errorf("%s needs text", c.Action)
	case c.Own && c.b.Settings().Attach == "":
		return errors.New("the user's own browser is not set up; that takes attach under [browser] in the settings")
	case c.is("open show"):
		c.URL = web.Effect(c.URL).URL
		u, err := url.Parse(c.URL)
		if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" || u.User != nil || len(c.URL) > 8192 {
			return errors.New("url must be an http or https address, with no user name or password in it")
		}
	case c.is("upload download"):
		if c.Path != "" {
			c.Paths = append(c.Paths, c.Path)
		}
		if len(c.Paths) == 0 || c.Action == "download" && len(c.Paths) > 1 {
			return fmt.Errorf("%s needs the path of a file in the workspace", c.Action)
		}
		for i, path := range c.Paths {
			if inside, err := filepath.Rel(c.turn.Dir, path); err == nil && filepath.IsAbs(path) {
				c.Paths[i] = inside
			}
			if !filepath.IsLocal(c.Paths[i]) || strings.HasPrefix(path, "~") {
				return fmt.Errorf("%s is outside the workspace", path)
			}
		}
	}
	if !c.is("click double_click hover type select press scroll upload download") {
		c.Ref = 0
	}
	return nil
}

// effect tells the guard what the step would do to the page as that stands now.
func (c *step) effect() (tool.Effect, error) {
	p := &tool.Page{Acts: c.is(acting), Script: c.Action == "evaluate", Shows: c.Action == "show", Saves: c.Action == "download", Own: c.Own}
	e := tool.Effect{Kind: tool.Write, Page: p, Summary: c.Action}
	if c.is(looking) {
		e.Kind = tool.Read
	} else if c.is("upload download") {
		e.Paths = c.Paths
	}
	s := c.b.session(c.turn.Conversation)
	if c.is("open show") {
		e.URL, e.Summary, p.Host = c.URL, c.Action+" "+line(c.URL, 200), hostOf(c.URL)
		p.Own = c.Action == "open" && (c.Own || s != nil && s.own)
		saved, err := c.b.sealed(context.Background(), c.holder, siteOf(p.Host))
		c.b.with(func() {
			if saved != "" || p.Own || s != nil && s.isSigned(siteOf(p.Host)) {
				p.Logins, p.SignedIn = []string{siteOf(p.Host)}, c.Action == "open"
			}
		})
		return e, err
	}
	c.b.mu.Lock()
	defer c.b.mu.Unlock()
	if s == nil || s.current() == nil {
		p.Acts, p.Script = false, false // no one is asked to approve what will only say that there is no page
		return e, nil
	}
	t := s.current()
	p.Own, p.Host, p.SignedIn = s.own, hostOf(t.url), len(s.signed) > 0
	hosts := []string{p.Host}
	for frame := range t.worlds {
		hosts = append(hosts, t.hosts[frame])
	}
	if w := s.refs[c.Ref]; w != nil && w.tab == t && s.alive(w) {
		p.Host = w.host
		if parts := strings.SplitN(t.seen, fmt.Sprintf("[%d ", c.Ref), 3); len(parts) == 2 {
			label, _, _ := strings.Cut(parts[1], "]")
			e.Summary += " " + line(s.redact(label), 60)
		} else { // or planted text could choose the name that a person approves
			e.Summary += " a control whose name is unclear"
		}
	} else if c.Ref != 0 {
		return e, fmt.Errorf("[%d] is not on the current page; take a snapshot", c.Ref)
	}
	words := c.is("type accept") && c.Text != "" || c.Action == "press" && utf8.RuneCountInString(c.Text[strings.LastIndex(c.Text, "+")+1:]) <= 1 // a letter, not a named key
	if c.Action == "accept" && t.dialog != nil {
		p.Host = t.dialog.host
	} else if c.Action == "press" && words && c.Ref == 0 && slices.ContainsFunc(hosts, func(host string) bool { return host != p.Host }) {
		return e, errors.New("the page has other sites' frames, so give the ref that is to get this key")
	}
	if p.Sends = c.Action == "upload" || words; p.Sends && p.Host == "" { // a frame with no origin could be anyone's
		p.Sends, p.Script = false, true
	}
	for _, host := range hosts {
		if site := siteOf(host); p.Acts && (s.isSigned(site) || c.Action == "save_login" && host == p.Host) && !slices.Contains(p.Logins, site) {
			p.Logins = append(p.Logins, site)
		}
	}
	slices.Sort(p.Logins)
	p.Picks, p.Foreign = p.Acts && !c.is("reload save_login") || c.Ref != 0 || c.Action == "hover", !s.isSigned(siteOf(p.Host))
	if !p.Acts && !p.Picks && !egress.Local(p.Host) || c.is("back forward close tabs") { // leaving a page needs no leave
		p.Host = ""
	} else {
		e.Summary += " on " + p.Host
	}
	return e, nil
}

// dictated reports whether the message that began the turn holds both the words to type and the site, so that the model adds nothing.
func (c *step) dictated(host string) bool {
	caller, err := c.b.Runner.Caller(context.Background(), c.turn.Conversation)
	said := strings.ToLower(caller.Text)
	return err == nil && caller.Job == "" && caller.Part == nil && c.Action == "type" && strings.Contains(caller.Text, c.Text) &&
		slices.ContainsFunc(strings.FieldsFunc(said, func(r rune) bool {
			return r > '~' || !strings.ContainsRune("abcdefghijklmnopqrstuvwxyz0123456789.-:@", r)
		}), func(word string) bool {
			return strings.TrimPrefix(strings.TrimRight(word, ".:"), "www.") == strings.TrimPrefix(host, "www.")
		})
}

func (c *step) run(ctx context.Context, env tool.Env) (result tool.Result, err error) {
	if c.Action == "show" {
		return tool.Result{Text: "It is open on the user's screen."}, show(ctx, c.URL)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, stepTime, errors.New("the page does not respond; close its tab"))
	defer cancel()
	s, err := c.session(ctx, env)
	if err != nil {
		return result, err
	}
	select {
	case s.busy <- struct{}{}:
		defer func() { <-s.busy }()
	case <-ctx.Done():
		return result, context.Cause(ctx)
	}
	s.touch()
	defer s.touch()
	if s.until(ctx, 0, s.isHeld) && c.Action != "handover" {
		return result, errors.New("a person has taken over the browser; end your turn, and go on when they say so")
	}
	// The guard's answer was for the page as it stood.
	if now, err := c.effect(); err != nil {
		return result, err
	} else if was, is := c.declared.Page, now.Page; is.Host != was.Host || !slices.Equal(is.Logins, was.Logins) && is.Logins != nil || is.Script != was.Script || is.Acts != was.Acts {
		return result, errors.New("the page has changed meanwhile; take a snapshot")
	}
	if !c.is("back forward close tabs") {
		s.proxy.allow(env.Access.Hosts)
	}
	result, err = c.perform(ctx, env, s)
	if err != nil {
		result.Text, result.Failed = strings.TrimSpace(err.Error()+"\n"+result.Text), true
	}
	c.b.with(func() {
		result.Text, result.Untrusted = s.redact(strings.TrimSpace(strings.Join(s.notes, "\n")+"\n"+result.Text)), "a page in the browser"
		if s.notes = nil; s.current() != nil {
			result.Untrusted = cmp.Or(hostOf(s.current().url), result.Untrusted)
		}
	})
	if s.until(ctx, 0, func() bool { return len(s.tabs) == 0 }) && c.Action == "close" {
		s.close()
	}
	return result, nil
}

// session returns the conversation's. Only open makes one.
func (c *step) session(ctx context.Context, env tool.Env) (*session, error) {
	s := c.b.session(env.Conversation)
	if s != nil && (s.since != env.Since || c.Action == "open" && s.own != c.declared.Page.Own || s.gone()) {
		s.close() // what /new has forgotten must not stay signed in
		s = nil
	}
	var crashed bool
	switch c.b.with(func() { crashed = c.b.crashed[env.Conversation] }); {
	case s != nil:
		return s, nil
	case c.Action == "open":
		if err := c.b.makeRoom(); err != nil {
			return nil, err
		}
		return c.b.begin(ctx, env.Conversation, c.holder, env.Since, c.declared.Page.Own)
	case crashed:
		return nil, errCrashed
	}
	return nil, errNoPage
}

func (c *chromium) gone() bool {
	select {
	case <-c.done:
		return true
	default:
		return false
	}
}

// show hands an address to the desktop, whose opener may stay for as long as the browser does.
func show(ctx context.Context, address string) error {
	ended := make(chan error, 1)
	go func() { ended <- opener(address).Run() }()
	select {
	case err := <-ended:
		if err != nil {
			return fmt.Errorf("this machine could not open a browser (%w); give the user the link", err)
		}
	case <-time.After(extraTime):
	case <-ctx.Done():
	}
	return nil
}
