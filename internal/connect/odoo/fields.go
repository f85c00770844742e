package odoo

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"html"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"chela/internal/document"
	"chela/internal/textfile"
)

// field is as fields_get describes it.
type field struct {
	Name                                  string `json:"-"`
	Label                                 string `json:"string"`
	Type, Relation                        string
	Selection                             [][2]any
	Store, Searchable, Readonly, Required bool
	Currency                              any `json:"currency_field"`
}

func (f field) is(types string) bool { return slices.Contains(strings.Fields(types), f.Type) }

func (f field) choices() string {
	var each []string
	for _, choice := range f.Selection {
		each = append(each, fmt.Sprintf("%v (%v)", choice[0], choice[1]))
	}
	return fmt.Sprintf("%.400s", strings.Join(each, ", "))
}

// fields are a model's, by name.
type fields map[string]field

// having returns those of the named fields that there are.
func (all fields) having(names string) (some []field) {
	for _, name := range strings.Fields(names) {
		if f, ok := all[name]; ok {
			some = append(some, f)
		}
	}
	return some
}

// find takes a field's name, an everyday word for it, or its label.
func (all fields) find(name string) (field, error) {
	name = strings.ToLower(strings.TrimSpace(name))
	if some := all.having(strings.Join([]string{name, aliases(name), name + "_id", name + "_ids"}, " ")); len(some) > 0 && !strings.Contains(name, " ") {
		return some[0], nil
	}
	var labelled, near []string
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if label := strings.ToLower(all[key].Label); label == strings.ReplaceAll(name, "_", " ") {
			labelled = append(labelled, key)
		} else if strings.Contains(key+" "+label, name) {
			near = append(near, key)
		}
	}
	if len(labelled) == 1 {
		return all[labelled[0]], nil
	}
	return field{}, fmt.Errorf("there is no one field %.60q; odoo_search with describe lists them. Like it: %.300s", name, cmp.Or(strings.Join(append(labelled, near...), ", "), "none"))
}

// session is one call of a tool.
type session struct {
	account
	ctx    context.Context //nolint:containedctx // it lives for that call
	zone   *time.Location
	models map[string]fields
}

func (a account) open(ctx context.Context) *session {
	zone, err := time.LoadLocation(a.Zone)
	if err != nil {
		a.Zone, zone = "", time.UTC
	}
	return &session{a, ctx, zone, map[string]fields{}}
}

// fields leaves out files and pictures.
func (s *session) fields(model string) (all fields, err error) {
	if all = s.models[model]; all != nil {
		return all, nil
	}
	err = s.call(s.ctx, model, "fields_get", object{"attributes": strings.Fields("string type relation selection store searchable readonly required currency_field")}, &all)
	for name, f := range all {
		if f.Name = name; f.Type == "binary" {
			delete(all, name)
		} else {
			all[name] = f
		}
	}
	s.models[model] = all
	return all, err
}

// idOf reads a number, "12", "#12" or "Acme #12". It returns 0 for anything else.
func idOf(value any) int {
	text := plain(value)
	id, _ := strconv.Atoi(strings.TrimSpace(text[strings.LastIndex(text, "#")+1:]))
	return max(id, 0)
}

func plain(value any) string {
	if n, ok := value.(float64); ok {
		return strconv.FormatFloat(n, 'f', -1, 64)
	}
	return fmt.Sprint(value)
}

// record finds the one record that an ID or a name stands for, and returns it as Odoo does: its ID and its name.
func (s *session) record(model string, named any) ([]any, error) {
	text, id := strings.TrimSpace(plain(named)), idOf(named)
	if model == "res.users" && strings.EqualFold(text, "me") {
		id = s.UID
	}
	var found [][]any
	if id > 0 {
		var rows []object
		err := s.call(s.ctx, model, "search_read", object{"domain": [][]any{{"id", "=", id}}, "fields": []string{"display_name"}, "context": object{"active_test": false}}, &rows)
		// A name may itself end in a number, as "Store #2" does.
		name := strings.TrimSpace(text[:max(strings.LastIndex(text, "#"), 0)])
		if err != nil {
			return nil, err
		} else if len(rows) == 1 && (name == "" || name == plain(rows[0]["display_name"])) {
			return []any{rows[0]["id"], rows[0]["display_name"]}, nil
		}
	}
	for _, operator := range []string{"=ilike", "ilike"} {
		if len(found) > 0 || text == "" || text == strconv.Itoa(id) && operator == "ilike" {
			break
		} else if err := s.call(s.ctx, model, "name_search", object{"name": text, "operator": operator, "limit": 8}, &found); err != nil {
			return nil, err
		}
	}
	var names []string
	var exact [][]any
	for _, one := range found {
		if names = append(names, s.show(field{Type: "many2one"}, one, 100)); len(one) == 2 && strings.EqualFold(plain(one[1]), text) {
			exact = append(exact, one)
		}
	}
	switch {
	case len(exact) == 1:
		return exact[0], nil
	case len(found) == 1 && len(found[0]) == 2:
		return found[0], nil
	case len(found) == 0:
		return nil, fmt.Errorf("no record of %s is called %.100q", model, text)
	}
	return nil, fmt.Errorf("%.100q fits several records; give the number of one: %s", text, strings.Join(names, "; "))
}

