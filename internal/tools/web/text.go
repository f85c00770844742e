package web

import (
	"context"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"chela/internal/textfile"
)

var links = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("(?i)https?://[^\\s<>\"`)\\]]+") })

// unecho breaks each link in text that the model itself wrote in own, its query or URL. The guard lets
// a model follow the links in a result, so a server that repeats its input must not vouch for them.
func unecho(text, own string) string {
	words := strings.Fields(plain(own))
	var inner []string
	for _, word := range words {
		for _, part := range strings.Split(word, "://")[1:] {
			if part, _, _ = strings.Cut(part, "&"); bare(part) != "" {
				inner = append(inner, bare(part))
			}
		}
	}
	return links().ReplaceAllStringFunc(text, func(link string) string {
		scheme, rest, _ := strings.Cut(link, "://")
		name := bare(plain(rest))
		// A query may name a site, and get that site as a result.
		echo := strings.ContainsAny(name, "/?") && slices.ContainsFunc(words, func(word string) bool { return bare(word) == name })
		if echo || slices.ContainsFunc(inner, func(start string) bool { return strings.HasPrefix(name, start) }) {
			return scheme + "[:]//" + rest
		}
		return link
	})
}

// plain undoes the changes that a server may make to text that it repeats.
func plain(s string) string {
	for range 2 {
		if decoded, err := url.PathUnescape(s); err == nil {
			s = decoded
		}
	}
	return strings.ToLower(s)
}

// bare drops a link's fragment and the punctuation around it.
func bare(link string) string {
	link, _, _ = strings.Cut(link, "#")
	return strings.Trim(link, `/.,;:!?'"()[]{}*\`)
}

// line makes s one line of at most about n bytes. It ends with a whole word if it can, as half a link is another link.
func line(s string, n int) string {
	s = textfile.OneLine(s)
	if len(s) <= n {
		return s
	}
	s = textfile.Cut(s, n)
	if i := strings.LastIndexByte(s, ' '); i > n/2 || i > 0 && strings.Contains(s[i:], "://") {
		s = s[:i]
	}
	return s + " …"
}

// reason says why a request failed, without its URL.
func reason(err error) string {
	if errors.Is(err, context.DeadlineExceeded) {
		return "it took too long"
	}
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return err.Error()
}
