package client

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"
	"uuid"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/internal/pause"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Serve runs the undos, deferred calls and approved calls that fall due in transactions
// which nobody holds, side by side. Give it their functions with [WithTools]. With
// [WithAgent] it serves only that agent's transactions. A saga's actions never come to it.
//
// It waits for a node that is down or not yet up, and logs that with [slog]. When
// ctx ends it lets running calls finish, reports them, and returns nil. An error
// means that the node refuses it, as for a wrong token.
func (c *Client) Serve(ctx context.Context, opts ...TxOption) error {
	setup, err := newSetup(opts)
	if err != nil {
		return err
	}
	s := &server{agent: setup.request.AgentId}
	for _, tool := range setup.request.Tools {
		// Any write may be held, behind one that needs approval.
		if tool.Kind != pb.ToolKind_TOOL_KIND_READ_ONLY {
			s.served = append(s.served, &pb.Tool{Name: tool.Name, Kind: tool.Kind})
		}
	}
	switch {
	case len(s.served) == 0:
		return errors.New("there is nothing to serve: give WithTools a function that is not ReadOnly")
	case setup.request.TransactionId != "" || len(setup.request.Metadata) > 0:
		return errors.New("transactions cannot be served by id or by metadata, only by agent")
	}
	s.runner = newRunner(context.WithoutCancel(ctx), c, "", uuid.New().String(), setup)
	defer s.finish()
	return s.ask(ctx)
}

type server struct {
	*runner
	agent  string
	served []*pb.Tool
}

// lasting are the refusals that another try would get too.
var lasting = []connect.Code{connect.CodeInvalidArgument, connect.CodeUnauthenticated, connect.CodePermissionDenied, connect.CodeUnimplemented}

// ask starts calls as they come, until ctx ends.
func (s *server) ask(ctx context.Context) error {
	for down := false; ctx.Err() == nil; {
		_, err := s.startNext(ctx, s.served, longPollMs)
		if slices.Contains(lasting, connect.CodeOf(err)) {
			return err
		}
		if err != nil && pause.For(ctx, longestPause) && !down {
			slog.WarnContext(ctx, "agenttx: cannot serve undos and deferred calls, and will keep trying", "error", err)
		}
		down = err != nil
	}
	return nil
}

func (s *server) startNext(ctx context.Context, tools []*pb.Tool, waitMs uint32) (started bool, err error) {
	call, err := s.next(ctx, &pb.NextCallRequest{Tools: tools, AgentId: s.agent, WaitMs: waitMs})
	if call != nil {
		s.start(call, func(err error) {
			slog.Warn("agenttx: the node was not told how a call ended", "transaction_id", call.TransactionId, "step", call.StepId, "error", err)
		})
	}
	return call != nil, err
}

// finish sees out the calls that the node has given to this server. It goes on
// asking meanwhile, or it would be taken for dead, but offers only a tool that matches none.
func (s *server) finish() {
	for {
		ctx, cancel := context.WithTimeout(s.ctx, parting)
		started, err := s.startNext(ctx, []*pb.Tool{{}}, 0)
		cancel()
		if started {
			continue
		}
		// Without a node, it waits for the functions but not for their reports.
		if s.allReported() || err != nil && s.isIdle() {
			break
		}
		time.Sleep(longestPause)
	}
	s.stop(errClosed)
	s.alongside.Wait()
}

func (s *server) allReported() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.running) == 0
}

func (s *server) isIdle() bool {
	idle := s.busy.TryLock()
	if idle {
		s.busy.Unlock()
	}
	return idle
}
