package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/agenttx-go/agenttx/client"
)

// job is one review of the archive.
type job struct {
	address, id string
	documents   int
	// pauseAfter is the document after which the job waits for its input to close, or 0.
	pauseAfter int
}

type finding struct {
	Risky bool `json:"risky"`
}

// review is the saga. Nothing in it is about crashes.
func (j job) review(ctx context.Context) error {
	return client.New(j.address).Run(ctx, j.id, func(tx *client.Saga) error {
		risky, corrupt := 0, 0
		for n := 1; n <= j.documents; n++ {
			found, err := client.Step(tx, fmt.Sprint("document-", n), client.Action[finding]{
				ReadOnly: true,
				Do:       func(context.Context) (finding, error) { return j.analyse(n) },
			})
			if _, failed := errors.AsType[*client.StepError](err); failed {
				corrupt++
			} else if err != nil {
				return err
			}
			if found.Risky {
				risky++
			}
			if n == j.pauseAfter {
				pause(tx.Context())
			}
		}
		fmt.Printf("summary: %d documents, %d risky, %d corrupt\n", j.documents, risky, corrupt)
		return nil
	})
}

// analyse stands in for a slow, paid call to a model. The document in the middle is corrupt.
func (j job) analyse(n int) (finding, error) {
	fmt.Println("analysing", n)
	if n == j.documents/2 {
		return finding{}, fmt.Errorf("document %d is corrupt", n)
	}
	return finding{Risky: n%7 == 0}, nil
}

// pause lets the job be killed at a known place.
func pause(ctx context.Context) {
	fmt.Println("paused")
	ctx, resume := context.WithCancel(ctx)
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		resume()
	}()
	<-ctx.Done()
}
