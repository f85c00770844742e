package channel

import (
	"context"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/markdown"
	"chela/internal/stack"
	"chela/internal/store"
)

// WebhookPath is where a Listener is called, with its bot's name after it.
const WebhookPath = "/webhook/channel/"

// Timing is how long the hub waits for things.
type Timing struct {
	Sweep    time.Duration // between looks for what other processes put in the outbox
	Grace    time.Duration // for sends in flight at shutdown
	Typing   time.Duration // into a turn, before it shows as typing
	Progress time.Duration // and before it gets a progress message
	Refresh  time.Duration // between updates of either
	Pace     time.Duration // at most, between messages
}

// Hub joins the channels to the conversations. In any process it stores the replies that
// chats are owed; where Run is called, it also receives and delivers.
type Hub struct {
	// Timing, and Configured and Speaker if there are any, are set before the Hub is used.
	Timing     Timing
	Configured func() map[string]Config
	Speaker    Speaker
	// JobChat, likewise, returns the conversation and the chat in which a job speaks.
	JobChat func(ctx context.Context, job string) (string, Address, error)

	runner     *conversation.Runner
	db         *store.DB
	forwarding chan struct{}

	mu    sync.Mutex
	doors map[string]*door
	turns map[string]*progress // by conversation
}

// door is a running bot.
type door struct {
	Bot
	hub *Hub
	// life ends when Run is told to stop, and calls some time later.
	life, calls context.Context
	work        sync.WaitGroup
	recordings  *rate.Limiter // of guests
	// loaded is closed once the replies from before this start are queued, so that none is overtaken.
	loaded chan struct{}
	owed   chan struct{}           // another node has stored a letter
	latest Recent[Address, string] // the ID of the last message heard
	notes  Recent[string, *string]
	owners Recent[string, string]        // by private chat: the conversation in which an account on the allow list last wrote
	paces  Recent[string, *rate.Limiter] // by chat

	// Hub.mu guards the rest.
	lanes map[lane][]*letter
	// known is the letters taken up, each with when it was finished, if it was. Remembering those
	// for a while keeps the sweep and Observe from both sending one.
	known   map[letterID]time.Time
	strikes map[Address]int  // failures to store, since the last batch that succeeded
	closed  map[string]bool  // chats with letters that wait for someone to write
	hearing map[Address]bool // chats whose arrivals are being taken in, and whether more have come
	resumed bool             // hearing holds every chat that has arrivals
	health  Health
}

// New returns a Hub that reads runner's events. It starts nothing.
func New(runner *conversation.Runner) *Hub {
	h := &Hub{runner: runner, db: runner.DB, doors: map[string]*door{}, turns: map[string]*progress{}, Timing: Timing{
		Sweep: 5 * time.Second, Grace: 3 * time.Second, Typing: time.Second, Progress: 5 * time.Second, Refresh: 4 * time.Second, Pace: time.Minute,
	}}
	h.Configured = func() map[string]Config { return nil }
	runner.AddReader(h)
	runner.Handle("link", h.link)
	runner.Handle("continue", h.carryOn)
	return h
}

// Run receives and delivers for one bot until ctx ends, and then gives sends in flight a few seconds to finish and be recorded.
func (h *Hub) Run(ctx context.Context, bot Bot) {
	calls, hangUp := context.WithCancel(context.WithoutCancel(ctx))
	defer hangUp()
	d := &door{Bot: bot, hub: h, life: ctx, calls: calls, loaded: make(chan struct{}), owed: make(chan struct{}, 1),
		lanes: map[lane][]*letter{}, known: map[letterID]time.Time{},
		strikes: map[Address]int{}, closed: map[string]bool{}, hearing: map[Address]bool{}, recordings: rate.NewLimiter(rate.Every(time.Hour/guestRecordings), guestRecordings)}
	h.mu.Lock()
	h.doors[bot.Name] = d
	d.work.Go(func() { d.keepSweeping(ctx) })
	d.work.Go(func() { stack.Reserve(); bot.Run(ctx, d) })
	h.mu.Unlock()

	<-ctx.Done()
	h.mu.Lock()
	delete(h.doors, bot.Name)
	h.mu.Unlock()
	defer time.AfterFunc(h.Timing.Grace, hangUp).Stop()
	d.work.Wait()
}

