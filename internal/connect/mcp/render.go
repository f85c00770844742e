package mcp

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"reflect"
	"slices"
	"strings"
	"unicode/utf8"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"chela/internal/picture"
	"chela/internal/textfile"
	"chela/internal/tool"
)

const maxText, maxPictures = 1 << 20, 8

// rendering is a server's answer on its way to being a tool's result.
type rendering struct {
	tool.Result
	parts []string
}

func (r *rendering) say(format string, args ...any) {
	r.parts = append(r.parts, fmt.Sprintf(format, args...))
}

func (r *rendering) call(result *sdk.CallToolResult) {
	r.Failed = result.IsError
	for _, content := range result.Content {
		r.content(content)
	}
	// Most servers send their structured content as text too, bare or wrapped in an object of one field.
	wrapper, _ := result.StructuredContent.(map[string]any)
	repeats := func(text string) bool {
		var value any
		for _, inner := range wrapper {
			if len(wrapper) == 1 && inner == any(text) {
				return true
			}
		}
		return json.Unmarshal([]byte(text), &value) == nil && reflect.DeepEqual(value, result.StructuredContent)
	}
	if result.StructuredContent != nil && !slices.ContainsFunc(r.parts, repeats) {
		data, _ := json.Marshal(result.StructuredContent) // it came from JSON
		r.say("%s", data)
	}
}

func (r *rendering) content(content sdk.Content) {
	switch c := content.(type) {
	case *sdk.TextContent:
		r.say("%s", c.Text)
	case *sdk.ImageContent:
		r.bytes(c.MIMEType, c.Data)
	case *sdk.AudioContent:
		r.say("[audio, %s, %d bytes: cannot be played here]", c.MIMEType, len(c.Data))
	case *sdk.ResourceLink:
		r.say("[resource %s, which the tool mcp can read] %s", c.URI, strings.TrimSpace(c.Name+" "+c.Description))
	case *sdk.EmbeddedResource:
		r.resource(c.Resource)
	}
}

func (r *rendering) resource(c *sdk.ResourceContents) {
	if c == nil {
		return
	}
	if r.say("[resource %s]", c.URI); len(c.Blob) > 0 {
		r.bytes(c.MIMEType, c.Blob)
	} else {
		r.say("%s", c.Text)
	}
}

func (r *rendering) bytes(kind string, data []byte) {
	switch {
	case picture.Is(data) && len(r.Pictures) < maxPictures:
		if p, err := picture.Read(mended(data)); err != nil {
			r.say("[a picture that cannot be shown: %v]", err)
		} else {
			r.Pictures = append(r.Pictures, p)
			r.say("[picture %d]", len(r.Pictures))
		}
	case utf8.Valid(data) && !slices.Contains(data, 0):
		r.say("%s", data)
	default:
		r.say("[%s, %d bytes: not shown]", kind, len(data))
	}
}

// mended drops a PNG's optional chunks whose checksums are wrong. Viewers pass over them, so servers do not notice.
func mended(data []byte) []byte {
	const signature = "\x89PNG\r\n\x1a\n"
	rest, isPNG := bytes.CutPrefix(data, []byte(signature))
	if !isPNG {
		return data
	}
	out := []byte(signature)
	for len(rest) >= 12 && int64(binary.BigEndian.Uint32(rest)) <= int64(len(rest)-12) {
		end := 8 + int(binary.BigEndian.Uint32(rest))
		if optional := rest[4] >= 'a'; !optional || crc32.ChecksumIEEE(rest[4:end]) == binary.BigEndian.Uint32(rest[end:]) {
			out = append(out, rest[:end+4]...)
		}
		rest = rest[end+4:]
	}
	return append(out, rest...)
}

func clip(text string, limit int) string {
	if len(text) <= limit {
		return text
	}
	return fmt.Sprintf("%s… [%d more bytes]", textfile.Cut(text, limit), len(text)-limit)
}
