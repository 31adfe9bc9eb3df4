package crash

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"connectrpc.com/connect"
	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/internal/errinfo"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
)

// agent drives one transaction, and keeps what it was told.
type agent struct {
	*round
	id     string
	random *rand.Rand
	tags   int
	// sent counts its calls.
	sent int
	// handsOver means that its workflow is to continue as new while it works.
	handsOver bool
	// chained means that its last two steps read and wrote a head.
	chained bool

	// calls has the last call that was tried at each step, and those before next stand.
	calls []call
	next  uint32
	// mayReplay means that the latest reply kept undone calls.
	mayReplay bool
	// mayReplace means that the latest call was a write that succeeded, so that none are kept.
	mayReplace bool
	// shares means that somebody has overwritten what step 1 wrote at the service.
	shares bool
	// approved means that a person has let its held calls run, and reverted that one has taken its commit back.
	approved, reverted bool
	// ran counts, by tag, the executions that the agent was told of.
	ran map[string]int
	// toldOfResidue means that a reply listed some, and excused has the keys of what a person was left with.
	toldOfResidue bool
	excused       map[string]bool
	outcome       string
	diary         []string
}

func (r *round) newAgent(random *rand.Rand) *agent {
	id, seed := fmt.Sprintf("tx-%d-%08x", len(r.agents), random.Uint32()), random.Uint64()
	return &agent{round: r, id: id, random: rand.New(rand.NewPCG(seed, 0)), ran: map[string]int{}, excused: map[string]bool{}}
}

func (a *agent) standing() []call { return a.calls[:max(a.next, 1)-1] }

func (a *agent) story() string { return strings.Join(a.diary[max(len(a.diary)-60, 0):], "\n") }

func (a *agent) note(format string, args ...any) {
	a.diary = append(a.diary, time.Now().Format("15:04:05.000 ")+fmt.Sprintf(format, args...))
}

type method[Request, Reply proto.Message] func(*client.Client, context.Context, Request) (Reply, error)

var errLost = errors.New("no reply")

// sendOnce waits for a node and sends it a request.
func sendOnce[Request, Reply proto.Message](a *agent, call method[Request, Reply], request Request) (reply Reply, err error) {
	api := a.api.Load()
	for ; api == nil && a.ctx.Err() == nil; api = a.api.Load() {
		time.Sleep(10 * time.Millisecond)
	}
	if a.ctx.Err() != nil {
		return reply, fmt.Errorf("stuck at %T %v", request, request)
	}
	reply, err = call(api, a.ctx, request)
	if code := connect.CodeOf(err); err != nil && (!connect.IsWireError(err) || code == connect.CodeUnavailable || code == connect.CodeResourceExhausted) {
		time.Sleep(20 * time.Millisecond)
		return reply, errLost
	}
	return reply, err
}

// send sends a request until it is answered.
func send[Request, Reply proto.Message](a *agent, call method[Request, Reply], request Request) (reply Reply, err error) {
	a.sent++
	sends := 0
	for err = errLost; errors.Is(err, errLost); sends++ {
		reply, err = sendOnce(a, call, request)
	}
	a.progressed()
	if sends > 1 {
		a.count("calls sent again after a lost reply")
	}
	a.note("%T %v\n    sent %d times: %.700v %v", request, request, sends, fmt.Sprint(reply), err)
	return reply, err
}

// sendMaybeTwice sometimes acts as if the reply had been lost, and requires the same one again.
func sendMaybeTwice[Request, Reply proto.Message](a *agent, call method[Request, Reply], request Request) (Reply, error) {
	first, err := send(a, call, request)
	// A second undo that fails stops a transaction which had been going on.
	for a.toldOfResidue && connect.CodeOf(err) == connect.CodeFailedPrecondition && strings.Contains(err.Error(), "its undo failed") {
		if err = a.attend(); err == nil {
			first, err = send(a, call, request)
		}
	}
	if err != nil || a.random.IntN(10) > 0 {
		return first, err
	}
	second, err := send(a, call, request)
	if err == nil && !proto.Equal(first, second) {
		err = errors.New("a repeated call got another reply")
	}
	return first, err
}

