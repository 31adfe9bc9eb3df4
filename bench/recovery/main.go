// Command recovery counts what a mistake costs an agent on a real node, and how
// often the node blames the right step. It prints the tables of docs/recovery.md.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/test/servers"
)

func main() {
	binary := flag.String("agenttx", "", "the agenttx binary (default: built from this checkout)")
	plans := flag.Int("plans", 500, "random plans of each kind")
	seed := flag.Uint64("seed", 1_000_000, "the first random plan's seed")
	flag.Parse()
	if err := run(*binary, *seed, *plans); err != nil {
		fmt.Fprintln(os.Stderr, "recovery:", err)
		os.Exit(1)
	}
}

func run(binary string, seed uint64, plans int) error {
	if plans < 1 {
		return fmt.Errorf("-plans must be at least 1, not %d", plans)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	dir, err := os.MkdirTemp("", "agenttx-recovery-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if binary, err = servers.Binary(binary); err != nil {
		return err
	}
	service := newService()
	defer service.Close()
	node, err := servers.StartNode(ctx, binary, dir, service.tools())
	if err != nil {
		return err
	}
	defer node.Stop()

	w := &world{service: service, node: client.New(node.Address), address: node.Address, dataDir: node.DataDir}
	if err := w.printCosts(ctx); err != nil {
		return err
	}
	return w.printJumps(ctx, seed, plans)
}

func (w *world) printCosts(ctx context.Context) error {
	fmt.Println("| Trouble | Steps | Agent | Calls | Tool runs | Bytes sent | Bytes read | Ends |\n|---|--:|---|--:|--:|--:|--:|---|")
	for _, trouble := range []trouble{badValue, one503, hopeless} {
		habits := []habit{replays}
		if trouble == badValue {
			habits = append(habits, resends, restarts, copiesAndUpdates, copies)
		}
		for _, steps := range []int{8, 16, 32, 64} {
			for _, habit := range habits {
				cost, err := w.follow(ctx, steps, trouble, habit)
				if err != nil {
					return err
				}
				end := "aborted, nothing left"
				if cost.committed {
					end = "committed"
				}
				fmt.Printf("| %s | %d | %s | %d | %d | %d | %d | %s |\n", trouble, steps, habit, cost.calls, cost.runs, cost.sent, cost.read, end)
			}
		}
	}
	return nil
}

func (w *world) printJumps(ctx context.Context, seed uint64, plans int) error {
	fmt.Println("\n| Plans | Count | Certain, right | Certain, short | Certain, wrong | Guess, right | Guess, wrong | No cause given |\n|---|--:|--:|--:|--:|--:|--:|--:|")
	for kind, name := range []string{fair: "fair", ambiguous: "ambiguous", invented: "no cause"} {
		s, err := w.scoreJumps(ctx, seed, plans, clues(kind))
		if err != nil {
			return err
		}
		fmt.Printf("| %s | %d |", name, plans)
		for _, count := range []int{s.certainRight, s.certainShort, s.certainWrong, s.guessedRight, s.guessedWrong, s.noCause} {
			fmt.Printf(" %.1f%% |", 100*float64(count)/float64(plans))
		}
		fmt.Println()
	}
	return nil
}
