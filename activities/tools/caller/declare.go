package caller

import (
	"errors"
	"fmt"
	"time"

	"github.com/agenttx-go/agenttx/activities/tools"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

var kinds = map[agenttxv1.ToolKind]tools.Kind{
	agenttxv1.ToolKind_TOOL_KIND_READ_ONLY:    tools.ReadOnly,
	agenttxv1.ToolKind_TOOL_KIND_REVERSIBLE:   tools.Reversible,
	agenttxv1.ToolKind_TOOL_KIND_DEFERRED:     tools.Deferred,
	agenttxv1.ToolKind_TOOL_KIND_IRREVERSIBLE: tools.Irreversible,
}

// Tool makes the tool that a caller has declared.
func (h *Hub) Tool(declared *agenttxv1.Tool) (*tools.Tool, error) {
	const maxTries = 100
	tool := &tools.Tool{
		Name:            declared.Name,
		Description:     declared.Description,
		Kind:            kinds[declared.Kind],
		Idempotent:      declared.Idempotent,
		Timeout:         time.Duration(declared.TimeoutMs) * time.Millisecond,
		Tries:           int(declared.Tries),
		OnFailure:       declared.OnFailure,
		Locks:           declared.Locks,
		Do:              h,
		UndoNeedsResult: !declared.UndoByKey,
		UndoByKey:       declared.UndoByKey,
		// The call must fit in a reply that stock clients accept.
		MaxArgumentBytes: 3 << 20,
	}
	switch {
	case tool.Kind == "":
		return nil, errors.New("it has no kind: say whether it is read-only, reversible, deferred or irreversible")
	case tool.Tries > maxTries:
		return nil, fmt.Errorf("tries must be at most %d", maxTries)
	case tool.Kind == tools.ReadOnly && (declared.Approval || declared.ApprovalAsked || declared.ApprovalSchemaJson != ""):
		return nil, errors.New("a read-only tool cannot wait for approval, since the agent needs its answer")
	case tool.Kind == tools.Reversible:
		tool.Undo = h
	}
	err := tools.CheckLocks(tool.Locks)
	if err == nil && declared.InputSchemaJson != "" {
		tool.Schema, err = tools.NewSchema([]byte(declared.InputSchemaJson))
	}
	if declared.Approval {
		tool.Approval = tools.Always
	} else if err == nil && declared.ApprovalSchemaJson != "" {
		tool.Approval, err = tools.NewApproval([]byte(declared.ApprovalSchemaJson))
	}
	return tool, err
}
