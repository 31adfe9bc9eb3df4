package tools

import (
	"reflect"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	// worthRemembering is how many steps a verdict must have cost to be kept.
	worthRemembering = 16
	// maxNesting bounds the stack of a check, in gates.
	maxNesting = 20_000
)

// memo holds one check's verdicts. Each branch of a union checks the same
// parts again, so without it every level of a recursive schema multiplies the work.
type memo struct {
	verdicts map[question]answer
	scope    *scope
	scopes   map[scope]*scope
	nesting  int
}

type question struct {
	schema *jsonschema.Schema
	scope  *scope
	value  any
}

type answer struct {
	fault error
	// at is where the value stood, since a fault names that, and equal scalars stand in many places.
	at []string
}

// scope lists the gates by which a check first came into resources that have
// dynamic anchors. That decides where a dynamic reference leads.
type scope struct {
	outer *scope
	gate  *gate
}

func (m *memo) enter(g *gate) {
	if g.resource == nil {
		return
	}
	for in := m.scope; in != nil; in = in.outer {
		if in.gate.resource == g.resource && (g.dynamic || !in.gate.dynamic) {
			return
		}
	}
	inner := scope{m.scope, g}
	if m.scopes == nil {
		m.scopes = map[scope]*scope{}
	}
	if m.scopes[inner] == nil {
		m.scopes[inner] = new(inner)
	}
	m.scope = m.scopes[inner]
}

// gate stands in front of a schema, and answers for it if the memo can.
type gate struct {
	*validator
	schema *jsonschema.Schema
	// resource is that of the schema, if it has dynamic anchors. A dynamic gate may lead elsewhere.
	resource *jsonschema.Schema
	dynamic  bool
	// annotates means that an unevaluatedProperties or unevaluatedItems may ask
	// what the schema looked at, which only running it again can tell.
	annotates bool
}

// Validate implements jsonschema.SchemaExt.
func (g *gate) Validate(ctx *jsonschema.ValidatorContext, value any) {
	g.allowance.step()
	m, outer := &g.memo, g.memo.scope
	if m.nesting++; m.nesting > maxNesting {
		panic(&gaveUp{lacked: "memory"})
	}
	m.enter(g)
	ctx.AddErr(g.ask(ctx, value))
	m.nesting, m.scope = m.nesting-1, outer
}

func (g *gate) ask(ctx *jsonschema.ValidatorContext, value any) error {
	m := &g.memo
	asked := question{g.schema, m.scope, identity(value)}
	if known, found := m.verdicts[asked]; found && g.accepts(ctx, known) {
		return known.fault
	}
	before := g.allowance.steps
	fault := ctx.Validate(g.schema, value, nil)
	if g.allowance.steps-before >= worthRemembering {
		if m.verdicts == nil {
			m.verdicts = map[question]answer{}
		}
		known := answer{fault: fault}
		if fault != nil {
			known.at = slices.Clone(ctx.ValueLocation())
		}
		m.verdicts[asked] = known
	}
	return fault
}

func (g *gate) accepts(ctx *jsonschema.ValidatorContext, known answer) bool {
	if known.fault == nil {
		return !g.annotates
	}
	if unexplained(known.fault) {
		// Comparing what is not JSON makes a fault, which shows whether this caller needs the cause.
		_, sample := ctx.Equals(struct{}{}, nil)
		return unexplained(sample)
	}
	return slices.Equal(known.at, ctx.ValueLocation())
}

// unexplained faults are made where only yes or no matters, as under "not" and "if".
func unexplained(fault error) bool {
	return fault.(*jsonschema.ValidationError).ErrorKind == nil //nolint:errorlint // the library wraps none
}

// identity is a map key that only equal values share.
func identity(value any) any {
	switch container := value.(type) {
	case map[string]any:
		return reflect.ValueOf(value).UnsafePointer()
	case []any:
		if len(container) == 0 {
			return [0]any{}
		}
		return &container[0]
	}
	return value
}
