package settings

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"chela/internal/brain"
	"chela/internal/config"
	"chela/internal/llm"
	"chela/internal/llm/local"
	"chela/internal/llm/provider"
	"chela/internal/llm/route"
	"chela/internal/server"
)

// TestModel makes one tiny call to a model or a coding agent.
func TestModel(ctx context.Context, home string, model llm.Config) error {
	if model.Speaks() == llm.Agent {
		return brain.Test(ctx, home, model)
	}
	return provider.Test(ctx, model)
}

// SaveModel saves a model under a name, in place of old. Its key goes to .env as keyVar, if that is given.
func SaveModel(home, name, keyVar string, model, old llm.Config) error {
	reference := ""
	if key := model.Key(); key != "" {
		// A variable of its own cannot be shadowed by the shell's, nor replace another model's key.
		if keyVar == "" {
			keyVar = "CHELA_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_")) + "_API_KEY"
		}
		// Saved even if the shell has it now: the next shell, or a service, may not.
		if err := config.SetEnv(home, keyVar, key); err != nil {
			return err
		}
		reference = "${" + keyVar + "}"
	}
	values := []config.KeyValue{{Key: "provider", Value: model.Provider}, {Key: "base_url", Value: model.BaseURL},
		{Key: "model", Value: model.Model}, {Key: "api_key", Value: reference}, {Key: "command", Value: model.Command}}
	if len(model.Access) > 0 {
		values = append(values, config.KeyValue{Key: "access", Value: model.Access})
	}
	// What was true of the model that this one replaces is not true of it, and its keys must not go to another server.
	if !strings.EqualFold(old.Provider, model.Provider) || old.BaseURL != model.BaseURL {
		values = slices.Insert(values, 0, config.KeyValue{Key: "access"}, config.KeyValue{Key: "env"}, config.KeyValue{Key: "api_keys"}, config.KeyValue{Key: "protocol"}, config.KeyValue{Key: "local"})
	}
	if old.ID() != model.ID() {
		values = append(values, config.KeyValue{Key: "context"}, config.KeyValue{Key: "vision"})
	}
	return config.Set(home, "models."+name, values)
}

// ModelChoice is a model to try.
type ModelChoice struct {
	Provider string `json:"provider"`
	BaseURL  string `json:"base_url,omitempty"`
	Model    string `json:"model,omitempty"`
	APIKey   string `json:"api_key,omitempty" doc:"Without it and without an address, the provider's usual variable is used"`
	Command  string `json:"command,omitempty" doc:"What starts an ACP agent"`
}

// VendorOffer is a provider that can be set up here.
type VendorOffer struct {
	Name    string `json:"name"`
	Title   string `json:"title"`
	Group   string `json:"group" enum:"keyed,own,agent"`
	BaseURL string `json:"base_url,omitempty" doc:"Where a server of one's own usually is"`
	Model   string `json:"model,omitempty"`
	KeyVar  string `json:"key_var,omitempty" doc:"The variable that already holds a key for it"`
}

// Setup is where a first run stands.
type Setup struct {
	Configured bool          `json:"configured" doc:"The settings name a model"`
	Found      *ModelChoice  `json:"found,omitempty" doc:"If they do not, the one that was detected, without its key"`
	Vendors    []VendorOffer `json:"vendors"`
}

func (e *Editor) setup(ctx context.Context, _ *struct{}) (s Setup, err error) {
	s.Configured = len(e.Models()) > 0
	getenv, err := config.LoadEnv(e.Home)
	if err != nil { // the settings' page reports it
		getenv = func(string) string { return "" }
	}
	for _, v := range llm.Vendors() {
		offer := VendorOffer{Name: v.Name, Title: v.Title, Group: "keyed", Model: v.Model}
		switch {
		case v.Protocol == llm.Agent && !brain.Installed(v.Name), v.Name == "local" && len(local.Shelf{Home: e.Home}.List()) == 0:
			continue
		case v.Protocol == llm.Agent:
			offer.Group = "agent"
		case v.Name == "local":
			offer.Group = "own"
		case v.KeyVar == "":
			offer.Group, offer.BaseURL = "own", v.BaseURL
		case getenv(v.KeyVar) != "":
			offer.KeyVar = v.KeyVar
		}
		s.Vendors = append(s.Vendors, offer)
	}
	if s.Configured {
		return s, nil
	} else if found, ok := provider.Detect(ctx, getenv); ok {
		s.Found = &ModelChoice{Provider: found.Provider, Model: found.Model}
		if v, _ := llm.FindVendor(found.Provider); v.KeyVar == "" && !(Setting{}).secretAmong([]string{found.BaseURL}, nil)[0] {
			s.Found.BaseURL = found.BaseURL
		}
	}
	return s, nil
}

