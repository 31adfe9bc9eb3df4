package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.temporal.io/sdk/activity"
	temporal "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// feature is one row of the table. Its try prepares, and passes what counts to
// timed. It does not call timed for a door that lacks the feature.
type feature struct {
	name string
	try  func(ctx context.Context, d door, timed stopwatch) error
}

type stopwatch func(func() error) error

func timeFeatures(ctx context.Context, l *lab, o options) error {
	only, err := regexp.Compile(o.only)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	n, cluster, err := startWithEveryTool(ctx, l)
	if err != nil {
		return err
	}
	doors, err := n.doors(ctx, l, cluster)
	if err != nil {
		return err
	}
	head, lines := []string{"Milliseconds"}, [][]string{}
	for _, d := range doors {
		head = append(head, d.name)
	}
	for _, f := range append(append(n.steps(), n.transactions()...), n.commands(l)...) {
		if !only.MatchString(f.name) {
			continue
		}
		times := make([][]time.Duration, len(doors))
		for turn := range o.repeats * len(doors) {
			if err := f.time(ctx, doors[turn%len(doors)], &times[turn%len(doors)]); err != nil {
				return fmt.Errorf("%s through %s: %w", f.name, doors[turn%len(doors)].name, err)
			}
		}
		line := make([]string, 1+len(doors))
		for i := range doors {
			if line[0] = f.name; times[i] != nil {
				line[1+i] = figure(milliseconds(median(times[i])))
			}
		}
		lines = append(lines, line)
		fmt.Fprintln(os.Stderr, strings.Join(line, "\t"))
	}
	setting, err := l.describe(ctx)
	fmt.Printf("%s\n\n%s", setting, table(head, lines))
	return err
}

func (f feature) time(ctx context.Context, d door, times *[]time.Duration) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return f.try(ctx, d, func(do func() error) error {
		defer func(began time.Time) { *times = append(*times, time.Since(began)) }(time.Now())
		return do()
	})
}

// startWithEveryTool starts a node that also has an MCP tool and an activity tool.
func startWithEveryTool(ctx context.Context, l *lab) (*node, temporal.Client, error) {
	tools := mcp.NewServer(&mcp.Implementation{Name: "speed"}, nil)
	mcp.AddTool(tools, &mcp.Tool{Name: "book"}, func(context.Context, *mcp.CallToolRequest, object) (*mcp.CallToolResult, object, error) {
		return nil, object{"id": 7}, nil
	})
	server := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, nil))
	l.onClose(server.Close)
	n, err := startNode(ctx, l, fmt.Sprintf(`  - {name: mcp.book, do: &mcp {mcp: {server: desk, tool: book}}, undo: *mcp}
  - {name: activity.book, do: &activity {activity: {task_queue: %s, name: Book}}, undo: *activity}
mcpServers: {desk: {url: %q}}
`, taskQueue, server.URL))
	if err != nil {
		return nil, nil, err
	}
	cluster, err := temporal.DialContext(ctx, temporal.Options{HostPort: n.TemporalAddress, Logger: silent})
	if err != nil {
		return nil, nil, err
	}
	l.onClose(cluster.Close)
	w := worker.New(cluster, taskQueue, worker.Options{})
	w.RegisterActivityWithOptions(func(context.Context, object) (object, error) { return object{"id": 7}, nil }, activity.RegisterOptions{Name: "Book"})
	l.onClose(w.Stop)
	return n, cluster, w.Start()
}

// moving times a move in a new transaction, checks that the transaction is then at step next, and ends it.
func (n *node) moving(name string, next uint32, prepare func(context.Context, *client.Tx) (move, error)) feature {
	return feature{name, func(ctx context.Context, d door, timed stopwatch) error {
		if d.send == nil {
			return nil
		}
		tx, err := n.api.Begin(ctx)
		if err != nil {
			return err
		}
		m, err := prepare(ctx, tx)
		if err == nil {
			err = timed(func() error { return d.send(ctx, tx, m) })
		}
		if err != nil {
			return err
		}
		state, err := n.api.InspectTransaction(ctx, &pb.InspectTransactionRequest{TransactionId: tx.ID(), PageSize: 1})
		switch {
		case err != nil || m.tool == "" && state.Status == "COMMITTED":
			return err
		case state.NextStepId != next:
			return fmt.Errorf("the transaction is %s at step %d, not at %d", state.Status, state.NextStepId, next)
		}
		return failed(tx.Commit(ctx))
	}}
}

