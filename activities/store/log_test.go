package store

import (
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNoWriteIsAcknowledgedAfterAFailedSync(t *testing.T) {
	s := open(t, t.TempDir())
	a := begin(t, s, "a")
	err := s.Apply(&a.ticket, func(tx *Tx) error {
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
