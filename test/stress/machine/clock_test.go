//go:build external

package machine

import (
	"fmt"
	"go/build"
	"net/http"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

// followShift shifts the wall clock of the process by the seconds in a file.
const followShift = `package main

import ("os"; "strconv"; "time")

func init() {
	read := func() {
		text, _ := os.ReadFile(os.Getenv("CLOCK_SHIFT"))
		if seconds, err := strconv.ParseInt(string(text), 10, 64); err == nil {
			time.Shift = seconds
		}
	}
	read()
	go func() {
		for range time.Tick(5 * time.Millisecond) {
			read()
		}
	}()
}`

// The node is built with another package time, so the first run compiles all its libraries again.
func TestWorkGoesOnWhenTheClockJumps(t *testing.T) {
	timeGo := filepath.Join(build.Default.GOROOT, "src", "time", "time.go")
	const now = "func Now() Time {\n\tsec, nsec, mono := runtimeNow()\n"
	service := rig.NewService(t)
	node, file := rig.New(t, service.Flag()), filepath.Join(t.TempDir(), "shift")
	node.Env = []string{"CLOCK_SHIFT=" + file}
	node.Binary = rig.BuildWith(t, map[string]string{
		timeGo: rig.Edited(t, timeGo, now, now+"\tsec += Shift\n") + "\nvar Shift int64\n",
		filepath.Join(nodetest.Root(), "cmd", "agenttx", "shift.go"): followShift,
	})
	shift := func(by time.Duration) {
		require.NoError(t, os.WriteFile(file, fmt.Append(nil, int(by.Seconds())), 0o600))
		time.Sleep(100 * time.Millisecond)
	}
	begin := func(id string, idleSeconds uint32) {
		_, err := node.API.BeginTransaction(t.Context(), &pb.BeginTransactionRequest{TransactionId: id, Policy: &pb.RollbackPolicy{IdleTimeoutSecs: &idleSeconds}})
		require.NoError(t, err)
	}
	works := func(when string) {
		var done atomic.Bool
		go func() {
			node.Begin("", rig.Put("key", when), rig.Call("order", when)).Commit()
			done.Store(true)
		}()
		nodetest.Await(t, "a transaction "+when, done.Load)
		begin(when, 1)
		node.AwaitEnd(when, "ROLLED_BACK") // which takes a timer
		health, err := http.Get("http://" + node.Address + "/healthz")
		require.NoError(t, err)
		defer health.Body.Close()
		assert.Equal(t, http.StatusOK, health.StatusCode)
	}

	node.Restart()
	works("before any jump")
	open := node.Begin("", rig.Call("order", "open"))
	begin("idle", 3)
	shift(-time.Hour)
	works("after a step back")
	node.AwaitEnd("idle", "ROLLED_BACK")

	time.Sleep(6 * time.Second) // so that Temporal has stored how far its timers have got
	node.Kill()
	shift(-2 * time.Hour)
	node.Restart()
	works("after a step back while the node was down")
	open.Run(rig.Call("order", "still open"))

	begin("at work", 600)
	shift(time.Hour)
	works("after a step forward")
	assert.Equal(t, "ACTIVE", node.Inspect("at work").Status, "the jump was taken for idle time")
	open.Commit()
}