// steps times each tool as step 2, after a step that gives it something to work on.
func (n *node) steps() (features []feature) {
	for _, size := range []int{100, 200_000} {
		text := strings.Repeat("Seat 14C, aisle.\n", size/17) + "End"
		calls := func(id string) [][2]move {
			table := strings.ReplaceAll(id, "-", "_")
			key, row, file := object{"key": id}, object{"table": table, "id": 1}, object{"path": id + "/note"}
			put := move{tool: "kv.put", args: object{"key": id, "value": text}}
			insert := move{tool: "record.insert", args: object{"table": table, "id": 1, "fields": object{"note": text}}}
			write := move{tool: "fs.write", args: object{"path": id + "/note", "contents": text}}
			on := func(first move, tool string, args object) [2]move { return [2]move{first, {tool: tool, args: args}} }
			nothing, note := move{tool: "kv.delete", args: key}, object{"note": text}
			return [][2]move{
				{nothing, put}, on(put, "kv.get", key), on(put, "kv.list", object{"prefix": id}), on(put, "kv.delete", key),
				{nothing, insert}, on(insert, "record.get", row), on(insert, "record.update", insert.args),
				on(insert, "record.list", object{"table": table}), on(insert, "record.delete", row),
				{nothing, write}, on(write, "fs.read", file), on(write, "fs.edit", object{"path": id + "/note", "old": "End", "new": "Stop"}),
				on(write, "fs.list", object{"path": id}), on(write, "fs.delete", file),
				on(nothing, "effect.stage", object{"channel": "mail", "payload": note}),
				on(nothing, "book", note), on(nothing, "mcp.book", note), on(nothing, "activity.book", note),
			}
		}
		for i, pair := range calls("") {
			name := fmt.Sprintf("%s, %d bytes", strings.NewReplacer("mcp.book", "MCP tool", "activity.book", "activity tool", "book", "HTTP tool").Replace(pair[1].tool), size)
			features = append(features, n.moving(name, 3, func(ctx context.Context, tx *client.Tx) (move, error) {
				pair := calls(tx.ID())[i]
				pair[1].step = 2
				return pair[1], failed(tx.Step(ctx, pair[0].tool, pair[0].args))
			}))
		}
	}
	return features
}

func (n *node) transactions() []feature {
	features := []feature{
		{"begin", func(ctx context.Context, d door, timed stopwatch) error { return offered(ctx, d.begin, timed) }},
		{"list", func(ctx context.Context, d door, timed stopwatch) error { return offered(ctx, d.list, timed) }},
	}
	for _, steps := range []int{10, 1000} {
		features = append(features,
			n.moving(fmt.Sprintf("commit, %d steps", steps), 0, func(ctx context.Context, tx *client.Tx) (move, error) {
				return move{}, fill(ctx, tx, steps)
			}),
			n.moving(fmt.Sprintf("replay, %d steps", steps), uint32(steps)+2, func(ctx context.Context, tx *client.Tx) (move, error) {
				repair := move{1, "record.insert", object{"table": "customers", "id": tx.ID(), "fields": object{"value": tx.ID()}}, true}
				// The old step 1's key and value are in no later step, so the replay runs to its end.
				err := errors.Join(failed(tx.Step(ctx, "kv.put", object{"key": "customer", "value": "cus-404"})), fill(ctx, tx, steps-1))
				return repair, errors.Join(err, jumpBack(ctx, tx))
			}),
			feature{fmt.Sprintf("inspect, %d steps", steps), func(ctx context.Context, d door, timed stopwatch) error {
				if d.inspect == nil {
					return nil
				}
				return n.api.Transact(ctx, func(tx *client.Tx) error {
					if err := fill(ctx, tx, steps); err != nil {
						return err
					}
					return timed(func() error { return d.inspect(ctx, tx.ID()) })
				})
			}},
			through("Go client", fmt.Sprintf("saga, %d steps", steps), func(ctx context.Context) error {
				return n.saga(ctx, newID(), steps, func() bool { return true })
			}),
		)
	}
	return features
}

func offered(ctx context.Context, do func(context.Context) error, timed stopwatch) error {
	if do == nil {
		return nil
	}
	return timed(func() error { return do(ctx) })
}

// onlyThrough is a feature that one door has.
func onlyThrough(doorName, name string, try func(context.Context, stopwatch) error) feature {
	return feature{name, func(ctx context.Context, d door, timed stopwatch) error {
		if d.name != doorName {
			return nil
		}
		return try(ctx, timed)
	}}
}

// through is like onlyThrough, for a feature that needs no preparing.
func through(doorName, name string, do func(context.Context) error) feature {
	return onlyThrough(doorName, name, func(ctx context.Context, timed stopwatch) error { return offered(ctx, do, timed) })
}
