package webapp

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/guard"
	"chela/internal/people"
	"chela/internal/secret"
	"chela/internal/server"
	"chela/internal/store"
	"chela/internal/textfile"
)

const (
	// recheck is how soon an open request ends once its device is signed out, or its person has another role.
	recheck = time.Second
	// idleLife is how long a device stays signed in unused.
	idleLife = 90 * 24 * time.Hour
	// maxDevices is for each person but the owner, since each can be sent notifications. The least used make way.
	maxDevices = 50
	// keyHeader carries the half of a device's secret that its page stores. Browsers send a cookie to every port of a host and
	// on other pages' behalf, and show storage to any script of the page; neither half alone opens anything.
	keyHeader = "Chela-Key"
)

// Device is a browser that is signed in.
type Device struct {
	ID      string    `json:"id"`
	Name    string    `json:"name"`
	Created time.Time `json:"created"`
	Used    time.Time `json:"used" doc:"To the hour"`
	Current bool      `json:"current" doc:"It made this request"`
	person  people.Person
}

// Devices signs browsers in.
type Devices struct {
	DB     *store.DB
	Record func(guard.Action) error
	// Provider returns the [sign_in] table.
	Provider func() Provider

	guesses people.Pace
}

type deviceKey struct{}

// DeviceOf returns the ID of the device that made a request, if one did.
func DeviceOf(ctx context.Context) string { id, _ := ctx.Value(deviceKey{}).(string); return id }

// cookieName keeps apart two Chelas on one host.
func cookieName(r *http.Request) string { return "chela_" + secret.Digest(r.Host)[:8] }

// SignIn trades a code, or a login and a password, for a cookie and a key.
func (d *Devices) SignIn(w http.ResponseWriter, r *http.Request) {
	var in struct{ Code, Login, Password, Name string }
	_ = json.NewDecoder(http.MaxBytesReader(w, r.Body, 8<<10)).Decode(&in) // then it has no code
	id, cookie, key := strings.ToLower(rand.Text()[:10]), rand.Text(), rand.Text()
	name := cmp.Or(fmt.Sprintf("%.60s", textfile.OneLine(store.Text(in.Name))), "A browser")
	var person string
	var err error
	if in.Login != "" {
		person, err = d.verify(r.Context(), in.Login, in.Password)
	} else {
		person, err = people.Invited(r.Context(), d.DB, in.Code)
	}
	if err == nil {
		err = d.DB.Write(func(tx *store.Tx) (err error) {
			if in.Login == "" {
				_, err = people.Redeem(tx, in.Code)
			}
			if err == nil {
				_, err = tx.Exec(`INSERT INTO devices (id, person, hash, name, created_at, used_at) VALUES ($1, $2, $3, $4, $5, $5)`,
					id, person, secret.Digest(cookie+" "+key), name, time.Now().UnixMilli())
			}
			if err == nil && person != people.OwnerID {
				_, err = tx.Exec(`DELETE FROM devices WHERE person = $1 AND id NOT IN (SELECT id FROM devices WHERE person = $1 ORDER BY used_at DESC LIMIT $2)`, person, maxDevices)
			}
			return err
		})
	}
	if err == nil {
		err = d.Record(guard.Action{Kind: "device", By: person, Detail: name + " (" + id + ") signed in"})
	}
	switch refused, known := errors.AsType[huma.StatusError](err); {
	case known:
		server.Refuse(w, r, refused.GetStatus(), refused.Error())
	case errors.Is(err, store.ErrNotFound):
		server.Refuse(w, r, http.StatusUnauthorized, "That link was used or has expired. `chela web` prints a new one, or the owner can send you one.")
	case err != nil:
		slog.Error("a browser could not be signed in", "error", err)
		server.Refuse(w, r, http.StatusServiceUnavailable, "Signing in failed. The owner finds the cause in the log.")
	default:
		setCookie(w, r, cookie)
		server.WriteJSON(w, http.StatusOK, map[string]string{"key": key})
	}
}

func secure(r *http.Request) bool {
	return strings.HasPrefix(r.Header.Get("Origin"), "https:") || r.Header.Get("X-Forwarded-Proto") == "https"
}

func setCookie(w http.ResponseWriter, r *http.Request, value string) {
	http.SetCookie(w, &http.Cookie{Name: cookieName(r), Value: value, Path: "/api", MaxAge: int(idleLife.Seconds()), HttpOnly: true, SameSite: http.SameSiteStrictMode, Secure: secure(r)})
}

