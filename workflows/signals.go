package workflows

import (
	commonpb "go.temporal.io/api/common/v1"
	"go.temporal.io/sdk/converter"
	"go.temporal.io/sdk/interceptor"
	"go.temporal.io/sdk/workflow"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/internal/txn"
)

// allSignals is the one channel that every signal is moved to. Temporal gives
// each name its own, which would lose their order. It is a real signal's, since
// the web UI offers every channel that the workflow reads.
const allSignals = txn.OneStep

// signalNameKey carries a moved signal's name in its payload's metadata.
const signalNameKey = "agenttx-signal"

// Interceptor must be installed on the worker that runs these workflows.
func Interceptor() interceptor.WorkerInterceptor { return &signalOrder{} }

type signalOrder struct {
	interceptor.WorkerInterceptorBase
}

func (*signalOrder) InterceptWorkflow(_ workflow.Context, next interceptor.WorkflowInboundInterceptor) interceptor.WorkflowInboundInterceptor {
	return &signalMover{interceptor.WorkflowInboundInterceptorBase{Next: next}}
}

type signalMover struct {
	interceptor.WorkflowInboundInterceptorBase
}

func (m *signalMover) HandleSignal(ctx workflow.Context, in *interceptor.HandleSignalInput) error {
	// The bytes are passed on unread: Temporal would drop a signal that does not decode.
	moved := &commonpb.Payload{Metadata: map[string][]byte{signalNameKey: []byte(in.SignalName)}}
	for _, payload := range in.Arg.GetPayloads() {
		moved.Data = append(moved.Data, payload.GetData()...)
	}
	return m.Next.HandleSignal(ctx, &interceptor.HandleSignalInput{SignalName: string(allSignals), Arg: &commonpb.Payloads{Payloads: []*commonpb.Payload{moved}}})
}

func (t *transaction) collectSignals() {
	var signal converter.RawValue
	for t.signals.ReceiveAsync(&signal) {
		message := txn.Message{Name: string(signal.Payload().Metadata[signalNameKey]), Input: signal.Payload().Data}
		var progress *session.Progress
		if message.Name != UpdateWake {
			t.mail = append(t.mail, message)
		} else if txn.Decode(message.Input, &progress) == nil {
			t.noteWake(progress)
		}
	}
}
