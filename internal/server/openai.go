package server

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"chela/internal/agent"
	"chela/internal/conversation"
	"chela/internal/journal"
)

// exchange is one request to /v1/chat/completions, once its message is stored.
type exchange struct {
	request ChatRequest
	watcher *conversation.Watcher
	seq     int64
	header  ChatCompletion
}

func (s *server) complete(w http.ResponseWriter, r *http.Request) {
	var x exchange
	body, err := io.ReadAll(r.Body)
	if err != nil {
		Refuse(w, r, statusOf(err), err.Error())
		return
	}
	if err := json.Unmarshal(body, &x.request); err != nil {
		Refuse(w, r, http.StatusBadRequest, "The body is not a valid request: "+err.Error())
		return
	}
	input, err := x.request.input()
	input.From = By(r.Context())
	if err != nil {
		Refuse(w, r, http.StatusBadRequest, err.Error())
		return
	}
	key := journal.Key{Agent: cmp.Or(x.request.Model, agent.Default), Owner: input.From.ID, Name: x.request.User}
	if key.Name == "" {
		key.Name = newName("api-", 20)
	}
	id, err := s.open(r.Context(), key)
	if err == nil {
		x.watcher, err = s.Runner.Watch(r.Context(), id, conversation.Now)
	}
	if err == nil {
		defer x.watcher.Close()
		x.seq, err = s.Runner.Submit(r.Context(), id, input)
	}
	if err != nil {
		Refuse(w, r, statusOf(err), err.Error())
		return
	}
	x.header = ChatCompletion{ID: fmt.Sprintf("chatcmpl-%s-%d", id, x.seq), Created: time.Now().Unix(), Model: key.Agent}
	if x.request.Stream {
		err = x.stream(r.Context(), openStream(w))
	} else {
		err = x.whole(w, r)
	}
	// No one can come back for the answer in a conversation with no name, so leaving stops the turn.
	if errors.Is(err, context.Canceled) && x.request.User == "" {
		if _, err := s.Runner.Submit(context.Background(), id, conversation.Input{From: input.From, Text: "/stop"}); err != nil {
			slog.Warn("cannot stop an abandoned turn", "conversation", id, "error", err)
		}
	}
}

// await returns the event that ends the exchange, after showing each one of its turn to see.
func (x *exchange) await(next func() (conversation.Event, error), see func(conversation.Event)) (conversation.End, error) {
	for ours := false; ; {
		e, err := next()
		switch {
		case err != nil:
			return conversation.End{}, err
		case e.Status != nil && e.Status.Stalled:
			return conversation.End{}, errors.New(e.Status.Text)
		case e.Answers(x.seq) && e.Notice != nil:
			return conversation.End{Text: e.Notice.Text}, nil
		case e.Answers(x.seq) && e.End.Outcome == conversation.Failed:
			return *e.End, turnError(e.End.Text)
		case e.Answers(x.seq):
			return *e.End, nil
		case e.Takes(x.seq):
			ours = true
		case ours:
			see(e)
		}
	}
}

type turnError string

func (e turnError) Error() string { return string(e) }

func failure(err error) int {
	if _, ok := errors.AsType[turnError](err); ok {
		return http.StatusBadGateway
	}
	return http.StatusServiceUnavailable
}

func (x *exchange) whole(w http.ResponseWriter, r *http.Request) error {
	end, err := x.await(func() (conversation.Event, error) { return x.watcher.Next(r.Context()) }, func(conversation.Event) {})
	if err != nil {
		// The message is stored and its tools may have run, so the official clients must not send it again by themselves.
		w.Header().Set("X-Should-Retry", "false")
		Refuse(w, r, failure(err), err.Error())
		return err
	}
	answer := x.header
	answer.Object, answer.Usage = "chat.completion", usageOf(end.Usage)
	answer.Choices = []ChatChoice{{Message: &ChatText{Role: "assistant", Content: &end.Text}, FinishReason: finishReason(end)}}
	WriteJSON(w, http.StatusOK, answer)
	return nil
}

func (x *exchange) stream(ctx context.Context, out eventStream) error {
	chunk := x.header
	chunk.Object = "chat.completion.chunk"
	send := func(delta ChatText, finish *string) {
		chunk.Choices = []ChatChoice{{Delta: &delta, FinishReason: finish}}
		out.send(0, chunk)
	}
	send(ChatText{Role: "assistant", Content: new("")}, nil)
	var draft conversation.Draft
	gap := ""
	end, err := x.await(func() (conversation.Event, error) { return out.next(ctx, x.watcher) }, func(e conversation.Event) {
		if e.Delta != nil && e.Delta.Thinking != "" {
			send(ChatText{Reasoning: e.Delta.Thinking}, nil)
		}
		if more := draft.Add(e); more != "" {
			gap = "\n\n"
			send(ChatText{Content: &more}, nil)
		}
	})
	if err != nil {
		out.send(0, newOpenAIError(failure(err), err.Error()))
		return err
	}
	if end.Outcome != conversation.Answered || gap == "" {
		send(ChatText{Content: new(gap + end.Text)}, nil)
	}
	send(ChatText{}, finishReason(end))
	if x.request.StreamOptions.IncludeUsage {
		chunk.Choices, chunk.Usage = []ChatChoice{}, usageOf(end.Usage)
		out.send(0, chunk)
	}
	out.write("data: [DONE]\n\n")
	return nil
}

func (s *server) models(w http.ResponseWriter, r *http.Request) {
	names, err := s.agents(r.Context())
	one := r.PathValue("agent")
	if err == nil && one != "" && !slices.Contains(names, one) {
		err = fmt.Errorf("%w as %.60q; the agents are: %s", agent.ErrUnknown, one, strings.Join(names, ", "))
	}
	if err != nil {
		Refuse(w, r, statusOf(err), err.Error())
		return
	}
	describe := func(name string) ChatModel { return ChatModel{ID: name, Object: "model", OwnedBy: "chela"} }
	if one != "" {
		WriteJSON(w, http.StatusOK, describe(one))
		return
	}
	list := ChatModels{Object: "list", Data: []ChatModel{}}
	for _, name := range names {
		list.Data = append(list.Data, describe(name))
	}
	WriteJSON(w, http.StatusOK, list)
}
