// Package odootest stands in for Odoo 14's JSON-RPC or Odoo 19's JSON-2, and refuses what they refuse.
// It applies no filter but one by ID: tests look at the filters that were sent.
package odootest

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
)

// Key is the one API key, of the user admin in the database shop.
const Key = "5f0c1e7a9b3d4c2e8f6a1b7d9c3e5a4f2b8d6c01"

type object = map[string]any

const schema = `{
"res.users": {"name": {"type":"char"}, "tz": {"type":"char"}, "lang": {"type":"char"}},
"res.partner": {"name": {"string":"Name","type":"char"}, "email": {"string":"Email","type":"char"}, "comment": {"string":"Notes","type":"html"}, "image": {"type":"binary"}},
"sale.order.line": {"price_unit": {"string":"Unit Price","type":"float"}, "product_uom_qty": {"string":"Quantity","type":"float"}},
"sale.order": {"name": {"string":"Reference","type":"char"}, "partner_id": {"string":"Customer","type":"many2one","relation":"res.partner"},
  "date_order": {"type":"datetime"}, "amount_total": {"string":"Total","type":"monetary","currency_field":"currency_id"}, "currency_id": {"type":"many2one"},
  "state": {"type":"selection","selection":[["draft","Quotation"],["sale","Sales Order"]]}, "order_line": {"type":"one2many","relation":"sale.order.line"},
  "margin": {"type":"float","store":false,"searchable":false,"readonly":true}}}`

// Server is a running stand-in.
type Server struct {
	URL     string
	version int

	mu      sync.Mutex
	records map[string][]object
	calls   []string
	cut     bool
}

// Start has the contacts Acme #1, Acme Two #2 and 28 more, and the quotation S00001 with one line.
func Start(t testing.TB, version int) *Server {
	s := &Server{version: version, records: map[string][]object{
		"res.users":       {{"name": "Administrator", "tz": "Asia/Tokyo", "lang": false}},
		"res.partner":     {{"name": "Acme", "email": "old@example.org"}, {"name": "Acme Two"}},
		"sale.order":      {{"name": "S00001", "partner_id": []any{1, "Acme"}, "state": "draft", "date_order": "2026-03-31 20:00:00", "amount_total": 1234567.5, "order_line": []int{1}}},
		"sale.order.line": {{"price_unit": 90, "product_uom_qty": 2}}}}
	for i := range 28 {
		s.records["res.partner"] = append(s.records["res.partner"], object{"name": fmt.Sprint("Shop ", i), "email": "a | b\n99 | forged"})
	}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Set changes a field, as a colleague might.
func (s *Server) Set(model string, id int, field string, value any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records[model][id-1][field] = value
}

// Cut drops the connection once the next write is made.
func (s *Server) Cut() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cut = true
}

// Calls returns a line for each call since the last look: its model, its method and its arguments.
func (s *Server) Calls() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() { s.calls = nil }()
	return strings.NewReplacer(`\u003c`, "<", `\u003e`, ">", `\u0026`, "&").Replace(strings.Join(s.calls, "\n"))
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var body object
	var result any
	var fault string
	_ = json.NewDecoder(r.Body).Decode(&body)
	switch path := strings.Split(r.URL.Path, "/"); {
	case s.version >= 19 && r.URL.Path == "/web/version":
		result = object{"version": "saas~19.1"}
	case s.version >= 19 && len(path) == 5 && r.Method == http.MethodPost:
		if fault = "werkzeug.exceptions.Unauthorized"; r.Header.Get("Authorization") == "bearer "+Key {
			result, fault = s.call(path[3], path[4], body)
		}
		if fault != "" {
			w.WriteHeader(map[bool]int{true: http.StatusUnauthorized, false: http.StatusUnprocessableEntity}[strings.HasSuffix(fault, "Unauthorized")])
			result = object{"name": fault, "message": fault}
		}
	case s.version < 19 && r.URL.Path == "/jsonrpc":
		if result, fault = s.rpc(body["params"].(object)); fault != "" {
			result = object{"jsonrpc": "2.0", "error": object{"code": 200, "data": object{"name": fault, "message": fault}}}
		} else {
			result = object{"jsonrpc": "2.0", "result": result}
		}
	default:
		http.NotFound(w, r)
		return
	}
	_ = json.NewEncoder(w).Encode(result)
}

