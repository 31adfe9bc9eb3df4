package rows

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// The most that a step's output has.
const (
	MaxOutputRows  = 1000
	maxOutputBytes = 1 << 20
)

// Output is the rows that a statement returns, as JSON objects.
type Output struct {
	names []string
	rows  []string
	bytes int
	// Truncated means that it takes no more.
	Truncated bool
}

// NewOutput numbers a name that comes again, as in a join.
func NewOutput(columns []string) *Output {
	o, taken := &Output{}, map[string]bool{}
	for _, column := range columns {
		name := column
		for n := 2; taken[name] || name != column && slices.Contains(columns, name); n++ {
			name = fmt.Sprintf("%s_%d", column, n)
		}
		o.names, taken[name] = append(o.names, name), true
	}
	return o
}

// Add takes a row by the JSON of each of its columns.
func (o *Output) Add(column func(int) string) {
	o.Truncated = o.Truncated || len(o.rows) == MaxOutputRows
	if o.Truncated {
		return
	}
	pairs := make([]string, 0, 2*len(o.names))
	for i, name := range o.names {
		pairs = append(pairs, name, column(i))
	}
	row := string(jsonval.Object(pairs...))
	o.bytes += len(row)
	o.Truncated = o.bytes > maxOutputBytes
	if !o.Truncated {
		o.rows = append(o.rows, row)
	}
}

// IsEmpty reports that there was no row.
func (o *Output) IsEmpty() bool { return o.rows == nil && !o.Truncated }

// JSON is the step's output, after the given names and JSON texts.
func (o *Output) JSON(first ...string) []byte {
	first = append(first, "rows", "["+strings.Join(o.rows, ",")+"]")
	if o.Truncated {
		first = append(first, "truncated", "true", "note", jsonval.Quote(fmt.Sprintf(
			"These are only the first %d rows: an output has at most %d rows and 1 MiB.", len(o.rows), MaxOutputRows)))
	}
	return jsonval.Object(first...)
}

// BytesOf reads a parameter of the form {"base64": …}.
func BytesOf(param *jsonval.Value) (data []byte, ok bool) {
	if !param.IsObject() || len(param.Members()) != 1 || !param.Get("base64").IsString() {
		return nil, false
	}
	data, err := base64.StdEncoding.DecodeString(param.Get("base64").Text())
	return data, err == nil
}
