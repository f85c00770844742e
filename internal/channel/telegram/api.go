package telegram

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strconv"
	"strings"
	"time"

	"chela/internal/channel/remote"
)

// call makes one request, which Telegram may hold for as long as held.
func (b *Bot) call(ctx context.Context, method string, held time.Duration, params, result any) error {
	ctx, cancel := context.WithTimeout(ctx, held+b.patience)
	defer cancel()
	return b.api.Post(ctx, "/bot"+b.token+"/"+method, params, &struct{ Result any }{result})
}

func judge(a remote.Answer) error {
	var r struct {
		OK          bool   `json:"ok"`
		Description string `json:"description"`
		Parameters  struct {
			RetryAfter int   `json:"retry_after"`
			MigrateTo  int64 `json:"migrate_to_chat_id"`
		} `json:"parameters"`
	}
	if json.Unmarshal(a.Body, &r) == nil && r.OK {
		return nil
	}
	refusal := a.Refusal(r.Description)
	if r.Description != "" {
		refusal.Reason += advice(a.Status, r.Description)
	}
	refusal.Permanent = refusal.Permanent && a.Status != http.StatusNotFound // which is for the token
	refusal.RetryAfter = cmp.Or(time.Duration(r.Parameters.RetryAfter)*time.Second, refusal.RetryAfter)
	if r.Parameters.MigrateTo != 0 {
		refusal.MovedTo = strconv.FormatInt(r.Parameters.MigrateTo, 10)
	}
	return refusal
}

func advice(status int, description string) string {
	switch {
	case status == http.StatusUnauthorized, status == http.StatusNotFound:
		return ". The bot token is wrong or was revoked: get one from @BotFather"
	case status == http.StatusConflict && strings.Contains(strings.ToLower(description), "webhook"):
		return ". Another service gets this bot's messages by webhook: remove that, or give Chela a bot of its own"
	case status == http.StatusConflict:
		return ". Another program polls with this token and takes some of the messages: stop it, or give Chela a bot of its own"
	}
	return ""
}