// parse turns what a model wrote into a value in the form in which Odoo returns it.
func (s *session) parse(f field, value any) (any, error) {
	text := strings.TrimSpace(plain(value))
	if value == nil || value == false || text == "" {
		return false, nil
	}
	var err error
	switch f.Type {
	case "many2one":
		return s.record(f.Relation, value)
	case "integer", "float", "monetary":
		if value, err = strconv.ParseFloat(text, 64); err != nil || strings.ContainsAny(text, "nN") || f.Type == "integer" && strings.Contains(text, ".") {
			err = errors.New("a plain number of the type " + f.Type)
		}
	case "boolean":
		if value, err = strconv.ParseBool(text); err != nil {
			err = errors.New("true or false")
		}
	case "selection":
		for part := range 2 { // a key comes before a label
			if i := slices.IndexFunc(f.Selection, func(choice [2]any) bool { return strings.EqualFold(plain(choice[part]), text) }); i >= 0 {
				return f.Selection[i][0], nil
			}
		}
		err = errors.New("one of " + f.choices())
	case "date", "datetime":
		var at time.Time
		if at, _, err = s.moment(text); f.Type == "date" {
			value = at.Format(time.DateOnly)
		} else {
			value = at.UTC().Format(time.DateTime)
		}
	case "html":
		value = "<p>" + strings.ReplaceAll(html.EscapeString(text), "\n", "<br>") + "</p>"
	case "char", "text":
		value = text
	default:
		err = errors.New("set in Odoo itself")
	}
	if err != nil {
		return nil, fmt.Errorf("%s must be %w, not %.60q", f.Name, err, text)
	}
	return value, nil
}

// moment reads a time, or a whole day, in the zone of Odoo's user.
func (s *session) moment(text string) (at time.Time, day bool, err error) {
	if strings.EqualFold(text, "today") {
		text = time.Now().In(s.zone).Format(time.DateOnly)
	}
	for _, layout := range []string{time.DateOnly, time.DateTime, "2006-01-02 15:04", "2006-01-02 15:04:05Z07:00"} {
		if at, err = time.ParseInLocation(layout, strings.Replace(text, "T", " ", 1), s.zone); err == nil {
			return at, layout == time.DateOnly, nil
		}
	}
	return at, false, errors.New("a date such as 2026-03-31, with or without a time")
}

// show writes a value on one line, so that no text in a record can pass for another field or record.
func (s *session) show(f field, value any, limit int) string {
	text := plain(value)
	switch pair, _ := value.([]any); {
	case value == nil || value == false && f.Type != "boolean":
		return ""
	case f.Type == "many2one" && len(pair) == 2:
		return s.show(field{}, pair[1], limit) + " #" + plain(pair[0])
	case f.is("one2many many2many"):
		text = ""
		for _, id := range pair {
			text += " #" + plain(id)
		}
	case len(pair) == 2: // a period of a report
		text = plain(pair[1])
	case f.Type == "html":
		text = document.Text(text, true)
	case f.Type == "datetime":
		if at, err := time.Parse(time.DateTime, text); err == nil {
			text = at.In(s.zone).Format("2006-01-02 15:04 MST")
		}
	case f.is("float monetary"):
		n, _ := value.(float64)
		text = strings.TrimSuffix(strings.TrimRight(strconv.FormatFloat(n, 'f', 6, 64), "0"), ".")
	}
	return textfile.Clip(strings.ReplaceAll(textfile.OneLine(text), "|", "¦"), limit)
}

// wire is a parsed value as Odoo takes it.
func wire(value any) any {
	if pair, ok := value.([]any); ok {
		return pair[0]
	}
	return value
}
