package acp

import (
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/coder/acp-go-sdk"

	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/llm"
	"chela/internal/markdown"
)

// view turns a conversation's events into a session's updates.
type view struct {
	*session
	draft conversation.Draft
	// thought says that the reply being written has streamed its thinking.
	thought bool
	// reply is the number of the last one, within which alone the IDs of calls are unique. open holds its calls with the file that each names.
	reply int64
	open  map[string]string
}

func (v *view) say(text string) {
	if text != "" {
		v.update(acp.UpdateAgentMessageText(text))
	}
}

func (v *view) callID(id string) acp.ToolCallId { return acp.ToolCallId(fmt.Sprint(v.reply, "-", id)) }

// replay shows all that is stored.
func (s *session) replay(ctx context.Context) error {
	v := &view{session: s}
	for after := int64(0); ; {
		events, err := s.API.Events(ctx, s.id, after)
		if err != nil || len(events) == 0 {
			return err
		}
		for _, e := range events {
			if after = e.Seq; e.Seq == 1 && e.Body == (conversation.Body{}) {
				v.say("_Earlier messages were erased._")
			} else if e.Message != nil && !e.Message.Retry {
				v.draft = conversation.Draft{}
				s.update(acp.UpdateUserMessageText(e.Message.Text))
				for _, p := range e.Message.Pictures {
					s.update(acp.UpdateUserMessage(acp.ImageBlock(base64.StdEncoding.EncodeToString(p.Data), p.Type)))
				}
			} else if v.show(e); e.End != nil && e.End.Outcome == conversation.Failed {
				v.say("\n\n" + e.End.Text)
			}
		}
	}
}

func (v *view) show(e conversation.Event) {
	if e.Delta != nil && e.Delta.Thinking != "" {
		v.thought = true
		v.update(acp.UpdateAgentThoughtText(e.Delta.Thinking))
	}
	if e.Reply != nil {
		for _, b := range e.Reply.Message.Blocks {
			if b.Type == llm.Thinking && b.Text != "" && !v.thought {
				v.update(acp.UpdateAgentThoughtText(b.Text))
			}
		}
	}
	switch v.say(v.draft.Add(e)); {
	case e.Status != nil:
		v.update(acp.UpdateAgentThoughtText("\n\n" + e.Status.Text + "\n\n"))
	case e.Reply != nil:
		v.reply, v.thought, v.open = e.Seq, false, map[string]string{}
		for _, call := range e.Reply.Message.Calls() {
			options := []acp.ToolCallStartOpt{acp.WithStartKind(kindOf(call.Name)), acp.WithStartStatus(acp.ToolCallStatusPending)}
			if v.open[call.ID] = ""; json.Valid([]byte(call.Args)) {
				options = append(options, acp.WithStartRawInput(json.RawMessage(call.Args)))
			}
			v.update(acp.StartToolCall(v.callID(call.ID), call.Name, options...))
		}
	case e.Call != nil:
		v.begin(*e.Call)
	case e.Approval != nil:
		v.begin(e.Approval.Call)
	case e.Result != nil:
		v.finish(*e.Result)
	case e.Notice != nil && e.Notice.Job != "":
		v.say("\n\n" + e.Notice.Text + "\n\n")
	case e.End != nil && len(e.End.Notes) > 0:
		v.say("\n\n_" + markdown.Escape(strings.Join(e.End.Notes, " ")) + "_")
	}
}

func title(call conversation.Call) string {
	return conversation.Visible(strings.TrimSpace(call.Name + " " + call.Effect.Summary))
}

func kindOf(name string) acp.ToolKind {
	switch name {
	case "read_file", "list_dir":
		return acp.ToolKindRead
	case "write_file", "edit_file":
		return acp.ToolKindEdit
	case "glob", "grep", "web_search":
		return acp.ToolKindSearch
	case "shell", "process":
		return acp.ToolKindExecute
	case "web_fetch":
		return acp.ToolKindFetch
	case "todo":
		return acp.ToolKindThink
	}
	return acp.ToolKindOther
}

func (v *view) begin(call conversation.Call) {
	if _, shown := v.open[call.ID]; !shown {
		return
	}
	options := []acp.ToolCallUpdateOpt{acp.WithUpdateTitle(title(call))}
	var locations []acp.ToolCallLocation
	for _, path := range call.Effect.Paths {
		if !filepath.IsAbs(path) {
			path = filepath.Join(v.dir, path)
		}
		locations, v.open[call.ID] = append(locations, acp.ToolCallLocation{Path: path}), path
	}
	if locations != nil {
		options = append(options, acp.WithUpdateLocations(locations))
	}
	if call.Verdict == guard.Allow {
		options = append(options, acp.WithUpdateStatus(acp.ToolCallStatusInProgress))
	}
	v.update(acp.UpdateToolCall(v.callID(call.ID), options...))
}

func fenced(text string) acp.ToolCallContent {
	return acp.ToolContent(acp.TextBlock(markdown.Fenced(text)))
}

func (v *view) finish(r conversation.Result) {
	path, shown := v.open[r.ID]
	if !shown {
		return
	}
	status, content := acp.ToolCallStatusCompleted, hunks(path, r.Diff)
	if r.Failed {
		status = acp.ToolCallStatusFailed
	} else if r.Name == "todo" {
		v.update(acp.UpdatePlan(plan(r.Text)...))
	}
	if content == nil {
		content = append(content, fenced(cmp.Or(r.Text, "(no output)")))
	}
	for _, p := range r.Pictures {
		content = append(content, acp.ToolContent(acp.ImageBlock(base64.StdEncoding.EncodeToString(p.Data), p.Type)))
	}
	v.update(acp.UpdateToolCall(v.callID(r.ID), acp.WithUpdateStatus(status), acp.WithUpdateContent(content)))
}

// hunks gives each hunk of a unified diff as its text before and after, which is how editors take a change.
func hunks(path, diff string) (content []acp.ToolCallContent) {
	for _, hunk := range strings.Split(diff, "\n@@ ")[1:] {
		header, body, _ := strings.Cut(strings.TrimSuffix(hunk, "\n")+"\n", "\n")
		var before, after strings.Builder
		for line := range strings.Lines(strings.ReplaceAll(body, "\n\\ No newline at end of file\n", "\x00\n")) {
			text := strings.TrimSuffix(line[1:], "\x00\n")
			if line[0] != '+' {
				before.WriteString(text)
			}
			if line[0] != '-' {
				after.WriteString(text)
			}
		}
		if strings.HasPrefix(header, "-0,0 ") {
			content = append(content, acp.ToolDiffContent(path, after.String()))
		} else {
			content = append(content, acp.ToolDiffContent(path, after.String(), before.String()))
		}
	}
	return content
}

// plan reads the to-do tool's list.
func plan(list string) []acp.PlanEntry {
	entries := []acp.PlanEntry{}
	for line := range strings.SplitSeq(list, "\n") {
		entry := acp.PlanEntry{Priority: acp.PlanEntryPriorityMedium, Status: acp.PlanEntryStatusPending}
		var is bool
		if entry.Content, is = strings.CutPrefix(line, "- [x] "); is {
			entry.Status = acp.PlanEntryStatusCompleted
		} else if entry.Content, is = strings.CutPrefix(line, "- [ ] "); !is {
			continue
		} else if entry.Content, is = strings.CutSuffix(entry.Content, " (in progress)"); is {
			entry.Status = acp.PlanEntryStatusInProgress
		}
		entries = append(entries, entry)
	}
	return entries
}
