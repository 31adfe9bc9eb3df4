package tools

import (
	"encoding/json"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// outline is how much of a value a schema looks at. Decoding costs far more
// than validating, and of a large argument a schema mostly asks only the type.
// A nil outline stands for all of the value.
type outline struct {
	// byField is set if the schema asks which fields an object has.
	byField bool
	fields  map[string]*outline
	others  *outline
}

func outlineOf(schema *jsonval.Value) *outline {
	o := &outline{}
	for _, keyword := range schema.Members() {
		switch keyword.Name {
		case "type", "title", "description", "default", "examples", "$comment", "$schema", "$defs", "definitions":
		case "required", "properties", "additionalProperties":
			o.byField = true
		default:
			return nil
		}
	}
	if o.byField {
		o.fields, o.others = map[string]*outline{}, outlineOf(schema.Get("additionalProperties"))
		for _, property := range schema.Get("properties").Members() {
			o.fields[property.Name] = outlineOf(property.Value)
		}
	}
	return o
}

// decode gives the validator a value, with what it will not look at left empty.
func (o *outline) decode(value *jsonval.Value) any {
	switch {
	case value.IsNull():
		return nil
	case value.IsNumber():
		return json.Number(value.Raw())
	case value.IsString() && o == nil:
		return value.Text()
	case value.IsString():
		return ""
	case !value.IsObject() && !value.IsList():
		return value.Raw() == "true"
	case o == nil:
		whole, _ := jsonschema.UnmarshalJSON(strings.NewReader(value.Raw())) // it is valid
		return whole
	case value.IsList():
		return []any{}
	case !o.byField:
		return map[string]any{}
	}
	object := make(map[string]any, len(value.Members()))
	for _, field := range value.Members() {
		inner, named := o.fields[field.Name]
		if !named {
			inner = o.others
		}
		object[field.Name] = inner.decode(field.Value)
	}
	return object
}
