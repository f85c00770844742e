package channel

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"chela/internal/store"
)

// Config is a table under [channels]: one bot. A platform's Keys say which of the credentials it takes.
type Config struct {
	// Platform is the table's name unless it is given.
	Platform string `toml:"platform"`
	Agent    string `toml:"agent"`
	// Allow lists the owner's accounts.
	Allow []string `toml:"allow"`
	// PerSender gives each person in a group a conversation of their own.
	PerSender bool `toml:"per_sender"`
	// Paused keeps the table and does not connect. Credentials may then be missing.
	Paused bool `toml:"paused"`

	Token       string `toml:"token"`
	AppToken    string `toml:"app_token"`
	AppID       string `toml:"app_id"`
	Secret      string `toml:"secret"`
	VerifyToken string `toml:"verify_token"`
	User        string `toml:"user"`
	Password    string `toml:"password"`
	IMAP        string `toml:"imap"`
	SMTP        string `toml:"smtp"`
	APIURL      string `toml:"api_url"`
}

// Credentials returns those keys' values.
func (c *Config) Credentials() map[string]*string {
	return map[string]*string{"token": &c.Token, "app_token": &c.AppToken, "app_id": &c.AppID, "secret": &c.Secret, "verify_token": &c.VerifyToken,
		"user": &c.User, "password": &c.Password, "imap": &c.IMAP, "smtp": &c.SMTP, "api_url": &c.APIURL}
}

// IsSecret reports whether a credential must never be shown.
func IsSecret(key string) bool {
	return strings.HasSuffix(key, "token") || key == "secret" || key == "password"
}

// Secrets returns the values of those.
func (c Config) Secrets() (values []string) {
	for key, value := range c.Credentials() {
		if IsSecret(key) {
			values = append(values, *value)
		}
	}
	return values
}

func (c Config) allows(id string) bool {
	return slices.ContainsFunc(c.Allow, func(listed string) bool { return strings.TrimSpace(listed) == id })
}

// Platform is a kind of chat app.
type Platform struct {
	// Name is stored, so it must not change.
	Name  string `json:"name"`
	Title string `json:"title"`
	// Steps are what to do on the platform's side to get the credentials, a sentence each.
	Steps []string      `json:"steps"`
	Keys  []PlatformKey `json:"keys"`
	// Scanned is filled in for the API: the platform has a SignIn.
	Scanned bool `json:"scanned,omitempty" doc:"It is set up by scanning a code, with chela channel add"`
	// Check may be nil. It is given a Config that has all the Keys it must.
	Check func(Config) (key string, err error) `json:"-"`
	// New calls nothing.
	New func(Config, Notes) Channel `json:"-"`
	// SignIn, if set, gets the credentials from the platform, once a person has scanned the link that show is given as a QR code.
	// ask puts a question to that person.
	SignIn func(ctx context.Context, c Config, show func(link string), ask func(question string) (string, error)) (Config, error) `json:"-"`
}

// PlatformKey is a key of Config, with the platform's own name for it.
type PlatformKey struct {
	Key      string `json:"key"`
	Label    string `json:"label"`
	Optional bool   `json:"optional,omitempty"`
}

// Settle returns the Config as a Platform's New takes it, or names the key that is wrong.
func (p Platform) Settle(c Config) (_ Config, key string, err error) {
	c.Platform = p.Name
	values := c.Credentials()
	for key, value := range values {
		if key != "password" {
			*value = strings.TrimSpace(*value)
		}
		if *value != "" && key != "api_url" && !slices.ContainsFunc(p.Keys, func(k PlatformKey) bool { return k.Key == key }) {
			return c, key, fmt.Errorf("means nothing to %s; remove it", p.Title)
		}
	}
	c.APIURL = strings.TrimRight(c.APIURL, "/")
	if u, err := url.Parse(c.APIURL); c.APIURL != "" && (err != nil || u.Host == "" || u.RawQuery+u.Fragment != "" || u.Scheme != "https" && u.Scheme != "http") {
		return c, "api_url", errors.New("must be an http or https address")
	}
	for _, k := range p.Keys {
		if missing := *values[k.Key] == "" && !k.Optional; missing && c.Paused {
			return c, "", nil
		} else if missing {
			return c, k.Key, fmt.Errorf("is missing; it is what %s calls: %s", p.Title, k.Label)
		}
	}
	if p.Check != nil {
		key, err = p.Check(c)
	}
	return c, key, err
}

// Bot is a Channel with its name and its settled Config.
type Bot struct {
	// Name is the Channel of its addresses.
	Name string
	Config
	Channel
}

// Notes is what one bot keeps across a restart. The zero Notes keeps nothing.
type Notes struct {
	db      *store.DB
	channel string
}

// Notes returns a bot's.
func (h *Hub) Notes(name string) Notes { return Notes{h.db, name} }

// Get returns "" for a key that was never set.
func (n Notes) Get(ctx context.Context, key string) (string, error) {
	if n.db == nil {
		return "", nil
	}
	value, err := store.One(ctx, n.db, store.Value[string], `SELECT value FROM channel_notes WHERE channel = $1 AND key = $2`, n.channel, store.Text(key))
	if errors.Is(err, store.ErrNotFound) {
		return "", nil
	}
	return value, err
}

// Set returns once the value is on disk. An empty one removes the key.
func (n Notes) Set(key, value string) (err error) {
	if n.db != nil && value == "" {
		_, err = n.db.Exec(`DELETE FROM channel_notes WHERE channel = $1 AND key = $2`, n.channel, store.Text(key))
	} else if n.db != nil {
		_, err = n.db.Exec(`INSERT INTO channel_notes (channel, key, value, at) VALUES ($1, $2, $3, $4)
			ON CONFLICT (channel, key) DO UPDATE SET value = $3, at = $4`, n.channel, store.Text(key), store.Text(value), time.Now().UnixMilli())
	}
	return err
}
