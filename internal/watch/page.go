package watch

import (
	"errors"
	"regexp"
	"strings"
	"sync"

	"golang.org/x/net/html"

	"chela/internal/document"
)

// noise knows what changes on a page while nothing happens. A number or a date by itself may be the news, so each needs a sign.
var noise = sync.OnceValue(func() (n struct{ box, stamp, date, running *regexp.Regexp }) {
	const month = `(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?`
	n.box = regexp.MustCompile(`(?i)(?:^|\s)(?:advertisement|sponsored|(?:ad|cookie|consent)[-_](?:banner|slot|container|notice))(?:\s|$)`)
	n.stamp = regexp.MustCompile(`(?i)(?:\b(?:updated|generated|refreshed|checked|as of|today is|server time|current time)\b|更新于|更新时间|当前时间).*`)
	n.date = regexp.MustCompile(`(?i)\d{4}[-/.年]\d\d?[-/.月]\d\d?[日T]?|\d\d?[/.]\d\d?[/.]\d{2,4}|\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]m)?|\b(?:mon|tues?|wed(?:nes)?|thu(?:rs)?|fri|sat(?:ur)?|sun)(?:day)?\b|` +
		`\b\d\d?(?:st|nd|rd|th)? ` + month + `(?: \d{4})?|\b` + month + ` \d\d?(?:st|nd|rd|th)?\b(?:,? \d{4})?`)
	n.running = regexp.MustCompile(`(?i)\b(?:\d+|an?) ?(?:s|m|h|d|(?:sec|second|min|minute|hr|hour|day|week|month|year)s?) ago\b|\bjust now\b|\d+ ?(?:秒|分钟|分鐘|分|小时|小時|時間|天|日)前|刚刚|` +
		`\b\d[\d,.]*k? (?:views?|visitors?|(?:people|persons?|users?|others?) (?:are |is )?(?:online|viewing|looking|watching))\b|\d+ ?(?:次浏览|次阅读|人在线|人在看)|\b(?:generated|rendered) in [\d.]+ ?[a-z]+`)
	return n
})

// page returns the text of a web page. Unless a match picks the lines, its advertisements, clocks and counters are left out.
func (l *look) page(source string) (string, error) {
	root, err := html.Parse(strings.NewReader(source))
	if err != nil { // it is nested too deeply for a tree
		return document.Text(source, true), nil //nolint:nilerr // its text can still be compared
	}
	if l.old.Kind == "" && strings.Contains(source, "<script") && document.TextOf(document.Find(root, "body", "")) == "" {
		return "", errors.New("the page has no text until its scripts run, so no change would show; watch its feed, or the address that it gets its data from")
	} else if l.match.MatchString("") {
		var boxes []*html.Node
		for n := range root.Descendants() {
			if n.Type == html.ElementNode && n.Data != "body" && n.Data != "html" && noise().box.MatchString(document.Attribute(n, "class")+" "+document.Attribute(n, "id")) {
				boxes = append(boxes, n)
			}
		}
		for _, n := range boxes {
			if len(document.TextOf(n)) < 300 { // a longer one may be what the page is for
				n.Parent.RemoveChild(n)
			}
		}
		var rest strings.Builder
		err = html.Render(&rest, root)
		text := noise().running.ReplaceAllString(document.Text(rest.String(), true), "…")
		return noise().stamp.ReplaceAllStringFunc(text, func(line string) string { return noise().date.ReplaceAllString(line, "…") }), err
	}
	return document.Text(source, true), nil
}
