package matrix

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"net/url"
	"slices"
	"strconv"
	"sync"
	"time"

	"chela/internal/channel"
	"chela/internal/channel/markup"
	"chela/internal/channel/remote"
	"chela/internal/people"
)

const (
	pollTime = 30 * time.Second
	wanted   = `"types":["m.room.message","m.sticker","m.reaction","m.room.encrypted","m.room.member"]`
	nothing  = `{"not_types":["*"]}`

	cannotDecrypt = "I cannot read encrypted messages, and a room's encryption cannot be turned off. Please create a room without encryption, and invite me there."
)

// listener is one run of a bot. Its place moves on only once all before it is stored.
type listener struct {
	*bot
	inbox channel.Inbox
	me    string
	place struct {
		Since string `json:"since"`
		// Last is the time of the latest event. It stands in for a Since that the server no longer knows.
		Last int64 `json:"last"`
		// Old is the rooms whose invitations came before the first start.
		Old []string `json:"old,omitempty"`
	}
	groups map[string]room
	beside sync.WaitGroup
}

type batch struct {
	Next  string `json:"next_batch"`
	Rooms struct {
		Join   map[string]struct{ Timeline timeline }
		Invite map[string]struct {
			State struct{ Events []event } `json:"invite_state"`
		}
	}
}

type timeline struct {
	Events  []event
	Limited bool
	Before  string `json:"prev_batch"`
}

func (b *bot) Run(ctx context.Context, inbox channel.Inbox) {
	l := &listener{bot: b, inbox: inbox, groups: map[string]room{}}
	defer l.beside.Wait()
	for step := l.begin; remote.Insist(ctx, inbox, func() error { return step(ctx) }); step = l.poll {
		inbox.Report(nil)
	}
}

func (l *listener) sync(ctx context.Context, since string, limit int) (b batch, err error) {
	query := url.Values{"filter": {`{"presence":` + nothing + `,"account_data":` + nothing + `,"room":{"ephemeral":` + nothing + `,"account_data":` + nothing +
		`,"state":{"lazy_load_members":true},"timeline":{"limit":` + strconv.Itoa(limit) + `,` + wanted + `}}}`}}
	if since != "" {
		query["since"], query["timeout"] = []string{since}, []string{strconv.Itoa(int(pollTime.Milliseconds()))}
	}
	bounded, cancel := context.WithTimeout(ctx, pollTime+remote.Patience)
	defer cancel()
	err = l.api.Get(bounded, client+"/sync?"+query.Encode(), &b)
	return b, err
}

// begin looks at the present, for invitations that are still open. On the first start, that is also the place to go on from.
func (l *listener) begin(ctx context.Context) (err error) {
	if l.me, err = l.Identify(ctx); err != nil {
		return err
	}
	saved, err := l.notes.Get(ctx, l.me)
	if err != nil {
		return err
	}
	now, err := l.sync(ctx, "", 1)
	if err == nil && json.Unmarshal([]byte(saved), &l.place) != nil {
		l.place.Old = slices.Collect(maps.Keys(now.Rooms.Invite))
		err = l.advance(now)
	}
	if err == nil {
		err = l.accept(ctx, now)
	}
	return err
}

func (l *listener) advance(b batch) error {
	place := l.place
	place.Since = b.Next
	for _, r := range b.Rooms.Join {
		for _, e := range r.Timeline.Events {
			place.Last = max(place.Last, min(e.At, time.Now().UnixMilli()))
		}
	}
	data, _ := json.Marshal(place) // strings cannot fail
	err := l.notes.Set(l.me, string(data))
	if err == nil {
		l.place = place
	}
	return err
}

func (l *listener) poll(ctx context.Context) error {
	b, err := l.sync(ctx, l.place.Since, 50)
	if channel.RefusalOf(err).Permanent { // as after the server was restored or replaced
		l.place.Since = ""
	}
	if err != nil {
		return err
	}
	for id, r := range b.Rooms.Join {
		if err := l.take(ctx, id, r.Timeline); err != nil {
			return err
		}
	}
	if err := l.accept(ctx, b); err != nil {
		return err
	} else if len(b.Rooms.Join) == 0 { // nothing would be read twice, so the disk may rest
		l.place.Since = b.Next
		return nil
	}
	return l.advance(b)
}

