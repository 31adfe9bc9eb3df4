package client_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"sync"
	"sync/atomic"
	"testing"

	"connectrpc.com/connect"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

func toNode() *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite:      func(r *httputil.ProxyRequest) { r.SetURL(&url.URL{Scheme: "http", Host: address}) },
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
	}
}

// through returns a client whose requests pass through handle on their way to the node.
func through(t *testing.T, handle func(method string, w http.ResponseWriter, pass func(http.ResponseWriter))) *client.Client {
	proxy := toNode()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		handle(path.Base(r.URL.Path), w, func(w http.ResponseWriter) { proxy.ServeHTTP(w, r) })
	}))
	t.Cleanup(server.Close)
	return client.New(server.URL)
}

// lossy returns a client that loses every other reply of each method, after the node has acted.
func lossy(t *testing.T) *client.Client {
	var lost sync.Map
	return through(t, func(method string, w http.ResponseWriter, pass func(http.ResponseWriter)) {
		if _, again := lost.LoadAndDelete(method); again {
			pass(w)
			return
		}
		lost.Store(method, true)
		pass(httptest.NewRecorder())
		panic(http.ErrAbortHandler)
	})
}

func TestLostRepliesRunNothingTwice(t *testing.T) {
	ctx, c := t.Context(), lossy(t)
	var log ledger
	tx, err := c.Begin(ctx, client.WithAgent(t.Name()), client.WithTools(log.tool("a", nil), log.tool("bad", errors.New("no"))))
	require.NoError(t, err)
	defer tx.Close()

	// Both failures leave the same step id next.
	_, err = tx.Step(ctx, "bad", nil, client.ReportOnly())
	assert.ErrorAs(t, err, new(*client.StepError))
	_, err = tx.Batch(ctx, client.BatchStep{Tool: "bad"})
	assert.ErrorAs(t, err, new(*client.StepError))
	_, err = tx.Step(ctx, "a", nil)
	require.NoError(t, err)
	committed, err := tx.Commit(ctx)
	require.NoError(t, err)

	assert.EqualValues(t, 1, committed.StepsCommitted)
	log.expect(t, "do bad", "do bad", "do a")
	list, err := c.ListTransactions(ctx, &pb.ListTransactionsRequest{AgentId: t.Name()})
	require.NoError(t, err)
	assert.Len(t, list.Transactions, 1)
}

func TestSagaSurvivesLostReplies(t *testing.T) {
	var log ledger
	err := lossy(t).Run(t.Context(), newID(), func(tx *client.Saga) error {
		_, _ = client.Step(tx, "a", log.action("a", nil))
		_, err := client.Step(tx, "bad", log.action("bad", errors.New("no")))
		return err
	})
	require.ErrorIs(t, err, client.ErrRolledBack)
	log.expect(t, "do a", "do bad", "undo a")
}

func TestCallThatComesAgainIsOnlyReportedAgain(t *testing.T) {
	var swallowed atomic.Bool
	c := through(t, func(method string, w http.ResponseWriter, pass func(http.ResponseWriter)) {
		if method == "ReportCall" && swallowed.CompareAndSwap(false, true) {
			w.Header().Set("Content-Type", "application/proto")
			return
		}
		pass(w)
	})
	var log ledger
	require.NoError(t, c.Run(t.Context(), newID(), log.saga("a")))
	log.expect(t, "do a")
}

func TestPartialRollbackIsNotSentAgain(t *testing.T) {
	tx, err := lossy(t).Begin(t.Context())
	require.NoError(t, err)
	err = tx.RollbackTo(t.Context(), 1, "")
	assert.Equal(t, connect.CodeUnavailable, connect.CodeOf(err))
	assert.ErrorContains(t, err, "may have run")
}

func TestNoNode(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	// Were it to wait for a node, the test would time out.
	_, err = client.New(listener.Addr().String(), client.WithResendFor(1<<60)).Begin(t.Context())
	assert.ErrorIs(t, err, client.ErrNoNode)
	assert.ErrorContains(t, err, "agenttx serve")
}

func TestTokenAndTLS(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "Bearer secret", r.Header.Get("Authorization"))
		assert.NotContains(t, r.Header.Get("Accept-Encoding"), "gzip")
		toNode().ServeHTTP(w, r)
	}))
	defer server.Close()
	roots := x509.NewCertPool()
	roots.AddCert(server.Certificate())

	_, err := client.New(server.Listener.Addr().String(), client.WithToken("secret"), client.WithTLS(&tls.Config{RootCAs: roots})).Begin(t.Context())
	assert.NoError(t, err)
	_, err = client.New(server.URL, client.WithToken("secret")).Begin(t.Context())
	assert.ErrorContains(t, err, "certificate")
}
