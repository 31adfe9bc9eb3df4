// Command speed measures agenttx beside its floor and its durable peers, or
// times each of its features. docs/performance.md has the method.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

type options struct {
	binary, earlier, sides, works, agents, plot, only, through string
	duration                                                   time.Duration
	repeats                                                    int
	features                                                   bool
}

func main() {
	var o options
	flag.StringVar(&o.binary, "agenttx", "", "the agenttx binary (default: built from this checkout)")
	flag.StringVar(&o.earlier, "earlier", "", "the binary of the side \"earlier\"")
	flag.StringVar(&o.sides, "sides", "agenttx,floor,textbook,dbos,restate", "what to measure")
	flag.StringVar(&o.works, "rows", "single,paused,http,saga,batch,jump,early,late", "the work to give them")
	flag.StringVar(&o.agents, "agents", "1,16,256", "the numbers of agents")
	flag.DurationVar(&o.duration, "duration", 700*time.Millisecond, "of one measurement; twice this with 256 agents")
	flag.IntVar(&o.repeats, "repeats", 5, "measurements of each figure")
	flag.StringVar(&o.plot, "plot", "", "write an SVG plot of the ratios to this file")
	flag.BoolVar(&o.features, "features", false, "time each feature through each interface instead")
	flag.StringVar(&o.only, "only", "", "with -features: a regular expression for the features to time")
	flag.StringVar(&o.through, "through", "", "with -features: a regular expression for the interfaces to time them through")
	flag.Parse()
	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "speed:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	if flag.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flag.Arg(0))
	} else if o.repeats < 1 || o.duration <= 0 {
		return errors.New("-repeats and -duration must be above 0")
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	l := newLab(o.binary)
	l.earlier = o.earlier
	defer l.close()
	if o.features {
		return timeFeatures(ctx, l, o)
	}
	return compare(ctx, l, o)
}
