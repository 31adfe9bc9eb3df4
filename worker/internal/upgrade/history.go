package upgrade

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	commonpb "go.temporal.io/api/common/v1"
	enumspb "go.temporal.io/api/enums/v1"
	historypb "go.temporal.io/api/history/v1"
	"go.temporal.io/sdk/client"

	"github.com/agenttx-go/agenttx/internal/txn"
)

// past is what a history of format 1 says that the journal does not.
type past struct {
	rules   txn.Rules
	carried carried
	// calls are in order of arrival.
	calls []*call
	// relayed are the turns in which a long saga's steps went past the workflow, and so are no calls.
	relayed []uint64
	// revision is the last that the workflow heard of. Any later one is unacknowledged if windsBack.
	revision  uint64
	windsBack bool
	cancelled bool
}

// carried is the part of a continued run's input that is needed. Store is empty in a first run.
type carried struct {
	Store    string `json:"store"`
	Turn     uint64 `json:"turn"`
	Revision uint64 `json:"revision"`
	Tripped  bool   `json:"tripped"`
	Kept     struct {
		Until   uint32 `json:"until"`
		Since   uint64 `json:"since"`
		Dropped bool   `json:"dropped"`
	} `json:"kept"`
	Queue []struct {
		Kind  txn.Kind `json:"kind"`
		Call  txn.Call `json:"call"`
		Fault string   `json:"fault"`
	} `json:"queue"`
	Refused []txn.RefusedSignal `json:"refused"`
	Last    struct {
		Digest    string       `json:"digest"`
		RequestID string       `json:"request_id"`
		Outcome   *txn.Outcome `json:"outcome"`
	} `json:"last"`
}

// call is a signal, an update or a part of a plan.
type call struct {
	*txn.Request
	// setAside means that its steps are in the store, under its digest.
	setAside bool
	fromAPI  bool
	// behind is the first call that may not have been over when this one came.
	behind int
	// over means that it was surely served, when the journal had at most the revision overAt.
	// A history says so of an update, but of a signal only if the workflow then had nothing to do.
	over   bool
	overAt uint64
	// refused is known only of an update, and outcome only of one from the API.
	refused bool
	outcome *txn.Outcome
}

// reader follows a history.
type reader struct {
	*past
	id string
	// start is a first run's input.
	start *txn.Start
	// seen counts the calls that a finished workflow task has been given, and served those that are over.
	seen, served int
	// open counts the regular activities, and busy means that the latest task ended inside a call.
	open                 int
	busy, waitsForCaller bool
	previous             enumspb.EventType
}

func readPast(ctx context.Context, temporal client.Client, id, run string, defaults txn.Rules) (*past, error) {
	r := &reader{past: &past{rules: defaults}, id: id, busy: true}
	for events := temporal.GetWorkflowHistory(ctx, id, run, false, enumspb.HISTORY_EVENT_FILTER_TYPE_ALL_EVENT); events.HasNext(); {
		event, err := events.Next()
		if err != nil {
			return nil, err
		}
		r.take(event)
		r.previous = event.GetEventType()
	}
	r.noteRest()
	r.windsBack = r.open == 0
	return r.past, nil
}

func (r *reader) take(event *historypb.HistoryEvent) {
	switch event.GetEventType() {
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED:
		r.takeInput(event.GetWorkflowExecutionStartedEventAttributes().GetInput())
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_CANCEL_REQUESTED:
		r.cancelled = true
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED:
		signal := event.GetWorkflowExecutionSignaledEventAttributes()
		if name := signal.GetSignalName(); !slices.Contains([]string{"wake", "recheck", "yield"}, name) {
			r.calls = append(r.calls, &call{Request: txn.Message{Name: name, Input: data(signal.GetInput(), 0)}.Request(r.id)})
		}
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_ACCEPTED:
		update := event.GetWorkflowExecutionUpdateAcceptedEventAttributes().GetAcceptedRequest()
		if name := update.GetInput().GetName(); name != "begin" {
			r.takeUpdate(txn.Message{Name: name, Input: data(update.GetInput().GetArgs(), 0), Update: update.GetMeta().GetUpdateId()})
		}
	case enumspb.EVENT_TYPE_WORKFLOW_EXECUTION_UPDATE_COMPLETED:
		update := event.GetWorkflowExecutionUpdateCompletedEventAttributes()
		r.takeReply(update.GetMeta().GetUpdateId(), data(update.GetOutcome().GetSuccess(), 0))
	case enumspb.EVENT_TYPE_WORKFLOW_TASK_SCHEDULED:
		// A task that follows with nothing in between may be going on with a slow local activity.
		r.busy = r.busy || r.previous == enumspb.EVENT_TYPE_MARKER_RECORDED || r.previous == enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED
		r.noteRest()
	case enumspb.EVENT_TYPE_WORKFLOW_TASK_COMPLETED:
		r.seen, r.busy = len(r.calls), r.open > 0
	case enumspb.EVENT_TYPE_ACTIVITY_TASK_SCHEDULED:
		r.open, r.busy = r.open+1, true
		r.takeRequest(data(event.GetActivityTaskScheduledEventAttributes().GetInput(), 0))
	case enumspb.EVENT_TYPE_ACTIVITY_TASK_COMPLETED:
		r.open--
		r.takeResult(data(event.GetActivityTaskCompletedEventAttributes().GetResult(), 0))
	case enumspb.EVENT_TYPE_MARKER_RECORDED:
		r.takeResult(data(event.GetMarkerRecordedEventAttributes().GetDetails()["result"], 0))
	}
}

