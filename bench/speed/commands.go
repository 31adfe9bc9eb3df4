package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/agenttx-go/agenttx/bench/internal/servers"
)

func (n *node) command(ctx context.Context, input string, args ...string) error {
	cmd := exec.CommandContext(ctx, n.Binary, args...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("agenttx %s: %w\n%s", args[0], err, output)
	}
	return nil
}

// commands times each command from its start to its exit, and serve until it is ready.
func (n *node) commands(l *lab) []feature {
	running := func(name, input string, args ...string) feature {
		return through("Command", name, func(ctx context.Context) error { return n.command(ctx, input, args...) })
	}
	const failure = `ERROR: duplicate key value violates unique constraint "users_email_key"` + "\n"
	return []feature{
		running("--help", "", "--help"),
		running("tools", "", "tools", "--listen-addr", n.Address),
		running("hint, one line", failure, "hint"),
		running("hint, 4 MB", strings.Repeat("\tat com.example.Desk.book(Desk.java:41)\n", 100_000)+failure, "hint"),
		running("demo", "", "demo"),
		n.runningPlan(10), n.runningPlan(10_000),
		onlyThrough("Command", "rollback, 1000 steps", func(ctx context.Context, timed stopwatch) error {
			tx, err := n.api.Begin(ctx)
			if err != nil {
				return err
			}
			return errors.Join(fill(ctx, tx, 1000), timed(func() error { return n.command(ctx, "", "rollback", tx.ID(), "--listen-addr", n.Address) }))
		}),
		onlyThrough("Command", "serve, first start", func(ctx context.Context, timed stopwatch) error {
			dir, err := l.folder()
			if err != nil {
				return err
			}
			var started *servers.Node
			if err := timed(func() error { started, err = servers.StartNode(ctx, n.Binary, dir, "tools: []\n"); return err }); err != nil {
				return err
			}
			started.Stop()
			return nil
		}),
	}
}

func (n *node) runningPlan(steps int) feature {
	return onlyThrough("Command", fmt.Sprintf("run, %d steps", steps), func(ctx context.Context, timed stopwatch) error {
		id, plan := newID(), []object{}
		for step := range steps {
			plan = append(plan, object{"tool_name": "kv.put", "arguments": put(id, step)})
		}
		path := filepath.Join(filepath.Dir(n.DataDir), "plan.json")
		text, err := json.Marshal(object{"steps": plan, "commit": true})
		if err = errors.Join(err, os.WriteFile(path, text, 0o600)); err != nil {
			return err
		}
		return timed(func() error { return n.command(ctx, "", "run", path, "--listen-addr", n.Address) })
	})
}
