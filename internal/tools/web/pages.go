package web

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"chela/internal/textfile"
	"chela/internal/tool"
)

const (
	pageSize   = 20_000
	cacheBytes = 16 << 20
	cacheTime  = 10 * time.Minute
)

// page returns page n of a download. own is the address as the model gave it.
func page(whole tool.Result, n int, own string) tool.Result {
	pages := Split(whole.Text, pageSize)
	switch {
	case whole.Failed:
		whole.Text = unecho(whole.Text, own)
	case n > len(pages):
		whole.Text, whole.Failed = fmt.Sprintf("There is no page %d: the last is %d.", n, len(pages)), true
	default:
		whole.Text = unecho(pages[n-1], own)
		if n < len(pages) {
			whole.Text += fmt.Sprintf("\n[Page %d of %d. Use page=%d for more.]", n, len(pages), n+1)
		} else if n > 1 {
			whole.Text += fmt.Sprintf("\n[Page %d of %d.]", n, n)
		}
	}
	return whole
}

// Split cuts text into pieces of at most size bytes, where it can between paragraphs, lines or words, so that links stay whole.
func Split(text string, size int) (pages []string) {
	for len(text) > size {
		head := textfile.Cut(text, size)
		for _, mark := range []string{"\n\n", "\n", " ", `",`} {
			if i := strings.LastIndex(head, mark); i > size*3/4 {
				head = head[:i+len(mark)]
				break
			}
		}
		end := max(len(head), 1)
		pages, text = append(pages, text[:end]), text[end:]
	}
	return append(pages, text)
}

// cacheKey holds the grants, so that what one person could reach is not shown to the next.
type cacheKey struct{ conversation, url, grants string }

type cached struct {
	key    cacheKey
	whole  tool.Result
	expiry *time.Timer
}

// cache keeps the downloads that have more than one page, oldest first.
type cache struct {
	mu      sync.Mutex
	entries []*cached
}

func (c *cache) get(key cacheKey) (tool.Result, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.entries {
		if e.key == key {
			e.expiry.Reset(cacheTime)
			return e.whole, true
		}
	}
	return tool.Result{}, false
}

func (c *cache) put(key cacheKey, whole tool.Result) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.drop(func(e *cached) bool { return e.key == key })
	if len(whole.Text) <= pageSize {
		return
	}
	entry, excess := &cached{key: key, whole: whole}, len(whole.Text)-cacheBytes
	for _, e := range c.entries {
		excess += len(e.whole.Text)
	}
	for excess > 0 && len(c.entries) > 0 {
		oldest := c.entries[0]
		excess -= len(oldest.whole.Text)
		c.drop(func(e *cached) bool { return e == oldest })
	}
	c.entries = append(c.entries, entry)
	entry.expiry = time.AfterFunc(cacheTime, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.drop(func(e *cached) bool { return e == entry })
	})
}

func (c *cache) drop(match func(*cached) bool) {
	if i := slices.IndexFunc(c.entries, match); i >= 0 {
		c.entries[i].expiry.Stop()
		c.entries = slices.Delete(c.entries, i, i+1)
	}
}
