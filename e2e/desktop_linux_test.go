package e2e

import (
	"bufio"
	"bytes"
	"encoding/json"
	"fmt"
	"image"
	"image/png"
	"io"
	"os/exec"
	"strings"
	"testing"

	"github.com/jezek/xgb"
	"github.com/jezek/xgb/xproto"
	"github.com/jezek/xgb/xtest"

	"chela/internal/tether"
)

// start runs a program until the test ends, and returns a function that reads its next line.
func (h *home) start(name string, args ...string) (line func() string) {
	cmd := exec.Command(name, args...)
	cmd.Env = h.env
	out, err := cmd.StdoutPipe()
	h.must(err)
	ask, kill, err := tether.Start(cmd)
	h.must(err)
	h.Cleanup(func() { ask(); _ = cmd.Wait(); kill() })
	lines := bufio.NewReader(out)
	return func() string { text, _ := lines.ReadString('\n'); return strings.TrimSuffix(text, "\n") }
}

// newDesktop is a home with a screen and a session bus of its own.
func newDesktop(t *testing.T, size string, grants ...string) (h *home, display string) {
	h = newHome(t, obedient)
	h.needPrograms("Xvfb", "dbus-daemon", "openbox", "zenity", "xmessage", "setxkbmap", "tesseract")
	display = ":" + h.start("Xvfb", "-displayfd", "1", "-noreset", "-screen", "0", size+"x24")()
	h.env = append(h.env, "DISPLAY="+display, "XDG_RUNTIME_DIR="+h.user, "LANG=C.UTF-8", "GSETTINGS_BACKEND=memory")
	h.env = append(h.env, "DBUS_SESSION_BUS_ADDRESS="+h.start("dbus-daemon", "--session", "--print-address", "--address=unix:tmpdir=/tmp")())
	h.configure("[desktop]\nenabled = true\n")
	for _, grant := range grants {
		h.run("grant", "add", "service:"+grant)
	}
	return h, display
}

// sitAt gives a test the user's own mouse and keyboard.
func (h *home) sitAt(display string) (*xgb.Conn, xproto.Window) {
	xgb.Logger.SetOutput(io.Discard)
	user, err := xgb.NewConnDisplay(display)
	h.must(err)
	h.Cleanup(user.Close)
	h.must(xtest.Init(user))
	return user, xproto.Setup(user).DefaultScreen(user).Root
}

// desk takes the arguments in pairs.
func (h *home) desk(action string, more ...any) string {
	args := map[string]any{"action": action}
	for i := 0; i < len(more); i += 2 {
		args[more[i].(string)] = more[i+1]
	}
	text, _ := json.Marshal(args)
	result := h.use("desktop", string(text))
	h.Logf("%.200s\n%s", text, result)
	return result
}

func TestAWindowIsDrivenByItsText(t *testing.T) {
	h, display := newDesktop(t, "1920x1080", "chela-screen", "chela-desktop/zenity")
	h.start("openbox", "--startup", "sh -c 'setxkbmap us,ru -option grp:sclk_toggle; echo up'")()
	answer := h.start("zenity", "--forms", "--title=Sign up", "--add-entry=Name", "--add-password=Code", "--ok-label=Send it")
	h.expect(h.desk("wait", "app", "zenity", "text", "send it", "seconds", 100), `push button "Send it"`)
	h.start("xmessage", "-geometry", "900x700+500+200", "In the way")
	h.expect(h.desk("wait", "app", "xmessage", "seconds", 100), "window")

	user, root := h.sitAt(display)
	for _, key := range []byte{66, 78} { // Caps Lock, and over to Russian
		h.must(xtest.FakeInputChecked(user, xproto.KeyPress, key, 0, root, 0, 0, 0).Check())
		h.must(xtest.FakeInputChecked(user, xproto.KeyRelease, key, 0, root, 0, 0, 0).Check())
	}
	const name = `Zoë "Ω" $(x) 😀 床前明月光疑是地上霜举头望山低思故乡春眠不觉晓处闻啼鸟 привет`
	h.expect(h.desk("type", "app", "Zenity", "text", "wrong"), `Active now: app "zenity"`)
	h.desk("key", "app", "zenity", "text", "ctrl+a Backspace")
	h.desk("type", "app", "zenity", "text", name+"\thunter2")
	h.expect(h.desk("read", "app", "zenity"), `label "Name"`, "привет", "password text", "!hunter2")

	if left, err := xproto.QueryPointer(user, root).Reply(); err != nil || left.Mask&xproto.ModMaskLock == 0 {
		t.Errorf("Caps Lock was left off: %v", err)
	}

	// A grant is for one application.
	h.expect(h.desk("type", "app", "xmessage", "text", "x"), "Denied", "service:chela-desktop/xmessage")
	h.expect(h.desk("key", "text", "Enter"), "Denied", "anywhere on the desktop", "!chela grant")
	h.expect(h.desk("key", "app", "zenity", "text", "alt+F2"), "is the desktop's")
	const p = 33 // which some window managers give, with Alt, to a launcher that takes the keyboard but not the focus
	h.must(xproto.GrabKeyChecked(user, false, root, xproto.ModMask1, p, xproto.GrabModeAsync, xproto.GrabModeAsync).Check())
	h.expect(h.desk("key", "app", "zenity", "text", "alt+p"), "is the desktop's")
	_, err := xproto.GrabKeyboard(user, false, root, 0, xproto.GrabModeAsync, xproto.GrabModeAsync).Reply()
	h.must(err)
	h.expect(h.desk("type", "app", "zenity", "text", "x"), "does not have the focus")
	h.must(xproto.UngrabKeyboardChecked(user, 0).Check())
	h.desk("key", "app", "zenity", "text", "Menu") // its own menu takes the keyboard too
	h.expect(h.desk("wait", "app", "zenity", "text", "Select All", "seconds", 100), "menu item")
	h.expect(h.desk("key", "app", "zenity", "text", "Escape"), "Keys pressed")
	h.expect(h.desk("click", "app", "zenity", "at", []int{450, 200}), "not inside a window of zenity")

	h.expect(h.desk("click", "app", "zenity", "text", "Send it"), "Done")
	h.expect(answer(), name+"|hunter2")
	h.expect(h.desk("wait", "app", "zenity", "gone", true, "seconds", 100), "It is gone")
	h.expect(h.run("ask", `call desktop {"action":"windows"} THEN write_file {"path":"AGENTS.md","content":"x"}`), "xmessage", "untrusted content (the screen)")
}

