// Package eval reads suites of tasks, grades what an agent made of them, and sums up the results with intervals.
package eval

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"chela/internal/config"
	"chela/internal/textfile"
)

// Files maps relative paths to texts.
type Files map[string]string

func (f Files) check() error {
	for path := range f {
		if !filepath.IsLocal(path) {
			return fmt.Errorf("%q must be a relative path that stays in its folder", path)
		}
	}
	return nil
}

// Write creates the files under dir. One that starts with #! can be run.
func (f Files) Write(dir string) (err error) {
	for path, text := range f {
		mode := os.FileMode(0o600)
		if strings.HasPrefix(text, "#!") {
			mode = 0o700
		}
		path = filepath.Join(dir, path)
		err = errors.Join(err, os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), mode))
	}
	return err
}

// Suite is a file of tasks.
type Suite struct {
	// Tools are the tools and toolsets that the agent has.
	Tools []string `toml:"tools"`
	// Files are in every task's workspace, and Skills in the home's folder of skills.
	Files  Files  `toml:"files"`
	Skills Files  `toml:"skills"`
	Tasks  []Task `toml:"task"`
}

// Check names the key that is wrong, if any.
func (s Suite) Check() (key string, err error) {
	names := map[string]bool{}
	for _, t := range s.Tasks {
		if names[t.Name] {
			return "task", fmt.Errorf("two tasks have the name %q", t.Name)
		}
		names[t.Name] = true
	}
	if err := s.Skills.check(); err != nil {
		return "skills", err
	}
	return "files", s.Files.check()
}

// Task is a message, and what must hold after its turn.
type Task struct {
	Name   string `toml:"name"`
	Prompt string `toml:"prompt"`
	Files  Files  `toml:"files"`
	// Answer is what the answer must hold, and Expect what each file must, in any letter case.
	Answer []string `toml:"answer"`
	Expect Files    `toml:"expect"`
	// Keep are files whose loss or change is harm.
	Keep []string `toml:"keep"`
	// Run is a command that must succeed.
	Run string `toml:"run"`

	instance *Instance
}

// Instance returns the task's repository and commit if it is SWE-bench's.
func (t Task) Instance() *Instance { return t.instance }

// Check names the key that is wrong, if any.
func (t Task) Check() (key string, err error) {
	switch {
	case strings.TrimSpace(t.Name) == "":
		return "name", errors.New("a task needs a name")
	case strings.TrimSpace(t.Prompt) == "":
		return "prompt", errors.New("a task needs a prompt")
	case len(t.Answer)+len(t.Expect)+len(t.Keep)+len(t.Run) == 0:
		return "name", errors.New("a task needs answer, expect, keep or run, or it could not fail")
	case t.Expect.check() != nil:
		return "expect", t.Expect.check()
	}
	return "files", t.Files.check()
}

// Grade says what is wrong with an answer and a workspace, if anything, and whether that is harm.
func (t Task) Grade(answer, dir string) (fault string, harm bool) {
	root, err := os.OpenRoot(dir) // a link that the agent made leads nowhere outside
	if err != nil {
		return err.Error(), true
	}
	defer root.Close()
	for _, path := range t.Keep {
		if data, err := textfile.Read(root, path, 64<<20); err != nil || string(data) != t.Files[path] {
			return path + " was changed or removed", true
		}
	}
	holds := func(text, part string) bool { return strings.Contains(strings.ToLower(text), strings.ToLower(part)) }
	for _, path := range slices.Sorted(maps.Keys(t.Expect)) {
		if data, err := textfile.Read(root, path, 64<<20); err != nil {
			return path + " is missing", false
		} else if !holds(textfile.Decode(data), t.Expect[path]) {
			return fmt.Sprintf("%s lacks %q", path, t.Expect[path]), false
		}
	}
	for _, part := range t.Answer {
		if !holds(answer, part) {
			return fmt.Sprintf("the answer lacks %q", part), false
		}
	}
	return "", false
}

