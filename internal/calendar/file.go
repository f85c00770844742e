package calendar

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"sort"
	"strconv"
	"strings"
	"sync"
	"time"

	ics "github.com/arran4/golang-ical"

	"chela/internal/textfile"
	"chela/internal/when"
)

// wanted are the properties that are read. Most of a file, such as descriptions and guests, is passed over.
const wanted = " UID SUMMARY LOCATION STATUS SEQUENCE DTSTART DTEND DURATION RRULE RDATE EXDATE RECURRENCE-ID TRIGGER ACTION REPEAT" +
	" TZID TZOFFSETFROM TZOFFSETTO X-WR-TIMEZONE X-MICROSOFT-CDO-ALLDAYEVENT "

type property struct{ name, value, zone, option string } // option is RELATED or RANGE

// part is a component: the calendar, an event or a zone, or an alarm or a zone's season within one of those.
type part struct {
	kind  string
	props []property
	parts []*part
	err   error
}

func (p *part) get(name string) property {
	if i := slices.IndexFunc(p.props, func(p property) bool { return p.name == name }); i >= 0 {
		return p.props[i]
	}
	return property{}
}

func (p *part) is(name, value string) bool { return strings.EqualFold(p.get(name).value, value) }

// split cuts the file into components. The library is given one line at a time, as it would give up the whole
// file for one bad line.
func split(data []byte) (root *part, whole bool, err error) {
	text, _ := textfile.Unpack(data, textfile.Encoding) // a fold may lie inside a character
	text = textfile.Decode([]byte(strings.NewReplacer("\r\n ", "", "\r\n\t", "", "\n ", "", "\n\t", "", "\r ", "", "\r\n", "\n", "\r", "\n").Replace(strings.TrimSpace(text))))
	if head := strings.ToUpper(text[:min(len(text), 4096)]); strings.HasPrefix(head, "<") {
		return nil, false, errors.New("this is a web page, perhaps for signing in, not a calendar; use the calendar's secret or published address in iCal (.ics) format")
	} else if !strings.Contains(head, "BEGIN:VCALENDAR") {
		return nil, false, errors.New("this is not a calendar: an iCal (.ics) file starts with BEGIN:VCALENDAR")
	}
	root = &part{}
	outer, inner := root, root
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		cut := max(strings.IndexAny(line, ":;"), 0)
		switch name := strings.ToUpper(line[:cut]); {
		case name == "BEGIN":
			inner, whole = &part{kind: strings.ToUpper(line[cut+1:])}, false
			switch {
			case inner.kind == "VCALENDAR":
				outer, inner = root, root
			case inner.kind == "VEVENT" || inner.kind == "VTIMEZONE" || outer == root:
				outer, root.parts = inner, append(root.parts, inner)
			default:
				outer.parts = append(outer.parts, inner)
			}
		case name == "END":
			if whole = strings.EqualFold(line, "END:VCALENDAR"); inner == outer {
				outer = root
			}
			inner = outer
		case !strings.Contains(wanted, " "+name+" "):
		case line[cut] == ':': // most lines have no parameters, and this is far quicker
			inner.props = append(inner.props, property{name: name, value: ics.FromText(strings.TrimSpace(line[cut+1:]))})
		default:
			rest := line[cut:]
			if end := strings.LastIndex(rest, ":"); end > 0 && strings.HasSuffix(rest, `"`) && strings.Count(rest[:end], `"`) == 1 { // Exchange can close a zone's quotes after the time
				rest = rest[:end] + `"` + rest[end:len(rest)-1]
			}
			if before, zone, ok := strings.Cut(strings.Replace(rest, ";tzid=(", ";TZID=(", 1), ";TZID=("); ok { // Outlook's label, whose colon needs quotes
				end := max(strings.LastIndex(zone, ":"), 0)
				rest = before + `;TZID="(` + zone[:end] + `"` + zone[end:]
			}
			parsed, err := ics.ParseProperty(ics.ContentLine(name + rest))
			if err != nil || parsed == nil {
				inner.err = fmt.Errorf("the line %.60q is malformed", line)
				continue
			}
			prop := property{name: name, value: strings.TrimSpace(parsed.Value)}
			for key, values := range parsed.ICalParameters {
				switch strings.ToUpper(key) {
				case "TZID":
					prop.zone = strings.Join(values, ",")
				case "RELATED", "RANGE":
					prop.option = strings.ToUpper(strings.Join(values, ","))
				}
			}
			inner.props = append(inner.props, prop)
		}
	}
	if outer != root && !whole {
		outer.err = errors.New("it is cut off")
	}
	return root, whole, nil
}

// clock turns what a zone's clocks show into an instant.
type clock func(wall time.Time) time.Time

