package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"chela/internal/channel/telegram/telegramtest"
	"chela/internal/conversation"
	"chela/internal/llm"
	"chela/internal/llm/llmtest"
)

// crowd is people who keep writing, to any node and through a bot, and who do not wait for answers.
// Each message is a mark, and the model answers with the marks that it has been given since it last answered.
type crowd struct {
	*home
	bot   *telegramtest.Server
	nodes []*daemon

	paths   []string // of the conversations over the API
	sent    [2 * crowdSize]atomic.Int64
	stop    chan struct{}
	writing sync.WaitGroup
	// The first request for a mark that starts with "slow" waits for thaw. asked counts those requests.
	thaw  chan struct{}
	asked sync.Map
}

const crowdSize = 6 // over the API, and as many in chats

var marks = regexp.MustCompile(`(act|say|slow)-\d+-\d+`)

var recalled = regexp.MustCompile(`(?s)<recalled.*?</recalled>`)

func newCrowd(t *testing.T, url func(*home) string, names ...string) *crowd {
	c := &crowd{stop: make(chan struct{}), thaw: make(chan struct{})}
	c.home = newHome(t, c.script)
	c.store.URL = url(c.home)
	c.bot = c.telegram(1, 2, 3, 4, 5, 6)
	c.write("chela.toml", strings.Replace(c.read("chela.toml"), "[models.default]\n", "[models.default]\ncontext = 1000000\n", 1))
	c.needSandbox()
	for _, name := range names {
		c.nodes = append(c.nodes, c.serveAs(name))
	}
	c.bot.Write(1, "say-99-0")
	reply(c.bot, 1, "say-99-0")
	for i := range crowdSize {
		c.paths = append(c.paths, c.nodes[0].conversation(fmt.Sprint(i)))
		c.write(c.effects(i), "")
	}
	return c
}

func (c *crowd) effects(i int) string { return filepath.Join(c.user, fmt.Sprint("work", i), "effects") }

func (c *crowd) timesAsked(mark string) *atomic.Int64 {
	n, _ := c.asked.LoadOrStore(mark, new(atomic.Int64))
	return n.(*atomic.Int64)
}

// script has each mark but "say" written to a file, once.
func (c *crowd) script(r llmtest.Request) llmtest.Reply {
	if len(r.Tools) == 0 { // it is no turn
		return llmtest.Reply{Text: "[]"}
	}
	var open, called []string
	for _, m := range r.Messages {
		switch {
		case m.Role == llm.User:
			open = append(open, marks.FindAllString(recalled.ReplaceAllString(m.Text(), ""), -1)...)
		case m.Role == llm.Tool && strings.Contains(m.Blocks[0].Text, "Skipped"):
			called = called[:len(called)-1]
		case m.Role == llm.Assistant && len(m.Calls()) > 0:
			called = append(called, marks.FindString(m.Calls()[0].Args))
		case m.Role == llm.Assistant:
			open, called = nil, nil
		}
	}
	for _, mark := range open {
		if strings.HasPrefix(mark, "slow") && c.timesAsked(mark).Add(1) == 1 {
			select {
			case <-c.thaw:
			case <-r.Ctx.Done():
			}
		}
		if !strings.HasPrefix(mark, "say") && !slices.Contains(called, mark) {
			return llmtest.Calling("shell", fmt.Sprintf(`{"command":"echo %s >> effects"}`, mark))
		}
	}
	return llmtest.Reply{Text: "done " + strings.Join(open, " ")}
}

// status is 0 if the node is gone, or silent for a second.
func (d *daemon) status(method, path, body string) int {
	req, _ := http.NewRequestWithContext(d.Context(), method, d.URL+path, strings.NewReader(body))
	req.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/json"}}
	resp, err := (&http.Client{Timeout: time.Second}).Do(req)
	if err != nil {
		return 0
	}
	resp.Body.Close()
	return resp.StatusCode
}

// post reports whether a node is known to have the message. Its key makes it safe to try another.
func (c *crowd) post(d *daemon, path, mark, dir string) bool {
	status := d.status("POST", path+"/messages", fmt.Sprintf(`{"text":%q,"key":%[1]q,"dir":%q}`, mark, dir))
	return status == http.StatusOK || status == http.StatusConflict
}

