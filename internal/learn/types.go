package learn

import (
	"chela/internal/conversation"
)

func typeOf(*conversation.Message) string { return "" }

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
