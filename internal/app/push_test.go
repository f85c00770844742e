package app

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ecdh"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"math/big"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"chela/internal/conversation"
	"chela/internal/journal"
	"chela/internal/people"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// pushService is a push service and the browser behind it: RFC 8030, 8291 and 8292.
type pushService struct {
	*httptest.Server
	browser      *ecdh.PrivateKey
	auth, sender []byte
	status       atomic.Int32 // of the next answer, if not 201
	shown        chan string
}

func (s *pushService) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	decode := func(text string) []byte { return must(base64.RawURLEncoding.DecodeString(text)) }
	token, key, _ := strings.Cut(strings.TrimPrefix(r.Header.Get("Authorization"), "vapid t="), ", k=")
	parts := strings.Split(token, ".")
	var claims struct {
		Aud, Sub string
		Exp      int64
	}
	_ = json.Unmarshal(decode(parts[1]), &claims)
	digest, signature, left := sha256.Sum256([]byte(parts[0]+"."+parts[1])), decode(parts[2]), time.Until(time.Unix(claims.Exp, 0))
	body := must(io.ReadAll(r.Body))
	switch status := s.status.Swap(0); {
	case !bytes.Equal(decode(key), s.sender) || claims.Aud != s.URL || claims.Sub != "https://chela.example" || left < 0 || left > 24*time.Hour ||
		!ecdsa.Verify(must(ecdsa.ParseUncompressedPublicKey(elliptic.P256(), s.sender)), digest[:], new(big.Int).SetBytes(signature[:32]), new(big.Int).SetBytes(signature[32:])):
		w.WriteHeader(http.StatusForbidden)
	case r.Header.Get("TTL") == "" || r.Header.Get("Content-Encoding") != "aes128gcm" || len(body) > 4096:
		w.WriteHeader(http.StatusBadRequest)
	case status != 0:
		w.WriteHeader(int(status))
	default:
		salt, theirs, sealed := body[:16], body[21:21+body[20]], body[21+body[20]:]
		shared := must(s.browser.ECDH(must(ecdh.P256().NewPublicKey(theirs))))
		secret := must(hkdf.Key(sha256.New, shared, s.auth, "WebPush: info\x00"+string(s.browser.PublicKey().Bytes())+string(theirs), 32))
		gcm := must(cipher.NewGCM(must(aes.NewCipher(must(hkdf.Key(sha256.New, secret, salt, "Content-Encoding: aes128gcm\x00", 16))))))
		plain := must(gcm.Open(nil, must(hkdf.Key(sha256.New, secret, salt, "Content-Encoding: nonce\x00", 12)), sealed, nil))
		s.shown <- string(bytes.TrimSuffix(bytes.TrimRight(plain, "\x00"), []byte{2}))
		w.WriteHeader(http.StatusCreated)
	}
}

