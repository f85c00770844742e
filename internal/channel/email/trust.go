package email

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/emersion/go-msgauth/dkim"

	"chela/internal/channel"
	"chela/internal/mailbox"
)

var (
	lookupTXT = net.DefaultResolver.LookupTXT
	errNoDNS  = errors.New("DNS does not give the key for a mail's signature")
)

// sender returns who a mail claims to be from. The address is empty unless that is one person, and not the bot.
func (b *bot) sender(m mailbox.Message) (who channel.Sender, address string) {
	from, _ := m.Header.AddressList("From")
	if len(from) != 1 || strings.EqualFold(from[0].Address, b.account.Address) || strings.ContainsFunc(from[0].Address, func(r rune) bool { return r > unicode.MaxASCII }) {
		return who, ""
	}
	address = strings.ToLower(from[0].Address)
	who = channel.Sender{ID: address, Name: from[0].Name}
	for _, listed := range b.allow {
		if listed = strings.TrimSpace(listed); strings.ToLower(listed) == address {
			who.ID = listed
		}
	}
	return who, address
}

// isAutomatic knows bulk mail, automatic replies and bounces.
func isAutomatic(m mailbox.Message) bool {
	starts := func(key string, values ...string) bool {
		return slices.ContainsFunc(values, func(v string) bool { return strings.HasPrefix(strings.ToLower(m.Field(key)), v) })
	}
	return m.Header.Has("Auto-Submitted") && !starts("Auto-Submitted", "no") || starts("Precedence", "bulk", "list", "junk", "auto") ||
		starts("Return-Path", "<>", "<mailer-daemon") || starts("Content-Type", "multipart/report") ||
		slices.ContainsFunc([]string{"List-Id", "List-Unsubscribe", "X-Autoreply", "X-Autorespond", "X-Failed-Recipients"}, m.Header.Has)
}

// prove says why a mail is not the word of from to the bot, if it is not. It removes the headers that count and were not signed.
// Authentication-Results is not believed: a sender can write one, and not every server removes that.
func (b *bot) prove(ctx context.Context, raw []byte, m *mailbox.Message, from string, earliest time.Time) error {
	counted := []string{"From", "To", "Cc", "Subject", "Date", "Message-ID"}
	for _, key := range append(counted, "Content-Type", "Content-Transfer-Encoding") {
		if len(m.Header.Values(key)) > 1 { // a signature covers the last, and readers take the first
			return fmt.Errorf("it has %s twice", key)
		}
	}
	aligned := func(domain string) bool {
		return strings.Contains(domain, ".") && strings.HasSuffix("."+from[strings.LastIndex(from, "@")+1:], "."+strings.ToLower(domain))
	}
	signatures, _ := dkim.VerifyWithOptions(bytes.NewReader(raw), &dkim.VerifyOptions{MaxVerifications: 8, LookupTXT: func(name string) ([]string, error) {
		if _, domain, _ := strings.Cut(name, "._domainkey."); !aligned(domain) {
			return nil, errors.New("it is another domain's")
		}
		return lookupTXT(ctx, name+".")
	}})
	var signed []string
	why := errors.New("it has no valid DKIM signature from the sender's domain")
	for _, s := range signatures {
		if aligned(s.Domain) && s.Err == nil {
			signed = append(signed, s.HeaderKeys...)
		} else if aligned(s.Domain) && dkim.IsTempFail(s.Err) {
			why = errNoDNS
		}
	}
	if signed == nil {
		return why
	}
	for _, key := range counted {
		if !slices.ContainsFunc(signed, func(name string) bool { return strings.EqualFold(name, key) }) {
			m.Header.Del(key)
		}
	}
	if date, _ := m.Header.Date(); date.Before(earliest) || time.Since(date) > staleTime {
		return errors.New("it has no signed date from the last four weeks and after the bot's first start")
	}
	to, _ := m.Header.AddressList("To")
	cc, _ := m.Header.AddressList("Cc")
	for _, one := range append(to, cc...) {
		if strings.EqualFold(one.Address, b.account.Address) {
			return nil
		}
	}
	return errors.New("its signed To and Cc do not name the bot")
}