// complete fills in what the environment holds. A vendor's key is never sent to an address that a client gives.
func (e *Editor) complete(choice ModelChoice) (model llm.Config, keyVar string, err error) {
	getenv, err := config.LoadEnv(e.Home)
	if err != nil {
		return model, "", huma.Error409Conflict(err.Error())
	} else if strings.Contains(choice.BaseURL+" "+choice.Model+" "+choice.Command, "${") {
		return model, "", huma.Error422UnprocessableEntity("A variable can be named only in chela.toml itself.")
	}
	model = llm.Config{Provider: choice.Provider, BaseURL: strings.TrimSpace(choice.BaseURL), Model: strings.TrimSpace(choice.Model), APIKey: choice.APIKey, Command: choice.Command}
	if v, _ := llm.FindVendor(choice.Provider); model.BaseURL == "" && v.KeyVar != "" {
		if model.BaseURL = getenv(v.URLVar); model.Key() == "" {
			model.APIKey, keyVar = getenv(v.KeyVar), v.KeyVar
		}
	}
	_, err = model.CheckServer()
	return model, keyVar, failed(err, model.Key())
}

// failed leaves out the key, which a server may quote, and advice that is meant for a terminal.
func failed(err error, key string) error {
	if err == nil {
		return nil
	}
	text, _, _ := strings.Cut(err.Error(), " Check api_key")
	if len(key) >= 8 {
		text = strings.ReplaceAll(text, key, mask)
	}
	return huma.Error422UnprocessableEntity(text)
}

func (e *Editor) listModels(ctx context.Context, in *struct{ Body ModelChoice }) (names []string, err error) {
	model, _, err := e.complete(in.Body)
	if err != nil {
		return nil, err
	} else if model.Provider == "local" {
		for _, weights := range (local.Shelf{Home: e.Home}).List() {
			names = append(names, weights.Name)
		}
		return names, nil
	}
	ctx, cancel := context.WithTimeout(ctx, 20*time.Second)
	defer cancel()
	names, err = provider.List(ctx, model)
	return names, failed(err, model.Key())
}

func (e *Editor) adoptModel(ctx context.Context, in *struct{ Body ModelChoice }) (done server.Done, err error) {
	model, keyVar, err := e.complete(in.Body)
	if err != nil {
		return done, err
	} else if problem := e.file().Problem; problem != "" {
		return done, huma.Error409Conflict("Nothing was saved. " + problem)
	} else if _, err := model.Check(); err != nil {
		return done, failed(err, model.Key())
	} else if err := TestModel(ctx, e.Home, model); err != nil {
		return done, failed(err, model.Key())
	} else if err := SaveModel(e.Home, route.Default, keyVar, model, e.Models()[route.Default].Config); err != nil {
		return done, err
	}
	e.Reload()
	return done, e.note("", "set models."+route.Default)
}

func (e *Editor) setupRoutes(api huma.API) {
	server.Route(api, http.MethodGet, "/api/setup", "get-setup", "Say whether a model is set, and which providers can be", e.setup)
	server.Route(api, http.MethodPost, "/api/setup/models", "list-server-models", "Ask a provider for its models", e.listModels)
	server.Route(api, http.MethodPut, "/api/setup/model", "set-up-model", "Test a model and, if it answers, make it the default", e.adoptModel)
	e.channelRoutes(api)
}
