package demo

import (
	"context"
	"crypto/rand"
	"database/sql"
	_ "embed" // for the shop's tables
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/internal/difftext"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/worker/tempnode"
)

//go:embed shop.sql
var shopTables string

const (
	shopTools = "databases:\n  shop: {url: sqlite:shop.db, max_rows: 5}\n"

	customers = `SELECT group_concat(format('%d %s (orders %s)', id, name, (SELECT group_concat(o.id, ', ') FROM orders o WHERE customer_id = c.id)), '; ') FROM customers c`
	prices    = `SELECT group_concat(name || ' ' || cents, ', ') || '; rows of history: ' || (SELECT count(*) FROM price_history) FROM products`
)

// shop tells of an agent at work on a SQLite database, which it also reads as the shop's own program would.
type shop struct {
	demo
	db *sql.DB
}

// Shop is like Run, for that story.
func Shop(ctx context.Context, out io.Writer, stay bool) error {
	return tempnode.With([]byte(shopTools), func(settings config.Settings) (err error) {
		settings.ApproverToken = rand.Text()
		s := &shop{out: out, settings: settings}
		if s.db, err = sql.Open("sqlite", filepath.Join(filepath.Dir(settings.ToolsFile), "shop.db")); err != nil {
			return err
		}
		if _, err = s.db.ExecContext(ctx, shopTables); err == nil {
			s.say("Starting a node of its own on a small SQLite shop. This is its whole tools file:\n\n%s", shopTools)
			err = s.play(ctx, s.start, s.merge, s.raisePrices, s.decide)
		}
		if err == nil {
			s.end(ctx, stay, "on the node's page", "http://"+s.node.Address())
		}
		return errors.Join(err, s.stop(), s.db.Close())
	})
}

func (s *shop) show(ctx context.Context, query string) error {
	var text string
	err := s.db.QueryRowContext(ctx, query).Scan(&text)
	s.say("  The database has: %s", text)
	return err
}

func (s *shop) begin(ctx context.Context, id, goal string) error {
	_, err := s.client.BeginTransaction(ctx, &pb.BeginTransactionRequest{TransactionId: id, AgentId: "shop-agent", Metadata: map[string]string{"goal": goal}})
	return err
}

func (s *shop) send(ctx context.Context, id string, replaces uint32, statement string, params ...any) error {
	args, _ := json.Marshal(map[string]any{"sql": statement, "params": append([]any{}, params...)}) // they are plain values
	reply, err := s.client.ExecuteStep(ctx, &pb.ExecuteStepRequest{TransactionId: id, CallId: rand.Text(), Replaces: replaces, ToolName: "shop.execute", ArgumentsJson: string(args), Careful: true})
	if err != nil {
		return err
	} else if reply.Status != succeeds {
		return errors.New(reply.Message)
	}
	if params != nil {
		statement += fmt.Sprintf("  with %v", params)
	}
	s.say("  step %d  %s\n          ✓ %s", reply.StepId, statement, reply.OutputJson)
	return nil
}

func (s *shop) commit(ctx context.Context, id string, told bool) error {
	reply, err := s.client.CommitTransaction(ctx, &pb.CommitTransactionRequest{TransactionId: id})
	if err == nil && reply.Committed != told {
		return fmt.Errorf("the commit answered committed = %t", reply.Committed)
	}
	return err
}

func (s *shop) merge(ctx context.Context) error {
	const id, merge = "merge-customers", "INSERT INTO merges (kept, dropped) VALUES ($1, $2)"
	s.say("An agent is to merge customer 1 with its duplicate.")
	if err := errors.Join(s.show(ctx, customers), s.begin(ctx, id, "Merge the duplicate of customer 1")); err != nil {
		return err
	}
	s.say("\nIt goes by the name, and picks the wrong one. A trigger moves the orders and deletes the customer, whose address cascades.")
	if err := errors.Join(s.send(ctx, id, 0, merge, 1, 2), s.show(ctx, customers)); err != nil {
		return err
	}
	s.say("\nOne call, with replaces: 1, corrects that. The node first puts all those rows back.")
	return errors.Join(s.send(ctx, id, 1, merge, 1, 3), s.commit(ctx, id, true), s.show(ctx, customers))
}

const pricesID = "raise-prices"

func (s *shop) raisePrices(ctx context.Context) error {
	s.say("\nNext it raises every price. With what a trigger writes, that is more than max_rows, so it waits for a person.")
	return errors.Join(
		s.begin(ctx, pricesID, "Raise prices by 10%"),
		s.send(ctx, pricesID, 0, "UPDATE products SET cents = cents * 110 / 100"),
		s.commit(ctx, pricesID, false),
		s.show(ctx, prices))
}

func (s *shop) decide(ctx context.Context) error {
	person := client.New(s.node.Address(), client.WithToken(s.settings.ApproverToken))
	defer person.Close()
	diff, err := person.DiffTransaction(ctx, &pb.DiffTransactionRequest{TransactionId: pricesID})
	if err != nil {
		return err
	}
	s.say("\n$ agenttx diff %s\n  %s", pricesID, difftext.Summary(diff))
	for _, change := range diff.Changes {
		s.say("  %s", difftext.Heading(change))
		for _, line := range difftext.Lines(change) {
			s.say("      %s", line)
		}
	}

	s.say("\n$ agenttx approve %s --digest %s", pricesID, diff.Digest)
	approved, err := person.ApproveTransaction(ctx, &pb.ApproveTransactionRequest{TransactionId: pricesID, Digest: diff.Digest})
	if err != nil {
		return err
	}
	s.say("  %s", approved.Message)
	if err := s.show(ctx, prices); err != nil {
		return err
	}

	s.say("\nThe person thinks better of it.\n$ agenttx revert %s", pricesID)
	reverted, err := person.RevertTransaction(ctx, &pb.RevertTransactionRequest{TransactionId: pricesID})
	if err != nil {
		return err
	}
	s.say("  %s", reverted.Message)
	return s.show(ctx, prices)
}
