package channeltest

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"
	"unicode"

	"chela/internal/agent"
	"chela/internal/channel"
	"chela/internal/client"
	"chela/internal/llm/llmtest"
	"chela/internal/people"
)

// Run holds an adapter to the contract. lacks gives, for a clause's name or for "bold" or "names", why the platform
// does not allow it; that is then skipped visibly.
func Run(t *testing.T, platform channel.Platform, start func(*Board) StandIn, lacks map[string]string) {
	if !testing.Verbose() {
		slog.SetDefault(slog.New(slog.DiscardHandler))
	}
	c := contract{lacks}
	clauses := map[string]func(*World){
		"private": c.private, "credentials": c.credentials, "pairing": c.pairing, "linking": c.linking, "groups": c.groups, "threads": c.threads,
		"redelivery": c.redelivery, "stored first": c.storedFirst, "away": c.away, "reconnecting": c.reconnecting,
		"formatting": c.formatting, "splitting": c.splitting, "retrying": c.retrying, "dead letters": c.deadLetters, "restart": c.restart,
		"typed approval": c.typedApproval, "buttons": c.buttons, "progress": c.progress, "stop": c.stop,
		"images in": c.imagesIn, "files in": c.filesIn, "voice in": c.voiceIn, "stickers in": c.stickersIn, "reactions in": c.reactionsIn,
		"images out": c.out("chart.png", "image", picture(40)), "files out": c.out("report 1.pdf", "file", []byte("%PDF-1.4 some bytes")), "voice out": c.out("answer.ogg", "voice", speech()),
		"stickers out": c.stickersOut, "reactions out": c.reactionsOut,
	}
	for name := range lacks {
		if clauses[name] == nil && name != "bold" && name != "names" {
			t.Errorf("there is no clause %q", name)
		}
	}
	for name, clause := range clauses {
		t.Run(name, func(t *testing.T) {
			if why, lacked := lacks[name]; lacked {
				t.Skip(why)
			}
			clause(New(t, platform, start))
		})
	}
}

type contract struct{ lacks map[string]string }

func (w *World) echo(text string) Post {
	w.Helper()
	return w.Ask(Said{Text: text}, text)
}

// heard counts the stored messages that hold a text.
func (w *World) heard(text string) int {
	return w.Count(`events WHERE kind = 'message' AND data LIKE '%` + text + `%'`)
}

func (w *World) lastRequest() string {
	requests := w.Model.Requests()
	return string(requests[len(requests)-1].Raw)
}

func (contract) private(w *World) {
	w.Start().Ask(Said{Text: "/help"}, "Start afresh")
	w.Ask(Said{Text: "!status"}, "stand-in")
	w.Equal("model calls for commands", len(w.Model.Requests()), 0)
	w.Ask(Said{Text: "1 < 2 & 桂林 🦀"}, "1 < 2 & 桂林 🦀")
	w.Equal("the owner's conversations", w.Count(`conversations WHERE owner = 'owner' AND name LIKE 'bot:%'`) > 0, true)
}

func (contract) credentials(w *World) {
	config, _, err := w.platform.Settle(w.StandIn.Config())
	w.Must(err)
	name, err := w.platform.New(config, channel.Notes{}).Identify(w.Context())
	w.Must(err)
	w.Equal("the bot has a name", name != "", true)
	for key, value := range config.Credentials() {
		if channel.IsSecret(key) && *value != "" {
			*value = (*value)[:len(*value)-5] + "WRONG"
		}
	}
	if _, err = w.platform.New(config, channel.Notes{}).Identify(w.Context()); err == nil || strings.Contains(err.Error(), "WRONG") {
		w.Fatalf("wrong credentials gave %v", err)
	}
}

func (contract) pairing(w *World) {
	offer := w.Start().Ask(Said{From: Stranger, Text: "let me in"}, "chela pair approve")
	w.Equal("stored from a stranger", w.heard("let me in"), 0)
	pairings, err := client.Do[[]channel.Pairing](w.Context(), w.API, http.MethodGet, "/api/pairings", nil)
	w.Must(err)
	w.Equal("the code is shown", strings.Contains(offer.Text, pairings[0].Code), true)
	_, err = client.Do[people.Person](w.Context(), w.API, http.MethodPost, "/api/pairings/"+pairings[0].Code, nil)
	w.Must(err)
	w.Find(0, "the welcome", func(p Post) bool { return p.At == offer.At && strings.Contains(p.Text, "You are in") })
	w.Ask(Said{From: Stranger, Text: "hello"}, "hello")
	w.Equal("the owner's conversations", w.Count(`conversations WHERE owner = 'owner' AND name LIKE 'bot:%'`), 0)
}

