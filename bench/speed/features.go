package main

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
	"go.temporal.io/sdk/activity"
	temporal "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// feature is one row of the table. Its try prepares a call of its action, and returns the time of that alone.
type feature struct {
	name   string
	action action
	try    func(context.Context, door) (time.Duration, error)
}

func timeFeatures(ctx context.Context, l *lab, o options) error {
	only, err := regexp.Compile(o.only)
	if err != nil {
		return fmt.Errorf("-only: %w", err)
	}
	through, err := regexp.Compile(o.through)
	if err != nil {
		return fmt.Errorf("-through: %w", err)
	}
	n, cluster, err := startWithEveryTool(ctx, l)
	if err != nil {
		return err
	}
	names, doors, err := n.openDoors(ctx, l, cluster, through)
	if err != nil {
		return err
	}
	var lines [][]string
	for _, f := range slices.Concat(n.steps(), n.transactions(), n.commands(l)) {
		if !only.MatchString(f.name) {
			continue
		}
		times := make([][]time.Duration, len(doors))
		for range o.repeats {
			for i, d := range doors {
				if d[f.action] == nil {
					continue
				}
				took, err := f.time(ctx, d)
				if err != nil {
					return fmt.Errorf("%s through %s: %w", f.name, names[i], err)
				}
				times[i] = append(times[i], took)
			}
		}
		cells := make([]string, len(doors))
		for i := range doors {
			if times[i] != nil {
				cells[i] = figure(milliseconds(median(times[i])))
			}
		}
		lines = append(lines, append([]string{f.name}, cells...))
		fmt.Fprintf(os.Stderr, "%s\t%s\n", f.name, strings.Join(cells, "\t"))
	}
	setting, err := l.describe(ctx)
	fmt.Printf("%s\n\n%s", setting, table(append([]string{"Milliseconds"}, names...), lines))
	return err
}

func (f feature) time(ctx context.Context, d door) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return f.try(ctx, d)
}

// newShop makes a SQLite database with one table, and returns its path.
func newShop(ctx context.Context, l *lab) (string, error) {
	dir, err := l.folder()
	if err != nil {
		return "", err
	}
	path := filepath.Join(dir, "shop.db")
	db, err := sql.Open("sqlite", path)
	if err != nil {
		return "", err
	}
	defer db.Close()
	return path, failed(db.ExecContext(ctx, "PRAGMA journal_mode = WAL; CREATE TABLE notes (id TEXT PRIMARY KEY, note TEXT)"))
}

