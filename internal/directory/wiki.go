package directory

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"go.yaml.in/yaml/v3"

	"chela/internal/textfile"
)

// readWiki reads the front matter of each page.
func (d *Directory) readWiki(context.Context) (pages []page, _ error) {
	root, err := os.OpenRoot(d.Folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("put a page for each person in %s, or name a Notion database under [directory]", d.Folder)
	} else if err != nil {
		return nil, err
	}
	defer root.Close()
	err = fs.WalkDir(root.FS(), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() || !strings.EqualFold(path.Ext(name), ".md") || strings.Contains("/"+name, "/.") {
			return err
		}
		data, err := textfile.Read(root, name, 4<<20)
		if err != nil {
			return err
		}
		text, isFront := strings.CutPrefix(strings.TrimSpace(textfile.Decode(data)), "---")
		front, _, _ := strings.Cut(text, "\n---")
		var fields map[string]yaml.Node // whose numbers keep their digits as written
		if err := yaml.Unmarshal([]byte(front), &fields); isFront && err != nil {
			return fmt.Errorf("%s: %w; a value that starts with @ needs quotes", name, err)
		} else if !isFront {
			return nil
		}
		p := page{name, strings.TrimSuffix(path.Base(name), path.Ext(name)), map[string][]string{}}
		for field, node := range fields {
			for _, value := range append(node.Content, &node) {
				if value.Kind == yaml.ScalarNode && value.Tag != "!!null" {
					p.fields[fieldName(field)] = append(p.fields[fieldName(field)], value.Value)
				}
			}
		}
		pages = append(pages, p)
		return nil
	})
	return pages, err
}
