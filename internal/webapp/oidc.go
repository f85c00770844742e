package webapp

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"chela/internal/guard"
	"chela/internal/people"
	"chela/internal/secret"
	"chela/internal/server"
	"chela/internal/store"
)

// Provider is the [sign_in] table: an OpenID Connect provider.
type Provider struct {
	Name         string `toml:"name"`
	IssuerURL    string `toml:"issuer_url"`
	ClientID     string `toml:"client_id"`
	ClientSecret string `toml:"client_secret"`
	// Role, if set, is given to anyone new whose verified address is in one of Domains.
	Role    people.Role `toml:"role"`
	Domains []string    `toml:"domains"`
}

// Check names the key that is wrong, if any.
func (p Provider) Check() (key string, err error) {
	u, err := url.Parse(p.IssuerURL)
	switch {
	case p.IssuerURL+p.ClientID+p.ClientSecret+string(p.Role) == "":
	case err != nil || u.Host == "" || u.Scheme != "https" && (u.Scheme != "http" || u.Hostname() != "localhost" && !net.ParseIP(u.Hostname()).IsLoopback()):
		return "issuer_url", errors.New("must be the provider's https address, such as https://accounts.google.com")
	case p.ClientID == "":
		return "client_id", errors.New("is needed: the provider shows it once Chela is registered there")
	case p.Role != "" && p.Role != people.Guest && p.Role != people.Member:
		return "role", errors.New("must be guest or member; leave it out to admit only people who were added")
	case p.Role != "" && len(p.Domains) == 0:
		return "domains", errors.New(`must say whose addresses get that role, such as ["example.org"]; "*" is everyone whom the provider knows`)
	}
	return "", nil
}

// Doors are the ways in, which need no one to be signed in.
func (d *Devices) Doors() map[string]http.HandlerFunc {
	return map[string]http.HandlerFunc{"POST /api/sign-in": d.SignIn, "GET /api/sign-in": d.offer, "GET " + oidcPath: d.viaProvider}
}

const (
	oidcPath   = "/api/sign-in/oidc"
	oidcCookie = "chela_oidc"
)

// offer names the provider, if there is one, and says whether anyone has a password.
func (d *Devices) offer(w http.ResponseWriter, r *http.Request) {
	p := d.Provider()
	issuer, _ := url.Parse(p.IssuerURL) // it was checked
	passwords, err := store.One(r.Context(), d.DB, store.Value[bool], `SELECT EXISTS (SELECT 1 FROM passwords)`)
	server.WriteJSON(w, http.StatusOK, map[string]any{"provider": map[bool]string{true: cmp.Or(p.Name, issuer.Hostname())}[p.IssuerURL != ""], "passwords": passwords || err != nil})
}

// viaProvider sends a browser to the provider and, when it comes back, on to the web app with a code.
// A cookie holds the one secret from which the state, the nonce and the verifier follow, so any node can finish what another began.
func (d *Devices) viaProvider(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithTimeout(r.Context(), 20*time.Second)
	defer cancel()
	w.Header().Set("Cache-Control", "no-store")
	to, err := d.nextStop(ctx, w, r)
	if err != nil {
		slog.Warn("a sign-in through the provider failed", "error", err)
		to = "/#/sign-in/" + map[bool]string{true: "unknown", false: "failed"}[errors.Is(err, errUnknown)]
	}
	http.Redirect(w, r, to, http.StatusSeeOther)
}

var errUnknown = errors.New("no person has this account; add them with `chela people add NAME --account email:ADDRESS`")

