// Package hooks makes Claude Code's own edits and commands the steps of one transaction for each prompt.
// It stands on the API alone. See docs/repositories.md.
package hooks

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"uuid"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/internal/githead"
	"github.com/agenttx-go/agenttx/internal/txn"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/proto/agenttx/v1/agenttxv1connect"
)

const (
	// Path is where the host posts the events of its tools and the end of a turn.
	Path = "/hooks/claude-code"
	// MaxBytes leaves room for an event that has a large file in it.
	MaxBytes = 64 << 20

	agent      = "claude-code"
	sessionKey = "session"
)

// API is the node's service, or a client of it.
type API = agenttxv1connect.AgentTxServiceClient

// Event is as much of a hook's input as is used.
type Event struct {
	Name    string `json:"hook_event_name"`
	Session string `json:"session_id"`
	Cwd     string `json:"cwd"`
	Prompt  string `json:"prompt"`
	Tool    string `json:"tool_name"`
	ToolUse string `json:"tool_use_id"`
	Input   struct {
		Command    string `json:"command"`
		File       string `json:"file_path"`
		Notebook   string `json:"notebook_path"`
		Background bool   `json:"run_in_background"`
	} `json:"tool_input"`
}

// Answer never blocks the host. Its message is shown to the user.
type Answer struct {
	Message string `json:"systemMessage,omitempty"`
}

// Tell is the answer after an error, or with none the empty one.
func Tell(err error) Answer {
	if err == nil {
		return Answer{}
	}
	text := err.Error()
	if coded, ok := errors.AsType[*connect.Error](err); ok {
		text = strings.Replace(text, coded.Code().String()+": ", "", 1)
	}
	return Answer{"agenttx: " + text}
}

// Prompt commits what earlier prompts have left open, and begins a transaction in root. head is git's, or empty.
func Prompt(ctx context.Context, api API, event *Event, root, head, ownerKey string) error {
	open, err := api.ListTransactions(ctx, &pb.ListTransactionsRequest{Status: "OPEN", AgentId: agent, FsRoot: root})
	for _, left := range open.GetTransactions() {
		// Another session's command may still be running.
		if !strings.HasPrefix(left.TransactionId, idPrefix(event.Session)) && left.Status != txn.Idle {
			if files, err := api.InspectFiles(ctx, &pb.InspectFilesRequest{TransactionId: left.TransactionId}); err != nil || files.Running > 0 {
				continue
			}
		}
		err = errors.Join(err, commit(ctx, api, left.TransactionId))
	}
	if _, notBegun := begin(ctx, api, event.Session, root, ownerKey, map[string]string{"goal": fmt.Sprintf("%.200s", event.Prompt), githead.Key: head}); notBegun != nil {
		return fmt.Errorf("this turn is not captured, and cannot be undone: %w", notBegun)
	}
	return err
}

func idPrefix(session string) string {
	return fmt.Sprintf("claude-%.4x-", sha256.Sum256([]byte(session)))
}

func begin(ctx context.Context, api API, session, root, ownerKey string, metadata map[string]string) (id string, err error) {
	id, metadata[sessionKey] = idPrefix(session)+uuid.New().String()[:8], session
	_, err = api.BeginTransaction(ctx, &pb.BeginTransactionRequest{
		TransactionId: id, AgentId: agent, Metadata: metadata, FsRoot: root, OwnerKey: ownerKey, Policy: &pb.RollbackPolicy{IdleTimeoutSecs: new(uint32(0))},
	})
	return id, err
}

func commit(ctx context.Context, api API, id string) error {
	if _, err := api.CommitTransaction(ctx, &pb.CommitTransactionRequest{TransactionId: id}); err != nil {
		return fmt.Errorf("%s stays open: %w", id, err)
	}
	return nil
}

type handler struct {
	api      API
	ownerKey string
	// beginning keeps tools that run together from beginning two transactions.
	beginning sync.Mutex
}

// Handler serves Path. It chooses no root: it works only in those that a session's prompts have chosen.
func Handler(api API, ownerKey string) http.Handler { return &handler{api: api, ownerKey: ownerKey} }