func (contract) linking(w *World) {
	code, err := client.Do[string](w.Context(), w.Start().API, http.MethodPost, "/api/people/owner/link", nil)
	w.Must(err)
	w.Ask(Said{From: Stranger, Text: "!link " + code}, "linked")
	w.Ask(Said{From: Stranger, Text: "hello"}, "hello")
	w.Equal("the owner's conversations", w.Count(`conversations WHERE owner = 'owner' AND name LIKE 'bot:%'`), 1)
}

func (c contract) groups(w *World) {
	w.Start().Say(Said{Group: true, Text: "unmeant"})
	w.Say(Said{Group: true, Mention: true, From: Stranger, Text: "unknown"})
	w.Ask(Said{Group: true, Mention: true, Text: "meant"}, "You said meant")
	w.Equal("the speaker is named", strings.Contains(w.lastRequest(), string(Owner)) || c.lacks["names"] != "", true)
	w.Ask(Said{Group: true, Mention: true, Text: "!help"}, "Start afresh")
	w.Equal("stored though not meant, or from a stranger", w.heard("unmeant")+w.heard("unknown"), 0)
	w.Equal("conversations that are not a room's", w.Count(`conversations WHERE owner NOT LIKE 'room:%' AND name LIKE 'bot:%'`), 0)
}

func (contract) threads(w *World) {
	outside := w.Start().Ask(Said{Group: true, Mention: true, Text: "outside"}, "outside")
	inside := w.Ask(Said{Group: true, Thread: true, Mention: true, Text: "inside"}, "inside")
	w.Equal("the thread has an address of its own", inside.At != outside.At, true)
	w.Equal("the thread sees the group", strings.Contains(w.lastRequest(), "You said outside"), false)
	w.Script("act", llmtest.Calling("act", "{}"))
	w.Ask(Said{Group: true, Thread: true, Mention: true, Text: "act"}, "Approval needed")
}

func (contract) redelivery(w *World) {
	first, _ := w.Start().Say(Said{Text: "once"})
	w.Find(0, "the answer", func(p Post) bool { return strings.Contains(p.Text, "once") })
	w.Say(first)
	w.echo("between")
	w.Settle()
	w.Stop()
	w.Start().Say(first)
	w.echo("after")
	w.Equal("times stored", w.heard("once"), 1)
}

func (contract) storedFirst(w *World) {
	w.Start().echo("before")
	w.Settle()
	w.full.Store(true)
	said, _ := w.Say(Said{Text: "precious"})
	w.Await("a second try to store it", func() bool { return w.refused.Load() >= 2 })
	w.Stop()
	w.Equal("acknowledged before it was stored", w.acknowledged(said.N), false)
	w.full.Store(false)
	w.Start().Find(0, "the answer", func(p Post) bool { return strings.Contains(p.Text, "precious") })
	w.Equal("times stored", w.heard("precious"), 1)
}

func (contract) away(w *World) {
	w.Start().echo("before")
	w.Stop()
	w.Say(Said{Text: "meanwhile"})
	w.Start().Find(0, "the answer", func(p Post) bool { return strings.Contains(p.Text, "meanwhile") })
}

func (contract) reconnecting(w *World) {
	w.Start()
	for i := range 3 {
		w.echo(fmt.Sprint("round ", i))
		w.Settle()
		w.StandIn.Cut()
	}
	w.echo("last")
	w.Await("health to return", func() bool { return w.State().Connected })
}

func (c contract) formatting(w *World) {
	plain := []string{"snake_case_name", "2 * 3 * 4", "<b>tag</b>", "a & b", "[x](y)", "@everyone", "<!channel>", "<@U1>", "@room", "<at id=all></at>", "if a<b && *p { x_y }", "https://example.org/a_b?c=1&d=2"}
	w.Script("show", llmtest.Reply{Text: "Some **strong** words, snake_case_name, 2 * 3 * 4, <b>tag</b>, a & b, \\[x\\](y), @everyone <!channel> <@U1> @room <at id=all></at>\n\n" +
		"```go\nif a<b && *p { x_y }\n```\n\nhttps://example.org/a_b?c=1&d=2\n\n" + strings.Repeat("| k | v |\n| - | - |\n| cell | 7 |\n\n", 7) + "The end."})
	w.Start().Ask(Said{Text: "show"}, "The end.")
	post := w.Posts()[0]
	seen := strings.Map(func(r rune) rune { // an invisible character may keep markup from working
		return map[bool]rune{true: -1, false: r}[unicode.Is(unicode.Cf, r)]
	}, w.allText())
	for _, text := range plain {
		if !strings.Contains(seen, text) {
			w.Errorf("people do not see %q in %q", text, seen)
		}
	}
	w.Equal("tables", strings.Count(seen, "cell"), 7)
	w.Equal("it is bold", slices.Contains(post.Bold, "strong") || c.lacks["bold"] != "", true)
}

