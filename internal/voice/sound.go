package voice

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"chela/internal/conversation"
	"chela/internal/engine"
	"chela/internal/sandbox"
	"chela/internal/tool"
)

const (
	heardRate    = 16000 // as Whisper takes it
	maxRecording = 50 << 20
	decodeLimit  = time.Minute
)

// sound is one channel of 16-bit samples, the low byte first.
type sound struct {
	rate    uint32
	samples []byte
}

func (s sound) length() time.Duration {
	return time.Duration(len(s.samples)/2) * time.Second / time.Duration(s.rate)
}

// silent reports whether nothing is louder than a quiet room.
func (s sound) silent() bool {
	for i := 0; i+1 < len(s.samples); i += 2 {
		if level := binary.LittleEndian.Uint16(s.samples[i:]); level > 100 && -level > 100 {
			return false
		}
	}
	return true
}

func (s sound) wav() []byte {
	size := uint32(len(s.samples)) //nolint:gosec // some minutes of sound
	out := make([]byte, 0, 44+size)
	for _, field := range []any{[]byte("RIFF"), 36 + size, []byte("WAVEfmt "), uint32(16), []uint16{1, 1}, s.rate, 2 * s.rate, []uint16{2, 16}, []byte("data"), size} {
		out, _ = binary.Append(out, binary.LittleEndian, field) // each has a fixed size
	}
	return append(out, s.samples...)
}

// plainWAV reads a file that is laid out as wav writes it. One that was streamed overstates its size.
func plainWAV(file []byte) (s sound, ok bool) {
	if len(file) < 44 {
		return s, false
	}
	size := min(int64(binary.LittleEndian.Uint32(file[40:])), int64(len(file)-44))
	s = sound{rate: binary.LittleEndian.Uint32(file[24:])}
	ok = string(file[:4]) == "RIFF" && bytes.Equal(file[8:40], s.wav()[8:40]) && s.rate >= 8000 && s.rate <= 48000 && (size > 0 || len(file) == 44)
	return sound{s.rate, file[44 : 44+size&^1]}, ok
}

// decode returns a recording's sound at a rate, or at any if that is zero. It stops just after MaxLength.
func (v *Voice) decode(ctx context.Context, recording []byte, rate uint32) (sound, error) {
	if len(recording) > maxRecording {
		return sound{}, conversation.Refuse("it is larger than %d MiB", maxRecording>>20)
	} else if s, ok := plainWAV(recording); ok && cmp.Or(rate, s.rate) == s.rate {
		return s, nil
	}
	program, err := engine.FFmpeg().Find("")
	if err != nil {
		return sound{}, Absent{err}
	}
	if err := decoders.Acquire(ctx, 1); err != nil {
		return sound{}, err
	}
	defer decoders.Release(1)
	// Playlists and the like name other files and hosts, so formats are listed. The cache lets it seek, as MP4 needs.
	s := sound{rate: cmp.Or(rate, 24000)}
	seconds := int64(MaxLength/time.Second) + 1
	args := fmt.Sprintf("-nostdin -v quiet -max_alloc 67108864 -threads 1 -protocol_whitelist cache,pipe -format_whitelist ogg,wav,mp3,mov,matroska,flac,aac,amr,aiff,caf,asf "+
		"-read_ahead_limit -1 -i cache:pipe:0 -map 0:a:0 -t %d -fs %d -ac 1 -ar %d -f s16le pipe:1", seconds, 2*seconds*int64(s.rate), s.rate)
	if backend := v.Sandbox.Status().Backend; backend == sandbox.Namespaces || backend == sandbox.Landlock || backend == sandbox.Seatbelt {
		s.samples, err = v.confined(ctx, recording, "'"+strings.ReplaceAll(program, "'", `'\''`)+"' "+args)
	} else if s.samples, err = run(ctx, decodeLimit, recording, program, strings.Fields(args)...); errors.As(err, new(failure)) {
		err = nil
	}
	if err == nil && len(s.samples) == 0 {
		err = conversation.Refuse("it is damaged, or not in a common format of sound")
	}
	return s, err
}

// confined runs a command with no network and none of the user's files. If it fails, it has no output.
func (v *Voice) confined(ctx context.Context, input []byte, command string) ([]byte, error) {
	if err := os.MkdirAll(v.Cell, 0o700); err != nil {
		return nil, err
	}
	dir, err := sandbox.CheckWorkspace(v.Cell, v.Home)
	if err != nil {
		return nil, err
	}
	process, conn, err := v.Sandbox.Talk(ctx, dir, "exec 2>/dev/null; ulimit -d 524288; "+command+"; code=$?; cat >/dev/null; exit $code", tool.Access{})
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	limited, cancel := context.WithTimeout(ctx, decodeLimit)
	defer cancel()
	context.AfterFunc(limited, process.Kill)
	go func() {
		_, _ = conn.Write(input) // if it has ended, its code says how
		if half, ok := conn.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite()
		}
	}()
	out, unread := io.ReadAll(io.LimitReader(conn, maxOutput))
	if code, err := process.Wait(); code == 126 || code == 127 {
		return nil, errors.New("ffmpeg cannot be started in the sandbox; install the system's own package of it")
	} else if code != 0 || unread != nil || err != nil {
		return nil, cmp.Or(ctx.Err(), err)
	}
	return out, nil
}

// opus returns the sound as chat apps want a voice note.
func (s sound) opus(ctx context.Context) ([]byte, error) {
	program, err := engine.FFmpeg().Find("")
	if err != nil {
		return nil, Absent{err}
	}
	return run(ctx, decodeLimit, s.samples, program,
		strings.Fields(fmt.Sprintf("-nostdin -v error -f s16le -ar %d -ac 1 -i pipe:0 -c:a libopus -b:a 32k -application voip -compression_level 3 -f ogg pipe:1", s.rate))...)
}
