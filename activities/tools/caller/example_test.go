package caller_test

import (
	"context"
	"fmt"
	"log"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/caller"
)

// A step waits while the transaction's holder asks for its call, runs it and reports.
func ExampleHub() {
	var hub caller.Hub
	ctx, leave := context.WithCancel(context.Background())
	defer leave()
	hub.Take(ctx, "order-7", "laptop")
	go func() { _ = hub.Keep(ctx, "order-7", "laptop") }()

	step := make(chan tools.Result)
	go func() {
		step <- hub.Run(ctx, tools.Call{Transaction: "order-7", Holder: "laptop", ID: "try-1", Tool: "seat.book", Args: []byte(`{"seat":"12A"}`)})
	}()

	call, err := hub.Next(ctx, "order-7", "laptop", nil)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println("the holder runs", call.ToolName, call.ArgumentsJson)
	if err := hub.Report("order-7", "laptop", call.Id, tools.Done([]byte(`{"id":"B-1"}`))); err != nil {
		log.Fatal(err)
	}
	fmt.Println("the step gets", string((<-step).Output))
	// Output:
	// the holder runs seat.book {"seat":"12A"}
	// the step gets {"id":"B-1"}
}
