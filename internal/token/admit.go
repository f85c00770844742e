package token

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"chela/internal/conversation"
	"chela/internal/people"
	"chela/internal/secret"
	"chela/internal/server"
	"chela/internal/store"
)

// usage is what this process knows of a token that has been used.
type usage struct {
	life context.Context
	end  context.CancelFunc
}

// Admit hands serve the requests that carry a good token and keep to its rate. A request's context ends when its token does.
func (k *Keeper) Admit(serve func(http.ResponseWriter, *http.Request, Token)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !server.Stranger(r) {
			serve(w, r, Token{})
			return
		}
		now := time.Now()
		t, use, err := k.find(r.Context(), server.Bearer(r))
		switch {
		case errors.Is(err, store.ErrNotFound):
			server.Refuse(w, r, http.StatusUnauthorized, "Send the header \"Authorization: Bearer TOKEN\", with a token from `chela token create` that is not revoked.")
		case err != nil:
			slog.Error("a token cannot be checked", "error", err)
			server.Refuse(w, r, http.StatusServiceUnavailable, "The token cannot be checked just now.")
		case !now.Before(t.Expires):
			server.Refuse(w, r, http.StatusUnauthorized, "This token has expired. The owner makes another with `chela token create`.")
		default:
			if wait := k.pace.Wait(t.Name, t.Rate, time.Minute); wait > 0 {
				w.Header().Set("Retry-After", fmt.Sprint(wait.Seconds()))
				server.Refuse(w, r, http.StatusTooManyRequests, fmt.Sprintf("This token may make %d requests a minute.", t.Rate))
				return
			}
			if !now.Truncate(time.Minute).Before(t.Used) { // so a busy client costs one write a minute
				if _, err := k.Runner.DB.Exec(`UPDATE tokens SET used_at = $2 WHERE name = $1`, t.Name, now.UnixMilli()); err != nil {
					slog.Warn("a token's use was not recorded", "token", t.Name, "error", err)
				}
			}
			ctx, cancel := context.WithDeadline(r.Context(), t.Expires)
			defer cancel()
			defer context.AfterFunc(use.life, cancel)()
			serve(w, r.WithContext(ctx), t)
		}
	})
}

func (k *Keeper) find(ctx context.Context, given string) (Token, *usage, error) {
	k.mu.Lock() // over the query too, so that no request slips past a revocation
	defer k.mu.Unlock()
	t, err := store.One(ctx, k.Runner.DB, scan, selectTokens+`WHERE hash = $1`, secret.Digest(given))
	if err != nil {
		return t, nil, err
	}
	if k.active == nil {
		k.active = map[string]*usage{}
	}
	if k.active[t.Name] == nil {
		use := new(usage)
		use.life, use.end = context.WithCancel(context.Background())
		k.active[t.Name] = use
	}
	return t, k.active[t.Name], nil
}

// Speaker returns who a token's holder is to an agent: a guest, unless the owner has changed that. So a turn gives it
// none of the owner's memory, files or grants. Remote agents that hold the owner's token share one such person.
func (k *Keeper) Speaker(ctx context.Context, t Token) (p people.Person, err error) {
	db := k.Runner.DB
	if !t.Owners() {
		if p, err = people.Get(ctx, db, t.Person); errors.Is(err, store.ErrNotFound) {
			err = conversation.Refuse("this token's person was removed, so it can no longer ask agents")
		}
		return p, err
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	account := people.Account{Platform: platform, ID: people.OwnerID}
	if p, err = people.Find(ctx, db, account); errors.Is(err, store.ErrNotFound) {
		err = db.Write(func(tx *store.Tx) (err error) {
			p, err = people.Add(tx, "remote agent", people.Guest, account)
			return err
		})
	}
	return p, err
}

// Words makes a message of what a program wrote. It is untrusted, and never a slash command.
func Words(from people.Person, source, text string) conversation.Input {
	in := conversation.Input{From: from, Text: text, Errand: conversation.Errand{Untrusted: source}}
	if from.ID == people.OwnerID { // memory would take the text for the owner's own word
		in.Text, in.Errand.Context = "A program of mine asks this:", "\n\n"+text
	} else if strings.HasPrefix(strings.TrimSpace(text), "/") {
		in.Text = "(a message) " + text
	}
	return in
}
