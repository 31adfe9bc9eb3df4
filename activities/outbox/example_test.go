package outbox_test

import (
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/agenttx-go/agenttx/activities/outbox"
)

// After a crash nobody knows whether a line was written, so it is appended again. It still stands once.
func ExampleFile_Append() {
	dir, err := os.MkdirTemp("", "agenttx-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)
	file := &outbox.File{Path: filepath.Join(dir, "outbox.jsonl")}
	lines := [][]byte{outbox.Line("order-7", 2, "email", `{"subject":"Booked"}`, "key-1")}

	var since *int64 // a node keeps this in its store
	for range 2 {
		if err := file.Append(lines, since, func(size int64) error { since = &size; return nil }); err != nil {
			log.Fatal(err)
		}
	}
	written, err := os.ReadFile(file.Path)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Print(string(written))
	// Output:
	// {"transaction_id":"order-7","step_id":2,"channel":"email","payload":{"subject":"Booked"},"idempotency_key":"key-1"}
}
