package facts

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"chela/internal/journal"
	"chela/internal/llm"
	"chela/internal/memory"
	"chela/internal/people"
)

const (
	// coreTokens is for the facts that Chela puts in every prompt. What a person wrote or pinned is there besides.
	coreTokens = 1200
	// recallTokens and recallTime bound one turn's recall.
	recallTokens, hitTokens, maxHits = 350, 110, 5
	recallTime                       = 150 * time.Millisecond
	// freshTime is how long another process's change can go unseen, unless it shows in the files.
	freshTime = 10 * time.Second
)

// core picks an owner's facts for the standing prompt. Nothing unreviewed is among them, nor a lesson that has not proved itself.
func core(all []memory.Entry, owner string) (chosen []memory.Entry) {
	all = slices.Clone(all)
	slices.SortStableFunc(all, func(a, b memory.Entry) int {
		return cmp.Or(min(slices.Index(buckets, a.Bucket), 4)-min(slices.Index(buckets, b.Bucket), 4), cmp.Compare(b.Confidence, a.Confidence), b.Time.Compare(a.Time), strings.Compare(a.ID, b.ID))
	})
	room := coreTokens
	for _, e := range all {
		x := extraOf(e)
		if e.Owner != owner || e.Untrusted != "" {
			continue
		} else if !slices.Contains(buckets, e.Bucket) {
			e.Bucket = "other"
		}
		if size := llm.Tokens(e.Text) + 2; e.Pinned || x.Written {
			chosen = append(chosen, e)
		} else if size <= room && e.Bucket != "other" && stands(e) {
			chosen, room = append(chosen, e), room-size
		}
	}
	slices.SortStableFunc(chosen, func(a, b memory.Entry) int {
		return cmp.Or(slices.Index(buckets, a.Bucket)-slices.Index(buckets, b.Bucket), a.Time.Compare(b.Time), strings.Compare(a.ID, b.ID))
	})
	return chosen
}

// candidates returns every lesson, and as many of the facts that core ranks first as could fit.
func (k *Keeper) candidates(ctx context.Context, scope memory.Scope) ([]memory.Entry, error) {
	return k.Store.Leading(ctx, scope, `(CASE WHEN pinned OR data LIKE '%"written"%' OR data LIKE '%"lesson"%' THEN -1 WHEN untrusted <> '' OR bucket IN ('other', '') THEN 5
		WHEN bucket = 'identity' THEN 0 WHEN bucket = 'preferences' THEN 1 WHEN bucket = 'values' THEN 2 WHEN bucket = 'rules' THEN 3 ELSE 4 END)`, coreTokens/5)
}

// standing is a scope's part of the prompt, as of one sync.
type standing struct {
	at    time.Time
	stamp string
	lines []line
	pages string
	// added says when Chela put each line there. A person's own have no time.
	added   map[string]time.Time
	lessons []memory.Entry
}

func (k *Keeper) stamp(scope memory.Scope) (stamp string) {
	for _, name := range []string{userFile, memoryFile} {
		if scope.Audience != people.OwnerID {
			break
		} else if info, err := os.Stat(filepath.Join(k.Runner.Agents.Folder(scope.Agent), name)); err == nil {
			stamp += fmt.Sprint(name, info.Size(), " ", info.ModTime().UnixNano())
		}
	}
	return stamp
}

func (k *Keeper) cached(scope memory.Scope) *standing {
	if s, ok := k.standing.Load(scope); ok && time.Since(s.(*standing).at) < freshTime && s.(*standing).stamp == k.stamp(scope) {
		return s.(*standing)
	}
	return nil
}

// Sync takes in a person's edits to a scope's files, and what was just said, for whoever is about to read the store.
func (k *Keeper) Sync(ctx context.Context, scope memory.Scope) error {
	_, err := k.current(ctx, scope)
	return cmp.Or(err, k.Flush(ctx))
}

// Changed says that the store was changed by other means, such as an import or the wiki.
func (k *Keeper) Changed() { k.standing.Clear() }

func (k *Keeper) current(ctx context.Context, scope memory.Scope) (*standing, error) {
	if s := k.cached(scope); s != nil {
		return s, nil
	}
	k.changing.Lock()
	defer k.changing.Unlock()
	return k.sync(ctx, scope)
}

// sync needs k.changing. Only the owner has files; other audiences' facts are laid out in the same way from the store.
func (k *Keeper) sync(ctx context.Context, scope memory.Scope) (s *standing, err error) {
	if s := k.cached(scope); s != nil {
		return s, nil
	}
	s = &standing{at: time.Now(), stamp: k.stamp(scope), added: map[string]time.Time{}}
	var parts [3][]line
	var all []memory.Entry
	if scope.Audience == people.OwnerID {
		var files [2][]line
		files, all, err = k.syncFiles(ctx, scope)
		copy(parts[:], files[:])
	} else {
		all, err = k.candidates(ctx, scope)
		for _, e := range core(all, scope.Audience) {
			parts[1] = place(parts[1], e)
		}
	}
	for _, e := range core(all, memory.Shared) {
		parts[2] = append(parts[2], lineOf(e))
	}
	for i, title := range []string{"About the user", "What you remember", "Known to everyone"} {
		s.lines = slices.Concat(s.lines, []line{{plain: "\n# " + title}}, parts[i])
	}
	for _, e := range all {
		x := extraOf(e)
		if !x.Written && !e.Pinned {
			s.added[e.ID] = x.Added
		}
		if x.Lesson && e.Owner == scope.Audience {
			s.lessons = append(s.lessons, e)
		}
	}
	if err == nil && k.Pages != nil {
		s.pages, err = k.Pages(ctx, scope)
	}
	if err == nil {
		k.standing.Store(scope, s)
	}
	return s, err
}

// Standing implements conversation.Memory. Facts that Chela added after asOf wait for the next snapshot, and are
// recalled meanwhile, so that learning one does not cost the provider's cache. Any other change shows at once.
func (k *Keeper) Standing(ctx context.Context, key journal.Key, asOf time.Time) (string, error) {
	s, err := k.current(ctx, memory.Scope{Agent: key.Agent, Audience: key.Owner})
	if err != nil {
		return "", err
	}
	var text strings.Builder
	var section, heading string // these wait for a line that gives them a reason
	for _, l := range s.lines {
		switch raw := l.plain; {
		case strings.HasPrefix(raw, "\n# "):
			section, heading = "\n"+raw, ""
		case l.id == "" && (strings.HasPrefix(raw, "#") || strings.TrimSpace(raw) == ""):
			if strings.EqualFold(strings.Trim(raw, "# "), l.bucket) { // the bucket before has turned out empty
				heading = ""
			}
			heading += strings.TrimRight("\n"+raw, " \t\n")
		case !s.added[l.id].After(asOf):
			text.WriteString(section + heading + "\n" + raw)
			section, heading = "", ""
		}
	}
	return strings.TrimSpace(text.String() + "\n\n" + s.pages), nil
}
