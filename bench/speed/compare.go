package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"time"
)

// work is a kind of transaction.
type work struct {
	name, title string
	steps       int
	// lumps is set if a transaction must run whole, and crowds if many agents run it too.
	lumps, crowds bool
	// byTime is set if one agent's figure is the median time, and not steps per second.
	byTime bool
	// pause comes before each step, and is not timed.
	pause time.Duration
}

var (
	single     = work{name: "single", title: "one step at a time", steps: 20, crowds: true, byTime: true}
	paused     = work{name: "paused", title: "one step after a pause of half a second", steps: 20, byTime: true, pause: 500 * time.Millisecond}
	httpStep   = work{name: "http", title: "one HTTP step at a time", steps: 20, byTime: true}
	backToBack = work{name: "saga", title: "the caller's steps, back to back", steps: 100, crowds: true}
	batch      = work{name: "batch", title: "batches of 100 store steps", steps: 100, lumps: true, crowds: true}
	jump       = work{name: "jump", title: "a jump over 1,000 store steps", steps: 1, lumps: true, byTime: true}
	early      = work{name: "early", title: "step 100 of a transaction", steps: 20, byTime: true}
	late       = work{name: "late", title: "step 20,000 of a transaction", steps: 20, byTime: true}

	works = []work{single, paused, httpStep, backToBack, batch, jump, early, late}
)

const (
	crowd = 256
	// crowdSettles is the longest wait for a crowd to finish its first transactions.
	crowdSettles = 12 * time.Second
)

// side is a system under measurement.
type side struct {
	name, title string
	// program must be on PATH, and advice says how to get it there.
	program, advice string
	start           func(context.Context, *lab) (map[work]transaction, error)
}

var sides = []side{
	{name: "agenttx", title: "agenttx", start: startAgentTx},
	{name: "earlier", title: "an earlier build", start: startEarlier},
	{name: "floor", title: "the floor", start: startFloor},
	{"textbook", "the textbook saga", "temporal", "install the Temporal CLI", startTextbook},
	{"dbos", "DBOS", "postgres", "install PostgreSQL (Debian keeps it in /usr/lib/postgresql/*/bin)", startDBOS},
	{"restate", "Restate", "restate-server", "run npm install -g @restatedev/restate-server", startRestate},
}

// cell is one figure of the table.
type cell struct {
	side   string
	work   work
	agents int
}

// results holds each cell's measurements by repeat.
type results map[cell]map[int]measurement

// choose picks from all by the names in a flag's list.
func choose[T any](flag, list string, all []T, name func(T) string) (chosen []T, err error) {
	wanted, known := strings.Split(strings.ToLower(strings.ReplaceAll(list, " ", "")), ","), []string{}
	for _, item := range all {
		known = append(known, name(item))
		if slices.Contains(wanted, name(item)) {
			chosen = append(chosen, item)
		}
	}
	for _, name := range wanted {
		if !slices.Contains(known, name) {
			return nil, fmt.Errorf("%s has %q: choose from %s", flag, name, strings.Join(known, ", "))
		}
	}
	return chosen, nil
}

func compare(ctx context.Context, l *lab, o options) error {
	sides, badSide := choose("-sides", o.sides, sides, func(s side) string { return s.name })
	works, badWork := choose("-rows", o.works, works, func(w work) string { return w.name })
	counts, err := choose("-agents", o.agents, []int{1, 16, crowd}, strconv.Itoa)
	for _, s := range sides {
		if _, missing := exec.LookPath(s.program); s.program != "" && missing != nil {
			err = errors.Join(err, fmt.Errorf("%s is not on PATH: %s, or leave %s out of -sides", s.program, s.advice, s.name))
		}
	}
	if err = errors.Join(badSide, badWork, err); err != nil {
		return err
	}

	transactions, rows := map[string]map[work]transaction{}, [][]cell{}
	for _, s := range sides {
		fmt.Fprintln(os.Stderr, "starting", s.title)
		if transactions[s.name], err = s.start(ctx, l); err != nil {
			return fmt.Errorf("%s: %w", s.title, err)
		}
		transactions[s.name][paused] = transactions[s.name][single]
	}
	for _, w := range works {
		for _, count := range counts {
			var row []cell
			for _, s := range sides {
				if transactions[s.name][w] != nil && (count == 1 || w.crowds) {
					row = append(row, cell{s.name, w, count})
				}
			}
			if row != nil {
				rows = append(rows, row)
			}
		}
	}
	if len(rows) == 0 {
		return errors.New("none of these sides has one of these rows for these numbers of agents")
	}
	setting, err := l.describe(ctx)
	if err != nil {
		return err
	}
	measured, err := interleave(ctx, o, rows, transactions)
	if err != nil {
		return err
	}
	fmt.Printf("%s\n\n%s\n%s", setting, measured.figures(sides, rows), measured.comparisons())
	if o.plot == "" {
		return nil
	}
	return os.WriteFile(o.plot, []byte(measured.plot()), 0o644)
}

// interleave measures each row's sides one after another, starting with another
// side in each repeat, so that a machine's slow spell falls on all of them.
func interleave(ctx context.Context, o options, rows [][]cell, transactions map[string]map[work]transaction) (results, error) {
	const warmUp = -1
	measured := results{}
	for repeat := warmUp; repeat < o.repeats; repeat++ {
		for _, row := range rows {
			for i := range row {
				c, duration := row[(i+repeat+1)%len(row)], o.duration
				switch {
				// Getting a crowd under way and home again takes far longer than measuring it.
				case c.agents == crowd && (repeat%2 != 0 || repeat > 0 && c.side == "textbook"):
					continue
				case c.agents == crowd:
					duration *= 2
				case repeat == warmUp:
					duration /= 4
				case c.work.pause > 0:
					duration = 8 * c.work.pause
				}
				m, err := measure(ctx, transactions[c.side][c.work], c.work, c.agents, duration)
				if err != nil {
					return nil, fmt.Errorf("%s, %s, %d agents: %w", c.side, c.work.title, c.agents, err)
				}
				if repeat == warmUp {
					continue
				} else if measured[c] == nil {
					measured[c] = map[int]measurement{}
				}
				measured[c][repeat] = m
				fmt.Fprintf(os.Stderr, "%d/%d %-6s %3d agents %-8s %8s ms %8s steps/s\n",
					repeat+1, o.repeats, c.work.name, c.agents, c.side, figure(milliseconds(m.median)), figure(m.perSecond))
				time.Sleep(50 * time.Millisecond) // for what a server does after it has answered
			}
		}
	}
	return measured, nil
}