func (a *agent) work() error {
	begun, err := send(a, (*client.Client).BeginTransaction, &pb.BeginTransactionRequest{TransactionId: a.id})
	a.next = begun.GetNextStepId()
	length := 3 + a.random.IntN(14)
	if err == nil && a.random.IntN(8) == 0 {
		err = a.share()
	}
	if err == nil && a.handsOver {
		err = a.acrossHandover(a.step)
	}
	for err == nil && a.outcome == "" && a.sent < length {
		switch roll := a.random.IntN(100); {
		case roll < 8:
			err = a.rollback(1 + a.random.Uint32N(a.next))
		case roll >= 85 && a.mayReplace:
			err = a.replace()
		case roll < 25 && !a.mayReplay:
			err = a.batch(a.invent(), a.invent(), a.invent())
		default:
			err = a.step()
		}
	}
	switch {
	case err != nil || a.outcome != "":
	case a.random.IntN(3) == 0:
		err = a.rollback(0)
	default:
		err = a.commit()
	}
	if err != nil {
		return err
	}
	a.count("transactions " + a.outcome)
	return a.attend()
}

func (a *agent) place(step uint32, c call) {
	if int(step) > len(a.calls) {
		a.calls = append(a.calls, c)
	}
	a.calls[step-1] = c
}

func (a *agent) succeeded(step uint32, output string) error {
	a.count("steps")
	a.calls[step-1].output = output
	a.ran[a.calls[step-1].tag]++
	return a.checkSuccess(step)
}

func (a *agent) step() error {
	c, first := a.invent(), a.next
	request := &pb.ExecuteStepRequest{TransactionId: a.id, StepId: first, Replay: a.mayReplay && a.random.IntN(4) > 0}
	if request.Replay && a.calls[first-1].ToolName == "kv.put" {
		c.name = a.calls[first-1].name
		c.Step = rig.Put(c.name, c.tag)
	}
	request.ToolName, request.ArgumentsJson = c.ToolName, c.ArgumentsJson
	if a.random.IntN(3) == 0 {
		request.CallId = c.tag
	} else {
		request.RequestId = c.tag
	}
	reply, err := sendMaybeTwice(a, (*client.Client).ExecuteStep, request)
	if err != nil {
		return err
	}
	err = a.takeIn(first, c, reply)
	a.mayReplace = reply.Status == pb.StepStatus_STEP_STATUS_SUCCESS && c.ToolName == "kv.put" && !request.Replay
	return err
}

// share writes a field, which somebody else then overwrites.
func (a *agent) share() error {
	tag := a.newTag()
	err := a.batch(call{Step: rig.Step("label", `{"field":%q,"tag":%q}`, a.sharedField(), tag), tag: tag})
	a.shares = a.next == 2
	if a.shares {
		a.service.SetField(a.sharedField(), othersLabel)
	}
	return err
}

// replace corrects an earlier put, and accepts what that crosses.
func (a *agent) replace() error {
	step := uint32(1 + slices.IndexFunc(a.standing(), func(c call) bool { return c.ToolName == "kv.put" }))
	c := call{tag: a.newTag(), name: a.calls[step-1].name}
	c.Step, a.mayReplace = rig.Put(c.name, c.tag), false
	for {
		reply, err := send(a, (*client.Client).ExecuteStep, &pb.ExecuteStepRequest{
			TransactionId: a.id, Replaces: step, Careful: true, RequestId: a.newTag(), ToolName: c.ToolName, ArgumentsJson: c.ArgumentsJson,
		})
		switch {
		case err == nil:
			a.count("steps replaced")
			return a.takeIn(step, c, reply)
		case errinfo.Of(err).Reason == errinfo.NotOffered:
		case strings.Contains(err.Error(), "NEEDS_ATTENTION"):
			if err := a.hear([]string{err.Error()}, true); err != nil {
				return err
			}
		case strings.Contains(err.Error(), "cannot be undone"):
			return nil
		default:
			return err
		}
	}
}

