package line

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"mime"
	"net/http"
	"strings"
	"sync"
	"time"

	"chela/internal/channel"
	"chela/internal/channel/remote"
)

const shelfTime = 7 * 24 * time.Hour

// Upload sends an address, which is all that LINE takes. It shows only a small image; any other file is a link.
func (b *bot) Upload(ctx context.Context, to channel.Address, f channel.File) error {
	address, err := b.endpoint(ctx)
	if err != nil {
		return err
	}
	id := hex.EncodeToString(remote.Sign(b.hook.Secret, []byte("file "+f.Key))[:16])
	address, _, _ = strings.Cut(address, "?")
	address += "?file=" + id
	message := fields{"type": "text", "text": f.Name + "\n" + address + "&openExternalBrowser=1"}
	if isImage(f) && len(f.Data) <= 1e6 {
		message = fields{"type": "image", "originalContentUrl": address, "previewImageUrl": address}
	}
	if err := b.shelf.put(ctx, id, f); err != nil {
		return err
	}
	return b.post(ctx, to, parcel{f.Key, []fields{message}})
}

func isImage(f channel.File) bool { return f.Type == "image/png" || f.Type == "image/jpeg" }

// shelf keeps the files that were sent, through restarts, since LINE fetches one only when it is looked at.
type shelf struct {
	mu    sync.Mutex
	notes channel.Notes
}

type shelved struct {
	Name, Type string
	Data       []byte
}

// expiries has an entry for each file.
func (s *shelf) expiries(ctx context.Context) (until map[string]time.Time, err error) {
	note, err := s.notes.Get(ctx, "files")
	err = cmp.Or(err, json.Unmarshal([]byte(cmp.Or(note, "{}")), &until))
	return until, err
}

// put removes what has expired, and adds a file if id is not empty.
func (s *shelf) put(ctx context.Context, id string, f channel.File) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	until, err := s.expiries(ctx)
	if err != nil || id == "" && len(until) == 0 {
		return err
	}
	for old, end := range until {
		if time.Now().After(end) && s.notes.Set("file "+old, "") == nil {
			delete(until, old)
		}
	}
	if id != "" {
		until[id] = time.Now().Add(shelfTime)
	}
	index, _ := json.Marshal(until) // neither can fail
	file, _ := json.Marshal(shelved{f.Name, f.Type, f.Data})
	if err = s.notes.Set("files", string(index)); err != nil || id == "" {
		return err
	}
	return s.notes.Set("file "+id, string(file))
}

// serve lets nothing but an image be shown, since the address is also the web app's.
func (s *shelf) serve(w http.ResponseWriter, r *http.Request) {
	var f shelved
	id, note := r.URL.Query().Get("file"), ""
	if until, _ := s.expiries(r.Context()); time.Now().Before(until[id]) {
		note, _ = s.notes.Get(r.Context(), "file "+id)
	}
	if json.Unmarshal([]byte(note), &f) != nil {
		http.Error(w, "There is no such file, or it has expired.", http.StatusNotFound)
		return
	} else if !isImage(channel.File{Type: f.Type}) {
		f.Type = "application/octet-stream"
		w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": f.Name}))
	}
	w.Header().Set("Content-Type", f.Type)
	w.Header().Set("Content-Security-Policy", "sandbox")
	w.Header().Set("Cache-Control", "private")
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(f.Data))
}
