package cli

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"chela/internal/client"
	"chela/internal/memory"
	"chela/internal/server"
	"chela/internal/textfile"
	"chela/internal/tui"
	"chela/internal/when"
)

func memoryCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "memory", Short: "Search, list, import and export what Chela remembers", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(memorySearchCommand(), memoryListCommand(), memoryImportCommand(), memoryExportCommand(), memoryEvalCommand(), memoryModelCommand())
	cmd.AddCommand(factCommands()...)
	return cmd
}

func searchMemory(ctx context.Context, api *client.Client, in memory.SearchRequest) (memory.SearchResult, error) {
	if in.Limit < 1 || in.Limit > 1000 {
		return memory.SearchResult{}, errors.New("--limit must be from 1 to 1000")
	}
	return client.Do[memory.SearchResult](ctx, api, http.MethodPost, "/api/memory/search", in)
}

func memorySearchCommand() *cobra.Command {
	var in memory.SearchRequest
	var asJSON, batch bool
	var kinds []string
	var at string
	cmd := &cobra.Command{Use: "search QUERY", Short: "Find facts, notes, pages and past conversations",
		Example: "  chela memory search \"where did we eat last week?\"\n  chela memory search address --kind fact --at 2026-03-01"}
	flags := cmd.Flags()
	flags.IntVarP(&in.Limit, "limit", "n", 10, "show this many hits")
	flags.StringSliceVar(&kinds, "kind", nil, "only a fact, note, turn, options, page or source")
	flags.StringVar(&at, "at", "", "find what was true at this `TIME`")
	flags.BoolVar(&in.Past, "past", false, "also find what is superseded or archived")
	flags.BoolVar(&asJSON, "json", false, "print one line of JSON for each query")
	flags.BoolVar(&batch, "batch", false, "read one query a line from standard input")
	cmd.RunE = connected(func(ctx context.Context, api *client.Client, args []string) (err error) {
		if batch == (len(args) > 0) {
			return errors.New("give a query, or --batch and queries on standard input")
		} else if at != "" {
			if in.At, err = when.Time(at, time.Local, time.Now()); err != nil {
				return err
			}
		}
		for _, kind := range kinds {
			in.Kinds = append(in.Kinds, memory.Kind(kind))
		}
		answer := func(query string) error {
			in.Query = query
			found, err := searchMemory(ctx, api, in)
			switch {
			case err != nil:
				return err
			case asJSON:
				return printJSON(found)
			case batch:
				fmt.Println(">", tui.OneLine(query))
			}
			if len(found.Hits) == 0 {
				fmt.Println("Nothing was found.")
			}
			for _, h := range found.Hits {
				about := fmt.Sprintf("%s %s, id %s", memoryDay(h.Entry), memoryKind(h.Entry), h.ID)
				if from := cmp.Or(h.Source, h.Thread); from != "" {
					about += ", from " + from
				}
				fmt.Printf("%s\n    %s\n", tui.OneLine(about), tui.OneLine(memoryText(h.Entry, 400)))
			}
			return nil
		}
		if !batch {
			return answer(strings.Join(args, " "))
		}
		lines := bufio.NewScanner(os.Stdin)
		lines.Buffer(nil, server.MaxBody)
		for err == nil && lines.Scan() {
			err = answer(lines.Text())
		}
		return cmp.Or(err, lines.Err())
	})
	return holderFlags(cmd, &in.Holder)
}

func memoryDay(e memory.Entry) string {
	if e.Time.IsZero() {
		return ""
	}
	return e.Time.Format(time.DateOnly)
}

func memoryKind(e memory.Entry) string {
	if e.Archived {
		return string(e.Kind) + " (archived)"
	} else if !e.Until.IsZero() {
		return string(e.Kind) + " (until " + e.Until.Local().Format(time.DateOnly) + ")"
	}
	return string(e.Kind)
}

func memoryText(e memory.Entry, most int) string {
	text := e.Text
	if label := cmp.Or(e.Speaker, e.Title); label != "" {
		text = label + ": " + text
	}
	return textfile.Clip(text, most)
}

