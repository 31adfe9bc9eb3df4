package toolsfile_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/agenttx-go/agenttx/config/toolsfile"
	"github.com/agenttx-go/agenttx/test/tooltest"
)

// An undo by key gets a new key after a try in doubt, and runs again while the transaction goes on.
func TestNotEveryKeyInAnUndoNamesItsTarget(t *testing.T) {
	type keys struct{ byKey, sendsKey bool }
	for undo, want := range map[string]keys{
		`url: "http://127.0.0.1:1/${key}"`:                                                {byKey: true},
		`url: "http://127.0.0.1:1/", body: {hold: "${key}"}`:                              {byKey: true},
		`url: "http://127.0.0.1:1/${key}", headers: {X-Request-Id: "${key}"}`:             {byKey: true},
		`url: "http://127.0.0.1:1/${args.id}", headers: {Idempotency-Key: "undo-${key}"}`: {sendsKey: true},
		`url: "http://127.0.0.1:1/${key}", headers: {Idempotency-Key: "undo-${key}"}`:     {sendsKey: true},
		`url: "http://127.0.0.1:1/${args.id}", headers: {X-Request-Id: "${key}"}`:         {sendsKey: true},
		`url: "http://127.0.0.1:1/", body: {charge: "${result.id}", note: "${key}"}`:      {sendsKey: true},
	} {
		file, err := toolsfile.Parse(tooltest.Write(t, `tools: [{name: pay, do: {http: {url: "http://127.0.0.1:1/"}}, undo: {http: {`+undo+`}}}]`))
		require.NoError(t, err)
		assert.Equal(t, want, keys{file.Tools[0].UndoByKey, file.Tools[0].UndoSendsKey}, undo)
	}
}
