package odoo

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
)

const pageSize, maxColumns, maxLines, pageBytes = 25, 30, 100, 12_000

// Query picks records.
type Query struct {
	Kind  string   `json:"kind"`
	Text  string   `json:"text,omitempty" jsonschema:"part of a name, a number or a customer"`
	Where []string `json:"where,omitempty" jsonschema:"conditions that must all hold, such as: customer = Acme, total >= 100, due < today, salesperson = me, email = empty, partner_id.city ~ york, state in draft,sent, active = false (archived or lost)"`
	Skip  int      `json:"skip,omitempty" jsonschema:"for the next page"`
}

type search struct {
	Query
	Record   any      `json:"record,omitempty" jsonschema:"the number or name of one record, to read it with its lines and latest notes"`
	Fields   []string `json:"fields,omitempty" jsonschema:"more fields to show"`
	Order    string   `json:"order,omitempty" jsonschema:"such as: total desc"`
	Describe bool     `json:"describe,omitempty" jsonschema:"list the kind's fields instead; text narrows them"`
}

func namesOf(some []field) (names []string) {
	for _, f := range some {
		names = append(names, f.Name)
	}
	return names
}

func (s *session) row(columns []field, record object) string {
	cells := make([]string, len(columns))
	for i, f := range columns {
		cells[i] = s.show(f, record[f.Name], 120)
	}
	return strings.Join(cells, " | ")
}

// page joins as many rows as fit in room bytes. more says that others follow those given.
func page(head string, rows []string, skip, room int, more bool) string {
	for i, row := range rows {
		if i > 0 && len(head)+len(row) > room {
			rows, more = rows[:i], true
			break
		}
		head += "\n" + row
	}
	if more {
		head += fmt.Sprintf("\nFor more, skip %d.", skip+len(rows))
	}
	return head
}

func (s *session) search(in search, k kind, room int) (string, error) {
	all, err := s.fields(k.model)
	if err != nil {
		return "", err
	}
	skip := max(in.Skip, 0)
	var rows []string
	if in.Describe {
		for _, name := range slices.Sorted(maps.Keys(all)) {
			if f := all[name]; strings.Contains(strings.ToLower(name+" "+f.Label), strings.ToLower(in.Text)) {
				rows = append(rows, strings.TrimSpace(fmt.Sprintf("%s: %s; %s%s %s%s", name, f.Label, map[bool]string{true: "required "}[f.Required], f.Type, f.Relation, f.choices())))
			}
		}
		return page(fmt.Sprintf("%d fields of %s.", len(rows), k.model), rows[min(skip, len(rows)):], skip, room, false), nil
	}
	columns := all.having("id " + k.shown)
	for _, name := range in.Fields[:min(len(in.Fields), maxColumns)] {
		if f, err := all.find(name); err != nil {
			return "", err
		} else if !slices.Contains(namesOf(columns), f.Name) {
			columns = append(columns, f)
		}
	}
	if in.Record != nil && in.Record != "" {
		return s.whole(k, in.Record, columns, skip, room)
	}
	domain, read, err := s.domain(k, in.Text, in.Where)
	if err != nil {
		return "", err
	}
	args := object{"domain": domain, "fields": namesOf(columns), "limit": pageSize, "offset": skip}
	if in.Order != "" {
		name, down := strings.CutSuffix(strings.TrimSuffix(strings.ToLower(strings.TrimSpace(in.Order)), " asc"), " desc")
		f, err := all.find(name)
		if err != nil || !f.Store {
			return "", cmp.Or(err, fmt.Errorf("Odoo cannot sort by %s", f.Name))
		}
		args["order"] = f.Name + map[bool]string{true: " desc"}[down] + ", id"
	}
	var records []object
	err = s.call(s.ctx, k.model, "search_read", args, &records)
	count := len(records)
	if err == nil && (skip > 0 || count == pageSize) {
		err = s.call(s.ctx, k.model, "search_count", object{"domain": domain}, &count)
	}
	for _, record := range records {
		rows = append(rows, s.row(columns, record))
	}
	return page(fmt.Sprintf("%d found in %s%s.\n%s", count, k.name, read, strings.Join(namesOf(columns), " | ")), rows, skip, room, skip+len(rows) < count), err
}

