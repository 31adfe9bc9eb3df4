package mcpserver

import (
	"testing"

	"github.com/stretchr/testify/assert"

	pb "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// With other keys, a call left unanswered before an upgrade would run again after it.
func TestKeysAreThoseOfTheFirstRelease(t *testing.T) {
	assert.Equal(t, "28c968ab3eb35670301b3ab1488712c3", digest("tx-1"))
	for arguments, want := range map[string]string{
		`{"b": "<a>\n\"\\", "a": [9007199254740993]}`: "53d11d3428da99538995d4bc3c60ccd0",
		`{"a":"é\u007f\u00ad"}`:                       "5cca55cc34b54d4022c740b7615142ca",
		"{} x\t":                                      "cf83b5fc265ae6d17d18d8ca7d282145",
	} {
		assert.Equal(t, want, identify("run_step", 2, &pb.Step{ToolName: "kv.put", ArgumentsJson: arguments}), arguments)
	}
}
