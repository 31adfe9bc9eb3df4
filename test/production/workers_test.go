package production

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	temporal "go.temporal.io/sdk/client"
	"go.temporal.io/sdk/worker"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// TestMain makes the test binary a tool worker when it is given a bank to call.
func TestMain(m *testing.M) {
	bank := os.Getenv("TOOL_WORKER_BANK")
	if bank == "" {
		os.Exit(m.Run())
	}
	c, err := temporal.Dial(temporal.Options{HostPort: os.Getenv("TOOL_WORKER_CLUSTER")})
	if err != nil {
		panic(err)
	}
	tools := worker.New(c, "billing", worker.Options{DisableWorkflowWorker: true})
	tools.RegisterActivityWithOptions(func(_ context.Context, key string) error {
		response, err := http.Post(bank+"/"+key, "", nil)
		if err == nil {
			err = response.Body.Close()
		}
		return err
	}, activity.RegisterOptions{Name: "Charge"})
	panic(tools.Run(nil))
}

func TestTwoNodesFinishEverythingWhenAToolWorkerDies(t *testing.T) {
	t.Parallel()
	killAToolWorker(t, startCluster(t).TemporalAddress)
}

func killAToolWorker(t *testing.T, cluster string) {
	const transactions = 12
	var charged sync.Map
	doomedIsBusy := make(chan struct{})
	noteBusy := sync.OnceFunc(func() { close(doomedIsBusy) })
	bank := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		name, key, _ := strings.Cut(r.URL.Path[1:], "/")
		if charged.Store(key, true); name == "doomed" {
			noteBusy()
			<-r.Context().Done()
		}
	}))
	t.Cleanup(bank.Close)
	startWorker := func(name string) (kill func()) {
		cmd := exec.Command(os.Args[0])
		cmd.Env = append(os.Environ(), "TOOL_WORKER_BANK="+bank.URL+"/"+name, "TOOL_WORKER_CLUSTER="+cluster)
		require.NoError(t, cmd.Start())
		kill = func() { _, _ = cmd.Process.Kill(), cmd.Wait() }
		t.Cleanup(kill)
		return kill
	}
	tools := save(t, "tools.yaml", `
tools:
  - name: charge
    idempotent: true
    timeout: 4s
    tries: 5
    do:   {activity: {task_queue: billing, name: Charge, input: "${key}"}}
    undo: {activity: {task_queue: billing, name: Refund, input: "${key}"}}
`)
	var agents []agent
	for _, queue := range []string{"east", "west"} {
		node := member(t, cluster, queue, "--tools-file", tools)
		node.Restart()
		agents = append(agents, dial(t, node))
	}

	killDoomed := startWorker("doomed")
	var running sync.WaitGroup
	for i := range transactions {
		api, id := agents[i%2], fmt.Sprint("charge-", i)
		api.open(id)
		running.Go(func() {
			reply, err := api.try(t.Context(), id, 1, "charge {}")
			assert.NoError(t, err)
			assert.Equal(t, pb.StepStatus_STEP_STATUS_SUCCESS, reply.GetStatus(), reply.GetMessage())
		})
	}
	select {
	case <-doomedIsBusy:
	case <-time.After(patience):
		t.Error("the first worker took no activity")
	}
	startWorker("survivor")
	killDoomed()
	running.Wait()

	keys := 0
	for range charged.Range {
		keys++
	}
	assert.Equal(t, transactions, keys, "every try of a charge has the same key")
	for i := range transactions {
		assert.EqualValues(t, 1, agents[i%2].commit(fmt.Sprint("charge-", i)).StepsCommitted)
	}
}