// takeIn checks the reply to a step and its replay, and goes where it says.
func (a *agent) takeIn(first uint32, c call, reply *pb.ExecuteStepResponse) (err error) {
	a.place(first, c)
	if reply.Status == pb.StepStatus_STEP_STATUS_SUCCESS || reply.StepId > first {
		err = a.succeeded(first, reply.OutputJson)
	}
	for _, replayed := range reply.Replayed {
		a.count("steps replayed")
		err = cmp.Or(err, a.succeeded(replayed.StepId, replayed.OutputJson))
	}
	if err != nil {
		return err
	}
	return a.follow(reply)
}

func (a *agent) batch(calls ...call) error {
	request := &pb.ExecuteStepsRequest{TransactionId: a.id, StepId: a.next, RequestId: calls[0].tag}
	for _, c := range calls {
		request.Steps = append(request.Steps, c.Step)
	}
	reply, err := sendMaybeTwice(a, (*client.Client).ExecuteSteps, request)
	if err != nil {
		return err
	}
	for i, result := range reply.Results {
		a.place(result.StepId, calls[i])
		if result.Status == pb.StepStatus_STEP_STATUS_SUCCESS {
			if err := a.succeeded(result.StepId, result.OutputJson); err != nil {
				return err
			}
		}
	}
	return a.follow(reply.Results[len(reply.Results)-1])
}

// follow goes where a step's reply says.
func (a *agent) follow(reply *pb.ExecuteStepResponse) error {
	a.next, a.mayReplace = reply.NextStepId, false
	a.mayReplay = reply.ReplayOffer != "" || reply.ReplayStopped != ""
	if reply.Status == pb.StepStatus_STEP_STATUS_SUCCESS {
		return a.hear(reply.CompensationErrors, false)
	}
	a.count("failures with " + strings.TrimPrefix(reply.Strategy.String(), "ROLLBACK_STRATEGY_"))
	a.ran[a.calls[reply.StepId-1].tag]++
	if a.next == 0 {
		a.outcome = "FAILED"
	}
	if err := a.checkFailure(reply.StepId); err != nil {
		return err
	}
	return a.hear(reply.CompensationErrors, reply.Status == pb.StepStatus_STEP_STATUS_FAILED)
}

// hear notes a reply's residue, and waits for it to clear if it stops the transaction.
func (a *agent) hear(residue []string, stops bool) error {
	a.toldOfResidue = a.toldOfResidue || len(residue) > 0
	if len(residue) == 0 || !stops || a.outcome != "" {
		return nil
	}
	return a.attend()
}

func (a *agent) rollback(to uint32) error {
	a.trap.pass(atRollback)
	a.mayReplace = false
	reply, err := send(a, (*client.Client).RollbackTransaction, &pb.RollbackTransactionRequest{TransactionId: a.id, ToStep: &to})
	if err != nil {
		return err
	} else if reply.NextStepId != to || reply.RolledBack != (len(reply.CompensationErrors) == 0) {
		return errors.New("the rollback's reply is wrong")
	}
	if a.next, a.mayReplay = to, false; to == 0 {
		a.outcome = "ROLLED_BACK"
	}
	return a.hear(reply.CompensationErrors, true)
}

// commit first takes the head of a chain that other agents want too, so that some commits conflict.
func (a *agent) commit() error {
	head := fmt.Sprint("head/", a.random.IntN(2))
	err := a.batch(call{Step: rig.Step("kv.list", `{"prefix":%q}`, head), tag: a.newTag(), name: head}, call{Step: rig.Put(head, a.id), tag: a.id, name: head})
	if err != nil {
		return err
	}
	a.chained = true
	a.trap.pass(atCommit)
	reply, err := sendMaybeTwice(a, (*client.Client).CommitTransaction, &pb.CommitTransactionRequest{TransactionId: a.id})
	switch {
	case connect.CodeOf(err) == connect.CodeAborted && strings.Contains(err.Error(), head):
		a.count("commit conflicts")
		a.outcome, a.next = "FAILED", 0
		a.toldOfResidue = a.toldOfResidue || strings.Contains(err.Error(), "NEEDS_ATTENTION")
		return nil
	case err == nil && (!reply.Committed || reply.StepsCommitted != a.next-1):
		return fmt.Errorf("%d steps stood, and the commit took %d", a.next-1, reply.StepsCommitted)
	}
	a.outcome = "COMMITTED"
	return err
}
