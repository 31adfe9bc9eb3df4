package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/activities/changes"
	"github.com/agenttx-go/agenttx/activities/folder"
	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/internal/peer"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func (s *Service) files() *builtin.Set { return s.Sessions.Toolbox.Files }

// DescribeNode returns the node's settings.
func (s *Service) DescribeNode(context.Context, *agenttxv1.DescribeNodeRequest) (*agenttxv1.DescribeNodeResponse, error) {
	return s.Node, nil
}

// chosenRoot is the folder that a new transaction asks for, free of links, or empty.
func (s *Service) chosenRoot(ctx context.Context, req *agenttxv1.BeginTransactionRequest) (string, error) {
	if req.FsRoot == "" {
		return "", nil
	}
	if id, err := peer.FromContext(ctx).User(); !sameToken(req.OwnerKey, s.OwnerKey) && (err != nil || !isOwnUser(id)) {
		return "", fail(connect.CodePermissionDenied, "only the node's own user, on its machine and with its --data-dir, may choose a transaction's folder")
	}
	root, err := filepath.EvalSymlinks(req.FsRoot)
	if info, statErr := os.Stat(root); !filepath.IsAbs(req.FsRoot) || err != nil || statErr != nil || !info.IsDir() {
		return "", fail(connect.CodeInvalidArgument, "fs_root must be the absolute path of a folder, and %.1024q is not", req.FsRoot)
	}
	return root, invalid(s.CheckRoot(root))
}

// overlap reports that one folder is the other, or is inside it.
func overlap(a, b string) bool {
	a, b = a+string(filepath.Separator), b+string(filepath.Separator)
	return len(b) > 1 && (strings.HasPrefix(a, b) || strings.HasPrefix(b, a))
}

