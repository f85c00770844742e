package desktop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"image"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/godbus/dbus/v5"
	"github.com/jezek/xgb"
	"github.com/jezek/xgb/xproto"
	"github.com/jezek/xgb/xtest"
)

// x11 drives a display through the XTEST extension, and its windows as the EWMH standard says.
type x11 struct {
	*xgb.Conn
	ctx    context.Context
	getenv func(string) string
	setup  *xproto.SetupInfo
	screen *xproto.ScreenInfo
	root   xproto.Window
	atoms  map[string]xproto.Atom
	pongs  chan struct{}
	keys   *keyboard
	bus    *dbus.Conn
	unbind func() bool
	// unshown is a window of our own.
	unshown xproto.Window
}

func openX11(ctx context.Context, display string, getenv func(string) string) (screen, error) {
	xgb.Logger.SetOutput(io.Discard)
	conn, err := xgb.NewConnDisplay(display)
	if err != nil {
		return nil, fmt.Errorf("the display %s cannot be opened; check display under [desktop], and that XAUTHORITY is set where Chela starts: %w", display, err)
	}
	x := &x11{Conn: conn, ctx: ctx, getenv: getenv, setup: xproto.Setup(conn), atoms: map[string]xproto.Atom{}, pongs: make(chan struct{}, 1)}
	// A stopped call still has keys to release, but must not wait for a server that hangs.
	x.unbind = context.AfterFunc(ctx, func() { time.AfterFunc(10*time.Second, conn.Close) })
	if err := xtest.Init(conn); err != nil || conn.DefaultScreen >= len(x.setup.Roots) {
		x.close()
		return nil, fmt.Errorf("the display %s lacks that screen, or the XTEST extension", display)
	}
	x.screen = x.setup.DefaultScreen(conn)
	x.root = x.screen.Root
	go func() {
		for event, err := conn.WaitForEvent(); event != nil || err != nil; event, err = conn.WaitForEvent() {
			if m, ok := event.(xproto.ClientMessageEvent); ok && m.Window == x.root && m.Data.Data32[1] == pingMark && len(x.pongs) == 0 {
				x.pongs <- struct{}{}
			}
		}
	}()
	return x, nil
}

func (x *x11) close() {
	if x.unbind(); x.keys != nil {
		x.restoreKeys()
	}
	if x.bus != nil {
		x.bus.Close()
	}
	x.Close()
}

func (x *x11) bounds() image.Rectangle {
	return image.Rect(0, 0, int(x.screen.WidthInPixels), int(x.screen.HeightInPixels))
}

func (x *x11) capture() (image.Image, error) {
	reply, err := xproto.GetImage(x.Conn, xproto.ImageFormatZPixmap, xproto.Drawable(x.root), 0, 0, x.screen.WidthInPixels, x.screen.HeightInPixels, 1<<32-1).Reply()
	if err != nil {
		return nil, err
	}
	img := &image.RGBA{Pix: reply.Data, Stride: 4 * x.bounds().Dx(), Rect: x.bounds()}
	if reply.Depth != 24 && reply.Depth != 32 || len(img.Pix) != img.Stride*img.Rect.Dy() || x.setup.ImageByteOrder != xproto.ImageOrderLSBFirst {
		return nil, errors.New("only a display with 24-bit colour can be captured")
	}
	for p := range slices.Chunk(img.Pix, 4) {
		p[0], p[2], p[3] = p[2], p[0], 255
	}
	return img, nil
}

func (x *x11) atom(name string) xproto.Atom {
	if x.atoms[name] == 0 {
		if reply, err := xproto.InternAtom(x.Conn, false, uint16(len(name)), name).Reply(); err == nil {
			x.atoms[name] = reply.Atom
		}
	}
	return x.atoms[name]
}

// property is empty if it, or the window, is gone.
func (x *x11) property(w xproto.Window, name string) string {
	reply, err := xproto.GetProperty(x.Conn, false, w, x.atom(name), xproto.GetPropertyTypeAny, 0, 1<<12).Reply()
	if err != nil {
		return ""
	}
	return string(reply.Value)
}

func (x *x11) numbers(w xproto.Window, name string) (numbers []xproto.Window) {
	for data := []byte(x.property(w, name)); len(data) >= 4; data = data[4:] {
		numbers = append(numbers, xproto.Window(xgb.Get32(data)))
	}
	return numbers
}

func (x *x11) app(w xproto.Window) string {
	_, class, _ := strings.Cut(x.property(w, "WM_CLASS"), "\x00")
	return lower(strings.Trim(class, "\x00"))
}

func (x *x11) managed() bool { return x.property(x.root, "_NET_SUPPORTING_WM_CHECK") != "" }

// showing lists, from the back, either the pop-ups or the other top-level windows.
func (x *x11) showing(popups bool) []xproto.Window {
	tree, err := xproto.QueryTree(x.Conn, x.root).Reply()
	if err != nil {
		return nil
	}
	return slices.DeleteFunc(tree.Children, func(w xproto.Window) bool {
		is, err := xproto.GetWindowAttributes(x.Conn, w).Reply()
		return err != nil || is.MapState != xproto.MapStateViewable || is.OverrideRedirect != popups
	})
}

