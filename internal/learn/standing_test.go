package learn

import (
	"errors"
	"testing"

	"chela/internal/conversation"
	"chela/internal/store"
	"chela/internal/store/storetest"
)

func TestExperienceFollowsATurnThatIsWeighedAgain(t *testing.T) {
	storetest.Each(t, func(t *testing.T, db *store.DB) {
		one := Turn{Conversation: "c", Owner: "owner", Seq: 1, Ended: conversation.Answered}
		two, again := one, one
		two.Seq, again.Feedback = 2, thanked
		err := db.Write(func(tx *store.Tx) error {
			return errors.Join(one.save(tx, "main"), two.save(tx, "main"), again.save(tx, "main"))
		})
		sum, unread := store.One(t.Context(), db, store.Value[int], `SELECT experience FROM learn_passes`)
		if err != nil || unread != nil || sum != two.experience()+again.experience() || again.experience() == one.experience() {
			t.Fatal(sum, err, unread)
		}
	})
}
