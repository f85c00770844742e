package odoo

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

var condition = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?is)^\s*([\pL\d_. ]+?)\s*(!=|>=|<=|!~|==|[=<>~]|\bnot in\b|\bin\b|\bcontains\b|\bi?like\b)\s*(.*?)\s*$`)
})

// domain turns a kind's own conditions, a text and a model's conditions into a filter, and says it in words.
// A condition on the state replaces the kind's own.
func (s *session) domain(k kind, text string, where []string) (domain []any, read string, err error) {
	all, err := s.fields(k.model)
	if err != nil {
		return nil, "", err
	}
	domain = []any{}
	if text = strings.TrimSpace(text); text != "" {
		among := slices.DeleteFunc(all.having(k.text), func(f field) bool { return !f.Searchable })
		if len(among) == 0 {
			return nil, "", fmt.Errorf("%s has no name to search; use where", k.name)
		}
		for i, f := range among {
			if i < len(among)-1 {
				domain = append(domain, "|")
			}
			domain = append(domain, []any{f.Name, "ilike", text})
		}
	}
	for _, one := range where {
		terms, words, err := s.terms(all, one)
		if err != nil {
			return nil, "", err
		}
		domain, read = append(domain, terms...), read+"; "+words
	}
	asked := strings.Contains(read, "; state ")
	for _, own := range k.only { // as they are, since each names the states of all versions
		m := condition().FindStringSubmatch(own)
		value := map[bool]any{false: m[3], true: strings.Split(m[3], ",")}[strings.HasSuffix(m[2], "in")]
		if m[3] == "0" {
			value = 0
		}
		if m[1] != "state" || !asked {
			domain, read = append(domain, []any{m[1], m[2], value}), read+"; "+own
		}
	}
	return domain, read, nil
}

// terms reads one condition. Odoo passes over some that it cannot apply, so those are refused here.
func (s *session) terms(all fields, text string) (terms []any, read string, err error) {
	m := condition().FindStringSubmatch(text)
	if m == nil {
		return nil, "", fmt.Errorf(`%.100q is no condition; write one such as "total >= 100" or "customer = Acme"`, text)
	}
	var f field
	var path string
	for i, name := range strings.Split(m[1], ".") {
		if i > 0 && (f.Relation == "" || i > 3) {
			return nil, "", fmt.Errorf("%s leads to no other record", path)
		} else if i > 0 {
			path += "."
			all, err = s.fields(f.Relation)
		}
		if err == nil {
			f, err = all.find(name)
		}
		if path += f.Name; err != nil || !f.Searchable {
			return nil, "", cmp.Or(err, fmt.Errorf("Odoo cannot filter by %s", path))
		}
	}
	operator, value := strings.ToLower(m[2]), strings.Trim(m[3], `"'`)
	operator = cmp.Or(map[string]string{"==": "=", "~": "ilike", "like": "ilike", "contains": "ilike", "!~": "not ilike"}[operator], operator)
	read = path + " " + operator + " "
	if f.Relation != "" {
		f.Type = "many2one"
	} else if f.Type == "html" {
		f.Type = "text"
	}
	if strings.HasSuffix(operator, "ilike") {
		return []any{[]any{path, operator, value}}, read + value, nil
	} else if at, day, _ := s.moment(value); day && f.Type == "datetime" {
		from, until := at.UTC().Format(time.DateTime), at.AddDate(0, 0, 1).UTC().Format(time.DateTime)
		term := func(operator, at string) []any { return []any{path, operator, at} }
		if terms = map[string][]any{"=": {term(">=", from), term("<", until)}, "!=": {"|", term("<", from), term(">=", until)},
			"<": {term("<", from)}, ">=": {term(">=", from)}, "<=": {term("<", until)}, ">": {term(">=", until)}}[operator]; terms != nil {
			return terms, read + at.Format(time.DateOnly), nil
		}
	}
	each, list := []string{value}, strings.HasSuffix(operator, "in")
	if list {
		each = strings.Split(strings.Trim(m[3], "[]()"), ",")
	}
	var values []any
	var shown []string
	for _, one := range each {
		if one = strings.Trim(one, `"' `); slices.Contains([]string{"empty", "false", "null"}, strings.ToLower(one)) {
			one = ""
		}
		parsed, err := s.parse(f, one)
		if err != nil {
			return nil, "", err
		}
		values, shown = append(values, wire(parsed)), append(shown, cmp.Or(s.show(f, parsed, 100), "empty"))
	}
	if f.Relation == "res.partner" && operator == "=" && values[0] != false {
		operator = "child_of" // a company's documents are often addressed to its people
	}
	return []any{[]any{path, operator, map[bool]any{false: values[0], true: values}[list]}}, read + strings.Join(shown, ", "), nil
}