func TestNotificationsReachTheDevicesThatAreNotLooking(t *testing.T) {
	service := &pushService{browser: must(ecdh.P256().GenerateKey(rand.Reader)), auth: []byte(rand.Text()[:16]), shown: make(chan string, 9)}
	service.Server = httptest.NewTLSServer(service)
	defer service.Close()
	model := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, `data: {"choices":[{"delta":{"content":"It is **done**."},"finish_reason":"stop"}]}`+"\n\ndata: [DONE]\n\n")
	}))
	defer model.Close()
	a := opened(t, "chela.toml", "[models.default]\nprovider = 'openai-compatible'\nmodel = 'm'\nbase_url = '"+model.URL+"'\n")
	a.push.TLS = service.Client().Transport.(*http.Transport).TLSClientConfig

	invitation, _ := people.Invite(a.db, people.OwnerID, people.Shortly, false)
	signedIn := a.call(http.MethodPost, "/api/sign-in", `{"code":"`+invitation.Code+`"}`)
	device := func(method, path, body string) string {
		t.Helper()
		r, answer := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
		r.Header.Set("Cookie", strings.Split(signedIn.Header().Get("Set-Cookie"), ";")[0])
		r.Header.Set("Chela-Key", strings.Split(signedIn.Body.String(), `"`)[3])
		if !a.devices.Admit(answer, r, a.Handler) || answer.Code != http.StatusOK {
			t.Fatal(path, answer.Body)
		}
		return strings.Trim(answer.Body.String(), "\"\n")
	}
	encode := base64.RawURLEncoding.EncodeToString
	service.sender = must(base64.RawURLEncoding.DecodeString(device(http.MethodPost, "/api/push/key", "")))
	subscribe := func() {
		device(http.MethodPut, "/api/push", fmt.Sprintf(`{"endpoint":"%s/1","p256dh":%q,"auth":%q,"language":"ja","origin":"https://chela.example"}`,
			service.URL, encode(service.browser.PublicKey().Bytes()), encode(service.auth)))
	}
	id := must(a.runner.Open(t.Context(), journal.Key{Agent: "main", Owner: people.OwnerID, Name: "one"}))
	// expect has an event happen as a reader sees it, and waits for all that it sends.
	expect := func(body conversation.Body, want string) {
		t.Helper()
		a.push.Observe(id, conversation.Event{Body: body})
		a.push.Wait()
		got := ""
		for len(service.shown) > 0 {
			got += <-service.shown
		}
		if (got == "") != (want == "") || !strings.Contains(got, want) || strings.Count(got, "title") > 1 {
			t.Fatalf("got %q, want %q", got, want)
		}
	}
	reminder := conversation.Body{Notice: &conversation.Notice{Text: "Stretch " + strings.Repeat("<", 9000), Job: "j"}}
	approval := conversation.Body{Approval: &conversation.Approval{Call: conversation.Call{Name: "shell"}}}
	subscribe()
	expect(reminder, "") // a private address needs a grant
	device(http.MethodPost, "/api/grants", `{"want":"`+service.Listener.Addr().String()+`"}`)
	expect(approval, "承認が必要です")
	device(http.MethodPatch, "/api/preferences", `{"language":"en"}`)

	device(http.MethodPost, "/api/conversations/"+id+"/messages", `{"text":"Do it","shows":true}`)
	if got := <-service.shown; !strings.Contains(got, `"body":"It is done.","conversation":"`+id) || !strings.Contains(got, "Chela has answered") {
		t.Fatal(got)
	}
	answer := func(seq int64) conversation.Body {
		return conversation.Body{End: &conversation.End{Text: "Again", Messages: []int64{seq}}}
	}
	expect(answer(1), "Again")
	device(http.MethodPut, "/api/push/pages/a?visible=true", "")
	expect(answer(1), "")
	expect(reminder, "Stretch")
	device(http.MethodPut, "/api/push/pages/a?visible=false", "")
	expect(conversation.Body{Notice: &conversation.Notice{Text: "To a chat", Job: "j", To: conversation.Address{Channel: "telegram"}}}, "")
	expect(conversation.Body{Notice: &conversation.Notice{Text: "A command's reply"}}, "")
	expect(answer(2), "") // no message from the web app

	service.status.Store(http.StatusServiceUnavailable)
	expect(approval, "Approval needed")
	service.status.Store(http.StatusGone)
	expect(reminder, "")
	expect(reminder, "")
	subscribe()
	expect(reminder, "Stretch")
	device(http.MethodDelete, "/api/devices/"+strings.Split(device(http.MethodGet, "/api/devices", ""), `"`)[3], "")
	expect(reminder, "")

	// The owner's grant of a private address is not a guest's.
	var guest struct{ ID, Code string }
	_ = json.Unmarshal(a.call(http.MethodPost, "/api/people", `{"name":"Guest","role":"guest"}`).Body.Bytes(), &guest)
	signedIn = a.call(http.MethodPost, "/api/sign-in", `{"code":"`+guest.Code+`"}`)
	id = must(a.runner.Open(t.Context(), journal.Key{Agent: "main", Owner: guest.ID, Name: "one"}))
	subscribe()
	expect(reminder, "")
	a.call(http.MethodPost, "/api/grants", `{"want":"`+service.Listener.Addr().String()+`","owner":"`+guest.ID+`"}`)
	expect(reminder, "Stretch")
}
