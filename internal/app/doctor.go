package app

import "context"

// Check is one thing that `chela doctor` looks at.
type Check struct {
	Name string
	// Optional says that only a feature which is not in use depends on it.
	Optional bool
	// Look returns what it found, or what is wrong and how to mend it.
	Look func(context.Context) (string, error)
}
