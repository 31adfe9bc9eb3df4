package activitytool_test

import (
	"context"
	"fmt"
	"log/slog"
	"os"

	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/log"
	"go.temporal.io/sdk/worker"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/activitytool"
	"github.com/agenttx-go/agenttx/worker/embedded"
)

func ExampleActivity() {
	temporal, stop := startTemporal()
	defer stop()

	// An activity that already runs somewhere, and knows nothing of agenttx.
	billing := worker.New(temporal, "billing", worker.Options{})
	billing.RegisterActivityWithOptions(func(_ context.Context, cents int) (string, error) {
		return fmt.Sprint("charged ", cents), nil
	}, activity.RegisterOptions{Name: "Charge"})
	check(billing.Start())
	defer billing.Stop()

	// A node does this on its own task queue.
	node := worker.New(temporal, "agenttx", worker.Options{})
	activitytool.Register(node)
	check(node.Start())
	defer node.Stop()

	charge := activitytool.Activity{
		Client: temporal, NodeQueue: "agenttx",
		TaskQueue: "billing", Name: "Charge", Input: []byte(`"${args.cents}"`),
	}
	result := charge.Run(context.Background(), tools.Call{ID: "try-1", Args: []byte(`{"cents": 1999}`)})
	fmt.Println(result.Outcome, string(result.Output))
	// Output: ok "charged 1999"
}

// startTemporal stands in for client.Dial to your cluster.
func startTemporal() (temporal client.Client, stop func()) {
	dir, err := os.MkdirTemp("", "temporal")
	check(err)
	quiet := slog.New(slog.DiscardHandler)
	server, err := embedded.Start(context.Background(), embedded.Options{Dir: dir, Logger: quiet})
	check(err)
	options := server.ClientOptions()
	options.Logger = log.NewStructuredLogger(quiet)
	temporal, err = client.Dial(options)
	check(err)
	return temporal, func() {
		temporal.Close()
		check(server.Close())
		check(os.RemoveAll(dir))
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
