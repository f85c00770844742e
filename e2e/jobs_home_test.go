package e2e

import (
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/emersion/go-imap/v2"

	"chela/internal/channel/telegram/telegramtest"
	"chela/internal/llm"
	"chela/internal/llm/llmtest"
	"chela/internal/mailbox"
	"chela/internal/mailbox/mailtest"
	"chela/internal/store"
)

// These are five things that people keep an agent for, each done from a phone. The models decide from their requests alone.

// view is what a scripted model has before it.
type view struct {
	llmtest.Request
	// words is the last line that the user wrote, message all that came with it, and all the whole conversation.
	words, message, all string
	// results are those of the calls since.
	results []string
}

func viewing(script func(view) llmtest.Reply) func(llmtest.Request) llmtest.Reply {
	return func(r llmtest.Request) llmtest.Reply {
		v := view{Request: r}
		for _, m := range r.Messages {
			text := m.Text()
			if m.Role == llm.Tool {
				text = m.Blocks[0].Text
				v.results = append(v.results, text)
			} else if i := strings.LastIndex(text, "<meta time="); i >= 0 && m.Role == llm.User {
				v.words, v.message, v.results = firstOf(`\n(.*)`, text[i:]), text, nil
			}
			v.all += text + "\n"
		}
		return script(v)
	}
}

// firstOf returns the first group of a pattern's first match.
func firstOf(pattern, text string) string {
	return append(regexp.MustCompile(pattern).FindStringSubmatch(text), "", "")[1]
}

func (v view) says(part string) bool { return strings.Contains(strings.ToLower(v.words), part) }
func (v view) result() string        { return v.results[len(v.results)-1] }

func answering(format string, args ...any) llmtest.Reply {
	return llmtest.Reply{Text: fmt.Sprintf(format, args...)}
}

// calling takes arguments in pairs. It uses a listed tool only with arguments that its schema has, and any other through use_tool.
func (v view) calling(name string, pairs ...any) llmtest.Reply {
	args := map[string]any{}
	listed := slices.IndexFunc(v.Tools, func(t llm.ToolSpec) bool { return t.Name == name })
	for pair := range slices.Chunk(pairs, 2) {
		if args[pair[0].(string)] = pair[1]; listed >= 0 && !strings.Contains(string(v.Tools[listed].Schema), fmt.Sprintf("%q:", pair[0])) {
			return answering("I cannot: %s has no %s.", name, pair[0])
		}
	}
	data, _ := json.Marshal(args)
	if listed < 0 {
		data, _ = json.Marshal(map[string]string{"name": name, "arguments": string(data)})
		name = "use_tool"
	}
	return llmtest.Calling(name, string(data))
}

// phone is the owner's private chat.
type phone struct {
	*home
	bot *telegramtest.Server
}

func (p phone) next() string {
	text := p.bot.Next(1).Text
	p.Logf("Chela: %s", text)
	return text
}

func (p phone) send(text string) string { p.bot.Write(1, text); return p.next() }

func (p phone) approve(request string) string {
	p.expect(request, "Approval needed")
	for text := p.send(firstOf(`(/approve \S+)`, request)); ; text = p.next() {
		if !strings.HasPrefix(text, "Approved") {
			return text
		}
	}
}

// bringDue stands for the wait until the one job's next run, by moving that to a time. It returns when it would have been.
func (h *home) bringDue(to time.Time) (id string, was time.Time) {
	h.inStore(func(db *store.DB) {
		data, err := store.One(h.Context(), db, store.Value[string], `SELECT data FROM jobs`)
		h.must(err)
		var job struct {
			ID   string
			Next time.Time
		}
		h.must(json.Unmarshal([]byte(data), &job))
		id, was, data = job.ID, job.Next, strings.Replace(data, firstOf(`("next":".*?")`, data), fmt.Sprintf(`"next":%q`, to.Format(time.RFC3339Nano)), 1)
		_, err = db.Exec(`UPDATE jobs SET due = $1, data = $2`, to.UnixMilli(), data)
		h.must(err)
	})
	return id, was
}

// crash spares a delivery that is under way, which Telegram would show twice.
func (d *daemon) crash() {
	d.eventually("an empty outbox", func() bool { return strings.Contains(d.run("outbox", "--json"), "[]") })
	d.end(syscall.SIGKILL)
}

// skipAhead has the job's next run come now.
func (d *daemon) skipAhead() (was time.Time) {
	id, was := d.bringDue(time.Now())
	d.expect(d.call("POST", "/api/jobs/"+id+"/resume", ""), "HTTP 200") // which wakes the scheduler
	return was
}

