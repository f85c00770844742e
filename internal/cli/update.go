package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"time"

	"github.com/spf13/cobra"

	"chela/internal/app"
	"chela/internal/update"
)

func updateCommand() *cobra.Command {
	var to string
	var check bool
	cmd := &cobra.Command{Use: "update", Short: "Replace this program with the latest release, after checking its checksum", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return runUpdate(cmd.Context(), to, check) }}
	cmd.Flags().StringVar(&to, "to", "", "install this `VERSION`, even an older one")
	cmd.Flags().BoolVar(&check, "check", false, "only say whether there is a newer release")
	cmd.MarkFlagsMutuallyExclusive("to", "check")
	return cmd
}

func runUpdate(ctx context.Context, to string, check bool) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Minute)
	defer cancel()
	path, err := os.Executable()
	if err == nil {
		path, err = filepath.EvalSymlinks(path)
	}
	if err != nil {
		return err
	}
	releases, manager, current := cmp.Or(os.Getenv("CHELA_RELEASES"), update.Releases), update.Manager(ctx, path), app.Version()
	if manager != "" && !check {
		return fmt.Errorf("a package manager owns %s; update it with %s", path, manager)
	} else if releases == "" {
		return errors.New("this build knows of no releases; build it again from newer source, or set CHELA_RELEASES to their address")
	}
	release, err := update.Find(ctx, releases, to, runtime.GOOS, runtime.GOARCH)
	if err != nil {
		return err
	}
	switch newer, err := release.Newer(current); {
	case to != "":
	case err != nil:
		return err
	case !newer:
		return sayIf(nil, fmt.Sprintf("Nothing to do: this is %s, and the latest release is %s.", current, release.Version))
	case check:
		return sayIf(nil, fmt.Sprintf("%s is out, and this is %s. Update with %s.", release.Version, current, cmp.Or(manager, "`chela update`")))
	}
	fmt.Printf("Downloading %s.\n", release.Version)
	if err := release.Install(ctx, path); err != nil {
		return fmt.Errorf("%w. Nothing was changed", err)
	}
	fmt.Printf("%s is now %s, and was %s.\n", path, release.Version, current)
	advice := "A daemon that is running keeps the old version until you restart it." // it may be another user's
	if m, err := thisService(); err == nil {
		switch daemon, err := m.daemon(ctx); {
		case errors.Is(err, errByHand):
			advice = "The daemon still runs the old version. Restart it: `chela stop`, then `chela open` or `chela serve`."
		case daemon != nil:
			advice = "The daemon still runs the old version. Restart it: `chela service restart`."
		}
	}
	return sayIf(nil, advice)
}