// view is one record as it stands.
type view struct {
	values object
	// head has a line for each field that is set, and lines one for each of a document's lines.
	head  string
	lines []string
}

// linesOf returns the field that holds a document's lines, if it has any.
func linesOf(model string, all fields) []field {
	some := all.having(lineFields + map[bool]string{true: " move_ids"}[model == "stock.picking"])
	return some[:min(len(some), 1)]
}

func (s *session) view(model string, id int, columns []field, skip int) (v view, err error) {
	holder := linesOf(model, s.models[model])
	var records []object
	if err := s.call(s.ctx, model, "read", object{"ids": []int{id}, "fields": namesOf(slices.Concat(columns, holder))}, &records); err != nil || len(records) == 0 {
		return v, cmp.Or(err, errors.New("the record is gone"))
	}
	v.values = records[0]
	for _, f := range columns {
		if text := s.show(f, v.values[f.Name], 2000); text != "" && f.Name != "id" {
			v.head += "\n" + f.Label + " (" + f.Name + "): " + text
		}
	}
	for _, f := range holder {
		ids, _ := v.values[f.Name].([]any)
		all, err := s.fields(f.Relation)
		shown := all.having("id " + lineShown)
		if records = nil; err == nil && skip < len(ids) {
			v.head += fmt.Sprintf("\n%d lines: %s", len(ids), strings.Join(namesOf(shown), " | "))
			err = s.call(s.ctx, f.Relation, "read", object{"ids": ids[skip:min(skip+maxLines+1, len(ids))], "fields": namesOf(shown)}, &records)
		}
		if err != nil {
			return v, err
		}
		for _, line := range records {
			v.lines = append(v.lines, s.row(shown, line))
		}
	}
	return v, nil
}

func (s *session) title(model string, record []any) string {
	return s.show(field{Type: "many2one"}, record, 200) + " (" + model + ")"
}

func (s *session) link(model string, id int) string {
	return fmt.Sprintf("%s/web#model=%s&id=%d&view_type=form", s.URL, model, id)
}

// whole shows one record, with its lines and what was last said of it.
func (s *session) whole(k kind, named any, columns []field, skip, room int) (string, error) {
	record, err := s.record(k.model, named)
	if err != nil {
		return "", err
	}
	id, all := idOf(record[0]), s.models[k.model]
	v, err := s.view(k.model, id, append(columns, all.having("street zip vat ref invoice_origin invoice_ids picking_ids tag_ids description comment")...), skip)
	var said []object
	if _, chatter := all["message_ids"]; err == nil && chatter && skip == 0 {
		err = s.call(s.ctx, "mail.message", "search_read", object{"fields": []string{"date", "author_id", "body"}, "limit": 5, "order": "id desc",
			"domain": [][]any{{"model", "=", k.model}, {"res_id", "=", id}, {"message_type", "in", []string{"comment", "email"}}}}, &said)
	}
	notes := ""
	for _, m := range said {
		notes += fmt.Sprintf("\nNote of %s by %s: %s", s.show(field{Type: "datetime"}, m["date"], 30), s.show(field{Type: "many2one"}, m["author_id"], 80), s.show(field{Type: "html"}, m["body"], 400))
	}
	return page(s.title(k.model, record)+" "+s.link(k.model, id)+v.head, v.lines[:min(len(v.lines), maxLines)], skip, room-len(notes), len(v.lines) > maxLines) + notes, err
}

type report struct {
	Query
	GroupBy []string `json:"group_by,omitempty" jsonschema:"up to three fields, such as customer, product, stage or account; a date takes a period, as in date:month"`
	Sum     []string `json:"sum,omitempty" jsonschema:"fields to add up, if not the kind's usual amounts"`
}

