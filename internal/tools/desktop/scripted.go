package desktop

import (
	"bytes"
	"cmp"
	"context"
	_ "embed" // for the scripts
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/disintegration/imaging"
	"golang.org/x/text/encoding/unicode"
)

const onMac = runtime.GOOS == "darwin"

// Each script is fixed. It reads an order as a line of JSON, and answers with one, so no text of the model's is ever code.
var (
	//go:embed mac.js
	macScript string
	//go:embed windows.ps1
	windowsScript string
)

// scripted drives macOS or Windows. Neither has been tested.
type scripted struct {
	cmd     *exec.Cmd
	orders  io.WriteCloser
	answers *json.Decoder
	stderr  bytes.Buffer
	area    image.Rectangle
	unbind  func() bool
}

type order struct {
	Do        string
	Window    window
	At        image.Point
	Code      int
	Down      bool
	Modifiers []int
	Text      string
}

func openScripted(ctx context.Context) (screen, error) {
	s := &scripted{cmd: exec.Command("osascript", "-l", "JavaScript", "-e", macScript)}
	if !onMac {
		wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM).NewEncoder().Bytes([]byte(windowsScript)) // it is ASCII
		s.cmd = exec.Command("powershell", "-NoProfile", "-NonInteractive", "-EncodedCommand", base64.StdEncoding.EncodeToString(wide))
	}
	s.cmd.Stderr = &s.stderr
	s.orders, _ = s.cmd.StdinPipe() // Start fails for the same reasons
	out, err := s.cmd.StdoutPipe()
	if err = cmp.Or(err, s.cmd.Start()); err != nil {
		return nil, err
	}
	s.answers = json.NewDecoder(out)
	s.unbind = context.AfterFunc(ctx, func() { time.AfterFunc(time.Second, func() { _ = s.cmd.Process.Kill() }) }) // after a button is released
	if s.area, err = call[image.Rectangle](s, order{Do: "bounds"}); err != nil {
		s.close()
		return nil, fmt.Errorf("%w %.300s", err, &s.stderr)
	}
	return s, nil
}

func call[T any](s *scripted, o order) (value T, err error) {
	var answer struct {
		Value T
		Error string
	}
	if err = json.NewEncoder(s.orders).Encode(o); err == nil {
		err = s.answers.Decode(&answer)
	}
	if answer.Error != "" {
		err = errors.New(answer.Error)
	}
	return answer.Value, err
}

func (s *scripted) tell(o order) error { _, err := call[any](s, o); return err }

func (s *scripted) close() {
	s.orders.Close()
	_ = s.cmd.Wait() // its answers have said what failed
	s.unbind()
}

func (s *scripted) bounds() image.Rectangle    { return s.area }
func (s *scripted) windows() ([]window, error) { return call[[]window](s, order{Do: "windows"}) }
func (s *scripted) tree(w window) ([]item, error) {
	return call[[]item](s, order{Do: "tree", Window: w})
}
func (s *scripted) raise(w window) error          { return s.tell(order{Do: "raise", Window: w}) }
func (s *scripted) shut(w window) error           { return s.tell(order{Do: "shut", Window: w}) }
func (s *scripted) pointer() (image.Point, error) { return call[image.Point](s, order{Do: "pointer"}) }
func (s *scripted) move(to image.Point) error     { return s.tell(order{Do: "move", At: to}) }
func (s *scripted) button(n int, down bool) error {
	return s.tell(order{Do: "button", Code: n, Down: down})
}

func (s *scripted) reaches(w window, key bool) bool {
	pid, err := call[uint32](s, order{Do: map[bool]string{true: "focused", false: "pointed"}[key]})
	return err == nil && pid == w.PID
}

func (s *scripted) press(modifiers []string, name string, _ bool) error {
	code := func(name string) int { k, _ := named(name); return map[bool]int{true: k.mac, false: k.windows}[onMac] }
	o := order{Do: "press", Code: code(name), Text: name, Modifiers: []int{}}
	for _, modifier := range modifiers {
		o.Modifiers = append(o.Modifiers, code(modifier))
	}
	return s.tell(o)
}

func (s *scripted) capture() (image.Image, error) {
	dir, err := os.MkdirTemp("", "chela-screen-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	file := filepath.Join(dir, "screen.png")
	if err := s.tell(order{Do: "capture", Text: file}); err != nil {
		return nil, err
	}
	img, err := imaging.Open(file)
	if err != nil {
		return nil, err
	}
	fitted := imaging.Resize(img, s.area.Dx(), s.area.Dy(), imaging.Linear) // a Retina screen has four pixels to a point
	fitted.Rect = s.area
	return fitted, nil
}
