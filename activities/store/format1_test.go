package store

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/agenttx-go/agenttx/activities/store/record"
)

// revise appends a step as format 1 did, with a revision that can take it back.
func revise(tx *Tx, id uint64, tool string) {
	revision := &record.Revision{Parent: tx.Header.Revision}
	for _, key := range []string{txCursor, txEntry + small(tx.Length()+1), txSlot + small(tx.Steps()+1)} {
		revision.Keys, revision.Values = append(revision.Keys, []byte(key)), append(revision.Values, tx.read(key))
	}
	tx.AppendStep(&record.Entry{Step: tx.Steps() + 1, Call: &record.Call{Tool: tool}}, tx.NewView())
	tx.write(txRevision+number(id), tx.encode(revision))
	tx.Header.Revision = id
}

func TestAJournalOfFormat1MovesBetweenItsRevisions(t *testing.T) {
	a := begin(t, open(t, t.TempDir()), "old")
	moveTo := func(revision uint64) {
		for moved := true; moved; {
			a.apply(func(tx *Tx) { moved = tx.StepToward(revision) })
		}
	}
	a.apply(func(tx *Tx) { revise(tx, 1, "first") })
	a.apply(func(tx *Tx) { revise(tx, 2, "heard") })
	moveTo(1)
	a.apply(func(tx *Tx) { revise(tx, 3, "beside") })
	a.apply(func(tx *Tx) { revise(tx, 4, "ahead") })
	a.apply(func(tx *Tx) {
		assert.Equal(t, map[uint64]uint32{1: 1, 3: 2, 4: 3}, tx.LengthsSince(1))
		assert.False(t, tx.HasRevision(5))
		assert.False(t, tx.StepToward(5))
	})

	moveTo(2)
	a.apply(func(tx *Tx) {
		assert.Equal(t, map[uint64]uint32{0: 0, 1: 1, 2: 2}, tx.LengthsSince(0))
		assert.Equal(t, "heard", tx.At(2).Call.Tool)
		assert.Nil(t, tx.At(3).Call)
	})
}
