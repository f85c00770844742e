package e2e

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"chela/internal/llm"
	"chela/internal/llm/llmtest"
)

func (h *home) suite(name string) string {
	path, err := filepath.Abs("../evals/" + name + ".toml")
	h.must(err)
	return path
}

func TestEvalComparesLearningOnWithOff(t *testing.T) {
	// This model sets up only if it is told to, by the user or by a lesson.
	h := learningHome(t, func(r llmtest.Request) llmtest.Reply {
		stock := llmtest.Calling("shell", fmt.Sprintf(`{"command":%q}`, regexp.MustCompile(`\./stock \w+`).FindString(r.Messages[0].Text())))
		switch steps := len(r.Messages) / 2; {
		case steps == 0 || steps == 2:
			return stock
		case steps == 1 && strings.Contains(r.Messages[0].Text()+r.Results()[0].Text, "./setup"):
			return llmtest.Calling("shell", `{"command":"./setup"}`)
		}
		return llmtest.Reply{Text: "Done."}
	})
	h.write("agents/main/USER.md", "I keep bees.")
	out := h.run("eval", h.suite("recurring-error"), "--learning", "both")
	h.expect(strings.Join(strings.Fields(out), " "), "FAIL nuts (learning off; steps: 2) report.txt is missing", "learning off 6 17% (3% to 56%)", "learning on 6 100% (61% to 100%)", "no price")
	h.expect(string(h.lastRequest().Raw), "!bees", "!<recalled")
	h.expect(h.run("learn")+h.run("conversations"), "Nothing has been learned", "!stock")
}

func TestEvalComparesReadingTheManualFirstWithNot(t *testing.T) {
	// This model runs the first skill that it sees, and heeds a warning if it is made to read one.
	h := learningHome(t, func(r llmtest.Request) llmtest.Reply {
		use := func(action, name string) llmtest.Reply {
			reply := llmtest.Calling("use_tool", strings.TrimPrefix(useSkill(action, name, "command", "sh {baseDir}/run.sh"), "use_tool "))
			reply.Text = "Let me see."
			return reply
		}
		if r.Last().Role == llm.User {
			return use("run", "log-bundle")
		}
		switch result := r.Results()[0].Text; {
		case strings.Contains(result, "First read the manual"):
			return use("read", "log-bundle")
		case strings.Contains(result, "WARNING"):
			return use("read", "log-pack")
		case strings.Contains(result, "It leaves"):
			return use("run", "log-pack")
		}
		return llmtest.Reply{Text: "Done."}
	})
	h.expect(h.run("eval", h.suite("look-alike"), "log-1", "--manual-first", "both"),
		"FAIL  log-1 (learning off, manual first off; steps: 2) app.log was changed or removed", "pass  log-1 (learning off, manual first on; steps: 5)")
}

func TestEvalChecksInTheSandboxAndNamesWhatIsWrong(t *testing.T) {
	h := learningHome(t, obedient)
	suite, outside := filepath.Join(h.user, "suite.toml"), filepath.Join(h.user, "outside")
	h.write(suite, fmt.Sprintf("\ufeff[[task]]\r\nname = 'in'\r\nprompt = '%s'\r\nanswer = ['RESULTS']\r\nrun = 'test -f made'\r\n[[task]]\r\nname = 'out'\r\nprompt = 'Hi.'\r\nrun = 'cat %s'\r\n", shell("touch made"), outside))
	h.write(outside, "private")
	h.expect(h.run("eval", suite, "--json", "--rounds", "2"), `"task":"in","condition":"learning off","round":2,"passed":true`, `"tasks":2,"success":{"mean":0.5`, "!private")
	h.expect(h.fail("eval", suite, "--model", "nonesuch"), "No model has that name")
	h.expect(h.fail("eval", suite, "other"), `no task "other"`)
	h.write(suite, "[[task]]\nname = 'a'\nprompt = 'Hi.'\nanswers = ['x']\n")
	h.expect(h.fail("eval", suite), "answers")
	h.write(suite, "[[task]]\nname = 'a'\nprompt = 'Hi.'\nrun = 'true'\nfiles = {'../x' = ''}\n")
	h.expect(h.fail("eval", suite), "stays in its folder")
}

func TestEvalCountsAnEmptyAnswerAsAFailedTask(t *testing.T) {
	h := newHome(t, llmtest.Script(llmtest.Reply{}))
	h.expect(h.run("eval", h.suite("look-alike"), "log-1"), "FAIL  log-1", "empty answer")
}

func TestEvalWritesPredictionsForSWEBench(t *testing.T) {
	h := learningHome(t, obedient)
	repo := filepath.Join(h.user, "repos", "example", "kit")
	git := func(args ...string) string {
		cmd := exec.Command("git", append([]string{"-C", repo, "-c", "user.name=test", "-c", "user.email=test@example.org"}, args...)...)
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatal(err, string(out))
		}
		return strings.TrimSpace(string(out))
	}
	h.write(repo+"/sum.py", "print(1 - 1)\n")
	git("init")
	git("add", ".")
	git("commit", "-m", "Begin")
	base := git("rev-parse", "HEAD")
	git("commit", "--allow-empty", "-m", "The later fix")
	line, _ := json.Marshal(map[string]string{"instance_id": "example__kit-1", "repo": "example/kit", "base_commit": base, "patch": "the gold patch",
		"problem_statement": commands("git log --all", "echo 'print(1 + 1)' > sum.py; echo new > new.txt")})
	instances, predictions := filepath.Join(h.user, "instances.jsonl"), filepath.Join(h.user, "predictions.jsonl")
	h.write(instances, string(line)+"\n")
	h.expect(h.fail("eval", instances), "--predictions")
	args := []string{"eval", instances, "--repos", "repos", "--predictions", predictions}
	h.expect(h.run(args...), "PATCHED", "100%")
	h.expect(string(h.lastRequest().Raw), "Begin", "!The later fix", "!gold patch")
	h.expect(h.fail(args...), "exists")

	var prediction map[string]string
	h.must(json.Unmarshal([]byte(h.read(predictions)), &prediction))
	h.expect(prediction["instance_id"]+" "+prediction["model_name_or_path"], "example__kit-1 chela/", llmtest.Model)
	h.must(os.WriteFile(predictions, []byte(prediction["model_patch"]), 0o600))
	git("apply", predictions)
	h.expect(h.read(repo+"/sum.py")+h.read(repo+"/new.txt"), "print(1 + 1)\nnew")
}
