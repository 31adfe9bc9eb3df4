package store

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/internal/txn"
)

// Scans take their snapshots before other commits and walk after them, which is when a gap could hide a row.
func TestGapsHideNoRowAndNoConflict(t *testing.T) {
	for seed := range uint64(4) {
		random, s, want := rand.New(rand.NewPCG(seed, 0)), open(t, t.TempDir()), map[string]string{}
		usedGaps := false
		for round := range 60 {
			lister, writer := begin(t, s, fmt.Sprint("lister", round)), begin(t, s, fmt.Sprint("writer", round))
			lister.step(func(v *View) { require.Equal(t, want, scanAll(v, "k")) })
			earlier, wrote := maps.Clone(want), false
			first, count, puts := random.IntN(600), []int{1, 3, 400}[random.IntN(3)], random.IntN(3) == 0
			writer.step(func(v *View) {
				for n := first; n < first+count; n++ {
					key := fmt.Sprintf("k%04d", n)
					if _, live := want[key]; puts {
						v.Put(key, []byte("v"))
						want[key], wrote = "v", true
					} else if live {
						v.Delete(key)
						delete(want, key)
						wrote = true
					}
				}
			})
			require.NoError(t, s.View(lister.id, func(tx *Tx) error {
				require.Empty(t, writer.commit())
				require.Equal(t, want, begin(t, s, "fresh").sees())
				require.Equal(t, earlier, scanAll(tx.NewView(), "k"))
				return nil
			}))
			require.Equal(t, wrote, lister.commit() != "", "seed %d, round %d", seed, round)
			usedGaps = usedGaps || len(s.gaps.known) > 0
			lister.apply(func(tx *Tx) { tx.Settle(txn.Failed, "") })
			if seed%2 == 0 {
				begin(t, s, "fresh").apply(func(tx *Tx) { tx.Settle(txn.Failed, "") })
				require.NoError(t, s.Tidy(t.Context(), time.Now()))
			}
		}
		require.True(t, usedGaps)
	}
}
