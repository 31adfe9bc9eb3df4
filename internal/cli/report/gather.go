package report

import (
	"context"

	"google.golang.org/protobuf/proto"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Lister reads one page of transactions.
type Lister func(context.Context, *pb.ListTransactionsRequest) (*pb.ListTransactionsResponse, error)

// Gather joins pages until it has limit transactions, or with 0 all of them.
func Gather(ctx context.Context, list Lister, filter *pb.ListTransactionsRequest, limit uint32) (*pb.ListTransactionsResponse, error) {
	const largestPage = 1000
	all, request := &pb.ListTransactionsResponse{}, proto.CloneOf(filter)
	for {
		if request.PageSize, request.PageToken = largestPage, all.NextPageToken; limit > 0 {
			request.PageSize = min(largestPage, limit-uint32(len(all.Transactions)))
		}
		page, err := list(ctx, request)
		if err != nil {
			return nil, err
		}
		all.Transactions, all.NextPageToken = append(all.Transactions, page.Transactions...), page.NextPageToken
		if all.NextPageToken == "" || limit > 0 && uint32(len(all.Transactions)) >= limit {
			return all, nil
		}
	}
}
