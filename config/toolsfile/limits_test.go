package toolsfile_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/agenttx-go/agenttx/config/toolsfile"
	"github.com/agenttx-go/agenttx/test/tooltest"
)

func TestWhatIsTooLargeIsRefused(t *testing.T) {
	const get = "do: {http: {method: GET, url: 'http://127.0.0.1/'}}"
	list := func(item string, count int) string { return "[" + strings.Repeat(item+",", count) + "]" }
	for want, tool := range map[string]string{
		"aliases expand to more than 8 MiB": get + `, description: &v "` + strings.Repeat(`\0`, 60_000) + `", input_schema: {enum: ` + list("*v", 30) + "}",
		"the limit is 5000":                 get + ", input_schema: {not: &v {allOf: " + list("{}", 300) + "}, allOf: " + list("*v", 300) + "}",
		"task_queue has 242 bytes":          "do: {activity: {name: a, task_queue: " + strings.Repeat("q", 242) + "}}",
		"name has 1001 bytes":               "do: {activity: {task_queue: q, name: " + strings.Repeat("a", 1001) + "}}",
	} {
		_, err := toolsfile.Parse(tooltest.Write(t, "tools:\n- {name: t, read_only: true, "+tool+"}"))
		assert.ErrorContains(t, err, want)
	}
}
