package textfile

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/titanous/json5"
)

// ErrNotJSON is a fault of syntax, as opposed to a value of the wrong type.
var ErrNotJSON = errors.New("is not valid JSON")

// UnmarshalJSON reads JSON as people write it, with comments and trailing commas, and names the line of a fault.
func UnmarshalJSON(data []byte, into any) error {
	err := json5.Unmarshal(data, into)
	if syntax, ok := errors.AsType[*json5.SyntaxError](err); ok {
		return fmt.Errorf("line %d %w: %w", 1+bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n")), ErrNotJSON, err)
	}
	return err
}
