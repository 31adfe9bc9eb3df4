package embedded_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"

	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/agenttx-go/agenttx/worker/embedded"
)

func greet(_ workflow.Context, name string) (string, error) { return "Hello, " + name, nil }

// The server runs any workflow, not only agenttx's.
func ExampleStart() {
	dir, err := os.MkdirTemp("", "temporal-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	ctx, quiet := context.Background(), slog.New(slog.DiscardHandler)
	server, err := embedded.Start(ctx, embedded.Options{Dir: dir, Logger: quiet}) // a free port, and no web UI
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()

	options := server.ClientOptions()
	options.Logger = quiet
	temporal, err := client.DialContext(ctx, options)
	if err != nil {
		log.Fatal(err)
	}
	defer temporal.Close()
	greeter := worker.New(temporal, "greetings", worker.Options{})
	greeter.RegisterWorkflow(greet)
	if err := greeter.Start(); err != nil {
		log.Fatal(err)
	}
	defer greeter.Stop()

	run, err := temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{TaskQueue: "greetings"}, greet, "world")
	if err != nil {
		log.Fatal(err)
	}
	var greeting string
	err = run.Get(ctx, &greeting)
	fmt.Println(greeting, err)
	// Output: Hello, world <nil>
}
