// Package servers builds, starts and stops the programs that tests and benchmarks run, above all the node.
package servers

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"
)

const (
	startPatience = 2 * time.Minute
	stopPatience  = 10 * time.Second
)

// Process is a program that has been started.
type Process struct {
	*exec.Cmd
	// Exited is closed once it has exited.
	Exited <-chan struct{}

	// Its output is the file log, from the byte logStart on.
	log      string
	logStart int64
}

// Launch starts cmd with its output added to the file log, and does not wait for it.
func Launch(cmd *exec.Cmd, log string) (*Process, error) {
	file, err := os.OpenFile(log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	start, err := file.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}
	cmd.Stdout, cmd.Stderr = file, file
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	exited := make(chan struct{})
	go func() { _ = cmd.Wait(); close(exited) }()
	return &Process{Cmd: cmd, Exited: exited, log: log, logStart: start}, nil
}

// Start runs cmd in dir, with its output in a file there, and returns once ready
// succeeds. stop is the process's [Process.Stop].
func Start(ctx context.Context, cmd *exec.Cmd, dir string, ready func(output []byte) error) (stop func(), err error) {
	cmd.Dir = dir
	p, err := Launch(cmd, filepath.Join(dir, filepath.Base(cmd.Path)+".log"))
	if err != nil {
		return nil, err
	}
	if err := p.Await(ctx, ready); err != nil {
		p.Stop()
		return nil, err
	}
	return p.Stop, nil
}

// Printed is the process's output so far.
func (p *Process) Printed() ([]byte, error) {
	text, err := os.ReadFile(p.log)
	return text[min(p.logStart, int64(len(text))):], err
}

// Await tries ready until it succeeds, the process exits or time runs out.
func (p *Process) Await(ctx context.Context, ready func(output []byte) error) error {
	ctx, cancel := context.WithTimeout(ctx, startPatience)
	defer cancel()
	for gone := false; ; {
		output, err := p.Printed()
		if err == nil {
			err = ready(output)
		}
		if err == nil {
			return nil
		} else if gone || ctx.Err() != nil {
			last := strings.TrimSpace(string(output[max(len(output)-2000, 0):]))
			return fmt.Errorf("%s did not get ready: %w\n%s", filepath.Base(p.Path), err, last)
		}
		select {
		case <-p.Exited:
			gone = true
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// Stop interrupts the process, kills it if it lingers, and waits for it.
func (p *Process) Stop() {
	if p.Process.Signal(os.Interrupt) == nil {
		select {
		case <-p.Exited:
		case <-time.After(stopPatience):
		}
	}
	p.Kill()
}

// Kill ends the process at once, if it still runs, and waits for it.
func (p *Process) Kill() {
	_ = p.Process.Kill()
	<-p.Exited
}

// FreeAddress is a loopback host and port that nothing listens on.
func FreeAddress() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return listener.Addr().String(), listener.Close()
}
