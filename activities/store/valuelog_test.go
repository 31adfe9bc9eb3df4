package store

import (
	"log/slog"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTheValueLogIsSyncedWheneverItMayHaveGrown(t *testing.T) {
	s, err := Open(Options{Dir: t.TempDir(), SyncWrites: true, Logger: slog.Default()})
	require.NoError(t, err)
	defer s.Close()
	log := &s.valueLog
	require.NotNil(t, log.options, "Badger keeps the setting elsewhere")
	syncs := func(large bool) (synced bool) {
		require.NoError(t, log.run(large, func() error { synced = log.options.SyncWrites; return nil }))
		return synced
	}
	require.Equal(t, []bool{false, true}, []bool{syncs(false), syncs(true)})
	require.NoError(t, log.run(true, func() error { require.True(t, syncs(false), "beside a large write"); return nil }))

	for size, want := range map[int]bool{smallValueBytes - 1: false, smallValueBytes: true} {
		require.NoError(t, s.run(func(b *batch) error {
			return b.nested(func(own *batch) error {
				own.set("key", []byte(strings.Repeat("v", size)))
				require.Equal(t, want, own.largeBytes() > 0)
				return nil
			})
		}))
	}
	require.EqualValues(t, smallValueBytes, s.db.Opts().ValueThreshold)
}
