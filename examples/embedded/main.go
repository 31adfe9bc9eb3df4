// Command embedded runs a node inside a Go program, with a tool made of two
// typed functions. One booking is rolled back, and one is committed.
//
//	go run ./examples/embedded
package main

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

// Trip is the tool's arguments, and gives it its schema.
type Trip struct {
	Flight string `json:"flight" jsonschema:"the flight's number"`
}

func start(ctx context.Context, dataDir string, airline *Airline) (*worker.Node, error) {
	book := tools.NewReversible("flight.book", "Book a seat.",
		func(ctx context.Context, trip Trip) (Booking, error) {
			return airline.Book(ctx, trip.Flight, tools.CallFrom(ctx).Key)
		},
		func(ctx context.Context, _ Trip, booking Booking) error {
			return airline.Cancel(ctx, booking.ID)
		})
	book.Idempotent = true

	settings := config.Default()
	settings.DataDir = dataDir
	settings.ListenAddr, settings.TemporalPort, settings.UIPort = "127.0.0.1:0", 0, 0 // free ports, and no web UI
	return worker.Start(ctx, settings, worker.WithTools(book))
}

func main() {
	if err := tell(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func tell(ctx context.Context) error {
	// A real program keeps this folder: it is how open transactions outlive a restart.
	dataDir, err := os.MkdirTemp("", "agenttx-embedded-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dataDir)
	node, err := start(ctx, dataDir, &Airline{})
	if err != nil {
		return err
	}
	defer node.Close()

	agent, changedMind := client.New(node.Address()), errors.New("the traveller has other plans")
	for _, ending := range []error{changedMind, nil} {
		err := agent.Transact(ctx, func(tx *client.Tx) error {
			if _, err := tx.Step(ctx, "flight.book", Trip{Flight: "LH400"}); err != nil {
				return err
			}
			return ending
		})
		switch {
		case err == nil:
			fmt.Println("Committed.")
		case errors.Is(err, changedMind):
			fmt.Printf("Rolled back: %v.\n", err)
		default:
			return err
		}
	}
	return nil
}