const selectDevices = `SELECT d.id, d.name, d.created_at, used_at, p.id, p.name, role FROM devices d JOIN people p ON p.id = d.person WHERE used_at > $1 `

func scanDevice(row store.Row) (device Device, err error) {
	var created, used int64
	err = row.Scan(&device.ID, &device.Name, &created, &used, &device.person.ID, &device.person.Name, &device.person.Role)
	device.Created, device.Used = time.UnixMilli(created), time.UnixMilli(used)
	return device, err
}

func oldest() int64 { return time.Now().Add(-idleLife).UnixMilli() }

// Admit serves a request with next if it is from a device, and reports whether it was. Signing out ends it.
func (d *Devices) Admit(w http.ResponseWriter, r *http.Request, next http.Handler) bool {
	cookie, err := r.Cookie(cookieName(r))
	if err != nil {
		return false
	}
	hash := secret.Digest(cookie.Value + " " + r.Header.Get(keyHeader))
	find := func() (Device, error) {
		return store.One(r.Context(), d.DB, scanDevice, selectDevices+`AND hash = $2`, oldest(), hash)
	}
	device, err := find()
	if errors.Is(err, store.ErrNotFound) {
		return false
	} else if err != nil { // which must not look like being signed out
		server.Refuse(w, r, http.StatusServiceUnavailable, "The store cannot be read.")
		return true
	}
	if time.Since(device.Used) > time.Hour {
		_, _ = d.DB.Exec(`UPDATE devices SET used_at = $2 WHERE id = $1`, device.ID, time.Now().UnixMilli()) // the next request tries again
		setCookie(w, r, cookie.Value)
	}
	ctx, end := context.WithCancel(server.As(context.WithValue(r.Context(), deviceKey{}, device.ID), device.person))
	defer end()
	defer time.AfterFunc(recheck, func() { // the store is asked, since another node may sign it out
		for tick := time.Tick(recheck); ctx.Err() == nil; <-tick {
			if now, err := find(); errors.Is(err, store.ErrNotFound) || err == nil && now.person != device.person {
				end()
			}
		}
	}).Stop()
	w.Header().Set("Cache-Control", "no-store")
	next.ServeHTTP(w, r.WithContext(ctx))
	return true
}

// signOut ends one of the caller's devices or, with none named, all of a person's but the caller's own. Their codes go too, since a device may have made one.
func (d *Devices) signOut(ctx context.Context, person, id string) error {
	return d.DB.Write(func(tx *store.Tx) error {
		n, err := tx.Exec(`DELETE FROM devices WHERE person = $1 AND (id = $2 OR $2 = '' AND id <> $3)`, person, store.Text(id), DeviceOf(ctx))
		if err == nil && n == 0 && id != "" {
			return fmt.Errorf("device %.40q: %w", id, store.ErrNotFound)
		} else if err == nil {
			_, err = tx.Exec(`DELETE FROM link_codes WHERE person = $1`, person)
		}
		return err
	})
}

// Routes adds devices and preferences to the API.
func (d *Devices) Routes(api huma.API) {
	server.Route(api, http.MethodGet, "/api/devices", "list-devices", "List the caller's browsers that are signed in",
		func(ctx context.Context, _ *struct{}) ([]Device, error) {
			all, err := store.All(ctx, d.DB, scanDevice, selectDevices+`AND person = $2 ORDER BY d.created_at`, oldest(), server.By(ctx).ID)
			for i := range all {
				all[i].Current = all[i].ID == DeviceOf(ctx)
			}
			return all, err
		})
	server.Route(api, http.MethodPost, "/api/devices", "invite-device", "Make a code that signs one browser in, within 15 minutes",
		func(ctx context.Context, _ *struct{}) (people.Invitation, error) {
			return people.Invite(d.DB, server.By(ctx).ID, people.Shortly, false)
		})
	server.Route(api, http.MethodDelete, "/api/devices/{id}", "sign-out", "Sign a browser out, and end the requests that it has open",
		func(ctx context.Context, in *struct {
			ID string `path:"id"`
		}) (server.Done, error) {
			if err := d.signOut(ctx, server.By(ctx).ID, in.ID); err != nil {
				return server.Done{}, err
			}
			return server.Done{}, d.Record(guard.Action{Kind: "device", By: server.By(ctx).ID, Detail: "the device " + in.ID + " was signed out"})
		})
	server.Route(api, http.MethodPut, "/api/people/{id}/password", "set-password", "Set a login and a password, and sign the person's other browsers out", d.setPassword)
	d.preferenceRoutes(api)
}
