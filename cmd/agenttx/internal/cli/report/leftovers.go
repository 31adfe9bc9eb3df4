package report

import (
	"slices"

	"github.com/agenttx-go/agenttx/internal/storytext"
	"github.com/agenttx-go/agenttx/internal/terminal"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// mostInReply is where the node cuts a list.
const mostInReply = 100

// Leftovers adds a transaction's residue and undelivered effects, and what to do about them.
func (t *Text) Leftovers(id string, residue []*pb.Residue, undelivered []*pb.Delivery) {
	t.tree("", leftovers(residue, undelivered))
	t.advise(id, residue, undelivered)
}

func leftovers(residue []*pb.Residue, undelivered []*pb.Delivery) []branch {
	left, unsent := branch{label: "residue"}, branch{label: "undelivered"}
	for _, r := range residue {
		left.children = append(left.children, branchOf(storytext.Residue(r), len("problem")))
	}
	for _, d := range undelivered {
		unsent.children = append(unsent.children, branchOf(storytext.Delivery(d), len("error")))
	}
	branches := []branch{left, unsent}
	for i := range branches {
		if len(branches[i].children) == mostInReply {
			branches[i].label += " (the first 100)"
		}
	}
	return slices.DeleteFunc(branches, func(b branch) bool { return len(b.children) == 0 })
}

func (t *Text) advise(id string, residue []*pb.Residue, undelivered []*pb.Delivery) {
	resolve := "agenttx resolve " + terminal.Argument(id, "ID")
	if len(residue) > 0 {
		t.Linef("If you put the residue right by hand, say so with: %s", resolve)
	}
	if slices.ContainsFunc(undelivered, (*pb.Delivery).GetParked) {
		t.Linef("Settle what is parked with: %s --retry (or --drop)", resolve)
	}
}
