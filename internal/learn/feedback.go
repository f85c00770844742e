package learn

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"chela/internal/compact"
	"chela/internal/conversation"
	"chela/internal/memory"
	"chela/internal/memory/facts"
	"chela/internal/textfile"
)

// What a person can make of a turn.
const (
	thanked   = "thanked"
	corrected = "corrected"
	disliked  = "disliked"
	retried   = "retried"
	undone    = "undone"
)

// Cues count only at the start of a message, or of its second clause. One in Latin letters must be whole words.
const (
	neither = "no thanks|no thank you|no problem|no worries|no need|don't worry|dont worry|don't forget|do not forget|don't mind|never mind|don't know|" +
		"不用谢|不用謝|不要紧|不要緊|别担心|別擔心|别忘|別忘|不要忘|别的|別的|别人|別人|不对称|不對稱"
	corrections = "that's wrong|that is wrong|this is wrong|it's wrong|you're wrong|you are wrong|still wrong|that's not|that is not|that's incorrect|not what i|not like that|" +
		"i said|i told you|i asked for|i meant|you forgot|you missed|you broke|you didn't|you did not|you should have|you shouldn't|why did you|" +
		"that didn't work|that doesn't work|it didn't work|it doesn't work|still broken|still fails|" +
		"不对|不對|错了|錯了|你错|你錯|不是这样|不是這樣|不是这个|不是這個|我说过|我說過|我说的是|我說的是|我要的是|你忘了|你搞错|你搞錯|你弄错|你弄錯|还是不行|還是不行|还是错|還是錯"
	// bare cues are a clause by themselves. A "no" alone may only answer a question.
	bareCorrections, denials = "wrong|incorrect", "no|nope|不是|不"
	// orders correct only after a denial, or with a word that looks back.
	orders, lookingBack = "don't|dont|do not|never|stop|use|always|it should|not|不要|别|別|请用|請用|要用|用|应该|應該", "again|anymore|instead|next time|from now on|再|以后|以後|下次"
	thanks              = "thanks|thank you|thx|many thanks|well done|good job|great job|nice work|that worked|that works|it works|works now|谢谢|謝謝|多谢|多謝|感谢|感謝|太好了|太棒了|很好|完美|辛苦了|搞定了|👍|❤"
	bareThanks          = "perfect|great|excellent|awesome|exactly|nice"
)

// cut removes from the start of a clause the first of the cues that it starts with.
func cut(clause, cues string) (rest string, found bool) {
	for cue := range strings.SplitSeq(cues, "|") {
		if rest, found := strings.CutPrefix(clause, cue); found && (rest == "" || cue[0] > unicode.MaxASCII || !unicode.IsLetter(rune(rest[0]))) {
			return rest, true
		}
	}
	return clause, false
}

// ownWords is a message without what it quotes or fences.
func ownWords(text string) string {
	text, _, _ = strings.Cut(text, "```")
	return textfile.OneLine(strings.Join(filter(strings.Split(text, "\n"), func(line string) bool { return !strings.HasPrefix(strings.TrimSpace(line), ">") }), " "))
}

// readFeedback returns what a message says of the turn before it and, of a correction, the words that say what to do otherwise.
func readFeedback(m *conversation.Message) (feedback, words string) {
	if m.Retry {
		return retried, ""
	} else if m.Job != "" {
		return "", ""
	}
	own := ownWords(m.Text[:min(len(m.Text), 2000)])
	lower := strings.ReplaceAll(strings.ToLower(own), "’", "'")
	clauses := filter(each(strings.FieldsFunc(lower, func(r rune) bool { return strings.ContainsRune(",.!;:—，。！；：、", r) }), strings.TrimSpace), func(c string) bool { return c != "" })
	is := func(clause, cues string) bool { rest, found := cut(clause, cues); return found && rest == "" }
	denied := false
	for i, clause := range first(clauses, 2) {
		clause = strings.TrimPrefix(strings.TrimPrefix(clause, "but "), "please ")
		_, plain := cut(clause, neither)
		rest, wrong := cut(clause, corrections)
		_, order := cut(clause, orders)
		_, thanking := cut(clause, thanks)
		if is(clause, bareCorrections) {
			rest, wrong = "", true
		}
		switch {
		case plain || denied && thanking:
			return "", ""
		case wrong || order && (denied || holdsAny(clause, strings.Split(lookingBack, "|")...) && !strings.HasPrefix(clause, "use") && !strings.HasPrefix(clause, "用")):
			if len(memory.Terms(rest+" "+strings.Join(clauses[i+1:], " "))) < 2 || len(own) > 400 {
				own = ""
			}
			return corrected, own
		case thanking || is(clause, bareThanks):
			feedback = thanked
		}
		denied = is(clause, denials)
	}
	return feedback, ""
}

func reaction(emoji string) string {
	if holdsAny(emoji, "👍", "❤") {
		return thanked
	} else if holdsAny(emoji, "👎") {
		return disliked
	}
	return ""
}

// gist is a correction without the words that any correction has.
func gist(words string) string {
	common := memory.Terms(strings.ReplaceAll(corrections+"|"+bareCorrections+"|"+denials+"|"+lookingBack+"|please", "|", " "))
	return strings.Join(filter(memory.Terms(words), func(term string) bool { return !slices.Contains(common, term) }), " ")
}

// correct makes a mistake of a correction, and a rule of the third that is alike. One from an exposed conversation counts towards no rule,
// and keeps the words that its reviewer is shown.
func (l *Learner) correct(ctx context.Context, scope memory.Scope, wrong Turn, words, exposed string) error {
	known, err := l.Facts.Lessons(ctx, scope)
	if err != nil || unfit(words) != "" {
		return err
	}
	ep, _, err := l.episode(ctx, wrong)
	if err != nil {
		return err
	}
	id := "m" + digest(scope.Agent, gist(words), exposed)
	if i := slices.IndexFunc(known, func(k facts.Lesson) bool {
		return (k.Sort == facts.Mistake || k.Sort == facts.Rule) && k.Untrusted == "" && alike(gist(k.Cue), gist(words)) >= 0.6
	}); i >= 0 && exposed != "" {
		return nil
	} else if i >= 0 {
		id = known[i].ID
	}
	return l.Facts.Teach(ctx, scope, id, "", false, func(k *facts.Lesson) (bool, error) {
		if k.Archived || k.Written || k.Text != "" && exposed != "" || slices.Contains(k.Seen, wrong.name()) {
			return false, nil
		}
		k.Sort, k.Cue, k.Seen, k.Bucket, k.Untrusted = facts.Mistake, words, append(k.Seen, wrong.name()), "failure modes", exposed
		k.Text, k.Time = fmt.Sprintf("The user corrected me: “%s”", words), l.now()
		if asked := ownWords(compact.Prefix(ep.request(), 25)); asked != "" && wrong.teaches() && unfit(asked) == "" {
			k.Text = fmt.Sprintf("After “%s”, the user corrected me: “%s”", asked, words)
		}
		if len(k.Seen) >= 3 && exposed == "" {
			k.Sort, k.Bucket, k.Confidence, k.Text = facts.Rule, "rules", 0.9, fmt.Sprintf("The user has corrected me on this again and again: “%s”", words)
		}
		return true, nil
	})
}
