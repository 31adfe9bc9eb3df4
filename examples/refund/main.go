// Command refund has an agent refund more than 100, which waits for a person. The
// node is killed meanwhile, and the agent changes its work, which voids the first
// approval. The second commits, and the refund and its mail leave once. Then the
// refund is taken back.
//
// It builds agenttx, and plays the person with its commands.
//
//	go run ./examples/refund
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"sync"

	"github.com/agenttx-go/agenttx/client"
)

const id = "refund-7"

func main() {
	binary := flag.String("agenttx", "", "the agenttx to run; without it, one is built from this checkout")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := tell(ctx, *binary, log.New(os.Stdout, "", 0)); err != nil {
		log.Fatal(err)
	}
}

func tell(ctx context.Context, binary string, out *log.Logger) (err error) {
	node, err := startNode(ctx, binary, out)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, node.close()) }()
	agent := agent{client.New(node.address), shopTools(out), out}

	// The agent is gone by the time that a person decides, so a server runs its approved calls and undos.
	serving, stop := context.WithCancel(ctx)
	var server sync.WaitGroup
	defer server.Wait()
	defer stop()
	server.Go(func() {
		if err := agent.node.Serve(serving, agent.tools); err != nil {
			out.Print("  server: ", err)
		}
	})
	return play(ctx, agent, node, out)
}

func play(ctx context.Context, agent agent, node *node, out *log.Logger) error {
	out.Print("The agent refunds 250.")
	if err := agent.turn(ctx, refundSteps...); err != nil {
		return err
	}
	seen, err := node.readDiff(ctx)
	if err != nil {
		return err
	}

	out.Print("\nThe node is killed, and started again.")
	if err := errors.Join(node.restart(ctx), node.commands(ctx, "list --status awaiting_approval")); err != nil {
		return err
	}

	out.Print("\nThe agent adds a voucher, which the person has not seen.")
	if err := agent.turn(ctx, client.BatchStep{Tool: "kv.put", Args: `{"key": "voucher/ada", "value": 20}`}); err != nil {
		return err
	}
	if err := node.commands(ctx, "approve "+id+" --digest "+seen); err != nil {
		return err
	}
	if seen, err = node.readDiff(ctx); err != nil {
		return err
	}
	approve := "approve " + id + " --digest " + seen + " --name Grace"
	if err := node.commands(ctx, approve, approve); err != nil {
		return err
	}

	out.Print("\nThe parcel turns up after all.")
	return node.commands(ctx, "revert "+id, "revert "+id+" --partial")
}

var refundSteps = []client.BatchStep{
	{Tool: "record.insert", Args: `{"table": "claims", "id": "order-7", "fields": {"problem": "lost parcel"}}`},
	{Tool: "refund", Args: refund{Order: 7, Amount: 250}},
	{Tool: "mail", Args: mail{To: "ada@example.com", Subject: "Your refund " + client.Ref(2, "id")}},
}

type agent struct {
	node  *client.Client
	tools client.TxOption
	out   *log.Logger
}

// turn takes some steps, asks to commit, and leaves.
func (a agent) turn(ctx context.Context, steps ...client.BatchStep) error {
	tx, err := a.node.Open(ctx, id, a.tools, client.WithAgent("support"), client.WithMetadata(map[string]string{"goal": "Refund order 7"}))
	if err != nil {
		return err
	}
	defer tx.Detach()
	results, err := tx.Batch(ctx, steps...)
	if err != nil {
		return err
	}
	for i, result := range results {
		if result.Held {
			a.out.Printf("  agent: %s is held, and I go on", steps[i].Tool)
		}
	}
	if _, err = tx.Commit(ctx); err == nil {
		return fmt.Errorf("%s was committed with no approval", id)
	} else if !errors.Is(err, client.ErrAwaitingApproval) {
		return err
	}
	a.out.Print("  agent: my commit waits for a person")
	return nil
}