func (h *handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	event := &Event{}
	err := json.NewDecoder(r.Body).Decode(event)
	// A page of another site can post plain text without asking.
	if !strings.HasPrefix(r.Header.Get("Content-Type"), "application/json") || err == nil && event.Session == "" {
		err = errors.New("it is no JSON with a session_id")
	}
	if err != nil {
		err = fmt.Errorf("a hook's input cannot be read, so nothing was captured: %w", err)
	} else {
		err = h.serve(r.Context(), event)
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(Tell(err)) // the host may have gone
}

func (h *handler) serve(ctx context.Context, event *Event) error {
	capture := &pb.CaptureFilesRequest{Label: cmp.Or(event.Input.Command, event.Tool), Path: cmp.Or(event.Input.File, event.Input.Notebook)}
	capture.CaptureId = cmp.Or(event.ToolUse, fmt.Sprintf("%.16x", sha256.Sum256([]byte(capture.Label+capture.Path))))
	if capture.Path != "" && !filepath.IsAbs(capture.Path) {
		capture.Path = filepath.Join(event.Cwd, capture.Path)
	}
	var err error
	switch event.Name {
	case "PreToolUse":
		if capture.TransactionId, err = h.ensure(ctx, event.Session); err == nil {
			_, err = h.api.CaptureFiles(ctx, capture)
		}
		if err != nil {
			return fmt.Errorf("this %s is not captured, and cannot be undone: %w", event.Tool, err)
		}
	case "PostToolUse", "PostToolUseFailure":
		// The step is wanted even if the host no longer waits.
		return h.end(context.WithoutCancel(ctx), event, capture)
	case "Stop", "StopFailure", "SessionEnd":
		open, err := h.latest(ctx, event.Session, "OPEN")
		if open == nil {
			return err
		}
		return commit(context.WithoutCancel(ctx), h.api, open.TransactionId)
	}
	return nil
}

func (h *handler) end(ctx context.Context, event *Event, capture *pb.CaptureFilesRequest) error {
	open, err := h.latest(ctx, event.Session, "OPEN")
	if open == nil {
		return cmp.Or(err, fmt.Errorf("what this %s did may not have been captured, since its transaction had ended", event.Tool))
	}
	capture.TransactionId, capture.End = open.TransactionId, true
	reply, err := h.api.CaptureFiles(ctx, capture)
	switch {
	case connect.CodeOf(err) == connect.CodeNotFound && capture.Path != "" && !config.Within(open.FsRoot, capture.Path):
		return nil // the hook before has said so
	case err != nil:
		return fmt.Errorf("this %s was not captured, and cannot be undone: %w", event.Tool, err)
	case len(reply.CannotUndo) > 0:
		return fmt.Errorf("this also changed what is not captured, and cannot be undone: %s", strings.Join(reply.CannotUndo, ", "))
	case capture.Path == "" && event.Cwd != "" && !config.Within(open.FsRoot, event.Cwd):
		return fmt.Errorf("this command ran in %s, and only what it did in %s is captured", event.Cwd, open.FsRoot)
	case event.Input.Background:
		return errors.New("what this command goes on to do in the background is not captured")
	}
	return nil
}

// latest is nil if the session has no such transaction.
func (h *handler) latest(ctx context.Context, session, status string) (*pb.TransactionSummary, error) {
	list, err := h.api.ListTransactions(ctx, &pb.ListTransactionsRequest{Status: status, AgentId: agent, Metadata: map[string]string{sessionKey: session}, PageSize: 1})
	if found := list.GetTransactions(); len(found) > 0 && found[0].FsRoot != "" {
		return found[0], nil
	}
	return nil, err
}

// ensure begins another transaction for a turn that goes on after its own has ended.
func (h *handler) ensure(ctx context.Context, session string) (id string, err error) {
	h.beginning.Lock()
	defer h.beginning.Unlock()
	if open, err := h.latest(ctx, session, "OPEN"); open != nil || err != nil {
		return open.GetTransactionId(), err
	}
	ended, err := h.latest(ctx, session, "")
	if ended == nil {
		return "", cmp.Or(err, errors.New("no prompt of this session has reached the node"))
	}
	story, err := h.api.InspectTransaction(ctx, &pb.InspectTransactionRequest{TransactionId: ended.TransactionId, PageSize: 1})
	if err != nil {
		return "", err
	}
	return begin(ctx, h.api, session, ended.FsRoot, h.ownerKey, story.Metadata)
}
