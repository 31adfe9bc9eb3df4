package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/tidwall/gjson"
	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	sdkpb "go.temporal.io/api/sdk/v1"
	"go.temporal.io/api/workflowservice/v1"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// These tests read what Temporal's web UI reads.

func (f *flow) metadata() *sdkpb.WorkflowMetadata {
	answer, err := f.client.QueryWorkflow(f.ctx(), f.id, "", "__temporal_workflow_metadata")
	require.NoError(f.t, err)
	metadata := &sdkpb.WorkflowMetadata{}
	require.NoError(f.t, answer.Get(metadata))
	return metadata
}

func (f *flow) awaitDetails(text string) (details string) {
	f.t.Helper()
	nodetest.Await(f.t, text+" in the details", func() bool {
		details = f.metadata().CurrentDetails
		return strings.Contains(details, text)
	})
	return details
}

func (f *flow) awaitListed(query string) {
	f.t.Helper()
	nodetest.Await(f.t, query, func() bool {
		listed, err := f.client.ListWorkflow(f.ctx(), &workflowservice.ListWorkflowExecutionsRequest{Query: fmt.Sprintf("RunId = '%s' AND %s", f.runID(), query)})
		require.NoError(f.t, err)
		return len(listed.Executions) == 1
	})
}

// upserts are the statuses that the workflow has put in the list.
func (f *flow) upserts() (statuses []string) {
	for _, event := range f.events() {
		if upsert := event.GetUpsertWorkflowSearchAttributesEventAttributes(); upsert != nil {
			statuses = append(statuses, gjson.ParseBytes(upsert.SearchAttributes.IndexedFields["AgentTxStatus"].GetData()).Str)
		}
	}
	return statuses
}

// failures are the failed rows' errors, by their labels.
func (f *flow) failures() map[string]string {
	failures := map[string]string{}
	for _, row := range f.rows() {
		if row.failure != "" {
			failures[row.label] = row.failure
		}
	}
	return failures
}

// listing is the shared world or, since an outside cluster need not have the search attributes, an embedded one.
func listing(t *testing.T) *world {
	if nodetest.OutsideCluster() == "" {
		return shared(t)
	}
	t.Parallel()
	w := stoppedWorld(t)
	w.Cluster = ""
	w.start()
	return w
}

func TestAFailedStepIsAFailedRowWithItsNumber(t *testing.T) {
	w := shared(t)
	f := w.workflow(t, w.beginUnder(t, &pb.RollbackPolicy{OnFailure: "report"}).id)
	s := w.service(t).on("do", echo, reply(422, `{"error": "<no> seats"}`))
	f.ok(s.call("book", 1))
	refused := f.update("step", plain(s.call("book", 2)))
	require.Contains(t, refused.Raw, "<no> seats", "a reply that travels in an activity's error is unchanged")
	burst := f.batch(append(slices.Repeat([]*pb.Step{put(unique(), 1)}, 10), invoice("nobody"))...)
	f.awaitActivity("record.insert")

	require.Equal(t, map[string]string{
		"book • step 2":                  refused.Get("clean_hint").Str,
		"record.insert • step 12 failed": burst.Results[10].CleanHint,
	}, f.failures())
	require.Subset(t, f.rows(), []*historyRow{{label: "book • step 1"}, {label: "kv.put and 9 more • from step 2", local: true}})
}

func TestAFailedUndoIsRedListedAndExplainedUntilItIsResolved(t *testing.T) {
	w := listing(t)
	agent, s := unique(), w.service(t).on("undo", reply(403, "no `<b>` [refunds](x)"))
	f := w.workflow(t, w.beginWith(t, &pb.BeginTransactionRequest{AgentId: agent}).id)
	f.awaitListed("AgentTxStatus = 'ACTIVE' AND AgentTxAgent = '" + agent + "'")
	f.ok(s.call("book", 1), w.service(t).call("book", 2))
	f.rollback(0)
	f.awaitListed("AgentTxStatus = 'NEEDS_ATTENTION'")
	require.Contains(t, f.failures()["undo book • step 1"], "its undo failed")
	require.NotContains(t, f.failures(), "undo book • step 2")
	details := f.awaitDetails("NEEDS_ATTENTION")
	require.Regexp(t, "\n- `step 1 \\(book\\): its undo failed: [^`]*refunds[^`]*`\n", details)
	require.Contains(t, details, "agenttx resolve "+f.id)
	require.Contains(t, details, "(http://"+w.Address+"/transaction?id="+f.id+")")

	f.resolve(&pb.ResolveTransactionRequest{})
	f.requireEnds("ROLLED_BACK")
	f.awaitListed("AgentTxStatus = 'ROLLED_BACK' AND AgentTxAgent = '" + agent + "'")
	require.Contains(t, f.metadata().CurrentDetails, "ROLLED_BACK: it did not commit")
	require.Equal(t, []string{"NEEDS_ATTENTION", "ROLLED_BACK"}, f.upserts())
}

func TestAParkedEffectIsRedAndExplained(t *testing.T) {
	w := listing(t)
	f, s := w.workflow(t, w.begin(t).id), w.service(t).on("do", reply(400, "no such address"), echo)
	f.ok(stage("hook", s.args(1)))
	f.commit()
	f.awaitListed("AgentTxStatus = 'COMMITTED' AND ExecutionStatus = 'Running'")
	require.Contains(t, f.awaitDetails("resolve --retry"), "no such address")
	require.Contains(t, f.failures()["deliver • from step 1"], "step 1 (hook) is parked")
	f.resolve(&pb.ResolveTransactionRequest{Retry: true})
	f.requireEnds("COMMITTED")
	require.Empty(t, f.metadata().CurrentDetails)
}

