package channel

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"golang.org/x/sync/errgroup"

	"chela/internal/agent"
	"chela/internal/conversation"
	"chela/internal/journal"
	"chela/internal/markdown"
	"chela/internal/people"
	"chela/internal/server"
	"chela/internal/store"
	"chela/internal/textfile"
)

// maxStrikes is how often a chat's messages may fail to be stored before they are suspected, and not the store.
const maxStrikes = 4

const maxName = 200 // of a conversation

// Receive implements Inbox. Chats are stored side by side, so that they share commits.
func (d *door) Receive(ctx context.Context, messages []Incoming) (err error) {
	defer func() {
		d.hub.mu.Lock()
		defer d.hub.mu.Unlock()
		if err == nil {
			clear(d.strikes)
		}
	}()
	chats := map[Address][]Incoming{}
	for _, m := range messages {
		m.At.Channel, m.Key = d.Name, d.Name+":"+m.Key
		chats[m.At] = append(chats[m.At], m)
	}
	var group errgroup.Group
	for _, chat := range chats {
		inOrder := func() error {
			for _, m := range chat {
				if err := d.receive(ctx, m); err != nil {
					return fmt.Errorf("a message cannot be stored yet, so it stays with the platform: %w", err)
				}
			}
			return nil
		}
		if len(chats) == 1 {
			return inOrder()
		}
		group.Go(inOrder)
	}
	return group.Wait()
}

func (d *door) receive(ctx context.Context, m Incoming) error {
	err := d.admit(ctx, m)
	if err == nil || errors.Is(err, journal.ErrDuplicate) {
		return nil
	} else if errors.Is(err, store.ErrFull) || errors.Is(err, store.ErrAway) || ctx.Err() != nil {
		return err
	}
	return d.giveUp(m.At, err, func(tx *store.Tx) error { return journal.Claim(tx, m.Key) })
}

// giveUp returns err while a message is worth another try. After that it tells the sender, in one transaction with dismiss.
func (d *door) giveUp(at Address, err error, dismiss func(*store.Tx) error) error {
	refusal, hopeless := errors.AsType[conversation.InputError](err)
	advice := "Please send it again. If this repeats, the owner finds the cause in the log."
	if hopeless {
		advice = markdown.Escape(textfile.Clip(refusal.Error(), 300))
	}
	d.hub.mu.Lock()
	d.strikes[at]++
	hopeless = hopeless || d.strikes[at] >= maxStrikes
	d.hub.mu.Unlock()
	if !hopeless {
		return err
	}
	// If the store takes an apology, the fault is with this message or its conversation, and others must not wait.
	apology := newLetter(at, "Chela could not take in your last message. "+advice)
	unsaved := d.hub.db.Write(func(tx *store.Tx) error {
		if err := dismiss(tx); err != nil {
			return err
		}
		return apology.insert(tx)
	})
	if unsaved == nil {
		slog.Error("a message could not be stored, and its sender was told", "channel", d.Name, "chat", at.Chat, "error", err)
		d.hub.send(apology)
	} else if !errors.Is(unsaved, journal.ErrDuplicate) {
		return err
	}
	return nil
}

func (d *door) account(who Sender) people.Account {
	return people.Account{Platform: Join("/", d.Platform, who.Realm), ID: who.ID}
}

// Whose implements Inbox.
func (d *door) Whose(ctx context.Context, who Sender) (people.Person, error) {
	if d.allows(who.ID) {
		return people.TheOwner(), nil
	}
	person, err := people.Find(ctx, d.hub.db, d.account(who))
	if errors.Is(err, store.ErrNotFound) && who.Realm != "" && d.alone() { // one that was linked by hand need not name the only realm
		person, err = people.Find(ctx, d.hub.db, d.account(Sender{ID: who.ID}))
	}
	if errors.Is(err, store.ErrNotFound) {
		return people.Person{}, nil
	}
	return person, err
}

// alone reports whether no other bot is on this platform.
func (d *door) alone() bool {
	for name, other := range d.hub.Configured() {
		if name != d.Name && strings.EqualFold(cmp.Or(other.Platform, name), d.Platform) {
			return false
		}
	}
	return true
}

