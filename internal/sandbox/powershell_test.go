package sandbox

import (
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
)

func TestCommandsInPowerShell(t *testing.T) {
	program, err := exec.LookPath("pwsh")
	if err != nil && os.Getenv("CI") != "" {
		t.Fatal("CI needs pwsh")
	} else if err != nil || runtime.GOOS == "windows" {
		t.Skip("this test needs pwsh and sh")
	}
	args := powerShellArgs(program)
	if _, err := powerShellVariables(strings.Repeat("x", maxPowerShell+1)); err == nil || strings.ContainsAny(strings.Join(args[1:], " "), "\"\n") {
		t.Error("Windows would refuse or change this command line")
	}
	for name, c := range map[string]struct {
		command, want string
		code          int
	}{
		"quoting":      {"Write-Output 'a \"b\" $c %PATH% \\' \"[$env:CHELA_COMMAND]\" @'\n'é'\n'@ # note", "a \"b\" $c %PATH% \\\n[]\n'é'\n", 0},
		"UTF-8":        {"'日本 😀' | sh -c cat | ForEach-Object { $_.Length; $_ }", "5\n日本 😀\n", 0},
		"exit code":    {"sh -c 'printf out; printf err >&2; exit 7'", "outerr", 7},
		"recovered":    {"sh -c 'exit 7'; 'on' `", "on\n", 0},
		"cmdlet fails": {"no-such-program; [pscustomobject]@{Column = 'cell'}; Get-Item nothing", "cell", 1},
		"exit":         {"'said'; exit 3", "said", 3},
		"throw":        {"throw 'boom'", "boom", 1},
		"syntax":       {"'ran'; echo (", "Missing closing ')'", 1},
		"longest":      {"'" + strings.Repeat("x", maxPowerShell-9) + "'.Length", "31991\n", 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			variables, err := powerShellVariables(c.command)
			if err != nil {
				t.Fatal(err)
			}
			cmd := exec.Command(args[0], args[1:]...)
			cmd.Dir = t.TempDir()
			cmd.Env = variables
			cmd.Env = append(cmd.Env, "PATH=/usr/bin:/bin", "HOME="+cmd.Dir, "NO_COLOR=1", "TERM=dumb", "LANG=en_US.ISO-8859-1", "POWERSHELL_TELEMETRY_OPTOUT=1", "POWERSHELL_UPDATECHECK=Off")
			out, _ := cmd.CombinedOutput()
			if got := string(out); !strings.Contains(got, c.want) || c.code == 0 && got != c.want || strings.Contains(got, "CLIXML") || cmd.ProcessState.ExitCode() != c.code {
				t.Errorf("%s, and output %q", cmd.ProcessState, out)
			}
		})
	}
}