func (h *Hub) door(name string) *door {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.doors[name]
}

// ServeHTTP passes a platform's call to its bot, on whichever node. For one that is not running, the answer has the platform try again.
func (h *Hub) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if !h.listen(w, r) && !h.forward(w, r, strings.TrimPrefix(r.URL.Path, WebhookPath)) {
		http.Error(w, "No bot of this name is listening.", http.StatusServiceUnavailable)
	}
}

func (h *Hub) listen(w http.ResponseWriter, r *http.Request) bool {
	if d := h.door(strings.TrimPrefix(r.URL.Path, WebhookPath)); d != nil {
		if listener, ok := d.Channel.(Listener); ok {
			listener.Listen(w, r, d)
			return true
		}
	}
	return false
}

// Record implements conversation.Reader.
func (h *Hub) Record(tx *store.Tx, conversation string, e conversation.Event) error {
	for _, l := range [...]*letter{letterFor(conversation, e), h.speechFor(conversation, e)} {
		if l != nil {
			if err := l.insert(tx); err != nil {
				return err
			}
		}
	}
	return nil
}

// Observe implements conversation.Reader.
func (h *Hub) Observe(conversation string, e conversation.Event) {
	if e.Delta != nil {
		return
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	if len(h.doors)+len(h.turns) == 0 && h.runner.Cluster == nil {
		return
	}
	if e.Approval != nil && e.Approval.Asker == "" {
		go h.callAdmins(e.Approval.Code)
	}
	l := letterFor(conversation, e)
	if l != nil {
		l = h.post(l)
	}
	if speech := h.speechFor(conversation, e); speech != nil {
		h.post(speech)
	}
	h.follow(conversation, e, l)
}

// letterFor returns what an event owes to a chat, if anything.
func letterFor(source string, e conversation.Event) *letter {
	var to Address
	var text string
	var buttons []Button
	switch {
	case e.End != nil:
		to, text = e.End.To, e.End.Text
	case e.Notice != nil:
		to, text = e.Notice.To, e.Notice.Text
	case e.Approval != nil:
		to, text = e.Approval.To, e.Approval.Markdown()
		buttons = []Button{{"Allow", "/approve " + e.Approval.Code}, {"Deny", "/deny " + e.Approval.Code}}
		if guard.Lasting(e.Approval.Scopes) {
			buttons = slices.Insert(buttons, 1, Button{"Always allow", buttons[0].Command + " always"})
		}
	}
	if to.Channel == "" {
		return nil
	}
	if e.End != nil && e.End.Truncated {
		text = closeFence(text) + "\n\n_The answer was cut short by the model's output limit. Say “go on” for the rest._"
	}
	if e.End != nil && len(e.End.Notes) > 0 {
		text += "\n\n_" + markdown.Escape(strings.Join(e.End.Notes, " ")) + "_"
	}
	return &letter{letterID: letterID{source, e.Seq}, at: e.Time, to: to, text: store.Text(text), extra: extra{Buttons: buttons}}
}

// closeFence ends the code block, if any, in which a text was cut short.
func closeFence(text string) string {
	if strings.Count("\n"+text, "\n```")%2 == 1 {
		return text + "\n```"
	}
	return text
}

// Report implements Inbox. It logs changes only, since an outage can last for days.
func (d *door) Report(err error) {
	d.hub.mu.Lock()
	was := d.health
	if d.health.Connected = err == nil; err == nil {
		d.health.LastPoll = time.Now()
	} else {
		d.health.LastError, d.health.LastErrorAt = err.Error(), time.Now()
	}
	d.hub.mu.Unlock()
	if err == nil && !was.Connected {
		slog.Info("a channel is connected", "channel", d.Name)
	} else if err != nil && (was.Connected || was.LastError != err.Error()) {
		slog.Error("a channel cannot receive, and will keep trying", "channel", d.Name, "error", err)
	}
}
