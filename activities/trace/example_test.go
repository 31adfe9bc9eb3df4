package trace_test

import (
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/trace"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Step 3 fails on an id that the agent copied from the output of step 1.
func ExampleBlame() {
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

	err = db.Upsert("order-7", func(tx *store.Tx, _ bool) error {
		for _, entry := range []*record.Entry{
			{Step: 1, Call: &record.Call{Tool: "customer.find", Arguments: `{}`}, Output: `{"id":"cus-404"}`},
			{Step: 2, Call: &record.Call{Tool: "price.get", Arguments: `{}`}, Output: `{"cents":950}`},
		} {
			tx.AppendStep(entry, tx.NewView())
			trace.Index(tx, entry)
		}
		cause := trace.Blame(tx, &record.Entry{
			Step:    3,
			Call:    &record.Call{Tool: "invoice.create", Arguments: `{"customer_id":"cus-404","cents":"${steps.2.cents}"}`},
			Failure: &agenttxv1.Failure{Key: "customer_id"},
		})
		fmt.Println(cause.Step, cause.Guess, cause.Why)
		return nil
	})
	if err != nil {
		log.Fatal(err)
	}
	// Output:
	// 1 true customer_id may have been copied from step 1 (customer.find)
}
