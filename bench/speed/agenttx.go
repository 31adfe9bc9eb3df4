package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/test/servers"
)

// node is the real binary in a process of its own, and the Go client.
type node struct {
	*servers.Node
	api *client.Client
	// long is the transaction that has passed step 20,000.
	long *client.Tx
}

func startNode(ctx context.Context, l *lab, binary, moreTools string) (*node, error) {
	dir, err := l.folder()
	if err != nil {
		return nil, err
	}
	binary, err = servers.Binary(binary)
	if err != nil {
		return nil, err
	}
	running, err := servers.StartNode(ctx, binary, dir, fmt.Sprintf(`tools:
  - {name: book, do: {http: {url: "%s/bookings"}}, undo: {http: {method: DELETE, url: "%[1]s/bookings/${result.id}"}}}
`, l.service.URL)+moreTools, "--sync-writes=true")
	if err != nil {
		return nil, err
	}
	l.onClose(running.Stop)
	return &node{Node: running, api: client.New(running.Address)}, nil
}

func startAgentTx(ctx context.Context, l *lab) (map[work]transaction, error) {
	return startBuild(ctx, l, l.binary)
}

func startEarlier(ctx context.Context, l *lab) (map[work]transaction, error) {
	if l.earlier == "" {
		return nil, errors.New("name its binary with -earlier")
	}
	return startBuild(ctx, l, l.earlier)
}

func startBuild(ctx context.Context, l *lab, binary string) (map[work]transaction, error) {
	n, err := startNode(ctx, l, binary, "")
	if err != nil {
		return nil, err
	}
	return map[work]transaction{
		single: n.committing(timePuts),
		httpStep: n.committing(func(ctx context.Context, a *agent, tx *client.Tx) error {
			return a.oneAtATime(func(step int) error { return failed(tx.Step(ctx, "book", object{"step": step})) })
		}),
		backToBack: func(ctx context.Context, a *agent) error {
			return n.saga(ctx, a.id, a.steps, func() bool { return a.count(1) })
		},
		batch: n.committing(func(ctx context.Context, a *agent, tx *client.Tx) error {
			defer a.count(a.steps)
			return fill(ctx, tx, a.steps)
		}),
		jump: n.committing(func(ctx context.Context, a *agent, tx *client.Tx) error {
			if err := fill(ctx, tx, 1000); err != nil {
				return err
			}
			if err := a.oneAtATime(func(int) error { return jumpBack(ctx, tx) }); err != nil {
				return err
			}
			return fill(ctx, tx, 1) // a commit is refused while undone work is missing
		}),
		early: n.committing(func(ctx context.Context, a *agent, tx *client.Tx) error {
			if err := fill(ctx, tx, 100-a.steps/2); err != nil {
				return err
			}
			return timePuts(ctx, a, tx)
		}),
		late: n.late,
	}, nil
}

type object = map[string]any

func failed[T any](_ T, err error) error { return err }

func (n *node) committing(body func(context.Context, *agent, *client.Tx) error) transaction {
	return func(ctx context.Context, a *agent) error {
		return n.api.Transact(ctx, func(tx *client.Tx) error { return body(ctx, a, tx) })
	}
}

func put(id string, step int) object { return object{"key": fmt.Sprint(id, "/", step), "value": step} }

func timePuts(ctx context.Context, a *agent, tx *client.Tx) error {
	return a.oneAtATime(func(step int) error { return failed(tx.Step(ctx, "kv.put", put(a.id, step))) })
}

// fill runs store steps in batches.
func fill(ctx context.Context, tx *client.Tx, steps int) (err error) {
	var calls []client.BatchStep
	for step := 1; step <= steps && err == nil; step++ {
		calls = append(calls, client.BatchStep{Tool: "kv.put", Args: put(tx.ID(), step)})
		if len(calls) == 1000 || step == steps {
			calls, err = nil, failed(tx.Batch(ctx, calls...))
		}
	}
	return err
}

// invoice is the arguments of a record.insert that fails unless step 1's value is the id of a customer.
func invoice(id string) object {
	return object{"table": "invoices", "id": id, "fields": object{"customer_id": "${steps.1.value}"}, "references": object{"customer_id": "customers"}}
}

func jumpBack(ctx context.Context, tx *client.Tx) error {
	_, err := tx.Step(ctx, "record.insert", invoice(tx.ID()), client.TextReferences())
	if failure, ok := errors.AsType[*client.StepError](err); ok && failure.Reply.CauseStep == 1 && failure.Reply.NextStepId == 1 {
		return nil
	}
	return errors.Join(errors.New("there was no jump to step 1"), err)
}

func (n *node) late(ctx context.Context, a *agent) (err error) {
	if n.long == nil {
		if n.long, err = n.api.Begin(ctx); err != nil {
			return err
		} else if err := fill(ctx, n.long, 20_000); err != nil {
			return err
		}
	}
	return timePuts(ctx, a, n.long)
}

// saga runs reversible steps in this process, for as long as step returns true.
func (n *node) saga(ctx context.Context, id string, steps int, step func() bool) error {
	action := client.Action[bool]{
		Do:   func(context.Context) (bool, error) { return step(), nil },
		Undo: func(context.Context, bool) error { return nil },
	}
	return n.api.Run(ctx, id, func(tx *client.Saga) error {
		return repeat(steps, func(n int) (bool, error) { return client.Step(tx, fmt.Sprint("step-", n), action) })
	})
}