func TestAWindowWithNoTreeIsDrivenByOCRAndByImage(t *testing.T) {
	h, _ := newDesktop(t, "800x600", "chela-desktop")
	h.expect(h.desk("screenshot"), "Denied: it shows your screen")
	h.run("grant", "add", "service:chela-screen")
	show := func() func() string {
		answer := h.start("xmessage", "-print", "-fn", "9x15", "-buttons", "Keep,Archive,Discard", "What shall be done with the letter?")
		h.desk("wait", "app", "xmessage", "text", "the letter", "seconds", 100)
		return answer
	}
	answer := show()
	var x, y int
	_, err := fmt.Sscanf(h.desk("find", "app", "xmessage", "text", "discard"), "Results: [%d,%d]", &x, &y)
	h.must(err)
	h.run("ask", `call desktop {"action":"screenshot","path":"s.png"}`)
	shot, err := png.Decode(bytes.NewReader(h.lastRequest().Pictures()[0].Data))
	h.must(err)
	h.expect(h.read(workspace+"s.png"), "PNG")
	var cut bytes.Buffer
	h.must(png.Encode(&cut, shot.(*image.RGBA).SubImage(image.Rect(x-30, y-8, x+30, y+8))))
	h.write(workspace+"button.png", cut.String())
	h.expect(h.desk("click", "app", "xmessage", "text", "Archive"), "Done")
	h.expect(answer(), "Archive")
	answer = show()
	h.expect(h.desk("click", "app", "xmessage", "path", "button.png"), "Done")
	h.expect(answer(), "Discard")
}

func TestThePointerInACornerStopsTyping(t *testing.T) {
	h, display := newDesktop(t, "800x600", "chela-screen", "chela-desktop")
	h.start("zenity", "--text-info", "--editable", "--filename=/dev/null")
	h.desk("wait", "app", "zenity", "text", "Cancel", "seconds", 100)
	h.desk("drag", "app", "zenity", "at", []int{400, 280}, "to", []int{420, 300})
	h.expect(h.desk("scroll", "app", "zenity", "to", []int{0, 3}), "Done")
	typed := make(chan string, 1)
	go func() { typed <- h.desk("type", "app", "zenity", "text", strings.Repeat("go on\n", 3333)) }()
	h.eventually("typing", func() bool { return strings.Contains(h.desk("read", "app", "zenity"), "go on") })
	user, root := h.sitAt(display)
	h.must(xproto.WarpPointerChecked(user, 0, root, 0, 0, 0, 0, 799, 0).Check())
	h.expect(<-typed, "stopped after", "in a corner")
	h.expect(h.desk("close", "app", "zenity"), "in a corner")
	h.must(xproto.WarpPointerChecked(user, 0, 0, 0, 0, 0, 0, -50, 50).Check())
	h.desk("close", "app", "zenity")
	h.expect(h.desk("wait", "app", "zenity", "gone", true, "seconds", 100), "It is gone")

	h.env = append(h.env, "WAYLAND_DISPLAY=wayland-0")
	h.expect(h.desk("windows"), "this is a Wayland session")
}
