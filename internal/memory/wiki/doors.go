package wiki

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/agent"
	"chela/internal/conversation"
	"chela/internal/document"
	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/people"
	"chela/internal/server"
	"chela/internal/textfile"
	"chela/internal/tool"
	"chela/internal/tools/web"
)

type args struct {
	Action string `json:"action" jsonschema:"search, ask, read, list, lint, stats, graph, ingest, compile, write, layer, right, wrong, delete"`
	Request
}

func (in args) effect() tool.Effect {
	name := strings.Trim(in.Name, "[] ")
	effect := tool.Effect{Kind: tool.Read}
	switch {
	case in.Action == "ingest" && isURL(name):
		effect = web.Effect(name)
	case in.Action == "ingest":
		effect.Paths = []string{name}
	case writes(in.Action):
		effect.Kind, effect.Lasting = tool.Write, in.Shared || in.Action == "delete"
	}
	effect.Summary = fmt.Sprintf("%s %.200s", in.Action, textfile.OneLine(cmp.Or(name, in.Text)))
	return effect
}

// Tool gives an agent the wiki of the conversation's audience, and the shared one.
func (w *Wiki) Tool() tool.Tool {
	return tool.New("wiki", "Keep documents and linked pages about them, and answer from them. Cite by [id].", args.effect,
		func(ctx context.Context, env tool.Env, in args) (tool.Result, error) {
			by, err := w.Runner.Caller(ctx, env.Conversation)
			if err == nil && in.Action == "ingest" {
				err = w.mayWrite(ctx, by, in.Shared)
			}
			if err != nil {
				return tool.Result{}, err
			}
			r, err := call{Wiki: w, Request: in.Request, by: by, model: true}.do(ctx, in.Action)
			if err != nil {
				return tool.Result{Text: err.Error(), Failed: true, Untrusted: r.untrusted}, nil //nolint:nilerr // an error cannot say that it is untrusted
			}
			return tool.Result{Text: r.Markdown(false), Untrusted: r.untrusted, Confirm: map[bool]string{true: r.Text}[stands(strings.ToLower(in.Layer)) && (in.Action == "write" || in.Action == "layer")]}, nil
		}).As(tool.OnDemand)
}

// mayWrite puts the other half of an ingest to the guard, since an effect is either a read or a write.
func (w *Wiki) mayWrite(ctx context.Context, by conversation.Caller, shared bool) error {
	if by.Settings.Planning {
		return conversation.Refuse("nothing is ingested while planning")
	} else if shared && by.Exposed != "" {
		return conversation.Refuse("after untrusted content, only the user can add to the shared wiki: they send /wiki ingest shared NAME")
	}
	_, err := w.Runner.Try(ctx, by, tool.Tool{Name: "wiki", Prepare: func(string) (tool.Action, error) {
		return tool.Action{Effect: tool.Effect{Kind: tool.Write, Summary: "ingest"}, Run: func(context.Context, tool.Env) (tool.Result, error) { return tool.Result{}, nil }}, nil
	}}, `{"action":"ingest"}`, nil, func([]guard.Scope) bool { return false })
	return err
}

// Command is /wiki ACTION [shared] WORDS. Words with no action are a search.
func (w *Wiki) Command(ctx context.Context, by conversation.Caller, arg string) (string, error) {
	action, rest, _ := strings.Cut(cmp.Or(arg, "stats"), " ")
	if action = strings.ToLower(action); !slices.Contains(Actions, action) {
		action, rest = "search", arg
	}
	in := Request{Name: rest, Text: rest}
	if writes(action) {
		in.Name, in.Shared = strings.CutPrefix(rest+" ", "shared ")
	}
	switch action {
	case "layer":
		in.Layer, in.Name, _ = strings.Cut(in.Name, " ")
	case "write":
		in.Name, in.Text, _ = strings.Cut(in.Name, ":")
	}
	r, err := call{Wiki: w, Request: in, by: by}.do(ctx, action)
	if n := len(r.Items); n > 60 {
		r.Items, r.Text = r.Items[:60], fmt.Sprintf("%s\n\nThe first 60 of %d:", r.Text, n)
	}
	return r.Markdown(true), err
}

// as calls use for the caller, in a wiki that exists.
func as[Out any](ctx context.Context, w *Wiki, in server.Holder, r Request, use func(call) (Out, error)) (none Out, _ error) {
	in.Agent, in.Owner = cmp.Or(in.Agent, agent.Default), cmp.Or(in.Owner, people.OwnerID)
	if err := w.Runner.Agents.Check(in.Agent); err != nil {
		return none, err
	} else if _, err := people.Get(ctx, w.Runner.DB, in.Owner); err != nil && !people.IsRoom(in.Owner) {
		return none, fmt.Errorf("person %.40q: %w", in.Owner, err)
	}
	return use(call{Wiki: w, Request: r, by: conversation.Caller{Key: journal.Key{Agent: in.Agent, Owner: in.Owner, Name: "wiki"}, From: server.By(ctx)}})
}

// Routes adds the wiki to the API.
func (w *Wiki) Routes(api huma.API) {
	server.Route(api, http.MethodPost, "/api/wiki/{action}", "use-wiki", "Search, read, check or change a wiki",
		func(ctx context.Context, in *struct {
			Action string `path:"action" enum:"search,ask,read,list,lint,stats,graph,ingest,compile,write,layer,right,wrong,delete"`
			server.Holder
			Pace
			Body *Request
		}) (Findings, error) {
			return as(ctx, w, in.Holder, *cmp.Or(in.Body, &Request{}), func(c call) (Findings, error) {
				c.Pace = in.Pace
				return c.do(ctx, in.Action)
			})
		})
	server.Route(api, http.MethodGet, "/api/wiki", "get-wiki", "List a wiki's pages, links and sources",
		func(ctx context.Context, in *server.Holder) (Atlas, error) {
			return as(ctx, w, *in, Request{}, func(c call) (Atlas, error) { return c.atlas(ctx) })
		})
	server.Route(api, http.MethodGet, "/api/wiki/page", "get-page", "Read a page, or an earlier text of it",
		func(ctx context.Context, in *struct {
			server.Holder
			Name    string `query:"name" required:"true" doc:"Its title or ID"`
			Version int64  `query:"version"`
		}) (Article, error) {
			return as(ctx, w, in.Holder, Request{Name: in.Name}, func(c call) (Article, error) { return c.open(ctx, in.Version) })
		})
	server.Route(api, http.MethodPut, "/api/wiki/page", "put-page", "Make a page or replace its text, losing no one's change",
		func(ctx context.Context, in *struct {
			server.Holder
			Name string `query:"name" required:"true" doc:"Its title"`
			Body Rewrite
		}) (Article, error) {
			return as(ctx, w, in.Holder, Request{Name: strings.TrimSpace(in.Name)}, func(c call) (Article, error) { return c.rewrite(ctx, in.Body) })
		})
	server.Route(api, http.MethodPost, "/api/wiki/upload", "upload-source", "Ingest a document as an attachment, without compiling it",
		func(ctx context.Context, in *struct {
			server.Holder
			Shared bool `query:"shared"`
			Body   document.Attachment
		}) (Findings, error) {
			return as(ctx, w, in.Holder, Request{Name: document.Attachments + "/" + document.SafeName(in.Body.Name), Shared: in.Shared}, func(c call) (Findings, error) {
				c.sent, c.Batches = append([]byte{}, in.Body.Data...), -1
				return c.do(ctx, "ingest")
			})
		})
}
