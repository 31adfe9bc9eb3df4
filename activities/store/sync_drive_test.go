package store

import (
	"io/fs"
	"log/slog"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNoWriteIsAcknowledgedUnlessTheDriveIsFlushed(t *testing.T) {
	defer func(real bool) { syncStopsAtDrive = real }(syncStopsAtDrive)
	syncStopsAtDrive = true
	dir := t.TempDir()
	s, err := Open(Options{Dir: dir, SyncWrites: true, Logger: slog.Default()})
	require.NoError(t, err)
	defer s.Close()
	write := func() error { return s.run(func(b *batch) error { b.set("k", []byte("v")); return nil }) }
	require.NoError(t, write())

	// Badger has its own copy of the path, so only the flush fails.
	s.options.Dir, s.options.SyncWrites = filepath.Join(dir, "missing"), false
	require.NoError(t, write(), "nothing is flushed without SyncWrites")
	s.options.SyncWrites = true
	require.ErrorIs(t, write(), fs.ErrNotExist)

	s.options.Dir = dir
	require.ErrorContains(t, write(), "restart the node")
	require.Error(t, s.Broken())
}
