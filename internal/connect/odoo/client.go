// Package odoo gives agents the records of an Odoo server, through its external API: JSON-2 from
// version 19, and JSON-RPC before that. People name things, and this package finds Odoo's models, fields and IDs.
package odoo

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"strings"
	"time"

	"chela/internal/egress"
	"chela/internal/secret"
	"chela/internal/textfile"
)

const (
	source    = "Odoo"
	callTime  = 2 * time.Minute
	maxAnswer = 8 << 20
	// firstJSON2 is the first version with JSON-2, and with formatted_read_group.
	firstJSON2 = 19
)

type object = map[string]any

// Login is what a person types to connect.
type Login struct {
	URL      string `json:"url" doc:"The address of any page of Odoo"`
	Database string `json:"database,omitempty" doc:"Needed only where the server has several, or hides them"`
	User     string `json:"user,omitempty" doc:"The login, often a mail address; needed before Odoo 19"`
	Key      string `json:"key,omitempty" doc:"An API key. No route returns it"`
}

// account is a Login that worked, with what Odoo then said of itself and of the user.
type account struct {
	Login
	Version  int    `json:"version"`
	UID      int    `json:"uid"`
	Name     string `json:"name"`
	Zone     string `json:"zone"`
	Language string `json:"language"`
}

// refusal is Odoo's own no, after which it has rolled the call back. Any other error leaves the outcome open.
type refusal struct{ error }

// post reads the answer to a JSON request. It follows no redirect, which could take the key elsewhere.
func (a account) post(ctx context.Context, method, path string, body, out any) error {
	ctx, cancel := context.WithTimeout(ctx, callTime)
	defer cancel()
	var data []byte
	if body != nil {
		data, _ = json.Marshal(body) // of plain values
	}
	req, err := http.NewRequestWithContext(ctx, method, a.URL+path, bytes.NewReader(data))
	if err != nil {
		return err
	}
	req.Header = http.Header{"Content-Type": {"application/json"}, "User-Agent": {"Chela"}}
	json2 := strings.HasPrefix(path, "/json/2/")
	if json2 {
		if req.Header.Set("Authorization", "bearer "+a.Key); a.Database != "" {
			req.Header.Set("X-Odoo-Database", a.Database)
		}
	}
	resp, err := (&http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}).Do(req)
	if err != nil {
		return fmt.Errorf("Odoo did not answer: %w", err)
	}
	defer resp.Body.Close()
	data, err = io.ReadAll(io.LimitReader(resp.Body, maxAnswer))
	var fault fault
	switch {
	case err != nil:
		return fmt.Errorf("Odoo's answer broke off: %w", err)
	case len(data) == maxAnswer:
		return errors.New("Odoo's answer is too large; ask for fewer fields")
	case resp.StatusCode == http.StatusOK && json.Unmarshal(data, out) == nil:
		return nil
	case json.Unmarshal(data, &fault) == nil && fault.Name != "":
		return a.refused(fault)
	case resp.Header.Get("Location") != "":
		return fmt.Errorf("%s leads on to %.200s; connect to that address", a.URL, resp.Header.Get("Location"))
	case json2 && resp.StatusCode == http.StatusNotFound:
		return errors.New("Odoo has selected no database; name one that it has")
	}
	return fmt.Errorf("%s answered with HTTP %d, and not as Odoo does", a.URL, resp.StatusCode)
}

// fault is a Python exception, as both APIs write it.
type fault struct{ Name, Message string }

func (a account) refused(f fault) error {
	if strings.HasSuffix(f.Name, ".AccessDenied") || strings.HasSuffix(f.Name, ".Unauthorized") {
		return refusal{errors.New("Odoo does not accept the API key, which may have expired; make another, and connect with it")}
	}
	return refusal{fmt.Errorf("Odoo refused: %.600s", secret.NewRedactor([]string{a.Key}).Redact(textfile.OneLine(cmp.Or(f.Message, f.Name))))}
}

func (a account) rpc(ctx context.Context, service, method string, out any, args ...any) error {
	var answer struct {
		JSONRPC string
		Result  json.RawMessage
		Error   *struct{ Data fault }
	}
	call := object{"jsonrpc": "2.0", "id": 1, "method": "call", "params": object{"service": service, "method": method, "args": append([]any{}, args...)}}
	switch err := a.post(ctx, http.MethodPost, "/jsonrpc", call, &answer); {
	case err != nil:
		return err
	case answer.JSONRPC == "":
		return fmt.Errorf("%s does not answer as Odoo does", a.URL)
	case answer.Error != nil:
		return a.refused(answer.Error.Data)
	case answer.Result == nil: // Python's None
		return nil
	}
	return json.Unmarshal(answer.Result, out)
}