func (s *session) report(in report, k kind, room int) (string, error) {
	all, err := s.fields(k.model)
	if err != nil || len(in.GroupBy) > 3 || len(in.Sum) > maxColumns {
		return "", cmp.Or(err, errors.New("that is too many fields"))
	}
	sums := slices.DeleteFunc(all.having(map[bool]string{true: k.sum}[len(in.Sum) == 0]), func(f field) bool { return !f.Store })
	for _, name := range in.Sum {
		f, err := all.find(name)
		if signed, ok := all[f.Name+"_signed"]; ok { // or credit notes would add to the total
			f = signed
		}
		if err != nil || !f.Store || !f.is("integer float monetary") {
			return "", cmp.Or(err, fmt.Errorf("Odoo cannot add up %s", f.Name))
		}
		sums = append(sums, f)
	}
	var groups []field
	apart := all.having(k.apart)
	for _, f := range sums { // amounts in different currencies are never added together
		c := all[plain(f.Currency)]
		if !c.Store {
			c = all["company_id"]
		}
		if f.Type == "monetary" && c.Store && !slices.Contains(namesOf(apart), c.Name) {
			apart = append(apart, c)
		}
	}
	for _, name := range in.GroupBy {
		name, period, _ := strings.Cut(name, ":")
		if slices.Contains([]string{"day", "week", "month", "quarter", "year"}, name) {
			name, period = "date", name
		}
		f, err := all.find(name)
		if err != nil || !f.Store {
			return "", cmp.Or(err, fmt.Errorf("Odoo cannot group by %s", f.Name))
		} else if f.is("date datetime") {
			f.Name, f.Type = f.Name+":"+cmp.Or(period, "month"), "period"
		}
		if !slices.Contains(namesOf(apart), f.Name) {
			groups = append(groups, f)
		}
	}
	k.only = slices.Concat(k.only, k.counted)
	domain, read, err := s.domain(k, in.Text, in.Where)
	if err != nil {
		return "", err
	}
	skip, columns := max(in.Skip, 0), slices.Concat(groups, apart)
	rows, err := s.groups(k.model, domain, columns, sums, skip)
	head := fmt.Sprintf("%s%s.\n%s", k.name, read, strings.Join(slices.Concat(namesOf(columns), []string{"count"}, namesOf(sums)), " | "))
	if err == nil && len(groups) > 0 {
		var totals []string
		totals, err = s.groups(k.model, domain, apart, sums, 0)
		for _, total := range totals {
			head += "\n" + strings.Repeat("(all) | ", len(groups)) + total
		}
	}
	if len(rows) == 0 {
		head += "\nNothing matches."
	}
	return page(head, rows[:min(len(rows), maxLines)], skip, room, len(rows) > maxLines), err
}

// groups has Odoo add up: in order of time if the first group is a period, and otherwise the largest first.
func (s *session) groups(model string, domain []any, by, sums []field, skip int) (rows []string, err error) {
	method, list, order, suffix := "read_group", "fields", "orderby", ""
	args := object{"domain": domain, "groupby": append([]string{}, namesOf(by)...), "limit": maxLines + 1, "offset": skip}
	adds, columns := []string{"__count"}, append(slices.Clone(by), field{Name: "__count", Type: "float"})
	if s.Version >= firstJSON2 {
		method, list, order, suffix = "formatted_read_group", "aggregates", "order", ":sum"
	} else {
		args["lazy"] = false
	}
	for _, f := range sums {
		adds, columns = append(adds, f.Name+":sum"), append(columns, field{Name: f.Name + suffix, Type: "float"})
	}
	if args[list] = adds; len(by) > 0 && len(sums) > 0 && by[0].Type != "period" {
		args[order] = sums[0].Name + suffix + " desc"
	}
	var found []object
	err = s.call(s.ctx, model, method, args, &found)
	for _, group := range found {
		rows = append(rows, s.row(columns, group))
	}
	return rows, err
}
