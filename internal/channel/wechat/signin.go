package wechat

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"chela/internal/channel"
)

const (
	maxCodes   = 3
	signInTime = 8 * time.Minute
)

// signIn shows a new code when one expires. WeChat may send it on to another of its hosts, which becomes api_url.
func signIn(ctx context.Context, c channel.Config, show func(string), ask func(string) (string, error)) (channel.Config, error) {
	ctx, cancel := context.WithTimeout(ctx, signInTime)
	defer cancel()
	api, query := newAPI(channel.Config{APIURL: c.APIURL}), url.Values{}
	home := api.Base
	for codes := 0; ctx.Err() == nil; {
		if !query.Has("qrcode") {
			var code struct {
				QRCode string
				Link   string `json:"qrcode_img_content"`
			}
			if codes, api.Base = codes+1, home; codes > maxCodes {
				break
			} else if err := api.Post(ctx, "/ilink/bot/get_bot_qrcode?bot_type=3", fields{"local_token_list": []string{}}, &code); err != nil {
				return c, err
			}
			query.Set("qrcode", code.QRCode)
			show(code.Link)
		}
		var got struct {
			Status, BaseURL string
			Token           string `json:"bot_token"`
			Bot             string `json:"ilink_bot_id"`
			Host            string `json:"redirect_host"`
		}
		held, cancel := context.WithTimeout(ctx, 40*time.Second)
		_ = api.Get(held, "/ilink/bot/get_qrcode_status?"+query.Encode(), &got) // a poll that fails is made again
		if cancel(); got.Host != "" {
			got.BaseURL = "https://" + got.Host
		}
		if next := strings.TrimRight(got.BaseURL, "/"); next != "" && next != api.Base {
			if !api.Owns(next, "weixin.qq.com") && !api.Owns(next, "wechat.com") {
				return c, fmt.Errorf("the sign-in was sent on to %.100q, which is not WeChat's", next)
			}
			api.Base = next
		}
		switch got.Status {
		case "confirmed":
			if c.Token, c.AppID = got.Token, got.Bot; api.Base != home {
				c.APIURL = api.Base
			}
			return c, nil
		case "need_verifycode":
			number, err := ask("The number that WeChat shows on your phone")
			if err != nil {
				return c, err
			}
			query.Set("verify_code", strings.TrimSpace(number))
		case "expired", "verify_code_blocked":
			clear(query)
		case "binded_redirect":
			return c, errors.New("WeChat says that this account is connected already; disconnect the bot in WeChat, and try again")
		default:
			if got.Status == "scaned" { // so the number, if any, was right
				query.Del("verify_code")
			}
			channel.Pause(ctx, time.Second)
		}
	}
	return c, errors.New("the code was not confirmed in time; run this again")
}