// call runs a model's method. Its arguments have the names that JSON-2 gives them.
func (a account) call(ctx context.Context, model, method string, args object, out any) error {
	setting := object{"tz": cmp.Or(a.Zone, "UTC"), "lang": cmp.Or(a.Language, "en_US")}
	more, _ := args["context"].(object)
	maps.Copy(setting, more)
	named := object{}
	maps.Copy(named, args)
	if named["context"] = setting; a.Version >= firstJSON2 {
		return a.post(ctx, http.MethodPost, "/json/2/"+url.PathEscape(model)+"/"+method, named, out)
	}
	placed := []any{} // older versions differ in these names, and take them by position
	for _, name := range []string{"ids", "vals", "vals_list", "domain"} {
		if value, given := named[name]; given {
			placed = append(placed, value)
			delete(named, name)
		}
	}
	return a.rpc(ctx, "object", "execute_kw", out, a.Database, a.UID, a.Key, model, method, placed, named)
}

// version returns the major number, as of "18.0+e" or "saas~18.3". It sends no key.
func (a account) version(ctx context.Context) (major int, err error) {
	var said struct {
		Version string
		Older   string `json:"server_version"`
	}
	if a.post(ctx, http.MethodGet, "/web/version", nil, &said) != nil || said.Version == "" {
		err = a.rpc(ctx, "common", "version", &said)
	}
	if _, unread := fmt.Sscanf(strings.TrimPrefix(cmp.Or(said.Version, said.Older), "saas~"), "%d", &major); err == nil && unread != nil {
		err = fmt.Errorf("%s does not answer as Odoo does", a.URL)
	}
	return major, err
}

// signIn tries a login. It changes nothing in Odoo.
func signIn(ctx context.Context, login Login) (a account, err error) {
	address := strings.TrimSpace(login.URL)
	if host, _, _ := strings.Cut(address, "/"); !strings.Contains(address, "://") {
		address = map[bool]string{false: "https://", true: "http://"}[egress.Local(host)] + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" || u.Scheme != "https" && u.Scheme != "http" {
		return a, errors.New("the address must be one such as https://example.odoo.com")
	}
	a.Login = Login{u.Scheme + "://" + u.Host, strings.TrimSpace(cmp.Or(login.Database, u.Query().Get("db"))), strings.TrimSpace(login.User), strings.TrimSpace(login.Key)}
	if a.Key == "" {
		return a, errors.New("an API key is needed; Odoo makes one in your preferences, under Security")
	} else if a.Version, err = a.version(ctx); err != nil {
		return a, err
	} else if a.Version < firstJSON2 {
		err = a.authenticate(ctx, u.Hostname())
	} else {
		var me struct{ UID int }
		err = a.call(ctx, "res.users", "context_get", nil, &me)
		a.UID = me.UID
	}
	var users []object
	if err == nil {
		err = a.call(ctx, "res.users", "read", object{"ids": []int{a.UID}, "fields": []string{"name", "tz", "lang"}}, &users)
	}
	for _, me := range users { // what is not set is false
		a.Name, _ = me["name"].(string)
		a.Zone, _ = me["tz"].(string)
		a.Language, _ = me["lang"].(string)
	}
	return a, err
}

func (a *account) authenticate(ctx context.Context, host string) error {
	var names []string
	if name, hosted := strings.CutSuffix(host, ".odoo.com"); a.Database == "" && hosted && !strings.Contains(name, ".") {
		a.Database = name
	} else if a.Database == "" && a.rpc(ctx, "db", "list", &names) == nil && len(names) == 1 {
		a.Database = names[0]
	}
	if a.User == "" {
		return fmt.Errorf("Odoo %d also needs the user's login", a.Version)
	} else if a.Database == "" {
		return fmt.Errorf("Odoo %d also needs the name of the database %.200s", a.Version, strings.Join(names, " or "))
	}
	var uid any
	err := a.rpc(ctx, "common", "authenticate", &uid, a.Database, a.User, a.Key, object{})
	if a.UID = idOf(uid); err == nil && a.UID == 0 {
		err = errors.New("Odoo does not accept this login with this API key")
	}
	return err
}
