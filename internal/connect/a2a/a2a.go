// Package a2a is the tool by which an agent asks other agents, over A2A 1.0.
package a2a

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/a2aproject/a2a-go/v2/a2a"
	"github.com/a2aproject/a2a-go/v2/a2aclient"

	"chela/internal/store"
	"chela/internal/textfile"
	"chela/internal/tool"
)

// patience is how long one call waits for a task, unless the settings say otherwise.
const patience = 2 * time.Minute

type args struct {
	Agent  string `json:"agent"`
	Text   string `json:"text,omitempty" jsonschema:"complete in itself, or the answer to its question"`
	Action string `json:"action,omitempty" jsonschema:"send (default) follows up; new starts afresh; wait or cancel its task; describe"`
}

func (in args) effect() tool.Effect {
	action := cmp.Or(strings.ToLower(in.Action), "send")
	effect := tool.Effect{Kind: tool.Write, Service: &tool.Service{Name: in.Agent, Action: "send"}, Summary: fmt.Sprintf("%s %s %.200s", action, in.Agent, textfile.OneLine(in.Text))}
	switch action {
	case "wait", "describe": // these send nothing that the model wrote
		effect.Kind, effect.Service.Action, effect.Service.Closed = tool.Read, action, true
	case "cancel":
		effect.Service.Action = action
	}
	return effect
}

// Tool reaches the agents that remotes returns. It is the same for every turn; Prompt names them.
func Tool(db *store.DB, remotes func() map[string]Config) tool.Tool {
	return tool.New("a2a", "Ask another agent, and wait for its answer. It sees only the text that you send.", args.effect,
		func(ctx context.Context, env tool.Env, in args) (tool.Result, error) {
			config, known := remotes()[in.Agent]
			if !known {
				return tool.Result{}, fmt.Errorf("no agent is called %.40q. %s", in.Agent, Prompt(remotes()))
			}
			text, err := (&thread{db: db, env: env, agent: in.Agent, config: config}).do(ctx, in)
			if err != nil { // it may quote the other side
				text = err.Error()
			}
			return tool.Result{Text: text, Failed: err != nil, Untrusted: "the agent " + in.Agent}, nil
		})
}

// Prompt names the agents.
func Prompt(remotes map[string]Config) string {
	names := slices.Sorted(maps.Keys(remotes))
	for i, name := range names {
		if about := remotes[name].Description; about != "" {
			names[i] += " (" + about + ")"
		}
	}
	return "Agents that the tool a2a reaches: " + strings.Join(names, ", ") + "."
}

// thread is where a conversation stands with one agent.
type thread struct {
	db     *store.DB
	env    tool.Env
	agent  string
	config Config

	context, task, state string
}

func (t *thread) do(ctx context.Context, in args) (string, error) {
	remote, card, err := t.config.connect(ctx)
	if err != nil {
		return "", fmt.Errorf("%s cannot be used: %w", t.agent, err)
	}
	defer remote.Destroy() //nolint:errcheck // it holds nothing
	action := cmp.Or(strings.ToLower(in.Action), "send")
	if action != "new" {
		_, err = store.All(ctx, t.db, func(row store.Row) (struct{}, error) { return struct{}{}, row.Scan(&t.context, &t.task, &t.state) },
			`SELECT context, task, state FROM a2a_threads WHERE conversation = $1 AND agent = $2 AND since = $3`, t.env.Conversation, t.agent, t.env.Since)
	}
	var result a2a.SendMessageResult
	switch {
	case err != nil:
	case action == "describe":
		text := card.Name + ": " + card.Description
		for _, skill := range card.Skills {
			text += "\n- " + skill.Name + ": " + skill.Description
		}
		return text, nil
	case (action == "send" || action == "new") && strings.TrimSpace(in.Text) != "":
		m := a2a.NewMessage(a2a.MessageRoleUser, a2a.NewTextPart(in.Text))
		if m.ContextID = t.context; asks(a2a.TaskState(t.state)) {
			m.TaskID = a2a.TaskID(t.task)
		}
		// Returning at once gives us the task's ID, so a long one outlives this call.
		result, err = remote.SendMessage(ctx, &a2a.SendMessageRequest{Message: m, Config: &a2a.SendMessageConfig{ReturnImmediately: true}})
		if err != nil && t.context != "" {
			err = fmt.Errorf("%w; the action new starts afresh", err)
		}
	case action != "wait" && action != "cancel":
		err = errors.New("the action must be send or new with a text, or wait, cancel or describe")
	case t.task == "":
		err = fmt.Errorf("%s has no task from this conversation", t.agent)
	case action == "wait":
		result, err = remote.GetTask(ctx, &a2a.GetTaskRequest{ID: a2a.TaskID(t.task)})
	default:
		result, err = remote.CancelTask(ctx, &a2a.CancelTaskRequest{ID: a2a.TaskID(t.task)})
	}
	if err != nil {
		return "", err
	}
	task, isTask := result.(*a2a.Task)
	if !isTask {
		m := result.(*a2a.Message)
		return words(m.Parts), t.save(&a2a.Task{ContextID: m.ContextID})
	}
	if task, err = t.follow(ctx, remote, task); err != nil {
		return "", err
	}
	return report(task)
}

