package tools

import (
	"sync/atomic"
	"time"
)

const (
	// checkTime is how long one check may take, with timePerByte more for each byte of the arguments.
	checkTime   = time.Second
	timePerByte = 2 * time.Microsecond
)

// allowance is what one check has left. The library can be neither told to stop
// nor given an error, so a check that runs out ends by a panic with a *gaveUp.
type allowance struct {
	// late is set by a timer, which costs less than a look at the clock for each value.
	late *atomic.Bool
	// steps counts the calls of step.
	steps int
	// backtracking is the time left for that sort of pattern.
	backtracking time.Duration
}

// gaveUp is why a check has no verdict.
type gaveUp struct {
	// lacked is "time", "memory" or "digits".
	lacked string
	// pattern and text are set if it happened in a match.
	pattern, text string
}

// step ends the check if its time is up.
func (a *allowance) step() {
	a.steps++
	if a.late.Load() {
		panic(&gaveUp{lacked: "time"})
	}
}

// within runs check with a new allowance.
func (a *allowance) within(limit time.Duration, check func()) (stopped *gaveUp) {
	late := new(atomic.Bool)
	*a = allowance{late: late, backtracking: patternTime}
	timer := time.AfterFunc(limit, func() { late.Store(true) })
	defer func() {
		timer.Stop()
		cause := recover()
		if stopped, _ = cause.(*gaveUp); cause != nil && stopped == nil {
			panic(cause)
		}
	}()
	check()
	return nil
}