// accept joins any room for the owner, and a direct chat for anyone, since that is where they ask to be let in.
// A room's server may be slow or gone, so nothing waits for it.
func (l *listener) accept(ctx context.Context, b batch) error {
	for id, r := range b.Rooms.Invite {
		i := slices.IndexFunc(r.State.Events, func(e event) bool { return e.member() == l.me })
		if i < 0 {
			continue
		} else if by, err := l.inbox.Whose(ctx, channel.Sender{ID: r.State.Events[i].Sender}); err != nil {
			return err
		} else if by.ID != people.OwnerID && !r.State.Events[i].Content.Direct {
			slog.Info("an invitation is left open, since only the owner can bring the bot into a group", "channel", "matrix", "room", id)
			continue
		}
		l.beside.Go(func() {
			l.try(ctx, "join a room", func(ctx context.Context) error { return l.api.Post(ctx, inRoom(id, "join"), struct{}{}, nil) })
		})
	}
	return nil
}

func (l *listener) try(ctx context.Context, what string, do func(context.Context) error) {
	bounded, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	if err := channel.Persist(bounded, func() error { return do(bounded) }); err != nil && ctx.Err() == nil {
		slog.Warn("cannot "+what, "channel", "matrix", "error", err)
	}
}

// whole fills the gap that a sync leaves when much was said, and drops the past that comes with a room just joined.
func (l *listener) whole(ctx context.Context, id string, t timeline) ([]event, error) {
	events := t.Events
	old := func(e event) bool { return l.place.Since == "" && e.At <= l.place.Last }
	for from := t.Before; t.Limited && from != "" && !slices.ContainsFunc(events, old); {
		var page struct {
			Chunk []event
			End   string
		}
		query := url.Values{"dir": {"b"}, "from": {from}, "limit": {"200"}, "filter": {"{" + wanted + "}"}}
		if l.place.Since != "" {
			query.Set("to", l.place.Since)
		}
		if err := l.api.Get(ctx, inRoom(id, "messages")+"?"+query.Encode(), &page); err != nil && !channel.RefusalOf(err).Permanent {
			return nil, err
		}
		slices.Reverse(page.Chunk)
		if events = append(page.Chunk, events...); page.End == from {
			break
		}
		from = page.End
	}
	events = slices.DeleteFunc(events, old)
	for i, e := range slices.Backward(events) {
		if before := e.Unsigned.Before.Membership; e.member() == l.me && e.Content.Membership == "join" && before != "join" {
			for before == "invite" && !slices.Contains(l.place.Old, id) && i > 0 && (events[i].member() != l.me || events[i].Content.Membership != "invite") {
				i-- // people write as soon as they have invited
			}
			return events[i:], nil
		}
	}
	return events, nil
}

func (l *listener) take(ctx context.Context, id string, t timeline) error {
	events, err := l.whole(ctx, id, t)
	if err != nil {
		return err
	}
	r, known := l.groups[id]
	var meant []channel.Incoming
	for _, e := range events {
		if known && e.member() != "" {
			r.names[e.member()] = e.Content.Name
		}
		if e.Sender == l.me || e.StateKey != nil {
			continue
		} else if e.Type == "m.room.encrypted" {
			if err := l.excuse(ctx, id); err != nil {
				return err
			}
			continue
		}
		if r.names == nil {
			if r, err = l.room(ctx, id); err != nil && !channel.RefusalOf(err).Permanent {
				return err
			} else if r.group {
				l.groups[id] = r
			}
			r.group = r.group || err != nil
		}
		if in, ok, err := l.read(ctx, id, r, e); err != nil {
			return err
		} else if ok {
			meant = append(meant, in)
		}
	}
	return l.inbox.Receive(ctx, meant)
}

// excuse tells an encrypted room, once, why there is no answer. Its key makes a second try harmless.
func (l *listener) excuse(ctx context.Context, id string) error {
	told, err := l.notes.Get(ctx, "encrypted "+id)
	if err == nil && told == "" {
		l.beside.Go(func() {
			l.try(ctx, "tell a room that it is encrypted", func(ctx context.Context) error {
				if _, err := l.put(ctx, id, "m.room.message", "encrypted"+id, saying("m.text", markup.Literal(cannotDecrypt))); err != nil {
					return err
				}
				return l.notes.Set("encrypted "+id, "told")
			})
		})
	}
	return err
}
