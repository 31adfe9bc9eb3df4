package store

import (
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func open(t testing.TB, dir string) *Store {
	s, err := Open(Options{Dir: dir, Logger: slog.Default()})
	require.NoError(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// agent stands in for a session.
type agent struct {
	t     require.TestingT
	store *Store
	id    string
}

func begin(t require.TestingT, s *Store, id string) *agent {
	require.NoError(t, s.Upsert(id, func(*Tx, bool) error { return nil }))
	return &agent{t, s, id}
}

func (a *agent) apply(change func(*Tx)) {
	require.NoError(a.t, a.store.Update(a.id, func(tx *Tx) error { change(tx); return nil }))
}

func appendStep(tx *Tx, do func(*View)) {
	view := tx.NewView()
	do(view)
	tx.AppendStep(&record.Entry{Step: tx.Steps() + 1, Call: &record.Call{Tool: "test"}}, view)
}

func (a *agent) step(do func(*View)) { a.apply(func(tx *Tx) { appendStep(tx, do) }) }

func (a *agent) put(key, value string) { a.step(func(v *View) { v.Put(key, []byte(value)) }) }

func (a *agent) rewind(to uint32) {
	a.apply(func(tx *Tx) { tx.Rewind(&agenttxv1.Decision{ToStep: to}) })
}

func scanAll(v *View, prefix string) map[string]string {
	seen := map[string]string{}
	v.Scan(prefix, "", func(key string, value []byte) bool { seen[key] = string(value); return true })
	return seen
}

// sees is the data as the next step would see it. It takes no step.
func (a *agent) sees() (seen map[string]string) {
	a.apply(func(tx *Tx) { seen = scanAll(tx.NewView(), "") })
	return seen
}

// commit returns the key of the conflict, or "" if it committed.
func (a *agent) commit() (conflict string) {
	require.NoError(a.t, a.store.Commit(a.id, func(tx *Tx, verdict Verdict) {
		if require.Equal(a.t, verdict.Conflict == nil, tx.Header.Outcome == txn.Committed); verdict.Conflict != nil {
			conflict = verdict.Conflict.Key
		}
	}))
	return conflict
}

func (s *Store) setFree(bytes uint64) {
	s.room.Lock()
	defer s.room.Unlock()
	s.room.checked, s.room.free = time.Now().Add(time.Hour), bytes
}
