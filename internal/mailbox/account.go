// Package mailbox reads and sends an account's mail, over IMAP and SMTP.
package mailbox

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/mail"
	"net/smtp"
	"net/textproto"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/emersion/go-imap/v2"
	"github.com/emersion/go-imap/v2/imapclient"
)

// Account is a mailbox with its servers. Each of those is [scheme://][login@]host[:port].
type Account struct {
	Address  string `toml:"address"`
	Password string `toml:"password"`
	IMAP     string `toml:"imap"`
	SMTP     string `toml:"smtp"`
}

// Check passes an Account that is whole or empty.
func (a Account) Check() (key string, err error) {
	if a == (Account{}) {
		return "", nil
	} else if parsed, err := mail.ParseAddress(a.Address); err != nil || parsed.Address != a.Address {
		return "address", errors.New("must be an address alone, such as me@example.org")
	} else if a.Password == "" {
		return "password", errors.New("is missing; most providers want an app password")
	} else if _, err := a.server("imap", a.IMAP); err != nil {
		return "imap", err
	}
	_, err = a.server("smtp", a.SMTP)
	return "smtp", err
}

type server struct {
	host, port, login string
	// wrapped is TLS from the start, and plain none at all. Otherwise STARTTLS must work.
	wrapped, plain bool
}

func (a Account) server(protocol, text string) (s server, err error) {
	if !strings.Contains(text, "://") {
		text = "//" + text
	}
	u, err := url.Parse(text)
	if _, secret := cmp.Or(u, &url.URL{}).User.Password(); err != nil || secret || u.Hostname() == "" || len(u.Path) > 1 || !slices.Contains([]string{"", protocol, protocol + "s"}, u.Scheme) {
		return s, fmt.Errorf("must be a server, such as %s.example.org, with a port if that is not the usual one", protocol)
	}
	usual := map[string]string{"imap": "993", "imapimap": "143", "imapimaps": "993", "smtp": "587", "smtpsmtp": "587", "smtpsmtps": "465"}
	s = server{host: u.Hostname(), port: cmp.Or(u.Port(), usual[protocol+u.Scheme]), login: cmp.Or(u.User.Username(), a.Address)}
	s.wrapped = u.Scheme == protocol+"s" || u.Scheme == "" && (s.port == "993" || s.port == "465")
	s.plain = !s.wrapped && isLoopback(s.host)
	return s, nil
}

var isLoopback = func(host string) bool { return host == "localhost" || net.ParseIP(host).IsLoopback() }

func (s server) tls() *tls.Config { return &tls.Config{ServerName: s.host} }

// dial returns a connection that ends with ctx.
func (a Account) dial(ctx context.Context, protocol, text string) (s server, conn net.Conn, err error) {
	if s, err = a.server(protocol, text); err != nil {
		return s, nil, err
	}
	raw, err := (&net.Dialer{Timeout: 15 * time.Second}).DialContext(ctx, "tcp", net.JoinHostPort(s.host, s.port))
	if err != nil {
		return s, nil, err
	} else if context.AfterFunc(ctx, func() { raw.Close() }); s.wrapped {
		return s, tls.Client(raw, s.tls()), nil
	}
	return s, raw, nil
}

// failed says what went wrong, without the password, which a server may repeat.
func (a Account) failed(ctx context.Context, what string, err error) error {
	if err == nil {
		return nil
	} else if ctx.Err() != nil {
		return errors.New(what + ": it did not answer in time")
	}
	return fmt.Errorf("%s: %.300s", what, strings.ReplaceAll(err.Error(), a.Password, "…"))
}

// Open signs in to the IMAP server, for as long as ctx lives. If arrived is set, it is called when a folder grows.
func (a Account) Open(ctx context.Context, arrived func()) (_ Session, err error) {
	defer func() { err = a.failed(ctx, "cannot sign in to the IMAP server", err) }()
	s, conn, err := a.dial(ctx, "imap", a.IMAP)
	if err != nil {
		return Session{}, err
	}
	options := &imapclient.Options{TLSConfig: s.tls(), UnilateralDataHandler: &imapclient.UnilateralDataHandler{Mailbox: func(data *imapclient.UnilateralDataMailbox) {
		if data.NumMessages != nil && arrived != nil {
			arrived()
		}
	}}}
	var c *imapclient.Client
	if s.wrapped || s.plain {
		c = imapclient.New(conn, options)
	} else if c, err = imapclient.NewStartTLS(conn, options); err != nil {
		return Session{}, fmt.Errorf("TLS is required: %w", err)
	}
	if err = c.WaitGreeting(); err == nil {
		err = c.Login(s.login, a.Password).Wait()
	}
	if err == nil && c.Caps().Has(imap.CapID) {
		_, _ = c.ID(&imap.IDData{Name: "Chela"}).Wait() // some providers open no folder without it
	}
	return Session{c}, err
}

// Rejected is a mail that the server would refuse again.
type Rejected struct{ error }

// Send hands a mail to the SMTP server, for all of the recipients or none. With no recipient, it only signs in.
func (a Account) Send(ctx context.Context, to []string, raw []byte) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute+time.Duration(len(raw)/50_000)*time.Second)
	defer cancel()
	c, err := a.submit(ctx)
	if err != nil || len(to) == 0 {
		return a.failed(ctx, "cannot sign in to the SMTP server", err)
	}
	err = transmit(c, a.Address, to, raw)
	if reply, ok := errors.AsType[*textproto.Error](err); ok && reply.Code >= 500 {
		return Rejected{a.failed(ctx, "the SMTP server refused the mail", err)}
	} else if err == nil {
		defer time.AfterFunc(time.Second, cancel).Stop()
		_ = c.Quit() // the mail is taken
	}
	return a.failed(ctx, "the SMTP server did not confirm the mail", err)
}

func (a Account) submit(ctx context.Context) (*smtp.Client, error) {
	s, conn, err := a.dial(ctx, "smtp", a.SMTP)
	if err != nil {
		return nil, err
	}
	c, err := smtp.NewClient(conn, s.host)
	if err != nil {
		return nil, err
	} else if !s.wrapped && !s.plain {
		if err := c.StartTLS(s.tls()); err != nil {
			return nil, fmt.Errorf("TLS is required: %w", err)
		}
	}
	if wanted, _ := c.Extension("AUTH"); !wanted && s.plain { // this machine's own relay
		return c, nil
	}
	return c, c.Auth(&login{s.login, a.Password})
}

func transmit(c *smtp.Client, from string, to []string, raw []byte) error {
	err := c.Mail(from)
	for i := 0; i < len(to) && err == nil; i++ {
		err = c.Rcpt(to[i])
	}
	if err != nil {
		return err
	}
	w, err := c.Data()
	if err != nil {
		return err
	} else if _, err = w.Write(raw); err != nil {
		return err
	}
	return w.Close()
}

// login is a name and a password, as PLAIN, or as LOGIN where a server has only that.
type login []string

func (l *login) Start(server *smtp.ServerInfo) (string, []byte, error) {
	if slices.Contains(server.Auth, "PLAIN") {
		return "PLAIN", []byte("\x00" + strings.Join(*l, "\x00")), nil
	}
	return "LOGIN", nil, nil
}

func (l *login) Next(_ []byte, more bool) (answer []byte, _ error) {
	if more && len(*l) > 0 {
		answer, *l = []byte((*l)[0]), (*l)[1:]
	}
	return answer, nil
}
