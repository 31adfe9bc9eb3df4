package client

import (
	"context"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

const largestPage = 10_000

// Inspect returns the whole story of an open or ended transaction: every page
// of InspectTransaction, with each output in one piece.
func (c *Client) Inspect(ctx context.Context, id string) (*pb.InspectTransactionResponse, error) {
	story := &pb.InspectTransactionResponse{}
	for {
		page, err := c.InspectTransaction(ctx, &pb.InspectTransactionRequest{
			TransactionId: id, PageSize: largestPage, PageToken: story.NextPageToken,
		})
		if err != nil {
			return nil, err
		}
		// The latest page has the latest status and residue.
		page.Steps = joinSteps(story.Steps, page.Steps)
		page.Decisions = append(story.Decisions, page.Decisions...)
		page.PendingChanges = append(story.PendingChanges, page.PendingChanges...)
		story = page
		if story.NextPageToken == "" {
			return story, nil
		}
	}
}

func joinSteps(steps, more []*pb.StepRecord) []*pb.StepRecord {
	for _, step := range more {
		if n := len(steps); n > 0 && steps[n-1].OutputContinues && steps[n-1].Sequence == step.Sequence {
			steps[n-1].OutputJson += step.OutputJson
			steps[n-1].OutputContinues = step.OutputContinues
			continue
		}
		steps = append(steps, step)
	}
	return steps
}