// admit stores a known person's message in its conversation. A stranger's is not kept.
func (d *door) admit(ctx context.Context, m Incoming) (err error) {
	h, account := d.hub, d.account(m.From)
	if m.From.ID == "" || m.Reaction == "" && m.words() == "" && len(m.Images)+len(m.Files) == 0 {
		return nil
	}
	m.From.Name, m.From.Handle = cmp.Or(oneLine(m.From.Name, 64), m.From.ID), oneLine(m.From.Handle, 64)
	from, err := d.Whose(ctx, m.From)
	switch {
	case err != nil:
		return err
	case from.ID == "":
		return d.greet(ctx, account, m)
	case from.ID == people.OwnerID:
		from.Name = m.From.Name
	}
	id, err := d.conversation(ctx, from, account.Platform, m)
	if err != nil {
		return err
	}
	d.owners.Set(m.At.Chat, map[bool]string{true: id}[!m.Group && d.allows(m.From.ID)])
	if emoji := oneLine(m.Reaction, 32); emoji != "" {
		text := from.Name + " reacted to an answer with " + emoji
		return h.runner.Post(ctx, id, conversation.Notice{Text: markdown.Escape(text), Note: text, Reaction: emoji},
			func(tx *store.Tx, _ int64) error { return journal.Claim(tx, m.Key) })
	}
	d.heard(m)
	a := arrival{Conversation: id, From: from, Untrusted: m.Untrusted}
	if m.download(ctx, &a, h.runner.Hear != nil); ctx.Err() != nil { // the next process gets the message, and its files
		return ctx.Err()
	}
	d.ration(&a)
	if waits, err := d.mustWait(ctx, m.At, a); err != nil {
		return err
	} else if waits {
		return d.park(m.Key, m.At, a)
	}
	return d.submit(ctx, a, conversation.Input{Origin: m.At, Key: m.Key})
}

// submit hands an arrival to its conversation. in says where it came from, and how it is kept from coming twice.
func (d *door) submit(ctx context.Context, a arrival, in conversation.Input) error {
	in.From, in.Text, in.Images, in.Attended, in.Errand.Untrusted = a.From, a.Text, a.Images, true, a.Untrusted
	err := server.Attach(ctx, d.hub.runner, a.Conversation, &in, a.Files)
	if err == nil {
		_, err = d.hub.runner.Submit(ctx, a.Conversation, in)
	}
	return err
}

// conversation returns the one that a message belongs to. A group's is the room's, also where each sender has their own.
func (d *door) conversation(ctx context.Context, from people.Person, platform string, m Incoming) (_ string, err error) {
	key, chat := journal.Key{Agent: cmp.Or(d.Agent, agent.Default), Owner: from.ID}, m.At.Chat
	if m.Group {
		chat, err = d.original(ctx, chat)
		key.Owner = people.Room(platform, chat)
	} else if err = d.noteReader(ctx, m); err == nil {
		key.Name, err = d.note(ctx, detourKey(key, m.At))
	}
	if err != nil {
		return "", err
	}
	if key.Name == "" {
		key.Name = Join(":", d.Name, chat, m.At.Thread)
	}
	if m.Group && d.PerSender {
		key.Name += "#" + from.ID
	}
	if len(key.Name) > maxName {
		key.Name = strings.ToValidUTF8(key.Name[:maxName-40], "") + "~" + KeyOf(key.Name)
	}
	return d.hub.runner.Open(ctx, key)
}

// heard notes the message that a reaction would go to, and frees what waited for the chat to open.
func (d *door) heard(m Incoming) {
	h := d.hub
	h.mu.Lock()
	defer h.mu.Unlock()
	if m.ID != "" {
		d.latest.Set(m.At, m.ID)
	}
	if d.closed[m.At.Chat] && h.doors[d.Name] == d {
		delete(d.closed, m.At.Chat)
		d.work.Go(func() { d.revive(m.At.Chat) })
	}
}

// Moved implements Inbox.
func (d *door) Moved(from, to string) error {
	_, err := d.hub.db.Exec(`INSERT INTO moved_chats (channel, chat, original)
		VALUES ($1, $2, COALESCE((SELECT original FROM moved_chats WHERE channel = $1 AND chat = $3), $3)) ON CONFLICT DO NOTHING`, d.Name, to, from)
	return err
}

// original returns the ID that a group had first.
func (d *door) original(ctx context.Context, chat string) (string, error) {
	first, err := store.One(ctx, d.hub.db, store.Value[string], `SELECT original FROM moved_chats WHERE channel = $1 AND chat = $2`, d.Name, chat)
	if errors.Is(err, store.ErrNotFound) {
		return chat, nil
	}
	return first, err
}

// oneLine makes text safe to show in a list or a terminal, in at most limit characters.
func oneLine(text string, limit int) string {
	return textfile.Clip(textfile.SafeLine(text), limit)
}
