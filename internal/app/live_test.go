package app

import (
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"
)

func TestSettingsThatAreBeingSavedKeepTheirRules(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &live{home: t.TempDir()}
		rateAfter := func(text string) int {
			if err := os.WriteFile(filepath.Join(m.home, "chela.toml"), []byte(text), 0o600); err != nil {
				t.Fatal(err)
			}
			time.Sleep(600 * time.Millisecond)
			return m.current().Roles.Guest.Rate
		}
		got := [...]int{rateAfter("[roles.guest]\nrate = 5"), rateAfter(""), rateAfter("[roles.guest]\nrate = 60"), rateAfter(""), rateAfter(""), rateAfter("")}
		if got != [...]int{5, 5, 60, 60, 60, 0} {
			t.Fatal(got)
		}
	})
}
