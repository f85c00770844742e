package channel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/markdown"
	"chela/internal/people"
	"chela/internal/store"
	"chela/internal/textfile"
)

const maxContinued = 9

// LinkCode returns a code by which a stranger's account becomes this person's. It replaces their last one.
func (h *Hub) LinkCode(person string) (string, error) {
	invitation, err := people.Invite(h.db, person, people.Shortly, true)
	return invitation.Code, err
}

// link answers /link. An account that is someone's cannot be linked, or a borrowed code would hand over their chats.
// In a chat, the code goes in a letter of its own, since a token may read what the conversation holds.
func (h *Hub) link(_ context.Context, caller conversation.Caller, arg string) (string, error) {
	if err := h.spoil(arg); err != nil {
		return "", err
	} else if people.IsRoom(caller.Owner) {
		return "", errors.New("Send /link in private, since whoever has the code can become you. One that was shown here works no more.")
	} else if arg != "" {
		return "", errors.New("This account is someone's already, and a code links only a new one. That code works no more; send /link alone to get another.")
	}
	const advice = "From your other account, send that line to the bot within 15 minutes; or sign in to the web app with the code. Show it to no one: whoever sends it becomes you."
	code, err := h.LinkCode(caller.From.ID)
	if err != nil || caller.Origin.Channel == "" {
		return "`!link " + code + "`\n\n" + advice, err
	}
	line := newLetter(caller.Origin, "!link "+code)
	if err = h.db.Write(line.insert); err == nil {
		h.send(line)
	}
	return advice, err
}

// spoil ends a code that was sent where others can read it: in a group, or as a command, which is recorded.
func (h *Hub) spoil(code string) (err error) {
	if code != "" {
		_, err = h.db.Exec(`DELETE FROM link_codes WHERE code = $1`, people.CodeKey(code))
	}
	return err
}

// redeem returns store.ErrNotFound for a code that links nothing.
func (h *Hub) redeem(ctx context.Context, account people.Account, m Incoming, code string) error {
	person, err := people.Invited(ctx, h.db, code)
	if err != nil {
		return err
	}
	welcome := newLetter(m.At, "This account is linked. Send /continue to go on with a conversation from elsewhere, or /help.")
	err = h.db.Write(func(tx *store.Tx) error {
		if _, err := people.Redeem(tx, code); err != nil {
			return err
		} else if err := journal.Claim(tx, m.Key); err != nil {
			return err
		} else if _, err := tx.Exec(`DELETE FROM pairings WHERE platform = $1 AND account = $2`, account.Platform, account.ID); err != nil {
			return err
		} else if err := people.Link(tx, person, account); err != nil {
			return err
		}
		return welcome.insert(tx)
	})
	if err != nil {
		return err
	}
	h.send(welcome)
	return h.runner.Record(guard.Action{Kind: "person", By: person, Detail: "the account " + account.ID + " on " + account.Platform + " was linked to " + person})
}

// detourKey is that of the note which names the conversation that a private chat goes on with, if that is not its own.
func detourKey(owner journal.Key, at Address) string {
	return Join(" ", "continue", owner.Agent, owner.Owner, at.Chat, at.Thread)
}

// carryOn answers /continue. A conversation is chosen by the start of its ID, which unlike a place in the list does not shift.
func (h *Hub) carryOn(ctx context.Context, caller conversation.Caller, arg string) (string, error) {
	d := h.door(caller.Origin.Channel)
	if d == nil || people.IsRoom(caller.Owner) {
		return "", errors.New("This works in a private chat on a chat app. The web app and `chela conversations` list conversations too.")
	}
	recent, err := journal.Recent(ctx, h.db, caller.Owner, 200, 0)
	if err != nil {
		return "", err
	}
	recent = slices.DeleteFunc(recent, func(c journal.Conversation) bool { return c.Agent != caller.Agent || c.Name == caller.Name })
	if arg == "" {
		lines := []string{"Send one of these to go on with that conversation here:\n"}
		for _, c := range recent[:min(len(recent), maxContinued)] {
			lines = append(lines, fmt.Sprintf("- `/continue %.5s` %s", c.ID, markdown.Escape(c.Title)))
		}
		return strings.Join(append(lines, "- `/continue off` This chat's own"), "\n"), nil
	}
	name, text := "", "This chat is back in its own conversation."
	if i := slices.IndexFunc(recent, func(c journal.Conversation) bool { return strings.HasPrefix(c.ID, strings.ToLower(arg)) }); i >= 0 {
		name, text = recent[i].Name, "Going on with **"+markdown.Escape(recent[i].Title)+"**. `/continue off` comes back."
	} else if !strings.EqualFold(arg, "off") {
		return "", errors.New("You have no other conversation " + strconv.Quote(textfile.Clip(arg, 20)) + ". Send /continue for the list.")
	}
	return text, d.setNote(detourKey(caller.Key, caller.Origin), name)
}

// noteReader keeps which account reads a private chat.
func (d *door) noteReader(ctx context.Context, m Incoming) error {
	key, reader := "reader "+m.At.Chat, m.From.Realm+"\n"+m.From.ID
	if noted, err := d.note(ctx, key); err != nil || noted == reader {
		return err
	}
	return d.setNote(key, reader)
}

// checkReader refuses what a person's conversation sends, such as a job's result, to an account that is theirs no more.
func (d *door) checkReader(l *letter) error {
	var owner, reader string
	id, _, _ := strings.Cut(l.source, "/")
	if id == d.owners.Get(l.to.Chat) {
		return nil
	}
	_, err := store.One(d.life, d.hub.db, func(row store.Row) (struct{}, error) { return struct{}{}, row.Scan(&owner, &reader) },
		`SELECT c.owner, n.value FROM conversations c, channel_notes n WHERE c.id = $1 AND n.channel = $2 AND n.key = $3`, id, d.Name, store.Text("reader "+l.to.Chat))
	if errors.Is(err, store.ErrNotFound) {
		return nil
	} else if err != nil {
		return err
	}
	realm, account, _ := strings.Cut(reader, "\n")
	person, err := d.Whose(d.life, Sender{ID: account, Realm: realm})
	if err == nil && person.ID != owner {
		return &Refusal{Reason: "this chat's account is no longer that of the person whom this is for", Permanent: true}
	}
	return err
}

// note is Notes.Get for what each message needs. Only a chat's own messages change its notes, and they come in turn.
func (d *door) note(ctx context.Context, key string) (string, error) {
	if known := d.notes.Get(key); known != nil {
		return *known, nil
	}
	value, err := d.hub.Notes(d.Name).Get(ctx, key)
	if err == nil {
		d.notes.Set(key, &value)
	}
	return value, err
}

func (d *door) setNote(key, value string) error {
	err := d.hub.Notes(d.Name).Set(key, value)
	if err == nil {
		d.notes.Set(key, &value)
	}
	return err
}
