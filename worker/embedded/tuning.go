package embedded

import (
	"context"
	"time"

	"go.temporal.io/api/workflowservice/v1"
	dc "go.temporal.io/server/common/dynamicconfig"
	"go.temporal.io/server/common/primitives"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/agenttx-go/agenttx/internal/groupcommit"
)

// tuning is Temporal's dynamic configuration for one process with one user.
// Size and count limits keep their defaults, as on an outside cluster.
func tuning(retention time.Duration) dc.StaticClient {
	const unlimited = 1_000_000
	return dc.StaticClient{
		// Nothing calls home.
		dc.EnableServerVersionCheck.Key(): false,

		// These need the worker service: refuse them, or they would wait for ever.
		dc.FrontendEnableBatcher.Key():         false,
		dc.FrontendEnableSchedules.Key():       false,
		dc.EnableParentClosePolicyWorker.Key(): false,

		// The node bounds its own load. For persistence, 0 removes the limiter.
		dc.FrontendRPS.Key():                                            unlimited,
		dc.FrontendMaxNamespaceRPSPerInstance.Key():                     unlimited,
		dc.FrontendMaxNamespaceVisibilityRPSPerInstance.Key():           unlimited,
		dc.FrontendMaxConcurrentLongRunningRequestsPerInstance.Key():    unlimited,
		dc.HistoryRPS.Key():                                             unlimited,
		dc.MatchingRPS.Key():                                            unlimited,
		dc.AdminMatchingNamespaceToPartitionDispatchRate.Key():          unlimited,
		dc.AdminMatchingNamespaceTaskqueueToPartitionDispatchRate.Key(): unlimited,
		dc.FrontendPersistenceMaxQPS.Key():                              0,
		dc.HistoryPersistenceMaxQPS.Key():                               0,
		dc.MatchingPersistenceMaxQPS.Key():                              0,

		// A task goes to its worker at once.
		dc.MatchingNumTaskqueueReadPartitions.Key():  1,
		dc.MatchingNumTaskqueueWritePartitions.Key(): 1,
		dc.EnableActivityEagerExecution.Key():        true,
		dc.TransferProcessorMaxPollRPS.Key():         unlimited,

		// After the system's clock has stepped back, the newer matcher hands out no task until it has caught up.
		dc.MatchingUseNewMatcher.Key(): false,
		// See resumeClock.
		dc.ShardUpdateMinInterval.Key(): 5 * time.Second,

		// Work that a crash interrupted goes on soon, and short timers are on time.
		dc.DefaultWorkflowTaskTimeout.Key(): 4 * time.Second,
		dc.TimerProcessorMaxTimeShift.Key(): 50 * time.Millisecond,

		// Tasks that are done but not yet noted as done run again after a crash, ahead of new ones.
		dc.TransferProcessorUpdateAckInterval.Key():   time.Second,
		dc.TimerProcessorUpdateAckInterval.Key():      time.Second,
		dc.VisibilityProcessorUpdateAckInterval.Key(): time.Second,

		// Writes reach the writer together, so that they can share a sync.
		dc.ShardIOConcurrency.Key(): groupcommit.MaxGroup,

		// Under load the list of workflows lags a little, and a short one is written to it once.
		dc.VisibilityProcessorMaxPollRPS.Key(): 5,
		dc.VisibilityTaskBatchSize.Key():       500,

		// The defaults are sized for a cluster. A workflow outside the cache is read again.
		dc.HistoryCacheHostLevelMaxSize.Key():             4096,
		dc.TimerProcessorSchedulerWorkerCount.Key():       16,
		dc.MemoryTimerProcessorSchedulerWorkerCount.Key(): 4,
		dc.TransferProcessorSchedulerWorkerCount.Key():    32,
		dc.VisibilityProcessorSchedulerWorkerCount.Key():  2,

		// What is not in use leaves the memory, and a closed workflow the disk when its time has come.
		dc.XDCCacheMaxSizeBytes.Key():         64 << 10,
		dc.HistoryCacheTTL.Key():              10 * time.Second,
		dc.HistoryCacheBackgroundEvict.Key():  dc.CacheBackgroundEvictSettings{Enabled: true, LoopInterval: 2 * time.Second, MaxEntryPerCall: 1024},
		dc.RetentionTimerJitterDuration.Key(): min(retention/10, 30*time.Minute),

		// Nothing reads these measurements.
		dc.PersistenceHealthSignalMetricsEnabled.Key(): false,
		dc.HistoryHealthSignalMetricsEnabled.Key():     false,
		dc.ExternalPayloadsEnabled.Key():               false,

		dc.NamespaceMinRetentionLocal.Key(): time.Second,
	}
}

// useOurTaskTimeout applies our default workflow task timeout to workflows that
// the Temporal CLI starts. It always sends the stock default as if it were chosen.
func useOurTaskTimeout(ctx context.Context, request any, _ *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	unsetStock := func(timeout **durationpb.Duration) {
		if (*timeout).AsDuration() == primitives.DefaultWorkflowTaskTimeout {
			*timeout = nil
		}
	}
	switch request := request.(type) {
	case *workflowservice.StartWorkflowExecutionRequest:
		unsetStock(&request.WorkflowTaskTimeout)
	case *workflowservice.SignalWithStartWorkflowExecutionRequest:
		unsetStock(&request.WorkflowTaskTimeout)
	case *workflowservice.ExecuteMultiOperationRequest:
		for _, operation := range request.GetOperations() {
			if start := operation.GetStartWorkflow(); start != nil {
				unsetStock(&start.WorkflowTaskTimeout)
			}
		}
	}
	return handler(ctx, request)
}