func (w *World) allText() (text string) {
	for _, p := range w.Posts() {
		text += p.Text + "\n"
	}
	return text
}

// long scripts an answer of three messages or more, in which markup and wide characters take room. It returns how many numbered words that has.
func (w *World) long() (words int) {
	config, _, _ := w.platform.Settle(w.StandIn.Config())
	var text strings.Builder
	for ; text.Len() < 5*min(w.platform.New(config, channel.Notes{}).Limits(channel.Address{}).Length, 40_000); words += 4 {
		fmt.Fprintf(&text, "**w%dw** <&> 桂林🦀 a_b [w%dw](https://example.org/) `w%dw`\n\n```\nw%dw <&>\n```\n\n", words, words+1, words+2, words+3)
	}
	w.Script("long", llmtest.Reply{Text: text.String() + "The end."})
	return words
}

func (w *World) inOrderOnce(words int) {
	w.Helper()
	seen := strings.FieldsFunc(w.allText(), func(r rune) bool { return r != 'w' && !unicode.IsDigit(r) })
	seen = slices.DeleteFunc(seen, func(word string) bool { return len(word) < 3 || word[0] != 'w' })
	for i, word := range seen {
		w.Equal("the next word", word, fmt.Sprint("w", i, "w"))
	}
	w.Equal("words", len(seen), words)
}

func (contract) splitting(w *World) {
	words := w.long()
	w.Start().Ask(Said{Text: "long"}, "The end.")
	w.inOrderOnce(words)
}

func (contract) retrying(w *World) {
	var tries atomic.Int64
	w.Gate(func(context.Context, Post) Trouble { return map[int64]Trouble{1: Down, 2: Busy}[tries.Add(1)] })
	w.Start().echo("patience")
	w.Settle()
	w.Equal("posts", len(w.Posts()), 1)
	w.Equal("tries", tries.Load(), int64(3))
}

func (contract) deadLetters(w *World) {
	w.Gate(func(context.Context, Post) Trouble { return Gone })
	w.Start().Say(Said{Text: "blocked"})
	w.Await("a dead letter", func() bool { return w.State().GivenUp == 1 })
	w.Equal("it says why", w.State().Undelivered[0].Problem != "", true)
	w.Gate(nil)
	_, err := client.Do[[]channel.Letter](w.Context(), w.API, http.MethodPost, "/api/outbox/all/replay", nil)
	w.Must(err)
	w.Find(0, "the replay", func(p Post) bool { return strings.Contains(p.Text, "blocked") })
}

// restart ends the process while the platform holds an answer's last part.
func (contract) restart(w *World) {
	words, held, stopped := w.long(), make(chan struct{}, 1), make(chan struct{})
	w.Gate(func(_ context.Context, p Post) Trouble {
		if !strings.Contains(p.Text, "The end.") {
			return None
		}
		select {
		case held <- struct{}{}:
		default:
		}
		select {
		case <-stopped:
		case <-w.Context().Done():
		}
		return Down
	})
	w.Start().Say(Said{Text: "long"})
	w.Await("the last part", func() bool { return len(held) > 0 })
	w.Stop()
	w.Gate(nil)
	close(stopped)
	w.Start().Find(0, "the last part", func(p Post) bool { return strings.Contains(p.Text, "The end.") })
	w.inOrderOnce(words)
	asked := slices.DeleteFunc(slices.Clone(w.Model.Requests()), func(r llmtest.Request) bool { return !strings.HasSuffix(r.Last().Text(), "\nlong") }) // a long answer may be summarised
	w.Equal("model calls", len(asked), 1)
}

func (w *World) request() Post {
	w.Script("act", llmtest.Calling("act", "{}"))
	return w.Start().Ask(Said{Text: "act"}, "make things")
}

func (contract) typedApproval(w *World) {
	_, code, _ := strings.Cut(w.request().Text, "/approve ")
	w.Ask(Said{Text: "!approve " + strings.Trim(strings.Fields(code)[0], "`")}, "Result: acted")
}

func (contract) buttons(w *World) {
	w.request()
	request := w.Find(0, "buttons, on the request or after it", func(p Post) bool { return len(p.Buttons) >= 2 })
	w.Say(Said{From: Stranger, Press: request.Buttons[len(request.Buttons)-1].Command, On: request.ID})
	w.Find(0, "the stranger to be turned away", func(p Post) bool { return strings.Contains(p.Text, "chela pair approve") })
	w.Equal("the answer's place", w.Ask(Said{Press: request.Buttons[0].Command, On: request.ID}, "Result: acted").At, request.At)
}

