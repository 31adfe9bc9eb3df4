package main

import (
	"cmp"
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// A transaction runs from begin to commit, and counts its steps through the agent.
type transaction func(ctx context.Context, a *agent) error

// measurement is how one side did at one work, once.
type measurement struct {
	// median is of the steps that were timed singly, and is 0 if none was.
	median time.Duration
	// perSecond includes the time of begins and commits.
	perSecond float64
}

// window is the time during which steps count.
type window struct {
	open, over atomic.Bool
	steps      atomic.Int64
}

// agent runs one transaction after another.
type agent struct {
	*window
	// id and steps are the current transaction's.
	id    string
	steps int
	pause time.Duration

	underWay func()
	times    []time.Duration
}

// agents finds an agent by its transaction's id, for steps that a peer's worker runs.
var agents sync.Map

// countStep counts a step of a transaction, and reports whether to take another.
func countStep(id string) bool {
	a, _ := agents.Load(id)
	return a.(*agent).count(1)
}

func (a *agent) count(steps int) (goOn bool) {
	a.underWay()
	if a.open.Load() {
		a.window.steps.Add(int64(steps))
	}
	return !a.over.Load()
}

// oneAtATime takes the transaction's steps, and times each.
func (a *agent) oneAtATime(step func(n int) error) error {
	return repeat(a.steps, func(n int) (bool, error) {
		time.Sleep(a.pause)
		began := time.Now()
		if err := step(n); err != nil {
			return false, err
		}
		if a.open.Load() {
			a.times = append(a.times, time.Since(began))
		}
		return a.count(1), nil
	})
}

// measure has some agents repeat a transaction. Counting starts once each has
// taken a step, and their first transactions differ in length, so that they do
// not begin and commit in step. A crowd is also given time to finish those, or
// all of it would be at its first steps. A work in lumps is instead counted from
// the first begin to the last commit.
func measure(ctx context.Context, run transaction, w work, count int, duration time.Duration) (measurement, error) {
	ctx, cancel := context.WithTimeout(ctx, duration+3*time.Minute)
	defer cancel()
	group, ctx := errgroup.WithContext(ctx)
	shared, team, underWay := &window{}, make([]*agent, count), make(chan struct{}, count)
	shared.open.Store(w.lumps)
	var firstRound sync.WaitGroup
	firstRound.Add(count)
	began := time.Now()
	for i := range team {
		a := &agent{window: shared, steps: w.steps, pause: w.pause, underWay: sync.OnceFunc(func() { underWay <- struct{}{} })}
		team[i] = a
		if !w.lumps {
			a.steps -= i * w.steps / count
		}
		group.Go(func() (err error) {
			finishedOne := sync.OnceFunc(firstRound.Done)
			for goOn := true; goOn; goOn = err == nil && !a.over.Load() {
				a.id = newID()
				agents.Store(a.id, a)
				err = run(ctx, a)
				a.steps = w.steps
				finishedOne()
			}
			return err
		})
	}
	if !w.lumps {
		for range team {
			await(ctx, underWay)
		}
		if count == crowd {
			settling, settled := context.WithTimeout(ctx, crowdSettles)
			go func() { firstRound.Wait(); settled() }()
			<-settling.Done()
		}
		began = time.Now()
		shared.open.Store(true)
	}
	await(ctx, time.After(duration))
	for shared.steps.Load() == 0 && ctx.Err() == nil {
		time.Sleep(time.Millisecond)
	}
	shared.open.Store(w.lumps)
	shared.over.Store(true)
	elapsed, interrupted := time.Since(began), context.Cause(ctx)
	err := group.Wait()
	if w.lumps {
		elapsed = time.Since(began)
	}
	var times []time.Duration
	for _, a := range team {
		times = append(times, a.times...)
	}
	return measurement{median(times), float64(shared.steps.Load()) / elapsed.Seconds()}, cmp.Or(err, interrupted)
}

func newID() string { return strconv.FormatUint(rand.Uint64(), 36) }

func await[T any](ctx context.Context, event <-chan T) {
	select {
	case <-event:
	case <-ctx.Done():
	}
}

func median[T ~int64 | ~float64](values []T) T {
	if len(values) == 0 {
		return 0
	}
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

var errWrongAnswer = errors.New("a step's answer is not what it was given")

// echoed checks a step that should answer with its own number.
func echoed(sent, got int, err error) error {
	if err == nil && got != sent {
		return errWrongAnswer
	}
	return err
}

// repeat takes steps back to back, until one answers false.
func repeat(steps int, step func(n int) (goOn bool, err error)) (err error) {
	for n, goOn := 1, true; goOn && err == nil && n <= steps; n++ {
		goOn, err = step(n)
	}
	return err
}
