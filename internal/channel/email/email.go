// Package email is the channel for a mailbox: it waits for mail by IMAP, and answers by SMTP.
package email

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"chela/internal/channel"
	"chela/internal/channel/markup"
	"chela/internal/mailbox"
)

// ours starts the Message-ID of each answer. Its thread follows, so that a reply finds that by this ID alone.
const ours = "chela."

// Platform describes email.
func Platform() channel.Platform {
	return channel.Platform{Name: "email", Title: "Email", Check: check,
		Steps: []string{"Make a mailbox for the bot, turn on IMAP, and create an app password if the provider wants one."},
		Keys:  []channel.PlatformKey{{Key: "user", Label: "Address"}, {Key: "password", Label: "Password"}, {Key: "imap", Label: "IMAP server"}, {Key: "smtp", Label: "SMTP server"}},
		New: func(c channel.Config, notes channel.Notes) channel.Channel {
			return &bot{account: account(c), allow: c.Allow, notes: notes}
		}}
}

func account(c channel.Config) mailbox.Account {
	return mailbox.Account{Address: c.User, Password: c.Password, IMAP: c.IMAP, SMTP: c.SMTP}
}

func check(c channel.Config) (key string, err error) {
	for _, listed := range c.Allow {
		if listed = strings.TrimSpace(listed); strings.Index(listed, "@") < 1 || strings.ContainsAny(listed, "<* ") || strings.EqualFold(listed, c.User) {
			return "allow", errors.New("must list whole addresses, and not the bot's own, whose mail it never answers")
		}
	}
	key, err = account(c).Check()
	return strings.Replace(key, "address", "user", 1), err
}

type bot struct {
	account mailbox.Account
	allow   []string
	notes   channel.Notes
	// doubted is since when the next mail's signature could not be checked. Only Run uses it.
	doubted time.Time
}

// thread is what an answer needs of the last mail in one.
type thread struct {
	Subject string
	IDs     []string
}

func threadKey(at channel.Address) string { return "thread " + at.Chat + " " + at.Thread }

// threadOf names a thread after its first mail.
func threadOf(ids []string) string {
	for _, id := range ids {
		if rest, ok := strings.CutPrefix(id, ours); ok && strings.Index(rest, ".") == 12 && strings.Trim(rest[:12], "0123456789abcdef") == "" {
			return rest[:12]
		}
	}
	return channel.KeyOf(ids[:min(len(ids), 1)])[:12]
}

func (b *bot) Identify(ctx context.Context) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	_, err := b.account.Open(ctx, nil)
	if err == nil {
		err = b.account.Send(ctx, nil, nil)
	}
	return b.account.Address, err
}

// Limits keeps a mail under the size at which readers fold it, and an attachment under 25 MB once it is encoded.
func (*bot) Limits(channel.Address) channel.Limits {
	return channel.Limits{Limits: markup.Limits{Length: 50_000}, Burst: 10, Pace: 2 * time.Second, FileSize: 18e6}
}

func (b *bot) Send(ctx context.Context, to channel.Address, m channel.Outgoing) (string, error) {
	return "", b.answer(ctx, to, m.Key, mailbox.Draft{Text: m.Text.String(), HTML: `<div style="white-space:pre-wrap">` + m.Text.HTML("<br>") + "</div>"})
}

func (b *bot) Upload(ctx context.Context, to channel.Address, f channel.File) error {
	return b.answer(ctx, to, f.Key, mailbox.Draft{Text: f.Name, Files: []mailbox.File{{Name: f.Name, Type: f.Type, Data: f.Data}}})
}

// answer writes to the sender alone, whatever Reply-To and Cc said.
func (b *bot) answer(ctx context.Context, to channel.Address, key string, d mailbox.Draft) error {
	var t thread
	note, err := b.notes.Get(ctx, threadKey(to))
	if err = cmp.Or(err, json.Unmarshal([]byte(cmp.Or(note, "{}")), &t)); err != nil {
		return err
	}
	d.ID, d.To, d.Subject, d.Thread, d.Automatic = ours+channel.Join(".", to.Thread, key), []string{to.Chat}, mailbox.Re(cmp.Or(t.Subject, "Chela")), t.IDs, true
	raw, recipients, err := b.account.Compose(d)
	if err == nil {
		if err = b.account.Send(ctx, recipients, raw); !errors.As(err, new(mailbox.Rejected)) {
			return err
		}
	}
	return &channel.Refusal{Reason: err.Error(), Permanent: true}
}
