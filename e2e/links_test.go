package e2e

import (
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/yuin/goldmark/ast"

	"chela/internal/markdown"
)

func TestTheDocsLinksLeadSomewhere(t *testing.T) {
	top := os.DirFS("..")
	docs, err := doublestar.Glob(top, "{*.md,docs/**/*.md}")
	if err != nil {
		t.Fatal(err)
	}
	anchors, links := map[string]bool{}, map[[2]string]bool{}
	dropped := regexp.MustCompile(`[^\pL\pN_ -]`) // from a heading, as GitHub does
	for _, doc := range docs {
		source, err := fs.ReadFile(top, doc)
		if err != nil {
			t.Fatal(err)
		}
		_ = ast.Walk(markdown.Parse(source), func(n ast.Node, entering bool) (ast.WalkStatus, error) { // it returns only what this returns
			switch n := n.(type) {
			case *ast.Link:
				links[[2]string{doc, string(n.Destination)}] = true
			case *ast.Image:
				links[[2]string{doc, string(n.Destination)}] = true
			case *ast.Heading:
				first := doc + "#" + strings.ReplaceAll(dropped.ReplaceAllString(strings.ToLower(string(n.Lines().Value(source))), ""), " ", "-")
				anchor := first
				for i := 1; anchors[anchor]; i++ {
					anchor = fmt.Sprint(first, "-", i)
				}
				if entering {
					anchors[anchor] = true
				}
			}
			return ast.WalkContinue, nil
		})
	}
	reached := map[string]bool{"README.md": true}
	for link := range links {
		u, err := url.Parse(link[1])
		if err != nil {
			t.Errorf("%s: %v", link[0], err)
			continue
		} else if u.IsAbs() {
			continue
		}
		target := link[0]
		if u.Path != "" {
			target = path.Join(path.Dir(target), u.Path)
			reached[target] = true
		}
		if _, err := fs.Stat(top, target); err != nil || u.Fragment != "" && !anchors[target+"#"+u.Fragment] {
			t.Errorf("%s links to %s, which is not there", link[0], link[1])
		}
	}
	for _, doc := range docs {
		if !reached[doc] {
			t.Errorf("no page links to %s", doc)
		}
	}
}
