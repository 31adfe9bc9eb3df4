package worker_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/worker"
)

// A program runs a node with a tool of its own. An error undoes the booking.
func ExampleStart() {
	type trip struct {
		Flight string `json:"flight"`
	}
	type booking struct {
		ID string `json:"id"`
	}
	book := tools.NewReversible("flight.book", "Book a seat.",
		func(_ context.Context, t trip) (booking, error) {
			fmt.Println("booked", t.Flight)
			return booking{ID: "B-1"}, nil
		},
		func(_ context.Context, _ trip, b booking) error {
			fmt.Println("cancelled", b.ID)
			return nil
		})

	// A real program keeps this folder: it is how open transactions outlive a restart.
	dir, err := os.MkdirTemp("", "agenttx-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	settings := config.Default()
	settings.DataDir, settings.LogLevel = dir, "error"
	settings.ListenAddr, settings.TemporalPort, settings.UIPort = "127.0.0.1:0", 0, 0 // free ports, and no web UI

	ctx := context.Background()
	node, err := worker.Start(ctx, settings, worker.WithTools(book))
	if err != nil {
		log.Fatal(err)
	}
	defer node.Close()

	agent := client.New(node.Address())
	defer agent.Close()
	err = agent.Transact(ctx, func(tx *client.Tx) error {
		if _, err := tx.Step(ctx, "flight.book", trip{Flight: "LH 400"}); err != nil {
			return err
		}
		return errors.New("no hotel has a room")
	})
	fmt.Println(err)
	// Output:
	// booked LH 400
	// cancelled B-1
	// no hotel has a room
}
