package server

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"chela/internal/agent"
	"chela/internal/conversation"
	"chela/internal/document"
	"chela/internal/guard"
	"chela/internal/journal"
	"chela/internal/people"
)

// OpenRequest names a conversation of the caller's.
type OpenRequest struct {
	Agent string `json:"agent,omitempty" doc:"The agent's name; main if absent"`
	Name  string `json:"name,omitempty" doc:"If absent, a new conversation gets a made-up name"`
}

// SendRequest is a message or a slash command.
type SendRequest struct {
	Text     string                `json:"text" required:"false"`
	Images   [][]byte              `json:"images,omitempty" doc:"Up to 10 image files, each in base64. With one, text may be empty"`
	Files    []document.Attachment `json:"files,omitempty" maxItems:"10" doc:"Documents, each with its bytes in base64. With one, text may be empty"`
	Dir      string                `json:"dir,omitempty" doc:"An absolute path: the workspace from this message on"`
	Mode     guard.Mode            `json:"mode,omitempty" doc:"read-only, ask, workspace or full: the mode from this message on"`
	Drill    bool                  `json:"drill,omitempty" doc:"A safety test: its blocks do not raise the threat level"`
	Attended bool                  `json:"attended,omitempty" doc:"Someone will answer requests for approval; otherwise they are denied"`
	Shows    bool                  `json:"shows,omitempty" doc:"The client shows the workspace's files that an answer links to, and the model is told so"`
	Spoken   bool                  `json:"spoken,omitempty" doc:"The text was transcribed from speech, so it is never a command, and the model is told so"`
	Key      string                `json:"key,omitempty" maxLength:"200" doc:"Makes sending again safe: a second message with this key gets 409"`
}

// Receipt says that a message is on disk.
type Receipt struct {
	Seq int64 `json:"seq" doc:"The answer is the notice with this number, or the end event that lists it"`
}

// InConversation is the path parameter of a conversation's routes.
type InConversation struct {
	ID string `path:"id" pattern:"^[0-9a-f]+$"`
}

// newName makes a name that is short enough to type, and sorts by date.
func newName(prefix string, random int) string {
	return prefix + time.Now().Format("20060102-") + strings.ToLower(rand.Text()[:random])
}

func (s *server) open(ctx context.Context, key journal.Key) (string, error) {
	if err := MayUse(ctx, key.Agent); err != nil {
		return "", err
	}
	return s.Runner.Open(ctx, key)
}

// shown keeps the agent's instructions, and the causes of failures, from all but the owner. An event's parts are shared, so it changes copies.
func shown(ctx context.Context, e conversation.Event) conversation.Event {
	switch {
	case Owns(ctx):
	case e.Prompt != nil:
		e.Prompt = &conversation.Prompt{}
	case e.End != nil:
		e.End = new(*e.End)
		e.End.Cause = ""
	case e.Compaction != nil && e.Compaction.Problem != "":
		e.Compaction = new(*e.Compaction)
		e.Compaction.Problem = "the owner can see why"
	}
	return e
}

func (s *server) conversationRoutes(api huma.API) {
	r := s.Runner
	get := func(ctx context.Context, in *InConversation) (journal.Conversation, error) {
		c, err := journal.Get(ctx, r.DB, in.ID)
		if err != nil {
			err = fmt.Errorf("conversation %s: %w", in.ID, err)
		}
		return c, err
	}
	Route(api, http.MethodGet, "/api/conversations", "list-conversations", "List conversations, the latest first",
		func(ctx context.Context, in *struct {
			Whose
			Limit  int `query:"limit" default:"50" minimum:"1" maximum:"1000"`
			Offset int `query:"offset" minimum:"0"`
		}) ([]journal.Conversation, error) {
			return journal.Recent(ctx, r.DB, in.Owner, in.Limit, in.Offset)
		})
	Route(api, http.MethodPost, "/api/conversations", "open-conversation", "Find a conversation by name, or create it",
		func(ctx context.Context, in *struct{ Body OpenRequest }) (journal.Conversation, error) {
			id, err := s.open(ctx, journal.Key{Agent: cmp.Or(in.Body.Agent, agent.Default), Owner: By(ctx).ID, Name: cmp.Or(in.Body.Name, newName("", 8))})
			if err != nil {
				return journal.Conversation{}, err
			}
			return get(ctx, &InConversation{id})
		})
	Route(api, http.MethodGet, "/api/conversations/{id}", "get-conversation", "Get a conversation", get)
	Route(api, http.MethodGet, "/api/conversations/{id}/settings", "get-settings", "Get the model and the workspace that a conversation has chosen",
		func(ctx context.Context, in *InConversation) (conversation.Settings, error) {
			return r.Settings(ctx, in.ID)
		})
	Route(api, http.MethodGet, "/api/conversations/{id}/controls", "get-controls", "Get a conversation's mode, and its slash commands with those of skills and MCP prompts",
		func(ctx context.Context, in *struct {
			InConversation
			Dir string `query:"dir" doc:"The workspace that the next message will name"`
		}) (Controls, error) {
			return s.controls(ctx, in.ID, in.Dir)
		})
	Route(api, http.MethodPost, "/api/conversations/{id}/messages", "send-message", "Store a message or a slash command, and start or steer a turn",
		func(ctx context.Context, in *struct {
			InConversation
			Body SendRequest
		}) (Receipt, error) {
			if !Owns(ctx) && (in.Body.Dir != "" || in.Body.Mode != "" || in.Body.Drill) {
				return Receipt{}, huma.Error403Forbidden("Only the owner can give a folder or a mode, or run a drill.")
			} else if !By(ctx).Role.AtLeast(people.Member) && slices.ContainsFunc(in.Body.Files, document.Attachment.IsSound) { // no budget counts hearing it
				return Receipt{}, huma.Error403Forbidden("Guests cannot send recordings here.")
			}
			input := conversation.Input{From: By(ctx), Text: in.Body.Text, Images: in.Body.Images, Dir: in.Body.Dir, Mode: in.Body.Mode, Drill: in.Body.Drill, Attended: in.Body.Attended, Shows: in.Body.Shows, Spoken: in.Body.Spoken}
			if in.Body.Key != "" {
				input.Key = fmt.Sprintf("api:%s:%q", in.ID, in.Body.Key)
			}
			if err := Attach(ctx, r, in.ID, &input, in.Body.Files); err != nil {
				return Receipt{}, err
			}
			seq, err := r.Submit(ctx, in.ID, input)
			return Receipt{seq}, err
		})
	Route(api, http.MethodGet, "/api/conversations/{id}/events", "list-events", "Read stored events in order",
		func(ctx context.Context, in *struct {
			InConversation
			After int64 `query:"after" minimum:"0"`
			Limit int   `query:"limit" default:"500" minimum:"1" maximum:"1000"`
		}) ([]conversation.Event, error) {
			if _, err := get(ctx, &in.InConversation); err != nil {
				return nil, err
			}
			events, err := r.Events(ctx, in.ID, in.After, in.Limit)
			for i, e := range events {
				events[i] = shown(ctx, e)
			}
			return events, err
		})
	Register(api, huma.Operation{
		Method: http.MethodGet, Path: "/api/conversations/{id}/stream", OperationID: "stream-events",
		Summary:   "Follow a conversation as server-sent events, resuming by number",
		Responses: map[string]*huma.Response{"200": described[conversation.Event](api, "One event in each data line", "text/event-stream")},
	}, s.stream)
}

