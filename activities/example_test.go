package activities_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"os"
	"time"

	"github.com/agenttx-go/agenttx/activities"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/tools"
)

// Temporal tries an activity again if its answer was lost. The tool still runs once.
func ExampleActivities_Execute() {
	dir, err := os.MkdirTemp("", "agenttx-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	db, err := store.Open(store.Options{Dir: dir, Logger: slog.Default()})
	if err != nil {
		log.Fatal(err)
	}
	defer db.Close()

	charge := &tools.Tool{Name: "card.charge", Kind: tools.Irreversible, Do: tools.ActionFunc(func(_ context.Context, call tools.Call) tools.Result {
		fmt.Println("charged", string(call.Args))
		return tools.Done([]byte(`{"receipt":"R-1"}`))
	})}
	toolbox, err := activities.NewToolbox(nil, []*tools.Tool{charge}, nil)
	if err != nil {
		log.Fatal(err)
	}
	ctx := context.Background()
	node := activities.New(ctx, activities.Options{Store: db, Toolbox: toolbox, Logger: slog.Default(), StepTimeout: time.Minute})

	ticket := store.Ticket{Transaction: "order-7", Run: "run-1"}
	begun, err := node.Execute(ctx, activities.Request{Ticket: ticket, Open: &activities.Open{}})
	if err != nil {
		log.Fatal(err)
	}
	ticket.Store, ticket.Epoch, ticket.Durable = begun.Opened.Store, 1, true
	step := activities.Step{Tool: "card.charge", Arguments: []byte(`{"cents":950}`)}
	run := &activities.Run{First: 1, Last: 1, Turn: 1, Steps: []activities.Step{step}, InlineBytes: 1 << 10}
	for range 2 {
		response, err := node.Execute(ctx, activities.Request{Ticket: ticket, Run: run})
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(string(response.Ran.Outputs[0].JSON))
	}
	// Output:
	// charged {"cents":950}
	// {"receipt":"R-1"}
	// {"receipt":"R-1"}
}
