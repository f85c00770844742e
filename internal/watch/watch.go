// Package watch takes a cheap look at a page, feed, file, folder or command, and says what changed
// since the last. Each look is a tool call, so that the guard judges it like any other.
package watch

import (
	"context"
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"regexp"
	"strings"
	"unicode"

	"github.com/aymanbagabas/go-udiff"
	"github.com/charmbracelet/x/ansi"

	"chela/internal/sandbox"
	"chela/internal/textfile"
	"chela/internal/tool"
	"chela/internal/tools/web"
)

const (
	maxBytes  = 20 << 20  // of a download, or of a command's output
	maxKept   = 250 << 10 // of text, from one look to the next
	maxReport = 8 << 10
)

// Source is what is watched: a Command, or else a Target, which is an http(s) URL or a path.
// Match is a regular expression that keeps only some lines, names or feed items, in any letter case.
type Source struct{ Target, Command, Match string }

// state is what a look leaves for the next. It is stored as a line of JSON, and then Text.
type state struct {
	Kind string `json:"kind"`
	// Stamp and ETag tell without reading that nothing changed.
	Stamp string `json:"stamp,omitempty"`
	ETag  string `json:"etag,omitempty"`
	// Length and Sum are of the whole text, of which Text may be only the start.
	Length int    `json:"length,omitempty"`
	Sum    string `json:"sum,omitempty"`
	Text   string `json:"-"`
	// Offset is how far a file was read, and Mark recognises what came before that.
	Offset int64  `json:"offset,omitempty"`
	Mark   string `json:"mark,omitempty"`
	Exit   int    `json:"exit,omitempty"`
}

// look is one comparison. On the first, old is zero.
type look struct {
	old, now state
	match    *regexp.Regexp
}

// Tool returns a call that compares src with *seen, and stores there what it saw unless it fails.
// Its text is what changed, and is empty on the first look.
func Tool(box *sandbox.Sandbox, src Source, seen *string) (t tool.Tool, args string) {
	return oneOff(src, func(ctx context.Context, env tool.Env) (result tool.Result, err error) {
		var l look
		if l.match, err = regexp.Compile("(?i)" + src.Match); err != nil {
			return result, err
		}
		if head, text, _ := strings.Cut(*seen, "\n"); json.Unmarshal([]byte(head), &l.old) == nil {
			l.old.Text = text
		}
		switch {
		case src.Command != "":
			result, err = l.command(ctx, box, env, src.Command)
		case isURL(src.Target):
			result = l.url(ctx, env, src.Target)
		default:
			result.Text, err = l.path(ctx, env.Dir, src.Target)
		}
		if err != nil || result.Failed {
			return result, err
		}
		head, err := json.Marshal(l.now)
		if *seen = string(head) + "\n" + l.now.Text; l.old.Kind == "" {
			result.Text = ""
		}
		if result.Text = strings.TrimRight(clean(result.Text), "\n"); len(result.Text) > maxReport {
			result.Text = clip(result.Text, maxReport) + "\n[More has changed than is shown.]"
		}
		return result, err
	})
}

// Read returns a call that puts the bytes of a URL or a file in *into. Its errors never hold a URL's path or query, which may be secret.
func Read(target string, into *[]byte) (t tool.Tool, args string) {
	if scheme, rest, _ := strings.Cut(strings.TrimSpace(target), "://"); strings.HasPrefix(strings.ToLower(scheme), "webcal") && rest != "" {
		target = "https://" + rest
	}
	return oneOff(Source{Target: target}, func(ctx context.Context, env tool.Env) (result tool.Result, err error) {
		if !isURL(target) {
			return result, within(env.Dir, target, func(root *os.Root, name string) (err error) {
				*into, err = textfile.Read(root, name, maxBytes)
				return err
			})
		}
		result = web.Download(ctx, target, env.Access.Hosts, http.Header{}, func(_ context.Context, response *http.Response) (_ tool.Result, err error) {
			*into, err = body(response)
			return tool.Result{}, err
		})
		// Go quotes what it cannot parse, such as a redirect that repeats the address.
		result.Text, _, _ = strings.Cut(result.Text, ` "`)
		return result, nil
	})
}