func (x *x11) windows() (all []window, _ error) {
	ids := x.numbers(x.root, "_NET_CLIENT_LIST_STACKING")
	if !x.managed() {
		ids = x.showing(false)
	}
	focused := x.focused()
	for _, id := range slices.Backward(ids) {
		size, gone := xproto.GetGeometry(x.Conn, xproto.Drawable(id)).Reply()
		if at, err := xproto.TranslateCoordinates(x.Conn, id, x.root, 0, 0).Reply(); err == nil && gone == nil {
			all = append(all, window{ID: uint32(id), PID: uint32(cmp.Or(x.numbers(id, "_NET_WM_PID")...)), App: x.app(id), Active: slices.Contains(focused, id),
				Title: cmp.Or(x.property(id, "_NET_WM_NAME"), x.property(id, "WM_NAME")), Box: image.Rect(0, 0, int(size.Width), int(size.Height)).Add(image.Pt(int(at.DstX), int(at.DstY)))})
		}
	}
	return all, nil
}

// focused returns the window that has the focus, and those around it.
func (x *x11) focused() (chain []xproto.Window) {
	reply, err := xproto.GetInputFocus(x.Conn).Reply()
	if err != nil {
		return nil
	} else if reply.Focus == xproto.InputFocusPointerRoot {
		return x.pointed()
	}
	for w := reply.Focus; w != x.root; {
		tree, err := xproto.QueryTree(x.Conn, w).Reply()
		if err != nil {
			break
		}
		chain, w = append(chain, w), tree.Parent
	}
	return chain
}

func (x *x11) pointed() (chain []xproto.Window) {
	for w := x.root; ; chain = append(chain, w) {
		reply, err := xproto.QueryPointer(x.Conn, w).Reply()
		if err != nil || reply.Child == 0 {
			return chain
		}
		w = reply.Child
	}
}

// reaches goes by the client that made a window, as menus are windows of their own.
func (x *x11) reaches(w window, key bool) bool {
	its := func(id xproto.Window) bool { return (uint32(id)^w.ID)&^x.setup.ResourceIdMask == 0 }
	if !key {
		return slices.ContainsFunc(x.pointed(), its)
	} else if x.seized() { // the server does not say by whom, so the front pop-up stands for that. It may close meanwhile
		if popups := x.showing(true); (len(popups) == 0 || !its(popups[len(popups)-1])) && x.seized() {
			return false
		}
	}
	return slices.ContainsFunc(x.focused(), its)
}

// send asks something about a window of the window manager or, if to is the window, of its program.
func (x *x11) send(to, about xproto.Window, kind string, data ...uint32) error {
	var mask uint32
	if to == x.root {
		mask = xproto.EventMaskSubstructureNotify | xproto.EventMaskSubstructureRedirect
	}
	event := xproto.ClientMessageEvent{Format: 32, Window: about, Type: x.atom(kind), Data: xproto.ClientMessageDataUnionData32New(append(data, 0, 0, 0, 0)[:5])}
	return xproto.SendEventChecked(x.Conn, false, to, mask, string(event.Bytes())).Check()
}

func (x *x11) raise(w window) error {
	id := xproto.Window(w.ID)
	if x.managed() {
		const byUser = 2
		return x.send(x.root, id, "_NET_ACTIVE_WINDOW", byUser)
	}
	xproto.ConfigureWindow(x.Conn, id, xproto.ConfigWindowStackMode, []uint32{xproto.StackModeAbove})
	return xproto.SetInputFocusChecked(x.Conn, xproto.InputFocusPointerRoot, id, xproto.TimeCurrentTime).Check()
}

func (x *x11) shut(w window) error {
	return x.send(xproto.Window(w.ID), xproto.Window(w.ID), "WM_PROTOCOLS", uint32(x.atom("WM_DELETE_WINDOW")))
}

func (x *x11) pointer() (image.Point, error) {
	reply, err := xproto.QueryPointer(x.Conn, x.root).Reply()
	if err != nil {
		return image.Point{}, fmt.Errorf("the display does not answer: %w", err)
	}
	return image.Pt(int(reply.RootX), int(reply.RootY)), nil
}

func (x *x11) fake(kind, detail byte, at image.Point) error {
	return xtest.FakeInputChecked(x.Conn, kind, detail, 0, x.root, int16(at.X), int16(at.Y), 0).Check()
}

func (x *x11) move(to image.Point) error { return x.fake(xproto.MotionNotify, 0, to) }

func (x *x11) button(n int, down bool) error {
	if swapped, err := xproto.GetPointerMapping(x.Conn).Reply(); err == nil && slices.Contains(swapped.Map, byte(n)) { // as for the left hand
		n = slices.Index(swapped.Map, byte(n)) + 1
	}
	return x.fake(map[bool]byte{true: xproto.ButtonPress, false: xproto.ButtonRelease}[down], byte(n), image.Point{})
}
