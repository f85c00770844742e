package email

import (
	"context"
	"crypto/ed25519"
	"encoding/base64"
	"fmt"
	"net"
	"net/textproto"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/emersion/go-msgauth/dkim"
	"pgregory.net/rapid"

	"chela/internal/channel"
	ct "chela/internal/channel/channeltest"
	"chela/internal/mailbox"
	"chela/internal/mailbox/mailtest"
	_ "chela/internal/seedtest"
)

const owner = "owner@example.org"

var key = ed25519.NewKeyFromSeed(make([]byte, 32))

func init() {
	lookupTXT = func(context.Context, string) ([]string, error) {
		return []string{"v=DKIM1; k=ed25519; p=" + base64.StdEncoding.EncodeToString(key[32:])}, nil
	}
}

func sign(domain, raw string, headers ...string) string {
	var out strings.Builder
	_ = dkim.Sign(&out, strings.NewReader(raw), &dkim.SignOptions{Domain: domain, Selector: "s", Signer: key, HeaderKeys: headers, HeaderCanonicalization: "relaxed", BodyCanonicalization: "relaxed"})
	return out.String()
}

// people write to one bot through the real servers.
type people struct {
	*ct.Board
	server *mailtest.Server
	bot    string
	sent   sync.Map
}

// servers shows what Postfix takes from a bot to that bot's Board, as a filter before its queue.
func servers(t *testing.T) func(*ct.Board) ct.StandIn {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	var boards sync.Map
	var count atomic.Int64
	go func() {
		for conn, err := l.Accept(); err == nil; conn, err = l.Accept() {
			go filter(textproto.NewConn(conn), &boards)
		}
	}()
	server := mailtest.Start(t, l.Addr().String())
	return func(b *ct.Board) ct.StandIn {
		p := &people{Board: b, server: server, bot: fmt.Sprintf("bot%d@example.org", count.Add(1))}
		boards.Store("<"+p.bot+">", b)
		return p
	}
}

func filter(c *textproto.Conn, boards *sync.Map) {
	defer c.Close()
	for reply := "220 ready"; c.PrintfLine("%s", reply) == nil; {
		line, err := c.ReadLine()
		if reply = "250 ok"; err != nil {
			return
		} else if line != "DATA" || c.PrintfLine("354 go on") != nil {
			continue
		}
		raw, _ := c.ReadDotBytes()
		m := mailbox.Parse(raw)
		p := ct.Post{At: channel.Address{Chat: strings.Trim(m.Field("To"), "<>"), Thread: threadOf(m.Thread()[:1])}, Text: m.Text}
		if strings.Contains(strings.ReplaceAll(string(raw), "=\n", ""), "<b>strong</b>") {
			p.Bold = []string{"strong"}
		}
		for _, f := range m.Files {
			p.Name, p.Data, p.Kind = f.Name, f.Data, map[string]string{"image/png": "image", "audio/ogg": "voice", "application/pdf": "file"}[f.Type]
		}
		if b, ok := boards.Load(m.Field("From")); ok {
			_, trouble := b.(*ct.Board).Accept(context.Background(), p)
			reply = map[ct.Trouble]string{ct.None: reply, ct.Busy: "450 slow down", ct.Down: "451 try later", ct.Gone: "550 no such user"}[trouble]
		}
	}
}

func (p *people) Cut() { p.server.Kick(p.bot) }

func (p *people) Config() channel.Config {
	return channel.Config{User: p.bot, Password: p.server.Account(p.bot).Password, IMAP: p.server.IMAP, SMTP: p.server.Filtered, Allow: []string{"Owner@Example.org"}}
}

func (p *people) Say(said ct.Said) channel.Address {
	from := map[ct.Who]string{ct.Owner: owner, ct.Stranger: "stranger@example.org"}[said.From]
	d := mailbox.Draft{ID: fmt.Sprint(said.N), To: []string{p.bot}, Text: said.Text, Thread: []string{ours + "0123456789ab.1@example.org"}}
	for _, f := range []mailbox.File{{Name: "a.png", Type: "image/png", Data: said.Image}, {Name: "notes.txt", Type: "text/plain", Data: said.File}, {Name: "voice.ogg", Type: "audio/ogg", Data: said.Voice}} {
		if f.Data != nil {
			d.Files = append(d.Files, f)
		}
	}
	raw, _, _ := mailbox.Account{Address: from}.Compose(d)
	first, _ := p.sent.LoadOrStore(said.N, sign("example.org", string(raw)))
	if err := p.server.Deliver(p.bot, first.(string)); err != nil {
		p.T.Error(err)
	}
	return channel.Address{Chat: from, Thread: "0123456789ab"}
}

func TestContract(t *testing.T) {
	const none = "mail has no such thing"
	ct.Run(t, Platform(), servers(t), map[string]string{"pairing": "a mailbox must not answer strangers", "groups": none, "threads": "the clause needs a group",
		"buttons": none, "progress": none, "stickers in": none, "stickers out": none, "reactions in": none, "reactions out": none})
}

