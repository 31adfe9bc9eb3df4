package trace

import (
	"slices"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/template"
	agenttxv1 "github.com/agenttx-go/agenttx/proto/agenttx/v1"
)

// place is a value in a step's arguments or output.
type place struct {
	step uint32
	jsonval.Node
}

func placeOf(step uint32, node jsonval.Node) place { return place{step, node.Clone()} }

// arguments are one step's arguments as the agent sent them, and as the tool got them.
type arguments struct {
	step           uint32
	sent, resolved *jsonval.Value
	deadline
}

// best returns the argument that ranks highest, and among equals the first
// that holds a reference, else the first. A rank of 0 is no candidate.
func (a arguments) best(rank func(jsonval.Node) int) (best place, found bool) {
	highest := 0
	for node := range a.resolved.Walk() {
		if a.passed() {
			break
		}
		score := 2 * rank(node)
		if score == 0 || score+1 <= highest {
			continue
		}
		if len(referencesAt(a.sent, node.Path)) > 0 {
			score++
		}
		if score > highest {
			best, highest = placeOf(a.step, node), score
		}
	}
	return best, highest > 0
}

// How firmly a failure quotes a value.
const (
	unquoted = iota
	quotedInError
	quotedInHint
	quotedAsValue
)

func quoting(failure *agenttxv1.Failure, value *jsonval.Value) int {
	if !linkable(value) {
		return unquoted
	}
	// Any error is full of short numbers: lines, ports, statuses.
	text := value.Text()
	telling := len(text) > 3 || value.IsString() && len(text) == 3
	switch {
	case text == failure.Value:
		return quotedAsValue
	case failure.Error == failure.Hint:
		// The tool wrote the hint, and would have given the value that it blames.
		return unquoted
	case namesAnAddress(failure) && !distinctive(text):
		// Any argument may have one of its words or numbers by chance.
		return unquoted
	case mentions(failure.Hint, text) && mentions(failure.Error, text):
		return quotedInHint
	case telling && mentions(failure.Error, text):
		return quotedInError
	}
	return unquoted
}

func namesAnAddress(failure *agenttxv1.Failure) bool {
	category := hints.Category(failure.Category)
	return category == hints.ConnectionFailure || category == hints.Timeout
}

// suspect is the argument with the hint's key, else one inside an argument
// with that key, else one that the error quotes, else a text with a reference that it quotes.
func (t *tracer) suspect(args arguments) (place, bool) {
	if whole, found := args.best(t.suspicion); found {
		return whole, true
	}
	return args.best(func(node jsonval.Node) int {
		if !node.IsString() {
			return 0
		}
		_, firmness := t.referent(args, placeOf(args.step, node))
		return max(firmness, unquoted)
	})
}

// What the hint's key adds to an argument's suspicion.
const insideKey, atKey = quotedAsValue + 1, 2 * (quotedAsValue + 1)

func (t *tracer) suspicion(node jsonval.Node) int {
	if len(node.Members()) > 0 {
		return 0
	}
	key, rank := fold(t.failure.Key), quoting(t.failure, node.Value)
	hasKey := func(name string) bool { return key != "" && fold(name) == key }
	switch {
	case hasKey(node.Name):
		rank += atKey
	case slices.ContainsFunc(node.Path, hasKey):
		rank += insideKey
	}
	return rank
}

// singlesOut reports that the error names an argument, and no other that it could as well be.
func (t *tracer) singlesOut(args arguments, arg place) bool {
	rank, refs := t.suspicion(arg.Node), referencesAt(args.sent, arg.Path)
	if rank < insideKey {
		return false
	}
	sameStep := func(a, b template.Ref) bool { return a.Path[0] == b.Path[0] }
	for node := range args.resolved.Walk() {
		if t.passed() || t.suspicion(node) == rank && !slices.EqualFunc(referencesAt(args.sent, node.Path), refs, sameStep) {
			return false
		}
	}
	return true
}