func TestAWaitForApprovalIsListedAndNoSignalOrUpdateEndsIt(t *testing.T) {
	w := listing(t)
	f, s := w.startWorkflow(t, obj{"agent_id": "clerk"}), w.service(t)
	f.update("step", plain(s.refund("large", 101)))
	f.update("commit")
	f.awaitListed("AgentTxStatus = 'AWAITING_APPROVAL' AND AgentTxAgent = 'clerk'")
	require.Contains(t, f.awaitDetails("waits for a person"), "/transaction?id="+f.id)
	require.Subset(t, f.activities(true), []string{"hold refund", "ask to commit"})

	verdict := obj{"verdict": obj{"by": "me", "digest": f.diff().Digest}}
	for _, name := range []string{"approve", "commit"} {
		require.Error(t, errorOf(f.sendUpdate(name, verdict)()))
		f.signal(name, verdict)
	}
	require.Equal(t, "AWAITING_APPROVAL", f.awaitRefused(2).Get("status").Str)
	require.NotContains(t, s.log(), "do large")

	require.NoError(t, errorOf(w.api.RejectTransaction(t.Context(), &pb.RejectTransactionRequest{TransactionId: f.id, Reason: "no"})))
	f.awaitListed("AgentTxStatus = 'ACTIVE'")
	require.Empty(t, f.metadata().CurrentDetails)
}

func TestAPlainTransactionChangesTheListOnlyAsItCloses(t *testing.T) {
	w := listing(t)
	f, s := w.workflow(t, w.begin(t).id), w.service(t)
	f.ok(put(unique(), 1), s.call("book", 1), s.call("book", 2))
	f.rollback(3)
	f.ok(s.call("notify", 3))
	f.commit()
	f.requireEnds("COMMITTED")
	require.Equal(t, []string{"COMMITTED"}, f.upserts())
	require.Empty(t, f.failures())
}

func TestTheRealSignalsAreOfferedAndDescribed(t *testing.T) {
	f := shared(t).startWorkflow(t)
	var names []string
	for _, signal := range f.metadata().Definition.SignalDefinitions {
		require.NotEmpty(t, signal.Description)
		names = append(names, signal.Name)
		if _, example, _ := strings.Cut(signal.Description, ": "); gjson.Valid(example) {
			require.Contains(t, f.update(signal.Name, gjson.Parse(example).Value()).Raw, "STEP_STATUS_SUCCESS")
		}
	}
	require.Equal(t, []string{"commit", "rollback", "step", "steps"}, names)
	require.EqualValues(t, 3, f.query().Get("next_step_id").Int())
}

func TestQueriesGiveArgumentsAndChangesAndForgetAnUndoneSuccess(t *testing.T) {
	w := shared(t)
	f, key := w.workflow(t, w.begin(t).id), unique()
	f.ok(put(key, "first"))
	f.batch(slices.Repeat([]*pb.Step{put(key+"-large", strings.Repeat("é", 20*kib))}, 60)...)
	first := f.ask("inspect")
	require.JSONEq(t, text(obj{"key": key, "value": "first"}), first.Get("steps.0.arguments_json").Str)
	require.Regexp(t, `é… \(\d+ more bytes\)$`, first.Get("steps.1.arguments_json").Str)
	require.EqualValues(t, 51, f.ask("inspect", obj{"page_token": first.Get("next_page_token").Str}).Get("steps.0.step_id").Int())
	require.Len(t, f.ask("diff").Get("changes").Array(), 2)
	require.True(t, f.query().Get("last_step_reply").Exists())

	f.rollback(2)
	require.False(t, f.query().Get("last_step_reply").Exists())
	require.Equal(t, "UNDONE", f.ask("inspect").Get("steps.1.state").Str)
	changes := f.ask("diff").Get("changes").Array()
	require.Len(t, changes, 1)
	require.Contains(t, changes[0].Raw, "first")
}

func TestAResetOfACommittedTransactionEndsAsCommitted(t *testing.T) {
	w := listing(t)
	f, s := w.workflow(t, w.begin(t).id), w.service(t)
	f.ok(put(unique(), 1), s.call("book", 1))
	f.commit()
	f.requireEnds("COMMITTED")
	first := f.runID()
	for _, event := range f.events() {
		if event.EventType != enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED {
			continue
		}
		require.NoError(t, errorOf(f.client.ResetWorkflowExecution(f.ctx(), &workflowservice.ResetWorkflowExecutionRequest{
			Namespace: "default", WorkflowExecution: &commonpb.WorkflowExecution{WorkflowId: f.id, RunId: first},
			WorkflowTaskFinishEventId: event.EventId, RequestId: unique(),
		})))
		f.requireEnds("COMMITTED")
		f.awaitListed("AgentTxStatus = 'COMMITTED' AND ExecutionStatus = 'Completed'")
		require.Equal(t, "COMMITTED", f.query().Get("status").Str)
	}
	require.NotEqual(t, first, f.runID())
	require.Equal(t, []string{"do 1"}, s.log())
}