// Controls are what a client offers beside the text box.
type Controls struct {
	Mode     guard.Mode              `json:"mode" enum:"read-only,ask,workspace,full"`
	Commands []conversation.Shortcut `json:"commands"`
	Models   []string                `json:"models" doc:"The names that /model takes"`
	Model    string                  `json:"model,omitempty" doc:"The one that was chosen, if any"`
}

func (s *server) controls(ctx context.Context, id, dir string) (out Controls, err error) {
	c, err := journal.Get(ctx, s.Runner.DB, id)
	if err != nil {
		return out, fmt.Errorf("conversation %s: %w", id, err)
	}
	if dir != "" && !Owns(ctx) {
		return out, errOthers()
	} else if dir != "" {
		if dir, err = s.Runner.Agents.CheckDir(dir); err != nil {
			return out, conversation.Refuse("%w", err)
		}
	}
	settings, err := s.Runner.Settings(ctx, id)
	if err != nil {
		return out, err
	}
	for _, command := range conversation.Commands() {
		out.Commands = append(out.Commands, conversation.Shortcut{Name: command.Name, Help: command.Help})
	}
	more, err := s.Runner.Shortcuts(ctx, id, conversation.Input{From: By(ctx), Dir: dir})
	return Controls{cmp.Or(settings.Mode, s.Runner.Guard.Policy(c.Agent).Mode, guard.Workspace), append(out.Commands, more...), s.Runner.Models.Names(), settings.Model}, err
}

// Attach stores files in the workspace of a conversation's audience, and adds them to a message as untrusted content.
func Attach(ctx context.Context, r *conversation.Runner, id string, in *conversation.Input, files []document.Attachment) error {
	if len(files) == 0 {
		return nil
	}
	c, err := journal.Get(ctx, r.DB, id)
	if err != nil {
		return err
	}
	settings, err := r.Settings(ctx, id)
	if err != nil {
		return err
	}
	if text := strings.TrimSpace(in.Text); text == "" || text[0] == '/' && !strings.HasPrefix(text, "/plan ") { // a command would drop the files
		in.Text = strings.TrimSpace("(a file) " + text)
	}
	for i, f := range files {
		if r.Hear != nil && f.IsSound() {
			files[i].Read = r.Hear
		}
	}
	in.Errand.Untrusted = "an attachment"
	in.Errand.Context, err = document.Attach(ctx, r.Agents.Workspace(c.Agent, c.Owner), in.Dir+settings.Dir != "", files)
	return err
}

func (s *server) stream(ctx context.Context, in *struct {
	InConversation
	After int64 `query:"after" minimum:"0" doc:"Start after the event with this number"`
	Last  int64 `header:"Last-Event-ID" minimum:"0"`
}) (*huma.StreamResponse, error) {
	watcher, err := s.Runner.Watch(ctx, in.ID, max(in.After, in.Last))
	if err != nil {
		return nil, answerFor(ctx, err)
	}
	return &huma.StreamResponse{Body: func(exchange huma.Context) {
		defer watcher.Close()
		_, w := humago.Unwrap(exchange)
		for out := openStream(w); ; {
			e, err := out.next(ctx, watcher)
			if err != nil {
				return // the client resumes from the last number that it saw
			}
			out.send(e.Seq, shown(ctx, e))
		}
	}}, nil
}
