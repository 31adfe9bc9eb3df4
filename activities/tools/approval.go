package tools

import "github.com/agenttx-go/agenttx/activities/hints"

// Always is the Approval of a tool whose every call needs it.
var Always = &Schema{JSON: []byte("true")}

// NeedsApproval reports whether a call is to be held. So is one whose check cannot be finished.
func (t *Tool) NeedsApproval(args []byte) bool {
	if t.Approval == nil || t.Approval == Always {
		return t.Approval == Always
	}
	fault := t.Approval.Check(args)
	return fault == nil || fault.Category == hints.Timeout
}
