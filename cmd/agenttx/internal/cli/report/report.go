// Package report writes a node's answers for people, and as JSON for programs.
// Whatever came from a user or a tool is escaped on its way out.
package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/storytext"
	"github.com/agenttx-go/agenttx/internal/terminal"
)

// JSON writes a value, or a message of the API with its snake_case names and its zeros.
func JSON(w io.Writer, value any) error {
	if message, ok := value.(proto.Message); ok {
		value = Message{message}
	}
	compact, err := jsonval.Marshal(value)
	if err != nil {
		return err
	}
	var text bytes.Buffer
	if err := json.Indent(&text, compact, "", "  "); err != nil {
		return err
	}
	_, err = fmt.Fprintln(w, terminal.Lines(text.String()))
	return err
}

// Message lets a message of the API be a part of a value for [JSON].
type Message struct{ proto.Message }

// Messages wraps each of a list. An empty list stays one in JSON.
func Messages[M proto.Message](list []M) []Message {
	wrapped := make([]Message, len(list))
	for i, message := range list {
		wrapped[i] = Message{message}
	}
	return wrapped
}

// MarshalJSON implements [json.Marshaler].
func (m Message) MarshalJSON() ([]byte, error) {
	return protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(m.Message)
}

// Text is a report for people. Each line is escaped as it is added.
type Text struct{ lines strings.Builder }

// Linef adds a line.
func (t *Text) Linef(format string, args ...any) {
	t.lines.WriteString(terminal.Line(fmt.Sprintf(format, args...)) + "\n")
}

func (t *Text) String() string { return t.lines.String() }

func (t *Text) table(rows [][]string) {
	var aligned strings.Builder
	columns := tabwriter.NewWriter(&aligned, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		for i, cell := range row {
			row[i] = terminal.Line(cell)
		}
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	_ = columns.Flush() // It writes to memory.
	for line := range strings.Lines(aligned.String()) {
		t.Linef("%s", strings.TrimRight(line, " \n"))
	}
}

// branch is a line of a tree, and the lines below it.
type branch struct {
	label    string
	children []branch
}

// branchOf pads the names of an item's fields to width.
func branchOf(item storytext.Item, width int) branch {
	b := branch{label: item.Heading}
	for _, field := range item.Fields {
		b.addf("%-*s  %s", width, field.Name, field.Value)
	}
	return b
}

func (b *branch) addf(format string, args ...any) {
	b.children = append(b.children, branch{label: fmt.Sprintf(format, args...)})
}

func (t *Text) tree(indent string, branches []branch) {
	for i, b := range branches {
		fork, below := "├─ ", "│  "
		if i == len(branches)-1 {
			fork, below = "└─ ", "   "
		}
		t.Linef("%s%s%s", indent, fork, b.label)
		t.tree(indent+below, b.children)
	}
}

// Count is "1 step" or "2 steps".
func Count[N int | uint32](n N, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", n, noun)
}

func localTime(stamp string) string {
	at, err := time.Parse(time.RFC3339, stamp)
	if err != nil {
		return stamp
	}
	return at.Local().Format(time.DateTime)
}

// words turns an enum's name into plain words.
func words(name fmt.Stringer, prefix string) string {
	return strings.ToLower(strings.ReplaceAll(strings.TrimPrefix(name.String(), prefix), "_", " "))
}
