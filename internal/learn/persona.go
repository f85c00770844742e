package learn

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/aymanbagabas/go-udiff"

	"chela/internal/agent"
	"chela/internal/conversation"
	"chela/internal/memory"
)

func (l *Learner) soul(name string) (string, error) {
	return agent.Place{Folder: l.Runner.Agents.Folder(name)}.Soul()
}

// Personality places a persona on four axes from 0 to 100, by its words. At 50 it says nothing either way.
type Personality struct {
	Warmth      int `json:"warmth" doc:"Reserved to warm"`
	Brevity     int `json:"brevity" doc:"Thorough to brief"`
	Boldness    int `json:"boldness" doc:"Cautious to bold"`
	Playfulness int `json:"playfulness" doc:"Serious to playful"`
}

func profile(persona string) Personality {
	clauses := strings.FieldsFunc(strings.ToLower(persona), func(r rune) bool { return strings.ContainsRune(",.;!\n，。；！", r) })
	axis := func(high, low string) int {
		lean := 0.0
		for _, clause := range clauses {
			clause = " " + clause
			for sign, words := range map[float64]string{1: high, -1: low} {
				for word := range strings.FieldsSeq(words) {
					if word[0] < 0x80 {
						word = " " + word
					}
					if before, _, found := strings.Cut(clause, word); found && holdsAny(before+" ", " not ", " never ", "n't ", " no ", " avoid ", " less ", "不", "别", "別", "避免") {
						lean -= sign
					} else if found {
						lean += sign
					}
				}
			}
		}
		return 50 + int(50*lean/(2+max(lean, -lean)))
	}
	return Personality{
		axis("warm kind friendly caring gentle empath support patient encourag 温暖 溫暖 友好 友善 亲切 親切 耐心 体贴", "cold formal reserved neutral detached blunt impersonal 冷静 冷靜 正式 客观 客觀"),
		axis("brief concise short terse succinct 简洁 簡潔 简短 簡短 精炼", "thorough detail elaborate comprehensive verbose exhaustive 详细 詳細 全面 详尽"),
		axis("bold direct decisive proactive confident opinionated daring 大胆 大膽 直接 果断 果斷 主动 主動", "cautious careful conservative prudent hesita confirm 谨慎 謹慎 小心 保守"),
		axis("playful funny humo witty joke whims cheerful emoji 幽默 风趣 風趣 活泼 活潑 俏皮", "serious sober professional solemn strict 严肃 嚴肅 专业 專業 严谨"),
	}
}

// PersonaChange is a person's edit of SOUL.md, or an amendment that was put in force.
type PersonaChange struct {
	At     time.Time `json:"at"`
	Before string    `json:"before"`
	After  string    `json:"after"`
	Diff   string    `json:"diff"`
	// These are an amendment's.
	Proposal string `json:"proposal,omitempty"`
	State    string `json:"state,omitempty"`
}

// personaHistory lists the changes, the latest first.
func (l *Learner) personaHistory(ctx context.Context, scope memory.Scope) ([]PersonaChange, error) {
	events, err := l.Runner.Events(ctx, conversation.SoulKey(scope.Agent).ID(), 0, 1000)
	all, failed := l.proposals(ctx, `agent = $1 AND owner = $2`, scope.Agent, scope.Audience)
	changes, before := []PersonaChange{}, ""
	for _, e := range events {
		if e.Action != nil {
			after := e.Action.Text + "\n"
			changes, before = append(changes, PersonaChange{At: e.Time, Before: before, After: after, Diff: udiff.Unified("SOUL.md", "SOUL.md", before, after)}), after
		}
	}
	for _, p := range all {
		if c := p.Changes[0]; p.Kind == amendment && !p.Applied.IsZero() {
			changes = append(changes, PersonaChange{p.Applied, c.Before, c.After, c.Diff, p.ID, p.State})
		}
	}
	slices.SortFunc(changes, func(a, b PersonaChange) int { return b.At.Compare(a.At) })
	return changes, cmp.Or(err, failed)
}
