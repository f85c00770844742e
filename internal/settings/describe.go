// Package settings lets a client read and change chela.toml and the personas, and set up a first model and chat app.
package settings

import (
	"cmp"
	"fmt"
	"net/url"
	"reflect"
	"slices"
	"strings"
	"time"

	"chela/internal/channel/platforms"
	"chela/internal/config"
	"chela/internal/connect/mcp"
	"chela/internal/llm"
)

// mask stands for a secret that is set.
const mask = "••••••"

// Setting describes a key of chela.toml.
type Setting struct {
	Key  string `json:"key"`
	ID   string `json:"id" doc:"Its dotted path, without the names and numbers of items"`
	Kind string `json:"kind" enum:"text,span,whole,number,switch,list,table,named,tables" doc:"A list holds text; named and tables hold an item for each name or number"`
	// Optional tells "not set" from false, and an absent table from an empty one.
	Optional bool      `json:"optional,omitempty"`
	Secret   bool      `json:"secret,omitempty" doc:"It can be set, and is never returned"`
	Restart  bool      `json:"restart,omitempty" doc:"It counts from the next start"`
	Default  string    `json:"default,omitempty"`
	Choices  []string  `json:"choices,omitempty"`
	Keys     []Setting `json:"keys,omitempty" doc:"A table's keys, or the one description of every item"`
}

// Describe derives the description of a struct that holds its defaults. restart lists the IDs that are not live.
func Describe(defaults any, restart []string) Setting {
	return describer(restart).describe(Setting{}, reflect.ValueOf(defaults))
}

type describer []string

func (restart describer) describe(s Setting, v reflect.Value) Setting {
	if s.Optional = v.Kind() == reflect.Pointer; s.Optional {
		v = reflect.Zero(v.Type().Elem())
	}
	t := v.Type()
	s.Restart = s.Restart || slices.Contains(restart, s.ID)
	switch {
	case t == reflect.TypeFor[time.Duration]():
		s.Kind = "span"
	case t.Kind() == reflect.Bool:
		s.Kind = "switch"
	case v.CanInt() || v.CanUint():
		s.Kind = "whole"
	case v.CanFloat():
		s.Kind = "number"
	case t.Kind() == reflect.String, t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.String:
		s.Kind, s.Choices = map[bool]string{true: "text", false: "list"}[t.Kind() == reflect.String], choices(s.ID)
		s.Secret = slices.ContainsFunc([]string{"key", "keys", "token", "tokens", "secret", "password", ".env", ".headers", ".webhooks"},
			func(end string) bool { return strings.HasSuffix(s.ID, end) })
	case t.Kind() == reflect.Struct:
		keys, fields := config.Keys(t)
		for _, key := range keys {
			if field := fields[key]; key != s.Key { // a table that can hold itself is offered only once
				inner := Setting{Key: key, ID: strings.TrimPrefix(s.ID+"."+key, "."), Restart: s.Restart}
				s.Keys = append(s.Keys, restart.describe(inner, v.FieldByIndex(field.Index)))
			}
		}
		s.Kind = "table"
		return s
	default:
		item := restart.describe(Setting{ID: s.ID, Restart: s.Restart}, reflect.Zero(t.Elem()))
		s.Kind, s.Keys = map[bool]string{true: "named", false: "tables"}[t.Kind() == reflect.Map], []Setting{item}
		return s
	}
	if !v.IsZero() {
		s.Default = fmt.Sprint(v.Interface())
	}
	return s
}

