package store

import (
	"flag"
	"fmt"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

func init() { _ = flag.Set("rapid.seed", "1") }

func TestEachStepSeesJustTheStepsThatStand(t *testing.T) {
	s, transactions := open(t, t.TempDir()), 0
	rapid.Check(t, func(t *rapid.T) {
		transactions++
		a := begin(t, s, fmt.Sprint("tx", transactions))
		// after[i] is the data after i steps.
		after := []map[string]string{{}}
		key := rapid.SampledFrom([]string{"a", "ab", "b", "c"})

		for i := range rapid.IntRange(1, 40).Draw(t, "writes") {
			require.Equal(t, after[len(after)-1], a.sees())
			if rapid.IntRange(0, 3).Draw(t, "rewind") == 0 {
				to := rapid.IntRange(1, len(after)).Draw(t, "to")
				a.rewind(uint32(to))
				after = after[:to]
				continue
			}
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
	})
}
