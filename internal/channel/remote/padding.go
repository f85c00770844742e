package remote

import (
	"bytes"

	"chela/internal/channel"
)

// Unpad removes the PKCS #7 padding from a file that was decrypted. Given nil, it refuses one that could not be.
func Unpad(data []byte) ([]byte, error) {
	if end := len(data); end > 0 && data[end-1] > 0 && bytes.HasSuffix(data, bytes.Repeat(data[end-1:], int(data[end-1]))) {
		return data[:end-int(data[end-1])], nil
	}
	return nil, &channel.Refusal{Reason: "it cannot be decrypted", Permanent: true}
}
