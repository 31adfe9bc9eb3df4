package crash

import (
	"encoding/json"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/nodetest"
	"github.com/agenttx-go/agenttx/test/servers"
)

var withoutFlag = flag.String("without", "", "build the node without a safeguard (intent, second-undo or repeats), so that the campaign must fail")

// safeguards say how to take each one out of a copy of the source.
var safeguards = map[string]struct{ file, old, new string }{
	// A tool's try is recorded before it is sent.
	"intent": {"activities/session/perform.go", "if s.tool.Kind == tools.ReadOnly {", "if true {"},
	// The undo of a try that got no answer runs again later.
	"second-undo": {"activities/session/compensate.go", "case !late ||", "case true || !late ||"},
	// A call that is sent again gets its first reply.
	"repeats": {"internal/txn/admit.go", "case s.repeats(r):", "case false:"},
}

func binaryToTest(t *testing.T) string {
	if *withoutFlag == "" {
		return nodetest.Binary(t)
	}
	require.Contains(t, safeguards, *withoutFlag)
	edit, dir := safeguards[*withoutFlag], t.TempDir()
	original := filepath.Join(nodetest.Root(), edit.file)
	source, err := os.ReadFile(original)
	require.NoError(t, err)
	require.Equal(t, 1, strings.Count(string(source), edit.old), "%s no longer has %q once", edit.file, edit.old)

	edited, overlay, binary := filepath.Join(dir, "edited.go"), filepath.Join(dir, "overlay.json"), filepath.Join(dir, "agenttx.exe")
	replace, err := json.Marshal(map[string]any{"Replace": map[string]string{original: edited}})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(edited, []byte(strings.Replace(string(source), edit.old, edit.new, 1)), 0o600))
	require.NoError(t, os.WriteFile(overlay, replace, 0o600))
	require.NoError(t, servers.Build(binary, "-overlay", overlay))
	return binary
}
