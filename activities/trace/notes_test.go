package trace

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// newTransaction returns a function that makes one change of a new transaction.
func newTransaction(t *testing.T) (apply func(change func(*store.Tx))) {
	s, err := store.Open(store.Options{Dir: t.TempDir(), Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return func(change func(*store.Tx)) {
		require.NoError(t, s.Upsert("t", func(tx *store.Tx, _ bool) error { change(tx); return nil }))
	}
}

func appendStep(tx *store.Tx, arguments, output string) {
	entry := &record.Entry{Step: tx.Steps() + 1, Call: &record.Call{Tool: "tool", Arguments: arguments}, Output: output}
	tx.AppendStep(entry, tx.NewView())
	Index(tx, entry)
}

func TestIndexAgreesWithASearchOfEveryStep(t *testing.T) {
	apply, random, ids := newTransaction(t), rand.New(rand.NewPCG(1, 2)), []int{-1}
	grow := func(tx *store.Tx) {
		for range 1000 {
			id := int(random.ExpFloat64() * 2) // some are in most spans, and some in few
			padding := ""
			if len(ids) < 2*earlySteps {
				padding = []string{"", "", strings.Repeat(" ", smallBytes)}[random.IntN(3)]
			}
			appendStep(tx, `{}`+padding, fmt.Sprintf(`{"id":%d,"again":{"id":%[1]d}}`, id))
			if ids = append(ids, id); random.IntN(200) == 0 {
				ids = ids[:max(len(ids)-random.IntN(70), 1)]
				tx.Rewind(&agenttxv1.Decision{ToStep: uint32(len(ids))})
			}
			if len(ids) > 2*earlySteps && random.IntN(10) > 0 {
				continue
			}
			id, before := random.IntN(16), len(ids)-random.IntN(len(ids))/(1+random.IntN(20))
			want := before - 1
			for want > 0 && ids[want] != id {
				want--
			}
			source, _ := (&journal{tx: tx}).copiedFrom(uint32(before), "id", fmt.Sprint(id))
			require.EqualValues(t, want, source.step, "id %d before step %d", id, before)
		}
	}
	for len(ids) < 1<<spanBits[0]+2000 {
		apply(grow)
	}
}

func TestAValueIsFoundAnywhereInAWideOutput(t *testing.T) {
	var named strings.Builder
	for i := range 2 * maxLabels {
		fmt.Fprintf(&named, `"n%d":%[1]d,`, i)
	}
	for _, filler := range []string{named.String(), `"values":[` + strings.Repeat("0,", 2*maxValues) + `0],`} {
		newTransaction(t)(func(tx *store.Tx) {
			for range earlySteps {
				appendStep(tx, `{}`, `{"id":7}`)
			}
			appendStep(tx, `{}`, `{`+filler+`"order":{"id":7},"next":1}`)
			appendStep(tx, `{}`, `{`+filler+`"id":8}`)
			source, _ := (&journal{tx: tx}).copiedFrom(tx.Steps()+1, "order_id", "7")
			require.EqualValues(t, earlySteps+1, source.step)
			require.Equal(t, []string{"order", "id"}, source.Path)
			require.Equal(t, "7", source.Text())
		})
	}
}

func TestAnAddressQuotesNoArgument(t *testing.T) {
	newTransaction(t)(func(tx *store.Tx) {
		appendStep(tx, `{}`, `{"seats":1}`)
		cause := Blame(tx, &record.Entry{Step: 2, Call: &record.Call{Arguments: `{"seats":"${steps.1.seats}"}`}, Failure: &agenttxv1.Failure{
			Category: "connection_failure", Hint: "Hint: Could not connect to 127.0.0.1:8080.", Error: "could not connect to 127.0.0.1:8080",
		}})
		require.Zero(t, cause)
	})
}

// Each read of Badger allocates, so allocations count the work without a clock.
func TestCostDependsOnThePathAndNotOnTheTransaction(t *testing.T) {
	const value = `{"customer_id":"cus-404"}`
	cost := func(steps int, arguments, output string) (allocations float64) {
		apply := newTransaction(t)
		apply(func(tx *store.Tx) {
			appendStep(tx, `{}`, value)
			appendStep(tx, value, value)
		})
		for range steps / 100 {
			apply(func(tx *store.Tx) {
				for range 100 {
					appendStep(tx, arguments, output)
				}
			})
		}
		apply(func(tx *store.Tx) {
			failed := &record.Entry{Step: tx.Steps() + 1, Call: &record.Call{Arguments: value}, Failure: &agenttxv1.Failure{Key: "customer_id"}}
			allocations = testing.AllocsPerRun(1, func() {
				require.EqualValues(t, 1, Blame(tx, failed).Step)
			})
		})
		return allocations
	}
	const unrelated, shared = `{"customer_id":"cus-7"}`, `{"customer_id":"${steps.2.customer_id}"}`
	require.InEpsilon(t, cost(200, `{}`, unrelated), cost(10_000, `{}`, unrelated), 0.05, "steps without the value")
	require.Less(t, cost(10_000, shared, value), 3*cost(1000, shared, value), "steps with the value, off its path")
	require.Less(t, cost(2000, value, value), 3*10*cost(200, value, value), "a path through every step")
}
