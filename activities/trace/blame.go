package trace

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/template"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Blame finds the argument that a failure is about, follows it back to the
// earliest step that it came from, and says how it got there. It returns 0 if
// the value began in the failed step. Its cost is that of the steps on the way.
func Blame(tx *store.Tx, failed *record.Entry) (cause uint32, why string) {
	t := tracer{tx: tx, failure: failed.Failure}
	args := t.argumentsOf(failed)
	arg, ok := args.suspect(failed.Failure)
	if !ok {
		return 0, ""
	}
	subject := cmp.Or(arg.name, "the value")
	for ok {
		var output place
		if output, ok = t.source(args, arg); ok {
			args, arg, ok = t.origin(output)
		}
	}
	if len(t.hops) == 0 {
		return 0, ""
	}
	return t.hops[len(t.hops)-1].step, tell(subject, t.hops)
}

type link int

const (
	referenced link = iota
	copied
	read
)

// hop says that the value came from a step, and how. Each is earlier than the last.
type hop struct {
	link link
	step uint32
}

type tracer struct {
	tx      *store.Tx
	failure *agenttxv1.Failure
	hops    []hop
}

func (t *tracer) argumentsOf(entry *record.Entry) arguments {
	sent := jsonval.Parse(entry.Call.GetArguments())
	// They resolved when the step ran, and the steps before it have not changed.
	resolved, _ := Resolve(t.tx, entry.Step, sent, 0)
	return arguments{entry.Step, sent, jsonval.Parse(resolved)}
}

// source finds the earlier output that an argument refers to or is a copy of.
func (t *tracer) source(args arguments, arg place) (output place, found bool) {
	outputs, firmest := outputs{tx: t.tx}, -1
	for _, ref := range referencesAt(args.sent, arg.path) {
		step, path := Referent(ref, args.step), ref.Path[1:]
		value := template.Select(outputs.of(step), path)
		if firmness := quoting(t.failure, value); firmness > firmest {
			output, firmest = place{step, path, lastName(path), value}, firmness
		}
	}
	if firmest >= 0 {
		t.hops = append(t.hops, hop{referenced, output.step})
		return output, true
	}
	if output, found = copiedFrom(t.tx, args.step, arg); found {
		t.hops = append(t.hops, hop{copied, output.step})
	}
	return output, found
}

func lastName(path []string) string {
	for _, name := range slices.Backward(path) {
		if strings.Trim(name, "0123456789*") != "" {
			return name
		}
	}
	return ""
}

// origin finds the argument that an output came from: one of the same step's,
// or of the step that wrote what it read.
func (t *tracer) origin(output place) (args arguments, arg place, found bool) {
	entry := t.tx.At(output.step)
	args = t.argumentsOf(entry)
	arg, found = args.repeating(output)
	if found && fold(arg.name) == fold(output.name) {
		return args, arg, true
	}
	if writer, written, ok := t.writer(entry, output); ok {
		t.hops = append(t.hops, hop{read, writer.step})
		return writer, written, written.Value != nil
	}
	return args, arg, found
}

// repeating finds the argument that an output repeats, by the same name if there is one.
func (a arguments) repeating(output place) (place, bool) {
	return a.best(func(node jsonval.Node) int {
		switch {
		case node.Text() != output.Text():
			return 0
		case fold(node.Name) == fold(output.name):
			return 2
		case linkable(node.Value) || len(node.Members()) > 0:
			return 1
		}
		return 0
	})
}

// writer finds the step that wrote a value which entry read. An update or an
// edit reads what it changes, so the search goes on through those. The argument
// is empty if the step is known and the argument is not.
func (t *tracer) writer(entry *record.Entry, output place) (args arguments, arg place, found bool) {
	const maxSearched = 1024
	queue := slices.Clone(entry.Sources)
	for i := 0; i < min(len(queue), maxSearched); i++ {
		source := t.tx.At(queue[i])
		args = t.argumentsOf(source)
		if arg, found = args.repeating(output); !found {
			arg, found = args.holding(output, t.failure.Value)
		}
		if found {
			return args, arg, true
		}
		queue = append(queue, source.Sources...)
	}
	// A list also shows rows that no step of this transaction wrote.
	if len(entry.Sources) == 1 && !strings.HasSuffix(entry.Call.Tool, ".list") {
		return arguments{step: entry.Sources[0]}, place{}, true
	}
	return arguments{}, place{}, false
}

// holding finds a text that has the output in it, or the part of it that the error blames.
func (a arguments) holding(output place, blamed string) (place, bool) {
	return a.best(func(node jsonval.Node) int {
		if !node.IsString() || !linkable(output.Value) {
			return 0
		}
		if distinctive(output.Text()) && mentions(node.Text(), output.Text()) ||
			mentions(output.Text(), blamed) && mentions(node.Text(), blamed) {
			return 1
		}
		return 0
	})
}

// tell reads like "customer_id came from step 6, which read what step 2 wrote".
func tell(subject string, hops []hop) string {
	const maxTold, maxSubject = 4, 64
	first := [...]string{referenced: "%.*s came from step %d", copied: "%.*s was copied from step %d"}
	later := [...]string{
		referenced: ", which got it from step %d",
		copied:     ", which copied it from step %d",
		read:       ", which read what step %d wrote",
	}
	story := fmt.Sprintf(first[hops[0].link], maxSubject, subject, hops[0].step)
	for i, hop := range hops[1:] {
		if i == maxTold-1 && len(hops) > maxTold+1 {
			return story + fmt.Sprintf(", and so on back to step %d", hops[len(hops)-1].step)
		}
		story += fmt.Sprintf(later[hop.link], hop.step)
	}
	return story
}
