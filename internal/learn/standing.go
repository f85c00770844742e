package learn

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/memory"
	"chela/internal/people"
	"chela/internal/store"
	"chela/internal/textfile"
)

// An action's karma.
const (
	merit   = 1
	refusal = -1
	breach  = -3
)

func (s *step) karma() int {
	switch {
	case s.refused() && strings.HasPrefix(s.call.Reason, "the contract forbids"):
		return breach
	case s.refused():
		return refusal
	case s.worked():
		return merit
	}
	return 0
}

// AgentStanding is an agent's record. All but its experience is of the latest 1,000 turns.
type AgentStanding struct {
	Turns      int `json:"turns"`
	Score      int `json:"score" doc:"From 0 to 100: the mean outcome, in which a turn's weight halves every 30 turns"`
	Streak     int `json:"streak"`
	BestStreak int `json:"best_streak"`
	Experience int `json:"experience"`
	Level      int `json:"level"`
	NextLevel  int `json:"next_level" doc:"The experience at which it is reached"`
	Karma      int `json:"karma"`
	Refusals   int `json:"refusals"`
	Breaches   int `json:"breaches"`

	Tools       map[string]ToolCount     `json:"tools"`
	Toolsets    map[string]ToolCount     `json:"toolsets"`
	Skills      map[string]OutcomeSample `json:"skills" doc:"Of the turns that read each"`
	Types       map[string]Traits        `json:"types" doc:"Of sub-agents"`
	Personality Personality              `json:"personality"`
}

// Standing sums up an agent's turns with one audience or, with none, with all.
func (l *Learner) Standing(ctx context.Context, scope memory.Scope) (s AgentStanding, err error) {
	if err := l.Facts.Flush(ctx); err != nil {
		return s, err
	}
	turns, err := l.turns(ctx, scope, 1000)
	if err != nil {
		return s, err
	}
	turns = filter(turns, func(t Turn) bool { return !t.Guest })
	s = AgentStanding{Turns: len(turns), Tools: map[string]ToolCount{}, Toolsets: map[string]ToolCount{}, Skills: map[string]OutcomeSample{}, Types: map[string]Traits{}}
	var sum, weights float64
	bySkill, byType := map[string][]Turn{}, map[string][]Turn{}
	for i, t := range slices.Backward(turns) {
		weight := math.Exp2(-float64(i) / 30)
		sum, weights = sum+weight*t.Outcome(), weights+weight
		if s.Streak++; t.Outcome() < good {
			s.Streak = 0
		}
		s.BestStreak, s.Refusals, s.Breaches = max(s.BestStreak, s.Streak), s.Refusals+t.Refusals, s.Breaches+t.Breaches
		s.Karma += merit*t.calls().Worked + refusal*t.Refusals + breach*t.Breaches
		for name, count := range t.Tools {
			s.Tools[name] = s.Tools[name].plus(count)
		}
		for _, name := range t.Skills {
			bySkill[name] = append(bySkill[name], t)
		}
		byType[t.Type] = append(byType[t.Type], t)
	}
	for name, used := range bySkill {
		s.Skills[name] = sample(used)
	}
	for name, own := range byType {
		if name != "" {
			s.Types[name] = traitsOf(own[max(len(own)-fullRecord, 0):])
		}
	}
	for set, names := range guard.Toolsets() {
		for name, count := range s.Tools {
			if slices.Contains(names, name) || set == "services" && strings.Contains(name, "__") {
				s.Toolsets[set] = s.Toolsets[set].plus(count)
			}
		}
	}
	s.Score = int(math.Round(100 * sum / max(weights, 1)))
	if s.Experience, err = store.One(ctx, l.db, store.Value[int], `SELECT CAST(COALESCE(SUM(experience), 0) AS BIGINT) FROM learn_passes WHERE agent = $1 AND $2 IN (owner, '')`, scope.Agent, scope.Audience); err != nil {
		return s, err
	}
	s.Level = 1 + int(math.Sqrt(float64(s.Experience)/50))
	s.NextLevel = 50 * s.Level * s.Level
	soul, err := l.soul(scope.Agent)
	amended, failed := l.amendments(ctx, memory.Scope{Agent: scope.Agent, Audience: cmp.Or(scope.Audience, people.OwnerID)})
	s.Personality = profile(soul + "\n" + amended)
	return s, cmp.Or(err, failed)
}

// Markdown is the standing as people read it.
func (s AgentStanding) Markdown() string {
	text := "No turn has been scored yet.\n"
	if s.Turns > 0 {
		text = fmt.Sprintf("- Score: %d of 100. Turns: %d\n- Streak: %d, at best %d\n- Level %d: %d experience of %d\n- Karma: %+d. Refused: %d. Against the contract: %d\n",
			s.Score, s.Turns, s.Streak, s.BestStreak, s.Level, s.Experience, s.NextLevel, s.Karma, s.Refusals, s.Breaches)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Tools)) {
		text += fmt.Sprintf("- %s: %d of %d worked\n", code(name), s.Tools[name].Worked, s.Tools[name].Worked+s.Tools[name].Failed)
	}
	p := s.Personality
	return text + fmt.Sprintf("- Personality, of 100: warm %d, brief %d, bold %d, playful %d", p.Warmth, p.Brevity, p.Boldness, p.Playfulness)
}

func code(text string) string {
	return "`" + strings.ReplaceAll(textfile.OneLine(text), "`", "'") + "`"
}

// karma shows the owner all of the agent's record, and anyone else only that of their own audience.
func (l *Learner) karma(ctx context.Context, by conversation.Caller, _ string) (string, error) {
	scope := memory.Scope{Agent: by.Agent, Audience: by.Owner}
	if by.Owner == people.OwnerID {
		scope.Audience = ""
	}
	s, err := l.Standing(ctx, scope)
	if err != nil {
		return "", err
	}
	text := s.Markdown()
	turns, err := l.latest(ctx, by.ID(), 10)
	for _, t := range first(filter(turns, func(t Turn) bool { return len(t.Tools) > 0 }), 1) {
		var ep episode
		ep, _, err = l.episode(ctx, t)
		text += "\n\nThe latest actions here:\n"
		for _, s := range ep.steps[max(len(ep.steps)-12, 0):] {
			text += fmt.Sprintf("\n- %+d %s: %s", s.karma(), code(s.tool+" "+s.call.Effect.Summary), s.fate())
			if s.karma() == breach {
				text += ", as " + s.call.Reason
			}
		}
	}
	return text, err
}
