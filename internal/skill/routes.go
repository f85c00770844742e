package skill

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/conversation"
	"chela/internal/journal"
	"chela/internal/markdown"
	"chela/internal/server"
)

// Standpoint says whose skills a request is about.
type Standpoint struct {
	Agent string `query:"agent" default:"main"`
	Owner string `query:"owner" default:"owner" doc:"A person's or a room's ID"`
	Dir   string `query:"dir" doc:"A project's folder"`
}

// Opened is a skill with the text of one of its files.
type Opened struct {
	Skill
	Text  string   `json:"text"`
	Files []string `json:"files"`
}

func (l *Library) from(p Standpoint) (view, error) {
	if err := l.Runner.Agents.Check(p.Agent); err != nil {
		return view{}, err
	}
	v, err := l.viewOf(conversation.Caller{Key: journal.Key{Agent: p.Agent, Owner: p.Owner}, Settings: conversation.Settings{Dir: p.Dir}})
	if err != nil {
		return v, conversation.Refuse("%s", err)
	}
	return v, nil
}

// Routes adds skills and their catalogue to the API.
func (l *Library) Routes(api huma.API) {
	server.Route(api, http.MethodGet, "/api/skills", "list-skills", "List or search the skills",
		func(_ context.Context, in *struct {
			Standpoint
			Query string `query:"query"`
		}) ([]Skill, error) {
			v, err := l.from(in.Standpoint)
			if err != nil {
				return nil, err
			}
			skills := v.all()
			if in.Query != "" {
				skills = l.search(skills, in.Query, 50)
			}
			for i := range skills {
				skills[i].Problems = append(skills[i].Problems, v.check(&skills[i])...)
			}
			return skills, nil
		})
	server.Route(api, http.MethodGet, "/api/skills/{name}", "read-skill", "Read a skill's manual, or another of its files",
		func(_ context.Context, in *struct {
			Standpoint
			Name string `path:"name"`
			File string `query:"file"`
		}) (o Opened, err error) {
			v, err := l.from(in.Standpoint)
			if err == nil {
				o.Skill, err = v.get(in.Name)
			}
			if err == nil {
				o.Problems, o.Files = append(o.Problems, v.check(&o.Skill)...), o.files()
				o.Text, err = o.text(o.relative(in.File))
			}
			return o, err
		})
	server.Route(api, http.MethodPost, "/api/skills/{action}", "manage-skills", "Install, vet or change skills",
		func(ctx context.Context, in *struct {
			Standpoint
			Action string `path:"action" enum:"install,update,vet,remove,revert,share,trust,grant,revoke"`
			Body   Chore
		}) ([]Upshot, error) {
			v, err := l.from(in.Standpoint)
			if err != nil {
				return nil, err
			}
			return v.do(ctx, in.Action, in.Body)
		})
	server.Route(api, http.MethodGet, "/api/skill-catalogue", "search-skill-catalogue", "Search GitHub for repositories of skills",
		func(ctx context.Context, in *struct {
			Query string `query:"query"`
		}) ([]Collection, error) {
			return l.catalogue(ctx, in.Query)
		})
}

// Command is /skills [WORDS], or /skills remove|revert NAME.
func (l *Library) Command(_ context.Context, by conversation.Caller, words string) (string, error) {
	v, err := l.viewOf(by)
	if err != nil {
		return "", err
	}
	if f := strings.Fields(strings.ToLower(words)); len(f) == 2 && slices.Contains([]string{"remove", "delete", "revert"}, f[0]) {
		return v.takeBack(by.From, strings.Replace(f[0], "delete", "remove", 1), f[1], func(_ Skill, change func() error) error { return change() })
	}
	all := slices.DeleteFunc(v.all(), func(s Skill) bool { return s.entry.ModelOnly })
	found := l.search(all, words, 30)
	if strings.TrimSpace(words) == "" {
		found = all[:min(len(all), 30)]
	}
	text := fmt.Sprintf("%d of %d skills. `/NAME` uses one, and `/skills WORDS` searches.\n", len(found), len(all))
	for _, s := range found {
		text += "\n- `/" + s.command() + "` " + markdown.Escape(clip(s.entry.Hint+" "+s.Description, 120))
	}
	return text, nil
}
