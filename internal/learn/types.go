package learn

import (
	"log/slog"
	"math"
	"slices"
	"strings"

	"chela/internal/conversation"
	"chela/internal/crew"
	"chela/internal/guard"
	"chela/internal/memory"
	"chela/internal/memory/facts"
	"chela/internal/store"
)

// inherit gives a sub-agent the strongest lessons of its type, and those that several types have learned.
func (l *Learner) inherit(turn guard.Turn) conversation.Offer {
	if turn.Kind == "" || l.Settings().Off {
		return conversation.Offer{}
	}
	known, err := l.Facts.Lessons(l.life, memory.Scope{Agent: turn.Agent, Audience: turn.Audience})
	if err != nil {
		slog.Warn("a sub-agent inherits no lessons", "error", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	text, begun := l.inherited[turn.Conversation]
	if known = filter(known, func(k facts.Lesson) bool {
		return usable(k) && (slices.Contains(k.Types, turn.Kind) || len(k.Types) > 1)
	}); !begun && len(known) > 0 {
		text = "# Lessons from earlier work of this kind\nThey may be out of date.\n- " + strings.Join(each(first(known, 5), func(k facts.Lesson) string { return k.Text }), "\n- ")
	}
	if len(l.inherited) > 1000 {
		clear(l.inherited)
	}
	l.inherited[turn.Conversation] = text
	return conversation.Offer{Prompt: text}
}

// Tune gives more steps to a type that works slowly and mends its failures, and fewer retries to one that fails and only repeats itself.
func (l *Learner) Tune(agent, kind string) crew.Limits {
	limits := crew.DefaultLimits()
	if l.Settings().Off {
		return limits
	}
	// A type that is an agent works under its own name.
	turns, err := store.All(l.life, l.db, scanTurn, turnColumns+`WHERE agent IN ($1, $2) AND at > $3 AND data LIKE $4 ORDER BY at DESC LIMIT $5`,
		agent, kind, l.now().Add(-30*day).UnixMilli(), `%"type":"`+kind+`"%`, fullRecord)
	if err != nil {
		slog.Warn("a sub-agent keeps the usual limits", "error", err)
	}
	t := traitsOf(filter(turns, func(t Turn) bool { return t.Type == kind && !t.Guest }))
	return crew.Limits{Steps: int(math.Round(float64(limits.Steps) * (1 + (t.Persistence-t.Speed)/2))),
		Retries: min(max(int(math.Round(float64(limits.Retries)*(t.Accuracy+t.Creativity))), 1), limits.Retries)}
}

// Traits are what a type of sub-agent's turns show of it, each from 0 to 1. With no evidence each is a half.
type Traits struct {
	Turns       int     `json:"turns"`
	Speed       float64 `json:"speed" doc:"The share of turns that took up to eight steps"`
	Accuracy    float64 `json:"accuracy" doc:"The share of turns that succeeded"`
	Creativity  float64 `json:"creativity" doc:"The share of mended failures that took another way"`
	Persistence float64 `json:"persistence" doc:"The share of failed calls that were mended"`
}

func traitsOf(turns []Turn) Traits {
	var quick, right, failed, mended, reworked int
	for _, t := range turns {
		if t.Steps <= 8 {
			quick++
		}
		if t.Outcome() >= good {
			right++
		}
		failed, mended, reworked = failed+t.calls().Failed, mended+t.Mended, reworked+t.Reworked
	}
	share := func(part, whole int) float64 { return float64(part+3) / float64(whole+6) } // so that a few turns move it little
	return Traits{len(turns), share(quick, len(turns)), share(right, len(turns)), share(reworked, mended), share(mended, failed)}
}
