package client_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/client"
)

// posting returns the response of a service that answers with status, and never ends the body of a 400.
func posting(t *testing.T, status int) (client.Func[struct{}, *http.Response], *atomic.Int32) {
	var requests atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(status)
		fmt.Fprint(w, "seat 4A")
		if status == http.StatusBadRequest {
			_ = http.NewResponseController(w).Flush()
			<-r.Context().Done()
		}
	}))
	t.Cleanup(server.Close)
	return client.Func[struct{}, *http.Response]{
		Name: "order", Tries: 2,
		Do:   func(context.Context, struct{}) (*http.Response, error) { return http.Post(server.URL, "", nil) },
		Undo: func(context.Context, struct{}, *http.Response) error { return nil },
	}, &requests
}

func transactWith(t *testing.T, order client.Tool) (step, end error) {
	end = client.New(address).Transact(t.Context(), func(tx *client.Tx) error {
		_, step = tx.Step(t.Context(), "order", nil)
		return step
	}, client.WithTools(order))
	return step, end
}

func TestReturnedResponseIsJudgedByItsStatus(t *testing.T) {
	for status, want := range map[int]struct {
		says     string
		requests int32
		residue  bool
	}{
		201: {"has happened, but its result cannot be kept: the function returned an *http.Response, and should return its decoded body", 1, true},
		400: {"HTTP 400: seat 4A", 1, false},
		422: {"HTTP 422: seat 4A", 1, false},
		429: {"HTTP 429: seat 4A", 2, false},
		500: {"HTTP 500: seat 4A", 1, true},
	} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			t.Parallel()
			order, requests := posting(t, status) //nolint:bodyclose // The client closes it.
			began := time.Now()
			step, end := transactWith(t, order)
			assert.Contains(t, requireFailure(t, step).Text, want.says)
			assert.Equal(t, want.requests, requests.Load())
			assert.GreaterOrEqual(t, time.Since(began), time.Duration(want.requests-1)*time.Second, "Retry-After")
			_, residue := errors.AsType[*client.ResidueError](end)
			assert.Equal(t, want.residue, residue, "%v", end)
		})
	}
}

func TestDeferredResponseIsDeliveredOnlyIfItSucceeded(t *testing.T) {
	for status, delivered := range map[int]bool{200: true, 422: false} {
		order, _ := posting(t, status) //nolint:bodyclose // The client closes it.
		order.Undo, order.Deferred = nil, true
		step, end := transactWith(t, order)
		require.NoError(t, step)
		if delivered {
			assert.NoError(t, end)
		} else {
			assert.ErrorAs(t, end, new(*client.UndeliveredError))
		}
	}
}
