package guard

import (
	"io/fs"
	"os"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/joho/godotenv"

	"chela/internal/secret"
	"chela/internal/textfile"
	"chela/internal/tool"
)

// keyFileValues knows what the key files near the top of the workspace hold. Where the sandbox cannot
// hide those files from commands, this still keeps their contents from the model.
func (g *Gate) keyFileValues() secret.Redactor {
	const mostFolders, largest = 200, 64 << 10
	root, err := os.OpenRoot(g.Dir)
	if err != nil {
		return secret.Redactor{}
	}
	defer root.Close()
	var values []string
	folders := 0
	_ = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error { // it returns only what this returns
		if err == nil && entry.IsDir() {
			if folders++; folders > mostFolders || strings.Contains(path, "/") || oneOf(path, ".git node_modules .venv") {
				return fs.SkipDir
			}
		} else if tool.IsSecretFile(path) {
			data, _ := textfile.Read(root, path, largest) // a command cannot read it either, or it is no key
			values = append(values, secretsIn(textfile.Decode(data))...)
			if bom, _ := textfile.Encoding(data); bom == "" && !utf8.Valid(data) { // as a command would print it
				values = append(values, secretsIn(strings.ToValidUTF8(string(data), "\ufffd"))...)
			}
		}
		return nil
	})
	return secret.NewRedactor(values)
}

// secretsIn passes over settings such as HOST=localhost, whose values are everywhere in a project.
func secretsIn(text string) (values []string) {
	variables, err := godotenv.Unmarshal(text)
	if err != nil || len(variables) == 0 || strings.Contains(text, "-----BEGIN") {
		return slices.DeleteFunc(strings.Fields(text), func(word string) bool { return len(word) < 16 })
	}
	for name, value := range variables {
		named := slices.ContainsFunc([]string{"KEY", "TOKEN", "SECRET", "PASS", "PWD", "AUTH", "CREDENTIAL"}, func(part string) bool { return strings.Contains(strings.ToUpper(name), part) })
		if named || strings.Contains(value, "://") && strings.Contains(value, "@") || len(value) >= 16 && !strings.ContainsAny(value, "/ ") {
			values = append(values, value)
		}
	}
	return values
}
