package odoo

import (
	"cmp"
	"errors"
	"fmt"
	"html"
	"maps"
	"slices"
	"strings"
)

type write struct {
	Action string   `json:"action" jsonschema:"create, update, note or remind; won or lost (a lead); confirm or cancel (a quotation, transfer, invoice, bill or payment); invoice (an order); validate (a transfer); pay (an invoice or bill)"`
	Kind   string   `json:"kind"`
	Record any      `json:"record,omitempty" jsonschema:"its number or name, such as S00012; not for create"`
	Values object   `json:"values,omitempty" jsonschema:"by field, with other records by name, such as {\"customer\":\"Acme\"}. For pay: amount, payment_date, journal. For remind: due, user. To archive: {\"active\":false}"`
	Lines  []object `json:"lines,omitempty" jsonschema:"to add, such as {\"product\":\"Desk\",\"quantity\":2,\"price\":90}. One with an id is changed, or with \"remove\":true removed"`
	Note   string   `json:"note,omitempty" jsonschema:"for note and remind: plain text, which only colleagues see"`
}

// plan is a change with every name looked up. Its text is all that will be sent, and what that replaces.
type plan struct {
	kind kind
	id   int
	text string
	step
	args object
}

func (s *session) plan(in write) (p plan, err error) {
	if p.kind, err = kindOf(in.Kind); err != nil {
		return p, err
	}
	model, action := p.kind.model, strings.ToLower(in.Action)
	button, isStep := steps(model)[action]
	edits, notes := action == "create" || action == "update", action == "note" || action == "remind"
	filled := cmp.Or(button.wizard, map[string]string{"create": model, "update": model, "remind": "mail.activity"}[action]) // the model that values are for
	switch {
	case slices.ContainsFunc([]string{"ir.", "base.", "res.users", "res.groups", "res.config"}, func(start string) bool { return strings.HasPrefix(model, start) }):
		return p, errors.New("users, rights and settings are changed in Odoo itself")
	case edits && model == "stock.quant":
		return p, errors.New("stock changes only through transfers, or a count made in Odoo itself")
	case !isStep && !edits && !notes:
		return p, fmt.Errorf("the actions for %s are %s", p.kind.name, strings.Join(append([]string{"create", "update", "note", "remind"}, slices.Sorted(maps.Keys(steps(model)))...), ", "))
	case (action == "create") != (in.Record == nil || in.Record == ""):
		return p, errors.New("create takes no record, and every other action needs one")
	case notes != (strings.TrimSpace(in.Note) != ""):
		return p, errors.New("note and remind need a note, and no other action takes one")
	case edits && len(in.Values)+len(in.Lines) == 0, !edits && len(in.Lines) > 0, filled == "" && len(in.Values) > 0:
		return p, errors.New("create and update need values or lines; of the rest, only pay, invoice and remind take values")
	case len(in.Lines) > maxLines:
		return p, fmt.Errorf("one call takes at most %d lines", maxLines)
	}
	all, err := s.fields(model)
	if err != nil {
		return p, err
	}
	subject, now := "in "+p.kind.name+" ("+model+")", view{}
	if action != "create" {
		record, err := s.record(model, in.Record)
		if err != nil {
			return p, err
		}
		p.id, subject = idOf(record[0]), s.title(model, record)
		if now, err = s.view(model, p.id, all.having(p.kind.shown), 0); err != nil {
			return p, err
		}
	}
	values, text, err := s.values(cmp.Or(filled, model), map[bool]int{true: p.id}[edits], in.Values, "\n")
	if err == nil && len(in.Lines) > 0 {
		var lines string
		lines, err = s.lines(model, now, in.Lines, values)
		text += lines
	}
	switch p.args = (object{"ids": []int{p.id}}); action {
	case "create":
		for name, value := range p.kind.fresh {
			if values[name] == nil {
				values[name], text = value, text+"\n"+all[name].Label+": "+plain(value)
			}
		}
		p.step, p.args = step{method: "create", does: "Create"}, object{"vals_list": []object{values}}
	case "update":
		p.step, p.args["vals"] = step{method: "write", does: "Change"}, values
	case "note":
		p.step, text = step{method: "message_post", does: "Add an internal note to"}, "\n  "+strings.ReplaceAll(in.Note, "\n", "\n  ")
		p.args["body"], p.args["message_type"], p.args["subtype_xmlid"] = in.Note, "comment", "mail.mt_note"
		if s.Version < 17 { // which take it for HTML
			p.args["body"] = html.EscapeString(in.Note)
		}
	case "remind":
		p.step, text = step{method: "activity_schedule", does: "Schedule a to-do on"}, text+"\nSummary: "+s.show(field{}, in.Note, len(in.Note))
		p.args["act_type_xmlid"], p.args["summary"], p.args["user_id"] = "mail.mail_activity_data_todo", in.Note, s.UID
		maps.Copy(p.args, values)
	default:
		if p.step, p.args["context"] = button, (object{"disable_cancel_warning": true, "skip_sms": true}); button.wizard != "" {
			p.args = object{"vals_list": []object{values}, "context": object{"active_model": model, "active_id": p.id, "active_ids": []int{p.id}}}
		}
		text += "\n\nAs it stands:" + strings.Join(append([]string{now.head}, now.lines...), "\n")
	}
	p.text = fmt.Sprintf("%s %s, at %s as %s:%s", p.does, subject, s.URL, s.Name, text)
	return p, err
}

