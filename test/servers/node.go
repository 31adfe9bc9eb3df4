package servers

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Serve is the command that runs a node on free ports and without the web UI, unless flags say otherwise.
func Serve(binary, dataDir string, flags ...string) *exec.Cmd {
	cmd := exec.Command(binary, append([]string{
		"serve", "--data-dir", dataDir, "--listen-addr", "127.0.0.1:0", "--temporal-port", "0", "--ui-port", "0",
	}, flags...)...)
	// A developer's own cluster is no place for tests.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(variable string) bool { return strings.HasPrefix(variable, "TEMPORAL_") })
	return cmd
}

// Addresses are what a node prints when it is ready.
type Addresses struct {
	// Address is the API's.
	Address, TemporalAddress, UIURL string
}

// Read takes the addresses from a node's output, or fails if the node is not ready.
// It does not write one that is unchanged, so others may read them during a restart.
func (a *Addresses) Read(output []byte) error {
	if !bytes.Contains(output, []byte("agenttx is ready")) {
		return errors.New("it has not printed its addresses")
	}
	for label, into := range map[string]*string{"API": &a.Address, "Temporal": &a.TemporalAddress, "Web UI": &a.UIURL} {
		if found := regexp.MustCompile(`(?m)^  ` + label + ` +(\S+)`).FindSubmatch(output); found != nil && *into != string(found[1]) {
			*into = string(found[1])
		}
	}
	return nil
}

// Node is a running node.
type Node struct {
	Addresses
	Binary, DataDir string
	Stop            func()
}

// StartNode runs a node in dir, with tools as its tools file, and waits until it is ready.
func StartNode(ctx context.Context, binary, dir, tools string, flags ...string) (*Node, error) {
	toolsFile := filepath.Join(dir, "tools.yaml")
	if err := os.WriteFile(toolsFile, []byte(tools), 0o600); err != nil {
		return nil, err
	}
	node := &Node{Binary: binary, DataDir: filepath.Join(dir, "data")}
	var err error
	node.Stop, err = Start(ctx, Serve(binary, node.DataDir, append(flags, "--tools-file", toolsFile)...), dir, node.Read)
	return node, err
}
