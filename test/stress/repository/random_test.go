//go:build unix

package repository

import (
	"flag"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

var seed = flag.Uint64("seed", 1, "of the random trees and changes")

// mangle makes a random change. Many cannot be made, which is as with real commands.
func mangle(w *world, random *rand.Rand) {
	name := func() string {
		parts := make([]string, 1+random.IntN(3))
		for i := range parts {
			parts[i] = []string{"a", "b", "c d", "é", ".env", "-x\n"}[random.IntN(6)]
		}
		return w.path(filepath.Join(parts...))
	}
	path := name()
	info, err := os.Lstat(path)
	isLink := err == nil && info.Mode().Type() == fs.ModeSymlink
	switch kind := random.IntN(12); {
	case kind < 5 && !isLink:
		contents := []string{"", "one\n", "two\n", "\x00\xff", strings.Repeat("line\n", random.IntN(2000))}[random.IntN(5)]
		_ = os.MkdirAll(filepath.Dir(path), 0o755)
		_ = os.WriteFile(path, []byte(contents), 0o644)
		// A change can keep a file's size and time. A past time would be that of a file which was moved in.
		_ = os.Chtimes(path, time.Time{}, time.Unix(1<<32, 1))
	case kind == 5:
		_ = os.MkdirAll(path, 0o750)
	case kind == 6:
		_ = os.Symlink([]string{"a", "nowhere", "b/c d"}[random.IntN(3)], path)
	case kind == 7 && !isLink:
		_ = os.Chmod(path, []fs.FileMode{0o700, 0o755, 0o744}[random.IntN(3)])
	case kind == 8 || kind == 9:
		_ = os.Rename(path, name())
	default:
		_ = os.RemoveAll(path)
	}
}

func TestRandomChangesAreUndoneExactlyAcrossKills(t *testing.T) {
	node, random, ctx := start(t), rand.New(rand.NewPCG(*seed, 0)), t.Context()
	kills := 0
	// despiteKills sometimes kills the node while a call is under way.
	despiteKills := func(call func() error) {
		t.Helper()
		done := make(chan error)
		go func() { done <- call() }()
		if random.IntN(14) == 0 {
			time.Sleep(time.Duration(random.IntN(12000)) * time.Microsecond)
			node.Restart()
			kills++
		}
		require.NoError(t, <-done)
	}
	for round := range max(nodetest.Scale(300), 12) {
		w, id := node.another(), fmt.Sprint("round-", round)
		w.write(".gitignore", ".env\n!.env/\n")
		for range 40 {
			mangle(w, random)
		}
		_, err := w.api.BeginTransaction(ctx, &pb.BeginTransactionRequest{TransactionId: id, FsRoot: w.root})
		require.NoError(t, err)
		var trees []map[string]string
		for step := range 1 + random.IntN(4) {
			trees = append(trees, w.tree())
			for _, end := range []bool{false, true} {
				despiteKills(func() error {
					_, err := w.api.CaptureFiles(ctx, &pb.CaptureFilesRequest{TransactionId: id, CaptureId: fmt.Sprint(step), End: end})
					return err
				})
				for i := 0; i < 15 && !end; i++ {
					mangle(w, random)
				}
			}
		}
		if round%2 == 0 {
			to := uint32(1 + random.IntN(len(trees)))
			reply, err := w.api.RollbackTransaction(ctx, &pb.RollbackTransactionRequest{TransactionId: id, ToStep: &to})
			require.True(t, reply.GetRolledBack(), "round %d: %v %v", round, err, reply)
			require.Equal(t, trees[to-1], w.tree(), "round %d", round)
			despiteKills(func() error {
				_, err := w.api.RollbackTransaction(ctx, &pb.RollbackTransactionRequest{TransactionId: id})
				return ignoreEnded(err)
			})
		} else {
			_, err := w.api.CommitTransaction(ctx, &pb.CommitTransactionRequest{TransactionId: id})
			require.NoError(t, err)
			despiteKills(func() error {
				reply, err := w.api.RevertTransaction(ctx, &pb.RevertTransactionRequest{TransactionId: id})
				if id = reply.GetRevertId(); id == "" {
					return fmt.Errorf("round %d: %v: %w", round, reply, err)
				}
				return nil
			})
		}
		nodetest.Await(t, id+" to end", func() bool {
			story, err := w.api.InspectTransaction(ctx, &pb.InspectTransactionRequest{TransactionId: id})
			require.NoError(t, err)
			require.NotContains(t, fmt.Sprint(story.Residue), "alone", "round %d", round)
			return story.Status == "ROLLED_BACK" || story.Status == "COMMITTED"
		})
		require.Equal(t, trees[0], w.tree(), "round %d", round)
	}
	t.Logf("%d kills", kills)
}

// ignoreEnded is for a rollback that is sent again after it has ended the transaction.
func ignoreEnded(err error) error {
	if connect.CodeOf(err) == connect.CodeNotFound {
		return nil
	}
	return err
}
