package app

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"

	"chela/internal/archive"
	"chela/internal/config"
	"chela/internal/store"
)

// SQLite names the store in the home, where a URL would name PostgreSQL.
const SQLite = "sqlite"

// alone keeps every other Chela out of a home: none is at work in it, and those that start wait as for a starting daemon.
func alone(ctx context.Context, home string) (release func(), err error) {
	if release, err = claimHome(ctx, home); err != nil {
		return nil, err
	}
	if err := archive.CheckAlone(home); err != nil {
		release()
		return nil, err
	}
	return release, nil
}

// storeOf reads only a home's [store] table, since the rest may need variables that this machine lacks as yet.
func storeOf(home string) (c store.Config, err error) {
	getenv, err := config.LoadEnv(home)
	written, unread := config.Written(home)
	if err = errors.Join(err, unread); err != nil {
		return c, err
	}
	c.URL, _ = config.At(written, "store", "url").(string)
	for _, name := range config.Variables(c.URL) {
		if getenv(name) == "" {
			return c, fmt.Errorf("the url under [store] needs %s, which is not set", name)
		}
		c.URL = strings.ReplaceAll(c.URL, "${"+name+"}", getenv(name))
	}
	return c, nil
}

// useStore writes a store into the settings. A URL with a password goes to .env.
func useStore(home string, c store.Config) error {
	if now, err := storeOf(home); err == nil && now.URL == c.URL {
		return nil
	}
	return config.Edit(home, func(d *config.Draft) error {
		path := []string{"store", "url"}
		if c.URL == "" {
			return d.Set(path, nil)
		}
		if u, err := url.Parse(c.URL); err == nil && u.Redacted() == u.String() && !strings.Contains(u.RawQuery, "password") {
			return d.Set(path, c.URL)
		}
		return d.Set(path, d.Hide(path, c.URL))
	})
}

func postgres(address string) (store.Config, error) {
	c := store.Config{URL: strings.TrimSpace(address)}
	if _, err := c.Check(); err != nil || c.URL == "" {
		return c, errors.New("the database's URL must start with postgres://")
	}
	return c, nil
}

// Restore puts a backup in a home, and returns the folder to which it moved what was there, if anything was.
// The store goes to into, which is SQLite or a URL, or else to where the restored settings say.
func Restore(ctx context.Context, home string, backup *archive.Backup, into string) (aside string, err error) {
	var target store.Config
	if into != "" && !strings.EqualFold(into, SQLite) {
		if target, err = postgres(into); err != nil {
			return "", err
		}
	}
	release, err := alone(ctx, home)
	if err != nil {
		return "", err
	}
	defer release()
	stage := filepath.Join(home, archive.Stage)
	defer archive.Remove(stage) //nolint:errcheck // the daemon or the next restore removes what stays
	if err := errors.Join(archive.Remove(stage), os.MkdirAll(stage, 0o700)); err != nil {
		return "", err
	} else if err := backup.Extract(stage); err != nil {
		return "", err
	}
	settings := map[bool]string{true: stage, false: home}[backup.Files]
	if into == "" {
		if target, err = storeOf(settings); err != nil {
			return "", fmt.Errorf("%w; or say with --store where the store is to go", err)
		}
	}
	dump, err := backup.Store()
	if err != nil {
		return "", archive.ErrDamaged
	}
	defer dump.Close()
	if err := store.Load(ctx, stage, target, dump); errors.Is(err, store.ErrNotEmpty) {
		return "", fmt.Errorf("%w; give --store the URL of an empty one, or the word %s", err, SQLite)
	} else if err != nil {
		return "", err
	}
	// Wherever this is cut short, the settings name a store that is whole, and never the one that the backup was made of.
	if err = archive.CheckAlone(home); err == nil && (backup.Files || target.URL != "") {
		err = useStore(settings, target)
	}
	if err == nil {
		aside, err = archive.Replace(home, "replaced", true, func(name string) bool { return archive.IsStore(name) || backup.Files && archive.Kept(name) })
	}
	if err != nil {
		return "", err
	}
	return aside, useStore(home, target)
}

// Move copies a home's store from SQLite to PostgreSQL, and once the two compare equal, switches the settings.
// It returns how many rows there were, and the folder in which SQLite's file now is.
func Move(ctx context.Context, home, address string) (rows uint64, aside string, err error) {
	target, err := postgres(address)
	if err != nil {
		return 0, "", err
	}
	release, err := alone(ctx, home)
	if err != nil {
		return 0, "", err
	}
	defer release()
	if now, err := storeOf(home); err != nil {
		return 0, "", err
	} else if now.URL != "" {
		return 0, "", errors.New("this home's store is in PostgreSQL already; to move it again, use `chela backup` and `chela restore --store`")
	}
	db, err := store.Open(ctx, home, store.Config{})
	if err != nil {
		return 0, "", err
	}
	rows, err = db.CopyTo(ctx, home, target)
	if err = errors.Join(err, db.Close(), archive.CheckAlone(home)); err == nil {
		err = useStore(home, target)
	}
	if err != nil {
		return 0, "", fmt.Errorf("the store stays in SQLite: %w", err)
	}
	aside, err = archive.Replace(home, "moved", false, archive.IsStore)
	return rows, aside, err
}
