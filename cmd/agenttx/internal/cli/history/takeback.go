package history

import (
	"cmp"
	"context"
	"fmt"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"
	"uuid"

	"connectrpc.com/connect"
	"github.com/gofrs/flock"

	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/internal/githead"
	"github.com/agenttx-go/agenttx/internal/pause"
	"github.com/agenttx-go/agenttx/internal/txn"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

const (
	// takesBack is the key, in an undo's or a redo's metadata, of the transaction that it is about.
	takesBack = "takes_back"
	poll      = 100 * time.Millisecond
)

// Result is what an undo or a redo has done.
type Result struct {
	// Changes counts the names that it changed. CannotUndo are those that the opposite command cannot return.
	*pb.CaptureFilesResponse
	// Left is the residue, which transaction LeftIn has.
	Left   []*pb.Residue
	LeftIn string
}

// inTurn makes undos and redos take turns. So one that is open in a turn has lost its command.
func (f *Folder) inTurn(work func() error) error {
	lock := flock.New(filepath.Join(f.DataDir, config.UndoLockFile))
	defer lock.Close()
	if _, err := lock.TryLockContext(f.Context, poll); err != nil {
		return err
	}
	return work()
}

// TakeBack undoes work as the given agent. What clashes stays as it is, or with overwrite is put back too.
func (f *Folder) TakeBack(work *Work, agent string, overwrite bool) (result Result, err error) {
	err = f.inTurn(func() (err error) {
		// Half an undo is worse than a late one, so it outlasts Ctrl-C, its terminal and its node.
		signal.Ignore(syscall.SIGHUP)
		ctx, cancel := context.WithCancel(context.WithoutCancel(f.Context))
		defer cancel()
		go func() {
			for ctx.Err() == nil && f.Ensure(ctx) == nil {
				pause.For(ctx, 5*poll)
			}
		}()
		result, err = f.capturing(ctx, work, agent, overwrite)
		return err
	})
	return result, err
}

func (f *Folder) capturing(ctx context.Context, work *Work, agent string, overwrite bool) (result Result, err error) {
	capture := &pb.CaptureFilesRequest{TransactionId: agent + "-" + uuid.New().String()[:8], CaptureId: agent, Label: agent, FilesOf: work.TransactionId}
	goal := strings.TrimPrefix(cmp.Or(work.Goal, work.TransactionId), Undo+": ")
	if agent == Undo {
		goal = Undo + ": " + goal
	}
	_, err = f.API.BeginTransaction(ctx, &pb.BeginTransactionRequest{
		TransactionId: capture.TransactionId, AgentId: agent, FsRoot: work.FsRoot, OwnerKey: f.OwnerKey, Policy: &pb.RollbackPolicy{IdleTimeoutSecs: new(uint32(0))},
		Metadata: map[string]string{"goal": goal, takesBack: work.TransactionId, githead.Key: githead.Of(ctx, work.FsRoot)},
	})
	if err != nil {
		return result, err
	}
	if _, err = f.API.CaptureFiles(ctx, capture); err == nil {
		result.Left, result.LeftIn, err = f.undo(ctx, work, overwrite)
		if connect.CodeOf(err) == connect.CodeUnavailable {
			return result, err // the node goes on when it is back, and FinishCutOff does the rest
		}
		var notEnded error
		capture.End = true
		result.CaptureFilesResponse, notEnded = f.API.CaptureFiles(ctx, capture)
		err = cmp.Or(err, notEnded)
	}
	_, notCommitted := f.API.CommitTransaction(ctx, &pb.CommitTransactionRequest{TransactionId: capture.TransactionId})
	return result, cmp.Or(err, notCommitted)
}

func (f *Folder) undo(ctx context.Context, work *Work, overwrite bool) (left []*pb.Residue, in string, err error) {
	id := work.TransactionId
	if work.Status == txn.Committed {
		// Where there are only files, all that cannot be taken back has been listed.
		reply, err := f.API.RevertTransaction(ctx, &pb.RevertTransactionRequest{TransactionId: id, PastClashes: work.Clashes > 0, Partial: work.Others == 0})
		if err != nil || reply.Reverted {
			return nil, "", err
		} else if reply.RevertId == "" || len(reply.Conflicts) > 0 {
			return nil, "", fmt.Errorf("%s %s", reply.Message, strings.Join(append(reply.Conflicts, reply.Irreversible...), "; "))
		}
	} else if reply, err := f.API.RollbackTransaction(ctx, &pb.RollbackTransactionRequest{TransactionId: id, Reason: "agenttx undo"}); err != nil || reply.RolledBack {
		return nil, "", err
	}
	story, err := f.awaitUndos(ctx, id)
	if err != nil {
		return nil, "", err
	}
	id = story.TransactionId
	// An older step's clash shows only when the newer one's is settled. One that nobody was asked about is left.
	for settled := work.Clashes > 0; settled; {
		reply, err := f.API.ResolveTransaction(ctx, &pb.ResolveTransactionRequest{TransactionId: id, Restore: overwrite, OnlyFileClashes: true})
		settled = err == nil && reply.Resolved > 0 && len(reply.Residue) > 0
	}
	story, err = f.awaitUndos(ctx, id)
	return story.GetResidue(), id, err
}

// awaitUndos returns a transaction, or else its revert, once that has no undo in progress.
func (f *Folder) awaitUndos(ctx context.Context, id string) (*pb.InspectTransactionResponse, error) {
	for {
		story, err := f.API.InspectTransaction(ctx, &pb.InspectTransactionRequest{TransactionId: id, PageSize: 1})
		switch {
		case err != nil:
			return nil, err
		case story.RevertedBy != "":
			id = story.RevertedBy
		case story.Status == txn.RollingBack, story.Status == txn.Committing:
			pause.For(ctx, poll)
		default:
			return story, nil
		}
	}
}

// FinishCutOff ends the undos and redos here whose commands were killed. It returns one of them, or nil.
func (f *Folder) FinishCutOff() (cutOff *pb.TransactionSummary, err error) {
	err = f.inTurn(func() error {
		page, err := f.API.ListTransactions(f.Context, &pb.ListTransactionsRequest{FsRoot: f.Root, Status: "OPEN", PageSize: 1000})
		for _, open := range page.GetTransactions() {
			// The revert of a redo has that one's agent.
			if err == nil && f.has(open) && open.Reverts == "" && (open.AgentId == Undo || open.AgentId == Redo) {
				cutOff, err = open, f.finish(open.TransactionId)
			}
		}
		return err
	})
	return cutOff, err
}

func (f *Folder) finish(id string) error {
	own, err := f.API.InspectTransaction(f.Context, &pb.InspectTransactionRequest{TransactionId: id, PageSize: 1})
	if work := own.GetMetadata()[takesBack]; work != "" {
		_, err = f.awaitUndos(f.Context, work)
	}
	if err == nil {
		_, err = f.API.CommitTransaction(f.Context, &pb.CommitTransactionRequest{TransactionId: id})
	}
	return err
}
