package store

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNoWriteIsAcknowledgedAfterAFailedSync(t *testing.T) {
	s := open(t, t.TempDir())
	a := begin(t, s, "a")
	err := s.Update(a.id, func(tx *Tx) error {
		// As valueLog.write does, before the write is reported as done.
		s.db.Opts().Logger.Errorf("Error while curlf sync: %v\n", syscall.EIO)
		tx.Touch()
		return nil
	})
	require.ErrorContains(t, err, syscall.EIO.Error())
	require.Error(t, s.Broken())
	_, err = s.Header("a")
	require.ErrorContains(t, err, "restart the node")
}

// No test can make a disk fail, and a Badger that logged other words would pass the one above.
func TestBadgerStillLogsAFailedSyncInThoseWords(t *testing.T) {
	dir, err := exec.Command("go", "list", "-f", "{{.Dir}}", "github.com/dgraph-io/badger/v4").Output()
	require.NoError(t, err)
	source, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), "value.go"))
	require.NoError(t, err)
	require.True(t, strings.Contains(string(source), `Errorf("Error while curlf sync: %v\n"`), "see how valueLog.write reports it now")
}
