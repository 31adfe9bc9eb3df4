// Package launch starts a node that outlives the process that needs it.
package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/gofrs/flock"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/config"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

const (
	maxLogBytes = 16 << 20
	pause       = 20 * time.Millisecond
	// startWait is well within the minute that a host gives a call.
	startWait = 45 * time.Second
)

// Node says how to reach a node, and how to start it.
type Node struct {
	// Client must not send a call again by itself.
	Client  *client.Client
	DataDir string
	// Args and Env are for this program's serve command.
	Args, Env []string
}

// Ensure starts the node unless one is listening. Of the processes that call it at once, one does.
func (n *Node) Ensure(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, startWait, fmt.Errorf("the agenttx node is still starting: see %s", n.logPath()))
	defer cancel()
	if !n.absent(ctx) {
		return context.Cause(ctx)
	}
	if err := os.MkdirAll(n.DataDir, 0o700); err != nil {
		return fmt.Errorf("cannot use the data folder: %w; choose another with --data-dir", err)
	}
	lock := flock.New(filepath.Join(n.DataDir, config.StartLockFile))
	defer lock.Close()
	if _, err := lock.TryLockContext(ctx, pause); err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	if !n.absent(ctx) {
		return context.Cause(ctx)
	}

	exited, err := n.start()
	if err != nil {
		return fmt.Errorf("cannot start an agenttx node: %w", err)
	}
	for {
		wait := pause
		if err := n.probe(ctx); err == nil {
			return nil
		} else if !errors.Is(err, client.ErrNoNode) {
			// It took the connection and did not answer, as one does that is giving up.
			wait = time.Second
		}
		select {
		case why := <-exited:
			if n.absent(ctx) {
				return fmt.Errorf("the agenttx node did not start: %s (see %s)", why, n.logPath())
			}
			return nil // Somebody else's has the port.
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-time.After(wait):
		}
	}
}

// Stop ends a node that Ensure has started, and waits until its data folder is free.
func (n *Node) Stop(ctx context.Context) error {
	running, err := n.Client.DescribeNode(ctx, &pb.DescribeNodeRequest{})
	if errors.Is(err, client.ErrNoNode) {
		return nil
	} else if err != nil {
		return err
	}
	// A node in a container has an id that means another process here.
	log, _ := os.ReadFile(n.logPath())
	if !running.StartedForHost || !strings.Contains(string(log), fmt.Sprint(startedAs, running.Pid, " at ")) {
		return fmt.Errorf("that node was not started in the background with the data folder %s: stop it where it was started", n.DataDir)
	}
	process, err := os.FindProcess(int(running.Pid))
	if err == nil {
		err = process.Signal(syscall.SIGTERM)
	}
	if err != nil {
		return err
	}
	lock := flock.New(filepath.Join(n.DataDir, config.LockFile))
	defer lock.Close()
	_, err = lock.TryLockContext(ctx, pause)
	return err
}

// probe waits for a node that is starting, since that takes connections before it answers.
func (n *Node) probe(ctx context.Context) error {
	_, err := n.Client.ListTools(ctx, &pb.ListToolsRequest{})
	return err
}

func (n *Node) absent(ctx context.Context) bool { return errors.Is(n.probe(ctx), client.ErrNoNode) }

func (n *Node) logPath() string { return filepath.Join(n.DataDir, config.LogFile) }

// start runs the node. If it exits, the channel gets the end of what it printed.
func (n *Node) start() (exited <-chan string, err error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	if info, err := os.Stat(n.logPath()); err == nil && info.Size() > maxLogBytes {
		_ = os.Rename(n.logPath(), n.logPath()+".1") // else it grows until the next start
	}
	log, err := os.OpenFile(n.logPath(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	from, err := log.Seek(0, io.SeekEnd)
	if err != nil {
		return nil, err
	}

	var cmd *exec.Cmd
	for _, attributes := range detached() {
		cmd = exec.Command(self, append([]string{"serve"}, n.Args...)...)
		cmd.Env, cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = append(os.Environ(), n.Env...), log, log, attributes
		if err = cmd.Start(); err == nil {
			break
		}
	}
	if err != nil {
		return nil, err
	}
	_, _ = fmt.Fprintf(log, "%s%d at %s\n", startedAs, cmd.Process.Pid, time.Now().Format(time.RFC3339))

	why := make(chan string, 1)
	go func() {
		state := cmd.Wait()
		why <- cmp.Or(n.complaint(from), fmt.Sprint(state))
	}()
	return why, nil
}

const startedAs = "agenttx started this node as process "

// complaint is the error that a node printed as it exited, after this place in the log.
func (n *Node) complaint(from int64) string {
	const most = 2000
	text, _ := os.ReadFile(n.logPath()) // without it, the exit status must do
	_, said, _ := strings.Cut("\n"+string(text[min(from, int64(len(text))):]), "\nagenttx: ")
	said, _, _ = strings.Cut(said, startedAs)
	return strings.ToValidUTF8(strings.TrimSpace(said[:min(len(said), most)]), "")
}