func (contract) progress(w *World) {
	w.slow = time.Millisecond
	hold := make(chan struct{})
	w.Script("slow", llmtest.Reply{Calls: []llmtest.Call{{Name: "hang", Args: "{}"}}, Hold: hold})
	w.Start().Say(Said{Text: "slow"})
	shown := w.Find(0, "progress", func(p Post) bool { return strings.Contains(p.Text, "Working") })
	close(hold)
	w.Find(0, "an edit", func(p Post) bool { return p.ID == shown.ID && p.Edits > 0 && strings.Contains(p.Text, "hang") })
	close(w.release)
	w.Find(0, "its removal", func(p Post) bool { return p.ID == shown.ID && (p.Deleted || !strings.Contains(p.Text, "Working")) })
	w.Equal("posts", len(w.Posts()), 2)
}

func (contract) stop(w *World) {
	w.Script("slow", llmtest.Calling("hang", "{}"))
	w.Start().Say(Said{Text: "slow"})
	w.Await("the tool", func() bool { return w.Count(`events WHERE kind = 'call'`) == 1 })
	w.Ask(Said{Text: "/stop"}, "topped")
}

func picture(width int) []byte {
	var data bytes.Buffer
	_ = png.Encode(&data, image.NewGray(image.Rect(0, 0, width, 40))) // a buffer takes all
	return data.Bytes()
}

// speech starts as Opus in Ogg does.
func speech() []byte {
	return append([]byte("OggS\x00\x02"+strings.Repeat("\x00", 20)+"\x01\x13OpusHead\x01\x01\x38\x01\x80\xbb\x00\x00\x00\x00\x00"), make([]byte, 100)...)
}

func (contract) imagesIn(w *World) {
	w.Start().Ask(Said{Image: picture(3136)}, "You said")
	for _, block := range w.Model.Requests()[0].Last().Blocks {
		if block.Picture != nil {
			size, _, err := image.DecodeConfig(bytes.NewReader(block.Picture.Data))
			w.Must(err)
			w.Equal("the width", size.Width, 1568)
			return
		}
	}
	w.Fatal("the model got no image")
}

func (contract) filesIn(w *World) {
	w.Start().Ask(Said{File: []byte("The tide turns at noon.")}, "You said")
	w.Equal("the model reads it", strings.Contains(w.lastRequest(), "The tide turns at noon."), true)
}

func (w *World) workspace() string {
	return agent.Agents{Home: w.Home}.Workspace(agent.Default, people.OwnerID)
}

func (contract) voiceIn(w *World) {
	w.Start().Ask(Said{Voice: speech()}, "You said")
	saved, _ := filepath.Glob(filepath.Join(w.workspace(), "attachments", "*", "voice*"))
	w.Equal("recordings kept", len(saved), 1)
	data, err := os.ReadFile(saved[0])
	w.Must(err)
	w.Equal("it is whole", bytes.Equal(data, speech()), true)
}

func (contract) stickersIn(w *World) { w.Start().Ask(Said{Sticker: true}, "A sticker") }

func (contract) reactionsIn(w *World) {
	w.Say(Said{Reaction: "👍", On: w.Start().echo("first").ID})
	w.Await("the reaction", func() bool { return w.Count(`events WHERE data LIKE '%"reaction":"👍%'`) == 1 })
	w.Settle()
	w.Equal("model calls", len(w.Model.Requests()), 1)
}

// send has the model use the message tool, and returns the chat.
func (w *World) send(args map[string]any) channel.Address {
	data, _ := json.Marshal(args)
	w.Script("send", llmtest.Calling("message", string(data)))
	return w.Ask(Said{Text: "send"}, "on its way").At
}

func (contract) out(name, kind string, data []byte) func(*World) {
	return func(w *World) {
		w.Must(os.MkdirAll(w.workspace(), 0o700))
		w.Must(os.WriteFile(filepath.Join(w.workspace(), name), data, 0o600))
		at := w.Start().send(map[string]any{"files": []string{name}})
		post := w.Find(0, "the file", func(p Post) bool { return p.Data != nil })
		w.Equal("its place", post.At, at)
		w.Equal("its kind", post.Kind, kind)
		w.Equal("it is whole", bytes.Equal(post.Data, data), true)
		w.Equal("it has its name", post.Name == name || kind != "file", true)
	}
}

func (contract) stickersOut(w *World) {
	_, id, _ := strings.Cut(w.Start().Ask(Said{Sticker: true}, "(ID ").Text, "(ID ")
	id, _, _ = strings.Cut(id, ")")
	w.send(map[string]any{"sticker": id})
	w.Find(0, "the sticker", func(p Post) bool { return p.Sticker != "" })
}

func (contract) reactionsOut(w *World) {
	w.Start().send(map[string]any{"react": "👍"})
	w.Find(0, "the reaction", func(p Post) bool { return p.Reaction != "" })
}
