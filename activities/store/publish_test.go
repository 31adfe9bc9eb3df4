package store

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// leavePending commits, and writes none of the rows.
func (a *agent) leavePending() {
	c := &commit{id: a.id, then: func(*Tx, Verdict) {}}
	_, err := a.store.commitAll([]*commit{c})
	require.NoError(a.t, err)
	require.True(a.t, c.pending)
}

func TestAPendingCommitCountsBeforeItsRowsAreWritten(t *testing.T) {
	s := open(t, t.TempDir())
	setup := begin(t, s, "setup")
	setup.put("gone", "old")
	require.Empty(t, setup.commit())
	reader, lister, large := begin(t, s, "reader"), begin(t, s, "lister"), begin(t, s, "large")
	reader.step(func(v *View) { v.Get("k7") })
	lister.step(func(v *View) { scanAll(v, "k299") })
	writeMany(large, 3000)
	large.step(func(v *View) { v.Delete("gone"); v.Put("k0", []byte("twice")) })
	large.leavePending()

	require.Equal(t, []string{"k7", "k299"}, []string{reader.commit(), lister.commit()})
	later := begin(t, s, "later")
	later.step(func(v *View) { v.Put("k1", []byte("later")); v.Delete("k2") })
	require.Empty(t, later.commit())
	for _, ended := range []*agent{reader, lister} {
		ended.apply(func(tx *Tx) { tx.Settle(txn.Failed, "") })
	}
	require.NoError(t, s.Tidy(t.Context(), time.Now()))

	after := begin(t, s, "after")
	before := after.sees()
	require.Len(t, before, 2999)
	require.Equal(t, []string{"twice", "later", "", ""}, []string{before["k0"], before["k1"], before["k2"], before["gone"]})
	require.NoError(t, s.finishPublishing("large"))
	require.True(t, fmt.Sprint(before) == fmt.Sprint(after.sees()))
}

func TestOpeningGoesOnWithACommitThatWasCutShort(t *testing.T) {
	for name, cutShort := range map[string]func(*agent){
		"today": (*agent).leavePending,
		"in format 1": func(a *agent) {
			a.apply(func(tx *Tx) {
				tx.Settle(txn.Committed, "")
				tx.set(keyPublishing, []byte("a"))
				tx.set(prefixData+"k1", row{clock: 1, live: true, value: []byte("an earlier step's")}.bytes())
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			a := begin(t, open(t, dir), "a")
			writeMany(a, 3000)
			a.step(func(v *View) { v.Defer(&record.Effect{Name: "mail"}) })
			cutShort(a)
			require.NoError(t, a.store.Close())
			require.NoError(t, os.WriteFile(filepath.Join(dir, "00099.mem"), nil, 0o600), "as a crash can leave it")

			s := open(t, dir)
			seen := begin(t, s, "reader").sees()
			require.Len(t, seen, 3000)
			require.Equal(t, strings.Repeat("v", 1000), seen["k1"])
			require.NoError(t, s.View("a", func(tx *Tx) error {
				require.True(t, tx.HasEffect(1))
				require.Empty(t, tx.committed().pending)
				return nil
			}))
		})
	}
}

func TestAPendingCommitWaitsForRoom(t *testing.T) {
	s := open(t, t.TempDir())
	a := begin(t, s, "a")
	writeMany(a, 3000)
	a.step(func(v *View) { v.Defer(&record.Effect{Name: "mail"}) })
	a.leavePending()
	s.setFree(0)
	require.NoError(t, s.resumePublishing())
	time.AfterFunc(300*time.Millisecond, func() { s.setFree(1 << 30) })
	require.NoError(t, s.View("a", func(tx *Tx) error { require.True(t, tx.HasEffect(1)); return nil }))
}

func TestTidyingRewritesNothingOnAFullDisk(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	a := begin(t, s, "a")
	writeMany(a, 3000)
	a.apply(func(tx *Tx) { tx.Settle(txn.RolledBack, ""); tx.Close() })
	require.NoError(t, s.Tidy(t.Context(), time.Now().Add(time.Second)))
	s.setFree(lastRoom + 1<<20)
	require.ErrorIs(t, s.Tidy(t.Context(), time.Now()), ErrFull)
	tables, _ := filepath.Glob(filepath.Join(dir, "*.sst"))
	require.Empty(t, tables)
}

func TestEachAdditionOfAPendingCommitCountsOnce(t *testing.T) {
	s := open(t, t.TempDir())
	add := func(a *agent, amount string) { a.step(func(v *View) { require.True(t, v.Add("sum", amount)) }) }
	older, newer, small, reader := begin(t, s, "older"), begin(t, s, "newer"), begin(t, s, "small"), begin(t, s, "reader")
	add(older, "1")
	writeMany(older, 3000)
	add(older, "2")
	older.leavePending()
	add(newer, "10")
	writeMany(newer, 3000)
	newer.leavePending()
	require.Equal(t, "13", reader.sees()["sum"])
	require.NoError(t, s.finishPublishing("older"))
	add(small, "100")
	require.Empty(t, small.commit())
	require.NoError(t, s.finishPublishing("newer"))
	require.Equal(t, "113", reader.sees()["sum"])
}
