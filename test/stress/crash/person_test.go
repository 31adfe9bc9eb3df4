package crash

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

// attend plays the person who is called to a transaction, until it can go on or is over.
func (a *agent) attend() error {
	var state *pb.InspectTransactionResponse
	for ; ; time.Sleep(100 * time.Millisecond) {
		now, err := sendOnce(a, (*client.Client).InspectTransaction, &pb.InspectTransactionRequest{TransactionId: a.id, PageSize: 1})
		if errors.Is(err, errLost) {
			continue
		} else if err != nil {
			return fmt.Errorf("%w; last seen as %v", err, state)
		}
		state = now
		decision, err := a.decide(state)
		if decision != nil {
			// If the reply is lost, the person looks again.
			_, err = sendOnce(a, (*client.Client).ResolveTransaction, decision)
			a.note("resolve %v, for %v%v: %v", decision, state.Residue, state.Undelivered, err)
		} else if err == nil && a.outcome == "" && state.Status == "ACTIVE" {
			var open *pb.GetTransactionResponse
			if open, err = sendOnce(a, (*client.Client).GetTransaction, &pb.GetTransactionRequest{TransactionId: a.id}); open.GetStatus() == "ACTIVE" {
				return nil
			}
		} else if state.Status == a.outcome && len(state.Residue)+len(state.Undelivered) == 0 {
			return nil
		}
		if err != nil && !errors.Is(err, errLost) {
			return fmt.Errorf("%w; last seen as %v", err, state)
		}
	}
}

// decide returns what a careful person would do now, or nil to wait.
func (a *agent) decide(state *pb.InspectTransactionResponse) (*pb.ResolveTransactionRequest, error) {
	for _, delivery := range state.Undelivered {
		if !delivery.Parked {
			continue
		} else if delivery.Name != "pager" {
			return nil, fmt.Errorf("an effect that is safe to repeat was parked: %v", delivery)
		}
		a.count("parked effects")
		arrived := slices.ContainsFunc(a.service.Ledger(), func(entry rig.Entry) bool { return entry.Key == delivery.IdempotencyKey })
		return &pb.ResolveTransactionRequest{TransactionId: a.id, StepId: delivery.StepId, Drop: arrived, Retry: !arrived}, nil
	}
	for _, residue := range state.Residue {
		if a.shares && residue.ToolName == "label" && residue.StepId == 1 && strings.Contains(residue.Problem, "would overwrite") {
			a.count("undos that spared a later change")
			return &pb.ResolveTransactionRequest{TransactionId: a.id, StepId: 1}, nil
		}
	}
	if len(state.Residue) == 0 || slices.ContainsFunc(state.Residue, func(residue *pb.Residue) bool { return !residue.NeedsPerson }) {
		return nil, nil
	}
	for _, residue := range state.Residue {
		if !a.toldOfResidue {
			return nil, fmt.Errorf("no reply told of this residue: %v", residue)
		} else if !slices.Contains([]string{"book", "order", "print"}, residue.ToolName) {
			return nil, fmt.Errorf("the node could have undone this by itself: %v", residue)
		} else if !a.excused[residue.Key] {
			a.count("residue left to a person")
		}
		a.excused[residue.Key] = true
	}
	return &pb.ResolveTransactionRequest{TransactionId: a.id}, nil
}
