package crash

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tidwall/gjson"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// saga runs a caller until its saga has ended, and keeps what the code saw in all its lives.
type saga struct {
	*agent
	script
	// planned has each step as the round's check knows it.
	planned map[string]call
	// deaths is how often the caller may still be killed, and aim is where next.
	deaths int
	aim    point

	// returned has what each step first returned to the code.
	returned map[string]event
	// pending is the step that the caller in progress waits for, unless that has returned before.
	pending string
	// diedIn counts the deaths during each step, and doubts how often it was then in doubt.
	diedIn, doubts map[string]int
	// settled has the keys of what a person has undone.
	settled map[string]bool
	// asked is the outcome that the code has asked for.
	asked string
}

func (a *agent) runSaga() error {
	s := newSaga(a)
	for a.outcome == "" {
		s.pending = ""
		verdict, err := s.runCaller()
		switch {
		case err != nil:
		case verdict.Result == "":
			// Sometimes the next caller finds the dead one's hold, and sometimes it has lapsed.
			time.Sleep(soonWithin(a.random, time.Second))
		case verdict.Result == stoppedByResidue:
			err = s.clearResidue()
		case verdict.Result != s.asked:
			err = fmt.Errorf("the code asked for %q, and Run returned: %s", s.asked, verdict.Error)
		default:
			a.outcome = verdict.Result
		}
		if err != nil {
			return err
		}
	}
	a.count("sagas " + a.outcome)
	return a.attend()
}

func newSaga(a *agent) *saga {
	s := &saga{
		agent: a, ID: a.id, Node: a.front.Address, Service: a.service.URL(), GivesUp: a.random.IntN(3) == 0,
		planned: map[string]call{}, deaths: a.random.IntN(5), returned: map[string]event{}, diedIn: map[string]int{}, doubts: map[string]int{},
		settled: map[string]bool{},
	}
	a.next = 1
	for range 2 + a.random.IntN(8) {
		c := a.inventWrite()
		step := scripted{Name: strings.TrimPrefix(c.tag, a.id+"#"), Vital: a.random.IntN(3) == 0}
		if a.random.IntN(3) > 0 {
			c.Step = &pb.Step{ToolName: pick(a, idempotent, idempotent, undoneByKey, undoneByKey, plain, plain, plain, readOnly, readOnly, irreversible)}
			step.Refuses, step.Stumbles = a.random.IntN(10) == 0, a.random.IntN(10) == 0
		}
		step.Tool, step.Arguments = c.ToolName, c.ArgumentsJson
		s.Steps, s.planned[step.Name] = append(s.Steps, step), c
		a.ran[c.tag] = 1
	}
	a.note("%+v", s.script)
	return s
}

func (s *saga) step(name string) scripted {
	return s.Steps[slices.IndexFunc(s.Steps, func(step scripted) bool { return step.Name == name })]
}

// witness checks a point that the code has reached against all that it saw before.
func (s *saga) witness(e event) error {
	s.note("%s: %s %s %s %s", e.At, e.Step, e.Key, e.Result, e.Error)
	first, returned := s.returned[e.Step]
	switch {
	case e.At == beforeStep && !returned:
		s.pending = e.Step
	case e.At == beforeEffect && returned:
		return fmt.Errorf("step %s had returned, and ran again", e.Step)
	case e.At == afterStep && returned && e != first:
		return fmt.Errorf("step %s had returned %+v, and now %+v", e.Step, first, e)
	case e.At == afterStep && !returned:
		return s.takeResult(e)
	case e.At == committing:
		s.asked = "COMMITTED"
		s.trap.pass(atCommit)
	case e.At == rollingBack:
		s.asked = "ROLLED_BACK"
		s.trap.pass(atRollback)
	}
	return nil
}

// takeResult adds a step to those that the round's check holds the world to.
func (s *saga) takeResult(e event) error {
	s.progressed()
	s.returned[e.Step], s.pending = e, ""
	step, c := s.step(e.Step), s.planned[e.Step]
	mayFail := step.Refuses || step.Tool == "hold" || step.Tool == "charge"
	switch {
	case e.Error != "" && mayFail:
		s.count("saga steps that failed")
		return nil
	case e.Error != "" || step.Refuses:
		return fmt.Errorf("step %+v returned %+v", step, e)
	case strings.HasPrefix(step.Tool, functionPrefix) && !gjson.Get(e.Result, "id").Exists():
		return fmt.Errorf("step %s lost its result: %+v", e.Step, e)
	}
	s.count("saga steps")
	c.output = e.Result
	s.place(s.next, c)
	s.next++
	return nil
}

func (s *saga) died(last event) {
	s.note("killed")
	s.count("callers killed " + string(last.At))
	s.deaths--
	if s.pending == "" {
		return
	}
	s.diedIn[s.pending]++
	// An idempotent function and a tool of the node act once, however often their caller dies.
	if c := s.planned[s.pending]; slices.Contains([]string{undoneByKey, plain, irreversible}, c.ToolName) {
		s.ran[c.tag]++
	}
}

// clearResidue plays the person who is called to a saga: it undoes by hand what the node cannot.
func (s *saga) clearResidue() error {
	// An undo of the node's that failed needs only time.
	time.Sleep(200 * time.Millisecond)
	state, err := sendOnce(s.agent, (*client.Client).InspectTransaction, &pb.InspectTransactionRequest{TransactionId: s.id, PageSize: 1})
	for _, residue := range state.GetResidue() {
		if !residue.NeedsPerson {
			continue
		}
		s.note("residue %v", residue)
		if err := s.justify(residue); err != nil {
			return err
		}
		if err := takeBack(s.ctx, s.Service, s.step(residue.CallId).Tool, residue.Key); err != nil {
			return err
		}
		// If the reply is lost, the next run tells what is left.
		_, err = sendOnce(s.agent, (*client.Client).ResolveTransaction, &pb.ResolveTransactionRequest{TransactionId: s.id, StepId: residue.StepId})
		s.note("resolve: %v", err)
		break
	}
	if errors.Is(err, errLost) {
		return nil
	}
	return err
}

// justify allows a person to be needed only for an irreversible step that is rolled
// back, or once for each death during a step that nothing else can settle.
func (s *saga) justify(residue *pb.Residue) error {
	name := residue.CallId
	tool := s.planned[name].GetToolName()
	_, returned := s.returned[name]
	switch {
	case s.settled[residue.Key]:
	case tool == irreversible && returned && s.asked == "ROLLED_BACK":
		s.count("irreversible saga steps left to a person")
	case (tool == plain || tool == irreversible) && !returned && s.doubts[name] < s.diedIn[name]:
		s.count("saga steps in doubt")
		s.doubts[name]++
	case tool == idempotent && s.step(name).Refuses && s.diedIn[name] > 0:
		// The refusal of a later try says nothing of the one in which its caller died.
		s.count("saga steps in doubt")
	default:
		return fmt.Errorf("no death of the caller explains this residue: %v", residue)
	}
	s.settled[residue.Key] = true
	return nil
}