// values looks up what was given for a record, and writes each beside what it replaces, if id is set.
func (s *session) values(model string, id int, given object, before string) (values object, text string, err error) {
	values = object{}
	all, err := s.fields(model)
	if err != nil {
		return values, "", err
	}
	// Here these words name another field than the one that people mean.
	meant := map[string]string{"stock.move quantity": "product_uom_qty", "purchase.order.line quantity": "product_qty", "account.move date": "invoice_date", "product.product price": "list_price"}
	var changed []field
	var after []string
	for _, name := range slices.Sorted(maps.Keys(given)) {
		f, err := all.find(cmp.Or(meant[model+" "+strings.ToLower(name)], name))
		if err != nil || f.Name == "state" || f.Name == "id" || f.Readonly && !f.Store {
			return values, "", cmp.Or(err, fmt.Errorf("%s cannot be set; Odoo works it out, or an action changes it", f.Name))
		} else if _, twice := values[f.Name]; twice {
			return values, "", fmt.Errorf("%s is given twice", f.Name)
		}
		each, several := given[name].([]any)
		many := f.Type == "many2many"
		if several && !many {
			return values, "", fmt.Errorf("%s takes no list; a document's lines go in lines", f.Name)
		} else if !several {
			each = []any{given[name]}
		}
		one, ids, shown := f, []any{}, []string{}
		if many {
			one.Type = "many2one"
		}
		for _, value := range each {
			parsed, err := s.parse(one, value)
			if err != nil {
				return values, "", err
			} else if values[f.Name] = wire(parsed); parsed != false {
				ids = append(ids, wire(parsed))
			}
			shown = append(shown, s.show(one, parsed, 1e6))
		}
		if many {
			values[f.Name] = [][]any{{6, 0, ids}} // Odoo's command to replace a set
		}
		changed, after = append(changed, f), append(after, cmp.Or(strings.Join(shown, ", "), "(empty)"))
	}
	var old []object
	if id != 0 && len(changed) > 0 {
		err = s.call(s.ctx, model, "read", object{"ids": []int{id}, "fields": namesOf(changed)}, &old)
	}
	for i, f := range changed {
		if text += before + f.Label + ": "; len(old) > 0 {
			text += cmp.Or(s.show(f, old[0][f.Name], 500), "(empty)") + " → "
		}
		text += after[i]
	}
	return values, text, err
}