func choices(id string) (all []string) {
	switch id {
	case "models.provider":
		for _, v := range llm.Vendors() {
			all = append(all, v.Name)
		}
	case "models.protocol":
		return []string{string(llm.ChatCompletions), string(llm.Responses), string(llm.Messages), string(llm.Gemini)}
	case "models.effort":
		return []string{"none", "low", "medium", "high", "xhigh", "max"}
	case "models.tier":
		return []string{"fast", "balanced", "strong", "vision"}
	case "models.strategy", "routing.strategy":
		return []string{"priority", "failover", "round-robin", "least-cost"}
	case "agents.mode":
		return []string{"read-only", "ask", "workspace", "full"}
	case "agents.hooks.when":
		return []string{"before", "after"}
	case "channels.platform":
		for _, p := range platforms.All() {
			all = append(all, p.Name)
		}
	case "log.format":
		return []string{"text", "json"}
	case "log.level":
		return []string{"debug", "info", "warn", "error"}
	case "mcp.transport":
		return []string{"stdio", "http", "sse"}
	case "voice.replies":
		return []string{"in-kind", "always", "never"}
	case "voice.hear.provider":
		return []string{"local", "openai", "groq", "siliconflow", "openai-compatible"}
	case "voice.speak.provider":
		return []string{"local", "espeak", "openai", "minimax", "openai-compatible"}
	case "sandbox.backend":
		return []string{"docker", "podman"}
	case "web.search.provider":
		return []string{"duckduckgo", "mojeek", "searxng", "brave", "tavily"}
	}
	return all
}

// at returns the description of what a path leads to.
func (s Setting) at(path []string) (Setting, bool) {
	for _, part := range path {
		i := slices.IndexFunc(s.Keys, func(inner Setting) bool {
			return s.Kind == "table" && inner.Key == part || s.Kind == "named" && part != "" && part[0] != '[' || s.Kind == "tables" && config.Index(part) >= 0
		})
		if i < 0 {
			return s, false
		}
		s = s.Keys[i]
	}
	return s, len(path) > 0
}

// isAddress reports whether the key decides where its table's secrets are sent.
func (s Setting) isAddress() bool {
	return slices.Contains([]string{"provider", "platform", "imap", "smtp"}, s.Key) || strings.HasSuffix(s.Key, "url")
}

// shown returns a written value with its secrets masked, and without what the description lacks, which may be a misplaced one.
func (s Setting) shown(value any, known []string) any {
	table, _ := value.(map[string]any)
	list, _ := value.([]any)
	switch s.Kind {
	case "table", "named":
		all := map[string]any{}
		for key, inner := range table {
			if described, ok := s.at([]string{key}); ok {
				all[key] = described.shown(inner, known)
			}
		}
		return all
	case "tables":
		all := []any{}
		for _, item := range list {
			all = append(all, s.Keys[0].shown(item, known))
		}
		return all
	}
	if _, isText := value.(string); table != nil || (s.Kind == "list") != (list != nil) {
		return nil
	} else if !isText && s.Kind != "text" && s.Kind != "list" {
		return value
	}
	all := texts(value)
	for i, secret := range s.secretAmong(all, known) {
		if u, err := url.Parse(all[i]); secret && !s.Secret && err == nil && u.Host != "" {
			all[i] = u.Scheme + "://" + u.Host + "/" + mask
		} else if secret {
			all[i] = mask
		}
	}
	if list != nil {
		return all
	}
	return all[0]
}

// texts returns a list's items, or else the one value.
func texts(value any) []string {
	list, isList := value.([]any)
	if !isList && value != nil {
		list = []any{value}
	}
	all := []string{}
	for _, item := range list {
		all = append(all, fmt.Sprint(item))
	}
	return all
}

// secretAmong says of each of a key's values whether it is or holds a secret, as an address or a command's arguments may.
func (s Setting) secretAmong(values, known []string) (secret []bool) {
	before := ""
	for _, value := range values {
		found := mcp.Config{Args: strings.Fields(value)}.Secrets()
		if found = append(found, mcp.Config{Args: []string{value}}.Secrets()...); strings.HasPrefix(before, "-") && !strings.Contains(before, "=") {
			found = append(found, mcp.Config{Args: []string{strings.Fields(before)[0], value}}.Secrets()...)
		}
		u, err := url.Parse(value)
		_, password := cmp.Or(u, &url.URL{}).User.Password()
		secret = append(secret, value != "" && (s.Secret || password || err != nil && strings.Contains(value, "://") && strings.Contains(value, "@") ||
			err == nil && u.User != nil && strings.HasPrefix(u.Scheme, "http") ||
			slices.ContainsFunc(found, func(part string) bool { return part != "" && !strings.HasPrefix(part, "${") }) ||
			slices.ContainsFunc(known, func(part string) bool { return strings.Contains(value, part) })))
		before = value
	}
	return secret
}
