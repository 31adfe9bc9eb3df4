package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/agenttx-go/agenttx/test/servers"
)

const missingTools = "run `.ci/sdk install` and put its Python on PATH, or leave this column out with -through"

func (n *node) pythonDoor(ctx context.Context, l *lab) (door, error) {
	sdk := filepath.Join(servers.Root(), "sdk", "python")
	driver := exec.CommandContext(ctx, "python", filepath.Join(sdk, "bench", "driver.py"))
	driver.Env = append(os.Environ(), "PYTHONPATH="+filepath.Join(sdk, "src"))
	return n.driverDoor(l, driver)
}

func (n *node) typeScriptDoor(ctx context.Context, l *lab) (door, error) {
	return n.driverDoor(l, exec.CommandContext(ctx, "node", filepath.Join(servers.Root(), "sdk", "typescript", "bench", "driver.ts")))
}

// driverDoor is a client in another process. It reads each call as a line of
// JSON, times it, and answers with the milliseconds. It exits at any error.
func (n *node) driverDoor(l *lab, driver *exec.Cmd) (door, error) {
	driver.Env, driver.Stderr = append(driver.Environ(), "AGENTTX_LISTEN_ADDR="+n.Address), os.Stderr
	input, err := driver.StdinPipe()
	if err != nil {
		return nil, err
	}
	output, err := driver.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := driver.Start(); err != nil {
		return nil, fmt.Errorf("%w (%s)", err, missingTools)
	}
	l.onClose(func() { _ = driver.Process.Kill(); _ = driver.Wait() })

	calls, answers := json.NewEncoder(input), json.NewDecoder(output)
	ask := func(ctx context.Context, c call) (time.Duration, error) {
		defer context.AfterFunc(ctx, func() { _ = driver.Process.Kill() })()
		var ms float64
		err := calls.Encode(c)
		if err == nil {
			err = answers.Decode(&ms)
		}
		if err != nil {
			return 0, fmt.Errorf("the driver has stopped (%s): %w", missingTools, err)
		}
		return time.Duration(ms * float64(time.Millisecond)), nil
	}
	return door{doStep: ask, doBatch: ask, doCommit: ask, doRollback: ask, doBegin: ask, doList: ask, doInspect: ask, doSaga: ask}, nil
}
