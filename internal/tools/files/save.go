package files

import (
	"context"
	"fmt"
	"os"

	"chela/internal/tool"
)

// Save writes a whole file of the workspace for another tool, under the rules of write_file. The call's effect must name the path.
func Save(ctx context.Context, env tool.Env, name string, data []byte) error {
	root, err := os.OpenRoot(env.Dir)
	if err != nil {
		return fmt.Errorf("the workspace cannot be opened: %w", err)
	}
	defer root.Close()
	_, err = workspace{root: root, dir: env.Dir, access: env.Access}.change(ctx, name, true, func([]byte) ([]byte, error) { return data, nil })
	return err
}
