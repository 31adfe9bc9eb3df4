package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/agenttx-go/agenttx/test/servers"
)

// node is an agenttx process in a temporary folder, and the terminal of the person who approves.
type node struct {
	binary, dir, address string
	// approver is the variable with the token that the node and the person have, and the agent has not.
	approver string
	process  *servers.Process
	out      *log.Logger
}

func startNode(ctx context.Context, binary string, out *log.Logger) (n *node, err error) {
	n = &node{address: "127.0.0.1:0", approver: "AGENTTX_APPROVER_TOKEN=" + rand.Text(), out: out}
	if n.binary, err = servers.Binary(binary); err != nil {
		return nil, err
	}
	if n.dir, err = os.MkdirTemp("", "agenttx-refund-"); err != nil {
		return nil, err
	}
	if err := n.restart(ctx); err != nil {
		return nil, errors.Join(err, n.close())
	}
	return n, nil
}

// restart kills the process if it runs, and starts it on the same data and port.
func (n *node) restart(ctx context.Context) (err error) {
	n.kill()
	cmd := servers.Serve(n.binary, filepath.Join(n.dir, "data"), "--listen-addr", n.address)
	cmd.Env = n.environment()
	if n.process, err = servers.Launch(cmd, filepath.Join(n.dir, "log")); err != nil {
		return err
	}
	var listens servers.Addresses
	err = n.process.Await(ctx, listens.Read)
	n.address = listens.Address
	return err
}

// environment leaves out the user's own settings, which could name a real node or cluster.
func (n *node) environment() []string {
	variables := []string{n.approver, "AGENTTX_LISTEN_ADDR=" + n.address}
	for _, variable := range os.Environ() {
		if !strings.HasPrefix(variable, "AGENTTX_") && !strings.HasPrefix(variable, "TEMPORAL_") {
			variables = append(variables, variable)
		}
	}
	return variables
}

func (n *node) kill() {
	if n.process != nil {
		n.process.Kill()
	}
}

func (n *node) close() error {
	n.kill()
	return os.RemoveAll(n.dir)
}

// command shows a command and its output. A refusal is part of the story, and no error.
func (n *node) command(ctx context.Context, line string) (output string, err error) {
	n.out.Print("\n$ agenttx ", line)
	cmd := exec.CommandContext(ctx, n.binary, strings.Fields(line)...)
	cmd.Env = n.environment()
	printed, err := cmd.CombinedOutput()
	n.out.Printf("%s", printed)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		n.out.Printf("(%v)", exit)
		err = nil
	}
	return string(printed), err
}

func (n *node) commands(ctx context.Context, lines ...string) error {
	for _, line := range lines {
		if _, err := n.command(ctx, line); err != nil {
			return err
		}
	}
	return nil
}

// readDiff shows the diff, and returns its digest.
func (n *node) readDiff(ctx context.Context) (digest string, err error) {
	diff, err := n.command(ctx, "diff "+id)
	if err != nil {
		return "", err
	}
	found := regexp.MustCompile(`(?m)^Digest: (\w+)`).FindStringSubmatch(diff)
	if found == nil {
		return "", fmt.Errorf("the diff of %s has no digest", id)
	}
	return found[1], nil
}
