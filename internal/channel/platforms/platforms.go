// Package platforms lists the chat apps.
package platforms

import (
	"cmp"
	"fmt"
	"strings"

	"chela/internal/channel"
	"chela/internal/channel/dingtalk"
	"chela/internal/channel/discord"
	"chela/internal/channel/email"
	"chela/internal/channel/feishu"
	"chela/internal/channel/line"
	"chela/internal/channel/matrix"
	"chela/internal/channel/slack"
	"chela/internal/channel/telegram"
	"chela/internal/channel/wechat"
	"chela/internal/channel/wecom"
	"chela/internal/channel/whatsapp"
)

// All returns them in the order in which they are offered.
func All() []channel.Platform {
	return []channel.Platform{
		telegram.Platform(),
		slack.Platform(),
		discord.Platform(),
		matrix.Platform(),
		feishu.Platform(),
		dingtalk.Platform(),
		wecom.Platform(),
		wechat.Platform(),
		line.Platform(),
		whatsapp.Platform(),
		email.Platform(),
	}
}

// Find returns the platform with this name, in any letter case.
func Find(name string) (channel.Platform, error) {
	var names []string
	for _, p := range All() {
		if names = append(names, p.Name); strings.EqualFold(p.Name, strings.TrimSpace(name)) {
			return p, nil
		}
	}
	return channel.Platform{}, fmt.Errorf("there is no chat app %.40q; there are %s", name, strings.Join(names, ", "))
}

// Bot returns the bot of a table under [channels], or names the key that is wrong. One that is paused has no Channel.
func Bot(name string, c channel.Config, notes channel.Notes) (_ channel.Bot, key string, err error) {
	if name == "" || len(name) > 40 || strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-_") != "" {
		return channel.Bot{}, "", fmt.Errorf("a bot's name must be of small letters, digits, - and _")
	}
	p, err := Find(cmp.Or(c.Platform, name))
	if err != nil {
		return channel.Bot{}, "platform", err
	}
	if c, key, err = p.Settle(c); err != nil || c.Paused {
		return channel.Bot{Name: name, Config: c}, key, err
	}
	return channel.Bot{Name: name, Config: c, Channel: p.New(c, notes)}, "", nil
}
