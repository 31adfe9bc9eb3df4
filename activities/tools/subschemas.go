package tools

import (
	"maps"
	"reflect"
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// link is how a schema applies another.
type link int

const (
	toPart link = iota // to a field, an item or a name of the value
	toSame             // to the value itself
	byRef              // to the value itself, by a $ref
)

// relink puts what change returns in place of each schema that s applies, other than by a dynamic reference.
func relink(s *jsonschema.Schema, change func(link, *jsonschema.Schema) *jsonschema.Schema) {
	one := func(how link, fields ...**jsonschema.Schema) {
		for _, field := range fields {
			if *field != nil {
				*field = change(how, *field)
			}
		}
	}
	lists := func(how link, lists ...[]*jsonschema.Schema) {
		for _, list := range lists {
			for i := range list {
				one(how, &list[i])
			}
		}
	}
	either := func(how link, field any) any {
		switch field := field.(type) {
		case *jsonschema.Schema:
			return change(how, field)
		case []*jsonschema.Schema:
			lists(how, field)
		}
		return field
	}
	one(byRef, &s.Ref)
	one(toSame, &s.Not, &s.If, &s.Then, &s.Else)
	one(toPart, &s.PropertyNames, &s.UnevaluatedProperties, &s.Contains, &s.Items2020, &s.UnevaluatedItems)
	lists(toSame, s.AllOf, s.AnyOf, s.OneOf)
	lists(toPart, s.PrefixItems)
	s.Items, s.AdditionalItems = either(toPart, s.Items), either(toPart, s.AdditionalItems)
	s.AdditionalProperties = either(toPart, s.AdditionalProperties)
	for name, inner := range s.Properties {
		s.Properties[name] = change(toPart, inner)
	}
	for pattern, inner := range s.PatternProperties {
		s.PatternProperties[pattern] = change(toPart, inner)
	}
	for name, inner := range s.DependentSchemas {
		s.DependentSchemas[name] = change(toSame, inner)
	}
	for name, inner := range s.Dependencies {
		s.Dependencies[name] = either(toSame, inner)
	}
}

// subschemas finds every schema that a check can come to, and says of each whether it holds a reference.
func subschemas(root *jsonschema.Schema) (refers map[*jsonschema.Schema]bool) {
	refers = map[*jsonschema.Schema]bool{}
	queue := []*jsonschema.Schema{root}
	var visit func(s *jsonschema.Schema) bool
	visit = func(s *jsonschema.Schema) bool {
		if found, seen := refers[s]; seen {
			return found
		}
		found := s.Ref != nil || dynamicTarget(s) != nil
		queue = append(queue, s.Ref, dynamicTarget(s), s.RecursiveRef, resourceOf(s))
		queue = slices.AppendSeq(queue, maps.Values(dynamicAnchors(s)))
		relink(s, func(how link, inner *jsonschema.Schema) *jsonschema.Schema {
			found = how != byRef && visit(inner) || found
			return inner
		})
		refers[s] = found
		return found
	}
	for i := 0; i < len(queue); i++ {
		if queue[i] != nil {
			visit(queue[i])
		}
	}
	return refers
}

// dynamicTarget is where the $dynamicRef or $recursiveRef of s leads unless an outer resource overrides it.
func dynamicTarget(s *jsonschema.Schema) *jsonschema.Schema {
	if s.DynamicRef != nil {
		return s.DynamicRef.Ref
	}
	return s.RecursiveRef
}

// resourceOf is the nearest schema around s that has an $id, or the root. The library keeps it private.
func resourceOf(s *jsonschema.Schema) *jsonschema.Schema {
	return (*jsonschema.Schema)(reflect.ValueOf(s).Elem().FieldByName("resource").UnsafePointer())
}

// dynamicAnchors are those of a resource, which the library keeps private too.
func dynamicAnchors(resource *jsonschema.Schema) map[string]*jsonschema.Schema {
	anchors := map[string]*jsonschema.Schema{}
	for name, anchor := range reflect.ValueOf(resource).Elem().FieldByName("dynamicAnchors").Seq2() {
		anchors[name.String()] = (*jsonschema.Schema)(anchor.UnsafePointer())
	}
	return anchors
}
