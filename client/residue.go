package client

import (
	"context"
	"slices"
	"time"

	"github.com/agenttx-go/agenttx/internal/pause"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// quickRetries is how long to wait for the node to try a failed undo again.
const quickRetries = 2 * time.Second

// settle waits while this process can still clear residue that matters, and
// returns a [*ResidueError] if some remains.
func (tx *Tx) settle(ctx context.Context, patience time.Duration, matters func(*pb.Residue) bool) (*pb.InspectTransactionResponse, error) {
	request := &pb.InspectTransactionRequest{TransactionId: tx.id, PageSize: 1}
	for wait := firstPause; ; wait = min(2*wait, longestPause) {
		state, err := await(ctx, tx.hold, tx.client.InspectTransaction, request)
		if err != nil {
			return nil, err
		}
		left := slices.DeleteFunc(state.Residue, func(r *pb.Residue) bool { return !matters(r) })
		if len(left) == 0 {
			return state, nil
		}
		if !slices.ContainsFunc(left, func(r *pb.Residue) bool { return tx.expectsUndo(r, patience) }) {
			return nil, &ResidueError{TransactionID: tx.id, Residue: left}
		}
		pause.For(ctx, wait)
	}
}

func blocks(r *pb.Residue) bool { return !r.GoesOn }

// delaysCommit also counts a second undo, which nobody would run once this process has left.
func (tx *Tx) delaysCommit(r *pb.Residue) bool { return blocks(r) || tx.hold.tool(r.ToolName) != nil }

// expectsUndo reports whether the node is about to ask this process to undo r.
func (tx *Tx) expectsUndo(r *pb.Residue, patience time.Duration) bool {
	if tx.hold == nil || r.NeedsPerson || tx.hold.tool(r.ToolName) == nil {
		return false
	}
	tx.hold.mu.Lock()
	defer tx.hold.mu.Unlock()
	at, failed := tx.hold.failedUndos[r.Key]
	return !failed || time.Since(at) < patience
}
