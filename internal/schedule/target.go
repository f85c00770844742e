package schedule

import (
	"context"
	"errors"

	"chela/internal/conversation"
)

// Chat returns the conversation and the chat to which a job's turn may send files now.
func (s *Scheduler) Chat(ctx context.Context, id string) (string, conversation.Address, error) {
	var to Target
	j, err := s.Get(ctx, id)
	if now := s.now(); err == nil && j.unasked() && s.Settings().quietUntil(now).After(now) {
		err = errors.New("these are the user's quiet hours, so name the file in your answer, which waits for their end")
	} else if err == nil {
		to, err = s.targetOf(ctx, &j)
	}
	return to.Conversation, to.Address, err
}
