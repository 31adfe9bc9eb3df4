package cluster

import (
	"context"
	"errors"
	"strings"

	"go.temporal.io/api/serviceerror"
	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
)

// HasKeywords reports whether the namespace has all these search attributes. It
// searches by them, since a hosted cluster does not let a worker list them.
func HasKeywords(ctx context.Context, c client.Client, names ...string) (bool, error) {
	// The id is there so that an index answers.
	query := "WorkflowId = '-' AND " + strings.Join(names, " = '-' AND ") + " = '-'"
	_, err := c.ListWorkflow(ctx, &workflowservice.ListWorkflowExecutionsRequest{Query: query, PageSize: 1})
	if _, lacks := errors.AsType[*serviceerror.InvalidArgument](err); lacks {
		return false, nil
	}
	return err == nil, err
}
