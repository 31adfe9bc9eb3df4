package tools

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/agenttx-go/agenttx/activities/hints"
	"github.com/agenttx-go/agenttx/internal/jsonval"
)

// Schema is a compiled JSON Schema for a tool's arguments. It is safe for concurrent use.
type Schema struct {
	// JSON is the schema as it was given.
	JSON     json.RawMessage
	compiled *validators
	outline  *outline
}

// NewSchema compiles a JSON Schema. A $ref may only point into the schema itself.
func NewSchema(text json.RawMessage) (*Schema, error) {
	compiled, err := newValidators(text)
	if err != nil {
		return nil, err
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
func (s *Schema) Check(args json.RawMessage) *hints.Hint { return s.CheckWithin(math.MaxInt64, args) }

// CheckWithin is Check for a step that has less time than a check may take.
func (s *Schema) CheckWithin(timeout time.Duration, args json.RawMessage) *hints.Hint {
	if s == nil {
		return nil
	}
	text := string(args)
	if !jsonval.Valid(text) {
		return new(hints.New(hints.MalformedJSON, "", "", "The arguments are not valid JSON. Send a JSON object."))
	}
	stopped, verdict := s.compiled.validate(s.outline.decode(jsonval.Parse(text)), min(timeout, checkTime+time.Duration(len(text))*timePerByte))
	if stopped != nil {
		return new(undecided(stopped, jsonval.Parse(text)))
	}
	fault, found := errors.AsType[*jsonschema.ValidationError](verdict)
	if !found {
		return nil
	}
	return new(explain(innermost(fault)))
}

// undecided is the hint for a check that could not finish. The value
// may be right, so it has no key, and a category that undoes nothing.
func undecided(stopped *gaveUp, args *jsonval.Value) hints.Hint {
	limit := stopped.lacked
	switch {
	case limit == "digits":
		return hints.New(hints.Timeout, "", "", fmt.Sprintf(
			"The arguments cannot be checked: the length or exponent of a number is over %d. The tool was not called. Send a shorter number.", maxDigits))
	case stopped.pattern == "":
		return hints.New(hints.Timeout, "", "", fmt.Sprintf(
			"The check of the arguments ran out of %s. The tool was not called. Send less, or have the tool's schema simplified.", limit))
	case limit == "time":
		limit = fmt.Sprintf("time (%s)", patternTime)
	}
	subject := "the arguments"
	for node := range args.Walk() {
		if node.IsString() && node.Text() == stopped.text {
			subject = fmt.Sprintf("'%.40s'", node.Name)
			break
		}
	}
	return hints.New(hints.Timeout, "", "", fmt.Sprintf(
		"The check of %s ran out of %s on the schema's pattern %s. The tool was not called. Send less text, or have the pattern simplified.",
		subject, limit, stopped.pattern))
}

// innermost picks the same cause every time; the validator lists them in map order.
func innermost(fault *jsonschema.ValidationError) *jsonschema.ValidationError {
	tags := wrongTags{}
	for len(fault.Causes) > 0 {
		causes := fault.Causes
		switch fault.ErrorKind.(type) {
		case *kind.OneOf, *kind.AnyOf:
			causes = tags.meantBranches(causes)
		}
		fault = slices.MinFunc(causes, func(a, b *jsonschema.ValidationError) int {
			return slices.Compare(a.InstanceLocation, b.InstanceLocation)
		})
	}
	return fault
}

// meantBranches leaves out the branches of a union whose tag, such as "kind": "card", does not fit.
// If none fits, the tag is the fault.
func (known wrongTags) meantBranches(branches []*jsonschema.ValidationError) []*jsonschema.ValidationError {
	var meant, tags []*jsonschema.ValidationError
	for _, branch := range branches {
		if tag := known.in(branch); tag != nil {
			tags = append(tags, tag)
		} else {
			meant = append(meant, branch)
		}
	}
	if len(meant) > 0 {
		return meant
	}
	return tags
}

// wrongTags remembers what was found in each fault, since many faults share their causes.
type wrongTags map[*jsonschema.ValidationError]*jsonschema.ValidationError

func (known wrongTags) in(fault *jsonschema.ValidationError) *jsonschema.ValidationError {
	switch fault.ErrorKind.(type) {
	case *kind.Const:
		return fault
	case *kind.OneOf, *kind.AnyOf:
		return nil
	}
	tag, found := known[fault]
	for i := 0; !found && tag == nil && i < len(fault.Causes); i++ {
		tag = known.in(fault.Causes[i])
	}
	known[fault] = tag
	return tag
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
	const readable = 60
	if pattern, ok := fault.ErrorKind.(*kind.Pattern); ok && len(pattern.Want) > readable {
		why = "it does not have the form that the tool's schema gives"
	}
	return hints.New(hints.InvalidValue, key, "", fmt.Sprintf("Invalid value for %s: %s. Correct it and send the step again.", subject, why))
}
