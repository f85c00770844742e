package files

import (
	"fmt"
	"os"

	"chela/internal/textfile"
	"chela/internal/tool"
)

// Load reads a whole file of the workspace for another tool, of limit bytes at most. It keeps to the call's access by itself,
// so it also serves a call whose effect names no path.
func Load(env tool.Env, name string, limit int64) ([]byte, error) {
	root, err := os.OpenRoot(env.Dir)
	if err != nil {
		return nil, fmt.Errorf("the workspace cannot be opened: %w", err)
	}
	defer root.Close()
	w := workspace{root: root, dir: env.Dir, access: env.Access}
	path, err := w.resolve(name, false)
	if err != nil {
		return nil, err
	} else if w.closed(path) {
		return nil, fmt.Errorf("%s holds keys or is off limits, so it cannot be used here", name)
	}
	data, err := textfile.Read(root, path, limit)
	if err != nil {
		return nil, w.explain(name, err)
	}
	return data, nil
}
