// Package servers starts and stops the programs that the benchmarks measure.
package servers

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"
)

const patience = time.Minute

// Start runs cmd, with its output in a file of dir, and returns once ready
// succeeds. stop interrupts the process and waits for it.
func Start(ctx context.Context, cmd *exec.Cmd, dir string, ready func(log []byte) error) (stop func(), err error) {
	name := filepath.Base(cmd.Path)
	log, err := os.CreateTemp(dir, name+"-*.log")
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, log, log
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	go func() { _ = cmd.Wait(); close(exited) }()
	stop = func() {
		if cmd.Process.Signal(os.Interrupt) == nil {
			select {
			case <-exited:
			case <-time.After(10 * time.Second):
			}
		}
		_ = cmd.Process.Kill() // it has usually exited
		<-exited
	}

	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for gone := false; ; {
		output, err := os.ReadFile(log.Name())
		if err == nil {
			err = ready(output)
		}
		if err == nil {
			return stop, nil
		} else if gone || ctx.Err() != nil {
			stop()
			return nil, fmt.Errorf("%s did not get ready: %w\n%s", name, err, bytes.TrimSpace(output[max(len(output)-2000, 0):]))
		}
		select {
		case <-exited:
			gone = true
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// FreeAddress is a loopback host and port that nothing listens on.
func FreeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
