// Package demo tells stories on a node of its own: of a dependency jump, and of a shop's database.
package demo

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/cmd/agenttx/internal/cli/report"
	"github.com/agenttx-go/agenttx/config"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/worker"
	"github.com/agenttx-go/agenttx/worker/tempnode"
)

const (
	transactionID = "invoice-demo"

	succeeds = pb.StepStatus_STEP_STATUS_SUCCESS
	fails    = pb.StepStatus_STEP_STATUS_ROLLBACK_TRIGGERED
)

type demo struct {
	out      io.Writer
	settings config.Settings
	node     *worker.Node
	client   *client.Client
}

// Run tells the story on out. With stay, it then keeps the web UI up until ctx ends.
// It reads no settings, takes free ports, and removes its temporary data.
func Run(ctx context.Context, out io.Writer, stay bool) error {
	return tempnode.With(nil, func(settings config.Settings) error {
		d := &demo{out: out, settings: settings}
		return errors.Join(d.tell(ctx, stay), d.stop())
	})
}

func (d *demo) tell(ctx context.Context, stay bool) error {
	d.say("Starting a node of its own: Temporal, a store and the API, in a temporary folder.")
	err := d.play(ctx, d.start, d.writeInvoice, d.restart, d.check, d.inspect)
	if err == nil {
		d.end(ctx, stay, "in Temporal's web UI", fmt.Sprintf("%s/namespaces/%s/workflows/%s", d.node.UIURL(), d.settings.Namespace, transactionID))
	}
	return err
}

func (d *demo) play(ctx context.Context, scenes ...func(context.Context) error) error {
	for _, scene := range scenes {
		if err := scene(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (d *demo) end(ctx context.Context, stay bool, where, link string) {
	d.say("\nSee the same story %s:\n  %s", where, link)
	if !stay {
		d.say("The demo ends here, as its output is not a terminal. On one it stays up, so that the link works.")
		return
	}
	d.say("Ctrl-C ends the demo and removes its data.")
	<-ctx.Done()
}

func (d *demo) say(format string, args ...any) { fmt.Fprintf(d.out, format+"\n", args...) }

func (d *demo) start(ctx context.Context) (err error) {
	if d.node, err = worker.Start(ctx, d.settings); err == nil {
		d.client = client.New(d.node.Address())
	}
	return err
}

func (d *demo) stop() error {
	if d.node == nil {
		return nil
	}
	d.client.Close()
	return d.node.Close()
}

func (d *demo) restart(ctx context.Context) error {
	d.say("\nThe node restarts. A new transaction finds the customer, and no trace of the mistake.")
	if err := d.stop(); err != nil {
		return err
	}
	d.settings.UIPort = config.AnyPort
	return d.start(ctx)
}

func (d *demo) writeInvoice(ctx context.Context) error {
	return d.client.Transact(ctx, func(tx *client.Tx) error {
		d.say("\nAn agent notes down a customer who does not exist, and then writes an invoice.")
		if _, err := d.step(ctx, tx, 1, "kv.put", `{"key":"customer","value":"c-404"}`, succeeds); err != nil {
			return err
		}
		const invoice = `{"table":"invoices","id":"inv-1","fields":{"customer_id":"${steps.1.value}"},"references":{"customer_id":"customers"}}`
		reply, err := d.step(ctx, tx, 2, "record.insert", invoice, fails)
		if err != nil {
			return err
		}
		d.say("\nStep %d failed, but the mistake was made in step %d. The node undoes that too, and answers:", reply.StepId, reply.CauseStep)
		d.say("  %s, go on at step %d\n  %s", reply.Strategy, reply.NextStepId, reply.CleanHint)

		d.say("\nThe agent follows the hint, and commits.")
		_, err = d.step(ctx, tx, reply.NextStepId, "record.insert", `{"table":"customers","id":"c-1"}`, succeeds)
		return err
	}, client.WithID(transactionID), client.WithAgent("billing-agent"))
}

func (d *demo) check(ctx context.Context) error {
	return d.client.Transact(ctx, func(tx *client.Tx) error {
		_, err := d.step(ctx, tx, 1, "record.get", `{"table":"customers","id":"c-1"}`, succeeds)
		if err == nil {
			_, err = d.step(ctx, tx, 2, "kv.get", `{"key":"customer"}`, fails)
		}
		return err
	}, client.WithID("check-demo"))
}

func (d *demo) inspect(ctx context.Context) error {
	story, err := d.client.Inspect(ctx, transactionID)
	if err == nil {
		fmt.Fprintf(d.out, "\nThis is the first transaction as `agenttx inspect` shows it.\n\n%s", report.Story(story, report.View{}))
	}
	return err
}

// step prints what the node really answers, and stops the story if that is not what it tells.
func (d *demo) step(ctx context.Context, tx *client.Tx, id uint32, tool, arguments string, told pb.StepStatus) (*pb.ExecuteStepResponse, error) {
	reply, err := d.client.ExecuteStep(ctx, &pb.ExecuteStepRequest{TransactionId: tx.ID(), StepId: id, ToolName: tool, ArgumentsJson: arguments, Careful: true})
	if err != nil {
		return nil, err
	}
	result := "✓ " + reply.OutputJson
	if reply.Status != succeeds {
		result = "✗ " + reply.ErrorCategory
	}
	d.say("  step %d  %s %s\n          %s", id, tool, arguments, result)
	if reply.Status != told {
		return nil, fmt.Errorf("step %d answered %s in place of %s. %s", id, reply.Status, told, reply.CleanHint)
	}
	return reply, nil
}
