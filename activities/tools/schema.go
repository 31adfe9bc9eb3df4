package tools

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// Schema is a compiled JSON Schema for a tool's arguments.
type Schema struct {
	// JSON is the schema as it was given.
	JSON     json.RawMessage
	compiled *jsonschema.Schema
	outline  *outline
}

// NewSchema compiles a JSON Schema. A $ref may only point into the schema itself.
func NewSchema(text json.RawMessage) (*Schema, error) {
	doc, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("the schema is not JSON: %w", err)
	}
	const name = "agenttx:///input_schema"
	compiler := jsonschema.NewCompiler()
	// Callers send schemas too, and the default loader would read the node's files.
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err := compiler.AddResource(name, doc); err != nil {
		return nil, err
	}
	compiled, err := compiler.Compile(name)
	if err != nil {
		return nil, fmt.Errorf("not a valid JSON Schema: %s", strings.Join(strings.Fields(err.Error()), " "))
	}
	return &Schema{JSON: text, compiled: compiled, outline: outlineOf(jsonval.Parse(text))}, nil
}

// MustSchema is NewSchema for a schema that is written in the program.
func MustSchema(text string) *Schema {
	schema, err := NewSchema(json.RawMessage(text))
	if err != nil {
		panic(err)
	}
	return schema
}

// Check returns a hint for the first fault in args, or nil. A nil schema accepts anything.
func (s *Schema) Check(args json.RawMessage) *hints.Hint {
	if s == nil {
		return nil
	}
	text := string(args)
	if !jsonval.Valid(text) {
		return new(hints.New(hints.MalformedJSON, "", "", "The arguments are not valid JSON. Send a JSON object."))
	}
	fault, found := errors.AsType[*jsonschema.ValidationError](s.compiled.Validate(s.outline.decode(jsonval.Parse(text))))
	if !found {
		return nil
	}
	return new(explain(innermost(fault)))
}

// innermost picks the same cause every time; the validator lists them in map order.
func innermost(fault *jsonschema.ValidationError) *jsonschema.ValidationError {
	for len(fault.Causes) > 0 {
		fault = slices.MinFunc(fault.Causes, func(a, b *jsonschema.ValidationError) int {
			return slices.Compare(a.InstanceLocation, b.InstanceLocation)
		})
	}
	return fault
}

func explain(fault *jsonschema.ValidationError) hints.Hint {
	switch cause := fault.ErrorKind.(type) {
	case *kind.Required:
		key := cause.Missing[0]
		return hints.New(hints.MissingArgument, key, "", fmt.Sprintf("Required argument '%s' is missing. Add it and send the step again.", key))
	case *kind.AdditionalProperties:
		key := slices.Min(cause.Properties)
		return hints.New(hints.InvalidValue, key, "", fmt.Sprintf("The tool has no argument '%s'. Remove it or correct its name.", key))
	}
	key, subject := jsonval.LastName(fault.InstanceLocation), "the arguments"
	if key != "" {
		subject = "'" + key + "'"
	}
	why := fault.ErrorKind.LocalizedString(message.NewPrinter(language.English))
	return hints.New(hints.InvalidValue, key, "", fmt.Sprintf("Invalid value for %s: %s. Correct it and send the step again.", subject, why))
}
