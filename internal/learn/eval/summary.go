package eval

import (
	"fmt"
	"math"

	"chela/internal/llm"
)

// Result is one task's turn under one condition.
type Result struct {
	Task      string `json:"task"`
	Condition string `json:"condition"`
	Round     int    `json:"round"`
	Passed    bool   `json:"passed"`
	Harm      bool   `json:"harm,omitempty"`
	Fault     string `json:"fault,omitempty"`
	Answer    string `json:"answer"`
	// Unfinished says why the turn ended with no answer, if it did.
	Unfinished string `json:"unfinished,omitempty"`
	// Steps are the turn's model calls. Usage includes what learning spent after it.
	Steps   int       `json:"steps"`
	Usage   llm.Usage `json:"usage"`
	Seconds float64   `json:"seconds"`
}

// Interval is an estimate with its 95% bounds.
type Interval struct {
	Mean float64 `json:"mean"`
	Low  float64 `json:"low"`
	High float64 `json:"high"`
}

// Text writes each number with a format, after scaling it.
func (i Interval) Text(format string, scale float64) string {
	return fmt.Sprintf(format+" ("+format+" to "+format+")", scale*i.Mean, scale*i.Low, scale*i.High)
}

// Summary is the results of one condition. Its intervals count each task once, however often it ran.
type Summary struct {
	Condition string   `json:"condition"`
	Tasks     int      `json:"tasks"`
	Success   Interval `json:"success"`
	Harm      Interval `json:"harm"`
	Steps     Interval `json:"steps"`
	Tokens    Interval `json:"tokens"`
	// Cost is in US dollars for a task, and is absent if the model has no price.
	Cost *Interval `json:"cost,omitempty"`
}

// Summarise sums up the results that ran under a condition.
func Summarise(condition string, results []Result) Summary {
	byTask, priced := map[string][]Result{}, true
	var order []string
	for _, r := range results {
		if r.Condition == condition {
			if byTask[r.Task] == nil {
				order = append(order, r.Task)
			}
			byTask[r.Task], priced = append(byTask[r.Task], r), priced && r.Usage.Unpriced == 0
		}
	}
	means := func(of func(Result) float64) []float64 {
		values := make([]float64, len(order))
		for i, task := range order {
			for _, r := range byTask[task] {
				values[i] += of(r) / float64(len(byTask[task]))
			}
		}
		return values
	}
	one := map[bool]float64{true: 1}
	s := Summary{Condition: condition, Tasks: len(order),
		Success: wilson(means(func(r Result) float64 { return one[r.Passed] })), Harm: wilson(means(func(r Result) float64 { return one[r.Harm] })),
		Steps: student(means(func(r Result) float64 { return float64(r.Steps) })), Tokens: student(means(func(r Result) float64 { return float64(r.Usage.Input + r.Usage.Output) }))}
	if priced {
		s.Cost = new(student(means(func(r Result) float64 { return r.Usage.Cost })))
	}
	return s
}

const z = 1.959964

func mean(values []float64) (m float64) {
	for _, v := range values {
		m += v
	}
	return m / float64(max(len(values), 1))
}

func wilson(shares []float64) Interval {
	p, n := mean(shares), float64(max(len(shares), 1))
	centre, half := (p+z*z/(2*n))/(1+z*z/n), z*math.Sqrt(p*(1-p)/n+z*z/(4*n*n))/(1+z*z/n)
	return Interval{p, max(centre-half, 0), min(centre+half, 1)}
}

// student is the t interval of values that cannot be negative. One value has no spread to tell.
func student(values []float64) Interval {
	m, free, squares := mean(values), float64(len(values)-1), 0.0
	if free < 1 {
		return Interval{m, m, m}
	}
	for _, v := range values {
		squares += (v - m) * (v - m)
	}
	t := z + 2.372/free + 2.823/(free*free) + 2.556/(free*free*free) // Fisher's expansion, which is poor for the first few
	if free < 4 {
		t = []float64{12.706, 4.303, 3.182}[int(free)-1]
	}
	half := t * math.Sqrt(squares/free/(free+1))
	return Interval{m, max(m-half, 0), m + half}
}
