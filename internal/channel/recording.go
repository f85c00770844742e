package channel

import (
	"bytes"
	"encoding/binary"
)

// Milliseconds is how long a Voice lasts, and at least a second. Its last page tells, in samples at 48 kHz.
func (f File) Milliseconds() uint64 {
	if at := bytes.LastIndex(f.Data, []byte("OggS\x00")); at >= 0 && at+14 <= len(f.Data) {
		return max(binary.LittleEndian.Uint64(f.Data[at+6:])/48, 1000)
	}
	return 1000
}
