package mcpserver

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"connectrpc.com/connect"
	"github.com/gofrs/flock"
)

// ledger has a file for each step whose answer no host has seen. It outlives
// the process, so that whichever server is asked again sends the same id.
type ledger struct {
	dir string
	// answering has the ids of the tickets whose replies this process is writing.
	answering *sync.Map
}

func newLedger(dir string) ledger { return ledger{dir, &sync.Map{}} }

// ticket is what a call is sent to the node with, however often it is asked for.
type ticket struct {
	ID string `json:"id"`
	// FirstStep is where a batch without a step id was sent.
	FirstStep uint32 `json:"first_step,omitempty"`
	// Noticed means that a later call has looked at how this one ended.
	Noticed bool `json:"noticed,omitempty"`
	// resumed means that an earlier request had this ticket.
	resumed bool
}

func newTicket() ticket { return ticket{ID: "mcp-" + rand.Text()} }

func (l ledger) path(key callKey) string { return filepath.Join(l.dir, key.transaction, key.call) }

// locked keeps every other server out while change runs.
func (l ledger) locked(change func() error) error {
	lock := flock.New(filepath.Join(l.dir, "lock"))
	err := os.MkdirAll(l.dir, 0o700)
	if err == nil {
		err = lock.Lock()
	}
	if err == nil {
		err = errors.Join(change(), lock.Close())
	}
	if err != nil {
		return connect.NewError(connect.CodeUnavailable, fmt.Errorf("cannot keep a note of the call in the data folder: %w", err))
	}
	return nil
}

// read takes a torn file as none, since its call was never sent, and likewise one that is being answered.
func (l ledger) read(key callKey) (t ticket, found bool) {
	text, err := os.ReadFile(l.path(key))
	found = err == nil && json.Unmarshal(text, &t) == nil
	_, answering := l.answering.Load(t.ID)
	return t, found && !answering
}

func (l ledger) write(key callKey, t ticket) error {
	path := l.path(key)
	text, _ := json.Marshal(t) // it is a string and numbers
	draft := filepath.Join(l.dir, "draft")
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(draft, text, 0o600)); err != nil {
		return err
	}
	return os.Rename(draft, path)
}

// claim returns the ticket of an equal call that is unanswered, or else a new one.
func (l ledger) claim(key callKey) (t ticket, err error) {
	err = l.locked(func() error {
		if kept, found := l.read(key); found {
			t = kept
			t.resumed = true
			return nil
		}
		t = newTicket()
		return l.write(key, t)
	})
	return t, err
}

func (l ledger) keep(key callKey, t ticket) error {
	return l.locked(func() error { return l.write(key, t) })
}

// settle forgets a ticket, so that an equal call is a new step.
func (l ledger) settle(key callKey, t ticket) error {
	return l.locked(func() error {
		if kept, _ := l.read(key); kept.ID != t.ID {
			return nil
		}
		err := os.Remove(l.path(key))
		_ = os.Remove(filepath.Dir(l.path(key))) // fails while it holds others
		return err
	})
}

// notice reports, once, that a transaction has an unanswered call that nobody waits for.
func (l ledger) notice(transaction string, awaited func(callKey) bool) (found bool, err error) {
	files, _ := os.ReadDir(filepath.Join(l.dir, transaction)) // there may be none
	for _, file := range files {
		key := callKey{transaction, file.Name()}
		if awaited(key) {
			continue
		}
		err = errors.Join(err, l.locked(func() error {
			t, kept := l.read(key)
			if !kept || t.Noticed {
				return nil
			}
			found, t.Noticed = true, true
			return l.write(key, t)
		}))
	}
	return found, err
}

// sweep removes what no host came back for. The next start gets what it misses.
func (l ledger) sweep() {
	const longest = 30 * 24 * time.Hour
	entries, _ := os.ReadDir(l.dir)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.IsDir() && time.Since(info.ModTime()) > longest {
			_ = l.locked(func() error { return os.RemoveAll(filepath.Join(l.dir, entry.Name())) })
		}
	}
}
