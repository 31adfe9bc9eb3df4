package trace

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Blame finds the argument that a failure is about, follows it back to the
// earliest step that it came from, and says how it got there. It returns 0 if
// the value began in the failed step. Its cost is that of the steps on the way.
func Blame(tx *store.Tx, failed *record.Entry) (cause uint32, why string) {
	t := tracer{journal: journal{tx: tx}, failure: failed.Failure, part: failed.Failure.Value}
	args := t.argumentsOf(failed)
	arg, ok := t.suspect(args)
	if !ok {
		return 0, ""
	}
	subject := cmp.Or(arg.Name, "the value")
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
	journal
	failure *agenttxv1.Failure
	// part is what to follow where the value is a longer text: at first, what the error blames.
	part string
	hops []hop
}

func (t *tracer) argumentsOf(entry *record.Entry) arguments {
	sent := jsonval.Parse(entry.Call.GetArguments())
	// They resolved when the step ran, and the steps before it have not changed.
	resolved, _ := t.resolve(entry.Step, sent, 0)
	return arguments{entry.Step, sent, jsonval.Parse(resolved)}
}

// source finds the earlier output that an argument refers to or is a copy of.
func (t *tracer) source(args arguments, arg place) (output place, found bool) {
	output, firmness := t.referent(args, arg)
	typedPart := firmness <= unquoted && distinctive(t.part) && mentions(args.sent.Get(arg.Path...).Text(), t.part)
	if firmness >= unquoted && !typedPart {
		t.hops = append(t.hops, hop{referenced, output.step})
		return output, true
	}
	if !linkable(arg.Value) {
		return place{}, false
	}
	if output, found = t.copiedFrom(args.step, arg.Name, arg.Text()); found && output.Text() != arg.Text() {
		t.part = arg.Text() // It was read out of a file.
	} else if !found && typedPart {
		output, found = t.copiedFrom(args.step, "", t.part)
	}
	if found {
		t.hops = append(t.hops, hop{copied, output.step})
	}
	return output, found
}

// referent is the output, of those that an argument refers to, that the failure
// quotes most firmly. If the argument has no reference, firmness is below unquoted.
func (t *tracer) referent(args arguments, arg place) (output place, firmness int) {
	firmness = unquoted - 1
	for _, ref := range referencesAt(args.sent, arg.Path) {
		value := t.lookUp(ref, args.step)
		rank := quoting(t.failure, value)
		if distinctive(t.part) && mentions(value.Text(), t.part) {
			rank = max(rank, quotedInHint)
		}
		if path := ref.Path[1:]; rank > firmness {
			output, firmness = place{Referent(ref, args.step), jsonval.Node{Path: path, Name: jsonval.LastName(path), Value: value}}, rank
		}
	}
	return output, firmness
}

// origin finds the argument that an output came from: one of the same step's,
// or of the step that wrote what it read.
func (t *tracer) origin(output place) (args arguments, arg place, found bool) {
	entry := t.at(output.step)
	args = t.argumentsOf(entry.Entry)
	arg, found = args.repeating(output)
	if found && fold(arg.Name) == fold(output.Name) {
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
		case fold(node.Name) == fold(output.Name):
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
func (t *tracer) writer(entry parsedStep, output place) (args arguments, arg place, found bool) {
	const maxSearched = 1024
	queue := t.writersOf(entry, output)
	if len(queue) == 1 {
		args, found = arguments{step: queue[0]}, true
	}
	for i := 0; i < min(len(queue), maxSearched); i++ {
		source := t.at(queue[i])
		candidate := t.argumentsOf(source.Entry)
		written, ok := candidate.repeating(output)
		if ok && fold(written.Name) == fold(output.Name) {
			return candidate, written, true
		} else if !ok {
			written, ok = candidate.holding(output, t.part)
		}
		// Under another name it may be equal by chance, so an older write with the same name goes first.
		if ok && arg.Value == nil {
			args, arg, found = candidate, written, true
		}
		queue = append(queue, source.Sources...)
	}
	return args, arg, found
}

// writersOf returns the steps whose writes entry read. Of a list's, it keeps the one that wrote the output's item.
func (t *tracer) writersOf(entry parsedStep, output place) []uint32 {
	identity, isList := map[string]string{"kv.list": "key", "record.list": "id"}[entry.Call.GetTool()]
	return slices.DeleteFunc(slices.Clone(entry.Sources), func(source uint32) bool {
		return isList && (len(output.Path) < 2 ||
			t.at(source).output.Get(identity).Text() != entry.output.Get(output.Path[0], output.Path[1], identity).Text())
	})
}

// holding finds a text that shares the part that is being followed with the output.
func (a arguments) holding(output place, part string) (place, bool) {
	if !mentions(output.Text(), part) {
		return place{}, false
	}
	return a.best(func(node jsonval.Node) int {
		if node.IsString() && mentions(node.Text(), part) {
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
