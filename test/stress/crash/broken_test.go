package crash

import (
	"flag"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/test/nodetest"
	"github.com/agenttx-go/agenttx/test/stress/internal/rig"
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
	edit := safeguards[*withoutFlag]
	file := filepath.Join(nodetest.Root(), edit.file)
	return rig.BuildWith(t, map[string]string{file: rig.Edited(t, file, edit.old, edit.new)})
}
