package tool

import (
	"context"
	"path/filepath"
	"slices"
	"strings"
)

// Access is the guard's answer in a form that can be enforced. The zero Access lets a command
// write its workspace and reach nothing else.
type Access struct {
	// ReadOnly keeps a command from changing the workspace.
	ReadOnly bool
	// Full opens all that the user can reach, files and network, except Chela's home.
	Full bool
	// Downloads allows requests that only download, from package registries and public code hosts.
	Downloads bool
	// Hosts may be sent anything. They are in the form that package egress defines.
	Hosts []string
	// Read and Write are files and folders outside the workspace: absolute, with links resolved.
	Read, Write []string
	// Hidden are files and folders, absolute, that a command can neither read nor change.
	Hidden []string
	// SecretFiles lets a call read the files of the workspace that IsSecretFile names.
	SecretFiles bool
	// KeepInstructions stops a command from leaving a new or changed instruction file in the workspace's top folder.
	KeepInstructions bool
	// MayInstruct lets it, by a person's approval, although it downloads something.
	MayInstruct bool
	// Variables are NAME=value entries for this command's environment alone.
	Variables []string
	// GitSites, if any, are the only ones to which git offers the GIT_TOKEN among those, each as scheme://host.
	GitSites []string
	// Outside, if set, runs the command with no sandbox, as the owner has listed it for that.
	Outside func(context.Context) Result `json:"-"`
}

// InstructionFiles are the names of a project's files that enter the prompt, in order of preference.
func InstructionFiles() []string {
	return []string{"AGENTS.md", "CLAUDE.md", "CLAW.md", "agents.md", "claude.md", "claw.md"}
}

// IsSecretFile reports whether a file's name says that it holds keys.
func IsSecretFile(path string) bool {
	name := strings.ToLower(filepath.Base(path))
	kind := filepath.Ext(name)
	if slices.Contains([]string{".example", ".sample", ".template", ".dist", ".defaults", ".schema", ".pub"}, kind) {
		return false
	}
	return strings.HasPrefix(name, ".env.") ||
		slices.Contains([]string{".env", ".key", ".p12", ".pfx", ".jks", ".keystore", ".ppk"}, kind) ||
		kind == ".pem" && !strings.Contains(name, "cert") && !strings.Contains(name, "chain") && !strings.Contains(name, "pub") ||
		slices.Contains([]string{"id_rsa", "id_dsa", "id_ecdsa", "id_ed25519", ".envrc", ".netrc", ".pgpass", ".pypirc", ".git-credentials", "credentials.json"}, name)
}
