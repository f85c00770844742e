package channel

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"time"

	"chela/internal/channel/markup"
	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/textfile"
)

// progress is what a slow turn shows of itself. A quick turn pays for one timer.
type progress struct {
	door         *door
	conversation string
	to           Address
	ctx          context.Context // ends with the turn
	cancel       context.CancelFunc
	timer        *time.Timer

	// Hub.mu guards the rest.
	tool, subject, status, list string
	answer                      *letter
}

// follow keeps up with a conversation's turn. answer is what the event queued. The caller holds h.mu.
func (h *Hub) follow(id string, e conversation.Event, answer *letter) {
	p := h.turns[id]
	if p != nil && (e.End != nil || e.Approval != nil && e.Approval.Asker == "" || e.Start != nil) { // a sub-agent's request parks nothing here
		p.answer = answer
		h.forget(p)
		p = nil
	}
	switch {
	case e.Start != nil && h.doors[e.Start.To.Channel] != nil:
		h.watch(&progress{conversation: id, to: e.Start.To})
	case e.Resume != nil && p == nil && h.doors[e.Resume.To.Channel] != nil:
		h.watch(&progress{conversation: id, to: e.Resume.To})
	case p == nil:
	case e.Call != nil && e.Call.Verdict == guard.Allow:
		p.tool, p.subject, p.status = e.Call.Name, cmp.Or(e.Call.Effect.Summary, e.Call.Effect.Command), ""
	case e.Reply != nil:
		p.status = ""
	case e.Status != nil:
		p.status = e.Status.Text
	case e.Result != nil && e.Result.Show:
		p.list = e.Result.Text
	}
}

func (h *Hub) watch(p *progress) {
	h.turns[p.conversation], p.door = p, h.doors[p.to.Channel]
	p.ctx, p.cancel = context.WithCancel(p.door.life)
	p.timer = time.AfterFunc(h.Timing.Typing, func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		if p.ctx.Err() == nil {
			p.door.work.Go(func() { h.show(p) })
		}
	})
}

// forget needs h.mu.
func (h *Hub) forget(p *progress) {
	p.timer.Stop()
	p.cancel()
	if h.turns[p.conversation] == p {
		delete(h.turns, p.conversation)
	}
}

// show keeps a turn visible until it ends. It is a courtesy, so what fails is only tried again at the next refresh.
func (h *Hub) show(p *progress) {
	d := p.door
	if _, ok := d.Channel.(Editor); ok {
		d.work.Go(func() { d.narrate(p) })
	}
	typist, ok := d.Channel.(Typist)
	for h.lives(p) {
		var err error
		if ok {
			err = typist.Typing(p.ctx, p.to)
		}
		Pause(p.ctx, max(h.Timing.Refresh, RefusalOf(err).RetryAfter))
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.forget(p)
}

// lives also asks the store, since a turn that another process took over ends unobserved.
func (h *Hub) lives(p *progress) bool {
	row, err := journal.Get(p.ctx, h.db, p.conversation)
	return p.ctx.Err() == nil && (err != nil || row.Lease.Holder != "")
}

// narrate posts one message and edits it. The message's removal is stored at once, so that a crash does not leave it behind.
func (d *door) narrate(p *progress) {
	h, limits := d.hub, d.Limits(p.to)
	var shown markup.Text
	var removal *letter
	var err error
	// Half of the chat's allowance is always left for answers.
	for wait := h.Timing.Progress - h.Timing.Typing; Pause(p.ctx, wait) && d.life.Err() == nil && !RefusalOf(err).Permanent; wait = max(h.Timing.Refresh, 2*min(limits.Pace, h.Timing.Pace), RefusalOf(err).RetryAfter) {
		h.mu.Lock()
		text := markup.Split(p.text(), limits.Limits)[0]
		h.mu.Unlock()
		if removal == nil {
			// A post that fails may yet have been made, so there is no second try unless the platform asks for one.
			if removal, err = d.postProgress(p.to, text); removal == nil && RefusalOf(err).RetryAfter == 0 {
				return
			}
		} else if !slices.Equal(text, shown) {
			err = d.Channel.(Editor).Edit(p.ctx, p.to, removal.remove, text)
		}
		if err == nil {
			shown = text
		}
	}
	if <-p.ctx.Done(); removal == nil {
		return
	}
	h.mu.Lock()
	answer := p.answer
	h.mu.Unlock()
	if answer != nil {
		select {
		case <-answer.done:
		case <-d.life.Done():
		}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(d.known, removal.letterID)
	h.post(removal)
}

// postProgress outlives the turn, since only its result says what to remove.
func (d *door) postProgress(to Address, text markup.Text) (removal *letter, err error) {
	h := d.hub
	removal = newLetter(to, "")
	if removal.remove, err = d.Send(d.calls, to, Outgoing{Text: text, Quiet: true, Key: KeyOf(removal.source)}); err != nil {
		return nil, err
	}
	h.mu.Lock()
	d.known[removal.letterID] = time.Time{} // so the sweep leaves it for now
	h.mu.Unlock()
	if err := h.db.Write(removal.insert); err != nil {
		slog.Warn("a crash would leave a progress message in its chat", "channel", d.Name, "error", err)
	}
	return removal, nil
}

// text needs Hub.mu.
func (p *progress) text() markup.Text {
	text := markup.Text{{Text: "Working…", Format: markup.Format{Style: markup.Italic}}}
	if p.tool != "" {
		text = append(text, markup.Run{Text: "\n" + p.tool + " "}, markup.Run{Text: oneLine(p.subject, 200), Format: markup.Format{Style: markup.Code}})
	}
	if p.status != "" {
		text = append(text, markup.Run{Text: "\n" + oneLine(p.status, 300)})
	}
	if p.list != "" {
		text = append(text, markup.Run{Text: "\n\n" + textfile.Clip(p.list, 1500)})
	}
	return slices.DeleteFunc(text, func(run markup.Run) bool { return run.Text == "" })
}
