package trace

import (
	"slices"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/internal/jsonval"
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
}

// best returns the argument that ranks highest, and among equals the first
// that holds a reference, else the first. A rank of 0 is no candidate.
func (a arguments) best(rank func(jsonval.Node) int) (best place, found bool) {
	highest := 0
	for node := range a.resolved.Walk() {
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
	const inside, named = quotedAsValue + 1, 2 * (quotedAsValue + 1)
	key := fold(t.failure.Key)
	hasKey := func(name string) bool { return key != "" && fold(name) == key }
	whole, found := args.best(func(node jsonval.Node) int {
		if len(node.Members()) > 0 {
			return 0
		}
		rank := quoting(t.failure, node.Value)
		switch {
		case hasKey(node.Name):
			rank += named
		case slices.ContainsFunc(node.Path, hasKey):
			rank += inside
		}
		return rank
	})
	if found {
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
