package conversation

import (
	"context"
	"crypto/sha256"
	"fmt"
	"slices"

	"chela/internal/compact"
	"chela/internal/document"
	"chela/internal/llm"
)

// imageText names what a model that cannot see was told of an image.
const imageText = "text in an image"

// readings is what a turn knows of the text in images: from the journal, and what its next reply will add to that.
type readings struct {
	stored, fresh []llm.Reading
	failed        map[*llm.Picture]error
}

// read is llm.Request's Read. What it finds is stored with the reply, so an image is read once and every later request holds the same words.
func (run *turn) read(ctx context.Context, p *llm.Picture) (string, error) {
	r, sum := &run.readings, fmt.Sprintf("%.16x", sha256.Sum256(p.Data))
	for _, known := range slices.Concat(r.stored, r.fresh) {
		if known.Image == sum {
			return known.Text, nil
		}
	}
	if err := r.failed[p]; err != nil {
		return "", err
	}
	text, err := document.ImageText(ctx, p.Data)
	if err != nil {
		if r.failed == nil {
			r.failed = map[*llm.Picture]error{}
		}
		r.failed[p] = err
		return "", err
	}
	text = compact.Excerpt(run.gate.Screen(text), min(compact.Share(run.window), 3000))
	r.fresh = append(r.fresh, llm.Reading{Image: sum, Text: text})
	return text, nil
}

// untrustedIn names what a reply's request exposed the model to, if anything.
func untrustedIn(reply *llm.Response) string {
	if reply != nil && slices.ContainsFunc(reply.Readings, func(r llm.Reading) bool { return r.Text != "" }) {
		return imageText
	}
	return ""
}
