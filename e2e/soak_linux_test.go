//go:build heavy

package e2e

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"chela/internal/conversation"
)

// TestSoak uses every door, five times a second, for the time in CHELA_TEST_SOAK. Idle conversations stay in memory
// for ten minutes, so the first two fifths are warm-up, and in a run of under 25 minutes memory may still be filling.
func TestSoak(t *testing.T) {
	span, err := time.ParseDuration(cmp.Or(os.Getenv("CHELA_TEST_SOAK"), "30m"))
	h := newHome(t, willing)
	h.must(err)
	h.needSandbox()
	bot := h.telegram(1)
	h.write("server.sh", shellMCP)
	h.add(fmt.Sprintf("[mcp.near]\ncommand = \"sh\"\nargs = [%q]\n[mcp.far]\nurl = %q\n", h.path("server.sh"), newRemoteMCP(t, nil, "look").URL))
	h.write(workspace+"note.txt", "tea")
	const pace = 200 * time.Millisecond
	settings, d := h.read("chela.toml"), h.serve()
	// send returns the event that ends the turn, or parks it.
	send := func(name, until string, message fields) conversation.Event {
		path := d.conversation(name)
		stored := decoded[struct{ Seq int64 }](d, d.call("POST", path+"/messages", strings.TrimPrefix(order("", message), "call ")))
		return d.follow(path, stored.Seq, until)
	}
	say := func(name, text, want string) { h.expect(send(name, "end", fields{"text": text}).End.Text, want) }
	job := h.addJob("--when", "in 300 days", "--ask", "hello")
	load := []func(n int){
		func(n int) { say(fmt.Sprint("new", n), `call read_file {"path":"note.txt"}`, "tea") },
		func(n int) { say(fmt.Sprint("old", n), writes(fmt.Sprint("file", n%9), fmt.Sprint(n))+then(shell("echo ran")), "ran") },
		func(n int) {
			if n%50 == 0 { // or its context would grow throughout
				bot.Write(1, "/new")
				reply(bot, 1, "afresh")
			}
			bot.Write(1, fmt.Sprint("hello ", n, "."))
			reply(bot, 1, fmt.Sprint(n, "."))
		},
		func(n int) { h.expect(h.run("ask", "-c", fmt.Sprint("cli", n/20), "hello"), "hello") },
		func(n int) { say(fmt.Sprint("crew", n), handOut(fields{"task": "look"}), "You said: look") },
		func(n int) { say(fmt.Sprint("near", n), "call near__env {}", "key=") },
		func(n int) { say(fmt.Sprint("far", n), "call far__look {}", "ran look") },
		func(n int) { h.expect(d.useTool(token, "agents_ask", `{"text":"hello"}`), "You said") },
		func(n int) {
			h.expect(d.rpc("/a2a", token, "SendMessage", a2aMessage(fmt.Sprint(n), "", "hello", false)), "HTTP 200")
		},
		func(int) { h.expect(d.call("POST", "/api/jobs/"+job+"/run", "{}"), "HTTP 20") },
		func(int) {
			h.expect(d.call("POST", "/v1/chat/completions", `{"model":"main","stream":true,"messages":[{"role":"user","content":"hello"}]}`), "[DONE]")
		},
		func(n int) {
			name := fmt.Sprint("asking", n)
			asked := send(name, "approval", fields{"text": shell("touch asked"), "mode": "ask", "attended": true})
			h.expect(d.call("POST", "/api/approvals/"+asked.Approval.Code, fmt.Sprintf(`{"allow":%t}`, n%2 == 0)), "HTTP 20")
			d.follow(d.conversation(name), asked.Seq, "end")
		},
		func(n int) {
			dir := h.path(fmt.Sprint("../project", n/10))
			h.must(os.MkdirAll(dir, 0o700))
			h.expect(send(fmt.Sprint("project", n), "end", fields{"text": shell("echo ran"), "dir": dir}).End.Text, "ran")
		},
		func(n int) {
			for _, path := range []string{d.conversation(fmt.Sprint("watched", n)) + "/stream", "/api/audit/export?follow=true"} {
				_, stream := d.open("GET", path, "")
				stream.Close()
			}
		},
		func(n int) {
			h.write("next.toml", settings+fmt.Sprintf("[agents.main]\nredact_terms = [\"term%d\"]\n", n))
			h.must(os.Rename(h.path("next.toml"), h.path("chela.toml")))
			h.expect(d.call("GET", "/api/turns", "")+d.call("POST", "/api/memory/search", `{"query":"hello"}`), "!HTTP 4", "!HTTP 5")
		},
	}
	// Each round wakes a stored conversation of the same length, so that the work is the same from first to last.
	for n := range int(span/pace)/len(load) + 1 {
		say(fmt.Sprint("old", n), "hello", "hello")
	}
	d.end(syscall.SIGTERM)
	d = h.serve()
	slack := map[string]float64{"process_resident_memory_bytes": 4 << 20, "go_memstats_heap_alloc_bytes": 2 << 20, "go_goroutines": 4, "process_open_fds": 4, "chela_child_processes": 1}
	samples, tick := map[string][]float64{}, time.Tick(pace)
	for round, end := 0, time.Now().Add(span); time.Now().Before(end); round++ {
		for _, step := range load {
			<-tick
			step(round)
		}
		metrics := d.call("GET", "/metrics", "")
		for name := range slack {
			value, err := strconv.ParseFloat(regexp.MustCompile(`(?m)^` + name + ` (.+)`).FindStringSubmatch(metrics)[1], 64)
			h.must(err)
			samples[name] = append(samples[name], value)
		}
	}
	// The floor of a span passes over garbage and work under way.
	for name, all := range samples {
		var floors []float64
		for tenth := range 10 {
			floors = append(floors, slices.Min(all[tenth*len(all)/10:(tenth+1)*len(all)/10]))
		}
		if t.Logf("%s, least in each tenth of %d rounds: %.0f", name, len(all), floors); slices.Min(floors[8:]) > slices.Min(floors[4:6])+slack[name] {
			t.Error(name, "grew after the warm-up")
		}
	}
	h.expect(d.log.String(), "!ERROR", "!panic")
}
