// Package steady is a wall clock that never steps back. After the system's
// clock has, this one runs a tenth slower until the two agree again, so a
// deadline that was stored still comes at about its time.
package steady

import (
	"sync"
	"time"
)

var process clock

// Now is the time, in UTC and without a monotonic reading.
func Now() time.Time { return process.read(time.Now().UTC(), time.Since(started)) }

// Until is the time that is left before t.
func Until(t time.Time) time.Duration { return t.Sub(Now()) }

// Resume tells the clock of a time that it showed in an earlier run.
func Resume(shown time.Time) { process.read(shown.UTC(), time.Since(started)) }

// AfterJump is t or, if that is later, when the clock last jumped ahead, as it does when a laptop wakes up.
func AfterJump(t time.Time) time.Time {
	Now()
	process.mu.Lock()
	defer process.mu.Unlock()
	if process.jumped.After(t) {
		return process.jumped
	}
	return t
}

var started = time.Now()

type clock struct {
	mu sync.Mutex
	// wall is the latest reading that was ahead of this clock, and at the monotonic time of it.
	wall   time.Time
	at     time.Duration
	jumped time.Time
}

func (c *clock) read(wall time.Time, at time.Duration) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	if slowed := c.wall.Add((at - c.at) / 10 * 9); slowed.After(wall) {
		return slowed
	}
	if !c.wall.IsZero() && wall.Sub(c.wall) > at-c.at+time.Second {
		c.jumped = wall
	}
	c.wall, c.at = wall, at
	return wall
}
