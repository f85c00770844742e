package cli

import "github.com/spf13/cobra"

func crewCommands() []*cobra.Command { return nil }
