// Command contracts shows a long job surviving a crash. It reviews 10,000
// documents in a child process, kills that after 9,900, and starts it again.
//
//	go run ./examples/contracts [-documents 1000] [-address 127.0.0.1:50051]
//
// With -id it is only the job, for you to kill. Kill the node too, if you like.
//
//	go run ./examples/contracts -id review-1
package main

import (
	"context"
	"crypto/rand"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/agenttx-go/agenttx/examples/internal/examplenode"
)

func main() {
	var j job
	flag.StringVar(&j.address, "address", "", "a running node; without it, one is started for this run, or with -id the default address is used")
	flag.IntVar(&j.documents, "documents", 10_000, "how many documents to review")
	flag.StringVar(&j.id, "id", "", "only run or resume the job with this id")
	flag.IntVar(&j.pauseAfter, "pause-after", 0, "with -id, wait after this document until standard input closes")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	var err error
	if j.id != "" {
		err = j.review(ctx)
	} else {
		err = examplenode.With(ctx, j.address, func(address string) error { return tell(ctx, address, j.documents, os.Stdout) })
	}
	if err != nil {
		log.Fatal(err)
	}
}

// tell runs the job, kills it near its end, and runs it again.
func tell(ctx context.Context, address string, documents int, out io.Writer) error {
	if documents < 2 {
		return fmt.Errorf("-documents is %d, and the story needs at least 2", documents)
	}
	j := job{address: address, id: "contracts-" + rand.Text()[:8], documents: documents, pauseAfter: documents * 99 / 100}
	fmt.Fprintf(out, "Reviewing %d documents as %s. Document %d is corrupt.\n", documents, j.id, documents/2)
	started := time.Now()
	first, err := j.start(ctx)
	if err != nil {
		return err
	}
	if _, err := first.until("paused"); err != nil {
		return err
	}
	if err := first.Process.Kill(); err != nil {
		return err
	}
	_ = first.Wait()
	fmt.Fprintf(out, "Killed the job after %d documents and %v.\n", len(first.analysed), since(started))

	j.pauseAfter, started = 0, time.Now()
	second, err := j.start(ctx)
	if err != nil {
		return err
	}
	if _, err := second.until("analysing"); err != nil {
		return err
	}
	fmt.Fprintf(out, "Started again, it was at document %s after %v.\n", second.analysed[0], since(started))
	summary, err := second.until("summary")
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "The two runs analysed %d documents in all.\n%s\n", len(first.analysed)+len(second.analysed), summary)
	return second.Wait()
}

func since(t time.Time) time.Duration { return time.Since(t).Round(time.Millisecond) }
