package email

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/emersion/go-imap/v2"

	"chela/internal/channel"
	"chela/internal/mailbox"
)

const (
	idleTime  = 4 * time.Minute  // between looks, which also prove the connection
	pollTime  = 20 * time.Second // between them where there is no IDLE
	stallTime = 2 * time.Minute
	doubtTime = 15 * time.Minute    // for which a mail waits for DNS
	skew      = 10 * time.Minute    // between this machine's clock and others
	staleTime = 28 * 24 * time.Hour // after which a mail's Key may be forgotten, so that a copy would count anew
	linkSize  = 100 << 10           // of the largest mail from a stranger that is searched for a link code
)

// cursor is how far the inbox has been dealt with.
type cursor struct {
	Address  string
	Validity uint32
	UID      imap.UID
	// Began is the first start, and Last when the latest mail arrived. What arrived before Floor is old, whatever its UID.
	Began, Last, Floor time.Time
}

func (b *bot) note(key string, value any) error {
	data, err := json.Marshal(value)
	return cmp.Or(err, b.notes.Set(key, string(data)))
}

func (b *bot) Run(ctx context.Context, inbox channel.Inbox) {
	channel.Stay(ctx, inbox, func(ctx context.Context) error { return b.watch(ctx, inbox) })
}

func (b *bot) watch(ctx context.Context, inbox channel.Inbox) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	stall, arrived := time.AfterFunc(stallTime, hangUp), make(chan struct{}, 1)
	defer stall.Stop()
	s, err := b.account.Open(ctx, func() {
		select {
		case arrived <- struct{}{}:
		default:
		}
	})
	if err != nil {
		return err
	}
	at, err := b.resume(ctx, s)
	for err == nil {
		if err = b.catchUp(ctx, s, inbox, &at, stall); err == nil {
			inbox.Report(nil)
			stall.Reset(idleTime + stallTime)
			err = await(ctx, s, arrived)
		}
	}
	return err
}

// resume opens the inbox, and returns the cursor for it as it is now.
func (b *bot) resume(ctx context.Context, s mailbox.Session) (at cursor, err error) {
	note, err := b.notes.Get(ctx, "cursor")
	if err = cmp.Or(err, json.Unmarshal([]byte(cmp.Or(note, "{}")), &at)); err != nil {
		return at, err
	}
	folder, err := s.Select("INBOX", nil).Wait()
	switch address, now := strings.ToLower(b.account.Address), time.Now(); {
	case err != nil, at.Address == address && at.Validity == folder.UIDValidity:
		return at, err
	case at.Address != address:
		at = cursor{Address: address, UID: max(folder.UIDNext, 1) - 1, Began: now, Last: now, Floor: now}
	default: // the mail was numbered anew; what comes twice is known by its Key
		at.UID, at.Floor = 0, at.Last
	}
	at.Validity = folder.UIDValidity
	return at, b.note("cursor", at)
}

func await(ctx context.Context, s mailbox.Session, arrived chan struct{}) error {
	if !s.Caps().Has(imap.CapIdle) {
		channel.Pause(ctx, pollTime)
		return s.Noop().Wait()
	}
	idle, err := s.Idle()
	if err != nil {
		return err
	}
	select {
	case <-arrived:
	case <-time.After(idleTime):
	case <-s.Closed():
		return errors.New("the connection to the IMAP server ended")
	}
	return cmp.Or(idle.Close(), idle.Wait())
}

func (b *bot) catchUp(ctx context.Context, s mailbox.Session, inbox channel.Inbox, at *cursor, stall *time.Timer) error {
	found, err := s.UIDSearch(&imap.SearchCriteria{UID: []imap.UIDSet{{{Start: at.UID + 1}}}, Since: at.Floor.AddDate(0, 0, -2)}, nil).Wait()
	if err != nil {
		return err
	}
	uids := slices.DeleteFunc(found.AllUIDs(), func(uid imap.UID) bool { return uid <= at.UID }) // a range always holds the last mail
	slices.Sort(uids)
	for batch := range slices.Chunk(uids, 100) {
		entries, err := s.Entries(batch...)
		for i := 0; i < len(entries) && err == nil; i++ {
			e := entries[i]
			if stall.Reset(stallTime + time.Duration(e.Size/50_000)*time.Second); e.Arrived.After(at.Floor.Add(-skew)) {
				err = b.take(ctx, s, inbox, e, at.Began)
			}
			if err == nil {
				if at.UID, b.doubted = e.UID, (time.Time{}); e.Arrived.After(at.Last) && e.Arrived.Before(time.Now()) {
					at.Last = e.Arrived
				}
			}
		}
		if err = cmp.Or(err, b.note("cursor", at)); err != nil {
			return err
		}
	}
	return nil
}

// take passes on a mail that is a known person's word to the bot, and marks that one as read. An error has it tried again.
func (b *bot) take(ctx context.Context, s mailbox.Session, inbox channel.Inbox, e mailbox.Entry, began time.Time) error {
	from, address := b.sender(e.Message)
	if address == "" || isAutomatic(e.Message) {
		return nil
	}
	person, err := inbox.Whose(ctx, from)
	known := person.ID != ""
	if err != nil || !known && e.Size > linkSize {
		return err
	}
	raw, err := s.Raw(e)
	if err != nil && !errors.Is(err, mailbox.ErrUnreadable) {
		return err
	}
	mail := mailbox.Parse(raw)
	if !known && !isLink(cmp.Or(mail.Text, mail.Field("Subject"))) {
		return nil
	} else if err == nil {
		err = b.prove(ctx, raw, &mail, address, began.Add(-skew))
	}
	if b.doubted = cmp.Or(b.doubted, time.Now()); ctx.Err() != nil || known && errors.Is(err, errNoDNS) && time.Since(b.doubted) < doubtTime {
		return cmp.Or(ctx.Err(), err)
	} else if err != nil {
		slog.Warn("a mail is left unread and unanswered", "from", address, "why", err)
		return nil
	}
	m := incoming(mail, raw, from, address)
	if err = b.note(threadKey(m.At), thread{mail.Field("Subject"), mail.Thread()}); err == nil {
		err = inbox.Receive(ctx, []channel.Incoming{m})
	}
	if err == nil && known {
		_ = s.Store(imap.UIDSetNum(e.UID), &imap.StoreFlags{Op: imap.StoreFlagsAdd, Silent: true, Flags: []imap.Flag{imap.FlagSeen}}, nil).Close() // it is only for people
	}
	return err
}
