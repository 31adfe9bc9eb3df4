package session_test

import (
	"context"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/session"
	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/activities/tools"
	"github.com/agenttx-go/agenttx/activities/tools/builtin"
	"github.com/agenttx-go/agenttx/internal/txn"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/sessiontest"
)

// rig is a transaction on a real store. Its tool "book" notes what it does, and "broken" has a bug that the node trips over.
type rig struct {
	*sessiontest.Workflow
	sessions *session.Sessions
	world    []string
}

func newRig(t *testing.T, idle time.Duration) *rig {
	db, err := store.Open(store.Options{Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	builtins, err := builtin.Open(t.TempDir())
	require.NoError(t, err)

	r := &rig{}
	note := tools.ActionFunc(func(_ context.Context, call tools.Call) tools.Result {
		r.world = append(r.world, fmt.Sprint(call.Phase, " ", call.Step))
		return tools.Done(nil)
	})
	toolbox, err := session.NewToolbox(builtins.Tools(), []*tools.Tool{
		{Name: "book", Kind: tools.Reversible, Do: note, Undo: note},
		{Name: "broken", Kind: tools.Reversible, Do: note, Undo: note, Lane: func(tools.Call) string { panic("a bug") }},
	}, nil)
	require.NoError(t, err)
	r.sessions = sessiontest.New(t, session.Options{Store: db, Toolbox: toolbox, StepTimeout: time.Minute, Defaults: txn.Rules{IdleTimeout: idle}})
	r.Workflow = sessiontest.Begin(t, r.sessions, "tx")
	return r
}

func step(id uint32, tool string) txn.Call { return txn.Call{StepID: id, Tool: tool} }

// due waits until some work waits for the workflow.
func (r *rig) due(op session.Op) session.Due {
	for r.Progress.Due.Op != op {
		r.Obey(session.Command{Due: r.Progress.Due})
	}
	return r.Progress.Due
}

func (r *rig) view(t *testing.T) txn.View {
	view, err := r.sessions.View("tx")
	require.NoError(t, err)
	return view
}

func TestAnOutsideWriteWaitsForItsCommandWhichIsSafeToRepeat(t *testing.T) {
	r := newRig(t, 0)
	r.Send(txn.Steps, txn.Call{StepID: 1, Steps: []txn.Step{{Tool: "book"}, {Tool: "book"}}})
	first := r.due(session.OpStep)
	require.Empty(t, r.world)
	for range 3 {
		r.Obey(session.Command{Due: first})
		require.Equal(t, []string{"do 1"}, r.world)
	}
	require.EqualValues(t, 3, r.Finish().Next)
}

func TestMailThatIsHandedOverAgainRunsOnce(t *testing.T) {
	r, list := newRig(t, 0), []byte(`{"tool_name": "kv.list"}`)
	mail := &session.Mail{Messages: []txn.Message{{Name: "step", Input: list}, {Name: "step", Input: list, Update: "u"}}}
	r.Obey(session.Command{Mail: mail})
	mail.Messages = append(mail.Messages, mail.Messages[0])
	r.Obey(session.Command{Mail: mail})
	require.EqualValues(t, 4, r.Call(txn.OneStep, step(4, "kv.list")).FirstStep)
	replies := r.Obey(session.Command{Awaited: []session.Awaited{{ID: "u", Kind: txn.OneStep}}}).Replies
	require.Regexp(t, `"step_id":\s*2`, string(replies[0].Reply))
}

func TestACommitWaitsForASignalThatARunningWorkflowTaskCannotSee(t *testing.T) {
	r := newRig(t, 0)
	before := r.Progress.Version
	r.Send(txn.Commit, txn.Call{})
	commit := r.due(session.OpAdmit)
	require.Zero(t, r.Obey(session.Command{Synced: before}).Due, "only a wake may tell of it")
	require.False(t, r.Obey(session.Command{Synced: before, Due: commit}).Ending)
	r.Obey(session.Command{Synced: before, Mail: &session.Mail{Messages: []txn.Message{{Name: "step", Input: []byte(`{"tool_name": "book"}`)}}}})
	require.Nil(t, r.Finish().Refusal)
	require.Equal(t, []string{"do 1"}, r.world)
}

func TestACommitThatWaitsInLineGoesAfterEarlierSignalsAndBeforeLaterOnes(t *testing.T) {
	r, book := newRig(t, 0), []txn.Message{{Name: "step", Input: []byte(`{"tool_name": "book"}`)}}
	r.Obey(session.Command{Mail: &session.Mail{Messages: book}})
	r.due(session.OpStep)
	before := r.Progress.Version
	r.Send(txn.Commit, txn.Call{})
	time.Sleep(200 * time.Millisecond) // the line cannot be seen from outside
	r.Obey(session.Command{Synced: before, Mail: &session.Mail{Signals: 1, Messages: book}})
	r.Obey(session.Command{Mail: &session.Mail{Signals: 2, Messages: book}})
	require.Nil(t, r.Finish().Refusal)
	require.Equal(t, []string{"do 1", "do 2"}, r.world)
}

func TestAnIdleTimeoutAfterANewStepIsStale(t *testing.T) {
	const idle = time.Second
	r := newRig(t, idle)
	time.Sleep(idle)
	r.Call(txn.OneStep, step(1, "kv.list"))
	require.False(t, r.Obey(session.Command{Idle: true}).Ending)
	time.Sleep(idle)
	r.Obey(session.Command{Idle: true})
	require.Equal(t, txn.RolledBack, r.view(t).Status)
}

func TestAnErrorThatAlwaysRecursDoesNotBlockARollback(t *testing.T) {
	r := newRig(t, 0)
	r.Call(txn.OneStep, step(1, "book"))
	require.Equal(t, txn.Internal, r.Call(txn.OneStep, step(2, "broken")).Refusal.Code)
	r.Obey(session.Command{Mail: &session.Mail{Messages: []txn.Message{{Name: "step", Input: []byte(`{"step_id": 2, "tool_name": "broken"}`)}}}})
	require.Empty(t, r.Call(txn.Rollback, txn.Call{}).Residue)
	require.Equal(t, []string{"do 1", "undo 1"}, r.world)
	require.Len(t, r.view(t).RefusedSignals, 1)
}

func TestOnlyTheOwningRunIsObeyed(t *testing.T) {
	r := newRig(t, 0)
	obey := func(run string, command session.Command) error {
		_, err := r.sessions.Obey(t.Context(), session.Run{Transaction: "tx", ID: run}, command)
		return err
	}
	require.ErrorContains(t, obey("stranger", session.Command{Open: &session.Open{}}), "used before")
	require.ErrorIs(t, obey(r.ID, session.Command{Store: "another"}), session.ErrOtherStore)
	require.NoError(t, obey("heir", session.Command{Open: &session.Open{Heir: r.ID}}))
	require.ErrorIs(t, obey(r.ID, session.Command{}), session.ErrDisowned)
	require.NoError(t, obey("recovery", session.Command{Open: &session.Open{Adopt: true}}))
	require.ErrorIs(t, obey("heir", session.Command{}), session.ErrDisowned)
}

func TestASessionThatHasLeftMemoryGoesOnFromTheStore(t *testing.T) {
	r, call := newRig(t, 0), step(1, "book")
	first := r.Call(txn.OneStep, call)
	for range 10 {
		time.Sleep(30 * time.Millisecond)
		r.sessions.Tidy()
	}
	require.Equal(t, first.StepReply().String(), r.Call(txn.OneStep, call).StepReply().String())
	require.Equal(t, []string{"do 1"}, r.world)
}

func TestAStepThatWaitsForACallerIdlesOutAfterItsSessionHasLeftMemory(t *testing.T) {
	r := newRig(t, time.Second)
	own := &agenttxv1.Tool{Name: "own", Kind: agenttxv1.ToolKind_TOOL_KIND_REVERSIBLE}
	require.NoError(t, r.sessions.Store.Update("tx", func(tx *store.Tx) error {
		tx.SetToolset(&record.Toolset{Tools: []*agenttxv1.Tool{own}})
		return nil
	}))
	r.Obey(session.Command{Mail: &session.Mail{Messages: []txn.Message{{Name: "step", Input: []byte(`{"tool_name": "own"}`)}}}})
	for range 11 {
		time.Sleep(100 * time.Millisecond)
		r.sessions.Tidy()
	}
	require.True(t, r.Obey(session.Command{Idle: true}).Ending)
}
