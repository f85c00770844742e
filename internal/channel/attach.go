package channel

import "strings"

// Add puts a file among the Images or the Files, as its media type says.
func (m *Incoming) Add(mediaType string, f Attachment) {
	if strings.HasPrefix(mediaType, "image/") && !strings.Contains(mediaType, "svg") {
		m.Images = append(m.Images, f.Fetch)
	} else {
		m.Files = append(m.Files, f)
	}
}
