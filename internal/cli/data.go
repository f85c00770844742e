package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"

	"chela/internal/app"
	"chela/internal/archive"
	"chela/internal/client"
	"chela/internal/config"
	"chela/internal/tui"
)

func dataCommands() []*cobra.Command {
	backup := &cobra.Command{
		Use: "backup [FILE|FOLDER|-]", Short: "Save the store and the home's files in one archive, while Chela runs", Args: cobra.MaximumNArgs(1),
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			name, err := saveArchive(ctx, api, "/api/backup", cmp.Or(args...), app.BackupName())
			if err != nil || name == "" {
				return err
			}
			saved, err := archive.Open(name)
			if err != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
			fmt.Println("It holds your keys and is not encrypted, so keep it private.")
			printLeftOut(saved)
			return saved.Close()
		}),
	}
	store := &cobra.Command{Use: "store", Short: "Move the store to PostgreSQL"}
	store.AddCommand(&cobra.Command{
		Use: "move URL|-", Short: "Copy the store from SQLite to an empty PostgreSQL database, check it, and switch to it", Args: cobra.ExactArgs(1),
		Example: "  chela store move postgres://chela@localhost/chela\n  chela store move -    # asks for the URL, which keeps a password out of the shell's history",
		RunE: func(cmd *cobra.Command, args []string) error {
			home, err := config.Home()
			if err == nil && args[0] == "-" {
				args[0], err = new(prompter).secret(cmd.Context(), "URL")
			}
			if err != nil {
				return err
			}
			rows, aside, err := app.Move(cmd.Context(), home, args[0])
			if err == nil {
				fmt.Printf("The store is now in PostgreSQL: %d rows, each compared with its original.\nSQLite's file is in %s. Delete that once you are content.\n", rows, aside)
			}
			return err
		},
	})
	return []*cobra.Command{backup, restoreCommand(), store}
}

func restoreCommand() *cobra.Command {
	var into string
	cmd := &cobra.Command{
		Use: "restore FILE", Short: "Put a backup in the home, and set aside what is there", Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			home, err := config.Home()
			if err != nil {
				return err
			}
			backup, err := archive.Open(args[0])
			aside := ""
			if err == nil {
				defer backup.Close()
				aside, err = app.Restore(cmd.Context(), home, backup, into)
			}
			if err != nil {
				return fmt.Errorf("cannot restore %s: %w", args[0], err)
			}
			fmt.Printf("Restored %s as it was on %s.\n", map[bool]string{true: home, false: "the store"}[backup.Files], minute(backup.Made))
			if aside != "" {
				fmt.Printf("What was there is now in %s. Delete that once you are content.\n", aside)
			}
			printLeftOut(backup)
			return nil
		},
	}
	cmd.Flags().StringVar(&into, "store", "", "put the store in the empty PostgreSQL database at `URL`, or with "+app.SQLite+" in the home (default: where the settings say)")
	return cmd
}

func printLeftOut(backup *archive.Backup) {
	for _, line := range backup.LeftOut {
		fmt.Fprintln(os.Stderr, "Not in the backup:", tui.OneLine(strings.TrimPrefix(line, "home/")))
	}
}

// saveArchive downloads to a new file, into a folder under the usual name, or for "-" to standard output. It returns the file, if any.
func saveArchive(ctx context.Context, api *client.Client, path, name, usual string) (string, error) {
	size := int64(0)
	download := func(to *os.File) error {
		body, err := api.Stream(ctx, http.MethodGet, path, nil)
		if err != nil {
			return err
		}
		defer body.Close()
		if size, err = io.Copy(to, body); errors.Is(err, io.ErrUnexpectedEOF) {
			err = errors.New("the archive broke off; Chela's log says why")
		}
		return err
	}
	if name == "-" && isTerminal(os.Stdout) {
		return "", errors.New("an archive is not for a terminal; give a file, or a pipe")
	} else if name == "-" {
		return "", download(os.Stdout)
	}
	if info, err := os.Stat(name); name == "" || err == nil && info.IsDir() {
		name = filepath.Join(name, usual)
	}
	home, err := config.Home()
	folder, missing := filepath.EvalSymlinks(filepath.Dir(name))
	if err = errors.Join(err, missing); err != nil {
		return "", fmt.Errorf("cannot save %s: %w", name, err)
	}
	folder, _ = filepath.Abs(folder)
	home, _ = filepath.EvalSymlinks(home)
	if inside, err := filepath.Rel(home, folder); err == nil && filepath.IsLocal(inside) && archive.Kept(strings.Split(filepath.ToSlash(inside), "/")[0]) {
		return "", fmt.Errorf("%s is in Chela's home, where each backup would hold it and agents might read it; choose another folder", name)
	} else if _, err := os.Lstat(name); err == nil {
		return "", fmt.Errorf("%s exists already; choose another name", name)
	} else if err := archive.Save(name, download); err != nil {
		return "", err
	}
	_, err = fmt.Printf("Saved %s (%s).\n", name, humanize.Bytes(uint64(size)))
	return name, err
}

func personalDataCommands() []*cobra.Command {
	var yes bool
	erase := &cobra.Command{
		Use: "erase ID", Short: "Erase a person and all that is theirs, for good", Args: cobra.ExactArgs(1),
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			if !yes {
				fmt.Printf("This erases the conversations, memories, files, jobs, tasks and accounts of %s, and their messages in groups. It cannot be undone.\n", nameOf(ctx, api, args[0]))
				answer, err := new(prompter).ask(ctx, "Erase? (yes or no)", "no")
				if err != nil && ctx.Err() == nil {
					return errors.New("no answer came, so nothing was erased; give --yes to erase without being asked")
				} else if answer = strings.ToLower(answer); answer != "y" && answer != "yes" {
					fmt.Println("Nothing was erased.")
					return err
				}
			}
			return change(ctx, api, http.MethodPost, "/api/people/"+url.PathEscape(args[0])+"/erase", nil, "Erased. Earlier backups still hold their data, those in the home's backups folder too.")
		}),
	}
	erase.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return []*cobra.Command{erase, {
		Use: "export ID [FILE|FOLDER|-]", Short: "Save all that is a person's in an archive that they can read", Args: cobra.RangeArgs(1, 2),
		RunE: connected(func(ctx context.Context, api *client.Client, args []string) error {
			id := url.PathEscape(args[0])
			_, err := saveArchive(ctx, api, "/api/people/"+id+"/export", cmp.Or(args[1:]...), "chela-"+id+".zip")
			return err
		}),
	}}
}

// nameOf says who an ID is, if they are still listed.
func nameOf(ctx context.Context, api *client.Client, id string) string {
	all, _ := client.Do[[]struct{ ID, Name string }](ctx, api, http.MethodGet, "/api/people", nil) // the ID will do
	for _, p := range all {
		if p.ID == id {
			return tui.OneLine(p.Name) + " (" + id + ")"
		}
	}
	return tui.OneLine(id)
}