// clockOf follows RFC 5545, by which a time in the missing hour keeps the offset from before it.
func clockOf(zone *time.Location) clock {
	return func(wall time.Time) time.Time {
		t := when.Instant(wall, zone)
		if when.Wall(t).Equal(wall) {
			return t
		}
		_, offset := t.Add(-time.Second).Zone()
		return wall.Add(-time.Duration(offset) * time.Second)
	}
}

// stamp is a date or a time as written.
type stamp struct {
	wall  time.Time
	clock clock
	date  bool
}

func (s stamp) instant() time.Time { return s.clock(s.wall) }

// stamp reads a value in the named zone, or on the given clock if it names none.
func (r *reader) stamp(value, zone string, floating clock) (s stamp, err error) {
	text, utc := strings.CutSuffix(strings.ReplaceAll(strings.ReplaceAll(strings.ToUpper(strings.TrimSpace(value)), "-", ""), ":", ""), "Z")
	if s.date = len(text) == 8; s.date {
		text += "T000000"
	}
	switch s.wall, err = time.Parse("20060102T150405", text); {
	case err != nil:
		err = fmt.Errorf("%.40q is not a date or time such as 20270131T090000", value)
	case s.date:
		s.clock = clockOf(r.zone)
	case utc:
		s.clock = time.Time.UTC
	case zone == "":
		s.clock = floating
	default:
		s.clock, err = r.clock(zone)
	}
	return s, err
}

// clock finds a zone. An IANA name goes before the file's own definition, which is often out of date; the
// definition goes before other names, as Outlook keeps a name for a zone whose rules were edited.
func (r *reader) clock(name string) (clock, error) {
	key := strings.ToLower(name)
	if r.clocks[key] == nil {
		steps := strings.Split(name, "/") // as in /mozilla.org/20050126_1/Europe/Paris
		zone, err := when.Zone(name)
		if err != nil && len(steps) > 2 {
			zone, err = when.Zone(strings.Join(steps[len(steps)-2:], "/"))
		}
		if defined := r.defined[key]; defined != nil && (err != nil || len(steps) == 1) {
			r.clocks[key], r.defined[key] = r.define(defined), nil
		}
		if r.clocks[key] == nil && err != nil {
			return nil, fmt.Errorf("its time zone %.60q is unknown, and the file does not define it", name)
		} else if r.clocks[key] == nil {
			r.clocks[key] = clockOf(zone)
		}
	}
	return r.clocks[key], nil
}

// define makes a clock from a VTIMEZONE, or nil if it cannot.
func (r *reader) define(zone *part) clock {
	type change struct {
		wall     time.Time
		from, to time.Duration
	}
	var changes []change
	for _, season := range zone.parts {
		var offsets [2]time.Duration
		for i, name := range []string{"TZOFFSETFROM", "TZOFFSETTO"} {
			value := cmp.Or(season.get(name).value, season.get("TZOFFSETTO").value)
			t, err := time.Parse("-0700", value[:min(len(value), 5)])
			if offsets[i] = when.Wall(t).Sub(t); err != nil {
				return nil
			}
		}
		first, err := r.stamp(season.get("DTSTART").value, "", func(wall time.Time) time.Time { return wall.Add(-offsets[0]) })
		if err != nil {
			return nil
		}
		starts, err := r.starts(season, first, time.Unix(0, 0), r.to.AddDate(2, 0, 0))
		if err != nil {
			return nil
		}
		for _, s := range append(starts, start{stamp: first}) {
			changes = append(changes, change{s.wall.Add(max(offsets[1]-offsets[0], 0)), offsets[0], offsets[1]})
		}
	}
	if changes == nil {
		return nil
	}
	slices.SortFunc(changes, func(a, b change) int { return a.wall.Compare(b.wall) })
	return func(wall time.Time) time.Time {
		if i := sort.Search(len(changes), func(i int) bool { return changes[i].wall.After(wall) }); i > 0 {
			return wall.Add(-changes[i-1].to)
		}
		return wall.Add(-changes[0].from)
	}
}

// length is a duration, whose days follow the clock.
type length struct {
	days  int
	exact time.Duration
}

func (l length) after(s stamp) time.Time { return s.clock(s.wall.AddDate(0, 0, l.days)).Add(l.exact) }

var lengthPattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)^([+-]?)P(?:(\d{1,4})W)?(?:(\d{1,5})D)?T?(?:(\d{1,6})H)?(?:(\d{1,7})M)?(?:(\d{1,9})S)?$`)
})

func readLength(text string) (length, error) {
	m := lengthPattern().FindStringSubmatch(text)
	if m == nil {
		return length{}, fmt.Errorf("%.40q is not a duration such as PT30M", text)
	}
	n := func(i int) int { value, _ := strconv.Atoi(m[1] + m[i]); return value }
	return length{n(2)*7 + n(3), time.Duration(n(4)*3600+n(5)*60+n(6)) * time.Second}, nil
}
