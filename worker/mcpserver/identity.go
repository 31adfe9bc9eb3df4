package mcpserver

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strconv"
	"strings"

	"github.com/agenttx-go/agenttx/internal/jsonval"
	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// callKey is the same for equal calls. Its parts are digests that name the
// ledger's files, so a release must derive them as the one before did.
type callKey struct{ transaction, call string }

func digest(parts ...any) string {
	hash := sha256.New()
	fmt.Fprintf(hash, "%#v", parts)
	return hex.EncodeToString(hash.Sum(nil)[:16])
}

// identify leaves out the reasoning, which a model words anew when it asks again.
func identify(tool string, stepID uint32, steps ...*pb.Step) string {
	parts := []any{tool, stepID}
	for _, step := range steps {
		parts = append(parts, step.ToolName, longText(jsonval.Canonical(step.ArgumentsJson)))
	}
	return digest(parts...)
}

// longText prints under %#v as a string does, and several times as fast if it is plain ASCII.
type longText string

var escapeQuotes = strings.NewReplacer(`\`, `\\`, `"`, `\"`)

func (t longText) GoString() string {
	for i := range len(t) {
		if t[i] < ' ' || t[i] > '~' {
			return strconv.Quote(string(t))
		}
	}
	return `"` + escapeQuotes.Replace(string(t)) + `"`
}
