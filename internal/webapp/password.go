package webapp

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/guard"
	"chela/internal/people"
	"chela/internal/secret"
	"chela/internal/server"
	"chela/internal/store"
)

// A login may be tried ten times at once, and then once a minute.
const guesses, guessTime = 10, 10 * time.Minute

// PasswordRequest sets how a person signs in.
type PasswordRequest struct {
	Login    string `json:"login"`
	Password string `json:"password"`
	Current  string `json:"current,omitempty" doc:"Their password until now, if they have one. The owner needs none"`
}

// verify answers alike whether or not a login exists.
func (d *Devices) verify(ctx context.Context, login, password string) (person string, err error) {
	key := secret.Digest(people.Fold(login))
	if wait := d.guesses.Wait(key, guesses, guessTime); wait > 0 {
		return "", huma.Error429TooManyRequests(fmt.Sprintf("That login was tried too often. Try again in %s.", wait))
	}
	if person, err = people.Verify(ctx, d.DB, login, password); errors.Is(err, store.ErrNotFound) {
		slog.Warn("a sign-in had a wrong login or password") // the login is left out, since people type passwords there
		return "", huma.Error401Unauthorized("The login or the password is wrong.")
	} else if err == nil {
		d.guesses.Forget(key)
	}
	return person, err
}

func (d *Devices) setPassword(ctx context.Context, in *struct {
	server.OfPerson
	Body PasswordRequest
}) (done server.Done, err error) {
	if _, err := people.Get(ctx, d.DB, in.ID); err != nil {
		return done, fmt.Errorf("person %.40q: %w", in.ID, err)
	} else if login, err := people.Login(ctx, d.DB, in.ID); err != nil {
		return done, err
	} else if login != "" && !server.Owns(ctx) {
		if _, err := d.verify(ctx, login, in.Body.Current); err != nil {
			return done, huma.Error403Forbidden("Your present password was not accepted. " + err.Error())
		}
	}
	if err := people.SetPassword(ctx, d.DB, in.ID, in.Body.Login, in.Body.Password); err != nil {
		return done, err
	}
	d.guesses.Forget(secret.Digest(people.Fold(in.Body.Login)))
	return done, errors.Join(d.signOut(ctx, in.ID, ""), d.Record(guard.Action{Kind: "person", By: server.By(ctx).ID, Detail: in.ID + " has a new password"}))
}
