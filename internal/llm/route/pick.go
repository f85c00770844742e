package route

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"chela/internal/llm"
	"chela/internal/textfile"
)

// Names lists what Need.Name may be: the models, and then auto and the tiers if any is in use.
func (r *Router) Names() []string {
	names := []string{Default}
	add := func(name string) {
		if !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, m := range r.models {
		add(m.name)
	}
	for rank, tier := range tiers {
		if len(r.tiers[rank].all) > 0 {
			add(Auto)
			add(tier)
		}
	}
	return names
}

func (r *Router) named(name string) *model {
	if i := slices.IndexFunc(r.models, func(m *model) bool { return m.name == name }); i >= 0 {
		return r.models[i]
	}
	return nil
}

// Pick chooses the models for one turn. It does no I/O.
func (r *Router) Pick(need llm.Need) (llm.Choice, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	now, home, rank := time.Now(), r.named(Default), slices.Index(tiers, need.Name)
	if len(r.models) == 1 {
		home = r.models[0]
	}
	var line []*model
	pinned := r.named(need.Name)
	switch {
	case pinned != nil:
		home, line = pinned, []*model{pinned}
	case home != nil && (need.Name == Default || need == llm.Need{} || (need.Name == "" || need.Name == Auto) && r.from(fast) == nil):
		line = []*model{home}
	case rank >= 0 && len(r.tiers[rank].all) > 0:
		line = r.route(need, rank, now)
	case need.Name == "" || need.Name == Auto || need.Name == Default:
		if line = r.route(need, -1, now); line == nil {
			// Taking any one could send a conversation to a vendor that the user did not choose.
			return nil, errors.New("None of the models in the settings is [models.default]. Rename one, or pick one with /model.")
		}
	default:
		return nil, fmt.Errorf("The model %q is no longer in the settings. Pick another with /model.", need.Name)
	}
	private := line[0].private && need.Name != "" && need.Name != Auto || home != nil && home.private
	if need.Side {
		// A model with no tier may well be cheaper than a strong one.
		cheap := slices.DeleteFunc(r.from(fast), func(m *model) bool { return m.rank >= max(line[0].rank, balanced) })
		if line = append(cheap, line...); private && home != nil {
			line = append(line, home)
		}
		if r.LocalFirst {
			prefer(line, func(m *model) bool { return m.private })
		}
	}
	c := &choice{Router: r, need: need, told: need.Last, size: need.Tokens}
	if pinned == nil {
		prefer(line, c.fits)
	}
	if line = r.withFallbacks(line); need.Images {
		chosen := slices.Clone(line)
		// An image must not take a conversation that was pinned to the user's own machine anywhere else.
		line = slices.DeleteFunc(r.sighted(line), func(m *model) bool {
			return pinned != nil && pinned.private && !m.private && !slices.Contains(chosen, m)
		})
	}
	if need.Side && private {
		line = slices.DeleteFunc(line, func(m *model) bool { return !m.private })
	}
	prefer(line[1:], c.fits)
	c.line, c.meant, c.free = line, line[0], pinned == nil && line[0].rank >= 0 && !need.Images
	return c, nil
}

// fits reports whether the conversation can go to a model without losing its history to compaction.
func (c *choice) fits(m *model) bool {
	return m.id == c.need.Last || c.need.Tokens < m.window(time.Now())*2/3
}

// prefer moves the models that pass the test to the front, and otherwise keeps the order.
func prefer(line []*model, test func(*model) bool) {
	behind := map[bool]int{false: 1}
	slices.SortStableFunc(line, func(a, b *model) int { return behind[test(a)] - behind[test(b)] })
}

// tier lists a tier's models by the strategy.
func (r *Router) tier(rank int) []*model {
	line := r.tiers[rank].order(r.Strategy, func(a, b *model) int {
		usual := llm.Usage{Input: 10_000, Output: 1000}
		return cmp.Compare(a.estimate(usual), b.estimate(usual))
	})
	if r.LocalFirst {
		prefer(line, func(m *model) bool { return m.private })
	}
	return line
}

// from lists the models of a tier and those above it, or else those of the nearest tier below.
func (r *Router) from(rank int) (line []*model) {
	for up := rank; up <= strong; up++ {
		line = append(line, r.tier(up)...)
	}
	for down := rank - 1; down >= fast && line == nil; down-- {
		line = r.tier(down)
	}
	return line
}

// route lists the models for a turn in a tier that a person chose, or with rank -1 in the one that the turn calls for.
func (r *Router) route(need llm.Need, rank int, now time.Time) []*model {
	if rank == vision {
		return r.tier(vision)
	}
	auto := rank < 0
	if auto {
		rank = weigh(need.Text)
	}
	var last *model
	if i := slices.IndexFunc(r.models, func(m *model) bool { return m.id == need.Last && m.rank >= 0 && m.rank != vision }); i >= 0 {
		last = r.models[i]
	}
	if need.Harder {
		if last != nil {
			rank = max(rank, last.rank)
		}
		rank = min(rank+1, strong)
	}
	line := r.from(rank)
	if line == nil {
		return nil
	}
	if auto && line[0].rank == strong { // a lesser answer, with a note, beats none
		line = append(line, r.tier(balanced)...)
	}
	lead := &r.tiers[line[0].rank]
	if auto && r.LocalFirst && rank < strong && !need.Harder {
		for down := rank - 1; down >= fast; down-- {
			line = append(line, slices.DeleteFunc(r.tier(down), func(m *model) bool { return !m.private })...)
		}
		if prefer(line, func(m *model) bool { return m.private }); line[0].private && (last == nil || !last.private) {
			return line
		}
	}
	if last != nil && !need.Side && now.Sub(need.LastAt) < warm && last.ready(now) && (auto || last.rank == line[0].rank) && keeps(last, line[0], need.Tokens) {
		return toFront(line, last)
	}
	if need.Text != "" || need.Images {
		lead.turn++
	}
	return line
}

// keeps reports whether a conversation stays with the model that holds its cache. It leaves for
// a stronger one, or for one that answers at half the price though it must read everything anew.
func keeps(last, next *model, tokens int) bool {
	const answer, smallestCache = 500, 1024
	stay := last.estimate(llm.Usage{Input: tokens, CacheRead: tokens, Output: answer})
	move := next.estimate(llm.Usage{Input: tokens, CacheWrite: tokens, Output: answer})
	saves := move < stay/2 && (last.rates != nil || move == 0)
	return next.rank <= last.rank && tokens >= smallestCache && !saves
}

// estimate takes an unknown price for the highest.
func (m *model) estimate(u llm.Usage) float64 {
	if m.rates == nil {
		return math.Inf(1)
	}
	return m.rates.cost(u, u.Input)
}

// withFallbacks follows each model with its fallbacks, and those with theirs. None comes twice.
func (r *Router) withFallbacks(models []*model) (line []*model) {
	for _, m := range models {
		for queue := []*model{m}; len(queue) > 0; queue = queue[1:] {
			if m := queue[0]; m != nil && !slices.Contains(line, m) {
				line = append(line, m)
				for _, name := range m.Fallback {
					queue = append(queue, r.named(name))
				}
			}
		}
	}
	return line
}

// sighted puts first the models that are known to take images, and last those known not to.
func (r *Router) sighted(line []*model) []*model {
	sees := func(m *model) bool { return m.sees() != nil && *m.sees() }
	if !sees(line[0]) {
		line = append(r.tier(vision), line...)
	}
	line = r.withFallbacks(append(line, r.tier(vision)...))
	if m := line[0]; m.rank >= 0 && m.sees() != nil && !slices.ContainsFunc(line, sees) {
		line = r.withFallbacks(append(line, slices.DeleteFunc(r.from(fast), func(m *model) bool { return !sees(m) })...))
	}
	prefer(line, func(m *model) bool { return m.sees() == nil || sees(m) })
	return line
}

// weigh judges from its wording which tier a request calls for. When in doubt, it says balanced.
func weigh(text string) int {
	const (
		demands = "think hard|think carefully|think deeply|step by step|in depth|root cause|prove |proof|architect|race condition|deadlock|" +
			"仔细想|仔细思考|深入|一步一步|逐步|根本原因|证明|推导|架构|死锁"
		hints = "debug|refactor|design|analy|optimi|trade-off|tradeoff|algorithm|migrat|secur|investigat|compare|review|implement|why |plan |" +
			"调试|排查|重构|设计|分析|优化|权衡|算法|迁移|安全|比较|对比|审查|实现|为什么|方案"
		work = "write|fix|creat|build|make|edit|chang|add |remov|delet|install|run |test|explain|summar|find|search|how |do it|go ahead|continue|" +
			"写|修|创建|生成|改|加|删|装|运行|测试|解释|总结|找|搜|怎么|如何|继续"
	)
	long := len(text) > 4000
	if long { // the request is at one end of what was pasted
		text = text[:1000] + " " + text[len(text)-1000:]
	}
	text = " " + textfile.OneLine(strings.ToLower(text)) + " "
	count := func(words string) (n int) {
		for word := range strings.SplitSeq(words, "|") {
			if word[0] < 0x80 {
				word = " " + word
			}
			if strings.Contains(text, word) {
				n++
			}
		}
		return n
	}
	score := 2*count(demands) + count(hints)
	if long || strings.Contains(text, "```") || strings.Contains(text, "traceback") {
		score++
	}
	switch size := llm.Tokens(text); {
	case score >= 2:
		return strong
	case score == 0 && size > 1 && size <= 24 && count(work) == 0 && !strings.ContainsAny(text, "/\\`{="):
		return fast
	}
	return balanced
}
