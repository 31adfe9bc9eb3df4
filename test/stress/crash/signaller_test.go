package crash

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"connectrpc.com/connect"
	temporal "go.temporal.io/sdk/client"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// signaller drives a transaction through Temporal alone, and waits for no step.
type signaller struct {
	*agent
	signals []signalled
}

// signalled is a step that was sent once. If it was not accepted, it may still have arrived.
type signalled struct {
	call
	accepted bool
}

func (a *agent) signal() error {
	s := &signaller{agent: a}
	err := s.startWorkflow()
	if err == nil && a.handsOver {
		err = a.acrossHandover(s.sendBurst)
	}
	for bursts := 1 + a.random.IntN(4); err == nil && bursts > 0; bursts-- {
		err = s.sendBurst()
		time.Sleep(upTo(a.random, 400*time.Millisecond))
	}
	if err != nil {
		return err
	}
	story, err := s.end(pick(a, "commit", "commit", "rollback"))
	if err != nil {
		return err
	}
	if err := s.checkOrder(story.Steps); err != nil {
		return err
	}
	a.count("signalled transactions " + a.outcome)
	return a.attend()
}

func (s *signaller) startWorkflow() error {
	for ; ; time.Sleep(20 * time.Millisecond) {
		l, err := s.awaitLife()
		if err != nil {
			return err
		}
		// A second start finds the first.
		if _, err = l.ExecuteWorkflow(l.ctx, temporal.StartWorkflowOptions{ID: s.id, TaskQueue: s.node.TaskQueue}, "AgentTransaction"); err == nil {
			return nil
		}
	}
}

func (s *signaller) send(name string, input any) (accepted bool, err error) {
	l, err := s.awaitLife()
	if err != nil {
		return false, err
	}
	refusal := l.SignalWorkflow(l.ctx, s.id, "", name, input)
	s.note("signal %s %s: %v", name, input, refusal)
	return refusal == nil, nil
}

// sendBurst sends steps without a step id, so that the node could not tell one that came twice.
func (s *signaller) sendBurst() error {
	for range 2 + s.random.IntN(5) {
		c := s.inventWrite()
		accepted, err := s.send("step", json.RawMessage(fmt.Sprintf(
			`{"tool_name":%q,"arguments":%s,"raw_context":%q,"on_failure":"report"}`, c.ToolName, c.ArgumentsJson, c.tag)))
		if err != nil {
			return err
		}
		s.signals = append(s.signals, signalled{c, accepted})
		s.progressed()
	}
	return nil
}

// end sends a commit or a rollback until one is accepted, and returns the transaction's story once it is over.
func (s *signaller) end(how string) (*pb.InspectTransactionResponse, error) {
	s.trap.pass(moment(how))
	for accepted := false; ; time.Sleep(100 * time.Millisecond) {
		if !accepted {
			var err error
			if accepted, err = s.send(how, json.RawMessage("{}")); err != nil {
				return nil, err
			}
		}
		story, err := sendOnce(s.agent, (*client.Client).InspectTransaction, &pb.InspectTransactionRequest{TransactionId: s.id})
		switch {
		case errors.Is(err, errLost), connect.CodeOf(err) == connect.CodeNotFound: // the workflow may not have begun yet
		case err != nil:
			return nil, err
		case how == "commit" && slices.ContainsFunc(story.Steps, failedForGood):
			// The node must refuse that commit.
			how, accepted = "rollback", false
		case slices.Contains([]string{"COMMITTED", "ROLLED_BACK", "FAILED"}, story.Status):
			s.outcome = map[string]string{"commit": "COMMITTED", "rollback": "ROLLED_BACK"}[how]
			if story.Status != s.outcome {
				return nil, fmt.Errorf("it should be %s: %v", s.outcome, story)
			}
			return story, nil
		}
	}
}

func interrupted(step *pb.StepRecord) bool { return step.Failure.GetInterrupted() }

func failedForGood(step *pb.StepRecord) bool { return step.Failure != nil && !interrupted(step) }

// checkOrder requires that each accepted signal ran once and in order, up to the first
// that failed, and that nothing else ran. The round's check then holds the world to these steps.
func (s *signaller) checkOrder(steps []*pb.StepRecord) error {
	steps = slices.DeleteFunc(steps, interrupted)
	s.next = 1
	for _, sent := range s.signals {
		if len(steps) == 0 || steps[0].RawContext != sent.tag {
			if sent.accepted {
				return fmt.Errorf("the signal %s was accepted, and in its place ran %v", sent.tag, steps)
			}
			s.count("signals unanswered, which did not run")
			continue
		}
		step := steps[0]
		steps = steps[1:]
		s.place(s.next, sent.call)
		if step.Failure != nil {
			s.count("signals that failed")
			s.ran[sent.tag]++
			if err := s.checkFailure(s.next); err != nil {
				return err
			}
			break
		}
		if err := s.succeeded(s.next, step.OutputJson); err != nil {
			return err
		}
		s.count("signals that ran")
		s.next++
	}
	if len(steps) > 0 {
		return fmt.Errorf("these ran twice, out of order or after a failure: %v", steps)
	}
	return nil
}
