package app

import (
	"chela/internal/conversation"
	"chela/internal/guard"
	"chela/internal/mailbox"
	"chela/internal/people"
	"chela/internal/tool"
	"chela/internal/tools/mail"
)

// MailConfig is the [mail] table: the owner's own mailbox.
type MailConfig = mailbox.Account

func (a *App) openMail() {
	account := func() mailbox.Account { return a.live.current().Mail }
	tools := []tool.Tool{mail.Tool(account)}
	a.runner.Extend(func(turn guard.Turn) conversation.Offer {
		if account().Address == "" || turn.Audience != people.OwnerID {
			return conversation.Offer{}
		}
		return conversation.Offer{Tools: tools}
	})
}
