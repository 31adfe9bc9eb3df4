package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/exec"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	"go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"
	"go.temporal.io/sdk/workflow"

	"github.com/agenttx-go/agenttx/internal/sdktuning"
	"github.com/agenttx-go/agenttx/test/servers"
	"github.com/agenttx-go/agenttx/worker/embedded"
)

const taskQueue = "speed"

var silent = slog.New(slog.DiscardHandler)

// startFloor runs the node's own Temporal server in this process, with updates that do nothing.
func startFloor(ctx context.Context, l *lab) (map[work]transaction, error) {
	dir, err := l.folder()
	if err != nil {
		return nil, err
	}
	server, err := embedded.Start(ctx, embedded.Options{Dir: dir, SyncWrites: true, Logger: silent})
	if err != nil {
		return nil, err
	}
	l.onClose(func() { _ = server.Close() }) // its folder is thrown away
	c, err := startWorker(ctx, l, server.ClientOptions())
	return map[work]transaction{single: updating(c, update{})}, err
}

// startTextbook runs the stock development server, and a regular activity for each step.
func startTextbook(ctx context.Context, l *lab) (map[work]transaction, error) {
	dir, noFolder := l.folder()
	address, err := servers.FreeAddress()
	if err = errors.Join(noFolder, err, l.noteVersions(ctx, "temporal", "go.temporal.io/sdk")); err != nil {
		return nil, err
	}
	host, port, _ := net.SplitHostPort(address)
	cmd := exec.Command("temporal", "server", "start-dev", "--headless", "--ip", host, "--port", port,
		"--db-filename", "temporal.db", "--sqlite-pragma", "synchronous=FULL")
	cmd.Env = append(os.Environ(), "TEMPORAL_VERSION_CHECK_DISABLED=1")
	options := client.Options{HostPort: address, Logger: silent}
	stop, err := servers.Start(ctx, cmd, dir, func([]byte) error {
		c, err := client.DialContext(ctx, options)
		if err != nil {
			return err
		}
		defer c.Close()
		return failed(c.WorkflowService().DescribeNamespace(ctx, &workflowservice.DescribeNamespaceRequest{Namespace: client.DefaultNamespace}))
	})
	if err != nil {
		return nil, err
	}
	l.onClose(stop)
	c, err := startWorker(ctx, l, options)
	return map[work]transaction{
		single:   updating(c, update{Activity: true}),
		httpStep: updating(c, update{Activity: true, URL: l.service.URL}),
		backToBack: func(ctx context.Context, a *agent) error {
			run, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: a.id, TaskQueue: taskQueue, EnableEagerStart: true}, sagaWorkflow, a.steps)
			if err != nil {
				return err
			}
			return run.Get(ctx, nil)
		},
	}, err
}

func startWorker(ctx context.Context, l *lab, options client.Options) (client.Client, error) {
	options.Logger = silent
	sdktuning.Client(&options)
	c, err := client.DialContext(ctx, options)
	if err != nil {
		return nil, err
	}
	l.onClose(c.Close)
	w := worker.New(c, taskQueue, sdktuning.Worker())
	w.RegisterWorkflow(updateWorkflow)
	w.RegisterWorkflow(sagaWorkflow)
	w.RegisterActivity(stepActivity)
	w.RegisterActivity(countActivity)
	if err := w.Start(); err != nil {
		return nil, err
	}
	l.onClose(w.Stop)
	return c, nil
}

// update is one step. Step 0 ends the workflow.
type update struct {
	Step     int    `json:",omitempty"`
	Activity bool   `json:",omitempty"`
	URL      string `json:",omitempty"`
}

func updating(c client.Client, shape update) transaction {
	return func(ctx context.Context, a *agent) error {
		send := func(u update) error {
			handle, err := c.UpdateWorkflow(ctx, client.UpdateWorkflowOptions{
				WorkflowID: a.id, UpdateName: "step", Args: []any{u}, WaitForStage: client.WorkflowUpdateStageCompleted,
			})
			var answer int
			if err == nil {
				err = handle.Get(ctx, &answer)
			}
			return echoed(u.Step, answer, err)
		}
		if _, err := c.ExecuteWorkflow(ctx, client.StartWorkflowOptions{ID: a.id, TaskQueue: taskQueue}, updateWorkflow); err != nil {
			return err
		}
		if err := a.oneAtATime(func(n int) error { return send(update{n, shape.Activity, shape.URL}) }); err != nil {
			return err
		}
		return send(update{})
	}
}

func updateWorkflow(ctx workflow.Context) error {
	ended := false
	err := workflow.SetUpdateHandler(ctx, "step", func(ctx workflow.Context, u update) (answer int, err error) {
		ended = u.Step == 0
		if !u.Activity {
			return u.Step, nil
		}
		err = workflow.ExecuteActivity(workflow.WithStartToCloseTimeout(ctx, time.Minute), stepActivity, u).Get(ctx, &answer)
		return answer, err
	})
	if err != nil {
		return err
	}
	return workflow.Await(ctx, func() bool { return ended })
}

func stepActivity(ctx context.Context, u update) (int, error) {
	if u.URL == "" {
		return u.Step, nil
	}
	return u.Step, send(ctx, http.MethodPost, u.URL, fmt.Sprintf(`{"step":%d}`, u.Step))
}

func sagaWorkflow(ctx workflow.Context, steps int) error {
	ctx = workflow.WithStartToCloseTimeout(ctx, time.Minute)
	return repeat(steps, func(int) (goOn bool, err error) {
		err = workflow.ExecuteActivity(ctx, countActivity, workflow.GetInfo(ctx).WorkflowExecution.ID).Get(ctx, &goOn)
		return goOn, err
	})
}

func countActivity(_ context.Context, id string) (bool, error) { return countStep(id), nil }
