package gateway

import (
	"context"
	"fmt"

	"connectrpc.com/connect"

	"github.com/agenttx-go/agenttx/worker/internal/cluster"
)

// NodeHeader is set, on the refusal of another node's transaction, to that node's address.
const NodeHeader = "Agenttx-Node"

// elsewhere tells a caller which node has the transaction.
func (s *Service) elsewhere(ctx context.Context, id, taskQueue string) error {
	owner := fmt.Sprintf("the node on task queue %q", taskQueue)
	// Without the address, the queue's name is still an answer.
	claim, _ := cluster.Find(ctx, s.Temporal, taskQueue)
	if claim.Held {
		owner += " at " + claim.Address
	}
	refusal := connect.NewError(connect.CodeFailedPrecondition,
		fmt.Errorf("transaction %q belongs to %s, and this one is on %q: send the call to that node", id, owner, s.TaskQueue))
	if claim.Held {
		refusal.Meta().Set(NodeHeader, claim.Address)
	}
	return refusal
}
