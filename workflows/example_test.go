package workflows_test

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"log/slog"
	"os"

	"go.temporal.io/sdk/client"

	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/worker"
	"github.com/agenttx-go/agenttx/workflows"
)

// A Temporal client starts a transaction with one step, sends another as an update, and commits with a signal.
func Example() {
	dir, err := os.MkdirTemp("", "agenttx-")
	check(err)
	defer os.RemoveAll(dir)
	settings := config.Default()
	settings.DataDir, settings.LogLevel = dir, "error"
	settings.ListenAddr, settings.TemporalPort, settings.UIPort = "127.0.0.1:0", 0, 0 // free ports, and no web UI
	ctx := context.Background()
	node, err := worker.Start(ctx, settings)
	check(err)
	defer node.Close()

	temporal, err := client.Dial(client.Options{HostPort: node.TemporalAddress(), Logger: slog.New(slog.DiscardHandler)})
	check(err)
	defer temporal.Close()
	run, err := temporal.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: "order-7", TaskQueue: settings.TaskQueue}, workflows.TransactionType,
		json.RawMessage(`{"steps": [{"tool_name": "kv.put", "arguments": {"key": "seat", "value": "12A"}}]}`))
	check(err)

	update, err := temporal.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
		WorkflowID: run.GetID(), UpdateName: "step", WaitForStage: client.WorkflowUpdateStageCompleted,
		Args: []any{json.RawMessage(`{"tool_name": "kv.get", "arguments": {"key": "seat"}}`)},
	})
	check(err)
	var reply map[string]any
	check(update.Get(ctx, &reply))
	fmt.Println(reply["status"], reply["output_json"])

	check(temporal.SignalWorkflow(ctx, run.GetID(), "", "commit", nil))
	var end struct{ Status string }
	check(run.Get(ctx, &end))
	fmt.Println(end.Status)
	// Output:
	// STEP_STATUS_SUCCESS {"key":"seat","value":"12A"}
	// COMMITTED
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
