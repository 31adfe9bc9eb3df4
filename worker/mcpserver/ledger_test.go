package mcpserver

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func claim(t *testing.T, l ledger, key callKey) ticket {
	t.Helper()
	claimed, err := l.claim(key)
	require.NoError(t, err)
	return claimed
}

func TestLedgerSweepsOnlyOldNotes(t *testing.T) {
	l, fresh, old := newLedger(t.TempDir()), callKey{"fresh", "call"}, callKey{"old", "call"}
	claim(t, l, fresh)
	claim(t, l, old)
	require.NoError(t, os.Chtimes(filepath.Dir(l.path(old)), time.Time{}, time.Now().AddDate(0, 0, -31)))
	l.sweep()
	assert.True(t, claim(t, l, fresh).resumed)
	assert.False(t, claim(t, l, old).resumed)
}

func TestLedgerKeepsALaterCallsTicket(t *testing.T) {
	l, key := newLedger(t.TempDir()), callKey{"transaction", "call"}
	first := claim(t, l, key)
	require.NoError(t, l.settle(key, first))
	second := claim(t, l, key)
	require.NoError(t, l.settle(key, first), "another server answers for the first call")
	assert.Equal(t, second.ID, claim(t, l, key).ID)
}

func TestACallInDoubtKeepsItsTicket(t *testing.T) {
	s := New(t.Context(), Options{DataDir: t.TempDir()})
	ticketOfCall := func(code connect.Code) (id string) {
		_, err := s.await(t.Context(), newArrival(""), job{transaction: "t", kind: stepJob, identity: "pay", run: func(_ context.Context, f *flight) result {
			id = f.ticket.ID
			return refusal(connect.NewError(code, errors.New("no")))
		}})
		require.NoError(t, err)
		return id
	}
	lost := ticketOfCall(connect.CodeUnavailable)
	assert.Equal(t, lost, ticketOfCall(connect.CodeNotFound))
	assert.NotEqual(t, lost, ticketOfCall(connect.CodeNotFound), "a refusal is an answer")
}

func TestATicketOutlivesAServerThatDiesBeforeItsReplyIsWritten(t *testing.T) {
	dir := t.TempDir()
	call := func(s *Server) (id string, a *arrival) {
		a = newArrival("request")
		_, err := s.await(t.Context(), a, job{transaction: "t", kind: stepJob, identity: "pay", run: func(_ context.Context, f *flight) result {
			id = f.ticket.ID
			return result{}
		}})
		require.NoError(t, err)
		return id, a
	}
	lost, _ := call(New(t.Context(), Options{DataDir: dir}))
	successor := New(t.Context(), Options{DataDir: dir})
	joined, _ := call(successor)
	assert.Equal(t, lost, joined)

	next, written := call(successor)
	assert.NotEqual(t, lost, next, "its own host may have read the reply")
	successor.arrivals.answered(written)
	last, _ := call(New(t.Context(), Options{DataDir: dir}))
	assert.NotEqual(t, next, last)
}
