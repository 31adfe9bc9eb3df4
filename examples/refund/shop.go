package main

import (
	"context"
	"fmt"
	"log"
	"sync/atomic"

	"github.com/agenttx-go/agenttx/client"
)

type refund struct {
	Order  int `json:"order"`
	Amount int `json:"amount"`
}

type receipt struct {
	ID string `json:"id"`
}

type mail struct {
	To      string `json:"to"`
	Subject string `json:"subject"`
}

// shopTools stand for a bank and a mail server, and print each call that reaches them.
func shopTools(out *log.Logger) client.TxOption {
	var refunds atomic.Int64
	return client.WithTools(
		client.Func[refund, receipt]{
			Name:       "refund",
			ApprovalIf: func(_ context.Context, r refund) (bool, error) { return r.Amount > 100, nil },
			Do: func(_ context.Context, r refund) (receipt, error) {
				paid := receipt{fmt.Sprint("re-", refunds.Add(1))}
				out.Printf("  bank: paid %d as %s", r.Amount, paid.ID)
				return paid, nil
			},
			Undo: func(_ context.Context, _ refund, paid receipt) error {
				out.Printf("  bank: cancelled %s", paid.ID)
				return nil
			},
		},
		client.Func[mail, struct{}]{
			Name: "mail", Deferred: true,
			Do: func(_ context.Context, m mail) (struct{}, error) {
				out.Printf("  mail server: sent %q to %s", m.Subject, m.To)
				return struct{}{}, nil
			},
		},
	)
}