func TestARealMailboxIsLeftAlone(t *testing.T) {
	w := ct.New(t, Platform(), servers(t))
	p := w.StandIn.(*people)
	mail := func(from, to, more string) string {
		return fmt.Sprintf("From: %s\r\nTo: %s\r\nDate: %s\r\nMessage-ID: <1@example.org>\r\n%s\r\nunmeant\r\n", from, to, time.Now().Format(time.RFC1123Z), more)
	}
	good := mail(owner, p.bot, "")
	ignored := []string{good, sign("example.net", good), sign("example.org", good) + "added\r\n", sign("example.org", good, "From", "Date"),
		"Authentication-Results: mail.example.org; dkim=pass header.d=example.org\r\n" + good,
		"To: " + p.bot + "\r\n" + sign("example.org", mail(owner, "other@example.org", "")), "Cc: " + p.bot + "\r\n" + sign("example.org", mail(owner, "other@example.org", ""))}
	for _, raw := range []string{mail("stranger@example.org", p.bot, ""), mail(p.bot, p.bot, ""), mail(owner, "other@example.org", ""), mail(owner, p.bot, "Precedence: bulk\r\n"),
		mail(owner, p.bot, "Auto-Submitted: auto-replied\r\n"), mail(owner, p.bot, "Content-Type: multipart/report; boundary=x\r\n"), strings.Replace(good, time.Now().Format(" 2006 "), " 2020 ", 1)} {
		ignored = append(ignored, sign("example.org", raw))
	}
	s, err := p.server.Account(p.bot).Open(t.Context(), nil)
	w.Must(err)
	_, err = s.Keep("INBOX", "none", []byte(sign("example.org", good))) // from before the first start
	w.Must(err)
	w.Start()
	for i, raw := range ignored {
		_, err = s.Keep("INBOX", fmt.Sprint("none", i), []byte(raw))
		w.Must(err)
	}
	w.Ask(ct.Said{Text: "at last"}, "at last")
	w.Settle()
	w.Equal("posts", len(w.Posts()), 1)
	w.Equal("stored", w.Count(`events WHERE data LIKE '%unmeant%'`), 0)
	folder, err := s.Select("INBOX", nil).Wait()
	w.Must(err)
	entries, err := s.Entries(1, 2, 9, folder.UIDNext-2)
	w.Must(err)
	for _, e := range entries {
		w.Equal("it was marked as read", e.Seen, false)
	}
}

func TestMailThatIsNumberedAnewIsAnsweredOnce(t *testing.T) {
	w := ct.New(t, Platform(), servers(t))
	p := w.StandIn.(*people)
	w.Start().Ask(ct.Said{Text: "first"}, "first")
	w.Ask(ct.Said{Text: "second"}, "second")
	w.Settle()
	w.Stop()
	w.Must(p.server.Renumber(p.bot))
	w.Say(ct.Said{Text: "meanwhile"})
	w.Start().Find(2, "the answer", func(p ct.Post) bool { return strings.Contains(p.Text, "meanwhile") })
	w.Equal("stored", w.Count(`events WHERE kind = 'message'`), 3)
}

func TestACopyThatOutlivedItsKeyCountsForNothing(t *testing.T) {
	b := &bot{account: mailbox.Account{Address: "bot@example.org"}}
	for days, good := range map[int]bool{20: true, 31: false} {
		raw := []byte(sign("example.org", "From: "+owner+"\r\nTo: bot@example.org\r\nDate: "+time.Now().AddDate(0, 0, -days).Format(time.RFC1123Z)+"\r\n\r\ndo it\r\n"))
		if err := b.prove(t.Context(), raw, new(mailbox.Parse(raw)), owner, time.Time{}); (err == nil) != good {
			t.Errorf("after %d days: %v", days, err)
		}
	}
}

func TestWhatThePersonWroteIsFound(t *testing.T) {
	for _, raw := range []string{
		"\r\n桂林?\r\n\r\nOn Sat, 2 Jan 2027 at 10:00, Bot <\r\nbot@example.org> wrote:\r\n\r\n> old\r\n",
		"\r\n桂林?\r\n\r\nSent from my phone\r\n\r\n________\r\nFrom: Bot\r\nSent: Saturday\r\n\r\nold",
		"Content-Type: text/html; charset=gb2312\r\n\r\n<div>\xb9\xf0\xc1\xd6?</div><div>bot@example.org wrote:</div><blockquote>old</blockquote>",
	} {
		if own, history := cutHistory(mailbox.Parse([]byte(raw)).Text); own != "桂林?" || !strings.Contains(history, "old") {
			t.Errorf("%q gave %q and %q", raw, own, history)
		}
	}
}

func TestWordsAboveAQuotationAreNeverCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		lines := rapid.SliceOf(rapid.SampledFrom([]string{"", "> old", "-- ", "words:", "a@b wrote:", "From: a", "Sent: b", "___"})).Draw(t, "lines")
		cutHistory(strings.Join(lines, "\n"))
		if own, _ := cutHistory("mine\n" + strings.Join(lines, "\n")); !strings.HasPrefix(own, "mine") {
			t.Fatalf("got %q", own)
		}
	})
}
