package e2e

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.temporal.io/sdk/activity"
	"go.temporal.io/sdk/worker"
)

func TestAnActivityOnAnotherWorkerIsATool(t *testing.T) {
	w := shared(t)
	type input struct {
		Key, Note string
		Receipt   json.Number
	}
	charges, refunds := make(chan input, 10), make(chan input, 10)
	billing := worker.New(w.workflow(t, "").client, w.billing, worker.Options{DisableWorkflowWorker: true})
	billing.RegisterActivityWithOptions(func(_ context.Context, in input) (obj, error) {
		if charges <- in; in.Note == "declined" {
			return nil, errors.New("the card was declined")
		}
		return obj{"receipt": json.Number(bigNumber)}, nil
	}, activity.RegisterOptions{Name: "Charge"})
	billing.RegisterActivityWithOptions(func(_ context.Context, in input) error {
		refunds <- in
		return nil
	}, activity.RegisterOptions{Name: "Refund"})
	require.NoError(t, billing.Start())
	defer billing.Stop()

	x := w.begin(t)
	x.ok(put("k", strings.Repeat("x", 600*kib)), call("charge", obj{"note": "${steps.1.value}"}))
	x.fails("invalid_value", call("charge", obj{"note": "${steps.1.value}${steps.1.value}"}))
	require.Contains(t, x.step(call("charge", obj{"note": "declined"})).Error, "declined")
	require.True(t, x.rollback(0).RolledBack)
	require.Equal(t, []int{2, 1}, []int{len(charges), len(refunds)})
	require.Equal(t, input{Key: (<-charges).Key, Receipt: bigNumber}, <-refunds)
}

func TestAnActivityThatNoWorkerTakesDidNotHappen(t *testing.T) {
	w := shared(t)
	failure := w.begin(t).step(call("charge.unstaffed", obj{}))
	require.Equal(t, triggered, failure.Status)
	require.Empty(t, failure.CompensationErrors)
}
