package telegram

import (
	"context"
	"encoding/json"
	"log/slog"
	"maps"
	"strconv"
	"sync"
	"time"

	"chela/internal/channel"
	"chela/internal/channel/remote"
	"chela/internal/conversation"
)

const (
	// albumTime is the quiet after which an album counts as whole. It must pass half a second:
	// Telegram gives a poll that repeats its offset sooner only one update.
	albumTime = 700 * time.Millisecond
	maxAlbum  = 10
)

type update struct {
	ID int64 `json:"update_id"`
	// Message is decoded by itself, so that one odd message does not spoil its batch.
	Message  json.RawMessage `json:"message"`
	Press    *gesture        `json:"callback_query"`
	Reaction *gesture        `json:"message_reaction"`
}

// poller is one run of a bot. Its offset, which tells Telegram to forget what came before,
// passes an update only once that is stored.
type poller struct {
	*Bot
	inbox  channel.Inbox
	offset int64
	taken  map[int64]bool // updates from the offset on that are dealt with
	albums map[string]int // how many pieces of each the last poll showed

	named    chan struct{} // closed once username is known
	username string
}

// Run implements channel.Channel.
func (b *Bot) Run(ctx context.Context, inbox channel.Inbox) {
	p := &poller{Bot: b, inbox: inbox, taken: map[int64]bool{}, named: make(chan struct{})}
	var beside sync.WaitGroup
	defer beside.Wait()
	beside.Go(func() { p.introduce(ctx) })
	// The first poll is not held, so that health is known at once.
	for held := time.Duration(0); ctx.Err() == nil; held = b.pollTime {
		var updates []update
		params := struct {
			Offset  int64    `json:"offset"`
			Timeout int      `json:"timeout"`
			Allowed []string `json:"allowed_updates"`
		}{p.offset, int(held.Seconds()), []string{"message", "callback_query", "message_reaction"}}
		if !remote.Insist(ctx, p.inbox, func() error { return b.call(ctx, "getUpdates", held, params, &updates) }) ||
			!remote.Insist(ctx, p.inbox, func() error { return p.take(ctx, updates) }) {
			return
		}
		inbox.Report(nil)
		p.advance(ctx, updates)
	}
}

// introduce learns the bot's username, which only groups need, and fills its menu of commands.
func (p *poller) introduce(ctx context.Context) {
	var me user
	if !remote.Insist(ctx, p.inbox, func() error { return p.call(ctx, "getMe", 0, struct{}{}, &me) }) {
		return
	}
	p.username = me.Username
	close(p.named)
	type command struct {
		Name string `json:"command"`
		Help string `json:"description"`
	}
	var menu []command
	for _, c := range conversation.Commands() {
		menu = append(menu, command{c.Name, c.Help})
	}
	err := channel.Persist(ctx, func() error { return p.call(ctx, "setMyCommands", 0, map[string][]command{"commands": menu}, nil) })
	if err != nil && ctx.Err() == nil {
		slog.Warn("the bot has no menu of commands", "channel", "telegram", "error", err)
	}
}

// take stores what it can of a batch. A chat waits, unacknowledged, from an album that may
// still grow, or while a group needs the bot's username.
func (p *poller) take(ctx context.Context, updates []update) error {
	var units [][]*message // a message, or the pieces of an album
	var gestures []channel.Incoming
	places, sizes := map[string]int{}, map[string]int{}
	for _, u := range updates {
		if p.taken[u.ID] {
			continue
		}
		if in, ok := p.readGesture(u); ok {
			gestures = append(gestures, in)
			continue
		}
		m := &message{update: u.ID}
		if err := json.Unmarshal(u.Message, m); err != nil {
			if p.taken[u.ID] = true; u.Message != nil {
				slog.Error("a message cannot be read and is skipped", "channel", "telegram", "update", u.ID, "error", err)
			}
			continue
		}
		if sizes[m.album()]++; m.Album == "" || sizes[m.album()] == 1 {
			places[m.album()], units = len(units), append(units, nil)
		}
		units[places[m.album()]] = append(units[places[m.album()]], m)
	}

	var batch []channel.Incoming
	ready, waiting := map[int64]bool{}, map[int64]bool{}
	for _, unit := range units {
		m := unit[0]
		growing := m.Album != "" && len(unit) < maxAlbum && len(unit) != p.albums[m.album()]
		if waiting[m.Chat.ID] = waiting[m.Chat.ID] || growing || m.group() && !p.knowsName(); waiting[m.Chat.ID] {
			continue
		}
		if from, to := m.migration(); from != to {
			if err := p.inbox.Moved(strconv.FormatInt(from, 10), strconv.FormatInt(to, 10)); err != nil {
				return err
			}
		} else if in, ok := p.read(unit); ok {
			batch = append(batch, in)
		}
		for _, piece := range unit {
			ready[piece.update] = true
		}
	}
	if err := p.inbox.Receive(ctx, append(batch, gestures...)); err != nil {
		return err
	}
	for _, u := range updates {
		if u.Press != nil && !p.taken[u.ID] { // a courtesy, which ends the button's spinning
			_ = p.call(ctx, "answerCallbackQuery", 0, map[string]string{"callback_query_id": u.Press.ID}, nil)
		}
		ready[u.ID] = ready[u.ID] || u.Message == nil || p.taken[u.ID]
	}
	maps.Copy(p.taken, ready)
	p.albums = sizes
	return nil
}

// advance moves the offset up to the first update that waits, and gives that time.
func (p *poller) advance(ctx context.Context, updates []update) {
	for _, u := range updates {
		if p.offset = u.ID; !p.taken[u.ID] {
			channel.Pause(ctx, albumTime)
			return
		}
		delete(p.taken, u.ID)
		p.offset++
	}
}

func (p *poller) knowsName() bool {
	select {
	case <-p.named:
		return true
	default:
		return false
	}
}