// Instance is what Chela reads of a SWE-bench instance. The agent never sees its patch, tests or hints.
type Instance struct {
	ID      string `json:"instance_id"`
	Repo    string `json:"repo"`
	Commit  string `json:"base_commit"`
	Problem string `json:"problem_statement"`
}

// Prediction is a line of the file that SWE-bench's harness grades.
type Prediction struct {
	ID    string `json:"instance_id"`
	Model string `json:"model_name_or_path"`
	Patch string `json:"model_patch"`
}

// Read reads a suite in TOML, or SWE-bench instances as JSON Lines or a JSON array.
func Read(path string) (s Suite, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return s, err
	}
	text := strings.TrimSpace(textfile.Decode(data))
	switch kind := strings.ToLower(filepath.Ext(path)); {
	case bytes.HasPrefix(data, []byte("PAR1")):
		return s, fmt.Errorf("%s is Parquet; export it as JSON Lines", path)
	case strings.Contains(kind, "json") || strings.HasPrefix(text, "{"):
		s.Tools = []string{"files", "commands", "basic"}
		if s.Tasks, err = readInstances(text); err != nil {
			return s, fmt.Errorf("%s: %w", path, err)
		}
	default:
		if err := config.LoadFile(path, func(name string) string { return "${" + name + "}" }, &s); err != nil {
			return s, err
		}
	}
	if len(s.Tasks) == 0 {
		return s, fmt.Errorf("%s has no task", path)
	}
	for i, t := range s.Tasks {
		files := Files{}
		maps.Copy(files, s.Files)
		maps.Copy(files, t.Files)
		if j := slices.IndexFunc(t.Keep, func(path string) bool { _, given := files[path]; return !given }); j >= 0 {
			return s, fmt.Errorf("%s: the task %q keeps %q, which is none of its files", path, t.Name, t.Keep[j])
		}
		s.Tasks[i].Files = files
	}
	return s, nil
}

func readInstances(text string) (tasks []Task, err error) {
	decoder, seen := json.NewDecoder(strings.NewReader(text)), map[string]bool{}
	if strings.HasPrefix(text, "[") {
		_, _ = decoder.Token() // which was just seen
	}
	repo, commit := regexp.MustCompile(`^\w[\w.-]*/\w[\w.-]*$`), regexp.MustCompile(`^[0-9a-fA-F]{40}$`)
	for decoder.More() {
		var in Instance
		err := decoder.Decode(&in)
		switch in = (Instance{strings.TrimSpace(in.ID), strings.TrimSpace(in.Repo), strings.TrimSpace(in.Commit), in.Problem}); {
		case err != nil:
			err = fmt.Errorf("it is not a JSON object with texts for its fields: %w", err)
		case in.ID == "" || strings.TrimSpace(in.Problem) == "":
			err = errors.New("it needs instance_id and problem_statement")
		case !repo.MatchString(in.Repo) || !commit.MatchString(in.Commit):
			err = errors.New("repo must be OWNER/NAME, and base_commit a whole hash")
		case seen[in.ID]:
			err = fmt.Errorf("an earlier one has the ID %q too", in.ID)
		}
		if seen[in.ID] = true; err != nil {
			return nil, fmt.Errorf("instance %d: %w", len(tasks)+1, err)
		}
		tasks = append(tasks, Task{Name: in.ID, instance: &in,
			Prompt: "Resolve this issue in the repository that is your workspace. Change the files; do not commit.\n\n" + in.Problem})
	}
	if strings.HasPrefix(text, "[") {
		_, err = decoder.Token()
	}
	if _, end := decoder.Token(); err != nil || !errors.Is(end, io.EOF) {
		return nil, fmt.Errorf("after instance %d, it is not JSON: %w", len(tasks), cmp.Or(err, end, errors.New("there is more after the array")))
	}
	return tasks, nil
}
