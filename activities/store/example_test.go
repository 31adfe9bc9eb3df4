package store_test

import (
	"fmt"
	"log"
	"log/slog"
	"os"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
)

// Two transactions find the same seat free and take it. Only the first to commit gets it.
func ExampleStore_Commit() {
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

	tickets := []*store.Ticket{{Transaction: "first", Run: "run-1"}, {Transaction: "second", Run: "run-2"}}
	for _, ticket := range tickets {
		if _, err := db.Claim(ticket, store.Claim{}); err != nil {
			log.Fatal(err)
		}
		err := db.Apply(ticket, func(tx *store.Tx) error {
			view := tx.NewView()
			if _, taken := view.Get("seat 12A"); !taken {
				view.Put("seat 12A", []byte(ticket.Transaction))
			}
			tx.AppendStep(&record.Entry{Step: 1, Call: &record.Call{Tool: "seat.take"}}, view)
			return nil
		})
		if err != nil {
			log.Fatal(err)
		}
	}
	for _, ticket := range tickets {
		if err := db.Commit(ticket, func(c store.Conflict) string { return c.Key + " has changed" }); err != nil {
			log.Fatal(err)
		}
		header, err := db.Header(ticket.Transaction)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("%s: %s %q\n", header.Id, header.Outcome, header.Reason)
	}
	// Output:
	// first: COMMITTED ""
	// second: FAILED "seat 12A has changed"
}
