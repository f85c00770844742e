package task

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/conversation"
	"chela/internal/markdown"
	"chela/internal/people"
	"chela/internal/server"
	"chela/internal/tool"
)

const maxListed = 60

func (b *Board) listing(ctx context.Context, owner, status string) (lines []string, untrusted string, err error) {
	tasks, err := b.List(ctx, owner, status)
	for _, t := range tasks[:min(len(tasks), maxListed)] {
		lines, untrusted = append(lines, t.String()), cmp.Or(untrusted, t.untrusted)
	}
	if len(tasks) > maxListed {
		lines = append(lines, fmt.Sprintf("And %d more.", len(tasks)-maxListed))
	}
	return lines, untrusted, err
}

// Open lists an owner's open tasks in Markdown, or returns nothing.
func (b *Board) Open(ctx context.Context, owner string) (text, untrusted string, err error) {
	lines, untrusted, err := b.listing(ctx, owner, "")
	if len(lines) > 0 {
		text = "Open tasks:\n\n- " + strings.ReplaceAll(markdown.Escape(strings.Join(lines, "\n")), "\n", "\n- ")
	}
	return text, untrusted, err
}

// Command is /tasks, which calls no model.
func (b *Board) Command(ctx context.Context, caller conversation.Caller, arg string) (string, error) {
	verb, rest, _ := strings.Cut(arg, " ")
	number, _ := strconv.ParseInt(strings.Trim(rest, " #"), 10, 64)
	edit := Edit{Status: verb}
	switch {
	case verb == "":
		text, _, err := b.Open(ctx, caller.Owner)
		return cmp.Or(text, "No task is open. Add one with `/tasks add TITLE`."), err
	case strings.EqualFold(verb, "add"):
		number, edit = 0, Edit{Title: rest}
	case number <= 0:
		return "", invalid("Send /tasks, /tasks add TITLE, or a status and a number, as in /tasks done 3.")
	}
	t, err := b.Save(ctx, caller, caller.From.Name, number, edit)
	return markdown.Escape(t.String()), err
}

type args struct {
	Action string `json:"action" jsonschema:"list, show, add or change"`
	Number int64  `json:"number,omitempty"`
	Edit
}

// Tool gives an agent the board of the conversation's audience.
func (b *Board) Tool() tool.Tool {
	return tool.New("task", "Use the task board that you share with the user. list takes a status, or all.", func(in args) tool.Effect {
		return tool.Effect{Kind: map[bool]tool.Kind{true: tool.Read, false: tool.Write}[in.Action == "list" || in.Action == "show"], Summary: strings.TrimSpace(in.Action + " " + in.Title)}
	}, func(ctx context.Context, env tool.Env, in args) (tool.Result, error) {
		caller, err := b.Runner.Caller(ctx, env.Conversation)
		switch {
		case err != nil:
			return tool.Result{}, err
		case in.Action == "list":
			lines, untrusted, err := b.listing(ctx, caller.Owner, in.Status)
			return tool.Result{Text: cmp.Or(strings.Join(lines, "\n"), "There are none."), Untrusted: untrusted}, err
		case in.Action == "show":
			detail, err := b.detail(ctx, caller.Owner, in.Number)
			return tool.Result{Text: detail.String(), Untrusted: detail.untrusted}, err
		case in.Action != "add" && in.Action != "change" || (in.Action == "add") != (in.Number == 0):
			return tool.Result{}, invalid("the action must be list, add, or with a number show or change")
		}
		t, err := b.Save(ctx, caller, caller.Agent, in.Number, in.Edit)
		return tool.Result{Text: t.String(), Untrusted: t.untrusted}, err
	}).As(tool.OnDemand)
}

// Detail is a task with its activity, the latest first.
type Detail struct {
	Task
	Activity []Activity `json:"activity"`
}

func (b *Board) detail(ctx context.Context, owner string, number int64) (d Detail, err error) {
	if d.Task, err = b.Get(ctx, owner, number); err == nil {
		d.Activity, err = b.Feed(ctx, owner, number, 100)
	}
	return d, err
}

func (d Detail) String() string {
	text := strings.TrimSpace(d.Task.String() + "\n" + d.Notes)
	for _, a := range d.Activity {
		text += "\n" + a.At.Local().Format("2006-01-02 15:04 ") + a.Actor + " " + a.Text
	}
	return text
}

// Routes adds the board to the API.
func (b *Board) Routes(api huma.API) {
	save := func(ctx context.Context, owner string, number int64, e Edit) (Task, error) {
		by := conversation.Caller{From: server.By(ctx)}
		if by.Owner = owner; !people.IsRoom(owner) {
			if _, err := people.Get(ctx, b.Runner.DB, owner); err != nil {
				return Task{}, fmt.Errorf("person %.40q: %w", owner, err)
			}
		}
		return b.Save(ctx, by, by.From.Name, number, e)
	}
	server.Route(api, http.MethodGet, "/api/tasks", "list-tasks", "List tasks in the order in which to take them up",
		func(ctx context.Context, in *struct {
			server.Whose
			Status string `query:"status" doc:"A status, or all; the default is the open ones"`
		}) ([]Task, error) {
			return b.List(ctx, in.Owner, in.Status)
		})
	server.Route(api, http.MethodPost, "/api/tasks", "add-task", "Add a task",
		func(ctx context.Context, in *struct {
			server.Whose
			Body Edit
		}) (Task, error) {
			return save(ctx, in.Owner, 0, in.Body)
		})
	server.Route(api, http.MethodGet, "/api/tasks/{number}", "get-task", "Get a task with its activity",
		func(ctx context.Context, in *struct {
			server.Whose
			Number int64 `path:"number" minimum:"1"`
		}) (Detail, error) {
			return b.detail(ctx, in.Owner, in.Number)
		})
	server.Route(api, http.MethodPatch, "/api/tasks/{number}", "change-task", "Change, move or comment on a task",
		func(ctx context.Context, in *struct {
			server.Whose
			Number int64 `path:"number" minimum:"1"`
			Body   Edit
		}) (Task, error) {
			return save(ctx, in.Owner, in.Number, in.Body)
		})
	server.Route(api, http.MethodGet, "/api/activity", "list-activity", "List the latest changes to a board's tasks",
		func(ctx context.Context, in *struct {
			server.Whose
			Limit int `query:"limit" default:"50" minimum:"1" maximum:"1000"`
		}) ([]Activity, error) {
			return b.Feed(ctx, in.Owner, 0, in.Limit)
		})
}