// oneOff gives run the name, arguments and effect of the built-in tool that would do the same.
func oneOff(src Source, run func(context.Context, tool.Env) (tool.Result, error)) (tool.Tool, string) {
	name, key, value := "read_file", "path", src.Target
	effect := tool.Effect{Kind: tool.Read, Paths: []string{src.Target}, Summary: src.Target}
	if src.Command != "" {
		name, key, value = "shell", "command", src.Command
		effect = tool.Effect{Kind: tool.Run, Command: src.Command, Inside: true, Summary: clip(clean(src.Command), 100)}
	} else if isURL(src.Target) {
		name, key, effect = "web_fetch", "url", web.Effect(src.Target)
	}
	args, _ := json.Marshal(map[string]string{key: value}) // strings always encode
	return tool.Tool{Name: name, Prepare: func(string) (tool.Action, error) { return tool.Action{Effect: effect, Run: run}, nil }}, string(args)
}

func isURL(target string) bool {
	target = strings.ToLower(strings.TrimSpace(target))
	return strings.HasPrefix(target, "http://") || strings.HasPrefix(target, "https://")
}

func body(response *http.Response) ([]byte, error) {
	if code := response.StatusCode; code >= http.StatusMultipleChoices {
		return nil, fmt.Errorf("HTTP %d %s", code, http.StatusText(code))
	}
	data, err := io.ReadAll(io.LimitReader(response.Body, maxBytes+1))
	if len(data) > maxBytes {
		return nil, fmt.Errorf("it is larger than %d MiB", maxBytes>>20)
	}
	return data, err
}

// compare keeps the lines of text that match, and says how they differ from the last look's. Spacing is no difference.
func (l *look) compare(text string) string {
	var kept strings.Builder
	for line := range strings.Lines(clean(text)) {
		if line = textfile.OneLine(line); line != "" && l.match.MatchString(line) {
			if len(line) > 1000 { // or a change at its end would be cut from the report
				line = strings.NewReplacer(". ", ".\n", "。", "。\n").Replace(line)
			}
			kept.WriteString(line + "\n")
		}
	}
	text = kept.String()
	l.now.Length, l.now.Sum, l.now.Text = len(text), sum(text), clip(text, maxKept)
	switch n := l.old.Length; {
	case l.now.Sum == l.old.Sum:
		return ""
	case n < len(text) && sum(text[:n]) == l.old.Sum:
		return "+" + strings.ReplaceAll(strings.TrimSuffix(text[n:], "\n"), "\n", "\n+")
	case l.now.Text == l.old.Text:
		return fmt.Sprintf("Something changed after the first %d KiB, which is all that is kept to compare. A match would narrow it.", maxKept>>10)
	}
	before, after := l.old.Text+"\n", l.now.Text+"\n"
	diff, _ := udiff.ToUnifiedDiff("", "", before, udiff.Lines(before, after), 1) // its own edits always apply
	var report []string
	for _, hunk := range diff.Hunks {
		var lines string
		for _, line := range hunk.Lines {
			sign, room := " ", maxReport
			switch line.Kind {
			case udiff.Insert:
				sign = "+"
			case udiff.Delete: // what went must leave room for what came
				sign, room = "-", maxReport/2
			}
			if line.Content != "\n" && len(lines) <= room {
				lines += sign + line.Content
			}
		}
		report = append(report, lines)
	}
	return strings.Join(report, "…\n")
}

// binary describes data that is not text, and is otherwise empty.
func binary(data []byte) string {
	if !textfile.Binary(data) {
		return ""
	}
	return fmt.Sprintf("A binary file of %d bytes, with the checksum %s", len(data), sum(string(data)))
}

// clean makes text safe to store and to print.
func clean(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) && r != '\n' && r != '\t' {
			return -1
		}
		return r
	}, ansi.Strip(strings.ToValidUTF8(text, "\ufffd")))
}

// clip returns at most n bytes of text, in whole lines if that keeps most of them.
func clip(text string, n int) string {
	if len(text) <= n {
		return text
	}
	if i := strings.LastIndexByte(text[:n], '\n'); i > n/2 {
		n = i
	}
	return strings.ToValidUTF8(text[:n], "")
}

func sum(text string) string {
	whole := sha256.Sum256([]byte(text))
	return base64.RawURLEncoding.EncodeToString(whole[:8])
}
