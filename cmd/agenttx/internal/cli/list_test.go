package cli

import (
	"context"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func TestGatherGoesPastShortPages(t *testing.T) {
	list := func(_ context.Context, request *pb.ListTransactionsRequest) (*pb.ListTransactionsResponse, error) {
		page, _ := strconv.Atoi(request.PageToken)
		reply := &pb.ListTransactionsResponse{Transactions: make([]*pb.TransactionSummary, min(page, int(request.PageSize)))}
		if page < 4 {
			reply.NextPageToken = strconv.Itoa(page + 1)
		}
		return reply, nil
	}
	for limit, want := range map[uint32]int{0: 10, 5: 5, 99: 10} {
		all, err := gather(t.Context(), list, &pb.ListTransactionsRequest{}, limit)
		require.NoError(t, err)
		require.Len(t, all.Transactions, want)
	}
}
