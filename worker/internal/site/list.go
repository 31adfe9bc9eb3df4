package site

import (
	"context"
	"net/http"
	"slices"

	"github.com/agenttx-go/agenttx/internal/txn"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

const listPageSize = 50

type listPage struct {
	Statuses []status
	// These three are the query's.
	Status, Agent, Page string

	Waiting, Others []*pb.TransactionSummary
	// MoreWaiting has the next page's token for each status that has more than fit in Waiting.
	MoreWaiting map[string]string
	NextPage    string
}

func (s *site) list(w http.ResponseWriter, r *http.Request) {
	query := r.URL.Query()
	page := &listPage{Statuses: statuses, Status: query.Get("status"), Agent: query.Get("agent"), Page: query.Get("page"), MoreWaiting: map[string]string{}}
	if err := s.fillList(r.Context(), page); err != nil {
		showProblem(w, httpStatus(err), err)
		return
	}
	render(w, http.StatusOK, "list", page)
}

func (s *site) fillList(ctx context.Context, page *listPage) error {
	list := func(status, token string) (*pb.ListTransactionsResponse, error) {
		return s.API.ListTransactions(ctx, &pb.ListTransactionsRequest{Status: status, AgentId: page.Agent, PageSize: listPageSize, PageToken: token})
	}
	waitingStatuses := []string{txn.AwaitingApproval, txn.NeedsAttention}
	if page.Status == "" && page.Page == "" {
		for _, status := range waitingStatuses {
			waiting, err := list(status, "")
			if err != nil {
				return err
			}
			page.Waiting = append(page.Waiting, waiting.Transactions...)
			if waiting.NextPageToken != "" {
				page.MoreWaiting[status] = waiting.NextPageToken
			}
		}
	}
	all, err := list(page.Status, page.Page)
	if err != nil {
		return err
	}
	page.NextPage = all.NextPageToken
	for _, tx := range all.Transactions {
		switch {
		case slices.ContainsFunc(page.Waiting, func(shown *pb.TransactionSummary) bool { return shown.TransactionId == tx.TransactionId }):
		case tx.Parked > 0 || slices.Contains(waitingStatuses, tx.Status):
			page.Waiting = append(page.Waiting, tx)
		default:
			page.Others = append(page.Others, tx)
		}
	}
	return nil
}
