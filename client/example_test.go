package client_test

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/agenttx-go/agenttx/client"
)

// An error that escapes undoes the finished steps.
func ExampleClient_Run() {
	err := client.New(address).Run(context.Background(), "trip-1", func(tx *client.Saga) error {
		_, err := client.Step(tx, "book-flight", client.Action[string]{
			Do:   func(context.Context) (string, error) { return "F-17", nil },
			Undo: func(_ context.Context, booking string) error { fmt.Println("cancelled", booking); return nil },
		})
		if err != nil {
			return err
		}
		return errors.New("no hotel has a room")
	})
	fmt.Println(err)
	// Output:
	// cancelled F-17
	// saga "trip-1" was rolled back: no hotel has a room
}

// A saga that was interrupted goes on where it stopped.
func ExampleStep() {
	c := client.New(address)
	ctx, interrupt := context.WithCancel(context.Background())
	defer interrupt()
	job := func(tx *client.Saga) error {
		for page := 1; page <= 3; page++ {
			_, err := client.Step(tx, fmt.Sprint("page-", page), client.Action[int]{
				ReadOnly: true,
				Do:       func(context.Context) (int, error) { return fmt.Println("reading page", page) },
			})
			if err != nil {
				return err
			}
			if page == 2 {
				interrupt()
			}
		}
		return nil
	}
	fmt.Println(c.Run(ctx, "report-1", job))
	fmt.Println(c.Run(context.Background(), "report-1", job))
	// Output:
	// reading page 1
	// reading page 2
	// saga "report-1" is suspended: context canceled
	// reading page 3
	// <nil>
}

// A saga can use the node's tools, and handle a step's failure.
func ExampleCall() {
	err := client.New(address).Run(context.Background(), "theme-1", func(tx *client.Saga) error {
		_, err := client.Call[any](tx, "read", "kv.get", map[string]any{"key": "theme"})
		if failed, ok := errors.AsType[*client.StepError](err); ok {
			fmt.Println(failed.Category)
			_, err = client.Call[any](tx, "set-default", "kv.put", map[string]any{"key": "theme", "value": "dark"})
		}
		return err
	})
	fmt.Println(err)
	// Output:
	// missing_record
	// <nil>
}

// A model's call goes in by its own id, and a function is undone with the transaction.
func ExampleClient_Transact() {
	type trip struct{ Flight string }
	book := client.Func[trip, string]{
		Name: "flight.book",
		Do:   func(_ context.Context, t trip) (string, error) { return t.Flight + "/12A", nil },
		Undo: func(_ context.Context, _ trip, seat string) error { fmt.Println("released", seat); return nil },
	}
	ctx := context.Background()
	err := client.New(address).Transact(ctx, func(tx *client.Tx) error {
		result, err := tx.Call(ctx, "call_1", "flight_book", `{"flight": "XY42"}`)
		if err != nil {
			return err
		}
		fmt.Println(result.Content())
		return errors.New("the user said no")
	}, client.WithTools(book))
	fmt.Println(err)
	// Output:
	// Step 1 succeeded: "XY42/12A"
	// released XY42/12A
	// the user said no
}

// A failure is traced to its cause. After one repair, the node runs the rest again.
func ExampleReplaces() {
	ctx := context.Background()
	tx, err := client.New(address).Begin(ctx)
	if err != nil {
		log.Fatal(err)
	}
	defer tx.Close()

	_, err = tx.Batch(ctx,
		client.BatchStep{Tool: "record.insert", Args: `{"table": "customers", "id": "c-1"}`},
		client.BatchStep{Tool: "kv.put", Args: `{"key": "customer", "value": "c-404"}`},
		client.BatchStep{Tool: "record.insert", Args: fmt.Sprintf(`{"table": "invoices", "id": "inv-1",
			"fields": {"customer_id": "%s"}, "references": {"customer_id": "customers"}}`, client.Ref(2, "value"))},
	)
	if failed, ok := errors.AsType[*client.StepError](err); ok {
		fmt.Println(failed.Category, "from step", failed.Reply.CauseStep)
	}
	if _, err := tx.Step(ctx, "kv.put", `{"key": "customer", "value": "c-1"}`, client.Replaces(2)); err != nil {
		log.Fatal(err)
	}
	committed, err := tx.Commit(ctx)
	fmt.Println(committed.GetStepsCommitted(), "steps committed", err)
	// Output:
	// foreign_key_violation from step 2
	// 3 steps committed <nil>
}
