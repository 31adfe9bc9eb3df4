package mcpserver

import (
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// maxShownBytes is how much of the tools' outputs, or of a list, one result shows.
const maxShownBytes = 16 << 10

// prefix is at most size bytes of text, ending between characters.
func prefix(text string, size int) string {
	if len(text) <= size {
		return text
	}
	for size > 0 && !utf8.RuneStart(text[size]) {
		size--
	}
	return text[:size]
}

// outputs keeps the outputs of one result within bounds, and writes their lines of its text.
type outputs struct {
	// share is the room that each may take.
	share int
	lines []string
	cut   bool
}

// newOutputs makes room for outputs of these sizes. Only the longest are cut.
func newOutputs(sizes []int) *outputs {
	const least = 64
	room := maxShownBytes
	slices.Sort(sizes)
	for i, size := range sizes {
		if share := room / (len(sizes) - i); size > share {
			return &outputs{share: max(share, least)}
		}
		room -= size
	}
	return &outputs{share: maxShownBytes}
}

// add returns what to show of a step's output, which is still JSON.
func (o *outputs) add(label string, output string) string {
	if len(output) > o.share {
		start := prefix(output, o.share)
		o.lines, o.cut = append(o.lines, fmt.Sprintf("%s: %s… (the first %d of %d bytes)", label, start, len(start), len(output))), true
		return string(jsonval.Object("start", jsonval.Quote(start), "omitted_bytes", fmt.Sprint(len(output)-len(start))))
	}
	o.lines, o.cut = append(o.lines, label+": "+output), o.cut || strings.HasPrefix(output, `{"omitted_bytes":`)
	return output
}

func (o *outputs) advice() string {
	if !o.cut {
		return ""
	}
	return "Not all output is shown. A reference such as ${steps.N.field} passes a value on whole, and get_transaction with step_id and offset reads the rest."
}