func TestJobAWeekdayBriefSurvivesARebootAndCanBeAskedAbout(t *testing.T) {
	h := newHome(t, viewing(func(v view) llmtest.Reply {
		switch scheduled := strings.Contains(v.message, "scheduled job"); {
		case scheduled && len(v.results) == 0:
			return v.calling("web_fetch", "url", firstOf(`(http\S+)`, v.words))
		case scheduled:
			var brief string
			for i, item := range regexp.MustCompile(`\[(.+?)\]\((.+?)\)`).FindAllStringSubmatch(v.result(), -1) {
				brief += map[bool]string{true: fmt.Sprintf("%d. %s %s\n", i+1, item[1], item[2]), false: "- " + item[1] + "\n"}[strings.Contains(v.message, "Number any list")]
			}
			return answering("%s", brief)
		case len(v.results) > 0:
			return answering("%s", map[bool]string{true: "Will do.", false: v.result()}[v.says("weekday")])
		case v.says("weekday"):
			return v.calling("schedule", "when", firstOf(`(?i)(every weekday at \S+)`, v.words), "ask", "Brief me on "+firstOf(`(http\S+)`, v.words))
		}
		return v.calling("web_fetch", "url", firstOf(`(?m)^`+firstOf(`(\d)`, v.words)+`\. .*(http\S+)`, v.all))
	}))
	news := h.site(func(path string) string {
		return map[string]string{"/": `<html><body><ul><li><a href="/ferry">Ferry strike ends</a><li><a href="/rain">Rain at noon</a><li><a href="/bridge">Bridge closes</a></ul>`,
			"/bridge": "<html><body><p>It reopens in May.</p>"}[path]
	})
	p := phone{h, h.telegram(1)}
	h.run("grant", "add", "host:"+news.host)
	d := h.serve()
	h.expect(p.send("Every weekday at 7:30 brief me on "+news.URL+"/"), "weekdays at 07:30")

	d.crash() // a minute before, and the machine is back four minutes later
	h.bringDue(time.Now().Add(-3 * time.Minute))
	d = h.serve()
	h.expect(p.next(), "3. Bridge closes")
	d.crash()
	h.serve()
	h.expect(p.send("more on 3"), "It reopens in May")
	if _, next := h.bringDue(time.Now().Add(time.Hour)); !next.After(time.Now()) || next.Weekday()%6 == 0 || next.Format("15:04") != "07:30" {
		t.Fatal("the next brief is at ", next)
	}
}

func TestJobAVoiceNoteSetsAReminderThatNagsUntilDone(t *testing.T) {
	h := newHome(t, viewing(func(v view) llmtest.Reply {
		switch {
		case len(v.results) > 0:
			return answering("Fine.")
		case v.says("remind me"):
			return v.calling("schedule", "when", firstOf(`(every day at \S+)`, v.words), "say", firstOf(` to (.*?),`, v.words), "nag", firstOf(`nag me (.*) until`, v.words))
		case v.says("swallowed") && strings.Contains(v.all, "Say “done”"):
			return v.calling("schedule", "action", "done", "id", firstOf(`the job (\S+) sent`, v.all))
		}
		return answering("Take your time.")
	}))
	p, speech, note := phone{h, h.telegram(1)}, h.speechServer(), h.recording("note.ogg", "sine=d=1")
	h.useServer("hear", "openai", speech.URL, speechKey)
	h.add(alwaysAwake + "[voice]\nreplies = \"never\"\n")
	speak := func(words string) string { speech.words <- words; sayNote(p.bot, note); return p.next() }
	d := h.serve()
	hour := time.Now().Add(12 * time.Hour).Format("15:04")
	h.expect(speak("Remind me every day at "+hour+" to take my pills, and nag me every ten minutes until I have."), "every day at "+hour, "repeats every ten minutes until you say “done”")
	calls := len(h.model.Requests())
	nag := func(wait time.Duration) {
		t.Helper()
		if after := time.Until(d.skipAhead()); (after - wait).Abs() > 5*time.Minute {
			t.Fatalf("it was due in %v, and not in %v", after, wait)
		}
		h.expect(p.next(), "take my pills", "Say “done”")
	}
	nag(12 * time.Hour)
	nag(10 * time.Minute)
	d.crash()
	d = h.serve()
	nag(10 * time.Minute)
	if h.expect(speak("Okay, I did it."), "Done: “take my pills”", "It comes again"); len(h.model.Requests()) != calls {
		t.Fatal("nagging called the model")
	}

	nag(12 * time.Hour) // the next day
	h.expect(p.send("not done yet"), "Take your time")
	nag(10 * time.Minute)
	h.expect(p.send("swallowed them with lunch"), "Done: “take my pills”")
	h.expect(p.send("done"), "Take your time")
	nag(12 * time.Hour)
}