// lines adds to values the commands that add, change and remove a document's lines.
func (s *session) lines(model string, now view, given []object, values object) (text string, err error) {
	holder := linesOf(model, s.models[model])
	if len(holder) == 0 {
		return "", fmt.Errorf("%s has no lines", model)
	}
	f, commands := holder[0], [][]any{}
	own, _ := now.values[f.Name].([]any)
	for _, line := range given {
		line = maps.Clone(line)
		id, remove, named := idOf(line["id"]), line["remove"] == true, line["id"] != nil
		delete(line, "id")
		delete(line, "remove")
		if (named || remove) && !slices.Contains(own, any(float64(id))) {
			return "", fmt.Errorf("this record has no line %d; odoo_search with record lists its lines", id)
		}
		changes, words, err := s.values(f.Relation, id, line, "\n  ")
		if err == nil && !named && f.Relation == "stock.move" && s.Version < 19 {
			err = s.fillMove(changes, values, now.values)
		}
		if err != nil {
			return "", err
		}
		row := fmt.Sprint(id)
		if i := slices.IndexFunc(now.lines, func(shown string) bool { return strings.HasPrefix(shown, row+" | ") }); i >= 0 {
			row = now.lines[i]
		}
		switch {
		case remove:
			commands, text = append(commands, []any{2, id, 0}), text+"\nRemove the line "+row
		case named:
			commands, text = append(commands, []any{1, id, changes}), text+"\nChange the line "+row+words
		default:
			commands, text = append(commands, []any{0, 0, changes}), text+"\nAdd a line"+words
		}
	}
	values[f.Name] = commands
	return text, nil
}

// fillMove adds to a transfer's new line what older versions leave to their own form.
func (s *session) fillMove(line, given, stored object) error {
	var products []object
	err := s.call(s.ctx, "product.product", "read", object{"ids": []int{idOf(line["product_id"])}, "fields": []string{"name", "uom_id"}}, &products)
	for _, p := range products {
		for name, usual := range (object{"name": p["name"], "product_uom": p["uom_id"], "location_id": stored["location_id"], "location_dest_id": stored["location_dest_id"]}) {
			if value := cmp.Or(line[name], map[bool]any{true: given[name]}[name != "name"], wire(usual)); value != nil {
				line[name] = value
			}
		}
	}
	return err
}

// carryOut sends the change once, and reads back what came of it.
func (s *session) carryOut(p plan, room int) (string, error) {
	model, args := p.kind.model, p.args
	if p.wizard != "" { // filling in a dialog changes nothing yet
		var dialog []int
		if err := s.call(s.ctx, p.wizard, "create", args, &dialog); err != nil {
			return "", fmt.Errorf("Nothing was changed. %w", err)
		}
		model, args = p.wizard, object{"ids": dialog, "context": args["context"]}
	}
	var answer any
	err := s.call(s.ctx, model, p.method, args, &answer)
	if _, refused := errors.AsType[refusal](err); refused {
		return "", fmt.Errorf("Nothing was changed. %w", err)
	} else if err != nil {
		return "", fmt.Errorf("Outcome unknown: %w. Odoo may have made the change, or may still make it. Do not repeat it: look with odoo_search, and tell the user", err)
	}
	if asks, _ := answer.(object); asks["target"] == "new" {
		return "", fmt.Errorf("This is not finished: Odoo asks a further question (%v), which the user must answer at %s", asks["name"], s.link(p.kind.model, p.id))
	} else if made, _ := answer.([]any); p.id == 0 && len(made) > 0 {
		p.id = idOf(made[0])
	}
	all, err := s.fields(p.kind.model)
	text := ""
	if err == nil {
		text, err = s.whole(p.kind, p.id, all.having(p.kind.shown), 0, room)
	}
	if err != nil {
		text = fmt.Sprintf("Do not repeat it. Only reading #%d back failed: %v", p.id, err)
	}
	return "Done. " + text, nil
}
