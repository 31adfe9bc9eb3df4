package client_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	"github.com/agenttx-go/agenttx/test/nodetest"
)

// address is that of the node that the tests and examples share.
var address string

func TestMain(m *testing.M) {
	var run wholeRun
	defer run.cleanUp()
	address = nodetest.Start(&run).Address
	m.Run()
}

// wholeRun is as much of a test as starting a node needs. Examples have no test of their own.
type wholeRun struct {
	testing.TB
	cleanups []func()
}

func (r *wholeRun) Helper()                           {}
func (r *wholeRun) Name() string                      { return "TestMain" }
func (r *wholeRun) Failed() bool                      { return false }
func (r *wholeRun) Fatal(args ...any)                 { panic(fmt.Sprint(args...)) }
func (r *wholeRun) Fatalf(format string, args ...any) { r.Fatal(fmt.Sprintf(format, args...)) }
func (r *wholeRun) Errorf(format string, args ...any) { r.Fatalf(format, args...) }
func (r *wholeRun) Cleanup(f func())                  { r.cleanups = append(r.cleanups, f) }

func (r *wholeRun) TempDir() string {
	dir, err := os.MkdirTemp("", "agenttx-client-")
	require.NoError(r, err)
	r.Cleanup(func() { _ = os.RemoveAll(dir) })
	return dir
}

func (r *wholeRun) cleanUp() {
	for _, f := range slices.Backward(r.cleanups) {
		f()
	}
}

func newID() string { return rand.Text() }

// ledger records the functions that ran.
type ledger struct {
	mu     sync.Mutex
	events []string
}

func (l *ledger) add(words ...any) {
	l.mu.Lock()
	defer l.mu.Unlock()
	line := fmt.Sprintln(words...)
	l.events = append(l.events, line[:len(line)-1])
}

func (l *ledger) expect(t *testing.T, events ...string) {
	t.Helper()
	l.mu.Lock()
	defer l.mu.Unlock()
	require.Equal(t, events, l.events)
}

// action returns its name or fails. Its undo records the result that it is given.
func (l *ledger) action(name string, fail error) client.Action[string] {
	return client.Action[string]{
		Do:   func(context.Context) (string, error) { l.add("do", name); return name, fail },
		Undo: func(_ context.Context, result string) error { l.add("undo", result); return nil },
	}
}

func (l *ledger) tool(name string, fail error) client.Func[struct{}, string] {
	action := l.action(name, fail)
	return client.Func[struct{}, string]{
		Name: name,
		Do:   func(ctx context.Context, _ struct{}) (string, error) { return action.Do(ctx) },
		Undo: func(ctx context.Context, _ struct{}, result string) error { return action.Undo(ctx, result) },
	}
}

// saga takes a step for each name, and carelessly ignores every error.
func (l *ledger) saga(names ...string) func(*client.Saga) error {
	return func(tx *client.Saga) error {
		for _, name := range names {
			_, _ = client.Step(tx, name, l.action(name, nil))
		}
		return nil
	}
}

func requireFailure(t *testing.T, err error) *client.StepError {
	t.Helper()
	failed, ok := errors.AsType[*client.StepError](err)
	require.True(t, ok, "want a step's failure, got %v", err)
	return failed
}

func requireStatus(t *testing.T, id, want string) {
	t.Helper()
	story, err := client.New(address).Inspect(t.Context(), id)
	require.NoError(t, err)
	require.Equal(t, want, story.Status)
}
