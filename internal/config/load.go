package config

import (
	"bytes"
	"cmp"
	"encoding"
	"fmt"
	"maps"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/pelletier/go-toml/v2"

	"chela/internal/textfile"
)

// Load reads the home's chela.toml over the defaults in the struct that into points to.
// An absent file is an empty one. A mistake in the file is an *Error.
//
// In every string, "${NAME}" becomes getenv(NAME), which must not be empty, and "$${" becomes "${".
// A number given for a string is read as it was typed, and a time.Duration is written like "90s".
// Last, each struct that has a Check method is checked, inner ones first.
func Load(home string, getenv func(string) string, into any) error {
	return LoadFile(filepath.Join(home, File), getenv, into)
}

// LoadFile is Load for any TOML file.
func LoadFile(path string, getenv func(string) string, into any) error {
	data, err := read(path)
	if err != nil {
		return err
	}
	text, _ := textfile.Unpack(data, textfile.Encoding)
	return load(path, text, getenv, into)
}

func load(path, text string, getenv func(string) string, into any) error {
	doc, err := parse(path, strings.ReplaceAll(text, "\r\n", "\n"))
	if err != nil {
		return err
	}
	l := loader{doc, getenv, map[string]string{}}
	// go-toml's own type errors speak of Go and quote values, so the tree is fitted to the struct first.
	tree, err := l.fit(doc.tree, reflect.TypeOf(into), nil)
	if err != nil {
		return err
	}
	data, err := toml.Marshal(tree)
	if err == nil {
		err = toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(into)
	}
	if err != nil {
		return fmt.Errorf("%s: %s", path, l.redact(err))
	}
	return l.check(reflect.ValueOf(into), nil)
}

// checker is a struct that validates itself. key is the field at fault, dotted, or "" for the whole table.
type checker interface {
	Check() (key string, err error)
}

type loader struct {
	*document
	getenv func(string) string
	// secrets maps each value that errors must not show to what they show instead.
	secrets map[string]string
}

// fit returns value, expanded and converted so that it decodes into a t.
func (l loader) fit(value any, t reflect.Type, path keyPath) (any, error) {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	_, isTable := value.(map[string]any) // a struct that reads text can be written either way
	if _, ok := reflect.New(t).Interface().(encoding.TextUnmarshaler); ok && !isTable || t.Kind() == reflect.String || t == reflect.TypeFor[time.Duration]() {
		return l.fitText(value, t, path)
	}
	loose := t.Kind() == reflect.Interface
	zero := reflect.Zero(t)
	switch v := value.(type) {
	case map[string]any:
		if loose || t.Kind() == reflect.Map || t.Kind() == reflect.Struct {
			return v, l.fitTable(v, t, path)
		}
	case []any:
		if loose || t.Kind() == reflect.Slice {
			return v, l.fitList(v, t, path)
		}
	case string:
		if loose {
			return l.expand(v, path)
		}
	case int64:
		if zero.CanInt() && zero.OverflowInt(v) || zero.CanUint() && (v < 0 || zero.OverflowUint(uint64(v))) {
			return nil, l.errorAt(path, "is out of range; use a smaller number that is not negative")
		}
		if zero.CanInt() || zero.CanUint() || zero.CanFloat() {
			return v, nil
		}
	}
	_, isFloat := value.(float64)
	if _, isBool := value.(bool); loose || isBool && t.Kind() == reflect.Bool || isFloat && zero.CanFloat() {
		return value, nil
	}
	return nil, l.errorAt(path, "must be "+describe(t, path))
}

func (l loader) fitText(value any, t reflect.Type, path keyPath) (any, error) {
	var text string
	var err error
	switch v := value.(type) {
	case string:
		if text, err = l.expand(v, path); err != nil {
			return nil, err
		}
	case map[string]any, []any:
		return nil, l.errorAt(path, "must be "+describe(t, path))
	default: // as typed, so that +15550100 keeps its sign and 4.10 its zero
		e := l.find(path)
		text = l.text[e.value:e.end]
	}
	switch target := reflect.New(t).Interface().(type) {
	case *time.Duration:
		duration, err := time.ParseDuration(text)
		if err != nil {
			return nil, l.errorAt(path, "must be "+describe(t, path))
		}
		return int64(duration), nil
	case encoding.TextUnmarshaler:
		if err := target.UnmarshalText([]byte(text)); err != nil {
			return nil, l.errorAt(path, l.redact(err))
		}
	}
	return text, nil
}

func (l loader) fitList(list []any, t reflect.Type, path keyPath) (err error) {
	if t.Kind() == reflect.Slice {
		t = t.Elem()
	}
	for i := range list {
		if list[i], err = l.fit(list[i], t, path.item(i)); err != nil {
			return err
		}
	}
	return nil
}

func (l loader) fitTable(table map[string]any, t reflect.Type, path keyPath) (err error) {
	for _, key := range slices.Sorted(maps.Keys(table)) {
		inner := t
		switch t.Kind() {
		case reflect.Map:
			inner = t.Elem()
		case reflect.Struct:
			known := fields(t)
			field, ok := known[key]
			if !ok {
				return l.errorAt(path.with(key), unknownKey(key, slices.Sorted(maps.Keys(known))))
			}
			inner = field.Type
		}
		if table[key], err = l.fit(table[key], inner, path.with(key)); err != nil {
			return err
		}
	}
	return nil
}

