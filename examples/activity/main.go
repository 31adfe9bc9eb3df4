// Command activity makes a tool of two Temporal activities, which run on a
// worker in another process. A card is charged, the next step fails, and the
// charge is refunded.
//
//	go run ./examples/activity
package main

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"os/signal"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/worker"
	"github.com/agenttx-go/agenttx/worker/tempnode"
)

//go:embed tools.yaml
var toolsFile []byte

// With billingVariable set to Temporal's address, this program is the billing worker.
const billingVariable = "BILLING_TEMPORAL_ADDRESS"

func main() {
	var err error
	if address := os.Getenv(billingVariable); address != "" {
		err = serveBilling(address)
	} else {
		err = tempnode.With(toolsFile, tell)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func tell(settings config.Settings) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	node, err := worker.Start(ctx, settings)
	if err != nil {
		return err
	}
	defer node.Close()
	stopBilling, err := startBilling(node.TemporalAddress())
	if err != nil {
		return err
	}
	fmt.Printf("The node is process %d.\n", os.Getpid())
	return errors.Join(order(ctx, client.New(node.Address())), stopBilling())
}

func order(ctx context.Context, node *client.Client) error {
	err := node.Transact(ctx, func(tx *client.Tx) error {
		if _, err := tx.Step(ctx, "card.charge", `{"cents": 4200}`); err != nil {
			return err
		}
		_, err := tx.Step(ctx, "record.get", `{"table": "stock", "id": "sold-out"}`)
		return err
	})
	if failure, failed := errors.AsType[*client.StepError](err); failed {
		fmt.Printf("%s failed (%s), and the order was rolled back.\n", failure.Step, failure.Category)
		return nil
	}
	return err
}

func startBilling(temporalAddress string) (stop func() error, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	billing := exec.Command(self)
	billing.Env, billing.Stdout, billing.Stderr = append(os.Environ(), billingVariable+"="+temporalAddress), os.Stdout, os.Stderr
	stdin, err := billing.StdinPipe()
	if err != nil {
		return nil, err
	}
	return func() error { return errors.Join(stdin.Close(), billing.Wait()) }, billing.Start()
}