func kindOf(who, n int) string {
	return map[bool]string{true: "act", false: "say"}[who < crowdSize && n%3 == 0]
}

func (c *crowd) begin() {
	c.Cleanup(c.writing.Wait)
	for who := range c.sent {
		c.writing.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(who)))
			for n := 0; ; n++ {
				select {
				case <-c.stop:
					return
				case <-c.Context().Done():
					return
				case <-time.After(time.Duration(random.IntN(100+10*n)) * time.Millisecond): // ever slower, so that a slow machine gets through
				}
				mark := fmt.Sprintf("%s-%d-%d", kindOf(who, n), who, n)
				if who >= crowdSize {
					c.bot.Write(int64(who-crowdSize+1), mark)
				}
				for who < crowdSize && !c.post(c.nodes[random.IntN(len(c.nodes))], c.paths[who], mark, filepath.Dir(c.effects(who))) && c.Context().Err() == nil {
					time.Sleep(time.Millisecond)
				}
				c.sent[who].Add(1)
			}
		})
	}
}

// goOn waits until everyone has written some more.
func (c *crowd) goOn(more int64) {
	var goals []int64
	for who := range c.sent {
		goals = append(goals, c.sent[who].Load()+more)
	}
	for who, goal := range goals {
		c.eventually("more messages", func() bool { return c.sent[who].Load() >= goal })
	}
}

func (d *daemon) get(path string, into any) {
	d.Helper()
	text, ok := strings.CutPrefix(d.call("GET", path, ""), "HTTP 200")
	if !ok {
		d.Fatal(text)
	}
	d.must(json.Unmarshal([]byte(text), into))
}

func (d *daemon) events(path string) (all []conversation.Event) {
	for {
		var page []conversation.Event
		if d.get(fmt.Sprintf("%s/events?after=%d", path, len(all)), &page); len(page) == 0 {
			return all
		}
		all = append(all, page...)
	}
}

// check ends the writing, and sees that every message was answered once and in order, and had its effect once.
// A chat may be sent an answer again, once: Telegram has no key by which to drop a repeat of one that was in flight.
func (c *crowd) check(d *daemon) {
	close(c.stop)
	c.writing.Wait()
	total, repeats := 0, 0
	for who := range c.sent {
		var want, got, acts []string
		for n := range int(c.sent[who].Load()) {
			want = append(want, fmt.Sprintf("%s-%d-%d", kindOf(who, n), who, n))
		}
		last, unknown, again := want[len(want)-1], 0, 0
		c.eventually("the answer to "+last, func() bool {
			var answers []string
			if who >= crowdSize {
				for _, post := range c.bot.Posts(int64(who - crowdSize + 1)) {
					if !post.Quiet && !strings.Contains(post.Text, "say-99-0") {
						answers = append(answers, post.Text)
					}
				}
				again = len(answers)
				answers = slices.Compact(answers)
				again -= len(answers)
			} else {
				unknown = 0
				for _, e := range d.events(c.paths[who]) {
					if e.End != nil {
						answers = append(answers, e.End.Text)
					} else if e.Result != nil && (strings.Contains(e.Result.Text, "Outcome unknown") || strings.Contains(e.Result.Text, "workspace locked")) {
						unknown++
					}
				}
			}
			got = slices.DeleteFunc(strings.Fields(strings.Join(answers, " ")), func(word string) bool { return word == "done" })
			time.Sleep(50 * time.Millisecond)
			return slices.Contains(got, last)
		})
		if total, repeats = total+len(want), repeats+again; !slices.Equal(got, want) || again > 1 {
			c.Fatalf("answered, with %d repeats: %v\nwritten: %v", again, got, want)
		}
		done, undisturbed := strings.Fields(c.read(c.effects(who))), unknown == 0
		for _, mark := range want {
			if slices.Contains(done, mark) {
				acts = append(acts, mark)
			} else if strings.HasPrefix(mark, "act") {
				unknown--
			}
		}
		if len(acts) != len(done) || unknown < 0 || undisturbed && !slices.Equal(acts, done) {
			c.Fatalf("effects: %v\nwritten: %v", done, want)
		}
	}
	c.expect(d.call("GET", "/api/audit/verify", ""), "HTTP 200")
	c.Logf("%d messages were each answered once and in order; %d answers reached a chat twice", total, repeats)
}