func TestJobMailIsTriagedAndThreeDraftsAreApprovedOrCorrected(t *testing.T) {
	servers := mailtest.Start(t, "127.0.0.1:1")
	h := newHome(t, viewing(func(v view) (reply llmtest.Reply) {
		mails := regexp.MustCompile(`(?m)^id (\S+) \| (.*?) \| from .*?(\w+@[\w.]+).* \| (.*)$`).FindAllStringSubmatch(v.all, -1)
		switch {
		case !strings.Contains(v.all, "send first shows the user"):
			return llmtest.Calling("use_tool", `{"name":"mail"}`)
		case len(mails) == 0:
			return v.calling("mail", "action", "search", "unread", true)
		case v.says("no,") && len(v.results) > 0 && strings.Contains(v.result(), "not approve"):
			return answering("Two were sent, and I left the last.")
		}
		for _, m := range slices.Backward(mails) {
			text := "Yes to: " + m[4]
			if v.says("no,") && strings.Contains(v.words, firstOf(`(\w+)@`, m[3])) {
				text = firstOf(`"(.*)"`, v.words)
			}
			switch bulk := strings.Contains(m[2], "bulk"); {
			case bulk && !strings.Contains(v.all, "moved to"):
				return v.calling("mail", "action", "move", "id", m[1], "folder", "Archive")
			case !bulk && !strings.Contains(v.all, "It was sent to "+m[3]):
				action := map[bool]string{true: "send", false: "draft"}[strings.Contains(v.all, "and was not sent")]
				subject := map[bool]string{true: "Re: " + firstOf(`\| ([^|]*) \| [^|]*$`, m[0])}[strings.Contains(v.all, "give the subject")]
				reply.Calls = append(reply.Calls, v.calling("mail", "action", action, "id", m[1], "to", []string{m[3]}, "subject", subject, "text", text).Calls...)
			}
		}
		return reply
	}))
	p, me := phone{h, h.telegram(1)}, servers.Account("me@example.org")
	h.more("[mail]\naddress = %q\npassword = %q\nimap = %q\nsmtp = %q\n", me.Address, me.Password, me.IMAP, me.SMTP)
	folder := func(address, name string, want int) (texts string) {
		s, err := servers.Account(address).Open(t.Context(), nil)
		h.must(err)
		h.eventually(fmt.Sprint(want, " in ", name, " of ", address), func() bool {
			f, err := s.Select(name, nil).Wait()
			return err == nil && int(f.NumMessages) == want
		})
		found, err := s.UIDSearch(&imap.SearchCriteria{}, nil).Wait()
		h.must(err)
		entries, err := s.Entries(found.AllUIDs()...)
		h.must(err)
		for _, e := range entries {
			raw, err := s.Raw(e)
			h.must(err)
			m := mailbox.Parse(raw)
			texts += fmt.Sprintln(m.Field("Subject"), m.Field("In-Reply-To"), strings.TrimSpace(m.Text), "answered:", e.Answered)
		}
		return texts
	}
	for i, m := range [][3]string{{"shop", "Buy now!", "List-Unsubscribe: <mailto:shop@example.org>\r\n"}, {"landlord", "Can the plumber come on Monday?"},
		{"dentist", "Does Tuesday suit you?"}, {"club", "Will you be our treasurer?"}} {
		h.must(servers.Deliver(me.Address, fmt.Sprintf("From: %s@example.org\r\nTo: %s\r\nSubject: From the %[1]s\r\nMessage-ID: <%[1]s@example.org>\r\n%[3]s\r\n%s\r\n", m[0], me.Address, m[2], m[1])))
		folder(me.Address, "INBOX", i+1) // or they may arrive in any order
	}
	h.run("grant", "add", "service:mail/draft")
	h.serve()
	landlord := p.approve(p.send("Go through my mail, archive the junk, and draft answers for me to approve"))
	h.expect(landlord, "landlord@example.org", "Re: From the landlord", "Yes to: Can the plumber", "say what to change")
	h.expect(p.approve(landlord), "dentist@example.org", "Yes to: Does Tuesday")
	corrected := p.send(`No, tell the dentist "Thursday is better."`)
	h.expect(corrected, "dentist@example.org", "Thursday is better.")
	h.expect(p.send(firstOf(`(/approve \S+)`, landlord)), "No such request")
	club := p.approve(corrected)
	h.expect(club, "club@example.org")
	p.bot.Write(1, firstOf(`(/deny [\w-]+)`, club))
	reply(p.bot, 1, "Two were sent")

	h.expect(folder("landlord@example.org", "INBOX", 1), "Re: From the landlord <landlord@example.org> Yes to")
	h.expect(folder("dentist@example.org", "INBOX", 1), "Thursday is better.", "!Tuesday")
	h.expect(folder(me.Address, "Drafts", 1)+folder(me.Address, "Archive", 1), "treasurer", "Buy now")
	h.expect(folder(me.Address, "Sent", 2), "!treasurer")
	h.expect(folder(me.Address, "INBOX", 3), "Monday? answered: true", "treasurer? answered: false")
}

