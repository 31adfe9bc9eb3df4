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
	"time"

	"github.com/agenttx-go/agenttx/test/servers"
)

func (n *node) command(ctx context.Context, input string, args ...string) error {
	cmd := exec.CommandContext(ctx, n.Binary, args...)
	cmd.Stdin = strings.NewReader(input)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("agenttx %s: %w\n%s", args[0], err, output)
	}
	return nil
}

func (n *node) commandDoor() door {
	onID := func(ctx context.Context, c call) error {
		return n.command(ctx, "", string(c.Action), c.ID, "--listen-addr", n.Address)
	}
	return untimedDoor{
		doList:    func(ctx context.Context, _ call) error { return n.command(ctx, "", "list", "--listen-addr", n.Address) },
		doInspect: onID, doRollback: onID, doDiff: onID, doRevert: onID,
		doApprove: func(ctx context.Context, c call) error {
			return n.command(ctx, "", "approve", c.ID, "--digest", c.digest, "--listen-addr", n.Address)
		},
		doCommand: func(ctx context.Context, c call) error { return c.run(ctx) },
	}.timed()
}

// commands times each command from its start to its exit, and serve until it is ready.
func (n *node) commands(l *lab) []feature {
	running := func(name, input string, args ...string) feature {
		return alone(name, call{Action: doCommand, run: func(ctx context.Context) error { return n.command(ctx, input, args...) }})
	}
	const failure = `ERROR: duplicate key value violates unique constraint "users_email_key"` + "\n"
	return []feature{
		running("--help", "", "--help"),
		running("tools", "", "tools", "--listen-addr", n.Address),
		running("hint, one line", failure, "hint"),
		running("hint, 4 MB", strings.Repeat("\tat com.example.Desk.book(Desk.java:41)\n", 100_000)+failure, "hint"),
		running("demo", "", "demo"),
		n.runningPlan(10), n.runningPlan(10_000),
		n.firstStart(l),
	}
}

func (n *node) runningPlan(steps int) feature {
	return feature{fmt.Sprintf("run, %d steps", steps), doCommand, func(ctx context.Context, d door) (time.Duration, error) {
		id, plan := newID(), []toolCall{}
		for step := range steps {
			plan = append(plan, toolCall{"kv.put", put(id, step)})
		}
		path := filepath.Join(filepath.Dir(n.DataDir), "plan.json")
		text, err := json.Marshal(object{"steps": plan, "commit": true})
		if err = errors.Join(err, os.WriteFile(path, text, 0o600)); err != nil {
			return 0, err
		}
		return d[doCommand](ctx, call{run: func(ctx context.Context) error { return n.command(ctx, "", "run", path, "--listen-addr", n.Address) }})
	}}
}

func (n *node) firstStart(l *lab) feature {
	return feature{"serve, first start", doCommand, func(ctx context.Context, _ door) (time.Duration, error) {
		dir, err := l.folder()
		if err != nil {
			return 0, err
		}
		began := time.Now()
		started, err := servers.StartNode(ctx, n.Binary, dir, "tools: []\n")
		if err != nil {
			return 0, err
		}
		defer started.Stop()
		return time.Since(began), nil
	}}
}
