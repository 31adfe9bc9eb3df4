// Command onboarding shows a saga being undone. It opens a file for a
// new customer, the welcome mail is refused, and the file is deleted by the id
// that the node stored.
//
//	go run ./examples/onboarding [-address 127.0.0.1:50051]
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"os"
	"os/signal"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/examples/internal/examplenode"
)

func main() {
	address := flag.String("address", "", "a running node; without it, one is started for this run")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := examplenode.With(ctx, *address, func(address string) error { return tell(ctx, address, os.Stdout) }); err != nil {
		log.Fatal(err)
	}
}

// onboard is the saga.
func onboard(tx *client.Saga, office office, email string) error {
	_, err := client.Step(tx, "check-address", client.Action[bool]{
		ReadOnly: true,
		Do:       func(context.Context) (bool, error) { return true, office.check(email) },
	})
	if err != nil {
		return err
	}
	fileID, err := client.Step(tx, "create-file", client.Action[string]{
		Do:   func(context.Context) (string, error) { return office.createFile(email) },
		Undo: func(_ context.Context, id string) error { return office.deleteFile(id) },
	})
	if err != nil {
		return err
	}
	_, err = client.Step(tx, "send-mail", client.Action[bool]{
		Irreversible: true,
		Do:           func(context.Context) (bool, error) { return true, office.sendMail(email, fileID) },
	})
	return err
}

// tell onboards one customer whose mail arrives and one whose mail does not.
func tell(ctx context.Context, address string, out io.Writer) error {
	dir, err := os.MkdirTemp("", "onboarding-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	node := client.New(address)
	for _, email := range []string{"open@example.com", fullMailbox} {
		id := "onboarding-" + rand.Text()[:8]
		fmt.Fprintf(out, "Onboarding %s as %s\n", email, id)
		err := node.Run(ctx, id, func(tx *client.Saga) error { return onboard(tx, office{dir, out}, email) })
		if err != nil && !errors.Is(err, client.ErrRolledBack) {
			return err
		}
		story, err := node.Inspect(ctx, id)
		if err != nil {
			return err
		}
		fmt.Fprintf(out, "The node has it as %s, as `agenttx inspect` shows:\n", story.Status)
		for _, step := range story.Steps {
			fmt.Fprintf(out, "  %d %-13s %-9s %s%s\n", step.StepId, step.ToolName, step.State, step.OutputJson, step.Failure.GetError())
		}
		fmt.Fprintln(out)
	}
	files, err := os.ReadDir(dir)
	fmt.Fprintf(out, "Files left: %d\n", len(files))
	return err
}
