package servers

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
)

// Binary is the absolute form of path or, if path is empty, agenttx built from this checkout into dir.
func Binary(ctx context.Context, path, dir string) (string, error) {
	if path != "" {
		found, err := exec.LookPath(path)
		if err != nil {
			return "", err
		}
		return filepath.Abs(found)
	}
	root, err := exec.CommandContext(ctx, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/agenttx-go/agenttx").Output()
	if err != nil {
		return "", fmt.Errorf("find the source of agenttx (run this in a clone, or give -agenttx): %w", err)
	}
	path = filepath.Join(dir, "agenttx.exe") // Windows needs the suffix, and the others do not mind
	build := exec.CommandContext(ctx, "go", "build", "-ldflags=-s -w", "-o", path, "./cmd/agenttx")
	build.Dir = string(bytes.TrimSpace(root))
	if output, err := build.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build agenttx: %w\n%s", err, output)
	}
	return path, nil
}

// Node is a running agenttx node.
type Node struct {
	Binary, DataDir          string
	Address, TemporalAddress string
	Stop                     func()
}

var addresses = regexp.MustCompile(`(?ms)^  API +(\S+).*^  Temporal +(\S+)`)

// StartNode runs a node on free ports, with the given tools file and otherwise its default settings.
func StartNode(ctx context.Context, binary, dir, tools string, flags ...string) (*Node, error) {
	toolsFile := filepath.Join(dir, "tools.yaml")
	if err := os.WriteFile(toolsFile, []byte(tools), 0o600); err != nil {
		return nil, err
	}
	node := &Node{Binary: binary, DataDir: filepath.Join(dir, "data")}
	cmd := exec.Command(binary, append([]string{"serve", "--data-dir", node.DataDir, "--tools-file", toolsFile,
		"--listen-addr", "127.0.0.1:0", "--temporal-port", "0", "--ui-port", "0"}, flags...)...)
	var err error
	node.Stop, err = Start(ctx, cmd, dir, func(log []byte) error {
		found := addresses.FindSubmatch(log)
		if found == nil || !bytes.HasSuffix(log, []byte("\n")) {
			return errors.New("it has not printed its addresses")
		}
		node.Address, node.TemporalAddress = string(found[1]), string(found[2])
		return nil
	})
	return node, err
}
