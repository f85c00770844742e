package channel

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/markdown"
	"chela/internal/people"
	"chela/internal/store"
)

const (
	linkTime     = 15 * time.Minute
	maxContinued = 9
)

// LinkCode returns a code by which a stranger's account becomes this person's. It replaces their last one.
func (h *Hub) LinkCode(person string) (string, error) {
	code := newCode(12)
	return code, h.db.Write(func(tx *store.Tx) error {
		_, err := tx.Exec(`DELETE FROM link_codes WHERE person = $1`, person)
		if err == nil {
			_, err = tx.Exec(`INSERT INTO link_codes (code, person, expires_at) VALUES ($1, $2, $3)`, keyOf(code), person, time.Now().Add(linkTime).UnixMilli())
		}
		return err
	})
}

// link answers /link. An account that is someone's cannot be linked, or a borrowed code would hand over their chats.
func (h *Hub) link(_ context.Context, caller conversation.Caller, arg string) (string, error) {
	if people.IsRoom(caller.Owner) {
		return "", errors.New("Send /link in private, since whoever has the code can become you.")
	} else if arg != "" {
		return "", errors.New("This account is someone's already, and a code links only a new one. Send /link alone to get a code.")
	}
	code, err := h.LinkCode(caller.From.ID)
	return "From your other account, send this to the bot within 15 minutes. Show it to no one: whoever sends it becomes you.\n\n`!link " + code + "`", err
}

// redeem returns store.ErrNotFound for a code that links nothing.
func (h *Hub) redeem(ctx context.Context, account people.Account, m Incoming, code string) error {
	const valid = ` FROM link_codes WHERE code = $1 AND expires_at > $2`
	args := []any{keyOf(typed(code)), time.Now().UnixMilli()}
	person, err := store.One(ctx, h.db, store.Value[string], `SELECT person`+valid, args...)
	if err != nil {
		return err
	}
	welcome := newLetter(m.At, "This account is linked. Send /continue to go on with a conversation from elsewhere, or /help.")
	err = h.db.Write(func(tx *store.Tx) error {
		if err := tx.Scan(`DELETE`+valid+` RETURNING person`, args, &person); err != nil {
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

func detourKey(owner journal.Key, at Address) string {
	return Join(" ", "continue", owner.Agent, owner.Owner, at.Chat, at.Thread)
}

// continued returns the name of the conversation that a private chat goes on with, or "" for its own.
func (d *door) continued(ctx context.Context, owner journal.Key, at Address) (name string, err error) {
	h, key := d.hub, detourKey(owner, at)
	h.mu.Lock()
	name, known := d.detours[key]
	h.mu.Unlock()
	if known {
		return name, nil
	} else if name, err = h.Notes(d.Name).Get(ctx, key); err == nil {
		h.mu.Lock()
		d.detours[key] = name
		h.mu.Unlock()
	}
	return name, err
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
		return "", errors.New("You have no other conversation " + strconv.Quote(clip(arg, 20)) + ". Send /continue for the list.")
	}
	key := detourKey(caller.Key, caller.Origin)
	if err = h.Notes(d.Name).Set(key, name); err == nil {
		h.mu.Lock()
		d.detours[key] = name
		h.mu.Unlock()
	}
	return text, err
}
