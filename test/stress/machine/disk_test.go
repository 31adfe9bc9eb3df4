//go:build external && linux

package machine

import (
	"crypto/rand"
	"encoding/hex"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

// onSmallDisk runs a test again, in a process that has a disk of 100 MB to itself. There it returns the disk's folder, and here "".
func onSmallDisk(t *testing.T) (dir string) {
	if dir = os.Getenv("SMALL_DISK"); dir != "" {
		return dir
	}
	nodetest.Binary(t)
	cmd := exec.Command("unshare", "--map-root-user", "--mount",
		"sh", "-c", `mount -t tmpfs -o size=100m tmpfs "$SMALL_DISK" && exec "$@"`, "sh", os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), "SMALL_DISK="+t.TempDir())
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
	return ""
}

func TestAFullDisk(t *testing.T) {
	dir := onSmallDisk(t)
	if dir == "" {
		return
	}
	node := rig.New(t, "--min-free-disk-mb=70")
	node.DataDir = filepath.Join(dir, "data")
	node.Restart()
	node.Begin("", rig.Put("kept", "value")).Commit()
	takesWork := func() bool {
		reply, err := node.API.BeginTransaction(t.Context(), &pb.BeginTransactionRequest{})
		if err != nil {
			require.ErrorContains(t, err, "MB free")
			return false
		}
		tx, noise := node.Begin(reply.TransactionId), make([]byte, 100_000)
		rand.Read(noise)
		err = tx.Send(rig.Put("key", hex.EncodeToString(noise)))
		tx.Rollback()
		return err == nil
	}
	for takesWork() {
	}

	// Somebody else takes the rest.
	filler := filepath.Join(dir, "filler")
	require.Error(t, os.WriteFile(filler, make([]byte, 100<<20), 0o600))
	nodetest.Await(t, "the node to notice", func() bool {
		_, err := node.API.RollbackTransaction(t.Context(), &pb.RollbackTransactionRequest{TransactionId: "absent"})
		return strings.Contains(err.Error(), "the disk is full")
	})
	node.Signal(syscall.SIGTERM)
	node.Wait()
	node.Launch()
	code, output := node.Wait()
	assert.Equal(t, 1, code)
	lines := strings.Split(strings.TrimSpace(output), "\n")
	assert.Contains(t, lines[len(lines)-1], "the disk is full")
	assert.NotContains(t, node.Log(), "SIGBUS")

	require.NoError(t, os.Remove(filler))
	node.Flags = append(node.Flags, "--retention=1s")
	node.Restart()
	nodetest.Await(t, "room for more work", takesWork)
	assert.Equal(t, map[string]string{"kept": "value"}, node.Keys())
}
