package store

import (
	"os"
	"regexp"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestBadgersLogsAreNotReadAhead(t *testing.T) {
	dir := t.TempDir()
	begin(t, open(t, dir), "a")
	mappings, err := os.ReadFile("/proc/self/smaps")
	require.NoError(t, err)
	logs := regexp.MustCompile(`(?s)`+regexp.QuoteMeta(dir)+`/\d+\.(?:mem|vlog)\n.*?VmFlags:([^\n]*)`).FindAllSubmatch(mappings, -1)
	require.Len(t, logs, 2)
	for _, log := range logs {
		require.Contains(t, string(log[1]), " rr", "the flag of MADV_RANDOM")
	}
}
