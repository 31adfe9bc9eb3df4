package client

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/agenttx-go/agenttx/internal/terminal"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// UndeliveredError says that a transaction is committed, and that some of its
// staged effects have not left. Nothing was undone, so its work must not be done again.
type UndeliveredError struct {
	TransactionID string
	// Effects has a line for each effect, with the reason.
	Effects []string
}

func (e *UndeliveredError) Error() string {
	id := terminal.Argument(e.TransactionID, "ID")
	return fmt.Sprintf("transaction %q is committed, but not all of its effects have left: %s. "+
		"Do not repeat its work: watch `agenttx inspect %s`, and settle a parked effect with `agenttx resolve %s` and --retry or --drop",
		e.TransactionID, strings.Join(e.Effects, "; "), id, id)
}

func (tx *Tx) undelivered(effects []string) error {
	if len(effects) == 0 {
		return nil
	}
	return &UndeliveredError{TransactionID: tx.id, Effects: effects}
}

func describeDeliveries(deliveries []*pb.Delivery) (lines []string) {
	for _, d := range deliveries {
		state := "has not left"
		if d.Parked {
			state = "is parked"
		}
		lines = append(lines, fmt.Sprintf("step %d (%s) %s: %s", d.StepId, d.Name, state, cmp.Or(d.Error, "it waits for its turn")))
	}
	return lines
}
