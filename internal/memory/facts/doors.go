package facts

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/markdown"
	"chela/internal/memory"
	"chela/internal/people"
	"chela/internal/server"
	"chela/internal/store"
	"chela/internal/textfile"
	"chela/internal/tool"
)

const toolName, storedMark = "memory", "Stored "

type args struct {
	Action string `json:"action" jsonschema:"add, replace, forget, pin, unpin, search, get, inspect"`
	Text   string `json:"text,omitempty" jsonschema:"one fact, or a query"`
	ID     string `json:"id,omitempty"`
	Bucket string `json:"bucket,omitempty" jsonschema:"identity, preferences, values, rules, projects, commitments, workflows, tool quirks, failure modes, note"`
	Due    string `json:"due,omitempty" jsonschema:"of a commitment"`
	Shared bool   `json:"shared,omitempty" jsonschema:"with all users"`
}

func (in args) effect() tool.Effect {
	action := strings.ToLower(in.Action)
	effect := tool.Effect{Kind: tool.Write, Summary: textfile.OneLine(action + " " + in.ID), Lasting: action == "forget" && in.ID != "" || in.Shared}
	if action == "search" || action == "get" || action == "inspect" {
		effect.Kind = tool.Read
	}
	if action != "forget" {
		effect.Summary = textfile.OneLine(fmt.Sprintf("%s %.200s", effect.Summary, in.Text))
	}
	return effect
}

// Tool gives an agent the memory of the conversation's audience.
func (k *Keeper) Tool() tool.Tool {
	return tool.New(toolName, "Long-term memory: facts, notes, past chats and files. Save what the user wants kept.", args.effect, k.use)
}

func (k *Keeper) use(ctx context.Context, env tool.Env, in args) (result tool.Result, err error) {
	by, err := k.Runner.Caller(ctx, env.Conversation)
	if err != nil {
		return result, err
	}
	var e memory.Entry
	switch action := strings.ToLower(in.Action); {
	case action == "search", in.ID == "" && (action == "forget" || action == "replace" && in.Text != ""):
		if action == "forget" && in.Text == "" { // "forget that"
			var latest []memory.Entry
			if err = k.Flush(ctx); err == nil {
				latest, err = k.Store.List(ctx, scopeOf(by), memory.Filter{Kinds: []memory.Kind{memory.Turn}, Thread: by.ID(), Newest: true, Limit: 200})
			}
			latest = slices.DeleteFunc(latest, func(e memory.Entry) bool { return strings.Contains(e.ID, ".") })
			result.Text, result.Untrusted = list(latest[:min(len(latest), 8)], "Nothing was found.")
		} else {
			result.Text, result.Untrusted, err = k.search(ctx, by, in.Text)
		}
		if result.Failed = action != "search"; result.Failed {
			result.Text = "Nothing changed yet. Call again with the id of the one that you mean" + map[bool]string{true: ", and a text that tells the user what it is"}[action == "forget"] + ":\n" + result.Text
		} else {
			result.Text += "\nIf it is not here, try other words, or the language that it was in."
		}
	case action == "get":
		if result.Text, result.Untrusted, err = k.Show(ctx, scopeOf(by), in.ID); err == nil {
			err = k.showPhoto(ctx, by, in.ID, &result)
		}
	case action == "inspect":
		result.Text, result.Untrusted, err = k.overview(ctx, by, in.Bucket)
	case action == "add" || action == "replace":
		d := Draft{Text: in.Text, Bucket: in.Bucket, Due: in.Due, Shared: in.Shared, Replaces: map[bool]string{true: in.ID}[action == "replace"], source: "conversation " + by.Name}
		// What is in the person's own words is theirs, whatever else the conversation has read.
		own := covered(in.Text, ownWords(by.Text))
		if bucket, _ := bucketOf(in.Bucket); own < 0.5 && slices.Index(buckets, bucket) >= slices.Index(buckets, "workflows") && bucket != "other" {
			d.lesson = true
		}
		if by.Exposed != "" && (own < 0.8 || by.Job != "" || len(by.Text) > maxFact) || !by.From.Role.AtLeast(people.Member) && people.IsRoom(by.Owner) {
			d.untrusted = cmp.Or(by.Exposed, "a guest's message")
		}
		if e, result.Confirm, err = k.Remember(ctx, by, d); e.Untrusted != "" {
			result.Confirm = fmt.Sprintf("%s I noted “%.200s” after reading untrusted content. To have me always keep it in mind, send /memory approve %s", result.Confirm, e.Text, e.ID)
		}
		result.Text, result.Confirm = storedMark+recalled(e), strings.TrimSpace(result.Confirm)
	case action == "forget":
		asking, failed := journal.Get(ctx, k.db, env.Conversation)
		if failed != nil {
			return result, failed
		}
		mark := goneMark(by, asking.ID, asking.Head)
		mark.ID, mark.Bucket = mark.ID+asked, asked
		n, failed := k.Forget(ctx, by, in.ID, mark)
		result.Text, err = fmt.Sprintf("Forgotten: %d entries. Do not repeat it.", n), failed
	case action == "pin" && by.Exposed != "":
		err = conversation.Refuse("after untrusted content, only the user can pin: they send /memory pin %s", in.ID)
	case action == "pin" || action == "unpin":
		e, err = k.Mark(ctx, by, action, in.ID)
		result.Text, result.Untrusted = "Done: "+recalled(e), e.Untrusted
	default:
		err = conversation.Refuse("the action must be add, replace, forget, pin, unpin, search, get or inspect")
	}
	return result, err
}