func (r *reader) noteRest() {
	if !r.busy && !r.waitsForCaller {
		r.noteServed(r.seen)
	}
}

func (r *reader) noteServed(calls int) {
	for ; r.served < calls; r.served++ {
		r.calls[r.served].over, r.calls[r.served].overAt = true, r.revision
	}
}

func data(payloads *commonpb.Payloads, i int) []byte {
	if all := payloads.GetPayloads(); i < len(all) {
		return all[i].GetData()
	}
	return nil
}

// The workflow has decoded all that follows, so errors only mean that a part is absent.

func (r *reader) takeInput(input *commonpb.Payloads) {
	if state := data(input, 1); json.Unmarshal(state, &r.carried) == nil && r.carried.Store != "" {
		r.rules, r.revision = txn.Rules{}, r.carried.Revision
		_ = json.Unmarshal(state, &r.rules)
		for _, queued := range r.carried.Queue {
			request := txn.NewRequest(queued.Kind, queued.Call, txn.BySignal)
			request.Fault, r.calls = queued.Fault, append(r.calls, &call{Request: request})
		}
		return
	}
	r.start = &txn.Start{}
	_ = json.Unmarshal(data(input, 0), r.start)
	r.rules = r.start.Rules(r.rules)
	for _, request := range r.start.Plan() {
		r.calls = append(r.calls, &call{Request: request})
	}
}

func (r *reader) takeUpdate(message txn.Message) {
	var sent struct {
		txn.Call
		Gateway *struct {
			Digest string       `json:"digest"`
			Parked bool         `json:"parked"`
			Behind txn.Setbacks `json:"behind"`
		} `json:"gateway"`
	}
	c := &call{Request: message.Request(r.id), behind: r.served}
	_ = json.Unmarshal(message.Input, &sent)
	if sent.Gateway != nil {
		c.Request = &txn.Request{Kind: txn.Kind(message.Name), Call: sent.Call, By: txn.ByUpdate, Update: message.Update, Digest: sent.Gateway.Digest, Behind: sent.Gateway.Behind}
		c.setAside, c.fromAPI = sent.Gateway.Parked, true
	}
	r.calls = append(r.calls, c)
	r.seen = len(r.calls)
}

func (r *reader) takeReply(update string, reply []byte) {
	i := slices.IndexFunc(r.calls, func(c *call) bool { return c.Update == update })
	if i < 0 {
		return
	}
	var outcome struct {
		txn.Outcome
		Recalled bool `json:"recalled"`
	}
	_ = json.Unmarshal(reply, &outcome)
	c := r.calls[i]
	c.refused = reply == nil || outcome.Refusal != nil
	if c.fromAPI && !c.refused && !outcome.Recalled {
		c.outcome = &outcome.Outcome
	}
	r.noteServed(i + 1)
}

func (r *reader) takeRequest(text []byte) {
	var request struct {
		Follow *struct {
			Turn uint64 `json:"turn"`
		} `json:"follow"`
	}
	_ = json.Unmarshal(text, &request)
	if request.Follow != nil {
		r.relayed = append(r.relayed, request.Follow.Turn)
	}
}

func (r *reader) takeResult(text []byte) {
	var result struct {
		Revision uint64 `json:"revision"`
		Ran      *struct {
			NeedsCaller bool `json:"needs_caller"`
		} `json:"ran"`
		Rewound *struct{} `json:"rewound"`
		Opened  *struct {
			Defaults struct {
				txn.Limits
				IdleTimeoutSecs uint32 `json:"idle_timeout_secs"`
				MaxConstraints  int    `json:"max_constraints"`
			} `json:"defaults"`
		} `json:"opened"`
	}
	_ = json.Unmarshal(text, &result)
	r.revision = max(r.revision, result.Revision)
	if result.Opened != nil && r.start != nil {
		// The node's settings may have changed since.
		node := result.Opened.Defaults
		r.rules = r.start.Rules(txn.Rules{Limits: node.Limits, IdleTimeout: time.Duration(node.IdleTimeoutSecs) * time.Second, MaxConstraints: node.MaxConstraints})
	}
	if result.Ran != nil || result.Rewound != nil {
		r.waitsForCaller = result.Ran != nil && result.Ran.NeedsCaller
	}
}
