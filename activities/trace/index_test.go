package trace

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// inTransaction runs use on a new transaction's journal, and stores nothing.
func inTransaction(t *testing.T, use func(*store.Tx)) {
	s, err := store.Open(store.Options{Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	defer s.Close()
	ticket, discard := &store.Ticket{Transaction: "t", Run: "r"}, errors.New("discard")
	_, err = s.Claim(ticket, store.Claim{})
	require.NoError(t, err)
	require.ErrorIs(t, s.Apply(ticket, func(tx *store.Tx) error { use(tx); return discard }), discard)
}

func appendStep(tx *store.Tx, arguments, output string) {
	entry := &record.Entry{Step: tx.Steps() + 1, Call: &record.Call{Tool: "tool", Arguments: arguments}, Output: output}
	tx.AppendStep(entry, tx.NewView())
	Index(tx, entry)
}

func TestIndexAgreesWithASearchOfEveryStep(t *testing.T) {
	inTransaction(t, func(tx *store.Tx) {
		random, ids := rand.New(rand.NewPCG(1, 2)), []int{-1}
		for tx.Steps() < 1<<spanBits[0]+3000 {
			id := int(random.ExpFloat64() * 2) // some are in most spans, and some in few
			appendStep(tx, `{}`, fmt.Sprintf(`{"id":%d,"again":{"id":%[1]d}}`, id))
			if ids = append(ids, id); random.IntN(200) == 0 {
				ids = ids[:max(len(ids)-random.IntN(70), 1)]
				tx.Rewind(&agenttxv1.Decision{ToStep: uint32(len(ids))})
			}
			if random.IntN(5) > 0 {
				continue
			}
			id, before := random.IntN(20), len(ids)-random.IntN(len(ids))/(1+random.IntN(20))
			want := before - 1
			for want > 0 && ids[want] != id {
				want--
			}
			require.EqualValues(t, want, noted(tx, fmt.Sprint("id=", id), uint32(before)), "id %d before step %d", id, before)
		}
	})
}

// Each read of the store allocates, so allocations count the work without a clock.
func TestCostDependsOnThePathAndNotOnTheTransaction(t *testing.T) {
	const value = `{"customer_id":"cus-404"}`
	cost := func(steps int, arguments, output string) (allocations float64) {
		inTransaction(t, func(tx *store.Tx) {
			appendStep(tx, `{}`, value)
			appendStep(tx, value, value)
			for range steps {
				appendStep(tx, arguments, output)
			}
			failed := &record.Entry{Step: tx.Steps() + 1, Call: &record.Call{Arguments: value}, Failure: &agenttxv1.Failure{Key: "customer_id"}}
			allocations = testing.AllocsPerRun(1, func() {
				cause, _ := Blame(tx, failed)
				require.EqualValues(t, 1, cause)
			})
		})
		return allocations
	}
	const unrelated, shared = `{"customer_id":"cus-7"}`, `{"customer_id":"${steps.2.customer_id}"}`
	require.InEpsilon(t, cost(100, `{}`, unrelated), cost(10_000, `{}`, unrelated), 0.05, "steps without the value")
	require.Less(t, cost(10_000, shared, value), 3*cost(100, shared, value), "steps with the value, off its path")
	require.Less(t, cost(4000, value, value), 2*10*cost(400, value, value), "a path through every step")
}