// startWithEveryTool starts a node that also has an MCP tool, an activity tool and a database.
func startWithEveryTool(ctx context.Context, l *lab) (*node, temporal.Client, error) {
	shop, err := newShop(ctx, l)
	if err != nil {
		return nil, nil, err
	}
	tools := mcp.NewServer(&mcp.Implementation{Name: "speed"}, nil)
	mcp.AddTool(tools, &mcp.Tool{Name: "book"}, func(context.Context, *mcp.CallToolRequest, object) (*mcp.CallToolResult, object, error) {
		return nil, object{"id": 7}, nil
	})
	server := httptest.NewServer(mcp.NewStreamableHTTPHandler(func(*http.Request) *mcp.Server { return tools }, nil))
	l.onClose(server.Close)
	n, err := startNode(ctx, l, l.binary, fmt.Sprintf(`  - {name: mcp.book, do: &mcp {mcp: {server: desk, tool: book}}, undo: *mcp}
  - {name: activity.book, do: &activity {activity: {task_queue: %s, name: Book}}, undo: *activity}
mcpServers: {desk: {url: %q}}
databases: {shop: {url: %q}}
`, taskQueue, server.URL, "sqlite:"+shop))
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

// alone times a call that needs no preparing.
func alone(name string, c call) feature {
	return feature{name, c.Action, func(ctx context.Context, d door) (time.Duration, error) {
		c.ID = newID()
		return d[c.Action](ctx, c)
	}}
}

// inTransaction times the call that prepare returns, in a new transaction. It
// checks where that leaves the transaction, and rolls it back if it is still open.
func (n *node) inTransaction(name string, action action, prepare func(context.Context, *client.Tx) (call, error), opts ...client.TxOption) feature {
	return feature{name, action, func(ctx context.Context, d door) (time.Duration, error) {
		tx, err := n.api.Begin(ctx, opts...)
		if err != nil {
			return 0, err
		}
		c, err := prepare(ctx, tx)
		if err != nil {
			return 0, err
		}
		c.Action, c.ID, c.tx = action, tx.ID(), tx
		took, err := d[action](ctx, c)
		if err != nil {
			return 0, err
		}
		state, err := n.api.InspectTransaction(ctx, &pb.InspectTransactionRequest{TransactionId: c.ID, PageSize: 1})
		switch {
		case err != nil:
			return 0, err
		case (action == doCommit || action == doApprove || action == doRevert) && state.Status == "COMMITTED", action == doRollback && state.Status == "ROLLED_BACK":
			return took, nil
		case state.Status != "ACTIVE" || state.NextStepId != c.next:
			return 0, fmt.Errorf("the transaction is %s at step %d", state.Status, state.NextStepId)
		}
		// Through the door, since a driver is still within its block.
		return took, failed(d[doRollback](ctx, call{Action: doRollback, ID: c.ID, tx: tx}))
	}}
}

// steps times each tool as step 2, after a step that gives it something to work on.
func (n *node) steps() (features []feature) {
	names := map[string]string{"book": "HTTP tool", "mcp.book": "MCP tool", "activity.book": "activity tool"}
	for _, size := range []int{100, 200_000} {
		text := strings.Repeat("Seat 14C, aisle.\n", size/17) + "End"
		for i, pair := range stepPairs("", text) {
			name := fmt.Sprintf("%s, %d bytes", cmp.Or(names[pair[1].Tool], pair[1].Tool), size)
			features = append(features, n.inTransaction(name, doStep, func(ctx context.Context, tx *client.Tx) (call, error) {
				pair := stepPairs(tx.ID(), text)[i]
				return call{Steps: pair[1:], First: 2, next: 3}, failed(tx.Step(ctx, pair[0].Tool, pair[0].Args))
			}))
		}
	}
	return features
}

// stepPairs has a step of each tool, after the one that it needs, on data named after id.
func stepPairs(id, text string) [][2]toolCall {
	table, path := strings.ReplaceAll(id, "-", "_"), id+"/note"
	key, row, file, note := object{"key": id}, object{"table": table, "id": 1}, object{"path": path}, object{"note": text}
	nothing := toolCall{"kv.delete", key}
	put := toolCall{"kv.put", object{"key": id, "value": text}}
	insert := toolCall{"record.insert", object{"table": table, "id": 1, "fields": note}}
	write := toolCall{"fs.write", object{"path": path, "contents": text}}
	statement := toolCall{"shop.execute", object{"sql": "INSERT INTO notes VALUES ($1, $2)", "params": []string{id, text}}}
	return [][2]toolCall{
		{nothing, put},
		{put, {"kv.get", key}},
		{put, {"kv.list", object{"prefix": id}}},
		{put, {"kv.delete", key}},
		{nothing, {"kv.add", object{"key": id, "amount": 1}}},
		{nothing, {"lock.take", object{"name": id}}},
		{nothing, insert},
		{insert, {"record.get", row}},
		{insert, {"record.update", insert.Args}},
		{insert, {"record.list", object{"table": table}}},
		{insert, {"record.delete", row}},
		{nothing, write},
		{write, {"fs.read", file}},
		{write, {"fs.edit", object{"path": path, "old": "End", "new": "Stop"}}},
		{write, {"fs.list", object{"path": id}}},
		{write, {"fs.search", object{"path": id, "pattern": "End"}}},
		{write, {"fs.move", object{"path": path, "to": id + "/moved"}}},
		{write, {"fs.delete", file}},
		{nothing, statement},
		{statement, {"shop.query", object{"sql": "SELECT note FROM notes WHERE id = $1", "params": []string{id}}}},
		{nothing, {"effect.stage", object{"channel": "mail", "payload": note}}},
		{nothing, {"book", note}},
		{nothing, {"mcp.book", note}},
		{nothing, {"activity.book", note}},
	}
}

func (n *node) transactions() []feature {
	features := []feature{alone("begin", call{Action: doBegin}), alone("list", call{Action: doList})}
	for _, steps := range []int{10, 1000} {
		name, next := func(what string) string { return fmt.Sprintf("%s, %d steps", what, steps) }, uint32(steps)+1
		filled := func(ctx context.Context, tx *client.Tx) (call, error) { return call{next: next}, fill(ctx, tx, steps) }
		// Step 1's key and value are in no later step, so a replay runs to its end.
		wrongCustomer := func(ctx context.Context, tx *client.Tx) error {
			return errors.Join(failed(tx.Step(ctx, "kv.put", object{"key": "customer", "value": "cus-404"})), fill(ctx, tx, steps-1))
		}
		features = append(features,
			n.inTransaction(name("batch"), doBatch, func(_ context.Context, tx *client.Tx) (call, error) {
				c := call{First: 1, next: next}
				for step := range steps {
					c.Steps = append(c.Steps, toolCall{"kv.put", put(tx.ID(), step)})
				}
				return c, nil
			}),
			n.inTransaction(name("commit"), doCommit, filled),
			n.inTransaction(name("rollback"), doRollback, filled),
			n.inTransaction(name("jump"), doStep, func(ctx context.Context, tx *client.Tx) (call, error) {
				return call{Steps: []toolCall{{"record.insert", invoice(tx.ID())}}, First: next, next: 1}, wrongCustomer(ctx, tx)
			}),
			n.inTransaction(name("replay"), doStep, func(ctx context.Context, tx *client.Tx) (call, error) {
				repair := toolCall{"record.insert", object{"table": "customers", "id": tx.ID(), "fields": object{"value": tx.ID()}}}
				return call{Steps: []toolCall{repair}, First: 1, Replay: true, next: next + 1}, errors.Join(wrongCustomer(ctx, tx), jumpBack(ctx, tx))
			}),
			n.inTransaction(name("inspect"), doInspect, filled),
			n.inTransaction(name("diff"), doDiff, filled),
			n.inTransaction(name("approve"), doApprove, func(ctx context.Context, tx *client.Tx) (call, error) {
				if err := fill(ctx, tx, steps); err != nil {
					return call{}, err
				} else if _, err := tx.Commit(ctx); !errors.Is(err, client.ErrAwaitingApproval) {
					return call{}, errors.Join(errors.New("the commit did not wait"), err)
				}
				diff, err := n.api.DiffTransaction(ctx, &pb.DiffTransactionRequest{TransactionId: tx.ID()})
				return call{digest: diff.GetDigest()}, err
			}, client.WithPolicy(&pb.RollbackPolicy{Approval: true})),
			n.inTransaction(name("revert"), doRevert, func(ctx context.Context, tx *client.Tx) (call, error) {
				return call{}, errors.Join(fill(ctx, tx, steps), failed(tx.Commit(ctx)))
			}),
			alone(name("saga"), call{Action: doSaga, Length: steps}),
		)
	}
	return features
}
