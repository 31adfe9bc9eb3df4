// Package sdktuning holds the settings that make Temporal's SDK quick. The
// benchmark gives them to its floor too.
package sdktuning

import (
	"time"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
)

// Client tunes a client's options, which its workers inherit.
func Client(options *client.Options) {
	// Otherwise the SDK starts a goroutine for each payload, to see that none is in external storage.
	options.ExternalStorage.Concurrency.MaxOperationsPerMessage = 1
}

// Worker returns the options that a worker starts from.
func Worker() worker.Options {
	return worker.Options{
		// Most activities wait on a tool, and slow tools must not hold up undos.
		MaxConcurrentActivityExecutionSize: 20_000,
		// A task that finds no poller waiting goes through Temporal's database.
		MaxConcurrentWorkflowTaskPollers: 32,
		MaxConcurrentActivityTaskPollers: 4,
		// A busy machine is no deadlock.
		DeadlockDetectionTimeout: 30 * time.Second,
	}
}