func (d *Devices) nextStop(ctx context.Context, w http.ResponseWriter, r *http.Request) (string, error) {
	p, query := d.Provider(), r.URL.Query()
	if p.IssuerURL == "" {
		return "", errors.New("[sign_in] names no provider")
	}
	cookie := &http.Cookie{Name: oidcCookie, Value: rand.Text(), Path: oidcPath, MaxAge: 600, HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: secure(r)}
	back := query.Has("state")
	if back {
		sent, err := r.Cookie(oidcCookie)
		if err != nil || secret.Digest("state"+sent.Value) != query.Get("state") {
			return "", errors.New("this browser did not begin it, or took over ten minutes")
		} else if query.Has("error") {
			return "", fmt.Errorf("the provider said %.200q", query.Get("error")+" "+query.Get("error_description"))
		}
		cookie.Value, cookie.MaxAge = sent.Value, -1
	}
	http.SetCookie(w, cookie)
	provider, err := oidc.NewProvider(ctx, p.IssuerURL)
	if err != nil {
		return "", err
	}
	nonce, verifier := secret.Digest("nonce"+cookie.Value), secret.Digest("verifier"+cookie.Value)
	client := oauth2.Config{ClientID: p.ClientID, ClientSecret: p.ClientSecret, Endpoint: provider.Endpoint(), Scopes: []string{oidc.ScopeOpenID, "email", "profile"},
		RedirectURL: map[bool]string{true: "https://", false: "http://"}[secure(r)] + r.Host + oidcPath}
	if !back {
		return client.AuthCodeURL(secret.Digest("state"+cookie.Value), oidc.Nonce(nonce), oauth2.S256ChallengeOption(verifier)), nil
	}
	token, err := client.Exchange(ctx, query.Get("code"), oauth2.VerifierOption(verifier))
	if err != nil {
		return "", err
	}
	raw, _ := token.Extra("id_token").(string)
	id, err := provider.Verifier(&oidc.Config{ClientID: p.ClientID}).Verify(ctx, raw)
	if err != nil || id.Nonce != nonce || id.Subject == "" {
		return "", cmp.Or(err, errors.New("the ID token is for another sign-in"))
	}
	var said claims
	if err = id.Claims(&said); err == nil && said.Email == "" { // a provider may keep it out of the token
		if info, unread := provider.UserInfo(ctx, oauth2.StaticTokenSource(token)); unread == nil && info.Subject == id.Subject {
			err = info.Claims(&said)
		}
	}
	if err != nil {
		return "", err
	}
	person, err := d.recognise(ctx, p, people.Account{Platform: "oidc/" + secret.Digest(id.Issuer)[:8], ID: store.Text(id.Subject)}, said)
	if err != nil {
		return "", err
	}
	invitation, err := people.Invite(d.DB, person.ID, time.Minute, false)
	return "/#/sign-in/" + invitation.Code, err
}

type claims struct {
	Name     string `json:"name"`
	Email    string `json:"email"`
	Verified any    `json:"email_verified"` // some providers send a string
}

// recognise finds a person by the provider's ID for them or, the first time only, by their verified address.
// So an address that has passed to someone new does not bring its last holder's data with it.
func (d *Devices) recognise(ctx context.Context, p Provider, account people.Account, said claims) (person people.Person, err error) {
	if person, err = people.Find(ctx, d.DB, account); !errors.Is(err, store.ErrNotFound) {
		return person, err
	}
	email, err := people.ParseAccount("email:" + said.Email)
	if err != nil || fmt.Sprint(said.Verified) != "true" {
		return person, fmt.Errorf("%.200q has no verified address; `chela people link ID %s` lets them in: %w", said.Email, account, errUnknown)
	}
	domain := email.ID[strings.LastIndex(email.ID, "@")+1:]
	open := p.Role != "" && slices.ContainsFunc(p.Domains, func(each string) bool {
		return each == "*" || strings.EqualFold(strings.TrimPrefix(each, "@"), domain)
	})
	known, err := people.Find(ctx, d.DB, email)
	if errors.Is(err, store.ErrNotFound) && !open {
		return person, fmt.Errorf("%s: %w", email.ID, errUnknown)
	} else if err != nil && !errors.Is(err, store.ErrNotFound) {
		return person, err
	}
	err = d.DB.Write(func(tx *store.Tx) (err error) {
		if person = known; known.ID == "" {
			person, err = people.Add(tx, cmp.Or(said.Name, email.ID), p.Role, account, email)
			return err
		}
		var taken bool
		if err := tx.Scan(`SELECT EXISTS (SELECT 1 FROM accounts WHERE person = $1 AND platform = $2)`, []any{person.ID, account.Platform}, &taken); err != nil || taken {
			return cmp.Or(err, fmt.Errorf("%s signed in before as another of the provider's users: %w", email.ID, errUnknown))
		}
		return people.Link(tx, person.ID, account)
	})
	if err != nil {
		return person, err
	}
	return person, d.Record(guard.Action{Kind: "person", By: person.ID, Detail: person.ID + " came in through the provider, with the role " + string(person.Role)})
}