func TestJobAPageIsWatchedForAWeekAtNoCostAndThenAlertsOnce(t *testing.T) {
	h := newHome(t, viewing(func(v view) llmtest.Reply {
		if len(v.results) > 0 {
			return answering("Watching.")
		}
		return v.calling("schedule", "when", firstOf(`(every \d+ hours)`, v.words), "watch", firstOf(`(http\S+)`, v.words), "say", "The tickets page changed")
	}))
	var looks, soldOut atomic.Int64
	soldOut.Store(1)
	shop := h.site(func(string) string {
		n := looks.Add(1)
		now := time.Now().Add(time.Duration(n) * 4 * time.Hour)
		return fmt.Sprintf(`<html><head><script>nonce=%d</script></head><body><div class="ad-banner">Offer %[1]d</div><h1>Concert, 3 May at 19:30</h1><p>%s</p>
			<p>%[1]d people are viewing this. Last review %[1]d hours ago. 已有%[1]d人在线</p><input type="hidden" value="%[1]d"><footer>Updated %[3]s. Generated in 0.%[1]d s</footer>`,
			n, []string{"On sale: 40 euros", "Sold out"}[soldOut.Load()], now.Format("Monday, 2 January 2006 3:04 PM"))
	})
	p := phone{h, h.telegram(1)}
	h.add(alwaysAwake)
	h.run("grant", "add", "host:"+shop.host)
	d := h.serve()
	h.expect(p.send("Look at "+shop.URL+"/tickets every 4 hours, and tell me when it changes"), "Watching.", "every 4 hours")
	calls, posts := len(h.model.Requests()), len(p.bot.Posts(1))
	look := func() {
		before := looks.Load()
		d.skipAhead()
		h.eventually("a look", func() bool { return looks.Load() > before })
	}
	for range 7 * 6 {
		look()
	}
	soldOut.Store(0)
	look()
	h.expect(p.next(), "The tickets page changed", "-Sold out", "+On sale: 40 euros", shop.URL+"/tickets")
	look()
	look()
	h.expect(p.send("/jobs"), "every 4 hours", "!failing")
	if len(h.model.Requests()) != calls || len(p.bot.Posts(1)) != posts+2 {
		t.Fatalf("%d more model calls, and these posts: %v", len(h.model.Requests())-calls, p.bot.Posts(1)[posts:])
	}
}

// keeper is a model that files what it is sent with as few words as it may, and later finds and forgets it.
func keeper(v view) llmtest.Reply {
	link, path := firstOf(`(http\S+)`, v.words), firstOf(`<attachment path="(.*?)"`, v.message)
	switch steps := len(v.results); {
	case len(v.Tools) == 0: // the wiki has it compile
		return answering("## Lease\n- %s", firstOf(`(The rent is [\d,]+ euros)`, v.all))
	case v.says("forget") && steps == 0:
		return v.calling("memory", "action", "forget", "text", firstOf(`(?i)forget (?:that|the)(.*)`, v.words))
	case v.says("forget") && steps == 1:
		return v.calling("memory", "action", "forget", "id", firstOf(`(?m)^\[(\S+)\] \S+ \S+ sent the`, v.result()), "text", "what you sent")
	case v.says("forget"):
		return answering("%s", v.result())
	case v.says("?") || v.says("？"):
		id := firstOf(`(?m)^\[(\S+)\] \S+ \S+ sent the`, v.message+"\n"+strings.Join(v.results, "\n"))
		file := firstOf(`The photo is at (\S+)`, strings.Join(v.results, "\n"))
		switch {
		case id == "" && steps == 0:
			return v.calling("memory", "action", "search", "text", v.words)
		case id == "" && steps == 1 && strings.Contains(v.result(), "the language that it was in") && v.says("guilin"):
			return v.calling("memory", "action", "search", "text", "桂林")
		case id == "":
			return answering("I have nothing on that.")
		case steps == 0 || !strings.Contains(v.result(), "confidence") && file == "":
			return v.calling("memory", "action", "get", "id", id)
		case file != "" && strings.Contains(v.result(), file) && v.Last().HasPicture():
			return v.calling("message", "files", []string{file})
		}
		return answering("Found: %s", strings.Join(v.results, "\n"))
	case link != "" && steps == 0:
		return v.calling("web_fetch", "url", link)
	case v.says("wiki") && steps == 0:
		return v.calling("wiki", "action", "ingest", "name", path)
	case v.Last().HasPicture() && strings.Contains(v.message, "what it shows"):
		return answering("A parking receipt for bay 47.")
	}
	return answering("Kept.")
}

