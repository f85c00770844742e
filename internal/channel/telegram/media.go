package telegram

import (
	"cmp"
	"context"
	"fmt"
	"strings"

	"chela/internal/channel"
	"chela/internal/channel/remote"
)

// file is a document, or one size of a photo.
type file struct {
	ID     string `json:"file_id"`
	Name   string `json:"file_name"`
	Type   string `json:"mime_type"`
	Width  int    `json:"width"`
	Height int    `json:"height"`
}

// media is what a message can carry besides text.
type media struct {
	Photo     []file    `json:"photo"`
	Animation *struct{} `json:"animation"`
	Video     *struct{} `json:"video"`
	VideoNote *struct{} `json:"video_note"`
	Voice     *file     `json:"voice"`
	Audio     *file     `json:"audio"`
	Story     *struct{} `json:"story"`
	PaidMedia *struct{} `json:"paid_media"`
	Contact   *struct{} `json:"contact"`
	Poll      *struct{} `json:"poll"`
	Checklist *struct{} `json:"checklist"`
	Dice      *struct{} `json:"dice"`
	Game      *struct{} `json:"game"`
	Invoice   *struct{} `json:"invoice"`
	Giveaway  *struct{} `json:"giveaway"`
	Document  *file     `json:"document"`
	Sticker   *struct {
		ID    string `json:"file_id"`
		Emoji string `json:"emoji"`
	} `json:"sticker"`
	Location *struct {
		Latitude  float64 `json:"latitude"`
		Longitude float64 `json:"longitude"`
	} `json:"location"`
}

// image returns the ID of the attached image, if there is one. Of a photo it takes the largest size.
func (m media) image() string {
	var best file
	for _, size := range m.Photo {
		if size.Width*size.Height >= best.Width*best.Height {
			best = size
		}
	}
	if d := m.Document; d != nil && m.Animation == nil && strings.HasPrefix(d.Type, "image/") && !strings.Contains(d.Type, "svg") {
		best = *d
	}
	return best.ID
}

// fetch returns a function that downloads a file. Telegram gives a bot none over 20 MB.
func (b *Bot) fetch(id string) func(context.Context) ([]byte, error) {
	return func(ctx context.Context) ([]byte, error) {
		var found struct {
			Path string `json:"file_path"`
		}
		if err := b.call(ctx, "getFile", 0, map[string]string{"file_id": id}, &found); err != nil {
			return nil, err
		}
		return b.api.Fetch("/file/bot" + b.token + "/" + found.Path)(ctx)
	}
}

// Upload implements channel.Uploader. A picture that is too large or too narrow for a photo goes as a document.
func (b *Bot) Upload(ctx context.Context, to channel.Address, f channel.File) error {
	send := func(method, field string) error {
		fields := map[string]string{"chat_id": to.Chat}
		if to.Thread != "" {
			fields["message_thread_id"] = to.Thread
		}
		return b.api.Post(ctx, "/bot"+b.token+"/"+method, remote.Form{Fields: fields, Field: field, File: f}, nil)
	}
	var err error
	switch {
	case f.Voice:
		err = send("sendVoice", "voice")
	case (f.Type == "image/png" || f.Type == "image/jpeg") && len(f.Data) <= 10e6:
		err = send("sendPhoto", "photo")
	default:
		return send("sendDocument", "document")
	}
	if channel.RefusalOf(err).Permanent {
		return send("sendDocument", "document")
	}
	return err
}

// attachment returns the file that is attached, if it is not an image.
func (m media) attachment() (f *file, voice bool) {
	switch {
	case m.Voice != nil:
		return &file{ID: m.Voice.ID, Name: "voice.ogg"}, true
	case m.Audio != nil:
		return &file{ID: m.Audio.ID, Name: cmp.Or(m.Audio.Name, "audio.mp3")}, false
	case m.Animation == nil: // which is also sent as a document
		return m.Document, false
	}
	return nil, false
}

// describe says in a few words what is attached, if anything.
func (m media) describe() string {
	switch {
	case m.Photo != nil:
		return "a photo"
	case m.Document != nil && m.Animation == nil: // an animation is also sent as a document
		return fmt.Sprintf("the file %q", m.Document.Name)
	case m.Sticker != nil:
		return channel.Join(" ", "a sticker", m.Sticker.Emoji)
	case m.Voice != nil, m.Audio != nil:
		return "a recording"
	case m.Location != nil:
		return fmt.Sprintf("a map of latitude %g, longitude %g", m.Location.Latitude, m.Location.Longitude)
	}
	for _, kind := range [...]struct {
		field *struct{}
		name  string
	}{
		{m.Animation, "an animation"}, {m.Video, "a video"}, {m.VideoNote, "a video message"},
		{m.Story, "a story"}, {m.PaidMedia, "paid media"}, {m.Contact, "a contact"}, {m.Poll, "a poll"},
		{m.Checklist, "a checklist"}, {m.Dice, "a roll of dice"}, {m.Game, "a game"}, {m.Invoice, "an invoice"}, {m.Giveaway, "a giveaway"},
	} {
		if kind.field != nil {
			return kind.name
		}
	}
	return ""
}
