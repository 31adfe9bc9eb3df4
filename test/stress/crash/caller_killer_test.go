package crash

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"
)

// runCaller is one life of a saga's caller. It returns what Run returned, or nothing if it was killed first.
func (s *saga) runCaller() (verdict event, err error) {
	s.takeAim()
	text, _ := json.Marshal(s.script) // it has only text and flags
	self, err := os.Executable()
	if err != nil {
		return verdict, err
	}
	var complaints strings.Builder
	cmd := exec.CommandContext(s.ctx, self)
	cmd.Env, cmd.Stderr = append(os.Environ(), scriptVariable+"="+string(text)), &complaints
	goOn, err := cmd.StdinPipe()
	if err != nil {
		return verdict, err
	}
	printed, err := cmd.StdoutPipe()
	if err != nil {
		return verdict, err
	}
	if err := cmd.Start(); err != nil {
		return verdict, err
	}
	kill := func() { _ = cmd.Process.Kill() } // it may have ended

	var last event
	doomed := false
	for events := json.NewDecoder(printed); err == nil; {
		var e event
		if events.Decode(&e) != nil {
			break
		}
		last = e
		if err = s.witness(e); err != nil {
			kill()
		} else if !doomed {
			doomed = s.strike(e, kill)
		}
		_, _ = goOn.Write([]byte{0}) // it may be dead
	}
	exit := cmd.Wait()
	switch {
	case err != nil || last.At == afterRun:
		return last, err
	case s.ctx.Err() != nil:
		return verdict, fmt.Errorf("stuck %s", last.At)
	case !doomed || complaints.Len() > 0:
		return verdict, fmt.Errorf("the caller ended by itself: %w\n%s", exit, &complaints)
	}
	s.died(last)
	return verdict, nil
}

// takeAim picks the kind of point at which the next caller may die, so that late ones get their share.
func (s *saga) takeAim() {
	s.aim, s.DiesAfter = "", ""
	if s.deaths == 0 {
		return
	}
	points := []point{committing, committing}
	if s.GivesUp || s.asked == "ROLLED_BACK" {
		points = []point{rollingBack, beforeUndo, beforeUndo, afterUndo, afterUndo}
	}
	if s.asked == "" {
		points = append(points, beforeStep, beforeEffect, beforeEffect, afterEffect, afterEffect, afterStep, afterStep)
	}
	if s.aim = pick(s.agent, points...); s.aim == afterStep && s.random.IntN(3) > 0 {
		// The last step is the one that a commit could leave out.
		s.aim, s.DiesAfter = "", pick(s.agent, pick(s.agent, s.Steps...), s.Steps[len(s.Steps)-1]).Name
	}
}

// strike may kill a caller that waits at a point, there or a little later.
func (s *saga) strike(e event, kill func()) (doomed bool) {
	switch {
	case e.At == afterStep && e.Step == s.DiesAfter:
		s.count("callers that killed themselves")
		s.trap.pass(atCaller)
	case e.At != s.aim:
		return false
	case e.At == beforeEffect && s.step(e.Step).lands() && s.random.IntN(4) > 0:
		s.count("callers killed with a request in flight")
		s.cutOff.Store(e.Key, kill)
	case e.Step != "" && s.random.IntN(2) == 0:
		return false
	case e.At == beforeStep || e.Step == "" || s.random.IntN(4) == 0:
		s.trap.pass(atCaller)
		time.AfterFunc(soonWithin(s.random, 30*time.Millisecond), kill)
	default:
		if dead, sprung := s.trap.pass(atCaller); sprung && s.random.IntN(2) == 0 {
			<-dead // the node goes first, and never learns of this death
		}
		kill()
	}
	return true
}

// lands reports that the step sends a request which is safe to land after its caller's death.
func (step scripted) lands() bool { return step.Tool == undoneByKey && !step.Refuses && !step.Stumbles }
