package matrix

import (
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"chela/internal/channel"
	"chela/internal/channel/channeltest"
	"chela/internal/channel/markup"
	"chela/internal/channel/remote"
	"chela/internal/llm/llmtest"
)

const synapseConfig = `
server_name: test
report_stats: false
listeners: [{path: socket, type: http, resources: [{names: [client, media]}]}]
database: {name: sqlite3, args: {database: ":memory:"}}
signing_key: ed25519 a_test AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA
macaroon_secret_key: for tests
trusted_key_servers: []
enable_registration: true
enable_registration_without_verification: true
bcrypt_rounds: 4
rc_message: &free {per_second: 1000, burst_count: 1000}
rc_registration: *free
rc_room_creation: *free
rc_invites: {per_room: *free, per_user: *free, per_issuer: *free}
`

// synapse is a real homeserver with no network. People use it through its API.
type synapse struct {
	*httptest.Server
	channeltest.StandIn // of which only Config is called
	*channeltest.Board
	tokens map[string]string
}

func startSynapse(board *channeltest.Board) channeltest.StandIn {
	t, dir := board.T, board.T.TempDir()
	if _, err := exec.LookPath("synapse_homeserver"); err != nil || exec.Command("unshare", "-rn", "true").Run() != nil {
		if os.Getenv("CI") != "" {
			t.Fatal("CI needs synapse_homeserver, unshare and network namespaces")
		}
		t.Skip("this test needs synapse_homeserver, unshare and network namespaces")
	}
	var log bytes.Buffer
	cmd := exec.CommandContext(t.Context(), "unshare", "-rn", "synapse_homeserver", "-c", "config.yaml")
	cmd.Dir, cmd.Stderr = dir, &log
	if err := os.WriteFile(filepath.Join(dir, "config.yaml"), []byte(synapseConfig), 0o600); err != nil {
		t.Fatal(err)
	} else if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	s := &synapse{Board: board, tokens: map[string]string{}, Server: httptest.NewServer(&httputil.ReverseProxy{
		Rewrite: func(r *httputil.ProxyRequest) {
			r.SetXForwarded()
			r.Out.URL.Scheme, r.Out.URL.Host = "http", "test"
		},
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) },
		Transport: &http.Transport{DialContext: func(context.Context, string, string) (net.Conn, error) {
			return net.Dial("unix", filepath.Join(dir, "socket"))
		}}})}
	t.Cleanup(func() {
		s.Close()
		if _ = cmd.Wait(); t.Failed() {
			t.Logf("%s", log.Bytes()[max(0, log.Len()-2000):])
		}
	})
	board.Await("Synapse", func() bool { return s.as("").Open().Get(t.Context(), "/_matrix/client/versions", nil) == nil })
	for _, id := range []string{botID, owner, stranger} {
		var account struct {
			Token string `json:"access_token"`
		}
		s.must(s.as("").Open().Post(t.Context(), client+"/register", fields{"username": id[1:strings.Index(id, ":")], "password": rand.Text(), "auth": fields{"type": "m.login.dummy"}}, &account))
		s.tokens[id] = account.Token
	}
	s.must(s.as(botID).Call(t.Context(), http.MethodPut, client+"/profile/"+botID+"/displayname", fields{"displayname": "Chela"}, nil))
	return s
}

func (s *synapse) Config() channel.Config {
	return channel.Config{APIURL: s.URL, Token: s.tokens[botID], Allow: []string{owner}}
}

func (s *synapse) as(who string) remote.API {
	return remote.API{Title: "Synapse", Base: s.URL, Judge: judge, Authorize: remote.Bearer(s.tokens[who])}
}

func (s *synapse) must(err error) {
	if s.T.Helper(); err != nil {
		s.T.Fatal(err)
	}
}

func (s *synapse) create(who string, direct bool) string {
	var made struct {
		ID string `json:"room_id"`
	}
	s.must(s.as(who).Post(s.T.Context(), client+"/createRoom", fields{"preset": "private_chat", "is_direct": direct, "invite": []string{botID}}, &made))
	return made.ID
}

func (s *synapse) send(who, room, kind string, c fields) string {
	var sent event
	s.must(s.as(who).Call(s.T.Context(), http.MethodPut, inRoom(room, "send", kind, rand.Text()), c, &sent))
	return sent.ID
}

func (s *synapse) say(room, thread string, what said) string {
	kind, c := contentOf(what, thread, func(data []byte) string {
		var stored struct {
			URL string `json:"content_uri"`
		}
		s.must(s.as(owner).Post(s.T.Context(), "/_matrix/media/v3/upload", channel.File{Type: "text/plain", Data: data}, &stored))
		return stored.URL
	})
	return s.send(owner, room, kind, c)
}

