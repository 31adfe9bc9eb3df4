package crash

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

// needsApproval is the service's tool whose calls are held.
const needsApproval = "refund"

// oversee plays an agent whose commit waits, and the person who rejects, approves and reverts it.
func (a *agent) oversee() error {
	begun, err := send(a, (*client.Client).BeginTransaction, &pb.BeginTransactionRequest{TransactionId: a.id})
	if a.next = begun.GetNextStepId(); err == nil {
		err = a.batch(a.inventWrite(), a.inventWrite())
	}
	if err == nil && a.outcome == "" {
		tag := a.newTag()
		err = a.batch(call{Step: rig.Call(needsApproval, tag), tag: tag}, a.inventWrite(), a.inventWrite(), a.inventWrite())
	}
	if err == nil && a.outcome == "" && a.random.IntN(4) == 0 {
		err = a.reject()
	}
	for err == nil && a.outcome == "" {
		err = a.approve()
	}
	if err == nil {
		err = a.attend()
	}
	if err != nil || a.outcome != "COMMITTED" {
		return err
	}
	// The held calls now have their results.
	diff, err := a.diff()
	for _, change := range diff.GetChanges() {
		if change.Kind == "call" {
			a.calls[change.StepId-1].output = change.OutputJson
		}
	}
	if err != nil || a.random.IntN(4) == 0 {
		return err
	}
	return a.revert()
}

func (a *agent) diff() (*pb.DiffTransactionResponse, error) {
	return send(a, (*client.Client).DiffTransaction, &pb.DiffTransactionRequest{TransactionId: a.id})
}

// askApproval commits, and returns the diff's digest and the steps that are held.
func (a *agent) askApproval() (digest string, held []*call, err error) {
	reply, err := sendMaybeTwice(a, (*client.Client).CommitTransaction, &pb.CommitTransactionRequest{TransactionId: a.id})
	if err != nil {
		return "", nil, err
	} else if reply.Committed || !reply.AwaitingApproval {
		return "", nil, errors.New("it was committed without approval")
	}
	diff, err := a.diff()
	for _, change := range diff.GetChanges() {
		if change.Kind == "held" {
			held = append(held, &a.calls[change.StepId-1])
		}
	}
	if !a.approved && slices.ContainsFunc(a.service.Ledger(), func(entry rig.Entry) bool {
		return slices.ContainsFunc(held, func(c *call) bool { return c.tag == entry.Tag })
	}) {
		return "", nil, errors.New("a held call ran without approval")
	}
	return diff.GetDigest(), held, err
}

// notAwaited is how a decision is refused that was carried out, and whose reply was lost.
func notAwaited(err error) bool {
	return connect.CodeOf(err) == connect.CodeFailedPrecondition && (strings.Contains(err.Error(), "does not await") || strings.Contains(err.Error(), "has changed since"))
}

func (a *agent) reject() error {
	digest, held, err := a.askApproval()
	if err == nil {
		a.trap.pass(atDecision)
		_, err = send(a, (*client.Client).RejectTransaction, &pb.RejectTransactionRequest{TransactionId: a.id, Digest: digest, Reason: "too much"})
	}
	if err != nil && !notAwaited(err) {
		return err
	}
	a.count("commits rejected")
	for _, c := range held {
		a.ran[c.tag], c.Step = 0, &pb.Step{}
	}
	return nil
}

// approve leaves the transaction committed, or open for another try.
func (a *agent) approve() error {
	digest, held, err := a.askApproval()
	if err != nil {
		return err
	}
	a.approved = true
	a.trap.pass(atDecision)
	for {
		reply, err := send(a, (*client.Client).ApproveTransaction, &pb.ApproveTransactionRequest{TransactionId: a.id, Digest: digest})
		switch {
		case reply.GetCommitted():
			a.count("commits approved")
			a.outcome = "COMMITTED"
			return nil
		case strings.Contains(reply.GetMessage(), "still running"):
			continue
		case err != nil && !notAwaited(err) && !strings.Contains(err.Error(), "NEEDS_ATTENTION"):
			return err
		}
		return a.handedBack(held)
	}
}

// handedBack allows the held call that failed one more run.
func (a *agent) handedBack(held []*call) error {
	a.count("approvals that went back to the agent")
	a.toldOfResidue = true
	if err := a.attend(); err != nil {
		return err
	}
	diff, err := a.diff()
	failed := slices.IndexFunc(diff.GetChanges(), func(change *pb.Change) bool { return change.Kind == "held" })
	if err != nil || failed < 0 {
		return errors.Join(err, fmt.Errorf("it was handed back, and none of its %d held calls is left", len(held)))
	}
	a.ran[a.calls[diff.Changes[failed].StepId-1].tag]++
	return nil
}

func (a *agent) revert() error {
	a.trap.pass(atRevert)
	request := &pb.RevertTransactionRequest{TransactionId: a.id, Partial: true}
	first, err := send(a, (*client.Client).RevertTransaction, request)
	// The last delivery is on record a moment before the transaction is closed.
	for connect.CodeOf(err) == connect.CodeFailedPrecondition && strings.Contains(err.Error(), "still has effects") {
		first, err = send(a, (*client.Client).RevertTransaction, request)
	}
	if err != nil || first.RevertId == "" {
		return errors.Join(err, fmt.Errorf("it was not reverted: %v", first))
	}
	person := *a
	person.id = first.RevertId
	if err := person.attend(); err != nil {
		return err
	}
	again, err := send(a, (*client.Client).RevertTransaction, request)
	if err != nil || !again.Reverted || again.RevertId != first.RevertId {
		return errors.Join(err, fmt.Errorf("a second revert did not find the first: %v", again))
	}
	a.count("commits reverted")
	a.reverted = true
	return nil
}