// CaptureFiles begins or ends a capture.
func (s *Service) CaptureFiles(ctx context.Context, req *agenttxv1.CaptureFilesRequest) (*agenttxv1.CaptureFilesResponse, error) {
	const maxLabelRunes = 500
	if req.CaptureId == "" || len(req.CaptureId) > txn.MaxIDBytes/2 {
		return nil, fail(connect.CodeInvalidArgument, "capture_id must have from 1 to %d bytes", txn.MaxIDBytes/2)
	} else if req.End {
		return s.endCapture(ctx, req.TransactionId, req.CaptureId, false)
	}
	var root, own string
	err := s.view(ctx, req.TransactionId, func(tx *store.Tx) error {
		own, root = tx.Header.Root, s.files().Root(tx.Header.Root)
		if tx.Header.Outcome != "" {
			return txn.Ended(tx.Header.Outcome, tx.Header.Reason)
		} else if s.Sessions.Status(tx) == txn.NeedsAttention {
			return fail(connect.CodeFailedPrecondition, "the transaction has residue, and takes no step until that is settled with agenttx resolve")
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	release, err := s.admit(0, false)
	if err != nil {
		return nil, err
	}
	defer release()
	scope := folder.Scope{All: req.Path == "" && req.FilesOf == "", Label: fmt.Sprintf("%.*s", maxLabelRunes, hints.Mask(req.Label))}
	if req.Path != "" {
		scope.Path, err = s.files().Locate(own, req.Path)
		scope.Paths = []string{scope.Path}
	} else if req.FilesOf != "" {
		scope.Paths, err = s.pathsOf(ctx, req.FilesOf, own)
	}
	if err == nil {
		err = s.files().Keeper.Begin(ctx, req.TransactionId, root, req.CaptureId, scope)
	}
	if err != nil {
		return nil, fail(connect.CodeFailedPrecondition, "%v", err)
	}
	return &agenttxv1.CaptureFilesResponse{}, nil
}

// pathsOf are those that any step of a transaction has changed.
func (s *Service) pathsOf(ctx context.Context, id, root string) (paths []string, err error) {
	err = s.view(ctx, id, func(tx *store.Tx) error {
		if tx.Header.Root != root {
			return fmt.Errorf("transaction %q works in another folder", id)
		}
		for action := range tx.StandingActions(1) {
			for _, edit := range changes.Edits(s.files(), tx.Action(action)) {
				paths = append(paths, edit.Path)
			}
		}
		return nil
	})
	return paths, err
}

func (s *Service) endCapture(ctx context.Context, id, capture string, unfinished bool) (*agenttxv1.CaptureFilesResponse, error) {
	scope, known := s.files().Keeper.ScopeOf(id, capture)
	if !known {
		return nil, fail(connect.CodeNotFound, "the transaction has no capture %q", capture)
	}
	args, _ := json.Marshal(struct { // it has only strings and a bool
		Name       string `json:"name,omitempty"`
		Path       string `json:"path,omitempty"`
		Capture    string `json:"capture"`
		Unfinished bool   `json:"unfinished,omitempty"`
	}{scope.Label, scope.Path, capture, unfinished})
	step, err := s.ExecuteStep(ctx, &agenttxv1.ExecuteStepRequest{
		TransactionId: id, CallId: "capture " + capture, ToolName: builtin.Capture, ArgumentsJson: string(args), Literal: true, Careful: true,
	})
	if err != nil {
		return nil, err
	} else if step.Status != agenttxv1.StepStatus_STEP_STATUS_SUCCESS {
		return nil, fail(connect.CodeFailedPrecondition, "%s", step.Error)
	}
	reply := &agenttxv1.CaptureFilesResponse{StepId: step.StepId}
	return reply, json.Unmarshal([]byte(step.OutputJson), reply)
}

// endCaptures makes steps of what commands did whose end nobody has told.
func (s *Service) endCaptures(ctx context.Context, id string) error {
	for _, capture := range slices.Sorted(maps.Keys(s.files().Keeper.Running(id))) {
		// One that is refused, as for residue, must not keep the transaction from ending.
		if _, err := s.endCapture(ctx, id, capture, true); connect.CodeOf(err) == connect.CodeUnavailable || ctx.Err() != nil {
			return cmp.Or(err, ctx.Err())
		}
	}
	return nil
}

// InspectFiles lists a transaction's files, and tries their undo out.
func (s *Service) InspectFiles(ctx context.Context, req *agenttxv1.InspectFilesRequest) (*agenttxv1.InspectFilesResponse, error) {
	const mostFiles, mostLost = 1000, 100
	if req.EndCaptures {
		if err := s.endCaptures(ctx, req.TransactionId); err != nil {
			return nil, err
		}
	}
	reply := &agenttxv1.InspectFilesResponse{Running: uint32(len(s.files().Keeper.Running(req.TransactionId)))}
	valid := func(name string) string { return strings.ToValidUTF8(name, "\uFFFD") }
	return reply, s.view(ctx, req.TransactionId, func(tx *store.Tx) error {
		if tx.Header.Purged {
			return nil
		}
		trial, err := changes.TryUndo(tx, s.files())
		if err == nil && reply.Running > 0 {
			reply.RunningHasChanged, err = s.files().Keeper.HasChanged(ctx, req.TransactionId, s.files().Root(tx.Header.Root))
		}
		if err != nil {
			return fail(connect.CodeFailedPrecondition, "its files cannot be checked: %v", err)
		}
		var clashing, others []*agenttxv1.FileChange
		for step := uint32(1); step <= tx.Steps(); step++ {
			for change := range changes.At(tx, s.files(), step) {
				file := &agenttxv1.FileChange{Path: valid(change.Name), Action: change.Edit.Action(), Clash: trial.Clashes[change.Name]}
				switch {
				case change.Kind == "", change.Uncaptured, change.Again:
				case change.Kind != changes.File:
					reply.Others++
				case file.Clash != "":
					clashing = append(clashing, file)
					delete(trial.Clashes, change.Name)
				default:
					others = append(others, file)
				}
			}
		}
		// A rollback also undoes the writes of a file that has ended as it began.
		for name, why := range trial.Clashes {
			clashing = append(clashing, &agenttxv1.FileChange{Path: valid(name), Action: "changed", Clash: why})
		}
		for _, files := range [][]*agenttxv1.FileChange{clashing, others} {
			slices.SortStableFunc(files, func(a, b *agenttxv1.FileChange) int { return strings.Compare(a.Path, b.Path) })
			reply.Files = append(reply.Files, files[:min(len(files), mostFiles-len(reply.Files))]...)
		}
		reply.Count, reply.Clashes = uint32(len(clashing)+len(others)), uint32(len(clashing))
		for _, name := range trial.Lost[:min(len(trial.Lost), mostLost)] {
			reply.CannotUndo = append(reply.CannotUndo, valid(name))
		}
		return nil
	})
}
