package store

import (
	"flag"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func init() { _ = flag.Set("rapid.seed", "1") }

// Whatever activities ran that the workflow never heard of, each ticket sees exactly its own past.
func TestEveryTicketSeesItsOwnPast(t *testing.T) {
	s, transactions := open(t, t.TempDir()), 0
	rapid.Check(t, func(t *rapid.T) {
		type past struct {
			revision uint64
			// after[i] is the data after i steps.
			after []map[string]string
		}
		transactions++
		a := begin(t, s, fmt.Sprint("tx", transactions))
		pasts := []past{{after: []map[string]string{{}}}}
		key := rapid.SampledFrom([]string{"a", "ab", "b", "c"})

		for i := range rapid.IntRange(1, 40).Draw(t, "activities") {
			from := pasts[len(pasts)-1]
			if rapid.IntRange(0, 2).Draw(t, "lost or late") == 0 {
				from = rapid.SampledFrom(pasts).Draw(t, "from")
			}
			a.ticket.Revision = from.revision
			after := slices.Clone(from.after)
			require.Equal(t, after[len(after)-1], a.sees())

			if rapid.IntRange(0, 3).Draw(t, "rewind") == 0 {
				to := rapid.IntRange(1, len(after)).Draw(t, "to")
				a.rewind(uint32(to))
				after = after[:to]
			} else {
				a.apply(func(tx *Tx) {
					for j := range rapid.IntRange(1, 3).Draw(t, "steps") {
						data, k := maps.Clone(after[len(after)-1]), key.Draw(t, "key")
						appendStep(tx, func(v *View) {
							if rapid.Bool().Draw(t, "delete") {
								v.Delete(k)
								delete(data, k)
							} else {
								data[k] = fmt.Sprint(i, ".", j)
								v.Put(k, []byte(data[k]))
							}
							require.Equal(t, data, scanAll(v, ""))
						})
						after = append(after, data)
					}
				})
			}
			pasts = append(pasts, past{a.ticket.Revision, after})
		}
	})
}

func TestCommitPublishesOnlyWhatTheWorkflowCounts(t *testing.T) {
	s := open(t, t.TempDir())
	a := begin(t, s, "a")
	a.put("k", "acknowledged")
	lost := *a
	lost.rewind(1)
	lost.put("k", "never acknowledged")
	lost.put("other", "never acknowledged")

	require.Empty(t, a.commit())
	require.Equal(t, map[string]string{"k": "acknowledged"}, begin(t, s, "reader").sees())
}

func TestARegularActivityGoesOnWhereItsLastAttemptStopped(t *testing.T) {
	a := begin(t, open(t, t.TempDir()), "a")
	a.ticket.Epoch, a.ticket.Durable = 1, true
	retry := *a
	a.put("k", "first attempt")
	require.Equal(t, map[string]string{"k": "first attempt"}, retry.sees())

	a.ticket.Epoch, a.ticket.Durable = 2, false
	a.put("k", "later")
	require.ErrorIs(t, a.store.Apply(&retry.ticket, func(*Tx) error { return nil }), ErrStale)
}

func TestOnlyTheOwningRunIsObeyed(t *testing.T) {
	s := open(t, t.TempDir())
	a, nothing := begin(t, s, "a"), func(*Tx) error { return nil }
	a.put("k", "v")

	_, err := s.Claim(&Ticket{Transaction: "a", Run: "stranger"}, Claim{})
	require.ErrorIs(t, err, ErrDisowned)
	require.ErrorContains(t, err, "used before")

	heir := *a
	heir.ticket.Run = "run-2"
	_, err = s.Claim(&heir.ticket, Claim{Heir: "run-1"})
	require.NoError(t, err)
	require.ErrorIs(t, s.Apply(&a.ticket, nothing), ErrDisowned)

	rescuer := &agent{t: t, store: s, ticket: Ticket{Transaction: "a", Run: "run-3"}}
	_, err = s.Claim(&rescuer.ticket, Claim{Adopt: true})
	require.NoError(t, err)
	require.Equal(t, map[string]string{"k": "v"}, rescuer.sees())
	require.ErrorIs(t, open(t, t.TempDir()).Apply(&rescuer.ticket, nothing), ErrOtherStore)
}
