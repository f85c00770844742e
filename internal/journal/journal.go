// Package journal stores each conversation as numbered, hash-chained records that are never edited.
// It does not know what they mean.
package journal

import (
	"bytes"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"chela/internal/store"
)

// Record is one stored event. Data is JSON, or nil once erased.
type Record struct {
	Seq  int64
	Time time.Time
	Kind string
	Data []byte
}

// ErrConflict means that someone else appended first: read again and decide again.
var ErrConflict = errors.New("the conversation has moved on")

// Append adds records after from.Head, as part of tx, and stores the first title, the base
// and the lease of to. The records must be numbered on from there. It returns the new head.
func Append(tx *store.Tx, from, to Conversation, records []Record) (Conversation, error) {
	type seal struct{ salt, digest, hash []byte }
	seals := make([]seal, len(records))
	to.Head, to.Hash = from.Head, from.Hash
	for i, r := range records {
		if to.Head++; r.Seq != to.Head {
			return from, fmt.Errorf("event %d cannot follow event %d", r.Seq, to.Head-1)
		}
		salt := make([]byte, 16)
		rand.Read(salt)
		sum := digest(salt, r.Data)
		to.Hash = link(to.Hash, from.ID, r, sum)
		seals[i] = seal{salt, sum, to.Hash}
	}
	err := advance(tx, from, &to)
	if err == nil && from.Head == 0 && len(records) > 0 { // Search takes this for the time of the first event
		_, err = tx.Exec(`UPDATE conversations SET created_at = $2 WHERE id = $1`, from.ID, records[0].Time.UnixMilli())
	}
	if err != nil {
		return from, err
	}
	for i, r := range records {
		if _, err := tx.Exec(`INSERT INTO events (conversation, seq, at, kind, data, salt, digest, hash) VALUES ($1, $2, $3, $4, $5, $6, $7, $8)`,
			from.ID, r.Seq, r.Time.UnixMilli(), r.Kind, string(r.Data), seals[i].salt, seals[i].digest, seals[i].hash); err != nil {
			return from, err
		}
	}
	return to, nil
}

// advance moves the head. The steps inside a turn leave the indexed columns alone, which saves pages in each commit.
func advance(tx *store.Tx, from Conversation, to *Conversation) error {
	query, args := `UPDATE conversations SET head = $3, hash = $4 WHERE id = $1 AND head = $2`, []any{from.ID, from.Head, to.Head, to.Hash}
	if to.Lease != from.Lease || to.Base != from.Base || to.Title != from.Title || to.Lease.Due.IsZero() {
		to.Updated = time.Now()
		query = `UPDATE conversations SET head = $3, hash = $4, title = COALESCE(NULLIF(NULLIF(title, ''), '` + Erased + `'), $5), base = $6, holder = $7, due = $8, updated_at = $9 WHERE id = $1 AND head = $2`
		args = append(args, to.Title, to.Base, to.Lease.Holder,
			sql.NullInt64{Int64: to.Lease.Due.UnixMilli(), Valid: !to.Lease.Due.IsZero()}, to.Updated.UnixMilli())
	}
	n, err := tx.Exec(query, args...)
	if err == nil && n == 0 {
		return ErrConflict
	}
	return err
}

// digest is salted so that a short payload cannot be guessed from it once both are erased.
func digest(salt, data []byte) []byte {
	h := sha256.New()
	h.Write(salt)
	h.Write(data)
	return h.Sum(nil)
}

func link(previous []byte, conversation string, r Record, digest []byte) []byte {
	sum := sha256.Sum256(fmt.Appendf(nil, "%x\n%s\n%d\n%d\n%s\n%x", previous, conversation, r.Seq, r.Time.UnixMilli(), r.Kind, digest))
	return sum[:]
}

// Read returns up to limit records that follow the one numbered after.
func Read(ctx context.Context, db *store.DB, id string, after int64, limit int) ([]Record, error) {
	return store.All(ctx, db, scanRecord, `SELECT seq, at, kind, data FROM events WHERE conversation = $1 AND seq > $2 ORDER BY seq LIMIT $3`, id, after, limit)
}

// Find returns a page of the records between two numbers that hold a text, the latest first.
func Find(ctx context.Context, db *store.DB, id, text string, after, before int64) ([]Record, error) {
	return store.All(ctx, db, scanRecord, `SELECT seq, at, kind, data FROM events WHERE conversation = $1 AND seq > $2 AND seq < $3
		AND data `+anyCase(db)+` $4 ESCAPE '!' ORDER BY seq DESC LIMIT 50`, id, after, before, like(text))
}

func scanRecord(row store.Row) (r Record, err error) {
	var at int64
	err = row.Scan(&r.Seq, &at, &r.Kind, &r.Data)
	r.Time = time.UnixMilli(at)
	return r, err
}

// Verify checks a conversation's chain up to its head, and names the first event that is wrong.
func Verify(ctx context.Context, db *store.DB, c Conversation) error {
	var seq int64
	var previous []byte
	_, err := store.All(ctx, db, func(row store.Row) (none struct{}, err error) {
		var r Record
		var at int64
		var salt, sum, hash []byte
		if err := row.Scan(&r.Seq, &at, &r.Kind, &r.Data, &salt, &sum, &hash); err != nil {
			return none, err
		}
		if seq++; r.Seq != seq {
			return none, fmt.Errorf("event %d is missing", seq)
		}
		r.Time = time.UnixMilli(at)
		previous = link(previous, c.ID, r, sum)
		if !bytes.Equal(hash, previous) || r.Data != nil && !bytes.Equal(sum, digest(salt, r.Data)) {
			return none, fmt.Errorf("event %d was altered", seq)
		}
		return none, nil
	}, `SELECT seq, at, kind, data, salt, digest, hash FROM events WHERE conversation = $1 AND seq <= $2 ORDER BY seq`, c.ID, c.Head)
	if err == nil && (seq != c.Head || !bytes.Equal(previous, c.Hash)) {
		return fmt.Errorf("the chain ends at event %d, which is not its recorded head, event %d", seq, c.Head)
	}
	return err
}