// from returns the bot's events in a room that hold a text.
func (s *synapse) from(who, room, text string) []event {
	var page struct{ Chunk []event }
	s.must(s.as(who).Get(s.T.Context(), inRoom(room, "messages")+"?dir=b&limit=30", &page))
	return slices.DeleteFunc(page.Chunk, func(e event) bool {
		return e.Sender != botID || !strings.Contains(e.Type+e.Content.Body+e.Content.Relation.Key, text)
	})
}

func (s *synapse) await(who, room, text string) event {
	s.T.Helper()
	s.Await(text, func() bool { return len(s.from(who, room, text)) > 0 })
	return s.from(who, room, text)[0]
}

func TestSynapse(t *testing.T) {
	w := channeltest.New(t, Platform(), startSynapse)
	s, ctx := w.StandIn.(*synapse), t.Context()
	stored := func(text string) int { return w.Count(`events WHERE kind = 'message' AND data LIKE '%` + text + `%'`) }

	old := s.create(owner, true)
	s.say(old, "", said{Text: "unheard, as it is history"})
	w.Start()
	unwanted, room := s.create(stranger, false), s.create(owner, true)
	s.say(room, "", said{Text: "right after **inviting**"})
	w.Equal("the markup", s.await(owner, room, "right after").Content.HTML, "You said right after <b>inviting</b>")
	s.await(owner, old, "m.room.member")

	asking := s.create(stranger, true)
	s.send(stranger, asking, "m.room.message", fields{"msgtype": "m.text", "body": "let me in"})
	s.await(stranger, asking, "chela pair approve")
	w.Equal("events in a stranger's group", len(s.from(stranger, unwanted, "")), 0)

	s.say(room, "", said{File: []byte("The tide turns at noon.")})
	s.await(owner, room, "The tide turns at noon.")

	w.Script("act", llmtest.Calling("act", "{}"))
	thread := s.say(room, "", said{Text: "a topic"})
	s.say(room, thread, said{Text: "act"})
	s.say(room, "", said{On: s.await(owner, room, "m.reactionAllow").Content.Relation.Event, Reaction: "Allow"})
	w.Equal("the thread", s.await(owner, room, "Result: acted").Content.thread(), thread)

	b, at := newBot(s.Config(), channel.Notes{}).(*bot), channel.Address{Chat: private + room}
	once := channel.Outgoing{Key: "same", Text: markup.Split(markup.Parse(strings.Repeat("**桂** <&> ", 9000)), b.Limits(at).Limits)[0]}
	id, err := b.Send(ctx, at, once)
	w.Must(err)
	again, err := b.Send(ctx, at, once)
	w.Must(err)
	w.Equal("a repeat", again, id)
	for _, err := range []error{b.Typing(ctx, at), b.Edit(ctx, at, id, once.Text), b.React(ctx, at, id, "👍"), b.Delete(ctx, at, id), b.SendSticker(ctx, at, "mxc://test/crab"),
		b.Upload(ctx, at, channel.File{Name: "report 1.pdf", Type: "application/pdf", Data: []byte("%PDF")})} {
		w.Must(err)
	}
	data, err := s.as(owner).Fetch(download(s.await(owner, room, "report 1.pdf").Content.URL))(ctx)
	w.Must(err)
	w.Equal("the file", string(data), "%PDF")

	for spoiled, text := range map[string]string{`"since":"`: "in the gap", `"since":"unknown`: "with no token"} {
		notes := w.Notes()
		w.Settle()
		w.Stop()
		place, err := notes.Get(ctx, botID)
		w.Must(err)
		w.Must(notes.Set(botID, strings.Replace(place, `"since":"`, spoiled, 1)))
		s.say(room, "", said{Text: text})
		for range 55 {
			s.send(owner, room, "m.room.message", fields{"msgtype": "m.notice", "body": "unheard"})
		}
		w.Start()
		s.await(owner, room, text)
	}

	w.Must(s.as(owner).Post(ctx, inRoom(room, "invite"), fields{"user_id": stranger}, nil))
	_, err = b.Send(ctx, at, channel.Outgoing{Text: markup.Literal("a private matter")})
	w.Equal("what was private is refused", channel.RefusalOf(err).Permanent, true)
	w.Must(s.as(owner).Post(ctx, inRoom(room, "kick"), fields{"user_id": stranger}, nil))
	s.say(room, "", said{Text: "unheard in a group"})
	s.say(room, "", said{Text: "as a group", Mention: true})
	s.await(owner, room, "You said as a group")
	w.Equal("rooms' conversations", w.Count(`conversations WHERE owner LIKE 'room:%'`), 1)

	for range 2 {
		s.send(owner, old, "m.room.encrypted", fields{"algorithm": "m.megolm.v1.aes-sha2", "ciphertext": "AAAA"})
		s.await(owner, old, "cannot read encrypted")
	}
	s.say(old, "", said{Text: "the last"})
	s.await(owner, old, "the last")
	w.Equal("excuses", len(s.from(owner, old, "cannot read encrypted")), 1)
	w.Equal("times stored", fmt.Sprint(stored("unheard"), stored("right after"), stored("in the gap")), "0 1 1")
}
