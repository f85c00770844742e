package voice

import (
	"context"
	"errors"
	"net/http"
	"unicode/utf8"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/server"
)

// HearRequest is a recording.
type HearRequest struct {
	Audio []byte `json:"audio" doc:"Up to 10 minutes in any common format, in base64. 16-bit mono WAV at 16 kHz needs no ffmpeg"`
}

// Transcription is what was said in one.
type Transcription struct {
	Text string `json:"text" doc:"Empty if no one spoke"`
}

// SayRequest is Markdown to read aloud.
type SayRequest struct {
	Text    string `json:"text" maxLength:"200000" doc:"Markdown. Blocks of code, tables and addresses are left out"`
	Format  string `json:"format,omitempty" enum:"wav,opus" doc:"WAV unless this says Opus in Ogg"`
	From    int    `json:"from,omitempty" minimum:"0" doc:"The next of an earlier call with this text, or with its start"`
	One     bool   `json:"one,omitempty" doc:"Say one sentence, not 3,000 characters' worth"`
	Growing bool   `json:"growing,omitempty" doc:"More text will follow, so an unfinished sentence is left for later"`
}

// SaidAloud is speech.
type SaidAloud struct {
	Audio []byte `json:"audio,omitempty" doc:"In base64. Absent if there is nothing to say"`
	Next  int    `json:"next" doc:"Where to go on from"`
	More  bool   `json:"more,omitempty" doc:"The text has more to say"`
}

// Say reads aloud as much as is asked for.
func (v *Voice) Say(ctx context.Context, in SayRequest) (out SaidAloud, err error) {
	var texts []string
	out.Next = in.From
	length := 0
	for _, s := range sentences(in.Text, in.From, in.Growing) {
		if length += utf8.RuneCountInString(s.text); length > maxSaid || in.One && len(texts) > 0 {
			out.More = true
			break
		}
		texts, out.Next = append(texts, s.text), s.end
	}
	if len(texts) == 0 {
		return out, nil
	}
	s, err := v.say(ctx, texts)
	if err == nil && in.Format == "opus" {
		out.Audio, err = s.opus(ctx)
	} else if err == nil {
		out.Audio = s.wav()
	}
	return out, err
}

// prepare says what a spoken conversation would lack, and starts Piper while the person is still talking.
func (v *Voice) prepare(ctx context.Context) error {
	c := v.Settings().usual()
	_, _, deaf := v.ear(c)
	speak, _, mute := v.mouth(c)
	if deaf == nil && mute == nil && c.Speak.IsLocal() {
		_, mute = speak(ctx, "")
	}
	return errors.Join(deaf, mute)
}

func withStatus(err error) error {
	if errors.As(err, new(Absent)) {
		return huma.NewError(http.StatusNotImplemented, err.Error())
	}
	return err
}

// Routes adds both directions to the API.
func (v *Voice) Routes(api huma.API) {
	server.Route(api, http.MethodGet, "/api/voice", "get-voice", "Say what hears and speaks, or what is missing",
		func(context.Context, *struct{}) ([]Requirement, error) { return v.Needs(), nil })
	server.Route(api, http.MethodPost, "/api/voice/prepare", "prepare-voice", "Get ready for a spoken conversation; 501 says what is missing",
		func(ctx context.Context, _ *struct{}) (server.Done, error) {
			return server.Done{}, withStatus(v.prepare(ctx))
		})
	server.Route(api, http.MethodPost, "/api/voice/hear", "hear", "Turn speech into text",
		func(ctx context.Context, in *struct{ Body HearRequest }) (Transcription, error) {
			text, err := v.Hear(ctx, in.Body.Audio)
			return Transcription{text}, withStatus(err)
		})
	server.Route(api, http.MethodPost, "/api/voice/say", "say", "Turn text into speech",
		func(ctx context.Context, in *struct{ Body SayRequest }) (SaidAloud, error) {
			out, err := v.Say(ctx, in.Body)
			return out, withStatus(err)
		})
}
