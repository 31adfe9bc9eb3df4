package hints

import (
	"encoding/json"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// sample is a line of a file in testdata, which its README describes.
type sample struct {
	ID, Raw            string
	Category           []Category
	Key, Value, Secret string
}

func readSamples(t testing.TB, name string) (samples []sample) {
	data, err := os.ReadFile(filepath.Join("testdata", name))
	require.NoError(t, err)
	for line := range strings.Lines(string(data)) {
		var s sample
		require.NoError(t, json.Unmarshal([]byte(line), &s))
		samples = append(samples, s)
	}
	return samples
}

type tally struct{ right, of int }

func (t *tally) count(labelled, right bool) {
	if labelled {
		t.of++
		if right {
			t.right++
		}
	}
}

func TestScore(t *testing.T) {
	for name, least := range map[string]struct{ categories, keys, markedKeys, values int }{
		"tuning.jsonl":    {956, 390, 377, 123},
		"set-aside.jsonl": {124, 53, 53, 20},
	} {
		t.Run(name, func(t *testing.T) {
			var categories, keys, markedKeys, values tally
			for _, s := range readSamples(t, name) {
				hint := builtIn.Explain(s.Raw)
				requireWellFormed(t, hint)
				categories.count(true, slices.Contains(s.Category, hint.Category))
				markedKeys.count(s.Key != "", hint.Key == s.Key)
				if s.Key != "" {
					// The samples have no calls. One that lacks an argument cannot vouch for its name.
					called := hint
					if hint.Category != MissingArgument {
						called = builtIn.ExplainCall(s.Raw, jsonval.Object(s.Key, "1"))
					}
					keys.count(true, called.Key == s.Key)
				}
				values.count(s.Value != "", hint.Value == s.Value)
				if s.Secret != "" {
					assert.NotContains(t, hint.Text+hint.Key+hint.Value+Mask(s.Raw), s.Secret, s.ID)
				}
				// The value of a field whose name Node left out may be a password.
				if !strings.Contains(s.Raw, "loc: [Array]") {
					assert.Contains(t, Mask(s.Raw), s.Value, "%s: tracing needs the value", s.ID)
				}
			}
			t.Logf("categories %+v, keys %+v, keys without a call %+v, values %+v", categories, keys, markedKeys, values)
			assert.GreaterOrEqual(t, categories.right, least.categories)
			assert.GreaterOrEqual(t, keys.right, least.keys)
			assert.GreaterOrEqual(t, markedKeys.right, least.markedKeys)
			assert.GreaterOrEqual(t, values.right, least.values)
		})
	}
}

func TestSavedFormGivesTheSameHint(t *testing.T) {
	for i, s := range readSamples(t, "tuning.jsonl") {
		if i%4 == 0 {
			saved := "\uFEFF\r\n" + strings.ReplaceAll(plain(s.Raw), "\n", "\r\n") + "\r\n\r\n"
			assert.Equal(t, builtIn.Explain(s.Raw), builtIn.Explain(saved), s.ID)
		}
	}
}
