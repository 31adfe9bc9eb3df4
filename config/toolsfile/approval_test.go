package toolsfile

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNoSlipTurnsApprovalOff(t *testing.T) {
	for approval, want := range map[string]string{
		"": "approval is empty",
		"{not: {properties: {amount: {maximun: 100}}}}": `did you mean "maximum"?`,
		"{anyOf: [{amount: {minimum: 100}}]}":           `goes under "properties"`,
		"{properties: {maximun: {const: {any: 1}}}}":    "",
	} {
		path := filepath.Join(t.TempDir(), "tools.yaml")
		require.NoError(t, os.WriteFile(path, []byte("channels:\n  chat:\n    http: {url: 'http://127.0.0.1:1/'}\n    approval: "+approval+"\n"), 0o600))
		if err := Check(path, nil); want == "" {
			require.NoError(t, err)
		} else {
			require.ErrorContains(t, err, want)
		}
	}
}
