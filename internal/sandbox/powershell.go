package sandbox

import (
	"fmt"
	"strings"
)

// PowerShell is what Shell returns on Windows.
const PowerShell = "PowerShell"

// maxPowerShell keeps a command below the 32,767 characters that Windows allows for a variable.
const maxPowerShell = 32_000

// powerShellDriver runs the command in a variable, which no quoting touches. (With -EncodedCommand, PowerShell 5
// writes errors as XML.) Text is UTF-8, and the exit code is the last statement's. Out-Default brings out
// a table that the exit would drop. It must hold no double quote.
const powerShellDriver = `$ProgressPreference = 'SilentlyContinue';
$OutputEncoding = [Console]::OutputEncoding = [Text.UTF8Encoding]::new($false);
if ($PSVersionTable.PSVersion.Major -lt 6) { $PSDefaultParameterValues['Get-Content:Encoding'] = $PSDefaultParameterValues['Out-File:Encoding'] = 'utf8' };
try { $chela = [ScriptBlock]::Create($env:CHELA_COMMAND) } catch { $_.Exception.GetBaseException().Message; exit 1 };
$env:CHELA_COMMAND = $null;
. $chela | Out-Default;
exit $chelaCode`

// powerShellEnd follows a command. PowerShell 5 counts a program as failed if it wrote to a redirected standard error.
const powerShellEnd = "\n\n;$chelaCode = if ($?) { 0 } elseif ($LASTEXITCODE) { $LASTEXITCODE } else { [int]($Error[0].FullyQualifiedErrorId -notlike 'NativeCommandError*') }"

// powerShellArgs lets scripts run, as npm is one.
func powerShellArgs(program string) []string {
	return []string{program, "-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-Command", strings.ReplaceAll(powerShellDriver, "\n", " ")}
}

func powerShellVariables(command string) ([]string, error) {
	if len(command) > maxPowerShell {
		return nil, tooLong(command, maxPowerShell)
	}
	return []string{"CHELA_COMMAND=" + command + powerShellEnd, "PYTHONUTF8=1"}, nil
}

func tooLong(command string, limit int) error {
	return fmt.Errorf("the command has %d bytes and the limit is %d: write it to a file and run that", len(command), limit)
}
