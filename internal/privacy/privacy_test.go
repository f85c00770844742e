package privacy

import (
	"slices"
	"testing"

	"chela/internal/store"
	"chela/internal/store/storetest"
)

func TestErasureKnowsEveryTableThatNamesAPerson(t *testing.T) {
	db := storetest.SQLite(t)
	named, err := store.All(t.Context(), db, store.Value[string], `SELECT DISTINCT t.name FROM sqlite_master t, pragma_table_info(t.name) c
		WHERE t.type = 'table' AND c.name IN ('owner', 'person', 'audience', 'creator')
		AND NOT EXISTS (SELECT 1 FROM pragma_foreign_key_list(t.name) k WHERE k."table" = 'people' AND k."from" = c.name AND k.on_delete = 'CASCADE')`)
	if err != nil || !slices.Contains(named, "jobs") {
		t.Fatal(named, err)
	}
	for _, table := range named {
		if table != "conversations" && table != "erasures" && !slices.ContainsFunc(holdings(), func(h holding) bool { return h.table == table }) {
			t.Errorf("the table %s holds people's rows: add it to holdings, or let it hang on people(id) with ON DELETE CASCADE", table)
		}
	}
}
