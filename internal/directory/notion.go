package directory

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/cenkalti/backoff/v5"
)

const (
	notionVersion = "2025-09-03"
	maxPages      = 10_000 // at which Notion cuts a query short
)

// notionID finds the ID at the end of a link's path.
func notionID(link string) string {
	link, _, _ = strings.Cut(strings.TrimSpace(link), "?")
	link = strings.ToLower(strings.ReplaceAll(strings.TrimSuffix(link, "/"), "-", ""))
	if id := link[max(0, len(link)-32):]; len(id) == 32 && strings.Trim(id, "0123456789abcdef") == "" {
		return id
	}
	return ""
}

// property is a cell, of one of the types that can hold a name, a role or an account.
type property struct {
	Type     string
	Title    richText
	RichText richText `json:"rich_text"`
	Email    string
	Phone    string `json:"phone_number"`
	Number   json.Number
	Select   struct{ Name string }
	Status   struct{ Name string }
}

type richText []struct {
	Text string `json:"plain_text"`
}

func (p property) text() (text string) {
	for _, piece := range append(p.Title, p.RichText...) {
		text += piece.Text
	}
	return cmp.Or(text, p.Email, strings.NewReplacer("+", "", " ", "", "-", "", "(", "", ")", "").Replace(p.Phone), p.Number.String(), p.Select.Name, p.Status.Name)
}

func (c Config) readNotion(ctx context.Context) (pages []page, _ error) {
	var database struct {
		Sources []struct{ ID string } `json:"data_sources"`
	}
	if err := c.call(ctx, http.MethodGet, "databases/"+notionID(c.NotionDatabase), nil, &database); err != nil {
		return nil, err
	}
	for _, source := range database.Sources {
		for query, more := map[string]any{"page_size": 100}, true; more; {
			var list struct {
				Results []struct {
					ID         string
					Properties map[string]property
				}
				More bool   `json:"has_more"`
				Next string `json:"next_cursor"`
			}
			if err := c.call(ctx, http.MethodPost, "data_sources/"+url.PathEscape(source.ID)+"/query", query, &list); err != nil {
				return nil, err
			}
			for _, row := range list.Results {
				p := page{key: row.ID, fields: map[string][]string{}}
				for name, cell := range row.Properties {
					if p.fields[fieldName(name)] = []string{cell.text()}; cell.Type == "title" {
						p.title = cell.text()
					} else if fieldName(name) == "discord" && cell.Number != "" {
						return nil, fmt.Errorf("the column %q must be text, since Notion rounds numbers as long as Discord's IDs", name)
					}
				}
				pages = append(pages, p)
			}
			if query["start_cursor"], more = list.Next, list.More; len(pages) >= maxPages {
				return nil, fmt.Errorf("it must have fewer than %d rows", maxPages)
			}
		}
	}
	return pages, nil
}

func (c Config) call(ctx context.Context, method, path string, in map[string]any, out any) error {
	var body []byte
	if in != nil {
		body, _ = json.Marshal(in) // a number and a string
	}
	_, err := backoff.Retry(ctx, func() (none struct{}, _ error) {
		req, err := http.NewRequestWithContext(ctx, method, strings.TrimSuffix(cmp.Or(c.NotionURL, "https://api.notion.com"), "/")+"/v1/"+path, bytes.NewReader(body))
		if err != nil {
			return none, backoff.Permanent(err)
		}
		req.Header = http.Header{"Authorization": {"Bearer " + c.NotionToken}, "Notion-Version": {notionVersion}, "Content-Type": {"application/json"}}
		resp, err := (&http.Client{Timeout: time.Minute}).Do(req)
		if err != nil {
			return none, err
		}
		defer resp.Body.Close()
		answer := json.NewDecoder(io.LimitReader(resp.Body, 32<<20))
		if resp.StatusCode == http.StatusOK {
			return none, backoff.Permanent(answer.Decode(out))
		}
		var problem struct{ Message string }
		_ = answer.Decode(&problem) // the status will do
		err = fmt.Errorf("Notion answered %d: %.300s", resp.StatusCode, problem.Message)
		if seconds, bad := strconv.Atoi(resp.Header.Get("Retry-After")); bad == nil {
			return none, errors.Join(err, backoff.RetryAfter(seconds))
		} else if resp.StatusCode < http.StatusInternalServerError && resp.StatusCode != http.StatusTooManyRequests {
			return none, backoff.Permanent(err)
		}
		return none, err
	}, backoff.WithMaxTries(4), backoff.WithMaxElapsedTime(time.Minute))
	return err
}