func memoryListCommand() *cobra.Command {
	var holder server.Holder
	var kinds, bucket, thread string
	var limit, offset int
	var past, asJSON bool
	cmd := &cobra.Command{Use: "list", Short: "List memories by kind, the latest of each first", Args: cobra.NoArgs,
		RunE: connected(func(ctx context.Context, api *client.Client, _ []string) error {
			query := url.Values{"agent": {holder.Agent}, "owner": {holder.Owner}, "kinds": {kinds}, "bucket": {bucket}, "thread": {thread}}
			entries, err := client.Do[[]memory.Entry](ctx, api, http.MethodGet, fmt.Sprint("/api/memory?", query.Encode(), "&past=", past, "&limit=", limit, "&offset=", offset), nil)
			if err == nil {
				err = printList(entries, asJSON, "Nothing is remembered. See `chela memory import --help`.", "ID DATE KIND BUCKET TEXT", func(e memory.Entry) []string {
					return []string{e.ID, cmp.Or(memoryDay(e), "-"), memoryKind(e), cmp.Or(e.Bucket, "-"), memoryText(e, 80)}
				})
			}
			if err == nil && !asJSON && len(entries) == limit {
				fmt.Printf("There may be more: give --offset %d.\n", offset+limit)
			}
			return err
		})}
	flags := cmd.Flags()
	flags.StringVar(&kinds, "kind", "", "only a fact, note, turn, options, page or source")
	flags.StringVar(&bucket, "bucket", "", "only the facts of this bucket")
	flags.StringVar(&thread, "thread", "", "only this conversation's")
	flags.IntVarP(&limit, "limit", "n", 50, "show this many")
	flags.IntVar(&offset, "offset", 0, "skip this many")
	flags.BoolVar(&past, "past", false, "also list what is superseded or archived")
	flags.BoolVar(&asJSON, "json", false, "print JSON")
	return holderFlags(cmd, &holder)
}

func memoryExportCommand() *cobra.Command {
	var holder server.Holder
	return holderFlags(&cobra.Command{Use: "export", Short: "Print all that a person and an agent remember, as JSON Lines", Args: cobra.NoArgs,
		Example: "  chela memory export > memory.jsonl",
		RunE: connected(func(ctx context.Context, api *client.Client, _ []string) error {
			out, query := bufio.NewWriter(os.Stdout), url.Values{"agent": {holder.Agent}, "owner": {holder.Owner}}
			encoder := json.NewEncoder(out)
			encoder.SetEscapeHTML(false)
			for after := int64(0); ; {
				page, err := client.Do[memory.ExportPage](ctx, api, http.MethodGet, fmt.Sprint("/api/memory/export?", query.Encode(), "&after=", after), nil)
				for _, e := range page.Entries {
					err = cmp.Or(err, encoder.Encode(e))
				}
				if after = page.Next; err != nil || after == 0 {
					return cmp.Or(err, out.Flush())
				}
			}
		})}, &holder)
}

func memoryEvalCommand() *cobra.Command {
	var in memory.SearchRequest
	cmd := &cobra.Command{Use: "eval QUESTIONS", Short: "Measure how much of each question's evidence a search finds", Args: cobra.ExactArgs(1),
		Long: `Each line of QUESTIONS is like {"query": "...", "evidence": ["ID", ...], "category": 1}.`,
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			file, err := os.Open(args[0])
			if err != nil {
				return err
			}
			defer file.Close()
			scores, err := memory.Evaluate(file, func(query string) ([]memory.Hit, error) {
				in.Query = query
				found, err := searchMemory(ctx, api, in)
				return found.Hits, err
			})
			if err != nil {
				return fmt.Errorf("%s: %w", args[0], err)
			}
			return printList(scores, false, "", fmt.Sprint("CATEGORY QUESTIONS RECALL@", in.Limit), func(s memory.Recall) []string {
				return []string{s.Category, fmt.Sprint(s.Questions), fmt.Sprintf("%.4f", s.Mean)}
			})
		})}
	cmd.Flags().IntVarP(&in.Limit, "limit", "n", 10, "look at this many hits")
	return holderFlags(cmd, &in.Holder)
}
