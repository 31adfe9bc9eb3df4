// Package trace follows values between the steps of a transaction: forwards
// along references, and backwards from a failure to the step that caused it.
package trace

import (
	"strconv"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/template"
)

// root is the first name of a reference to a step: ${steps.3.id}.
const root = "steps"

// Resolve puts the outputs of the steps before `step` in place of the references in args.
// It fails with a *template.MissingError or template.ErrTooLarge.
func Resolve(tx *store.Tx, step uint32, args *jsonval.Value, maxBytes int) ([]byte, error) {
	outputs := outputs{tx: tx}
	resolver := template.Resolver{
		Roots:    []string{root},
		MaxBytes: maxBytes,
		Lookup: func(ref template.Ref) *jsonval.Value {
			if from := Referent(ref, step); from > 0 {
				return template.Select(outputs.of(from), ref.Path[1:])
			}
			return nil
		},
	}
	return resolver.JSON(args)
}

// Referent is the step that a reference names, if that is before `step`, or 0.
func Referent(ref template.Ref, step uint32) uint32 {
	if len(ref.Path) == 0 {
		return 0
	}
	from, err := strconv.ParseUint(ref.Path[0], 10, 32)
	if err != nil || uint32(from) >= step {
		return 0
	}
	return uint32(from)
}

// outputs caches steps' outputs, so that many references to one cost one read.
type outputs struct {
	tx     *store.Tx
	cached map[uint32]*jsonval.Value
	bytes  int
}

func (o *outputs) of(step uint32) *jsonval.Value {
	const maxCachedBytes = 64 << 20
	if output, ok := o.cached[step]; ok {
		return output
	}
	if o.cached == nil || o.bytes > maxCachedBytes {
		o.cached, o.bytes = map[uint32]*jsonval.Value{}, 0
	}
	output := jsonval.Parse(o.tx.At(step).Output)
	o.cached[step] = output
	o.bytes += len(output.Raw())
	return output
}

// referencesAt returns the references that the value at a path of the resolved
// arguments was made from. A path that goes on inside a referenced value is
// added to that reference.
func referencesAt(sent *jsonval.Value, path []string) []template.Ref {
	for len(path) > 0 && !sent.IsString() {
		sent, path = sent.Get(path[0]), path[1:]
	}
	if !sent.IsString() {
		return nil
	}
	parts := template.Parse(sent.Text(), root)
	if ref := template.Sole(parts); ref != nil {
		for i, name := range ref.Path {
			if name == "*" && len(path) > 0 {
				ref.Path[i], path = path[0], path[1:]
			}
		}
		ref.Path = append(ref.Path, path...)
	}
	var refs []template.Ref
	for _, part := range parts {
		if part.Ref != nil {
			refs = append(refs, *part.Ref)
		}
	}
	return refs
}
