// Package trace follows values between the steps of a transaction: forwards
// along references, and backwards from a failure to the step that caused it.
// It works on the node's own records, and is not meant for other programs.
package trace

import (
	"strconv"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/agenttx-go/agenttx/activities/store"
	"github.com/agenttx-go/agenttx/activities/store/record"
	"github.com/agenttx-go/agenttx/internal/jsonval"
	"github.com/agenttx-go/agenttx/internal/template"
	"github.com/agenttx-go/agenttx/internal/txn"
)

const root = template.Steps

// Sent is a call's arguments in the syntax of references, in which a literal call's text is escaped.
func Sent(call *record.Call) string {
	if !call.GetLiteral() {
		return call.GetArguments()
	}
	return rewriteStrings(call.Arguments, func(text string) []template.Part { return []template.Part{{Text: text}} })
}

// Redirect puts what change returns in place of each reference in arguments.
func Redirect(arguments string, change func(template.Ref) template.Ref) string {
	return rewriteStrings(arguments, func(text string) []template.Part {
		parts := template.Parse(text, root)
		for i, part := range parts {
			if part.Ref != nil {
				parts[i].Ref = new(change(*part.Ref))
			}
		}
		return parts
	})
}

// rewriteStrings changes the strings that may hold a reference.
func rewriteStrings(arguments string, change func(text string) []template.Part) string {
	if !template.MayHoldReference(arguments) || !jsonval.Valid(arguments) || jsonval.TooDeep(arguments) {
		return arguments
	}
	return jsonval.Parse(arguments).Rewrite(func(_ string, leaf *jsonval.Value) string {
		if !leaf.IsString() || !template.MayHoldReference(leaf.Raw()) {
			return leaf.Raw()
		}
		return jsonval.Quote(template.Format(change(leaf.Text()), root))
	})
}

// Inline returns arguments with the values themselves in place of the references
// to the steps from `from` on. It reports false if one leads nowhere, or they add up to more than maxBytes.
func Inline(tx *store.Tx, arguments string, from uint32, maxBytes int) (inlined string, ok bool) {
	j, next, ok := &journal{tx: tx}, tx.Steps()+1, true
	inlined = jsonval.Parse(arguments).Rewrite(func(_ string, leaf *jsonval.Value) string {
		if !leaf.IsString() {
			return leaf.Raw()
		}
		parts := template.Parse(leaf.Text(), root)
		var joined []template.Part
		var text strings.Builder
		for _, part := range parts {
			if part.Ref != nil && Referent(*part.Ref, next) >= from {
				value := j.lookUp(*part.Ref, next)
				maxBytes -= len(value.Raw())
				ok = ok && value != nil && maxBytes >= 0
				if !ok {
					return leaf.Raw()
				}
				if len(parts) == 1 {
					return Sent(&record.Call{Arguments: value.Raw(), Literal: true})
				}
				part = template.Part{Text: value.Text()}
			}
			if part.Ref == nil {
				text.WriteString(part.Text)
				continue
			}
			joined = append(joined, template.Part{Text: text.String()}, part)
			text.Reset()
		}
		joined = append(joined, template.Part{Text: text.String()})
		return jsonval.Quote(template.Format(joined, root))
	})
	return inlined, ok
}

// Resolve puts the outputs of the steps before `step` in place of the references in args.
// It fails with a *template.MissingError or template.ErrTooLarge.
func Resolve(tx *store.Tx, step uint32, args *jsonval.Value, maxBytes int) ([]byte, error) {
	return (&journal{tx: tx}).resolve(step, args, maxBytes)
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

// journal caches standing steps, so that many references to one cost one read.
type journal struct {
	tx     *store.Tx
	cached map[uint32]parsedStep
	bytes  int
	// deadline is set only for a trace.
	deadline
}

type parsedStep struct {
	*record.Entry
	output *jsonval.Value
}

func (j *journal) at(step uint32) parsedStep {
	const maxCachedBytes = 64 << 20
	if parsed, ok := j.cached[step]; ok {
		return parsed
	}
	if j.cached == nil || j.bytes > maxCachedBytes {
		j.cached, j.bytes = map[uint32]parsedStep{}, 0
	}
	entry := j.tx.At(step)
	j.cached[step] = parsedStep{entry, jsonval.Parse(entry.Output)}
	j.bytes += proto.Size(entry)
	return j.cached[step]
}

// lookUp is what a reference in a step stands for, or nil.
func (j *journal) lookUp(ref template.Ref, step uint32) *jsonval.Value {
	if from := Referent(ref, step); from > 0 && j.at(from).Call.GetTool() != txn.Blank {
		return template.Select(j.at(from).output, ref.Path[1:])
	}
	return nil
}

func (j *journal) resolve(step uint32, args *jsonval.Value, maxBytes int) ([]byte, error) {
	resolver := template.Resolver{
		Roots:    []string{root},
		MaxBytes: maxBytes,
		Lookup:   func(ref template.Ref) *jsonval.Value { return j.lookUp(ref, step) },
	}
	return resolver.JSON(args)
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