func list(entries []memory.Entry, none string) (text, untrusted string) {
	for _, e := range entries {
		untrusted = cmp.Or(untrusted, e.Untrusted)
	}
	return cmp.Or(render(entries), none), untrusted
}

func (k *Keeper) search(ctx context.Context, by conversation.Caller, query string) (text, untrusted string, err error) {
	if err := k.Sync(ctx, scopeOf(by)); err != nil {
		return "", "", err
	}
	q := memory.Query{Text: query, Limit: 10, Now: k.now()}
	hits, err := k.Store.Search(ctx, scopeOf(by), q)
	if q.Past = true; len(hits) == 0 && err == nil {
		hits, err = k.Store.Search(ctx, scopeOf(by), q)
	}
	var entries []memory.Entry
	for i, h := range hits {
		if h.Untrusted == "" || i < 3 || h.Relevance >= memory.Relevant { // a stray match is not worth an exposure
			entries = append(entries, h.Entry)
		}
	}
	text, untrusted = list(entries, "Nothing was found.")
	return text, untrusted, err
}

// Show returns an entry whole, with its standing and its history.
func (k *Keeper) Show(ctx context.Context, scope memory.Scope, id string) (text, untrusted string, err error) {
	found, err := k.Store.Get(ctx, scope, strings.Trim(id, "[] "))
	if err != nil || len(found) == 0 {
		return "", "", cmp.Or(err, conversation.Refuse("no memory has the ID %.40q", id))
	}
	e, x := found[0], extraOf(found[0])
	marks := []string{e.Bucket, fmt.Sprintf("confidence %.2f", cmp.Or(e.Confidence, 1))}
	for mark, holds := range map[string]bool{"pinned": e.Pinned, "archived": e.Archived, "shared": e.Owner == memory.Shared, "for all agents": e.Agent == "",
		fmt.Sprintf("a lesson with %d signals", len(x.Signals)): x.Lesson, "due " + x.Due.Local().Format("2006-01-02 15:04"): !x.Due.IsZero(),
		"until " + e.Until.Local().Format(time.DateOnly): !e.Until.IsZero(), "from " + e.Untrusted: e.Untrusted != ""} {
		if holds {
			marks = append(marks, mark)
		}
	}
	slices.Sort(marks[2:])
	versions, err := k.versions(ctx, scope, e)
	history, untrusted := list(versions, "")
	return strings.TrimSpace(fmt.Sprintf("[%s] %s; %s\n%s\n%s", e.ID, origin(e), strings.TrimPrefix(strings.Join(marks, ", "), ", "), e.Text, history)), cmp.Or(e.Untrusted, untrusted), err
}

func (k *Keeper) versions(ctx context.Context, scope memory.Scope, e memory.Entry) ([]memory.Entry, error) {
	versions, err := k.Store.List(ctx, scope, versionsOf(e))
	slices.SortFunc(versions, func(a, b memory.Entry) int { return b.Until.Compare(a.Until) })
	return versions, err
}

