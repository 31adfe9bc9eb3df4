package mcpserver

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/modelcontextprotocol/go-sdk/mcp"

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
	share    int
	lines    []string
	cut      bool
	pictures []mcp.Content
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
	if file := jsonval.Parse(output); strings.Contains(label, "(fs.read") && file.Get("path") != nil {
		return o.addFile(label, file)
	} else if len(output) > o.share {
		start := prefix(output, o.share)
		o.lines, o.cut = append(o.lines, fmt.Sprintf("%s: %s… (the first %d of %d bytes)", label, start, len(start), len(output))), true
		return string(jsonval.Object("start", jsonval.Quote(start), "omitted_bytes", fmt.Sprint(len(output)-len(start))))
	}
	o.lines, o.cut = append(o.lines, label+": "+output), o.cut || strings.HasPrefix(output, `{"omitted_bytes":`)
	return output
}

// addFile shows a text as it is, and a picture as one.
func (o *outputs) addFile(label string, file *jsonval.Value) string {
	const maxPictures = 8
	if kind := file.Get("media_type"); kind != nil && len(o.pictures) < maxPictures {
		data, _ := base64.StdEncoding.DecodeString(file.Get("base64").Text()) // the node wrote it
		o.lines, o.pictures = append(o.lines, fmt.Sprintf("%s: %s is shown as a picture.", label, file.Get("path").Raw())), append(o.pictures, &mcp.ImageContent{Data: data, MIMEType: kind.Text()})
		return string(jsonval.Object("path", file.Get("path").Raw(), "media_type", kind.Raw()))
	} else if kind != nil {
		return o.add("A picture", file.Raw())
	}
	text := file.Get("contents").Text()
	first, _ := strconv.Atoi(cmp.Or(file.Get("start_line").Raw(), "1"))
	total := cmp.Or(file.Get("total_lines").Raw(), strconv.Itoa(countLines(text)))
	shown := prefix(text, o.share)
	if end := strings.LastIndexByte(shown, '\n'); len(shown) < len(text) && end >= 0 {
		shown = shown[:end+1]
	}
	heading := fmt.Sprintf("%s: %s, lines %d to %d of %s", label, file.Get("path").Raw(), first, first+countLines(shown)-1, total)
	if len(shown) == len(text) {
		o.lines = append(o.lines, heading+":\n"+shown)
		return file.Raw()
	}
	next := first + strings.Count(shown, "\n")
	if next == first {
		o.cut = true // one line is too long
	}
	o.lines = append(o.lines, fmt.Sprintf("%s (for more, read from start_line %d):\n%s", heading, next, shown))
	return string(jsonval.Object("path", file.Get("path").Raw(), "start", jsonval.Quote(shown), "omitted_bytes", strconv.Itoa(len(text)-len(shown)), "next_line", strconv.Itoa(next)))
}

func countLines(text string) (count int) {
	for range strings.Lines(text) {
		count++
	}
	return count
}

func (o *outputs) advice() string {
	if !o.cut {
		return ""
	}
	return "Not all output is shown. A reference such as ${steps.N.field} passes a value on whole, and get_transaction with step_id and offset reads the rest."
}
