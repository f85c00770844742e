package config

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
)

// NodeName is what CHELA_NODE calls this one of several daemons on a home. With "auto", that is the machine's name.
func NodeName() string {
	name := strings.TrimSpace(os.Getenv("CHELA_NODE"))
	if host, err := os.Hostname(); err == nil && strings.EqualFold(name, "auto") {
		return host
	}
	return name
}

// RunDir holds the locks and addresses of running processes, which mean nothing on another node.
func RunDir(home string) string {
	if name := NodeName(); name != "" {
		return filepath.Join(home, "run", "of-"+url.QueryEscape(name))
	}
	return filepath.Join(home, "run")
}
