// Package history goes back and forth among a folder's transactions. An undo or a redo is itself
// captured as a transaction, so that the other takes it back, and nothing that it overwrites is lost.
package history

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/internal/githead"
	"github.com/agenttx-go/agenttx/internal/txn"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// The agents of those transactions.
const (
	Undo = "undo"
	Redo = "redo"
)

// Folder is the transactions of a root.
type Folder struct {
	Context context.Context
	API     *client.Client
	Root    string
	// The rest is needed to take work back. Ensure starts the node again if it has gone.
	OwnerKey, DataDir string
	Ensure            func(context.Context) error
}

// Here is that around the working folder.
func Here(ctx context.Context, api *client.Client) *Folder {
	root, _ := githead.Top(".") // without one nothing is found
	return &Folder{Context: ctx, API: api, Root: cmp.Or(root, "?")}
}

// Work is a transaction whose changes stand.
type Work struct {
	*pb.TransactionSummary
	*pb.InspectFilesResponse
}

// ToUndo is the latest transaction that has changed files here, and has not been taken back.
func (f *Folder) ToUndo() (*Work, error) { return f.latest(false) }

// ToRedo is the latest undo that has not been taken back.
func (f *Folder) ToRedo() (*Work, error) { return f.latest(true) }

func (f *Folder) latest(isUndo bool) (*Work, error) {
	for request := (&pb.ListTransactionsRequest{FsRoot: f.Root}); ; {
		page, err := f.API.ListTransactions(f.Context, request)
		if err != nil {
			return nil, err
		}
		for _, summary := range page.Transactions {
			if work, err := f.standing(summary, isUndo); work != nil || err != nil {
				return work, err
			}
		}
		if request.PageToken = page.NextPageToken; request.PageToken == "" {
			return nil, fmt.Errorf("%s has no transaction to %s", f.Root, map[bool]string{false: Undo, true: Redo}[isUndo])
		}
	}
}

// has leaves out the roots inside this folder that are no part of its own repository.
func (f *Folder) has(summary *pb.TransactionSummary) bool {
	if config.Within(summary.FsRoot, f.Root) {
		return true
	}
	top, _ := githead.Top(summary.FsRoot)
	return isRepository(f.Root) && (top == "" || top == f.Root)
}

func (f *Folder) standing(summary *pb.TransactionSummary, isUndo bool) (*Work, error) {
	switch id := summary.TransactionId; {
	case !f.has(summary):
		return nil, nil
	case summary.Status == txn.NeedsAttention:
		return nil, fmt.Errorf("%s has residue: look at it with agenttx inspect, and settle it with agenttx resolve", id)
	case summary.Reverts != "" || summary.RevertedBy != "" || summary.Status == txn.RolledBack || summary.Status == txn.Failed || (summary.AgentId == Undo) != isUndo:
		return nil, nil
	}
	files, err := f.API.InspectFiles(f.Context, &pb.InspectFilesRequest{TransactionId: summary.TransactionId})
	if err != nil || files.Count == 0 && !files.RunningHasChanged && len(files.CannotUndo) == 0 {
		return nil, err
	}
	// A root around this repository counts only if its transaction has changed something here.
	if below, _ := filepath.Rel(summary.FsRoot, f.Root); below != "." && filepath.IsLocal(below) && isRepository(f.Root) {
		here := func(file *pb.FileChange) bool { return strings.HasPrefix(file.Path, filepath.ToSlash(below)+"/") }
		if int(files.Count) == len(files.Files) && !slices.ContainsFunc(files.Files, here) {
			return nil, nil
		}
	}
	return &Work{summary, files}, nil
}

func isRepository(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, ".git"))
	return err == nil
}

// Settle ends the captures that are still running in a transaction, so that its changes are known.
func (f *Folder) Settle(work *Work) (err error) {
	work.InspectFilesResponse, err = f.API.InspectFiles(f.Context, &pb.InspectFilesRequest{TransactionId: work.TransactionId, EndCaptures: true})
	return err
}

// HeadMoved says how git's HEAD has moved since a transaction began, or is empty.
func (f *Folder) HeadMoved(work *Work) (string, error) {
	story, err := f.API.InspectTransaction(f.Context, &pb.InspectTransactionRequest{TransactionId: work.TransactionId, PageSize: 1})
	was, noted := story.GetMetadata()[githead.Key]
	if now := githead.Of(f.Context, work.FsRoot); noted && was != now {
		return fmt.Sprintf("from %.10s to %.10s", cmp.Or(was, "nothing"), cmp.Or(now, "nothing")), err
	}
	return "", err
}
