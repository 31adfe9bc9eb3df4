package store

import (
	"fmt"
	"log/slog"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/internal/txn"
)

func TestConflicts(t *testing.T) {
	firstOnly := func(v *View) { v.Scan("p/", "", func(string, []byte) bool { return false }) }
	for name, c := range map[string]struct {
		mine, theirs func(*View)
		conflict     string
	}{
		"read":               {func(v *View) { v.Get("p/a") }, func(v *View) { v.Put("p/a", nil) }, "p/a"},
		"looked for":         {func(v *View) { v.Get("new") }, func(v *View) { v.Put("new", nil) }, "new"},
		"wrote":              {func(v *View) { v.Put("p/a", nil) }, func(v *View) { v.Delete("p/a") }, "p/a"},
		"listed, then added": {func(v *View) { scanAll(v, "p/") }, func(v *View) { v.Put("p/z", nil) }, "p/z"},
		"listed, then gone":  {func(v *View) { scanAll(v, "p/") }, func(v *View) { v.Delete("p/m") }, "p/m"},
		"before a page":      {firstOnly, func(v *View) { v.Put("p/0", nil) }, "p/0"},
		"past a page":        {firstOnly, func(v *View) { v.Put("p/z", nil) }, ""},
		"another prefix":     {func(v *View) { scanAll(v, "p/") }, func(v *View) { v.Put("q/a", nil) }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			s := open(t, t.TempDir())
			setup := begin(t, s, "setup")
			setup.put("p/a", "1")
			setup.put("p/m", "1")
			require.Empty(t, setup.commit())

			mine, undone, theirs := begin(t, s, "mine"), begin(t, s, "undone"), begin(t, s, "theirs")
			mine.step(c.mine)
			undone.step(c.mine)
			undone.rewind(1)
			theirs.step(c.theirs)
			require.Empty(t, theirs.commit())
			require.NoError(t, s.Tidy(t.Context(), time.Now()), "a tombstone must outlive those who need it")

			require.Equal(t, c.conflict, mine.commit())
			require.Empty(t, undone.commit(), "a step that was undone cannot conflict")
		})
	}
}

func writeMany(a *agent, count int) {
	for done := 0; done < count; {
		a.apply(func(tx *Tx) {
			for ; done < count && !tx.Full(); done++ {
				appendStep(tx, func(v *View) { v.Put(fmt.Sprint("k", done), []byte(strings.Repeat("v", 1000))) })
			}
		})
	}
}

func TestACommitLargerThanBadgersTransactionIsWhole(t *testing.T) {
	s := open(t, t.TempDir())
	a := begin(t, s, "a")
	writeMany(a, 5000)
	require.Empty(t, a.commit())
	require.Len(t, begin(t, s, "reader").sees(), 5000)
}

func TestTidyKeepsOnlyTheOutcome(t *testing.T) {
	s := open(t, t.TempDir())
	a := begin(t, s, "a")
	a.put("kept", "v")
	a.step(func(v *View) { v.Delete("gone") })
	require.Empty(t, a.commit())
	a.apply((*Tx).Close)
	count := func(prefix string) (n int) {
		require.NoError(t, s.run(func(b *batch) error {
			for range b.scan(prefix, "", oldestFirst) {
				n++
			}
			return nil
		}))
		return n
	}

	require.NoError(t, s.Tidy(t.Context(), time.Now().Add(-time.Hour)))
	require.NotZero(t, count(prefixTx))
	require.NoError(t, s.Tidy(t.Context(), time.Now().Add(time.Second)))
	require.Equal(t, []int{0, 0, 1}, []int{count(prefixTx), count(prefixTombstone), count(prefixData)})
	a.apply(func(tx *Tx) { require.Equal(t, txn.Committed, tx.Header.Outcome) })
}

func TestTidyGivesTheDiskBack(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	a := begin(t, s, "a")
	for range 40 {
		a.put("k", strings.Repeat("v", 4<<20))
	}
	a.apply(func(tx *Tx) { tx.Settle(txn.RolledBack, "test"); tx.Close() })
	require.FileExists(t, filepath.Join(dir, "000005.vlog"), "the files are small")
	require.NoError(t, s.Tidy(t.Context(), time.Now().Add(time.Second)))
	require.NoFileExists(t, filepath.Join(dir, "000001.vlog"))
}

func TestACommitThatWouldFillTheDiskIsRefusedAndChangesNothing(t *testing.T) {
	s := open(t, t.TempDir())
	a := begin(t, s, "a")
	writeMany(a, 3000)
	s.setFree(18 << 20)
	require.ErrorIs(t, s.Commit(a.id, nil), ErrNoRoom)
	require.Empty(t, begin(t, s, "reader").sees())
	s.setFree(32 << 20)
	require.Empty(t, a.commit())
}

func TestANewerFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	require.NoError(t, s.run(func(b *batch) error { b.set(keyFormat, []byte(number(Format+1))); return nil }))
	require.NoError(t, s.Close())
	_, err := Open(Options{Dir: dir, Logger: slog.Default()})
	require.ErrorContains(t, err, "upgrade agenttx")
}

func TestCommitsThatShareAWriteSeeEachOther(t *testing.T) {
	s := open(t, t.TempDir())
	var group []*commit
	conflicts := map[string]string{}
	for _, c := range []struct {
		id   string
		step func(*View)
	}{
		{"writer", func(v *View) { v.Put("seat/1", []byte("mine")) }},
		{"reader", func(v *View) { v.Get("seat/1") }},
		{"lister", func(v *View) { scanAll(v, "seat/") }},
		{"large", nil},
		{"other", func(v *View) { v.Put("table/1", []byte("mine")) }},
	} {
		if a := begin(t, s, c.id); c.step == nil {
			writeMany(a, 3000)
		} else {
			a.step(c.step)
		}
		group = append(group, &commit{id: c.id, then: func(_ *Tx, verdict Verdict) {
			if verdict.Conflict != nil {
				conflicts[c.id] = verdict.Conflict.Key
			}
		}})
	}
	_, err := s.commitAll(group)
	require.NoError(t, err)
	require.Equal(t, map[string]string{"reader": "seat/1", "lister": "seat/1"}, conflicts)
	require.Len(t, begin(t, s, "after").sees(), 3002)
}

func TestOpeningAloneLeavesAnEarlierFormat(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	require.NoError(t, s.run(func(b *batch) error { b.set(keyFormat, []byte(number(1))); return nil }))
	require.NoError(t, s.Close())
	s = open(t, dir)
	format := func() (n uint64) {
		require.NoError(t, s.run(func(b *batch) error { n = b.getNumber(keyFormat); return nil }))
		return n
	}
	require.EqualValues(t, 1, format())
	require.NoError(t, s.Upgrade())
	require.EqualValues(t, Format, format())
}