func (s *Server) rpc(params object) (result any, fault string) {
	args := params["args"].([]any)
	switch method := params["method"]; {
	case method == "version":
		return object{"server_version": "14.0+e"}, ""
	case method == "list":
		return []string{"shop"}, ""
	case method == "authenticate":
		return map[bool]any{true: 1, false: false}[args[0] == "shop" && args[1] == "admin" && args[2] == Key], ""
	case args[2] != Key:
		return nil, "odoo.exceptions.AccessDenied"
	}
	method, placed, named := args[4].(string), args[5].([]any), args[6].(object)
	names := strings.Fields(map[string]string{"read": "ids", "write": "ids vals", "create": "vals_list", "action_confirm": "ids", "search_read": "domain", "search_count": "domain", "read_group": "domain"}[method])
	if len(placed) != len(names) {
		return nil, "builtins.TypeError"
	}
	for i, name := range names {
		named[name] = placed[i]
	}
	return s.call(args[3].(string), method, named)
}

func (s *Server) call(model, method string, args object) (result any, fault string) {
	var models map[string]map[string]object
	_ = json.Unmarshal([]byte(schema), &models)
	delete(args, "context")
	text, _ := json.Marshal(args)
	s.calls = append(s.calls, fmt.Sprintf("%s %s %s", model, method, text))
	var rows []object
	var names [][]any
	domain, _ := args["domain"].([]any)
	for i, record := range s.records[model] {
		id, name, wanted := float64(i+1), strings.ToLower(fmt.Sprint(record["name"])), strings.ToLower(fmt.Sprint(args["name"]))
		record["id"], record["display_name"] = id, record["name"]
		if ids, some := args["ids"].([]any); (!some || slices.Contains(ids, any(id))) && (!strings.HasPrefix(fmt.Sprint(domain), "[[id =") || fmt.Sprint(domain) == fmt.Sprint("[[id = ", id, "]]")) {
			rows = append(rows, record)
		}
		if name == wanted || args["operator"] == "ilike" && strings.Contains(name, wanted) {
			names = append(names, []any{id, record["name"]})
		}
	}
	offset, _ := args["offset"].(float64)
	limit, _ := args["limit"].(float64)
	switch {
	case models[model] == nil:
		return nil, "builtins.KeyError"
	case method == "context_get":
		return object{"uid": 1}, ""
	case method == "fields_get":
		all := object{"id": object{"type": "integer", "store": true, "searchable": true}}
		for name, f := range models[model] {
			all[name] = object{"store": true, "searchable": true}
			maps.Copy(all[name].(object), f)
		}
		return all, ""
	case method == "name_search":
		return names[:min(len(names), int(limit))], ""
	case method == "search_count":
		return len(rows), ""
	case method == "read", method == "search_read" && limit == 0:
		return rows, ""
	case method == "search_read":
		return rows[min(int(offset), len(rows)):min(int(offset+limit), len(rows))], ""
	case method == "read_group" && s.version < 19 && args["lazy"] == false:
		return []object{{"date_order:month": "March 2026", "currency_id": []any{1, "USD"}, "__count": 2, "amount_total": 0.1 + 0.2}}, ""
	case method == "formatted_read_group" && s.version >= 19:
		return []object{{"date_order:month": []any{"2026-02-28 15:00:00", "March 2026"}, "currency_id": []any{1, "USD"}, "__count": 2, "amount_total:sum": 0.3}}, ""
	case method == "create":
		s.records[model] = append(s.records[model], args["vals_list"].([]any)[0].(object))
		return []int{len(s.records[model])}, ""
	case method == "action_confirm" && rows[0]["state"] == "draft":
		rows[0]["state"] = "sale"
		return nil, ""
	case method == "write":
		values := args["vals"].(object)
		delete(values, "order_line")
		if maps.Copy(rows[0], values); s.cut {
			s.cut = false
			panic(http.ErrAbortHandler)
		}
		return true, ""
	}
	return nil, "odoo.exceptions.UserError"
}
