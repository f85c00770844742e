package email

import (
	"bytes"
	"context"
	"crypto/sha256"
	"slices"
	"strings"

	"chela/internal/channel"
	"chela/internal/mailbox"
)

func hasPrefix(text string, prefixes ...string) bool {
	text = strings.ToLower(text[:min(len(text), 60)])
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(text, prefix) })
}

func isLink(text string) bool { return hasPrefix(text, "!link ", "/link ") }

// incoming converts a mail that was proved. Its Key rests on what was signed, so that a copy which is sent again has it too.
func incoming(mail mailbox.Message, raw []byte, from channel.Sender, address string) channel.Incoming {
	_, body, _ := bytes.Cut(raw, []byte("\r\n\r\n"))
	sum := sha256.New()
	for word := range bytes.FieldsSeq(body) {
		sum.Write(word)
	}
	date, _ := mail.Header.Date()
	ids, subject := mail.Thread(), mail.Field("Subject")
	m := channel.Incoming{Key: channel.KeyOf(address, date.Unix(), mail.ID(), sum.Sum(nil)), From: from, At: channel.Address{Chat: address, Thread: threadOf(ids)}, Discreet: true}
	own, history := cutHistory(mail.Text)
	forwarded := hasPrefix(subject, "fw:", "fwd:", "wg:", "tr:", "rv:", "转发", "轉寄", "転送")
	if answers := strings.HasPrefix(mail.Field("In-Reply-To"), "<"+ours) && !forwarded; answers {
		subject, history = "", "" // the conversation has both
	} else if forwarded || history != "" || strings.Contains("\n"+own, "\n>") {
		m.Untrusted = "a forwarded or quoted mail"
	}
	if first, _, _ := strings.Cut(own, "\n"); isLink(first) || channel.AnswersApproval(first) {
		own = first // without a greeting or a name below it
	} else if own == "" && m.Untrusted == "" {
		own, subject = subject, ""
	}
	if m.Text, m.Context = own, channel.Quote("Quoted or forwarded", history); subject != "" {
		m.Context = channel.Join("\n\n", "Subject: "+subject, m.Context)
	}
	for _, f := range mail.Files {
		fetch := func(context.Context) ([]byte, error) { return f.Data, nil }
		if slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, f.Type) && len(m.Images) < 10 {
			m.Images = append(m.Images, fetch)
		} else {
			m.Files = append(m.Files, channel.Attachment{Name: f.Name, Voice: strings.HasPrefix(f.Type, "audio/"), Fetch: fetch})
		}
	}
	return m
}

// cutHistory parts what the sender wrote from the earlier mail below it. Quotations that have answers after them stay.
func cutHistory(text string) (own, history string) {
	lines := strings.Split(text, "\n")
	bare := func(i int) string {
		return strings.Trim(strings.ReplaceAll(lines[min(i, len(lines)-1)], "*", ""), " \t\u00a0")
	}
	end := len(lines)
	for i := range lines {
		if hasPrefix(bare(i), "--") && hasPrefix(strings.TrimLeft(bare(i), "- "), "original message", "forwarded message", "ursprüngliche", "原始邮件", "原始郵件") ||
			hasPrefix(bare(i), "begin forwarded message") || hasPrefix(bare(i), "from:", "von:", "de :", "de:", "发件人", "寄件者", "差出人") &&
			hasPrefix(bare(i+1), "sent:", "date:", "gesendet:", "envoyé", "enviado", "发送时间", "寄件日期", "送信日時") {
			end = i
			break
		}
	}
	// A signature may stand below the quotation. One of more than a few lines is taken for words.
	last := end
	if i := slices.Index(lines[:end], "-- "); i > 0 && !slices.ContainsFunc(lines[i:end], func(line string) bool { return strings.HasPrefix(line, ">") }) && end-i <= 8 {
		last = i
	}
	for i := last - 1; i >= 0 && (bare(i) == "" || strings.HasPrefix(lines[i], ">")); i-- {
		if bare(i) != "" {
			end = i
		}
	}
	if i := end - 1; end < last { // the line that says who wrote it, which may be folded
		for i > 0 && bare(i) == "" {
			i--
		}
		if i >= 0 && (strings.HasSuffix(bare(i), ":") || strings.HasSuffix(bare(i), "：")) {
			if i > 0 && hasPrefix(bare(i-1), "on ", "am ", "le ", "el ") && strings.Contains(lines[i-1], "20") && !strings.Contains(lines[i], "20") {
				end = i - 1
			} else if strings.Contains(lines[i], "@") || strings.Contains(lines[i], "20") && strings.Count(lines[i], ":") > 1 {
				end = i
			}
		}
	}
	history = strings.TrimSpace(strings.Join(lines[end:], "\n"))
	for end = min(end, last); end > 0 && (strings.Trim(bare(end-1), "_") == "" || end > 1 && len(lines[end-1]) < 30 && hasPrefix(bare(end-1), "sent from my ")); {
		end--
	}
	return strings.TrimSpace(strings.Join(lines[:end], "\n")), history
}
