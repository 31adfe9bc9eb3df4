// Command goactor plays the scenarios with the Go client.
package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"math/big"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/sdk/scenarios"
)

type actor struct {
	scenarios.Plan
	ledger *os.File
}

type arguments struct {
	CustomerID *big.Int `json:"customer_id"`
}

type result struct {
	ID *big.Int `json:"id"`
}

func main() {
	var a actor
	err := json.NewDecoder(os.Stdin).Decode(&a.Plan)
	if err != nil {
		log.Fatal(err)
	}
	if a.ledger, err = os.OpenFile(a.Ledger, os.O_APPEND|os.O_CREATE|os.O_WRONLY, 0o600); err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()

	a.note("start")
	node := client.New(a.Address)
	if len(a.Calls) > 0 {
		err = node.Transact(ctx, func(tx *client.Tx) error { return a.agent(ctx, tx) }, client.WithID(a.ID), client.WithTools(a.tools(false)...))
	} else {
		err = node.Run(ctx, a.ID, a.saga, client.WithTools(a.tools(true)...))
	}
	_, undelivered := errors.AsType[*client.UndeliveredError](err)
	switch {
	case undelivered:
		a.note("end", "undelivered")
	case err == nil:
		a.note("end", "committed")
		return
	case errors.Is(err, client.ErrSuspended):
		a.note("end", "suspended")
	default:
		a.note("end", "failed")
	}
	fmt.Fprintln(os.Stderr, err)
}

func (a *actor) saga(tx *client.Saga) error {
	for _, f := range a.Functions {
		if f.Deferred {
			if _, err := client.Call[any](tx, f.Name, f.Name, nil); err != nil {
				return err
			}
			continue
		}
		action := client.Action[result]{
			ReadOnly: f.ReadOnly, Idempotent: f.Idempotent,
			Do: func(ctx context.Context) (result, error) { return a.do(ctx, f, arguments{}) },
		}
		if !f.ReadOnly {
			action.Undo = func(ctx context.Context, r result) error { return a.undo(ctx, f, r) }
		}
		r, err := client.Step(tx, f.Name, action)
		if err := a.outcome(f.Name, r, err, f.Catch); err != nil {
			return err
		}
	}
	return a.raise()
}

func (a *actor) tools(onlyDeferred bool) (tools []client.Tool) {
	for _, f := range a.Functions {
		if onlyDeferred && !f.Deferred {
			continue
		}
		tool := client.Func[arguments, result]{
			Name: f.Name, ReadOnly: f.ReadOnly, Deferred: f.Deferred, Idempotent: f.Idempotent,
			Do: func(ctx context.Context, args arguments) (result, error) { return a.do(ctx, f, args) },
		}
		if !f.ReadOnly && !f.Deferred {
			tool.Undo = func(ctx context.Context, _ arguments, r result) error { return a.undo(ctx, f, r) }
		}
		tools = append(tools, tool)
	}
	return tools
}

func (a *actor) agent(ctx context.Context, tx *client.Tx) error {
	for _, call := range a.Calls {
		var r result
		var args any = call.Arguments
		if call.CustomerFrom != 0 {
			args = map[string]any{"customer_id": client.Ref(call.CustomerFrom, "id")}
		}
		reply, err := tx.Call(ctx, call.ID, call.Tool, args)
		if err == nil {
			err = reply.Decode(&r)
		}
		if err := a.outcome(call.Tool, r, err, true); err != nil {
			return err
		}
	}
	return a.raise()
}

func (a *actor) outcome(name string, r result, err error, catch bool) error {
	if failed, ok := errors.AsType[*client.StepError](err); ok && catch {
		a.note("caught", name, failed.Category)
		return nil
	}
	if err == nil {
		a.note("got", name, number(r.ID))
	}
	return err
}

func (a *actor) raise() error {
	if a.Raise == "" {
		return nil
	}
	return errors.New(a.Raise)
}

func (a *actor) do(ctx context.Context, f scenarios.Function, args arguments) (result, error) {
	a.note("do", f.Name, number(args.CustomerID), client.Key(ctx))
	if err := a.pause(ctx, f.Pause == "do"); err != nil {
		return result{}, err
	}
	if f.Post != "" {
		if err := post(f.Post); err != nil {
			return result{}, err
		}
	}
	if f.Fail != "" && (f.FailFor == "" || f.FailFor == number(args.CustomerID)) {
		return result{}, errors.New(f.Fail)
	}
	r := result{ID: new(big.Int)}
	return r, r.ID.UnmarshalText([]byte(f.Number))
}

func post(url string) error {
	response, err := http.Post(url, "", nil)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		body, _ := io.ReadAll(response.Body)
		return fmt.Errorf("HTTP %d: %s", response.StatusCode, body)
	}
	return json.NewDecoder(response.Body).Decode(new(any))
}

func (a *actor) undo(ctx context.Context, f scenarios.Function, r result) error {
	a.note("undo", f.Name, number(r.ID), client.Key(ctx))
	return a.pause(ctx, f.Pause == "undo")
}

func (a *actor) pause(ctx context.Context, wanted bool) error {
	for wanted && ctx.Err() == nil {
		if _, err := os.Stat(a.Gate); err == nil {
			break
		}
		time.Sleep(10 * time.Millisecond)
	}
	return ctx.Err()
}

func (a *actor) note(words ...any) {
	if _, err := fmt.Fprintln(a.ledger, words...); err != nil {
		log.Fatal(err)
	}
}

func number(n *big.Int) string {
	if n == nil {
		return "-"
	}
	return n.String()
}
