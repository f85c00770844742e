// Package engine finds the outside programs that some features need, and says how to get one that is missing.
package engine

import (
	"fmt"
	"os/exec"
	"runtime"
)

// Engine is such a program.
type Engine struct {
	// Name is what people call it, and For what it is needed for.
	Name, For string
	// Programs are the names and full paths that it goes by, the best first.
	Programs []string
	// Get says how to get it on each runtime.GOOS, and under "" on any other.
	Get map[string]string
}

// Find returns the path of the program that the settings name, or else of the first that is installed.
func (e Engine) Find(configured string) (string, error) {
	if configured != "" {
		path, err := exec.LookPath(configured)
		if err != nil {
			return "", fmt.Errorf("the settings name %s for %s, and it cannot be run: %w", configured, e.For, err)
		}
		return path, nil
	}
	for _, program := range e.Programs {
		if path, err := exec.LookPath(program); err == nil {
			return path, nil
		}
	}
	how, known := e.Get[runtime.GOOS]
	if !known {
		how = e.Get[""]
	}
	return "", fmt.Errorf("%s needs %s, which is not installed. To get it: %s", e.For, e.Name, how)
}

// FFmpeg converts sound, and reaches cameras and microphones.
func FFmpeg() Engine {
	return Engine{Name: "ffmpeg", For: "handling sound or the camera", Programs: []string{"ffmpeg"},
		Get: map[string]string{"": "apt install ffmpeg", "darwin": "brew install ffmpeg", "windows": "winget install Gyan.FFmpeg"}}
}
