package desktop

import (
	"cmp"
	"context"
	"errors"
	"image"
	"slices"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"
)

const (
	atspi    = "org.a11y.atspi."
	maxNodes = 3000
	// Bits of AT-SPI's StateType.
	checked, editable, focusable, focused, selected, sensitive, showing = 1 << 4, 1 << 7, 1 << 11, 1 << 12, 1 << 23, 1 << 24, 1 << 25
)

// node is an accessible object.
type node struct {
	Bus  string
	Path dbus.ObjectPath
}

// walker reads one window's tree. What a program does not answer stays empty.
type walker struct {
	ctx     context.Context
	bus     *dbus.Conn
	visited int
	// local is 1 where places are asked for within the window, to which origin is then added.
	local  uint32
	origin image.Point
	items  []item
}

// ask sends a call, and returns a function that waits for the answer. So a node's calls travel together.
func ask[T any](w *walker, n node, method string, args ...any) func() T {
	call := w.bus.Object(n.Bus, n.Path).GoWithContext(w.ctx, method, 0, make(chan *dbus.Call, 1), args...)
	return func() (answer T) {
		_ = (<-call.Done).Store(&answer)
		return answer
	}
}

func (w *walker) children(n node) func() []node {
	return ask[[]node](w, n, atspi+"Accessible.GetChildren")
}

func (w *walker) name(n node) func() string {
	return ask[string](w, n, "org.freedesktop.DBus.Properties.Get", atspi+"Accessible", "Name")
}

func (w *walker) box(n node) image.Rectangle {
	r := ask[struct{ X, Y, Width, Height int32 }](w, n, atspi+"Component.GetExtents", w.local)()
	return image.Rect(0, 0, int(max(r.Width, 0)), int(max(r.Height, 0))).Add(image.Pt(int(r.X), int(r.Y))).Add(w.origin)
}

func (x *x11) connect(ctx context.Context) (_ *dbus.Conn, err error) {
	address := strings.TrimRight(x.property(x.root, "AT_SPI_BUS"), "\x00")
	if session := x.getenv("DBUS_SESSION_BUS_ADDRESS"); address == "" && session != "" {
		bus, err := dbus.Connect(session, dbus.WithContext(ctx))
		if err != nil {
			return nil, err
		}
		defer bus.Close()
		address = ask[string](&walker{ctx: ctx, bus: bus}, node{"org.a11y.Bus", "/org/a11y/bus"}, "org.a11y.Bus.GetAddress")()
	}
	if !strings.HasPrefix(address, "unix:") || strings.Contains(address, ";") { // any program can set the property
		return nil, errors.New("this desktop has no accessibility bus")
	}
	return dbus.Connect(address, dbus.WithContext(x.ctx))
}

func (x *x11) tree(of window) (_ []item, err error) {
	ctx, cancel := context.WithTimeout(x.ctx, 20*time.Second)
	defer cancel()
	if x.bus == nil {
		if x.bus, err = x.connect(ctx); err != nil {
			return nil, err
		}
	}
	w := &walker{ctx: ctx, bus: x.bus}
	for _, app := range w.children(node{atspi + "Registry", "/org/a11y/atspi/accessible/root"})() {
		// The bus itself answers this, so another program that hangs is not waited for.
		if ask[uint32](w, node{"org.freedesktop.DBus", "/org/freedesktop/DBus"}, "org.freedesktop.DBus.GetConnectionUnixProcessID", app.Bus)() != of.PID {
			continue
		}
		frames := w.children(app)()
		if slices.ContainsFunc(frames, func(n node) bool { return w.name(n)() == of.Title }) { // an open menu is a frame with no title
			frames = slices.DeleteFunc(frames, func(n node) bool { return cmp.Or(w.name(n)(), of.Title) != of.Title })
		}
		for _, frame := range frames {
			w.local, w.origin = 0, image.Point{}
			if box := w.box(frame); box.Min == (image.Point{}) { // GTK 4 does not know where its windows are
				w.local, w.origin = 1, centre(of.Box).Sub(centre(box))
			}
			w.walk(frame, "", image.Rectangle{})
		}
	}
	return w.items, ctx.Err()
}

// walk lists what shows of a node. within is the part that a scrolling pane around it shows, if there is one.
func (w *walker) walk(n node, above string, within image.Rectangle) {
	if w.visited++; w.visited > maxNodes || w.ctx.Err() != nil {
		return
	}
	state := append(ask[[]uint32](w, n, atspi+"Accessible.GetState")(), 0)[0]
	if state&showing == 0 {
		return
	}
	role, name, children, can := ask[string](w, n, atspi+"Accessible.GetRoleName"), w.name(n), w.children(n), ask[[]string](w, n, atspi+"Accessible.GetInterfaces")
	it := item{Box: w.box(n), Role: role(), Name: name()}
	abilities := can()
	if !within.Empty() && !strings.Contains(it.Role, "menu") {
		it.Box = it.Box.Intersect(within)
	}
	if it.Role == "scroll pane" || it.Role == "document web" {
		within = it.Box
	}
	if it.Role != "password text" && slices.Contains(abilities, atspi+"Text") {
		length := ask[int32](w, n, "org.freedesktop.DBus.Properties.Get", atspi+"Text", "CharacterCount")()
		it.Value = strings.Trim(ask[string](w, n, atspi+"Text.GetText", int32(0), min(length, 4000))(), "\ufffc \n")
	}
	it.Control = state&(editable|focusable) != 0 && it.Role != "label" || strings.Contains(it.Role, "menu") || it.Role == "page tab"
	for i, bit := range []uint32{checked, selected, focused, sensitive} {
		if (state^sensitive)&bit != 0 {
			it.State += ", " + []string{"checked", "selected", "focused", "disabled"}[i]
		}
	}
	if text := it.Name + it.Value; w.visited > 1 && (it.Control && (text != "" || state&editable != 0 || strings.Contains(it.Role, "button")) || text != "" && cmp.Or(it.Name, it.Value) != above) {
		w.items, above = append(w.items, it), it.Name
	}
	for _, child := range children() {
		w.walk(child, above, within)
	}
}