// overview lists one bucket's facts or, for none, counts them all and lists the latest.
func (k *Keeper) overview(ctx context.Context, by conversation.Caller, bucket string) (text, untrusted string, err error) {
	if bucket, err = bucketOf(bucket); err != nil {
		return "", "", err
	}
	if _, err := k.current(ctx, scopeOf(by)); err != nil {
		return "", "", err
	}
	all, err := k.Store.List(ctx, scopeOf(by), memory.Filter{Kinds: []memory.Kind{memory.Fact, memory.Note}, Limit: 5000})
	counts := map[string]int{}
	for _, e := range all {
		counts[cmp.Or(e.Bucket, "note")]++
	}
	var heads []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		heads = append(heads, fmt.Sprint(name, " ", counts[name]))
	}
	all = slices.DeleteFunc(all, func(e memory.Entry) bool { return bucket != "" && cmp.Or(e.Bucket, "note") != bucket })
	slices.SortStableFunc(all, func(a, b memory.Entry) int { return b.Time.Compare(a.Time) })
	text, untrusted = list(all[:min(len(all), 30)], "Nothing is remembered here yet.")
	return strings.TrimSpace(strings.Join(heads, ", ") + "\n" + text), untrusted, err
}

// command is /memory, which calls no model.
func (k *Keeper) command(ctx context.Context, by conversation.Caller, arg string) (text string, err error) {
	verb, rest, _ := strings.Cut(arg, " ")
	switch verb, rest = strings.ToLower(verb), strings.TrimSpace(rest); {
	case verb == "":
		text, _, err = k.overview(ctx, by, "")
		text += "\nSend /memory and words to search, or add TEXT, or show, forget, pin, approve or reject and an ID."
	case verb == "show" && rest != "":
		text, _, err = k.Show(ctx, scopeOf(by), rest)
	case verb == "add" && rest != "" && (by.From.Role.AtLeast(people.Member) || !people.IsRoom(by.Owner)):
		e, _, failed := k.Remember(ctx, by, Draft{Text: rest, source: "conversation " + by.Name})
		text, err = storedMark+recalled(e), failed
	case verb == "forget" && rest != "":
		n, failed := k.Forget(ctx, by, rest)
		text, err = Forgotten{n}.String(), failed
	case slices.Contains(Verbs, verb) && rest != "":
		if _, err = k.Mark(ctx, by, verb, rest); err == nil {
			text, _, err = k.Show(ctx, scopeOf(by), rest)
		}
	default:
		text, _, err = k.search(ctx, by, strings.TrimPrefix(arg, "search "))
	}
	return strings.ReplaceAll(markdown.Escape(text), "\n", "\n\n"), err
}

// Forgotten counts what forgetting erased.
type Forgotten struct {
	Entries int `json:"entries"`
}

func (f Forgotten) String() string {
	if f.Entries > 1 {
		return fmt.Sprintf("Forgotten, in all %d entries that held it.", f.Entries)
	}
	return "Forgotten."
}

// Shown is an entry, and that in words with its history.
type Shown struct {
	Entry memory.Entry `json:"entry"`
	Text  string       `json:"text"`

	Versions     []memory.Entry `json:"versions,omitempty" doc:"What it said before, the latest first"`
	Conversation string         `json:"conversation,omitempty" doc:"The ID of the conversation that it came from"`
}

// Holders are the agents, and the people and rooms, that can have memories.
type Holders struct {
	Agents []string       `json:"agents"`
	People []people.Entry `json:"people"`
	Rooms  []string       `json:"rooms"`
}

