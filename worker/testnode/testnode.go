// Package testnode gives a test a throwaway node. It runs in the test's own
// process, so it needs no binary and cannot outlive the test.
package testnode

import (
	"testing"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/config"
	"github.com/agenttx-go/agenttx/worker"
	"github.com/agenttx-go/agenttx/worker/tempnode"
)

// Node is a running node, and a client of it.
type Node struct {
	*client.Client
	// Address is the host and port of the API.
	Address string
	// Settings have every path filled in, such as FSRoot and OutboxPath.
	Settings config.Settings
}

// Start runs a node on free ports and in a temporary folder, until the test ends.
// It reads no variables and no settings file: changes set what is needed, such as ToolsFile.
func Start(t testing.TB, changes ...func(*config.Settings)) *Node {
	t.Helper()
	settings := tempnode.Settings(t.TempDir())
	for _, change := range changes {
		change(&settings)
	}
	settings, err := settings.Complete()
	if err != nil {
		t.Fatalf("start an agenttx node: %v", err)
	}
	node, err := worker.Start(t.Context(), settings)
	if err != nil {
		t.Fatalf("start an agenttx node: %v", err)
	}
	c := client.New(node.Address(), client.WithToken(settings.Token))
	t.Cleanup(func() {
		c.Close()
		if err := node.Close(); err != nil {
			t.Errorf("stop the agenttx node: %v", err)
		}
	})
	return &Node{Client: c, Address: node.Address(), Settings: settings}
}
