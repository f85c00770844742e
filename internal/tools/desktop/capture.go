package desktop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"chela/internal/engine"
	"chela/internal/llm"
	"chela/internal/picture"
	"chela/internal/tool"
	"chela/internal/tools/files"
)

const maxSeconds = 300

type captureArgs struct {
	Path    string  `json:"path" jsonschema:"A .jpg takes a photo; a .wav, .mp3 or .ogg records the microphone"`
	Seconds float64 `json:"seconds,omitempty" jsonschema:"Of sound; default 5, at most 300"`
}

func (in captureArgs) photo() bool {
	return slices.Contains([]string{".jpg", ".jpeg", ".png"}, lower(path.Ext(in.Path)))
}

func (in captureArgs) seconds() float64 { return min(cmp.Or(max(in.Seconds, 0), 5), maxSeconds) }

func (in captureArgs) effect() tool.Effect {
	why := fmt.Sprintf("it records %g seconds from your microphone", in.seconds())
	if in.photo() {
		why = "it takes a photo with your camera, and shows it to the model"
	}
	return tool.Effect{Kind: tool.Write, Paths: []string{in.Path}, Summary: in.Path, Asks: why}
}

// Capture returns the tool for the camera and the microphone.
func (d Desktop) Capture() tool.Tool {
	return tool.New("capture", "Take a photo with this machine's camera, or record its microphone, into a file. The user approves each call.", captureArgs.effect, d.capture).As(tool.OnDemand)
}

// devices returns those to try. Only the settings name one, since ffmpeg would take any file or address for it.
func (c Config) devices(photo bool) []string {
	set, usual := c.Microphone, map[string]string{"linux": "pulse:default alsa:default", "darwin": "avfoundation:none:default"}
	if photo {
		set, usual = c.Camera, map[string]string{"linux": "v4l2:/dev/video0", "darwin": "avfoundation:default:none"}
	}
	if set != "" {
		return []string{set}
	}
	return strings.Fields(usual[runtime.GOOS])
}

func (d Desktop) capture(ctx context.Context, env tool.Env, in captureArgs) (result tool.Result, err error) {
	kind, what := lower(path.Ext(in.Path)), "camera"
	output := []string{"-ss", "1", "-frames:v", "1", "-q:v", "2"} // a camera needs a moment to find the light
	if !in.photo() {
		what, output = "microphone", []string{"-t", fmt.Sprintf("%.2f", in.seconds()), "-ac", "1", "-ar", "24000"}
		if kind == ".ogg" { // which chat apps then show as a voice note
			output = append(output, "-c:a", "libopus")
		} else if kind != ".wav" && kind != ".mp3" {
			return result, errors.New("the path must end in .jpg, .png, .wav, .mp3 or .ogg")
		}
	}
	program, err := engine.FFmpeg().Find("")
	if err != nil {
		return result, err
	}
	dir, err := os.MkdirTemp("", "chela-capture-")
	if err != nil {
		return result, err
	}
	defer os.RemoveAll(dir)
	limited, cancel := context.WithTimeout(ctx, time.Duration(in.seconds()+30)*time.Second)
	defer cancel()
	var data, said []byte
	for _, device := range d.Settings().devices(in.photo()) {
		format, name, _ := strings.Cut(device, ":")
		input := []string{"-nostdin", "-y", "-v", "error", "-f", format}
		if format == "avfoundation" && in.photo() { // its default rate is one that no Mac's camera has
			input = append(input, "-framerate", "30")
		}
		file := filepath.Join(dir, "capture"+kind)
		if said, err = exec.CommandContext(limited, program, slices.Concat(input, []string{"-i", name}, output, []string{file})...).CombinedOutput(); err == nil {
			data, _ = os.ReadFile(file) // it is missing if the device gave nothing
			break
		}
	}
	if len(data) == 0 {
		return result, cmp.Or(ctx.Err(), fmt.Errorf("the %s gave nothing; the user can name it as %[1]s under [desktop]. %.300s", what, said))
	}
	result = tool.Result{Text: "Saved as " + in.Path + ".", Untrusted: "the " + what}
	if err = files.Save(ctx, env, in.Path, data); err == nil && in.photo() {
		result.Pictures = make([]llm.Picture, 1)
		result.Pictures[0], err = picture.Read(data)
	}
	return result, err
}