func unknownKey(key string, known []string) string {
	if near := textfile.Closest(key, known); near != "" {
		return fmt.Sprintf("unknown key; did you mean %q?", near)
	}
	return "unknown key; remove it or move it to its table (the keys here are " + strings.Join(known, ", ") + ")"
}

// fields returns a struct's fields by key, with those of embedded structs.
func fields(t reflect.Type) map[string]reflect.StructField {
	all := map[string]reflect.StructField{}
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("toml"), ",")
		switch {
		case name == "" && field.Anonymous && field.Type.Kind() == reflect.Struct:
			for key, inner := range fields(field.Type) {
				if _, shadowed := all[key]; !shadowed {
					inner.Index = slices.Concat(field.Index, inner.Index)
					all[key] = inner
				}
			}
		case name != "-" && field.IsExported():
			all[cmp.Or(name, strings.ToLower(field.Name))] = field
		}
	}
	return all
}

func describe(t reflect.Type, path keyPath) string {
	switch zero, kind := reflect.Zero(t), t.Kind(); {
	case t == reflect.TypeFor[time.Duration]():
		return `a length of time in quotes, such as "30s", "5m" or "2h"`
	case kind == reflect.Bool:
		return "true or false, without quotes"
	case zero.CanInt() || zero.CanUint():
		return "a whole number, without quotes"
	case zero.CanFloat():
		return "a number, without quotes"
	case kind == reflect.Slice && t.Elem().Kind() == reflect.Struct:
		return "a list of tables; start each with [[" + path.String() + "]]"
	case kind == reflect.Slice:
		return `a list in square brackets, such as ["a", "b"]`
	case kind == reflect.Map && t.Elem().Kind() != reflect.String:
		return "a set of named tables; start each with [" + path.String() + ".NAME]"
	case kind == reflect.Struct || kind == reflect.Map:
		return "a table; put its keys under a line [" + path.String() + "]"
	}
	return "one piece of text in quotes"
}

var (
	reference = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\$\$\{|\$\{(?:` + namePattern + `\})?`) })
	secretKey = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?i)key|token|secret|pass|auth|header|env`) })
)

func (l loader) expand(text string, path keyPath) (string, error) {
	var err error
	if strings.Contains(text, "${") {
		text = reference().ReplaceAllStringFunc(text, func(match string) string {
			switch match {
			case "$${":
				return "${"
			case "${":
				err = l.errorAt(path, `write a variable as "${NAME}", or "$${" for a plain "${"`)
				return ""
			}
			name := match[2 : len(match)-1]
			value := l.getenv(name)
			if value == "" {
				err = l.errorAt(path, fmt.Sprintf("the variable %s is not set; export it or add %[1]s=... to %s", name, filepath.Join(filepath.Dir(l.file), EnvFile)))
			}
			l.secrets[value] = match
			return value
		})
	}
	// A URL may carry a password or a key.
	if _, known := l.secrets[text]; !known && (secretKey().MatchString(path.String()) || strings.Contains(text, "://")) {
		l.secrets[text] = "…"
	}
	return text, err
}

// redact hides secrets in an error that another package wrote.
func (l loader) redact(err error) string {
	var pairs []string
	for _, secret := range slices.SortedFunc(maps.Keys(l.secrets), func(a, b string) int { return len(b) - len(a) }) {
		if len(secret) >= 4 { // anything shorter is found inside ordinary words
			quoted := fmt.Sprintf("%q", secret)
			pairs = append(pairs, secret, l.secrets[secret], quoted[1:len(quoted)-1], l.secrets[secret])
		}
	}
	return strings.NewReplacer(pairs...).Replace(err.Error())
}

func (l loader) check(v reflect.Value, path keyPath) error {
	switch v.Kind() {
	case reflect.Pointer:
		return l.check(v.Elem(), path)
	case reflect.Slice:
		for i := range v.Len() {
			if err := l.check(v.Index(i), path.item(i)); err != nil {
				return err
			}
		}
	case reflect.Map:
		keys := v.MapKeys()
		slices.SortFunc(keys, func(a, b reflect.Value) int { return cmp.Compare(a.String(), b.String()) })
		for _, key := range keys {
			item := reflect.New(v.Type().Elem()).Elem() // a copy that a pointer's method can be called on
			item.Set(v.MapIndex(key))
			if err := l.check(item, path.with(key.String())); err != nil {
				return err
			}
			v.SetMapIndex(key, item)
		}
	case reflect.Struct:
		return l.checkStruct(v, path)
	}
	return nil
}

func (l loader) checkStruct(v reflect.Value, path keyPath) error {
	known := fields(v.Type())
	for _, key := range slices.Sorted(maps.Keys(known)) {
		if err := l.check(v.FieldByIndex(known[key].Index), path.with(key)); err != nil {
			return err
		}
	}
	if c, ok := v.Addr().Interface().(checker); ok {
		if key, err := c.Check(); err != nil {
			return l.errorAt(path.with(splitKey(key)...), l.redact(err))
		}
	}
	return nil
}

func splitKey(dotted string) keyPath {
	return strings.FieldsFunc(dotted, func(r rune) bool { return r == '.' })
}
