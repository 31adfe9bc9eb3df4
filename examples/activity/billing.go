package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"
)

// Payment is the input of both activities.
type Payment struct {
	Key   string `json:"key"`
	Cents int64  `json:"cents"`
}

// Billing is a set of ordinary Temporal activities. It knows nothing of agenttx.
type Billing struct{ charges sync.Map }

// Charge takes the money, once for each key.
func (b *Billing) Charge(_ context.Context, payment Payment) (Payment, error) {
	if _, repeated := b.charges.LoadOrStore(payment.Key, payment.Cents); !repeated {
		fmt.Printf("  billing (process %d): charged %d cents\n", os.Getpid(), payment.Cents)
	}
	return payment, nil
}

// Refund gives back what was charged under a key, if anything was.
func (b *Billing) Refund(_ context.Context, payment Payment) error {
	if cents, charged := b.charges.LoadAndDelete(payment.Key); charged {
		fmt.Printf("  billing (process %d): refunded %d cents\n", os.Getpid(), cents)
	}
	return nil
}

// serveBilling runs a worker until its standard input is closed, so that it never outlives the example.
func serveBilling(address string) error {
	temporal, err := client.Dial(client.Options{HostPort: address, Logger: log.NewStructuredLogger(slog.New(slog.DiscardHandler))})
	if err != nil {
		return err
	}
	defer temporal.Close()
	billing := worker.New(temporal, "billing", worker.Options{DisableWorkflowWorker: true})
	billing.RegisterActivity(&Billing{})
	if err := billing.Start(); err != nil {
		return err
	}
	defer billing.Stop()
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}
