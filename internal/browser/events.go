package browser

import (
	"cmp"
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

//go:embed page.js
var pageScript string

const (
	worldName = "chela"
	// loadTime is how long a step waits for a document, and extraTime for anything else that the page loads.
	loadTime, extraTime = 20 * time.Second, 2 * time.Second
	maxFile             = 100 << 20
	maxDownloads        = 5

	asksForFile = "The page asks for a file; give it one with upload, on the same ref."
	offersFile  = "The page offers the file %q; keep it with download and a path."
)

var errDialog = errors.New("a dialog is open; answer it with accept or dismiss")

type tab struct {
	number          int
	target, session string
	url, title      string
	// sessions are its own and those of its frames in other processes.
	sessions []string
	worlds   map[string]*world // by frame
	// hosts holds each frame's as the browser reports it, so also of one that no snapshot shows.
	hosts map[string]string
	// pending is what it is loading, with the time at which that is no longer waited for.
	pending map[string]time.Time
	// requests holds the method and address of those that have no answer yet.
	requests map[string]string
	dialog   *Dialog
	// chooser is the file input that asked for files last.
	chooser *chooser
	// seen is the last snapshot, and seenIn its document.
	seen   string
	seenIn *world
}

// world is page.js in one document.
type world struct {
	tab              *tab
	session, context string
	// host, parent and frame, the number of its iframe there, are as of the last snapshot.
	host   string
	parent *world
	frame  int
}

type chooser struct {
	session, frame string
	node           int
}

// Dialog is a page's question.
type Dialog struct {
	Kind    string `json:"kind" enum:"confirm,prompt"`
	Message string `json:"message"`
	// host is that of the frame which asks.
	preset, host string
	// challenge, if it is the server that asks, is the request that waits for HTTP authentication.
	challenge string
}

// reply returns the command that answers it.
func (d *Dialog) reply(session string, accept bool, text string) (_, method string, _ params) {
	if d.challenge == "" {
		return session, "Page.handleJavaScriptDialog", params{"accept": accept, "promptText": cmp.Or(text, d.preset)}
	}
	response := params{"response": "CancelAuth"}
	if name, password, _ := strings.Cut(text, ":"); accept && text != "" {
		response = params{"response": "ProvideCredentials", "username": name, "password": password}
	}
	return session, "Fetch.continueWithAuth", params{"requestId": d.challenge, "authChallengeResponse": response}
}

type download struct{ guid, name, state string }

// remote is a value in a page.
type remote struct {
	Type, Description, ObjectID string
	Value                       json.RawMessage
	Preview                     struct {
		Properties []struct{ Name, Value string }
	}
}

func (r remote) String() (text string) {
	if json.Unmarshal(r.Value, &text) == nil && r.Type == "string" {
		return text
	}
	if text = cmp.Or(string(r.Value), r.Description, r.Type); !strings.Contains(text, "\n") {
		for _, property := range r.Preview.Properties {
			text += " " + property.Name + "=" + property.Value
		}
	}
	return text
}

type exception struct {
	Text      string
	Exception remote
}

func (e exception) Error() string { return cmp.Or(e.Exception.String(), e.Text) }

// event has the fields of every event that is used.
type event struct {
	SessionID, FrameID, RequestID, ExecutionContextUniqueID string
	URL, Type, Message, DefaultPrompt, ErrorText            string
	GUID, SuggestedFilename, State, Reason                  string
	ReceivedBytes, TotalBytes                               float64
	BackendNodeID                                           int
	TargetInfo                                              struct{ TargetID, Type, BrowserContextID, OpenerID string }
	Frame                                                   struct{ ID, URL, URLFragment, UnreachableURL string }
	Request                                                 struct{ Method, URL string }
	Response, RedirectResponse                              struct{ Status int }
	Args                                                    []remote
	ExceptionDetails                                        exception
	Context                                                 struct {
		Name, UniqueID, Origin string
		AuxData                struct {
			FrameID   string
			IsDefault bool
		}
	}
}

func (s *session) note(format string, args ...any) {
	if text := fmt.Sprintf(format, args...); len(s.notes) < 10 && !slices.Contains(s.notes, text) {
		s.notes = append(s.notes, text)
	}
}

func (s *session) current() *tab {
	if len(s.tabs) == 0 {
		return nil
	}
	return s.tabs[len(s.tabs)-1]
}

// handle keeps the sessions' state as the browser reports it.
func (b *Browser) handle(c *chromium, method, from string, e event) {
	b.mu.Lock()
	defer b.mu.Unlock()
	ours := false
	for _, s := range b.sessions {
		if s.chromium != c {
			continue
		}
		if method == "Target.attachedToTarget" && from == "" && s.context != "" && e.TargetInfo.BrowserContextID == s.context {
			ours = true
			s.adopt(e)
		} else if method == "Browser.downloadProgress" {
			s.progress(e)
		} else if i := slices.IndexFunc(s.tabs, func(t *tab) bool {
			return slices.Contains(t.sessions, cmp.Or(from, e.SessionID)) || from == "" && (t.target == e.FrameID || t.worlds[e.FrameID] != nil)
		}); i >= 0 {
			ours = true
			s.log(s.tabs[i], method, e)
			s.follow(s.tabs[i], method, from, e)
		}
	}
	if method == "Target.attachedToTarget" {
		if c.send(e.SessionID, "Runtime.runIfWaitingForDebugger", nil); !ours { // such as one of the owner's own tabs
			c.send(from, "Target.detachFromTarget", params{"sessionId": e.SessionID})
		}
	}
}

// adopt makes a new tab the current one. Its page waits until it is watched.
func (s *session) adopt(e event) {
	if len(s.tabs) == maxTabs {
		s.note("A new tab was closed, as %d are open.", maxTabs)
		s.send("", "Target.closeTarget", params{"targetId": e.TargetInfo.TargetID})
		return
	}
	s.lastTab++
	t := &tab{number: s.lastTab, target: e.TargetInfo.TargetID, session: e.SessionID, url: "about:blank",
		worlds: map[string]*world{}, hosts: map[string]string{}, pending: map[string]time.Time{}, requests: map[string]string{}}
	if old := s.current(); old != nil && e.TargetInfo.OpenerID != "" {
		delete(old.pending, "popup")
		t.pending[t.target] = time.Now().Add(extraTime)
		s.note("The page opened tab %d, which is now the current one.", t.number)
	}
	s.tabs = append(s.tabs, t)
	s.send(t.session, "Emulation.setDeviceMetricsOverride", params{"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false})
	s.send(t.session, "Emulation.setFocusEmulationEnabled", params{"enabled": true})
	// Only a request that is paused can be given a password. The context then remembers that for the others.
	s.send(t.session, "Fetch.enable", params{"handleAuthRequests": true, "patterns": []params{{"resourceType": "Document"}}})
	s.watch(t, t.session)
}

func (s *session) watch(t *tab, session string) {
	t.sessions = append(t.sessions, session)
	s.send(session, "Page.enable", nil)
	s.send(session, "Runtime.enable", nil)
	s.send(session, "Network.enable", params{"maxTotalBufferSize": 1, "maxResourceBufferSize": 1, "maxPostDataSize": 1})
	s.send(session, "Page.setInterceptFileChooserDialog", params{"enabled": true})
	s.send(session, "Page.addScriptToEvaluateOnNewDocument", params{"source": pageScript, "worldName": worldName, "runImmediately": true})
	if s.own { // which lacks our flags, and WebRTC would pass the proxy by
		s.send(session, "Page.addScriptToEvaluateOnNewDocument", params{"source": "delete self.RTCPeerConnection; delete self.webkitRTCPeerConnection", "runImmediately": true})
	}
	s.send(session, "Target.setAutoAttach", params{"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true})
}

// follow tracks a tab's frames, loading and dialogs.
func (s *session) follow(t *tab, method, from string, e event) {
	switch now := time.Now(); method {
	case "Target.attachedToTarget":
		if e.TargetInfo.Type == "iframe" {
			s.watch(t, e.SessionID)
		}
	case "Target.detachedFromTarget":
		t.sessions = slices.DeleteFunc(t.sessions, func(id string) bool { return id == e.SessionID })
		maps.DeleteFunc(t.worlds, func(_ string, w *world) bool { return w.session == e.SessionID })
		if e.SessionID == t.session {
			s.tabs = slices.DeleteFunc(s.tabs, func(other *tab) bool { return other == t })
			s.note("Tab %d has closed.", t.number)
		}
	case "Inspector.targetCrashed":
		if from == t.session {
			s.note("The page in tab %d crashed; open it again.", t.number)
			s.send("", "Target.closeTarget", params{"targetId": t.target})
		}
	case "Runtime.executionContextCreated":
		if e.Context.Name == worldName {
			t.worlds[e.Context.AuxData.FrameID] = &world{tab: t, session: from, context: e.Context.UniqueID}
		} else if e.Context.AuxData.IsDefault {
			t.hosts[e.Context.AuxData.FrameID] = hostOf(e.Context.Origin)
		}
	case "Runtime.executionContextDestroyed", "Runtime.executionContextsCleared":
		maps.DeleteFunc(t.worlds, func(_ string, w *world) bool {
			return w.session == from && cmp.Or(e.ExecutionContextUniqueID, w.context) == w.context
		})
	case "Page.frameNavigated", "Page.navigatedWithinDocument":
		if cmp.Or(e.Frame.ID, e.FrameID) == t.target {
			if t.url = cmp.Or(e.URL, e.Frame.UnreachableURL, e.Frame.URL+e.Frame.URLFragment); e.Frame.ID != "" {
				t.dialog = nil // a server's question ends with its request
			}
			s.signIfHeld()
		}
	case "Page.frameRequestedNavigation":
		t.pending[e.FrameID] = now.Add(extraTime / 4)
	case "Page.frameStartedLoading":
		if t.pending[e.FrameID] = now.Add(extraTime); e.FrameID == t.target {
			t.pending[e.FrameID] = now.Add(loadTime)
		}
	case "Page.domContentEventFired":
		if _, loading := t.pending[t.target]; loading && from == t.session {
			t.pending[t.target] = now.Add(extraTime)
		}
	case "Page.frameStoppedLoading", "Page.frameDetached":
		if delete(t.pending, e.FrameID); e.Reason == "remove" {
			delete(t.hosts, e.FrameID)
		}
	case "Fetch.requestPaused":
		s.send(from, "Fetch.continueRequest", params{"requestId": e.RequestID})
	case "Fetch.authRequired":
		d := &Dialog{Kind: "prompt", host: hostOf(e.Request.URL), challenge: e.RequestID}
		if d.Message = d.host + " wants a user name and a password. Give them as name:password."; e.FrameID != t.target || t != s.current() || s.renders() {
			s.send(d.reply(from, false, ""))
		} else {
			t.dialog = d
			s.interrupt(errDialog)
		}
	case "Page.windowOpen":
		t.pending["popup"] = now.Add(extraTime / 2)
	case "Page.fileChooserOpened":
		t.chooser = &chooser{from, e.FrameID, e.BackendNodeID}
		s.note(asksForFile)
	case "Page.javascriptDialogOpening":
		if (e.Type == "confirm" || e.Type == "prompt") && !s.renders() {
			if t.dialog = (&Dialog{Kind: e.Type, Message: line(e.Message, 1000), preset: e.DefaultPrompt, host: hostOf(e.URL)}); t == s.current() {
				s.interrupt(errDialog)
			} else {
				s.note("Tab %d has a dialog open, which may hold up the others.", t.number)
			}
			break
		}
		if s.send(from, "Page.handleJavaScriptDialog", params{"accept": true}); e.Type == "alert" {
			s.note("The page showed an alert: %s", line(e.Message, 1000))
		}
	case "Page.javascriptDialogClosed":
		t.dialog = nil
	case "Browser.downloadWillBegin":
		if delete(t.pending, e.FrameID); len(s.downloads) == maxDownloads {
			s.discard(s.downloads[0])
		}
		s.downloads = append(s.downloads, &download{guid: e.GUID, name: line(e.SuggestedFilename, 200)})
		s.note(offersFile, line(e.SuggestedFilename, 200))
	}
}

// log records a tab's requests and console, unless a person has the controls.
func (s *session) log(t *tab, method string, e event) {
	add := func(log *[]string, text string) {
		if !s.isHeld() {
			*log = keep(*log, line(text, 500))
		}
	}
	answered := func(outcome any) {
		if request := t.requests[e.RequestID]; request != "" {
			add(&s.network, fmt.Sprint(outcome, " ", request))
		}
		delete(t.requests, e.RequestID)
	}
	switch method {
	case "Network.requestWillBeSent":
		if answered(e.RedirectResponse.Status); len(t.requests) > 1000 { // some are never reported on
			clear(t.requests)
		}
		if strings.HasPrefix(e.Request.URL, "http") && !s.isHeld() {
			t.requests[e.RequestID] = e.Request.Method + " " + line(e.Request.URL, 500)
		}
		if e.Type == "XHR" || e.Type == "Fetch" || e.Type == "Script" {
			maps.DeleteFunc(t.pending, func(_ string, until time.Time) bool { return time.Now().After(until) })
			t.pending[e.RequestID] = time.Now().Add(extraTime)
		}
	case "Network.responseReceived":
		answered(e.Response.Status)
		if e.Type == "Document" && e.FrameID == t.target && e.Response.Status >= 400 {
			s.note("The server answered HTTP %d.", e.Response.Status)
		}
	case "Network.loadingFailed", "Network.loadingFinished":
		answered(cmp.Or(e.ErrorText, "done"))
		delete(t.pending, e.RequestID)
	case "Runtime.consoleAPICalled":
		add(&s.console, e.Type+": "+strings.Trim(fmt.Sprint(e.Args), "[]"))
	case "Runtime.exceptionThrown":
		add(&s.console, "uncaught: "+e.ExceptionDetails.Error())
	}
}

func (s *session) progress(e event) {
	for _, d := range s.downloads {
		if d.guid == e.GUID {
			if d.state = e.State; max(e.ReceivedBytes, e.TotalBytes) > maxFile {
				s.discard(d)
				s.note("The file %q was refused, as it is over %d MiB.", d.name, maxFile>>20)
			}
			return
		}
	}
}

func (s *session) discard(d *download) {
	d.state, s.downloads = "canceled", slices.DeleteFunc(s.downloads, func(other *download) bool { return other == d })
	s.send("", "Browser.cancelDownload", params{"guid": d.guid, "browserContextId": s.context})
	_ = os.Remove(filepath.Join(s.files, d.guid)) // it may not be there yet
}
