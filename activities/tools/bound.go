package tools

import (
	"slices"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// bound changes a compiled schema so that a check of it repeats little and can be stopped.
// blank is a compiled schema that asks nothing: one made by hand would lack the library's private fields.
func (v *validator) bound(blank *jsonschema.Schema) {
	refers := subschemas(v.root)
	var annotates, dynamic bool
	for s := range refers {
		annotates = annotates || s.UnevaluatedProperties != nil || s.UnevaluatedItems != nil
		dynamic = dynamic || dynamicTarget(s) != nil
		v.readsNumbers = v.readsNumbers || readsNumbers(s)
	}
	// standIn takes the place of s, under its location, from which the library cuts its messages.
	standIn := func(s *jsonschema.Schema) *jsonschema.Schema {
		other := *blank
		other.Location = s.Location
		return &other
	}
	gateTo := func(how link, s, target *jsonschema.Schema) *gate {
		g := &gate{validator: v, schema: s, dynamic: s != target, annotates: annotates && how != toPart}
		if resource := resourceOf(target); dynamic && (resource.RecursiveAnchor || len(dynamicAnchors(resource)) > 0) {
			g.resource = resource
		}
		return g
	}
	gated := func(how link, s *jsonschema.Schema) *jsonschema.Schema {
		front := standIn(s)
		front.Extensions = []jsonschema.SchemaExt{gateTo(how, s, s)}
		return front
	}
	for s := range refers {
		relink(s, func(how link, inner *jsonschema.Schema) *jsonschema.Schema {
			const longEnum = 64 // the library looks through one before it comes to a step
			switch {
			case refers[inner] && (how == byRef || how == toPart && annotates),
				dynamic && resourceOf(inner) != resourceOf(s),
				inner.Enum != nil && len(inner.Enum.Values) > longEnum:
				return gated(how, inner)
			}
			return inner
		})
		if target := dynamicTarget(s); target != nil {
			jump := standIn(s)
			jump.DynamicRef, jump.RecursiveRef, s.DynamicRef, s.RecursiveRef = s.DynamicRef, s.RecursiveRef, nil, nil
			s.Extensions = append(s.Extensions, gateTo(byRef, jump, target))
		}
		v.boundKeywords(s)
	}
	if dynamic {
		v.root = gated(toPart, v.root)
	}
}

func (v *validator) boundKeywords(s *jsonschema.Schema) {
	// A format is the only hook that runs before a schema's other keywords.
	format := s.Format
	s.Format = &jsonschema.Format{Validate: func(value any) error {
		v.allowance.step()
		if format == nil {
			return nil
		}
		return format.Validate(value)
	}}
	if format != nil {
		s.Format.Name = format.Name
	}
	if s.UniqueItems {
		s.UniqueItems, s.Extensions = false, append(s.Extensions, uniqueItems{&v.allowance})
	}
	if items, forAll := s.Items.(*jsonschema.Schema); forAll {
		s.Items, s.Extensions = nil, append(s.Extensions, eachItem{items, 0})
	}
	if items := s.Items2020; items != nil {
		s.Items2020, s.Extensions = nil, append(s.Extensions, eachItem{items, len(s.PrefixItems)})
	}
}

// readsNumbers reports whether s may need a number's value.
func readsNumbers(s *jsonschema.Schema) bool {
	notText := func(value any) bool { _, text := value.(string); return !text }
	return s.Minimum != nil || s.Maximum != nil || s.ExclusiveMinimum != nil || s.ExclusiveMaximum != nil || s.MultipleOf != nil ||
		s.UniqueItems || s.Const != nil || s.Enum != nil && slices.ContainsFunc(s.Enum.Values, notText) ||
		s.Types != nil && slices.Contains(s.Types.ToStrings(), "integer")
}