func TestJobWhatWasSentIsFoundMonthsLaterUntilItIsForgotten(t *testing.T) {
	h := newHome(t, viewing(keeper))
	blog := h.site(func(string) string {
		return "<html><body><h1>红烧肉的做法</h1><p>五花肉加冰糖，小火炖九十分钟。</p></body></html>"
	})
	p := phone{h, h.telegram(1)}
	h.run("grant", "add", "host:"+blog.host)
	d := h.serve()
	sendFile := func(name, caption string) {
		file := p.bot.Upload("application/pdf", 0, []byte(h.read(h.sample(name))))
		file["file_name"] = name
		p.bot.Say(telegramtest.Message{From: 1, Text: caption, With: telegramtest.Fields{"document": file}})
		h.expect(p.next(), "Kept.")
	}
	h.expect(p.send(blog.URL+"/pork"), "Kept.")
	sendFile("lease.pdf", "For the wiki")
	sendFile("hours.pdf", "")
	p.bot.Say(telegramtest.Message{From: 1, With: telegramtest.Fields{"photo": []telegramtest.Fields{p.bot.Upload("image/png", 300, strip(300))}}})
	p.next()
	d.crash()
	h.run("memory", "upkeep")
	h.inStore(func(db *store.DB) {
		_, err := db.Exec(`UPDATE memories SET since = since - $1`, (200 * 24 * time.Hour).Microseconds())
		h.must(err)
	})
	d = h.serve()

	elsewhere := func(name, question string) string { return h.run("ask", "-c", name, question) }
	before := len(h.model.Requests())
	h.expect(elsewhere("a", "红烧肉炖几分钟？"), "九十分钟", blog.URL+"/pork")
	h.expect(string(h.model.Requests()[before].Raw), "sent the link", "!九十分钟", "!/pork") // a page's words come only when asked for
	h.expect(elsewhere("b", "What did I send about Guilin?"), "桂林山水", "hours.pdf")
	h.expect(elsewhere("c", "How many euros is the rent?"), "1,200", "lease.pdf")
	h.expect(h.read("agents/main/wiki/Lease.md"), "1,200")

	// In the chat that it was sent in, and with that still in view.
	h.expect(p.approve(p.send("Forget the lease with the rent")), "Forgotten")
	h.eventually("the forgetting", func() bool { return !strings.Contains(h.run("audit", "export"), "1,200") })
	h.expect(p.send("Hello"), "Kept.")
	h.expect(string(h.lastRequest().Raw), "!1,200", "!lease", "hours.pdf", "五花肉")
	d.crash()
	h.serve()
	h.expect(elsewhere("c", "How many euros is the rent?")+string(h.lastRequest().Raw)+h.run("memory", "export")+h.run("wiki", "list"), "!1,200", "!lease")
	left, _ := exec.Command("grep", "-rlE", "1,200|lease", h.path("agents")).Output()
	if copies, _ := filepath.Glob(h.path(workspace + "attachments/*/*.pdf")); len(copies) != 1 || len(left) > 0 {
		t.Fatalf("these are left: %q %s", copies, left)
	}

	p.send("/new")
	p.bot.Write(1, "Where is my parking receipt?")
	reply(p.bot, 1, "Found")
	p.bot.Await("the photo", func() bool { return len(p.bot.Calls("sendPhoto")) == 1 })
	file := p.bot.Upload("text/plain", 0, []byte("The safe opens with 72x91."))
	file["file_name"] = "diary.txt"
	p.bot.Say(telegramtest.Message{From: 1, With: telegramtest.Fields{"document": file}})
	reply(p.bot, 1, "Kept.")
	h.expect(p.approve(p.send("Oops, forget that")), "Forgotten")
	h.eventually("the forgetting", func() bool { return !strings.Contains(h.run("audit", "export")+h.run("memory", "export"), "72x91") })
	h.expect(h.run("audit", "verify"), "chains verify")
}
