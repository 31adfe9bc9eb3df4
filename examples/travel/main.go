// Command travel books a trip through three HTTP services, which tools.yaml
// describes. While the museum is down, the hotel and the flight are cancelled
// and no mail leaves. Once it is up, one mail leaves, after the commit.
//
//	go run ./examples/travel [-smtp 127.0.0.1:1025]
package main

import (
	"context"
	_ "embed"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/worker"
	"github.com/agenttx-go/agenttx/worker/tempnode"
)

//go:embed tools.yaml
var toolsFile []byte

var trip = []client.BatchStep{
	{Tool: "flight.book", Args: `{"flight": "LH400"}`},
	{Tool: "hotel.book", Args: `{"city": "New York", "nights": 3}`},
	{Tool: "effect.stage", Args: fmt.Sprintf(`{"channel": "email", "payload": {
		"to": "traveller@example.com",
		"subject": "Booked: %s and %s",
		"text": "Have a good trip."}}`, client.Ref(1, "id"), client.Ref(2, "id"))},
	{Tool: "museum.book", Args: `{"day": "Friday"}`},
}

func main() {
	smtp := flag.String("smtp", "", "an SMTP server, such as mailpit; without it, the mail is printed")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := tell(ctx, *smtp, log.New(os.Stdout, "", 0)); err != nil {
		log.Fatal(err)
	}
}

func book(ctx context.Context, node *client.Client, out *log.Logger) error {
	return node.Transact(ctx, func(tx *client.Tx) error {
		_, err := tx.Batch(ctx, trip...)
		if failure, failed := errors.AsType[*client.StepError](err); failed {
			out.Printf("  agent: %s failed (%s), so I roll back", failure.Step, failure.Category)
		} else if err == nil {
			out.Print("  agent: all is booked, so I commit")
		}
		return err
	})
}

func tell(ctx context.Context, smtp string, out *log.Logger) error {
	world, err := newWorld(smtp, out)
	if err != nil {
		return err
	}
	defer world.close()
	return tempnode.With(toolsFile, func(settings config.Settings) error {
		node, err := worker.Start(ctx, settings)
		if err != nil {
			return err
		}
		defer node.Close()
		agent := client.New(node.Address())

		out.Print("The museum is down.")
		if err := book(ctx, agent, out); err != nil && !errors.As(err, new(*client.StepError)) {
			return err
		}
		out.Print("The museum is up.")
		if err := world.openMuseum(); err != nil {
			return err
		}
		return book(ctx, agent, out)
	})
}
