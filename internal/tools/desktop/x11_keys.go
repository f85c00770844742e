package desktop

import (
	"cmp"
	"errors"
	"image"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/jezek/xgb/xproto"
)

// keyboard is the layout as a call found it. A character that no key has is lent one that has no meaning.
type keyboard struct {
	// codes has each symbol's key, plus shifted if it needs that.
	codes map[xproto.Keysym]int
	spare []xproto.Keycode
	lent  []xproto.Keysym
	// xkb is the extension's opcode, and locks and group what it had locked.
	xkb, locks, group byte
}

const (
	shifted  = 1 << 8
	pingMark = 1 // stands for the time in our pings
)

// askXKB makes a request of the keyboard extension, which the library lacks. body is 4 or 12 bytes long.
func (x *x11) askXKB(request byte, replies bool, body ...byte) []byte {
	cookie := x.NewCookie(true, replies)
	x.NewRequest(append([]byte{x.keys.xkb, request, byte(1 + len(body)/4), 0}, body...), cookie)
	if !replies {
		_ = cookie.Check() // a server without the extension has nothing locked
		return nil
	}
	reply, _ := cookie.Reply()
	return append(reply, make([]byte, 32)...)
}

// lock sets Caps Lock, and which of the user's layouts is in use.
func (x *x11) lock(locks, group byte) {
	x.askXKB(5, false, 0, 1, xproto.ModMaskLock, locks&xproto.ModMaskLock, 1, group, 0, 0, 0, 0, 0, 0)
}

func (x *x11) learnKeys() error {
	first := x.setup.MinKeycode
	layout, err := xproto.GetKeyboardMapping(x.Conn, first, byte(x.setup.MaxKeycode-first+1)).Reply()
	if err != nil {
		return err
	}
	k := &keyboard{codes: map[xproto.Keysym]int{}}
	rows := slices.Collect(slices.Chunk(layout.Keysyms, int(layout.KeysymsPerKeycode)))
	for level := range min(int(layout.KeysymsPerKeycode), 2) {
		for i, row := range rows {
			if code := int(first) + i; level == 0 && i > 0 && slices.Max(row) == 0 {
				k.spare = append(k.spare, xproto.Keycode(code))
			} else if k.codes[row[level]] == 0 {
				k.codes[row[level]] = code + level*shifted
			}
		}
	}
	extension, err := xproto.QueryExtension(x.Conn, 9, "XKEYBOARD").Reply()
	if x.keys = k; err == nil && extension.Present {
		k.xkb = extension.MajorOpcode
		x.askXKB(0, true, 1, 0, 0, 0)
		state := x.askXKB(4, true, 0, 1, 0, 0)
		k.locks, k.group = state[11], state[13]
		x.lock(0, 0)
	}
	return err
}

func (x *x11) restoreKeys() {
	if x.takeBack(); x.keys.xkb != 0 {
		x.lock(x.keys.locks, x.keys.group)
	}
}

func (x *x11) bind(code xproto.Keycode, symbol xproto.Keysym) error {
	return xproto.ChangeKeyboardMappingChecked(x.Conn, 1, code, 2, []xproto.Keysym{symbol, symbol}).Check()
}

// takeBack frees the lent keys, once the program has read them: it looks a key up only when it comes to it.
func (x *x11) takeBack() {
	if len(x.keys.lent) == 0 {
		return
	}
	ping, chain := x.atom("_NET_WM_PING"), x.focused()
	i := slices.IndexFunc(chain, func(w xproto.Window) bool { return slices.Contains(x.numbers(w, "WM_PROTOCOLS"), xproto.Window(ping)) })
	xproto.ChangeWindowAttributes(x.Conn, x.root, xproto.CwEventMask, []uint32{xproto.EventMaskSubstructureNotify})
	patience := 300 * time.Millisecond
	if i >= 0 && x.send(chain[i], chain[i], "WM_PROTOCOLS", uint32(ping), pingMark, uint32(chain[i])) == nil {
		patience = 5 * time.Second
	}
	select {
	case <-x.pongs:
	case <-time.After(patience):
	}
	for i, symbol := range x.keys.lent {
		_ = x.bind(x.keys.spare[i], 0) // it fails only if the display is gone
		delete(x.keys.codes, symbol)
	}
	x.keys.lent = nil
}

func (x *x11) code(name string) (int, error) {
	r, size := utf8.DecodeRuneInString(name)
	symbol, k := xproto.Keysym(r), x.keys
	if size < len(name) {
		key, _ := named(name)
		symbol = xproto.Keysym(key.x11)
	} else if r > 0xff {
		symbol += 0x1000000
	}
	switch {
	case k.codes[symbol] != 0:
		return k.codes[symbol], nil
	case len(k.spare) == 0:
		return 0, errors.New("the keyboard layout has no key for a character, and none to spare")
	case len(k.lent) == len(k.spare):
		x.takeBack()
	}
	code := k.spare[len(k.lent)]
	k.lent, k.codes[symbol] = append(k.lent, symbol), int(code)
	return int(code), x.bind(code, symbol)
}

// taken reports whether a program has claimed a key for the whole screen. The server tells that only by refusing a second claim.
func (x *x11) taken(held uint16, code xproto.Keycode) bool {
	defer xproto.UngrabKey(x.Conn, code, x.root, held)
	return xproto.GrabKeyChecked(x.Conn, false, x.root, held, code, xproto.GrabModeAsync, xproto.GrabModeAsync).Check() != nil
}

// seized reports whether a program has taken the whole keyboard, as menus, launchers and screen locks do without taking the focus.
// Our own try fails either way, as its window is not shown, so it disturbs nothing.
func (x *x11) seized() bool {
	if x.unshown == 0 {
		x.unshown, _ = xproto.NewWindowId(x.Conn) // a failure shows below
		xproto.CreateWindow(x.Conn, 0, x.unshown, x.root, 0, 0, 1, 1, 0, xproto.WindowClassInputOnly, 0, 0, nil)
	}
	reply, err := xproto.GrabKeyboard(x.Conn, false, x.unshown, xproto.TimeCurrentTime, xproto.GrabModeAsync, xproto.GrabModeAsync).Reply()
	return err != nil || reply.Status == xproto.GrabStatusAlreadyGrabbed
}

func (x *x11) press(modifiers []string, key string, forApp bool) (err error) {
	if x.keys == nil {
		if err := x.learnKeys(); err != nil {
			return err
		}
	}
	var codes []int
	var held uint16
	for _, name := range append(slices.Clip(modifiers), key) {
		code, err := x.code(name)
		if err != nil {
			return err
		} else if code >= shifted && !slices.Contains(modifiers, "shift") {
			codes, held = append(codes, x.keys.codes[0xffe1]), held|xproto.ModMaskShift
		}
		if forApp && x.taken(held, xproto.Keycode(code)) {
			return errGlobal
		}
		codes, held = append(codes, code), held|map[string]uint16{"shift": xproto.ModMaskShift, "ctrl": xproto.ModMaskControl, "alt": xproto.ModMask1}[name]
	}
	for _, code := range codes {
		err = cmp.Or(err, x.fake(xproto.KeyPress, byte(code), image.Point{}))
	}
	for _, code := range slices.Backward(codes) {
		err = cmp.Or(err, x.fake(xproto.KeyRelease, byte(code), image.Point{}))
	}
	time.Sleep(3 * time.Millisecond) // so that the program keeps up, and a stop leaves nothing queued
	return err
}