func asks(state a2a.TaskState) bool {
	return state == a2a.TaskStateInputRequired || state == a2a.TaskStateAuthRequired
}

func (t *thread) save(task *a2a.Task) error {
	t.context = cmp.Or(task.ContextID, t.context)
	_, err := t.db.Exec(`INSERT INTO a2a_threads (conversation, agent, since, context, task, state) VALUES ($1, $2, $3, $4, $5, $6)
		ON CONFLICT (conversation, agent) DO UPDATE SET since = $3, context = $4, task = $5, state = $6`,
		t.env.Conversation, t.agent, t.env.Since, store.Text(t.context), store.Text(string(task.ID)), store.Text(string(task.Status.State)))
	return err
}

// follow polls a task until it ends or asks, or patience runs out. If the turn is stopped, so is the task.
func (t *thread) follow(ctx context.Context, remote *a2aclient.Client, task *a2a.Task) (_ *a2a.Task, err error) {
	id, deadline := task.ID, time.Now().Add(t.config.wait())
	settled := func() bool { return task.Status.State.Terminal() || asks(task.Status.State) }
	if err := t.save(task); err != nil || task.Status.State.Terminal() {
		return task, err
	}
	// One look comes even after a question, as a server may first return the state that our message answers.
	for pause, looked := 10*time.Millisecond, false; !looked || !settled() && time.Now().Before(deadline); pause, looked = min(pause*3/2, 2*time.Second), true {
		select {
		case <-time.After(pause):
		case <-ctx.Done():
		}
		if task, err = remote.GetTask(ctx, &a2a.GetTaskRequest{ID: id}); ctx.Err() != nil {
			last, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
			_, err = remote.CancelTask(last, &a2a.CancelTaskRequest{ID: id})
			cancel()
			return nil, errors.Join(context.Cause(ctx), err)
		} else if err != nil {
			return nil, fmt.Errorf("the task was taken, but its state is unknown; the action wait looks again: %w", err)
		}
	}
	return task, t.save(task)
}

func report(task *a2a.Task) (string, error) {
	var parts a2a.ContentParts
	for _, artifact := range task.Artifacts {
		parts = append(append(parts, cmp.Or(artifact, &a2a.Artifact{}).Parts...), a2a.NewTextPart("\n\n"))
	}
	if task.Status.Message != nil {
		parts = append(parts, task.Status.Message.Parts...)
	} else if n := len(task.History); parts == nil && n > 0 && task.History[n-1] != nil && task.History[n-1].Role == a2a.MessageRoleAgent {
		parts = task.History[n-1].Parts
	}
	switch text := words(parts); task.Status.State {
	case a2a.TaskStateCompleted:
		return cmp.Or(text, "It finished, and said nothing."), nil
	case a2a.TaskStateCanceled:
		return strings.TrimSpace("The task was cancelled. " + text), nil
	case a2a.TaskStateInputRequired:
		return "It needs an answer to go on, which your next send gives it:\n" + text, nil
	case a2a.TaskStateAuthRequired:
		return "It needs the user to authorize something, and then goes on; tell them:\n" + text, nil
	case a2a.TaskStateFailed, a2a.TaskStateRejected:
		return "", errors.New(strings.TrimSpace("It failed, or refused the task. " + text))
	default:
		return strings.TrimSpace("It is still working; the action wait goes on waiting.\n" + text), nil
	}
}

// words joins parts with nothing between texts, since a streamed answer is stored as its pieces.
func words(parts a2a.ContentParts) string {
	var text strings.Builder
	for _, part := range parts {
		switch content := cmp.Or(part, &a2a.Part{}).Content.(type) {
		case a2a.Text:
			text.WriteString(string(content))
		case a2a.URL:
			fmt.Fprintf(&text, "\n[A file: %s]\n", content)
		case a2a.Data:
			data, _ := json.Marshal(content.Value) // it was JSON
			fmt.Fprintf(&text, "\n%s\n", data)
		case a2a.Raw:
			if strings.HasPrefix(part.MediaType, "text/") {
				fmt.Fprintf(&text, "\n%s\n", strings.ToValidUTF8(string(content), ""))
			} else {
				fmt.Fprintf(&text, "\n[A file that cannot be shown: %q, %s, %d bytes]\n", part.Filename, part.MediaType, len(content))
			}
		}
	}
	return strings.TrimSpace(text.String())
}
