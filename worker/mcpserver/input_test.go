package mcpserver

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
)

// FuzzInput checks that no arguments panic, and that every call can be queued or refused.
func FuzzInput(f *testing.F) {
	for _, seed := range []string{
		`null`, `[]`, `"{}"`, `"x"`, `7`, `{"transaction_id":1,"tool":{},"step_id":"NaN","replay":[]}`,
		`{"transaction_id":"t","steps":"[\"{\\\"tool\\\":\\\"a\\\"}\",null,3]"}`, `{"transaction_id":"t","to_step":1,"to_step":0}`,
	} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, arguments string) {
		if !json.Valid([]byte(arguments)) {
			return
		}
		for _, tool := range new(Server).tools() {
			if in := readInput(arguments, tool.fields); tool.queued != nil {
				queued := tool.queued(in)
				assert.Equal(t, in.err != nil, queued.kind == malformedJob)
			}
		}
	})
}