// Routes adds facts to the API. The owner acts on any audience's.
func (k *Keeper) Routes(api huma.API, scope func(context.Context, server.Holder) (memory.Scope, error)) {
	caller := func(ctx context.Context, h server.Holder) (by conversation.Caller, err error) {
		s, err := scope(ctx, h)
		by.Agent, by.Owner, by.From = s.Agent, s.Audience, server.By(ctx)
		return by, err
	}
	shown := func(ctx context.Context, by conversation.Caller, e memory.Entry, err error) (s Shown, _ error) {
		if s.Entry = e; err == nil {
			s.Text, _, err = k.Show(ctx, scopeOf(by), e.ID)
		}
		if name, said := strings.CutPrefix(e.Source, "conversation "); said && e.Kind == memory.Turn {
			s.Conversation = e.Thread
		} else if said { // a lesson that is open to all agents names its own as its author
			s.Conversation = journal.Key{Agent: cmp.Or(e.Agent, e.Author), Owner: e.Owner, Name: name}.ID()
		}
		if err == nil {
			s.Versions, err = k.versions(ctx, scopeOf(by), e)
		}
		return s, err
	}
	type one struct {
		server.Holder
		ID string `path:"id"`
	}
	server.Route(api, http.MethodGet, "/api/memory/holders", "list-holders", "List the agents, people and rooms that can have memories",
		func(ctx context.Context, _ *struct{}) (h Holders, _ error) {
			if !server.Owns(ctx) {
				agents, err := server.Agents(ctx)
				return Holders{agents, []people.Entry{{Person: server.By(ctx)}}, nil}, err
			}
			var errs [3]error
			h.Agents, errs[0] = k.Runner.Agents.List()
			h.People, errs[1] = people.List(ctx, k.db)
			h.Rooms, errs[2] = store.All(ctx, k.db, store.Value[string], `SELECT DISTINCT owner FROM conversations WHERE owner LIKE 'room:%' ORDER BY owner`)
			return h, cmp.Or(errs[:]...)
		})
	server.Route(api, http.MethodPost, "/api/facts", "add-fact", "Remember a fact or a note, or correct one",
		func(ctx context.Context, in *struct {
			server.Holder
			Body Draft
		}) (Shown, error) {
			by, err := caller(ctx, in.Holder)
			if err != nil {
				return Shown{}, err
			}
			e, confirmation, err := k.Remember(ctx, by, in.Body)
			s, err := shown(ctx, by, e, err)
			s.Text = strings.TrimSpace(s.Text + "\n" + confirmation)
			return s, err
		})
	server.Route(api, http.MethodGet, "/api/facts/{id}", "get-fact", "Get any entry, with its history",
		func(ctx context.Context, in *one) (Shown, error) {
			by, err := caller(ctx, in.Holder)
			if err != nil {
				return Shown{}, err
			}
			found, err := k.Store.Get(ctx, scopeOf(by), in.ID)
			return shown(ctx, by, append(found, memory.Entry{ID: in.ID})[0], err)
		})
	server.Route(api, http.MethodDelete, "/api/facts/{id}", "forget", "Erase an entry, its history and the turns that say the same",
		func(ctx context.Context, in *one) (f Forgotten, err error) {
			by, err := caller(ctx, in.Holder)
			if err == nil {
				f.Entries, err = k.Forget(ctx, by, in.ID)
			}
			if err != nil {
				return f, err
			}
			return f, k.Runner.Record(guard.Action{Kind: "memory", Agent: by.Agent, By: by.From.ID, Detail: "forgot " + in.ID + " of " + by.Owner})
		})
	server.Route(api, http.MethodPost, "/api/facts/{id}/{verb}", "mark-fact", "Pin, unpin, approve, reject or restore an entry",
		func(ctx context.Context, in *struct {
			server.Holder
			ID   string `path:"id"`
			Verb string `path:"verb" enum:"pin,unpin,approve,reject,restore"`
		}) (Shown, error) {
			by, err := caller(ctx, in.Holder)
			if err != nil {
				return Shown{}, err
			}
			e, err := k.Mark(ctx, by, in.Verb, in.ID)
			return shown(ctx, by, e, err)
		})
	server.Route(api, http.MethodPost, "/api/upkeep", "keep-memory", "Extract, tidy and consolidate now, or take back the last consolidation",
		func(ctx context.Context, in *struct {
			server.Holder
			Undo bool `query:"undo" doc:"Then merged counts the facts that came back"`
		}) (r Report, err error) {
			by, err := caller(ctx, in.Holder)
			if err != nil {
				return r, err
			} else if in.Undo {
				r.Merged, err = k.Unmerge(ctx, scopeOf(by))
				return r, err
			}
			extracted := 0
			err = cmp.Or(k.sweep(ctx), k.Flush(ctx))
			for more := true; more && err == nil; {
				var n int
				n, more, err = k.extract(ctx)
				extracted += n
			}
			r, failed := k.Upkeep(ctx, scopeOf(by), err == nil)
			r.Extracted = extracted
			return r, cmp.Or(err, failed)
		})
}
