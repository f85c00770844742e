package watch

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"golang.org/x/net/html/charset"

	"chela/internal/document"
	"chela/internal/textfile"
	"chela/internal/tool"
	"chela/internal/tools/web"
)

// maxItems is how many of a feed's items are remembered.
const maxItems = 20_000

func (l *look) url(ctx context.Context, env tool.Env, address string) tool.Result {
	header := http.Header{"Accept": {"*/*"}}
	for name, value := range map[string]string{"If-None-Match": l.old.ETag, "If-Modified-Since": l.old.Stamp} {
		if value != "" {
			header.Set(name, value)
		}
	}
	return web.Download(ctx, address, env.Access.Hosts, header, func(_ context.Context, response *http.Response) (result tool.Result, err error) {
		if response.StatusCode == http.StatusNotModified && l.old.Kind != "" {
			l.now = l.old
			return result, nil
		}
		data, err := body(response)
		if err != nil {
			return result, err
		}
		l.now = state{Kind: "page", ETag: clip(response.Header.Get("ETag"), 500), Stamp: clip(response.Header.Get("Last-Modified"), 100)}
		result.Text, err = l.document(data, strings.ToLower(response.Header.Get("Content-Type")), response.Request.URL)
		if l.now.Sum == l.old.Sum && l.now.Text == l.old.Text && l.now.Kind == l.old.Kind {
			l.now = l.old // a page with a nonce has a new ETag each time, which is not worth a write
		}
		return result, err
	})
}

func (l *look) document(data []byte, contentType string, base *url.URL) (string, error) {
	if about := binary(data); about != "" {
		return l.compare(about), nil
	}
	text, err := document.Decode(data, contentType)
	if err != nil {
		return "", err
	}
	items, isFeed, err := parseFeed(data, text)
	var value any
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.UseNumber()
	switch {
	case err != nil:
		return "", fmt.Errorf("the feed is malformed: %w", err)
	case isFeed:
		return l.feed(items, base), nil
	case l.old.Kind == "feed": // such as a maintenance page, for which the items must not be forgotten
		return "", errors.New("the answer is no longer a feed")
	case decoder.Decode(&value) == nil && strings.TrimSpace(text[decoder.InputOffset():]) == "":
		var out strings.Builder // one value a line, with the keys in order
		encoder := json.NewEncoder(&out)
		encoder.SetEscapeHTML(false)
		encoder.SetIndent(" ", "")
		err = encoder.Encode(value)
		text = strings.ReplaceAll(out.String(), ",\n", "\n")
	case strings.Contains(cmp.Or(contentType, http.DetectContentType(data)), "html"):
		text, err = l.page(text)
	case strings.Contains(contentType, "xml"):
		text = strings.ReplaceAll(text, "><", ">\n<")
	}
	return l.compare(text), err
}

// item is an entry of RSS or Atom. Names match in any namespace, so each can come more than once.
type item struct {
	ID    []string `xml:"id"`
	GUID  []string `xml:"guid"`
	Title []struct {
		Text  string `xml:",chardata"`
		XHTML string `xml:",innerxml"`
	} `xml:"title"`
	Link []struct {
		Text string `xml:",chardata"`
		Href string `xml:"href,attr"`
		Rel  string `xml:"rel,attr"`
	} `xml:"link"`
	Rest []string `xml:",any"`
}

type entry struct{ id, title, link, rest string }

func (i item) entry() entry {
	e := entry{id: cmp.Or(slices.Concat(i.GUID, i.ID)...), rest: strings.Join(i.Rest, " ")}
	for _, title := range i.Title {
		e.title = cmp.Or(e.title, strings.TrimSpace(title.Text), document.Text(title.XHTML, true))
	}
	for _, link := range i.Link {
		if link.Rel == "" || link.Rel == "alternate" {
			e.link = cmp.Or(e.link, link.Href, strings.TrimSpace(link.Text))
		}
	}
	return e
}

// parseFeed takes a document both as it came and as UTF-8, since only XML knows of its own declaration.
func parseFeed(data []byte, text string) (entries []entry, isFeed bool, err error) {
	var feed struct {
		Version string
		Items   []struct {
			ID         json.RawMessage
			Title, URL string
			Text       string `json:"content_text"`
			HTML       string `json:"content_html"`
		}
	}
	if json.Unmarshal([]byte(text), &feed) == nil && strings.Contains(feed.Version, "jsonfeed.org") {
		for _, i := range feed.Items {
			entries = append(entries, entry{string(i.ID), i.Title, i.URL, i.Text + " " + i.HTML})
		}
		return entries, true, nil
	}
	decoder := xml.NewDecoder(strings.NewReader(clean(text)))
	decoder.Strict, decoder.Entity = false, xml.HTMLEntity
	decoder.CharsetReader = func(label string, decoded io.Reader) (io.Reader, error) {
		if _, rest, declared := bytes.Cut(data, []byte("?>")); declared && string(data) != text {
			return charset.NewReaderLabel(label, bytes.NewReader(rest))
		}
		return decoded, nil
	}
	for {
		token, err := decoder.Token()
		if err != nil && (!isFeed || errors.Is(err, io.EOF)) {
			return entries, isFeed, nil
		}
		if start, ok := token.(xml.StartElement); ok && !isFeed {
			if isFeed = slices.Contains([]string{"rss", "feed", "RDF"}, start.Name.Local); !isFeed {
				return nil, false, nil
			}
		} else if start.Name.Local == "item" || start.Name.Local == "entry" {
			var i item
			err = decoder.DecodeElement(&i, &start)
			entries = append(entries, i.entry())
		}
		if err != nil {
			return nil, true, err
		}
	}
}

// feed reports the entries that no look has seen.
func (l *look) feed(entries []entry, base *url.URL) string {
	var keys, report []string
	if l.old.Kind == "feed" {
		keys = strings.Fields(l.old.Text)
	}
	known := map[string]bool{}
	for _, key := range keys {
		known[key] = true
	}
	for _, e := range entries[:min(len(entries), maxItems/2)] {
		key := sum(cmp.Or(strings.TrimSpace(e.id), e.link+e.title, e.rest))
		if known[key] {
			continue
		}
		if known[key], keys = true, append(keys, key); l.old.Kind != "" && l.match.MatchString(e.title+"\n"+e.link+"\n"+e.rest) {
			if link, err := base.Parse(e.link); err == nil && e.link != "" {
				e.link = link.String()
			}
			title := textfile.OneLine(cmp.Or(e.title, document.Text(e.rest, true), "(no title)"))
			report = append(report, strings.TrimSpace("New: "+clip(title, 300)+"\n"+e.link))
		}
	}
	l.now.Kind, l.now.Text = "feed", strings.Join(keys[max(0, len(keys)-maxItems):], " ")
	return strings.Join(report, "\n\n")
}
