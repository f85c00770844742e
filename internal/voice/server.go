package voice

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime/multipart"
	"net/http"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
)

// post calls a server, three times if its trouble may pass. read makes sense of a success.
func (s Service) post(ctx context.Context, path, kind string, body []byte, read func([]byte) error) error {
	base, err := s.server().URL()
	if err != nil {
		return err
	}
	// A redirect would carry the speech to a host that the owner did not name.
	client, key := &http.Client{Timeout: 3 * time.Minute, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}, s.server().Key()
	_, err = backoff.Retry(ctx, func() (none struct{}, _ error) {
		req, err := http.NewRequestWithContext(ctx, http.MethodPost, base.JoinPath(path).String(), bytes.NewReader(body))
		if err != nil {
			return none, err
		}
		if req.Header = (http.Header{"Content-Type": {kind}, "User-Agent": {"chela"}}); key != "" {
			req.Header.Set("Authorization", "Bearer "+key)
		}
		resp, err := client.Do(req)
		if err != nil {
			return none, errors.Unwrap(err) // without the address, which may hold a password
		}
		defer resp.Body.Close()
		answer, err := io.ReadAll(io.LimitReader(resp.Body, maxOutput))
		if err != nil {
			return none, err
		} else if resp.StatusCode/100 == 2 {
			return none, read(answer)
		}
		var refusal struct{ Error struct{ Message string } }
		_ = json.Unmarshal(answer, &refusal) // or else it is quoted
		why := cmp.Or(refusal.Error.Message, string(answer))
		if key != "" {
			why = strings.ReplaceAll(why, key, "…")
		}
		if err = fmt.Errorf("%s: %.300s", resp.Status, why); resp.StatusCode != http.StatusTooManyRequests && resp.StatusCode < 500 {
			err = backoff.Permanent(err)
		}
		return none, err
	}, backoff.WithMaxTries(3))
	if err != nil {
		return fmt.Errorf("%s: %w", base.Host, err)
	}
	return nil
}

var errNotTheAPI = errors.New("its answer is not that of a speech API; check base_url")

// askToHear uses OpenAI's /audio/transcriptions.
func (v *Voice) askToHear(ctx context.Context, c Config, s sound) (string, error) {
	var body bytes.Buffer // which takes every write
	form := multipart.NewWriter(&body)
	if _ = form.WriteField("model", c.Hear.Model); c.Language != "" {
		_ = form.WriteField("language", c.Language)
	}
	file, _ := form.CreateFormFile("file", "speech.wav")
	_, _ = file.Write(s.wav())
	_ = form.Close()
	var heard struct {
		Text  *string
		Usage struct {
			Tokens int `json:"total_tokens"`
		}
	}
	err := c.Hear.post(ctx, "audio/transcriptions", form.FormDataContentType(), body.Bytes(), func(answer []byte) error {
		if json.Unmarshal(answer, &heard) != nil || heard.Text == nil {
			return backoff.Permanent(errNotTheAPI)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	return *heard.Text, v.Spend(c.Hear.server().ID(), cmp.Or(heard.Usage.Tokens, len(*heard.Text)/4+1))
}

// askToSpeak uses OpenAI's /audio/speech, or MiniMax's /t2a_v2.
func (v *Voice) askToSpeak(ctx context.Context, s Speech, text string) (recording []byte, err error) {
	hidden, err := v.Hide([]string{text})
	if err != nil {
		return nil, err
	}
	type object = map[string]any
	path, request := "audio/speech", object{"model": s.Model, "input": hidden[0], "voice": s.Voice, "response_format": "wav"}
	read := func(answer []byte) error {
		if recording = answer; len(answer) == 0 || answer[0] == '{' || answer[0] == '<' {
			return backoff.Permanent(errNotTheAPI)
		}
		return nil
	}
	if s.is("minimax") {
		path, request = "t2a_v2", object{"model": s.Model, "text": hidden[0], "language_boost": "auto", "voice_setting": object{"voice_id": s.Voice},
			"audio_setting": object{"format": "wav", "sample_rate": 24000, "channel": 1}}
		read = func(answer []byte) (err error) {
			recording, err = readMiniMax(answer)
			return err
		}
	}
	body, _ := json.Marshal(request) // strings and numbers
	if err := s.post(ctx, path, "application/json", body, read); err != nil {
		return nil, err
	}
	return recording, v.Spend(s.server().ID(), len(text)/4+1)
}

// readMiniMax finds a refusal in the body, since the status is always 200.
func readMiniMax(answer []byte) ([]byte, error) {
	var said struct {
		Data struct{ Audio string }
		Base struct {
			Code    int    `json:"status_code"`
			Message string `json:"status_msg"`
		} `json:"base_resp"`
	}
	_ = json.Unmarshal(answer, &said) // or else there is no audio
	recording, err := hex.DecodeString(said.Data.Audio)
	switch refusal := fmt.Errorf("%.300s (%d)", said.Base.Message, said.Base.Code); {
	case said.Base.Code >= 1000 && said.Base.Code <= 1002: // an unknown fault, a time-out, too many requests
		return nil, refusal
	case said.Base.Code != 0:
		return nil, backoff.Permanent(refusal)
	case err != nil || len(recording) == 0:
		return nil, backoff.Permanent(errNotTheAPI)
	}
	return recording, nil
}
