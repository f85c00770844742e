package webapp

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/server"
	"chela/internal/store"
)

// Preferences follow a person across devices. One that is absent is left to the device.
type Preferences struct {
	Theme        string `json:"theme,omitempty" enum:"system,light,dark"`
	Language     string `json:"language,omitempty" enum:"system,en,zh-Hans,zh-Hant,ja"`
	Conversation string `json:"conversation,omitempty" pattern:"^[0-9a-f]{24}$" doc:"The one that was opened last"`
	Welcomed     string `json:"welcomed,omitempty" enum:"yes" doc:"The first steps were offered"`
}

func (p *Preferences) fields() map[string]*string {
	return map[string]*string{"theme": &p.Theme, "language": &p.Language, "conversation": &p.Conversation, "welcomed": &p.Welcomed}
}

// Preferences returns a person's.
func (d *Devices) Preferences(ctx context.Context, person string) (p Preferences, err error) {
	rows, err := store.All(ctx, d.DB, func(row store.Row) (pair [2]string, err error) {
		err = row.Scan(&pair[0], &pair[1])
		return pair, err
	},
		`SELECT name, value FROM preferences WHERE person = $1`, person)
	for _, row := range rows {
		if field := p.fields()[row[0]]; field != nil {
			*field = row[1]
		}
	}
	return p, err
}

func (d *Devices) preferenceRoutes(api huma.API) {
	server.Route(api, http.MethodGet, "/api/preferences", "get-preferences", "Get what follows a person across devices",
		func(ctx context.Context, _ *struct{}) (Preferences, error) {
			return d.Preferences(ctx, server.By(ctx).ID)
		})
	server.Route(api, http.MethodPatch, "/api/preferences", "set-preferences", "Change the preferences that are given",
		func(ctx context.Context, in *struct{ Body Preferences }) (Preferences, error) {
			for name, value := range in.Body.fields() {
				if *value == "" {
					continue
				} else if _, err := d.DB.Exec(`INSERT INTO preferences (person, name, value) VALUES ($1, $2, $3)
					ON CONFLICT (person, name) DO UPDATE SET value = $3`, server.By(ctx).ID, name, *value); err != nil {
					return in.Body, err
				}
			}
			return d.Preferences(ctx, server.By(ctx).ID)
		})
}
