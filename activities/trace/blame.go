package trace

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// Cause is the step that a failure was traced to.
type Cause struct {
	// Step is 0 if the value began in the failed step.
	Step uint32
	// Why says how the value got from there to the failed step.
	Why string
	// Guess is false only if the error names the argument, and each link back is a reference or a read.
	Guess bool
}

// Blame finds the argument that a failure is about, and follows it back to the
// earliest step that it came from. Its cost is that of the steps on the way. After maxTime it finds no cause.
func Blame(tx *store.Tx, failed *record.Entry) Cause {
	t := tracer{tx: tx, deadline: deadline(time.Now().Add(maxTime)), failure: failed.Failure, part: failed.Failure.Value}
	args := t.argumentsOf(failed)
	arg, ok := t.suspect(args)
	if !ok {
		return Cause{}
	}
	t.guess = !t.singlesOut(args, arg)
	subject := cmp.Or(arg.Name, "the value")
	for ok && !t.passed() {
		var output place
		if output, ok = t.source(args, arg); ok {
			args, arg, ok = t.origin(output)
		}
	}
	if len(t.hops) == 0 || t.passed() {
		return Cause{}
	}
	last := t.hops[len(t.hops)-1]
	return Cause{Step: last.step, Why: t.tell(subject), Guess: last.guess}
}

// maxTime bounds a trace. It compares each value on its way with the error and
// with other values, and the limits on those allow for hours of that.
const maxTime = 2 * time.Second

// deadline cuts a trace's searches short. What they have found by then is void. The zero value never passes.
type deadline time.Time

func (d deadline) passed() bool { return !time.Time(d).IsZero() && time.Until(time.Time(d)) < 0 }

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
	// guess means that this hop, or one before it, rests on no proof.
	guess bool
}

type tracer struct {
	journal
	failure *agenttxv1.Failure
	// part is what to follow where the value is a longer text: at first, what the error blames.
	part string
	hops []hop
	// guess is set once a choice on the way has rested on no proof.
	guess bool
}

func (t *tracer) hop(link link, step uint32) {
	t.guess = t.guess || link == copied
	t.hops = append(t.hops, hop{link, step, t.guess})
}

func (t *tracer) argumentsOf(entry *record.Entry) arguments {
	sent := jsonval.Parse(Sent(entry.Call))
	// They resolved when the step ran, and the steps before it have not changed.
	resolved, _ := t.resolve(entry.Step, sent, 0)
	return arguments{entry.Step, sent, jsonval.Parse(resolved), t.deadline}
}

// source finds the earlier output that an argument refers to or is a copy of.
func (t *tracer) source(args arguments, arg place) (output place, found bool) {
	output, firmness := t.referent(args, arg)
	typedPart := firmness <= unquoted && distinctive(t.part) && mentions(args.sent.Get(arg.Path...).Text(), t.part)
	if firmness >= unquoted && !typedPart {
		// Of several references in one text, only the error can tell which is meant.
		t.guess = t.guess || firmness == unquoted && len(referencesAt(args.sent, arg.Path)) > 1
		t.hop(referenced, output.step)
		return output, true
	}
	if !linkable(arg.Value) {
		return place{}, false
	}
	output, found = t.copiedFrom(args.step, arg.Name, arg.Text())
	if found && output.Text() != arg.Text() {
		t.part = arg.Text() // It was read out of a file.
	} else if !found && typedPart {
		output, found = t.copiedFrom(args.step, "", t.part)
	}
	if found {
		t.hop(copied, output.step)
	}
	return output, found
}

// referent is the output, of those that an argument refers to, that the failure
// quotes most firmly. If the argument has no reference, firmness is below unquoted.
func (t *tracer) referent(args arguments, arg place) (output place, firmness int) {
	firmness = unquoted - 1
	for _, ref := range referencesAt(args.sent, arg.Path) {
		if t.passed() {
			break
		}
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
		t.hop(read, writer.step)
		t.guess = t.guess || written.Value != nil && byChance(written, output) && !general(fold(written.Name))
		return writer, written, written.Value != nil
	}
	t.guess = t.guess || found && byChance(arg, output)
	return args, arg, found
}

// byChance reports that an output may equal an argument without coming from it.
func byChance(arg, output place) bool {
	return fold(arg.Name) != fold(output.Name) && linkable(output.Value) && !distinctive(output.Text())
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
	for i := 0; i < min(len(queue), maxSearched) && !t.passed(); i++ {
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

// tell reads like: customer_id came from step 6 (kv.get "a"), which read what step 2 (kv.put "a") wrote.
func (t *tracer) tell(subject string) string {
	const maxTold, maxSubject = 4, 64
	first := [...]string{referenced: "%.*s came from %s", copied: "%.*s may have been copied from %s"}
	later := [...]string{
		referenced: ", which got it from %s",
		copied:     ", which may have copied it from %s",
		read:       ", which read what %s wrote",
	}
	name := func(to hop) string { return NameOf(t.at(to.step).Entry).String() }
	story := fmt.Sprintf(first[t.hops[0].link], maxSubject, subject, name(t.hops[0]))
	for i, hop := range t.hops[1:] {
		if i == maxTold-1 && len(t.hops) > maxTold+1 {
			return story + ", and so on back to " + name(t.hops[len(t.hops)-1])
		}
		story += fmt.Sprintf(later[hop.link], name(hop))
	}
	return story
}
